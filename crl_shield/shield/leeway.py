"""A way out for a robot that is wedged in by what it has learned online.

It may creep as the robot that it was before, until it has room for all that it has learned.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from crl_shield.safety import convex
from crl_shield.safety.hazards import CREEP
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.situation import Situation

WAIT = 2.0
"""An escape gets so many seconds first."""
WAY = 0.15
"""A robot that can drive this far, either way, is not wedged in, m."""


@dataclass
class Leeway:
    granted: bool = False
    wedged_since: float = math.inf

    def refused(self, now: float, situation: Situation, hits: np.ndarray) -> None:
        """The robot rests, and may not move as asked. `hits` are (n, 2), in the base frame."""
        tables = situation.tables
        slowest, learned = float(tables.grid.speeds[tables.grid.speeds > 0][0]), tables.barrier
        ways = ((-slowest, (WAY, 0.0, 0.0, 0.0)), (slowest, (0.0, WAY, 0.0, 0.0)))
        wedged = cramped(learned, tables.solid, hits, situation.margin) and not any(
            situation._replace(slack=slack).room((v, 0.0))[0] > 0 for v, slack in ways
        )
        self.wedged_since = min(self.wedged_since, now) if wedged else math.inf
        self.granted = now - self.wedged_since >= WAIT


def costs_room(barrier: TubeBarrier) -> bool:
    """Whether online learning has changed the room that a creep needs."""
    return bool(barrier.overhang.any() or barrier.lag.min())


def cramped(barrier: TubeBarrier, solid: np.ndarray, hits: np.ndarray, margin: float) -> bool:
    """Whether one of (n, 2) hits is within the room that a creep needs by this barrier."""
    needed = solid.max(axis=0) + barrier.overhang + margin + CREEP * barrier.lag.min()
    return bool((hits @ convex.NORMALS.T <= needed).all(axis=1).any())


def unlearned(barrier: TubeBarrier) -> TubeBarrier:
    return replace(barrier, lag=0 * barrier.lag, overhang=0 * barrier.overhang)
