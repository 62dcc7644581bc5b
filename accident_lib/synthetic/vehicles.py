"""Road users: their size, their shape as flat faces, and where they are. Metres, with x forward and z up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

PAINTS = [(214, 52, 46), (52, 110, 214), (240, 240, 236), (236, 186, 52), (170, 178, 188), (60, 150, 130), (44, 46, 54)]
GLASS, TYRE, HUB = (44, 58, 74), (24, 24, 26), (172, 168, 158)
HEAD_LAMP, TAIL_LAMP = (255, 250, 215), (200, 30, 30)
RIGHT, FRONT, LEFT, BACK = range(4)  # the upright faces of a block
KINDS = {  # length, width, height, tonnes
    "car": (4.4, 1.8, 1.45, 1.4),
    "van": (5.0, 1.95, 1.95, 2.2),
    "truck": (10.0, 2.5, 3.4, 11.0),
    "motorcycle": (2.0, 0.6, 1.55, 0.25),
    "walker": (0.4, 0.5, 1.7, 0.08),
}
MIX = {"car": 0.66, "van": 0.17, "truck": 0.09, "motorcycle": 0.08}


def block(low: Sequence[float], high: Sequence[float]) -> np.ndarray:
    """(6, 4, 3): the right, front, left, back, top and bottom between two (back, front, half width, z) levels."""
    floor, top = (
        [(back, -half, z), (front, -half, z), (front, half, z), (back, half, z)] for back, front, half, z in (low, high)
    )
    walls = [[floor[side], floor[(side + 1) % 4], top[(side + 1) % 4], top[side]] for side in range(4)]
    return np.array([*walls, top, floor[::-1]])


# The body and the cabin, in shares of the length, width and height.
SHAPES = {
    "car": (
        block((-0.5, 0.5, 0.5, 0.17), (-0.49, 0.47, 0.48, 0.6)),
        block((-0.38, 0.23, 0.47, 0.6), (-0.26, 0.07, 0.37, 1)),
    ),
    "van": (
        block((-0.5, 0.5, 0.5, 0.15), (-0.5, 0.48, 0.49, 0.55)),
        block((-0.5, 0.28, 0.48, 0.55), (-0.46, 0.15, 0.42, 1)),
    ),
    "truck": (
        block((-0.5, 0.5, 0.5, 0.14), (-0.5, 0.5, 0.5, 0.5)),
        block((-0.5, 0.5, 0.5, 0.5), (-0.5, 0.47, 0.5, 1)),
    ),
    "motorcycle": (
        block((-0.5, 0.5, 0.2, 0.05), (-0.45, 0.35, 0.35, 0.55)),
        block((-0.25, 0.1, 0.5, 0.55), (-0.08, 0.08, 0.25, 1)),
    ),
}
SHAPES["walker"] = SHAPES["van"]


@dataclass(frozen=True)
class Build:
    kind: str
    length: float
    width: float
    height: float
    mass: float  # tonnes
    seed: int  # of its paint and markings

    @classmethod
    def draw(cls, random: np.random.Generator, kind: str = "") -> "Build":
        """Of that kind, or of one from the usual mix."""
        kind = kind or list(MIX)[np.searchsorted(np.cumsum(list(MIX.values())), random.random() * 0.999)]
        length, width, height, mass = KINDS[kind]
        stretch = random.uniform(0.65, 1.5) if kind == "truck" else random.uniform(0.9, 1.1)
        return cls(kind, length * stretch, width, height, mass * stretch**2, int(random.integers(2**31)))

    @cached_property
    def corners(self) -> np.ndarray:
        """(48, 3): those of the body and the cabin."""
        return np.concatenate(SHAPES[self.kind]).reshape(-1, 3) * (self.length, self.width, self.height)

    @cached_property
    def faces(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(faces, 4, 3) corners in drawing order, (faces, 3) outward normals and (faces, 3) colours."""
        random = np.random.default_rng(self.seed)
        paint = PAINTS[self.seed % len(PAINTS)]
        cabin = 6
        parts: list[tuple[int, float, float, float, float, Sequence[float]]] = []  # face, left, right, low, high
        for side in (RIGHT, LEFT):
            parts += [(side, at, at + 0.15, -0.35, 0.55, TYRE) for at in (0.12, 0.73)]
            parts += [(side, at, at + 0.06, -0.08, 0.28, HUB) for at in (0.165, 0.775)]
            if self.kind != "truck" or self.seed % 2:  # a bus
                parts += [(cabin + side, at, at + 0.42, 0.1, 0.88, GLASS) for at in (0.06, 0.52)]
        for end, lamp in ((FRONT, HEAD_LAMP), (BACK, TAIL_LAMP)):
            parts += [(end, at, at + 0.2, 0.55, 0.85, lamp) for at in (0.05, 0.75)]
            parts += [(end, 0.3, 0.7, 0.15, 0.5, TYRE), (cabin + end, 0.06, 0.94, 0.08, 0.92, GLASS)]
        for face, left, low, wide, high, shade in random.random((random.integers(2, 14), 6)).tolist():
            mark = [min(255, value * (0.5 + shade) + 30 * shade) for value in paint]
            parts.append((int(face * 12), 0.7 * left, 0.7 * left + 0.3 * wide, 0.7 * low, 0.7 * low + 0.3 * high, mark))
        parts += [(face, 0, 1, 0, 1, paint) for face in range(12)]
        parts.sort(key=lambda part: (part[0] >= cabin, part[1:5] != (0, 1, 0, 1)))

        spans = np.array([part[1:5] for part in parts])
        across = spans[:, [0, 1, 1, 0], None]
        up = spans[:, [2, 2, 3, 3], None]
        a, b, c, d = self.corners.reshape(12, 4, 1, 3)[[part[0] for part in parts]].swapaxes(0, 1)
        normals = np.cross(b - a, d - a)[:, 0]
        corners = (a + across * (b - a)) * (1 - up) + (d + across * (c - d)) * up
        return corners, normals / np.linalg.norm(normals, axis=1, keepdims=True), np.array([part[5] for part in parts])


@dataclass(frozen=True)
class Vehicle:
    build: Build
    place: np.ndarray  # (frames,) complex: x + iy on the ground
    heading: np.ndarray  # (frames,) radians, like the next two
    roll: np.ndarray | float = 0.0
    pitch: np.ndarray | float = 0.0

    @cached_property
    def rotation(self) -> np.ndarray:
        """(frames, 3, 3): from the vehicle's axes to the world's, for row vectors."""
        rotation = np.eye(3)
        for angle, (one, other) in ((self.roll, (1, 2)), (self.pitch, (2, 0)), (self.heading, (0, 1))):
            turn = np.tile(np.eye(3), (len(self.place), 1, 1))
            turn[:, one, one] = turn[:, other, other] = np.cos(angle)
            turn[:, one, other] = np.sin(angle)
            turn[:, other, one] = -np.sin(angle)
            rotation = rotation @ turn
        return rotation

    @cached_property
    def origin(self) -> np.ndarray:
        """(frames, 3). It turns about its middle, and is lifted until nothing is below the ground."""
        middle = self.build.height / 2 * self.rotation[:, 2]
        lift = np.maximum(-(self.rotation[:, :, 2] @ self.build.corners.T).min(1), 0)
        return np.column_stack([self.place.real - middle[:, 0], self.place.imag - middle[:, 1], lift])

    def posed(self, points: np.ndarray) -> np.ndarray:
        """(frames, points, 3) in the world, of (points, 3) on the vehicle."""
        return points @ self.rotation + self.origin[:, None]


def clearance(one: Vehicle, others: Sequence[Vehicle]) -> np.ndarray:
    """(others, frames): the widest gap in metres along a side of either outline. Negative where they overlap."""
    apart = np.array([other.place for other in others]) - one.place
    headings = np.array([other.heading for other in others])
    lengths, widths = np.array([(other.build.length, other.build.width) for other in others]).T[..., None] / 2
    cosine = abs(np.cos(headings - one.heading))
    sine = abs(np.sin(headings - one.heading))
    mine = (one.heading, one.build.length / 2, one.build.width / 2)
    theirs = (headings, lengths, widths)
    gaps = []
    for (heading, length, width), (_, other_length, other_width) in ((mine, theirs), (theirs, mine)):
        seen = apart * np.exp(-1j * heading)
        gaps.append(abs(seen.real) - length - other_length * cosine - other_width * sine)
        gaps.append(abs(seen.imag) - width - other_length * sine - other_width * cosine)
    return np.max(gaps, axis=0)
