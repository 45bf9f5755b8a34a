"""From a subgoal in the robot's frame to a command."""

import math
from collections.abc import Callable

from crl_shield.messages import Odometry, Scan
from crl_shield.robot.profile import Limits

ARRIVED = 0.3
"""A goal is reached when the robot's centre is this near, m."""
REACHED = 0.25
"""A controller stands still this near to its subgoal, m."""

Steering = Callable[[complex, Odometry, list[Scan]], tuple[float, float]]
"""Gets the subgoal as x + iy in the base frame, and the latest readings. Gives (v, ω)."""


def follower(limits: Limits) -> Steering:
    """Turn towards the subgoal, and drive once it is ahead. It never looks at the lidar."""

    def steer(subgoal: complex, *_: object) -> tuple[float, float]:
        error = math.atan2(subgoal.imag, subgoal.real)
        speed = min(limits.linear, 0.2 + abs(subgoal)) * max(math.cos(error), 0) ** 8
        return speed, min(max(3 * error, -limits.angular), limits.angular)

    return steer
