"""What Make prints when a run ends: each stage's cost and score, and whatever fell back."""

from pathlib import Path
from typing import Any

import pandas as pd

from accident_lib import metrics
from accident_lib.chain import SUBMISSION, dataset_of, table_of
from accident_lib.errors import RunError, some
from accident_lib.files import write_record
from accident_lib.predictions import is_wiring_check, read_predictions, read_summary
from accident_lib.presets import Step
from accident_lib.tables import read_answers

USAGE = ["requests", "cache_hits", "visual_tokens", "reply_tokens", "refitted"]


def score_file(file: Path, labels: pd.DataFrame, metric: str = "benchmark") -> dict[str, Any]:
    """Clips that a run was calibrated on are left out."""
    fitted = read_summary(file).get("calibrated_on", [])
    unseen = labels[~labels.index.isin(fitted)]
    if unseen.empty:
        raise RunError(f"{file} was calibrated on all {len(labels)} labelled clips. Score it on other labels.")
    track = {"metric": metric, "track": "calibrated" if fitted else "zero-shot", "left_out": len(labels) - len(unseen)}
    return metrics.score(read_answers(file), unseen, metric) | track


def write_score(file: Path, labels: pd.DataFrame, out: Path, metric: str = "benchmark") -> None:
    result = score_file(file, labels, metric)
    write_record(out / "score.json", result)
    figures = "  ".join(f"{name} {result[name]:.3f}" for name in (*metrics.COMPONENTS, "score"))
    calibrated = f"; calibrated, {result['left_out']} fitted clips left out" if result["track"] == "calibrated" else ""
    print(f"{figures}  ({result['clips']} clips, {metric} metric{calibrated})")


def stage_table(steps: list[Step], out: Path, labels: pd.DataFrame | None) -> pd.DataFrame:
    rows = {}
    for step in steps[:-1]:
        file = table_of(step, out)
        summary = read_summary(file)
        scores = {} if labels is None else metrics.score(read_answers(file), labels)
        usage = summary.get("usage", {})
        rows[step.name if step.after else f"{step.name} (constant guess)"] = {
            **{name: f"{scores[name]:.3f}" for name in (*metrics.COMPONENTS, "score") if scores},
            "fallbacks": str(len(summary["fallbacks"])),
            **{name.replace("_", " "): f"{usage[name]:,}" for name in USAGE if name in usage},
            "": "wiring check" if is_wiring_check(summary) else "",
        }
    table = pd.DataFrame.from_dict(rows, orient="index").loc[list(rows)].fillna("")
    return table[sorted(table, key=lambda name: name == "")]


def print_summary(steps: list[Step], out: Path, labels: pd.DataFrame | None) -> None:
    submission = out / SUBMISSION
    summary, answers = read_summary(submission), read_predictions(submission)
    if labels is not None:
        labels = labels[~labels.index.isin(summary["calibrated_on"])]
        labels = None if labels.empty else labels
    print(stage_table(steps, out, labels).to_string())
    for note in summary["notes"]:
        print(f"Note: {note}")
    if marked := [f"\n  {path}: {answer.status}" for path, answer in answers.items() if answer.status != "ok"]:
        print(f"{len(marked)} of {len(answers)} clips are not ok (see `status` in {steps[-2].name}):{some(marked, 20)}")
    if any(read_summary(table_of(step, out)).get("to_retry") for step in steps):
        print("The same command tries the clips that met an error again.")
    if labels is not None:
        write_score(submission, labels, out)
    table = dataset_of(steps[0].parameters).table
    print(f"Submission for {len(answers)} clips{f' listed in {table.name}' if table else ''}: {submission}")
