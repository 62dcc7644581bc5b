"""With labels: each run's bias and spread, the weights that make the labels most likely, and held-out groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from accident_lib import TYPES
from accident_lib.decide.claims import as_arrays
from accident_lib.metrics import SIGMA_X, SIGMA_Y, bell
from accident_lib.tables import ANSWER_COLUMNS

ERROR_STEPS = 10
BIAS_TRIALS = 200


def truth_of(labels: pd.DataFrame, keys: Sequence[str]) -> dict[str, np.ndarray]:
    """By part, (clips, n) like a run's answers; zeros for a clip without a label."""
    return as_arrays(labels[ANSWER_COLUMNS].reindex(keys).astype(object).fillna(0).to_numpy().tolist())


def part_scores(part: str, values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(clips,): the benchmark's T, S or C."""
    if part == "type":
        return (values * truth).sum(1)
    return bell(values - truth, np.array([SIGMA_X, SIGMA_Y]) if part == "point" else 1.0).prod(1)


def error_model(errors: np.ndarray, weights: np.ndarray, sigma: float) -> tuple[np.ndarray, float]:
    """The bias, (axes,), and the sigma of the right answers among (clips, axes) errors. `sigma` is the assumed one."""

    def nearness(bias: np.ndarray) -> np.ndarray:
        return weights * bell(errors - bias, 1.5 * sigma).prod(1)  # outliers get none

    trials = [np.zeros(errors.shape[1]), *errors[:BIAS_TRIALS]]
    bias = max(trials, key=lambda trial: nearness(trial).sum())
    for _ in range(ERROR_STEPS):
        bias = nearness(bias) @ errors / (nearness(bias).sum() + 1e-9)
    near = weights * (np.abs(errors - bias) < 2.5 * sigma).all(1)
    variance = (near @ np.square(errors - bias).mean(1) + sigma**2) / (near.sum() + 1)
    doubt = variance / (near.sum() + 1e-9)  # of the bias, which is dropped as far as chance explains it
    return bias * (1 - doubt / (bias**2 + 1e-12)).clip(min=0), float(np.sqrt(variance))


def fitted_weights(
    terms: Sequence[np.ndarray], cells: Sequence[np.ndarray], start: np.ndarray, stiffness: float
) -> np.ndarray:
    """The w that makes the true cells most likely under softmax(terms @ w), held near `start` by a Gaussian prior.

    For each batch of clips, `terms` has a (clips, cells, weights) array and `cells` the (clips,) true cells.
    """
    from scipy.optimize import minimize

    at_truth = sum(batch[np.arange(len(true)), true].sum(0) for batch, true in zip(terms, cells))

    def loss_and_slope(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss = stiffness * np.square(weights - start).sum() / 2 - np.sum(at_truth * weights)
        slope = stiffness * (weights - start) - at_truth
        for batch in terms:
            scores = batch @ weights
            top = scores.max(1, keepdims=True)
            odds = np.exp(scores - top)
            total = odds.sum(1, keepdims=True)
            loss += np.sum(top + np.log(total))
            slope += np.tensordot(odds / total, batch, 2)
        return loss, slope

    return minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x


def held_out_groups(regions: pd.Series, durations: np.ndarray, most: int) -> tuple[str, np.ndarray]:
    """What the groups are, and each clip's group. Random folds would hide a fit that does not carry over."""
    sizes = regions.value_counts()
    if len(sizes) < 3:
        return "bands of duration", np.argsort(np.argsort(durations, kind="stable")) * most // len(durations)
    totals = np.zeros(most)
    group_of = {}
    for region, size in sizes.items():  # the largest first, each to the smallest group
        group_of[region] = totals.argmin()
        totals[group_of[region]] += size
    return "regions", regions.map(group_of).to_numpy(int)


def vote_terms(groups: np.ndarray, votes: Sequence[np.ndarray]) -> np.ndarray:
    """(clips, types, n): a term for each group of clips, type that a run names there, and true type.

    `groups` is (clips, groups), and each of `votes` (clips, types). With no votes, each group has a term for each type.
    """
    named = np.hstack(votes) if votes else np.ones((len(groups), 1))
    return np.einsum("cg,cv,zt->czgvt", groups, named, np.eye(len(TYPES))).reshape(len(groups), len(TYPES), -1)
