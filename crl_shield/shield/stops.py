"""Watching the robot stop: the observation that the barrier is backed up along."""

import math
from typing import NamedTuple

import numpy as np

from crl_shield.barrier.envelope import Span
from crl_shield.messages import Odometry, relative
from crl_shield.shield.motion import Bounds, Motion

LONGEST = 5.0
"""Whatever moves for longer after a brake command is not a stop, s."""


class Stop(NamedTuple):
    span: Span
    """Of the last command before braking."""
    times: np.ndarray
    """Since that command, s."""
    path: np.ndarray
    """(n, 3) poses, relative to the pose at that command."""
    velocities: np.ndarray
    """(n, 3): linear, angular and lateral."""

    def plausible(self, radius: float, delay: float) -> bool:
        """False for odometry glitches and for being pushed or carried, which teach nothing.

        `delay` is when braking is expected to begin.
        """
        (linear, angular, lateral), (x, y, yaw) = self.velocities.T, self.path.T
        speeds, steps = np.hypot(linear, lateral) + radius * np.abs(angular), np.diff(self.times)

        def unexplained(values: np.ndarray, rates: np.ndarray) -> np.ndarray:
            return np.abs(np.diff(values) - steps * (rates[1:] + rates[:-1]) / 2)

        glitches = unexplained(x + 1j * y, (linear + 1j * lateral) * np.exp(1j * yaw))
        glitches += radius * unexplained(np.unwrap(yaw), angular)
        braking = self.times[(self.times >= delay) & (self.times <= self.times[-1] - 0.5)]
        before, after = (np.interp(t, self.times, speeds) for t in (braking, braking + 0.5))
        return bool(
            (glitches <= 0.01 + 0.2 * speeds[:-1] * steps).all()
            and speeds.max() <= 1.5 * self.span.speed(radius) + 0.02
            and (after <= 0.85 * before).all()
        )


class StopWatch:
    """Follows the robot from each moving command until the next one, or until it rests."""

    def __init__(self, motion: Motion, hold: float, dead_time: float) -> None:
        self._motion, self._hold, self._dead_time = motion, hold, dead_time
        self.command: tuple[float, float] | None = None
        """The last moving command, while the robot may still be following it."""
        self._start = self._braked = math.nan
        self._samples: list[tuple[float, Odometry]] = []
        self._bounds, self._sliding = (0.0, 0.0, 0.0, 0.0), False

    def sent(self, now: float, linear: float, angular: float, bounds: Bounds) -> None:
        """A moving command went out, with the motion state's `bounds` as they were before it."""
        self.command = linear, angular
        self._start, self._braked = now, math.nan
        self._bounds, self._sliding = bounds, self._motion.sliding
        self._samples = [self._motion.history[-1]]

    def braked(self, now: float) -> None:
        if math.isnan(self._braked):
            self._braked = now

    def braking(self, now: float) -> bool:
        """Whether a brake command has been out for long enough to act."""
        return self.command is not None and now - self._braked >= self._dead_time

    def measured(self, taken: float, odometry: Odometry) -> Stop | None:
        """Returns the stop when it is complete."""
        if self.command is None:
            return None
        if taken - self._start > LONGEST:
            self.command = None
            return None
        self._samples.append((taken, odometry))
        if self._motion.resting and self.braking(taken):
            stop, self.command = self.so_far(), None
            return stop
        return None

    def so_far(self) -> Stop | None:
        """None if the brake command was late, which is no fault of the robot's."""
        if self.command is None or self._braked - self._start > self._hold + 1e-6:
            return None
        then, first = self._samples[0]
        origin = first.moved(self._start - then)
        later = [(t, o) for t, o in self._samples if t > self._start]
        readings = [first, *(o for _, o in later)]
        (v_low, v_high, w_low, w_high), (v, w) = self._bounds, self.command
        return Stop(
            Span(min(v_low, v), max(v_high, v), min(w_low, w), max(w_high, w), self._sliding),
            np.array([self._start, *(t for t, _ in later)]) - self._start,
            np.array([(0.0, 0.0, 0.0), *(relative(origin, o[:3]) for _, o in later)]),
            np.array([reading[3:6] for reading in readings]),
        )
