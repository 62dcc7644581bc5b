"""Machine settings. They come from the environment and are not parameters: changing one reruns nothing."""

import os
import shlex
from pathlib import Path

from accident_lib.errors import RunError


def project_root() -> Path:
    """The folder with the Makefile. Make runs there, Jupyter in its notebooks/."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def resolve(path: str | Path) -> Path:
    """So that a relative path means the same in Make, papermill and Jupyter."""
    return Path(os.path.abspath(project_root() / os.path.expanduser(path)))


def variable(name: str, default: str = "") -> str:
    return os.environ.get(name) or default


def required(name: str, meaning: str) -> str:
    if not variable(name):
        raise RunError(f"{name} is needed: {meaning}.")
    return variable(name)


def paths(name: str, default: str = "") -> list[Path]:
    """Several paths, quoted as in a shell. A single one needs no quotes, whatever it holds."""
    text = variable(name, default)
    try:
        return [resolve(each) for each in ([text] if text and os.path.exists(resolve(text)) else shlex.split(text))]
    except ValueError as error:
        raise RunError(f"{name} is neither a file nor a list of files ({error}): {text}") from None


def out_folder(name: str) -> Path:
    return resolve(variable("OUT", f"outputs/{name}"))


def count(name: str, default: int) -> int:
    text = variable(name)
    if text and (not text.isdecimal() or int(text) < 1):
        raise RunError(f"{name} must be a whole number above 0, not '{text}'.")
    return int(text) if text else default


def cache_folder() -> Path:
    return resolve(variable("CACHE", "outputs/cache"))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def concurrency() -> int:
    """Clips in flight at a model server."""
    return count("CONCURRENCY", 16)
