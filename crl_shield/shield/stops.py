"""Watching the robot stop: the observation that the barrier is backed up along."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crl_shield.bases.differential import Span
from crl_shield.messages import Command, Odometry, relative
from crl_shield.safety import convex
from crl_shield.safety.footprint import Sweeps
from crl_shield.safety.tubes import TICK, TICKS
from crl_shield.sensing.motion import Motion

LONGEST = TICK * TICKS
"""Whatever moves for longer after a brake command is not a stop, s."""


class Stop(NamedTuple):
    span: Span
    """Of the last command before braking."""
    times: np.ndarray
    """Since that command, s."""
    path: np.ndarray
    """(n, 3) poses, relative to the pose at that command. The heading does not wrap round."""
    velocities: np.ndarray
    """(n, 3): linear, angular and lateral."""

    def overrun(self, sweeps: Sweeps, rows: np.ndarray) -> np.ndarray:
        """Per direction, how far the footprint went beyond what these rows allow for, m."""
        swept = [
            convex.turned(np.tile(part, (len(self.path), 1)), self.path[:, 2])
            for part in sweeps.parts
        ]
        reached = (np.array(swept) + self.path[:, :2] @ convex.NORMALS.T).max(axis=1)
        return np.asarray((reached - sweeps.regions[:, rows].max(axis=1)).max(axis=0))

    def plausible(self, radius: float, delay: float) -> bool:
        """False for odometry glitches and for being pushed or carried, which teach nothing.

        `delay` is when braking is expected to begin.
        """
        (linear, angular, lateral), (x, y, yaw) = self.velocities.T, self.path.T
        speeds, steps = np.hypot(linear, lateral) + radius * np.abs(angular), np.diff(self.times)

        def unexplained(values: np.ndarray, rates: np.ndarray) -> np.ndarray:
            return np.abs(np.diff(values) - steps * (rates[1:] + rates[:-1]) / 2)

        glitches = unexplained(x + 1j * y, (linear + 1j * lateral) * np.exp(1j * yaw))
        glitches += radius * unexplained(yaw, angular)
        braking = self.times[(self.times >= delay) & (self.times <= self.times[-1] - 0.5)]
        before, after = (np.interp(t, self.times, speeds) for t in (braking, braking + 0.5))
        return bool(
            (glitches <= 0.01 + 0.2 * speeds[:-1] * steps).all()
            and speeds.max() <= 1.5 * self.span.speed(radius) + 0.02
            and (after <= 0.85 * before).all()
        )


@dataclass
class StopWatch:
    """Follows the robot from each moving command until the next one, or until it rests."""

    hold: float
    """A brake command that comes later than this after the last moving one spoils the stop, s."""
    dead_time: float
    command: Command | None = None
    """The last moving command, while the robot may still be following it."""
    span: Span = Span(0.0, 0.0, 0.0, 0.0)
    started: float = math.nan
    braked_at: float = math.nan
    samples: list[tuple[float, Odometry]] = field(default_factory=list)

    def sent(self, now: float, command: Command, span: Span, motion: Motion) -> None:
        """A moving command went out. `span` includes it."""
        self.command, self.span, self.started, self.braked_at = command, span, now, math.nan
        self.samples = [motion.history[-1]]

    def braked(self, now: float) -> None:
        if math.isnan(self.braked_at):
            self.braked_at = now

    def braking(self, now: float) -> bool:
        """Whether a brake command has been out for long enough to act."""
        return self.command is not None and now - self.braked_at >= self.dead_time

    def measured(self, motion: Motion) -> Stop | None:
        """After each reading. Returns the stop when it is complete."""
        taken, _ = reading = motion.history[-1]
        if self.command is None or taken - self.started > LONGEST:
            self.command = None
            return None
        self.samples.append(reading)
        if motion.resting and self.braking(taken):
            stop, self.command = self.so_far(), None
            return stop
        return None

    def so_far(self) -> Stop | None:
        """None if the brake command was late, which is no fault of the robot's."""
        if self.command is None or self.braked_at - self.started > self.hold + 1e-6:
            return None
        then, first = [self.samples[0], *(s for s in self.samples if s[0] <= self.started)][-1]
        origin = first.moved(self.started - then)
        later = [(t, o) for t, o in self.samples if t > self.started]
        path = np.array([(0.0, 0.0, 0.0), *(relative(origin, o[:3]) for _, o in later)])
        path[:, 2] = np.unwrap(path[:, 2])
        return Stop(
            self.span,
            np.array([self.started, *(t for t, _ in later)]) - self.started,
            path,
            np.array([first[3:6], *(o[3:6] for _, o in later)]),
        )
