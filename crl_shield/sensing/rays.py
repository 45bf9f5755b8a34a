"""Cutting a cloud down, once, when it arrives: to the nearest return in each small solid angle."""

import math

import numpy as np
from numba import njit

from crl_shield.messages import MAX_POINTS, Cloud, Rays
from crl_shield.robot.sensors import CloudSensor, Mount3D

BEARINGS, ROWS = 720, 128
"""The solid angles are 0.5° wide, and from 0.9° high at the horizon to 1.8° at 45°."""
DENSE = 320 * 240
"""An organised cloud of several times this size gives only every so many rows and columns."""
LONGEST = 1.0
"""A point whose time is farther than this from the stamp is taken to have none, s."""
BORROWED = 2
"""A bearing that falls between a coarse sensor's beams takes a neighbour's, up to this far off."""
_CHUNK = 1024
_FAST = {"contract", "reassoc", "arcp", "nsz"}
_NOTHING = np.empty(0, np.float32)


def reduce(
    cloud: Cloud, sensor: CloudSensor, mount: Mount3D, velocity: tuple[float, float, float]
) -> Rays:
    """`velocity` is the robot's linear, angular and lateral one. It undoes a spinning lidar's skew.

    The rays are as seen at the last point's time, and have that as their stamp.
    """
    points, stamp = np.asarray(cloud.points), float(cloud.stamp)
    unusable = Rays(np.empty(0, np.int64), _NOTHING, _NOTHING, stamp, cloud.sensor, cloud.frame)
    if points.ndim not in (2, 3) or points.shape[-1] != 3 or points.dtype.kind not in "fiu":
        return unusable
    unusable = unusable._replace(size=points.size // 3)
    if unusable.size > MAX_POINTS or (
        cloud.times is not None and np.size(cloud.times) != unusable.size
    ):
        return unusable
    grid = points if points.ndim == 3 else points[None]
    skip = max(min(math.isqrt(unusable.size // DENSE), len(grid) // 200), 1)
    ages, duration = np.empty((0, 0), np.float32), 0.0
    if cloud.times is not None:
        times = np.reshape(cloud.times, grid.shape[:2])[::skip, ::skip].astype(np.float32)
        times[~(np.abs(times) <= LONGEST)] = 0
        last = float(times.max(initial=-LONGEST))
        ages, stamp = last - times, stamp and stamp + last
        duration = float(ages.max(initial=0))
    plain = np.asarray(grid[::skip, ::skip], np.float32).view()
    plain.flags.writeable = False
    limits = max(sensor.range_min, 0.02), sensor.range_max
    image, checksum = _nearest(plain, ages, mount.matrix, velocity, *limits)
    starts, ranges, heights = _packed(image)
    about = unusable.size, checksum, duration, velocity[1] * duration
    return Rays(starts, ranges, heights, stamp, cloud.sensor, cloud.frame, *about)


_SIGNATURE = (
    "Tuple((f4[:, :, ::1], f8))"
    "(Array(f4, 3, 'A', True, aligned=False), f4[:, :], f8[:, ::1], UniTuple(f8, 3), f8, f8)"
)


@njit(cache=True, fastmath=_FAST, error_model="numpy")
def _place(
    chunk: np.ndarray,
    pose: np.ndarray,
    velocity: tuple[float, float, float],
    near: float,
    far: float,
    bins: np.ndarray,
) -> float:
    """Turn rows of x, y, z and age into range and height, in place. Returns a checksum.

    `bins` gets each point's solid angle, or −1. Without branches, so that it vectorises.
    """
    f, m = np.float32, pose.astype(np.float32)
    (xx, xy, xz, at_x), (yx, yy, yz, at_y), (zx, zy, zz, at_z) = m[0], m[1], m[2]
    v, w, lateral = f(velocity[0]), f(velocity[1]), f(velocity[2])
    xs, ys, zs, ages = chunk[0], chunk[1], chunk[2], chunk[3]
    least, most, checksum = f(near * near), f(far * far), f(0)
    for i in range(len(bins)):
        a, b, c = xs[i], ys[i], zs[i]
        returned = (a * a + b * b + c * c >= least) & (a * a + b * b + c * c <= most)
        a, b, c = (a if returned else f(1)), (b if returned else f(1)), (c if returned else f(1))
        x, y, z = xx * a + xy * b + xz * c, yx * a + yy * b + yz * c, zx * a + zy * b + zz * c
        turn = w * ages[i]
        sin, less = turn - turn * turn * turn / f(6), turn * turn / f(2)
        x, y = (
            x - less * (x + at_x) + sin * (y + at_y) - v * ages[i],
            y - less * (y + at_y) - sin * (x + at_x) - lateral * ages[i],
        )
        level = math.sqrt(x * x + y * y) + f(1e-6)
        row = np.int32((z / (level + abs(z)) + f(1)) * f(ROWS / 2 - 1e-3))
        # atan2, to 0.04°, in turns. The library's does not vectorise.
        ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + f(1e-9))
        square = ratio * ratio
        turns = ratio * (f(0.158416) + square * (f(-0.045947) + square * f(0.012627)))
        turns = f(0.25) - turns if abs(y) > abs(x) else turns
        turns = f(0.5) - turns if x < 0 else turns
        bearing = np.int32((f(1) - turns if y < 0 else turns) * f(BEARINGS) + f(0.5))
        bearing = bearing if bearing < BEARINGS else np.int32(0)
        bins[i] = row * BEARINGS + bearing if returned & (bearing >= 0) & (row >= 0) else -1
        xs[i], zs[i], checksum = level, z + at_z, checksum + a + b + c
    return float(checksum)


@njit(_SIGNATURE, cache=True)
def _nearest(
    grid: np.ndarray,
    ages: np.ndarray,
    pose: np.ndarray,
    velocity: tuple[float, float, float],
    near: float,
    far: float,
) -> tuple[np.ndarray, float]:
    """The least range, or inf, and that return's height, as (rows, 2, BEARINGS); and a checksum.

    Rows without a return are left out.
    """
    ranges, heights = np.empty(ROWS * BEARINGS, np.float32), np.empty(ROWS * BEARINGS, np.float32)
    chunk, bins = np.zeros((4, _CHUNK), np.float32), np.empty(_CHUNK, np.int32)
    used, checksum = np.zeros(ROWS, np.bool_), 0.0
    for line in range(len(grid)):
        for start in range(0, grid.shape[1], _CHUNK):
            count = min(_CHUNK, grid.shape[1] - start)
            points, xs, ys, zs = grid[line, start : start + count], chunk[0], chunk[1], chunk[2]
            for i in range(count):
                xs[i], ys[i], zs[i] = points[i, 0], points[i, 1], points[i, 2]
            for i in range(count * (len(ages) > 0)):
                chunk[3, i] = ages[line, start + i]
            checksum += _place(chunk, pose, velocity, near, far, bins[:count])
            for i in range(count):
                at = np.uint32(bins[i])
                if at < len(ranges):
                    row = at // np.uint32(BEARINGS)
                    if not used[row]:
                        used[row], ranges[row * BEARINGS : (row + 1) * BEARINGS] = True, np.inf
                    old = ranges[at]
                    ranges[at], heights[at] = min(old, xs[i]), zs[i] if xs[i] < old else heights[at]
    image = np.empty((used.sum(), 2, BEARINGS), np.float32)
    for n, first in enumerate(np.flatnonzero(used) * BEARINGS):
        for k in range(BEARINGS):
            image[n, 0, k], image[n, 1, k] = (
                ranges[np.uint64(first + k)],
                heights[np.uint64(first + k)],
            )
    return image, checksum


@njit(cache=True)
def _packed(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    counts = np.zeros(BEARINGS, np.int32)
    for row in range(len(image)):
        for k in range(BEARINGS):
            counts[k] += np.int32(image[row, 0, k] < np.inf)
    sources, starts = np.arange(BEARINGS), np.zeros(BEARINGS + 1, np.int64)
    for k in range(BEARINGS):
        for off in range(1, 1 + BORROWED * (counts[k] == 0)):
            before, after = k - off, k + off - BEARINGS
            if counts[before] and (counts[after] or counts[k + 1 + BORROWED - off - BEARINGS]):
                sources[k] = before % BEARINGS
                break
        starts[k + 1] = starts[k] + counts[sources[k]]
    ranges, heights = np.empty(starts[-1] + 1, np.float32), np.empty(starts[-1] + 1, np.float32)
    for k in range(BEARINGS):
        at, own = np.uint64(starts[k]), np.uint64(sources[k])
        for row in range(len(image) * (counts[own] > 0)):
            ranges[at], heights[at] = image[row, 0, own], image[row, 1, own]
            at += np.uint64(image[row, 0, own] < np.inf)
    return starts, ranges[:-1], heights[:-1]


def well_formed(rays: Rays) -> bool:
    starts, count = rays.starts, len(rays.ranges)
    shapes = starts.shape, rays.ranges.shape, rays.heights.shape
    if shapes != ((BEARINGS + 1,), (count,), (count,)) or not math.isfinite(rays.stamp):
        return False
    return _in_order(starts, count)


@njit(cache=True)
def _in_order(starts: np.ndarray, count: int) -> bool:
    sizes = starts[1:] - starts[:-1]
    return bool(starts[0] == 0 and starts[-1] == count and 0 <= sizes.min() <= sizes.max() <= ROWS)
