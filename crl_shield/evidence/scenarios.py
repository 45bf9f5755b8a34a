"""Looking for failures on purpose: evolve the scenarios that come closest to damage.

A scenario is a vector of numbers from 0 to 1. It decides the floor, the payload and the latency,
a few obstacles, and a driver's moves: some blind, some homing in on an obstacle.
"""

import cmath
import math
from collections.abc import Callable, Iterator

import numpy as np

from crl_shield.evidence.drivers import homing
from crl_shield.messages import Odometry, Scan
from crl_shield.robot.profile import Profile
from crl_shield.sim.loop import Driver
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.world import World, box, cylinder, walls
from crl_shield.sim.worlds import START_ROOM

SECONDS = 5.0
"""A trial ends this long after its start, or after its last millimetre gained near an obstacle."""
OBSTACLES, MOVES = 3, 6
GENES = 3 + 5 * OBSTACLES + 4 * MOVES
GENERATION, PARENTS, ERA = 48, 8, 20
"""Scenarios at a time; the closest that are bred from; generations before it starts afresh."""


def _stretched(genes: np.ndarray) -> np.ndarray:
    """Failures lie at the ends of ranges, so half of the genes do."""
    return np.asarray(np.clip(2 * genes - 0.5, 0, 1))


def conditions(profile: Profile, genes: np.ndarray) -> Dynamics:
    spans = np.array([getattr(profile.conditions, name) for name in Dynamics._fields])
    return Dynamics(*(spans[:, 0] + np.ptp(spans, axis=1) * _stretched(genes[:3])).tolist())


def reach_of(profile: Profile) -> float:
    """How far from the start a trial takes place, m."""
    return 0.5 + 2.5 * profile.limits.linear


def arena(
    profile: Profile, radius: float, things: list[tuple[float, ...]], spare: float = 1.0
) -> World:
    """Walls round those of the things that leave the robot room to start at the origin."""
    side = 2 * (reach_of(profile) + radius + spare)
    placed = np.array(things).reshape(-1, 7)
    apart = World(placed).distances(0, 0) > radius + START_ROOM
    return World(np.vstack([walls(side, side), placed[apart]]))


def scenario(profile: Profile, radius: float, genes: np.ndarray) -> tuple[World, Driver]:
    reach, things, places = reach_of(profile), [], []
    for far, bearing, kind, size, yaw in genes[3 : 3 + 5 * OBSTACLES].reshape(-1, 5).tolist():
        place = cmath.rect(radius + START_ROOM + far**1.5 * reach, math.pi * (2 * bearing - 1) ** 3)
        thing = box(place.real, place.imag, 0.04 + 4 * size**2, 0.04 + 0.5 * kind**4, math.pi * yaw)
        if kind < 0.4:
            thing = cylinder(place.real, place.imag, 0.01 + 0.3 * size**3)
        places.append(place)
        things.append(thing)
    return arena(profile, radius, things), driver(profile, genes[-4 * MOVES :], places)


def driver(profile: Profile, genes: np.ndarray, places: list[complex]) -> Driver:
    """Four genes for each of `MOVES`. A move may home in on one of `OBSTACLES` places."""
    speed, turn, length, aim = genes.reshape(4, MOVES)
    speeds = ((2 * _stretched(np.sqrt(speed)) - 1) * profile.limits.linear).tolist()
    turns = (np.clip(1.4 * (2 * turn - 1), -1, 1) ** 3 * profile.limits.angular).tolist()
    ends, began = np.cumsum(0.05 + 2.5 * length**2), list[float]()

    def drive(now: float, odometry: Odometry, _: Scan) -> tuple[float, float]:
        began[:] = began or [now]
        move = min(int(ends.searchsorted(now - began[0])), MOVES - 1)
        if aim[move] < 0.5:
            return speeds[move], turns[move]
        place = places[int(aim[move] * 99) % OBSTACLES]
        return speeds[move], 4 * homing(odometry, place, speeds[move]) + 0.3 * turns[move]

    return drive


def evolve(
    rng: np.random.Generator, genes: int, judge: Callable[[np.ndarray], np.ndarray]
) -> Iterator[None]:
    """One generation per step. `judge` scores each row of genes; lower is closer to damage."""
    while True:
        parents, scores = np.empty((0, genes)), np.empty(0)
        for _ in range(ERA):
            children = rng.random((GENERATION, genes))
            if len(parents):
                bred = parents[rng.integers(len(parents), size=GENERATION * 3 // 4)]
                steps = rng.standard_normal(bred.shape) * 0.3 * 0.03 ** rng.random((len(bred), 1))
                children[: len(bred)] = np.clip(bred + steps * (rng.random(bred.shape) < 0.4), 0, 1)
            parents, scores = np.vstack([parents, children]), np.append(scores, judge(children))
            closest = scores.argsort(kind="stable")[:PARENTS]
            parents, scores = parents[closest], scores[closest]
            yield
