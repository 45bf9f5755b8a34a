"""The lidar's own account of the motion: a view is fitted to the walls of an earlier one.

Wheel encoders do not see a skid, and odometry may be stuck. Where the fit clearly disagrees with
odometry, the fit counts.
"""

import math

import numpy as np
from numba import njit

from crl_shield.sensing.views import Plain, direction, is_return

SAMPLES = 90
"""The directions of a view that are fitted."""
ROUNDS = 12
WIDEST, TIGHT = 0.4, 0.04
"""How far from its wall a point still counts, in the first round and in the last, m."""
LEAST = 0.006
"""A smaller correction is noise: the mean distance by which it moves points off their walls, m."""
MOST = 0.7
"""The share of the points that must lie on their walls."""
AGREES, DISAGREES, UNKNOWN = range(3)
FIRM = 2.5
"""So many points on a wall across the robot's way show how far it has driven."""
TURN_STEP, FARTHEST_TURN = 0.1, 0.7
"""Of the headings that are tried. A square room looks the same after 1.6 rad."""
PRIOR = 1.0
"""Odometry weighs as much as so many points, so it decides along a featureless corridor."""


@njit(cache=True)
def walls_of(view: np.ndarray, x: float, y: float, first: float) -> np.ndarray:
    """Per direction, a point and its wall's unit normal. The normal is 0 where there is no wall."""
    n = len(view)
    walls = np.zeros((n, 4))
    for k in range(n):
        if is_return(view[k]):
            angle = first + k * math.tau / n
            walls[k, 0], walls[k, 1] = x + view[k] * math.cos(angle), y + view[k] * math.sin(angle)
    for k in range(n):
        if not is_return(view[k]):
            continue
        apart = min(math.ceil(0.08 / view[k] * n / math.tau), n // 16)
        a, b = k - apart, k + apart - n
        a, b = a - (not is_return(view[a])), b + (not is_return(view[b]))
        dx, dy = walls[b, 0] - walls[a, 0], walls[b, 1] - walls[a, 1]
        length = math.sqrt(dx * dx + dy * dy)
        bend = dx * (walls[k, 1] - walls[a, 1]) - dy * (walls[k, 0] - walls[a, 0])
        if is_return(view[a]) and is_return(view[b]) and abs(bend) < 0.03 * length < 0.03:
            walls[k, 2], walls[k, 3] = -dy / length, dx / length
    return walls


@njit(cache=True)
def fit(
    now: Plain,
    walls: np.ndarray,
    seen_from: tuple[float, float, float],
) -> tuple[float, float, float, int]:
    """What to add to the view's x, y and `first` so that it lies on the walls, 0 if in doubt; and
    whether it then AGREES with them.

    `seen_from` are the x, y and `first` of the view that gave the walls.
    """
    view, x, y, first = now
    points = _samples(view, first)
    shift, before = np.zeros(3), np.zeros(len(points))
    for round_ in range(ROUNDS):
        scale = max(WIDEST * 0.7**round_, TIGHT)
        normal, pull, errors = _equations(points, x, y, shift, walls, seen_from, scale)
        before = before if round_ else errors
        paired, agreement = _agreement(errors)
        if paired < SAMPLES // 6:
            return 0.0, 0.0, 0.0, UNKNOWN
        step = _step(normal, pull, shift)
        shift += step
        if _effect(normal, step) < paired * (LEAST / 3) ** 2 and agreement > 0.85:
            break
    # People and doors move too. Most of the scene must agree with the fit, and little lose by it.
    spoilt = 0
    for i in range(len(points)):
        spoilt += before[i] < TIGHT <= errors[i]
    if agreement < MOST or spoilt > 0.1 * paired:
        return 0.0, 0.0, 0.0, AGREES if _agreement(before)[1] >= MOST else DISAGREES
    if _effect(normal, shift) > paired * LEAST**2:
        return shift[0], shift[1], shift[2], AGREES
    return 0.0, 0.0, 0.0, AGREES


def fit_within(
    now: Plain, walls: np.ndarray, seen_from: tuple[float, float, float], doubt: float
) -> tuple[float, float, float, int]:
    """`fit`, tried also from other headings, up to `doubt` rad off, until one agrees."""
    (view, x, y, first), found = now, fit(now, walls, seen_from)
    for n in range(1, 1 + round(min(doubt, FARTHEST_TURN) / TURN_STEP) * (found[3] != AGREES)):
        for start in (-n * TURN_STEP, n * TURN_STEP):
            dx, dy, turn, fitted = fit((view, x, y, first + start), walls, seen_from)
            if fitted == AGREES:
                return dx, dy, start + turn, AGREES
    return found


@njit(cache=True)
def is_held(
    now: Plain, walls: np.ndarray, seen_from: tuple[float, float, float], way: float
) -> bool:
    """Whether the view lies on walls that would show it if the robot had driven along `way`.

    The walls of a corridor would not.
    """
    view, x, y, first = now
    normal, _, _ = _equations(_samples(view, first), x, y, np.zeros(3), walls, seen_from, TIGHT)
    return _effect(normal, np.array([math.cos(way), math.sin(way), 0.0])) >= FIRM


@njit(cache=True)
def _samples(view: np.ndarray, first: float) -> np.ndarray:
    chosen = [k for k in range(0, len(view), len(view) // SAMPLES + 1) if is_return(view[k])]
    points = np.empty((len(chosen), 2))
    for i, k in enumerate(chosen):
        angle = first + k * math.tau / len(view)
        points[i, 0], points[i, 1] = view[k] * math.cos(angle), view[k] * math.sin(angle)
    return points


@njit(cache=True)
def _agreement(errors: np.ndarray) -> tuple[int, float]:
    """The number of points that have a wall, and the share of them that lie on it."""
    paired = close = 0
    for error in errors:
        paired, close = paired + (error >= 0), close + (error < TIGHT)
    return paired, close / max(paired, 1)


@njit(cache=True)
def _equations(
    points: np.ndarray,
    x: float,
    y: float,
    shift: np.ndarray,
    walls: np.ndarray,
    seen_from: tuple[float, float, float],
    scale: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Least squares for the next step, and each point's distance from its wall, or NaN."""
    normal, pull, errors = np.zeros((3, 3)), np.zeros(3), np.full(len(points), np.nan)
    cos, sin = math.cos(shift[2]), math.sin(shift[2])
    for i in range(len(points)):
        dx, dy = cos * points[i, 0] - sin * points[i, 1], sin * points[i, 0] + cos * points[i, 1]
        px, py = x + shift[0] + dx, y + shift[1] + dy
        k = round(direction(px - seen_from[0], py - seen_from[1], seen_from[2], len(walls)))
        nx, ny = walls[k, 2], walls[k, 3]
        error = nx * (walls[k, 0] - px) + ny * (walls[k, 1] - py)
        if (nx or ny) and abs(error) < 3 * WIDEST:
            weight = 1 / (1 + (error / scale) ** 2) ** 2
            slope = nx, ny, ny * dx - nx * dy
            for a in range(3):
                pull[a] += weight * slope[a] * error
                for b in range(3):
                    normal[a, b] += weight * slope[a] * slope[b]
            errors[i] = abs(error)
    return normal, pull, errors


@njit(cache=True)
def _effect(normal: np.ndarray, shift: np.ndarray) -> float:
    """The sum of squares by which `shift` moves the points across their walls, m²."""
    total = 0.0
    for a, b in np.ndindex(3, 3):
        total += shift[a] * normal[a, b] * shift[b]
    return total


@njit(cache=True)
def _step(normal: np.ndarray, pull: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Solve the equations and the prior by elimination. numba's solver would need SciPy."""
    rows = np.empty((3, 4))
    for a, b in np.ndindex(3, 3):
        rows[a, b], rows[a, 3] = normal[a, b] + PRIOR * (a == b), pull[a] - PRIOR * shift[a]
    for a, b in np.ndindex(3, 3):
        factor = rows[b, a] / rows[a, a] * (a != b)
        for c in range(4):
            rows[b, c] -= factor * rows[a, c]
    return np.array([rows[a, 3] / rows[a, a] for a in range(3)])
