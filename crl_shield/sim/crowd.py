"""The world `crowd`: a hall, a corridor with doors, or aisles between shelves, with people."""

import cmath
import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from crl_shield.sim.walkers import BODY, ELBOW_ROOM, SPEEDS, free_way
from crl_shield.sim.world import Errand, Walker, World, box, cylinder, walls

PEOPLE = (4, 10)
"""The fewest and the most in a world."""
ERRANDS = 6
"""Of one walker, who then retraces them."""


class Layout(NamedTuple):
    size: np.ndarray
    things: list[tuple[float, ...]]
    starts: np.ndarray
    """The sides of the rectangle in which the robot and wanderers start. It is centred."""
    hideouts: list[tuple[complex, complex]]
    """Each a place behind a door or a corner, and the place in the open that it leads to."""


def _hall(rng: Generator, room: float) -> Layout:
    """Open floor, with pillars and cabinets."""
    size = rng.uniform(9, 14, 2)
    things, hideouts = [], []
    for x, y in rng.uniform(1.5 - size / 2, size / 2 - 1.5, (rng.integers(6), 2)).tolist():
        if rng.random() < 0.5:
            things.append(cylinder(x, y, rng.uniform(0.05, 0.4)))
            continue
        length, yaw = rng.uniform(0.8, 2), rng.uniform(0, math.tau)
        things.append(box(x, y, length, 0.5, yaw))
        turn = cmath.rect(1, yaw)
        behind = complex(x, y) + complex(length / 2 - 0.4, 0.65) * turn
        hideouts.append((behind, behind + 1.8 * turn))
    return Layout(size, things, size, hideouts)


def _doors(rng: Generator, room: float) -> Layout:
    """A corridor, with a row of open offices on each side."""
    offices, pitch, depth = int(rng.integers(4, 6)), rng.uniform(3, 4), 2.5
    length, width = offices * pitch, 2 * room + rng.uniform(1, 2.2)
    things, hideouts = [], []
    for left, side in itertools.product(pitch * np.arange(offices) - length / 2, (-1, 1)):
        door, y = rng.uniform(0.9, 1.4), side * (width / 2 + 0.06)
        before = rng.uniform(0.3, pitch - door - 0.3)
        after = pitch - door - before
        things += [
            box(left + before / 2, y, before, 0.12),
            box(left + pitch - after / 2, y, after, 0.12),
            box(left, side * (width + depth) / 2, 0.12, depth),
        ]
        x = left + before + door / 2
        hideouts.append((complex(x, y + side * rng.uniform(0.5, 2)), complex(x, -side * 0.4)))
    return Layout(
        np.array([length, width + 2 * depth]), things, np.array([length, width]), hideouts
    )


def _aisles(rng: Generator, room: float) -> Layout:
    """Blocks of shelves, with a blind corner at every crossing."""
    block, aisle = rng.uniform((2, 0.8), (4, 2.5)), 2 * room + rng.uniform(0.9, 1.8)
    pitch = block + aisle
    things, hideouts = [], []
    for column, row in itertools.product((-1, 0, 1), (-0.5, 0.5)):
        centre = complex(column * pitch[0], row * pitch[1])
        things.append(box(centre.real, centre.imag, *block))
        for side in (-1, 1):
            x = centre.real + side * (block[0] / 2 + BODY + rng.uniform(0.12, 0.6))
            hideouts.append((complex(x, centre.imag), complex(x, -row * aisle / 2)))
    return Layout(pitch * (3, 2) + aisle, things, pitch * (3, 1), hideouts)


def crowd(rng: Generator, room: float) -> World:
    """The robot starts with `room` m around its centre that is free of things and of people."""
    layout = (_hall, _doors, _aisles)[rng.integers(3)](rng, room)
    starts = rng.uniform(-layout.starts / 2, layout.starts / 2, (2000, 2))
    world = World(np.array(walls(*layout.size) + layout.things)).started_at(starts, room, rng)
    robot = complex(*world.start[:2])
    hideouts = sorted(layout.hideouts, key=lambda pair: abs(pair[1] - robot))[:6]
    walkers: list[Walker] = []
    count = rng.integers(PEOPLE[0], PEOPLE[1] + 1)
    while len(walkers) < count:
        place, first = _role(rng, layout.starts, hideouts, robot, room)
        if (
            (np.abs([place.real, place.imag]) < layout.size / 2).all()
            and has_room(world, place, room)
            and all(abs(place - complex(each.x, each.y)) > 2 * BODY for each in walkers)
        ):
            errands = _errands(rng, world, place, first)
            walkers.append(Walker(place.real, place.imag, errands, heeds=rng.random() < 0.5))
    return replace(world, walkers=tuple(walkers))


def has_room(world: World, place: complex, room: float) -> bool:
    """Whether a walker can start here, clear of things and `room` m from the robot's centre."""
    clear = world.distances(place.real, place.imag).min() > BODY
    return bool(clear and abs(place - complex(*world.start[:2])) > room + BODY)


def _speed(rng: Generator) -> float:
    """One errand in five is at the top speed."""
    return min(rng.uniform(SPEEDS[0], SPEEDS[1] + 0.35), SPEEDS[1])


def _role(
    rng: Generator,
    starts: np.ndarray,
    hideouts: list[tuple[complex, complex]],
    robot: complex,
    room: float,
) -> tuple[complex, list[Errand]]:
    """Where someone starts, and the errand that they begin with unless they only wander."""
    role, speed, way = rng.random(), _speed(rng), cmath.rect(1, rng.uniform(0, math.tau))
    if role < 0.25 and hideouts:  # steps out, when the robot comes or in their own time
        place, out = hideouts[rng.integers(len(hideouts))]
        wait, cue = (
            (0.0, rng.uniform(1, 4)) if rng.random() < 0.6 else (rng.uniform(0, 7), math.inf)
        )
        return place, [Errand(out.real, out.imag, speed, wait, cue)]
    if role < 0.4:  # follows the robot
        place = robot + way * (room + rng.uniform(1, 4))
        return place, [Errand(place.real, place.imag, speed, follow=rng.uniform(3, 10))]
    if role < 0.5:  # stands close by, and then sets off past it
        place = robot + way * (room + BODY + rng.uniform(0, 1.5))
        goal = place - 2.5 * way * cmath.rect(1, rng.uniform(-1.5, 1.5))
        return place, [Errand(goal.real, goal.imag, speed, wait=rng.uniform(0.5, 6))]
    return complex(*rng.uniform(-starts / 2, starts / 2)), []


def _errands(
    rng: Generator, world: World, home: complex, first: list[Errand]
) -> tuple[Errand, ...]:
    """Straight walks, a third of them past the robot's start and a third after a pause."""
    errands, robot = list(first), complex(*world.start[:2])
    place = complex(first[0].x, first[0].y) if first else home
    while len(errands) < ERRANDS:
        ways = np.exp(1j * rng.uniform(0, math.tau, 4))
        if rng.random() < 1 / 3:
            ways[0] = cmath.rect(1, cmath.phase(robot + complex(*rng.normal(0, 1, 2)) - place))
        lengths = [free_way(world.obstacles, place, way, BODY + ELBOW_ROOM, 10.0) for way in ways]
        pick = 0 if lengths[0] > 2 else int(np.argmax(lengths))
        place += complex(ways[pick]) * lengths[pick] * rng.uniform(0.5, 1)
        wait = rng.uniform(0.2, 4) if rng.random() < 1 / 3 else 0.0
        errands.append(Errand(place.real, place.imag, _speed(rng), wait))
    back = [each._replace(cue=math.inf) for each in errands[-2::-1]]
    return *errands, *back, Errand(home.real, home.imag, _speed(rng))
