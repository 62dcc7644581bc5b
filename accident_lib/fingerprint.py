"""Digests of code and values, so that a result is reused exactly while what made it is unchanged."""

import ast
import hashlib
import pickle
import threading
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

PACKAGE = Path(__file__).parent
parsing = threading.Lock()  # in Python 3.11, ast.parse fails at random when two threads are in it


def digest(value: Any) -> str:
    """Of plain data: strings, numbers and containers of them."""
    return hashlib.sha256(repr(value).encode()).hexdigest()


def library_imports(source: str) -> set[str]:
    """The modules of this package that some code imports."""
    names: set[str] = set()
    with parsing:
        tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names |= {str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    modules = {name.split(".")[1] for name in names if name.startswith("accident_lib.")}
    return {module for module in modules if (PACKAGE / f"{module}.py").exists()}


@cache
def read_module(module: str) -> tuple[str, set[str]]:
    source = (PACKAGE / f"{module}.py").read_text(encoding="utf-8")
    return digest(source), library_imports(source)


def library_digests(modules: set[str]) -> dict[str, str]:
    """Of these modules and all that they import from the package."""
    found, pending = {}, modules | {"__init__"}
    while pending:
        module = pending.pop()
        found[module], imports = read_module(module)
        pending |= imports - found.keys()
    return dict(sorted(found.items()))


def fingerprint(value: Any) -> str:
    """Of anything. A notebook's function counts with the parameters, functions and library modules that it uses."""
    return digest(describe(value, set()))


def describe(value: Any, seen: set[FunctionType]) -> Any:
    match value:
        case None | str() | bytes() | int() | float():
            return value
        case list() | tuple():
            return [describe(item, seen) for item in value]
        case set() | frozenset():
            return sorted(repr(describe(item, seen)) for item in value)
        case dict():
            return describe(list(value.items()), seen)
        case CodeType():
            return describe([value.co_code, value.co_consts, value.co_names], seen)
        case MethodType():
            return describe([value.__func__, value.__self__], seen)
        case ModuleType():
            return describe_module(value.__name__)
        case FunctionType() if value not in seen and not value.__module__.startswith("accident_lib"):
            seen.add(value)
            used = {name: value.__globals__[name] for name in names_in(value.__code__) if name in value.__globals__}
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            ours = value.__module__ == "__main__" or "site-packages" not in value.__code__.co_filename
            return describe([value.__code__, value.__defaults__, value.__kwdefaults__, ours and [used, closure]], seen)
        case type() if value.__module__ == "__main__":
            return describe([each for each in vars(value).values() if isinstance(each, FunctionType)], seen)
    if hasattr(value, "__qualname__"):
        return [value.__qualname__, describe_module(getattr(value, "__module__", None) or "")]
    if is_dataclass(value):
        return describe([type(value), vars(value)], seen)
    return hashlib.sha256(value.tobytes() if hasattr(value, "tobytes") else pickle.dumps(value)).hexdigest()


@cache
def describe_module(name: str) -> str:
    package, _, module = name.partition(".")
    return digest(library_digests({module})) if package == "accident_lib" and module else name


def names_in(code: CodeType) -> list[str]:
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return sorted(set(code.co_names).union(*inner))
