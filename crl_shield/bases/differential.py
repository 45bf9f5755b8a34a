"""Differential and skid-steer bases: a stop tube per cell of a (v, ω) grid, and one for skids."""

from typing import NamedTuple

import numpy as np
from numba import njit

SPEED_STEPS = (0.025, 0.05, 0.1, 0.15, 0.2, 0.275, 0.35, 0.45, 0.55, 0.65, 0.75, 0.875, 1.0)
TURN_STEPS = (0.03, 0.06, 0.125, 0.2, 0.3, 0.425, 0.6, 0.8, 1.0)
"""The grid, as shares of the limits. It goes both ways, and through zero."""
OVERSHOOT, TURN_OVERSHOOT = 1.1, 1.4
"""A base may drive and turn this much faster than its command. Skid steering turns in jerks."""
SKID = -1
"""The last row, for every stop that begins with the robot sliding sideways."""


class Span(NamedTuple):
    """Bounds on the velocities that may act before braking does, in m/s and rad/s."""

    v_low: float
    v_high: float
    w_low: float
    w_high: float
    sliding: bool = False

    def including(self, v: float, w: float) -> "Span":
        v_low, v_high, w_low, w_high, sliding = self
        return Span(min(v_low, v), max(v_high, v), min(w_low, w), max(w_high, w), sliding)

    def speed(self, radius: float) -> float:
        """The most that a point `radius` m from the base frame may be doing without a skid, m/s."""
        return max(self.v_high, -self.v_low) + radius * max(self.w_high, -self.w_low)


class Grid(NamedTuple):
    """Cell (i, j) is row `i * len(turn_rates) + j`."""

    speeds: np.ndarray
    turn_rates: np.ndarray

    @classmethod
    def up_to(cls, speed: float, turn_rate: float) -> "Grid":
        return cls._make(
            limit * np.array([*(-step for step in reversed(steps)), 0, *steps])
            for limit, steps in ((speed, SPEED_STEPS), (turn_rate, TURN_STEPS))
        )

    @property
    def size(self) -> int:
        """The number of rows, SKID included."""
        return len(self.speeds) * len(self.turn_rates) + 1

    def velocities(self) -> tuple[np.ndarray, np.ndarray]:
        """v and ω of every row but SKID."""
        v, w = np.meshgrid(self.speeds, self.turn_rates, indexing="ij")
        return v.ravel(), w.ravel()

    def rows(self, span: Span) -> np.ndarray:
        """The tubes that a robot within `span` could follow."""
        return rows_between(self.speeds, self.turn_rates, *span)

    def row_to_widen(self, span: Span, end: np.ndarray) -> int:
        """The row that takes what `span` lacks for a stop that ended at the pose `end`.

        It is a corner of the span, so that a wild manoeuvre does not widen a calm command's tube.
        Of two corners that are about as fast, it is the one that leads the way the stop went.
        """
        if span.sliding:
            return SKID
        v, w = (
            max(bounds, key=lambda value: abs(value) * (1.0 if value * way > 0 else 0.5))
            for bounds, way in ((span[:2], end[0]), (span[2:4], end[2]))
        )
        rows = self.rows(Span(v, v, w, w))
        return int(rows[np.abs(self.velocities())[:, rows].sum(axis=0).argmax()])


@njit(cache=True)
def rows_between(
    speeds: np.ndarray,
    turn_rates: np.ndarray,
    v_low: float,
    v_high: float,
    w_low: float,
    w_high: float,
    sliding: bool,
) -> np.ndarray:
    """The block of cells that holds these velocities, and SKID for a sliding robot."""
    top, bottom = cells_around(speeds, v_low, v_high)
    left, right = cells_around(turn_rates, w_low, w_high)
    width = right + 1 - left
    rows = np.full((bottom + 1 - top) * width + sliding, SKID)
    for i in range(top, bottom + 1):
        for j in range(left, right + 1):
            rows[(i - top) * width + j - left] = i * len(turn_rates) + j
    return rows


@njit(cache=True)
def cells_around(values: np.ndarray, low: float, high: float) -> tuple[int, int]:
    """The indices of the last grid value at or below `low`, and of the first at or above `high`."""
    below, above = np.searchsorted(values, low, "right") - 1, np.searchsorted(values, high)
    return max(int(below), 0), min(int(above), len(values) - 1)


@njit(cache=True)
def rim_speed(v: float, w: float, radius: float) -> float:
    """The most that a point `radius` m from the base frame does under a command, m/s."""
    return OVERSHOOT * abs(v) + TURN_OVERSHOOT * radius * abs(w)


def usual_slip(top_speed: float, radius: float, turn_rate: float) -> float:
    """The sideways speed, in m/s, that the cells cover. Skid steering always slips in a turn."""
    return min(0.03 * top_speed + 0.4 * radius * turn_rate, 0.17 * top_speed)
