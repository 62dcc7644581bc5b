"""A long recording in overlapping stretches, so that every core works on it and a killed run keeps what it has done."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from accident_lib.clips import Clip
from accident_lib.video import Frame, Video
from accident_lib.workers import for_each, workers

SECONDS = 180.0  # about so long, whatever the number of cores, so that every machine gives the same answer
BEFORE = 15.0  # seconds of context, for the traffic's lanes and for replays
AFTER = 6.0  # and for a wreck to come to rest
SLACK = 1.0  # seconds: two stretches may time one crash a little differently, and one of them must keep it


@dataclass(frozen=True, eq=False, kw_only=True)
class Stretch(Video):
    """A part of a clip, as a video whose clock starts at 0."""

    whole: Clip
    first_index: int
    own: tuple[float, float]  # the seconds of the whole that it answers for; the rest is context

    @classmethod
    def of(cls, clip: Clip, start: float, end: float) -> "Stretch":
        first, last = clip.index_at(start - BEFORE), clip.index_at(end + AFTER)
        times = clip.times[first : last + 1] - clip.times[first]
        return cls(clip.file, *clip.size, float(times[-1]), times, whole=clip, first_index=first, own=(start, end))

    @property
    def start(self) -> float:
        return float(self.whole.times[self.first_index])

    def cache_key(self) -> str:
        return f"{self.whole.cache_key()} {self.first_index} {len(self.times)}"

    def frames(self, indices: Iterable[int] | None = None, deblock: bool = True) -> Iterator[Frame]:
        wanted = range(len(self.times)) if indices is None else indices
        for frame in self.whole.frames((index + self.first_index for index in wanted), deblock):
            yield replace(frame, index=frame.index - self.first_index, time=frame.time - self.start)


def stretches(clip: Clip) -> list[Stretch]:
    """None for a short clip, or for one that can be decoded only from its start."""
    can_skip = os.path.isdir(clip.file) or (clip.has_pts and not clip.interlaced and not clip.counted)
    count = round(clip.duration / SECONDS)
    if count < 2 or not can_skip:
        return []
    parts = (Stretch.of(clip, *span) for span in pairwise(np.linspace(0, clip.duration, count + 1).tolist()))
    return [part for part in parts if len(part.times) > 1]  # a recorder may have paused for a whole stretch


def over_stretches(search: Callable[[Video], list[dict]], clip: Clip) -> list[dict]:
    """All that `search` finds in the clip, on the clip's own clock. Where stretches meet, one may be found twice."""
    parts = stretches(clip)
    if not parts:
        return search(clip)
    found = []
    # One stretch for each worker, or finished tracks would wait behind other stretches, and the progress bar with them.
    searched = for_each(search, parts, clip.path, workers().count, seconds=lambda part: part.own[1] - part.own[0])
    for part, candidates in searched:
        shifted = (each | {"time": each["time"] + part.start} for each in candidates)
        found += [each for each in shifted if part.own[0] - SLACK <= each["time"] <= part.own[1] + SLACK]
    return sorted(found, key=lambda each: each["time"])
