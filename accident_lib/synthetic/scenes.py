"""Simulated, labelled traffic clips: for training the judge, for the demo and for the tests."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from accident_lib import TYPES
from accident_lib.errors import unknown
from accident_lib.files import replacing, write_text
from accident_lib.synthetic import effects
from accident_lib.synthetic.crashes import crash, near_miss
from accident_lib.synthetic.effects import Conditions
from accident_lib.synthetic.render import Camera, Light, draw_road, paint, vehicle_polygons
from accident_lib.synthetic.traffic import Road, bystander, ordinary_vehicle, with_traffic
from accident_lib.synthetic.vehicles import Build, Vehicle
from accident_lib.tables import BOX_COLUMNS
from accident_lib.video import Size, write_video


@dataclass(frozen=True)
class Scene:
    """The seed picks the viewpoint, the story of the crash and the ordinary traffic, which also turns and brakes."""

    type: str | None = "t-bone"  # None: no crash
    seed: int = 0
    highway: bool = False  # or else a junction
    distance: float = 32.0  # metres from the camera to the crash. At 100 a car spans under 5% of the width
    bend: float = 0.0  # a highway's curvature, per metre
    traffic: float = 0.8  # ordinary vehicles a second
    impact: float = 3.0  # seconds
    duration: float = 7.0
    fps: int = 15
    size: Size = (640, 360)
    varied: bool = False  # any vehicles, road, lens, weather and quality, and near misses; else cars on a clear day
    grey: bool = False

    def __post_init__(self) -> None:
        if self.type is not None and self.type not in TYPES:
            raise unknown("type", self.type, TYPES)

    def _random(self, purpose: int) -> np.random.Generator:
        """A stream for each purpose, so that changing one thing leaves the rest of the scene alone."""
        return np.random.default_rng([self.seed, purpose])

    @cached_property
    def conditions(self) -> Conditions:
        return Conditions.draw(self._random(4), self.grey) if self.varied else Conditions(Light(grey=self.grey))

    @cached_property
    def road(self) -> Road:
        if not self.varied:
            return Road(not self.highway, 2, self.bend, 22.0 if self.highway else 12.0)
        random = self._random(5)
        pace = random.uniform(9, 30) if self.highway else random.uniform(8, 18)
        return Road(not self.highway, int(random.integers(1, 5 if self.highway else 4)), self.bend, pace)

    @cached_property
    def times(self) -> np.ndarray:
        """When each frame is really taken."""
        stamps = np.arange(round(self.duration * self.fps)) / self.fps
        random = self._random(6)
        jitter = self.conditions.jitter * random.uniform(-1.7, 1.7, len(stamps))
        lost = np.cumsum((random.random(len(stamps)) < self.conditions.skips) * random.uniform(0.03, 0.12))
        return stamps + jitter + lost - np.interp(self.impact, stamps, lost)

    @cached_property
    def camera(self) -> Camera:
        random = self._random(0)
        off_road = random.uniform(0.15, 0.5) if self.highway else random.uniform(0.5, 1.1)
        slope = random.uniform(0.36, 0.5)
        zoom = 0.95
        spot = random.uniform(-0.12, 0.12, 2)  # where the crash is, from the middle, as a share of the picture
        if self.varied:
            off_road = (
                abs(random.normal(0.1, 0.35)) if self.highway and random.random() < 0.75 else random.uniform(0, 1.6)
            )
            slope = np.exp(random.normal(-1.05, 0.5))
            zoom = np.exp(random.uniform(-0.5, 0.7))
            spot = random.triangular((-0.48, -0.46), (0, -0.08), (0.48, 0.42))
        bearing = np.exp(1j * (off_road * random.choice([-1, 1]) + np.pi * random.integers(2)))
        away = self.distance * zoom / 0.95 / np.hypot(1, slope) * 1.09  # a longer lens stands further off
        foot = self._centre + away * bearing
        height = max(away * slope, 4.0)
        tilt = np.arctan2(height, away) - np.arctan(spot[1] * self.size[1] / self.size[0] / zoom)
        ahead = foot - bearing * np.exp(1j * np.arctan(spot[0] / zoom)) * np.cos(tilt)
        return Camera((foot.real, foot.imag, height), (ahead.real, ahead.imag, height - np.sin(tilt)), zoom, self.size)

    @cached_property
    def vehicles(self) -> list[Vehicle]:
        """The crashing ones first."""
        random = self._random(1)
        leading = self._crash(self.times - self.impact)[0]
        if self.varied and not self.type:
            leading = near_miss(self.times - self.impact, self.road, random)
        count = round(self.traffic * (self.duration + 6))
        reach = self.distance * (1.0 if self.highway else 0.3)
        builds = [Build.draw(random, "" if self.varied else "car") for _ in range(2 * count)]
        offered = [ordinary_vehicle(self.times, self.road, build, reach, random) for build in builds]
        vehicles = with_traffic(leading, offered, count)
        if self.varied and not self.highway:
            vehicles = with_traffic(
                vehicles, [bystander(self.times, self.road, random) for _ in range(self.seed % 5)], 4
            )
        return [self.road.bent(vehicle) for vehicle in vehicles]

    def _crash(self, times: np.ndarray) -> tuple[list[Vehicle], int]:
        return crash(times, self.type, self.road, self.varied, self._random(2)) if self.type else ([], 0)

    @cached_property
    def _at_impact(self) -> list[Vehicle]:
        """Those in the first contact, then and a tenth of a second later."""
        vehicles, involved = self._crash(np.array([0, 0.1]))
        return [self.road.bent(vehicle) for vehicle in vehicles[:involved]]

    @property
    def _centre(self) -> complex:
        return complex(np.mean([vehicle.place[0] for vehicle in self._at_impact] or [0]))

    def _thrown(self, count: int, share: float, random: np.random.Generator) -> np.ndarray:
        """Pieces that leave the crash with a `share` of its velocity."""
        velocity = complex(np.mean([10 * np.diff(vehicle.place)[0] for vehicle in self._at_impact] or [0]))
        return effects.thrown(self.times - self.impact, self._centre, share * velocity, count * bool(self.type), random)

    def _glows(self, random: np.random.Generator) -> np.ndarray:
        """(frames, blobs, 5): dust from the crash, and lamps."""
        since = np.maximum(self.times - self.impact, 0)[:, None]
        level = self.conditions.dust * np.minimum(4 * since, 1) * np.exp(-since / 1.5) / 2
        glows = [effects.blobs(self.camera, self._thrown(4, 0.6, random), 0.8 + 1.5 * since**0.5, level, 0.7)]
        if self.conditions.glare:
            lit = [vehicle for vehicle in self.vehicles if vehicle.build.kind != "walker"]
            glows += [effects.lamp_glows(vehicle, self.camera, self.conditions) for vehicle in lit]
        return np.concatenate(glows, 1)

    def images(self) -> Iterator[np.ndarray]:
        """(height, width, 3) RGB, or (height, width) if `grey`."""
        random = self._random(3)
        camera = self.camera
        conditions = self.conditions
        road = draw_road(camera, self.road, conditions.light, conditions.roughness, random)
        hidden, obstacles = effects.foreground(camera, conditions, random)
        obstacles = cv2.merge([obstacles] * road.shape[2])
        drawn = [vehicle_polygons(vehicle, camera, conditions.light) for vehicle in self.vehicles]
        distances = abs(np.array([vehicle.place for vehicle in self.vehicles]) - complex(*camera.position[:2]))
        debris = effects.debris_polygons(self._thrown(conditions.debris, 1, random), camera, conditions.light, random)
        for frame, glows in enumerate(self._glows(random)):
            image = road.copy()
            far_first = [drawn[number][frame] for number in np.argsort(-distances[:, frame])] if drawn else []
            paint(image, [polygon for shadow, _ in far_first for polygon in shadow])
            paint(image, [polygon for _, faces in far_first for polygon in faces] + debris[frame])
            image = effects.add_glows(image, glows)
            image = cv2.copyTo(obstacles, hidden, image[..., 0] if self.grey else image)
            yield effects.filmed(image, conditions, random)

    def write(self, file: Path) -> None:
        with replacing(file) as partial:  # one thread, as the encoder's output depends on their number
            write_video(str(partial), self.images(), self.fps, crf="20", preset="veryfast", threads="1")

    def label(self) -> dict[str, Any]:
        """Of a scene with a crash: its row in a labelled dataset's table."""
        corners = np.concatenate([vehicle.posed(vehicle.build.corners)[0] for vehicle in self._at_impact])
        points = (self.camera.pixels(corners) / self.size).clip(0, 1)
        box = np.array([np.nanmin(points, 0), np.nanmax(points, 0)])
        return {
            "type": self.type,
            "accident_time": self.impact,
            **dict(zip(["center_x", "center_y", *BOX_COLUMNS], np.append(box.mean(0), box).round(4).tolist())),
            "scene_layout": "highway" if self.highway else "signalized_intersection",
            "weather": "rain" if self.conditions.rain else "normal",
            "day_time": "night" if self.conditions.glare else "day",
            "quality": "Poor" if self.conditions.jpeg else "Good",
            "no_frames": len(self.times),
            "duration": self.duration,
            "height": self.size[1],
            "width": self.size[0],
        }


def random_scene(seed: int) -> Scene:
    """A few seconds of anything that the simulator can show, in grey, as the tracker sees it."""
    random = np.random.default_rng([seed, 9])
    highway = random.random() < 0.42
    # In the order of TYPES, and then no crash. Vehicles cross at junctions, and seldom meet on open roads.
    shares = [0.08, 0.23, 0.2, 0.29, 0.05, 0.15] if highway else [0.14, 0.11, 0.11, 0.11, 0.38, 0.15]
    size = [(640, 360), (554, 416), (480, 270), (348, 196)][random.choice(4, p=[0.45, 0.1, 0.15, 0.3])]
    usual_share = 0.07 if highway else 0.15  # a car's length, of the picture's width
    car_share = np.exp(random.triangular(np.log(0.024), np.log(usual_share), np.log(0.45)))
    impact = random.uniform(0.6, 1.5) if random.random() < 0.12 else random.uniform(1.4, 2.4)
    kind = [*TYPES, None][random.choice(6, p=shares)]
    # Some go on for longer, or whatever is no crash would always lie near an end of the footage.
    after = random.uniform(3.2, 5) if kind is None or random.random() < 0.3 else random.uniform(1.5, 2.3)
    return Scene(
        kind,
        seed,
        highway,
        distance=4.2 / max(car_share, 13 / size[0]),
        bend=random.normal(0, 0.008) * (highway and random.random() < 0.5),
        traffic=random.uniform(0.05, 1.1) * (0.1 / car_share) ** 0.4,
        impact=impact,
        duration=impact + after,
        fps=int(random.choice([4, 5, 6, 8, 10], p=[0.04, 0.06, 0.06, 0.14, 0.7])),
        size=size,
        varied=True,
        grey=True,
    )


def draw_dataset(folder: Path, scenes: Mapping[str, Scene]) -> None:
    """Write crashes in the labelled dataset's layout. The table goes last: if it is there, so are the clips."""
    rows = []
    for name, scene in scenes.items():
        path = f"real_videos/{name}.mp4"
        scene.write(folder / path)
        rows.append({"path": path, **scene.label()})
    write_text(folder / "metadata-real.csv", pd.DataFrame(rows).to_csv(index=False, lineterminator="\n"))


def draw_demo(folder: Path) -> None:
    """One plain collision of each type. They are picked to show the method, not to measure it."""
    scenes = [
        Scene("head-on", seed=4, impact=2.4, duration=6.0),
        Scene("rear-end", seed=3, impact=4.2, duration=7.0),
        Scene("sideswipe", seed=8, impact=2.0, duration=7.0, highway=True, distance=40.0),
        Scene("single", seed=6, impact=4.8, duration=8.0, highway=True, distance=40.0, bend=0.006),
        Scene("t-bone", seed=5, impact=3.6, duration=6.0),
    ]
    draw_dataset(folder, {str(scene.type): scene for scene in scenes})
