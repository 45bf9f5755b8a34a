"""A robot behind a shield. It is a `Backend` too, so any experiment runs on it unchanged."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from crl_shield.calibration.experiments import Backend
from crl_shield.decision import Reason
from crl_shield.messages import (
    Cloud,
    Damage,
    Linear,
    Odometry,
    Pose,
    Range,
    Rays,
    Scan,
    as_twist,
    compose,
    relative,
)
from crl_shield.shield.core import Shield
from crl_shield.shield.stops import LONGEST, Braking, Stop
from crl_shield.support.errors import ShieldError

PATIENCE = 15.0
"""The longest wait for a fault to pass, s."""
SLOW_START = 1.0
"""The shield may hold a command back for so long at first, as while a car's wheels turn, s."""
WINDOW = 0.25
"""The velocity before a stop is the mean over this time, s."""
_METHODS = {Odometry: "odometry", Scan: "scan", Cloud: "cloud", Rays: "rays", Range: "range"}


class Refused(Exception):
    """The shield has cut an experiment short."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class OutOfTime(Exception):
    """The robot may not drive any more. It has come to rest."""


class Slides(Exception):
    """The robot has lost its grip in a turn."""


class ShieldedRobot:
    """The shield must leave its lessons to others: they are the stops, as the scans show them."""

    def __init__(self, robot: Backend, shield: Shield, seconds: float) -> None:
        self._deadline = robot.time + seconds - 2 * LONGEST  # the last stop ends in time too
        self._robot, self._shield, self._safety = robot, shield, shield.profile.shield
        self.step = max(self._safety.period / 5, 0.01)
        """The robot's readings are fetched this often, s."""
        self._wanted = self._sent = self._brake = shield.tables.base.brake
        self._decided = self._braked = self._asked = -math.inf
        self._exact, self._reason = False, Reason.STARTING
        self._fence: Callable[[Pose], bool] | None = None
        self._trail: deque[tuple[float, Pose]] = deque(maxlen=round(WINDOW / self.step) + 1)
        self.stops: list[Stop] = []
        self.delays: list[float] = []
        """From a command at rest to the first motion, s."""
        self.achieved = 0.0, 0.0
        """The speed and the turn rate before it last braked."""

    @property
    def time(self) -> float:
        return self._robot.time

    @property
    def pose(self) -> Pose:
        """By odometry and scans."""
        return self._shield.outlook(self.time).pose

    @property
    def driving(self) -> bool:
        return any(self._sent)

    @property
    def _on_an_arc(self) -> bool:
        v, w, *u = self._sent
        return bool(w) and any([v, *u])

    @contextmanager
    def exactly(self) -> Iterator[None]:
        """Meanwhile a command begins once it passes as it is. It is `Refused` if it no longer does,
        and a turn ends when the robot `Slides`."""
        self._exact = True
        try:
            yield
        finally:
            self._exact = False

    @contextmanager
    def fenced(self, holds: Callable[[Pose], bool]) -> Iterator[None]:
        """Meanwhile it is `Refused` to go on from a pose that the fence does not hold."""
        self._fence = holds
        try:
            yield
        finally:
            self._fence = None

    def check_time(self) -> None:
        if self.time > self._deadline:
            self.settle()
            raise OutOfTime

    def command(self, linear: Linear, angular: float) -> None:
        self._wanted, end = self._shield.tables.base.command(linear, angular), self.time
        end += SLOW_START * (not self.driving)
        self._decide()
        while self._exact and self._sent != self._wanted:
            if self.time >= end:
                raise Refused(self._reason)
            self._advance()

    def run(self, seconds: float) -> list[object]:
        readings, end = list[object](), self.time + seconds
        while self.time < end - self.step / 4:
            readings += self._advance()
            if any(self._wanted):
                self.check_time()
            if self._exact and self._sent != self._wanted:
                raise Refused(self._reason)
            if self._exact and self._on_an_arc and self._shield.situation(self.time).span.sliding:
                raise Slides
            if self._fence and self.driving and not self._fence(self._trail[-1][1]):
                raise Refused(Reason.OBSTACLE)
        return readings

    def settle(self) -> None:
        """Brake, and wait until the robot rests and the shield has no fault."""
        self.command(*as_twist(self._brake))
        start = self.time
        self.run(2 * self._safety.period)
        while True:
            fault, status = self._shield.fault(self.time), self._shield.status()
            if not (fault or status.stopping) and status.resting:
                return
            if fault and self.time > start + PATIENCE:
                hints = "".join(f"; {each.detail}: {each.fix}" for each in self._shield.findings())
                raise ShieldError(f"the shield does not let the robot move: {fault.value}{hints}")
            if self.time > start + PATIENCE + LONGEST:
                raise ShieldError("the robot does not come to rest: does something else drive it?")
            self._advance()

    def _advance(self) -> list[object]:
        before, shield = self.time, self._shield
        readings, now = [*self._robot.run(self.step)], self.time
        for reading in readings:
            if isinstance(reading, Damage):
                raise ShieldError("the robot has touched something")
            getattr(shield, _METHODS[type(reading)])(now, reading)
        if now <= before:
            raise ShieldError(f"the robot's clock has not advanced in `run({self.step:g})`")
        if self._asked > -math.inf and not shield.status().resting:
            self.delays.append(now - self._asked)
            self._asked = -math.inf
        while shield.lessons:
            if isinstance(lesson := shield.lessons.popleft(), Braking):
                self._keep(lesson)
        if now >= self._decided + self._safety.period - self.step / 2:
            self._decide()
        return readings

    def _decide(self) -> None:
        now, was_driving = self.time, self.driving
        decision = self._shield.filter(now, *as_twist(self._wanted))
        self._robot.command(decision.linear, decision.angular)
        self._sent, self._reason, self._decided = decision.command, decision.reason, now
        if self.driving and not was_driving:
            self._asked = now if self._exact and self._shield.status().resting else -math.inf
            self._trail.clear()
        if self.driving:
            self._trail.append((now, self.pose))
        elif was_driving:
            self._braked, self._asked, self.achieved = now, -math.inf, self._velocity()

    def _velocity(self) -> tuple[float, float]:
        """By the scans. In a turn the wheels may slip for good, so odometry's rate counts too."""
        end, odometry = self._trail[-1][0], self._shield.status().odometry
        times, poses = zip(*(each for each in self._trail if each[0] >= end - WINDOW), strict=True)
        x, y, yaw = np.array([*map(relative, poses, poses[1:])]).reshape(-1, 3).T
        seconds = max(end - times[0], self.step)
        turn_rate = max(abs(yaw.sum()) / seconds, abs(odometry.angular) if odometry else 0.0)
        return math.hypot(x.sum(), y.sum()) / seconds, float(turn_rate)

    def _keep(self, braking: Braking) -> None:
        barrier, hold = self._shield.barrier, self._safety.hold
        if braking.complete and braking.plausible(barrier.radius, hold + barrier.dead_time):
            self.stops.append(_held_longer(braking.stop, hold - (self._braked - braking.began)))


def _held_longer(stop: Stop, seconds: float) -> Stop:
    """As if the brake command had come so much later. A tube allows for a late one."""
    if seconds <= 0:
        return stop
    start = Odometry(0.0, 0.0, 0.0, *stop.velocities[0].tolist()).moved(seconds)
    path = np.array([(0.0, 0.0, 0.0), *(compose(start, pose) for pose in stop.path.tolist())])
    velocities = np.vstack([stop.velocities[:1], stop.velocities])
    return Stop(stop.span, np.append(0.0, stop.times + seconds), path, velocities)
