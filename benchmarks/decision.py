"""The cost of one decision from Python, beside a CBF-QP in daqp and in cbfpy, in the same run.

Every contender gets the same recorded moments of a flat-out drive through clutter, with a
360-beam scan. A figure is the mean over those moments of each one's median time.
"""

import argparse
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from page import table

from crl_shield import Reason, Shield
from crl_shield.evidence.drivers import DRIVERS
from crl_shield.messages import Odometry, Scan
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import world_maker

REPEATS = 15
RADIUS, OFFSET, ALPHA = 0.4, 0.1, 2.0
"""The peers' model: a disc round a point OFFSET ahead of the axle, and ḣ ≥ −ALPHA·h."""


class Moment(NamedTuple):
    odometry: Odometry
    scan: Scan
    command: tuple[float, float]


def record(profile: Profile, seed: int) -> list[Moment]:
    moments, shield = [], Shield(profile, learning=False)
    with Simulator(profile) as sim:
        for episode in range(15):
            rng = np.random.default_rng([seed, episode])
            sim.reset(world_maker("mixed")(rng, sim.physics.radius), rng)
            shield.reset()
            driver = DRIVERS["flat_out"](profile, rng)
            for step, _ in enumerate(drive(sim, driver, shield, 10)):
                if step % 10 == 9:
                    command = driver(sim.time, sim.odometry, sim.scan)
                    odometry, scan = sim.odometry._replace(stamp=0.0), sim.scan._replace(stamp=0.0)
                    moments.append(Moment(odometry, scan, command))
    return moments


def microseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter_ns()
        call()
        times.append(time.perf_counter_ns() - start)
    return float(np.median(times)) / 1000


def time_shield(shield: Shield, moment: Moment) -> tuple[float, float, bool]:
    """A decision; scan intake and a decision; whether the command had to be replaced."""
    odometry, scan, (v, w) = moment
    shield.reset()
    shield.odometry(1.0, odometry)

    def both() -> Reason:
        shield.scan(1.0, scan)
        return shield.filter(1.0, v, w).reason

    reason = both()
    assert not reason.is_fault, reason
    return microseconds(lambda: shield.filter(1.0, v, w)), microseconds(both), reason != Reason.SAFE


def points(scan: Scan, beams: np.ndarray) -> np.ndarray:
    return np.minimum(scan.ranges, scan.range_max)[:, None] * beams - (OFFSET, 0)


def time_daqp(moment: Moment, beams: np.ndarray) -> tuple[float, float]:
    """From points to a command; and the solver's call alone, with the constraints ready."""
    import daqp

    obstacles, wanted = points(moment.scan, beams), -np.array(moment.command)
    hessian, lever = np.eye(2), np.array([2, 2 * OFFSET])
    lower = np.full(len(beams), -1e30)

    def constraints() -> tuple[np.ndarray, np.ndarray]:
        return obstacles * lever, ALPHA * (np.einsum("ij,ij->i", obstacles, obstacles) - RADIUS**2)

    ready = constraints()
    return (
        microseconds(lambda: daqp.solve(hessian, wanted, *constraints(), lower)),
        microseconds(lambda: daqp.solve(hessian, wanted, *ready, lower)),
    )


def cbfpy_filters(beams: np.ndarray) -> dict[str, Callable[[Moment], object]]:
    """Each back end, with the CPU settings that cbfpy recommends."""
    os.environ.update(
        JAX_ENABLE_X64="1",
        JAX_PLATFORMS="cpu",
        XLA_FLAGS="--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
        OPENBLAS_NUM_THREADS="1",
    )
    import jax.numpy as jnp
    from cbfpy import CBF, CBFConfig

    class Config(CBFConfig):
        def f(self, z, *_):
            return jnp.zeros(2)

        def g(self, z, *_):
            return jnp.diag(jnp.array([1, OFFSET]))

        def h_1(self, z, obstacles):
            return jnp.sum((obstacles - z) ** 2, axis=1) - RADIUS**2

        def alpha(self, h, *_):
            return ALPHA * h

    def make(**options: object) -> Callable[[Moment], object]:
        config = Config(n=2, m=2, init_args=(np.ones_like(beams),), **options)
        cbf, origin = CBF.from_config(config), np.zeros(2)
        return lambda m: np.asarray(
            cbf.safety_filter(origin, np.array(m.command), points(m.scan, beams))
        )

    return {
        "qpax": make(backend="qpax"),
        "qpax_hard": make(backend="qpax", relax_qp=False),
        "elastiqp": make(backend="elastiqp", solver_tol=1e-5),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default="jackal")
    parser.add_argument("--beams", type=int, default=360)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()

    profile = load_profile(args.robot)
    profile = replace(profile, lidar=(replace(profile.lidar[0], beams=args.beams),))
    moments, shield = record(profile, args.seed), Shield(profile)
    decision, both, replaced = np.array([time_shield(shield, m) for m in moments]).T
    about = f"{replaced.mean():.0%} are replaced; the slowest takes {decision.max():.0f} µs"
    rows = [
        [f"**Shield: one decision** ({about})", decision.mean()],
        ["**Shield: scan intake and a decision**", both.mean()],
    ]
    if not args.no_peers:
        angles = moments[0].scan.angle_min + moments[0].scan.angle_increment * np.arange(args.beams)
        beams = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        whole, solver = np.mean([time_daqp(moment, beams) for moment in moments], axis=0)
        rows += [
            ["daqp: from points to a command", whole],
            ["daqp: the solver's call alone", solver],
        ]
        for name, run in cbfpy_filters(beams).items():
            times = [microseconds(lambda m=moment, run=run: run(m)) for moment in moments[::3]]
            rows.append([f"cbfpy with {name}: from a scan to a command", np.mean(times)])
    table(["From Python", "Mean time"], [[name, f"{time:.1f} µs"] for name, time in rows])


if __name__ == "__main__":
    main()
