"""Exact rays in three dimensions, against the floor and its holes, obstacles and solids."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.sim.world import (
    DEPTH,
    GROUND,
    HALF_X,
    HALF_Y,
    HALF_Z,
    HEIGHT,
    PITCH,
    RADIUS,
    VISIBLE,
    YAW,
    World,
    X,
    Y,
    Z,
)

FLOOR, SOLID = -1, -2
"""What a ray ended on, if not on an obstacle, which goes by its index."""


class Fan(NamedTuple):
    """A sensor's rays in upright columns, in a frame with x ahead and z up."""

    bearings: np.ndarray
    """Per column, ascending within [−π, π], rad."""
    slopes: np.ndarray
    """(columns, rows): how much each ray rises in a metre along its bearing."""


def cast(
    fan: Fan, world: World, obstacles: list[np.ndarray], poses: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Per ray, how far along its bearing it ends (inf if nowhere), and on what.

    An equal share of the columns is cast from each of the sensor's (n, 4, 4) `poses` in turn,
    each among its own `obstacles`. Things beyond `reach` m may be left out.
    """
    ranges, struck = np.empty(fan.slopes.shape), np.full(fan.slopes.shape, FLOOR, np.int32)
    columns = len(ranges)
    for i, (things, pose) in enumerate(zip(obstacles, poses, strict=True)):
        part = slice(columns * i // len(poses), columns * (i + 1) // len(poses))
        rays = fan.bearings[part], fan.slopes[part], ranges[part], struck[part]
        _cast(things, world.solids, world.holes, pose, reach, *rays)
    return ranges, struck


@njit(cache=True, error_model="numpy")
def _cast(
    obstacles: np.ndarray,
    solids: np.ndarray,
    holes: np.ndarray,
    pose: np.ndarray,
    reach: float,
    bearings: np.ndarray,
    slopes: np.ndarray,
    ranges: np.ndarray,
    struck: np.ndarray,
) -> None:
    """Each thing is tested only against the columns whose planes cut the box around it."""
    cos, sin = np.cos(bearings), np.sin(bearings)
    _floor(holes, pose, cos, sin, slopes, ranges)
    for index in range(len(obstacles) + len(solids)):
        if index < len(obstacles):
            o, name = obstacles[index], index
            if not o[VISIBLE]:
                continue
            radius, z, pitch = o[RADIUS], HEIGHT / 2, 0.0
            hx, hy, hz = o[HALF_X] + radius, o[HALF_Y] + radius, HEIGHT / 2
        else:
            o, name = solids[index - len(obstacles)], SOLID
            radius, z, pitch = 0.0, o[Z], o[PITCH]
            hx, hy, hz = o[HALF_X], o[HALF_Y], o[HALF_Z]
        dx, dy, dz = pose[0, 3] - o[X], pose[1, 3] - o[Y], pose[2, 3] - z
        if math.sqrt(dx * dx + dy * dy + dz * dz) - math.sqrt(hx * hx + hy * hy + hz * hz) > reach:
            continue
        # The sensor's position and its three axes, in the thing's frame.
        turn = math.cos(o[YAW]), math.sin(o[YAW]), math.cos(pitch), math.sin(pitch)
        px, py, pz = _into(turn, dx, dy, dz)
        ax, ay, az = _into(turn, pose[0, 0], pose[1, 0], pose[2, 0])
        bx, by, bz = _into(turn, pose[0, 1], pose[1, 1], pose[2, 1])
        cx, cy, cz = _into(turn, pose[0, 2], pose[1, 2], pose[2, 2])
        ahead, left = -(px * ax + py * ay + pz * az), -(px * bx + py * by + pz * bz)
        length = hx * abs(ax) + hy * abs(ay) + hz * abs(az)
        size = math.hypot(length, hx * abs(bx) + hy * abs(by) + hz * abs(bz))
        distance = math.hypot(ahead, left)
        spread = math.asin(size / distance) if size < distance else math.pi
        start = (math.atan2(left, ahead) - spread + math.pi) % math.tau - math.pi
        for begin in (start, start - math.tau):
            first = np.searchsorted(bearings, begin)
            for i in range(first, np.searchsorted(bearings, begin + 2 * spread, side="right")):
                c, s = cos[i], sin[i]
                ux, uy, uz = c * ax + s * bx, c * ay + s * by, c * az + s * bz
                nx, ny, nz = c * bx - s * ax, c * by - s * ay, c * bz - s * az
                if abs(c * left - s * ahead) > hx * abs(nx) + hy * abs(ny) + hz * abs(nz):
                    continue
                if c * ahead + s * left < -(hx * abs(ux) + hy * abs(uy) + hz * abs(uz)):
                    continue
                for j in range(slopes.shape[1]):
                    rise = slopes[i, j]
                    vx, vy, vz = ux + rise * cx, uy + rise * cy, uz + rise * cz
                    if radius > 0:
                        enter, leave = _circle(px, py, vx, vy, radius)
                    else:
                        enter, leave = _both(_slab(px, vx, hx), _slab(py, vy, hy))
                    enter, leave = _both((enter, leave), _slab(pz, vz, hz))
                    nearer = (enter <= leave) & (leave > 0) & (enter < ranges[i, j])
                    ranges[i, j] = max(enter, 0.0) if nearer else ranges[i, j]
                    struck[i, j] = name if nearer else struck[i, j]


@njit(cache=True, error_model="numpy")
def _floor(
    holes: np.ndarray,
    pose: np.ndarray,
    cos: np.ndarray,
    sin: np.ndarray,
    slopes: np.ndarray,
    ranges: np.ndarray,
) -> None:
    """A ray that meets the floor where it has a hole ends on that hole's side or bottom."""
    z = pose[2, 3]
    for i in range(len(cos)):
        level, upwards = cos[i] * pose[2, 0] + sin[i] * pose[2, 1], pose[2, 2]
        for j in range(slopes.shape[1]):
            vz = level + slopes[i, j] * upwards
            ranges[i, j] = max(z, 0.0) / -vz if vz < 0 or z <= 0 else np.inf
    for hole in holes:
        turn = math.cos(hole[YAW]), math.sin(hole[YAW]), 1.0, 0.0
        hx, hy, above = hole[HALF_X], hole[HALF_Y], z + hole[DEPTH]
        px, py, _ = _into(turn, pose[0, 3] - hole[X], pose[1, 3] - hole[Y], 0.0)
        ax, ay, az = _into(turn, pose[0, 0], pose[1, 0], pose[2, 0])
        bx, by, bz = _into(turn, pose[0, 1], pose[1, 1], pose[2, 1])
        cx, cy, cz = _into(turn, pose[0, 2], pose[1, 2], pose[2, 2])
        for i in range(len(cos)):
            c, s = cos[i], sin[i]
            ux, uy, uz = c * ax + s * bx, c * ay + s * by, c * az + s * bz
            for j in range(slopes.shape[1]):
                rise, t = slopes[i, j], ranges[i, j]
                vx, vy, vz = ux + rise * cx, uy + rise * cy, uz + rise * cz
                if abs(px + t * vx) < hx and abs(py + t * vy) < hy:
                    side = min(_slab(px, vx, hx)[1], _slab(py, vy, hy)[1])
                    end = min(side, above / -vz) if vz < 0 else side
                    ranges[i, j] = np.inf if vz > 0 and z + end * vz > 0 else end


@njit(cache=True, error_model="numpy")
def ground_under(
    solids: np.ndarray, holes: np.ndarray, x: float, y: float, z: float
) -> tuple[float, int]:
    """The height of the first ground straight down from a point, and the hole there, or −1."""
    height, within = 0.0, -1
    for index, hole in enumerate(holes):
        turn = math.cos(hole[YAW]), math.sin(hole[YAW]), 1.0, 0.0
        px, py, _ = _into(turn, x - hole[X], y - hole[Y], 0.0)
        if abs(px) < hole[HALF_X] and abs(py) < hole[HALF_Y]:
            height, within = -hole[DEPTH], index
    for o in solids:
        if o[GROUND]:
            turn = math.cos(o[YAW]), math.sin(o[YAW]), math.cos(o[PITCH]), math.sin(o[PITCH])
            px, py, pz = _into(turn, x - o[X], y - o[Y], z - o[Z])
            vx, vy, vz = _into(turn, 0.0, 0.0, -1.0)
            within_sides = _both(_slab(px, vx, o[HALF_X]), _slab(py, vy, o[HALF_Y]))
            enter, leave = _both(within_sides, _slab(pz, vz, o[HALF_Z]))
            if enter <= leave and leave > 0:
                height = max(height, z - max(enter, 0.0))
    return height, within


@njit(cache=True, inline="always")
def _into(
    turn: tuple[float, float, float, float], x: float, y: float, z: float
) -> tuple[float, float, float]:
    """A vector in the frame that has this cosine and sine of a yaw, and of a pitch."""
    cos_yaw, sin_yaw, cos_pitch, sin_pitch = turn
    ahead = cos_yaw * x + sin_yaw * y
    left = cos_yaw * y - sin_yaw * x
    return cos_pitch * ahead - sin_pitch * z, left, sin_pitch * ahead + cos_pitch * z


@njit(cache=True, inline="always", error_model="numpy")
def _slab(start: float, speed: float, half: float) -> tuple[float, float]:
    """From when to when `start + t * speed` is within ±`half`."""
    inverse = 1 / (speed if abs(speed) > 1e-12 else 1e-12)
    a, b = (-half - start) * inverse, (half - start) * inverse
    return min(a, b), max(a, b)


@njit(cache=True, inline="always", error_model="numpy")
def _circle(x: float, y: float, vx: float, vy: float, radius: float) -> tuple[float, float]:
    """The same for a circle round the origin. A miss ends before it begins."""
    inverse = 1 / max(vx * vx + vy * vy, 1e-24)
    nearest = -(x * vx + y * vy) * inverse
    square = nearest * nearest - (x * x + y * y - radius * radius) * inverse
    half = math.sqrt(square) if square >= 0 else -1.0
    return nearest - half, nearest + half


@njit(cache=True, inline="always")
def _both(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    return max(a[0], b[0]), min(a[1], b[1])
