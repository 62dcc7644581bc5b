"""Release 0.1.0 said some things only in words. This is the one place that reads fields out of those words.

It also serves a table that has a `status` column and no trace beside it.
"""

import re
from typing import Any

SECOND = "second_"
REFINING_STAGE = re.compile(r"(second_)?(2[1-9]|3\d)_")  # these kept an earlier stage's answer when they fell back
KINDS = {"truncated": "truncated", "unreadable": "unreadable", "no sign of a collision": "no_collision"}


def problems_in(status: str) -> list[tuple[str, str, str]]:
    """(kind, stage, message) for each part of a status.

    >>> problems_in("truncated: at 9 s; 11_motion: no sign of a collision")
    [('truncated', '', 'truncated: at 9 s'), ('no_collision', '11_motion', 'no sign of a collision')]
    """
    problems = []
    for part in status.split("; ") if status != "ok" else []:
        staged = re.fullmatch(r"(?!truncated|unreadable)(\w+): (.*)", part, re.DOTALL)
        stage, message = staged.groups() if staged else ("", part)
        problems.append((KINDS.get(message.partition(":")[0], "fallback"), stage, message))
    return problems


def was_guess(status: str, evidence: dict[str, Any], summary: dict[str, Any]) -> bool:
    """Whether a row still held the fallback answer."""
    if "clips_file" in summary and "usage" not in summary:  # the first table of a chain
        return True
    if any(evidence.get(key) for key in ("candidates", "opinions", "types")):
        return False
    return not all(kind == "truncated" or REFINING_STAGE.match(stage) for kind, stage, _ in problems_in(status))


def upgraded_summary(summary: dict[str, Any]) -> dict[str, Any]:
    smoke_test = any(note.startswith("Wiring check") for note in summary.get("notes", []))
    return {"smoke_test": smoke_test} | summary


def upgraded_run(run: dict[str, Any]) -> dict[str, Any]:
    stages = {name: name.removeprefix(SECOND)[3:] for name in run["steps"]}
    second = [name for name in run["steps"] if name.startswith(SECOND)]
    return {"stages": stages, "second": second, "edits": []} | run
