"""Learning an envelope barrier in simulation.

The learner is given the command limits and the control period. Everything else it finds out by
asking whether a post means damage, by sending commands, and by reading odometry.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from crl_shield.barrier import convex
from crl_shield.barrier.envelope import SKID, EnvelopeBarrier, Span
from crl_shield.evidence.checkpoint import keeping
from crl_shield.evidence.workers import RunOptions, WorkerPool
from crl_shield.messages import Odometry
from crl_shield.robot.profile import Conditions, Profile, as_values
from crl_shield.shield.motion import Motion, usual_slip
from crl_shield.shield.stops import LONGEST, Stop, StopWatch
from crl_shield.sim.physics import RATE, Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World
from crl_shield.support.errors import InputError

ROUNDS = 16
"""Stops per cell; the first half are under the extremes of the profile's conditions."""
MANOEUVRES = 15_000
"""Stops after random sequences of commands."""
KINDS = {"manoeuvre": 1.0, "swerve": 0.6, "pirouette": 0.3}
"""The stops of each kind, as a share of those."""
JITTER = 0.01
"""A stop that overruns by less than this is no surprise, but odometry's noise, m."""
NEARLY = 0.75
"""A surprise speaks for all velocities from this share of its own upwards, either way."""
LARGEST = 3.0
"""Probing starts this far from the base frame, m."""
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
        if readings[-1].linear < 0.9 * top:
            raise InputError(
                f"the robot reaches only {readings[-1].linear:.2f} m/s: "
                "check limits.linear, drive.torque and conditions.payload"
            )
        moving, fast = (next(m for m in readings if m.linear > s * top) for s in (0.01, 0.9))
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


def _packed(stops: list[Stop]) -> np.ndarray:
    """Per stop: its span, the number of its readings, and each one's time, pose and velocity."""
    return np.hstack(
        [[*stop.span, len(stop.times), *np.column_stack(stop[1:]).flat] for stop in stops]
    )


def _unpacked(values: np.ndarray) -> Iterator[Stop]:
    while len(values):
        (*bounds, sliding, count), end = values[:6].tolist(), 6 + 7 * int(values[5])
        readings, values = values[6:end].reshape(int(count), 7), values[end:]
        yield Stop(
            Span._make([*bounds, bool(sliding)]),
            readings[:, 0],
            readings[:, 1:4].copy(),
            readings[:, 4:],
        )


class _Experimenter:
    """Drives one simulated robot on an empty floor and reports its stops."""

    def __init__(self, profile: Profile, barrier: EnvelopeBarrier, rise: float) -> None:
        self._sim, self._barrier, self._rise = Simulator(profile), barrier, rise
        self._safety, self._limits = profile.shield, profile.limits

    def __call__(self, batch: Batch) -> np.ndarray:
        barrier, conditions = self._barrier, self._sim.profile.conditions
        rng = np.random.default_rng([_STREAM, barrier.seed, batch.number])
        corners, dynamics = extremes(conditions), Dynamics.draw(conditions, rng)
        if batch.round < len(corners):
            dynamics = corners[batch.round]
        elif batch.round % 4:  # the longest stops have the longest latency
            dynamics = corners[rng.integers(len(corners))]._replace(latency=conditions.latency[1])
        self._sim.reset(World(start=(0, 0, rng.uniform(0, math.tau))), rng, dynamics, scans=False)
        self._motion = Motion(self._limits, barrier.radius, barrier.dead_time)
        self._watch = StopWatch(self._motion, self._safety.hold + 1 / RATE, barrier.dead_time)
        self._run(0.2)
        v, w = barrier.velocities()
        if batch.rows:
            return _packed([self._steady(v[row], w[row], rng) for row in batch.rows])
        experiment = getattr(self, f"_{batch.kind}")
        return _packed([experiment(rng) for _ in range(_BATCH)])

    def _run(self, seconds: float) -> Stop | None:
        stop = None
        for reading in self._sim.run(seconds):
            if isinstance(reading, Odometry):
                self._motion.measured(reading.stamp, reading)
                stop = self._watch.measured(reading.stamp, reading) or stop
        return stop

    def _send(self, v: float, w: float) -> None:
        self._sim.command(v, w)
        self._motion.sent(self._sim.time, v, w)

    def _steady(self, v: float, w: float, rng: np.random.Generator) -> Stop:
        """Reach (v, w), or get as near to it as the robot can without sliding, and stop."""
        share = abs(v) / self._limits.linear + abs(w) / self._limits.angular
        run_up = self._barrier.dead_time + self._rise * min(share, 1.2) + rng.uniform(0.05, 0.2)
        end = self._sim.time + run_up
        self._send(v, w)
        while self._sim.time < end and not self._motion.sliding:
            self._run(0.015)
        return self._stop(v, w)

    def _manoeuvre(self, rng: np.random.Generator) -> Stop:
        """A few commands of one random size, some held for a period and some for long."""
        size = rng.uniform(0, 1, 2) ** 1.5 * 1.5 * (self._limits.linear, self._limits.angular)
        limit = np.array([self._limits.linear, self._limits.angular])
        commands = np.clip(rng.uniform(-size, size, (rng.integers(2, 5), 2)), -limit, limit)
        commands[:, 0] = np.copysign(
            commands[:, 0], commands[0, 0] if rng.random() < 0.7 else commands[:, 0]
        )
        longest = self._rise
        if rng.random() < 0.25:  # a long, fast spin, in which sideways slip builds up
            spin = rng.choice((-1, 1)) * np.minimum(rng.uniform(0.6, 1.3, len(commands)), 1)
            commands[:, 1], longest = spin * self._limits.angular, 2 * self._rise
        for v, w in commands[:-1].tolist():
            self._send(v, w)
            self._run(self._safety.period + rng.random() ** 2 * longest)
        return self._stop(*commands[-1].tolist())

    def _swerve(self, rng: np.random.Generator) -> Stop:
        """Speed up, turn hard, and stop at some moment up to when the sideways slip shows."""
        limits, period = self._limits, self._safety.period
        shares = np.minimum(rng.uniform((0.5, 0.5, 0.5), 1.4), 1) * rng.choice((-1, 1), 3)
        v, w = (shares[:2] * (limits.linear, limits.angular)).tolist()
        self._send(v, w * shares[2] * rng.random() ** 3 / 2)
        self._run(self._barrier.dead_time + self._rise * rng.uniform(0.7, 1.5))
        self._send(v, w)
        for _ in range(rng.integers(1, 4 + round(self._rise / period))):
            self._run(period)
            if self._motion.sliding:
                break
        return self._stop(v, w)

    def _pirouette(self, rng: np.random.Generator) -> Stop:
        """Go from an arc into a spin on the spot, and stop while the body still drifts."""
        limits, period = self._limits, self._safety.period
        top_v, top_w = (rng.choice((-1, 1), 2) * (limits.linear, limits.angular)).tolist()
        self._send(top_v * rng.uniform(0.1, 0.7), top_w * rng.random())
        self._run(self._barrier.dead_time + self._rise * rng.uniform(0.5, 1.5))
        v, w = top_v * 0.3 * rng.uniform(-1, 1) ** 3, top_w * min(rng.uniform(0.3, 1.2), 1)
        self._send(v, w)
        self._run(period + 1.5 * self._rise * rng.random())
        end = self._sim.time + self._rise
        while self._motion.sliding and self._sim.time < end:
            self._run(0.02)
        return self._stop(v, w)

    def _stop(self, v: float, w: float) -> Stop:
        """Follow (v, w) for one more period, then brake until the robot rests."""
        self._send(v, w)
        self._watch.sent(self._sim.time, v, w, self._motion.bounds())
        self._run(math.ceil(self._safety.hold * RATE - 1e-6) / RATE)
        self._send(0.0, 0.0)
        self._watch.braked(self._sim.time)
        while self._watch.command:
            if stop := self._run(0.02):
                return stop
        raise InputError(f"the robot does not come to rest within {LONGEST} s of braking")


def learn(
    profile: Profile,
    seed: int = 0,
    *,
    where: RunOptions = RunOptions(),  # noqa: B008
    rounds: int = ROUNDS,
    manoeuvres: int = MANOEUVRES,
) -> EnvelopeBarrier:
    """The result depends on the profile and the seed, and not on the number of workers."""
    with Simulator(profile) as sim:
        zone = probe_zone(sim.physics.touches)
        dead_time, rise = step_response(sim, np.random.default_rng([_STREAM, seed]))
    barrier = EnvelopeBarrier.untried(profile.identity(), seed, zone, dead_time)

    cells = np.arange(len(barrier.sweeps) - 1)
    groups = [tuple(rows.tolist()) for rows in np.array_split(cells, len(cells) // _BATCH)]
    plan = [(i, rows, "", False) for i in range(rounds) for rows in groups]
    for kind, share in KINDS.items():
        count = round(manoeuvres * share) // _BATCH
        plan += [(i % ROUNDS, (), kind, 2 * i >= count) for i in range(count)]
    batches = [Batch(number, *entry) for number, entry in enumerate(plan)]

    make_worker = partial(_Experimenter, profile, barrier.copy(), rise)
    with (
        keeping(as_values(profile), barrier.digest(), seed, rounds, manoeuvres) as finished,
        WorkerPool(make_worker, where, len(batches)) as pool,
    ):
        results = pool.run(dict(enumerate(batches)), "learning", finished)
        reserve = np.zeros(len(barrier.sweeps))
        for batch, packed in zip(batches, results, strict=True):
            for row, stop in itertools.zip_longest(batch.rows, _unpacked(packed)):
                if row is not None:
                    barrier.add_stop(row, stop.path)
                    if stop.span.sliding:
                        barrier.add_stop(SKID, stop.path)
                    continue
                surprise = barrier.cover_stop(stop.span, stop.path) - JITTER
                if batch.late and surprise > 0:
                    reserve = np.maximum(reserve, surprise * alike(barrier, stop.span))
    barrier.sweeps += reserve[:, None]
    return barrier


def alike(barrier: EnvelopeBarrier, span: Span) -> np.ndarray:
    """Per row, whether the next stop may overrun it by as much as one from `span` just did.

    A spin-out is chaotic: however many have been seen, the next may go a little farther. A
    cell's speed counts the slip that it allows, for a robot that spins on the spot may still drift.
    """
    if span.sliding:
        return np.arange(len(barrier.sweeps)) == len(barrier.sweeps) + SKID
    v, w = np.abs(barrier.velocities())
    speed, turn = np.abs(np.reshape(span[:4], (2, 2))).max(axis=1)
    slip = [usual_slip(barrier.speeds[-1], barrier.radius, rate) for rate in w]
    return np.append((np.hypot(v, slip) >= NEARLY * speed) & (w >= NEARLY * turn), False)
