"""Overrides of parameters, as a preset, a PARAMS file, a command line or a Python call gives them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from accident_lib.errors import RunError

Overrides = dict[str, Any]


class Loader(yaml.SafeLoader):
    """Stricter than YAML 1.1, which lets a repeated key win in silence and reads 1e-8 as text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"'{key.value}' is given a second time in line {key.start_mark.line + 1}.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789"))


def parse_yaml(text: str | bytes, origin: object) -> Any:
    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        raise RunError(f"{origin} is not valid YAML: {error}") from None


def read_overrides(file: Path) -> Overrides:
    if not file.is_file():
        raise RunError(f"PARAMS {file} is not a file. Give a YAML file of overrides, such as `alpha: 0.5`.")
    overrides = parse_yaml(file.read_bytes(), file) or {}
    if not isinstance(overrides, dict):
        raise RunError(f"{file} must hold `name: value` lines.")
    return overrides


def merged(base: Any, change: Any) -> Any:
    """Mappings merge at every depth, and None removes an entry. Anything else is replaced.

    >>> merged({"a": {"x": 1, "y": 2}, "b": 3, "c": 4}, {"a": {"y": 0}, "b": None})
    {'a': {'x': 1, 'y': 0}, 'c': 4}
    """
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    result = base | {key: merged(base.get(key), value) for key, value in change.items()}
    return {key: value for key, value in result.items() if not (key in base and change.get(key, ...) is None)}


def nested(name: str, value: Any) -> Overrides:
    """A dot in the name reaches into a stage or a mapping."""
    for key in reversed(name.split(".")):
        value = {key: value}
    return value


def from_assignments(assignments: Mapping[str, str]) -> Overrides:
    """From a command line. Values are YAML.

    >>> from_assignments({"reach": "30", "motion.powers.spin": "0"})
    {'reach': 30, 'motion': {'powers': {'spin': 0}}}
    """
    overrides: Overrides = {}
    for name, text in assignments.items():
        overrides = merged(overrides, nested(name, parse_yaml(text, f"The value of {name}") if text else ""))
    return overrides
