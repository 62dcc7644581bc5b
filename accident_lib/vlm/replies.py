"""The one parser for what models answer. Whatever is missing, unsure (-1), not finite or out of range is None."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import json_repair
import numpy as np

from accident_lib.video import Box, Size
from accident_lib.vlm.backends import Token

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
LIST = "list"  # the key for a reply that is only a list of numbers
# Each way of writing coordinates: whether it is in pixels, and whether y comes first.
AXES = {
    "0-1000": (False, False),
    "pixels": (True, False),
    "0-1000, y first": (False, True),
    "pixels, y first": (True, True),
}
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
    # Without quotes, a value such as 5.2s or 1:05 would be repaired into two.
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


class Axes(NamedTuple):
    """How a model writes coordinates."""

    width: float = 1000  # the picture's, in the model's units
    height: float = 1000
    y_first: bool = False

    @classmethod
    def named(cls, name: str, size: Size, scale: float = 1000) -> "Axes":
        """One of AXES, for a picture of this size."""
        in_pixels, y_first = AXES[name]
        return cls(*size, y_first) if in_pixels else cls(scale, scale, y_first)


THOUSANDTHS = Axes()


def fractions(values: list[float] | None, axes: Axes) -> list[float] | None:
    """Pairs of coordinates as x, y on 0-1. Values such as 0.25 are fractions already, or they would mean the corner."""
    if values is None:
        return None
    pairs = np.reshape(values, (-1, 2))[:, :: -1 if axes.y_first else 1]
    if not (max(values) <= 1 and any(value % 1 for value in values)):
        pairs = pairs / (axes.width, axes.height)
    return pairs.ravel().tolist() if ((pairs >= 0) & (pairs <= 1)).all() else None


def read_box(text: str, axes: Axes = THOUSANDTHS) -> Box | None:
    """Around all the boxes of a reply, as a model may give one for each vehicle.

    >>> read_box('[{"bbox_2d": [100, 200, 300, 400]}, {"bbox_2d": [250, 100, 500, 300]}]')
    (0.1, 0.1, 0.5, 0.4)
    """
    values = [each[key] for each in records(text) for key in ("bbox_2d", "box_2d", "bbox", "box", LIST) if key in each]
    listed = [box for value in values for box in (value if is_nested(value) else [value])]
    boxes = [
        box
        for each in listed
        if (box := fractions(numbers(str(each), 4), axes)) and box[0] <= box[2] and box[1] <= box[3]
    ]
    if not boxes:
        return None
    lefts, tops, rights, bottoms = zip(*boxes)
    return min(lefts), min(tops), max(rights), max(bottoms)


def is_nested(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, list) and len(each) == 4 for each in value)


def read_point(text: str, axes: Axes = THOUSANDTHS) -> tuple[float, float] | None:
    """`center_x` and `center_y` are on 0-1; points and boxes are on `axes`.

    >>> read_point('{"point_2d": [250, 750]}'), read_point('{"bbox_2d": [0, 0, 500, 200]}'), read_point("[-1, -1]")
    ((0.25, 0.75), (0.25, 0.1), None)
    """
    centre = fractions(numbers(f"{field(text, 'center_x')},{field(text, 'center_y')}", 2), Axes(1, 1))
    if point := centre or fractions(numbers(field(text, "point", "point_2d", LIST), 2), axes):
        return point[0], point[1]
    box = read_box(text, axes)
    return ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2) if box else None


def read_type(text: str) -> str | None:
    from accident_lib.tables import type_named  # only here: workers start sooner without pandas

    return type_named(field(text, "type", "collision_type", "accident_type"))


def read_yes(text: str, key: str) -> bool | None:
    return {"yes": True, "true": True, "no": False, "false": False}.get(field(text, key).lower())


def choices_begun(value: str, choices: Sequence[str]) -> list[str]:
    """The choices that a value, written so far, could turn out to be."""
    return [choice for choice in choices if value and (choice.startswith(value) or value.startswith(choice))]


def choice_probabilities(tokens: Sequence[Token], key: str, choices: Sequence[str]) -> dict[str, float] | None:
    """How likely the model was to give each choice as the value of `key`. None without log-probabilities.

    Some back ends report them before the schema's mask, so they are renormalised over the choices.
    """
    text = "".join(token for token, _ in tokens)
    found = re.search(rf'"{key}"\s*:\s*"', text)
    if not found:
        return None
    opening = text[: found.end()]
    mass = dict.fromkeys(choices, 0.0)
    remaining = 1.0  # the probability of the tokens so far
    written = ""
    for token, alternatives in tokens:
        before, written = written, written + token
        if len(written) <= len(opening):
            continue
        values = {
            each: (before + each)[len(opening) :].lower()
            for each in alternatives
            if (before + each).startswith(opening)
        }
        begun = {each: fitting for each, value in values.items() if (fitting := choices_begun(value, choices))}
        weights = {each: math.exp(min(0.0, alternatives[each])) for each in begun}
        if not (total := sum(weights.values())):
            return None
        undecided = token if len(begun.get(token, [])) > 1 else None  # like the "s" of two types: the next token tells
        spelled_out = {fitting[0] for fitting in begun.values() if len(fitting) == 1}
        for each, fitting in begun.items():
            # Where "single" is a token of its own, an "s" can only begin "sideswipe".
            meant = [choice for choice in fitting if choice not in spelled_out] or fitting
            for choice in meant if each != undecided else []:
                mass[choice] += remaining * weights[each] / total / len(meant)
        if undecided is None:
            return mass
        remaining *= weights[token] / total
    return None
