"""Hostile drivers are written for a base that turns on the spot. These make them drive any kind."""

import cmath
import math
from collections.abc import Sequence

from crl_shield.bases.car import tightest
from crl_shield.messages import Linear, Odometry, Scan
from crl_shield.robot.profile import Profile
from crl_shield.sim.loop import Driver

SHUFFLE, STROKE = 1.0, 0.7
"""A car that is to turn on the spot drives to and fro at up to this speed, m/s, for so many s."""


def extra_genes(profile: Profile) -> int:
    """How many numbers from 0 to 1 `adapted` takes."""
    return 3 if profile.limits.lateral else 0


def adapted(driver: Driver, profile: Profile, genes: Sequence[float]) -> Driver:
    if profile.limits.lateral:
        return _strafing(driver, profile, *genes)
    return _steered(driver, profile) if profile.drive.steering else driver


def _strafing(driver: Driver, profile: Profile, first: float, jump: float, rest: float) -> Driver:
    """Any side of the robot is taken for its front, and every so often another."""
    limits = profile.limits

    def drive(now: float, odometry: Odometry, scan: Scan) -> tuple[Linear, float]:
        front = math.tau * (first + (jump - 0.5) * (now // (0.3 + 8 * rest**2)))
        way, sense = cmath.rect(1, front), profile.sensors[scan.lidar].placement[3]
        velocity = complex(odometry.linear, odometry.lateral) / way
        turned = odometry._replace(
            yaw=odometry.yaw + front, linear=velocity.real, lateral=velocity.imag
        )
        v, w = driver(now, turned, scan._replace(angle_min=scan.angle_min - sense * front))
        # Full speed is the edge of the limits' box, whose corners are the fastest commands.
        way *= (
            v / limits.linear / max(abs(way.real) / limits.linear, abs(way.imag) / limits.sideways)
        )
        return (way.real, way.imag), w

    return drive


def _steered(driver: Driver, profile: Profile) -> Driver:
    assert profile.drive.steering
    lock, limits = tightest(profile.drive.steering), profile.limits

    def drive(now: float, odometry: Odometry, scan: Scan) -> tuple[Linear, float]:
        v, w = driver(now, odometry, scan)
        if (needed := min(abs(w) / lock, SHUFFLE, limits.linear)) > 2 * abs(v):
            v = needed if now // STROKE % 2 else -needed
        return v, w

    return drive
