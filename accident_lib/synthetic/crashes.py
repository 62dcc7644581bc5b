"""Collisions of each type, and near misses. Time 0 is first contact: the approach is worked backwards from it."""

from dataclasses import dataclass, field, replace

import numpy as np

from accident_lib.synthetic.physics import STEP, Barrier, Body, collide
from accident_lib.synthetic.traffic import Road, lane_offset
from accident_lib.synthetic.vehicles import Build, Vehicle, clearance

Random = np.random.Generator
RIGHT_ANGLE = np.pi / 2
CRUSH = 5  # steps over which metal spreads a blow


@dataclass(frozen=True)
class Approach:
    """How a vehicle comes to first contact."""

    build: Build
    course: float  # radians: its direction before any turn
    speed: float  # m/s at contact
    turned: float = 0.0  # radians by then
    turning: float = 1.0  # seconds that the turn has taken
    braking: float = 0.0  # m/s²; negative if it speeds up
    braked: float = 1.0  # seconds for which it has done so
    skid: float = 0.0  # radians between where it points and where it goes
    place: complex = 0j

    def at(self, times: np.ndarray) -> Vehicle:
        """For times up to 0, in steps of STEP."""
        progress = np.clip(1 + times / self.turning, 0, 1)
        direction = self.course + self.turned * progress**1.5
        speed = np.maximum(self.speed + self.braking * np.minimum(-times, self.braked), 0)
        travelled = np.cumsum(speed * np.exp(1j * direction)) * STEP
        return Vehicle(self.build, self.place + travelled - travelled[-1], direction + self.skid * progress**2)

    @property
    def heading(self) -> float:
        return self.course + self.turned + self.skid


@dataclass(frozen=True)
class Setup:
    vehicles: list[Approach]  # those in the first contact
    queue: list[Approach] = field(default_factory=list)  # those that a second impact may reach
    barriers: list[Barrier] = field(default_factory=list)
    rollover: float = 0.06  # the chance for each vehicle that is hit hard
    trips: bool = False  # the crash is the rollover itself


def touching(fixed: Approach, other: Approach, towards: float, aside: float) -> Approach:
    """`other`, slid up to `fixed` from the direction `towards` of its heading, `aside` metres off its middle."""
    places = fixed.place + (np.arange(20, 0, -0.04) + 1j * aside) * np.exp(1j * (fixed.heading + towards))
    still = Vehicle(fixed.build, np.array([fixed.place]), np.array([fixed.heading]))
    gaps = clearance(still, [Vehicle(other.build, places, np.full(len(places), other.heading))])[0]
    return replace(other, place=complex(places[np.argmax(gaps <= max(gaps.min(), 0))]))


def driver(build: Build, course: float, speed: float, random: Random) -> Approach:
    """Going straight; half of them brake or swerve at the last moment."""
    if random.random() < 0.5:
        return Approach(build, course, speed)
    swerve = random.normal(0, min(0.12, 1.5 / (speed + 1)))
    return Approach(
        build, course, speed, swerve, random.uniform(0.5, 1.2), random.uniform(2, 8), random.uniform(0.3, 1.6)
    )


def turner(build: Build, course: float, angle: float, random: Random) -> Approach:
    speed = random.uniform(3, 9)
    seconds = max(abs(angle) * random.uniform(7, 16) / speed, 0.5)
    return Approach(build, course, speed, angle, seconds, random.uniform(-2, 1), 3.0)


def t_bone(builds: list[Build], road: Road, random: Random) -> Setup:
    first = driver(builds[0], 0, road.pace * random.uniform(0.6, 1.5), random)
    side = random.choice([-1, 1])
    story = random.random()
    if not road.junction and story < 0.5:  # it has spun, and lies across the lane
        second = Approach(builds[1], 0, first.speed * random.uniform(0, 0.4), side * 0.4, 1.5, 6, 2, side * 1.15)
    elif story < 0.55:
        second = driver(builds[1], side * RIGHT_ANGLE + random.normal(0, 0.15), random.uniform(3, 16), random)
    elif story < 0.82:  # across the oncoming lane
        second = turner(builds[1], np.pi, random.uniform(0.85, 1.7), random)
    elif story < 0.94:  # out of a side road
        second = turner(builds[1], side * RIGHT_ANGLE, random.uniform(-0.55, 0.7) * side, random)
    else:  # a U-turn
        second = turner(builds[1], 0, side * random.uniform(1.0, 1.8), random)
    striking, struck = (second, first) if second.speed > 5 and random.random() < 0.35 else (first, second)
    flank = -np.sign(np.sin(striking.heading - struck.heading)) * RIGHT_ANGLE
    striking = touching(struck, striking, flank, random.uniform(-0.5, 0.5) * struck.build.length)
    return Setup([striking, struck], rollover=0.12)


def head_on(builds: list[Build], road: Road, random: Random) -> Setup:
    first = driver(builds[0], 0, road.pace * random.uniform(0.5, 1.5), random)
    if road.junction and random.random() < 0.7:
        second = turner(builds[1], np.pi, random.uniform(0.15, 0.95), random)
    else:
        second = driver(builds[1], np.pi, road.pace * random.uniform(0.3, 1.1), random)
        second = replace(second, turned=random.uniform(0, 0.5), turning=random.uniform(0.8, 2))
    return Setup([first, touching(first, second, 0, random.uniform(-0.7, 0.7) * builds[0].width)])


def rear_end(builds: list[Build], road: Road, random: Random) -> Setup:
    speed = 0.0 if random.random() < 0.4 else road.pace * random.uniform(0.05, 0.7)
    braking = random.uniform(1, 7) * (random.random() < 0.65)
    ahead = Approach(builds[1], 0, speed, braking=braking, braked=random.uniform(1, 3))
    behind = driver(builds[0], 0, speed + random.uniform(3.5, 6 + 0.6 * road.pace), random)
    behind = touching(ahead, behind, np.pi, random.uniform(-0.65, 0.65) * builds[1].width)
    queue = [ahead]
    for _ in range(random.integers(4) if speed < 4 else 0):
        build = Build.draw(random, "car")
        gap = (queue[-1].build.length + build.length) / 2 + random.uniform(1, 4)
        queue.append(replace(ahead, build=build, place=queue[-1].place + gap))
    return Setup([behind, ahead], queue[1:], rollover=0.03)


def sideswipe(builds: list[Build], road: Road, random: Random) -> Setup:
    side = random.choice([-1, 1])
    first = driver(builds[0], 0, road.pace * random.uniform(0.7, 1.3), random)
    story = random.random()
    if story < 0.14:  # passing the other way
        side = 1
        second = Approach(builds[1], np.pi, road.pace * random.uniform(0.5, 1), random.uniform(0.05, 0.2))
    elif story < 0.45 and road.junction:  # a turn from the wrong lane
        second = turner(builds[1], 0, -side * random.uniform(0.2, 0.8), random)
    else:
        angle = -side * random.uniform(0.07, 0.35)
        second = Approach(builds[1], 0, first.speed * random.uniform(0.55, 1.4), angle, random.uniform(0.6, 1.8))
    second = touching(first, second, side * RIGHT_ANGLE, random.uniform(-0.65, 0.65) * builds[0].length)
    return Setup([first, second])


def single(builds: list[Build], road: Road, random: Random) -> Setup:
    """Into a barrier or a pole, or over onto its side."""
    side = random.choice([-1, 1])
    speed = max(road.pace, 11) * random.uniform(0.6, 1.3)
    skid = side * random.uniform(0.2, 1.7) * (random.random() < 0.55 and builds[0].kind in ("car", "van"))
    turned = side * random.uniform(0.06, 0.7)
    lone = Approach(builds[0], 0, speed, turned, random.uniform(0.7, 2.2), random.uniform(0, 6), 1.5, skid)
    story = random.random()
    if story < (0.2 if builds[0].kind in ("car", "van") else 0.65):
        return Setup([lone], trips=True)
    outline = np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]) / 2
    corners = (outline.real * lone.build.length + 1j * outline.imag * lone.build.width) * np.exp(1j * lone.heading)
    if story < 0.75 and not road.junction or story < 0.45:
        edge = 1j * side * ((side * corners.imag).max() + 0.2)
        return Setup([lone], barriers=[(edge - 200, edge + 200)], rollover=0.25)
    leading = corners[np.argsort((corners * np.exp(-1j * turned)).real)[-2:]]
    pole = leading[0] + random.random() * (leading[1] - leading[0]) + 0.2 * np.exp(1j * turned)
    return Setup([lone], barriers=[(pole, pole + 0.01)], rollover=0.25)


SETUPS = {"head-on": head_on, "rear-end": rear_end, "sideswipe": sideswipe, "single": single, "t-bone": t_bone}


def at_contact(approach: Approach, gentle: bool, random: Random) -> Body:
    """After a `gentle` blow the driver may drive on, or lose the rear."""
    velocity = approach.speed * np.exp(1j * (approach.course + approach.turned))
    spin = (1.5 * approach.turned + 2 * approach.skid) / approach.turning
    grip = random.uniform(4, 8.5)
    spins_out = random.random() < (0.4 if gentle else 0.15)
    return Body(
        approach.build,
        approach.place,
        approach.heading,
        complex(velocity),
        spin,
        braking=random.uniform(0.7, 4) if random.random() < (0.7 if gentle else 0.4) else random.uniform(4, 8),
        reaction=random.uniform(0, 0.8) * (approach.braking < 2),
        steering=random.normal(0, 0.12 if spins_out else 0.03),
        grip=(grip, grip * (random.uniform(0.45, 0.8) if spins_out else 1.05)),
    )


def crushed(path: np.ndarray, contact: int) -> np.ndarray:
    """Spread each change of velocity over the next few steps, leaving the approach as it is."""
    steps = np.diff(path)
    spread = np.convolve(steps, np.ones(CRUSH) / CRUSH)[contact : len(steps)]
    return np.append(path[: contact + 1], path[contact] + np.cumsum(spread))


def tilts(times: np.ndarray, blow: complex, overturns: bool, random: Random) -> tuple[np.ndarray, np.ndarray]:
    """Roll and pitch after a `blow`: the change of velocity in m/s, forward + i left."""
    since = np.maximum(times, 0)
    rocking = np.exp(-since * random.uniform(2, 4)) * np.sin(since * random.uniform(6, 11)) * random.uniform(0.01, 0.04)
    roll = np.clip(blow.imag, -8, 8) * rocking
    if overturns:
        quarters = random.choice([1, 1, 1, 2, 2, 4])
        progress = np.minimum(since / (random.uniform(0.45, 0.9) * quarters**0.7), 1)
        roll += np.copysign(quarters * RIGHT_ANGLE, blow.imag) * progress**2 * (3 - 2 * progress)
    return roll, -0.5 * np.clip(blow.real, -8, 8) * rocking


def crash(times: np.ndarray, kind: str, road: Road, mixed: bool, random: Random) -> tuple[list[Vehicle], int]:
    """The vehicles at those times, and how many of the first are in the first contact. Unless `mixed`, all are cars."""
    setup = SETUPS[kind]([Build.draw(random, "" if mixed else "car") for _ in range(2)], road, random)
    approaches = setup.vehicles + setup.queue
    before = np.arange(min(round(times.min() / STEP), -2 * CRUSH), 1) * STEP
    lane = lane_offset(int(random.integers(road.lanes)))
    if kind == "single":  # at the verge, or the middle of the road
        edge = 0 if approaches[0].turned > 0 and not road.junction else np.sign(approaches[0].turned) * road.half_width
        lane = 1j * (edge - setup.barriers[0][0].imag) + 14 * road.junction if setup.barriers else lane
    barriers = list(setup.barriers)
    if not road.junction and kind in ("sideswipe", "rear-end"):
        barriers += [(side - lane - 300, side - lane + 300) for side in (1.5j, -1j * (road.half_width + 2.5))]

    bodies = [at_contact(each, kind == "sideswipe", random) for each in approaches]
    falls = [setup.trips or each.build.kind == "motorcycle" for each in approaches]
    bodies = [replace(body, braking=6, reaction=0) if fall else body for body, fall in zip(bodies, falls)]
    places, headings = collide(
        bodies, barriers, max(times.max(), 1), random.uniform(0.03, 0.3), random.uniform(0.2, 0.7)
    )
    steps = np.append(before[:-1], np.arange(places.shape[1]) * STEP)

    vehicles = []
    for approach, body, place, heading, fall in zip(approaches, bodies, places, headings, falls):
        blow = ((place[10] - place[9]) / STEP - body.velocity) * np.exp(-1j * body.heading)
        overturns = fall or (mixed and abs(blow) > 4 and random.random() < setup.rollover)
        coming = approach.at(before)
        place = crushed(np.append(coming.place[:-1], place), len(before) - 1) + lane
        heading = crushed(np.append(coming.heading[:-1], heading), len(before) - 1)
        pose = np.interp(times, steps, place), np.interp(times, steps, heading)
        vehicles.append(Vehicle(approach.build, *pose, *tilts(times, blow, overturns, random)))
    return vehicles, len(setup.vehicles)


def near_miss(times: np.ndarray, road: Road, random: Random) -> list[Vehicle]:
    """Two vehicles on a collision course, one of which brakes hard or comes late. Empty if they would still touch."""
    kind = random.choice(["t-bone", "t-bone", "head-on", "rear-end"] if road.junction else ["rear-end", "sideswipe"])
    setup = SETUPS[kind]([Build.draw(random) for _ in range(2)], road, random)
    before = np.arange(round(times.min() / STEP) - 1, 1) * STEP
    vehicles = []
    for approach, yields in zip(setup.vehicles, (True, False)):
        braking = random.uniform(5, 9) if yields else random.uniform(0, 2)
        if yields and random.random() < 0.6:
            approach = replace(approach, speed=approach.speed * random.uniform(0.1, 0.6), braking=braking, braked=1.3)
        body = replace(at_contact(approach, False, random), braking=braking, steering=0, grip=(8, 9), spin=0)
        [place], [heading] = collide([body], [], max(times.max(), 1), 0, 0)
        coming = approach.at(before)
        steps = np.append(before[:-1], np.arange(len(place)) * STEP)
        place = np.interp(times, steps, np.append(coming.place[:-1], place)) + lane_offset(0)
        heading = np.interp(times, steps, np.append(coming.heading[:-1], heading))
        vehicles.append(Vehicle(approach.build, place, heading))
    for distance in range(1, 16):
        held_back = replace(vehicles[0], place=vehicles[0].place - distance * np.exp(1j * setup.vehicles[0].course))
        if clearance(held_back, vehicles[1:]).min() > 0.5:
            return [held_back, vehicles[1]]
    return []
