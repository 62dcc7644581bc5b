"""From the cues of single points to the few moments and places that deserve a look."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

from accident_lib.motion.frames import TICK
from accident_lib.motion.tracks import Tracks, bell_matrix, ticks_in

CELL = 16  # pixels
LEAST_JOLT = 0.05  # points


class Peak(NamedTuple):
    tick: int
    place: complex
    strength: float  # the evidence of all the sites that it claims


@dataclass(frozen=True)
class Sites:
    """Where a collision could be: at each tick, every place that is more jolted than its surroundings."""

    tracks: Tracks
    index: tuple[np.ndarray, ...] = ()  # ticks, rows and columns

    @classmethod
    def of(cls, tracks: Tracks, jolt: np.ndarray, reach: float) -> Self:
        field = cls(tracks).field(jolt, reach)
        field = cv2.GaussianBlur(field.reshape(tracks.ticks, -1), (1, 7), 0, None, 1.2).reshape(field.shape)
        highest = np.array([cv2.dilate(picture, None) for picture in field])
        return cls(tracks, np.nonzero((field >= highest) & (field > LEAST_JOLT)))

    @property
    def tick(self) -> np.ndarray:
        return self.index[0]

    @cached_property
    def place(self) -> np.ndarray:
        return (self.index[2] + 0.5 + 1j * (self.index[1] + 0.5)) * CELL

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.tracks.ticks, -(-self.tracks.size[1] // CELL), -(-self.tracks.size[0] // CELL)

    @cached_property
    def cells(self) -> np.ndarray:
        place = self.tracks.place / CELL
        return np.ravel_multi_index(
            (self.tracks.tick, place.imag.astype(int), place.real.astype(int)), self.shape, "clip"
        )

    def field(self, cue: np.ndarray, reach: float) -> np.ndarray:
        """(ticks, rows, columns): the cue summed under a bell with a sigma of `reach` pixels."""
        counts = np.bincount(self.cells, cue, np.prod(self.shape)).astype(np.float32).reshape(self.shape)
        return bell_matrix(self.shape[1], reach / CELL) @ counts @ bell_matrix(self.shape[2], reach / CELL)

    def _sums(self, cue: np.ndarray, reach: float, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        """At each site's place, over a window around its time and over all ticks."""
        field = self.field(cue, reach)
        tick, *cell = self.index
        running = np.concatenate([field[:1] * 0, field.cumsum(0)])
        low, high = (np.clip(tick + ticks_in(seconds), 0, len(field)) for seconds in (start, end))
        return running[high, *cell] - running[low, *cell], running[-1, *cell]

    def during(self, cue: np.ndarray, reach: float, start: float, end: float) -> np.ndarray:
        """How many points near each site show the cue, on average from `start` to `end` seconds on."""
        return self._sums(cue, reach, start, end)[0] / ticks_in(end - start)

    def outside(self, cue: np.ndarray, reach: float, start: float, end: float) -> np.ndarray:
        """The same at all other times. A short clip counts as if it had 3 s of them."""
        inside, total = self._sums(cue, reach, start, end)
        return (total - inside) / max(self.tracks.ticks - ticks_in(end - start), ticks_in(3))

    def peaks(self, evidence: np.ndarray, seconds: float, pixels: float) -> Iterator[Peak]:
        """Best first. A peak claims the sites within `seconds` and `pixels`."""
        left = evidence.copy()
        while left.any():
            best = left.argmax()
            near = (abs(self.tick - self.tick[best]) * TICK <= seconds) & (abs(self.place - self.place[best]) <= pixels)
            share = (left[near] / left[best]) ** 2  # sharp, so that a second bump does not drag the peak
            tick, place = (np.average(values[near], weights=share) for values in (self.tick, self.place))
            if round(tick) in range(self.tracks.ticks)[self.tracks.own]:
                yield Peak(round(tick), complex(place), float(left[near].sum()))
            left[near] = 0
