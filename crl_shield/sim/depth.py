"""Simulated 3-D lidars, depth cameras, and range sensors, with noise and dropouts."""

import math
from dataclasses import replace

import numpy as np
from numba import njit

from crl_shield.messages import Cloud, Pose, Range
from crl_shield.robot.sensors import OPTICAL, CloudSensor, Mount3D, RangeSensor
from crl_shield.sim.rays import FLOOR, Fan, cast
from crl_shield.sim.world import World, stance
from crl_shield.support.errors import InputError

WIDEST = math.radians(170)
"""Of a pinhole camera."""
CONE_STEP, CONE_ROWS = 0.005, 9
"""A cone is filled with columns this far apart, in rad, of so many rays."""


def _axes(mount: Mount3D | None) -> np.ndarray:
    """The sensor's 4 × 4 pose on the robot, with x ahead and z up whatever its frame has."""
    assert mount, "a profile that has been loaded has its mounts"
    return replace(mount, optical=False).matrix


class SimulatedCloud:
    """Its clouds are organised, with the highest row first, and NaN where nothing returns.

    A lidar's columns run anticlockwise. A camera's run from left to right, as in its image.
    """

    def __init__(self, sensor: CloudSensor, index: int) -> None:
        self._sensor, self._index, self._mount = sensor, index, _axes(sensor.mount)
        across, down = np.linspace(-1, 1, sensor.columns), np.linspace(1, -1, sensor.rows)
        camera = sensor.kind == "camera"
        if camera:
            if sensor.fov > WIDEST:
                raise InputError("cloud.fov: a simulated camera needs one of at most 170 deg")
            bearings = np.arctan(across * math.tan(sensor.fov / 2))
            slopes = np.outer(np.cos(bearings), down * math.tan(sensor.vertical_fov / 2))
        else:
            all_round = sensor.fov > math.tau - 1e-3
            bearings = np.linspace(-1, 1, sensor.columns, endpoint=not all_round)
            bearings *= min(sensor.fov, math.tau) / 2
            slopes = np.tile(np.tan(down * sensor.vertical_fov / 2), (sensor.columns, 1))
        self._fan = Fan(bearings, slopes)
        rays = np.stack(np.broadcast_arrays(np.cos(bearings), np.sin(bearings), slopes.T), axis=-1)
        lengths = np.linalg.norm(rays, axis=-1)
        directions = rays / lengths[..., None]
        # A camera's limits are on the depth along its axis.
        depths = directions[..., 0] if camera else np.ones_like(lengths)
        self._reach = sensor.range_max / depths.min()
        if sensor.mount and sensor.mount.optical:
            directions = directions @ OPTICAL
        self._order = np.s_[:, :: -1 if camera else 1]
        self._rays = [
            np.ascontiguousarray(each[self._order], np.float32)
            for each in (directions, lengths, depths)
        ]
        self.directions = self._rays[0]
        """Each point's unit vector in the sensor's frame."""
        self.duration = 0.0 if camera else float(np.ptp(bearings)) / math.tau / sensor.rate
        """Of a cloud, if a lidar spins at its rate, s."""
        self.struck = np.full(lengths.shape, FLOOR)
        """Per point of the last cloud, the index of the obstacle that it is on, or negative."""

    def cloud(
        self, world: World, base: Pose | np.ndarray, stamp: float, rng: np.random.Generator
    ) -> Cloud:
        """With every point taken at once. `base` is a pose on the floor, or a `stance`."""
        return self.sweep(world, [world.obstacles], _stances(base), stamp, 0.0, rng)

    def sweep(
        self,
        world: World,
        obstacles: list[np.ndarray],
        stances: np.ndarray,
        stamp: float,
        duration: float,
        rng: np.random.Generator,
    ) -> Cloud:
        """An equal share of the columns is taken at each of n moments in turn.

        Each moment has its `obstacles`, and one of the robot's (n, 4, 4) `stances`.
        """
        sensor = self._sensor
        found = cast(self._fan, world, obstacles, stances @ self._mount, self._reach)
        ranges, self.struck = (each.T[self._order] for each in found)
        limits = sensor.range_min, sensor.range_max
        points = _points(ranges, *self._rays, *limits, sensor.noise, sensor.dropout, rng)
        times = None
        if duration:
            times = np.tile(np.linspace(0, duration, sensor.columns, dtype="f"), (sensor.rows, 1))
        return Cloud(points, stamp, self._index, "", times)


@njit(cache=True)
def _points(
    ranges: np.ndarray,
    directions: np.ndarray,
    lengths: np.ndarray,
    depths: np.ndarray,
    near: float,
    far: float,
    sigma: float,
    dropout: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Add the noise, and lose what is out of range or out of luck."""
    points = np.empty(directions.shape, np.float32)
    for row in range(ranges.shape[0]):
        for column in range(ranges.shape[1]):
            r = ranges[row, column] * lengths[row, column]
            if r < np.inf:
                r += sigma * rng.standard_normal()
            if not near <= r * depths[row, column] <= far or (dropout and rng.random() < dropout):
                r = np.nan
            for axis in range(3):
                points[row, column, axis] = r * directions[row, column, axis]
    return points


class SimulatedRange:
    """The nearest thing in a cone. Only a cliff sensor gets an echo from the level floor."""

    def __init__(self, sensor: RangeSensor, index: int) -> None:
        self._sensor, self._index, self._mount = sensor, index, _axes(sensor.mount)
        half = sensor.fov / 2
        bearings = np.linspace(-half, half, 2 * math.ceil(half / CONE_STEP) + 1)
        highest = np.sqrt(np.maximum((np.cos(bearings) / math.cos(half)) ** 2 - 1, 0))
        self._fan = Fan(bearings, np.outer(highest, np.linspace(-1, 1, CONE_ROWS)))
        self._lengths, self._sees_floor = np.hypot(1, self._fan.slopes), sensor.is_cliff_sensor
        self.struck = FLOOR
        """The index of the obstacle that the last reading came from, or negative."""

    def range(
        self, world: World, base: Pose | np.ndarray, stamp: float, rng: np.random.Generator
    ) -> Range:
        """`base` is a pose on the floor, or a `stance`."""
        return self.among(world, world.obstacles, _stances(base)[0], stamp, rng)

    def among(
        self,
        world: World,
        obstacles: np.ndarray,
        base: np.ndarray,
        stamp: float,
        rng: np.random.Generator,
    ) -> Range:
        """The same, with other obstacles than the world's own."""
        sensor, poses = self._sensor, (base @ self._mount)[None]
        ranges, struck = cast(self._fan, world, [obstacles], poses, sensor.range_max)
        ranges = np.where(self._sees_floor | (struck != FLOOR), ranges * self._lengths, np.inf)
        nearest = float(ranges.min()) + sensor.noise * rng.standard_normal()
        self.struck = int(struck.flat[ranges.argmin()])
        if not sensor.range_min <= nearest <= sensor.range_max:
            nearest, self.struck = math.copysign(math.inf, nearest - sensor.range_min), FLOOR
        return Range(nearest, sensor.fov, sensor.range_min, sensor.range_max, stamp, self._index)


def _stances(base: Pose | np.ndarray) -> np.ndarray:
    return np.array([base if np.ndim(base) == 2 else stance(*base)], float)
