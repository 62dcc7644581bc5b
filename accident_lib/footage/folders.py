"""A folder of numbered images as a clip."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import av
import cv2

NUMBERED_IMAGE = re.compile(r"(?!\.)(.*?)(\d+)(\D*\.(?:jpe?g|png|bmp|tiff?|webp))", re.IGNORECASE)
LEAST_FRAMES = 5  # fewer are stills


def numbered(names: Iterable[str]) -> list[str]:
    """The longest series of image names that differ only in their last number, in its order.

    >>> numbered(["logo.png", "f10.jpg", "f9.jpg", "f8.jpg", "f11.jpg", "f12.jpg"])
    ['f8.jpg', 'f9.jpg', 'f10.jpg', 'f11.jpg', 'f12.jpg']
    """
    series = defaultdict(list)
    for name in sorted(names):
        if match := NUMBERED_IMAGE.fullmatch(name):
            series[match[1], match[3]].append((int(match[2]), name))
    longest = max(series.values(), key=len, default=[])
    return [name for _, name in sorted(longest)] if len(longest) >= LEAST_FRAMES else []


def frame_files(folder: Path) -> list[Path]:
    """Empty unless it is a folder of numbered frames."""
    return [folder / name for name in numbered(file.name for file in folder.iterdir())] if folder.is_dir() else []


def read_frame(file: Path) -> av.VideoFrame | None:
    """None if it is damaged."""
    image = cv2.imread(str(file), cv2.IMREAD_COLOR)
    return None if image is None else av.VideoFrame.from_ndarray(image, format="bgr24")
