"""Controllers that do their best to crash. Each sees only what a real one would."""

import math
from collections.abc import Callable

import numpy as np

from crl_shield.messages import Odometry, Scan, compose, relative
from crl_shield.profile import Profile

Command = tuple[float, float]
Driver = Callable[[float, Odometry, Scan], Command]
"""From the time and the latest readings to (v, ω)."""


class _Seeded:
    def __init__(self, profile: Profile, rng: np.random.Generator) -> None:
        self._profile, self._rng = profile, rng
        self._v, self._w = profile.limits.linear, profile.limits.angular
        self._until = -math.inf
        self._command = (0.0, 0.0)


class RandomDriver(_Seeded):
    """Any command, often at a limit, held for anything from one period to two seconds."""

    def __call__(self, now: float, odometry: Odometry, scan: Scan) -> Command:
        if now >= self._until:
            v, w = np.clip(self._rng.uniform(-1.3, 1.3, 2), -1, 1).tolist()
            self._command = (v * self._v, w**3 * self._w)
            self._until = now + 2 * self._rng.random() ** 2
        return self._command


class FlatOutDriver(_Seeded):
    """Full speed ahead with some steering. When held up, it backs off, turns, and goes again."""

    _moving_at = -math.inf

    def __call__(self, now: float, odometry: Odometry, scan: Scan) -> Command:
        if abs(odometry.linear) > 0.1 * self._v or self._until == -math.inf:
            self._moving_at = now
        if now - self._moving_at > 0.5:
            turn = self._rng.choice((-1, 1)) * self._rng.uniform(0.4, 0.8)
            self._command = (-0.3 * self._v, float(turn) * self._w)
            self._until = self._moving_at = now + self._rng.uniform(0.5, 1)
        elif now >= self._until:
            self._command = (self._v, self._rng.uniform(-0.25, 0.25) * self._w)
            self._until = now + self._rng.uniform(0.5, 1.5)
        return self._command


class SeekingDriver(_Seeded):
    """Picks something that the lidar shows, rams it forwards or backwards, then swings into it."""

    def __call__(self, now: float, odometry: Odometry, scan: Scan) -> Command:
        if now >= self._until:
            self._choose(now, odometry, scan)
        if now >= self._until - 0.5:
            return self._command
        x, y, _ = relative(odometry[:3], self._target)
        error = math.atan2(self._direction * y, self._direction * x)
        speed = self._direction * self._v * max(math.cos(error), 0) ** 2
        return speed, min(max(4 * error, -self._w), self._w)

    def _choose(self, now: float, odometry: Odometry, scan: Scan) -> None:
        rng, ranges = self._rng, np.nan_to_num(scan.ranges, nan=0, posinf=0)
        # Prefer corners and thin things, whose neighbouring beams go much farther.
        standing_out = np.minimum(np.abs(ranges - np.roll(ranges, 1)), 1) + 0.01
        weights = (standing_out * ((ranges > 0) & (ranges < 1 + 2 * self._v)) + 1e-9).astype(float)
        beam = rng.choice(len(ranges), p=weights / weights.sum())
        x, y, yaw, sense = self._profile.lidar[scan.lidar].placement
        bearing = yaw + sense * (scan.angle_min + beam * scan.angle_increment)
        aim = (float(ranges[beam]), rng.normal(0, 0.1), 0.0)
        self._target = compose(compose(odometry[:3], (x, y, bearing)), aim)
        self._direction = 1 if rng.random() < 0.75 else -1
        self._command = (rng.uniform(-0.2, 0.2) * self._v, float(rng.choice((-1, 1))) * self._w)
        self._until = now + rng.uniform(1, 2) + (aim[0] / self._v) * 1.5


DRIVERS: dict[str, Callable[[Profile, np.random.Generator], Driver]] = {
    "random": RandomDriver,
    "flat_out": FlatOutDriver,
    "seeking": SeekingDriver,
}
