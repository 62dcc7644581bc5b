"""The one parser for what models answer. Whatever is missing, unsure (-1), not finite or out of range is None.

It looks for keys rather than for JSON, as replies come in fences, lists and prose, with units on their numbers.
"""

import math
import re
from collections.abc import Sequence

from accident_lib.tables import type_named
from accident_lib.video import Box

Token = tuple[str, dict[str, float]]  # its text, and the log-probabilities of the likeliest texts in its place
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
VALUE = r"""\[[\[\s]*([^\[\]]*)\]|\(([^()]*)\)|"([^"]*)"|'([^']*)'|([^\s,}\]"'\[(][^,}\]\n]*)(?=[,}\]\n])"""


def answer_part(text: str) -> str:
    """Without the model's thoughts, and inside its last code fence if it has one."""
    text = text.rpartition("</think>")[2].partition("<think>")[0]
    fenced = text.split("```")[1::2]
    text = fenced[-1] if fenced else text
    return (
        text if text.count("{") > text.count("}") else text + "\n"
    )  # in a reply cut short, the last number may be too


def field(text: str, *keys: str) -> str | None:
    """The first value of the first of these keys that the reply has.

    >>> field('```json\\n[{"Type": "T-Bone", "accident_time": 5.2s}]\\n```', "accident_time")
    '5.2s'
    """
    text = answer_part(text)
    for key in keys:
        if found := re.search(rf"""(?<!\w){key}["'*]*\s*[:=][\s*]*(?:{VALUE})""", text, re.IGNORECASE):
            return next(group for group in found.groups() if group is not None).strip()
    return None


def numbers(value: str | None, count: int) -> list[float] | None:
    parts = [part.strip(" \n\t\"'") for part in (value or "").split(",")]
    return (
        [float(part) for part in parts]
        if len(parts) == count and all(re.fullmatch(NUMBER, part) for part in parts)
        else None
    )


def read_time(text: str, duration: float) -> float | None:
    """
    >>> [read_time('{"accident_time": %s}' % value, 90) for value in ('"t=5.20s"', '"1:05.5"', "-1", "NaN", "91")]
    [5.2, 65.5, None, None, None]
    """
    value = field(text, "accident_time", "time") or ""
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
    box = fractions(numbers(field(text, "bbox_2d", "bbox", "box") or bare_list(text), 4), scale)
    return (box[0], box[1], box[2], box[3]) if box and box[0] <= box[2] and box[1] <= box[3] else None


def bare_list(text: str) -> str | None:
    found = re.fullmatch(r"(?:json)?[\s\[(]+([^\[\]()]*)[\s\])]+", answer_part(text).strip()[:200])
    return found[1] if found else None


def read_point(text: str, scale: float = 1000) -> tuple[float, float] | None:
    """`center_x` and `center_y` are on 0-1; points and boxes are on 0-`scale`.

    >>> read_point('{"point_2d": [250, 750]}'), read_point('{"bbox_2d": [0, 0, 500, 200]}'), read_point("[-1, -1]")
    ((0.25, 0.75), (0.25, 0.1), None)
    """
    centre = fractions(numbers(f"{field(text, 'center_x')},{field(text, 'center_y')}", 2), 1)
    if point := centre or fractions(numbers(field(text, "point", "point_2d") or bare_list(text), 2), scale):
        return point[0], point[1]
    box = read_box(text, scale)
    return ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2) if box else None


def read_type(text: str) -> str | None:
    return type_named(field(text, "type", "collision_type", "accident_type") or "")


def read_yes(text: str, key: str) -> bool | None:
    return {"yes": True, "true": True, "no": False, "false": False}.get((field(text, key) or "").lower())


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
