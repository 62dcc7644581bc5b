"""The pictures that motion is measured on: small, grey, ten a second, with no repeats and no jumps of exposure."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np

from accident_lib.video import Frame, Size, Video, fit

TICK = 0.1  # seconds between two looks
WORKING_AREA = 640 * 360
LONGEST_REPEAT = 1.05  # seconds. A picture that stays for longer shows a still scene
REPEAT_SHARE = 0.1  # a repeat changes less than this share of what new frames do
DRIFT = 15  # and a codec may add this much
RECENT_GAPS = 12  # between new frames: their mean is the camera's own period
EVENING = 0.8  # how far a time moves towards that period's beat; under 1, so that it cannot drift
CHANGE = 8  # grey levels


class Picture(NamedTuple):
    time: float
    grey: np.ndarray
    half: np.ndarray


def working_size(video: Video) -> Size:
    scale = min(1.5, math.sqrt(WORKING_AREA / (video.width * video.height)))
    return max(32, 2 * round(video.width * scale / 2)), max(32, 2 * round(video.height * scale / 2))


def changing_frames(video: Video) -> Iterator[tuple[Frame, float]]:
    """Frames that differ enough from the last such frame, and by how many grey levels in all, beyond noise."""
    size = fit(video.size, 192)
    kept = None
    kept_time = 0.0
    change = math.inf
    usual_change = 0.0
    for frame in video.frames(deblock=video.width * video.height < 3 * WORKING_AREA):
        thumbnail = frame.grey(size, antialias=False)
        if kept is not None:
            change = cv2.sumElems(cv2.subtract(cv2.absdiff(kept, thumbnail), CHANGE))[0]
            if change <= REPEAT_SHARE * usual_change + DRIFT and frame.time - kept_time < LONGEST_REPEAT:
                continue
            # Slow to move, so that one flash hides nothing, and one repeat that slips through lets in no more.
            usual_change = min(max(change, usual_change / 2), 2 * usual_change + 20 * DRIFT)
        kept = thumbnail
        kept_time = frame.time
        yield frame, change


def without_repeats(video: Video) -> Iterator[Frame]:
    """Padding and stutter repeat a picture. A codec changes it a little, most of all just before a new one."""
    frames = changing_frames(video)
    held, held_change = next(frames)
    for frame, change in frames:
        if frame.time - held.time > 0.7 * TICK or held_change > REPEAT_SHARE * change:
            yield held
        held = frame
        held_change = change
    yield held


def distinct_frames(video: Video) -> Iterator[tuple[float, Frame]]:
    """Each frame that is not a repeat, with its time.

    Footage padded to a higher rate was shot at even intervals, so its times are evened out by up to one frame.
    """
    interval = float(np.median(np.diff(video.times)))
    gaps = deque[float](maxlen=RECENT_GAPS)
    clock = 0.0
    earlier = None
    for frame in without_repeats(video):
        lag = 0.0
        if earlier is not None:
            gaps.append(frame.time - earlier)
            period = fmean(gap for gap in gaps if abs(gap - gaps[-1]) < 1.5 * interval)  # a freeze is no part of it
            lag = EVENING * max(-interval, min(clock + period - frame.time, interval))
        clock = frame.time + lag
        earlier = frame.time
        yield clock, frame


def sparse(image: np.ndarray) -> np.ndarray:
    return image[6::12, 6::12].ravel()


def middle_value(values: np.ndarray) -> float:
    """The median, without np.median's overhead."""
    return float(np.sort(values, axis=None)[values.size // 2])


def looks(video: Video) -> Iterator[tuple[float, np.ndarray]]:
    """About one grey image a tick, with its time."""
    size = working_size(video)
    due = 0.0
    for time, frame in distinct_frames(video):
        if time >= due - TICK / 5:
            due = max(due + TICK, time + TICK / 2)
            yield time, frame.grey(size)


def levelled(images: Iterable[tuple[float, np.ndarray]]) -> Iterator[Picture]:
    """A jump of the exposure is undone, and then let in slowly."""
    gain = 1.0
    earlier = None
    for time, grey in images:
        samples = sparse(grey) + np.float32(8)  # so that black has a ratio
        jump = 1.0 if earlier is None else middle_value(earlier / samples)
        gain = min(max((gain * jump) ** 0.95, 0.5), 2.0)
        earlier = samples
        if abs(gain - 1) > 0.01:
            grey = cv2.convertScaleAbs(grey, alpha=gain)
        yield Picture(time, grey, cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2)))


def pictures(video: Video) -> Iterator[Picture]:
    return levelled(looks(video))


def changed(before: np.ndarray, after: np.ndarray, least: float = CHANGE) -> np.ndarray:
    return cv2.threshold(cv2.absdiff(before, after), least, 255, cv2.THRESH_BINARY)[1]
