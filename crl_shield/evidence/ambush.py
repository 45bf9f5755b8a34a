"""Looking for a gap in the envelopes: rehearse a manoeuvre, and see where the shield never looked.

Genes from 0 to 1 decide the conditions and a few commands, after which the driver brakes. If the
robot then reaches a place that no decision checked, a post that stands there should be hit.
"""

import math
from typing import NamedTuple

import numpy as np

from crl_shield.barrier import convex
from crl_shield.barrier.envelope import Span
from crl_shield.messages import Pose
from crl_shield.robot.profile import Profile
from crl_shield.shield.core import Shield
from crl_shield.shield.search import bin_bearings
from crl_shield.sim.loop import Driver, drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import cylinder

MOVES = (1.5, 1.0, 0.5)
"""How long each command may last, s."""
GENES = 3 + 3 * len(MOVES)
POST = 0.015
"""Its radius, m."""
_EDGES = bin_bearings()[:-1] % math.tau
_BINS = _EDGES.argsort()


class Rehearsal(NamedTuple):
    post: tuple[float, ...]
    """Just within the robot's reach, at the place that the shield checked least."""
    spare: float
    """How far beyond that place it checked, as a share of the stop. Negative: m short of it."""
    seconds: float
    passed: list[bool]
    """Per command, whether it went through unchanged."""


def manoeuvre(profile: Profile, genes: np.ndarray, start: float) -> Driver:
    speed, turn, length = genes[3:].reshape(3, -1)
    shares = np.clip(1.3 * (2 * np.array([speed, turn]).T - 1), -1, 1)
    commands = [*(shares * (profile.limits.linear, profile.limits.angular)).tolist(), [0.0, 0.0]]
    ends = start + np.cumsum(profile.shield.period + length**2 * MOVES)
    return lambda now, *_: tuple(commands[ends.searchsorted(now)])


def rehearse(sim: Simulator, driver: Driver, shield: Shield) -> Rehearsal:
    """Drive on an empty floor until the robot rests."""
    tables, start, passed = shield.tables, sim.time, []
    stop, checked = [], []
    for v, w, *_ in drive(sim, driver, shield, sum(MOVES) + 3):
        stop.append(pose := sim.physics.state()[:3])
        command = driver(sim.time, sim.odometry, sim.scan)
        passed.append(command == (v, w))
        if v or w:
            committed = tables.stop[tables.barrier.rows(shield.inputs.motion.span())]
            ahead = tables.ahead[tables.barrier.rows(Span(v, v, w, w))]
            checked.append((pose, np.maximum(committed.max(axis=0), ahead.max(axis=0)) / 1000))
            stop = [pose]
        elif not any(command) and not shield.inputs.watch.command:
            break
    post, spare = _blind_spot(tables.zone, np.array(stop), checked) if checked else (0j, math.inf)
    return Rehearsal(cylinder(post.real, post.imag, POST), spare, sim.time - start, passed)


def _blind_spot(
    zone: np.ndarray, stop: np.ndarray, checked: list[tuple[Pose, np.ndarray]]
) -> tuple[complex, float]:
    """From the poses of the stop, and each decision's pose and its radius per bin."""
    poses, radii = map(np.array, zip(*checked, strict=True))
    swept = convex.placed(convex.outline(zone)[::4], stop) @ (1, 1j)
    rays = swept - poses[:, :1] - 1j * poses[:, 1:2]
    bins = _BINS[_EDGES[_BINS].searchsorted((np.angle(rays) - poses[:, 2:]) % math.tau) - 1]
    outside = np.abs(rays) - np.take_along_axis(radii, bins, axis=1)
    spot = outside.min(axis=0).argmax()
    depth, ray = outside[:, spot].min(), rays[outside[:, spot].argmin(), spot]
    post = swept[spot] + np.exp(1j * np.angle(ray)) * (POST - max(depth / 4, 0.003))
    # As a share, or standing still would come closest.
    outlines = swept.reshape(len(stop), -1)
    return post, float(-depth / (1 if depth > 0 else np.abs(outlines - outlines[0]).max() + POST))
