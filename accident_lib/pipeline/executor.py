"""Executing notebooks through papermill, in a child process that imports the code as it is on disk now."""

import logging
import os
from collections.abc import Mapping
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from accident_lib import settings
from accident_lib.errors import EditedError, NoServerError, RunError
from accident_lib.pipeline.notebooks import UPGRADE_HINT, importable_workspace
from accident_lib.runtime import edits, sources
from accident_lib.runtime.processes import Child

EXECUTED, FAILED = "executed.ipynb", "failed.ipynb"
PASSED_ON = [*settings.MACHINE_SETTINGS, "OPENAI_API_KEY", "ACCIDENT_BILL", "ACCIDENT_STARTED"]


def warm_up() -> None:
    """In the child: the slow imports, while the parent is still planning."""
    from accident_lib.pipeline import engine

    engine.shell()


def explained(error: BaseException, folder: Path) -> RunError:
    if isinstance(error, NoServerError | EditedError):
        return error
    cause = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
    lines = cause.splitlines()[:8]
    if isinstance(error, ImportError) and (error.name or "").startswith("accident_lib"):
        lines.append(f"{UPGRADE_HINT} The changelog lists the names that moved.")
    return RunError(
        "\n".join([f"{folder.name} failed: {lines[0]}", *lines[1:], f"The executed copy is {folder / FAILED}"])
    )


def execute_here(notebook: Path, folder: Path, parameters: dict[str, Any], variables: Mapping[str, str]) -> list[str]:
    """In the child. Leave `executed.ipynb` or `failed.ipynb` in the folder, and return the user's modules' files."""
    from accident_lib.pipeline import engine  # isort: skip  (first, as it makes papermill's import quicker)
    import papermill

    edits.require_reloaded()
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    os.environ.update(variables)  # a notebook's own threads and programs see them too
    errors: list[BaseException] = []
    with importable_workspace(), suppress(papermill.PapermillExecutionError):
        papermill.execute_notebook(
            *(str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, folder / FAILED)),  # templates
            parameters=parameters,
            engine_name=engine.NAME,
            kernel_name="python3",
            progress_bar=False,
            request_save_on_cell_execute=False,
            errors=errors,
        )
    if errors:
        raise explained(errors[0], folder)
    (folder / FAILED).replace(folder / EXECUTED)
    return [str(file) for name, file in sources.loaded_modules().items() if not name.startswith("accident_lib")]


class Executor:
    """One child for any number of notebooks. It is replaced after a failure, and when code is edited under it."""

    def __init__(self) -> None:
        self.child: Child | None = None

    def start(self) -> Child:
        if not self.child:
            self.child = Child()
            self.child.submit(warm_up)
        return self.child

    def stop(self) -> None:
        if self.child:
            self.child.kill()
        self.child = None

    def execute(self, notebook: Path, folder: Path, parameters: dict[str, Any]) -> list[str]:
        """Return the files of the user's own modules that were loaded."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / EXECUTED).unlink(missing_ok=True)
        variables = {name: settings.variable(name) for name in PASSED_ON}
        variables["ACCIDENT_PROGRESS"] = "terminal"
        try:
            return self.start().submit(execute_here, notebook, folder, parameters, variables).result()
        except BrokenProcessPool:
            self.stop()
            raise RunError(
                f"{folder.name} was stopped before it finished, perhaps for want of memory. "
                "Finished clips are kept: run it again."
            ) from None
        except BaseException as error:
            self.stop()  # its other threads may still be at work
            if isinstance(error, RunError):
                raise error from None  # without the child's traceback
            raise

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
