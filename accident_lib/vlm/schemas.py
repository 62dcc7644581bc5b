"""Building the JSON schema that a reply is held to, and filling in a prompt."""

import re
from typing import Any

from accident_lib import TYPES
from accident_lib.errors import unknown

Schema = dict[str, Any]
TYPE_SCHEMA: Schema = {"type": "string", "enum": list(TYPES)}


def number(low: float, high: float) -> Schema:
    return {"type": "number", "minimum": round(float(low), 2), "maximum": round(float(high), 2)}


def coordinates(count: int, scale: int) -> Schema:
    whole = {"type": "integer", "minimum": 0, "maximum": scale}
    return {"type": "array", "items": whole, "minItems": count, "maxItems": count}


def fields(**properties: Schema) -> Schema:
    """An object that has all of these fields and no other."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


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
