"""Which source files a piece of code stands on, read from disk without importing them.

A *local* module is one that users edit: this package's, or their own. An installed package counts by its version.
"""

import ast
import hashlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from accident_lib import EXPORTS, settings

PACKAGE = Path(__file__).parents[1]
DISTRIBUTIONS = {"cv2": "opencv-python-headless", "open_clip": "open_clip_torch", "PIL": "pillow", "yaml": "pyyaml"}
parsing = threading.Lock()  # in Python 3.11, ast.parse fails at random when two threads are in it


@dataclass(frozen=True)
class Source:
    file: Path
    digest: str
    imports: frozenset[str]


@dataclass(frozen=True)
class Dependencies:
    sources: dict[str, Source]  # by module name
    packages: set[str]  # the top-level names of whatever else they import, but for the standard library

    def record(self) -> dict[str, str]:
        """A digest for each local module, and a version for each package."""
        digests = {name: source.digest for name, source in self.sources.items()}
        versions = {name: version_of(name) for name in self.packages}
        return dict(sorted((digests | versions).items()))


def digest(value: Any) -> str:
    """The SHA-256 of plain data: strings, numbers and containers of them."""
    return hashlib.sha256(repr(value).encode()).hexdigest()


def parse(code: str | bytes) -> ast.Module:
    with parsing:
        return ast.parse(code)


@cache
def version_of(package: str) -> str:
    try:
        return metadata.version(DISTRIBUTIONS.get(package, package))
    except metadata.PackageNotFoundError:
        return ""


def is_local(file: str) -> bool:
    installed = "site-packages" in file or "dist-packages" in file
    return file.endswith(".py") and (not installed or file.startswith(str(PACKAGE) + os.sep))


@cache
def library_file(name: str) -> Path | None:
    place = PACKAGE.joinpath(*name.split(".")[1:])
    return next(filter(Path.is_file, (place / "__init__.py", place.with_suffix(".py"))), None)


def local_file(name: str) -> Path | None:
    """The source of a local module. None for any other name, such as a function's or an installed package's."""
    top, *inner = name.split(".")
    if top == "accident_lib":
        return library_file(name)
    if top in sys.stdlib_module_names or top == "__main__":
        return None
    spec = getattr(sys.modules.get(top), "__spec__", None)
    spec = spec or PathFinder.find_spec(top, [*sys.path, *settings.import_folders()])
    for part in inner:
        if not spec or (spec.origin and not is_local(spec.origin)):
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    return Path(spec.origin) if spec and spec.origin and is_local(spec.origin) else None


def statements(node: ast.AST) -> Iterator[ast.AST]:
    """Every statement at any depth, but for those that only a type checker runs."""
    for child in ast.iter_child_nodes(node):
        for_types_only = isinstance(child, ast.If) and getattr(child.test, "id", "") == "TYPE_CHECKING"
        if not isinstance(child, ast.expr) and not for_types_only:
            yield child
            yield from statements(child)


def imports_in(code: str | bytes, package: str = "") -> frozenset[str]:
    """The names that some code imports. In `from a import b`, b may be a module, so "a.b" is among them.

    >>> sorted(imports_in("from accident_lib import Stage; from . import cues", "mine"))
    ['accident_lib', 'accident_lib.stage', 'mine', 'mine.cues']
    """
    names: set[str] = set()
    for node in statements(parse(code)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
            if any(alias.name == "accident_lib" for alias in node.names):
                names.update(EXPORTS.values())
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            exports = EXPORTS if module == "accident_lib" else {}
            names.add(module)
            names.update(exports.get(alias.name, f"{module}.{alias.name}") for alias in node.names)
    return frozenset(names)


def read_source(name: str, file: Path) -> Source:
    return _read_source(name, file, file.stat().st_ctime_ns)


@lru_cache(maxsize=1024)
def _read_source(name: str, file: Path, changed_at: int) -> Source:
    """`changed_at` keys the cache, so that an edited file is read again."""
    code = file.read_bytes()
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    try:
        imports = imports_in(code, package)
    except SyntaxError:  # Python reports it, with its place, when the module is imported
        imports = frozenset()
    return Source(file, digest(code), imports)


def dependencies(names: Iterable[str]) -> Dependencies:
    """The local modules among `names`, and all that they import in turn."""
    found = Dependencies({}, set())
    pending = set(names)
    seen = {"", "__main__", *sys.stdlib_module_names}
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        pending.add(name.rpartition(".")[0])  # importing a module runs its package's __init__.py
        if file := local_file(name):
            found.sources[name] = read_source(name, file)
            pending |= found.sources[name].imports
        elif "." not in name:
            found.packages.add(name)
    return found


@cache
def _is_local_module(name: str, file: str) -> bool:
    return is_local(file) and name.partition(".")[0] not in {"__main__", "__mp_main__", *sys.stdlib_module_names}


def loaded_modules() -> dict[str, Path]:
    """The local modules that this process has imported, by whatever means."""
    # A module's own __getattr__ may import or warn, so its dictionary is read instead.
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()}
    return {name: Path(file) for name, file in files.items() if isinstance(file, str) and _is_local_module(name, file)}
