"""The frames of a model request: described as plain data, priced in tokens, and rendered only on a cache miss."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar

import cv2
import numpy as np

from accident_lib.errors import RunError
from accident_lib.pictures import from_jpeg, labelled, to_jpeg
from accident_lib.video import WHOLE_FRAME, Box, Size, Video, fit
from accident_lib.workers import in_worker

Item = TypeVar("Item")

TOKEN_SIDE = 32  # pixels: Qwen3-VL merges 2x2 patches of 16
FEWEST_TOKENS, MOST_TOKENS = 64, 16384  # its processor scales a picture into this range
TOKENS_AROUND_A_FRAME = 12  # start and end marks, and a caption
REPEAT_NOISE, REPEAT_PIXELS = 14, 12  # levels, and how many values in a picture may differ by more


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


class Picture(NamedTuple):
    frame: int
    size: Size
    box: Box
    is_labelled: bool
    label_scale: float


@dataclass(frozen=True)
class FrameSpec:
    """Which frames a model is shown, cut to which box and at which size."""

    indices: Sequence[int]
    size: Size
    box: Box = WHOLE_FRAME
    times: Literal["burned", "captions", "none"] = "none"  # how the model learns each frame's time
    label_scale: float = 0.0  # of a burned-in time; 0 grows with the picture
    prompt_first: bool = False

    @property
    def tokens(self) -> int:
        return len(self.indices) * visual_tokens(self.size)

    @property
    def pictures(self) -> list[Picture]:
        return [Picture(index, self.size, self.box, self.times == "burned", self.label_scale) for index in self.indices]

    def record(self) -> dict[str, Any]:
        """Part of the stored format. Fields that format 1 lacked are written only where they are not its way."""
        record = {"indices": list(self.indices), "size": list(self.size), "box": list(self.box), "times": self.times}
        return record | {name: getattr(self, name) for name in ("label_scale", "prompt_first") if getattr(self, name)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "FrameSpec":
        shapes: dict[str, Any] = {"size": tuple(record["size"]), "box": tuple(record["box"])}
        return cls(**record | shapes)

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
        by_frame.setdefault(picture.frame, []).append(picture)
    rendered = {}
    for frame in video.frames(by_frame):
        for picture in by_frame[frame.index]:
            image = frame.rgb(picture.size, picture.box)
            if picture.is_labelled:
                image = labelled(image, time_label(frame.time), picture.label_scale)
            rendered[picture] = to_jpeg(image)
    return rendered


def message_parts(video: Video, frames: FrameSpec, jpegs: list[bytes], prompt: str) -> list[str | bytes]:
    """Text between the images stops llama.cpp merging them."""
    parts: list[str | bytes] = []
    for index, jpeg in zip(frames.indices, jpegs):
        caption = f"{time_label(video.times[index])} " if frames.times == "captions" else ""
        parts += [f"\n{caption}", jpeg]
    return [prompt, *parts] if frames.prompt_first else [*parts, f"\n{prompt}"]


class FrameCache:
    """One clip's rendered frames. Seeking is slow, so a pass also renders what is expected later."""

    def __init__(self, video: Video) -> None:
        self.video = video
        self.expected: set[Picture] = set()
        self.rendered: dict[Picture, bytes] = {}

    def expect(self, frames: Iterable[FrameSpec]) -> None:
        self.expected = {picture for each in frames for picture in each.pictures}

    def peek(self, frames: FrameSpec) -> list[bytes]:
        """The JPEGs, which stay for a request to come."""
        if missing := set(frames.pictures) - self.rendered.keys():
            self.rendered |= in_worker(render, self.video, missing | (self.expected - self.rendered.keys()))
        return [self.rendered[picture] for picture in frames.pictures]

    def jpegs(self, frames: FrameSpec) -> list[bytes]:
        jpegs = self.peek(frames)
        self.rendered = {picture: jpeg for picture, jpeg in self.rendered.items() if picture in self.expected}
        return jpegs


def changes(jpegs: list[bytes]) -> list[bool]:
    """Whether each picture differs from the last one that did. A repeated frame differs only by the encoder's noise."""
    is_new = []
    last = None
    for jpeg in jpegs:
        image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_REDUCED_COLOR_2)
        is_new.append(last is None or int((cv2.absdiff(image, last) > REPEAT_NOISE).sum()) > REPEAT_PIXELS)
        last = image if is_new[-1] else last
    return is_new


def as_sent(video: Video, exchange: dict[str, Any], most: int = 12) -> list[np.ndarray]:
    """Some of the pictures of a traced request, drawn again from its description, with any captions above them."""
    frames = FrameSpec.from_record(exchange["shots"])
    pictures = thin(frames.pictures, most)
    rendered = render(video, set(pictures))
    images = [from_jpeg(rendered[picture]) for picture in pictures]
    if frames.times != "captions":
        return images
    padded = (np.pad(image, ((26, 0), (0, 0), (0, 0))) for image in images)
    return [labelled(image, time_label(video.times[picture.frame])) for image, picture in zip(padded, pictures)]
