"""A digest of what some functions say, which comments, docstrings, annotations and layout do not change.

It keys paid replies, where a digest of whole files would throw them away for an edited comment. It is read from disk
and is the same in every version of Python.
"""

import ast
from collections.abc import Iterator
from typing import Any

from accident_lib.runtime import sources

IGNORED_FIELDS = {"annotation", "returns", "type_comment", "ctx", "kind"}


def is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def outline(node: Any, names: set[str]) -> Any:
    """A syntax tree as nested lists. The names that it uses are added to `names`."""
    if isinstance(node, list):
        return [outline(each, names) for each in node if not is_docstring(each)]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.Name):
        names.add(node.id)
    # Newer versions of Python add fields, which are empty in code that older ones can read.
    fields = [(name, value) for name, value in ast.iter_fields(node) if value is not None and value != []]
    return [type(node).__name__, *(outline(value, names) for name, value in fields if name not in IGNORED_FIELDS)]


def named_statements(tree: ast.Module) -> Iterator[tuple[str, ast.stmt]]:
    """What a module binds at its top level. A method is named "Class.method"."""
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
            yield from ((f"{node.name}.{each.name}", each) for each in node.body if isinstance(each, ast.FunctionDef))
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from (
                (each.id, node) for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)
            )
        elif isinstance(node, ast.ImportFrom):
            yield from ((alias.asname or alias.name, node) for alias in node.names)


def definitions_digest(roots: list[tuple[str, str]]) -> str:
    """Of each (module, name), and of the local functions and constants that they use in turn."""
    modules: dict[str, dict[str, ast.stmt]] = {}
    outlines = {}
    pending = set(roots)
    seen = set()
    while pending:
        module, name = wanted = pending.pop()
        seen.add(wanted)
        if module not in modules:
            file = sources.local_file(module)
            modules[module] = dict(named_statements(sources.parse(file.read_bytes()))) if file else {}
        node = modules[module].get(name)
        if isinstance(node, ast.ImportFrom):
            pending |= {(str(node.module), each.name) for each in node.names if name == (each.asname or each.name)}
        elif node:
            used: set[str] = set()
            outlines[wanted] = repr(outline(node, used))
            pending |= {(module, each) for each in used}
        pending -= seen
    return sources.digest(sorted(outlines.values()))[:16]
