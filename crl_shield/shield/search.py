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

DROPPED, ADDED = 1.4, 0.25
"""Nearest means least (Δv)² + (DROPPED · turn rate taken away + ADDED · turn rate added)², m.

A controller that turns is usually avoiding something, so slowing down comes before straightening.
"""
SHUNT = 3
"""To make a turn possible, a replacement may creep either way by this many speed cells."""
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
    unsteerable: int,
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
    that ruled (v, w) out. A replacement is no faster than v, but for a SHUNT. It may steer,
    except round one of the first `unsteerable` points.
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
    body = _largest(zone)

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

    i0, i1 = _below(speeds, v), _above(speeds, v)
    j0, j1 = _below(turn_rates, w), _above(turn_rates, w)
    found = NOTHING if v == 0 and w == 0 else obstruction(v, w, i0, i1, j0, j1, 0)
    if found == NOTHING:
        left_over = _room_left(radii[STOP, i0 * columns + j0], true_room)
        return v, w, min(left_over, _room_left(radii[STOP, i1 * columns + j1], true_room)), NOTHING
    culprit = UNTRIED if found == UNTRIED else owner[found]
    steering = not 0 <= culprit < unsteerable
    if steering:
        w = _dodge(local, zone, margin, v, w, turn_rates[-1])
        j0, j1 = _below(turn_rates, w), _above(turn_rates, w)

    # Candidates are the command's own v and ω and the grid's. Braking is the one to beat.
    best, best_v, best_w, best_row = v * v + _turn_cost(w, 0.0), 0.0, 0.0, rest
    hint, still, shunt = max(found, 0), len(speeds) // 2, SHUNT if steering else 0
    lowest, highest = min(i0 + 1, still - shunt), max(i1 - 1, still + shunt)
    for turn in range(2 * columns + 1 if steering else 1):
        column = _outwards(turn, j0, j1)
        if not 0 <= column < columns:
            continue
        cw, ja, jb = (turn_rates[column], column, column) if turn else (w, j0, j1)
        turn_cost = _turn_cost(w, cw)
        for line in range(lowest - 1, highest + 1 if turn_cost < best else 0):
            # First the command's own speed, then the grid from its end.
            at = highest + lowest - line if v > 0 else line
            cv, ia, ib = (speeds[at], at, at) if line >= lowest else (v, i0, i1)
            cost = (cv - v) ** 2 + turn_cost
            if cost >= best or (cv == 0 and cw == 0):
                continue
            found = obstruction(cv, cw, ia, ib, ja, jb, hint)
            if found == NOTHING:
                best, best_v, best_w, best_row = cost, cv, cw, ia * columns + ja
            elif found != UNTRIED:
                hint = found
    return best_v, best_w, _room_left(radii[STOP, best_row], true_room), culprit


@njit(cache=True)
def _dodge(
    local: np.ndarray, zone: np.ndarray, margin: float, v: float, w: float, top: float
) -> float:
    """ω, turned away from an obstacle that is just ahead and would only clip one corner.

    Slowing down alone would leave the robot parked against it, where no single command helps.
    """
    quarter, way = len(zone) // 4, 1.0 if v > 0 else -1.0
    nose, left, right = zone[0 if v > 0 else 2 * quarter], zone[quarter], zone[3 * quarter]
    body, lowest, highest = _largest(zone), np.inf, -np.inf
    for i in range(local.shape[1]):
        if nose / 2 < way * local[0, i] < nose + body and -right - margin < local[1, i] < left + margin:
            lowest, highest = min(lowest, local[1, i]), max(highest, local[1, i])
    if lowest > highest or (lowest < 0.45 * left and highest > -0.45 * right):
        return w
    away = -way if lowest > 0 else way
    return away * max(away * w, min(0.3 * top, abs(v) / body))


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
def _turn_cost(asked: float, offered: float) -> float:
    kept = min(max(offered, min(asked, 0.0)), max(asked, 0.0))
    return (DROPPED * abs(asked - kept) + ADDED * abs(offered - kept)) ** 2


@njit(cache=True)
def _outwards(step: int, below: int, above: int) -> int:
    """Grid indices on alternate sides of a value, going away from it; step 0 is the value."""
    return above - (step + 1) // 2 if step % 2 else below + step // 2


@njit(cache=True, fastmath=True)
def _largest(zone: np.ndarray) -> float:
    largest = zone[0]
    for k in range(len(zone)):
        largest = zone[k] if zone[k] > largest else largest
    return float(largest)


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
def _room_left(radii: np.ndarray, room: np.ndarray) -> float:
    b = _tightest(radii, room)
    return (np.int32(room[b]) - np.int32(radii[b])) / 1000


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
