"""Which remembered points a cloud says nothing about, because no ray has passed at their height.

A low box leaves a sensor's view as the robot comes near, and a table top slips between two beams.
Seen from above, rays then pass both. So each point keeps the heights at which it was hit.
"""

import math

import numpy as np
from numba import njit

from crl_shield.sensing import relief, surfaces
from crl_shield.sensing.rays import BEARINGS
from crl_shield.sensing.views import Plain, direction

SAME_RAY, BESIDE = 0.003, 0.015
"""A ray goes through a thin thing if it passes within the first; or within the second, with rays
that pass above and below it too, m."""
PITCH = 0.03
"""The robot may pitch by so many rad. Its outermost rays may then pass by what they seem to hit."""
PATIENCE = 1.0
"""Rays that are farther apart than a thin thing is thick refute it only after so many seconds."""


@njit(cache=True, error_model="numpy")
def overlooked(
    points: np.ndarray,
    now: Plain,
    things: np.ndarray,
    rays: tuple[np.ndarray, np.ndarray, np.ndarray],
    height: float,
    tolerance: float,
    time: float,
) -> np.ndarray:
    """For rows of `surfaces`. `things` are the view's layer, from a sensor at this `height`."""
    (_, x, y, first), (starts, ranges, heights) = now, rays
    result = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        dx, dy = points[i, surfaces.X] - x, points[i, surfaces.Y] - y
        k, r = round(direction(dx, dy, first, BEARINGS)) % BEARINGS, math.sqrt(dx * dx + dy * dy)
        low, high = points[i, surfaces.LOW], points[i, surfaces.HIGH]
        # A ray that slides back over a box's top must not take the box's edge along.
        lowest, highest = things[relief.LOW, k], things[relief.HIGH, k]
        upright = min(high - low, highest - lowest) >= relief.TALL
        met = things[relief.RANGE, k] < r + tolerance * upright
        if met and lowest - 2 * BESIDE < high and low < highest + 2 * BESIDE:
            continue
        sway = (BESIDE + PITCH * r) * (not points[i, surfaces.THIN])
        through, blocked, below, above = False, False, np.inf, np.inf
        for j in range(starts[k], starts[k + 1]):
            z, passes = height + (heights[j] - height) * r / ranges[j], ranges[j] > r + tolerance
            if z < low - SAME_RAY:
                below = low - z if passes else np.inf
            elif z > high + SAME_RAY:
                above = z - high if passes else np.inf
                break
            else:
                grazes = (j == starts[k] and z > high - sway) or (
                    j == starts[k + 1] - 1 and z < low + sway
                )
                through |= passes and not grazes
                blocked |= not passes and low + BESIDE < z
        waited = time > points[i, surfaces.TIME] + PATIENCE
        beside = (
            max(below, above) < np.inf
            and (min(below, above) if waited else max(below, above)) < BESIDE
        )
        result[i] = blocked or not (through or beside)
    return result


@njit(cache=True)
def note_heights(points: np.ndarray, now: Plain, things: np.ndarray, time: float) -> None:
    """Give the points of this view, which come first, the heights of their things."""
    _, x, y, first = now
    for i in range(len(points)):
        if points[i, surfaces.TIME] != time:
            break
        dx, dy = points[i, surfaces.X] - x, points[i, surfaces.Y] - y
        k = round(direction(dx, dy, first, BEARINGS))
        points[i, surfaces.LOW], points[i, surfaces.HIGH] = (
            things[relief.LOW, k],
            things[relief.HIGH, k],
        )
