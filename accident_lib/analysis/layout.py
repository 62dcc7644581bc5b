"""Laying out a figure at the width at which it is printed, so that its text has the size that it was given."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from accident_lib.plots import PAGE

LETTERS_AN_INCH = 16  # at 8 points
GRID = "#e4e4e4"


def is_narrow(width: float) -> bool:
    return width < PAGE


def wrapped(text: str, inches: float) -> str:
    return fill(text, max(8, int(inches * LETTERS_AN_INCH)))


def panels(count: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """`count` panels in rows. `width` is the figure's and `height` one panel's, in inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure, axes = plt.subplots(rows, columns, figsize=(width, height * rows), squeeze=False, **options)
    for ax in axes.flat[count:]:
        ax.remove()
    return figure, list(axes.flat[:count])


def side_by_side(count: int, width: float, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """Panels in a row across the page, or one above the other in a column."""
    return panels(count, 1 if is_narrow(width) else count, width, height, **options)


def legend(figure: Figure, axes: Sequence[Axes], more: Sequence[Artist] = ()) -> None:
    """One key for all panels, above them. The figure grows to hold it."""
    handles = {label: each for ax in axes for each, label in zip(*ax.get_legend_handles_labels())}
    handles |= {str(each.get_label()): each for each in more}
    labels = [wrapped(label, figure.get_figwidth() - 0.7) for label in handles]
    room = LETTERS_AN_INCH * figure.get_figwidth()
    letters = [len(label) + 7 for label in labels]  # with the mark and the gap
    columns = len(labels) if sum(letters) <= room else max(1, int(room / max(letters)))
    lines = -(-sum(label.count("\n") + 1 for label in labels) // columns)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.17 * lines)
    figure.legend(handles.values(), labels, loc="outside upper center", ncols=columns, columnspacing=1.2)
