"""How the cars of a drawn scene move. Metres, seconds and radians on the ground; the main road runs along x."""

from dataclasses import dataclass

import cv2
import numpy as np

LANE = 3.5
LANES = 2  # each way
HALF_ROAD = LANE * LANES
STOP_LINE = HALF_ROAD + 4.5
LENGTH, WIDTH = 4.4, 1.8
BRAKING, SLIDING, SPIN_DRAG = 4.0, 6.0, 2.2  # m/s², m/s², rad/s²
RESTITUTION = 0.15
SWERVE = 0.6  # seconds
INERTIA = (LENGTH**2 + WIDTH**2) / 12  # per unit of mass


@dataclass(frozen=True)
class Car:
    place: np.ndarray  # (frames,) complex: x + iy
    heading: np.ndarray  # (frames,)


def on_bend(place: np.ndarray, bend: float) -> np.ndarray:
    """Where a point of the straight road lies once the road is given a curvature of `bend` per metre."""
    return 1j / bend - 1j * (1 / bend - place.imag) * np.exp(1j * bend * place.real) if bend else place


def bent(car: Car, bend: float) -> Car:
    return Car(on_bend(car.place, bend), car.heading + bend * car.place.real)


def lane_offset(lane: int) -> complex:
    """Of a lane's middle from the centre line, for a car that heads along x and keeps right."""
    return -1j * LANE * (lane + 0.5)


def ordinary_car(times: np.ndarray, junction: bool, random: np.random.Generator) -> Car:
    """It drives through, changes lane, turns, or brakes for the lights."""
    approach = 1j ** random.integers(4) if junction else (-1) ** random.integers(2)
    lane, habit = int(random.integers(LANES)), random.choice(["through", "through", "stop", "turn"])
    since = times - random.uniform(-3, times[-1] + 3)
    speed = random.uniform(8, 14) if junction else random.uniform(20, 30)
    place = speed * since + lane_offset(lane)
    if habit == "stop" and junction:
        left, braking_time = np.maximum(-since, 0), speed / BRAKING
        distance = np.where(left < braking_time, BRAKING * left**2 / 2, speed * (left - braking_time / 2))
        place = -STOP_LINE - LENGTH / 2 - distance + lane_offset(lane)
        return Car(place * approach, np.full(len(times), np.angle(approach)))
    if habit == "turn" and junction:
        side = 1 if lane == 0 else -1  # left from the inner lane, right from the outer
        radius, along = STOP_LINE - side * lane_offset(lane).imag, speed / 2 * since
        arc = np.clip(along, 0, radius * np.pi / 2)
        place = on_bend(arc + 0j, side / radius) + (along - arc) * np.exp(1j * side * arc / radius)
        place = place - STOP_LINE + lane_offset(lane)
    elif habit == "turn":
        place = place + (lane_offset(1 - lane) - lane_offset(lane)) * (1 + np.tanh(since)) / 2
    return Car(place * approach, np.angle(np.gradient(place) * approach))


def sliding(times: np.ndarray, place: complex, heading: float, before: complex, after: complex, spin: float) -> Car:
    """Steady until time 0, then slowed by friction. A car at a slant has just swerved out of its lane."""
    early = np.minimum(times, 0)
    approach, swerved = before * early, np.zeros(len(times))
    if 0 < abs(heading) < np.pi / 4:
        approach = before.real * early + 1j * before.imag * SWERVE * np.tanh(early / SWERVE)
        swerved = heading * np.tanh(early / SWERVE) ** 2
    skid, twirl = np.clip(times, 0, abs(after) / SLIDING), np.clip(times, 0, abs(spin) / SPIN_DRAG)
    slid = np.exp(1j * np.angle(after)) * (abs(after) * skid - SLIDING * skid**2 / 2)
    turned = spin * twirl - np.sign(spin) * SPIN_DRAG * twirl**2 / 2
    return Car(place + approach + slid, heading - swerved + turned)


def crashing_cars(times: np.ndarray, kind: str, fast: bool, random: np.random.Generator) -> list[Car]:
    """Cars of equal mass that touch at time 0 and exchange one impulse. A single car hits the roadside barrier."""
    speed, nose, skew = random.uniform(12, 16) * (1.6 if fast else 1), LENGTH / 2, random.uniform(0.5, 0.9)
    lane = lane_offset(0) + random.uniform(-4, 4) * fast
    # The point of contact, the direction of the push on the first car, and each car's (offset, heading, speed).
    arrangements: dict[str, tuple[complex, complex, list[tuple[complex, float, float]]]] = {
        "head-on": (lane / 2, -1, [(-nose - skew * 1j, 0, speed), (nose + skew * 1j, np.pi, 0.6 * speed)]),
        "rear-end": (lane, -1, [(-nose - 0.3j * skew, 0, speed), (nose + 0.3j * skew, 0, 0.15 * speed)]),
        "t-bone": (lane + 0.9, -1, [(-nose, 0, speed), (WIDTH / 2 - skew * 1j, np.pi / 2, 0.7 * speed)]),
        "sideswipe": (lane - 0.9j, -0.5 - 0.87j, [(-1.8 - 1.4j, 0.25, 1.2 * speed), (0.5 + 0.9j, 0, 0.7 * speed)]),
        "single": (lane.real + 18 * (not fast) - (HALF_ROAD + 1) * 1j, -0.5 + 0.87j, [(-1.9 + 1.5j, -0.3, speed)]),
    }
    contact, normal, bodies = arrangements[kind]
    normal /= abs(normal)
    velocities = [pace * np.exp(1j * heading) for _, heading, pace in bodies]
    levers = [(-offset.conjugate() * normal).imag for offset, _, _ in bodies]
    closing = -((velocities[0] - sum(velocities[1:])) * normal.conjugate()).real
    impulse = (1 + RESTITUTION) * closing / sum(1 + lever**2 / INERTIA for lever in levers)
    return [
        sliding(times, contact + offset, heading, velocity, velocity + push * normal, push * lever / INERTIA)
        for (offset, heading, _), velocity, lever, push in zip(bodies, velocities, levers, (impulse, -impulse))
    ]


def touch(one: Car, other: Car, margin: float = 0.5) -> bool:
    def outline(car: Car, frame: int) -> tuple:
        place = car.place[frame]
        return (place.real, place.imag), (LENGTH + 4 * margin, WIDTH + margin), np.degrees(car.heading[frame])

    near = np.flatnonzero(abs(one.place - other.place) < 2 * LENGTH).tolist()
    return any(cv2.rotatedRectangleIntersection(outline(one, frame), outline(other, frame))[0] for frame in near)


def with_traffic(
    cars: list[Car], times: np.ndarray, junction: bool, count: int, random: np.random.Generator
) -> list[Car]:
    """Add up to `count` ordinary cars that touch nothing."""
    cars, wanted = list(cars), len(cars) + count
    for _ in range(10 * count):
        car = ordinary_car(times, junction, random)
        if len(cars) < wanted and not any(touch(car, other) for other in cars):
            cars.append(car)
    return cars
