"""Looking a few seconds ahead among people, to slow early and to steer behind them.

This only shapes what the selector asks for, so it may be rough: the robot is a box, people keep
their velocity, and each stop is straight.
"""

import math

import numpy as np
from numba import njit

from crl_shield.bases.differential import OVERSHOOT, cells_around
from crl_shield.safety.convex import BACK, FRONT, LEFT, RIGHT
from crl_shield.safety.hazards import (
    ACCELERATION,
    AGE,
    CREEP,
    KIND,
    RADIUS,
    SPREAD,
    TOLERATES,
    TOP_SPEED,
    VX,
    VY,
    Kind,
    X,
    Y,
)
from crl_shield.safety.tubes import TICK
from crl_shield.sensing.people import GENTLE

STEP, STEPS = 0.25, 10
"""The time between two looks ahead in s, and their number."""
SWERVES = (0.0, 0.25, -0.25, 0.5, -0.5, 0.85, -0.85)
"""The headings that are tried, beside the one that the command turns to, rad."""
SHARES = (1.0, 0.65, 0.35)
"""The top speeds that are tried, as shares of the command's."""
AIMING = 0.5
"""A controller is taken to turn at the rate that would reach its heading in this time, s."""
TURNING, SPEEDING = 1.6, 2.5
"""How fast a swerve turns in rad/s, and how fast the robot is taken to speed up in m/s²."""
SETTLED = 0.4
"""A track's spread once it has been followed for a while, m/s."""
JERK, SWERVE, TOUCH = 0.12, 0.15, 0.5
"""The metres of progress that it is worth to spare a drop in speed of 1 m/s, squared; a swerve of
1 rad; and a look at which someone would walk into the robot."""
NEAREST = 12
"""So many of the people in view are looked at."""
SPEED, TRAVEL, RESTS, GENTLE_AFTER = range(4)
"""Of a speed level: m/s; the length of its stop in m; when it is at rest, and below GENTLE, s."""


@njit(cache=True)
def levels_of(
    regions: np.ndarray, rim_speeds: np.ndarray, speeds: np.ndarray, v: float, nose: float
) -> np.ndarray:
    """The speeds up to |v| that are worth trying, slowest first. `regions` are one part's."""
    tolerated = 0.99 / OVERSHOOT * np.array([CREEP, GENTLE])
    wanted = np.sort(np.concatenate((speeds[speeds > 0], tolerated)))
    wanted = np.append(wanted[wanted < abs(v)], abs(v))
    levels, columns = np.empty((len(wanted), 4)), len(regions) // len(speeds)
    for level, speed in zip(levels, wanted):  # noqa: B905
        cell = cells_around(speeds, -speed, speed)[1 if v > 0 else 0]
        row = cell * columns + columns // 2
        level[SPEED], level[TRAVEL] = speed, regions[row, FRONT if v > 0 else BACK] - nose
        level[RESTS] = TICK * max((rim_speeds[row] > CREEP).sum(), 1)
        level[GENTLE_AFTER] = TICK * max((rim_speeds[row] > GENTLE).sum(), 1)
    return levels


@njit(cache=True)
def yielding(
    parts: np.ndarray,
    regions: np.ndarray,
    rim_speeds: np.ndarray,
    speeds: np.ndarray,
    turn_rates: np.ndarray,
    hazards: np.ndarray,
    margin: float,
    now_v: float,
    now_w: float,
    v: float,
    w: float,
    steer: bool,
) -> tuple[float, float, int]:
    """The command to ask for instead, and the hazard that it yields to, or −1."""
    movers = np.flatnonzero(hazards[:, SPREAD] > 0)
    if not len(movers) or abs(v) < CREEP:
        return v, w, -1
    way, top_w = math.copysign(1.0, v), steer * turn_rates[-1]
    front, back = parts[:, FRONT].max(), parts[:, BACK].max()
    nose, tail = (front, back) if v > 0 else (back, front)
    box = nose + margin, tail + margin / 4, max(parts[:, LEFT].max(), parts[:, RIGHT].max()) + margin
    levels = levels_of(regions[0], rim_speeds, speeds, v, parts[0, FRONT if v > 0 else BACK])
    top, aim, speed = len(levels) - 1, min(max(w * AIMING, -1.2), 1.2), max(way * now_v, 0.0)

    best_level, best_w, culprit = top, w, -1
    walkers = movers[hazards[movers, KIND] == Kind.PERSON.value]
    walkers = walkers[np.argsort(np.hypot(hazards[walkers, X], hazards[walkers, Y]))[:NEAREST]]
    if len(walkers):
        best, culprit = _worth(hazards, walkers, levels, top, box, way, speed, aim, 0.0, np.inf)
        for swerve in SWERVES:
            turn = min(max((aim + swerve) / AIMING, -TURNING), TURNING)
            if culprit < 0 or (swerve and not top_w):
                break
            clear = _clear_way(hazards, box, way, aim + swerve) if swerve else np.inf
            for share in SHARES:
                if share * abs(v) * STEP * STEPS * math.cos(swerve) <= best:
                    break
                level = max(np.searchsorted(levels[:, SPEED], share * abs(v), "right") - 1, 0)
                worth, _ = _worth(hazards, walkers, levels, level, box, way, speed, aim, swerve, clear)
                if worth > best:
                    best, best_level = worth, level
                    best_w = min(max(turn, -top_w), top_w) if swerve else w

    # The speed must pass the check now, and a moment on, or the robot would have to brake hard.
    for seconds in (0.0, STEP):
        pose = way * seconds * min(speed + 0.5, levels[best_level, SPEED]), 0.0, way, 0.0
        best_level, found = _fastest(hazards, movers, levels, best_level, box, pose, seconds)
        culprit = found if found >= 0 else culprit
    if best_level == top and best_w == w:
        return v, w, -1
    return (way * levels[best_level, SPEED] if best_level >= 0 else 0.0), best_w, culprit


@njit(cache=True)
def _worth(
    hazards: np.ndarray,
    walkers: np.ndarray,
    levels: np.ndarray,
    top: int,
    box: tuple[float, float, float],
    way: float,
    speed: float,
    aim: float,
    swerve: float,
    clear: float,
) -> tuple[float, int]:
    """The progress towards `aim` if the robot swerves and is as fast as people let it be, less the
    costs, in m; and the first who holds it up, or −1. It has `clear` m of way."""
    x = y = heading = 0.0
    worth, culprit, free = -SWERVE * abs(swerve), -1, speed
    for step in range(1, STEPS + 1):
        heading += min(max(aim + swerve - heading, -TURNING * STEP), TURNING * STEP)
        cos, sin = way * math.cos(heading), way * math.sin(heading)
        free = min(speed + SPEEDING * STEP, levels[top, SPEED])
        pose = x + cos * free * STEP, y + sin * free * STEP, cos, sin
        level, found = _fastest(hazards, walkers, levels, top, box, pose, step * STEP)
        before, speed = speed, min(free, levels[level, SPEED]) if level >= 0 else 0.0
        speed, clear = min(speed, max(clear, 0.0) / STEP), clear - speed * STEP
        x, y = x + cos * speed * STEP, y + sin * speed * STEP
        worth += speed * STEP * math.cos(heading - aim) - JERK * max(before - speed, 0.0) ** 2
        if level < 0:
            later = step * STEP + hazards[found, AGE]
            at = (x, y, cos, sin)
            worth -= TOUCH * (_gap(hazards, found, later, at, box, 0.0) < hazards[found, RADIUS])
        culprit = found if culprit < 0 and speed < free else culprit
    return worth, culprit


@njit(cache=True)
def _fastest(
    hazards: np.ndarray,
    movers: np.ndarray,
    levels: np.ndarray,
    level: int,
    box: tuple[float, float, float],
    pose: tuple[float, float, float, float],
    seconds: float,
) -> tuple[int, int]:
    """The fastest level up to this one that the check should pass at a pose so many `seconds` on,
    or −1; and who rules out the next, or −1. The pose is x, y and the unit vector of its way."""
    culprit = -1
    for i in movers:
        age, gentle = hazards[i, AGE], hazards[i, TOLERATES] > CREEP + 0.01
        spread = hazards[i, SPREAD]
        if seconds > STEP and hazards[i, TOP_SPEED]:
            spread, age = min(spread, SETTLED), min(age, TICK)
        since = seconds + hazards[i, AGE] - age
        while level >= 0 and OVERSHOOT * levels[level, SPEED] >= hazards[i, TOLERATES]:
            lasts, passes = levels[level, GENTLE_AFTER if gentle else RESTS], True
            for share in (1.0, 0.5):
                t, travel = age + share * lasts, levels[level, TRAVEL]
                gap = _gap(hazards, i, since + t, pose, box, travel)
                gap -= spread * t + hazards[i, ACCELERATION] * t * t / 2
                if gap < hazards[i, RADIUS] and hazards[i, TOP_SPEED]:
                    gap = _gap(hazards, i, since, pose, box, travel) - hazards[i, TOP_SPEED] * t
                passes &= gap > hazards[i, RADIUS]
            if passes:
                break
            level, culprit = level - 1, i
    return level, culprit


@njit(cache=True, inline="always")
def _gap(
    hazards: np.ndarray,
    i: int,
    seconds: float,
    pose: tuple[float, float, float, float],
    box: tuple[float, float, float],
    travel: float,
) -> float:
    """From the box that a stop sweeps to a mover's middle, so many `seconds` after its sighting."""
    (x, y, cos, sin), (nose, tail, side) = pose, box
    dx = hazards[i, X] + hazards[i, VX] * seconds - x
    dy = hazards[i, Y] + hazards[i, VY] * seconds - y
    along, across = cos * dx + sin * dy, abs(cos * dy - sin * dx)
    return math.sqrt(
        max(along - nose - travel, -along - tail, 0.0) ** 2 + max(across - side, 0.0) ** 2
    )


@njit(cache=True)
def _clear_way(
    hazards: np.ndarray, box: tuple[float, float, float], way: float, heading: float
) -> float:
    """How far the robot can drive along a heading before it meets something still, m."""
    cos, sin, clear = way * math.cos(heading), way * math.sin(heading), np.inf
    for i in range(len(hazards)):
        along = cos * hazards[i, X] + sin * hazards[i, Y]
        across = abs(cos * hazards[i, Y] - sin * hazards[i, X])
        if along > 0 and across < box[2] + hazards[i, RADIUS] and not hazards[i, SPREAD]:
            clear = min(clear, along - 2 * box[0])
    return clear
