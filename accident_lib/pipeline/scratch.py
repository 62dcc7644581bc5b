"""Notebooks that are run by hand write to outputs/scratch. There they chain as they do under Make."""

from pathlib import Path
from typing import Any

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.files import PREDICTIONS, RUN, write_text
from accident_lib.pipeline.notebooks import code_cells, defaults, imported_by, notebooks, run_quietly
from accident_lib.predictions import own_parameters, read_summary, tables_behind
from accident_lib.runtime import sources

SCRATCH = "outputs/scratch"
BY_HAND = ".run-by-hand"  # in a stage's folder. Its time is that of the last run that the user started


def written_at(file: Path) -> int:
    return file.stat().st_mtime_ns if file.exists() else 0


def notebook_of(folder: Path) -> Path | None:
    """The notebook that writes to this folder by default, and has its name. None for any other folder."""
    if folder.parent != settings.resolve(SCRATCH) or (folder.parent / RUN).exists():
        return None
    return next((file for file in notebooks().values() if file.stem == folder.name), None)


def is_by_hand() -> bool:
    return not (settings.in_chain() or settings.variable("ACCIDENT_CATCHING_UP"))


def own_folder(out: Path) -> Path:
    """A copy of a notebook must not write to the original's folder. Jupyter tells a kernel its notebook's name."""
    running = out.with_name(Path(settings.variable("JPY_SESSION_NAME", out.name)).stem)
    if running == out or not (is_by_hand() and notebook_of(out) and notebook_of(running)):
        return out
    print(f"`out` is another notebook's folder, so this one writes to {running}")
    return running


def as_saved(folder: Path) -> str:
    """A digest of a scratch folder's notebook as it is on disk, of the code that it imports, and of the lab's model."""
    notebook = notebook_of(folder)
    if notebook is None:
        return ""
    cells = [cell.code for cell in code_cells(notebook) if "show" not in cell.tags]
    imported = sources.dependencies(imported_by(notebook)).record()
    return sources.digest([cells, imported, settings.variable("ACCIDENT_MODEL")])


def mark_run(folder: Path) -> None:
    if notebook_of(folder) and is_by_hand():
        write_text(folder / BY_HAND, "")


def run_by_hand(before: str = "") -> dict[Path, int]:
    """When the user last ran each stage, by its table. Only the notebooks ahead of the name `before` count."""
    names = [file.stem for stage, file in notebooks().items() if stage != "data"]
    folders = [
        settings.resolve(SCRATCH) / name for name in (names[: names.index(before)] if before in names else names)
    ]
    return {folder / PREDICTIONS: time for folder in folders if (time := written_at(folder / BY_HAND))}


def last_stage_before(out: Path) -> Path:
    """The folder that an empty `source` stands for."""
    times = run_by_hand(out.name)
    if not times:
        raise RunError(
            "No earlier stage has been run. Run one, such as 11_motion.ipynb, or set `source` to its folder."
        )
    folder = max(times, key=times.__getitem__).parent
    print(f"Reading {folder.name}, the earlier stage that you ran last.")
    return folder


def catch_up(notebook: Path, folder: Path, reason: str, parameters: dict[str, Any]) -> None:
    print(f"Running {notebook.name} first, as {reason}.")
    with settings.overridden({"ACCIDENT_CATCHING_UP": "yes"}):
        run_quietly(notebook, parameters | {"out": str(folder)})


def bring_up_to_date(place: Path) -> None:
    """If `place` is a scratch folder or its table, run the notebooks behind it that are out of date."""
    folder = place.parent if place.name == PREDICTIONS else place
    table = folder / PREDICTIONS
    notebook = notebook_of(folder)
    if notebook is None:
        return
    if not table.exists():
        catch_up(notebook, folder, "it has not run yet", {})
        return
    summary = read_summary(table)
    inputs = dict(zip(["source", "second_source"], tables_behind(table)))
    if summary.get("as_saved") != as_saved(folder):
        kept = {name: str(file) for name, file in inputs.items() if not defaults(notebook).get(name)}
        catch_up(notebook, folder, "it, its code or the model has changed", kept)
        return
    for earlier in inputs.values():
        bring_up_to_date(earlier)
    if any(written_at(earlier) > written_at(table) for earlier in inputs.values()):
        as_run = own_parameters(summary)  # with any edits that are not saved yet
        catch_up(notebook, folder, "its input has changed", as_run | {name: str(file) for name, file in inputs.items()})
