"""Blind corners: the places in a view's shadows from which a person could step out."""

import math

import numpy as np
from numba import njit

from crl_shield.sensing.surfaces import count_between
from crl_shield.sensing.views import HOLE, NO_RETURN, SILENT, Plain, direction, runs

HALF = 0.15
"""Half the width of the narrowest shadow that hides a person, and of a gap that lets one by, m."""
SPACING = 0.15
"""Of the places that are tried along a shadow's edge, m."""
EVERY, MOST = 3, 4
"""From the first place on an edge that hides someone, every third is given, and four at most."""
WIDE = 1.2
"""In a shadow this wide, anyone can get up to speed unseen, m."""
SIDESTEP = 0.8
"""Whoever walks down a narrower shadow must leave it this far behind what casts it, m."""
_AT_THE_LIDAR = 0.01


@njit(cache=True)
def places(
    now: Plain,
    returned: np.ndarray,
    known: np.ndarray,
    walkers: np.ndarray,
    within: float,
    range_max: float,
) -> np.ndarray:
    """Rows of x, y and run-up: where, `within` so many m, the middle of a hidden person could be,
    and how far they could have come without being seen.

    `returned` is from `health.last_returns`, and `known` are the rows of `surfaces`. The legs of
    the `walkers`, (n, 3) discs, hide nobody: their shadows scissor and sweep, so whoever is in one
    was in view a moment ago.
    """
    view, x, y, first = now
    sight, n, found = _sight(view, returned), len(view), [(0j, 0.0)][:0]
    for walker in walkers:
        _see_through(sight, walker[0] - x, walker[1] - y, walker[2], first)
    for k in range(n):
        for side in (-1, 1):
            near, far = sight[k], sight[k + side - n * (k + side == n)]
            if not (0 < near < within and far > near + 2 * HALF and _lets_by(sight, k, side)):
                continue
            edge, count, wait = np.exp(1j * (first + (k + side / 2) * math.tau / n)), 0, 0
            for r in np.arange(near + HALF, min(far - HALF, within), SPACING):
                wait -= 1
                if wait > 0 or count == MOST:
                    continue
                width = _width(sight, k, -side, r)
                place = complex(x, y) + edge * complex(r, -side * HALF)
                if width >= 2 * HALF and not count_between(known, place, 0.0, HALF):
                    found.append((place, WIDE if r > near + SIDESTEP else width - 2 * HALF))
                    count, wait = count + 1, EVERY
    if range_max < within:  # someone may be just out of range
        for k in range(0, n, max(int(EVERY * SPACING / range_max * n / math.tau), 1)):
            if sight[k] == NO_RETURN:
                way = np.exp(1j * (first + k * math.tau / n))
                found.append((complex(x, y) + (range_max + HALF) * way, WIDE))
    rows = np.empty((len(found), 3))
    for i, (place, run_up) in enumerate(found):
        rows[i] = place.real, place.imag, run_up
    return rows


@njit(cache=True)
def _sight(view: np.ndarray, returned: np.ndarray) -> np.ndarray:
    """How far each direction is seen. A lost return is no gap, and a dead beam is blocked."""
    n, sight = len(view), view.copy()
    for k in range(n):
        if view[k] == SILENT and returned[k] == -np.inf:
            sight[k] = _AT_THE_LIDAR
        elif view[k] == SILENT:
            sight[k] = NO_RETURN
    for start, length in runs(sight == NO_RETURN):
        for k in range(start, start + length * (length <= HOLE)):
            sight[k % n] = max(sight[start - 1], sight[(start + length) % n])
    return sight


@njit(cache=True)
def _see_through(sight: np.ndarray, dx: float, dy: float, radius: float, first: float) -> None:
    """Give each ray that ends near a disc the longer of the rays that pass beside it."""
    n, r = len(sight), math.hypot(dx, dy)
    half = math.ceil(math.asin(min(radius / (r + 1e-6), 1.0)) * n / math.tau)
    middle = round(direction(dx, dy, first, n))
    behind = max(sight[(middle - half - 1) % n], sight[(middle + half + 1) % n])
    for k in range(middle - half, middle + half + 1):
        if abs(sight[k % n] - r) < radius and sight[k % n] > _AT_THE_LIDAR:
            sight[k % n] = max(sight[k % n], behind)
        else:
            behind = sight[k % n] if sight[k % n] > r else behind


@njit(cache=True)
def _lets_by(sight: np.ndarray, k: int, side: int) -> bool:
    """Whether no return on this side of the corner at direction k leaves too narrow a gap."""
    n, r = len(sight), sight[k]
    if r == _AT_THE_LIDAR:
        return True
    for j in range(1, int(math.asin(min(2 * HALF / r, 1.0)) * n / math.tau) + 1):
        other = sight[(k + side * j) % n]
        if other > _AT_THE_LIDAR and abs(other - r) < 2 * HALF:
            apart = (other - r) ** 2 + 4 * other * r * math.sin(j * math.pi / n) ** 2
            if apart < (2 * HALF) ** 2:
                return False
    return True


@njit(cache=True)
def _width(sight: np.ndarray, k: int, side: int, r: float) -> float:
    """Of the shadow on this side of direction k, `r` m away; about WIDE at most, m."""
    n, step = len(sight), r * math.tau / len(sight)
    for j in range(min(math.ceil(WIDE / step), n)):
        if sight[(k + side * j) % n] > r:
            return (j + 1) * step
    return WIDE
