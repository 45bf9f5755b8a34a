"""Stop tubes: bounds on the robot's pose while it follows a command for a period and then brakes.

A pose (x, y, yaw) is relative to the pose at the command. Every stop that a tube covers keeps

    −turn[0] ≤ yaw ≤ turn[1]
    NORMALS[k] · (x, y) + LEVERS[j] · yaw ≤ reach[j, k]         for all j and k
    (speed, turn rate) ≤ rates[i]                               from the time i · TICK on

The second line is a convex set of poses. Its levers tie the heading to the position: a robot that
has turned far has also driven far. No bound mentions the robot's shape.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.safety import convex

LEVERS = np.array([-0.6, -0.25, -0.1, 0.0, 0.1, 0.25, 0.6])
"""In m. Any values give true bounds; these give tight ones for robots of 0.1 to 1.5 m."""
TICK, TICKS = 0.1, 50
"""The length of a time slice in s, and their number. No stop lasts longer."""
RESOLUTION = 2.0**-13
"""Bounds are rounded up to this, so that single precision holds them exactly."""


def rounded_up(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.ceil(values / RESOLUTION) * RESOLUTION, np.float32)


class Tubes(NamedTuple):
    """One tube per row. Every value is an upper bound, so the union of tubes is their maximum."""

    reach: np.ndarray
    """(rows, LEVERS, DIRECTIONS), m."""
    turn: np.ndarray
    """(rows, 2): to the right and to the left, rad."""
    rates: np.ndarray
    """(rows, TICKS, 2): speed in m/s and turn rate in rad/s."""

    @classmethod
    def at_rest(cls, rows: int) -> "Tubes":
        shapes = (len(LEVERS), convex.DIRECTIONS), (2,), (TICKS, 2)
        return cls._make(np.zeros((rows, *shape), np.float32) for shape in shapes)

    def cover_poses(self, row: int, poses: np.ndarray) -> None:
        """Widen one tube to hold (n, 3) poses."""
        along = poses[:, None, :2] @ convex.NORMALS.T + poses[:, 2:, None] * LEVERS[:, None]
        turn = np.array([-poses[:, 2].min(), poses[:, 2].max()])
        np.maximum(self.reach[row], rounded_up(along.max(axis=0)), out=self.reach[row])
        np.maximum(self.turn[row], rounded_up(turn), out=self.turn[row])

    def overruns(self, rows: np.ndarray, poses: np.ndarray, radius: float) -> np.ndarray:
        """How far each pose lies outside these tubes, as seen `radius` m from the base frame, m.

        The check joins the tubes in one convex hull, so each direction may rely on another tube.
        """
        return _overruns(
            self.reach, self.turn, rows, poses, poses[:, :2] @ convex.NORMALS.T, radius
        )

    def delayed(self, speed: np.ndarray, turn_rate: np.ndarray, seconds: np.ndarray) -> "Tubes":
        """Each tube if the robot drives on for `seconds` more before it follows the tube."""
        reach, turn = self.reach, self.turn
        # Late brakes follow the arc, slipping wheels go straight on, and both may be mixed.
        for along, around in [*((1, share / 4) for share in range(5)), (0.2, 0.2), (0.5, 0.5)]:
            angle = around * turn_rate * seconds
            moved = convex.driven(self.reach, along * speed * seconds, angle)
            reach = np.maximum(reach, moved + angle[:, None, None] * LEVERS[:, None])
            turn = np.maximum(turn, self.turn + angle[:, None] * (-1, 1))
        earlier = np.arange(TICKS) - np.ceil(seconds / TICK).astype(int)[:, None]
        rates = np.take_along_axis(self.rates, np.maximum(earlier, 0)[..., None], axis=1)
        return Tubes(rounded_up(reach), rounded_up(turn), rates)


def rates_of(times: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The (TICKS, 2) bounds on a stop whose (n, 2) speed and turn rate were read at `times`."""
    from_then_on = np.maximum.accumulate(rates[::-1])[::-1]
    # The reading at or before each tick, since the robot may have kept that speed until the next.
    return rounded_up(from_then_on[np.searchsorted(times, np.arange(TICKS) * TICK, "right") - 1])


@njit(cache=True, nogil=True)
def _overruns(
    reach: np.ndarray,
    turn: np.ndarray,
    rows: np.ndarray,
    poses: np.ndarray,
    along: np.ndarray,
    radius: float,
) -> np.ndarray:
    overruns = np.zeros(len(poses))
    for i, yaw in enumerate(poses[:, 2]):
        for k in range(along.shape[1]):
            least = math.inf
            for row in rows:
                outside = radius * max(-yaw - turn[row, 0], yaw - turn[row, 1])
                for j, lever in enumerate(LEVERS):
                    outside = max(outside, along[i, k] + lever * yaw - reach[row, j, k])
                least = min(least, outside)
                if least <= overruns[i]:
                    break
            overruns[i] = max(overruns[i], least)
    return overruns
