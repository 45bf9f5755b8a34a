"""The rising velocities that a real robot is stopped from. Each is a *rung*.

A barrier has hundreds of cells, and a robot has time for about a hundred stops. So a rung speaks
for every cell that drives the same way, no faster, and turns no faster. Left and right count alike.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from crl_shield.bases.kinds import base_of, grid_of
from crl_shield.messages import Command
from crl_shield.robot.profile import Profile

WAYS = ("ahead", "diagonally ahead", "sideways", "diagonally back", "backwards")
"""The directions of travel. Only a holonomic base has the middle three."""
AHEAD, SIDEWAYS, BACKWARDS = 0, 2, 4
FIRST = 0.12
"""The first rung is no faster than this, unless every cell is, m/s."""
STEP, SLOW_STEP, SLOW = 1.55, 2.0, 0.5
"""Each rung is about STEP times as fast as the one before; SLOW_STEP times up to SLOW m/s."""
GENTLE = 0.125, 0.4
"""The shares of the fastest turn that are tried between none and all of it."""
_SAME = 1e-6


class Rung(NamedTuple):
    way: int
    """An index into WAYS."""
    speed: float
    turn: float
    """Both are shares: of the top speed that way, and of the top turn rate at that speed."""

    def covers(self, other: "Rung") -> bool:
        alike = self.way == other.way or not other.speed
        return alike and self.speed >= other.speed - _SAME and self.turn >= other.turn - _SAME


class Ladder:
    def __init__(self, profile: Profile, radius: float) -> None:
        self.base, self.grid, self.radius = base_of(profile), grid_of(profile.identity()), radius
        self._limits = limits = profile.limits
        ahead, back, aside = limits.linear, limits.backwards, limits.sideways
        tops = ahead, complex(ahead, aside), 1j * aside, complex(-back, aside), -back
        exists = True, aside, aside, aside and back, back
        self.tops = {way: complex(top) for way, top in enumerate(tops) if exists[way]}
        """Per way that the base can drive, its top velocity v + iu."""
        self.top_turn = cache(self._top_turn)

        v, w = self.grid.velocities()
        self.velocities, self.turn_rates = v + 1j * self.grid.cells()[2], w
        """Of each cell."""
        along = v / np.where(v < 0, back, ahead)
        across = np.abs(self.velocities.imag) / (aside or 1.0)
        between = (np.arctan2(across, along) / (math.pi / 4)).round(6)
        self.ways = np.array([np.floor(between), np.ceil(between)], int)
        """(2, cells): the ways on either side of each cell's own."""
        self.speeds = np.maximum(np.abs(along), across)
        fastest = np.array([self.top_turn(each) for each in v.tolist()])
        self.turns = np.minimum(np.abs(w) / np.maximum(fastest, _SAME), 1.0)
        """With `speeds`, each cell's shares as a rung has them."""

    def _top_turn(self, v: float) -> float:
        """The fastest turn that the base may be asked for at the speed v, rad/s."""
        low, high = 0.0, self._limits.angular
        if self.base.limited((v, high))[:2] == (v, high):
            return high
        for _ in range(16):
            middle = (low + high) / 2
            allowed = self.base.limited((v, middle))[:2] == (v, middle)
            low, high = (middle, high) if allowed else (low, middle)
        return low

    def velocity(self, rung: Rung) -> tuple[complex, float]:
        """v + iu and ω, to the left."""
        velocity = rung.speed * self.tops[rung.way]
        return velocity, rung.turn * self.top_turn(velocity.real)

    def rim_speed(self, rung: Rung) -> float:
        velocity, w = self.velocity(rung)
        return abs(velocity) + self.radius * w

    def cell(self, rung: Rung, number: int) -> Command:
        """The place in the grid for the rung's stop of this number. They take turns by side."""
        (velocity, w), side = self.velocity(rung), (-1) ** number
        v, u = velocity.real, side * velocity.imag
        turn = w * (1 if u else side) + 0.0
        return v, turn / v if self.grid.per_metre else turn, u + 0.0

    def covered(self, rung: Rung) -> np.ndarray:
        """(2, cells): whether the rung speaks for each cell, on either side of the cell's way."""
        slower = (self.speeds <= rung.speed + _SAME) & (self.turns <= rung.turn + _SAME)
        return np.asarray(slower & ((self.ways == rung.way) | (self.speeds == 0)))

    def shares(self, way: int) -> np.ndarray:
        """The grid's speeds that way, rising."""
        on_it = (self.ways == way).all(axis=0) & (self.speeds > 0)
        return np.unique(np.append(self.speeds[on_it], 1.0))

    def speeds_to_try(self, way: int) -> list[float]:
        return _rising(self.shares(way), abs(self.tops[way]))

    def spins_to_try(self) -> list[float]:
        """The turns on the spot. A car has none."""
        shares = np.unique(self.turns[(self.speeds == 0) & (self.turns > 0)])
        return _rising(shares, self.radius * self._limits.angular) if len(shares) else []

    def turns_to_try(self, fastest: float) -> list[float]:
        """While it drives, if its turns may have up to this share."""
        spins = np.unique(self.turns[self.speeds == 0])
        if len(spins) == 1:  # a car's turn rates differ from speed to speed
            return [GENTLE[-1], fastest]
        gentle = (float(spins[np.abs(spins - share * fastest).argmin()]) for share in GENTLE)
        return sorted({*gentle, fastest} - {0.0})

    def text(self, rung: Rung) -> str:
        velocity, w = self.velocity(rung)
        if not velocity:
            return f"on the spot at {w:.2f} rad/s"
        return f"{WAYS[rung.way]} at {abs(velocity):.2f} m/s" + f" and {w:.2f} rad/s" * bool(w)


def _rising(shares: np.ndarray, top: float) -> list[float]:
    """Some of these rising shares of `top` m/s, up to the last."""
    chosen = [float(shares[-1])]
    while chosen[0] * top > FIRST and len(slower := shares[shares < chosen[0]]):
        aim = chosen[0] / (STEP if chosen[0] * top > SLOW else SLOW_STEP)
        chosen.insert(0, float(slower[np.abs(np.log(slower / aim)).argmin()]))
    return chosen
