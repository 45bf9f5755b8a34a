"""A ray-cast lidar with noise, dropouts and a minimum range."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numba import njit

from crl_shield.messages import Pose, Scan, compose
from crl_shield.robot.sensors import Lidar
from crl_shield.sim.world import HALF_X, HALF_Y, RADIUS, VISIBLE, YAW, World, X, Y

NO_RETURN = {"inf": math.inf, "nan": math.nan, "zero": 0.0}


class SimulatedLidar:
    def __init__(self, lidar: Lidar, index: int) -> None:
        self._lidar, self._index = lidar, index
        all_round = lidar.fov > math.tau - 1e-3
        self._increment = math.tau / lidar.beams if all_round else lidar.fov / (lidar.beams - 1)
        self._first = -math.pi if all_round else -lidar.fov / 2
        angles = self._first + self._increment * np.arange(lidar.beams)
        self._beams = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        self.struck = np.full(lidar.beams, -1)
        """Per beam of the last scan, the index of the obstacle that it ended on, or −1."""

    def scan(self, world: World, base: Pose, stamp: float, rng: np.random.Generator) -> Scan:
        """With every beam taken at once."""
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
        ranges = np.concatenate(parts)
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
