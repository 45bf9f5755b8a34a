"""From a subgoal in the robot's frame to a command."""

import math
from collections.abc import Callable

from crl_shield.bases.car import tightest
from crl_shield.messages import Linear, Odometry, Scan
from crl_shield.robot.drive import Limits
from crl_shield.robot.profile import Profile

ARRIVED = 0.3
"""A goal is reached when the robot's centre is this near, m."""
REACHED = 0.25
"""A controller stands still this near to its subgoal, m."""

Steering = Callable[[complex, Odometry, list[Scan]], tuple[Linear, float]]
"""Gets the subgoal as x + iy in the base frame, and the latest readings. Gives a command."""
HELD_UP, BACKING = 0.6, 1.2
"""A car that has stood for the first of these times drives the other way for the second, s."""


def follower_for(profile: Profile) -> Steering:
    """A simple one for the robot's kind of base. None of them looks at the lidar."""
    if profile.drive.steering:
        return _CarFollower(profile.limits, tightest(profile.drive.steering))
    return _strafer(profile.limits) if profile.limits.lateral else follower(profile.limits)


def follower(limits: Limits) -> Steering:
    """Turn towards the subgoal, and drive once it is ahead. It never looks at the lidar."""

    def steer(subgoal: complex, *_: object) -> tuple[float, float]:
        error = math.atan2(subgoal.imag, subgoal.real)
        speed = min(limits.linear, 0.2 + abs(subgoal)) * max(math.cos(error), 0) ** 8
        return speed, min(max(3 * error, -limits.angular), limits.angular)

    return steer


def _strafer(limits: Limits) -> Steering:
    """Go straight to the subgoal, and turn to face it on the way."""

    def steer(subgoal: complex, *_: object) -> tuple[Linear, float]:
        error = math.atan2(subgoal.imag, subgoal.real)
        speed = min(limits.linear, limits.sideways, 0.2 + abs(subgoal))
        turn = min(max(error, -limits.angular), limits.angular)
        return (speed * math.cos(error), speed * math.sin(error)), turn

    return steer


class _CarFollower:
    """Pure pursuit. If that cannot reach the subgoal, or is held up, it turns in three points."""

    def __init__(self, limits: Limits, lock: float) -> None:
        self._limits, self._lock = limits, lock
        self._way, self._until, self._moved, self._asked = 1.0, -math.inf, -math.inf, -math.inf

    def __call__(self, subgoal: complex, odometry: Odometry, *_: object) -> tuple[float, float]:
        now, arc = odometry.stamp, 2 * subgoal.imag / abs(subgoal) ** 2
        if abs(odometry.linear) > 0.05 or not 0 <= now - self._asked < HELD_UP:
            self._moved, self._until = now, min(self._until, now + BACKING)
        self._asked, too_tight = now, abs(arc) > 1.5 * self._lock
        if now - self._moved > HELD_UP:
            self._way, self._until, self._moved = -self._way, now + BACKING, now
        elif now > self._until:
            self._way = -1.0 if too_tight and self._limits.backwards else 1.0
            self._until = now + BACKING / 2 * (self._way < 0)
        if self._way < 0 or subgoal.real < 0:
            speed, arc = self._way * 0.7, math.copysign(self._lock, self._way * subgoal.imag)
        else:
            speed, arc = 0.3 + abs(subgoal), min(max(2 * arc, -self._lock), self._lock)
        speed = min(max(speed, -self._limits.backwards), self._limits.linear)
        return speed, speed * arc
