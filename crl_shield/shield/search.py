"""The filter: is this command safe, and if not, which is the nearest that is?

Compiled by numba, whose cache only notices changes to a function's own file. Everything that
`nearest_safe` calls therefore stays in this one.
"""

import math

import numpy as np
from numba import njit

from crl_shield.barrier.convex import DIRECTIONS, NORMALS

BINS = 256
FORBIDDEN = 65535
"""A radius that no amount of room clears."""
UNTRIED, NOTHING = -2, -1
"""Culprits that are not an obstacle point."""

DROPPED, ADDED = 1.4, 0.25
"""Nearest means least (Δv)² + (DROPPED · turn rate taken away + ADDED · turn rate added)², m.

A controller that turns is usually avoiding something, so slowing down comes before straightening.
"""
CREEP = 3
"""Creeping is at most this many speed cells. A replacement may, to make a turn possible."""
ON_THE_SPOT = 0.05
"""A command whose speed is at most this share of its rim's only turns, and has nothing to dodge."""
SLACK = 20
"""A robot with less room than this beyond its margin is cramped, mm."""
FLOOR = 0.25
"""The share of the margin that a cramped robot keeps.

No base follows an arc exactly, least of all in a turn or a jerk, and lidar noise hides the loss.
Judged by arcs alone, a controller that keeps asking would wear the whole margin away.
"""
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
    steer: bool,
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
    stop: np.ndarray,
    ahead: np.ndarray,
    travel: np.ndarray,
    zone: np.ndarray,
    body: float,
    margin: float,
) -> tuple[float, float, float, int]:
    """Filter the command (v, w) for a robot at (x, y, yaw) among (2, n) points.

    Returns the command to send, the room left around its envelope, and the index of the point
    that ruled (v, w) out. A replacement is no faster than v, but for a CREEP. Unless it may
    `steer`, v and ω only shrink. The first `marks` points are marks. Their extent is unknown, so it
    does not steer round them. They begin at the body, so a turn need not clear their FLOOR.
    """
    local, room, owner = _bin(points, x, y, yaw)
    columns = len(turn_rates)
    rest = (len(travel) - 1) // 2
    cramped = _blocked(stop, rest, room, SLACK)
    close = _close_points(local, room, owner, stop[rest], zone, margin, cramped)
    lean = _lean(close, margin)
    true_room = room.copy() if cramped else room
    to_floor = room.copy() if cramped else room
    if cramped:  # `_shrinks` judges the nearest points, which would veto every envelope
        for b in range(BINS):
            spare = FORBIDDEN if owner[b] < marks else int(1000 * (1 - FLOOR) * margin)
            to_floor[b] = min(int(room[b]) + spare, FORBIDDEN - 1)
            room[b] = max(room[b], stop[rest, b] + SLACK)

    top, bottom = _below(speeds, v_low), _above(speeds, v_high)
    left, right = _below(turn_rates, w_low), _above(turn_rates, w_high)
    known = np.zeros((3, len(stop)), np.bool_)
    clear, clear_ahead, clear_floor, still = known[0], known[1], known[2], len(speeds) // 2

    # The motion that the robot is committed to is part of every command's envelope.
    committed = _in_cells(stop, room, clear, columns, top, bottom, left, right, 0)
    if sliding and committed == NOTHING:
        committed = _in_cells(stop, room, clear, columns, len(speeds), len(speeds), 0, 0, 0)

    def against(cv: float, cw: float, i0: int, i1: int, j0: int, j1: int, hint: int) -> int:
        """What rules out the command (cv, cw), which lies in the cells i0..i1 × j0..j1."""
        ia, ib, ja, jb = min(i0, top), max(i1, bottom), min(j0, left), max(j1, right)
        if not cramped or sliding or _farthest(travel, columns, ia, ib, ja, jb) > margin:
            if committed != NOTHING:
                return committed
            if room[hint] <= ahead[i0 * columns + j0, hint] < FORBIDDEN:  # the usual, cheap way out
                return hint
            found = _in_cells(ahead, room, clear_ahead, columns, i0, i1, j0, j1, hint)
            if found == NOTHING:
                found = _in_cells(stop, room, clear, columns, ia, ib, ja, jb, hint)
            if found != NOTHING or not cramped:
                return found
        if cw or w_low or w_high:
            found = _in_cells(stop, to_floor, clear_floor, columns, ia, ib, ja, jb, hint)
            if found != NOTHING:
                return found
        if not cw and cv * lean > 0:  # to and fro, a robot would shuffle sideways
            return int(close[close[:, 2].argmin(), 3])
        least = FLOOR * margin if abs(cv) > speeds[still + CREEP] else -1.0
        distance = min(_farthest(travel, columns, i0, i1, j0, j1), margin) + margin / 2
        seconds = distance / max(abs(cv) + body * abs(cw), 1e-9)
        return _shrinks(close, zone, cv * seconds, cw * seconds, least)

    i0, i1 = _below(speeds, v), _above(speeds, v)
    j0, j1 = _below(turn_rates, w), _above(turn_rates, w)
    found = NOTHING if v == 0 and w == 0 else against(v, w, i0, i1, j0, j1, 0)
    if found == NOTHING:
        left_over = _room_left(stop, i0 * columns + j0, true_room)
        return v, w, min(left_over, _room_left(stop, i1 * columns + j1, true_room)), NOTHING
    culprit = UNTRIED if found == UNTRIED else owner[found]
    creeping = (
        cramped and not sliding and _farthest(travel, columns, top, bottom, left, right) <= margin
    )
    if committed != NOTHING and not creeping:
        return 0.0, 0.0, _room_left(stop, rest, true_room), culprit
    steering = steer and not 0 <= culprit < marks
    if steering:
        w = _dodge(local, zone, body, margin, v, w, turn_rates[-1])
        j0, j1 = _below(turn_rates, w), _above(turn_rates, w)

    # Candidates are the command's own v and ω and the grid's. Braking is the one to beat.
    best, best_v, best_w, best_row = v * v + _turn_cost(w, 0.0), 0.0, 0.0, rest
    hint, creep = max(found, 0), CREEP if steering else 0
    lowest, highest = min(i0 + 1, still - creep), max(i1 - 1, still + creep)
    first, last = (
        (0, columns - 1) if steering else (min(j0 + 1, columns // 2), max(j1 - 1, columns // 2))
    )
    for turn in range(2 * columns + 1):
        column = _outwards(turn, j0, j1)
        if turn and not first <= column <= last:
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
            found = against(cv, cw, ia, ib, ja, jb, hint)
            if found == NOTHING:
                best, best_v, best_w, best_row = cost, cv, cw, ia * columns + ja
            elif found != UNTRIED:
                hint = found
    return best_v, best_w, _room_left(stop, best_row, true_room), culprit


@njit(cache=True)
def _dodge(
    local: np.ndarray, zone: np.ndarray, body: float, margin: float, v: float, w: float, top: float
) -> float:
    """ω, turned away from an obstacle that is just ahead and would only clip one corner.

    Slowing down alone would leave the robot parked against it, where no single command helps.
    """
    if abs(v) <= ON_THE_SPOT * body * abs(w):
        return w
    quarter, way = len(zone) // 4, 1.0 if v > 0 else -1.0
    nose, left, right = zone[0 if v > 0 else 2 * quarter], zone[quarter], zone[3 * quarter]
    lowest, highest = np.inf, -np.inf
    for i in range(local.shape[1]):
        if (
            nose / 2 < way * local[0, i] < nose + body
            and -right - margin < local[1, i] < left + margin
        ):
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
        metres = np.minimum(np.sqrt(px * px + py * py), np.float32(65))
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


@njit(cache=True, inline="always")
def _farthest(travel: np.ndarray, columns: int, i0: int, i1: int, j0: int, j1: int) -> float:
    """The most travel in a block of cells, which is at one of its corners."""
    i0, i1 = i0 * columns, i1 * columns
    return float(max(travel[i0 + j0], travel[i0 + j1], travel[i1 + j0], travel[i1 + j1]))


@njit(cache=True)
def _in_cells(
    radii: np.ndarray, room: np.ndarray, clear: np.ndarray, columns: int,
    i0: int, i1: int, j0: int, j1: int, hint: int,
) -> int:  # fmt: skip
    """A bin where a block of cells lacks room, UNTRIED, or NOTHING. `hint` is a likely bin."""
    for i in range(i0, i1 + 1):
        for row in range(i * columns + j0, i * columns + j1 + 1):
            if clear[row]:
                continue
            if radii[row, 0] == FORBIDDEN:
                return UNTRIED
            if room[hint] <= radii[row, hint]:
                return hint
            if _blocked(radii, row, room, 0):
                return _tightest(radii, row, room)
            clear[row] = True
    return NOTHING


@njit(cache=True)
def _below(grid: np.ndarray, value: float) -> int:
    return max(int(np.searchsorted(grid, value, "right")) - 1, 0)


@njit(cache=True)
def _above(grid: np.ndarray, value: float) -> int:
    return min(int(np.searchsorted(grid, value)), len(grid) - 1)


@njit(cache=True, inline="always")
def _blocked(radii: np.ndarray, row: int, room: np.ndarray, extra: int) -> bool:
    hit = False
    for b in range(BINS):
        hit |= room[b] <= np.uint16(radii[row, b] + extra)
    return hit


@njit(cache=True, inline="always")
def _tightest(radii: np.ndarray, row: int, room: np.ndarray) -> int:
    least = np.int32(1 << 30)
    for b in range(BINS):
        least = min(least, np.int32((np.int32(room[b]) - np.int32(radii[row, b])) * BINS + b))
    return int(least) & (BINS - 1)


@njit(cache=True)
def _room_left(radii: np.ndarray, row: int, room: np.ndarray) -> float:
    b = _tightest(radii, row, room)
    return (np.int32(room[b]) - np.int32(radii[row, b])) / 1000


@njit(cache=True, fastmath=True, inline="always")
def _clearance(zone: np.ndarray, x: float, y: float) -> float:
    """The signed distance from the zone to a point."""
    px, py, microns = np.float32(x), np.float32(y), np.int32(-(1 << 30))
    for k in range(DIRECTIONS):  # in integers, because only their maximum vectorises
        microns = max(microns, np.int32((_COS[k] * px + _SIN[k] * py - zone[k]) * np.float32(1e6)))
    return microns * 1e-6


@njit(cache=True, fastmath=True)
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

    No point may come nearer than the nearest is now, or than the FLOOR.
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
        close[i, 2] = min(close[i, 2], max(least, FLOOR * margin)) - ROUNDING
    return close[:count]


@njit(cache=True, inline="always")
def _lean(close: np.ndarray, margin: float) -> float:
    """Positive if what is within the FLOOR lies mostly ahead, negative if behind, else zero."""
    lean = 0.0
    for i in range(len(close)):
        lean += close[i, 0] * (close[i, 2] < FLOOR * margin - 2 * ROUNDING)
    return lean


@njit(cache=True, fastmath=True)
def _shrinks(
    close: np.ndarray, zone: np.ndarray, distance: float, turn: float, least: float
) -> int:
    """The bin of a point with less than its clearance or `least` along this arc, else NOTHING."""
    for share in (1.0, 0.3):
        x = share * distance * math.cos(share * turn / 2)
        y = share * distance * math.sin(share * turn / 2)
        cos, sin = math.cos(share * turn), math.sin(share * turn)
        for i in range(len(close)):
            dx, dy = close[i, 0] - x, close[i, 1] - y
            if _clearance(zone, cos * dx + sin * dy, cos * dy - sin * dx) < max(close[i, 2], least):
                for k in range(4):  # the same point is likely to rule out the next arc too
                    close[0, k], close[i, k] = close[i, k], close[0, k]
                return int(close[0, 3])
    return NOTHING
