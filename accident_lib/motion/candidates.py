"""What a candidate collision looks like from close up: the box around its vehicles, and their headings."""

import numpy as np

from accident_lib.metrics import bell
from accident_lib.motion.cues import closing
from accident_lib.motion.frames import TICK
from accident_lib.motion.tracks import Tracks, affinity, embedding, ticks_in
from accident_lib.video import Box

REACH = 45.0  # pixels from a candidate within which its vehicles are sought
LEAST_SIDE = 16.0  # pixels
FORESHORTENING = 1.8  # how much a road camera squashes distances up the picture, typically
MOST_POINTS = 200  # for all pairs of them to be compared


def vehicles_near(
    tracks: Tracks, tick: int, place: complex, start: float, end: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of vehicles seen from `start` to `end` seconds on; their places at `tick`; and their 0-1 nearness."""
    rows = np.arange(*np.searchsorted(tracks.tick, [tick + ticks_in(start), tick + ticks_in(end)]))
    rows = rows[tracks.on_vehicle[rows] > 0.2]
    places = (tracks.place[rows] + tracks.motion[rows] * (tick - tracks.tick[rows]) * TICK).astype(np.complex64)
    near = np.flatnonzero(abs(places - place) < 3 * REACH)
    near = near[:: len(near) // MOST_POINTS + 1]
    return rows[near], places[near], bell(abs(places[near] - place), REACH)


def box_around(tracks: Tracks, tick: int, place: complex, involved: np.ndarray) -> Box:
    """Around the whole of each vehicle near `place` whose points are `involved`."""
    rows, places, nearness = vehicles_near(tracks, tick, place, -0.2, 0.2)
    members = np.array([place])
    if len(rows):
        embeddings = embedding(places, tracks.motion[rows])
        kin = affinity(embeddings, embeddings)
        part = kin @ ((involved[rows] + 0.05) * nearness) / kin.sum(1)
        members = places[part >= 0.2 * part.max()]
    low, high = np.quantile([members.real, members.imag], [0.03, 0.97], axis=1)
    centre, half = np.clip((low + high) / 2, 0, tracks.size), np.maximum(high - low + 8, LEAST_SIDE) / 2
    x1, y1, x2, y2 = (np.array([centre - half, centre + half]) / tracks.size).clip(0, 1).ravel().round(4).tolist()
    return x1, y1, x2, y2


def meeting_angles(tracks: Tracks, tick: int, place: complex, lasting: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of points that close in on each other: their angle on the road in degrees, and their share.

    Shares are of all pairs, so they sum to little for a lone vehicle. A passer-by, whose `lasting` velocity is the
    one that it came with, counts for less.
    """
    rows, places, nearness = vehicles_near(tracks, tick, place, -0.6, -0.1)
    velocity, after = tracks.motion[rows], lasting[rows]
    embeddings, change = embedding(places, velocity), abs(after - velocity) / (abs(after) + abs(velocity) + 20)
    kin = affinity(embeddings, embeddings)
    kin /= kin.sum(1, keepdims=True)
    weight = nearness * (0.1 + (kin @ np.nan_to_num(change) + 0.03) / (kin @ np.isfinite(change) + 0.1))
    weight /= weight.sum()
    one, other = np.nonzero(closing(places - 0.2 * velocity, velocity, unlike=0.3, seconds=0.5))
    on_road = velocity.real + 1j * FORESHORTENING * velocity.imag
    return np.degrees(abs(np.angle(on_road[one] / on_road[other]))), weight[one] * weight[other]
