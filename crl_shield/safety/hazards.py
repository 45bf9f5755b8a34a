"""Hazards: all that sensing knows, in one type. Each is a row of an array, and means a disc.

At the time t from now, which is s = AGE + t after its sighting, whatever it stands for lies within

    RADIUS + SPREAD · s + ACCELERATION · s² / 2    of    (X, Y) + (VX, VY) · s

and, if it has a TOP_SPEED, also within RADIUS + TOP_SPEED · s of (X, Y).
"""

import math
from enum import IntEnum

import numpy as np
from numba import njit

X, Y, RADIUS, TOLERATES, KIND, PADDED, VX, VY, SPREAD, ACCELERATION, TOP_SPEED, AGE = range(12)
"""RADIUS, in m, holds noise, beam spacing and drift. TOLERATES is the speed in m/s below which the
robot may touch it. PADDED is 1, or 0 where an escape has put a clearance of its own in RADIUS.
SPREAD, in m/s, is the error of the velocity; a hazard with neither stands still. AGE is in s; in a
fixed frame it holds the time of the sighting instead."""
OVER = AGE + 1
"""The number of the footprint's parts, which are listed lowest first, that pass under it."""
COLUMNS = OVER + 1

CREEP = 0.1
"""The speed that doubt and allowed contact tolerate, m/s. To a mover, a slower robot is at rest."""


class Kind(IntEnum):
    """What a hazard comes from. It names the reason for a decision, and the check ignores it."""

    OBSTACLE = 0
    UNSEEN = 1
    MARKED = 2
    VANISHED = 3
    DEAD_SECTOR = 4
    PERSON = 5
    BLIND_CORNER = 6
    STANDING = 7
    DROP = 8
    OVERHEAD = 9
    SLOPE = 10


def still(points: np.ndarray, radius: float, kind: Kind, tolerates: float = 0.0) -> np.ndarray:
    """Hazards at (n, 2) points that do not move."""
    hazards = np.zeros((len(points), COLUMNS))
    hazards[:, :2], hazards[:, RADIUS : PADDED + 1] = points, (radius, tolerates, kind, 1)
    return hazards


@njit(cache=True)
def around(
    hazards: np.ndarray, x: float, y: float, yaw: float, now: float, horizon: float
) -> np.ndarray:
    """Hazards of a fixed frame as a robot at (x, y, yaw) sees them.

    Those that do not move are left out if they are more than `horizon` m away. The check
    would overlook a NaN, so that is an error.
    """
    near, count = np.empty((len(hazards), COLUMNS), np.float32), 0
    cos, sin = math.cos(yaw), math.sin(yaw)
    for i in range(len(hazards)):
        dx, dy, vx, vy = hazards[i, X] - x, hazards[i, Y] - y, hazards[i, VX], hazards[i, VY]
        moves = vx or vy or hazards[i, SPREAD]
        if moves or not dx * dx + dy * dy >= (horizon + hazards[i, RADIUS]) ** 2:
            for column in range(COLUMNS):
                near[count, column] = hazards[i, column]
            near[count, X], near[count, Y] = cos * dx + sin * dy, cos * dy - sin * dx
            near[count, VX], near[count, VY] = cos * vx + sin * vy, cos * vy - sin * vx
            near[count, AGE] = now - hazards[i, AGE]
            count += 1
    if np.isnan(near[:count]).any():
        raise ValueError("a hazard or the pose is not a number")
    return near[:count]
