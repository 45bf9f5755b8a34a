"""What a lidar's beams are worth: which hit the robot itself, and which are known to work.

Both are measured, in a `record` that has one column for each direction of the lidar's view.
"""

import math

import numpy as np
from numba import njit

from crl_shield.safety.check import distance
from crl_shield.sensing.views import (
    BLIND,
    NO_RETURN,
    SHADED,
    SILENT,
    Plain,
    direction,
    is_return,
    runs,
)

DEPTH, RETURNS, OWN, LOST, DEAD = range(ROWS := 5)
"""The mean depth of a direction's returns inside the footprint, in m, and their number; 1 if they
are the robot's own; how many returns have vanished there; 1 unless it is known to work."""
MEMORY = 15
"""The number of returns that DEPTH averages."""
DEEP = 0.05
"""A return counts as no deeper inside the footprint than this, and no farther outside, m."""
NARROW = math.radians(30)
"""A wider part of the robot makes a blind sector."""
NEIGHBOURS = 2
"""A return also speaks for this many directions on each side, since any beam may drop out."""
DYING = math.radians(10)
"""A sector without returns is dead once surfaces this wide have vanished into it."""


def new_record(directions: int) -> np.ndarray:
    record = np.zeros((ROWS, directions))
    record[DEAD] = 1
    return record


@njit(cache=True)
def mask_own_parts(
    view: np.ndarray,
    x: float,
    y: float,
    first: float,
    footprint: np.ndarray,
    noise: float,
    record: np.ndarray,
) -> bool:
    """Shade, in place, the directions whose returns ride along inside the footprint.

    The view is in the base frame. Returns whether any direction has newly become the robot's own.
    """
    n, found = len(view), False
    within = footprint.max() + math.hypot(x, y) + DEEP
    for k in range(n):
        c, depth = _column(k, n, record), -DEEP
        if 0 < view[k] < within:
            angle = first + k * math.tau / n
            px, py = x + view[k] * math.cos(angle), y + view[k] * math.sin(angle)
            for part in footprint:
                depth = max(depth, min(-distance(part, px, py), DEEP))
        if is_return(view[k]):
            record[RETURNS, c] = min(record[RETURNS, c] + 1, MEMORY)
            record[DEPTH, c] += (depth - record[DEPTH, c]) / record[RETURNS, c]
        else:
            record[DEPTH, c] *= 0.99
        # A wall at the footprint's very edge must not pass for a part of the robot.
        depth_seen = record[DEPTH, c] - 0.002
        own = depth_seen > 0 and depth_seen**2 * record[RETURNS, c] > (3.5 * noise) ** 2
        found |= own and not record[OWN, c]
        record[OWN, c] = own
        if own and (view[k] == NO_RETURN or depth > -DEEP):
            view[k] = SHADED
    for start, length in runs(view == SHADED):
        for k in range(start, start + length * (length * math.tau / n > NARROW)):
            view[k % n] = BLIND
    return found


@njit(cache=True)
def mark_silent(
    view: np.ndarray, source: np.ndarray, vanished: np.ndarray, record: np.ndarray
) -> None:
    """Replace NO_RETURN by SILENT, in place, on beams that have never returned or have died.

    `source` gives each direction's place in the lidar's own view, and `vanished` is from
    `count_vanished`.
    """
    n = len(view)
    for k in range(n):
        if is_return(view[k]):
            c = _column(source[k], n, record)
            record[LOST, c] = record[DEAD, c] = 0
    for start, length in runs(view == NO_RETURN):
        lost = 0.0
        for k in range(start - n, start - n + length):
            c = _column(source[k], n, record)
            record[LOST, c] = 0.98 * record[LOST, c] + vanished[k]
            lost += record[LOST, c]
        before, after = is_return(view[start - 1]), is_return(view[start - n + length])
        for i in range(length):
            k = start - n + i
            c = _column(source[k], n, record)
            if lost * math.tau / n >= DYING:
                record[DEAD, c] = 1
            beside = (before and i < NEIGHBOURS) or (after and i >= length - NEIGHBOURS)
            if record[DEAD, c] and not beside:
                view[k] = SILENT


@njit(cache=True)
def count_vanished(
    now: Plain,
    before: Plain,
    near: float,
    far: float,
    moved: np.ndarray,
    stride: float,
) -> np.ndarray:
    """Per direction, how many of the last view's surface points should have returned, and did not.

    Points nearer than `near` or beyond `far` m do not count, nor those within `stride` m of one of
    the (n, 2) places that something has `moved` to.
    """
    (view, x, y, first), (old, old_x, old_y, old_first) = now, before
    n, counts = len(view), np.zeros(len(view))
    inner = np.zeros(n, np.bool_)
    for start, length in runs(view == NO_RETURN):
        for k in range(start + NEIGHBOURS, start + length - NEIGHBOURS):
            inner[k % n] = True
    for k in range(len(old) * inner.any()):
        if 0 < old[k] < far and abs(old[k] - old[k - 1]) < 0.1 * old[k]:
            angle = old_first + k * math.tau / len(old)
            px, py = old_x + old[k] * math.cos(angle), old_y + old[k] * math.sin(angle)
            i = round(direction(px - x, py - y, first, n))
            if inner[i] and math.hypot(px - x, py - y) > near:
                counts[i] += not any_within(moved, px, py, stride)
    return counts


@njit(cache=True)
def any_within(places: np.ndarray, x: float, y: float, reach: float) -> bool:
    for i in range(len(places)):
        if (places[i, 0] - x) ** 2 + (places[i, 1] - y) ** 2 < reach * reach:
            return True
    return False


@njit(cache=True, inline="always")
def _column(k: int, n: int, record: np.ndarray) -> int:
    """A lidar's number of beams may change a little from scan to scan."""
    return k if n == record.shape[1] else k * record.shape[1] // n
