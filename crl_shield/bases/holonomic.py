"""Mecanum and omni bases: they drive in any direction, and turn meanwhile."""

import cmath
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from crl_shield.bases.base import Base, clipped
from crl_shield.bases.grid import Grid, axis, rim_speed
from crl_shield.bases.search import CREEPING, Search, first_clear, kind_of, own_objection, too_late
from crl_shield.messages import Command
from crl_shield.safety.check import NOTHING
from crl_shield.safety.convex import DIRECTIONS, STEP
from crl_shield.safety.hazards import TOLERATES, Kind, X, Y

SPEED_STEPS = (0.04, 0.115, 0.25, 0.45, 0.7, 1.0)
TURN_STEPS = (0.04, 0.15, 0.45, 1.0)
"""The grid, as shares of the limits. With three axes it has to be coarse, except near rest."""
ACROSS, TURNING = 2.0, 2.0
"""Nearest means least (speed lost)² + ACROSS · (speed across the way asked for)² + (TURNING ·
radius · turn rate lost)²."""
SIDESTEP = 0.4
"""The speed of a dodge, as a share of the command's."""
SWERVING = 0.5
"""It goes at once the way that a turn would lead it after so many seconds."""


class Holonomic(Base):
    brake = (0.0, 0.0, 0.0)
    rounds, manoeuvres = 8, 4_000

    @staticmethod
    def grid(robot: Mapping[str, Any]) -> Grid:
        return Grid(
            axis(SPEED_STEPS, robot["limits.linear"], robot.get("limits.reverse")),
            axis(TURN_STEPS, robot["limits.angular"]),
            axis(SPEED_STEPS, robot["limits.lateral"]),
        )

    def limited(self, command: Command) -> Command:
        """Too high a speed is cut without changing its direction."""
        (v, w), u, top = super().limited(command), (*command, 0.0)[2], self.limits.sideways
        if v and (v != command[0] or abs(u) > top):
            u *= v / command[0]
            v *= top / max(abs(u), top)
        return v, w, clipped(u, -top, top)

    def as_arc(self, command: Command) -> tuple[float, float, float]:
        return math.atan2(command[2], command[0]), math.hypot(command[0], command[2]), 0.0

    def from_arc(self, command: Command, v: float, w: float) -> Command:
        """It swerves by stepping aside, and not by turning."""
        bearing, speed, _ = self.as_arc(command)
        way = cmath.rect(v, bearing + SWERVING * w)
        return self.limited((way.real, command[1] * v / speed, way.imag))

    def nearest(self, search: Search, command: Command, steer: bool) -> tuple[Command, int]:
        v, w, u = command
        return _nearest(search, v, w, u, self.limits.backwards, steer)


@njit(cache=True)
def _nearest(
    search: Search, v: float, w: float, u: float, backwards: float, steer: bool
) -> tuple[tuple[float, float, float], int]:
    """A replacement neither drives nor turns faster. Unless it may steer, it keeps its way."""
    culprit = own_objection(search, (v, w, u, w))
    if culprit == NOTHING:
        return (v, w, u), culprit
    if too_late(search):
        return (0.0, 0.0, 0.0), culprit
    (parts, _, _), _, (speeds, turn_rates, laterals), hazards, state = search
    asked, radius = complex(v, u), state[5]
    steering = steer and kind_of(hazards, culprit) != Kind.MARKED.value  # its extent is unknown
    aim = _dodge(hazards, parts, radius, state[6], asked) if steering and asked else asked
    ways = [asked, 0j]
    ways += [share * asked for share in (0.85, 0.7, 0.55, 0.45, 0.35, 0.25, 0.18, 0.115)]
    for x in speeds[speeds >= -backwards]:
        for y in laterals[: len(laterals) * steering]:
            if (x or y) and x * x + y * y <= v * v + u * u:
                ways.append(complex(x, y))
    turns = [w] + [turn for turn in turn_rates if min(w, 0.0) <= turn <= max(w, 0.0) and turn != w]
    candidates, count = np.empty((len(ways) * len(turns) + 2, 5)), 0
    braking = _cost(aim, w, 0j, 0.0, radius)
    for way in ways:
        for turn in turns:
            cost = _cost(aim, w, way, turn, radius)
            if cost < braking and (way != asked or turn != w):
                candidates[count], count = (way.real, turn, way.imag, turn, cost), count + 1
    for turn in w, 0.0:
        if rim_speed(abs(asked), turn, radius) > CREEPING:
            share = CREEPING / rim_speed(abs(asked), turn, radius)
            cost = _cost(aim, w, share * asked, share * turn, radius)
            candidates[count] = share * v, share * turn, share * u, share * turn, cost
            count += 1
    return first_clear(search, candidates[:count], culprit), culprit


@njit(cache=True)
def _cost(aim: complex, w: float, way: complex, turn: float, radius: float) -> float:
    error = (way - aim) * (aim.conjugate() / abs(aim) if aim else 1)
    return error.real**2 + ACROSS * error.imag**2 + (TURNING * radius * (w - turn)) ** 2


@njit(cache=True)
def _dodge(
    hazards: np.ndarray, parts: np.ndarray, radius: float, margin: float, asked: complex
) -> complex:
    """vx + i·vy, with a step aside from an obstacle that is just ahead and would clip one corner.

    Slowing down alone would leave the robot parked against it.
    """
    way, k = asked / abs(asked), round(math.atan2(asked.imag, asked.real) / STEP)
    left = parts[:, (k + DIRECTIONS // 4) % DIRECTIONS].max()
    right = parts[:, (k - DIRECTIONS // 4) % DIRECTIONS].max()
    nose, lowest, highest = parts[:, k % DIRECTIONS].max(), np.inf, -np.inf
    for i in range(len(hazards)):
        at = complex(hazards[i, X], hazards[i, Y]) * way.conjugate()
        in_lane = 0 < at.real < nose + radius and -right - margin < at.imag < left + margin
        if in_lane and not hazards[i, TOLERATES]:
            lowest, highest = min(lowest, at.imag), max(highest, at.imag)
    if lowest > highest or (lowest < 0.3 * left and highest > -0.3 * right):
        return asked
    return asked * complex(1, -SIDESTEP if lowest > 0 else SIDESTEP)
