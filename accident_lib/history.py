"""What a stage's folder held before, so that a notebook can say what an edit has changed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accident_lib.files import read_record, write_record
from accident_lib.parameters import plain
from accident_lib.predictions import Answer

HISTORY = "history.json"
KEPT = ("parameters", "smoke_test", "calibrated_on")  # of the summary


def runs_in(folder: Path) -> list[dict[str, Any]]:
    return read_record(folder / HISTORY)["runs"] if (folder / HISTORY).exists() else []


def remember(folder: Path, answers: Mapping[str, Answer], summary: Mapping[str, Any]) -> None:
    """A run that repeats the last one does not count, so that running all cells twice loses no comparison."""
    run = plain(
        {"answers": {path: each.values for path, each in answers.items()}} | {key: summary[key] for key in KEPT}
    )
    runs = runs_in(folder)
    if runs[-1:] != [run]:
        write_record(folder / HISTORY, {"runs": [*runs[-1:], run]})


def last_run(folder: Path) -> dict[str, Any] | None:
    """The run before the present one: its `answers` as lists of values, and the keys of KEPT."""
    runs = runs_in(folder)
    return runs[0] if len(runs) > 1 else None
