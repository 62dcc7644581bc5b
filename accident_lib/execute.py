"""Run one notebook through papermill. `python -m accident_lib.execute NOTEBOOK FOLDER` is a chain's Make recipe."""

import logging
import os
import sys
from pathlib import Path
from typing import Any

import yaml

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.files import read_record, write_record
from accident_lib.lifetime import end_with, stop_children

EXECUTED, FAILED, FAILURE = "executed.ipynb", "failed.ipynb", "failure.json"


def execute(notebook: Path, folder: Path, parameters: dict[str, Any]) -> None:
    """Leave `executed.ipynb` in the folder, or `failed.ipynb` and the cause."""
    # jsonschema's optional check of web addresses, which no notebook needs, takes 0.7 s to import.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    import papermill
    from jupyter_client import AsyncKernelManager, kernelspec

    class OwnKernel(AsyncKernelManager):
        """This interpreter, whatever kernel the user has registered as "python3"."""

        def __init__(self, **options: Any) -> None:
            super().__init__(kernel_spec_manager=kernelspec.KernelSpecManager(kernel_dirs=[]), **options)

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    os.environ["ACCIDENT_TERMINAL"] = "1"
    folder.mkdir(parents=True, exist_ok=True)
    for name in (EXECUTED, FAILURE):
        (folder / name).unlink(missing_ok=True)
    try:
        papermill.execute_notebook(
            *(str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, folder / FAILED)),  # templates
            parameters=parameters,
            kernel_name="python3",
            progress_bar=False,
            request_save_on_cell_execute=False,
            kernel_manager_class=OwnKernel,
            shutdown_kernel="immediate",
            extra_arguments=["--IPKernelApp.capture_fd_output=False", "--IPKernelApp.log_level=ERROR"],
        )
    except papermill.PapermillExecutionError as error:
        ours = error.ename in ("RunError", "NoServerError")
        cause = "\n".join((error.evalue if ours else f"{error.ename}: {error.evalue}").splitlines()[:8])
        write_record(folder / FAILURE, {"error": error.ename, "cause": cause})
        raise failure(folder) from None
    (folder / FAILED).replace(folder / EXECUTED)


def failure(folder: Path) -> RunError:
    if not (folder / FAILURE).exists():
        return RunError(f"{folder.name} was stopped before it finished. Finished clips are kept: run it again.")
    cause = read_record(folder / FAILURE)["cause"]
    return RunError(f"{folder.name} failed: {cause}\nThe executed copy is {folder / FAILED}")


def main(notebook: str, folder: str) -> None:
    end_with(int(os.environ["ACCIDENT_OWNER"]))
    place = Path(folder).absolute()
    os.chdir(os.environ["ACCIDENT_ROOT"])
    try:
        execute(settings.resolve(notebook), place, yaml.safe_load((place / "parameters.yaml").read_bytes()))
    except (RunError, KeyboardInterrupt):
        sys.exit(1)  # the chain reports it
    except Exception as error:  # such as a dead kernel or a full disk
        sys.exit(f"{type(error).__name__}: {error}")
    finally:
        stop_children()


if __name__ == "__main__":
    main(*sys.argv[1:])
