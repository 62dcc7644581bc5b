"""The picture of what `decide` did."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from accident_lib.decide.grid import Grid, shares
from accident_lib.decide.model import Belief, Decision
from accident_lib.plots import BLUE, GREY, ORANGE, PAGE, RED


def show_decision(belief: Belief, claimed: list[float], given: np.ndarray, times: Decision, shown: int) -> Figure:
    """On the left, the belief about clip number `shown` and its `claimed` times. On the right, all `given` times."""
    assert isinstance(belief.grid, Grid)
    figure, (one, every) = plt.subplots(
        1, 2, figsize=(PAGE, 2.5), layout="none"
    )  # a layout engine would double the time
    figure.subplots_adjust(left=0.08, right=0.97, bottom=0.17, top=0.9, wspace=0.25)
    prior = shares(np.exp(belief.terms[..., 0]))
    for name, probabilities, colour in [("prior", prior, GREY), ("posterior", belief.posterior, BLUE)]:
        one.plot(belief.grid.centres, belief.grid.expected_scores(probabilities)[0], color=colour, label=name)
    one.plot(claimed, np.zeros(len(claimed)), "^", color=ORANGE, label="claims")
    one.axvline(times.values[shown, 0], color=RED, linestyle="--", label="decided")
    one.set(title="One clip", xlabel="Time (s)", ylabel="Expected T")
    one.legend(loc="upper right")
    dots = every.scatter(given, times.values[:, 0], c=times.expected, s=8, vmin=0, vmax=1)
    every.set(title="All clips", xlabel="Given time (s)", ylabel="Decided time (s)")
    figure.colorbar(dots, label="Expected T")
    return figure
