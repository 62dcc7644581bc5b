"""Notebooks that are run by hand write to outputs/scratch. There they chain as they do under Make."""

from pathlib import Path

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.files import PREDICTIONS, RUN
from accident_lib.parameters import plain
from accident_lib.pipeline.notebooks import defaults, notebooks, run_quietly
from accident_lib.predictions import inputs_of, own_parameters, read_summary

SCRATCH = "outputs/scratch"


def written_at(file: Path) -> int:
    return file.stat().st_mtime_ns if file.exists() else 0


def is_scratch(folder: Path) -> bool:
    """Whether a notebook writes there by default. Such a folder has its notebook's name."""
    return folder.parent == settings.resolve(SCRATCH) and not (folder.parent / RUN).exists()


def scratch_stages(before: str = "") -> list[Path]:
    """The tables of the stages that have been run, newest first. Only notebooks ahead of the name `before` count."""
    names = [file.stem for stage, file in notebooks().items() if stage != "data"]
    earlier = names[: names.index(before)] if before in names else names
    tables = [settings.resolve(SCRATCH) / name / PREDICTIONS for name in earlier]
    return sorted(filter(Path.exists, tables), key=written_at, reverse=True)


def last_stage_before(out: Path) -> Path:
    """The folder that an empty `source` stands for."""
    tables = [table for table in scratch_stages(out.name) if table.parent != out]
    if not tables:
        raise RunError(
            "No earlier stage has been run. Run one, such as 11_motion.ipynb, or set `source` to its folder."
        )
    return tables[0].parent


def bring_up_to_date(folder: Path) -> None:
    """Run the notebook behind a scratch folder, if its table is missing or its input or saved parameters are newer."""
    if not is_scratch(folder):
        return
    notebook = next((file for file in notebooks().values() if file.stem == folder.name), None)
    if notebook is None:
        return
    table = folder / PREDICTIONS
    if not table.exists():
        print(f"Running {notebook.name} first.")
        run_quietly(notebook, {"out": str(folder)})
        return
    inputs = inputs_of(table)
    for earlier in inputs:
        bring_up_to_date(earlier.parent)
    as_run = own_parameters(read_summary(table))
    wanted = as_run
    if written_at(notebook) > written_at(table):  # otherwise it was run with edits that are not saved yet
        saved = defaults(notebook)
        wanted = {name: plain(saved[name]) for name in as_run if name in saved}
    if wanted != as_run or any(written_at(earlier) > written_at(table) for earlier in inputs):
        print(f"Running {notebook.name} again, as its parameters or its input have changed.")
        sources = {name: str(earlier.parent) for name, earlier in zip(["source", "second_source"], inputs)}
        run_quietly(notebook, wanted | sources | {"out": str(folder)})
