"""Altered copies of a video, for asking what a method depends on. Each change maps RGB images to RGB images."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from accident_lib.files import replacing
from accident_lib.pictures import labelled
from accident_lib.video import Size, Video, fit_even, write_video

Images = Iterable[np.ndarray]


def resampled(video: Video, fps: float, start: float = 0.0, size: Size | None = None) -> Iterator[np.ndarray]:
    """The frames on show `fps` times a second. A negative start holds the first frame."""
    shown = np.maximum(np.searchsorted(video.times, np.arange(start, video.duration, 1 / fps) + 1e-4) - 1, 0)
    size = size or fit_even(video.size)
    for frame in video.frames(shown.tolist()):
        yield from [frame.rgb(size)] * int((shown == frame.index).sum())


def padded(images: Images, fps: float, padded_fps: float) -> Iterator[np.ndarray]:
    """Each image is repeated to fill a higher rate."""
    for index, image in enumerate(images):
        yield from [image] * (int((index + 1) * padded_fps / fps) - int(index * padded_fps / fps))


def in_quarter(images: Images, others: Sequence[Sequence[np.ndarray]], quarter: int) -> Iterator[np.ndarray]:
    """In one quarter, 0-3 in reading order, of a picture twice as wide. Three `others` loop in the rest."""
    for image, *tiles in zip(images, *map(cycle, others)):
        tiles.insert(quarter, image)
        yield np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])


def mirrored(images: Images) -> Iterator[np.ndarray]:
    return (cv2.flip(image, 1) for image in images)


def shaken(images: Images, share: float = 0.005) -> Iterator[np.ndarray]:
    """Each frame is shifted by about `share` of the width, and rolled a little."""
    random = np.random.default_rng(1)
    for image in images:
        height, width = image.shape[:2]
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), random.normal(0, 30 * share), 1)
        matrix[:, 2] += random.normal(0, share * width, 2)
        yield cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def flickering(images: Images, every: int = 25) -> Iterator[np.ndarray]:
    """The exposure jumps by two fifths `every` so many frames."""
    return (cv2.convertScaleAbs(image, alpha=(0.8, 1.12)[index // every % 2]) for index, image in enumerate(images))


def rainy(images: Images, streaks: int = 150) -> Iterator[np.ndarray]:
    random = np.random.default_rng(2)
    for image in images:
        starts = random.random((streaks, 1, 2)) * image.shape[1::-1]
        lines = starts + np.array([[0, 0], [0.008, 0.04]]) * image.shape[0]
        wet = cv2.polylines(image.copy(), lines.astype(np.int32), False, (225, 225, 230), 1, cv2.LINE_AA)
        yield cv2.addWeighted(image, 0.4, wet, 0.6, 0)


def clocked(images: Images) -> Iterator[np.ndarray]:
    """With burned-in digits that change at every frame."""
    return (labelled(image, f"CAM 4  17:42:{index / 15:06.3f}") for index, image in enumerate(images))


def save_copy(file: Path, images: Images, fps: int, crf: int = 20) -> None:
    with replacing(file) as partial:
        write_video(str(partial), images, fps, crf=str(crf), preset="veryfast", threads="1")
