"""Whether a step has to run: a record of all that went into it, kept beside its table and compared by content."""

import json
import os
from pathlib import Path
from typing import Any

from accident_lib import settings
from accident_lib.dataset import dataset_of
from accident_lib.files import file_digest, stamp, to_json, write_text
from accident_lib.pipeline.executor import EXECUTED
from accident_lib.pipeline.notebooks import code_cells, imported_by
from accident_lib.pipeline.presets import SET_BY_CHAIN, Step
from accident_lib.predictions import read_summary, summary_file, trace_file
from accident_lib.runtime import sources

RECORD = "inputs.json"


def texts_in(value: Any) -> list[str]:
    """Every string in a parameter's value."""
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in texts_in(each)]
    return [value] if isinstance(value, str) and value else []


def named_files(step: Step) -> list[Path]:
    """The files and folders that a step's parameters name: weights, labels, other runs."""
    values = [value for name, value in step.parameters.items() if name not in SET_BY_CHAIN | {"data"}]
    return list(filter(os.path.exists, map(settings.resolve, texts_in(values))))


def code_of(step: Step) -> sources.Dependencies:
    """What a step's notebook imports, and its model's back end."""
    names = imported_by(step.notebook)
    if step.asks_a_model:
        from accident_lib.vlm.backends import backend_module  # only here, as it loads OpenCV

        names.add(backend_module(step.parameters["backend"], step.parameters["model"]))
    return sources.dependencies(names)


def content(file: Path) -> str:
    return file_digest(file) if file.is_file() else ""


def inputs_of(step: Step, out: Path, steps: list[Step]) -> dict[str, Any]:
    files = named_files(step)
    if step.stage == "data":
        dataset = dataset_of(step.parameters)
        files += [dataset.table] if dataset.table else []
        files += map(dataset.file, dataset.rows["path"]) if step.parameters["read_videos"] else []
    tables = {each.name: each.table(out) for each in steps if each.name in step.after}
    return {
        "parameters": sources.digest(step.parameters),
        "notebook": sources.digest([cell.code for cell in code_cells(step.notebook)]),
        "code": code_of(step).record(),
        "files": sources.digest([(str(file), stamp(file)) for file in files]),
        "after": {name: [content(table), content(summary_file(table))] for name, table in tables.items()},
    }


def outcome_of(step: Step, out: Path, own_modules: list[str]) -> dict[str, Any]:
    """What is known only once a step has run: the user's modules that it loaded by any means, and what it wrote."""
    table = step.table(out)
    return {
        "own_modules": {file: content(Path(file)) for file in own_modules},
        "wrote": [content(summary_file(table)), stamp(trace_file(table))[:1]],
    }


def record_run(step: Step, out: Path, inputs: dict[str, Any], own_modules: list[str]) -> None:
    """`inputs` are from before the step ran, so that an edit made meanwhile still counts."""
    write_text(out / step.name / RECORD, to_json(inputs | outcome_of(step, out, own_modules), indent=2))


def is_current(step: Step, out: Path, steps: list[Step]) -> bool:
    """Finished, from today's inputs, and without clips that met an error which another try may not."""
    try:
        record = json.loads((out / step.name / RECORD).read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    expected = inputs_of(step, out, steps) | outcome_of(step, out, list(record.get("own_modules", [])))
    is_whole = step.table(out).exists() and (out / step.name / EXECUTED).exists()
    return is_whole and record == expected and not read_summary(step.table(out)).get("to_retry")


def stale_steps(steps: list[Step], out: Path) -> list[Step]:
    """Those that are not current, and all that follow from them."""
    stale: dict[str, Step] = {}
    for step in steps:
        if stale.keys() & step.after or not is_current(step, out, steps):
            stale[step.name] = step
    return list(stale.values())
