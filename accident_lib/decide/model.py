"""The quantities of `32_decide`'s equations."""

from dataclasses import dataclass

import numpy as np

from accident_lib.decide.grid import Grid, TypeGrid
from accident_lib.decide.priors import TimeDensity


@dataclass(frozen=True)
class Trust:
    """How one run answers one part."""

    reliability: float  # q: the chance that an answer is right, and not an outlier
    sigma: float = 0.0  # of a right time or point
    bias: np.ndarray | float = 0.0  # (axes,); only labels can show one


@dataclass(frozen=True)
class Model:
    trust: dict[str, list[Trust]]  # by part, for each run
    weights: dict[str, np.ndarray]  # w, by part: of the prior, of each run, and of any further terms
    time_prior: TimeDensity
    answer_times: list[TimeDensity]  # m: where each run's answers fall, right or not
    point_prior: np.ndarray  # (cells,)
    type_prior: np.ndarray  # (clips, types)


@dataclass(frozen=True)
class Belief:
    """About one part, for a batch of clips."""

    grid: Grid | TypeGrid
    terms: np.ndarray  # (clips, cells, weights): the log of the prior, then of each run's likelihood
    posterior: np.ndarray  # (clips, cells)
    right: list[np.ndarray]  # for each run, (clips, slots): the chance that a claim is right, given all runs


def with_stand_ins(terms: np.ndarray, speaks: list[np.ndarray]) -> np.ndarray:
    """Where the first run is silent, the next one that speaks takes its term, and so its weight.

    `terms` is as in `Belief`, and `speaks` has a (clips,) mask for each run.
    """
    order = np.tile(np.arange(terms.shape[-1]), (len(terms), 1))
    if speaks:
        leader = 1 + np.argmax(speaks, axis=0)
        order[np.arange(len(terms)), leader] = 1
        order[:, 1] = leader
    return np.take_along_axis(terms, order[:, None], axis=-1) if (order[:, 1:2] > 1).any() else terms


@dataclass(frozen=True)
class Decision:
    """On one part."""

    values: np.ndarray  # (clips, n), like a run's answers
    expected: np.ndarray  # (clips,): the T, S or C that the posterior expects of them

    @classmethod
    def joined(cls, pieces: list["Decision"], rows: list[np.ndarray]) -> "Decision":
        """The decisions on these batches of rows, in the order of the rows."""
        order = np.concatenate(rows).argsort()
        values = np.concatenate([piece.values for piece in pieces])
        return cls(values[order], np.concatenate([piece.expected for piece in pieces])[order])
