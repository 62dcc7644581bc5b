"""Drawn, labelled traffic clips: for the demo, and for footage that real data lacks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from accident_lib import TYPES
from accident_lib.errors import unknown
from accident_lib.files import replacing, write_text
from accident_lib.synthetic.render import FACES, Camera, draw_car, draw_road, posed
from accident_lib.synthetic.traffic import Car, bent, crashing_cars, with_traffic
from accident_lib.tables import BOX_COLUMNS
from accident_lib.video import Size, write_video

PAINTS = [(214, 52, 46), (52, 110, 214), (240, 240, 236), (236, 186, 52), (170, 178, 188), (60, 150, 130), (74, 78, 92)]


@dataclass(frozen=True)
class Scene:
    """The seed picks the viewpoint, the speeds and the ordinary traffic, which also turns and brakes for lights."""

    type: str | None = "t-bone"  # None: no crash
    seed: int = 0
    highway: bool = False  # or else a junction
    distance: float = 32.0  # metres from the camera to the crash. At 100 a car spans under 5% of the width
    bend: float = 0.0  # a highway's curvature, per metre
    traffic: float = 0.8  # ordinary cars a second
    impact: float = 3.0  # seconds
    duration: float = 7.0
    fps: int = 15
    size: Size = (640, 360)

    def __post_init__(self) -> None:
        if self.type is not None and self.type not in TYPES:
            raise unknown("type", self.type, TYPES)

    @cached_property
    def camera(self) -> Camera:
        random = np.random.default_rng([self.seed, 0])
        off_road = random.uniform(0.15, 0.5) if self.highway else random.uniform(0.5, 1.1)
        bearing = np.exp(1j * (off_road * random.choice([-1, 1]) + np.pi * random.integers(2)))
        scene = self._crash_place
        foot, aim = scene + self.distance * bearing, scene + complex(*random.uniform(-0.13, 0.13, 2)) * self.distance
        height = self.distance * random.uniform(0.36, 0.5)
        return Camera((foot.real, foot.imag, height), (aim.real, aim.imag, 0.0), 0.95, self.size)

    @cached_property
    def cars(self) -> list[Car]:
        """The crashing ones first."""
        times = np.arange(round(self.duration * self.fps)) / self.fps
        count, random = round(self.traffic * (self.duration + 6)), np.random.default_rng([self.seed, 1])
        cars = with_traffic(self._crashing(times - self.impact), times, not self.highway, count, random)
        return [bent(car, self.bend) for car in cars]

    @property
    def _at_impact(self) -> list[Car]:
        return [bent(car, self.bend) for car in self._crashing(np.zeros(1))]

    @property
    def _crash_place(self) -> complex:
        return complex(np.mean([car.place[0] for car in self._at_impact] or [0]))

    def _crashing(self, times: np.ndarray) -> list[Car]:
        return crashing_cars(times, self.type, self.highway, np.random.default_rng([self.seed, 2])) if self.type else []

    def images(self) -> Iterator[np.ndarray]:
        road = draw_road(self.camera, not self.highway, self.bend, np.random.default_rng([self.seed, 3]))
        foot = complex(*self.camera.position[:2])
        for frame in range(round(self.duration * self.fps)):
            image = road.copy()
            for number, car in sorted(enumerate(self.cars), key=lambda each: -abs(each[1].place[frame] - foot)):
                paint = PAINTS[(number + self.seed) % len(PAINTS)]
                draw_car(image, self.camera, car.place[frame], car.heading[frame], paint)
            yield image

    def write(self, file: Path) -> None:
        with replacing(file) as partial:  # one thread, as the encoder's output depends on their number
            write_video(str(partial), self.images(), self.fps, crf="20", preset="veryfast", threads="1")

    def label(self) -> dict[str, Any]:
        """Of a scene with a crash: its row in a labelled dataset's table."""
        corners = np.concatenate([posed(FACES, car.place[0], car.heading[0]) for car in self._at_impact])
        points = (self.camera.pixels(corners).reshape(-1, 2) / self.size).clip(0, 1)
        box = np.array([points.min(0), points.max(0)])
        return {
            "type": self.type,
            "accident_time": self.impact,
            **dict(zip(["center_x", "center_y", *BOX_COLUMNS], np.append(box.mean(0), box).round(4).tolist())),
            "scene_layout": "highway" if self.highway else "signalized_intersection",
            "weather": "normal",
            "day_time": "day",
            "quality": "Good",
            "no_frames": round(self.duration * self.fps),
            "duration": self.duration,
            "height": self.size[1],
            "width": self.size[0],
        }


def draw_dataset(folder: Path, scenes: Mapping[str, Scene]) -> None:
    """Write crashes in the labelled dataset's layout. The table goes last: if it is there, so are the clips."""
    rows = []
    for name, scene in scenes.items():
        path = f"real_videos/{name}.mp4"
        scene.write(folder / path)
        rows.append({"path": path, **scene.label()})
    write_text(folder / "metadata-real.csv", pd.DataFrame(rows).to_csv(index=False, lineterminator="\n"))


def draw_demo(folder: Path) -> None:
    """One collision of each type."""
    scenes = [
        Scene("head-on", seed=1, impact=2.4, duration=6.0),
        Scene("rear-end", seed=2, impact=4.2, duration=7.0),
        Scene("sideswipe", seed=3, impact=2.0, duration=7.0, highway=True, distance=40.0),
        Scene("single", seed=4, impact=4.8, duration=8.0, highway=True, distance=40.0, bend=0.006),
        Scene("t-bone", seed=7, impact=3.6, duration=6.0),
    ]
    draw_dataset(folder, {str(scene.type): scene for scene in scenes})
