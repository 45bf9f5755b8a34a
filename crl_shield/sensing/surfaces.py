"""The points that one lidar has returned, in the steady frame, and what each new view does to them.

- A return is believed at once, unless it lies in space that was just seen free. There it needs
  evidence from neighbouring beams or later scans: a post has that long before it matters, and rain
  has not.
- A point goes when a ray returns from its place or from beyond it, or when something beside it is
  seen to have moved. Otherwise it stays: out of view, hidden, too close to see, or vanished.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.messages import Pose
from crl_shield.safety import hazards
from crl_shield.safety.check import distance
from crl_shield.safety.hazards import CREEP, Kind
from crl_shield.sensing.free_space import Cells, is_free
from crl_shield.sensing.health import any_within
from crl_shield.sensing.motion import MAX_DRIFT
from crl_shield.sensing.views import BLIND, NO_RETURN, Plain, direction, is_return

X, Y, RADIUS, VARIANCE, TIME, EVIDENCE, THIN, MISSES, PASSES = range(COLUMNS := 9)
"""A point's place and its error, in m; `Motion.variance` and the time when it was seen; the returns
that speak for it; 1 if it stood alone; the scans since then that gave no return there; and how
often the rays that have passed it should have hit it."""
BELIEVED = 6
"""The evidence of a point that counts as an obstacle, and the most that is ever asked for."""
VANISHED = 8
"""After so many scans in a row without a return, a point is no longer an obstacle but a doubt."""
THINNEST = 0.02
"""The width of the thinnest obstacle that is allowed for, m."""
FRINGE, DEEPER = 0.03, 0.7
"""Within FRINGE m of the minimum range, a lidar drops the returns that noise shortens. The rest
make a surface look too far, so each is brought nearer by DEEPER times its depth in the fringe."""
LATTICE = 0.005
"""Of the remembered points in one square of this size, the newest is kept, m."""
TRAIL = 12.0
"""Points in a blind sector are kept up to this far away, so that the robot can back out, m."""
MAX_REMEMBERED = 4096


class Look(NamedTuple):
    """The circumstances of one view. Lengths are in m."""

    time: float
    variance: float
    noise: float
    too_close: float
    """The range that stands for "too close to measure"."""
    range_min: float
    sees_from: float
    """Nearer than this, the lidar has never returned anything."""
    horizon: float
    stride: float
    """How far a person may have walked since the last view."""
    shift_error: float
    turn_error: float
    """Of the pose that the view was placed at, the latter in rad."""
    needed: float
    """The evidence that a return in free space needs."""


@njit(cache=True)
def update(
    old: np.ndarray, now: Plain, before: Plain, cells: Cells, values: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Take in the view `now`, and blank its unbelieved returns. `values` are a `Look`.

    Returns the points, newest first; those that are given up unrefuted; the (n, 2) places that
    something has moved to; and the number of returns that have turned out to be specks.
    """
    look, (view, x, y, first) = Look(*values), now
    n, tolerance = len(view), 0.015 + 4 * look.noise
    places, ranges = np.empty(len(old)), np.empty(len(old))
    inherited, known = np.zeros(n), np.zeros(n, np.bool_)
    for i in range(len(old)):
        dx, dy = old[i, X] - x, old[i, Y] - y
        places[i], ranges[i] = direction(dx, dy, first, n), math.sqrt(dx * dx + dy * dy)
        nearest = round(places[i])
        side = min(1 + int(THINNEST / 2 / (ranges[i] * math.tau / n + 1e-9)), 3)
        for k in range(nearest - side, nearest + side + 1):
            k += n * (k < -n)
            if abs(view[k] - ranges[i]) < tolerance and view[k] > 0:
                inherited[k] = max(inherited[k], old[i, EVIDENCE])
                known[k] |= k == nearest and old[i, EVIDENCE] == BELIEVED

    points = np.empty((n + min(len(old), MAX_REMEMBERED), COLUMNS))
    count, moved, unbelieved = _add_returns(points, now, before, cells, inherited, known, look)
    forgotten, lost, specks = np.empty((len(old), 2)), 0, 0
    squares = np.full(4 * MAX_REMEMBERED, -1)
    for i in range(len(old)):
        point = old[i]
        if not _stays(point, view, places[i], ranges[i], moved, look):
            specks += point[EVIDENCE] == 1 and view[round(places[i])] > ranges[i] + tolerance
            continue
        square = (math.floor(point[X] / LATTICE) * 73_856_093) ^ math.floor(point[Y] / LATTICE)
        reach = TRAIL if view[round(places[i])] == BLIND else look.horizon
        if ranges[i] > reach or count == len(points):
            forgotten[lost, 0], forgotten[lost, 1] = point[X], point[Y]
            lost += point[EVIDENCE] == BELIEVED
        elif squares[square % len(squares)] != square:
            if point[EVIDENCE] == BELIEVED:
                squares[square % len(squares)] = square
            points[count], count = point, count + 1
    view[unbelieved] = NO_RETURN
    return points[:count], forgotten[:lost], moved, specks


@njit(cache=True)
def _add_returns(
    points: np.ndarray,
    now: Plain,
    before: Plain,
    cells: Cells,
    inherited: np.ndarray,
    known: np.ndarray,
    look: Look,
) -> tuple[int, np.ndarray, np.ndarray]:
    view, x, y, first = now
    n, tolerance = len(view), 0.015 + 4 * look.noise
    count, moved, movers, unbelieved = 0, np.empty((n, 2)), 0, np.zeros(n, np.bool_)
    for k in range(n):
        r, support = view[k], 0
        if not 0 < r < look.horizon:
            continue
        for j in range(-2, 3):
            other = view[k + j - n * (k + j >= n)]
            support += other > 0 and abs(other - r) < tolerance + abs(j) * r * math.tau / n
        r = r / 2 if r <= look.too_close else r - DEEPER * max(look.range_min + FRINGE - r, 0.0)
        angle = first + k * math.tau / n
        px, py = x + r * math.cos(angle), y + r * math.sin(angle)
        new = not known[k] and _was_free(before, cells, px, py, tolerance)
        evidence = inherited[k] + support
        believed = evidence >= look.needed or not new
        error = r * (math.pi / n + look.turn_error) + look.shift_error
        points[count, X], points[count, Y] = px, py
        points[count, RADIUS] = error + look.noise * (support <= 2)
        points[count, VARIANCE], points[count, TIME] = look.variance, look.time
        points[count, EVIDENCE] = BELIEVED if believed else evidence
        points[count, THIN], points[count, MISSES], points[count, PASSES] = support <= 2, 0, 0
        count, unbelieved[k] = count + 1, not believed
        if new and support > 2:
            moved[movers, 0], moved[movers, 1], movers = px, py, movers + 1
    return count, moved[: movers : movers // 64 + 1].copy(), unbelieved


@njit(cache=True)
def _was_free(before: Plain, cells: Cells, x: float, y: float, tolerance: float) -> bool:
    """Whether the last view's rays passed a point on both sides. If it did not look, the map says."""
    view, from_x, from_y, first = before
    if not len(view):
        return False
    k = math.floor(direction(x - from_x, y - from_y, first, len(view)))
    nearer = min(view[k], view[k + 1])
    if nearer < 0:
        return is_free(cells, x, y)
    return bool(nearer > math.hypot(x - from_x, y - from_y) + tolerance)


@njit(cache=True)
def _stays(
    point: np.ndarray, view: np.ndarray, place: float, r: float, moved: np.ndarray, look: Look
) -> bool:
    """Whether an old point, `r` m away between two directions, outlives this view."""
    n, k, tolerance = len(view), math.floor(place), 0.015 + 4 * look.noise
    nearer, farther = min(view[k], view[k + 1]), max(view[k], view[k + 1])
    believed = point[EVIDENCE] == BELIEVED
    if nearer < 0:
        return believed
    if nearer > r + tolerance and (is_return(farther) or not believed):  # the rays have passed it
        if r < look.sees_from:  # and may be passing beside something that is too close to see
            return not (is_return(view[k - 1 + n * (k == -n)]) and is_return(view[k + 2]))
        chance = THINNEST / (r * math.tau / n)
        point[PASSES] += chance
        return bool(point[THIN] and chance < 1 and point[PASSES] < 1.5)
    if not believed:
        return False
    if is_return(farther) and farther > r - tolerance:  # a new return stands for it
        return nearer < r - tolerance and farther - nearer > 0.3
    if r <= look.sees_from + FRINGE:
        return True
    if point[MISSES] <= 2 and any_within(moved, point[X], point[Y], look.stride):
        return False
    point[MISSES] += nearer > r - tolerance
    return True


@njit(cache=True)
def outside(points: np.ndarray, footprint: np.ndarray, base: Pose, depth: float) -> np.ndarray:
    """Which points are not more than `depth` m inside the footprint at `base`."""
    keep, cos, sin = np.ones(len(points), np.bool_), math.cos(base[2]), math.sin(base[2])
    for i in range(len(points)):
        dx, dy = points[i, X] - base[0], points[i, Y] - base[1]
        for part in footprint:
            keep[i] &= distance(part, cos * dx + sin * dy, cos * dy - sin * dx) > -depth
    return keep


@njit(cache=True)
def as_hazards(
    points: np.ndarray, x: float, y: float, within: float, variance: float
) -> np.ndarray:
    """The believed points `within` m of (x, y). Each grows with the drift since it was seen."""
    found, count = np.zeros((len(points), hazards.COLUMNS)), 0
    for i in range(len(points)):
        px, py = points[i, X], points[i, Y]
        if points[i, EVIDENCE] == BELIEVED and (px - x) ** 2 + (py - y) ** 2 < within * within:
            drift = min(3 * math.sqrt(variance - points[i, VARIANCE]), MAX_DRIFT)
            found[count, hazards.X], found[count, hazards.Y] = px, py
            found[count, hazards.RADIUS] = points[i, RADIUS] + drift
            found[count, hazards.PADDED], found[count, hazards.AGE] = 1, points[i, TIME]
            if points[i, MISSES] >= VANISHED:
                found[count, hazards.TOLERATES] = CREEP
                found[count, hazards.KIND] = Kind.VANISHED.value
            count += 1
    return found[:count]
