"""What the notebooks and presets were when they shipped, so that a run can say how the user's copies differ.

`python -m accident_lib.pipeline.shipped` records the present ones, and a test checks that this was done.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from accident_lib.errors import list_some
from accident_lib.files import write_text
from accident_lib.pipeline.notebooks import code_cells, notebooks
from accident_lib.pipeline.overrides import read_overrides
from accident_lib.pipeline.presets import Step, lineage, parameters_of, preset_files
from accident_lib.runtime.sources import digest

RECORD = Path(__file__).with_suffix(".json")
CODE = "its code"


def stage_digests(stage: str) -> dict[str, str]:
    """A short digest for each default, and one for the code that makes the answers."""
    cells = [cell.code for cell in code_cells(notebooks()[stage]) if cell.tags.isdisjoint({"parameters", "show"})]
    parts = parameters_of(stage) | {CODE: cells}
    return {name: digest(value)[:8] for name, value in parts.items() if name != "example"}


def present() -> dict[str, Any]:
    stages = {stage: stage_digests(stage) for stage in notebooks() if stage not in ("analysis", "figures")}
    presets = {name: digest(read_overrides(file))[:8] for name, file in preset_files().items()}
    return {"stages": stages, "presets": presets}


@cache
def shipped() -> dict[str, Any]:
    return json.loads(RECORD.read_bytes())


def edit_notes(preset: str, steps: list[Step]) -> list[str]:
    """A note for each shipped preset or notebook of a run that has been edited."""
    notes = []
    for name, layer in lineage(preset).items():
        if name in shipped()["presets"] and shipped()["presets"][name] != digest(layer)[:8]:
            notes.append(f"This is not the preset as it shipped: presets/{name}.yaml was edited.")
    for step in steps:
        if original := shipped()["stages"].get(step.stage):
            edited = [name for name, value in stage_digests(step.stage).items() if original.get(name) != value]
            if edited:
                notes.append(
                    f"This is not the preset as it shipped: in {step.notebook.name}, {list_some(edited)} changed."
                )
    return list(dict.fromkeys(notes))


if __name__ == "__main__":
    write_text(RECORD, json.dumps(present(), indent=1) + "\n")
