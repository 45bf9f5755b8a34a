"""A view cut into pieces, such as a leg, and for each whether it has come into free space.

That is the one sign of motion that a wall cannot give, however the robot's own motion changes what
it sees of the wall.
"""

import math

import numpy as np
from numba import njit

from crl_shield.sensing.views import HOLE, NO_RETURN, SILENT, Plain, direction, is_return

X, Y, RADIUS, WIDTH, PAST, ALONE = range(COLUMNS := 6)
"""The disc that holds a piece, and its width, in m; what earlier views showed at its place; and 1
if it stands in front of what is on both sides of it."""
OLD, UNSEEN, PERHAPS_NEW, NEW = range(4)
"""The place held a surface; was out of sight; may have been free; was free."""
DIRECTIONS = 720
"""Of an earlier view."""
FROM_X, FROM_Y, FIRST, TIME, VARIANCE = range(5)
"""How an earlier view was taken: its pose, its time, and `Motion.variance`."""
NARROWEST, WIDEST = 0.05, 1.2
"""A narrower piece is a speck or a rod. Of a wider surface, only new stretches are pieces, m."""
STEP = 0.08
"""A step in range that parts two surfaces, m."""
SAMPLE = 0.04
"""Places closer together than this share one look into the past, m."""
AIM, ASKEW = 0.015, 2.0
"""How far off the bearing of an earlier view may be, rad; and how many times what the walls are."""
LATE, SWING = 0.4, 0.5
"""A bearing may be off by so many seconds of the fastest recent turn, up to so many rad."""
FAR = 0.006
"""The error of a cheap lidar's ranges grows with their square, by this much per m."""
BRIEFLY, SETTLED = 0.25, 0.6
"""A place is OLD if it held a surface the first time ago. After the second, it is not new whatever
other views showed, s."""

Past = tuple[np.ndarray, np.ndarray]
"""Earlier views, oldest first: (views, DIRECTIONS) ranges, and how each was taken."""


@njit(cache=True)
def coarse(view: np.ndarray) -> np.ndarray:
    """A view in DIRECTIONS directions, each with the least of the ranges that fall on it."""
    n, ranges = len(view), np.full(DIRECTIONS, np.inf, np.float32)
    for i in range(max(n, DIRECTIONS)):
        share = i / max(n, DIRECTIONS)
        k, j = round(share * n) % n, round(share * DIRECTIONS) % DIRECTIONS
        ranges[j] = min(ranges[j], NO_RETURN if view[k] == SILENT else view[k])
    return ranges


@njit(cache=True)
def find(
    now: Plain, past: Past, time: float, within: float, tolerance: float, variance: float
) -> np.ndarray:
    """The pieces `within` so many m. Ranges that differ by less than `tolerance` m may be equal."""
    view, x, y, first = now
    n, step = len(view), math.tau / len(view)
    beams, breaks = _surfaces(view, within)
    points = np.empty((len(beams), 3))
    for i, k in enumerate(beams):
        angle = first + k * step
        points[i] = x + view[k] * math.cos(angle), y + view[k] * math.sin(angle), view[k]
    errors = _errors(points, breaks, past, tolerance, variance)
    errors[:, 2] = _swing(past[1], first, time)
    found, count = np.empty((len(beams), COLUMNS)), 0
    states = np.empty(len(beams), np.int64)
    for index in range(len(breaks) - 1):
        a, b = breaks[index], breaks[index + 1]
        width = _width(points, a, b, step)
        if b - a > n // 2:  # the walls of a bare room go all round, and their ends meet
            width = max(width, _width(points, a, (a + b) // 2, step))
        if width < NARROWEST:
            continue
        looked, new = a, 0
        for i in range(a, b):
            if i == a or _width(points, looked, i + 1, 0.0) > SAMPLE:
                looked, states[i] = (
                    i,
                    _past(points[i, 0], points[i, 1], time, width, n, past, errors),
                )
            states[i] = states[looked]
            new += states[i] == NEW
        start, before, mostly_new = a, count, new >= 0.3 * (b - a)
        for i in range(a, (b + 1) * (width > WIDEST or (new > 0 and not mostly_new))):
            if i == b or states[i] != NEW or _width(points, start, i + 1, step) > WIDEST:
                if i > start + 1:
                    count += _describe(found[count], points[start:i], x, y, step, NEW, False)
                start = i + (i == b or states[i] != NEW)
        if width <= WIDEST and count == before:  # a leg that has just begun to move is still a leg
            state = NEW if mostly_new else int(np.median(states[a:b]))
            alone = _is_edge(view, beams[a], -1) and _is_edge(view, beams[b - 1], 1)
            count += _describe(found[count], points[a:b], x, y, step, state, alone)
    return found[:count]


@njit(cache=True)
def _surfaces(view: np.ndarray, within: float) -> tuple[np.ndarray, np.ndarray]:
    """The directions with a near return, in order, and where in them each surface begins."""
    n, returns = len(view), np.flatnonzero((view > 0) & (view < NO_RETURN))
    begins = np.empty(len(returns), np.bool_)
    for i, k in enumerate(returns):
        before = returns[i - 1]
        apart, r = (k - before - 1) % n + 1, min(view[k], view[before])
        joined = apart <= HOLE + 1 and abs(view[k] - view[before]) < STEP + 2 * r * math.tau / n
        begins[i] = not joined or max(view[k], view[before]) > within
    shift = np.argmax(begins) if len(begins) else 0
    returns, begins = np.roll(returns, -shift), np.roll(begins, -shift)
    begins[:1] = True
    near = view[returns] <= within
    return returns[near], np.append(np.flatnonzero(begins[near]), near.sum())


@njit(cache=True, inline="always")
def _width(points: np.ndarray, start: int, end: int, step: float) -> float:
    dx, dy = points[end - 1, 0] - points[start, 0], points[end - 1, 1] - points[start, 1]
    return math.sqrt(dx * dx + dy * dy) + float(points[start, 2]) * step


@njit(cache=True, inline="always")
def _is_edge(view: np.ndarray, k: int, side: int) -> bool:
    """Whether the rays on this side of direction k go farther, for all that is known."""
    for j in range(1, HOLE + 2):
        other = view[(k + side * j) % len(view)]
        if other != NO_RETURN and other != SILENT:
            return bool(other > view[k] + STEP or other < 0)
    return True


@njit(cache=True)
def _errors(
    points: np.ndarray, breaks: np.ndarray, past: Past, tolerance: float, variance: float
) -> np.ndarray:
    """Per earlier view, how far off it may be in range, m, and in bearing, rad; and a column to
    spare for its `_swing`.

    Walls do not move, so how far off they look shows what the lidar and the pose are worth.
    """
    (views, taken), walls = past, [0][:0]
    for i in range(len(breaks) - 1):
        a, b = breaks[i], breaks[i + 1]
        if _width(points, a, b, 0.0) > WIDEST:
            walls.extend(range(a + 2, b - 2, len(points) // 40 + 1))
    errors, gaps = np.zeros((len(views), 3)), np.zeros(len(walls) + 1)
    for i in range(len(views)):
        count = 1
        for wall in walls:
            dx, dy = points[wall, 0] - taken[i, FROM_X], points[wall, 1] - taken[i, FROM_Y]
            r, k = math.hypot(dx, dy), round(direction(dx, dy, taken[i, FIRST], DIRECTIONS))
            gaps[count] = abs(views[i, k] - r) / max(r, 1.0)
            count += views[i, k] > 0 and gaps[count] < 0.2
        askew = ASKEW * np.sort(gaps[:count])[int(0.8 * count)]
        drift = 3 * math.sqrt(max(variance - taken[i, VARIANCE], 0.0))
        errors[i, :2] = tolerance + drift, AIM + askew + drift / 2
    return errors


@njit(cache=True)
def _swing(taken: np.ndarray, first: float, time: float) -> float:
    """How far off a bearing may be while the robot turns, from encoders and from timing, rad."""
    fastest = 0.0
    for i in range(len(taken) - 1, -1, -1):
        turn = abs((first - taken[i, FIRST] + math.pi) % math.tau - math.pi)
        fastest = max(fastest, turn / max(time - taken[i, TIME], 0.1))
        first, time = taken[i, FIRST], taken[i, TIME]
    return min(LATE * fastest, SWING)


@njit(cache=True)
def _past(
    x: float, y: float, time: float, width: float, beams: int, past: Past, errors: np.ndarray
) -> int:
    """What earlier views of so many `beams` showed at a point of a surface of this `width`."""
    (views, taken), free, held = past, UNSEEN, 0.0
    for i in range(len(views)):
        dx, dy = x - taken[i, FROM_X], y - taken[i, FROM_Y]
        r = math.sqrt(dx * dx + dy * dy) + 1e-6
        tolerance = errors[i, 0] + (errors[i, 1] - AIM) * r + FAR * r * r
        k = round(direction(dx, dy, taken[i, FIRST], DIRECTIONS))
        aside = errors[i, 1] + errors[i, 0] / r + math.tau / beams
        side, nearest = min(int(aside / math.tau * DIRECTIONS), DIRECTIONS // 8), np.inf
        wider = side + int(errors[i, 2] / math.tau * DIRECTIONS)
        for j in range(k - side, k + side + 1):
            nearest = min(nearest, views[i, j + DIRECTIONS * (j < -DIRECTIONS)])
        if not held and _has_range(views[i], k, side, r, tolerance):
            held = time - taken[i, TIME]
        # A wrong heading moves things round the lidar, and leaves their ranges as they are.
        if nearest > r + tolerance and not _has_range(views[i], k, wider, r, tolerance):
            # Rays may have missed something thin, and dark things often give no return.
            sure = is_return(nearest) and width > 1.5 * r * math.tau / beams
            free = max(free, NEW if sure else PERHAPS_NEW)
        if held > SETTLED and (free > UNSEEN or width > WIDEST):
            break
    if free > UNSEEN:
        return free if held <= SETTLED else UNSEEN
    return OLD if held > BRIEFLY else UNSEEN


@njit(cache=True, inline="always")
def _has_range(view: np.ndarray, k: int, side: int, r: float, tolerance: float) -> bool:
    for j in range(k - side, k + side + 1):
        if abs(view[j + DIRECTIONS * (j < -DIRECTIONS)] - r) <= tolerance:
            return True
    return False


@njit(cache=True)
def _describe(
    piece: np.ndarray, points: np.ndarray, x: float, y: float, step: float, state: int, alone: bool
) -> bool:
    """Fill in a piece, seen from (x, y). False if it is too narrow to be one."""
    width = _width(points, 0, len(points), step)
    dx, dy = points[:, 0].mean() - x, points[:, 1].mean() - y
    # The middle of something round lies this far behind the mean of what can be seen of it.
    behind = 1 + math.pi / 8 * width / (math.hypot(dx, dy) + 1e-6)
    piece[X], piece[Y], radius = x + behind * dx, y + behind * dy, width / 2
    for point in points:
        radius = max(radius, math.sqrt((point[0] - piece[X]) ** 2 + (point[1] - piece[Y]) ** 2))
    piece[RADIUS], piece[WIDTH], piece[ALONE] = radius, width, alone
    piece[PAST] = min(state, PERHAPS_NEW) if len(points) == 1 else state
    return width >= NARROWEST
