"""A grid of velocities with a stop tube per cell, and one more for skids."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.safety import convex

OVERSHOOT, TURN_OVERSHOOT = 1.1, 1.4
"""A base may drive and turn this much faster than its command. Skid steering turns in jerks."""
SKID = -1
"""The last row, for every stop that begins with the robot sliding sideways."""
Block = tuple[float, float, float, float, bool, float, float]
"""A `Span` along the grid's own axes."""


class Span(NamedTuple):
    """Bounds on the velocities that may act before braking does, in m/s and rad/s.

    v is the speed ahead, ω the turn rate, and u a holonomic base's speed to the left.
    """

    v_low: float
    v_high: float
    w_low: float
    w_high: float
    sliding: bool = False
    u_low: float = 0.0
    u_high: float = 0.0
    steering: tuple[float, ...] = ()
    """A car's least and greatest curvature, 1/m. Unlike a turn rate, it outlasts a stop."""

    @classmethod
    def of(cls, v: float, w: float, u: float = 0.0) -> "Span":
        return cls(v, v, w, w, False, u, u)

    def including(self, v: float, w: float, u: float = 0.0) -> "Span":
        v_low, v_high, w_low, w_high, sliding, u_low, u_high, steering = self
        if steering and v:
            steering = min(steering[0], k := curvature(v, w)), max(steering[1], k)
        speeds = min(v_low, v), max(v_high, v), min(w_low, w), max(w_high, w)
        return Span(*speeds, sliding, min(u_low, u), max(u_high, u), steering)

    def joined(self, others: Sequence["Span"]) -> "Span":
        v_low, v_high, w_low, w_high, _, u_low, u_high, arcs = zip(self, *others, strict=True)
        speeds, ends = (min(v_low), max(v_high), min(w_low), max(w_high)), sum(arcs, ())
        steering = (min(ends), max(ends)) if ends else ()
        return Span(*speeds, self.sliding, min(u_low), max(u_high), steering)

    @property
    def moves(self) -> bool:
        return any(self[:7])

    def speed(self, radius: float) -> float:
        """The most that a point `radius` m from the base frame may be doing without a skid, m/s."""
        driving = math.hypot(max(self.v_high, -self.v_low), max(self.u_high, -self.u_low))
        return driving + radius * max(self.w_high, -self.w_low)


def axis(steps: Sequence[float], top: float, back: float | None = None) -> np.ndarray:
    """Through zero, at these shares of `top` either way; but backwards only as far as `back`."""
    ahead, back = top * np.array(steps if top else ()), top if back is None else back
    behind = [*ahead[ahead < 0.95 * back], back] if back else []
    return np.array([*(-value for value in reversed(behind)), 0.0, *ahead])


class Grid(NamedTuple):
    """Cell (i, j, n) is row `(n * len(speeds) + i) * len(turn_rates) + j`."""

    speeds: np.ndarray
    turn_rates: np.ndarray
    laterals: np.ndarray = np.zeros(1)
    per_metre: bool = False
    """The turn rates are a car's curvatures, in rad per metre and not per second."""

    @property
    def size(self) -> int:
        """The number of rows, SKID included."""
        return len(self.speeds) * len(self.turn_rates) * len(self.laterals) + 1

    def cells(self) -> np.ndarray:
        """(3, rows but SKID): the place of each along the three axes."""
        u, v, turn = np.meshgrid(self.laterals, self.speeds, self.turn_rates, indexing="ij")
        return np.array([v.ravel(), turn.ravel(), u.ravel()])

    def velocities(self) -> tuple[np.ndarray, np.ndarray]:
        """v and ω of every row but SKID."""
        v, turn, _ = self.cells()
        return v, v * turn if self.per_metre else turn

    def paces(self) -> np.ndarray:
        """(2, rows but SKID): how fast each drives, in any direction, and how fast it turns."""
        v, w = self.velocities()
        return np.array([np.hypot(v, self.cells()[2]), np.abs(w)])

    def strafed(self, seconds: np.ndarray | float) -> np.ndarray:
        """(rows but SKID, DIRECTIONS): what its lateral speed adds to a row's way meanwhile, m."""
        aside, turned = self.cells()[2] * seconds, self.velocities()[1] * seconds
        bent = np.abs(aside) * np.minimum(np.abs(turned) / 2, 2)
        return np.asarray(np.maximum(aside[:, None] * convex.NORMALS[:, 1], 0) + bent[:, None])

    def block(self, span: Span) -> Block:
        if not self.per_metre:
            return span[:7]
        low, high = span.steering or sorted(map(curvature, span[:2], span[2:4]))
        return span.v_low, span.v_high, low, high, span.sliding, 0.0, 0.0

    def rows(self, span: Span) -> np.ndarray:
        """The tubes that a robot within `span` could follow."""
        return rows_between(self[:3], self.block(span))

    def row_to_widen(self, span: Span, end: np.ndarray) -> int:
        """The row that takes what `span` lacks for a stop that ended at the pose `end`.

        It is a corner of the span, so that a wild manoeuvre does not widen a calm command's tube.
        Of two corners that are about as fast, it is the one that leads the way the stop went.
        """
        if span.sliding:
            return SKID
        block, turned = self.block(span), end[2] * (end[0] if self.per_metre else 1)
        v, turn, u = (
            max(bounds, key=lambda value: abs(value) * (1.0 if value * way > 0 else 0.5))
            for bounds, way in ((block[:2], end[0]), (block[2:4], turned), (block[5:], end[1]))
        )
        rows = rows_between(self[:3], (v, v, turn, turn, False, u, u))
        return int(rows[np.abs(self.cells())[:, rows].sum(axis=0).argmax()])


@njit(cache=True)
def rows_between(axes: tuple[np.ndarray, np.ndarray, np.ndarray], block: Block) -> np.ndarray:
    """The cells that hold these velocities, and SKID for a sliding robot."""
    speeds, turn_rates, laterals = axes
    top, bottom = cells_around(speeds, block[0], block[1])
    left, right = cells_around(turn_rates, block[2], block[3])
    first, last = cells_around(laterals, block[5], block[6])
    size = (last + 1 - first) * (bottom + 1 - top) * (right + 1 - left)
    rows, count = np.full(size + block[4], SKID), 0
    for n in range(first, last + 1):
        for i in range(top, bottom + 1):
            for j in range(left, right + 1):
                rows[count], count = (n * len(speeds) + i) * len(turn_rates) + j, count + 1
    return rows


@njit(cache=True)
def cells_around(values: np.ndarray, low: float, high: float) -> tuple[int, int]:
    """The indices of the last grid value at or below `low`, and of the first at or above `high`."""
    below, above = np.searchsorted(values, low, "right") - 1, np.searchsorted(values, high)
    return max(int(below), 0), min(int(above), len(values) - 1)


@njit("float64(float64, float64)", cache=True)
def curvature(v: float, w: float) -> float:
    """In 1/m, and 0 at rest. It is rounded, so that a command from a cell falls on that cell."""
    return float(np.rint(w / v * 1e9) / 1e9) if v else 0.0


@njit(cache=True)
def rim_speed(v: float, w: float, radius: float) -> float:
    """The most that a point `radius` m from the base frame does under a command, m/s."""
    return OVERSHOOT * abs(v) + TURN_OVERSHOOT * radius * abs(w)


def rim_speed_of(command: Sequence[float], radius: float) -> float:
    """The same for a command that may also go sideways."""
    return rim_speed(math.hypot(command[0], *command[2:]), command[1], radius)


def usual_slip(top_speed: float, radius: float, turn_rate: float) -> float:
    """The sideways speed, in m/s, that the cells cover. Skid steering always slips in a turn."""
    return min(0.03 * top_speed + 0.4 * radius * turn_rate, 0.17 * top_speed)
