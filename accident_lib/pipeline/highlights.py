"""A video to show: the seconds around each event, with its box, type, time and confidence."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np

from accident_lib.clips import Clip
from accident_lib.errors import RunError
from accident_lib.files import replacing
from accident_lib.pictures import boxed, labelled, ringed
from accident_lib.pipeline.events import Event, clock_time
from accident_lib.video import fit_even, write_video

MARGIN = 3.0  # seconds before and after an event
MARK_LEAD = 0.5  # seconds: the mark appears this long before contact
LONGEST_SIDE = 1920


def frames_around(clip: Clip, time: float) -> np.ndarray:
    return np.union1d(np.flatnonzero(abs(clip.times - time) <= MARGIN), [clip.index_at(time)])


def frame_rate(clip: Clip) -> Fraction:
    """Pauses in the recording are left out. The mean undoes stamps that were rounded to milliseconds."""
    gaps = np.diff(clip.times)
    return Fraction(1 / gaps[gaps <= 3 * np.median(gaps)].mean()).limit_denominator(1001)


def drawn(clip: Clip, event: Event, caption: str) -> Iterator[np.ndarray]:
    """An event without a box gets a ring."""
    size = fit_even(clip.size, LONGEST_SIDE)
    for frame in clip.frames(frames_around(clip, event.time).tolist()):
        image = frame.rgb(size)
        if frame.time >= event.time - MARK_LEAD:
            image = boxed(image, event.box) if event.box else ringed(image, event.x, event.y)
        yield labelled(image, f"{clock_time(frame.time)} | {caption}")


def write_highlights(file: Path, clip: Clip, captioned: Sequence[tuple[Event, str]]) -> None:
    """The events follow each other in one H.264 file, which browsers and slides play."""
    if file.suffix.lower() != ".mp4":
        raise RunError(f"{file} must end in .mp4.")
    if file.exists() and file.samefile(clip.file):
        raise RunError(f"{file} is the clip itself, and would be replaced. Choose another name.")
    images = (image for event, caption in captioned for image in drawn(clip, event, caption))
    with replacing(file) as partial:
        write_video(str(partial), images, frame_rate(clip), preset="veryfast", crf="20")
