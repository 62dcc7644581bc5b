"""The papers' figures of data and of single clips, and the picture of one result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill, shorten
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from accident_lib import TYPES
from accident_lib.analysis.compare import box_of
from accident_lib.plots import BLACK, BLUE, GREY, MARKERS, ORANGE, RED, SKY, TYPE_COLOURS, YELLOW, draw_box, show_image
from accident_lib.predictions import Answer
from accident_lib.video import Video, fit

RING: dict[str, Any] = {
    "marker": "o",
    "markersize": 15,
    "markerfacecolor": "none",
    "markeredgewidth": 2.2,
    "color": RED,
}


def pictures_at(video: Video, times: Sequence[float], longest: int = 640) -> list[tuple[float, np.ndarray]]:
    """(time, image) for each time, from one pass."""
    indices = [video.index_at(time) for time in times]
    return list(zip(video.times[indices].tolist(), video.pictures(indices, fit(video.size, longest))))


def draw_ring(ax: Axes, x: float, y: float) -> None:
    """Hollow, so that the vehicles stay visible."""
    ax.plot(x, y, linestyle="", clip_on=False, path_effects=[withStroke(linewidth=4, foreground="white")], **RING)


def show_strip(video: Video, columns: int = 4, rows: int = 2) -> Figure:
    height = rows * (9 / columns * min(1.0, video.height / video.width) + 0.25)
    figure, axes = plt.subplots(rows, columns, figsize=(9, height))
    for ax, (time, image) in zip(axes.flat, pictures_at(video, np.linspace(0, video.times[-1], axes.size).tolist())):
        show_image(ax, image, f"{time:.1f} s")
    return figure


def show_times(times: pd.Series) -> Figure:
    figure, ax = plt.subplots(figsize=(5.5, 3))
    low, median, high = times.quantile([0.25, 0.5, 0.75])
    ax.axvspan(low, high, color=SKY, alpha=0.25, linewidth=0, label=f"quartiles, {low:.1f} and {high:.1f} s")
    ax.hist(times, np.arange(0, np.ceil(times.max()) + 1, 0.5).tolist(), color=BLUE, edgecolor="white", linewidth=0.4)
    ax.axvline(median, color=BLACK, linestyle="--", linewidth=1.2, label=f"median, {median:.1f} s")
    ax.set(xlabel="Accident time (s)", ylabel="Clips", xlim=(0, None))
    ax.legend()
    return figure


def show_type_counts(types: pd.Series) -> Figure:
    figure, ax = plt.subplots(figsize=(5.5, 2.4))
    counts = types.value_counts()
    bars = ax.barh(counts.index, counts, 0.7, color=[TYPE_COLOURS[name] for name in counts.index])
    ax.bar_label(bars, [f"{count:,} ({count / len(types):.1%})" for count in counts], padding=4)
    ax.set(xlabel="Clips", xlim=(0, 1.25 * counts.max()), ylim=(len(counts) - 0.5, -0.5))
    return figure


def show_points(labels: pd.DataFrame) -> Figure:
    """The commonest type is drawn first, so that it hides none."""
    figure, ax = plt.subplots(figsize=(6.5, 3.6))
    for name in labels["type"].value_counts().index:
        x, y = labels.loc[labels["type"] == name, ["center_x", "center_y"]].to_numpy().T
        ax.scatter(x, y, 14, TYPE_COLOURS[name], marker=MARKERS[TYPES.index(name)], alpha=0.7, linewidths=0, label=name)
    ax.set(xlim=(0, 1), ylim=(1, 0), xlabel="x", ylabel="y", aspect=9 / 16)
    ax.spines[:].set_visible(True)
    figure.legend(loc="outside upper center", ncols=5, markerscale=1.6, handletextpad=0, columnspacing=1)
    return figure


def show_type_shares(counts: Mapping[str, pd.Series]) -> Figure:
    """Bars are shares, so that sets of any size compare; their labels are counts."""
    figure, ax = plt.subplots(figsize=(6.5, 3.2))
    width = 0.8 / len(counts)
    for number, (name, each) in enumerate(counts.items()):
        colour = GREY if "published" in name else ORANGE if "truth" in name else BLUE
        places = np.arange(len(each)) - 0.4 + width * (number + 0.5)
        bars = ax.bar(places, 100 * each / each.sum(), width * 0.92, color=colour, label=name)
        ax.bar_label(bars, [f"{count:,}" for count in each], fontsize=8, padding=1)
    ax.set_xticks(range(len(each)), each.index)
    ax.set_ylabel("Share of clips (%)")
    figure.legend(loc="outside upper center", ncols=len(counts), handlelength=1, columnspacing=1.2)
    return figure


@dataclass(frozen=True)
class Panel:
    """One step of a pipeline, on one clip."""

    title: str
    image: np.ndarray
    shown: str  # what the model saw
    said: str
    answer: Answer
    pointed: bool = False  # whether the image is one whole frame, on which the answer's point belongs


def show_pipeline(panels: Sequence[Panel], warning: str = "") -> Figure:
    figure, axes = plt.subplots(
        2, len(panels), figsize=(2.75 * len(panels), 3.1), height_ratios=[1, 0.75], squeeze=False
    )
    figure.get_layout_engine().set(wspace=0.1)  # type: ignore[union-attr, call-arg]
    for panel, top, bottom in zip(panels, *axes):
        show_image(top, panel.image)
        top.set_title(panel.title, fontweight="bold", fontsize=10)
        top.set_anchor("S")
        if panel.pointed:
            draw_ring(top, panel.answer.x, panel.answer.y)
        if panel is not panels[0]:
            top.annotate(
                "", (-0.01, 0.5), (-0.09, 0.5), "axes fraction", arrowprops={"arrowstyle": "-|>", "color": BLACK}
            )
        bottom.set_axis_off()
        text = {"ha": "center", "in_layout": False}
        bottom.text(0.5, 1, panel.shown, va="top", fontsize=9, **text)
        said = fill(shorten(panel.said, 120, placeholder=" …"), 36)
        bottom.text(0.5, 0.56, said, va="center", fontsize=7.5, family="monospace", color="#444444", **text)
        answer = f"{panel.answer.time:.2f} s, ({panel.answer.x:.2f}, {panel.answer.y:.2f}), {panel.answer.type}"
        box = {"boxstyle": "round,pad=0.4", "facecolor": "#e6f1f9", "edgecolor": BLUE, "linewidth": 0.8}
        bottom.text(0.5, 0.1, answer, va="bottom", fontsize=9, bbox=box, **text)
    if warning:
        figure.supxlabel(warning, fontsize=9, color=RED)
    return figure


def draw_timeline(
    ax: Axes, duration: float, answer: Answer, label: Mapping[str, Any] | None, colour: str = BLUE
) -> None:
    """Candidates by their probability, and the true time."""
    if candidates := answer.evidence.get("candidates"):
        times, chances = [each["time"] for each in candidates], [each.get("probability", 0) for each in candidates]
        ax.vlines(times, 0, chances, color=colour, linewidth=2)
        ax.plot(times, chances, "o", color=colour, markersize=4, clip_on=False, label="candidates")
        ax.set(ylabel="Probability", yticks=[0, 1])
    else:
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
    if label:
        ax.axvline(label["accident_time"], color=BLACK, linestyle=":", linewidth=1.4, label="true time")
    ax.set(xlim=(0, duration), ylim=(0, 1.15), xlabel="Time (s)")
    ax.xaxis.set_major_locator(MaxNLocator(10, steps=[1, 2, 5, 10]))


def show_result(video: Video, answer: Answer, label: Mapping[str, Any] | None, gap: float = 1.0) -> Figure:
    """Before, at and after the answered moment."""
    figure, axes = plt.subplot_mosaic("abc;ttt", figsize=(10, 3.5), height_ratios=[3, 1])
    times = [answer.time - gap, answer.time, answer.time + gap]
    for name, (time, image) in zip("abc", pictures_at(video, times, 960)):
        show_image(axes[name], image, f"{time:.2f} s")
    axes["b"].set_title(f"{answer.type} at {answer.time:.2f} s", fontweight="bold")
    draw_ring(axes["b"], answer.x, answer.y)
    draw_timeline(axes["t"], video.duration, answer, label)
    key: dict[str, Any] = RING | {"markersize": 9, "linestyle": ""}
    handles = [Line2D([], [], label="answer", **key)]
    if label and (box := box_of(label)):
        draw_box(axes["b"], box)
        square: dict[str, Any] = key | {"marker": "s", "color": YELLOW}
        handles.append(Line2D([], [], label=f"true box ({label['type']})", **square))
    figure.legend(handles=handles + axes["t"].get_legend_handles_labels()[0], loc="outside lower center", ncols=4)
    return figure
