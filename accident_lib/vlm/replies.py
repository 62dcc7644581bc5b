"""The one parser for what models answer. Whatever is missing, unsure (-1), not finite or out of range is None."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import json_repair

from accident_lib.tables import type_named
from accident_lib.video import Box
from accident_lib.vlm.backends import Token

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
LIST = "list"  # the key for a reply that is only a list of numbers
LONGEST_REPAIR = 4000  # characters; repairing takes more than linear time


def answer_part(text: str) -> str:
    """Without the model's thoughts, and inside its last code fence if it has one."""
    text = text.rpartition("</think>")[2].partition("<think>")[0]
    fenced = text.split("```")[1::2]
    return (fenced[-1].removeprefix("json") if fenced else text).strip()


def parsed(text: str) -> Any:
    """A server that holds to the schema gives JSON. Others give broken JSON, or a "name: value" on each line."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        text = text[:LONGEST_REPAIR]
    if "{" not in text:
        return dict(re.findall(r"(\w+)[\"'*]*\s*[:=][ *]*([\[(].*?[\])]|[^,\n]+)", text)) or {LIST: text}
    if text.count("{") > text.count("}"):  # cut short, so a number at its end may be too
        text = re.sub(r"[\d.]+$", "null", text)
    # Left bare, a value such as 5.2s or 1:05 would be repaired into two.
    text = re.sub(r"""(?<=["']:)\s*(\d[^,}\]\n"']*)(?=[,}\n])""", r'"\1"', text)
    try:
        return json_repair.loads(text)
    except (ValueError, RecursionError):
        return None


def records(text: str) -> list[dict[str, Any]]:
    """The objects in a reply, outer ones first, with their keys in lower case."""
    whole = parsed(answer_part(text))
    found = []
    pending = [whole]
    for each in pending:
        if isinstance(each, dict):
            found.append({key.lower(): value for key, value in each.items()})
        if isinstance(each, dict | list):
            pending += each.values() if isinstance(each, dict) else each
    return found or [{LIST: whole}]


def field(text: str, *keys: str) -> str:
    """As text, the first value of the first of these keys that the reply has.

    >>> field('```json\\n[{"Type": "T-Bone", "accident_time": 5.2s}]\\n```', "accident_time")
    '5.2s'
    """
    objects = records(text)
    return next((str(each[key]).strip(" \"'") for key in keys for each in objects if key in each), "")


def numbers(value: str, count: int) -> list[float] | None:
    """Exactly `count` numbers, in any brackets and quotes."""
    parts = [part.strip(" \n\t\"'[]()") for part in value.split(",")]
    if len(parts) != count or not all(re.fullmatch(NUMBER, part) for part in parts):
        return None
    return [float(part) for part in parts]


def read_time(text: str, duration: float) -> float | None:
    """Seconds, if the reply names a time within the clip.

    >>> [read_time('{"accident_time": %s}' % value, 90) for value in ('"t=5.20s"', '"1:05.5"', "-1", "NaN", "91")]
    [5.2, 65.5, None, None, None]
    """
    value = field(text, "accident_time", "time")
    found = re.fullmatch(rf"(?:t\s*=\s*)?(?:(\d{{1,3}}):)?({NUMBER})\s*(?:s|secs?|seconds?)?\.?", value, re.IGNORECASE)
    seconds = 60 * int(found[1] or 0) + float(found[2]) if found else math.nan
    return seconds if 0 <= seconds <= duration else None


def fractions(values: list[float] | None, scale: float) -> list[float] | None:
    """Values such as 0.25 are fractions already: on a scale of whole numbers they would all mean the corner."""
    if values is None or not all(0 <= value <= scale for value in values):
        return None
    already = max(values) <= 1 and any(value % 1 for value in values)
    return values if already else [value / scale for value in values]


def read_box(text: str, scale: float = 1000) -> Box | None:
    box = fractions(numbers(field(text, "bbox_2d", "bbox", "box", LIST), 4), scale)
    return (box[0], box[1], box[2], box[3]) if box and box[0] <= box[2] and box[1] <= box[3] else None


def read_point(text: str, scale: float = 1000) -> tuple[float, float] | None:
    """`center_x` and `center_y` are on 0-1; points and boxes are on 0-`scale`.

    >>> read_point('{"point_2d": [250, 750]}'), read_point('{"bbox_2d": [0, 0, 500, 200]}'), read_point("[-1, -1]")
    ((0.25, 0.75), (0.25, 0.1), None)
    """
    centre = fractions(numbers(f"{field(text, 'center_x')},{field(text, 'center_y')}", 2), 1)
    if point := centre or fractions(numbers(field(text, "point", "point_2d", LIST), 2), scale):
        return point[0], point[1]
    box = read_box(text, scale)
    return ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2) if box else None


def read_type(text: str) -> str | None:
    return type_named(field(text, "type", "collision_type", "accident_type"))


def read_yes(text: str, key: str) -> bool | None:
    return {"yes": True, "true": True, "no": False, "false": False}.get(field(text, key).lower())


def choice_probabilities(tokens: Sequence[Token], key: str, choices: Sequence[str]) -> dict[str, float] | None:
    """How likely the model was to give each choice as the value of `key`. None without log-probabilities.

    Servers report them before the schema's mask, so they are renormalised over the choices.
    """
    text = "".join(token for token, _ in tokens)
    found = re.search(rf'"{key}"\s*:\s*"', text)
    if not found:
        return None
    mass, remaining, position = dict.fromkeys(choices, 0.0), 1.0, 0
    for token, alternatives in tokens:
        start, position = position, position + len(token)
        if position <= found.end():
            continue

        def matching(alternative: str, start: int = start) -> list[str]:
            written = text[:start] + alternative
            value = written[found.end() :].lower() if written.startswith(text[: found.end()]) else ""
            return [choice for choice in choices if value and (choice.startswith(value) or value.startswith(choice))]

        weights = {each: math.exp(min(0.0, value)) for each, value in alternatives.items() if matching(each)}
        if not (total := sum(weights.values())):
            return None
        undecided = token if len(matching(token)) > 1 else None  # like the "s" of two types: the next token tells
        for alternative, weight in weights.items():
            for choice in matching(alternative) if alternative != undecided else []:
                mass[choice] += remaining * weight / total / len(matching(alternative))
        if undecided is None:
            return mass
        remaining *= weights.get(token, 0.0) / total
    return None
