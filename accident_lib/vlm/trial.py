"""Trying a model before a run: four small requests with known answers.

They show what the server accepts, how the model writes coordinates, what a request costs, and whether it can see.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from accident_lib.pictures import to_jpeg
from accident_lib.video import Box, Size
from accident_lib.vlm import replies, schemas
from accident_lib.vlm.backends import Completion, Part
from accident_lib.vlm.frames import TOKENS_AROUND_A_FRAME, time_label, visual_tokens
from accident_lib.vlm.replies import Axes

SQUARE: Box = (0.72, 0.16, 0.84, 0.37)  # off the centre and off the diagonal, so that every convention reads apart
TOLERANCE = 0.08  # of the picture
FRAMES, FIRST_WITH_SQUARE = 6, 4  # a second apart
UNTRIED_IMAGE = 3000  # tokens: what the first request is taken to cost at most, as nothing is known yet


class Probe(NamedTuple):
    name: str
    size: Size
    shows_square: list[bool]  # for each frame
    prompt: str
    schema: schemas.Schema

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        for number, shows_square in enumerate(self.shows_square):
            image = np.full((*self.size[::-1], 3), 110, np.uint8)
            if shows_square:
                cv2.rectangle(image, *(np.reshape(SQUARE, (2, 2)) * self.size).astype(int).tolist(), (255, 0, 255), -1)
            parts += [f"\n{time_label(number)} " if len(self.shows_square) > 1 else "\n", to_jpeg(image)]
        return [*parts, f"\n{self.prompt}"]


SEEN = schemas.fields(seen=schemas.YES_OR_NO, time=schemas.optional(schemas.number(0, FRAMES - 1)))
WHEN = (
    "Each of these pictures follows its time. Does a magenta square appear in any of them, and when first? "
    'Reply only with JSON: {"seen": "yes" or "no", "time": seconds, or null for no}'
)
PROBES = [
    Probe(
        "point",
        (480, 270),
        [True],
        'Point to the magenta square. Reply only with JSON: {"point": [x, y]}, each from 0 to 1000.',
        schemas.fields(point=schemas.coordinates(2, 1000)),
    ),
    Probe(
        "box",
        (832, 468),
        [True],
        'Box the magenta square. Reply only with JSON: {"bbox_2d": [x1, y1, x2, y2]}, each from 0 to 1000.',
        schemas.fields(bbox_2d=schemas.coordinates(4, 1000)),
    ),
    Probe("time", (384, 224), [number >= FIRST_WITH_SQUARE for number in range(FRAMES)], WHEN, SEEN),
    Probe("nothing", (384, 224), [False] * 3, WHEN, SEEN),
]


def is_trial(prompt: str) -> bool:
    return any(probe.prompt in prompt for probe in PROBES)


@dataclass(frozen=True)
class Trial:
    """What was found. The defaults are what is assumed of a model that has not been tried."""

    passed: dict[str, bool] = field(default_factory=dict)  # by probe
    point_axes: str = "0-1000"
    box_axes: str = "0-1000"
    # The server's count is the text's, plus these for the request, for each image and for each of our visual tokens.
    token_rates: tuple[float, float, float] = (20.0, TOKENS_AROUND_A_FRAME, 1.0)
    thinking_tokens: float = 0.0  # in a reply, beside its text
    seconds: float = 0.0  # for a request

    def prompt_tokens(self, prompt: str, images: int, size: Size) -> float:
        return text_tokens(prompt) + float(np.dot(self.token_rates, [1, images, images * visual_tokens(size)]))

    def in_words(self) -> str:
        words = f"it got {sum(self.passed.values())} of {len(self.passed)} trial questions right"
        axes = [f"{kind} as {axes}" for kind, axes in (("points", self.point_axes), ("boxes", self.box_axes))]
        return words if self.point_axes == self.box_axes == "0-1000" else f"{words}, and writes {' and '.join(axes)}"


def text_tokens(text: str) -> float:
    return len(text.encode()) / 4


def best_axes(text: str, size: Size) -> str | None:
    """The way of reading a reply that puts it on the square, if there is one."""
    centre = (SQUARE[0] + SQUARE[2]) / 2, (SQUARE[1] + SQUARE[3]) / 2
    points = {name: replies.read_point(text, Axes.named(name, size)) for name in replies.AXES}
    misses = {name: math.dist(point, centre) for name, point in points.items() if point}
    best = min(misses, key=misses.__getitem__, default=None)
    return best if best and misses[best] <= TOLERANCE else None


def token_rates(answered: dict[str, Completion]) -> tuple[float, float, float]:
    """Fitted to the server's counts. Services count by the pixel, by the tile or by the image."""
    from scipy.optimize import nnls

    probes = [
        probe for probe in PROBES if probe.name in answered and answered[probe.name]["usage"].get("prompt_tokens")
    ]
    if not probes:
        return Trial.token_rates
    images = np.array([len(probe.shows_square) for probe in probes])
    features = np.column_stack([np.ones(len(probes)), images, images * [visual_tokens(probe.size) for probe in probes]])
    counts = [answered[probe.name]["usage"]["prompt_tokens"] - text_tokens(probe.prompt) for probe in probes]
    each_request, each_image, each_token = nnls(features, counts)[0].tolist()
    return each_request, each_image, each_token


def try_model(ask: Callable[[Probe], tuple[Completion, float] | None]) -> Trial:
    """`ask` gives a probe's reply and the seconds that it took, or None if the server takes too few images for it."""
    timed = {probe.name: found for probe in PROBES if (found := ask(probe))}
    answered = {name: reply for name, (reply, _) in timed.items()}
    texts = {name: reply["text"] for name, reply in answered.items()}
    point_axes, box_axes = (best_axes(texts[probe.name], probe.size) for probe in PROBES[:2])
    passed = {"point": bool(point_axes), "box": bool(box_axes)}
    if "time" in texts:
        saw_it = replies.read_yes(texts["time"], "seen")
        passed["time"] = bool(saw_it) and replies.read_time(texts["time"], FRAMES) == FIRST_WITH_SQUARE
    if "nothing" in texts:
        passed["nothing"] = replies.read_yes(texts["nothing"], "seen") is False
    unseen = [reply["usage"].get("reply_tokens", 0) - 2 * text_tokens(reply["text"]) for reply in answered.values()]
    return Trial(
        passed=passed,
        point_axes=point_axes or box_axes or "0-1000",
        box_axes=box_axes or point_axes or "0-1000",
        token_rates=token_rates(answered),
        thinking_tokens=max(0.0, float(np.mean(unseen))),
        seconds=float(np.median([seconds for _, seconds in timed.values()])),
    )
