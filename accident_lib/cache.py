"""Finished work, saved as it arrives. SQLite makes each entry atomic and lets runs share a cache."""

import json
import sqlite3
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from accident_lib import FORMAT_VERSION, settings
from accident_lib.errors import RunError
from accident_lib.files import check_format, to_json
from accident_lib.fingerprint import fingerprint


class Store:
    """JSON values by key, for any number of threads and processes."""

    def __init__(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        self.file, self.lock = file, threading.Lock()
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
            raise RunError(f"Cannot use the cache {self.file}: {error}. Free some space or set CACHE.") from None


open_store = cache(Store)


def store(name: str) -> Store:
    return open_store(settings.cache_folder() / f"{name}.sqlite")


def cached(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` as JSON data, computed once for this code and these arguments. Errors are not kept."""
    key = fingerprint([function, args])
    result = store("results").get(key)
    return store("results").put(key, function(*args)) if result is None else result
