"""Evidence for a barrier: many hostile episodes in worlds that it has never seen, and a search."""

import itertools
import math
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from crl_shield.decision import Reason
from crl_shield.evidence import ambush, encounters, nagging, scenarios
from crl_shield.evidence.adapting import adapted, extra_genes
from crl_shield.evidence.checkpoint import Checkpoint, keeping
from crl_shield.evidence.drivers import DRIVERS
from crl_shield.evidence.workers import RunOptions, WorkerPool
from crl_shield.robot.profile import Profile, as_values
from crl_shield.safety.hazards import CREEP
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.core import Shield
from crl_shield.sim.contacts import HARMLESS
from crl_shield.sim.faults import FAULTS, HABITS, HIDING, Fault, draw, possible
from crl_shield.sim.loop import Driver, drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World
from crl_shield.sim.worlds import world_digest, world_maker
from crl_shield.support.confidence import upper_bound
from crl_shield.support.errors import InputError

SECONDS = 10.0
_EPISODES, _TRIALS, _BREEDING, _FAULTS = 2, 3, 4, 5
"""Keep these random numbers apart from each other and from learning's, whatever the seeds."""
ALL_FAULTS = (*HABITS, *FAULTS)
KINDS = {"roaming": scenarios, "ambush": ambush, "nagging": nagging, "walkers": encounters}
ALL_WORLDS = "all"
"""`mixed` three times; `crowd` if there are people; with a cloud, `overhangs` and `drops` twice."""


def worlds_of(world: str, profile: Profile) -> tuple[str, ...]:
    """The worlds that episodes take in turn."""
    if world != ALL_WORLDS:
        return (world,)
    heights = ("overhangs", "drops") * (2 if profile.cloud else 0)
    return ("mixed",) * 3 + ("crowd",) * profile.shield.people + heights


def _turns(world: str, profile: Profile) -> list[str]:
    """The kinds of trial that the search's generations take in turn: about the same time each."""
    if world == "crowd":
        return ["walkers"]
    return ["roaming", *["ambush"] * 3, "nagging", *["walkers"] * profile.shield.people]


class Job(NamedTuple):
    number: int
    genes: tuple[float, ...] = ()
    """Of a trial of the search; none for a random episode."""
    kind: str = "roaming"
    """Of a trial: one of `KINDS`."""

    @property
    def driver(self) -> str:
        return "search" if self.genes else [*DRIVERS][self.number % len(DRIVERS)]

    def world(self, worlds: tuple[str, ...]) -> str:
        """Of a random episode, from `worlds_of`."""
        return worlds[self.number % len(worlds)]

    def faults(self, names: tuple[str, ...], seed: int) -> list[Fault]:
        """What its sensors do wrong. The search has clean ones."""
        rng = np.random.default_rng([_FAULTS, seed, self.number])
        return [] if self.genes else draw(names, rng)


class Episode(NamedTuple):
    job: Job
    damaged: bool
    distance: float
    seconds: float
    passed: float
    """The share of commands that went through unchanged."""
    closest: float
    """Of a trial: the least distance between the robot and an obstacle, m."""
    score: float
    """Of a trial: the lower, the more it is worth breeding from."""
    crept_in: float = 0.0
    """1 if it ended by touching something in a dead sector at a creep, which is not damage."""
    touches_at_rest: float = 0.0
    hidden_contacts: float = 0.0
    out_of_sight_contacts: float = 0.0
    """These three count its contacts with people that keep to the rule."""
    closest_person: float = math.inf
    """The least distance to anyone while a contact with them would have been damage, m."""

    @classmethod
    def of(cls, job: Job, result: np.ndarray) -> "Episode":
        return cls(job, bool(result[0]), *result[1:].tolist())


@dataclass(frozen=True)
class Certificate:
    episodes: list[Episode]
    trials: list[Episode] = field(default_factory=list)
    """The search's. They are not independent, so they do not count towards the bound."""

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

    @property
    def failures(self) -> list[Job]:
        return [each.job for each in (*self.trials, *self.episodes) if each.damaged]


class Examiner:
    def __init__(
        self,
        profile: Profile,
        barrier: TubeBarrier,
        world: str,
        seed: int,
        faults: tuple[str, ...] = (),
    ) -> None:
        self._faults = possible(faults, profile)
        self._sim, self.shield = Simulator(profile), Shield(profile, barrier, learning=False)
        self._worlds, self._seed = worlds_of(world, profile), seed
        self._makers = {name: world_maker(name) for name in self._worlds}

    def __call__(self, job: Job) -> np.ndarray:
        """What `Episode.of` takes: workers hand back arrays."""
        return np.array(self.run(job)[1:])

    def run(self, job: Job, through: Any = None) -> Episode:
        """`through` may stand in for `shield`, to watch it."""
        sim, radius, genes = self._sim, self._sim.physics.radius, np.array(job.genes)
        if not job.genes:
            rng = np.random.default_rng([_EPISODES, self._seed, job.number])
            faults = job.faults(self._faults, self._seed)
            sim.reset(self._makers[job.world(self._worlds)](rng, radius), rng, faults=faults)
            self.shield.reset()
            episode = self._drive(job, DRIVERS[job.driver](sim.profile, rng), SECONDS, through)
            hidden = any(f.name in HIDING and f.start < episode.seconds for f in faults)
            if hidden and sim.cause in ("obstacle", "person") and sim.impact <= CREEP:
                return episode._replace(damaged=False, crept_in=1.0)
            return episode
        genes, extra = np.split(genes, [KINDS[job.kind].GENES])
        if job.kind != "ambush":
            world, driver = KINDS[job.kind].scenario(sim.profile, radius, genes)
            self._start(job, world)
            trial = self._drive(
                job, adapted(driver, sim.profile, extra.tolist()), scenarios.SECONDS, through
            )
            return trial._replace(score=trial.closest_person) if job.kind == "walkers" else trial
        self._start(job, scenarios.arena(sim.profile, radius, []))
        driver = adapted(
            ambush.manoeuvre(sim.profile, genes, sim.time), sim.profile, extra.tolist()
        )
        post, spare, seconds, passed = ambush.rehearse(sim, driver, self.shield)
        if spare > 0 and not sim.damage:
            return Episode(job, False, sim.distance, seconds, fmean(passed), math.inf, spare)
        self._start(job, scenarios.arena(sim.profile, radius, [post]))
        return self._drive(job, driver, seconds, through)._replace(score=spare)

    def _drive(self, job: Job, driver: Driver, seconds: float, through: Any) -> Episode:
        sim, safety = self._sim, self._sim.profile.shield
        passed: list[bool] = []
        start, closest, to_beat, periods = sim.time, math.inf, 2 * safety.margin, 0
        while len(passed) < periods + round(seconds / safety.period) and not sim.damage:
            (decision,) = drive(sim, driver, through or self.shield, safety.period)
            passed.append(decision.reason is Reason.SAFE)
            if job.genes and (closest := min(closest, sim.physics.clearance())) < to_beat:
                to_beat, periods = closest - 0.001, len(passed)
        seconds = sim.time - start
        result = sim.damage > 0, sim.distance, seconds, fmean(passed), closest, closest
        kinds = [contact.kind for contact in sim.contacts]
        touches, hidden, out_of_sight = map(kinds.count, HARMLESS)
        nearest = sim.referee.closest if sim.referee else math.inf
        return Episode(job, *result, 0.0, touches, hidden, out_of_sight, nearest)

    def _start(self, trial: Job, world: World) -> None:
        rng = np.random.default_rng([_TRIALS, self._seed, trial.number])
        self._sim.reset(world, rng, scenarios.conditions(self._sim.profile, np.array(trial.genes)))
        self.shield.reset()

    def record(self, job: Job, folder: Path) -> None:
        """Run it again, into a bag."""
        from crl_shield.bags.simulated import Log, write

        log = Log(self.shield, self.shield.profile)
        log.note(1.0, {"version": 1, "seed": self._seed, "driver": job.driver, **job._asdict()})
        self.run(job, log)
        write(folder, log.records)


def certify(
    profile: Profile,
    barrier: TubeBarrier,
    episodes: int,
    seed: int,
    world: str = ALL_WORLDS,
    *,
    faults: tuple[str, ...] = ALL_FAULTS,
    trials: float = 0,
    minutes: float = math.inf,
    where: RunOptions = RunOptions(),  # noqa: B008
) -> Certificate:
    """Online learning is off, so the result speaks for this barrier as it is.

    The search ends with the generation that reaches `trials` or `minutes`, or finds a failure.
    """
    barrier.check_robot(profile.identity())
    if seed in barrier.learned_seeds:
        raise InputError(
            f"the barrier has learned from episodes of seed {seed}: choose another --seed"
        )
    make_worker = partial(Examiner, profile, barrier, world, seed, faults)
    worlds = [*map(world_digest, worlds_of(world, profile))]
    with (
        keeping(as_values(profile), barrier.digest(), worlds, seed, episodes, faults) as finished,
        WorkerPool(make_worker, where, episodes + scenarios.GENERATION * bool(trials)) as pool,
    ):
        jobs = {number: Job(number) for number in range(episodes)}
        done = [*map(Episode.of, jobs.values(), pool.run(jobs, "certifying", finished))]
        turns, extra = _turns(world, profile), extra_genes(profile)
        return Certificate(
            done, _search(pool, finished, turns, extra, seed, trials, minutes, where.progress)
        )


def _search(
    pool: WorkerPool,
    finished: Checkpoint,
    turns: list[str],
    extra: int,
    seed: int,
    most: float,
    minutes: float,
    progress: bool,
) -> list[Episode]:
    trials: list[Episode] = []

    def judge(kind: str, genes: np.ndarray) -> np.ndarray:
        jobs = {
            -1 - i: Job(i, tuple(row), kind)
            for i, row in zip(itertools.count(len(trials)), genes.tolist())
        }
        trials.extend(map(Episode.of, jobs.values(), pool.run(jobs, finished=finished)))
        return np.array([trial.score for trial in trials[-len(jobs) :]])

    end = time.monotonic() + 60 * minutes
    rng = np.random.default_rng([_BREEDING, seed])
    evolving = {
        kind: scenarios.evolve(rng, module.GENES + extra, partial(judge, kind))
        for kind, module in KINDS.items()
    }
    kinds = itertools.cycle(turns)
    with tqdm(
        desc="searching", unit="trial", disable=not (progress and most), mininterval=1
    ) as bar:
        while len(trials) < most and time.monotonic() < end:
            next(evolving[next(kinds)])
            bar.update(scenarios.GENERATION)
            if any(trial.damaged for trial in trials[-scenarios.GENERATION :]):
                break
    return trials
