"""The baseline paper's two figures of its method on one clip. A label, if there is one, is drawn as the truth."""

import numpy as np
from matplotlib.figure import Figure

from accident_lib.analysis.layout import is_narrow, legend, panels
from accident_lib.plots import GREY, PAGE, RED, Label, draw_point, draw_true_place, draw_true_time, show_image


def show_change(
    times: np.ndarray, signal: np.ndarray, z: np.ndarray, threshold: float, label: Label = None, width: float = PAGE
) -> Figure:
    """The frame-difference and z-score curves."""
    figure, (top, bottom) = panels(2, 1, width, 1.25, sharex=True)
    top.plot(times, signal)
    top.set_ylabel("Mean difference\n(grey levels)")
    bottom.plot(times, z)
    bottom.axhline(threshold, color=GREY, linestyle="--", label=f"τ = {threshold:g}")
    bottom.plot(times[z.argmax()], z.max(), "o", color=RED, markersize=4, label=f"peak, {times[z.argmax()]:.2f} s")
    bottom.set(xlabel="Time (s)", ylabel="z-score")
    for ax in (top, bottom):
        draw_true_time(ax, label)
    figure.align_ylabels()
    legend(figure, [bottom])
    return figure


def show_flow(
    picture: np.ndarray, flow: np.ndarray, point: tuple[float, float], label: Label = None, width: float = PAGE
) -> Figure:
    """The thresholded flow map, with its frame."""
    columns = 1 if is_narrow(width) else 2
    height = (width - 0.7) / columns * min(1, picture.shape[0] / picture.shape[1]) + 0.3
    figure, (frame, summed) = panels(2, columns, width, height)
    show_image(frame, picture, "Frame at the peak")
    figure.colorbar(show_image(summed, flow, "Summed flow, thresholded"), label="Pixels", shrink=0.8)
    summed.set_aspect(frame.get_aspect())
    for ax in (frame, summed):
        draw_point(ax, *point, "centroid", number=3)
        draw_true_place(ax, label)
    legend(figure, [frame])
    return figure
