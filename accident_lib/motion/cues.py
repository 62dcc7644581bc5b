"""Signs of a collision. Each gives every row of `Tracks` a share from 0 to about 1."""

import numpy as np

from accident_lib.motion.tracks import (
    NEIGHBOUR_REACH,
    NEIGHBOUR_TOLERANCE,
    Tracks,
    bell_matrix,
    embedding,
    moving,
    saturating,
    ticks_in,
)

BRISK = 35.0  # pixels a second, like the next two
SLOW = 15.0
STANDING = 5.0
JOLT_RANGE = (0.03, 0.6)  # less is tracking noise; more would let a few stray points outvote a vehicle
UNLIKE = 0.35  # velocities that differ by this share of their sum are those of two vehicles
SOON = 0.35  # seconds
GROUP_REACH = 20.0  # pixels
HEADINGS = 16
REGION = 32  # pixels
SLACK = 10.0  # pixels by which two points may miss each other and still be vehicles that touch


def turning(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The squared sine of the angle between two velocities: 1 from a right angle on, and damped at low speed."""
    product = after * before.conj()
    sine = np.where(product.real < 0, 1, product.imag**2 / (abs(product) ** 2 + 1e-6))
    return np.nan_to_num(sine * moving(before, BRISK) * moving(after, BRISK))


def surprise(earlier: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The change of velocity, relative to the speed, that the steering and braking so far do not explain."""
    trend = np.nan_to_num(before / earlier, nan=1)
    expected = before * abs(trend).clip(0.6, 1.4) * np.exp(1j * np.angle(trend).clip(-0.4, 0.4))
    miss = np.minimum(abs(after - expected), abs(after - before))
    return np.nan_to_num(miss**2 / (abs(after) ** 2 + abs(before) ** 2 + 40**2))


def vehicle_velocities(tracks: Tracks) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Earlier, just before and just after, averaged over the points that moved as one before; and 0-1 trust in them."""
    earlier = tracks.velocity(-0.7, -0.3)
    before = tracks.steady(-0.3, 0)
    after = tracks.velocity(0, 0.4)
    is_old = np.isfinite(earlier)
    lasts = np.isfinite(after)
    velocities = np.nan_to_num(np.column_stack([earlier, before * lasts, after]))
    columns = np.column_stack([velocities.real, velocities.imag, is_old, lasts])  # one pass sums them all
    sums = tracks.neighbour_sum(columns, embedding(tracks.place, before)).T
    earlier, before, after = sums[:3] + 1j * sums[3:6]
    old, lasting = sums[6:]
    return earlier / old, before / lasting, after / lasting, saturating(lasting - 0.8)  # a point alone earns little


def jolt(tracks: Tracks) -> np.ndarray:
    """Its vehicle changes velocity at once. A turn counts most: perspective and uneven frames only fake a new speed."""
    with np.errstate(divide="ignore", invalid="ignore"):
        earlier, before, after, trust = vehicle_velocities(tracks)
        return trust * np.clip(
            surprise(earlier, before, after) + 3 * turning(before, after) - JOLT_RANGE[0], 0, JOLT_RANGE[1]
        )


def closing(place: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """(points, points) bool: pairs of points on different vehicles that are about to meet."""
    speed = abs(velocity)
    relative = velocity[:, None] - velocity
    pace = abs(relative) + 1e-3
    gap = (place - place[:, None]) * relative.conj()  # along and across the approach, times the pace
    differ = pace > UNLIKE * (speed[:, None] + speed + SLOW)
    soon = (gap.real > 0) & (gap.real < pace * (SOON * pace + SLACK))
    return differ & soon & (abs(gap.imag) < 0.4 * gap.real + SLACK * pace)  # within a cone of about 20 degrees


def approach(tracks: Tracks) -> np.ndarray:
    """It is on course to hit another vehicle. Points that are close and move alike are taken as one, for speed."""
    rows = np.flatnonzero(tracks.on_vehicle > 0.2)
    cells = np.floor(embedding(tracks.place[rows], tracks.motion[rows], GROUP_REACH)).astype(np.int64)
    keys = np.ravel_multi_index((tracks.tick[rows], *cells.T), (tracks.ticks, 256, 256, 8, 8, 8), "wrap")
    _, firsts, group = np.unique(keys, return_index=True, return_inverse=True)
    weight = np.bincount(group, tracks.on_vehicle[rows])

    def mean(values: np.ndarray) -> np.ndarray:
        weighted = values[rows] * tracks.on_vehicle[rows]
        return ((np.bincount(group, weighted.real) + 1j * np.bincount(group, weighted.imag)) / weight).astype(
            np.complex64
        )

    place = mean(tracks.place)
    velocity = mean(tracks.motion)
    threats = np.zeros(len(firsts), np.float32)
    for now in tracks.each_tick(rows[firsts]):
        threats[now] = closing(place[now], velocity[now]) @ weight[now].astype(np.float32)
    shares = np.zeros(len(tracks.tick), np.float32)
    shares[rows] = tracks.on_vehicle[rows] * saturating(threats[group] / 2)
    return shares


def spin(tracks: Tracks) -> np.ndarray:
    """The point itself swings round, whatever its neighbours do."""
    return turning(tracks.velocity(-0.3, 0), tracks.velocity(0, 0.3))


def rest(tracks: Tracks) -> np.ndarray:
    """It came from somewhere and now stands still."""
    return (abs(tracks.velocity(0, 0.3)) < STANDING) * moving(tracks.points["travel"], 15)


def vanishing(tracks: Tracks, seconds: float = 0.6) -> np.ndarray:
    """Nothing like it is found where it was heading."""
    ahead = tracks.place + seconds * tracks.motion
    loosely = 1.5 * NEIGHBOUR_REACH, 1.2 * NEIGHBOUR_TOLERANCE
    here = embedding(tracks.place, tracks.motion, *loosely)
    there = embedding(ahead, tracks.motion, *loosely)
    heirs = tracks.neighbour_sum(tracks.on_vehicle[:, None], here, there, ticks_in(seconds))[:, 0]
    in_view = (ahead.real > 0) & (ahead.real < tracks.size[0]) & (ahead.imag > 0) & (ahead.imag < tracks.size[1])
    in_view &= tracks.tick + ticks_in(seconds) < tracks.ticks
    return np.nan_to_num(tracks.on_vehicle * in_view * np.exp(-2 * heirs) * moving(tracks.motion, SLOW))


def recurring(tracks: Tracks, jolts: np.ndarray) -> np.ndarray:
    """It vanishes or is jolted, as every vehicle is at a pole, a bend or a speed bump. `jolts` is the cue `jolt`."""
    return vanishing(tracks) + 4 * jolts


def off_lane(tracks: Tracks) -> np.ndarray:
    """No other traffic goes its way at this place, over 2 s earlier or later."""
    rows = np.flatnonzero(tracks.on_vehicle)
    # Count the traffic by second, region and heading, and blur that over all but the nearest seconds.
    shape = (tracks.ticks // ticks_in(1) + 1, tracks.size[1] // REGION + 1, tracks.size[0] // REGION + 1, HEADINGS)
    place = tracks.place[rows] / REGION
    heading = np.angle(tracks.motion[rows]) / (2 * np.pi) * HEADINGS
    index = [
        tracks.tick[rows] // ticks_in(1),
        place.imag.astype(int),
        place.real.astype(int),
        heading.round().astype(int),
    ]
    cell = np.ravel_multi_index(index, shape, ("clip", "clip", "clip", "wrap"))
    counts = np.minimum(np.bincount(cell, tracks.on_vehicle[rows], np.prod(shape)), 8).astype(np.float32).reshape(shape)
    others = (abs(np.arange(shape[0]) - np.arange(shape[0])[:, None]) > 2).astype(np.float32)
    for matrix in (others, bell_matrix(shape[1], 0.8), bell_matrix(shape[2], 0.8), bell_matrix(HEADINGS, 0.6, True)):
        counts = np.tensordot(counts, matrix, (0, 0))  # each turn moves the first axis to the end
    usual = np.zeros(len(tracks.tick), np.float32)
    usual[rows] = counts.ravel()[cell]
    return tracks.on_vehicle / (1 + usual / 2)


def clutter(tracks: Tracks) -> np.ndarray:
    """It moves, but with no vehicle: glare, spray, leaves."""
    return moving(tracks.points["velocity"], 12) * (1 - tracks.on_vehicle)
