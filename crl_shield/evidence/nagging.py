"""Wearing the margin down: a driver that never gives up, beside one or two obstacles.

The shield lets a cramped robot make small moves. If each lost a fraction of a millimetre, a
controller that kept asking would get there in the end.
"""

import cmath
import math

import numpy as np

from crl_shield.evidence.drivers import homing
from crl_shield.evidence.scenarios import arena
from crl_shield.messages import Odometry, Scan
from crl_shield.robot.profile import Profile
from crl_shield.sim.loop import Driver
from crl_shield.sim.world import World, box, cylinder
from crl_shield.sim.worlds import START_ROOM

GENES = 3 + 2 * 5 + 11


def scenario(profile: Profile, radius: float, genes: np.ndarray) -> tuple[World, Driver]:
    """The driver takes turns between two commands, each of which may home in on an obstacle."""
    things, tips = [], []
    for far, bearing, kind, size, yaw in genes[3:13].reshape(2, 5).tolist():
        tip = cmath.rect(radius + START_ROOM + 0.01 + 0.4 * far**2, math.pi * (2 * bearing - 1))
        things.append(_behind(tip, kind, size, yaw))
        tips.append(tip)
    both, cycle, share, x, y = genes[13:18].tolist()
    speed, turn, aim = 2 * genes[18:].reshape(3, 2) - 1
    speeds = (np.clip(1.4 * speed * abs(speed), -1, 1) * profile.limits.linear).tolist()
    turns = (np.clip(1.2 * turn, -1, 1) ** 3 * profile.limits.angular).tolist()
    gains = (5 * np.maximum(aim, 0)).tolist()
    target = 1.3 * tips[0] + radius * complex(2 * x - 1, 2 * y - 1)

    def drive(now: float, odometry: Odometry, _: Scan) -> tuple[float, float]:
        i = int(now / (2 * profile.shield.period + 6 * cycle**3) % 1 > share)
        return speeds[i], turns[i] + gains[i] * homing(odometry, target, speeds[i])

    return arena(profile, radius, things[: 1 + (both > 0.5)]), drive


def _behind(tip: complex, kind: float, size: float, yaw: float) -> tuple[float, ...]:
    """A post, or a box's corner, whose nearest point to the origin is `tip`."""
    if kind < 0.35:
        radius = 0.01 + 0.3 * size**3
        centre = tip * (1 + radius / abs(tip))
        return cylinder(centre.real, centre.imag, radius)
    sides = complex(0.04 + 1.5 * size**2, 0.04 + 0.4 * kind**2)
    yaw = cmath.phase(tip) - math.pi / 2 * yaw
    centre = tip + sides / 2 * cmath.rect(1, yaw)
    return box(centre.real, centre.imag, sides.real, sides.imag, yaw)
