"""The filter: is this command safe, and if not, which is the nearest that is?

Compiled by numba, whose cache only notices changes to a function's own file. Everything that
`nearest_safe` calls therefore stays in this one.
"""

import math

import numpy as np
from numba import njit

from crl_shield.barrier.convex import NORMALS

BINS = 256
FORBIDDEN = 65535
"""A radius that no amount of room clears."""
STOP, AHEAD = 0, 1
UNTRIED, NOTHING = -2, -1
"""Culprits that are not an obstacle point."""

LEVER = 0.3
"""Nearest means least (Δv)² + (LEVER · Δω)², m."""
SLACK = 20
"""A robot with less room than this beyond its margin is cramped, mm."""
ROUNDING = 5e-4
"""A loss of clearance below this is the polygon's doing, not the robot's, m."""

_COS, _SIN = np.ascontiguousarray(NORMALS.T, np.float32)


def bin_bearings() -> np.ndarray:
    """The BINS + 1 edges between bins. They are even in y / (|x| + |y|), which needs no atan2."""
    around = np.linspace(0, 4, BINS + 1)
    y = np.where(around <= 2, around - 1, 3 - around)
    return np.arctan2(y, np.where(around <= 2, 1, -1) * (1 - np.abs(y)))


@njit(cache=True)
def nearest_safe(
    points: np.ndarray,
    marks: int,
    x: float,
    y: float,
    yaw: float,
    v: float,
    w: float,
    v_low: float,
    v_high: float,
    w_low: float,
    w_high: float,
    sliding: bool,
    speeds: np.ndarray,
    turn_rates: np.ndarray,
    radii: np.ndarray,
    travel: np.ndarray,
    zone: np.ndarray,
    margin: float,
) -> tuple[float, float, float, int]:
    """Filter the command (v, w) for a robot at (x, y, yaw) among (2, n) points.

    Returns the command to send, the room left around its envelope, and the index of the point
    that ruled (v, w) out. A replacement is never faster than (v, w) and never reverses it. It may
    steer, except round one of the first `marks` points: how far those obstacles extend is unknown.
    """
    local, room, owner = _bin(points, x, y, yaw)
    columns = len(turn_rates)
    rest = (len(travel) - 1) // 2
    cramped = _blocked(radii[STOP, rest], room, SLACK)
    close = _close_points(local, room, owner, radii[STOP, rest], zone, margin, cramped)
    true_room = room.copy()
    if cramped:  # `_shrinks` judges the nearest points, which would veto every envelope
        for b in range(BINS):
            room[b] = max(room[b], radii[STOP, rest, b] + SLACK)

    state = (_below(speeds, v_low), _above(speeds, v_high))
    turning = (_below(turn_rates, w_low), _above(turn_rates, w_high))
    known = np.zeros(len(travel), np.int8)
    body = zone.max()

    def obstruction(cv: float, cw: float, i0: int, i1: int, j0: int, j1: int, hint: int) -> int:
        """The bin that rules out (cv, cw), which lies in cells i0..i1, j0..j1; else NOTHING."""
        own = 0.0
        for i in range(i0, i1 + 1):
            for j in range(j0, j1 + 1):
                own = max(own, travel[i * columns + j])
        if own == np.inf:
            return UNTRIED
        top, bottom = min(i0, state[0]), max(i1, state[1])
        left, right = min(j0, turning[0]), max(j1, turning[1])
        creeping = cramped and not sliding
        for i in (top, bottom):
            for j in (left, right):
                creeping = creeping and travel[i * columns + j] <= margin
        if not creeping:
            for i in range(i0, i1 + 1):
                for j in range(j0, j1 + 1):
                    ahead = radii[AHEAD, i * columns + j]
                    if room[hint] <= ahead[hint]:
                        return hint
                    if _blocked(ahead, room, 0):
                        return _tightest(ahead, room)
            if sliding and _blocked(radii[STOP, -1], room, 0):
                return UNTRIED if travel[-1] == np.inf else _tightest(radii[STOP, -1], room)
            for i in range(top, bottom + 1):
                for row in range(i * columns + left, i * columns + right + 1):
                    if known[row] == 0:
                        known[row] = -1 if _blocked(radii[STOP, row], room, 0) else 1
                    if known[row] < 0:
                        if travel[row] == np.inf:
                            return UNTRIED
                        stop = radii[STOP, row]
                        return hint if room[hint] <= stop[hint] else _tightest(stop, room)
        if cramped:
            seconds = (min(own, margin) + margin / 2) / (abs(cv) + body * abs(cw))
            return _shrinks(close, zone, cv * seconds, cw * seconds)
        return NOTHING

    i0, i1, j0, j1 = _below(speeds, v), _above(speeds, v), _below(turn_rates, w), _above(turn_rates, w)
    found = NOTHING if v == 0 and w == 0 else obstruction(v, w, i0, i1, j0, j1, 0)
    if found == NOTHING:
        return v, w, _room_left(radii[STOP, i0 * columns + j0], radii[STOP, i1 * columns + j1], true_room), NOTHING
    culprit = UNTRIED if found == UNTRIED else owner[found]

    # Candidates are the grid's values and the command's own. Braking is the one to beat.
    best, best_v, best_w, best_row = v * v + (LEVER * w) ** 2, 0.0, 0.0, rest
    hint, still = max(found, 0), len(speeds) // 2
    slower = range(i1 - 1, still - 1, -1) if v > 0 else range(i0 + 1, still + 1)
    for turn in range(1 if 0 <= culprit < marks else 2 * columns + 1):
        # The command's turn rate first, then the columns on either side of it in turn.
        column = j1 - (turn + 1) // 2 if turn % 2 else j0 + turn // 2
        if not 0 <= column < columns:
            continue
        cw, ja, jb = (turn_rates[column], column, column) if turn else (w, j0, j1)
        cv, ia, ib = v, i0, i1
        for step in range(len(slower) + 1):
            if step:
                ia = ib = slower.start + (step - 1) * slower.step
                cv = speeds[ia]
            cost = (cv - v) ** 2 + (LEVER * (cw - w)) ** 2
            if cost >= best:
                break
            found = obstruction(cv, cw, ia, ib, ja, jb, hint)
            if found == NOTHING:
                best, best_v, best_w, best_row = cost, cv, cw, ia * columns + ja
            elif found != UNTRIED:
                hint = found
    return best_v, best_w, _room_left(radii[STOP, best_row], radii[STOP, best_row], true_room), culprit


@njit(cache=True, fastmath=True, error_model="numpy")
def _bin(
    points: np.ndarray, x: float, y: float, yaw: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points in the base frame; per bearing, the nearest one's range in mm and its index."""
    count = points.shape[1]
    local, keys = np.empty((2, count), np.float32), np.empty(count, np.int32)
    cos, sin = math.cos(yaw), math.sin(yaw)
    for i in range(count):
        dx, dy = points[0, i] - x, points[1, i] - y
        local[0, i], local[1, i] = cos * dx + sin * dy, cos * dy - sin * dx
    for i in range(count):
        px, py = local[0, i], local[1, i]
        slope = py / (abs(px) + abs(py) + np.float32(1e-9))
        around = np.float32(1) + slope if px >= 0 else np.float32(3) - slope
        metres = min(math.sqrt(px * px + py * py), np.float32(65))
        b = min(np.int32(around * np.float32(BINS / 4)), np.int32(BINS - 1))
        keys[i] = np.int32(metres * np.float32(1000)) * BINS + b
    room, owner = np.full(BINS, FORBIDDEN - 1, np.uint16), np.full(BINS, UNTRIED, np.int32)
    for i in range(count):
        b, millimetres = keys[i] & (BINS - 1), keys[i] // BINS
        if millimetres < room[b]:
            room[b], owner[b] = millimetres, i
    return local, room, owner


@njit(cache=True)
def _below(grid: np.ndarray, value: float) -> int:
    return max(np.searchsorted(grid, value, "right") - 1, 0)


@njit(cache=True)
def _above(grid: np.ndarray, value: float) -> int:
    return min(np.searchsorted(grid, value), len(grid) - 1)


@njit(cache=True, inline="always")
def _blocked(radii: np.ndarray, room: np.ndarray, extra: int) -> bool:
    hit = False
    for b in range(BINS):
        hit |= room[b] <= np.uint16(radii[b] + extra)
    return hit


@njit(cache=True, inline="always")
def _tightest(radii: np.ndarray, room: np.ndarray) -> int:
    least = np.int32(1 << 30)
    for b in range(BINS):
        least = min(least, np.int32((np.int32(room[b]) - np.int32(radii[b])) * BINS + b))
    return least & (BINS - 1)


@njit(cache=True)
def _room_left(first: np.ndarray, last: np.ndarray, room: np.ndarray) -> float:
    a, b = _tightest(first, room), _tightest(last, room)
    return min(np.int32(room[a]) - np.int32(first[a]), np.int32(room[b]) - np.int32(last[b])) / 1000


@njit(cache=True, fastmath=True)
def _clearance(zone: np.ndarray, x: float, y: float) -> float:
    """The signed distance from the zone to a point."""
    px, py, distance = np.float32(x), np.float32(y), np.float32(-1e9)
    for k in range(len(_COS)):
        gap = _COS[k] * px + _SIN[k] * py - zone[k]
        distance = gap if gap > distance else distance
    return distance


@njit(cache=True)
def _close_points(
    local: np.ndarray,
    room: np.ndarray,
    owner: np.ndarray,
    rest: np.ndarray,
    zone: np.ndarray,
    margin: float,
    cramped: bool,
) -> np.ndarray:
    """Rows of x, y, the clearance that the point must keep, and its bin.

    No point may come nearer than the nearest is now. Lidar noise would let a robot creep in on
    that rule, so none may come nearer than a quarter of the margin either.
    """
    close = np.empty((BINS if cramped else 0, 4), np.float32)
    count, least = 0, margin
    for b in range(len(close)):
        if room[b] <= rest[b] + 2500 * margin:
            x, y = local[0, owner[b]], local[1, owner[b]]
            distance = _clearance(zone, x, y)
            close[count, 0], close[count, 1], close[count, 2], close[count, 3] = x, y, distance, b
            count, least = count + 1, min(least, distance)
    for i in range(count):
        close[i, 2] = min(close[i, 2], max(least, margin / 4)) - ROUNDING
    return close[:count]


@njit(cache=True)
def _shrinks(close: np.ndarray, zone: np.ndarray, distance: float, turn: float) -> int:
    """The bin of a close point that loses its clearance along this arc, else NOTHING."""
    for share in (1.0, 0.3):
        x = share * distance * math.cos(share * turn / 2)
        y = share * distance * math.sin(share * turn / 2)
        cos, sin = math.cos(share * turn), math.sin(share * turn)
        for i in range(len(close)):
            dx, dy = close[i, 0] - x, close[i, 1] - y
            if _clearance(zone, cos * dx + sin * dy, cos * dy - sin * dx) < close[i, 2]:
                for k in range(4):  # the same point is likely to rule out the next arc too
                    close[0, k], close[i, k] = close[i, k], close[0, k]
                return int(close[0, 3])
    return NOTHING
