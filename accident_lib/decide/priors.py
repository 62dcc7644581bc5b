"""What is usual: when for a clip's length, where in the frame, and which type for its metadata."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from accident_lib.clips import Clip, layout_name
from accident_lib.decide.grid import POINT_GRID, any_time, shares, time_grid

FLAT_SHARE = 0.02  # of each prior is flat, so that no place is ruled out
FLAT_EXAMPLES = 5.0  # and so are this many examples, which matters where the real ones are few
DURATION_BIN = 0.1  # in log seconds
TIME_BIN = 0.025  # in log(1 + time / EARLY_SECONDS)
EARLY_SECONDS = 5.0  # times are smoothed evenly up to here, and in proportion to the time beyond
LEAST_CLIPS_PER_FACT = 5


def with_flat_part(counts: np.ndarray, flat: np.ndarray) -> np.ndarray:
    return (1 - FLAT_SHARE) * shares(counts + FLAT_EXAMPLES * flat) + FLAT_SHARE * flat


def duration_bins(durations: np.ndarray) -> np.ndarray:
    return (np.log1p(durations) / DURATION_BIN).astype(int)


def time_bins(times: np.ndarray) -> np.ndarray:
    return (np.log1p(times.clip(min=0) / EARLY_SECONDS) / TIME_BIN).astype(int)


@dataclass(frozen=True)
class TimeDensity:
    """A smoothed histogram of times, for each duration."""

    counts: np.ndarray  # (duration bins, time bins)

    @classmethod
    def of(
        cls, durations: np.ndarray, times: list[np.ndarray], weights: list[np.ndarray], bandwidth: float, pooling: float
    ) -> "TimeDensity":
        """`durations` is (clips,), and the lists hold (clips, examples) arrays. Both widths are in log seconds."""
        from scipy.ndimage import gaussian_filter

        counts = np.zeros((duration_bins(durations.max()) + 1, time_bins(durations.max() + 1) + 1))
        for some, weight in zip(times, weights):
            np.add.at(counts, (duration_bins(durations)[:, None], time_bins(some.clip(max=durations[:, None]))), weight)
        sigmas = (pooling / DURATION_BIN, bandwidth / TIME_BIN)
        # Scaled so that an example counts once among clips of its own duration.
        return cls(gaussian_filter(counts, sigmas, mode="constant") * max(1, np.sqrt(2 * np.pi) * sigmas[0]))

    def on_grid(self, durations: np.ndarray) -> np.ndarray:
        """(clips, cells)"""
        grid = time_grid(durations)
        times = grid.centres[:, 0]
        bins_per_cell = grid.step / (TIME_BIN * (EARLY_SECONDS + times))
        flat = any_time(durations)
        counts = self.counts[duration_bins(durations)][:, time_bins(times)] * bins_per_cell
        return with_flat_part(counts * (flat > 0), flat)


def point_density(points: np.ndarray, weights: np.ndarray, bandwidth: float) -> np.ndarray:
    """(cells,): a smoothed histogram of (examples, 2) points."""
    from scipy.ndimage import gaussian_filter

    counts = np.bincount(POINT_GRID.cell_of(points), weights, len(POINT_GRID.centres)).astype(float)
    smooth = gaussian_filter(counts.reshape(POINT_GRID.shape), bandwidth / POINT_GRID.step).ravel()
    return with_flat_part(smooth, shares(np.ones_like(smooth)))


def facts_of(clips: Sequence[Clip], road_kinds: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Each clip's layout, the kind of road that this is, its region, and both together; empty where unknown."""
    kinds = {layout_name(layout): kind for kind, layouts in road_kinds.items() for layout in layouts}
    facts = pd.DataFrame({"layout": [clip.scene_layout for clip in clips]})
    facts["road"] = [kinds.get(layout, "") for layout in facts["layout"]]
    facts["region"] = [layout_name(clip.metadata.get("region", "")) for clip in clips]
    facts["regional road"] = (facts["region"] + " " + facts["road"]).where(facts["region"] != "", "")
    return facts


def indicators(values: pd.Series) -> np.ndarray:
    """(clips, common values): a 1 for each clip's value."""
    counts = values[values != ""].value_counts()
    common = sorted(counts.index[counts >= LEAST_CLIPS_PER_FACT])
    return (values.to_numpy(str)[:, None] == np.array(common, str)).astype(float)


def type_prior(features: np.ndarray, likelihood: np.ndarray, stiffness: float) -> np.ndarray:
    """(clips, types): the softmax regression on (clips, n) `features` that makes the runs' answers most likely.

    `likelihood` is (clips, types): that of a clip's answers, were each type the true one.
    """
    from scipy.optimize import minimize
    from scipy.special import softmax

    shape = (features.shape[1], likelihood.shape[1])

    def loss_and_slope(flat: np.ndarray) -> tuple[float, np.ndarray]:
        prior = softmax(features @ flat.reshape(shape), axis=1)
        joint = prior * likelihood
        loss = -np.log(joint.sum(1)).sum() + stiffness * flat @ flat / 2
        return loss, (features.T @ (prior - shares(joint))).ravel() + stiffness * flat

    found = minimize(loss_and_slope, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B")
    return softmax(features @ found.x.reshape(shape), axis=1)
