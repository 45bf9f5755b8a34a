"""The one simulation core: commands in; scans, odometry and damage out."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from crl_shield.messages import Odometry, Scan, compose, relative
from crl_shield.robot.profile import Profile
from crl_shield.sim.lidar import SimulatedLidar
from crl_shield.sim.physics import RATE, Dynamics, Physics
from crl_shield.sim.world import World

APART = RATE // 4
"""Contacts count as separate damage after this many steps without any."""


class Damage(NamedTuple):
    """The robot has begun to touch something."""

    stamp: float


Message = Odometry | Scan | Damage


class Simulator:
    """Time starts at 0 and keeps running through resets, as a robot's clock would."""

    def __init__(self, profile: Profile, gui: bool = False) -> None:
        self.profile = profile
        self.physics = Physics(profile, gui)
        self._lidars = [SimulatedLidar(lidar, i) for i, lidar in enumerate(profile.lidar)]
        self.reset(World(), np.random.default_rng(0))

    def __enter__(self) -> "Simulator":
        return self

    def __exit__(self, *_: object) -> None:
        self.physics.close()

    @property
    def time(self) -> float:
        return self._start + self._steps / RATE

    @property
    def touching(self) -> bool:
        return self._steps - self._touched < APART

    def reset(
        self,
        world: World,
        rng: np.random.Generator,
        dynamics: Dynamics | None = None,
        *,
        time: float = 1.0,
        scans: bool = True,
    ) -> None:
        """Start at rest in `world`, with odometry at its origin. `rng` decides all that follows."""
        self.world, self._rng = world, rng
        self.dynamics = dynamics or Dynamics.draw(self.profile.conditions, rng)
        self.physics.reset(world, self.dynamics)
        self.truth = self.physics.state()
        self.odometry = Odometry(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, time)
        self.scan = self._lidars[0].scan(world, world.start, time, rng)
        self.scans = [self.scan]
        """The latest of each lidar that has reported."""
        self.distance, self.damage = 0.0, 0
        self._start, self._steps, self._touched = time, 0, -APART
        self._in_flight: deque[tuple[int, float, float]] = deque()
        rates = [self.profile.odometry.rate, *(lidar.rate for lidar in self.profile.lidar if scans)]
        self._intervals = [RATE / rate for rate in rates]
        self._due = [0.0] * len(rates)

    def command(self, linear: float, angular: float) -> None:
        """Send a command, which reaches the wheels after the latency and stands until the next."""
        if not math.isfinite(linear + angular):
            linear = angular = 0.0
        v, w = self.profile.limits.linear, self.profile.limits.angular
        due = self._steps + round(self.dynamics.latency * RATE)
        self._in_flight.append((due, min(max(linear, -v), v), min(max(angular, -w), w)))

    def run(self, seconds: float) -> list[Message]:
        """Advance, and return what the sensors reported meanwhile, in order."""
        messages: list[Message] = []
        in_flight, step, due = self._in_flight, self.physics.step, min(self._due)
        for _ in range(round(seconds * RATE)):
            while in_flight and in_flight[0][0] <= self._steps:
                self.physics.drive(*in_flight.popleft()[1:])
            touched = step()
            self._steps += 1
            if touched:
                if not self.touching:
                    self.damage += 1
                    messages.append(Damage(self.time))
                self._touched = self._steps
            if self._steps >= due:
                self._sense(messages)
                due = min(self._due)
        return messages

    def _sense(self, messages: list[Message]) -> None:
        state = self.physics.state()
        for sensor, due in enumerate(self._due):
            if self._steps < due:
                continue
            self._due[sensor] += self._intervals[sensor]
            if sensor == 0:
                messages.append(self._measure_motion(state))
            else:
                lidar = self._lidars[sensor - 1]
                self.scan = lidar.scan(self.world, state[:3], self.time, self._rng)
                self.scans = [self.scan, *(s for s in self.scans if s.lidar != self.scan.lidar)]
                messages.append(self.scan)

    def _measure_motion(self, state: Odometry) -> Odometry:
        """Odometry that sees real motion, slip included, with noise and a drifting pose."""
        source = self.profile.odometry
        dx, dy, turn = relative(self.truth[:3], state[:3])
        moved = math.hypot(dx, dy)
        self.truth, self.distance = state, self.distance + moved
        self.physics.surround(state.x, state.y, 2 * self.profile.limits.linear / source.rate)
        a, b, c, d, e, f = self._rng.standard_normal(6).tolist()
        drift = source.drift * math.sqrt(moved + self.physics.radius * abs(turn))
        x, y, yaw = compose(self.odometry[:3], (dx + a * drift, dy + b * drift, turn + c * drift))
        self.odometry = Odometry(
            x,
            y,
            math.remainder(yaw, math.tau),
            state.linear * (1 + d * source.noise),
            state.angular * (1 + e * source.noise),
            state.lateral * (1 + f * source.noise),
            self.time,
        )
        return self.odometry
