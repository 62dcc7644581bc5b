"""Sending a notebook's functions to another process, with the decorated helpers that pickle would refuse."""

import functools
import io
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

CachedFunction = type(functools.cache(abs))


def with_cache(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def rebuilt(value: Any) -> tuple[Any, ...] | None:
    """How to build a decorated helper again from its function, in the form of `__reduce__`. None for other values."""
    if isinstance(value, CachedFunction):
        return with_cache, (value.__wrapped__, value.cache_parameters())
    if isinstance(value, np.vectorize):
        return np.vectorize, (value.pyfunc, value.otypes, None, value.excluded, value.cache, value.signature)
    return None


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        from_notebook = isinstance(value, CachedFunction | np.vectorize) and value.__module__ == "__main__"
        return rebuilt(value) if from_notebook else super().reducer_override(value)


def dumps(value: Any) -> bytes:
    with io.BytesIO() as stream:
        Pickler(stream).dump(value)
        return stream.getvalue()
