"""Runs side by side on the same clips: intervals, paired differences and disagreement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from accident_lib import metrics
from accident_lib.analysis.runs import Run
from accident_lib.errors import RunError, list_some
from accident_lib.predictions import held_out
from accident_lib.tables import rows_for

PARTS = [*metrics.COMPONENTS, "Score"]
FEW_CLIPS = 20  # a bootstrap cannot draw what so small a sample lacks
LEAST_CHANGE = 0.005  # of a clip's mean of T, S and C


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval.

    >>> print(Estimate(0.0123, -0.004, 0.03, signed=True))
    +0.012 [-0.004, +0.030]
    """

    value: float
    low: float
    high: float
    signed: bool = False

    def __str__(self) -> str:
        value, low, high = (f"{each:{'+' * self.signed}z.3f}" for each in (self.value, self.low, self.high))
        return f"{value} [{low}, {high}]"

    @property
    def verdict(self) -> str:
        """What this interval says, if it is that of a difference."""
        return "better" if self.low > 0 else "worse" if self.high < 0 else "within noise"


def estimated(values: np.ndarray, samples: np.ndarray, signed: bool = False) -> dict[str, Estimate]:
    lows, highs = np.percentile(samples, [2.5, 97.5], axis=0).tolist()
    return {
        part: Estimate(value, low, high, signed) for part, value, low, high in zip(PARTS, values.tolist(), lows, highs)
    }


@dataclass(frozen=True)
class Comparison:
    labels: pd.DataFrame
    metric: str
    per_clip: dict[str, pd.DataFrame]
    samples: dict[str, np.ndarray]  # (draws, 4); a draw holds the same clips for every run

    @classmethod
    def of(
        cls, tables: Mapping[str, pd.DataFrame], labels: pd.DataFrame, metric: str, draws: int = 1000, seed: int = 0
    ) -> "Comparison":
        per_clip = {
            name: metrics.clip_scores(rows_for(table, labels.index, name), labels, metric)
            for name, table in tables.items()
        }
        samples = {name: metrics.bootstrap(scores, metric, draws, seed) for name, scores in per_clip.items()}
        return cls(labels, metric, per_clip, samples)

    def values(self, name: str) -> np.ndarray:
        return metrics.combine(self.per_clip[name][metrics.COMPONENTS].to_numpy(), self.metric)

    def estimates(self, name: str) -> dict[str, Estimate]:
        return estimated(self.values(name), self.samples[name])

    def difference(self, name: str, reference: str) -> dict[str, Estimate]:
        """Paired: a clip that is hard for both adds no noise."""
        gain, gains = self.values(name) - self.values(reference), self.samples[name] - self.samples[reference]
        return estimated(gain, gains, signed=True)

    def changes(self, name: str, reference: str) -> pd.DataFrame:
        """For the clips that got better or worse: the change of T, S and C, and its mean. The worst comes first."""
        parts = self.per_clip[name][metrics.COMPONENTS] - self.per_clip[reference][metrics.COMPONENTS]
        table = parts.assign(Change=metrics.credit(parts)).sort_values("Change", kind="stable")
        return table[table["Change"].abs() >= LEAST_CHANGE]


def shared_clips(runs: Sequence[Run], labels: pd.DataFrame | None) -> tuple[pd.Index, list[str]]:
    """The clips to compare on, and notes on any that are left out, or on too few.

    A run of ours knows which clips it was asked for, so it may narrow the labels. Any other file must answer them all.
    """
    every = runs[0].table.index if labels is None else labels.index
    for run in runs if labels is None else []:
        every = every.union(run.table.index, sort=False)
    keys, notes = every, []
    for run in runs:
        if run.summary or labels is None:
            keys = keys[keys.isin(run.table.index)]
    if keys.empty:
        kind = "clip" if labels is None else "labelled clip"
        raise RunError(f"No {kind} is in all of {list_some(run.name for run in runs)}. Check RUNS and LABELS.")
    if len(keys) < len(every):
        notes.append(f"{len(every) - len(keys)} of {len(every)} clips are left out, as not every run was run on them.")
    if labels is None:
        return keys, notes
    unseen = held_out(keys, [run.summary for run in runs])
    if unseen.empty:
        raise RunError(f"A run was calibrated on all {len(keys)} labelled clips. Score it on other labels.")
    if len(unseen) < len(keys):
        notes.append(f"{len(keys) - len(unseen)} clips are left out of every score, as a run was calibrated on them.")
    if len(unseen) < FEW_CLIPS:
        notes.append(f"With fewer than {FEW_CLIPS} clips, the intervals understate the noise.")
    return unseen, notes


def binned(values: pd.Series, edges: Sequence[float], unit: str) -> pd.Series:
    """
    >>> list(binned(pd.Series([3, 10, 25]), [10, 20], " s"))
    ['under 10 s', '10-20 s', '20 s or more']
    """
    between = (f"{low:g}-{high:g}{unit}" for low, high in pairwise(edges))
    names = [f"under {edges[0]:g}{unit}", *between, f"{edges[-1]:g}{unit} or more"]
    return pd.cut(values.astype(float), [-np.inf, *edges, np.inf], right=False, labels=names)
