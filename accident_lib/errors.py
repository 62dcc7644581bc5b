"""The failures that we expect, by how much they cost."""

from collections.abc import Iterable
from difflib import get_close_matches


class RunError(Exception):
    """Stops the run. The message gives the cause and the fix."""


class ClipError(Exception):
    """Costs one clip, which falls back to its earlier answer."""


class NotAskedError(ClipError):
    """A request was not sent, as the budget, the credit or the time has run out. That is no failure of the run."""


class WorkerError(ClipError):
    """A worker crashed or hung. That may be the machine's doing, so the next run tries the clip again."""


class NoServerError(RunError):
    """A request missed the cache and no server has its model. A chain answers this by starting vLLM."""


class EditedError(RunError):
    """A module changed on disk after it was imported. A chain answers this by going on in a new process."""


def list_some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, for a message.

    >>> list_some("abcd", most=2)
    'a, b and 2 more'
    """
    names = list(names)
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def unknown(kind: str, name: object, known: Iterable[str]) -> RunError:
    """The error for a name that is not among the known ones, with the nearest as a suggestion."""
    known = sorted(known)
    lowered = {each.lower(): each for each in known}
    close = get_close_matches(str(name).lower(), lowered, n=1)
    hint = f"Did you mean '{lowered[close[0]]}'?" if close else f"Choose from: {list_some(known, 40)}."
    return RunError(f"Unknown {kind} '{name}'. {hint}")
