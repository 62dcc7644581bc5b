"""The baseline paper's figures of a dataset's labels. Widths are in inches."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from accident_lib import TYPES
from accident_lib.analysis.layout import is_narrow, legend
from accident_lib.plots import BLACK, BLUE, GREY, MARKERS, ORANGE, PAGE, SKY, TYPE_COLOURS


def show_times(times: pd.Series, width: float = PAGE) -> Figure:
    figure, ax = plt.subplots(figsize=(width, 1.8))
    low, median, high = times.quantile([0.25, 0.5, 0.75])
    ax.axvspan(low, high, color=SKY, alpha=0.25, linewidth=0, label=f"quartiles, {low:.1f} and {high:.1f} s")
    ax.hist(times, np.arange(0, np.ceil(times.max()) + 1, 0.5).tolist(), color=BLUE, edgecolor="white", linewidth=0.3)
    ax.axvline(median, color=BLACK, linestyle="--", label=f"median, {median:.1f} s")
    ax.set(xlabel="Accident time (s)", ylabel="Clips", xlim=(0, None))
    legend(figure, [ax])
    return figure


def show_type_counts(types: pd.Series, width: float = PAGE) -> Figure:
    figure, ax = plt.subplots(figsize=(width, 1.6))
    counts = types.value_counts()
    bars = ax.barh(counts.index, counts, 0.7, color=[TYPE_COLOURS[name] for name in counts.index])
    ax.bar_label(bars, [f"{count:,} ({count / len(types):.1%})" for count in counts], padding=3)
    ax.set(xlabel="Clips", xlim=(0, (1 + 1.6 / width) * counts.max()), ylim=(len(counts) - 0.5, -0.5))
    return figure


def show_points(labels: pd.DataFrame, width: float = PAGE) -> Figure:
    """The commonest type is drawn first, so that it hides none."""
    figure, ax = plt.subplots(figsize=(width, (width - 0.55) * 9 / 16 + 0.45))
    for name in labels["type"].value_counts().index:
        x, y = labels.loc[labels["type"] == name, ["center_x", "center_y"]].to_numpy().T
        marker = MARKERS[TYPES.index(name)]
        ax.scatter(x, y, 2 * width, TYPE_COLOURS[name], marker=marker, alpha=0.7, linewidths=0, label=name)
    ax.set(xlim=(0, 1), ylim=(1, 0), xlabel="Across the frame", ylabel="Down the frame", aspect=9 / 16)
    ax.spines[:].set_visible(True)
    legend(figure, [ax])
    return figure


def show_type_shares(counts: Mapping[str, pd.Series], width: float = PAGE) -> Figure:
    """Up to three sets of clips, as shares, so that sets of any size compare."""
    figure, ax = plt.subplots(figsize=(width, 1.9))
    thickness = 0.8 / len(counts)
    for number, ((name, each), colour) in enumerate(zip(counts.items(), (GREY, BLUE, ORANGE))):
        places = np.arange(len(each)) - 0.4 + thickness * (number + 0.5)
        bars = ax.bar(places, 100 * each / each.sum(), thickness * 0.92, color=colour, label=f"{name} ({each.sum():,})")
        ax.bar_label(bars, fmt="{:.0f}" if is_narrow(width) else "{:.0f}%", fontsize=7, padding=1)
    ax.set_xticks(range(len(each)), each.index)
    ax.yaxis.set_major_formatter(PercentFormatter(decimals=0))
    ax.set_ylabel("Share of clips")
    ax.margins(x=0.02, y=0.1)
    legend(figure, [ax])
    return figure
