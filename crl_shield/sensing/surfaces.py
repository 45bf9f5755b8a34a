"""The points that a sensor has returned, in the steady frame, and what each new view does to them.

- A return is believed at once, unless it lies in space that was just seen free. There it needs
  evidence from neighbouring beams or later scans: a post has that long before it matters, and rain
  has not.
- A point goes when a ray returns from its place or from beyond it, when it has been seen to move,
  when beams that are known to work keep missing it, or when the robot stands on it.
- Otherwise it stays: out of view, hidden, too close to see, or vanished.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.messages import Pose
from crl_shield.safety import hazards
from crl_shield.safety.check import distance
from crl_shield.safety.hazards import CREEP, Kind
from crl_shield.sensing.cells import Cells
from crl_shield.sensing.free_space import is_free
from crl_shield.sensing.motion import MAX_DRIFT
from crl_shield.sensing.views import BLIND, NO_RETURN, Plain, direction, is_return

X, Y, RADIUS, VARIANCE, TIME, ARRIVED, EVIDENCE, THIN, MISSES, PASSES, LOW, HIGH = range(
    COLUMNS := 12
)
"""A point's place and its error, in m; `Motion.variance` and the time when it was seen; when its
surface came to this place; the returns that speak for it; 1 if it stood alone; the scans since then
that gave no return there; how often the rays that have passed it should have hit it; and in a
cloud, the heights between which it was hit, m."""
BELIEVED = 6
"""The evidence of a point that counts as an obstacle, and the most that is ever asked for."""
VANISHED = 8
"""After so many scans in a row without a return, a point is no longer an obstacle but a doubt."""
SETTLED = 1.0
"""A surface that has been in its place for less than this is taken to be passing by, s."""
PROVEN = 1.0
"""A beam that returns so long after a point was last seen is not why it has vanished, s."""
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
_STAYS, _REFUTED, _GIVEN_UP = range(3)
_LONG_AGO = -1e18


class Look(NamedTuple):
    """The circumstances of one view. Lengths are in m."""

    time: float
    variance: float
    noise: float
    tolerance: float
    """Two ranges that differ by less than this may be of one surface."""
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
    swing: float
    """How far off in bearing the old points may be, since the robot has turned, in directions."""
    needed: float
    """The evidence that a return in free space needs."""


@njit(cache=True)
def update(
    old: np.ndarray,
    now: Plain,
    before: Plain,
    cells: Cells,
    returned: np.ndarray,
    values: tuple[float, ...],
    overlooked: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Take in the view `now`, and blank its unbelieved returns. `values` are a `Look`.

    `returned` says when each direction's beam last had a return, and `overlooked`, unless it is
    empty, which old points lie above or below all rays. Gives the points, newest first;
    those that are given up unrefuted; and the number of returns that have turned out to be specks.
    """
    look, view = Look(*values), now[0]
    places, ranges, inherited = _compare(old, now, look)
    points = np.empty((len(view) + min(len(old), MAX_REMEMBERED), COLUMNS))
    count, moved, unbelieved = _add_returns(points, now, before, cells, inherited, look)
    forgotten, lost, specks = np.empty((len(old), 2)), 0, 0
    squares = np.zeros(MAX_REMEMBERED, np.int32)
    for i in range(len(old)):
        ray, believed = view[round(places[i])], old[i, EVIDENCE] == BELIEVED
        fate = _STAYS
        if not (believed and len(overlooked) and overlooked[i]):
            fate = _fate(old, i, view, places[i], ranges[i], moved, returned, look)
        if fate == _REFUTED:
            specks += old[i, EVIDENCE] == 1 and ray > ranges[i] + look.tolerance
            continue
        reach = TRAIL if ray == BLIND else look.horizon
        if fate == _GIVEN_UP or ranges[i] > reach or count == len(points):
            forgotten[lost, 0], forgotten[lost, 1] = old[i, X], old[i, Y]
            lost += believed or fate == _GIVEN_UP
            continue
        square = math.floor(old[i, X] / LATTICE) * 46_411 + math.floor(old[i, Y] / LATTICE)
        square = square % (2**31 - 1) + 1
        if squares[square % len(squares)] != square:
            squares[square % len(squares)] = square * believed
            for column in range(COLUMNS):
                points[count, column] = old[i, column]
            count += 1
    for k in range(len(view)):
        view[k] = NO_RETURN if unbelieved[k] else view[k]
    return points[:count], forgotten[:lost], specks


@njit(cache=True)
def _compare(old: np.ndarray, now: Plain, look: Look) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each old point's direction and range, and what each new return inherits from those that it
    meets: their evidence, when they arrived, and 1 if one lies on its very beam."""
    view, x, y, first = now
    n, places, ranges = len(view), np.empty(len(old)), np.empty(len(old))
    inherited = np.zeros((n, 3))
    inherited[:, 1] = _LONG_AGO
    for i in range(len(old)):
        dx, dy = old[i, X] - x, old[i, Y] - y
        places[i], ranges[i] = direction(dx, dy, first, n), math.sqrt(dx * dx + dy * dy)
        nearest = round(places[i])
        side = 1 + int(min(THINNEST / 2 / (ranges[i] * math.tau / n + 1e-9), 2))
        believed, met = old[i, EVIDENCE] == BELIEVED, False
        for wide in range(1 + (believed and look.swing >= 1)):
            side = min(side + wide * int(look.swing), n // 4)
            for j in range(nearest - side, nearest + side + 1):
                k = j + n * (j < -n)
                if abs(view[k] - ranges[i]) < look.tolerance and view[k] > 0:
                    inherited[k, 0] = max(inherited[k, 0], old[i, EVIDENCE])
                    inherited[k, 1] = max(inherited[k, 1], old[i, ARRIVED])
                    inherited[k, 2], met = inherited[k, 2] or (j == nearest and believed), True
            if met:
                break
    return places, ranges, inherited


@njit(cache=True)
def _add_returns(
    points: np.ndarray, now: Plain, before: Plain, cells: Cells, inherited: np.ndarray, look: Look
) -> tuple[int, np.ndarray, np.ndarray]:
    """Gives their number, the (n, 2) places that something has moved to, and which are in doubt."""
    view, x, y, first = now
    n, count, movers = len(view), 0, 0
    moved, unbelieved = np.empty((n, 2)), np.zeros(n, np.bool_)
    for k in range(n):
        r, support = view[k], 0
        if not 0 < r < look.horizon:
            continue
        for j in range(-2, 3):
            other = view[k + j - n * (k + j >= n)]
            support += other > 0 and abs(other - r) < look.tolerance + abs(j) * r * math.tau / n
        r = _smoothed(view, k) if support == 5 else r
        r = r / 2 if r <= look.too_close else r - DEEPER * max(look.range_min + FRINGE - r, 0.0)
        angle = first + k * math.tau / n
        px, py = x + r * math.cos(angle), y + r * math.sin(angle)
        passed = 0.0 if inherited[k, 2] else _passed_by(before, cells, px, py)
        evidence, arrived = inherited[k, 0] + support, inherited[k, 1]
        believed = evidence >= look.needed or passed <= look.tolerance
        # It has come into free space, or has stepped back from where the last rays ended.
        stepped = passed > look.tolerance or look.tolerance < -passed < look.stride
        if stepped and inherited[k, 0] < BELIEVED:
            arrived = look.time
        if stepped and believed and support > 1:
            moved[movers, 0], moved[movers, 1], movers = px, py, movers + 1
        error = r * (math.pi / n + look.turn_error) + look.shift_error + look.noise * (support <= 2)
        points[count, X], points[count, Y], points[count, RADIUS] = px, py, error
        points[count, VARIANCE], points[count, TIME] = look.variance, look.time
        points[count, ARRIVED], points[count, EVIDENCE] = (
            arrived,
            BELIEVED if believed else evidence,
        )
        points[count, THIN], points[count, MISSES], points[count, PASSES] = support <= 2, 0, 0
        points[count, LOW] = points[count, HIGH] = 0
        count, unbelieved[k] = count + 1, not believed
    return count, moved[: movers : movers // 64 + 1].copy(), unbelieved


@njit(cache=True, inline="always")
def _smoothed(view: np.ndarray, k: int) -> float:
    """The mean range of the beams round k that together are no wider than the thinnest obstacle."""
    n, total = len(view), 0.0
    side = int(min(THINNEST / 2 / (view[k] * math.tau / n), 2))
    for j in range(k - side, k + side + 1):
        total += view[j - n * (j >= n)]
    return total / (2 * side + 1)


@njit(cache=True, inline="always")
def _passed_by(before: Plain, cells: Cells, x: float, y: float) -> float:
    """How far beyond a point the last view's rays on both sides of it went, m.

    If it did not look there: infinite where the map has free space, and otherwise 0.
    """
    view, from_x, from_y, first = before
    if not len(view):
        return 0.0
    dx, dy = x - from_x, y - from_y
    k = math.floor(direction(dx, dy, first, len(view)))
    if min(view[k], view[k + 1]) < 0:
        return np.inf if is_free(cells, x, y) else 0.0
    r, nearer, farther = (
        math.sqrt(dx * dx + dy * dy),
        min(view[k], view[k + 1]),
        max(view[k], view[k + 1]),
    )
    return float(nearer - r if r < nearer else min(farther - r, 0.0))


@njit(cache=True, inline="always")
def _fate(
    old: np.ndarray,
    i: int,
    view: np.ndarray,
    place: float,
    r: float,
    moved: np.ndarray,
    returned: np.ndarray,
    look: Look,
) -> int:
    """Of the old point i, which lies `r` m away between two of the view's directions."""
    n, k, believed = len(view), math.floor(place), old[i, EVIDENCE] == BELIEVED
    nearer, farther = min(view[k], view[k + 1]), max(view[k], view[k + 1])
    # A beam that has died or has never returned is not looking. `returned` is −inf or NaN there.
    looking = nearer > 0 and (is_return(nearer) or returned[k] + returned[k + 1] > -np.inf)
    if not (believed or looking):
        return _GIVEN_UP if old[i, EVIDENCE] > 1 else _REFUTED
    if nearer < 0:
        return _STAYS
    if nearer > r + look.tolerance and (is_return(view[round(place)]) or not believed):
        # The rays may be passing beside something that is too close to see, or just out of view.
        side = min(1 + int(look.swing), n // 4)
        for j in (k - side + n * (k - side < -n), k + 1 + side):
            blind = view[j] < 0 or not (is_return(view[j]) or returned[j] > -np.inf)
            if believed and (blind or (r < look.sees_from and not is_return(view[j]))):
                return _STAYS
        chance = THINNEST / (r * math.tau / n)
        old[i, PASSES] += chance
        return _STAYS if old[i, THIN] and chance < 1 and old[i, PASSES] < 1.5 else _REFUTED
    hidden = nearer < r - look.tolerance
    straddled = hidden and farther - nearer > 0.3
    if not believed or (r - look.tolerance < farther < NO_RETURN and not straddled):
        return _REFUTED  # a new return stands for it
    if r <= look.sees_from + FRINGE and not hidden:
        return _STAYS
    for j in range(len(moved) if old[i, MISSES] <= 2 else 0):
        if (moved[j, 0] - old[i, X]) ** 2 + (moved[j, 1] - old[i, Y]) ** 2 < look.stride**2:
            old[i, ARRIVED] = old[i, TIME]
    passing = old[i, TIME] < old[i, ARRIVED] + SETTLED
    if passing and hidden:
        return _GIVEN_UP
    if passing and old[i, MISSES] > 0:  # by the second miss, dead beams are known
        old[i, MISSES] = VANISHED
        return _REFUTED if looking else _STAYS
    old[i, MISSES] += not hidden and (passing or not math.isnan(returned[k] + returned[k + 1]))
    proven = min(returned[k], returned[k + 1]) > old[i, TIME] + PROVEN and looking
    return _REFUTED if old[i, MISSES] >= VANISHED and proven else _STAYS


@njit(cache=True)
def drop_inside(
    points: np.ndarray, footprint: np.ndarray, base: Pose, depth: float, before: float
) -> np.ndarray:
    """Less those seen `before` a time that lie over `depth` m inside the footprint at `base`."""
    keep, cos, sin = np.ones(len(points), np.bool_), math.cos(base[2]), math.sin(base[2])
    radius, dropped = footprint.max(), False
    for i in range(len(points)):
        dx, dy = points[i, X] - base[0], points[i, Y] - base[1]
        if dx * dx + dy * dy < radius * radius and points[i, TIME] < before:
            for part in footprint:
                keep[i] &= distance(part, cos * dx + sin * dy, cos * dy - sin * dx) > -depth
            dropped |= not keep[i]
    return points[keep] if dropped else points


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


@njit(cache=True)
def count_between(points: np.ndarray, place: complex, near: float, far: float) -> int:
    """The believed points that lie from `near` to `far` m from the place x + iy."""
    count = 0
    for i in range(len(points)):
        away = (points[i, X] - place.real) ** 2 + (points[i, Y] - place.imag) ** 2
        count += near * near <= away < far * far and points[i, EVIDENCE] == BELIEVED
    return count
