"""Tightening a barrier from the stops in a log of ordinary driving, as the shield does online."""

import math
from typing import NamedTuple

from crl_shield.bags.bag import Bag
from crl_shield.bags.calls import from_topics
from crl_shield.bags.sources import Sources
from crl_shield.barrier.envelope import EnvelopeBarrier
from crl_shield.shield.core import Shield
from crl_shield.shield.stops import Stop

BANDS = 4


class Band(NamedTuple):
    motion: str
    low: float
    high: float
    unit: str
    stops: int


class Tightened(NamedTuple):
    barrier: EnvelopeBarrier
    stops: int
    overruns: int
    """The stops that went beyond what the barrier knew by then."""
    coverage: list[Band]


def tighten(bag: Bag, sources: Sources, barrier: str) -> Tightened:
    shield = Shield(sources.profile, barrier, background=True)
    limits, period = shield.profile.limits, shield.profile.shield.period
    counts, stops, overruns = [[0] * BANDS for _ in range(3)], 0, 0
    command, repeated = (0.0, 0.0), -math.inf
    for method, (now, *values) in from_topics(bag, sources):
        if method == "odometry":
            shield.odometry(now, *values)
        elif math.isfinite(sum(values)):
            command = (
                min(max(values[0], -limits.linear), limits.linear),
                min(max(values[1], -limits.angular), limits.angular),
            )
        # A base follows a command until the next, so a sparse one is as good as repeated.
        due = method == "filter" or not 0 <= now - repeated < period
        if due and now <= shield.inputs.odometry_stream.expires:
            shield.sent(repeated := now, *command)
        for lesson in shield.lessons:
            delay = shield.profile.shield.hold + shield.barrier.dead_time
            if (
                isinstance(lesson, Stop)
                and shield.inputs.motion.resting
                and lesson.plausible(shield.barrier.radius, delay)
            ):
                stops += 1
                for row, share in enumerate(_shares(lesson, limits.linear, limits.angular)):
                    counts[row][min(int(share * BANDS), BANDS - 1)] += share > 0.05
        before = shield.barrier
        shield.learn()
        overruns += shield.barrier is not before
    motions = (
        ("forwards", limits.linear, "m/s"),
        ("backwards", limits.linear, "m/s"),
        ("turning", limits.angular, "rad/s"),
    )
    coverage = [
        Band(name, top * band / BANDS, top * (band + 1) / BANDS, unit, counts[row][band])
        for row, (name, top, unit) in enumerate(motions)
        for band in range(BANDS)
    ]
    return Tightened(shield.barrier, stops, overruns, coverage)


def _shares(stop: Stop, linear: float, angular: float) -> tuple[float, float, float]:
    """Of the limits, as measured when braking began: forwards, backwards and turning."""
    v, w, _ = stop.velocities[0].tolist()
    return max(v, 0) / linear, max(-v, 0) / linear, abs(w) / angular
