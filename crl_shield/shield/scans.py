"""From a scan to obstacle points in the odometry frame, and to what has been seen to be free.

A beam is a hit, no return, or unobserved (masked). Compiled; see search.py on the cache.
"""

import math

import numpy as np
from numba import njit

MAX_BEAMS = 1 << 16
MISSES = 6
"""A point is forgotten after this many scans in a row look at it and get no return."""
HIDDEN_MISS = 0.02
"""What a scan counts towards that while the point is hidden."""
FRINGE, DEEPER = 0.03, 0.7
"""Within FRINGE m of the minimum range, a lidar drops the returns that noise shortens. The rest
make a surface look too far, so each is brought nearer by DEEPER times its depth in the fringe."""
NO_RETURN, UNOBSERVED = np.inf, -1.0
NEVER = np.iinfo(np.int64).min
"""In the grid of `unseen_frontier`: no cell has been seen here."""


@njit(cache=True)
def read_beams(
    ranges: np.ndarray,
    first: float,
    step: float,
    range_min: float,
    range_max: float,
    masked: np.ndarray,
) -> tuple[np.ndarray, int, int]:
    """Each beam as a range, NO_RETURN or UNOBSERVED; the counts of hits and of too-close ones.

    Drivers write "no return" as 0, NaN, +inf or anything beyond `range_max`. Too close is −inf,
    or at most `range_min`: something is there, and it is put halfway.
    """
    beams = np.empty(len(ranges))
    near, far = np.float32(range_min), np.float32(range_max)
    too_close = max(range_min / 2, 0.02)
    for i, r in enumerate(ranges):
        hit = max(r - DEEPER * max(range_min + FRINGE - r, 0.0), too_close)
        beams[i] = (
            hit if near < r <= far else too_close if 0 < r <= near or r == -np.inf else np.inf
        )
    for sector in masked:
        for i in range(len(beams)):
            if (first + i * step - sector[0]) % math.tau <= sector[1] - sector[0]:
                beams[i] = UNOBSERVED
    hits = close = 0
    for i, r in enumerate(ranges):
        seen = 0 < beams[i] < NO_RETURN
        hits += seen and r > near
        close += seen and r <= near
    return beams, hits, close


@njit(cache=True, inline="always")
def _beam_at(dx: float, dy: float, first: float, step: float, count: int) -> int:
    """The beam nearest to a direction, or `count` outside the field of view."""
    # atan2 to 2e-4 rad, in a form that vectorises if the caller has numpy's error model.
    ratio = min(abs(dx), abs(dy)) / (max(abs(dx), abs(dy)) + 1e-12)
    square = ratio * ratio
    angle = ratio * (1 + square * (-0.327622764 + square * (0.15931422 - 0.0464964749 * square)))
    angle = math.pi / 2 - angle if abs(dy) > abs(dx) else angle
    angle = math.copysign(math.pi - angle if dx < 0 else angle, dy)
    around = math.tau / abs(step)
    index = (angle - first) / step + 0.5
    index -= around * np.floor(index / around)
    return min(int(index), count - all_round(count, step))


@njit(cache=True, inline="always")
def all_round(count: int, step: float) -> bool:
    """A spinning lidar often stops a beam or two short of the full circle."""
    return (count + 2.5) * abs(step) > math.tau


@njit(cache=True, inline="always")
def _at_edge(beams: np.ndarray, k: int, step: float) -> bool:
    last = len(beams) - 1
    masked = min(beams[k - 1], beams[k + 1 if k < last else 0]) == UNOBSERVED
    return bool(masked or (not 0 < k < last and not all_round(len(beams), step)))


@njit(cache=True, error_model="numpy")
def update_points(
    old: np.ndarray,
    beams: np.ndarray,
    x: float,
    y: float,
    first: float,
    step: float,
    range_min: float,
    range_max: float,
    horizon: float,
    base_x: float,
    base_y: float,
    drift: float,
) -> np.ndarray:
    """The (3, n) points (x, y, misses) within `horizon` of a lidar at (x, y) after a scan.

    `first` and `step` are in the odometry frame. An old point goes when its beam reaches it, or
    has had no return for MISSES scans. It stays while it is out of view or inside the minimum
    range, and for long while something nearer hides it. So it does at the edge of the view, or a
    slow turn would wipe out each point just before it left. One that stays comes `drift` m nearer
    to the base, because only odometry says where it is.
    """
    count, before = len(beams), old.shape[1]
    index = np.empty(before, np.int64)
    for i in range(before):
        index[i] = _beam_at(old[0, i] - x, old[1, i] - y, first, step, count)
    points = np.empty((3, before + count))
    n = 0
    for i in range(before):
        beam = beams[index[i]] if index[i] < count else UNOBSERVED
        distance = math.sqrt((old[0, i] - x) ** 2 + (old[1, i] - y) ** 2)
        misses = old[2, i]
        if beam != UNOBSERVED and _at_edge(beams, index[i], step):
            misses += HIDDEN_MISS
        elif beam == NO_RETURN:
            misses += distance > range_min + FRINGE
        elif beam != UNOBSERVED:
            misses += HIDDEN_MISS if beam < distance - 0.1 else MISSES
        if misses < MISSES and distance < horizon:
            dx, dy = old[0, i] - base_x, old[1, i] - base_y
            share = drift / max(math.sqrt(dx * dx + dy * dy), drift, 1e-9)
            points[0, n], points[1, n] = old[0, i] - share * dx, old[1, i] - share * dy
            points[2, n] = misses
            n += 1
    cos, sin, turn_cos, turn_sin = math.cos(first), math.sin(first), math.cos(step), math.sin(step)
    for beam in beams:
        r = min(beam, range_max)  # beyond its range a lidar knows nothing
        if 0 < r < horizon:
            points[0, n], points[1, n] = x + r * cos, y + r * sin
            points[2, n] = MISSES if beam == NO_RETURN else 0
            n += 1
        cos, sin = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
    return points[:, :n].copy()


@njit(cache=True, error_model="numpy")
def unseen_frontier(
    seen: np.ndarray,
    cell: float,
    beams: np.ndarray,
    x: float,
    y: float,
    first: float,
    step: float,
    base_x: float,
    base_y: float,
    body: np.ndarray,
    hits: np.ndarray,
) -> np.ndarray:
    """Record which cells a scan shows free; return the (3, n) unseen ones next to a seen one.

    Something may begin anywhere between the two, so the seen one is returned too, unless one of
    `hits` lies in or beside it and shows where.

    `seen` is a square grid that wraps round as the robot moves: each entry holds the number of the
    cell seen there. Only the disc inside it is kept, for hits are not kept much farther away.
    `body` has rows (nx, ny, h): n · (p − base) ≤ h is under the robot.
    """
    size, count = len(seen), len(beams)
    left, bottom = math.floor(base_x / cell) - size // 2, math.floor(base_y / cell) - size // 2
    # One beam alone may be a dropout, or may pass beside something that is in the cell.
    clear = np.full(count + 1, UNOBSERVED)
    for k in range(count):
        clear[k] = min(beams[max(k - 1, 0)], beams[k], beams[min(k + 1, count - 1)])
    free, index = np.empty((size, size), np.int8), np.empty(size, np.int64)
    under, disc = body[:, 2].max() ** 2, (size // 2 * cell) ** 2
    for i in range(size):
        px, column, row = (left + i) * cell, seen[(left + i) % size], bottom % size
        for j in range(size):
            index[j] = _beam_at(px - x, (bottom + j) * cell - y, first, step, count)
        for j in range(size):
            py, number = (bottom + j) * cell, ((left + i) << 32) + bottom + j
            dx, dy, beam = px - base_x, py - base_y, clear[index[j]]
            free[i, j] = dx * dx + dy * dy < disc and (
                column[row] == number
                or (beam > 0 and (px - x) ** 2 + (py - y) ** 2 < beam * beam)
                or (dx * dx + dy * dy <= under and _inside(body, dx, dy))
            )
            column[row] = number if free[i, j] else NEVER
            row = row + 1 if row + 1 < size else 0
    struck = np.zeros((size, size), np.bool_)
    for k in range(hits.shape[1]):
        i, j = round(hits[0, k] / cell) - left, round(hits[1, k] / cell) - bottom
        if 0 <= i < size and 0 <= j < size:
            struck[i, j] = True
    points = np.empty((3, size * size))
    n = 0
    for i in range(1, size - 1):
        for j in range(1, size - 1):
            beside = free[i - 1, j] + free[i + 1, j] + free[i, j - 1] + free[i, j + 1]
            if beside != 4 * free[i, j] and not (
                free[i, j] and struck[i - 1 : i + 2, j - 1 : j + 2].any()
            ):
                points[0, n], points[1, n], points[2, n] = (left + i) * cell, (bottom + j) * cell, 0
                n += 1
    return points[:, :n].copy()


@njit(cache=True)
def _inside(body: np.ndarray, x: float, y: float) -> bool:
    return bool((body[:, 0] * x + body[:, 1] * y <= body[:, 2]).all())
