"""The frames of a model request: described as plain data, priced in tokens, and rendered only on a cache miss."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from accident_lib.errors import RunError
from accident_lib.pictures import from_jpeg, labelled, to_jpeg
from accident_lib.video import WHOLE_FRAME, Box, Size, Video, fit
from accident_lib.workers import in_worker

Item = TypeVar("Item")
Picture = tuple[int, Size, Box, bool]  # frame index, size, crop, whether its time is burned in

TOKEN_SIDE = 32  # pixels: Qwen3-VL merges 2x2 patches of 16
FEWEST_TOKENS, MOST_TOKENS = 64, 16384  # its processor scales a picture into this range
TOKENS_AROUND_A_FRAME = 12  # start and end marks, and a caption


def visual_tokens(size: Size) -> int:
    """What Qwen3-VL spends on one picture.

    >>> visual_tokens((960, 540)), visual_tokens((100, 100))
    (510, 64)
    """
    width, height = (side / TOKEN_SIDE for side in size)
    tokens = round(width) * round(height)
    if tokens > MOST_TOKENS:
        shrink = math.sqrt(width * height / MOST_TOKENS)
        return max(1, math.floor(width / shrink)) * max(1, math.floor(height / shrink))
    if tokens < FEWEST_TOKENS:
        grow = math.sqrt(FEWEST_TOKENS / (width * height))
        return math.ceil(width * grow) * math.ceil(height * grow)
    return tokens


def within_tokens(size: Size, tokens: float) -> Size:
    """The largest size of this shape, and no larger, that costs at most `tokens`; or else the cheapest."""
    longest = min(max(size), round(max(size) * TOKEN_SIDE * math.sqrt(1.5 * max(tokens, 128) / (size[0] * size[1]))))
    sizes = [fit(size, side) for side in range(longest, min(longest, 4 * TOKEN_SIDE) - 1, -8)]
    return next((each for each in sizes if visual_tokens(each) <= tokens), None) or min(sizes, key=visual_tokens)


def thin(items: Sequence[Item], most: int) -> list[Item]:
    """Evenly spaced, with both ends.

    >>> thin(range(7), 4)
    [0, 2, 4, 6]
    """
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, min(most, len(items)))]


def time_label(time: float) -> str:
    return f"t={time:.2f}s"


@dataclass(frozen=True)
class FrameSpec:
    """Which frames a model is shown, cut to which box and at which size."""

    indices: Sequence[int]
    size: Size
    box: Box = WHOLE_FRAME
    times: Literal["burned", "captions", "none"] = "none"  # how the model learns each frame's time

    @property
    def tokens(self) -> int:
        return len(self.indices) * visual_tokens(self.size)

    @property
    def pictures(self) -> list[Picture]:
        return [(index, self.size, self.box, self.times == "burned") for index in self.indices]

    def record(self) -> dict[str, Any]:
        return {"indices": list(self.indices), "size": list(self.size), "box": list(self.box), "times": self.times}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "FrameSpec":
        return cls(record["indices"], tuple(record["size"]), tuple(record["box"]), record["times"])

    def fitted(self, room: int) -> "FrameSpec":
        """Within `room` tokens of context: smaller frames first, so that all moments stay, and then fewer."""
        if self.tokens + TOKENS_AROUND_A_FRAME * len(self.indices) <= room:
            return self
        size = within_tokens(self.size, room / len(self.indices) - TOKENS_AROUND_A_FRAME)
        most = room // (visual_tokens(size) + TOKENS_AROUND_A_FRAME)
        if most < 1:
            raise RunError("The prompt and the reply leave no room for a frame. Raise context_tokens.")
        return replace(self, indices=thin(self.indices, most), size=size)


def render(video: Video, pictures: set[Picture]) -> dict[Picture, bytes]:
    """JPEGs, from one pass over the video."""
    by_frame: dict[int, list[Picture]] = {}
    for picture in pictures:
        by_frame.setdefault(picture[0], []).append(picture)
    rendered = {}
    for frame in video.frames(by_frame):
        for picture in by_frame[frame.index]:
            _, size, box, burned = picture
            image = frame.rgb(size, box)
            rendered[picture] = to_jpeg(labelled(image, time_label(frame.time)) if burned else image)
    return rendered


def message_parts(video: Video, frames: FrameSpec, jpegs: list[bytes], prompt: str) -> list[str | bytes]:
    """Frames first and the question last, for prefix caching. Text between images stops llama.cpp merging them."""
    parts: list[str | bytes] = []
    for index, jpeg in zip(frames.indices, jpegs):
        caption = f"{time_label(video.times[index])} " if frames.times == "captions" else ""
        parts += [f"\n{caption}", jpeg]
    return [*parts, f"\n{prompt}"]


class FrameCache:
    """One clip's rendered frames. A seek costs nearly a whole decode, so a pass also renders what is expected later."""

    def __init__(self, video: Video) -> None:
        self.video = video
        self.expected: set[Picture] = set()
        self.rendered: dict[Picture, bytes] = {}

    def expect(self, frames: Iterable[FrameSpec]) -> None:
        self.expected = {picture for each in frames for picture in each.pictures}

    def jpegs(self, frames: FrameSpec) -> list[bytes]:
        if missing := set(frames.pictures) - self.rendered.keys():
            self.rendered |= in_worker(render, self.video, missing | (self.expected - self.rendered.keys()))
        jpegs = [self.rendered[picture] for picture in frames.pictures]
        self.rendered = {picture: jpeg for picture, jpeg in self.rendered.items() if picture in self.expected}
        return jpegs


def as_sent(video: Video, exchange: dict[str, Any], most: int = 12) -> list[np.ndarray]:
    """Some of the pictures of a traced request, drawn again from its description, with any captions above them."""
    frames = FrameSpec.from_record(exchange["shots"])
    pictures = thin(frames.pictures, most)
    rendered = render(video, set(pictures))
    images = [from_jpeg(rendered[picture]) for picture in pictures]
    if frames.times != "captions":
        return images
    padded = (np.pad(image, ((26, 0), (0, 0), (0, 0))) for image in images)
    return [labelled(image, time_label(video.times[picture[0]])) for image, picture in zip(padded, pictures)]
