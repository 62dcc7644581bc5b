"""The table that every stage reads and writes, with the summary and trace that go beside it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from accident_lib import TYPES
from accident_lib.errors import RunError, some
from accident_lib.files import read_lines, read_record, write_lines, write_record, write_text
from accident_lib.tables import ANSWER_COLUMNS, join_key, read_answers, rows_for

COLUMNS = ["path", *ANSWER_COLUMNS]
END_TOLERANCE = 0.5  # seconds: a table's duration can be a frame or two short of the video's


@dataclass(frozen=True)
class Answer:
    time: float
    x: float
    y: float
    type: str
    status: str = "ok"
    evidence: dict[str, Any] = field(default_factory=dict)  # handed down the chain to `decide`
    trace: dict[str, Any] = field(default_factory=dict)  # what this stage saw and did

    def but(self, **changes: Any) -> "Answer":
        return replace(self, **changes)

    def with_opinion(self, stage: str, **said: float) -> "Answer":
        """Note what a stage said on its own, before any blending."""
        opinions = [*self.evidence.get("opinions", []), {"stage": stage, **said}]
        return self.but(evidence=self.evidence | {"opinions": opinions})

    @property
    def values(self) -> list[Any]:
        return [round(float(self.time), 4), round(float(self.x), 5), round(float(self.y), 5), self.type]


def to_table(answers: Mapping[str, Answer]) -> pd.DataFrame:
    rows = [[path, *answer.values, answer.status] for path, answer in answers.items()]
    return pd.DataFrame(rows, columns=[*COLUMNS, "status"], index=[join_key(path) for path in answers])


def summary_file(table: Path) -> Path:
    return table.with_suffix(".summary.json")


def trace_file(table: Path) -> Path:
    return table.with_suffix(".trace.jsonl")


def table_in(place: Path) -> Path:
    """The table that a file, a stage's folder or a run's folder stands for."""
    if not place.is_dir():
        return place
    return place / ("predictions.csv" if (place / "predictions.csv").exists() else "submission.csv")


def write_predictions(file: Path, answers: Mapping[str, Answer], summary: dict[str, Any], status: bool = True) -> None:
    """The table goes last: if it is there, so is the rest."""
    table = to_table(answers)
    # "./" keeps a spreadsheet from reading a file name as a formula.
    table["path"] = table["path"].str.replace(r"^(?=[=+@\s-])", "./", regex=True)
    file.unlink(missing_ok=True)
    lines = (
        {"path": path, "answer": each.values, "status": each.status, "evidence": each.evidence, **each.trace}
        for path, each in answers.items()
    )
    write_lines(trace_file(file), lines)
    write_record(summary_file(file), summary)
    write_text(file, (table if status else table[COLUMNS]).to_csv(index=False, lineterminator="\n"))


def read_summary(file: Path) -> dict[str, Any]:
    """Empty for someone else's submission."""
    return read_record(summary_file(file)) if summary_file(file).exists() else {}


def is_wiring_check(summary: dict[str, Any]) -> bool:
    return any(note.startswith("Wiring check") for note in summary.get("notes", []))


def read_predictions(file: Path, paths: list[str] | None = None) -> dict[str, Answer]:
    """Answers for `paths` (default: all), with their traces where the file has one beside it."""
    table = read_answers(file)
    paths = list(table["path"]) if paths is None else paths
    table = rows_for(table, map(join_key, paths), file)
    traced = read_summary(file) and trace_file(file).exists()
    traces = {join_key(line.pop("path")): line for line in read_lines(trace_file(file))} if traced else {}
    statuses = table["status"] if "status" in table else [""] * len(table)
    answers = {}
    for path, key, values, status in zip(paths, table.index, table[ANSWER_COLUMNS].to_numpy().tolist(), statuses):
        trace = traces.get(key, {})
        if trace.pop("answer", None) != values:  # an edited row is no longer what its trace explains
            trace = {}
        status = trace.pop("status", status or "ok")
        answers[path] = Answer(*values).but(status=status, evidence=trace.pop("evidence", {}), trace=trace)
    return answers


def check_submission(table: pd.DataFrame, durations: Mapping[str, float]) -> None:
    """Exactly one row for each clip, inside its clip and its frame, of a known type. A duration of 0 is unknown."""
    limits = pd.Series({join_key(path): seconds for path, seconds in durations.items()})
    if len(extra := table.index.difference(limits.index)):
        raise RunError(f"The submission has rows for clips that the metadata lacks: {some(extra)}")
    table = rows_for(table, limits.index, "The submission")
    ends = limits.where(limits > 0, float("inf")) + END_TOLERANCE
    faults = {
        "a time outside the clip": ~table["accident_time"].between(0, ends),
        "a point outside the frame": ~(table["center_x"].between(0, 1) & table["center_y"].between(0, 1)),
        "an unknown type": ~table["type"].isin(TYPES),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise RunError(f"The submission has {fault} for: {some(table['path'][rows])}")
