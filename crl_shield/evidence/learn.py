"""Learning a robot's barrier in simulation.

The learner is given the command limits and the control period. Everything else it finds out by
asking whether a post means damage, by sending commands, and by reading odometry.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crl_shield.bases.grid import SKID
from crl_shield.bases.kinds import base_of, grid_of
from crl_shield.calibration.experiments import KINDS, Experiments
from crl_shield.calibration.packing import packed, unpacked
from crl_shield.calibration.reserve import alike, surprise
from crl_shield.evidence.checkpoint import keeping
from crl_shield.evidence.road_test import road_test
from crl_shield.evidence.workers import RunOptions, WorkerPool
from crl_shield.messages import Odometry
from crl_shield.robot.profile import Conditions, Profile, as_values
from crl_shield.robot.urdf import LARGEST, read_urdf
from crl_shield.safety import convex
from crl_shield.safety.tubes import rounded_up
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.stops import LONGEST
from crl_shield.shield.tables import outline_of
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.wheels import RATE, Treads
from crl_shield.sim.world import World
from crl_shield.support.errors import InputError

ROUNDS = 16
"""Conditions come round after so many batches; the first half are the profile's extremes."""
PROBED_TO = 0.004
"""Probing finds the outline to within this, m."""
TREADS = 8, 4_000
"""Rounds and manoeuvres on `Treads`, whose stops no chatter of PyBullet's contacts varies."""
_BATCH = 50
_STREAM = 1
"""Keeps learning's random numbers apart from certification's, whatever the seeds."""


def probe_zone(touches: Callable[[float, float, float], bool]) -> np.ndarray:
    """The hull of the points that mean damage: bring a post in, thinner each time it touches."""
    points = [(0.0, 0.0)]
    for bearing in np.arange(720) * math.tau / 720:
        cos, sin = math.cos(bearing), math.sin(bearing)
        free, radius = LARGEST, 0.128
        while radius >= 0.001 and free > 0:
            if touches((free - radius) * cos, (free - radius) * sin, radius):
                radius /= 2
            else:
                free -= radius / 2
        if free >= LARGEST:
            raise InputError(f"urdf: the robot reaches beyond the limit of {LARGEST} m")
        points.append((max(free, 0) * cos, max(free, 0) * sin))
    zone = convex.hull(np.array(points))
    if zone.max() < 0.01:
        raise InputError("urdf: nothing damages this robot; it needs <collision> shapes")
    return zone


def extremes(conditions: Conditions) -> list[Dynamics]:
    spans = (getattr(conditions, name) for name in Dynamics._fields)
    return [Dynamics(*corner) for corner in itertools.product(*spans)]


def step_response(sim: Simulator, rng: np.random.Generator) -> tuple[float, float]:
    """The longest delay before the robot moves, and the longest time to reach top speed."""
    top, dead_time, rise = sim.profile.limits.linear, 0.0, 0.0
    for dynamics in extremes(sim.profile.conditions):
        sim.reset(World(), rng, dynamics, scans=False)
        sim.run(0.5)
        sim.command(top, 0)
        start, readings = sim.time, [m for m in sim.run(LONGEST) if isinstance(m, Odometry)]
        moving, fast = (
            next((m for m in readings if m.linear > s * top), readings[-1]) for s in (0.01, 0.9)
        )
        dead_time = max(dead_time, moving.stamp - start)
        rise = max(rise, fast.stamp - moving.stamp)
    return round(dead_time, 3), rise


class Batch(NamedTuple):
    number: int
    round: int
    rows: tuple[int, ...]
    """The cells to stop from; none for one of `KINDS`."""
    kind: str = ""
    late: bool = False
    """In the second half of its kind, where an overrun shows what sampling still misses."""


class _Experimenter:
    """Runs batches on one simulated robot, and reports their stops."""

    def __init__(
        self, profile: Profile, seed: int, radius: float, dead_time: float, rise: float
    ) -> None:
        self._sim, self._seed = Simulator(profile), seed
        self._about = profile, radius, dead_time, rise, 1 / RATE
        self._cells = grid_of(profile.identity()).cells().T.tolist()

    def __call__(self, batch: Batch) -> np.ndarray:
        conditions = self._sim.profile.conditions
        rng = np.random.default_rng([_STREAM, self._seed, batch.number])
        corners, dynamics = extremes(conditions), Dynamics.draw(conditions, rng)
        if batch.round < len(corners):
            dynamics = corners[batch.round]
        elif batch.round % 4:  # the longest stops have the longest latency
            dynamics = corners[rng.integers(len(corners))]._replace(latency=conditions.latency[1])
        self._sim.reset(World(start=(0, 0, rng.uniform(0, math.tau))), rng, dynamics, scans=False)
        experiments = Experiments(self._sim, *self._about)
        if batch.rows:
            return packed([experiments.steady(self._cells[row], rng) for row in batch.rows])
        return packed([getattr(experiments, batch.kind)(rng) for _ in range(_BATCH)])


def learn(
    profile: Profile,
    seed: int = 0,
    *,
    where: RunOptions = RunOptions(),  # noqa: B008
    rounds: int | None = None,
    manoeuvres: int | None = None,
) -> TubeBarrier:
    """The result depends on the profile and the seed, and not on the number of workers."""
    with Simulator(profile) as sim:
        zone = probe_zone(sim.physics.touches)
        slowest = road_test(sim, extremes(profile.conditions)[1::2])
        dead_time, rise = step_response(sim, np.random.default_rng([_STREAM, seed]))
        rigid, treads = sim.physics.rigid, isinstance(sim.physics.wheels, Treads)
    if rigid:  # it may take longer to reach its top turn rate
        rise = max(rise, slowest)
    barrier = TubeBarrier.untried(profile.identity(), seed, dead_time, float(zone.max()))
    outline = outline_of(profile)
    meshed = read_urdf(Path(profile.urdf)).find("link/collision/geometry/mesh") is not None
    if meshed or (zone > outline + PROBED_TO).any():
        barrier.probed[:] = np.maximum(zone, outline)
    radius, grid = barrier.radius, barrier.grid

    base = base_of(profile)
    usual = TREADS if treads else (base.rounds, base.manoeuvres)
    rounds = usual[0] if rounds is None else rounds
    manoeuvres = usual[1] if manoeuvres is None else manoeuvres
    cells = np.arange(grid.size - 1)
    groups = [tuple(rows.tolist()) for rows in np.array_split(cells, len(cells) // _BATCH)]
    plan = [(i, rows, "", False) for i in range(rounds) for rows in groups]
    for kind, share in KINDS.items():
        count = round(manoeuvres * share) // _BATCH
        plan += [(i % ROUNDS, (), kind, 2 * i >= count) for i in range(count)]
    batches = [Batch(number, *entry) for number, entry in enumerate(plan)]

    make_worker = partial(_Experimenter, profile, seed, radius, dead_time, rise)
    with (
        keeping(as_values(profile), barrier.digest(), seed, rounds, manoeuvres) as finished,
        WorkerPool(make_worker, where, len(batches)) as pool,
    ):
        results = pool.run(dict(enumerate(batches)), "learning", finished)
        reserve = np.zeros(grid.size)
        for batch, values in zip(batches, results, strict=True):
            for row, stop in itertools.zip_longest(batch.rows, unpacked(values)):
                if batch.late and (overrun := surprise(barrier, zone, stop)) > 0:
                    reserve = np.maximum(reserve, overrun * alike(grid, radius, stop.span))
                barrier.cover(stop, row)
                if row is not None and stop.span.sliding:
                    barrier.cover(stop, SKID)
    barrier.reach += rounded_up(reserve)[:, None, None]
    return barrier
