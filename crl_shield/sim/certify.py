"""Evidence for a barrier: many hostile episodes in worlds that it has never seen."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from crl_shield.barrier.envelope import EnvelopeBarrier
from crl_shield.profile import Profile
from crl_shield.shield.core import Shield
from crl_shield.shield.decision import Reason
from crl_shield.sim.drivers import DRIVERS
from crl_shield.sim.loop import drive
from crl_shield.sim.parallel import run_jobs
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import WorldMaker, world_maker

SECONDS = 10.0
_STREAM = 2
"""Keeps certification's random numbers apart from learning's, whatever the seeds."""


class Episode(NamedTuple):
    number: int
    driver: str
    damaged: bool
    distance: float
    seconds: float
    passed: float
    """The share of commands that went through unchanged."""


@dataclass(frozen=True)
class Certificate:
    episodes: list[Episode]

    @property
    def damage(self) -> int:
        """The number of episodes with damage."""
        return sum(episode.damaged for episode in self.episodes)

    @property
    def distance(self) -> float:
        return sum(episode.distance for episode in self.episodes)

    @property
    def upper_bound(self) -> float:
        return upper_bound(self.damage, len(self.episodes))


def upper_bound(failures: int, trials: int, confidence: float = 0.95) -> float:
    """Clopper–Pearson, one-sided: the p at which P(Binomial(trials, p) ≤ failures) = 5%."""
    k = np.arange(failures + 1)
    log_choose = np.append(0, np.cumsum(np.log((trials - k[:-1]) / k[1:])))
    low, high = failures / trials, 1.0
    while high - low > 1e-12:
        p = (low + high) / 2
        tail = np.exp(log_choose + k * np.log(p) + (trials - k) * np.log1p(-p)).sum()
        low, high = (p, high) if tail > 1 - confidence else (low, p)
    return high


class _Examiner:
    def __init__(self, profile: Profile, barrier: EnvelopeBarrier, world: str, seed: int) -> None:
        self._sim, self._shield = Simulator(profile), Shield(profile, barrier, learning=False)
        self._worlds: WorldMaker = world_maker(world)
        self._seed = seed

    def __call__(self, number: int) -> Episode:
        sim, rng = self._sim, np.random.default_rng([_STREAM, self._seed, number])
        name = [*DRIVERS][number % len(DRIVERS)]
        sim.reset(self._worlds(rng, sim.physics.radius), rng)
        self._shield.reset()
        passed, start = [], sim.time
        for decision in drive(sim, DRIVERS[name](sim.profile, rng), self._shield, SECONDS):
            passed.append(decision.reason is Reason.SAFE)
            if sim.damage:
                break
        share = sum(passed) / len(passed)
        return Episode(number, name, sim.damage > 0, sim.distance, sim.time - start, share)


def certify(
    profile: Profile,
    barrier: EnvelopeBarrier,
    episodes: int,
    seed: int,
    world: str = "mixed",
    *,
    workers: int | None = None,
    progress: bool = False,
) -> Certificate:
    """Online learning is off, so the result speaks for this barrier as it is."""
    barrier.check_robot(profile.identity())
    world_maker(world)  # refuse a bad map here, and not in every worker
    make_worker = partial(_Examiner, profile, barrier, world, seed)
    label = "certifying" if progress else None
    return Certificate(list(run_jobs(make_worker, range(episodes), workers, label)))
