"""What happens from first contact on: rigid bodies on tyres, seen from above. Metres, seconds and tonnes."""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymunk

from accident_lib.synthetic.vehicles import Build

STEP = 0.02  # seconds
Barrier = tuple[complex, complex]  # its ends; a pole has both in one place


@dataclass(frozen=True)
class Body:
    """A vehicle at first contact, and what its driver does next."""

    build: Build
    place: complex
    heading: float
    velocity: complex
    spin: float = 0.0  # radians a second
    braking: float = 5.0  # m/s², once the driver has reacted
    reaction: float = 0.0  # seconds
    steering: float = 0.0  # radians of the front wheels, likewise
    grip: tuple[float, float] = (7.0, 7.0)  # m/s² sideways at the front and rear axle. Less at the rear spins it


def roll_on_tyres(moving: pymunk.Body, body: Body, time: float) -> None:
    """One step of friction: each axle resists sliding sideways, and the brakes resist rolling."""
    forward = cmath.exp(1j * moving.angle)
    velocity = complex(*moving.velocity) / forward
    spin = moving.angular_velocity
    reacted = time >= body.reaction
    axle = 0.3 * body.build.length
    for lever, grip, steering in ((axle, body.grip[0], body.steering * reacted), (-axle, body.grip[1], 0.0)):
        slip = velocity.imag + spin * lever - steering * velocity.real
        push = -max(-grip * STEP, min(slip, grip * STEP)) / 2
        velocity += 1j * push
        spin += push * lever * moving.mass / moving.moment
    slowing = (body.braking if reacted else 0.3) * STEP
    velocity = (velocity - max(-slowing, min(velocity.real, slowing))) * forward
    moving.velocity = velocity.real, velocity.imag
    moving.angular_velocity = spin


def collide(
    bodies: Sequence[Body], barriers: Sequence[Barrier], seconds: float, bounce: float, friction: float
) -> tuple[np.ndarray, np.ndarray]:
    """(bodies, steps) complex places and (bodies, steps) headings, from time 0 in steps of STEP."""
    space = pymunk.Space()
    shapes: list[pymunk.Shape] = []
    for start, end in barriers:
        shapes.append(pymunk.Segment(space.static_body, (start.real, start.imag), (end.real, end.imag), 0.2))
    moving = []
    for body in bodies:
        size = body.build.length, body.build.width
        each = pymunk.Body(body.build.mass, pymunk.moment_for_box(body.build.mass, size))
        each.position = body.place.real, body.place.imag
        each.velocity = body.velocity.real, body.velocity.imag
        each.angle = body.heading
        each.angular_velocity = body.spin
        moving.append(each)
        shapes.append(pymunk.Poly.create_box(each, size))
    for shape in shapes:
        shape.elasticity = bounce**0.5  # pymunk multiplies the two shapes' values
        shape.friction = friction**0.5
    space.add(*moving, *shapes)

    states = []
    for step in range(round(seconds / STEP) + 2):
        states.append([(*each.position, each.angle) for each in moving])
        for each, body in zip(moving, bodies):
            roll_on_tyres(each, body, step * STEP)
        space.step(STEP)
    x, y, heading = np.array(states).T
    return x + 1j * y, heading
