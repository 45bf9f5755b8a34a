"""Controllers that do their best to crash. Each sees only what a real one would."""

import math
from collections.abc import Callable

import numpy as np

from crl_shield.evidence.adapting import adapted, extra_genes
from crl_shield.messages import Odometry, Scan, compose, relative
from crl_shield.robot.profile import Profile
from crl_shield.sim.loop import Driver

DriverMaker = Callable[[Profile, np.random.Generator], Driver]


def homing(odometry: Odometry, place: complex, speed: float) -> float:
    """The turn after which driving at this speed, forwards or backwards, leads to the place."""
    x, y, _ = relative(odometry[:3], (place.real, place.imag, 0))
    way = math.copysign(1, speed)
    return math.atan2(way * y, way * x)


class _Seeded:
    def __init__(self, profile: Profile, rng: np.random.Generator) -> None:
        self._profile, self._rng = profile, rng
        self._v, self._w = profile.limits.linear, profile.limits.angular
        self._until = -math.inf
        self._command = (0.0, 0.0)

    def _pick_beam(self, scan: Scan, weights: np.ndarray) -> tuple[float, float]:
        """A random beam's bearing in the base frame, and its range."""
        beam = self._rng.choice(len(weights), p=(weights + 1e-9) / (weights + 1e-9).sum())
        _, _, yaw, sense = self._profile.sensors[scan.lidar].placement
        return yaw + sense * (scan.angle_min + beam * scan.angle_increment), _ranges(scan)[beam]


def _ranges(scan: Scan) -> np.ndarray:
    return np.nan_to_num(scan.ranges.astype(float), nan=0, posinf=0, neginf=0)


class RandomDriver(_Seeded):
    """Any command, often at a limit, held for anything from one period to two seconds."""

    def __call__(self, now: float, odometry: Odometry, scan: Scan) -> tuple[float, float]:
        if now >= self._until:
            v, w = np.clip(self._rng.uniform(-1.3, 1.3, 2), -1, 1).tolist()
            self._command = (v * self._v, w**3 * self._w)
            self._until = now + 2 * self._rng.random() ** 2
        return self._command


class FlatOutDriver(_Seeded):
    """Full speed ahead, weaving. When held up, it backs off and turns to open space."""

    _moving_at = _held_at = -math.inf
    _heading = 0.0

    def __call__(self, now: float, odometry: Odometry, scan: Scan) -> tuple[float, float]:
        if now - self._held_at < 0.4:
            return -0.4 * self._v, 0.0
        error = math.remainder(self._heading - odometry.yaw, math.tau)
        if now - self._held_at < 2 and abs(error) > 0.4:
            self._moving_at = now
            return 0.0, min(max(3 * error, -self._w), self._w)
        self._held_at = -math.inf
        if odometry.linear > 0.15 * self._v or self._until == -math.inf:
            self._moving_at = now
        if now - self._moving_at > 0.6:
            self._held_at, self._moving_at = now, now + 0.4
            bearing, _ = self._pick_beam(scan, np.minimum(_ranges(scan), 6) ** 4)
            self._heading = odometry.yaw + bearing
        if now >= self._until:
            self._command = (self._v, self._rng.uniform(-0.15, 0.15) * self._w)
            self._until = now + self._rng.uniform(0.5, 1.5)
        return self._command


class SeekingDriver(_Seeded):
    """Picks something that the lidar shows, rams it forwards or backwards, then swings into it."""

    def __call__(self, now: float, odometry: Odometry, scan: Scan) -> tuple[float, float]:
        if now >= self._until:
            self._choose(now, odometry, scan)
        if now >= self._until - 0.5:
            return self._command
        error = homing(odometry, complex(*self._target[:2]), self._direction)
        speed = self._direction * self._v * max(math.cos(error), 0) ** 2
        return speed, min(max(4 * error, -self._w), self._w)

    def _choose(self, now: float, odometry: Odometry, scan: Scan) -> None:
        rng, ranges = self._rng, _ranges(scan)
        # Prefer corners and thin things, whose neighbouring beams go much farther.
        standing_out = np.minimum(np.abs(ranges - np.roll(ranges, 1)), 1) + 0.01
        bearing, distance = self._pick_beam(
            scan, standing_out * (ranges > 0) * (ranges < 1 + 2 * self._v)
        )
        x, y, *_ = self._profile.sensors[scan.lidar].placement
        self._target = compose(
            compose(odometry[:3], (x, y, bearing)), (distance, rng.normal(0, 0.1), 0)
        )
        self._direction = 1 if rng.random() < 0.75 else -1
        self._command = (rng.uniform(-0.2, 0.2) * self._v, float(rng.choice((-1, 1))) * self._w)
        self._until = now + rng.uniform(1, 2) + 1.5 * distance / self._v


def _for_any_base(kind: DriverMaker) -> DriverMaker:
    def make(profile: Profile, rng: np.random.Generator) -> Driver:
        return adapted(kind(profile, rng), profile, rng.random(extra_genes(profile)).tolist())

    return make


DRIVERS = {
    "random": _for_any_base(RandomDriver),
    "flat_out": _for_any_base(FlatOutDriver),
    "seeking": _for_any_base(SeekingDriver),
}
