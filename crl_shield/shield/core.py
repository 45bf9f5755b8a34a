"""The shield: readings and commands in, decisions out. `now` is the caller's clock, in seconds."""

import logging
import math
from collections import deque
from pathlib import Path

import numpy as np

from crl_shield.barrier.envelope import EnvelopeBarrier, Span
from crl_shield.messages import Odometry, Scan
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.shield.decision import Decision, Reason
from crl_shield.shield.inputs import Inputs
from crl_shield.shield.learning import Contact, explain, learn_contact, learn_stop
from crl_shield.shield.motion import Bounds
from crl_shield.shield.search import NOTHING, UNTRIED, nearest_safe
from crl_shield.shield.stops import Stop
from crl_shield.shield.tables import compile_tables
from crl_shield.support.errors import InputError
from crl_shield.support.resources import share

LINGER = 1.0
"""Without commands, stops are repeated for this long; then the shield goes quiet, s."""
HOLD = 0.5
"""Damage or a clock jump stops the robot for this long. Damage within it is the same damage, s."""

log = logging.getLogger(__name__)
_SAFE, _decision = Reason.SAFE, tuple.__new__  # each saves a tenth of a microsecond


def find_barrier(profile: Profile, given: str | Path | None) -> Path:
    """The given file, else the one beside the profile, else the shipped one."""
    if given:
        return Path(given).expanduser()
    for path in profile.own_barrier, share() / "config/barriers" / profile.own_barrier.name:
        if path.is_file():
            return path
    raise InputError(f"{profile.own_barrier} does not exist: run `crl-shield learn`")


def load_barrier(profile: Profile, source: str | Path | EnvelopeBarrier | None) -> EnvelopeBarrier:
    """The given barrier, or the one that `find_barrier` finds, if it fits the robot."""
    if not isinstance(source, EnvelopeBarrier):
        source = EnvelopeBarrier.load(find_barrier(profile, source))
    source.check_robot(profile.identity())
    return source


class Shield:
    """Feed it `odometry`, `scan` and `damage`. At least once per period, call `filter` with a
    new command or `tick` without one, and send what it returns.

    Args:
        robot: a built-in name, a profile's path, or a profile.
        barrier: a barrier or its path; by default the one beside the profile, or shipped.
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
        self._learned = self.tables = compile_tables(
            load_barrier(self.profile, barrier), self.profile.shield
        )
        self.learning, self.damage_budget = learning, damage_budget
        self._background, self._shadow = background, shadow
        self.emergency_stop = False
        self.lessons: deque[Stop | Contact] = deque()
        self.reset()
        self._warm_up()

    @property
    def barrier(self) -> EnvelopeBarrier:
        return self._learned.barrier

    def use(self, barrier: EnvelopeBarrier) -> None:
        """Switch barriers. In the background, the next call takes it up, and none does midway."""
        self._learned = compile_tables(barrier, self.profile.shield)
        if not self._background:
            self.tables = self._learned

    def reset(self) -> None:
        """Start afresh, keeping only the barrier."""
        self.inputs = Inputs(self.profile, self.barrier.radius, self.barrier.dead_time)
        self.damage_count = 0
        self._start(-math.inf, Reason.STARTING)

    def _start(self, now: float, reason: Reason) -> None:
        self._now, self._held_until, self._held_by = now, now + HOLD, reason
        self._damaged = self._commanded = -math.inf
        self._command: tuple[float, float] | None = None
        self._quiet_at = math.nan

    def _warm_up(self) -> None:
        """Compile now, and not in the middle of the first drive."""
        self.odometry(0.0, Odometry(0.0, 0.0, 0.0, 0.0, 0.0))
        self.scan(0.0, Scan(np.ones(100), 0.0, 0.01, 0.1, 9.0))
        self._search(0.0, 0.0, 0.0)
        self.barrier.copy().cover_stop(self.inputs.motion.span(), np.ones((1, 3)))
        self.reset()

    def _clock(self, now: float) -> None:
        elapsed, self._now, self.tables = now - self._now, now, self._learned
        paused = self._held_until == math.inf
        # A leap forwards matters only to a robot that has been moving unwatched.
        leapt = elapsed > HOLD and self.inputs.watch.command
        if not elapsed >= 0 or leapt or (paused and elapsed):
            self.inputs.forget_times()
            self._start(now, Reason.CLOCK_PAUSED if paused else Reason.CLOCK_JUMP)

    def pause(self, now: float) -> None:
        """The caller's clock is stuck at `now`. Nothing moves until it runs and data is fresh."""
        self._clock(now)
        self._held_by, self._held_until = Reason.CLOCK_PAUSED, math.inf

    def odometry(self, now: float, odometry: Odometry) -> None:
        self._clock(now)
        self._note(self.inputs.odometry(now, odometry, self.tables))
        if not self._background:
            self.learn()

    def scan(self, now: float, scan: Scan) -> None:
        self._clock(now)
        self.inputs.scan(now, scan, self.tables)

    def damage(self, now: float) -> None:
        """The damage signal is on."""
        self._clock(now)
        repeated, self._damaged = now < self._damaged + HOLD, now
        if repeated:  # a bumper that stays pressed must not keep the robot from backing off
            return
        self._held_by, self._held_until = Reason.DAMAGE, max(now + HOLD, self._held_until)
        self.damage_count += 1
        command, stop = self.inputs.watch.command, self.inputs.watch.so_far()
        self.inputs.watch.command = None
        if command is None or not self.learning or self._shadow or self.inputs.fault(now):
            return  # a bump at rest is not the command's fault
        self._note(stop)
        pose, tables = self.inputs.motion.pose(now), self.tables
        contact = explain(
            self.inputs.obstacles.hits, pose, command, tables, self.profile.shield.margin
        )
        if contact:
            self._note(contact)
        else:
            self.inputs.marks.add(pose, command, tables.zone)
        if not self._background:
            self.learn()

    def _note(self, lesson: Stop | Contact | None) -> None:
        if lesson and self.learning and not self._shadow:
            self.lessons.append(lesson)

    def learn(self) -> None:
        """Work through `lessons`."""
        while self.lessons:
            lesson = self.lessons.popleft()
            if isinstance(lesson, Contact):
                self.use(learn_contact(self._learned, lesson, self.profile.shield))
            elif barrier := learn_stop(self._learned, lesson, self.profile.shield):
                self.use(barrier)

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
            self.sent(now, 0.0, 0.0)
        return Decision(0.0, 0.0, reason)

    def sent(self, now: float, v: float, w: float, bounds: Bounds | None = None) -> None:
        """Record what goes to the base. `filter` does, but a log's commands bypass it."""
        motion, watch = self.inputs.motion, self.inputs.watch
        if v or w:
            if watch.braking(now):
                self._note(watch.so_far())
            watch.sent(now, v, w, bounds or motion.bounds())
        else:
            watch.braked(now)
        motion.sent(now, v, w)

    def envelope(self, command: tuple[float, ...] = ()) -> np.ndarray:
        """For display: the support of what a stop needs, margin included; or after a command."""
        v_low, v_high, w_low, w_high, sliding = self.inputs.motion.span()
        v, w = command or (v_low, w_low)
        span = Span(min(v_low, v), max(v_high, v), min(w_low, w), max(w_high, w), sliding)
        stop = self.tables.envelopes[self.barrier.rows(span)].max(axis=0)
        return np.asarray(stop + self.profile.shield.margin)

    def fault(self, now: float) -> Reason | None:
        """Why the robot may not move at all, if so."""
        if self.emergency_stop:
            return Reason.EMERGENCY_STOP
        if self.damage_count > self.damage_budget:
            return Reason.BUDGET_SPENT
        if now < self._held_until:
            return self._held_by
        return self.inputs.fault(now)

    def _decide(self, now: float, linear: float, angular: float) -> Decision:
        try:
            if not (math.isfinite(linear) and math.isfinite(angular)):
                return self.stop(now, Reason.INVALID_COMMAND)
            fault = self.fault(now)
            decision = self.stop(now, fault) if fault else self._search(now, linear, angular)
            if self._shadow:
                self.inputs.motion.sent(now, float(linear), float(angular))
            return decision
        except Exception:
            log.exception("the shield failed, and stops the robot")
            return self.stop(now, Reason.INTERNAL_ERROR)

    def _search(self, now: float, linear: float, angular: float) -> Decision:
        motion, obstacles = self.inputs.motion, self.inputs.obstacles
        limits, safety = self.profile.limits, self.profile.shield
        v, w, reason = float(linear), float(angular), _SAFE
        if abs(v) > limits.linear or abs(w) > limits.angular:
            v = min(max(v, -limits.linear), limits.linear)
            w = min(max(w, -limits.angular), limits.angular)
            reason = Reason.LIMITED
        x, y, yaw = motion.pose(now)
        bounds = v_low, v_high, w_low, w_high = motion.bounds()
        barrier, _, stop, ahead, travel, zone, body, _ = self.tables
        v, w, margin, culprit = nearest_safe(
            obstacles.points, obstacles.marks, safety.steer, x, y, yaw, v, w,
            v_low, v_high, w_low, w_high, motion.sliding,
            barrier.speeds, barrier.turn_rates, stop, ahead, travel, zone, body, safety.margin,
        )  # fmt: skip
        if culprit != NOTHING:
            reason = Reason.UNTRIED if culprit == UNTRIED else obstacles.reason(culprit)
        if not self._shadow:
            self.sent(now, v, w, bounds)
        return _decision(Decision, (v, w, reason, margin))
