"""Points that follow whatever moves in front of a fixed camera.

Places are complex numbers, x + iy, in pixels of a working picture with about the area of 640x360.
Velocities are in those pixels a second, with the camera's own motion taken out.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise

import cv2
import numpy as np

from accident_lib.motion.frames import CHANGE, TICK, Picture, changed, middle_value, sparse

NOISE_MARGIN = 5  # a change must also be this many times the picture's median change
SPACING = 6  # pixels between points
PATCH = 8  # pixels. OpenCV's Lucas-Kanade is fastest at multiples of 8
GOOD_MATCH, FAIR_MATCH = 0.8, 0.55  # correlation of two patches
STILL = 4.0  # pixels a second
PATIENCE = 1.5  # seconds for which a point that has stopped is kept
MIN_LANDMARKS = 12
MEMORY = 15  # pictures: how far back the background is remembered

NOWHERE = np.zeros(0, np.complex64)
POINT = np.dtype(
    [
        ("track", np.int64),
        ("place", np.complex64),
        ("velocity", np.complex64),
        ("travel", np.complex64),  # since it was first seen
        ("age", np.float32),  # seconds
        ("idle", np.float32),  # seconds since it last moved
    ]
)


def as_pairs(places: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(places, np.complex64).view(np.float32).reshape(-1, 2)


def look_up(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The pixels at some places, or the nearest inside the image."""
    rows = np.minimum(np.maximum(places.imag, 0), image.shape[0] - 1).astype(np.intp)
    return image[rows, np.minimum(np.maximum(places.real, 0), image.shape[1] - 1).astype(np.intp)]


def cell_of(places: np.ndarray, side: int) -> np.ndarray:
    """A number for each square of a grid."""
    return (places.real / side).astype(np.intp) * 4096 + (places.imag / side).astype(np.intp)


def patches(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(places, 64), centred and of length 1, so that a dot product is a correlation."""
    shape = (image.shape[0] - PATCH + 1, image.shape[1] - PATCH + 1, PATCH, PATCH)
    windows = np.ndarray(shape, np.uint8, image, strides=2 * image.strides)  # sliding_window_view, less its overhead
    values = look_up(windows, places - 3 - 3j).reshape(-1, PATCH**2).astype(np.float32)
    values -= (values @ np.full(PATCH**2, PATCH**-2, np.float32))[:, None]
    return values / np.sqrt(np.vecdot(values, values) + PATCH**2)[:, None]


def lucas_kanade(
    before: np.ndarray, after: np.ndarray, places: np.ndarray, guesses: np.ndarray, levels: int
) -> np.ndarray:
    found, _, _ = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        as_pairs(places),
        as_pairs(guesses).copy(),
        winSize=(PATCH, PATCH),
        maxLevel=levels,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW | cv2.OPTFLOW_LK_GET_MIN_EIGENVALS,
    )
    return found.view(np.complex64).ravel()


def corners(image: np.ndarray, contrast: int, mask: np.ndarray | None = None) -> np.ndarray:
    found = cv2.FastFeatureDetector_create(contrast).detect(image, mask)
    return cv2.KeyPoint_convert(found).view(np.complex64).ravel() if found else NOWHERE


def landmarks_in(picture: Picture) -> np.ndarray:
    """Corners spread over the half-size picture, most of which belong to the background."""
    found = corners(picture.half, 20)
    return found[np.unique(cell_of(found, 32), return_index=True)[1]]


def camera_motion(before: Picture, after: Picture, landmarks: np.ndarray) -> tuple[complex, complex] | None:
    """(a, b) such that the background moves from z to az + b. None at a cut: none fits, and most has changed."""
    if len(landmarks) < MIN_LANDMARKS:
        return 1, 0
    found = lucas_kanade(before.half, after.half, landmarks, landmarks, 2)
    if np.count_nonzero(abs(found - landmarks) < 0.1) > len(landmarks) / 2:
        return 1, 0
    matrix, agree = cv2.estimateAffinePartial2D(as_pairs(landmarks), as_pairs(found), ransacReprojThreshold=0.7)
    if matrix is not None and agree.sum() >= max(MIN_LANDMARKS, 0.3 * len(landmarks)):
        return complex(*matrix[:, 0]), 2 * complex(*matrix[:, 2])
    return None if changed(before.half, after.half).mean() > 255 / 2 else (1, 0)  # or the landmarks were raindrops


def moving_area(before: Picture, after: Picture, zoom: complex, shift: complex) -> np.ndarray:
    """A half-size mask."""
    steadied = after.half
    if shift:
        matrix = np.array([[zoom.real, -zoom.imag, shift.real / 2], [zoom.imag, zoom.real, shift.imag / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        steadied = cv2.warpAffine(after.half, matrix, after.half.shape[::-1], None, flags, cv2.BORDER_REPLICATE)
    noise = middle_value(cv2.absdiff(sparse(before.half), sparse(steadied)))
    return cv2.dilate(changed(before.half, steadied, max(CHANGE, NOISE_MARGIN * noise)), None)


def seeds_in(picture: Picture, mask: np.ndarray, fine: bool) -> np.ndarray:
    """Corners under a half-size mask. Coarse ones suit near, blurred vehicles; `fine` ones, distant vehicles."""
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return NOWHERE
    zoom, image = (2, picture.grey) if fine else (1, picture.half)
    left, top = max(left - 3, 0), max(top - 3, 0)
    image = image[zoom * top : zoom * (top + height + 6), zoom * left : zoom * (left + width + 6)]
    mask = cv2.resize(
        mask[top : top + height + 6, left : left + width + 6], image.shape[::-1], interpolation=cv2.INTER_NEAREST
    )
    # The search is several times quicker where the picture is blank.
    blanked = image & cv2.dilate(mask, np.ones((7, 7), np.uint8))
    return 2 * (corners(blanked, CHANGE, mask) / zoom + complex(left, top))


def joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    """np.concatenate for POINTs, without its slow comparison of their fields."""
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), POINT)


def with_new_points(points: np.ndarray, places: np.ndarray, first_track: int, most: int) -> np.ndarray:
    """Start tracks where there are none. Crowds are thinned first, so a near truck leaves room for a distant car."""
    _, firsts = np.unique(cell_of(np.concatenate([points["place"], places]), SPACING), return_index=True)
    places = places[firsts[firsts >= len(points)] - len(points)]
    new = np.zeros(len(places), POINT)
    new["track"] = first_track + np.arange(len(new))
    new["place"] = places
    points = joined([points, new])
    if len(points) > most:
        _, cells, counts = np.unique(cell_of(points["place"], 48), return_inverse=True, return_counts=True)
        lot = 0.2 + points["track"] * 0.618034 % 1  # a track keeps its lot, so the same ones stay
        proven = np.where(abs(points["travel"]) > SPACING, 4, 1 + (points["age"] > 0))
        points = points[np.sort(np.argpartition(counts[cells] * lot / proven, most)[:most])]
    fresh = points["age"] == 0
    old = points[points["age"] > 0]
    if len(old) and fresh.any():  # a neighbour's velocity is the best first guess
        distances = abs(points["place"][fresh, None] - old["place"])
        points["velocity"][fresh] = old["velocity"][distances.argmin(1)] * (distances.min(1) < 20)
    return points


def follow(
    before: np.ndarray, after: np.ndarray, places: np.ndarray, resting: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Where points went, or NaN. Each is sought at its expected step from `resting` and, failing that, widely."""
    wanted = patches(before, places)
    found = lucas_kanade(before, after, places, resting + steps, 0)
    match = np.vecdot(wanted, patches(after, found))
    if len(poor := np.flatnonzero(match < GOOD_MATCH)):
        again = lucas_kanade(before, after, places[poor], (resting + steps / 2)[poor], 3)
        rematch = np.vecdot(wanted[poor], patches(after, again))
        found[poor] = np.where(rematch > match[poor], again, found[poor])
        match[poor] = np.maximum(rematch, match[poor])
    height, width = after.shape
    inside = (abs(found.real - width / 2) < width / 2 - 3) & (abs(found.imag - height / 2) < height / 2 - 3)
    really_moved = (abs(found - resting) < 1.5) | (match > np.vecdot(wanted, patches(after, resting)))
    return np.where(inside & really_moved & (match > FAIR_MATCH), found, np.nan)


def stuck_on_background(
    past: np.ndarray, now: np.ndarray, places: np.ndarray, steps: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    """Which points broke their stride where the picture looks as it used to: a pole or a border has caught them."""
    broke = np.flatnonzero((abs(steps - expected) > 0.35 * abs(expected)) & (np.maximum(abs(expected), abs(steps)) > 1))
    return broke[np.vecdot(patches(past, places[broke]), patches(now, places[broke])) > FAIR_MATCH]


def advanced(points: np.ndarray, past: Picture, before: Picture, after: Picture, resting: np.ndarray) -> np.ndarray:
    """The points that are still worth following. `resting` is where the camera's motion alone would put them."""
    seconds = after.time - before.time
    expected = points["velocity"] * seconds
    found = follow(before.grey, after.grey, points["place"], resting, expected)
    found[stuck_on_background(past.grey, after.grey, found, found - resting, expected)] = np.nan
    points["place"] = found
    points["velocity"] = (found - resting) * (1 / seconds)
    points["travel"] += found - resting
    points["age"] += seconds
    points["idle"] = (points["idle"] + seconds) * (abs(points["velocity"]) < STILL)
    went_somewhere = abs(points["travel"]) > SPACING * np.minimum(points["age"], 1)
    return points[went_somewhere & (points["idle"] < PATIENCE)]


def track_points(pictures: Iterable[Picture], most: int) -> Iterator[np.ndarray]:
    """For each tick from time 0, up to `most` POINTs."""
    points = np.zeros(0, POINT)
    next_track = 0
    tick = 0
    moved_earlier = None
    landmarks = NOWHERE
    recent = deque[Picture](maxlen=MEMORY)
    for step, (before, after) in enumerate(pairwise(pictures)):
        recent.append(before)
        if step % MEMORY == 0 or moved_earlier is None:
            landmarks = landmarks_in(before)
        if camera := camera_motion(before, after, landmarks):
            # Background that a vehicle covers or uncovers changes once; the vehicle itself, twice running.
            moved = moving_area(before, after, *camera)
            seeds = seeds_in(before, moved if moved_earlier is None else moved & moved_earlier, fine=step % 2 == 0)
            points = with_new_points(points, seeds, next_track, most)
            next_track += len(seeds)
            moved_earlier = moved
            if len(points):
                points = advanced(points, recent[0], before, after, camera[0] * points["place"] + camera[1])
        else:
            points = points[:0]
            moved_earlier = None
        while (tick + 0.5) * TICK <= after.time:
            seen = points.copy()
            seen["place"] += seen["velocity"] * (tick * TICK - after.time)
            yield seen
            tick += 1
