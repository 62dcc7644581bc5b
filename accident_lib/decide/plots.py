"""The picture of what `decide` did."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from accident_lib.decide.claims import Claims
from accident_lib.decide.fit_labelled import TIME_TOLERANCE
from accident_lib.decide.posterior import Model, when
from accident_lib.plots import BLUE, GREY, ORANGE, RED
from accident_lib.predictions import Answer


def show_decision(
    claims: Claims, model: Model, answers: Sequence[Answer], confidence: np.ndarray, shown: int, title: str
) -> Figure:
    """Clip number `shown` in detail, and every clip's first claim against its answer."""
    figure, (one, every) = plt.subplots(1, 2, figsize=(9, 3.2), layout="none")  # a layout engine would double the time
    figure.subplots_adjust(left=0.07, right=0.98, bottom=0.15, top=0.9, wspace=0.25)
    clip = claims[shown : shown + 1]
    belief, times = when(clip, model), np.linspace(0, clip.duration[0], 600)
    for name, mixture, colour in [("prior", belief.prior, GREY), ("posterior", belief.mixture, BLUE)]:
        one.plot(times, mixture.expected_score(times[None, :, None], TIME_TOLERANCE)[0], color=colour, label=name)
    one.plot(clip.time[clip.present, 0], np.zeros(clip.present.sum()), "^", color=ORANGE, label="original")
    one.axvline(answers[shown].time, color=RED, linestyle="--", label="decided")
    one.set(title=title[-40:], xlabel="Time (s)", ylabel="Expected T")
    one.legend(loc="upper right")
    claimed, decided = claims.present[:, 0], np.array([answer.time for answer in answers])
    dots = every.scatter(claims.time[claimed, 0, 0], decided[claimed], c=confidence[claimed], s=8, vmin=0, vmax=1)
    every.set(title="All clips", xlabel="Original time (s)", ylabel="Decided time (s)")
    figure.colorbar(dots, label="Confidence (expected T)")
    return figure
