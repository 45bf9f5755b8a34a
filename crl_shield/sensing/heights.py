"""Remembered points with heights: when a cloud can refute one, and what it keeps the robot from.

A low box leaves a sensor's view as the robot comes near, and a table top slips between two beams.
Seen from above, rays then pass both. So each point keeps the heights at which it was hit, and stays
until rays have passed there.
"""

import math

import numpy as np
from numba import njit

from crl_shield.sensing import relief, surfaces
from crl_shield.sensing.rays import BEARINGS
from crl_shield.sensing.surfaces import HIGH, LOW, TIME, X, Y
from crl_shield.sensing.views import Plain, direction

SAME_RAY, BESIDE = 0.003, 0.015
"""A ray is at a point's very height within the first, and all but touches it within the other."""
STILL = 1e-8
"""With less growth of `Motion.variance` than this, the robot has not moved, m²."""
PITCH = 0.03
"""The robot may pitch by so many rad. Its outermost rays may then pass by what they seem to hit."""
PATIENCE = 15
"""After so many clouds with a ray beside it, and none on it, a thin thing has gone."""
SPACING, SAME_SURFACE = 0.03, 0.2
"""Neighbouring returns that are farther apart than the first, and no farther than the second, get
points between them, m."""


@njit(cache=True, error_model="numpy")
def overlooked(
    points: np.ndarray,
    now: Plain,
    things: np.ndarray,
    rays: tuple[np.ndarray, np.ndarray, np.ndarray],
    height: float,
    tolerance: float,
    variance: float,
) -> np.ndarray:
    """Which rows of `surfaces` this cloud says nothing about.

    `things` are the view's layer, from a sensor at this `height`.
    """
    (_, x, y, first), (starts, ranges, heights) = now, rays
    result = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        dx, dy, low, high = points[i, X] - x, points[i, Y] - y, points[i, LOW], points[i, HIGH]
        k, r = round(direction(dx, dy, first, BEARINGS)) % BEARINGS, math.sqrt(dx * dx + dy * dy)
        # A ray that slides back over a box's top must not take the box's edge along.
        lowest, highest = things[relief.LOW, k], things[relief.HIGH, k]
        upright = min(high - low, highest - lowest) >= relief.TALL
        still = variance < points[i, surfaces.VARIANCE] + STILL
        met = things[relief.RANGE, k] < r + tolerance * (upright or still)
        if met and lowest - 2 * BESIDE < high and low < highest + 2 * BESIDE:
            continue
        # Where a ray only grazes the heights that were hit, it may be passing the thing's edge.
        doubtful = points[i, surfaces.THIN] or still
        through, blocked, below, above = False, False, np.inf, np.inf
        for j in range(starts[k], starts[k + 1]):
            z, passes = height + (heights[j] - height) * r / ranges[j], ranges[j] > r + tolerance
            top = high - BESIDE - PITCH * r * (j == starts[k])
            bottom = low + BESIDE + PITCH * r * (j == starts[k + 1] - 1)
            if bottom <= z <= top or (doubtful and low - SAME_RAY <= z <= high + SAME_RAY):
                through, blocked = through or passes, blocked or not passes
            elif z < (low + high) / 2:
                below = low - z if passes else np.inf
            else:
                above = z - high if passes else np.inf
                break
        if max(below, above) < np.inf and min(below, above) < BESIDE:
            points[i, surfaces.PASSES] += 1
            through |= below + above < BESIDE or points[i, surfaces.PASSES] > PATIENCE
        result[i] = blocked or not through
    return result


@njit(cache=True)
def completed(points: np.ndarray, now: Plain, things: np.ndarray, time: float) -> np.ndarray:
    """Give the points of this view, which come first, the heights of their things.

    A ledge that is seen from the side may never be seen again, so its returns are joined up.
    """
    (_, x, y, first), between, before = now, [(0, 0.0)][:0], BEARINGS
    for i in range(len(points)):
        if points[i, TIME] != time:
            break
        k = round(direction(points[i, X] - x, points[i, Y] - y, first, BEARINGS))
        points[i, LOW], points[i, HIGH] = things[relief.LOW, k], things[relief.HIGH, k]
        gap = math.hypot(points[i, X] - points[i - 1, X], points[i, Y] - points[i - 1, Y])
        if k == before + 1 and gap < SAME_SURFACE and points[i, HIGH] < relief.KNEE + relief.TALL:
            count = int(gap / SPACING)
            between.extend([(i, (n + 1) / (count + 1)) for n in range(count)])
        before = k
    if not between:
        return points
    more = np.empty((len(between), points.shape[1]))
    for n, (i, share) in enumerate(between):
        more[n] = points[i]
        more[n, :2] += share * (points[i - 1, :2] - points[i, :2])
        more[n, surfaces.EVIDENCE] = min(
            more[n, surfaces.EVIDENCE], points[i - 1, surfaces.EVIDENCE]
        )
    return np.vstack((more, points))


@njit(cache=True)
def shorten(sight: np.ndarray, points: np.ndarray, now: Plain, beyond: float) -> None:
    """Let no bearing reach more than so many metres `beyond` a believed point."""
    _, x, y, first = now
    for i in range(len(points)):
        if points[i, surfaces.EVIDENCE] == surfaces.BELIEVED:
            dx, dy = points[i, X] - x, points[i, Y] - y
            k, r = round(direction(dx, dy, first, BEARINGS)), math.sqrt(dx * dx + dy * dy)
            side = int(min(SPACING / 2 / (r + 1e-6) * BEARINGS / math.tau, 20))
            for j in range(k - side, k + side + 1):
                sight[j % BEARINGS] = min(sight[j % BEARINGS], r + beyond)


@njit(cache=True)
def count_specks(
    points: np.ndarray, now: Plain, rays: tuple[np.ndarray, np.ndarray, np.ndarray]
) -> int:
    """The lone returns of the cloud before that have none near them in this one, in any layer."""
    (_, x, y, first), (starts, ranges, heights), count = now, rays, 0
    for i in np.flatnonzero(points[:, surfaces.EVIDENCE] == 1):
        dx, dy, alone = points[i, X] - x, points[i, Y] - y, True
        k, r = round(direction(dx, dy, first, BEARINGS)) % BEARINGS, math.sqrt(dx * dx + dy * dy)
        for j in range(starts[max(k - 2, 0)], starts[min(k + 3, BEARINGS)]):
            alone &= max(abs(ranges[j] - r), abs(heights[j] - points[i, HIGH])) > SAME_SURFACE
        count += alone and starts[k] < starts[k + 1]
    return count
