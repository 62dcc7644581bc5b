"""Figures that compare runs. A run keeps its colour, marker and line style in all of them."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from accident_lib import TYPES
from accident_lib.analysis.compare import PARTS, Estimate
from accident_lib.plots import BLUE, COLOURS, GREY, MARKERS, YELLOW

RUN_COLOURS = [colour for colour in COLOURS if colour != YELLOW]  # too pale for a line on white
LINES = ["-", "--", "-.", ":"]
GRID = "#e4e4e4"


def dot(number: int) -> dict[str, Any]:
    return {"color": RUN_COLOURS[number % len(RUN_COLOURS)], "marker": MARKERS[number % len(MARKERS)], "markersize": 5}


def line(number: int) -> dict[str, Any]:
    return {"color": dot(number)["color"], "linestyle": LINES[number % len(LINES)]}


def reach(estimate: Estimate) -> list[list[float]]:
    return [[max(0, estimate.value - estimate.low)], [max(0, estimate.high - estimate.value)]]


def grid(count: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Figure, list[Axes]]:
    """`size` is one panel's, in inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure, axes = plt.subplots(
        rows, columns, figsize=(size[0] * columns, size[1] * rows + 0.4), squeeze=False, **options
    )
    for ax in axes.flat[count:]:
        ax.remove()
    return figure, list(axes.flat[:count])


def legend(figure: Figure, ax: Axes) -> None:
    handles, labels = ax.get_legend_handles_labels()
    room, widths = 12 * figure.get_figwidth(), [len(label) + 9 for label in labels]  # in letters
    columns = len(labels) if sum(widths) <= room else max(1, int(room / max(widths)))
    figure.legend(handles, labels, loc="outside upper center", ncols=columns)


def show_scores(runs: Mapping[str, dict[str, Estimate]], floors: Mapping[str, dict[str, Estimate]]) -> Figure:
    rows = {**runs, **floors}
    figure, axes = plt.subplots(1, 4, sharex=True, sharey=True, figsize=(9, 0.8 + 0.32 * len(rows)))
    for ax, part in zip(axes, PARTS):
        for number, (name, estimates) in enumerate(rows.items()):
            style = dot(number) if name in runs else dot(0) | {"color": GREY, "markerfacecolor": "white"}
            ax.errorbar(estimates[part].value, number, xerr=reach(estimates[part]), **style)
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        ax.set(title={"T": "Time, T", "S": "Place, S", "C": "Type, C"}.get(part, part), ylim=(len(rows) - 0.5, -0.5))
        ax.grid(axis="x", color=GRID)
    axes[0].set_yticks(range(len(rows)), list(rows))
    return figure


def draw_groups(ax: Axes, rows: pd.DataFrame) -> None:
    groups, runs = rows.drop_duplicates("Group"), rows.groupby("Run", sort=False)["Score"]
    for number, (name, scores) in enumerate(runs):
        places = np.arange(len(groups)) + 0.7 * ((number + 0.5) / len(runs) - 0.5)
        errors = np.hstack([reach(each) for each in scores])
        style: dict[str, Any] = dot(number) | {"markersize": 4, "linestyle": "", "elinewidth": 0.9, "clip_on": False}
        ax.errorbar([each.value for each in scores], places, xerr=errors, label=name, **style)
    labels = [fill(f"{group}\N{NO-BREAK SPACE}({clips})", 20) for group, clips in zip(groups["Group"], groups["Clips"])]
    ax.set_yticks(range(len(groups)), labels, linespacing=0.9)
    ax.set(xlim=(0, 1), ylim=(len(groups) - 0.5, -0.5))
    ax.grid(axis="x", color=GRID)


def show_breakdowns(table: pd.DataFrame) -> Figure:
    """`table` has a row for each Factor, Group and Run, with its Clips and Score."""
    heights = table.groupby("Factor", sort=False)["Group"].nunique()
    sides: list[list[str]] = [[], []]
    for factor in heights.index:
        min(sides, key=lambda side: (heights[side] + 1).sum()).append(factor)
    sides = [side for side in sides if side]
    tallest = max((heights[side] + 1).sum() for side in sides)
    figure = plt.figure(figsize=(9, 1 + tallest * (0.2 + 0.045 * table["Run"].nunique())))
    for half, side in zip(figure.subfigures(1, len(sides), squeeze=False)[0], sides):
        axes = half.subplots(len(side), sharex=True, squeeze=False, height_ratios=list(heights[side]))[:, 0]
        for ax, factor in zip(axes, side):
            draw_groups(ax, table[table["Factor"] == factor])
            ax.set_title(factor, loc="left")
        ax.set_xlabel("Score")
    legend(figure, ax)
    return figure


def show_confusions(counts: Mapping[str, pd.DataFrame]) -> Figure:
    """Rows are the true types. The shade is the share of its row."""
    columns = 4 if len(counts) in (4, 7, 8) else 3
    figure, axes = grid(len(counts), columns, (2.8, 2.7), sharey=True)
    for ax, (name, table) in zip(axes, counts.items()):
        cells = table.reindex(index=TYPES, columns=TYPES, fill_value=0).to_numpy()
        shares = cells / np.maximum(1, cells.sum(1, keepdims=True))
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(cells):
            ax.text(
                column,
                row,
                str(count),
                ha="center",
                va="center",
                color="white" if shares[row, column] > 0.6 else "black",
            )
        ax.set_xticks(range(len(TYPES)), TYPES, rotation=35, ha="right", rotation_mode="anchor")
        ax.set_yticks(range(len(TYPES)), TYPES)
        ax.set(title=fill(name, 30), xlabel="Answered")
        ax.spines[:].set_visible(False)
    for ax in axes[::columns]:
        ax.set_ylabel("True")
    return figure


def show_errors(per_clip: Mapping[str, pd.DataFrame]) -> Figure:
    figure, (time, point) = plt.subplots(1, 2, sharey=True, figsize=(9, 3.3))
    for number, (name, errors) in enumerate(per_clip.items()):
        time.ecdf(errors["dt"], label=name, **line(number))
        point.ecdf(np.hypot(errors["dx"], errors["dy"]), **line(number))
    time.set_xscale("symlog", linthresh=1, linscale=0.6)
    ticks = [-30, -10, -3, -1, 0, 1, 3, 10, 30]
    time.set_xticks(ticks, [f"{tick}".replace("-", "−") for tick in ticks])
    time.set(xlim=(-40, 40), xlabel="Answered − true time (s, logarithmic beyond ±1)", ylabel="Clips at or below")
    time.yaxis.set_major_formatter(PercentFormatter(1))
    point.set(xlim=(0, 0.8), xlabel="Distance from the true point (fraction of the frame)")
    for ax in (time, point):
        ax.grid(color=GRID)
    legend(figure, time)
    return figure


def show_detection(curves: Mapping[str, pd.DataFrame]) -> Figure:
    """Each curve has a row for each threshold."""
    figure, (precision, alarms) = plt.subplots(1, 2, sharey=True, figsize=(9, 3.3))
    for number, (name, curve) in enumerate(curves.items()):
        values = curve.astype(float)
        precision.plot(values["precision"], values["recall"], label=name, marker=".", **line(number))
        alarms.plot(values["false_alarms_per_hour"], values["recall"], marker=".", **line(number))
    precision.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="Precision", ylabel="Recall")
    alarms.set(xlabel="False alarms an hour")
    for ax in (precision, alarms):
        ax.grid(color=GRID)
    legend(figure, precision)
    return figure


def show_costs(costs: pd.DataFrame, scores: Mapping[str, Estimate]) -> Figure:
    """`costs` has a row for each run and a column for each unit, NaN where unknown."""
    figure, axes = grid(costs.shape[1], 2, (4.5, 3), sharey=True)
    for ax, (unit, column) in zip(axes, costs.items()):
        for number, (name, cost) in enumerate(column.items()):
            if pd.notna(cost):
                ax.errorbar(cost, scores[name].value, yerr=reach(scores[name]), label=name, linestyle="", **dot(number))
        ax.set(xlabel=unit, xlim=(-0.04 * (column.max() or 1), 1.08 * (column.max() or 1)))
        ax.grid(color=GRID)
    axes[0].set_ylabel("Score")
    legend(figure, axes[0])
    return figure


def show_distributions(tables: Mapping[str, pd.DataFrame], durations: pd.Series) -> Figure:
    """What each run answers. Times are shares of the clip if every length is known."""
    figure, (time, point, kind) = plt.subplots(1, 3, figsize=(9.5, 3.3), width_ratios=[1, 1.1, 1])
    relative = all((durations.reindex(table.index) > 0).all() for table in tables.values())
    for number, (name, table) in enumerate(tables.items()):
        time.ecdf(table["accident_time"] / (durations[table.index] if relative else 1), label=name, **line(number))
        faint = {"markersize": 1.5, "alpha": 0.4, "markeredgewidth": 0} if len(table) > 300 else {"markersize": 4}
        point.plot(table["center_x"], table["center_y"], linestyle="", clip_on=False, **dot(number) | faint)
        shares = table["type"].value_counts(normalize=True).reindex(TYPES, fill_value=0)
        places = np.arange(len(TYPES)) + 0.8 * ((number + 0.5) / len(tables) - 0.5)
        kind.barh(places, shares, 0.8 / len(tables), color=dot(number)["color"])
    time.set(xlabel="Time (share of the clip)" if relative else "Time (s)", ylabel="Clips at or below")
    point.set(xlim=(0, 1), ylim=(1, 0), xlabel="x", ylabel="y")
    kind.set_yticks(range(len(TYPES)), TYPES)
    kind.set(xlabel="Clips", ylim=(len(TYPES) - 0.5, -0.5))
    for axis in (time.yaxis, kind.xaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(figure, time)
    return figure


def show_sweeps(curves: Mapping[str, pd.Series]) -> Figure:
    """Each curve maps a value to its difference from the default, which itself has none."""
    figure, axes = grid(len(curves), 4, (2.4 if len(curves) > 2 else 3.2, 2.4), sharey=True)
    for ax, (symbol, curve) in zip(axes, curves.items()):
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.plot(
            curve.index, [each.value if isinstance(each, Estimate) else 0 for each in curve], color=BLUE, linewidth=1
        )
        for value, each in curve.items():
            if isinstance(each, Estimate):
                ax.errorbar(value, each.value, yerr=reach(each), **dot(0))
            else:
                ax.plot(value, 0, linestyle="", label="default", markerfacecolor="white", **dot(0))
        letter, _, subscript = symbol.partition("_")
        ax.set_xlabel(f"{letter}$_\\mathrm{{{subscript}}}$" if subscript else letter, parse_math=True)
    axes[0].set_ylabel("Change of score")
    legend(figure, axes[0])
    return figure
