"""The baseline paper's two figures of its method on one clip."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from accident_lib.plots import GREY, RED, draw_point, show_image


def show_change(times: np.ndarray, signal: np.ndarray, z: np.ndarray, threshold: float) -> Figure:
    """The baseline paper's frame-difference and z-score curves."""
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(7, 4))
    top.plot(times, signal, linewidth=1)
    top.set_ylabel("Mean difference\n(grey levels)")
    bottom.plot(times, z, linewidth=1)
    bottom.axhline(threshold, color=GREY, linestyle="--", label=f"τ = {threshold:g}")
    bottom.plot(times[z.argmax()], z.max(), "o", color=RED, label=f"peak, {times[z.argmax()]:.2f} s")
    bottom.set(xlabel="Time (s)", ylabel="z-score")
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def show_flow(picture: np.ndarray, flow: np.ndarray, point: tuple[float, float]) -> Figure:
    """The baseline paper's thresholded flow map, beside its frame."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 2.6))
    show_image(left, picture, "Frame at the peak")
    figure.colorbar(show_image(right, flow, "Summed flow, thresholded"), label="Pixels", shrink=0.8)
    right.set_aspect(left.get_aspect())
    for ax in (left, right):
        draw_point(ax, *point, number=3)
    return figure
