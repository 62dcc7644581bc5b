"""The benchmark's score, the two papers' variants of it, and its uncertainty."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from accident_lib.errors import unknown

if TYPE_CHECKING:  # workers use `bell`, and start a third of a second sooner without pandas
    import pandas as pd

SIGMA_X, SIGMA_Y = 0.1271988, 0.1188177  # the mean box of all 2,027 real clips; fixed, so that subsets compare
COMPONENTS = ["T", "S", "C"]
CONSTANT_GUESS = "constant guess"  # the name of `best_constant` in every table
MOST_CONSTANTS = 1000  # keeps the search for the best one linear in the labels


@dataclass(frozen=True)
class Metric:
    time_sigmas: tuple[float, ...]
    sigma_x: float
    sigma_y: float
    harmonic_per_clip: bool


METRICS = {
    "benchmark": Metric((1.0,), SIGMA_X, SIGMA_Y, False),
    "winner": Metric((0.5, 1.0, 2.0), SIGMA_X, SIGMA_Y, False),
    "baseline": Metric((2.0,), 0.1, 0.1, True),
}


def metric_named(name: str) -> Metric:
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    return METRICS[name]


def bell(error: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    """A Gaussian of height 1."""
    return np.exp(-0.5 * (error / sigma) ** 2)


def normalised(weights: Mapping[str, float]) -> dict[str, float]:
    """Scaled to sum to 1.

    >>> normalised({"single": 1, "t-bone": 3})
    {'single': 0.25, 't-bone': 0.75}
    """
    return {name: float(weight / sum(weights.values())) for name, weight in weights.items()}


def harmonic(values: np.ndarray) -> np.ndarray:
    """Over the last axis; 0 if any value is 0."""
    with np.errstate(divide="ignore", over="ignore"):
        return values.shape[-1] / (1 / values).sum(-1)


def clip_scores(predictions: pd.DataFrame, labels: pd.DataFrame, metric: str = "benchmark") -> pd.DataFrame:
    """T, S, C and the signed errors of each labelled clip."""
    import pandas as pd

    from accident_lib.tables import rows_for

    rule = metric_named(metric)
    predicted = rows_for(predictions, labels.index, "The predictions table")
    dt, dx, dy = (
        (predicted[name] - labels[name]).to_numpy(float) for name in ("accident_time", "center_x", "center_y")
    )
    scores = {
        "T": np.mean([bell(dt, sigma) for sigma in rule.time_sigmas], axis=0),
        "S": bell(dx, rule.sigma_x) * bell(dy, rule.sigma_y),
        "C": (predicted["type"] == labels["type"]).to_numpy(float),
    }
    return pd.DataFrame(scores | {"dt": dt, "dx": dx, "dy": dy}, index=labels.index)


def credit(per_clip: pd.DataFrame) -> pd.Series:
    """One figure to order clips by: the mean of T, S and C. Their harmonic mean would be 0 for any wrong type."""
    return per_clip[COMPONENTS].mean(axis=1)


def clip_table(predictions: pd.DataFrame, labels: pd.DataFrame, metric: str = "benchmark") -> pd.DataFrame:
    """`clip_scores` for people: with each clip's path and both types. An error is the answer minus the truth."""
    table = clip_scores(predictions, labels, metric).round(4)
    table = table.rename(columns={"dt": "time_error", "dx": "x_error", "dy": "y_error"})
    table.insert(0, "path", predictions["path"])
    return table.assign(type=predictions["type"], true_type=labels["type"])


def combine(per_clip: np.ndarray, metric: str = "benchmark") -> np.ndarray:
    """(..., clips, 3) to (..., 4): T, S, C and score."""
    means = per_clip.mean(-2)
    total = harmonic(per_clip).mean(-1) if METRICS[metric].harmonic_per_clip else harmonic(means)
    return np.concatenate([means, total[..., None]], -1)


def score(predictions: pd.DataFrame, labels: pd.DataFrame, metric: str = "benchmark") -> dict[str, float]:
    per_clip = clip_scores(predictions, labels, metric)[COMPONENTS].to_numpy()
    return dict(zip([*COMPONENTS, "score"], combine(per_clip, metric).tolist())) | {"clips": len(labels)}


def best_constant(labels: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The constant guess: of the labels' own times, points and types, the one of each that scores best on them all."""
    import pandas as pd

    from accident_lib.tables import ANSWER_COLUMNS

    rule = metric_named(metric)
    time, x, y = labels[ANSWER_COLUMNS[:3]].to_numpy(float).T
    tried = slice(None, None, -(-len(labels) // MOST_CONSTANTS))
    on_time = sum(bell(time[tried, None] - time, sigma).sum(1) for sigma in rule.time_sigmas)
    on_point = (bell(x[tried, None] - x, rule.sigma_x) * bell(y[tried, None] - y, rule.sigma_y)).sum(1)
    moment, place = np.argmax(on_time), on_point.argmax()
    answer = time[tried][moment], x[tried][place], y[tried][place], labels["type"].mode().iloc[0]
    return pd.DataFrame(dict(zip(ANSWER_COLUMNS, answer)), index=labels.index)


def bootstrap(per_clip: pd.DataFrame, metric: str = "benchmark", draws: int = 1000, seed: int = 0) -> np.ndarray:
    """(draws, 4): T, S, C and score of resampled clips. A seed draws the same clips for any run: they pair."""
    values = per_clip[COMPONENTS].to_numpy().T.copy()  # each part in a row, so that its mean is quick
    random = np.random.default_rng(seed)
    at_once = max(1, 100_000 // len(per_clip))
    sizes = [(min(at_once, draws - done), len(per_clip)) for done in range(0, draws, at_once)]
    samples = (values.take(random.integers(len(per_clip), size=size), axis=1).transpose(1, 2, 0) for size in sizes)
    return np.concatenate([combine(sample, metric) for sample in samples])
