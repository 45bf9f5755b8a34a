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

DEPTH, RETURNS, OWN, DEAD, RETURNED = range(ROWS := 5)
"""The mean depth of a direction's returns inside the footprint, in m, and their number; 1 if they
are the robot's own; 1 unless it is known to work; and the time of its last return."""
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
FADING, OPENING = 0.8, math.radians(60)
"""A gap up to OPENING wide, between returns from beyond the share FADING of the range, is where a
corridor or a hall runs out of range."""


def new_record(directions: int) -> np.ndarray:
    record = np.zeros((ROWS, directions))
    record[DEAD], record[RETURNED] = 1, -math.inf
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
    view: np.ndarray,
    source: np.ndarray,
    vanished: np.ndarray,
    record: np.ndarray,
    time: float,
    range_max: float,
) -> None:
    """Replace NO_RETURN by SILENT, in place, on beams that have never returned or have died.

    `source` gives each direction's place in the lidar's own view, and `vanished` is from
    `find_vanished`.
    """
    n = len(view)
    for k in range(n):
        if is_return(view[k]):
            c = _column(source[k], n, record)
            record[DEAD, c], record[RETURNED, c] = 0, time
    for start, length in runs(view == NO_RETURN):
        lost, before, after = 0, view[start - 1], view[start - n + length]
        for k in range(start - n, start - n + length):
            lost += vanished[k]
        fades = min(before, after) > FADING * range_max and length * math.tau / n < OPENING
        for i in range(length):
            c = _column(source[start - n + i], n, record)
            record[DEAD, c] = record[DEAD, c] or lost * math.tau / n >= DYING
            if record[DEAD, c] and not (fades and not lost):
                view[start - n + i] = SILENT
    for start, length in runs(view == SILENT):
        for k in range(start, start + length * (length <= 2 * NEIGHBOURS)):
            view[k % n], record[DEAD, _column(source[k % n], n, record)] = NO_RETURN, 0


@njit(cache=True)
def find_vanished(now: Plain, before: Plain, near: float, far: float) -> np.ndarray:
    """The directions in which a surface of the last view should have returned, and did not.

    Only surfaces from `near` to `far` m count. A person's step or an error in the pose only moves
    returns to other beams, so nothing counts unless the view as a whole has lost as much.
    """
    (view, x, y, first), (old, old_x, old_y, old_first) = now, before
    n, vanished = len(view), np.zeros(len(view), np.bool_)
    had = have = 0
    for value in old:
        had += is_return(value)
    for value in view:
        have += is_return(value)
    if not had or (had / len(old) - have / n) * math.tau < DYING:
        return vanished
    for k in range(len(old)):
        if 0 < old[k] < far:
            angle = old_first + k * math.tau / len(old)
            dx, dy = old_x + old[k] * math.cos(angle) - x, old_y + old[k] * math.sin(angle) - y
            i = round(direction(dx, dy, first, n))
            silent = view[i] == NO_RETURN and math.hypot(dx, dy) > near
            for j in range(1, NEIGHBOURS + 1):
                silent &= view[i + j] == NO_RETURN and view[(i - j) % n] == NO_RETURN
            vanished[i] |= silent
    return vanished


@njit(cache=True)
def last_returns(source: np.ndarray, record: np.ndarray) -> np.ndarray:
    """Per direction of a view, when its beam last returned: NaN if never, −inf if it has died."""
    times = np.empty(len(source))
    for k in range(len(source)):
        c = _column(source[k], len(source), record)
        died = record[DEAD, c] and record[RETURNED, c] > -np.inf
        times[k] = (
            -np.inf if died else np.nan if record[DEAD, c] else max(record[RETURNED, c], -1e18)
        )
    return times


@njit(cache=True, inline="always")
def _column(k: int, n: int, record: np.ndarray) -> int:
    """A lidar's number of beams may change a little from scan to scan."""
    return k if n == record.shape[1] else k * record.shape[1] // n
