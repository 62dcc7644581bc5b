"""What a finished run comes to: its answers, its score, each stage's cost, and whatever fell back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from accident_lib import metrics
from accident_lib.dataset import dataset_of
from accident_lib.errors import RunError, list_some
from accident_lib.files import BILL, EVENTS, RUN, SUBMISSION, read_record
from accident_lib.pipeline.events import Event, count_in_words, events_of_run, list_in_words
from accident_lib.pipeline.prediction import in_words
from accident_lib.pipeline.presets import Step
from accident_lib.pipeline.scoring import SCORES, score_file, score_line
from accident_lib.predictions import Answer, held_out, read_predictions, read_summary, to_table
from accident_lib.tables import read_answers, scorable

USAGE = ["requests", "cache_hits", "visual_tokens", "refitted"]
FEW_CLIPS = 10  # up to this many answers are printed


@dataclass(frozen=True, repr=False)
class FinishedRun:
    """It prints as `make submission` reports."""

    submission: Path
    answers: dict[str, Answer]  # by each clip's path in the dataset
    score: dict[str, Any] | None  # T, S, C, score and clips; None without labels, and for a smoke test
    events: dict[str, list[Event]]  # for each clip that was searched
    text: str

    @property
    def table(self) -> pd.DataFrame:
        """The submission's columns and `status`."""
        return to_table(self.answers).reset_index(drop=True)

    def __repr__(self) -> str:
        return self.text


def stage_table(steps: list[Step], out: Path, labels: pd.DataFrame | None, metric: str) -> pd.DataFrame:
    rows = {}
    if labels is not None and len(labels) > 1:
        scores = metrics.score(metrics.best_constant(labels, metric), labels, metric)
        rows[metrics.CONSTANT_GUESS] = {name: f"{scores[name]:.3f}" for name in SCORES}
    for step in steps[:-1]:
        summary = read_summary(step.table(out))
        scores = {} if labels is None else metrics.score(read_answers(step.table(out)), labels, metric)
        usage = summary.get("usage", {})
        rows[step.name if step.after else f"{step.name} (fallback)"] = {
            **{name: f"{scores[name]:.3f}" for name in SCORES if scores},
            "fallbacks": str(len(summary["fallbacks"])),
            **{name.replace("_", " "): f"{usage[name]:,}" for name in USAGE if name in usage},
        }
    return pd.DataFrame(list(rows.values()), index=list(rows)).fillna("")


def problem_lines(steps: list[Step], out: Path, answers: dict[str, Answer]) -> list[str]:
    lines = []
    unasked = {path: each for path, answer in answers.items() for each in answer.problems if each.kind == "not_asked"}
    others = {
        path: answer for path, answer in answers.items() if any(each.kind != "not_asked" for each in answer.problems)
    }
    if marked := [f"\n  {path}: {answer.status}" for path, answer in others.items()]:
        where = f"see `status` in {steps[-2].name}"
        lines.append(f"{len(marked)} of {len(answers)} clips are not ok ({where}):{list_some(marked, 20)}")
    if unasked:
        reason = min((problem.message for problem in unasked.values()), key=len)
        lines.append(f"{len(unasked):,} of {len(answers):,} clips keep all or part of an earlier answer: {reason}.")
    if any(read_summary(step.table(out)).get("to_retry") for step in steps):
        lines.append("The same command tries those clips again, and repeats no request that was answered.")
    return lines


def bill_lines(out: Path) -> list[str]:
    if not (out / BILL).exists():
        return []
    from accident_lib.vlm.bill import Bill  # only here, as it loads OpenCV

    return [Bill(out / BILL).in_words()]


def summarise(
    steps: list[Step], out: Path, labels: pd.DataFrame | None = None, metric: str = "benchmark"
) -> FinishedRun:
    """Score a run on `labels`, or else on its dataset's, and write that score beside it."""
    submission = out / SUBMISSION
    summary = read_summary(submission)
    answers = read_predictions(submission)
    dataset = dataset_of(steps[0].parameters)
    notes = read_record(out / RUN)["edits"] + summary["notes"]
    try:
        labels = dataset.all_labels() if labels is None else labels[labels.index.isin(dataset.rows.index)]
    except RunError as error:  # faulty labels cost the score, not the predictions
        notes.append(f"Not scored: {error}")
    unseen = None if labels is None or summary["smoke_test"] else labels.loc[held_out(labels.index.unique(), [summary])]
    if unseen is not None and unseen.empty:
        notes.append("Not scored: no labelled clip is both in this run and outside its calibration.")
        unseen = None
    lone = scorable(unseen)
    events = {} if summary["smoke_test"] else events_of_run(answers, summary)
    lines = [stage_table(steps, out, lone, metric).to_string()]
    if len(answers) <= FEW_CLIPS and not summary["smoke_test"]:
        lines += [f"{path}: {in_words(answer, events.get(path))}" for path, answer in answers.items()]
    if events:
        lines.append(list_in_words(events) if len(answers) > FEW_CLIPS else f"{count_in_words(events)}.")
        others = "" if all(events.values()) else " For the other clips, the submission holds only a best guess."
        lines.append(f"Events: {out / EVENTS}.{others}")
    lines += [f"Note: {note}" for note in notes]
    lines += problem_lines(steps, out, answers) + bill_lines(out)
    result = None if unseen is None or (lone is None and not events) else score_file(submission, labels, metric, out)
    if result:
        lines.append(score_line(result))
    listed = f" listed in {dataset.table.name}" if dataset.table else ""
    lines.append(f"Submission for {len(answers):,} clip{'s' * (len(answers) > 1)}{listed}: {submission}")
    return FinishedRun(submission, answers, result, events, "\n".join(lines))
