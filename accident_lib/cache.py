"""Finished work, saved as it arrives. SQLite makes each entry atomic and lets runs share a cache."""

import json
import sqlite3
import threading
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from accident_lib import FORMAT_VERSION, settings
from accident_lib.errors import RunError, list_some
from accident_lib.files import check_format, to_json
from accident_lib.runtime import edits
from accident_lib.runtime.keys import Undescribable, fingerprint

DAMAGED = "The file is damaged: restore it from a copy, or move it away to start an empty one."
FIXES = {
    sqlite3.SQLITE_FULL: "Free some space, or set CACHE to another disk.",
    sqlite3.SQLITE_CORRUPT: DAMAGED,
    sqlite3.SQLITE_NOTADB: DAMAGED,
}


class Store:
    """JSON values by key, for any number of threads and processes."""

    def __init__(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        self.file = file
        self.lock = threading.Lock()
        self.database = sqlite3.connect(file, timeout=300, isolation_level=None, check_same_thread=False)
        if version := self._execute("PRAGMA user_version")[0][0]:
            check_format(file, version)
        else:
            self._execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
            self._execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def get(self, key: str) -> Any:
        """None on a miss."""
        rows = self._execute("SELECT value FROM entries WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else None

    def put(self, key: str, value: Any) -> Any:
        """Return the value as `get` will, so that a first run and a rerun see the same thing."""
        text = to_json(value)
        self._execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", key, text)
        return json.loads(text)

    def _execute(self, statement: str, *values: str) -> list[Any]:
        try:
            with self.lock:
                return self.database.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            fix = FIXES.get(error.sqlite_errorcode & 0xFF, "Check that folder, or set CACHE to another.")
            raise RunError(f"Cannot use the cache {self.file}: {error}. {fix}") from None


open_store = cache(Store)


def store(name: str) -> Store:
    return open_store(settings.cache_folder() / f"{name}.sqlite")


class Results:
    """The stored results that depend on a value, and on all the code that it can reach.

    If no key can vouch for them, it stores nothing and says why.
    """

    def __init__(self, value: Any) -> None:
        self.key = ""
        self.files: dict[str, Path] = {}
        try:
            self.key, code = fingerprint(value)
        except Undescribable as reason:
            warnings.warn(f"Results are not cached, as they depend on {reason}.", stacklevel=1)
        else:
            self.files = {name: source.file for name, source in code.sources.items()}

    def is_usable(self) -> bool:
        if edited := edits.edited(self.files):
            warnings.warn(f"Results are not cached until Python restarts: {list_some(edited)} changed.", stacklevel=1)
        return bool(self.key) and not edited

    def get(self, part: object = "") -> Any:
        """None on a miss."""
        return store("results").get(f"{self.key} {part}") if self.is_usable() else None

    def put(self, result: Any, part: object = "") -> Any:
        """Return the result as JSON data."""
        return store("results").put(f"{self.key} {part}", result) if self.is_usable() else json.loads(to_json(result))


def cached(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` as JSON data, computed once for this code and these arguments. Errors are not kept."""
    results = Results([function, args])
    result = results.get()
    return results.put(function(*args)) if result is None else result
