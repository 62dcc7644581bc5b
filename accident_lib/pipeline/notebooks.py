"""Finding the notebooks, reading their cells, and running those cells in this process.

Four cell tags have a meaning. `parameters` holds the defaults and `checks` their rules. `show` only illustrates, so
`predict` leaves it out. `run` reads or writes a run, so a figure that borrows the notebook's functions leaves it out.
"""

import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.runtime.sources import PACKAGE, imports_in

UPGRADE_HINT = "If this notebook is from an earlier release, `accident init .` upgrades the workspace."


class Cell(NamedTuple):
    code: str
    tags: frozenset[str]


def packaged_workspace() -> Path:
    """The folder with the Makefile and notebooks that came with this package, in a wheel or a checkout."""
    return PACKAGE / "workspace" if (PACKAGE / "workspace").is_dir() else PACKAGE.parent


def notebook_folder() -> Path:
    return (settings.workspace() or packaged_workspace()) / "notebooks"


def notebooks() -> dict[str, Path]:
    """By stage name: "20_stage1_scan.ipynb" is "stage1_scan"."""
    return dict(_numbered(notebook_folder(), notebook_folder().stat().st_ctime_ns))


@lru_cache(maxsize=8)
def _numbered(folder: Path, changed_at: int) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in sorted(folder.glob("[0-9][0-9]_*.ipynb")):
        if (first := found.setdefault(file.stem[3:], file)) != file:
            raise RunError(f"{first} and {file.name} are both the stage '{file.stem[3:]}'. Rename one.")
    return found


def code_cells(notebook: Path) -> list[Cell]:
    return _code_cells(notebook, notebook.read_bytes())


@lru_cache(maxsize=64)
def _code_cells(notebook: Path, content: bytes) -> list[Cell]:
    try:
        cells = [cell for cell in json.loads(content)["cells"] if cell["cell_type"] == "code"]
    except ValueError as error:
        raise RunError(f"{notebook} is not a valid notebook ({error}). Repair or remove it.") from None
    return [Cell("".join(cell["source"]), frozenset(cell["metadata"].get("tags", []))) for cell in cells]


def as_python(code: str) -> str:
    """With IPython's `%magic` and `!command` lines as the calls that they stand for."""
    if not re.search(r"^\s*[%!]|=\s*[%!]", code, re.MULTILINE):
        return code
    from IPython.core.inputtransformer2 import TransformerManager

    return TransformerManager().transform_cell(code)


@lru_cache(maxsize=512)
def compiled(code: str, notebook: Path) -> CodeType:
    return compile(as_python(code), notebook, "exec")


@lru_cache(maxsize=512)
def imports_of_cell(code: str) -> frozenset[str]:
    return imports_in(as_python(code))


def imported_by(notebook: Path) -> set[str]:
    names: set[str] = set()
    for cell in code_cells(notebook):
        with suppress(SyntaxError):  # the notebook reports it, in its cell
            names |= imports_of_cell(cell.code)
    return names


def run_tagged(notebook: Path, tag: str, variables: dict[str, Any]) -> None:
    for cell in code_cells(notebook):
        if tag in cell.tags:
            exec(compiled(cell.code, notebook), variables)


def defaults(notebook: Path) -> dict[str, Any]:
    """The values in a notebook's parameters cell."""
    values: dict[str, Any] = {}
    run_tagged(notebook, "parameters", values)
    values.pop("__builtins__", None)
    return values


@contextmanager
def importable_workspace() -> Iterator[None]:
    """A stage may import the user's modules, wherever the process was started."""
    added = [folder for folder in settings.import_folders() if folder not in sys.path]
    sys.path.extend(added)
    try:
        yield
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in added]


def run_cells(notebook: Path, parameters: Mapping[str, Any], skipped: Collection[str] = ()) -> dict[str, Any]:
    """Run the cells that have none of the `skipped` tags, with no kernel and no outputs. Return their variables."""
    variables: dict[str, Any] = {"__name__": "__main__"}
    with importable_workspace():
        for cell in code_cells(notebook):
            if cell.tags.isdisjoint(skipped):
                code = compiled(cell.code, notebook)
                if "get_ipython" in code.co_names and "get_ipython" not in variables:
                    raise RunError(
                        f"{notebook.name} has a % or ! line. Tag its cell `show`, or run it in Jupyter or Make."
                    )
                exec(code, variables)
            if "parameters" in cell.tags:
                variables |= deepcopy(dict(parameters))
    return variables


def run_quietly(notebook: Path, parameters: Mapping[str, Any]) -> None:
    """Run a notebook without its illustrations. Figures that a stage draws in untagged cells are closed."""
    open_before = set(sys.modules["matplotlib.pyplot"].get_fignums()) if "matplotlib.pyplot" in sys.modules else set()
    run_cells(notebook, parameters, skipped=["show"])
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        for number in set(pyplot.get_fignums()) - open_before:
            pyplot.close(number)
