"""Watching the robot stop: the observation that the barrier is backed up along."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crl_shield.bases.grid import Span
from crl_shield.messages import Command, Odometry, Pose, compose, relative
from crl_shield.safety import convex
from crl_shield.safety.footprint import Sweeps
from crl_shield.safety.tubes import TICK, TICKS
from crl_shield.sensing.motion import SLIP, Motion

LONGEST = TICK * TICKS
"""Whatever moves for longer after a brake command is not a stop, s."""
GENTLEST = 0.1
"""What slows down by less is being carried, m/s²."""
UNCONFIRMED = 0.5
"""If no scan comes for this long, odometry alone says that the robot rests, s."""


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

    def speeds(self, radius: float) -> np.ndarray:
        """Of a point `radius` m from the base frame, at most."""
        linear, angular, lateral = self.velocities.T
        return np.asarray(np.hypot(linear, lateral) + radius * np.abs(angular))

    def glitches(self, radius: float) -> bool:
        """Whether its poses and its velocities disagree."""
        (linear, angular, lateral), (x, y, yaw) = self.velocities.T, self.path.T
        steps = np.diff(self.times)

        def unexplained(values: np.ndarray, rates: np.ndarray) -> np.ndarray:
            return np.abs(np.diff(values) - steps * (rates[1:] + rates[:-1]) / 2)

        errors = unexplained(x + 1j * y, (linear + 1j * lateral) * np.exp(1j * yaw))
        errors += radius * unexplained(yaw, angular)
        return bool((errors > 0.01 + 0.2 * self.speeds(radius)[:-1] * steps).any())

    def forced(self, radius: float, delay: float) -> bool:
        """Whether the robot sped up, or hardly slowed from `delay` s on: pushed or carried."""
        speeds = self.speeds(radius)
        braking = self.times[(self.times >= delay) & (self.times <= self.times[-1] - 0.5)]
        before, after = (np.interp(t, self.times, speeds) for t in (braking, braking + 0.5))
        least = np.minimum(0.15 * before, 0.5 * GENTLEST)
        carried = (before - after < least) & (after > 0.1 * speeds.max())
        return bool(speeds.max() > 1.5 * self.span.speed(radius) + 0.02 or carried.any())

    def along(self, path: np.ndarray) -> "Stop":
        """The same stop on another path. What that adds to each step is added to the velocities."""

        def steps(poses: np.ndarray) -> np.ndarray:
            moved = np.diff(poses[:, :2] @ (1, 1j)) * np.exp(-1j * poses[1:, 2])
            return np.column_stack([moved.real, np.diff(poses[:, 2]), moved.imag])

        slip = (steps(path) - steps(self.path)) / np.maximum(np.diff(self.times), 1e-3)[:, None]
        return self._replace(path=path, velocities=self.velocities + np.vstack([slip[:1], slip]))


class Braking(NamedTuple):
    """A stop on the robot."""

    reported: Stop
    """By odometry."""
    stop: Stop
    """With any skid that the scans have shown."""
    began: float
    """By the shield's clock, s."""
    resolution: float
    """The longest time between two of the readings that `stop` rests on, s."""
    complete: bool
    """It was followed until the robot rested."""

    def plausible(self, radius: float, delay: float) -> bool:
        """`delay` is when braking is expected to begin. An implausible stop teaches nothing."""
        return not (self.reported.glitches(radius) or self.stop.forced(radius, delay))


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
    rested_at: float = math.inf
    """Since when odometry has shown the robot at rest."""
    samples: list[tuple[float, Odometry]] = field(default_factory=list)
    frames: list[tuple[float, Pose]] = field(default_factory=list)
    """For each view: its time, and where it put the odometry frame."""

    def sent(self, now: float, command: Command, span: Span, motion: Motion) -> None:
        """A moving command went out. `span` includes it."""
        self.command, self.span, self.started, self.braked_at = command, span, now, math.nan
        self.samples, self.rested_at = [motion.history[-1]], math.inf
        self.frames = [(motion.confirmed_at, motion.frame)]

    def braked(self, now: float) -> None:
        if math.isnan(self.braked_at):
            self.braked_at = now

    def braking(self, now: float) -> bool:
        """Whether a brake command has been out for long enough to act."""
        return self.command is not None and now - self.braked_at >= self.dead_time

    def measured(self, motion: Motion) -> Braking | None:
        """After each reading. Returns the stop when it is complete."""
        taken, _ = reading = motion.history[-1]
        if self.command is None or taken - self.started > LONGEST:
            self.command = None
            return None
        self.samples.append(reading)
        if motion.confirmed_at > self.frames[-1][0]:
            self.frames.append((motion.confirmed_at, motion.frame))
        resting = motion.resting and self.braking(taken)
        self.rested_at = min(self.rested_at, taken) if resting else math.inf
        if resting and self._confirmed(taken):
            braking, self.command = self.so_far(motion.radius), None
            return braking
        return None

    def _confirmed(self, taken: float) -> bool:
        """Locked wheels rest while the robot slides on, so a scan has to agree, if any comes."""
        viewed, frame = self.frames[-1]
        if viewed < self.rested_at or len(self.frames) < 2:
            return taken - viewed > UNCONFIRMED
        return frame == self.frames[-2][1]

    def so_far(self, radius: float) -> Braking | None:
        """None if the brake command was late, which is no fault of the robot's."""
        if self.command is None or self.braked_at - self.started > self.hold + 1e-6:
            return None
        then, first = [self.samples[0], *(s for s in self.samples if s[0] <= self.started)][-1]
        later = [(t, o) for t, o in self.samples if t > self.started]
        times = np.array([self.started, *(t for t, _ in later)])
        poses = [first.moved(self.started - then), *(o[:3] for _, o in later)]
        velocities = np.array([first[3:6], *(o[3:6] for _, o in later)])
        stop = reported = Stop(self.span, times - self.started, _from_start(poses), velocities)
        resolution = np.diff(times).max(initial=0.0)
        if self.frames[0][1] != self.frames[-1][1]:
            views = np.maximum([time for time, _ in self.frames], self.started - UNCONFIRMED)
            places = np.interp(times, views, np.arange(len(views))).tolist()
            path = _from_start([*map(self._corrected, poses, places)])
            x, y, yaw = np.abs(path - reported.path).max(axis=0)
            if math.hypot(x, y) + radius * yaw > SLIP:  # less may be the fit's own error
                stop, resolution = reported.along(path), max(resolution, np.diff(views).max())
        return Braking(reported, stop, self.started, float(resolution), self.rested_at < math.inf)

    def _corrected(self, pose: Pose, place: float) -> Pose:
        """An odometry pose by the views before and after it. `place` counts views."""
        before, after = (compose(self.frames[f(place)][1], pose) for f in (math.floor, math.ceil))
        x, y, yaw = (place % 1 * value for value in relative(before, after))
        return compose(before, (x, y, yaw))


def _from_start(poses: list[Pose]) -> np.ndarray:
    path = np.array([(0.0, 0.0, 0.0), *(relative(poses[0], pose) for pose in poses[1:])])
    path[:, 2] = np.unwrap(path[:, 2])
    return path
