"""Looking for a gap in the stop tubes: rehearse a manoeuvre, and see where the shield never looked.

Genes from 0 to 1 decide the conditions and a few commands, after which the driver brakes. If the
robot then reaches a place that no decision checked, a post that stands there should be hit.
"""

import math
from typing import NamedTuple

import numpy as np

from crl_shield.messages import Pose, place, seen_from
from crl_shield.robot.profile import Profile
from crl_shield.safety import convex
from crl_shield.shield.core import Shield
from crl_shield.sim.loop import Driver, drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import cylinder

MOVES = (1.5, 1.0, 0.5)
"""How long each command may last, s."""
GENES = 3 + 3 * len(MOVES)
POST = 0.015
"""Its radius, m."""
SETTLED = 0.15
"""A place that lies this deep in a checked region is of no further interest, m."""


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
    start, passed = sim.time, []
    stop, checked = [], []
    for decision in drive(sim, driver, shield, sum(MOVES) + 3):
        stop.append(pose := sim.physics.state()[:3])
        command, sent = (
            sim.base.command(*driver(sim.time, sim.odometry, sim.scan)),
            decision.command,
        )
        passed.append(command == sent)
        if any(sent) and (scene := shield.scene(sim.time, sent)):
            checked.append((pose, scene.ahead[0]))
            stop = [pose]
        elif not any(command) and not shield.status().stopping:
            break
    body = shield.tables.sweeps.parts[0].astype(float)
    post, spare = _blind_spot(body, np.array(stop), checked) if checked else (0j, math.inf)
    return Rehearsal(cylinder(post.real, post.imag, POST), spare, sim.time - start, passed)


def _blind_spot(
    body: np.ndarray, stop: np.ndarray, checked: list[tuple[Pose, np.ndarray]]
) -> tuple[complex, float]:
    """From the poses of the stop, and each decision's pose and the region that it checked."""
    swept = place(stop, convex.corners(body)[::4])
    outside, ways = np.full(len(swept), np.inf), np.zeros(len(swept))
    for pose, region in reversed(checked):
        # A place only ever gets better checked, so those that are settled need no second look.
        open_ = np.flatnonzero(outside > -SETTLED)
        gaps = seen_from(pose, swept[open_]) @ convex.NORMALS.T - region
        better = gaps.max(axis=1, initial=-np.inf) < outside[open_]
        outside[open_[better]] = gaps[better].max(axis=1, initial=-np.inf)
        ways[open_[better]] = pose[2] + convex.STEP * gaps[better].argmax(axis=1)
    spot = outside.argmax()
    depth, points = outside[spot], swept @ (1, 1j)
    post = points[spot] + np.exp(1j * ways[spot]) * (POST - max(depth / 4, 0.003))
    # As a share, or standing still would come closest.
    outlines = points.reshape(len(stop), -1)
    return post, float(-depth / (1 if depth > 0 else np.abs(outlines - outlines[0]).max() + POST))
