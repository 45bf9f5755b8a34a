"""Tightening a barrier from the stops and the damage in logs, as the shield does online."""

import json
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from crl_shield.bags.bag import Bag
from crl_shield.bags.calls import from_topics
from crl_shield.bags.simulated import ORIGIN
from crl_shield.bags.sources import Sources
from crl_shield.shield.barrier import LEARNED, TubeBarrier
from crl_shield.shield.core import Shield
from crl_shield.shield.learning import Evidence
from crl_shield.shield.stops import Braking
from crl_shield.support.errors import InputError

BANDS = 4
MOTIONS = ("forwards", "m/s"), ("backwards", "m/s"), ("turning", "rad/s"), ("sideways", "m/s")
INTERRUPTED = "the robot was told to drive on before it had come to rest"
BROKEN = "odometry had a gap or a jump, or did not show the robot at rest in time"
IMPLAUSIBLE = "odometry's poses and speeds disagree, or the robot was pushed or hardly slowed"


class Band(NamedTuple):
    motion: str
    low: float
    high: float
    unit: str
    stops: int


class Tightening:
    def __init__(self, barrier: TubeBarrier) -> None:
        self.barrier = barrier
        self._evidence = Evidence()
        self.stops = self.overruns = 0
        self.unused: Counter[str] = Counter()
        """The brake commands that gave no whole stop, by the reason."""
        self._tops = np.array(
            [
                barrier.speeds[-1],
                -barrier.speeds[0],
                barrier.robot["limits.angular"],
                barrier.laterals[-1],
            ]
        )
        self._counts = np.zeros((len(MOTIONS), BANDS), int)

    def take(self, bag: Bag, sources: Sources) -> None:
        """What is still suspected at the end of a log is kept, so one failure is enough."""
        shield = Shield(sources.profile, self.barrier, background=True)
        shield.use(self.barrier, self._evidence)
        base, repeated, safety = shield.tables.base, -math.inf, shield.profile.shield
        command, braking = base.brake, False
        for method, (now, *values) in from_topics(bag, sources):
            before = command
            if method != "filter":
                getattr(shield, method)(now, *values)
            elif math.isfinite(sum(asked := base.command(*values))):
                command = base.obeyed(asked)
            stopping = shield.status().stopping
            # A base follows a command until the next, so a sparse one is as good as repeated.
            if any(before) and not any(command) and now - repeated > safety.hold:
                shield.sent(now - safety.period, *before)
            if method == "filter" or not 0 <= now - repeated < 1.1 * safety.period:
                shield.sent(repeated := now, *command)
            if shield.lessons:
                braking &= not self._learn(shield, counted=braking)
            if braking and any(command):
                self.unused[INTERRUPTED if stopping else BROKEN] += 1
            braking = not any(command) and (braking or any(before))
        self.unused.update([BROKEN] * braking)
        self._evidence = Evidence(contacts=shield.evidence.contacts)
        self.barrier = shield.barrier.having_learned(*_seeds(bag))

    def _learn(self, shield: Shield, counted: bool) -> bool:
        """Returns whether the lessons held a whole stop."""
        before = shield.barrier
        stops = [lesson for lesson in shield.lessons if isinstance(lesson, Braking)]
        stops = [stop for stop in stops if counted and stop.complete]
        for stop in stops:
            if not stop.plausible(before.radius, shield.profile.shield.hold + before.dead_time):
                self.unused[IMPLAUSIBLE] += 1
                continue
            self.stops += 1
            v, w, u = stop.reported.velocities[0]
            tops = np.where(self._tops > 0, self._tops, np.inf)
            for motion, share in enumerate(np.array([v, -v, abs(w), abs(u)]) / tops):
                self._counts[motion, min(int(max(share, 0) * BANDS), BANDS - 1)] += share > 0.05
        shield.learn()
        after = shield.barrier
        grown = (getattr(after, name) > getattr(before, name) for name in LEARNED)
        self.overruns += after is not before and any(each.any() for each in grown)
        return bool(stops)

    def coverage(self) -> list[Band]:
        """The complete stops, by the measured velocity at which braking began."""
        return [
            Band(name, top * band / BANDS, top * (band + 1) / BANDS, unit, count)
            for (name, unit), top, counts in zip(
                MOTIONS, self._tops.tolist(), self._counts.tolist(), strict=True
            )
            for band, count in enumerate(counts)
            if top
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
