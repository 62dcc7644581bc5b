"""The failures that we expect, by how much they cost."""

from collections.abc import Iterable
from difflib import get_close_matches


class RunError(Exception):
    """Stops the run. The message gives the cause and the fix."""


class ClipError(Exception):
    """Costs one clip, which falls back to its earlier answer."""


class NoServerError(RunError):
    """A request missed the cache and no server has its model. Make answers this by starting vLLM."""


def some(names: Iterable[object], most: int = 5) -> str:
    """
    >>> some("abcd", most=2)
    'a, b and 2 more'
    """
    names = list(names)
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def unknown(kind: str, name: object, known: Iterable[str]) -> RunError:
    known = sorted(known)
    close = get_close_matches(str(name).lower(), known, n=1)
    hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {some(known, 40)}."
    return RunError(f"Unknown {kind} '{name}'. {hint}")
