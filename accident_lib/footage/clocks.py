"""From the time stamps of a stream's packets to the times of its frames. Stamps may be missing, restart or jump."""

from itertools import islice
from typing import NamedTuple

import av
import numpy as np

from accident_lib.errors import ClipError
from accident_lib.footage.streams import BROADCAST, RAW, packets

REORDERING = 34  # frames: no codec stores one this far from its turn
# Seconds without a frame that mean a jump of the clock. A file with an index may really pause for a while.
BROADCAST_JUMP, JUMP = 10.0, 600.0


class Stamps(NamedTuple):
    """Seconds for each packet as stored; NaN where it has none."""

    shown: np.ndarray
    decoded: np.ndarray
    first_key: int  # the packets before this one cannot be decoded
    cut_short: bool


class Clock(NamedTuple):
    times: np.ndarray  # (frames,) seconds from the first
    origin: float  # the first frame's stamp
    has_pts: bool
    counted: bool
    skipped: float  # seconds that the stamps jumped over
    notes: list[str]


def read_stamps(stream: av.VideoStream, most: int) -> Stamps:
    """It stops once it has more than `most`."""
    rows = []
    cut_short = False
    for packet in islice(packets(stream), most + 1):
        cut_short = packet.is_corrupt
        if not packet.is_discard:
            rows.append((packet.pts, packet.dts, packet.is_keyframe))
    if len(rows) < 2:
        raise ClipError("only one frame")
    shown, decoded, is_key = np.array(rows, float).T
    tick = float(stream.time_base)
    return Stamps(shown * tick, decoded * tick, int(is_key.argmax()), cut_short)


def evenly_spaced(count: int, rate: float) -> np.ndarray:
    if not rate:
        raise ClipError("it holds no frame rate: give the camera's, as in frame_rate=12")
    return np.round(np.arange(count) / rate, 6)


def duration_of(times: np.ndarray) -> float:
    if len(times) < 2:
        raise ClipError("only one frame")
    return round(float(times[-1] + np.median(np.diff(times))), 6)


def mended(stamps: np.ndarray, jump: float) -> tuple[np.ndarray, int]:
    """Rising times from 0, and the number of breaks. Missing stamps are filled in, and a break lasts one usual step.

    >>> mended(np.array([5, np.nan, 7, 0, 1, 900, 901]), jump=10)
    (array([0., 1., 2., 3., 4., 5., 6.]), 2)
    """
    known = np.flatnonzero(np.isfinite(stamps))
    gaps = np.diff(stamps[known])
    frames = np.diff(known)
    usual = np.quantile((gaps / frames)[gaps > 0], 0.5, method="lower")
    broken = (gaps <= 0) | (gaps > usual * frames + jump)
    steps = np.full(len(stamps) - 1, usual)
    steps[known[0] : known[-1]] = np.repeat(np.where(broken, usual, gaps / frames), frames)
    return np.round(np.append(0, steps.cumsum()), 6), int(broken.sum())


def is_sound(stamps: np.ndarray, decoded: np.ndarray, jump: float) -> bool:
    """Whether every frame can be told by its stamp."""
    if np.isnan(stamps).any() or (stamps[REORDERING:] < stamps[:-REORDERING]).any():
        return False
    gaps = np.diff(np.sort(stamps))
    usual = np.quantile(gaps, 0.5, method="lower")
    return gaps.max() <= usual + jump and not (np.diff(decoded) < -1.5 * usual).any()


def clock_of(stamps: Stamps, first: av.VideoFrame, container: str, rate: float) -> Clock:
    """`first` is the first frame that decodes. `rate` serves if there are no stamps, and is 0 if it is not known."""
    has_pts = first.pts is not None and container != "avi"
    own = stamps.shown if has_pts else stamps.decoded
    jump = BROADCAST_JUMP if container in BROADCAST else JUMP
    if container in RAW or len(np.unique(own[np.isfinite(own)])) < 2:
        return Clock(evenly_spaced(len(own) - stamps.first_key, rate), 0.0, False, True, 0.0, [])
    if is_sound(own, stamps.decoded, jump):
        times = np.unique(own)
        origin = float((first.pts or 0) * float(first.time_base or 0) if has_pts else times[0])
        return Clock(np.round(times[times >= origin] - origin, 6), origin, has_pts, False, 0.0, [])
    # Decoding times rise even where frames are stored out of turn.
    rising = stamps.decoded if (np.diff(stamps.decoded[np.isfinite(stamps.decoded)]) > 0).any() else own
    times, breaks = mended(rising, jump)
    times = np.round(times[stamps.first_key :] - times[stamps.first_key], 6)
    note = f"its clock breaks {breaks} time{'s' * (breaks > 1)}, so times count on from the frame before"
    return Clock(times, 0.0, False, True, max(float(np.nanmax(own) - times[-1]), 0), [note] * (breaks > 0))
