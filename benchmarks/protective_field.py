"""A safety scanner's protective field, as a baseline: every return may come at walking speed."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from approach import JACKAL, Approach, Tuning
from numba import njit

from crl_shield.decision import Decision, Reason
from crl_shield.messages import relative

REACTION, BRAKING = 0.15, 0.4 * 9.81
"""The Jackal's period and longest latency, s, and its braking on the slickest floor, m/s²."""
SHARES = np.linspace(1, 0.05, 20)
SPEEDS = tuple(np.arange(0, 4.1, 0.2).round(1).tolist())
PADDINGS = (0.05, 0.15, 0.25, 0.35)


class Size(NamedTuple):
    speed: float
    """At which every return may come, m/s."""
    padding: float
    """Round the footprint, m."""


class ProtectiveField(Approach):
    """Sends the largest share of a command whose stop ends before any return could get there.

    The field follows the command's arc and the true footprint, so it is as tight as one can be.
    """

    def __init__(self, size: Size) -> None:
        super().__init__(Tuning())
        self._size, self._scanned_at = size, 0.0

    def scan(self, now, scan) -> None:
        super().scan(now, scan)
        self._scanned_at = now

    def filter(self, now: float, linear: float, angular: float) -> Decision:
        odometry, (speed, padding) = self._odometry, self._size
        pose = relative(self._scanned, odometry.moved(now - odometry.stamp))
        points = (self._points - complex(*pose[:2])) * np.exp(-1j * pose[2])
        field = points, speed, padding + speed * (now - self._scanned_at)
        share = 0.0
        if _clear(*field, odometry.linear, odometry.angular):
            share = next((s for s in SHARES if _clear(*field, s * linear, s * angular)), 0.0)
        reason = Reason.SAFE if share == 1 else Reason.OBSTACLE
        return Decision(share * linear, share * angular, reason)


@njit(cache=True)
def _clear(points: np.ndarray, speed: float, padding: float, linear: float, angular: float) -> bool:
    braking = (abs(linear) + math.hypot(*JACKAL) * abs(angular)) / BRAKING
    steps = int((REACTION + braking) / 0.04) + 1
    step, place, yaw = (REACTION + braking) / steps, 0j, 0.0
    for i in range(steps):
        left = min((steps - i - 0.5) * step / max(braking, 1e-9), 1.0)
        place += left * linear * step * complex(math.cos(yaw), math.sin(yaw))
        yaw += left * angular * step
        back, reach = complex(math.cos(yaw), -math.sin(yaw)), padding + speed * (i + 1) * step
        for point in points:
            p = (point - place) * back
            dx, dy = max(abs(p.real) - JACKAL[0], 0.0), max(abs(p.imag) - JACKAL[1], 0.0)
            if dx * dx + dy * dy < reach * reach:
                return False
    return True


def best_size(goals: Callable[[Size], int | None]) -> Size:
    """Per padding, the least speed with no hit; of those, the one that reaches the most goals.

    `goals` gives None for a size with a hit.
    """
    found = []
    for padding in PADDINGS:
        sizes = (Size(speed, padding) for speed in SPEEDS)
        safe = ((reached, size) for size in sizes if (reached := goals(size)) is not None)
        found.append(next(safe, (-1, Size(SPEEDS[-1], padding))))
    return max(found)[1]
