"""The road and its ordinary traffic. Metres, seconds and radians on the ground; the main road runs along x."""

from dataclasses import dataclass, replace

import numpy as np

from accident_lib.synthetic.vehicles import Build, Vehicle, clearance

LANE = 3.5


@dataclass(frozen=True)
class Road:
    junction: bool
    lanes: int = 2  # each way
    bend: float = 0.0  # curvature, per metre
    pace: float = 12.0  # the usual speed

    @property
    def half_width(self) -> float:
        return LANE * self.lanes

    @property
    def stop_line(self) -> float:
        return self.half_width + 4.5

    def bent(self, vehicle: Vehicle) -> Vehicle:
        """Everything is laid out on a straight road, and bent last."""
        heading = vehicle.heading + self.bend * vehicle.place.real
        return replace(vehicle, place=on_bend(vehicle.place, self.bend), heading=heading)


def on_bend(place: np.ndarray, bend: float) -> np.ndarray:
    """Where a point of the straight road lies once the road is given a curvature of `bend` per metre."""
    return 1j / bend - 1j * (1 / bend - place.imag) * np.exp(1j * bend * place.real) if bend else place


def lane_offset(lane: int) -> complex:
    """Of a lane's middle from the centre line, for a vehicle that heads along x and keeps right."""
    return -1j * LANE * (lane + 0.5)


def stopping_distance(seconds: np.ndarray, speed: float, braking: float) -> np.ndarray:
    """How far from its standstill a vehicle is, that many seconds before it."""
    seconds = np.maximum(seconds, 0)
    return np.where(seconds < speed / braking, braking * seconds**2 / 2, speed * (seconds - speed / braking / 2))


def turn(along: np.ndarray, radius: float, angle: float) -> np.ndarray:
    """The places of a path that turns through `angle` from where `along` is 0."""
    arc = np.clip(along, 0, radius * abs(angle))
    bend = np.sign(angle) / radius
    return on_bend(arc + 0j, bend) + (along - arc) * np.exp(1j * bend * arc)


def ordinary_vehicle(times: np.ndarray, road: Road, build: Build, reach: float, random: np.random.Generator) -> Vehicle:
    """It drives through, changes lane, turns, brakes or moves off, within about `reach` metres of the origin."""
    arm = 1j ** random.integers(4) if road.junction else (-1) ** random.integers(2)
    lane = int(random.integers(road.lanes))
    speed = road.pace * random.uniform(0.75, 1.2)
    since = times - random.uniform(-2, times[-1] + 2)
    action = random.random()
    start = lane_offset(lane)
    if action < (0.3 if road.junction else 0.12):
        queued = -road.stop_line - 2.5 - 6.5 * random.integers(4)
        start += queued if road.junction and random.random() < 0.7 else random.uniform(-reach, reach)
        if random.random() < 0.6:
            along = -stopping_distance(-since, speed, random.uniform(2, 8))
        else:
            along = stopping_distance(since, speed, random.uniform(1.2, 3.5))
        return Vehicle(build, (start + along) * arm, np.full(len(times), np.angle(arm)))
    if action < 0.6 and road.junction:
        side = random.choice([-1, 1])
        radius = random.uniform(4.5, road.stop_line + 4)
        angle = side * (np.pi if random.random() < 0.1 else random.uniform(1.2, 1.9))
        along = np.sqrt(radius * random.uniform(1.5, 6)) * since  # the speed that the tyres allow
        place = start - radius + side * LANE / 2 + turn(along, radius, angle)
    else:
        place = start + speed * since + random.uniform(-reach, reach) + 0.3j * random.normal()
        if action > 0.85:
            side = -1 if lane == 0 else 1
            place = place + side * 1j * LANE * (1 + np.tanh(since * speed / random.uniform(7, 25))) / 2
    return Vehicle(build, place * arm, np.angle(np.gradient(place) * arm))


def bystander(times: np.ndarray, road: Road, random: np.random.Generator) -> Vehicle:
    """Someone on foot, or a parked vehicle."""
    start = random.uniform(-30, 30) + 1j * random.choice([-1, 1]) * (road.half_width + random.uniform(1.5, 6))
    heading = np.pi / 2 * random.integers(4) + random.normal(0, 0.15)
    if random.random() < 0.4:
        return Vehicle(Build.draw(random), np.full(len(times), start), np.full(len(times), heading))
    place = start + random.uniform(0.8, 2.5) * np.exp(1j * heading) * times
    return Vehicle(Build.draw(random, "walker"), place, np.full(len(times), heading), pitch=0.15 * np.sin(9 * times))


def with_traffic(vehicles: list[Vehicle], offered: list[Vehicle], count: int) -> list[Vehicle]:
    """Add up to `count` of those offered that touch nothing."""
    kept = list(vehicles)
    for vehicle in offered:
        if len(kept) < len(vehicles) + count and (not kept or clearance(vehicle, kept).min() > 0.4):
            kept.append(vehicle)
    return kept
