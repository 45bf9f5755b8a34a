"""Tightening a barrier from the stops and the damage in logs, as the shield does online."""

import json
import math
from typing import NamedTuple

import numpy as np

from crl_shield.bags.bag import Bag
from crl_shield.bags.calls import from_topics
from crl_shield.bags.simulated import ORIGIN
from crl_shield.bags.sources import Sources
from crl_shield.barrier.envelope import EnvelopeBarrier
from crl_shield.shield.core import Shield
from crl_shield.shield.stops import Stop
from crl_shield.support.errors import InputError

BANDS = 4
MOTIONS = ("forwards", "m/s"), ("backwards", "m/s"), ("turning", "rad/s")


class Band(NamedTuple):
    motion: str
    low: float
    high: float
    unit: str
    stops: int


class Tightening:
    def __init__(self, barrier: EnvelopeBarrier) -> None:
        self.barrier = barrier
        self.stops = self.overruns = 0
        self._tops = np.array([barrier.speeds[-1], barrier.speeds[-1], barrier.turn_rates[-1]])
        self._counts = np.zeros((len(MOTIONS), BANDS), int)

    def take(self, bag: Bag, sources: Sources) -> None:
        shield = Shield(sources.profile, self.barrier, background=True)
        command, repeated, period = (0.0, 0.0), -math.inf, shield.profile.shield.period
        for method, (now, *values) in from_topics(bag, sources):
            if method != "filter":
                getattr(shield, method)(now, *values)
            elif math.isfinite(sum(values)):
                command = tuple(np.clip(values, -self._tops[1:], self._tops[1:]).tolist())
            # A base follows a command until the next, so a sparse one is as good as repeated.
            due = method == "filter" or not 0 <= now - repeated < 1.1 * period
            if due and now <= shield.inputs.odometry_stream.expires:
                shield.sent(repeated := now, *command)
            if shield.lessons:
                self._learn(shield)
        self.barrier = shield.barrier.having_learned(*_seeds(bag))

    def _learn(self, shield: Shield) -> None:
        before = shield.barrier
        delay = shield.profile.shield.hold + before.dead_time
        complete = shield.inputs.motion.resting
        for stop in shield.lessons:
            if complete and isinstance(stop, Stop) and stop.plausible(before.radius, delay):
                self.stops += 1
                v, w, _ = stop.velocities[0]
                for motion, share in enumerate(np.array([v, -v, abs(w)]) / self._tops):
                    self._counts[motion, min(int(max(share, 0) * BANDS), BANDS - 1)] += share > 0.05
        shield.learn()
        self.overruns += shield.barrier is not before

    def coverage(self) -> list[Band]:
        """The complete stops, by the measured velocity at which braking began."""
        return [
            Band(name, top * band / BANDS, top * (band + 1) / BANDS, unit, count)
            for (name, unit), top, counts in zip(
                MOTIONS, self._tops.tolist(), self._counts.tolist(), strict=True
            )
            for band, count in enumerate(counts)
        ]


def _seeds(bag: Bag) -> list[int]:
    """If it is a failure that `certify` has saved, that run's seed."""
    if ORIGIN not in bag.topics:
        return []
    decode = bag.decoder(ORIGIN)
    try:
        return [int(json.loads(decode(data).data)["seed"]) for *_, data in bag.records([ORIGIN])]
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"{bag.path}: {ORIGIN} does not say which seed it came from") from None
