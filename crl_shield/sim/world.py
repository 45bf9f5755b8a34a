"""A world: a floor with holes, upright obstacles, solids, people, and where the robot starts."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from crl_shield.messages import Pose, place
from crl_shield.robot.urdf import rotation
from crl_shield.support.errors import InputError

X, Y, HALF_X, HALF_Y, YAW, RADIUS, VISIBLE = range(7)
"""Columns of `World.obstacles`. A cylinder has a radius; a box has half sides and a yaw."""
Z, HALF_Z, PITCH, GROUND = range(5, 9)
"""`World.solids` are boxes too, with these further columns. `Z` is the height of the centre."""
DEPTH = 5
"""And this one is that of `World.holes`."""
HEIGHT = 1.5
"""Of every obstacle, m."""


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


def slab(
    x: float,
    y: float,
    length: float,
    width: float,
    underside: float,
    top: float,
    yaw: float = 0,
    *,
    ground: bool = False,
) -> tuple[float, ...]:
    """A level solid between two heights. Ground may be driven on; any other does damage."""
    return x, y, length / 2, width / 2, yaw, (top + underside) / 2, (top - underside) / 2, 0, ground


def ramp(
    x: float, y: float, length: float, width: float, height: float, yaw: float = 0
) -> tuple[float, ...]:
    """Ground that rises from the floor along `yaw`. (x, y) is its middle, as seen from above."""
    angle = math.atan2(height, length)
    half_z = height * math.cos(angle) / 2
    shift, z = half_z * math.sin(angle), height / 2 - half_z * math.cos(angle)
    x, y = x + shift * math.cos(yaw), y + shift * math.sin(yaw)
    return x, y, math.hypot(length, height) / 2, width / 2, yaw, z, half_z, -angle, True


def hole(
    x: float, y: float, length: float, width: float, depth: float, yaw: float = 0
) -> tuple[float, ...]:
    """A rectangle where the floor is `depth` m lower. Holes must not overlap or meet."""
    return x, y, length / 2, width / 2, yaw, depth


def stance(
    x: float, y: float, yaw: float, z: float = 0, pitch: float = 0, roll: float = 0
) -> np.ndarray:
    """How a robot stands: the 4 × 4 pose of the point between its wheels' undersides."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation(roll, pitch, yaw), (x, y, z)
    return pose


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
    """They keep clear of the obstacles, and know nothing of solids and holes."""
    solids: np.ndarray = field(default_factory=lambda: np.empty((0, 9)))
    holes: np.ndarray = field(default_factory=lambda: np.empty((0, 6)))

    def __post_init__(self) -> None:
        for name, columns in {"obstacles": 7, "solids": 9, "holes": 6}.items():
            rows = np.array(getattr(self, name), float)
            if rows.size and rows.shape[-1] != columns:
                raise InputError(f"{name}: each needs {columns} numbers, not {rows.shape[-1]}")
            object.__setattr__(self, name, rows.reshape(-1, columns))
        if not (self.solids[:, [HALF_X, HALF_Y, HALF_Z]] > 0).all():
            raise InputError("solids: each needs a length, a width, and a top above its underside")
        if not (self.holes[:, [HALF_X, HALF_Y, DEPTH]] > 0).all():
            raise InputError("holes: each needs a length, a width and a depth above 0")
        for walker in self.walkers:
            if not walker.errands or not all(errand.speed > 0 for errand in walker.errands):
                raise InputError(f"the walker at {walker[:2]} needs errands with speeds above 0")

    @property
    def flat(self) -> bool:
        """Whether it looks the same at every height."""
        return not (len(self.solids) or len(self.holes))

    def plan(self, ground: bool = True) -> np.ndarray:
        """Its obstacles, and then its solids and holes as obstacles, as a map would show them."""
        solids = self.solids if ground else self.solids[self.solids[:, GROUND] == 0]
        boxes = np.vstack([solids[:, :RADIUS], self.holes[:, :RADIUS]])
        return np.vstack(
            [self.obstacles, np.column_stack([boxes, np.tile((0, 1), (len(boxes), 1))])]
        )

    def room(self, x: float, y: float) -> float:
        """From a point to the nearest obstacle, solid or hole, as seen from above, m."""
        flat = self if self.flat else World(self.plan())
        return float(flat.distances(x, y).min(initial=math.inf))

    def moved(self, pose: Pose) -> "World":
        """With the obstacles, solids and holes that were round its origin round `pose`."""

        def move(rows: np.ndarray) -> np.ndarray:
            rows = rows.copy()
            rows[:, :2] = place(np.array([pose], float), rows[:, :2])
            rows[:, YAW] += pose[2]
            return rows

        return replace(
            self, obstacles=move(self.obstacles), solids=move(self.solids), holes=move(self.holes)
        )

    def distances(self, x: float, y: float) -> np.ndarray:
        """From a point to each obstacle's surface; not positive inside it."""
        o = self.obstacles
        local = (x - o[:, X] + 1j * (y - o[:, Y])) * np.exp(-1j * o[:, YAW])
        gaps = np.abs([local.real, local.imag]) - o[:, [HALF_X, HALF_Y]].T
        return np.hypot(*np.maximum(gaps, 0)) - o[:, RADIUS]

    def started_at(self, places: np.ndarray, room: float, rng: np.random.Generator) -> "World":
        """This world, starting at the first of (n, 2) places with `room` all around it."""
        for x, y in places.tolist():
            if self.room(x, y) > room:
                return replace(self, start=(x, y, rng.uniform(-np.pi, np.pi)))
        raise InputError(f"found no place to start with {room:.2f} m of room around it")
