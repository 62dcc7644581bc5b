"""What a run gives away about itself, with no labels: filler, stock answers and types that it never names."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from accident_lib import TYPES
from accident_lib.decide.claims import Claims

LEAST_ANSWERS = 20  # fewer can look alike by chance
NEIGHBOURS = 8


def by_chance(count: np.ndarray | float, deviations: float) -> np.ndarray:
    """About the largest Poisson count that is still plausible beside this one."""
    return count + deviations * np.sqrt(count + 1)


def is_filler(claims: Claims, least_spread: float, scale: np.ndarray | float = 1.0) -> bool:
    """Whether the answers, divided by each clip's `scale`, are all but constant."""
    values = (claims.answers / np.reshape(scale, (-1, 1)))[claims.is_plain]
    return len(values) >= LEAST_ANSWERS and bool(values.std(0).max() < least_spread)


def stock_times(claims: Claims, durations: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """(clips,): the chance that each time means "don't know".

    Crashes are no commoner in a clip's first or last `edge` seconds than just beside them, so an excess is no answer.
    A tenth of the edge is tried too, as a pile on the very first frame can hide in the whole.
    """
    stock = np.zeros(len(durations))
    distances = [claims.answers[:, 0], (durations - claims.answers[:, 0]).clip(min=0)]
    for distance, width in product(distances, [edge, edge / 10]):
        at_edge = claims.is_plain & (distance < width)
        beside = np.sum(claims.is_plain & (distance // width == 1))
        if at_edge.sum() > by_chance(beside, 3):
            stock[at_edge] = 1 - (beside + 1) / at_edge.sum()
    return stock


def repeats(claims: Claims) -> np.ndarray:
    """(clips,): the chance that each time or point is only a favourite of the run's, like the frame's centre.

    Its count is set against those of the nearest other answers, so that rounding alone makes none.
    """
    from scipy.spatial import KDTree

    stock = np.zeros(len(claims.answers))
    values, which, counts = np.unique(
        claims.answers[claims.is_plain].round(2), axis=0, return_inverse=True, return_counts=True
    )
    if len(values) > NEIGHBOURS:
        _, nearest = KDTree(values).query(values, k=range(2, NEIGHBOURS + 2))
        usual = by_chance(counts[nearest].mean(1), 5)
        stock[claims.is_plain] = (1 - usual / counts).clip(min=0)[which]
    return stock


def unnamed_types(claims: Claims, least_share: float) -> list[str]:
    """The types that are named in clearly less than this share of the answers."""
    counts = claims.answers[claims.is_plain].sum(0)
    return [name for name, count in zip(TYPES, counts) if by_chance(count, 2) < least_share * counts.sum()]


def copies(claims: Claims, earlier: Sequence[Claims]) -> np.ndarray:
    """(clips,): whether each time or point is an earlier run's, to more digits than rounding could explain."""
    copied = np.zeros(len(claims.answers), bool)
    for other in earlier:
        copied |= other.answered & (np.abs(claims.answers - other.answers) < 1e-4).all(1)
    return copied & (claims.answers != claims.answers.round(2)).any(1)
