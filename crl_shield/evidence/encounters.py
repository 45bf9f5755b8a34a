"""Catching the robot on the move: a few walkers, and two blind corners beside its way.

The robot starts at the origin, facing along x. Genes from 0 to 1 decide where the corners stand,
where each walker starts, when and how fast they walk where, and the driver's moves.
"""

import cmath
import math
from dataclasses import replace

import numpy as np

from crl_shield.evidence import scenarios
from crl_shield.robot.profile import Profile
from crl_shield.sim.crowd import has_room
from crl_shield.sim.loop import Driver
from crl_shield.sim.walkers import BODY, SPEEDS
from crl_shield.sim.world import Errand, Walker, World, box

CORNERS, WALKERS, ERRANDS = 2, scenarios.OBSTACLES, 2
PARTS = (3, 4 * CORNERS, (3 + 5 * ERRANDS) * WALKERS, 4 * scenarios.MOVES)
"""The numbers of genes for the conditions, the corners, the walkers and the driver."""
GENES = sum(PARTS)
RUN_UP = 3.0
"""Room for a walker to reach full speed in, m."""


def scenario(profile: Profile, radius: float, genes: np.ndarray) -> tuple[World, Driver]:
    _, blocks, people, moves = np.split(genes, np.cumsum(PARTS)[:-1])
    reach, things, corners = scenarios.reach_of(profile), [], []
    for ahead, aside, length, depth in blocks.reshape(CORNERS, -1).tolist():
        side = math.copysign(1, aside - 0.5)
        corner = complex(ahead * reach, side * (radius + 0.16 + 8 * (aside - 0.5) ** 2))
        length, depth = 0.05 + 3 * length**2, 0.05 + RUN_UP * depth
        things.append(box(corner.real - length / 2, corner.imag + side * depth / 2, length, depth))
        corners.append(corner)
    world = scenarios.arena(profile, radius, things, RUN_UP)
    walkers = [_walker(row, corners, radius, reach) for row in people.reshape(WALKERS, -1)]
    places = [complex(each.x, each.y) for each in walkers]
    fitting = [each for each in walkers if has_room(world, complex(each.x, each.y), radius)]
    return replace(world, walkers=tuple(fitting)), scenarios.driver(profile, moves, places)


def _walker(genes: np.ndarray, corners: list[complex], radius: float, reach: float) -> Walker:
    """Half start behind a corner, and half anywhere. None heeds the robot."""
    where, a, b = genes[:3].tolist()
    place = cmath.rect(radius + BODY + 0.01 + a * (reach + 1), math.pi * (2 * b - 1))
    if where < 0.5:
        corner = corners[int(2 * where * CORNERS)]
        place = corner + complex(BODY + 0.01 + a**2, math.copysign(RUN_UP * b, corner.imag))
    errands = []
    for x, y, pace, kind, amount in genes[3:].reshape(ERRANDS, -1).tolist():
        speed = min(SPEEDS[0] + 2 * pace * (SPEEDS[1] - SPEEDS[0]), SPEEDS[1])
        wait = 4 * amount if 0.25 < kind <= 0.5 else 0.0
        cue = 0.5 + 5 * amount if 0.5 < kind <= 0.75 else math.inf
        follow = 4 * amount if kind > 0.75 else 0.0
        goal = (1.3 * x - 0.3) * reach, RUN_UP * (2 * y - 1)
        errands.append(Errand(*goal, speed, wait, cue, follow))
    return Walker(place.real, place.imag, tuple(errands))
