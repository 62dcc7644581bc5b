"""Borrowing a stage notebook's functions, so that a figure shows the method itself and not a copy of it."""

import ast
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from accident_lib.presets import code_cells, defaults, notebooks


def recipe_of(stage: str, parameters: Mapping[str, Any]) -> SimpleNamespace:
    """The notebook's parameters, imports and functions. Nothing else in it is run."""
    notebook = notebooks()[stage]
    statements = ast.parse("\n".join(code_cells(notebook))).body
    kept: list[ast.stmt] = [
        each for each in statements if isinstance(each, ast.Import | ast.ImportFrom | ast.FunctionDef)
    ]
    names = defaults(notebook) | dict(parameters)
    exec(compile(ast.Module(kept, []), notebook, "exec"), names)
    return SimpleNamespace(**names)
