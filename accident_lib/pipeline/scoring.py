"""Scoring a predictions file, as `make score` and the end of a run do."""

from pathlib import Path
from typing import Any

import pandas as pd

from accident_lib import metrics
from accident_lib.errors import RunError
from accident_lib.files import CLIP_SCORES, EVENTS, SCORE, SUBMISSION, write_record, write_text
from accident_lib.pipeline.event_scores import event_score_line, event_scores
from accident_lib.predictions import as_cell, held_out, read_summary
from accident_lib.tables import lone_crashes, read_answers, refuse_late_times

SCORES = [*metrics.COMPONENTS, "score"]


def longest_durations(labels: pd.DataFrame) -> pd.Series:
    """Each clip's duration in seconds. Where the labels give none, a bound that times in milliseconds still exceed."""
    bound = max(600, 20 * labels["accident_time"].max())
    durations = labels.reindex(columns=["duration"])["duration"]
    return durations.where(durations > 0, bound)


def score_file(file: Path, labels: pd.DataFrame, metric: str = "benchmark", out: Path | None = None) -> dict[str, Any]:
    """Clips that a run was calibrated on are left out. If a clip has no crash or several, events are scored too.

    With `out`, the result and each clip's scores are written to that folder.
    """
    if file.name == EVENTS and read_summary(file.with_name(SUBMISSION)):
        raise RunError(f"Events are scored with their run, which knows the clips that have none. Give {file.parent}.")
    summary = read_summary(file)
    unseen = labels[labels.index.isin(held_out(labels.index, [summary]))]
    if unseen.empty:
        raise RunError(f"{file} was calibrated on all {len(labels)} labelled clips. Score it on other labels.")
    track = "calibrated" if summary.get("calibrated_on") else "zero-shot"
    predictions = read_answers(file)
    refuse_late_times(file, predictions["accident_time"], longest_durations(labels))
    lone = lone_crashes(unseen)
    result: dict[str, Any] = {} if lone.empty else dict(metrics.score(predictions, lone, metric))
    if len(lone) < len(unseen):
        result |= event_scores(file, unseen) | {"other_clips": unseen.index.nunique() - len(lone)}
    if lone.empty and "events" not in result:
        raise RunError(f"No labelled clip has exactly one crash, and {file} has no events: there is nothing to score.")
    result |= {"metric": metric, "track": track, "left_out": len(labels) - len(unseen)}
    if out:
        clips = metrics.clip_table(predictions, lone, metric)
        write_text(out / CLIP_SCORES, clips.assign(path=clips["path"].map(as_cell)).to_csv(index=False))
        write_record(out / SCORE, result)
    return result


def score_line(result: dict[str, Any]) -> str:
    lines = []
    if "score" in result:
        figures = "  ".join(f"{name} {result[name]:.3f}" for name in SCORES)
        fitted = f"; calibrated, {result['left_out']} fitted clips left out" if result["track"] == "calibrated" else ""
        others = f"; {result['other_clips']} with no crash or several left out" if "other_clips" in result else ""
        lines.append(f"{figures}  ({result['clips']} clips, {result['metric']} metric{fitted}{others})")
    if "events" in result:
        lines.append(event_score_line(result))
    return "\n".join(lines)
