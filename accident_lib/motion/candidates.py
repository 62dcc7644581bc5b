"""Candidates for a clip's crash: the judge's word on each of the cues' proposals, and each event only once."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from accident_lib import TYPES
from accident_lib.motion.frames import TICK
from accident_lib.motion.judge import judged
from accident_lib.motion.replays import first_shown
from accident_lib.motion.sites import Peak
from accident_lib.motion.tracks import Tracks
from accident_lib.motion.views import stacked, view_of
from accident_lib.video import Box, Size

LEAST_SIDE = 4.0  # pixels of a box


def box_of(centre: complex, sides: np.ndarray, size: Size) -> Box:
    """As fractions of the picture, and inside it.

    >>> box_of(630 + 90j, np.array([100, 36]), (640, 360))
    (0.9062, 0.2, 1.0, 0.3)
    """
    middle = np.clip([centre.real, centre.imag], 0, size)
    half = np.maximum(sides, LEAST_SIDE) / 2
    x1, y1, x2, y2 = (np.array([middle - half, middle + half]) / size).clip(0, 1).ravel().round(4).tolist()
    return x1, y1, x2, y2


def judged_peaks(tracks: Tracks, peaks: Sequence[Peak], weights: Path) -> Iterator[dict]:
    """The judge looks where the cues point, and once more where it has then placed the contact."""
    if not peaks:
        return
    first = judged(stacked([view_of(tracks, peak.tick, peak.place) for peak in peaks]), weights)
    ticks = np.round([peak.tick for peak in peaks] + first.delay / TICK).astype(int)
    places = [peak.place for peak in peaks] + first.centre @ (1, 1j)
    second = judged(stacked([view_of(tracks, tick, place) for tick, place in zip(ticks, places)]), weights)
    times = (tracks.start + ticks) * TICK + second.delay
    centres = places + second.centre @ (1, 1j)
    types = np.exp((first.types + second.types) / 2)
    types /= types.sum(1, keepdims=True)
    for row, peak in enumerate(peaks):
        x1, y1, x2, y2 = box = box_of(centres[row], np.exp(second.log_size[row]), tracks.size)
        yield {
            "time": float(times[row]),
            "x": (x1 + x2) / 2,
            "y": (y1 + y2) / 2,
            "box": box,
            "cue_strength": peak.strength,
            "judge_log_odds": float(first.crash[row]),
            "types": dict(zip(TYPES, types[row].tolist())),
        }


def distinct(
    candidates: Sequence[dict], replays: Sequence[Sequence[float]], size: Size, seconds: float, pixels: float
) -> Iterator[dict]:
    """Strongest first, less those within `seconds` and `pixels` of a stronger one, and those that replay another."""

    def is_near(one: dict, time: float, other: dict) -> bool:
        if abs(time - other["time"]) > seconds:
            return False
        return np.hypot((one["x"] - other["x"]) * size[0], (one["y"] - other["y"]) * size[1]) <= pixels

    kept: list[dict] = []
    for each in sorted(candidates, key=lambda each: -each["strength"]):
        original = first_shown(each["time"], replays)
        is_replay = original is not None and any(
            is_near(each, original, other) for other in candidates if other is not each
        )
        if not is_replay and not any(is_near(each, each["time"], other) for other in kept):
            kept.append(each)
            yield each
