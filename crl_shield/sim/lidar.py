"""A ray-cast lidar with noise, dropouts and a minimum range."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numba import njit

from crl_shield.messages import Pose, Scan, compose
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import Lidar
from crl_shield.robot.urdf import base_height, link_pose, read_urdf, shape_extents
from crl_shield.sim.rays import Fan, cast
from crl_shield.sim.world import HALF_X, HALF_Y, RADIUS, VISIBLE, YAW, World, X, Y, stance

NO_RETURN = {"inf": math.inf, "nan": math.nan, "zero": 0.0}


def scan_height(profile: Profile, lidar: Lidar) -> float:
    """Above the floor: that of its link in the URDF, or without one the top of the robot, m."""
    model = read_urdf(Path(profile.urdf))
    if any(link.get("name") == lidar.frame for link in model.findall("link")):
        return base_height(model) + float(link_pose(model, lidar.frame)[2, 3])
    return base_height(model) + float(shape_extents(model, np.eye(3)[2:]).max(initial=0.0))


class SimulatedLidar:
    def __init__(self, lidar: Lidar, index: int, height: float = 0.2) -> None:
        """Its `height` above the floor, in m, matters only among solids and holes."""
        self._lidar, self._index = lidar, index
        x, y, yaw, sense = lidar.placement
        self._mount = stance(x, y, yaw, height, roll=math.pi * (sense < 0))
        all_round = lidar.fov > math.tau - 1e-3
        self._increment = math.tau / lidar.beams if all_round else lidar.fov / (lidar.beams - 1)
        self._first = -math.pi if all_round else -lidar.fov / 2
        angles = self._first + self._increment * np.arange(lidar.beams)
        self._beams = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        self._fan = Fan(angles, np.zeros((lidar.beams, 1)))
        self.struck = np.full(lidar.beams, -1)
        """Per beam of the last scan, the index of the obstacle that it ended on, or negative."""

    def scan(self, world: World, base: Pose, stamp: float, rng: np.random.Generator) -> Scan:
        """With every beam taken at once."""
        if not world.flat:
            return self.sweep_3d(world, [world.obstacles], stance(*base)[None], stamp, 0.0, rng)
        return self.sweep([world.obstacles], np.array([base], float), stamp, 0.0, rng)

    @property
    def duration(self) -> float:
        """Of a scan, if the lidar spins at its rate, s."""
        return self._increment * (self._lidar.beams - 1) / math.tau / self._lidar.rate

    def sweep(
        self,
        obstacles: Sequence[np.ndarray],
        bases: np.ndarray,
        stamp: float,
        duration: float,
        rng: np.random.Generator,
    ) -> Scan:
        """An equal share of the beams is taken at each of n moments in turn.

        Each moment has its `obstacles`, and its row in the robot's (n, 3) poses.
        """
        lidar = self._lidar
        *mount, sense = lidar.placement
        edges = (
            np.linspace(0, lidar.beams, len(bases) + 1).astype(int)
            if duration
            else (0, lidar.beams)
        )
        parts = [
            _cast(
                things,
                *compose(base, (mount[0], mount[1], mount[2])),
                sense,
                self._beams[start:end],
                self._first + start * self._increment,
                self._increment,
                lidar.range_max,
                self.struck[start:end],
            )
            for things, base, (start, end) in zip(
                obstacles, bases.tolist(), itertools.pairwise(edges), strict=True
            )
        ]
        return self._report(np.concatenate(parts), stamp, duration, rng)

    def sweep_3d(
        self,
        world: World,
        obstacles: list[np.ndarray],
        stances: np.ndarray,
        stamp: float,
        duration: float,
        rng: np.random.Generator,
    ) -> Scan:
        """The same in a world that is not flat, from the robot's (n, 4, 4) `stances`."""
        poses = stances @ self._mount
        ranges, struck = cast(self._fan, world, obstacles, poses, self._lidar.range_max)
        self.struck[:] = struck.ravel()
        return self._report(ranges.ravel().astype(np.float32), stamp, duration, rng)

    def _report(
        self, ranges: np.ndarray, stamp: float, duration: float, rng: np.random.Generator
    ) -> Scan:
        lidar = self._lidar
        limits = lidar.range_min, lidar.range_max
        noise = rng.standard_normal(lidar.beams, np.float32)
        luck = rng.random(lidar.beams if lidar.dropout else 0)
        _spoil(ranges, noise, lidar.noise, luck, lidar.dropout, *limits, NO_RETURN[lidar.no_return])
        geometry = self._first, self._increment, *limits
        return Scan(ranges, *geometry, stamp, self._index, "", duration / (lidar.beams - 1))


@njit(cache=True)
def _spoil(
    ranges: np.ndarray,
    noise: np.ndarray,
    sigma: float,
    luck: np.ndarray,
    dropout: float,
    near: float,
    far: float,
    no_return: float,
) -> None:
    """Add the noise, and lose what is out of range or out of luck."""
    for i in range(len(ranges)):
        r = ranges[i] + np.float32(sigma) * noise[i]
        ranges[i] = r if np.float32(near) <= r <= np.float32(far) else no_return
    for i in range(len(luck)):
        ranges[i] = no_return if luck[i] < dropout else ranges[i]


@njit(cache=True, error_model="numpy")
def _cast(
    obstacles: np.ndarray,
    x: float,
    y: float,
    yaw: float,
    sense: float,
    beams: np.ndarray,
    first: float,
    increment: float,
    reach: float,
    struck: np.ndarray,
) -> np.ndarray:
    """Exact ranges. Each obstacle is tested only against the beams that cross its outer circle."""
    count = len(beams)
    ranges = np.full(count, np.inf, np.float32)
    struck[:] = -1
    for index, o in enumerate(obstacles):
        dx, dy = o[X] - x, o[Y] - y
        size = math.sqrt(o[HALF_X] ** 2 + o[HALF_Y] ** 2) + o[RADIUS]
        distance = math.sqrt(dx * dx + dy * dy)
        if not o[VISIBLE] or distance - size > reach:
            continue
        spread = math.asin(size / distance) if size < distance else math.pi
        start = (sense * (math.atan2(dy, dx) - yaw) - spread - first) % math.tau
        # The lidar's position and heading in the obstacle's frame.
        px = -dx * math.cos(o[YAW]) - dy * math.sin(o[YAW])
        py = dx * math.sin(o[YAW]) - dy * math.cos(o[YAW])
        cos, sin = math.cos(yaw - o[YAW]), math.sin(yaw - o[YAW])
        for begin in (start, start - math.tau):
            end = min(count, math.floor((begin + 2 * spread) / increment) + 1)
            for i in range(max(0, math.ceil(begin / increment)), end):
                ux = cos * beams[i, 0] - sin * sense * beams[i, 1]
                uy = sin * beams[i, 0] + cos * sense * beams[i, 1]
                if o[RADIUS] > 0:
                    along = -px * ux - py * uy
                    half_chord = math.sqrt(max(o[RADIUS] ** 2 - distance**2 + along**2, 0.0))
                    enter, leave = along - half_chord, along + half_chord
                    enter = enter if enter > 0 else leave  # from within, its far side
                else:
                    mx, my, hx, hy = -px / ux, -py / uy, o[HALF_X] / abs(ux), o[HALF_Y] / abs(uy)
                    if abs(uy) < 1e-9:
                        my, hy = 0.0, (np.inf if abs(py) <= o[HALF_Y] else -1.0)
                    if abs(ux) < 1e-9:
                        mx, hx = 0.0, (np.inf if abs(px) <= o[HALF_X] else -1.0)
                    enter, leave = max(mx - hx, my - hy), min(mx + hx, my + hy)
                if enter <= leave and leave > 0 and enter < ranges[i]:
                    ranges[i], struck[i] = max(enter, 0.0), index
    return ranges
