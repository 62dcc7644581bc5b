"""The winning pipeline's small rules: passes and their merge, Stage 2's frames and correction, and the snap."""

import math
from collections.abc import Sequence

import numpy as np

from accident_lib.errors import unknown
from accident_lib.predictions import Answer
from accident_lib.video import Box
from accident_lib.vlm.frames import thin

Span = tuple[float, float]
Point = tuple[float, float]
SNAP_RULES = ("nearest_centre", "smallest_move")


def passes(duration: float, length: float) -> list[Span]:
    """The first and last `length` seconds, and as many spans between them as cover the rest.

    >>> passes(20, 32), passes(50, 32), passes(80, 32)
    ([(0.0, 20.0)], [(0.0, 32.0), (18.0, 50.0)], [(0.0, 32.0), (24.0, 56.0), (48.0, 80.0)])
    """
    starts = np.linspace(0, max(0, duration - length), math.ceil(duration / length)).tolist()
    return [(start, float(min(start + length, duration))) for start in starts]


def merge(first: Answer, first_span: Span, second: Answer, second_span: Span) -> Answer:
    """An answer that only its own pass could see wins. Two in the overlap are averaged, with the first's type."""
    if second.time > first_span[1]:
        return second
    if first.time < second_span[0]:
        return first
    return blend(first, second, 0.5)


def blend(first: Answer, second: Answer, weight: float) -> Answer:
    """Time and point averaged, with `weight` on the first; all else is the first's."""
    means = {name: weight * getattr(first, name) + (1 - weight) * getattr(second, name) for name in ("time", "x", "y")}
    return first.but(**means, guessed=first.guessed & (second.guessed | {"type"}))


def window(time: float, span: Sequence[float], duration: float, fps: float, most: int) -> list[float]:
    """Times at `fps` over a span around `time`, first cut to the clip and then thinned to `most`.

    >>> window(7, [-8, 4], 30, 0.5, 4)
    [0.0, 4.0, 6.0, 10.0]
    """
    times = np.arange(max(0, time + span[0]), min(duration, time + span[1]) + 1e-9, 1 / fps)
    return thin(times.tolist(), most)


def with_centre(times: list[float], time: float) -> list[float]:
    """With `time` in place of the nearest of them. Thinning would often drop the very moment in question.

    >>> with_centre([0.0, 1.0, 2.0], 1.2)
    [0.0, 1.2, 2.0]
    """
    nearest = min(times, key=lambda each: abs(each - time), default=None)
    return [time if each == nearest else each for each in times] or [time]


def corrected(base: float, refined: float, alpha: float, delta_max: float) -> float:
    """The winner's equation 2.

    >>> corrected(5.0, 7.0, 0.35, 1.5)
    5.525
    """
    return base + alpha * min(max(refined - base, -delta_max), delta_max)


def snapped(point: Point, boxes: Sequence[Box], rule: str, delta_snap: float) -> Point:
    """The point clamped into the box that the rule picks, unless that moves it by more than `delta_snap`."""
    if rule not in SNAP_RULES:
        raise unknown("snap_rule", rule, SNAP_RULES)
    if not len(boxes):
        return point
    corners = np.array(boxes).reshape(-1, 2, 2)  # (boxes, low or high, x or y)
    clamped = np.clip(point, corners[:, 0], corners[:, 1])
    targets = corners.mean(1) if rule == "nearest_centre" else clamped
    x, y = clamped[np.linalg.norm(targets - point, axis=1).argmin()].tolist()
    return (x, y) if math.dist(point, (x, y)) <= delta_snap else point
