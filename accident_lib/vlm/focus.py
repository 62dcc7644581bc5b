"""The geometry and bookkeeping of `focus`: crops, their way back to the frame, and what is known of each lead."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from accident_lib.video import Box, Size

EDGE = 0.01  # of a crop: a box this near to its side may be cut off


@dataclass(frozen=True)
class Lead:
    """A place and time that may be the collision: what proposed it, and then what the model said of it."""

    time: float
    box: Box
    probability: float  # that this is the clip's collision
    source: str  # "motion" or "glance"
    earliest: float  # the stretch of time that is worth showing
    latest: float
    types: dict[str, float] = field(default_factory=dict)
    confidence: float = 0.0  # that it is a collision at all
    verdict: float | None = None  # the model's probability that this is a collision, once asked
    seen_time: float | None = None
    seen_types: dict[str, float] = field(default_factory=dict)
    seen_box: Box | None = None
    box_in_crop: Box | None = None  # its first box, as it wrote it
    last_clear_frame: int | None = None  # the last one shown before contact

    @property
    def point(self) -> tuple[float, float]:
        return centre_of(self.box)

    @property
    def is_confirmed(self) -> bool:
        return (self.verdict or 0) >= 0.5

    def but(self, **changes: Any) -> "Lead":
        return replace(self, **changes)

    def candidate(self) -> dict[str, Any]:
        """As evidence for later stages."""
        names = ("time", "box", "probability", "confidence", "types", "source", "verdict")
        return dict(zip("xy", self.point)) | {name: getattr(self, name) for name in names}


def centre_of(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def centred_box(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def crop_around(box: Box, size: Size, margin: float, narrowest: float, aspect: float) -> Box:
    """A crop `margin` times the box, at least `narrowest` of the frame's longer side, and slid inside the frame.

    Its sides are whole pixels, so that a point maps back exactly.

    >>> crop_around((0.0, 0.0, 0.1, 0.1), (1000, 500), 2, 0.3, 1.5)
    (0.0, 0.0, 0.3, 0.4)
    """
    wanted = max(
        margin * (box[2] - box[0]) * size[0], margin * (box[3] - box[1]) * size[1] * aspect, narrowest * max(size)
    )
    ends = []
    for axis, length in enumerate((wanted, wanted / aspect)):
        length = max(1, min(round(length), size[axis]))
        start = min(max(0, round((box[axis] + box[axis + 2]) / 2 * size[axis] - length / 2)), size[axis] - length)
        ends.append((start / size[axis], (start + length) / size[axis]))
    (left, right), (top, bottom) = ends
    return left, top, right, bottom


def enlarged(crop: Box, size: Size, frame_side: float) -> Size:
    """The crop's size if the whole frame's longer side had `frame_side` pixels."""
    scale = frame_side / max(size)
    return max(1, round((crop[2] - crop[0]) * size[0] * scale)), max(1, round((crop[3] - crop[1]) * size[1] * scale))


def to_frame(box: Box, crop: Box) -> Box:
    """From fractions of a crop to fractions of the frame.

    >>> to_frame((0.0, 0.5, 1.0, 1.0), (0.5, 0.0, 1.0, 0.5))
    (0.5, 0.25, 1.0, 0.5)
    """
    width, height = crop[2] - crop[0], crop[3] - crop[1]
    return crop[0] + box[0] * width, crop[1] + box[1] * height, crop[0] + box[2] * width, crop[1] + box[3] * height


def cut_off(box: Box, crop: Box) -> bool:
    """Whether a box, in fractions of the crop, touches a side beyond which the frame goes on."""
    low = any(box[side] <= EDGE and crop[side] > 0 for side in (0, 1))
    return low or any(box[side] >= 1 - EDGE and crop[side] < 1 for side in (2, 3))


def distance_in(crop: Box, first: tuple[float, float], second: tuple[float, float]) -> float:
    """Between two points of the frame, in widths and heights of a crop."""
    return math.hypot((first[0] - second[0]) / (crop[2] - crop[0]), (first[1] - second[1]) / (crop[3] - crop[1]))
