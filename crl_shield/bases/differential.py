"""Differential and skid-steer bases: they drive ahead or back, and turn at any speed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from crl_shield.bases.base import Base
from crl_shield.bases.grid import Grid, axis, cells_around, rim_speed
from crl_shield.bases.search import (
    AHEAD,
    CREEPING,
    LIKELY,
    STOP,
    Search,
    kind_of,
    objection,
    own_objection,
    too_late,
    touches,
)
from crl_shield.messages import Command
from crl_shield.safety.check import NOTHING
from crl_shield.safety.convex import BACK, FRONT, LEFT, RIGHT
from crl_shield.safety.hazards import KIND, TOLERATES, Kind, X, Y

SPEED_STEPS = (0.025, 0.05, 0.1, 0.15, 0.2, 0.275, 0.35, 0.45, 0.55, 0.65, 0.75, 0.875, 1.0)
TURN_STEPS = (0.03, 0.06, 0.125, 0.2, 0.3, 0.425, 0.6, 0.8, 1.0)
"""The grid, as shares of the limits. It goes both ways, and through zero."""
DROPPED, ADDED = 1.4, 0.25
"""Nearest means least (Δv)² + (DROPPED · turn rate taken away + ADDED · turn rate added)², m.

A controller that turns is usually avoiding something, so slowing down comes before straightening.
"""
SHUFFLE = 3
"""To make a turn possible, a replacement may drive either way at up to this many speed cells."""
ON_THE_SPOT = 0.05
"""A command whose speed is at most this share of its rim's only turns, and has nothing to dodge."""
NARROW = 0.93
"""Points lie in a narrow sector if the mean of their directions is longer than this."""
BRISK = 0.3
"""A turn that counts: as a share of the top turn rate if added, else of the one asked for."""


class Differential(Base):
    @staticmethod
    def grid(robot: Mapping[str, Any]) -> Grid:
        speeds = axis(SPEED_STEPS, robot["limits.linear"], robot.get("limits.reverse"))
        return Grid(speeds, axis(TURN_STEPS, robot["limits.angular"]))

    def nearest(self, search: Search, command: Command, steer: bool) -> tuple[Command, int]:
        v, w, culprit = _nearest(search, command[0], command[1], self.limits.backwards, steer)
        return (v, w), culprit


@njit(cache=True)
def _nearest(
    search: Search, v: float, w: float, backwards: float, steer: bool
) -> tuple[float, float, int]:
    """A replacement is no faster than v, but for a SHUFFLE. Unless it may steer, v and ω shrink."""
    (parts, _, _), padded, (speeds, turn_rates, _), hazards, state = search
    span, radius, margin = state[0], state[5], state[6]
    culprit = own_objection(search, (v, w, 0.0, w))
    if culprit == NOTHING or not (v or w):
        return v, w, culprit
    if too_late(search):
        return 0.0, 0.0, culprit
    kind = kind_of(hazards, culprit)
    steering = steer and kind != Kind.MARKED.value  # a mark's extent is unknown
    share = min(CREEPING / rim_speed(v, w, radius), 1.0)
    creep_v, creep_w = share * v, share * w
    if steering:
        w = _dodge(hazards, parts, radius, margin, v, w, turn_rates[-1])
    if steering and kind == Kind.DEAD_SECTOR.value:
        w = _peek(hazards, radius, w, span[2] + span[3], turn_rates[-1])

    best, best_v, best_w = v * v + _turn_cost(w, 0.0), 0.0, 0.0  # braking is the one to beat
    still, columns, shuffle = int(np.searchsorted(speeds, 0.0)), len(turn_rates), SHUFFLE * steering
    slowest = min(v, max(speeds[max(still - shuffle, 0)], -backwards))
    fastest = max(v, speeds[still + shuffle])
    top, bottom = cells_around(speeds, span[0], span[1])
    left, right = cells_around(turn_rates, span[2], span[3])
    (own_row, _), (below, above) = cells_around(speeds, v, v), cells_around(turn_rates, w, w)
    # What has ruled out the last candidates usually rules out the next, and is quick to try.
    likely, found = np.full(LIKELY, max(culprit, 0)), 0

    def touched(which: int, row: int, speed: float) -> bool:
        return touches(padded[which], row, speed, hazards, likely[: found + 1])

    for step in range(2 * columns + 1):
        # First the command's own turn rate, then the grid's on alternate sides of it.
        j = below if not step else below + (step + 1) // 2 if step % 2 else above - step // 2
        if not 0 <= j < columns:
            continue
        cw = turn_rates[j] if step else w
        turn_cost = _turn_cost(w, cw)
        if turn_cost >= best or not (steering or min(w, 0.0) <= cw <= max(w, 0.0)):
            continue
        if touched(STOP, top * columns + j, 0.0) or touched(STOP, bottom * columns + j, 0.0):
            continue
        for line in range(len(speeds) + 1):
            # First the command's own speed, then the grid's from its end.
            i = own_row if not line else len(speeds) - line if v > 0 else line - 1
            cv = speeds[i] if line else v
            cost, speed = (cv - v) ** 2 + turn_cost, rim_speed(cv, cw, radius)
            if cost >= best or not slowest <= cv <= fastest or not speed:
                continue
            if (
                touched(AHEAD, i * columns + j, speed)
                or touched(STOP, i * columns + left, speed)
                or touched(STOP, i * columns + right, speed)
            ):
                continue
            hazard = objection(search, (cv, cw, 0.0, cw), True)
            if hazard == NOTHING:
                best, best_v, best_w = cost, cv, cw
            elif hazard >= 0:
                found += 1
                likely[found % LIKELY] = hazard
    cost = (v - creep_v) ** 2 + _turn_cost(w, creep_w)
    if cost < best and objection(search, (creep_v, creep_w, 0.0, creep_w), True) == NOTHING:
        return creep_v, creep_w, culprit
    if steering and kind == Kind.OBSTACLE.value and abs(best_w) < BRISK * abs(w) and culprit >= 0:
        way = _back_off(hazards[culprit], parts, radius, v, w)
        for cells in range(SHUFFLE * abs(way), 0, -1):
            cv = max(speeds[max(still + way * cells, 0)], -backwards)
            if cv and objection(search, (cv, 0.0, 0.0, 0.0), True) == NOTHING:
                return cv, 0.0, culprit
    return best_v, best_w, culprit


@njit(cache=True)
def _turn_cost(asked: float, offered: float) -> float:
    kept = min(max(offered, min(asked, 0.0)), max(asked, 0.0))
    return (DROPPED * abs(asked - kept) + ADDED * abs(offered - kept)) ** 2


@njit(cache=True)
def _dodge(
    hazards: np.ndarray,
    parts: np.ndarray,
    radius: float,
    margin: float,
    v: float,
    w: float,
    top: float,
) -> float:
    """ω, turned away from an obstacle that is just ahead and would only clip one corner.

    Slowing down alone would leave the robot parked against it, where no single command helps.
    """
    if abs(v) <= ON_THE_SPOT * radius * abs(w):
        return w
    way, nose = (1.0, parts[:, FRONT].max()) if v > 0 else (-1.0, parts[:, BACK].max())
    left, right = parts[:, LEFT].max(), parts[:, RIGHT].max()
    lowest, highest = np.inf, -np.inf
    for i in range(len(hazards)):
        x, y = hazards[i, X], hazards[i, Y]
        in_lane = nose / 2 < way * x < nose + radius and -right - margin < y < left + margin
        if in_lane and not hazards[i, TOLERATES]:
            lowest, highest = min(lowest, y), max(highest, y)
    if lowest > highest or (lowest < 0.45 * left and highest > -0.45 * right):
        return w
    away = -way if lowest > 0 else way
    return away * max(away * w, min(BRISK * top, abs(v) / radius))


@njit(cache=True)
def _back_off(culprit: np.ndarray, parts: np.ndarray, radius: float, v: float, w: float) -> int:
    """The way to drive, 1 or -1, to make room for a turn on the spot; 0 if driving makes none."""
    in_lane = -parts[:, RIGHT].max() <= culprit[Y] <= parts[:, LEFT].max()
    on_the_spot = abs(v) <= ON_THE_SPOT * radius * abs(w)
    return int(-np.sign(culprit[X])) if in_lane and on_the_spot else 0


@njit(cache=True)
def _peek(hazards: np.ndarray, radius: float, w: float, turning: float, top: float) -> float:
    """ω, raised to a brisk turn if the sector without returns is narrow.

    That is usually a doorway. The turn sweeps working beams across it, quicker than a creep.
    It goes on the way that the robot is `turning`, or a controller would just turn it back.
    """
    cos, sin, count = 0.0, 0.0, 0
    for i in range(len(hazards)):
        away = np.hypot(hazards[i, X], hazards[i, Y])
        if hazards[i, KIND] == Kind.DEAD_SECTOR.value and away > radius:
            cos, sin, count = cos + hazards[i, X] / away, sin + hazards[i, Y] / away, count + 1
    if np.hypot(cos, sin) <= NARROW * count:
        return w
    return float(np.copysign(max(abs(w), BRISK * top), turning or w))
