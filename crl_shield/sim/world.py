"""A world: upright cylinders and boxes on a flat floor, people, and where the robot starts."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from crl_shield.messages import Pose
from crl_shield.support.errors import InputError

X, Y, HALF_X, HALF_Y, YAW, RADIUS, VISIBLE = range(7)
"""Columns of `World.obstacles`. A cylinder has a radius; a box has half sides and a yaw."""


def cylinder(x: float, y: float, radius: float) -> tuple[float, ...]:
    return x, y, 0, 0, 0, radius, 1


def box(
    x: float, y: float, length: float, width: float, yaw: float = 0, *, glass: bool = False
) -> tuple[float, ...]:
    """A box. Glass damages the robot like anything else, but the lidar sees through it."""
    return x, y, length / 2, width / 2, yaw, 0, not glass


def walls(length: float, width: float) -> list[tuple[float, ...]]:
    """Four walls around a rectangle that is centred on the origin."""
    return [
        *(box(side * (length / 2 + 0.1), 0, 0.2, width + 0.4) for side in (-1, 1)),
        *(box(0, side * (width / 2 + 0.1), length + 0.4, 0.2) for side in (-1, 1)),
    ]


class Errand(NamedTuple):
    """A walk to (x, y), at `speed` m/s. The other three come before it, in their order."""

    x: float
    y: float
    speed: float
    wait: float = 0.0
    """Stand for this long, s."""
    cue: float = math.inf
    """Stand until the robot is this near to (x, y), m."""
    follow: float = 0.0
    """Follow the robot for this long, s."""


class Walker(NamedTuple):
    """Someone who starts at (x, y), and runs the same errands over and over."""

    x: float
    y: float
    errands: tuple[Errand, ...]
    heeds: bool = False
    """Whether they steer round the robot."""


@dataclass(frozen=True, eq=False)
class World:
    obstacles: np.ndarray = field(default_factory=lambda: np.empty((0, 7)))
    start: Pose = (0.0, 0.0, 0.0)
    walkers: tuple[Walker, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "obstacles", np.array(self.obstacles, float).reshape(-1, 7))
        for walker in self.walkers:
            if not walker.errands or not all(errand.speed > 0 for errand in walker.errands):
                raise InputError(f"the walker at {walker[:2]} needs errands with speeds above 0")

    def distances(self, x: float, y: float) -> np.ndarray:
        """From a point to each obstacle's surface; not positive inside it."""
        o = self.obstacles
        local = (x - o[:, X] + 1j * (y - o[:, Y])) * np.exp(-1j * o[:, YAW])
        gaps = np.abs([local.real, local.imag]) - o[:, [HALF_X, HALF_Y]].T
        return np.hypot(*np.maximum(gaps, 0)) - o[:, RADIUS]

    def started_at(self, places: np.ndarray, room: float, rng: np.random.Generator) -> "World":
        """This world, starting at the first of (n, 2) places with `room` all around it."""
        for x, y in places.tolist():
            if self.distances(x, y).min() > room:
                return replace(self, start=(x, y, rng.uniform(-np.pi, np.pi)))
        raise InputError(f"found no place to start with {room:.2f} m of room around it")
