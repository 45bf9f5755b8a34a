"""The one rule. Nothing else may say that a command is safe.

A command may be sent if, along every stop tube T that it could lead to, the footprint stays clear
of every hazard h for as long as the robot is not slower than h tolerates:

    distance(footprint at T(t), h.position + h.velocity · (h.age + t))
        > pad(T) + h.radius + h.spread(h.age + t)

    pad(T) = margin / 4 + min(3/4 · margin, travel(T) / 4, 3 · travel(T) in that direction)

A part of the footprint that is low enough to pass under h does not count for h.

Braking may always be sent. It follows the tube of the last command that passed, and that tube was
clear. So, by induction over the commands, the robot touches nothing faster than it tolerates, if:

1. Stops stay in their tubes, to within the pad, and a command that is slower than a hazard
   tolerates slows the robot to that speed as braking would. Online learning watches every stop,
   and `overspeed` stops a robot that is beyond any tube.
2. The footprint holds the robot. Damage beside a surface enlarges it.
3. The hazards cover all that is solid, and every drop. Space counts as a hazard until a ray has
   shown it free, and so does floor until it has been seen, where a sensor can see floor. A sensor
   that cannot be believed is a fault, and damage that no hazard explains leaves a mark.
4. Movers keep to the bounds in their hazards. One that does not is given a new hazard by the next
   scan, and the robot brakes.
5. The next decision comes within one and a half periods.

The pad grows with the stop's travel, as tracking errors do, and not behind the robot. It does not
depend on the present clearance, so a controller that keeps asking cannot wear it down.

This is the hard barrier B^π of the fallback policy π = brake, with one term per hazard, after
Castellano, Min, Bazerque and Mallada, arXiv 2105.08748.
"""

import math

import numpy as np
from numba import njit

from crl_shield.safety.convex import BACK, DIRECTIONS, FRONT, LEFT, NORMALS, RIGHT
from crl_shield.safety.hazards import (
    ACCELERATION,
    AGE,
    CREEP,
    OVER,
    PADDED,
    RADIUS,
    SPREAD,
    TOLERATES,
    TOP_SPEED,
    VX,
    VY,
    X,
    Y,
)
from crl_shield.safety.tubes import TICK, TICKS

STRAYING = 3.0
"""In each direction, the pad grows this many times as fast as the stop strays that way."""
NOTHING, UNTRIED = -1, -2
"""In place of a hazard's index: none is near; a tube has no evidence."""
Slack = tuple[float, float, float, float]
"""How far off old data may put the robot: behind, ahead and aside in m, and turned in rad."""

_COS, _SIN = np.ascontiguousarray(NORMALS.T, np.float32)
_MICRONS = np.float32(1e6)
"""A maximum is taken in whole microns: over floats it does not vectorise, and is 9 times slower."""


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
    `speed` is that of the footprint's fastest point under the command, and `hazards` are in the
    base frame. More room than `enough` is not worked out.
    """
    least, culprit, speeds = enough, NOTHING, joined(rim_speeds, rows)
    lasts = TICK * max((speeds > CREEP).sum(), 1)
    for part in range(len(parts)):
        bare = joined(regions[part], rows)
        if bare[FRONT] == np.inf:
            return -np.inf, UNTRIED
        padded = with_pad(bare, parts[part], margin)
        start = parts[part] + np.float32(margin)
        for region in (bare, padded, start):
            loosen(region, slack)
        front, back, left, right = padded[FRONT], padded[BACK], padded[LEFT], padded[RIGHT]
        for i in range(len(hazards)):
            x, y, radius = hazards[i, X], hazards[i, Y], hazards[i, RADIUS]
            if speed < hazards[i, TOLERATES] or part < hazards[i, OVER]:
                continue
            # The box round the region is quicker, and settles most hazards.
            at_least = max(x - front, -x - back, y - left, -y - right) - radius
            if hazards[i, VX] or hazards[i, VY] or hazards[i, SPREAD]:
                since, pace = hazards[i, AGE] + lasts, abs(hazards[i, VX]) + abs(hazards[i, VY])
                if at_least - pace * since - spread(hazards[i], since) >= least:
                    continue
                gap = _gap_to_mover(start, padded, speeds, hazards[i])
            elif at_least >= least:
                continue
            elif hazards[i, PADDED]:
                gap = distance(padded, x, y)
            else:
                gap = distance(bare, x, y)
            if gap - radius < least:
                least, culprit = gap - radius, i
    return least, culprit


@njit(cache=True)
def _gap_to_mover(
    start: np.ndarray, swept: np.ndarray, speeds: np.ndarray, hazard: np.ndarray
) -> float:
    """The least distance to a moving or spreading hazard, one time slice after another."""
    moved, least = 0.0, np.inf
    to_swept, to_start = (
        distance(swept, hazard[X], hazard[Y]),
        distance(start, hazard[X], hazard[Y]),
    )
    for tick in range(TICKS):
        if tick and speeds[tick] <= max(hazard[TOLERATES], CREEP):
            break
        moved += speeds[tick] * TICK
        middle = hazard[AGE] + (tick + 0.5) * TICK
        x, y = hazard[X] + hazard[VX] * middle, hazard[Y] + hazard[VY] * middle
        blur = math.hypot(hazard[VX], hazard[VY]) * TICK / 2 + spread(hazard, middle + TICK / 2)
        # The footprint is inside the swept region, and within `moved` of where it started.
        gap = max(distance(swept, x, y), distance(start, x, y) - moved) - blur
        if hazard[TOP_SPEED]:
            gap = max(
                gap, max(to_swept, to_start - moved) - hazard[TOP_SPEED] * (middle + TICK / 2)
            )
        least = min(least, gap)
    return least


@njit(cache=True)
def spread(hazard: np.ndarray, seconds: float) -> float:
    return float(hazard[SPREAD] * seconds + hazard[ACCELERATION] * seconds**2 / 2)


@njit(cache=True)
def joined(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The union of some rows of upper bounds."""
    union = table[rows[0]].copy()
    for row in rows:
        for k in range(len(union)):
            union[k] = np.maximum(union[k], table[row, k])
    return union


@njit(cache=True)
def with_pad(swept: np.ndarray, part: np.ndarray, margin: float) -> np.ndarray:
    """The region that a part sweeps, and its pad."""
    padded, farthest = swept.copy(), np.int32(0)
    for k in range(DIRECTIONS):
        farthest = max(farthest, np.int32((swept[k] - part[k]) * _MICRONS))
    least, most = (
        np.float32(margin / 4),
        np.float32(min(margin, (margin + farthest / _MICRONS) / 4)),
    )
    for k in range(DIRECTIONS):
        padded[k] += min(most, least + np.float32(STRAYING) * (swept[k] - part[k]))
    return padded


@njit(cache=True)
def loosen(region: np.ndarray, slack: Slack) -> None:
    """Grow a region, in place, to hold every pose that the robot may really start from."""
    behind, ahead, aside, turned = slack
    if behind or ahead or aside or turned:
        swing = aside + turned * (region.max() + max(behind, ahead))
        for k in range(DIRECTIONS):
            region[k] += max(ahead * _COS[k], -behind * _COS[k]) + swing


@njit(cache=True)
def distance(region: np.ndarray, x: float, y: float) -> float:
    """From a region to a point within 2 km of it, m. Negative inside."""
    px, py, gap = np.float32(x), np.float32(y), np.int32(-(2**31))
    for k in range(DIRECTIONS):
        gap = max(gap, np.int32((_COS[k] * px + _SIN[k] * py - region[k]) * _MICRONS))
    return float(gap) / float(_MICRONS)
