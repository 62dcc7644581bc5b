"""Building the JSON schema that a reply is held to, and filling in a prompt."""

import json
import re
from typing import Any

from accident_lib import TYPES
from accident_lib.errors import unknown

Schema = dict[str, Any]
TYPE_SCHEMA: Schema = {"type": "string", "enum": list(TYPES)}
YES_OR_NO: Schema = {"type": "string", "enum": ["yes", "no"]}


def number(low: float, high: float) -> Schema:
    return {"type": "number", "minimum": round(float(low), 2), "maximum": round(float(high), 2)}


def coordinates(count: int, scale: int) -> Schema:
    whole = {"type": "integer", "minimum": 0, "maximum": scale}
    return {"type": "array", "items": whole, "minItems": count, "maxItems": count}


def optional(schema: Schema) -> Schema:
    """The same, or null."""
    return schema | {"type": [schema["type"], "null"]}


def fields(**properties: Schema) -> Schema:
    """An object that has all of these fields and no other."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def example_reply(schema: Schema, verdict: str = "yes") -> str:
    """A valid reply: the middle of each range, and the verdict or else the first of each choice."""

    def value(field: Schema) -> Any:
        if "enum" in field:
            return verdict if verdict in field["enum"] else field["enum"][0]
        if field["type"] == "array":
            return [400, 400, 600, 600][: field["minItems"]]
        return round((field["minimum"] + field["maximum"]) / 2, 2) if "minimum" in field else None

    return json.dumps({name: value(field) for name, field in schema["properties"].items()})


def fill(prompt: str, **values: object) -> str:
    """Replace each `{name}`; one that is not given is an error. Other braces stay, so a prompt can show JSON.

    >>> fill('It lasts {duration} s. Reply {"a": 1}', duration=3.0)
    'It lasts 3.00 s. Reply {"a": 1}'
    """

    def replacement(found: re.Match[str]) -> str:
        if found[1] not in values:
            raise unknown("name in a prompt's braces", found[1], values)
        value = values[found[1]]
        return f"{value:.2f}" if isinstance(value, float) else str(value)

    return re.sub(r"\{([A-Za-z_]\w*)\}", replacement, prompt).strip()
