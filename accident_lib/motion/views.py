"""What the judge is shown of a candidate: the tracks around it, and a sample of the scene's traffic.

Places are complex pixels from the candidate, and velocities complex pixels a second.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from accident_lib.motion.frames import TICK
from accident_lib.motion.tracks import Tracks, ticks_in

BEFORE, AFTER = 12, 18  # ticks that the judge sees
SPARE = 3  # more on either side, so that training can shift the moment
TRACKS, SPARE_TRACKS = 56, 16
TRAFFIC = 32  # points
TRAFFIC_SECONDS = 3.0  # either way
SEEN = 1e-3  # pixels a second, added so that standing still differs from not being seen
NEAR = 60.0  # pixels at which a track's claim to be shown has fallen to a third


class View(NamedTuple):
    """One candidate, or several along a first axis."""

    velocity: np.ndarray  # (tracks, ticks), the most relevant track first; exactly 0 where it is not seen
    place: np.ndarray  # (tracks,) at the candidate's tick, or when last or first seen
    traffic: np.ndarray  # (TRAFFIC, 2): the place and velocity of vehicles' points anywhere in the picture
    corners: np.ndarray  # (2,): the picture's top left and bottom right


def lots(numbers: np.ndarray) -> np.ndarray:
    """Evenly spread between 0 and 1, and the same for the same number."""
    return (numbers + 1) * 0.6180339887 % 1


def view_of(tracks: Tracks, tick: int, place: complex) -> View:
    rows = tracks.between(tick - BEFORE - SPARE, tick + AFTER + SPARE)
    offset = tracks.tick[rows] - tick
    velocity = tracks.points["velocity"][rows]
    numbers, track = np.unique(tracks.points["track"][rows], return_inverse=True)
    nearest = np.zeros(len(numbers), int)  # each track's row that is nearest in time
    latest_last = np.argsort(-abs(offset), kind="stable")
    nearest[track[latest_last]] = latest_last
    places = tracks.place[rows][nearest] - place

    # A weighted draw. Points in a crowd count for less, so that a truck leaves room for a motorcycle.
    worth = (tracks.on_vehicle[rows] + 0.15) / np.sqrt(1 + tracks.neighbours[rows] / 4) / (1 + (offset / 8) ** 2)
    weight = np.bincount(track, worth, len(numbers)) ** 1.5 / (1 + abs(places / NEAR) ** 2) ** 1.5
    chosen = np.argsort(-np.log(lots(numbers)) / weight)[: TRACKS + SPARE_TRACKS]
    grid = np.zeros((len(numbers), BEFORE + AFTER + 2 * SPARE), np.complex64)
    grid[track, offset + BEFORE + SPARE] = velocity + SEEN

    around = tracks.between(tick - ticks_in(TRAFFIC_SECONDS), tick + ticks_in(TRAFFIC_SECONDS))
    driving = around.start + np.flatnonzero(tracks.on_vehicle[around] > 0.7)
    driving = driving[np.linspace(0, len(driving) - 1, min(TRAFFIC, len(driving))).astype(int)]
    return View(
        padded(grid[chosen], TRACKS + SPARE_TRACKS),
        padded(places[chosen], TRACKS + SPARE_TRACKS),
        padded(np.column_stack([tracks.place[driving] - place, tracks.motion[driving]]), TRAFFIC),
        np.array([-place, complex(*tracks.size) - place], np.complex64),
    )


def padded(rows: np.ndarray, count: int) -> np.ndarray:
    full = np.zeros((count, *rows.shape[1:]), np.complex64)
    full[: len(rows)] = rows
    return full


def stacked(views: Sequence[View]) -> View:
    return View(*map(np.stack, zip(*views)))


def mirrored(views: View) -> View:
    """Left for right."""
    corners = -views.corners.real[..., ::-1] + 1j * views.corners.imag
    return View(-views.velocity.conj(), -views.place.conj(), -views.traffic.conj(), corners)


def network_inputs(views: View, shift: int = 0) -> dict[str, np.ndarray]:
    """Stacked views without their spare tracks and ticks, as float32 (x, y) pairs; centred `shift` ticks later."""
    velocity = views.velocity[:, :TRACKS]
    now = BEFORE + SPARE
    moved = np.sign(shift) * velocity[..., now + min(shift, 0) : now + max(shift, 0)].sum(-1) * TICK
    velocity = velocity[..., SPARE + shift : now + shift + AFTER]
    parts = {"velocity": velocity, "place": views.place[:, :TRACKS] + moved}
    parts |= {"traffic": views.traffic, "corners": views.corners}
    return {name: np.ascontiguousarray(part, np.complex64)[..., None].view(np.float32) for name, part in parts.items()}
