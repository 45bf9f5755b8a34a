"""Looking a few seconds ahead among people, to slow early and to steer behind them.

This only shapes what the selector asks for, so it may be rough: the robot and its stops are boxes,
and people keep their velocity.
"""

import math

import numpy as np
from numba import njit

from crl_shield.bases.grid import OVERSHOOT, cells_around
from crl_shield.messages import Command
from crl_shield.safety.check import NOTHING, spread
from crl_shield.safety.convex import BACK, FRONT, LEFT, RIGHT
from crl_shield.safety.hazards import (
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
from crl_shield.sensing.people import BODY, GENTLE
from crl_shield.shield.situation import Situation

STEP, STEPS = 0.3, 9
"""The time between two looks ahead in s, and their number."""
LEAD = 0.17
"""A command must still pass so much later, or the robot would have to brake hard then, s."""
SPARE = 0.05
"""The room that is left for a track's velocity to change from scan to scan, m."""
SWERVES = (0.0, 0.25, -0.25, 0.55, -0.55, 1.0, -1.0)
"""The headings that are tried, beside the one that the command turns to, rad."""
SHARES = (1.0, 0.6, 0.25)
"""The top speeds that are tried, as shares of the command's."""
AIMING = 0.5
"""A controller is taken to turn at the rate that would reach its heading in this time, s."""
TURNING, SPEEDING = 1.4, 2.3
"""How fast a swerve turns at most in rad/s, and how fast the robot speeds up in m/s²."""
SWERVE, JERK, HALT, TOUCH = 0.15, 0.08, 0.2, 1.0
"""The metres of progress that it is worth to spare a swerve of 1 rad; a drop in speed of 1 m/s,
squared; a look at which the robot has to stand; and one at which someone walks into it."""
CUTTING_IN = 1.5
"""The like for a swerve of 1 rad the same way as someone who crosses at 1 m/s or more."""
FADING = 0.93
"""Each look counts this much of the one before."""
NEAREST = 12
"""So many of the people in view are planned for."""
SPEED, TRAVEL, ASIDE, RESTS, GENTLE_AFTER = range(5)
"""A speed level in m/s; how far its stop goes ahead and aside, m; and when that stop is at rest,
and below GENTLE, s."""

Box = tuple[float, float, float]
"""How far the robot and its margin reach the way it drives, the other way, and sideways, m."""
Place = tuple[float, float, float, float]
"""x, y and the unit vector of the way that the robot drives."""


def giving_way(situation: Situation, command: Command, steer: bool) -> tuple[Command, int]:
    """The command to ask for instead, and the hazard that it yields to, or NOTHING.

    Every base is taken to drive an arc, with the stops that it makes when it does not strafe.
    """
    tables, hazards, (now_v, now_w, now_u) = situation.tables, situation.hazards, situation.velocity
    (parts, regions, rim_speeds), grid = tables.sweeps, tables.grid
    bearing, v, w = tables.base.as_arc(command)
    if bearing:
        cos, sin, hazards = math.cos(bearing), math.sin(bearing), hazards.copy()
        for x in X, VX:
            hazards[:, x : x + 2] = hazards[:, x : x + 2] @ ((cos, -sin), (sin, cos))
        hazards.flags.writeable, now_v = False, cos * now_v + sin * now_u
    straight = len(grid.laterals) // 2 * len(grid.speeds) * len(grid.turn_rates)
    sweeps = parts, regions[:1, straight:], rim_speeds[straight:]
    turn_rates = grid.turn_rates * (abs(v) if grid.per_metre else 1.0)
    *arc, person = yielding(
        *sweeps, grid.speeds, turn_rates, hazards, situation.margin, now_v, now_w, v, w, steer
    )
    return command if arc == [v, w] else tables.base.from_arc(command, *arc), person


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
    """The command to ask for instead of (v, ω), and the hazard that it yields to, or NOTHING."""
    movers = np.flatnonzero(hazards[:, SPREAD] > 0)
    if not len(movers) or OVERSHOOT * abs(v) < CREEP:
        return v, w, NOTHING
    way, speed = math.copysign(1.0, v), max(math.copysign(1.0, v) * now_v, 0.0)
    nose, tail = parts[:, FRONT if v > 0 else BACK].max(), parts[:, BACK if v > 0 else FRONT].max()
    box = (
        nose + margin,
        tail + margin / 4,
        max(parts[:, LEFT].max(), parts[:, RIGHT].max()) + margin,
    )
    tables = parts[0], regions[0], rim_speeds, speeds, turn_rates

    levels = _levels(tables, v, turn_rates[len(turn_rates) // 2 + 1])
    level, turn, culprit = _plan(
        hazards, movers, levels, box, way, speed, w, steer * turn_rates[-1]
    )
    levels = _levels(tables, v, max(abs(now_w), abs(turn)))
    ahead, angle = way * LEAD * min(speed + SPEEDING * LEAD, abs(v)), LEAD * (now_w + turn) / 2
    soon = ahead, ahead * angle / 2, way * math.cos(angle), way * math.sin(angle)
    for place, seconds in (((0.0, 0.0, way, 0.0), 0.0), (soon, LEAD)):
        level, found = _fastest(hazards, movers, levels, level, box, place, seconds)
        culprit = culprit if found == NOTHING else found
    if level == len(levels) - 1 and turn == w:
        return v, w, NOTHING
    return (way * levels[level, SPEED] if level >= 0 else 0.0), turn, culprit


@njit(cache=True)
def _levels(tables: tuple[np.ndarray, ...], v: float, w: float) -> np.ndarray:
    """The speeds up to |v| that are worth trying, slowest first, while turning at ω."""
    body, regions, rim_speeds, speeds, turn_rates = tables
    tolerated = 0.99 / OVERSHOOT * np.array([CREEP, GENTLE])
    wanted = np.sort(np.concatenate((speeds[speeds > 0], tolerated)))
    wanted = np.append(wanted[wanted < abs(v)], abs(v))
    levels, column = np.empty((len(wanted), 5)), cells_around(turn_rates, w, w)[1]
    for i, speed in enumerate(wanted):
        row = cells_around(speeds, -speed, speed)[1 if v > 0 else 0] * len(turn_rates) + column
        ahead = FRONT if v > 0 else BACK
        levels[i, SPEED], levels[i, TRAVEL] = speed, regions[row, ahead] - body[ahead]
        levels[i, ASIDE] = max(regions[row, LEFT] - body[LEFT], regions[row, RIGHT] - body[RIGHT])
        levels[i, RESTS] = TICK * max((rim_speeds[row] > CREEP).sum(), 1)
        levels[i, GENTLE_AFTER] = TICK * max((rim_speeds[row] > GENTLE).sum(), 1)
    return levels


@njit(cache=True)
def _plan(
    hazards: np.ndarray,
    movers: np.ndarray,
    levels: np.ndarray,
    box: Box,
    way: float,
    speed: float,
    w: float,
    top_w: float,
) -> tuple[int, float, int]:
    """The top level and the turn rate that get past the people in view best, and who is in the way.

    It swerves at up to `top_w`, which may be 0.
    """
    people = movers[hazards[movers, KIND] == Kind.PERSON.value]
    people = people[np.argsort(np.hypot(hazards[people, X], hazards[people, Y]))[:NEAREST]]
    top, aim = len(levels) - 1, min(max(w * AIMING, -1.2), 1.2)
    best, culprit = _worth(hazards, people, levels, top, box, way, speed, aim, 0.0, np.inf)
    best_level, best_w, top_w = top, w, min(top_w, TURNING)
    for swerve in SWERVES:
        if culprit == NOTHING or (swerve and not top_w):
            break
        clear = _clear_way(hazards, box, way, aim + swerve) if swerve else np.inf
        for share in SHARES:
            level = max(
                np.searchsorted(levels[:, SPEED], share * levels[top, SPEED], "right") - 1, 0
            )
            worth, _ = _worth(hazards, people, levels, level, box, way, speed, aim, swerve, clear)
            worth -= CUTTING_IN * max(swerve * min(max(way * hazards[culprit, VY], -1), 1), 0.0)
            if worth > best:
                best, best_level = worth, level
                best_w = min(max((aim + swerve) / AIMING, -top_w), top_w) if swerve else w
    return best_level, best_w, culprit


@njit(cache=True)
def _worth(
    hazards: np.ndarray,
    people: np.ndarray,
    levels: np.ndarray,
    top: int,
    box: Box,
    way: float,
    speed: float,
    aim: float,
    swerve: float,
    clear: float,
) -> tuple[float, int]:
    """The progress towards `aim` if the robot swerves and is as fast as people let it be, less the
    costs, in m; and the first who holds it up. It has `clear` m of way."""
    x = y = heading = 0.0
    worth, culprit = -SWERVE * abs(swerve), NOTHING
    for step in range(STEPS):
        heading += STEP * min(max((aim + swerve - heading) / AIMING, -TURNING), TURNING)
        cos, sin = way * math.cos(heading), way * math.sin(heading)
        free = min(speed + SPEEDING * STEP, levels[top, SPEED], max(clear, 0.0) / STEP)
        place = x + cos * free * STEP, y + sin * free * STEP, cos, sin
        level, found = _fastest(hazards, people, levels, top, box, place, (step + 1) * STEP)
        before, speed = speed, min(free, levels[level, SPEED]) if level >= 0 else 0.0
        x, y, clear = x + cos * speed * STEP, y + sin * speed * STEP, clear - speed * STEP
        costs = JERK * max(before - speed, 0.0) ** 2 + HALT * (level < 0)
        for i in people[: len(people) * (speed < GENTLE)]:
            costs += TOUCH * (_gap(hazards[i], (step + 1) * STEP, (x, y, cos, sin), box) < BODY)
        worth += FADING**step * (speed * STEP * math.cos(heading - aim) - costs)
        culprit = found if culprit == NOTHING and speed < free else culprit
    return worth, culprit


@njit(cache=True)
def _fastest(
    hazards: np.ndarray,
    movers: np.ndarray,
    levels: np.ndarray,
    level: int,
    box: Box,
    place: Place,
    seconds: float,
) -> tuple[int, int]:
    """The fastest level up to this one that the check should pass at a place so many `seconds` on,
    or −1; and who rules out the next."""
    culprit = NOTHING
    for i in movers:
        hazard = hazards[i]
        until = GENTLE_AFTER if hazard[TOLERATES] > 2 * CREEP else RESTS
        while level >= 0 and OVERSHOOT * levels[level, SPEED] >= hazard[TOLERATES]:
            stop = box[0] + levels[level, TRAVEL], box[1], box[2] + levels[level, ASIDE]
            lasts = levels[level, until]
            if _passes(hazard, place, stop, seconds, lasts) and _passes(
                hazard, place, stop, seconds, lasts / 2
            ):
                break
            level, culprit = level - 1, i
    return level, culprit


@njit(cache=True, inline="always")
def _passes(hazard: np.ndarray, place: Place, stop: Box, seconds: float, into: float) -> bool:
    """Whether a mover is clear of a stop that begins in so many `seconds`, so far `into` it."""
    since, needed = hazard[AGE] + into, hazard[RADIUS] + SPARE * (hazard[KIND] == Kind.PERSON.value)
    if _gap(hazard, seconds + since, place, stop) - spread(hazard, since) > needed:
        return True
    return bool(0 < hazard[TOP_SPEED] * since < _gap(hazard, seconds, place, stop) - needed)


@njit(cache=True, inline="always")
def _gap(hazard: np.ndarray, seconds: float, place: Place, stop: Box) -> float:
    """From a stop to a mover's middle, so many `seconds` after its sighting, m."""
    (x, y, cos, sin), (ahead, behind, aside) = place, stop
    dx, dy = hazard[X] + hazard[VX] * seconds - x, hazard[Y] + hazard[VY] * seconds - y
    along, across = cos * dx + sin * dy, abs(cos * dy - sin * dx)
    return math.sqrt(max(along - ahead, -along - behind, 0.0) ** 2 + max(across - aside, 0.0) ** 2)


@njit(cache=True)
def _clear_way(hazards: np.ndarray, box: Box, way: float, heading: float) -> float:
    """How far the robot can drive along a heading before something still slows it, m."""
    cos, sin, clear = way * math.cos(heading), way * math.sin(heading), np.inf
    for i in range(len(hazards)):
        along = cos * hazards[i, X] + sin * hazards[i, Y]
        across = abs(cos * hazards[i, Y] - sin * hazards[i, X])
        if along > 0 and across < box[2] + hazards[i, RADIUS] and not hazards[i, SPREAD]:
            clear = min(clear, along - 2 * box[0])
    return clear
