"""A reimplementation of the "approach" rule of Nav2's collision monitor, as a baseline."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.decision import Decision, Reason
from crl_shield.messages import Odometry, Pose, Scan, relative

JACKAL = (0.254, 0.215)
STEP = 0.1


class Tuning(NamedTuple):
    """The defaults are those of Nav2's bring-up."""

    horizon: float = 1.2
    padding: float = 0.01
    min_points: int = 6


class Approach:
    """Takes a `Shield`'s place, for a lidar at the base frame. It is told the true footprint."""

    def __init__(self, tuning: Tuning, half_sides: tuple[float, float] = JACKAL) -> None:
        self._tuning = tuning
        self._half = tuple(side + tuning.padding for side in half_sides)
        self._odometry = Odometry(0, 0, 0, 0, 0)
        self._points = np.empty(0, complex)
        self._scanned: Pose = (0.0, 0.0, 0.0)

    def odometry(self, now: float, odometry: Odometry) -> None:
        self._odometry = odometry

    def scan(self, now: float, scan: Scan) -> None:
        near = np.flatnonzero((scan.ranges >= scan.range_min) & (scan.ranges < 6))
        self._points = scan.ranges[near] * np.exp(
            1j * (scan.angle_min + scan.angle_increment * near)
        )
        self._scanned = self._odometry.moved(now - self._odometry.stamp)

    def damage(self, now: float) -> None:
        """The rule does not learn."""

    def filter(self, now: float, linear: float, angular: float) -> Decision:
        # Like Nav2's base_shift_correction, move the scan by odometry up to now.
        pose = relative(self._scanned, self._odometry.moved(now - self._odometry.stamp))
        horizon, _, min_points = self._tuning
        scale = _scale(
            self._points, *pose, float(linear), float(angular), *self._half, horizon, min_points
        )
        reason = Reason.SAFE if scale == 1 else Reason.OBSTACLE
        return Decision(scale * linear, scale * angular, reason)


@njit(cache=True)
def _scale(
    points: np.ndarray,
    x: float,
    y: float,
    yaw: float,
    linear: float,
    angular: float,
    half_x: float,
    half_y: float,
    horizon: float,
    min_points: int,
) -> float:
    """Time to collision over the horizon. As in Nav2, the time is that before the fatal step."""
    for step in range(int(horizon / STEP + 1e-9) + 2):
        cos, sin, inside = math.cos(yaw), math.sin(yaw), 0
        for point in points:
            dx, dy = point.real - x, point.imag - y
            inside += (abs(cos * dx + sin * dy) < half_x) & (abs(cos * dy - sin * dx) < half_y)
        if inside >= min_points:
            return min(max(step - 1, 0) * STEP / horizon, 1.0)
        x, y, yaw = x + linear * STEP * cos, y + linear * STEP * sin, yaw + angular * STEP
    return 1.0
