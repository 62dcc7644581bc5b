"""Scoring a predictions file, as `make score` and the end of a run do."""

from pathlib import Path
from typing import Any

import pandas as pd

from accident_lib import metrics
from accident_lib.errors import RunError
from accident_lib.predictions import held_out, read_summary
from accident_lib.tables import read_answers, refuse_late_times

SCORES = [*metrics.COMPONENTS, "score"]


def longest_durations(labels: pd.DataFrame) -> pd.Series:
    """Each clip's duration in seconds. Where the labels give none, a bound that times in milliseconds still exceed."""
    bound = max(600, 20 * labels["accident_time"].max())
    durations = labels.reindex(columns=["duration"])["duration"]
    return durations.where(durations > 0, bound)


def score_file(file: Path, labels: pd.DataFrame, metric: str = "benchmark") -> dict[str, Any]:
    """Clips that a run was calibrated on are left out."""
    summary = read_summary(file)
    unseen = labels.loc[held_out(labels.index, [summary])]
    if unseen.empty:
        raise RunError(f"{file} was calibrated on all {len(labels)} labelled clips. Score it on other labels.")
    track = "calibrated" if summary.get("calibrated_on") else "zero-shot"
    predictions = read_answers(file)
    refuse_late_times(file, predictions["accident_time"], longest_durations(labels))
    result = metrics.score(predictions, unseen, metric)
    return result | {"metric": metric, "track": track, "left_out": len(labels) - len(unseen)}


def score_line(result: dict[str, Any]) -> str:
    figures = "  ".join(f"{name} {result[name]:.3f}" for name in SCORES)
    calibrated = f"; calibrated, {result['left_out']} fitted clips left out" if result["track"] == "calibrated" else ""
    return f"{figures}  ({result['clips']} clips, {result['metric']} metric{calibrated})"
