"""The table that every stage reads and writes, with the summary and trace that go beside it."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from accident_lib import TYPES
from accident_lib.errors import ClipError, NotAskedError, RunError, list_some
from accident_lib.files import PREDICTIONS, SUBMISSION, read_lines, read_record, write_lines, write_record, write_text
from accident_lib.runtime import format_1
from accident_lib.runtime.sources import digest
from accident_lib.tables import ANSWER_COLUMNS, join_key, read_answers, require_rows, rows_for

COLUMNS = ["path", *ANSWER_COLUMNS]
END_TOLERANCE = 0.5  # seconds: a table's duration can be a frame or two short of the video's
SAME_MOMENT = 1.0  # seconds between an answer and a candidate whose box it may take
PARTS = {"time": "time", "x": "point", "y": "point", "type": "type"}  # the part of an answer that each value is of
ALL_PARTS = frozenset(PARTS.values())
LINE_FIELDS = {"path", "answer", "status", "evidence", "guessed", "problems", "trace"}  # of a trace file's line


class Problem(NamedTuple):
    """Something that a reader of a row should know. Code goes by its kind; the message is for people."""

    kind: str  # one of those in docs/outputs.md
    stage: str
    message: str

    @property
    def is_failure(self) -> bool:
        return self.kind in ("unreadable", "error", "fallback")


@dataclass(frozen=True)
class Answer:
    """One clip's row. A recipe gets the earlier stage's, and returns `before.but(…)`."""

    time: float  # seconds
    x: float  # 0-1, across
    y: float  # 0-1, down
    type: str
    status: str = "ok"  # a recipe that falls back says why; in a table, all the problems in words
    evidence: dict[str, Any] = field(default_factory=dict)  # handed down the chain to `decide`
    trace: dict[str, Any] = field(default_factory=dict)  # what this stage saw and did
    guessed: frozenset[str] = frozenset()  # which of "time", "point" and "type" are still the fallback answer
    problems: tuple[Problem, ...] = ()

    @property
    def is_guess(self) -> bool:
        """Whether no stage has yet found a time or a point."""
        return self.guessed >= {"time", "point"}

    @property
    def fell_back(self) -> bool:
        return any(problem.is_failure for problem in self.problems)

    @property
    def met_error(self) -> bool:
        """Whether another try may give a better answer."""
        return any(problem.kind in ("error", "request_failed", "not_asked") for problem in self.problems)

    @property
    def box(self) -> tuple[float, float, float, float] | None:
        """That of a candidate at the answer's time and point. An answer has none of its own."""
        for candidate in self.evidence.get("candidates", []):
            if candidate.get("box") and abs(candidate["time"] - self.time) <= SAME_MOMENT:
                x1, y1, x2, y2 = (round(min(max(side, 0.0), 1.0), 5) for side in candidate["box"])
                if x1 <= self.x <= x2 and y1 <= self.y <= y2:
                    return x1, y1, x2, y2
        return None

    def but(self, **changes: Any) -> "Answer":
        """A copy with these changes. A part that is given is no longer a guess."""
        guessed = self.guessed.difference(PARTS[name] for name in changes if name in PARTS)
        changes.setdefault("guessed", guessed)
        return replace(self, **changes)

    def with_problem(self, kind: str, message: str) -> "Answer":
        return self.with_problems([*self.problems, Problem(kind, "", message)])

    def with_error(self, error: ClipError, is_whole_clip: bool = True) -> "Answer":
        """`is_whole_clip` is False if the recipe got by without the request that failed."""
        if isinstance(error, NotAskedError):
            return self.with_problem("not_asked", str(error) if is_whole_clip else f"partly {error}")
        return self.with_problem("error" if is_whole_clip else "request_failed", str(error))

    def with_problems(self, problems: Sequence[Problem]) -> "Answer":
        """A copy with exactly these problems, and the status that says them."""
        parts = [f"{each.stage}: {each.message}" if each.stage else each.message for each in problems]
        return self.but(problems=tuple(problems), status="; ".join(parts) or "ok")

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
    return place / (PREDICTIONS if (place / PREDICTIONS).exists() else SUBMISSION)


def to_line(path: str, answer: Answer) -> dict[str, Any]:
    """A line of the trace file. Keys of the trace that the line itself uses go under "trace"."""
    line = {
        "path": path,
        "answer": answer.values,
        "status": answer.status,
        "guessed": sorted(answer.guessed),
        "problems": [problem._asdict() for problem in answer.problems],
        "evidence": answer.evidence,
    }
    for name, value in answer.trace.items():
        (line.setdefault("trace", {}) if name in LINE_FIELDS else line)[name] = value  # type: ignore[index]
    return line


def from_line(line: dict[str, Any], summary: dict[str, Any]) -> Answer:
    answer = Answer(*line["answer"]).but(status=line["status"], evidence=line.get("evidence", {}))
    if not summary.get("has_fields") or "guessed" not in line:
        trace = {name: line[name] for name in line if name not in ("path", "answer", "status", "evidence")}
        guessed = ALL_PARTS if format_1.was_guess(answer.status, answer.evidence, summary) else frozenset()
        problems = tuple(map(Problem._make, format_1.problems_in(answer.status)))
    else:
        trace = {name: line[name] for name in line if name not in LINE_FIELDS} | line.get("trace", {})
        guessed = frozenset(line["guessed"])
        problems = tuple(Problem(**problem) for problem in line["problems"])
    return answer.but(trace=trace, guessed=guessed, problems=problems)


def as_cell(path: str) -> str:
    """With "./" in front, where a spreadsheet would read the name as a formula."""
    return re.sub(r"^(?=[=+@\s-])", "./", path)


def write_predictions(file: Path, answers: Mapping[str, Answer], summary: dict[str, Any], status: bool = True) -> None:
    """The table goes last: if it is there, so is the rest."""
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    rows.writerow([*COLUMNS, "status"] if status else COLUMNS)
    for path, answer in answers.items():
        row = [as_cell(path), *answer.values]
        rows.writerow([*row, answer.status] if status else row)
    file.unlink(missing_ok=True)
    write_lines(trace_file(file), starmap(to_line, answers.items()))
    own = {"has_fields": True, "table_digest": digest(text.getvalue().encode())}
    write_record(summary_file(file), summary | own)
    write_text(file, text.getvalue())


def read_summary(file: Path) -> dict[str, Any]:
    """Empty for someone else's submission."""
    return format_1.upgraded_summary(read_record(summary_file(file))) if summary_file(file).exists() else {}


def tables_behind(file: Path) -> list[Path]:
    """The tables that a table of ours was made from, its source first. Empty if it does not say."""
    return [Path(os.path.normpath(file.parent / name)) for name in read_summary(file).get("inputs", [])]


def own_parameters(summary: Mapping[str, Any]) -> dict[str, Any]:
    """A summary holds the parameters of every stage so far, and those of its own last."""
    return next(reversed(summary.get("parameters", {}).values()), {})


def held_out(keys: pd.Index, summaries: Sequence[dict[str, Any]]) -> pd.Index:
    """The clips that none of these runs was calibrated on. Only those may be scored."""
    return keys[~keys.isin({key for summary in summaries for key in summary.get("calibrated_on", [])})]


def read_predictions(file: Path, paths: list[str] | None = None) -> dict[str, Answer]:
    """Answers for `paths` (default: all), with their traces where the file has one beside it."""
    summary = read_summary(file)
    traced = read_lines(trace_file(file)) if summary and trace_file(file).exists() else []
    lines = {join_key(line["path"]): line for line in traced}
    if not (lines and file.exists() and summary.get("table_digest") == digest(file.read_bytes())):
        lines = lines_of_table(file, lines)
    paths = [line["path"] for line in lines.values()] if paths is None else paths
    require_rows(lines, list(map(join_key, paths)), file)
    return {path: from_line(lines[join_key(path)], summary) for path in paths}


def lines_of_table(file: Path, traced: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """For a table that is someone else's, or was edited. An edited row is no longer what its trace explains."""
    lines = {}
    for key, row in read_answers(file).to_dict("index").items():
        values = [row[name] for name in ANSWER_COLUMNS]
        if key in traced and traced[key]["answer"] == values:
            lines[key] = traced[key]
        elif key in traced:
            lines[key] = to_line(row["path"], Answer(*values))
        else:
            lines[key] = {"path": row["path"], "answer": values, "status": row.get("status") or "ok"}
    return lines


def check_submission(table: pd.DataFrame, durations: Mapping[str, float]) -> None:
    """Exactly one row for each clip, inside its clip and its frame, of a known type. A duration of 0 is unknown."""
    limits = pd.Series({join_key(path): seconds for path, seconds in durations.items()})
    if len(extra := table.index.difference(limits.index)):
        raise RunError(f"The submission has rows for clips that the metadata lacks: {list_some(extra)}")
    table = rows_for(table, limits.index, "The submission")
    ends = limits.where(limits > 0, float("inf")) + END_TOLERANCE
    faults = {
        "a time outside the clip": ~table["accident_time"].between(0, ends),
        "a point outside the frame": ~(table["center_x"].between(0, 1) & table["center_y"].between(0, 1)),
        "an unknown type": ~table["type"].isin(TYPES),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise RunError(f"The submission has {fault} for: {list_some(table['path'][rows])}")
