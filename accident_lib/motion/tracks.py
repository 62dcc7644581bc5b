"""Tracked points as a table, and the rule that points which are close and move alike belong to one vehicle."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from accident_lib.motion.frames import TICK
from accident_lib.motion.tracker import joined
from accident_lib.video import Size

NEIGHBOUR_REACH = 36.0  # pixels
NEIGHBOUR_TOLERANCE = 0.45  # radians of heading, or about a factor of two in speed
CRAWL = 20.0  # pixels a second. Far below it a heading means nothing
BLOCK, MARGIN = 600, 50  # ticks
BAND = 96  # points that are compared with their surroundings at once
TICK_SPAN = 1000.0  # more than any picture's width, in units of NEIGHBOUR_REACH
WHOLE = slice(None)


def ticks_in(seconds: float) -> int:
    return round(seconds / TICK)


def saturating(amount: np.ndarray) -> np.ndarray:
    """0 up to 0, and nearly 1 from 3."""
    return 1 - np.exp(-np.maximum(amount, 0))


def moving(velocity: np.ndarray, speed: float) -> np.ndarray:
    """0 at rest, a half at `speed`, and 1 far above it."""
    squared = abs(velocity) ** 2
    return squared / (squared + speed**2)


def bell_matrix(count: int, sigma: float, circular: bool = False) -> np.ndarray:
    """(count, count): multiplying by it sums each cell's neighbourhood under a bell of height 1."""
    apart = abs(np.arange(count) - np.arange(count)[:, None])
    apart = np.minimum(apart, count - apart) if circular else apart
    return (np.exp(-0.5 * (apart / sigma) ** 2) * (apart < 4 * sigma)).astype(np.float32)


def embedding(
    place: np.ndarray, velocity: np.ndarray, reach: float = NEIGHBOUR_REACH, tolerance: float = NEIGHBOUR_TOLERANCE
) -> np.ndarray:
    """(points, 5) coordinates, each scaled so that two points of one vehicle differ in it by less than 1.

    Two are the place, two the direction of travel, and one the logarithm of the speed.
    """
    speed = abs(velocity)
    heading = velocity * (1 / tolerance / (speed + CRAWL))  # dividing a complex NaN would warn
    pace = 0.7 * np.log1p(speed / CRAWL) / tolerance
    return np.stack([place.real / reach, place.imag / reach, heading.real, heading.imag, pace], 1, dtype=np.float32)


def affinity_factors(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two matrices whose product is 1 - |a - b|²: where positive, how surely two embedded points are on one vehicle.

    That is (2a, 1 - |a|², -1) · (b, 1, |b|²), and one matrix product is far quicker than subtracting every pair.
    """
    left = np.column_stack([2 * first, 1 - np.vecdot(first, first), np.full(len(first), -1, np.float32)])
    right = np.column_stack([second, np.ones(len(second), np.float32), np.vecdot(second, second)])
    return left, right


class TrackOrder(NamedTuple):
    """The rows sorted by track and then by tick, so a track's mean velocity is a difference of two running sums."""

    position: np.ndarray  # (rows,): where each row stands in that order
    first: np.ndarray  # (rows,): where its track begins
    last: np.ndarray  # (rows,): where its track ends
    running: np.ndarray  # (rows + 1,): the sum of all velocities before each position


@dataclass(frozen=True)
class Tracks:
    """A chunk of a video, with one row for each point at each tick, in order of ticks."""

    points: np.ndarray  # (rows,) tracker.POINT
    tick: np.ndarray  # (rows,) from the chunk's start
    ticks: int
    size: Size
    start: int  # on the video's ticks
    own: slice  # the ticks that are not just context for a neighbouring chunk

    @classmethod
    def of(cls, seen: Sequence[np.ndarray], size: Size, start: int = 0, own: slice = WHOLE) -> "Tracks":
        tick = np.repeat(np.arange(len(seen)), [len(points) for points in seen])
        return cls(joined(seen), tick, len(seen), size, start, own)

    @cached_property
    def place(self) -> np.ndarray:
        return self.points["place"].copy()

    @cached_property
    def _by_track(self) -> TrackOrder:
        order = np.argsort(self.points["track"], kind="stable")
        position = np.empty_like(order)
        position[order] = np.arange(len(order))
        starts = np.flatnonzero(np.diff(self.points["track"][order], prepend=-1, append=-1))  # and one past the end
        lengths = np.diff(starts)
        first = np.repeat(starts[:-1], lengths)[position]
        last = np.repeat(starts[1:] - 1, lengths)[position]
        running = np.append(0, np.cumsum(self.points["velocity"][order], dtype=complex))
        return TrackOrder(position, first, last, running)

    def velocity(self, start: float, end: float, least: int = 2) -> np.ndarray:
        """Each point's mean velocity from `start` to `end` seconds on. NaN if it is seen for under `least` ticks."""
        position, first, last, running = self._by_track
        low = np.maximum(position + ticks_in(start), first)
        high = np.minimum(position + ticks_in(end), last + 1)
        total = (running.take(high, mode="clip") - running.take(low, mode="clip")).astype(np.complex64)
        return total * np.where(high - low >= least, 1 / np.maximum(high - low, 1).astype(np.float32), np.nan)

    def steady(self, start: float, end: float) -> np.ndarray:
        """`velocity`, but NaN for a point that jumps about, as one that has lost its vehicle does."""
        mean = self.velocity(start, end)
        first, last = self.velocity(start, start + TICK, 1), self.velocity(end - TICK, end, 1)
        wobble = np.fmax(abs(first - mean), abs(last - mean))
        return np.where(wobble < 0.45 * abs(mean) + 3, mean, np.nan)

    def between(self, first: int, end: int) -> slice:
        """The rows from the tick `first` up to the tick `end`."""
        return slice(*np.searchsorted(self.tick, [first, end]).tolist())

    def each_tick(self, rows: np.ndarray) -> list[slice]:
        """For some row numbers in order: the part of them that is at each tick."""
        edges = np.searchsorted(self.tick[rows], np.arange(self.ticks + 1)).tolist()
        return list(map(slice, edges, edges[1:]))

    def neighbour_sum(
        self, values: np.ndarray, embeddings: np.ndarray, sought: np.ndarray | None = None, lag: int = 0
    ) -> np.ndarray:
        """For each row, the sum of (rows, n) real `values` over its neighbours, itself included.

        With `sought` and `lag`, over the neighbours that it would have with those embeddings, that many ticks later.
        """
        rows = np.flatnonzero(np.isfinite(embeddings[:, -1]))
        sought = embeddings if sought is None else sought
        # On one line by tick and then by x, a point's neighbours are all within 1 of it.
        line = self.tick[rows] * TICK_SPAN + embeddings[rows, 0]
        wanted = (self.tick[rows] + lag) * TICK_SPAN + sought[rows, 0].clip(-2, TICK_SPAN - 4)
        by_line = np.argsort(line)
        by_wanted = by_line if sought is embeddings else np.argsort(wanted)
        line, wanted = line[by_line], wanted[by_wanted]
        left, right = affinity_factors(sought[rows[by_wanted]], embeddings[rows[by_line]])
        known = values[rows[by_line]].astype(np.float32)
        sums = np.zeros_like(known)
        starts = [start for part in self.each_tick(rows) for start in range(part.start, part.stop, BAND)]
        ends = [*starts[1:], len(rows)][: len(starts)]
        lows = np.searchsorted(line, wanted[starts] - 1).tolist()
        highs = np.searchsorted(line, wanted[np.array(ends, int) - 1] + 1).tolist()
        for start, end, low, high in zip(starts, ends, lows, highs):
            sums[start:end] = np.maximum(left[start:end] @ right[low:high].T, 0) @ known[low:high]
        all_rows = np.zeros(values.shape, np.float32)
        all_rows[rows[by_wanted]] = sums
        return all_rows

    @cached_property
    def motion(self) -> np.ndarray:
        """The present velocity of the points that move steadily, or NaN."""
        velocity = self.steady(-TICK, 2 * TICK)
        return np.where(abs(velocity) > 6, velocity, np.nan)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """How many points, itself included, move with each one; 0 for a point with no steady motion."""
        return self.neighbour_sum(np.ones((len(self.tick), 1)), embedding(self.place, self.motion))[:, 0]

    @cached_property
    def on_vehicle(self) -> np.ndarray:
        """0-1: how surely a point is on a moving vehicle. Rain, leaves and noise have no neighbours that move alike."""
        return saturating(self.neighbours - 1)


def chunks(seen: Iterable[np.ndarray], size: Size) -> Iterator[Tracks]:
    """A minute at a time, with some context either side, so that memory does not grow with the video."""
    seen = iter(seen)
    held = list(islice(seen, BLOCK + MARGIN))
    start = 0
    lead = 0  # ticks of context before the chunk's own
    while more := list(islice(seen, BLOCK)):
        yield Tracks.of(held, size, start, slice(lead, len(held) - MARGIN))
        start += len(held) - 2 * MARGIN
        held = held[-2 * MARGIN :] + more
        lead = MARGIN
    if held:
        yield Tracks.of(held, size, start, slice(lead, None))
