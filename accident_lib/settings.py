"""Where things are, and machine settings. Those are not parameters: they change no answer."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from platformdirs import user_cache_path

from accident_lib.errors import RunError

MACHINE_SETTINGS = [
    "CACHE",
    "WORKERS",
    "RAY_ADDRESS",
    "ENDPOINT",
    "CONCURRENCY",
    "RETRIES",
    "TIMEOUT",
    "VLLM_VENV",
    "PRICE",
    "BUDGET",
]
overrides = ContextVar[Mapping[str, str]]("overrides", default={})  # noqa: B039  (it is replaced, never changed)


def workspace() -> Path | None:
    """The folder with the Makefile and the notebooks, if this process is in it or in its notebooks/."""
    here = os.getcwd()
    top = os.path.dirname(here) if os.path.basename(here) == "notebooks" else here
    return Path(top) if os.path.exists(f"{top}/notebooks/00_data.ipynb") else None


def project_root() -> Path:
    return workspace() or Path.cwd()


def import_folders() -> list[str]:
    """Where a stage's own modules may be: beside the notebooks, or beside the Makefile."""
    top = workspace()
    return [str(top / "notebooks"), str(top)] if top else []


def resolve(path: str | os.PathLike[str]) -> Path:
    """A relative path starts at the workspace, so that it means the same in Make, papermill and Jupyter.

    In Jupyter, one that exists only from notebooks/ starts there.
    """
    path = os.path.expanduser(path)
    from_top = os.path.join(project_root(), path)
    return Path(os.path.abspath(path if os.path.exists(path) and not os.path.exists(from_top) else from_top))


def variable(name: str, default: str = "") -> str:
    """A setting from a Python call's keywords, or else from the environment."""
    return overrides.get().get(name, os.environ.get(name)) or default


@contextmanager
def overridden(values: Mapping[str, str]) -> Iterator[None]:
    token = overrides.set({**overrides.get(), **values})
    try:
        yield
    finally:
        overrides.reset(token)


def in_chain() -> bool:
    """Whether Make or a Python call runs this notebook, rather than a person or papermill."""
    return bool(variable("ACCIDENT_BILL"))


def count(name: str, default: int) -> int:
    text = variable(name)
    if text and (not text.isdecimal() or int(text) < 1):
        raise RunError(f"{name} must be a whole number above 0, not '{text}'.")
    return int(text) if text else default


def cache_folder() -> Path:
    """Outside a workspace, the user's own cache folder."""
    return resolve(variable("CACHE") or ("outputs/cache" if workspace() else user_cache_path("accident")))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def timeout() -> int:
    """Seconds for one request."""
    return count("TIMEOUT", 900)


def concurrency() -> int:
    """Clips in flight at a model server."""
    return count("CONCURRENCY", 16)
