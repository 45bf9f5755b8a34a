"""The robot's motion: where it is, how well that is known, and which velocities may still act.

Poses are in the *steady frame*. It begins as the odometry's, and is then held to the surroundings
wherever scans show that the wheels have slipped, or odometry jumps.
"""

import math
from collections import deque
from dataclasses import dataclass, field

from crl_shield.bases.car import Servo, tightest
from crl_shield.bases.grid import Span, curvature, usual_slip
from crl_shield.messages import ORIGIN, Odometry, Pose, compose, relative
from crl_shield.robot.profile import Profile
from crl_shield.safety.check import Slack
from crl_shield.safety.hazards import CREEP

HISTORY = 3.0
"""Seconds of odometry and commands kept, to place a late scan."""
FRESH = 0.05
"""The stop tubes were learned with odometry up to this old, s."""
TOGETHER = 0.005
"""Commands within this many seconds share one entry, so that a flood costs no more time."""
UNKNOWN_GAP = 1.5
"""The seconds that the robot may have driven during a restart or a jump of the clock."""
OVERSPEED = 1.25
"""Beyond this multiple of a limit, no stop has been observed."""
SLIP = 0.02
"""A smaller correction from the scans says too little about velocity, m at the footprint's rim."""
SLIP_LASTS = 0.15
"""How long a slip is taken to go on after the scan that showed it, s."""
MAX_DRIFT = 0.15
"""The most that is allowed for drift in what is remembered, m."""
TRUSTED = 0.12
"""For this long after a view, the pad covers what the wheels may have slipped, s."""
TURN_ERROR = 0.1, 0.4
"""The share of a turn that encoders get wrong: on two driven wheels, and on more or unnamed."""
SKID_TIME = 0.08
"""Encoders may show a change of speed this much earlier than the robot makes it, s."""
VEER = 0.15
"""Wheels that spin or lock do so unevenly. A change of 1 m/s counts as a turn by this much, rad."""

ROLLING = 0.3
"""Below this speed, a car's turn rate says too little about its steering, m/s."""
DRIFT = 0.08
"""A car's tyres grip at a slip angle. Up to this one it counts as on its arc, rad."""
ROCKING = 0.05
"""A base that may not reverse still rolls back a little, at up to this share of its top speed."""

Error = tuple[float, float, float]
"""Of a pose: m behind, m ahead, and rad turned. For a base that strafes, both distances also hold
what it may be off to either side."""


@dataclass
class Motion:
    profile: Profile
    radius: float
    """Of the robot's own body, m."""
    dead_time: float
    history: deque[tuple[float, Odometry]] = field(default_factory=deque)
    """Readings, with the times at which they were taken."""
    commands: deque[tuple[float, Span]] = field(
        default_factory=lambda: deque([(-math.inf, Span(0.0, 0.0, 0.0, 0.0))])
    )
    last: Odometry | None = None
    changed_at: float = -math.inf
    """When odometry last reported another pose."""
    confirmed_at: float = -math.inf
    """When the last view was taken."""
    frame: Pose = ORIGIN
    """The odometry frame's pose in the steady frame."""
    measured: Span = Span(0.0, 0.0, 0.0, 0.0)
    """The velocity, less what noise may have added."""
    overspeed: bool = False
    slip: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """What the scans add to odometry's linear, angular and lateral velocity."""
    slip_seen: float = -math.inf
    slip_ends: float = -math.inf
    travelled: float = 0.0
    """By the footprint's rim, m."""
    variance: float = 0.0
    """Of the position, summed since the start, m². Differences give the drift between two times."""
    servo: Servo | None = None
    """A car's steering."""

    def __post_init__(self) -> None:
        if (steering := self.profile.drive.steering) and not self.servo:
            anywhere = -tightest(steering), tightest(steering)
            self.servo = Servo(*anywhere)
            self.commands = deque([(-math.inf, Span.of(0.0, 0.0)._replace(steering=anywhere))])

    @property
    def resting(self) -> bool:
        return not self.measured.moves

    @property
    def turn_error(self) -> float:
        return TURN_ERROR[len(self.profile.drive.driven) != 2]

    def measure(self, taken: float, odometry: Odometry) -> None:
        if self.history:
            before = self.history[-1][1]
            turn = abs(math.remainder(odometry.yaw - before.yaw, math.tau))
            moved = math.dist(odometry[:2], before[:2]) + self.radius * turn
            self.travelled += moved
            self.variance += self.profile.odometry.drift**2 * moved
        if not (self.history and self.last and odometry[:3] == self.last[:3]):
            self.changed_at = taken
        self.last = odometry
        self.history.append((taken, odometry))
        while self.history[0][0] < taken - HISTORY:
            self.history.popleft()
        if taken > self.slip_ends:
            self.slip = (0.0, 0.0, 0.0)
        self._estimate(odometry)

    def _estimate(self, odometry: Odometry) -> None:
        limits, (slip_v, slip_w, slip_lateral) = self.profile.limits, self.slip
        v, w = _trimmed(odometry.linear, limits.linear), _trimmed(odometry.angular, limits.angular)
        top = limits.linear if v > 0 else max(limits.backwards, ROCKING * limits.linear)
        excess, u, slip_u, sliding = max(abs(v) / top, abs(w) / limits.angular), 0.0, 0.0, False
        steering = self.profile.drive.steering
        if limits.lateral:
            u, slip_u = _trimmed(odometry.lateral, limits.lateral), slip_lateral
            excess = max(excess, abs(u) / limits.lateral)
        else:
            axle = steering.axle or 0.0 if steering else 0.0
            sideways = abs(odometry.lateral + slip_lateral + axle * odometry.angular)
            if pivot := self.profile.drive.axle:  # odometry may be the axle's, or the base frame's
                sideways = min(sideways, abs(odometry.lateral + slip_lateral + pivot * w))
            sideways -= DRIFT * abs(v) if steering else 0.0
            sliding = sideways > usual_slip(limits.linear, self.radius, abs(w))
        arc = (curvature(odometry.linear, w),) * 2 if steering and abs(v) > ROLLING else ()
        self.measured = Span(v, v, w, w, sliding or excess > 1, u, u)
        if slip_v or slip_w or slip_u:  # either account may be the true one
            self.measured = self.measured.including(v + slip_v, w + slip_w, u + slip_u)
        self.measured = self.measured._replace(steering=arc) if arc else self.measured
        self.overspeed = excess > OVERSPEED

    def correct(self, time: float, pose: Pose, seconds: float, lasts: float) -> None:
        """Scans show that the robot was at `pose`, and that the error built up over `seconds`.

        The next scan is due in `lasts` s.
        """
        x, y, yaw = relative(self.pose(time), pose)
        error = math.hypot(x, y) + self.radius * abs(yaw)
        self.frame = compose(pose, relative(self.reported(time), ORIGIN))
        self.variance += (error / 10) ** 2
        if error > SLIP:
            self.slip, self.slip_seen = (x / seconds, yaw / seconds, y / seconds), time
            self.slip_ends = self.history[-1][0] + max(lasts, SLIP_LASTS)
            self._estimate(self.history[-1][1])

    def absorb_jump(self, taken: float, odometry: Odometry, usual_gap: float) -> bool:
        """If no driving explains this reading, its frame was reset. The steady frame stays put."""
        if self.last is None:
            return False
        limits = self.profile.limits
        elapsed = abs(taken - self.history[-1][0]) if self.history else UNKNOWN_GAP
        expected = self.last.moved(elapsed if self.history else 0.0)
        distance = math.dist(odometry[:2], expected[:2])
        turn = abs(math.remainder(odometry.yaw - expected[2], math.tau))
        seconds = elapsed if odometry.stamp else max(elapsed, usual_gap)  # it may come in bursts
        zeroed = math.hypot(*odometry[:3]) < 0.01 and distance > 0.05
        too_far = distance > 0.05 + 2 * limits.speed * seconds
        if not (zeroed or too_far or turn > 0.1 + 2 * limits.angular * seconds):
            return False
        self.frame = compose(compose(self.frame, expected), relative(odometry[:3], ORIGIN))
        self.history.clear()
        return True

    def _around(self, time: float) -> tuple[tuple[float, Odometry], tuple[float, Odometry]]:
        """The readings before and after `time`. Outside the history, both are the nearest."""
        after = self.history[-1]
        for reading in reversed(self.history):
            if reading[0] <= time:
                return reading, after
            after = reading
        return after, after

    def reported(self, time: float) -> Pose:
        """The pose in the odometry's own frame."""
        (start, before), (end, after) = self._around(time)
        x, y, yaw = pose = before.moved(time - start)
        if end == start:
            return pose
        # Dead reckoning from both sides, each trusted more the nearer it is.
        (x1, y1, yaw1), share = after.moved(time - end), (time - start) / (end - start)
        turn = math.remainder(yaw1 - yaw, math.tau)
        return x + share * (x1 - x), y + share * (y1 - y), yaw + share * turn

    def pose(self, time: float) -> Pose:
        return compose(self.frame, self.reported(time))

    def course(self, time: float) -> tuple[Pose, float]:
        """The pose, and the speed ahead. A base that strafes is taken to face the way it goes."""
        (x, y, yaw), latest, span = self.pose(time), self.history[-1][1], self.span()
        if not (span.u_low or span.u_high):
            return (x, y, yaw), latest.linear
        bearing = math.atan2(span.u_low + span.u_high, span.v_low + span.v_high)
        speed = latest.linear * math.cos(bearing) + latest.lateral * math.sin(bearing)
        return (x, y, yaw + bearing), speed

    def uncertainty(self, time: float) -> Error:
        """How far the robot may be from `pose(time)`, for lack of a reading at that time."""
        (start, before), (end, after) = self._around(time)
        age = min(abs(time - start), abs(end - time)) - FRESH
        behind = ahead = turned = 0.0
        strafes = bool(self.profile.limits.lateral)
        if age > 0:
            nearest = before if abs(time - start) <= abs(end - time) else after
            span = self._span_since(start, self.measured).including(*before[3:6])
            v_low, v_high, w_low, w_high, _, u_low, u_high, _ = span.including(*after[3:6])
            aside = strafes * max(u_high - nearest.lateral, nearest.lateral - u_low)
            behind = age * max(nearest.linear - v_low, aside)
            ahead = age * max(v_high - nearest.linear, aside)
            turned = age * max(w_high - nearest.angular, nearest.angular - w_low)
        if any(self.slip):
            v, w, u = (max(time - self.slip_seen, 0.0) * rate for rate in self.slip)
            behind, ahead = behind + max(-v, strafes * abs(u)), ahead + max(v, strafes * abs(u))
            turned += abs(w)
        return behind, ahead, turned

    def slack(self, now: float) -> Slack:
        """How far the robot may be from `pose(now)`, among the things that the last view showed."""
        behind, ahead, turned = self.uncertainty(now)
        if self.changed_at < self.history[-1][0]:
            unanswered = self.unanswered(self.confirmed_at, now)
            behind, ahead, turned = map(max, (behind, ahead, turned), unanswered)
        strafes = bool(self.profile.limits.lateral)
        aside = strafes * max(behind, ahead)
        if now - self.confirmed_at <= TRUSTED:
            return behind, ahead, aside, turned
        # No scan has checked odometry since then, and it may come from the wheels alone.
        later, driven, swayed, lateral = now, 0.0, 0.0, self.history[-1][1].lateral
        slowest = fastest = latest = self.history[-1][1].linear
        for taken, reading in reversed(self.history):
            seconds, later = later - max(taken, self.confirmed_at + TRUSTED), taken
            if seconds < 0:
                break
            change = max(slowest - reading.linear, reading.linear - fastest, 0.0)
            slowest, fastest = min(slowest, reading.linear), max(fastest, reading.linear)
            error = self.turn_error * (abs(reading.angular) * seconds + VEER * change)
            driven += math.hypot(reading.linear, strafes * reading.lateral) * seconds
            swayed = max(swayed, strafes * abs(reading.lateral - lateral))
            turned, aside = turned + error, aside + error * driven
        behind += SKID_TIME * (latest - slowest)
        ahead += SKID_TIME * (fastest - latest)
        return behind, ahead, aside + SKID_TIME * swayed, turned

    def unanswered(self, start: float, end: float) -> Error:
        """What the commands should have done between two times, where odometry has shown nothing.

        The robot may be blocked, or its odometry stuck. Only a scan tells which.
        """
        start, end = max(start, self.changed_at) - self.dead_time, end - self.dead_time - FRESH
        behind = ahead = turned = 0.0
        for when, span in reversed(self.commands):
            seconds, end = max(end - max(when, start), 0.0), min(end, when)
            aside = max(span.u_high, -span.u_low)
            behind += seconds * max(-span.v_low, aside)
            ahead += seconds * max(span.v_high, aside)
            turned += seconds * max(span.w_high, -span.w_low)
            if when <= start:
                break
        return behind, ahead, turned

    def sent(self, now: float, v: float, w: float, u: float = 0.0) -> None:
        (when, span), arcs = self.commands[-1], tuple[float, ...]()
        if self.servo:
            speed = max(span.speed(0.0), self.measured.speed(0.0))
            arcs = self.servo.sent(now, v, w, self.profile.drive, speed)
        new = Span(v, v, w, w, False, u, u, arcs)
        if span == new:
            return
        if now - when < TOGETHER:
            self.commands[-1] = when, span.joined([new])
        else:
            self.commands.append((now, new))
            if self.commands[1][0] < now - HISTORY:
                self.commands.popleft()

    def forget_times(self) -> None:
        """Keep only the last pose, and the command that the base is still following."""
        self.history.clear()
        self.commands = deque([(-math.inf, self.commands[-1][1])])
        self.slip_ends = self.confirmed_at = -math.inf

    def span(self) -> Span:
        """Of the measured velocity, and of the commands that had not acted when it was measured."""
        # Odometry that stands still may be stuck, so it counts only as far as a scan bears it out.
        latest = self.history[-1][0]
        return self._span_since(min(max(self.changed_at, self.confirmed_at), latest), self.measured)

    def commanded(self) -> Span:
        """Of those commands alone."""
        time = self.history[-1][0] if self.history else -math.inf
        return self._span_since(time, self.commands[-1][1])

    def creeps(self, radius: float) -> bool:
        """Whether it has been told to creep at most. An impact may jolt it to twice that speed."""
        return self.commanded().speed(radius) <= CREEP and self.measured.speed(radius) <= 2 * CREEP

    def _span_since(self, time: float, known: Span) -> Span:
        spans = []
        for when, span in reversed(self.commands):
            spans.append(span)
            if when <= time - self.dead_time:
                break
        return known.joined(spans)


def _trimmed(value: float, limit: float) -> float:
    """Noise must not push a steady velocity into the next cell of the grid.

    Learning sees the same trimmed value, so the tubes cover what is trimmed.
    """
    return math.copysign(max(0.97 * abs(value) - 0.005 * limit, 0.0), value)
