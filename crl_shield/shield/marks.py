"""Places where the robot was damaged by something that the lidar does not show."""

import math
from typing import NamedTuple

import numpy as np

from crl_shield.barrier import convex
from crl_shield.messages import Pose, compose

MAX_DRIFT = 0.3
"""The most that a mark is brought forward to allow for odometry drift, m."""


class Mark(NamedTuple):
    """A line in the odometry frame, with its middle at (x, y), met when moving along `yaw`."""

    x: float
    y: float
    yaw: float
    half_width: float
    driven: float = 0.0
    """Since it was made, m."""

    def points(self, spacing: float, drift: float) -> np.ndarray:
        nearer = min(3 * drift * math.sqrt(self.driven), MAX_DRIFT)
        half = self.half_width + nearer
        along = np.linspace(-half, half, math.ceil(2 * half / spacing) + 1)
        line = np.stack([np.full_like(along, -nearer), along], axis=1)
        return convex.placed(line, np.array([self[:3]]))


def marks_for(pose: Pose, linear: float, angular: float, zone: np.ndarray) -> list[Mark]:
    """Where a robot at `pose` that was following this command has met something."""
    front, left, back, right = zone[:: convex.DIRECTIONS // 4].tolist()
    radius = float(zone.max())
    if abs(linear) >= radius * abs(angular) / 2:
        # Glass is wide, so the line is twice as wide as the robot.
        lines = [((front, 0, 0) if linear > 0 else (-back, 0, math.pi), 2 * radius)]
    else:
        # The two corners that swing outwards. Marking more would wall the robot in.
        swing, across = (front, -back) if angular > 0 else (-back, front), math.pi / 2
        lines = [((swing[0], left, across), radius / 4), ((swing[1], -right, -across), radius / 4)]
    return [Mark(*compose(pose, middle), half_width) for middle, half_width in lines]
