"""One colour-blind-safe style for every figure, and the drawing that several notebooks share."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from accident_lib import TYPES
from accident_lib.predictions import Answer
from accident_lib.tables import box_of
from accident_lib.video import Box, Video

# Okabe and Ito's palette.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#000000"]
BLUE, ORANGE, GREEN, RED, _, SKY, YELLOW, BLACK = COLOURS
STAGE_COLOURS = [colour for colour in COLOURS if colour != GREEN]  # green is the truth's
TRUTH = "#3CF0A0"  # a green that shows on footage
GREY = "#777777"
MARKERS = "osD^vP*X"
TYPE_COLOURS = dict(zip(TYPES, COLOURS))
COLUMN, PAGE = 3.25, 6.875  # inches: one column of a CVPR paper, and both
Label = Mapping[str, Any] | None  # a clip's row of labels, if it has one

plt.rcParams.update(
    {
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 8,
        "figure.constrained_layout.use": True,
        "figure.dpi": 130,  # on screen
        "figure.figsize": (PAGE, 3),
        "font.size": 8,
        "image.cmap": "cividis",
        "legend.frameon": False,
        "lines.linewidth": 1.1,
        "xtick.labelsize": 7,
        "ytick.labelsize": 7,
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "text.parse_math": False,  # a file name may hold $
    }
)


def show_image(ax: Axes, image: np.ndarray, title: str = "", **style: Any) -> Any:
    """On axes that run 0-1 with y down, so that points and boxes can be drawn as they are."""
    shown = ax.imshow(image, extent=(0, 1, 1, 0), aspect=image.shape[0] / image.shape[1], **style)
    ax.set(title=title, xlim=(0, 1), ylim=(1, 0))
    ax.set_axis_off()
    return shown


def draw_point(ax: Axes, x: float, y: float, label: str = "", number: int = 0) -> None:
    """`number` picks the colour and the shape."""
    style = {"marker": MARKERS[number % len(MARKERS)], "color": COLOURS[number % len(COLOURS)]}
    ax.plot(x, y, linestyle="", markersize=7, markeredgecolor="white", label=label, clip_on=False, **style)  # type: ignore[arg-type]


def draw_box(ax: Axes, box: Box, colour: str = YELLOW, label: str = "") -> None:
    width, height = box[2] - box[0], box[3] - box[1]
    outline = [withStroke(linewidth=2.2, foreground=BLACK)]
    ax.add_patch(Rectangle(box[:2], width, height, fill=False, lw=1.4, ec=colour, label=label, path_effects=outline))


def draw_true_place(ax: Axes, label: Label) -> None:
    if label and (box := box_of(label)):
        draw_box(ax, box, TRUTH, "true box")
    elif label:
        ax.plot(label["center_x"], label["center_y"], "+", color=TRUTH, markersize=10, label="true point")


def draw_true_time(ax: Axes, label: Label) -> None:
    if label:
        ax.axvline(label["accident_time"], color=GREEN, linestyle=":", linewidth=1.5, label="true time")


def show_answers(video: Video, answers: Mapping[str, Answer]) -> Axes:
    """Every answer's point, on the frame of the last one."""
    _, ax = plt.subplots(figsize=(PAGE, 2.8))
    time = list(answers.values())[-1].time
    show_image(ax, video.picture(time), f"{time:.2f} s")
    for number, (name, answer) in enumerate(answers.items()):
        draw_point(ax, answer.x, answer.y, f"{name}: {answer.time:.2f} s, {answer.type}", number)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax
