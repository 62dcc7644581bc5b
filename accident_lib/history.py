"""What a stage's folder held before, so that a notebook can say what an edit has changed."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from accident_lib.errors import RunError
from accident_lib.files import read_record, write_record
from accident_lib.predictions import Answer

HISTORY = "history.json"
KEPT = ("parameters", "smoke_test", "calibrated_on", "to_retry")  # of the summary
PastRun = dict[str, Any]  # those keys, its `answers` as lists of values, and whether it `is_repeat`


def past_runs(folder: Path) -> list[PastRun]:
    """Up to two, the present one last."""
    with suppress(FileNotFoundError, RunError):  # a damaged file costs one comparison, and not the run
        return read_record(folder / HISTORY)["runs"]
    return []


def is_repeat(run: PastRun, last: PastRun) -> bool:
    """Whether the method is as it was. There may be other labels, more clips, or answers where a request failed."""
    settings, last_settings = (list(each["parameters"].items())[1:] for each in (run, last))  # without 00_data's
    shared = (run["answers"].keys() & last["answers"].keys()).difference(last["to_retry"])
    return (
        settings == last_settings
        and bool(shared)
        and all(run["answers"][path] == last["answers"][path] for path in shared)
    )


def remember(folder: Path, answers: Mapping[str, Answer], summary: Mapping[str, Any]) -> None:
    """A repeat takes the last run's place, so that running all cells twice loses no comparison."""
    run = {"answers": {path: each.values for path, each in answers.items()}} | {key: summary[key] for key in KEPT}
    runs = past_runs(folder)
    repeats = bool(runs) and is_repeat(run, runs[-1])
    write_record(folder / HISTORY, {"runs": [*(runs[:-1] if repeats else runs[-1:]), run | {"is_repeat": repeats}]})
