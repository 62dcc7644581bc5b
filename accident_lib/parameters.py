"""Checking a notebook's parameters, in the same way in Jupyter, under papermill and before a chain starts.

A notebook states its rules in a cell tagged `checks`, just below its parameters:

    parameters = check(globals(), reach=Positive, delay=between(-1, 1), layouts=list[str])
"""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from accident_lib import TYPES
from accident_lib.errors import RunError


def between(low: float, high: float) -> Any:
    """The rule for a number from `low` to `high`."""
    return Annotated[float, Meta(ge=low, le=high)]


def at_least(low: int) -> Any:
    """The rule for a whole number."""
    return Annotated[int, Meta(ge=low)]


def one_of(names: Iterable[str]) -> Any:
    return Literal[tuple(names)]


def each_of(names: Iterable[str], rule: Any) -> Any:
    """The rule for a mapping with exactly these keys."""
    return msgspec.defstruct("Entries", [(name, rule) for name in names], forbid_unknown_fields=True)


Number = between(-sys.float_info.max, sys.float_info.max)
NonNegative = between(0, sys.float_info.max)
Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
Share = between(0, 1)
Chance = Annotated[float, Meta(gt=0, lt=1)]
Whole = at_least(0)
Count = at_least(1)
Type = one_of(TYPES)


def plain(value: Any) -> Any:
    """Paths, tuples and NumPy values as YAML would give them."""

    def convert(other: Any) -> Any:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        if not hasattr(other, "tolist"):
            raise RunError(f"A parameter holds text, numbers, lists and mappings, not {other!r:.60}.")
        return other.tolist()

    return json.loads(json.dumps(value, default=convert))


def checked(name: str, value: Any, rule: Any) -> Any:
    """The value as the rule's type: a whole number becomes a float where one is wanted."""
    try:
        return msgspec.convert(plain(value), rule)
    except msgspec.ValidationError as error:
        reason = str(error).replace("`$", f"`{name}").replace("Invalid enum value", "Unknown name")
        raise RunError(f"The parameter '{name}' cannot be {value!r:.80}. {reason}.") from None


class Parameters:
    """A notebook's checked parameters. They are read when asked for, as a cell may have run again since the check."""

    def __init__(self, variables: Mapping[str, Any], names: Iterable[str]) -> None:
        self.variables = variables
        self.names = list(names)

    def now(self) -> dict[str, Any]:
        return plain({name: self.variables[name] for name in self.names})


def check(values: Mapping[str, Any], /, **rules: Any) -> Parameters:
    """Raise a RunError for the first parameter that breaks its rule. A rule is a type, or one of this module's."""
    for name, rule in rules.items():
        checked(name, values[name], rule)
    return Parameters(values, rules)


# The parameters that every stage with a vision-language model has.
MODEL_RULES = {
    "model": str,
    "backend": str,
    "context_tokens": Whole,
    "reply_tokens": Count,
    "serve": dict,
    "request": dict,
    "trial": bool,
}
