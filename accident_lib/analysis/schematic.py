"""A chain of stages as boxes and arrows."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from accident_lib.analysis.layout import is_narrow, panels, wrapped
from accident_lib.plots import BLACK, BLUE, PAGE

GAP = 0.17  # inches between two boxes
LINE = 0.125  # inches for a line of text


def show_chain(stages: Mapping[str, str], width: float = PAGE) -> Figure:
    """`stages` maps a title to what that stage does. They run across the page, or down a column."""
    across = not is_narrow(width)
    box_width = (width - 0.1 + GAP) / len(stages) - GAP if across else width - 0.1
    texts = {title: wrapped(text, box_width - 0.05) for title, text in stages.items()}
    box_height = 0.32 + LINE * max(text.count("\n") + 1 for text in texts.values())
    step = complex(box_width + GAP, 0) if across else complex(0, box_height + GAP)
    height = box_height + (len(stages) - 1) * step.imag + 0.1
    figure, [ax] = panels(1, 1, width, height, layout="none")
    ax.set(position=(0, 0, 1, 1), xlim=(-0.05, width - 0.05), ylim=(height - 0.05, -0.05))  # in inches, y down
    ax.set_axis_off()
    for number, (title, text) in enumerate(texts.items()):
        x, y = (number * step).real, (number * step).imag
        ax.add_patch(
            FancyBboxPatch((x, y), box_width, box_height, "round,pad=0,rounding_size=0.05", fc="#e6f1f9", ec=BLUE)
        )
        ax.text(x + box_width / 2, y + 0.07, title, ha="center", va="top", fontweight="bold")
        ax.text(x + box_width / 2, y + 0.25, text, ha="center", va="top", fontsize=7)
        if number:
            tip = (x, box_height / 2) if across else (box_width / 2, y)
            tail = (x - GAP, tip[1]) if across else (tip[0], y - GAP)
            ax.annotate("", tip, tail, arrowprops={"arrowstyle": "-|>", "color": BLACK, "shrinkA": 0, "shrinkB": 0})
    return figure
