"""Tracked points as compact JSON data, so that they are cached apart from whatever is made of them."""

import base64
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from accident_lib.motion.tracker import POINT, as_pairs, joined

TICKS_IN_PART = 600
PAIRS = ("place", "velocity", "travel")  # kept as float16, which is good to a quarter of a pixel


def packed(seen: Iterable[np.ndarray]) -> list[str]:
    """The POINTs of each tick, as one text a minute. Ages and idle times, which only the tracker needs, are lost."""
    seen = iter(seen)
    parts = []
    while ticks := list(islice(seen, TICKS_IN_PART)):
        points = joined(ticks)
        points["travel"] = abs(points["travel"]).round()  # only its length is used, and that packs well
        pairs: dict[str, Any] = {name: as_pairs(points[name]).T.astype(np.float16, order="C") for name in PAIRS}
        archive = io.BytesIO()
        steps = np.diff(points["track"], prepend=0).astype(np.int32)
        np.savez_compressed(archive, counts=[len(each) for each in ticks], track_steps=steps, **pairs)
        parts.append(base64.b64encode(archive.getvalue()).decode())
    return parts


def unpacked(parts: Iterable[str]) -> Iterator[np.ndarray]:
    for part in parts:
        archive = np.load(io.BytesIO(base64.b64decode(part)))
        counts = archive["counts"]
        points = np.zeros(counts.sum(), POINT)
        points["track"] = archive["track_steps"].cumsum()
        for name in PAIRS:
            points[name].real, points[name].imag = archive[name]
        yield from np.split(points, counts.cumsum()[:-1])
