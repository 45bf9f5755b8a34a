"""A scan as a *view*: one range for each of n even directions all round, anticlockwise.

Whatever the lidar's mount, field of view and way of writing "no return", a view looks the same. An
entry is a range in m, NO_RETURN, or a negative code for a direction that shows nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.messages import Scan

NO_RETURN = np.inf
BLIND = -1.0
"""Outside the field of view."""
SHADED = -2.0
"""Behind a narrow part of the robot."""
SILENT = -3.0
"""No return, on a beam that is not known to work."""

MAX_BEAMS, MAX_DIRECTIONS = 1 << 16, 2048
"""Of a scan and of a view. Where beams share a direction, the nearest return counts."""
ERROR_CODES = 0.02
"""Some drivers write error codes as ranges below this, m."""
HOLE = 2
"""This many directions in a row without a beam are a lost return, and no blind sector."""


class View(NamedTuple):
    """Direction k is at the angle `first + k · 2π / n`, from the point (x, y)."""

    ranges: np.ndarray
    x: float
    y: float
    first: float


Plain = tuple[np.ndarray, float, float, float]
"""A `View` as a plain tuple, which numba takes in much faster."""


def well_formed(scan: Scan) -> bool:
    return (
        2 <= len(scan.ranges) <= MAX_BEAMS
        and math.isfinite(scan.angle_min + scan.stamp)
        and 1e-5 < abs(scan.angle_increment) < 0.25
        and 0 <= scan.range_min < scan.range_max
    )


@njit(cache=True)
def read(
    ranges: np.ndarray, start: float, step: float, near: float, far: float, masked: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The view of beams at the angles `start + i · step`; each direction's beam; and `first`.

    Drivers write "no return" as 0, NaN, +inf, an error code, or anything beyond `far`. Too close is
    −inf or at most `near`, and reads `near`. `masked` holds [from, to] pairs of beam numbers.
    """
    n = min(round(math.tau / abs(step)), MAX_DIRECTIONS)
    width = math.tau / n
    first = (start + len(ranges) // 2 * step + width / 2) % width - width / 2
    view, beams = np.full(n, BLIND), np.zeros(n, np.int32)
    for i, reading in enumerate(ranges):
        if np.float32(ERROR_CODES) <= reading <= np.float32(far) or reading == -np.inf:
            value = near if reading <= np.float32(near) else float(reading)
        else:
            value = NO_RETURN
        for m in range(len(masked)):
            low, high = masked[m, 0], masked[m, 1]
            value = SHADED if (i - low) % (math.tau / abs(step)) <= high - low else value
        k = math.floor((start + i * step - first) / width + 0.5)
        k -= n * math.floor(k / n)
        if view[k] == BLIND or value < view[k]:
            view[k], beams[k] = value, i
    _fill_holes(view)
    return view, beams, first


@njit(cache=True)
def straighten(
    view: np.ndarray, beams: np.ndarray, first: float, poses: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The view of a moving, spinning lidar as if all of it had been taken at once.

    `poses` are the lidar's at even times from the first of `count` beams to the last, in the frame
    of the result. Also returns, for each new direction, the old one that it came from.
    """
    n = len(view)
    straight, source = np.full(n, BLIND), np.arange(n)
    for k in np.flatnonzero(view != BLIND):
        place = beams[k] / (count - 1) * (len(poses) - 1)
        i = min(int(place), len(poses) - 2)
        x, y, yaw = [poses[i, c] + (place - i) * (poses[i + 1, c] - poses[i, c]) for c in range(3)]
        angle, value = yaw + first + k * math.tau / n, view[k]
        if is_return(value):
            x, y = x + value * math.cos(angle), y + value * math.sin(angle)
            angle, value = math.atan2(y, x), math.hypot(x, y)
        new = math.floor((angle - first) / math.tau * n + 0.5) % n
        if straight[new] < 0 or 0 < value < straight[new]:
            straight[new], source[new] = value, k
    _fill_holes(straight)
    return straight, source


@njit(cache=True)
def _fill_holes(view: np.ndarray) -> None:
    for start, length in runs(view == BLIND):
        for k in range(start, start + length * (length <= HOLE)):
            view[k % len(view)] = NO_RETURN


@njit(cache=True)
def runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """The start and the length of each run of true flags. The last flag adjoins the first."""
    n, found = len(flags), [(0, 0)][:0]
    if flags.all():
        return [(0, n)]
    for start in range(n):
        if flags[start] and not flags[start - 1]:
            length = 1
            while flags[start + length - n]:
                length += 1
            found.append((start, length))
    return found


@njit(cache=True, inline="always")
def is_return(value: float) -> bool:
    return 0 < value < NO_RETURN


@njit(cache=True, inline="always")
def direction(dx: float, dy: float, first: float, n: int) -> float:
    """Where the offset (dx, dy) lies among a view's directions, from −n up to 0.

    So `ranges[floor(direction) + j]` needs no wrapping for j from 0 to n.
    """
    turns = (math.atan2(dy, dx) - first) / math.tau
    return (turns - math.floor(turns) - 1) * n


@njit(cache=True)
def count_returns(view: np.ndarray, too_close: float) -> tuple[int, int]:
    """The returns that have a range, and those that are too close to have one."""
    return ((view > too_close) & (view < NO_RETURN)).sum(), (view == too_close).sum()


@njit(cache=True)
def nearest_return(view: np.ndarray, too_close: float) -> float:
    nearest = np.inf
    for value in view:
        nearest = value if too_close < value < nearest else nearest
    return nearest


def is_noisy(ranges: np.ndarray) -> bool:
    """Whether the returns zigzag from beam to beam. Exact ones may well repeat at rest."""
    bends = np.diff(ranges[np.isfinite(ranges) & (ranges > 0)], 2)
    return bool((bends[1:] * bends[:-1] < -1e-6).sum() > 0.3 * len(bends))
