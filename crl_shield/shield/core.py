"""The shield: readings and commands in, decisions out. Every method takes the time, in seconds."""

import logging
import math
import sys
from collections import deque
from pathlib import Path

import numpy as np

from crl_shield.barrier.envelope import EnvelopeBarrier
from crl_shield.errors import InputError
from crl_shield.messages import Odometry, Scan
from crl_shield.profile import Profile, load_profile, same_frame
from crl_shield.resources import share
from crl_shield.shield.decision import Decision, Reason
from crl_shield.shield.learning import Contact, explain, learn_contact, learn_stop
from crl_shield.shield.marks import Marks
from crl_shield.shield.motion import Motion
from crl_shield.shield.obstacles import Obstacles, well_formed
from crl_shield.shield.search import NOTHING, UNTRIED, nearest_safe
from crl_shield.shield.stops import Stop, StopWatch
from crl_shield.shield.stream import Stream
from crl_shield.shield.tables import Tables, compile_tables

LINGER = 1.0
"""Without commands, stops are repeated for this long; then the shield goes quiet, s."""
HOLD = 0.5
"""Damage or a clock jump stops the robot for this long. Damage within it is the same damage, s."""

log = logging.getLogger(__name__)
_SAFE, _decision = Reason.SAFE, tuple.__new__  # each saves a tenth of a microsecond


def load_barrier(profile: Profile, source: str | Path | EnvelopeBarrier | None) -> EnvelopeBarrier:
    """The given barrier, or else the one shipped under the robot's name, if it fits the robot."""
    if not source:
        source = share() / f"config/barriers/{profile.name}.npz"
        if not source.is_file():
            raise InputError(f"no barrier is shipped for {profile.name}: run `crl-shield learn`")
    if not isinstance(source, EnvelopeBarrier):
        source = EnvelopeBarrier.load(Path(source).expanduser())
    source.check_robot(profile.identity())
    return source


class Shield:
    """Feed it `odometry`, `scan` and `damage`. At least once per period, call `filter` with a
    new command or `tick` without one, and send what it returns.

    Args:
        robot: a built-in name, a profile's path, or a profile.
        barrier: a barrier or its path; by default the one shipped for the robot.
        learning: whether overlong stops and damage tighten the shield.
        background: leave it to another thread to call `learn`.
        damage_budget: how often the robot may be damaged before it stays stopped.
        shadow: commands go to the base as they are, whatever the decisions say.
    """

    def __init__(
        self,
        robot: str | Path | Profile,
        barrier: str | Path | EnvelopeBarrier | None = None,
        *,
        learning: bool = True,
        background: bool = False,
        damage_budget: int = 5,
        shadow: bool = False,
    ) -> None:
        self.profile = robot if isinstance(robot, Profile) else load_profile(robot)
        self.use(load_barrier(self.profile, barrier))
        self.learning, self.damage_budget = learning, damage_budget
        self._background, self._shadow = background, shadow
        self.emergency_stop = False
        self.lessons: deque[Stop | Contact] = deque()
        self.obstacles = Obstacles(self.profile)
        self.marks = Marks(self.profile, self.obstacles)
        self.reset()
        self._warm_up()

    @property
    def barrier(self) -> EnvelopeBarrier:
        return self.tables.barrier

    def use(self, barrier: EnvelopeBarrier) -> None:
        """Switch barriers in one step, so that another thread may be filtering meanwhile."""
        self.tables: Tables = compile_tables(barrier, self.profile.shield)

    def reset(self) -> None:
        """Start afresh, keeping only the barrier."""
        self.motion = Motion(self.profile.limits, self.barrier.radius, self.barrier.dead_time)
        self._watch = StopWatch(self.motion, self.profile.shield.hold, self.barrier.dead_time)
        self.damage_count = 0
        self.marks.clear()
        self._restart()

    def _restart(self) -> None:
        """Forget everything that has a time."""
        self.odometry_stream = Stream(self.profile.odometry.timeout)
        self.scan_streams = [Stream(lidar.timeout) for lidar in self.profile.lidar]
        self._now = self._damaged = self._commanded = -math.inf
        self._command: tuple[float, float] | None = None
        self._quiet_at = math.nan
        self._held_by, self._held_until = Reason.STARTING, -math.inf
        self._waiting: dict[int, tuple[float, float, Scan]] = {}
        self.motion.restart()
        self.marks.restore(self.marks.marks, self.marks.position)
        self._lose_track()

    def _lose_track(self) -> None:
        for stream in self.scan_streams:
            stream.fault = Reason.NO_SCAN
        self._watch.command = None
        self.obstacles.clear()

    def _clock(self, now: float) -> None:
        elapsed, self._now = now - self._now, now
        paused = self._held_until == math.inf
        # A leap forwards matters only to a robot that has been moving unwatched.
        if not elapsed >= 0 or (paused and elapsed) or (elapsed > HOLD and self._watch.command):
            self._restart()
            self._now, self._held_until = now, now + HOLD
            self._held_by = Reason.CLOCK_PAUSED if paused else Reason.CLOCK_JUMP

    def pause(self, now: float) -> None:
        """The caller's clock is stuck at `now`. Nothing moves until it runs and data is fresh."""
        self._clock(now)
        self._held_by, self._held_until = Reason.CLOCK_PAUSED, math.inf

    def _warm_up(self) -> None:
        """Compile now, and not in the middle of the first drive."""
        for step in (0.1, 0.01):  # all round, and with a blind sector
            scan = Scan(np.ones(63, np.float32), 0.0, step, 0.1, 9.0)
            self.obstacles.add_scan(scan, (0.0, 0.0, 0.0), self.tables)
        self.motion.measured(0.0, Odometry(0.0, 0.0, 0.0, 0.0, 0.0))
        self._search(0.0, 0.0, 0.0)
        self.barrier.copy().cover_stop(self.motion.span(), np.ones((1, 3)))
        self.reset()

    def odometry(self, now: float, odometry: Odometry) -> None:
        self._clock(now)
        odometry = Odometry(*map(float, odometry))
        if not math.isfinite(sum(odometry)):
            return
        taken = self.odometry_stream.taken(now, odometry.stamp)
        if taken is None:
            return
        motion = self.motion
        if motion.jumped(taken, odometry):
            motion.history.clear()
            self.marks.clear()
            self._lose_track()
        elif now > self.odometry_stream.expires:
            self._watch.command = None
        if self.marks.marks:
            self.marks.moved(odometry)
        self.odometry_stream.refresh(now)
        motion.measured(taken, odometry)
        while self._waiting:
            self._take_scan(*self._waiting.popitem()[1])
        self._note(self._watch.measured(taken, odometry))
        if self.lessons and not self._background:
            self.learn()

    def scan(self, now: float, scan: Scan) -> None:
        self._clock(now)
        lidar, stream = scan.lidar, self.scan_streams[scan.lidar]
        if not well_formed(scan):
            stream.fault = Reason.INVALID_SCAN
        elif not same_frame(scan.frame, self.profile.lidar[lidar].frame):
            stream.fault = Reason.WRONG_FRAME
        elif (taken := stream.taken(now, scan.stamp)) is None:
            return
        elif now <= self.odometry_stream.expires:
            self._take_scan(now, taken, scan)
        else:  # it cannot be placed until odometry arrives
            self._waiting[lidar] = now, taken, scan._replace(ranges=np.array(scan.ranges))

    def _take_scan(self, arrived: float, taken: float, scan: Scan) -> None:
        stream = self.scan_streams[scan.lidar]
        if self._now <= arrived + stream.timeout:
            stream.fault = self.obstacles.add_scan(scan, self.motion.pose(taken), self.tables)
            stream.refresh(arrived)

    def damage(self, now: float) -> None:
        """The damage signal is on."""
        self._clock(now)
        repeated, self._damaged = now < self._damaged + HOLD, now
        if repeated:  # a bumper that stays pressed must not keep the robot from backing off
            return
        self._held_by, self._held_until = Reason.DAMAGE, max(now + HOLD, self._held_until)
        self.damage_count += 1
        command, stop = self._watch.command, self._watch.so_far()
        self._watch.command = None
        if command is None or not self.learning or self._shadow or self.sensor_fault(now):
            return  # a bump at rest is not the command's fault
        self._note(stop)
        pose, tables = self.motion.pose(now), self.tables
        contact = explain(self.obstacles.hits, pose, command, tables, self.profile.shield.margin)
        if contact:
            self._note(contact)
        else:
            self.marks.add(pose, command, tables.zone)
        if not self._background:
            self.learn()

    def _note(self, lesson: Stop | Contact | None) -> None:
        if lesson and self.learning and not self._shadow:
            self.lessons.append(lesson)

    def learn(self) -> None:
        """Work through `lessons`."""
        safety = self.profile.shield
        while self.lessons:
            try:
                lesson = self.lessons[0]
                if isinstance(lesson, Contact):
                    barrier: EnvelopeBarrier | None = learn_contact(self.tables, lesson, safety)
                else:
                    barrier = learn_stop(self.tables, lesson, safety)
                if barrier:
                    self.use(barrier)
            finally:
                self.lessons.popleft()

    def filter(self, now: float, linear: float, angular: float) -> Decision:
        """Decide on a new command. A safe one comes back bit for bit."""
        self._clock(now)
        self._command, self._commanded = (linear, angular), now
        self._quiet_at = now + self.profile.shield.command_timeout + LINGER
        return self._decide(now, linear, angular)

    def tick(self, now: float) -> Decision | None:
        """Decide again without a new command. None once there is nothing left to say."""
        self._clock(now)
        if self._command and now <= self._commanded + self.profile.shield.command_timeout:
            return self._decide(now, *self._command)
        if now >= self._quiet_at:
            return None
        if math.isnan(self._quiet_at):
            self._quiet_at = now + LINGER
        return self.stop(now, Reason.COMMAND_TIMEOUT if self._command else self._held_by)

    def forget_command(self) -> None:
        """Keep the last command from coming back to life when a stop is lifted."""
        self._commanded = -math.inf

    def stop(self, now: float, reason: Reason) -> Decision:
        """Record that a stop is sent."""
        if not self._shadow:
            self.motion.sent(now, 0.0, 0.0)
            self._watch.braked(now)
        return Decision(0.0, 0.0, reason)

    def sensor_fault(self, now: float) -> Reason | None:
        if now > self.odometry_stream.expires:
            started = self.odometry_stream.started
            return Reason.STALE_ODOMETRY if started else Reason.NO_ODOMETRY
        for stream in self.scan_streams:
            if stream.fault or now > stream.expires:
                return stream.fault or Reason.STALE_SCAN
        return None

    def fault(self, now: float) -> Reason | None:
        """Why the robot may not move at all, if so."""
        if self.emergency_stop:
            return Reason.EMERGENCY_STOP
        if self.damage_count > self.damage_budget:
            return Reason.BUDGET_SPENT
        if now < self._held_until:
            return self._held_by
        return self.sensor_fault(now) or (Reason.OVERSPEED if self.motion.overspeed else None)

    def _decide(self, now: float, linear: float, angular: float) -> Decision:
        try:
            if not (math.isfinite(linear) and math.isfinite(angular)):
                return self.stop(now, Reason.INVALID_COMMAND)
            fault = self.fault(now)
            decision = self.stop(now, fault) if fault else self._search(now, linear, angular)
            if self._shadow:
                self.motion.sent(now, float(linear), float(angular))
            return decision
        except Exception:
            log.exception("the shield failed, and stops the robot")
            return self.stop(now, Reason.INTERNAL_ERROR)

    def _search(self, now: float, linear: float, angular: float) -> Decision:
        motion, obstacles, watch = self.motion, self.obstacles, self._watch
        limits, safety = self.profile.limits, self.profile.shield
        v, w, reason = float(linear), float(angular), _SAFE
        if abs(v) > limits.linear or abs(w) > limits.angular:
            v = min(max(v, -limits.linear), limits.linear)
            w = min(max(w, -limits.angular), limits.angular)
            reason = Reason.LIMITED
        x, y, yaw = motion.pose(now)
        bounds = v_low, v_high, w_low, w_high = motion.bounds()
        barrier, _, stop, ahead, travel, zone, body, _ = self.tables
        # How far a marked obstacle extends is unknown, so the robot does not steer round it.
        unsteerable = obstacles.marks if safety.steer else sys.maxsize
        v, w, margin, culprit = nearest_safe(
            obstacles.points, unsteerable, x, y, yaw, v, w,
            v_low, v_high, w_low, w_high, motion.sliding,
            barrier.speeds, barrier.turn_rates, stop, ahead, travel, zone, body, safety.margin,
        )  # fmt: skip
        if culprit != NOTHING:
            reason = Reason.UNTRIED if culprit == UNTRIED else obstacles.reason(culprit)
        if not (v or w):
            self.stop(now, reason)
        elif not self._shadow:
            motion.sent(now, v, w)
            if watch.braking(now):
                self._note(watch.so_far())
            watch.sent(now, v, w, bounds)
        return _decision(Decision, (v, w, reason, margin))
