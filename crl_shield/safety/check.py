"""The one rule. Nothing else may say that a command is safe.

A command may be sent if, along every stop tube T that it could lead to, the footprint stays clear
of every hazard h for as long as the robot is not slower than h tolerates:

    distance(footprint at T(t), h.position + h.velocity · (h.age + t))
        > pad(T) + h.radius + h.spread · (h.age + t)

    pad(T) = min(margin, (margin + travel(T)) / 4)

Braking may always be sent. It follows the tube of the last command that passed, and that tube was
clear. So, by induction over the commands, the robot touches nothing faster than it tolerates, if:

1. Stops stay in their tubes, to within the pad, and are no faster than the velocities they start
   from. Online learning watches every stop, and `overspeed` stops a robot beyond any tube.
2. The footprint holds the robot. Damage beside a surface enlarges it.
3. The hazards cover all that is solid. Space counts as a hazard until a ray has shown it free, a
   sensor that cannot be believed is a fault, and damage that no hazard explains leaves a mark.
4. The next decision comes within one and a half periods.

The pad grows with the stop's travel, as tracking errors do. It does not depend on the present
clearance, so a controller that keeps asking cannot wear it down.

This is the hard barrier B^π of the fallback policy π = brake, with one term per hazard, after
Castellano, Min, Bazerque and Mallada, arXiv 2105.08748.
"""

import math

import numpy as np
from numba import njit

from crl_shield.safety.convex import BACK, DIRECTIONS, FRONT, LEFT, NORMALS, RIGHT
from crl_shield.safety.hazards import AGE, PADDED, RADIUS, SPREAD, TOLERATES, VX, VY, X, Y
from crl_shield.safety.tubes import TICK, TICKS

NOTHING, UNTRIED = -1, -2
"""In place of a hazard's index: none is near; a tube has no evidence."""
Slack = tuple[float, float, float]
"""How far the robot may be from where old odometry puts it: m behind, m ahead, and rad turned."""

_COS, _SIN = np.ascontiguousarray(NORMALS.T, np.float32)
_MICRONS = np.float32(1e6)
"""A maximum is taken in whole microns: over floats it does not vectorise, and takes 9 times longer."""


@njit(cache=True)
def room(
    parts: np.ndarray,
    regions: np.ndarray,
    rim_speeds: np.ndarray,
    rows: np.ndarray,
    speed: float,
    slack: Slack,
    hazards: np.ndarray,
    margin: float,
    enough: float,
) -> tuple[float, int]:
    """The least by which the rule holds, in m, and the hazard where it does. Positive is safe.

    The first three arguments are a `Sweeps`. `rows` are the tubes that the command could lead to,
    `speed` bounds the footprint's speed on them, and `hazards` are in the base frame. More room
    than `enough` is not worked out.
    """
    least, culprit = enough, NOTHING
    for part in range(len(parts)):
        swept = joined(regions[part], rows)
        if swept[FRONT] == np.inf:
            return -np.inf, UNTRIED
        padding = pad(swept, parts[part], margin)
        loosen(swept, slack)
        for i in range(len(hazards)):
            if speed < hazards[i, TOLERATES]:
                continue
            keep = padding * hazards[i, PADDED] + hazards[i, RADIUS]
            x, y = hazards[i, X], hazards[i, Y]
            if hazards[i, VX] or hazards[i, VY] or hazards[i, SPREAD]:
                speeds = np.minimum(joined(rim_speeds, rows), speed)
                gap = _gap_to_mover(parts[part], swept, speeds, slack, hazards[i])
            else:
                # The box round the region is quicker, and settles most hazards.
                gap = max(x - swept[FRONT], -x - swept[BACK], y - swept[LEFT], -y - swept[RIGHT])
                if gap - keep < least:
                    gap = distance(swept, x, y)
            if gap - keep < least:
                least, culprit = gap - keep, i
    return least, culprit


@njit(cache=True)
def _gap_to_mover(
    part: np.ndarray, swept: np.ndarray, speeds: np.ndarray, slack: Slack, hazard: np.ndarray
) -> float:
    """The least distance to a moving or spreading hazard, one time slice after another."""
    start, moved, least = part.copy(), 0.0, np.inf
    loosen(start, slack)
    for tick in range(TICKS):
        if tick and speeds[tick] <= hazard[TOLERATES]:
            break
        moved += speeds[tick] * TICK
        middle = hazard[AGE] + (tick + 0.5) * TICK
        x, y = hazard[X] + hazard[VX] * middle, hazard[Y] + hazard[VY] * middle
        blur = math.hypot(hazard[VX], hazard[VY]) * TICK / 2 + hazard[SPREAD] * (middle + TICK / 2)
        # The part is inside the swept region, and within `moved` of where it started.
        least = min(least, max(distance(swept, x, y), distance(start, x, y) - moved) - blur)
    return least


@njit(cache=True)
def joined(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The union of some rows of upper bounds."""
    union = table[rows[0]].copy()
    for row in rows:
        for k in range(len(union)):
            union[k] = np.maximum(union[k], table[row, k])
    return union


@njit(cache=True)
def pad(swept: np.ndarray, part: np.ndarray, margin: float) -> float:
    travel = np.int32(0)
    for k in range(DIRECTIONS):
        travel = max(travel, np.int32((swept[k] - part[k]) * _MICRONS))
    return float(min(margin, (margin + travel / _MICRONS) / 4))


@njit(cache=True)
def loosen(region: np.ndarray, slack: Slack) -> None:
    """Grow a region, in place, to hold every pose that the robot may really start from."""
    behind, ahead, turned = slack
    if behind or ahead or turned:
        swing = turned * (region.max() + max(behind, ahead))
        for k in range(DIRECTIONS):
            region[k] += max(ahead * _COS[k], -behind * _COS[k]) + swing


@njit(cache=True)
def distance(region: np.ndarray, x: float, y: float) -> float:
    """From a region to a point within 2 km of it, m. Negative inside."""
    px, py, gap = np.float32(x), np.float32(y), np.int32(-(2**31))
    for k in range(DIRECTIONS):
        gap = max(gap, np.int32((_COS[k] * px + _SIN[k] * py - region[k]) * _MICRONS))
    return float(gap) / float(_MICRONS)
