"""The key of a cached result: a digest of a function, its arguments and all that they can reach.

This package counts by its source files, and an installed package by its version. Everything else, such as a notebook's
functions, classes and parameters, counts by value. What cannot be described raises `Undescribable`, and is not cached.
"""

import dis
import hashlib
import sys
from functools import cached_property
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from accident_lib import settings
from accident_lib.files import stamp
from accident_lib.runtime import sources
from accident_lib.runtime.pickling import rebuilt

BOOKKEEPING = {"__dict__", "__weakref__", "_abc_impl", "__firstlineno__", "__slotnames__"}  # Python's, in a class
LONGEST_PATH = 255


class Undescribable(Exception):
    """A value with no stable description, such as an open file or a lock."""


def fingerprint(value: Any) -> tuple[str, sources.Dependencies]:
    """A value's digest, and the source files that went into it."""
    walk = Walk()
    try:
        description = walk.describe(value)
    except RecursionError:
        raise Undescribable("a value that is nested too deeply") from None
    code = sources.dependencies(walk.modules)
    return sources.digest([sys.version_info[:2], description, code.record()]), code


def counts_by_value(module: str) -> bool:
    """True for a notebook's or a script's own code, and for the user's modules."""
    if module.partition(".")[0] == "accident_lib":
        return False
    return module == "__main__" or module not in sys.modules or sources.local_file(module) is not None


def code_within(code: CodeType) -> list[CodeType]:
    """A function's code, and that of its lambdas, comprehensions and inner functions."""
    inner = (code_within(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return sum(inner, [code])


def named_file(text: str) -> list[Any]:
    """The stamp of the file or folder that a string names, since a function may read it."""
    if len(text) > LONGEST_PATH or "\0" in text or not text.strip("./") or not ("." in text or "/" in text):
        return []
    return stamp(settings.resolve(text))


class Walk:
    """Turns a value into nested lists of plain data, and collects the modules that it meets."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.enclosing: list[int] = []  # the ids of the values being described, to cut cycles
        self.definitions: dict[Any, int] = {}  # each function and class is described once

    def describe(self, value: Any) -> Any:
        if value is None or value is Ellipsis or type(value) in (bool, int, float, complex, bytes):
            return value
        if type(value) is str:
            return [value, named_file(value)]
        if id(value) in self.enclosing:
            return ["cycle", self.enclosing.index(id(value))]
        self.enclosing.append(id(value))
        description = self.contents(value)
        self.enclosing.pop()
        return [type(value).__name__, description]

    def contents(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return [self.describe(item) for item in value]
        if type(value) in (dict, MappingProxyType):
            return self.describe(list(value.items()))
        match value:
            case set() | frozenset():
                return [self.describe(item) for item in sorted(value, key=repr)]
            case PurePath():
                return [str(value), stamp(settings.resolve(value))]
            case np.ndarray() if type(value) is np.ndarray:
                data = (
                    self.describe(value.tolist()) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
                )
                return [value.shape, str(value.dtype), data]
            case ModuleType():
                self.modules.add(value.__name__)
                return value.__name__
            case CodeType():
                return [value.co_code, value.co_names, value.co_varnames, self.describe(value.co_consts)]
            case FunctionType() | type():
                return self.definition(value)
            case MethodType():
                return self.describe([value.__func__, value.__self__])
            case staticmethod() | classmethod():
                return self.describe(value.__func__)
            case property():
                return self.describe([value.fget, value.fset])
            case cached_property():
                return self.describe(value.func)
        return self.instance(value)

    def definition(self, value: FunctionType | type) -> Any:
        if value in self.definitions:
            return self.definitions[value]
        self.definitions[value] = len(self.definitions)
        return self.function(value) if isinstance(value, FunctionType) else self.kind(value)

    def function(self, function: FunctionType) -> Any:
        # A decorator copies __module__ from the function that it wraps, but its globals tell where it is from.
        module = function.__globals__.get("__name__", "__main__")
        self.modules.add(module)
        closure = self.describe([cell.cell_contents for cell in function.__closure__ or ()])
        if not counts_by_value(module):
            return [module, function.__qualname__, closure]
        own = [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]
        return [self.describe(own), closure, self.describe(self.globals_of(function))]

    def globals_of(self, function: FunctionType) -> dict[str, Any]:
        """The globals that a function names, with the attributes that it names of the user's modules."""
        codes = code_within(function.__code__)
        names = sorted({name for code in codes for name in code.co_names})
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for alias, module in list(used.items()):
            if isinstance(module, ModuleType) and counts_by_value(module.__name__):
                used |= {f"{alias} {name}": vars(module)[name] for name in names if name in vars(module)}
        for code in codes:
            if dis.opmap["IMPORT_NAME"] in code.co_code[::2]:
                imported = [each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME"]
                self.modules.update(imported, (f"{module}.{name}" for module in imported for name in names))
        return used

    def kind(self, kind: type) -> Any:
        self.modules.add(kind.__module__)
        if not counts_by_value(kind.__module__):
            return [kind.__module__, kind.__qualname__]
        members = {name: member for name, member in vars(kind).items() if name not in BOOKKEEPING}
        return self.describe([kind.__bases__, members])

    def instance(self, value: Any) -> Any:
        """Any other object counts by what pickle would save of it, or by its own `cache_key()`."""
        if hasattr(type(value), "cache_key"):
            return [self.describe(type(value)), value.cache_key()]
        try:
            reduced = rebuilt(value) or value.__reduce_ex__(4)
        except Exception as error:  # each class refuses in its own way
            raise Undescribable(f"a {type(value).__name__}") from error
        if isinstance(reduced, str):  # the name of a global, such as a NumPy function
            self.modules.add(getattr(value, "__module__", None) or type(value).__module__)
            return reduced
        # A fourth and a fifth part iterate over the items of a list or a dict.
        return self.describe([*reduced[:3], *(list(items or ()) for items in reduced[3:5])])
