"""The robot's motion state: where odometry puts it, and which velocities may still act."""

import math
from collections import deque

from crl_shield.barrier.envelope import Span
from crl_shield.messages import Odometry, Pose
from crl_shield.robot.profile import Limits

Bounds = tuple[float, float, float, float]
"""Lowest and highest v, then ω."""

HISTORY = 1.5
"""Seconds of odometry kept, to place a late scan."""
TOGETHER = 0.005
"""Commands within this many seconds share one entry, so that a flood costs no more time."""
UNKNOWN_GAP = 1.5
"""The seconds that the robot may have driven during a restart or a jump of the clock."""
OVERSPEED = 1.25
"""Beyond this multiple of a limit, no stop has been observed."""


def usual_slip(top_speed: float, radius: float, turn_rate: float) -> float:
    """Skid steering always slips sideways with the turn rate. The cells cover only so much, m/s."""
    return min(0.03 * top_speed + 0.4 * radius * turn_rate, 0.17 * top_speed)


class Motion:
    def __init__(self, limits: Limits, radius: float, dead_time: float) -> None:
        self._top_v, self._top_w = limits.linear, limits.angular
        self.radius, self._dead_time = radius, dead_time
        self.history: deque[tuple[float, Odometry]] = deque()
        self._sent = deque([(-math.inf, 0.0, 0.0, 0.0, 0.0)])
        self.last: Odometry | None = None
        self._v = self._w = 0.0
        self.sliding = self.overspeed = False
        self.resting = True

    def measured(self, taken: float, odometry: Odometry) -> None:
        self.last, history = odometry, self.history
        history.append((taken, odometry))
        while history[0][0] < taken - HISTORY:
            history.popleft()
        # Sensor noise must not push a steady velocity into the next cell. Learning sees the same
        # trimmed value, so the envelopes cover what is trimmed.
        v = max(0.97 * abs(odometry.linear) - 0.005 * self._top_v, 0.0)
        w = max(0.97 * abs(odometry.angular) - 0.005 * self._top_w, 0.0)
        self._v, self._w = math.copysign(v, odometry.linear), math.copysign(w, odometry.angular)
        slip = usual_slip(self._top_v, self.radius, w)
        self.sliding = abs(odometry.lateral) > slip or v > self._top_v or w > self._top_w
        self.overspeed = v > OVERSPEED * self._top_v or w > OVERSPEED * self._top_w
        self.resting = not (v or w or self.sliding)

    def jumped_from(self, taken: float, odometry: Odometry) -> Pose | None:
        """Where the robot should be, if no driving explains where it is: the frame was reset."""
        if self.last is None:
            return None
        elapsed = abs(taken - self.history[-1][0]) if self.history else UNKNOWN_GAP
        expected = self.last.moved(elapsed if self.history else 0.0)
        distance = math.dist(odometry[:2], expected[:2])
        turn = abs(math.remainder(odometry.yaw - expected[2], math.tau))
        zeroed = math.hypot(*odometry[:3]) < 0.01 and distance > 0.05
        too_far = distance > 0.05 + 2 * self._top_v * elapsed
        return expected if zeroed or too_far or turn > 0.1 + 2 * self._top_w * elapsed else None

    def pose(self, time: float) -> Pose:
        """From the latest odometry at or before `time`, or else the oldest."""
        for taken, odometry in reversed(self.history):  # noqa: B007
            if taken <= time:
                break
        return odometry.moved(time - taken)

    def sent(self, now: float, v: float, w: float) -> None:
        when, v_low, v_high, w_low, w_high = self._sent[-1]
        if v_low == v_high == v and w_low == w_high == w:
            return
        if now - when < TOGETHER:
            self._sent[-1] = when, min(v_low, v), max(v_high, v), min(w_low, w), max(w_high, w)
        else:
            self._sent.append((now, v, v, w, w))
            if self._sent[1][0] < now - HISTORY:
                self._sent.popleft()

    def forget_times(self) -> None:
        """Keep only the last pose, and the command that the base is still following."""
        self.history.clear()
        self._sent = deque([(-math.inf, *self._sent[-1][1:])])

    def bounds(self) -> Bounds:
        """Of the measured velocity and the commands in flight."""
        v_low = v_high = self._v
        w_low = w_high = self._w
        landed = self.history[-1][0] - self._dead_time
        for when, slowest, fastest, rightmost, leftmost in reversed(self._sent):
            v_low = slowest if slowest < v_low else v_low  # four times as fast as min()
            v_high = fastest if fastest > v_high else v_high
            w_low = rightmost if rightmost < w_low else w_low
            w_high = leftmost if leftmost > w_high else w_high
            if when <= landed:
                break
        return v_low, v_high, w_low, w_high

    def span(self) -> Span:
        return Span(*self.bounds(), self.sliding)
