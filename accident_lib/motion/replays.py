"""Moments that show again what was shown before, as an editor's replay does, at any speed."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from accident_lib.motion.frames import CHANGE, TICK, Picture

THUMBNAIL = (64, 36)
MEMORY = 600  # pictures
RECENT = 6  # pictures: what has changed over this many is what moves
LEAST_GAP = 20  # pictures between a moment and its replay
EVERY = 3  # pictures between two searches
LEAST_MOVING, MOST_MOVING = 4, 200  # pixels of the thumbnail
LIKENESS = 0.2  # an empty road scores about 0.5, as half of what moves is road that has been uncovered
WINDOW = 1.0  # seconds either side of a candidate
LEAST_MATCHES = 3  # in that window
SLOW_MOTION = (0.15, 0.8)  # the range of a replay's speed
PAUSE = 3.0  # seconds without a match that end a replay


def watched(pictures: Iterable[Picture], replays: list[tuple[float, float]]) -> Iterator[Picture]:
    """The same pictures. Adds (time, earlier time) to `replays` wherever all that moves has looked just so before."""
    thumbnails = np.zeros((THUMBNAIL[0] * THUMBNAIL[1], MEMORY), np.int16)  # a ring, with a column for each picture
    times = deque[float](maxlen=MEMORY)
    for number, picture in enumerate(pictures):
        doubled = cv2.resize(picture.half, (2 * THUMBNAIL[0], 2 * THUMBNAIL[1]))
        now = thumbnails[:, number % MEMORY] = cv2.resize(doubled, THUMBNAIL).ravel().astype(np.int16)
        times.append(picture.time)
        if number > LEAST_GAP and number % EVERY == 0:
            change = abs(now - thumbnails[:, (number - RECENT) % MEMORY])
            moving = np.flatnonzero(change > CHANGE)
            moving = moving[:: len(moving) // MOST_MOVING + 1]
            if len(moving) >= LEAST_MOVING:
                earlier = np.arange(number + 1 - len(times), number - LEAST_GAP) % MEMORY
                misfit = np.square(thumbnails[moving][:, earlier] - now[moving, None], dtype=np.float32).sum(0)
                if misfit.min() < LIKENESS * np.square(change[moving], dtype=np.float32).sum():
                    replays.append((picture.time, times[misfit.argmin()]))
        yield picture


def first_shown(time: float, replays: Sequence[Sequence[float]]) -> float | None:
    """When the moment at `time` was shown before, if it is in a replay."""
    later, earlier = np.array([pair for pair in replays if abs(pair[0] - time) <= WINDOW]).reshape(-1, 2).T
    if len(later) < LEAST_MATCHES:
        return None
    return float(np.median(earlier[np.argsort(abs(later - time))[:LEAST_MATCHES]]))


def slow_motion(replays: Sequence[Sequence[float]]) -> Iterator[tuple[float, float]]:
    """From and to when the matches advance steadily, but more slowly than the clock. A blinking light's do not."""
    pairs = np.reshape(replays, (-1, 2))
    for run in np.split(pairs, np.flatnonzero(np.diff(pairs[:, 0]) > PAUSE) + 1):
        if len(run) < 2 * LEAST_MATCHES:
            continue
        steps = run[LEAST_MATCHES:] - run[:-LEAST_MATCHES]
        speed = np.median(steps[:, 1] / steps[:, 0])
        offsets = run[:, 1] - speed * run[:, 0]
        steady = run[abs(offsets - np.median(offsets)) < 3 * TICK, 0]
        if SLOW_MOTION[0] < speed < SLOW_MOTION[1] and len(steady) >= max(2 * LEAST_MATCHES, len(run) / 2):
            yield steady[0] - WINDOW / 2, steady[-1] + WINDOW / 2


def without_slow_motion(seen: Iterable[np.ndarray], replays: Sequence[Sequence[float]]) -> Iterator[np.ndarray]:
    """Each tick's points, but none in a slow replay: its crash would make the real one look like a recurring jolt."""
    spans = list(slow_motion(replays))
    for tick, points in enumerate(seen):
        yield points[:0] if any(start <= tick * TICK <= end for start, end in spans) else points
