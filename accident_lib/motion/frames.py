"""The pictures that motion is measured on: small, grey, ten a second, with no repeats and no jumps of exposure."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from accident_lib.video import Frame, Size, Video, fit

TICK = 0.1  # seconds between two looks
WORKING_AREA = 640 * 360
LONGEST_REPEAT = 0.3  # seconds. A picture that stays for longer shows a still scene
CHANGE = 8  # grey levels


class Picture(NamedTuple):
    time: float
    grey: np.ndarray
    half: np.ndarray


def working_size(video: Video) -> Size:
    scale = min(1.5, math.sqrt(WORKING_AREA / (video.width * video.height)))
    return max(32, 2 * round(video.width * scale / 2)), max(32, 2 * round(video.height * scale / 2))


def distinct_frames(video: Video) -> Iterator[tuple[float, Frame]]:
    """Each frame that is not a repeat, with its time.

    Footage padded to a higher rate was shot at even intervals, so its times are evened out by up to one frame.
    """
    size, interval = fit(video.size, 192), float(np.median(np.diff(video.times)))
    last, last_time, usual_change, clock, period = None, 0.0, 0.0, 0.0, interval
    for frame in video.frames():
        thumbnail = frame.grey(size, antialias=False)
        if last is not None:
            change, gap = cv2.countNonZero(changed(last, thumbnail)), frame.time - last_time
            if change <= 0.15 * usual_change and gap < LONGEST_REPEAT:
                continue
            usual_change = min(change, 2 * usual_change + 20)
            period += 0.15 * (gap - period)
            clock = frame.time + 0.8 * max(-interval, min(clock + period - frame.time, interval))
        last, last_time = thumbnail, frame.time
        yield clock, frame


def sparse(image: np.ndarray) -> np.ndarray:
    return image[6::12, 6::12].ravel()


def middle_value(values: np.ndarray) -> float:
    """The median, without np.median's overhead."""
    return float(np.sort(values, axis=None)[values.size // 2])


def pictures(video: Video) -> Iterator[Picture]:
    """About one a tick. A jump of the exposure is undone, and then let in slowly."""
    size, due, gain, earlier = working_size(video), 0.0, 1.0, None
    for time, frame in distinct_frames(video):
        if time >= due - TICK / 5:
            due = max(due + TICK, time + TICK / 2)
            grey = frame.grey(size)
            samples = sparse(grey) + np.float32(8)
            jump = 1.0 if earlier is None else middle_value(earlier / samples)
            gain, earlier = min(max((gain * jump) ** 0.95, 0.5), 2.0), samples
            if abs(gain - 1) > 0.01:
                grey = cv2.convertScaleAbs(grey, alpha=gain)
            yield Picture(time, grey, cv2.resize(grey, (size[0] // 2, size[1] // 2)))


def changed(before: np.ndarray, after: np.ndarray, least: float = CHANGE) -> np.ndarray:
    return cv2.threshold(cv2.absdiff(before, after), least, 255, cv2.THRESH_BINARY)[1]
