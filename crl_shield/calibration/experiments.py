"""Experiments that end in a stop, on any robot that takes commands and reports odometry."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from crl_shield.bases.kinds import base_of
from crl_shield.messages import Command, Linear, Odometry, as_twist
from crl_shield.robot.profile import Profile
from crl_shield.sensing.motion import Motion
from crl_shield.shield.stops import LONGEST, Stop, StopWatch
from crl_shield.support.errors import InputError

KINDS = {"manoeuvre": 1.0, "swerve": 0.6, "pirouette": 0.3}
"""The experiments besides `steady`; and their stops, as a share of `Base.manoeuvres`."""
STEERING = 0.5
"""A car is given up to this long to settle on an arc before it is stopped, s."""


class Unmeasured(InputError):
    """Odometry has shown no whole stop. Behind a shield, that one's own account counts instead."""


class Backend(Protocol):
    """A robot with room to drive: simulated, or real."""

    @property
    def time(self) -> float:
        """In s, by the clock that stamps its readings."""

    def command(self, linear: Linear, angular: float) -> None:
        """For a holonomic base, `linear` is the pair (vx, vy). A car keeps its steering at 0."""

    def run(self, seconds: float) -> Sequence[object]:
        """Let time pass. Returns the new `Odometry`, `Scan`, `Cloud`, `Range` and `Damage`."""


class Experiments:
    """`rise` is the time that the robot takes to reach top speed, and `step` its clock's, in s.

    Random commands keep within `tops`, which are the profile's limits by default.
    """

    def __init__(
        self,
        robot: Backend,
        profile: Profile,
        radius: float,
        dead_time: float,
        rise: float,
        step: float,
        tops: Sequence[float] = (),
    ) -> None:
        self._robot, self._dead_time, self._rise = robot, dead_time, rise
        self._safety, self._base = profile.shield, base_of(profile)
        self._tops = np.array(tops or profile.limits.tops)
        self._hold = math.ceil(profile.shield.hold / step - 1e-6) * step
        self._motion = Motion(profile, radius, dead_time)
        self._watch = StopWatch(profile.shield.hold + step, dead_time)
        self._run(0.2)

    def _run(self, seconds: float) -> Stop | None:
        stop = None
        for reading in self._robot.run(seconds):
            if isinstance(reading, Odometry):
                self._motion.measure(reading.stamp, reading)
                braking = self._watch.measured(self._motion)
                stop = braking.stop if braking else stop
        return stop

    def _send(self, *wanted: float) -> Command:
        command = self._base.limited(wanted)
        self._robot.command(*as_twist(command))
        self._motion.sent(self._robot.time, *command)
        return command

    def _aside(self, rng: np.random.Generator) -> list[float]:
        """The rest of a command: for a base that strafes, any lateral speed, often a limit."""
        return [top * rng.uniform(-1.3, 1.3) for top in self._tops[2:].tolist()]

    def _grip_for(self, seconds: float) -> None:
        end = self._robot.time + seconds
        while self._robot.time < end and not self._motion.measured.sliding:
            self._run(0.015)

    def steady(self, cell: Command, rng: np.random.Generator, turning: float = 0.0) -> Stop:
        """Reach a cell of the grid, or get as near to it as the robot can without sliding. Stop.

        Given the seconds of `turning`, it speeds up in a straight line before that.
        """
        first, last = self._base.approach(cell)
        first = (first[0], 0.0, *first[2:]) if turning else first
        v, w, *u = np.abs(first) / self._tops
        self._send(*first)
        self._grip_for(
            self._dead_time + self._rise * min(max([v, *u]) + w, 1.2) + rng.uniform(0.05, 0.2)
        )
        if last != first:
            self._send(*last)
            self._grip_for(turning or STEERING * rng.random() ** (1 if last[0] == first[0] else 3))
        return self._stop(*last)

    def manoeuvre(self, rng: np.random.Generator) -> Stop:
        """A few commands of one random size, some held for a period and some for long."""
        limit = self._tops
        size = rng.uniform(0, 1, len(limit)) ** 1.5 * 1.5 * limit
        commands = rng.uniform(-size, size, (rng.integers(2, 5), len(limit))).clip(-limit, limit)
        commands[:, 0] = np.copysign(
            commands[:, 0], commands[0, 0] if rng.random() < 0.7 else commands[:, 0]
        )
        longest = self._rise
        if rng.random() < 0.25:  # a long, fast spin, in which sideways slip builds up
            spin = rng.choice((-1, 1)) * np.minimum(rng.uniform(0.6, 1.3, len(commands)), 1)
            commands[:, 1], longest = spin * limit[1], 2 * self._rise
        for command in commands[:-1].tolist():
            self._send(*command)
            self._run(self._safety.period + rng.random() ** 2 * longest)
        return self._stop(*commands[-1].tolist())

    def swerve(self, rng: np.random.Generator) -> Stop:
        """Speed up, turn hard, and stop at some moment up to when the sideways slip shows."""
        period = self._safety.period
        shares = np.minimum(rng.uniform((0.5, 0.5, 0.5), 1.4), 1) * rng.choice((-1, 1), 3)
        v, w = (shares[:2] * self._tops[:2]).tolist()
        self._send(v, w * shares[2] * rng.random() ** 3 / 2, *self._aside(rng))
        self._run(self._dead_time + self._rise * rng.uniform(0.7, 1.5))
        command = self._send(v, w, *self._aside(rng))
        for _ in range(rng.integers(1, 4 + round(self._rise / period))):
            self._run(period)
            if self._motion.measured.sliding:
                break
        return self._stop(*command)

    def pirouette(self, rng: np.random.Generator) -> Stop:
        """Go from an arc into a spin on the spot, and stop while the body still drifts."""
        period = self._safety.period
        top_v, top_w = (rng.choice((-1, 1), 2) * self._tops[:2]).tolist()
        self._send(top_v * rng.uniform(0.1, 0.7), top_w * rng.random(), *self._aside(rng))
        self._run(self._dead_time + self._rise * rng.uniform(0.5, 1.5))
        v, w = top_v * 0.3 * rng.uniform(-1, 1) ** 3, top_w * min(rng.uniform(0.3, 1.2), 1)
        command = self._send(v, w, *(u * rng.random() ** 3 for u in self._aside(rng)))
        self._run(period + 1.5 * self._rise * rng.random())
        end = self._robot.time + self._rise
        while self._motion.measured.sliding and self._robot.time < end:
            self._run(0.02)
        return self._stop(*command)

    def _stop(self, *wanted: float) -> Stop:
        """Follow a command for one more period, then brake until the robot rests."""
        command = self._send(*wanted)
        self._watch.sent(self._robot.time, command, self._motion.span(), self._motion)
        self._run(self._hold)
        self._send(*self._base.brake)
        self._watch.braked(self._robot.time)
        while self._watch.command:
            if stop := self._run(0.02):
                return stop
        raise Unmeasured(f"the robot does not come to rest within {LONGEST} s of braking")
