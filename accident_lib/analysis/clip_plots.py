"""Figures of one clip: its frames, a model's steps on it, and a result. Widths are in inches."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from accident_lib.analysis.layout import is_narrow, legend, panels, wrapped
from accident_lib.plots import BLUE, PAGE, Label, draw_box, draw_true_place, draw_true_time, show_image
from accident_lib.predictions import Answer
from accident_lib.video import Video, fit
from accident_lib.vlm.focus import centred_box

MARK_SIDE = 0.2  # of the frame: the square around an answer that has no box


def pictures_at(video: Video, times: Sequence[float], longest: int = 640) -> list[tuple[float, np.ndarray]]:
    """(time, image) for each time, from one pass."""
    indices = [video.index_at(time) for time in times]
    return list(zip(video.times[indices].tolist(), video.pictures(indices, fit(video.size, longest))))


def frame_height(video: Video, inches: float) -> float:
    """Of a frame that is so wide, with its title. An upright frame gets a square."""
    return inches * min(1.0, video.height / video.width) + 0.2


def draw_answer(ax: Axes, answer: Answer) -> None:
    """An outline, so that the vehicles stay visible."""
    box = answer.box or centred_box(answer.x, answer.y, MARK_SIDE, MARK_SIDE / float(ax.get_aspect()))
    draw_box(ax, box, label="answer")


def show_strip(video: Video, width: float = PAGE) -> Figure:
    columns, count = (2, 6) if is_narrow(width) else (4, 8)
    figure, axes = panels(count, columns, width, frame_height(video, width / columns))
    for ax, (time, image) in zip(axes, pictures_at(video, np.linspace(0, video.times[-1], count).tolist())):
        show_image(ax, image, f"{time:.1f} s")
    return figure


@dataclass(frozen=True)
class Panel:
    """One step of a pipeline, on one clip."""

    title: str
    image: np.ndarray
    shown: str  # what the model saw
    said: str
    answer: Answer
    pointed: bool = False  # whether the image is one whole frame, on which the answer belongs


def show_steps(steps: Sequence[Panel], width: float = PAGE) -> Figure:
    columns = 2 if is_narrow(width) else len(steps)
    inches = width / columns
    rows = -(-len(steps) // columns)
    heights = [0.6 * inches + 0.2, 1.1] * rows
    figure, axes = plt.subplots(2 * rows, columns, figsize=(width, sum(heights)), height_ratios=heights, squeeze=False)
    for step, top, bottom in zip(steps, axes[::2].flat, axes[1::2].flat):
        show_image(top, step.image)
        top.set_title(step.title, fontweight="bold")
        if step.pointed:
            draw_answer(top, step.answer)
        bottom.set_axis_off()
        text = {"ha": "center", "fontsize": 7, "in_layout": False}
        bottom.text(0.5, 1, wrapped(step.shown, inches), va="top", **text)
        said = wrapped(shorten(step.said, 95, placeholder=" …"), inches)
        bottom.text(0.5, 0.5, said, va="center", color="#555555", **text)
        answer = f"{step.answer.time:.2f} s, ({step.answer.x:.2f}, {step.answer.y:.2f}), {step.answer.type}"
        bottom.text(0.5, 0.03, answer, va="bottom", color=BLUE, **text)
    return figure


def draw_timeline(ax: Axes, duration: float, answer: Answer, label: Label) -> None:
    """Candidates by their probability, and the true time."""
    if candidates := answer.evidence.get("candidates"):
        times = [each["time"] for each in candidates]
        chances = [each.get("probability", 0) for each in candidates]
        ax.vlines(times, 0, chances, color=BLUE, linewidth=1.5)
        ax.plot(times, chances, "o", color=BLUE, markersize=3, clip_on=False, label="candidates")
        ax.set(ylabel="Probability", yticks=[0, 1])
    else:
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
    draw_true_time(ax, label)
    ax.set(xlim=(0, duration), ylim=(0, 1.15), xlabel="Time (s)")
    ax.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))


def show_result(video: Video, answer: Answer, label: Label, width: float = PAGE) -> Figure:
    """The answer on its own frame, and the truth on its own. Across the page, a second before comes first."""
    times = {"before": answer.time - 1, "answer": answer.time}
    times["last"] = label["accident_time"] if label else answer.time + 1
    if is_narrow(width):
        del times["before"]
    height = frame_height(video, width / len(times))
    figure = plt.figure(figsize=(width, height + 1.0))
    upper, lower = figure.subfigures(2, height_ratios=[height, 1.0], squeeze=False)[:, 0]
    axes = dict(zip(times, upper.subplots(1, len(times))))
    for ax, (time, image) in zip(axes.values(), pictures_at(video, list(times.values()), 960)):
        show_image(ax, image, f"{time:.2f} s")
    axes["answer"].set_title(f"Answer: {answer.type}, {answer.time:.2f} s")
    draw_answer(axes["answer"], answer)
    if label:
        axes["last"].set_title(f"Truth: {label['type']}, {label['accident_time']:.2f} s")
        draw_true_place(axes["last"], label)
    timeline = lower.subplots()
    draw_timeline(timeline, video.duration, answer, label)
    legend(figure, [*axes.values(), timeline])
    return figure
