"""Source files that are edited under a live process, which goes on running what it imported.

Three rules keep that from giving an old answer. A stage does not start on a module that was edited and not reloaded.
No result is cached while an edited module is loaded, as names bound before a reload still hold the old code. And
workers are replaced between stages, if they are older than the last edit.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

from accident_lib import settings
from accident_lib.errors import EditedError, list_some
from accident_lib.runtime import import_times, sources

imported_digests: dict[str, str] = {}  # to tell an edit from a file that was only touched
watched: set[Path] = set()  # a worker may import files that this process does not
last_edit = 0  # nanoseconds since the epoch, as of the last `take_note`


def changed_at(file: Path) -> int:
    try:
        return file.stat().st_ctime_ns
    except FileNotFoundError:
        return 0


def was_edited(name: str, file: Path) -> bool:
    """Whether a module's file differs from the one that this process first imported."""
    if name not in sys.modules:
        return False
    if changed_at(file) > import_times.first.get(name, 0):
        return sources.read_source(name, file).digest != imported_digests.get(name)
    return False


def edited(files: Mapping[str, Path]) -> list[str]:
    """The edited ones among some modules. All of them are watched from now on."""
    watched.update(files.values())
    return [name for name, file in files.items() if was_edited(name, file)]


def take_note() -> None:
    """Called between stages and never within one, so that all of a stage's clips meet the same code."""
    global last_edit
    for name, file in sources.loaded_modules().items():
        watched.add(file)
        if name not in imported_digests and 0 < changed_at(file) <= import_times.first.get(name, 0):
            imported_digests[name] = sources.digest(file.read_bytes())
    last_edit = max(map(changed_at, watched.copy()))


def require_reloaded() -> None:
    """Stop if this package or a module of the workspace is older in memory than on disk."""
    take_note()
    if "IPython.extensions.autoreload" in sys.modules:
        return  # it patches functions in place, with no import to record
    homes = (f"{sources.PACKAGE}/", f"{settings.workspace() or sources.PACKAGE}/")
    files = {name: file for name, file in sources.loaded_modules().items() if str(file).startswith(homes)}
    outdated = [
        name
        for name in files
        if changed_at(files[name]) > import_times.last.get(name, 0) and was_edited(name, files[name])
    ]
    if outdated:
        raise EditedError(f"{list_some(outdated)} changed after it was imported. Restart the kernel, or reload it.")
