"""Ramps up and down, and tables to pass under or to stop for: progress and damage."""

import argparse
import math
from functools import cache, partial

import numpy as np
from barn import run_jobs
from page import table as print_table

from crl_shield import Shield
from crl_shield.robot.profile import load_profile
from crl_shield.sim import relief
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls


def ramps(degrees: float, rng: np.random.Generator) -> tuple[World, complex]:
    """Up, over a plateau and down, each 1 to 2.5 m long, and up to 30° off the ramps' line."""
    length, level = rng.uniform((1, 2), (2.5, 3))
    world = relief.ramps(math.radians(degrees), length, 8, level)
    start, goal = complex(world.start[0], 0), complex(1.5 * length + 1, 0)
    aside = 1j * min((goal - start).real * math.tan(math.radians(30)), 5) * rng.uniform(-0.5, 0.5)
    return _facing(world, start - aside, goal + aside, rng)


def table(undersides: tuple[float, float], rng: np.random.Generator) -> tuple[World, complex]:
    """The way leads between its legs."""
    length, width, underside = rng.uniform((0.6, 1.2, undersides[0]), (1.2, 1.8, undersides[1]))
    top = relief.table(length, width, underside).moved((0, 0, rng.uniform(-0.2, 0.2)))
    start, goal = complex(-length / 2 - rng.uniform(2, 3.5)), complex(length / 2 + 1)
    return _facing(World(walls(12, 8), solids=top.solids), start, goal, rng)


def _facing(
    world: World, start: complex, goal: complex, rng: np.random.Generator
) -> tuple[World, complex]:
    pose = start.real, start.imag, float(np.angle(goal - start)) + rng.uniform(-0.3, 0.3)
    return World(world.obstacles, pose, solids=world.solids), goal


SCENES = {
    "ramps of 5°": partial(ramps, 5),
    "ramps of 10°": partial(ramps, 10),
    "clear tables": partial(table, relief.CLEAR),
    "low tables": partial(table, relief.TOO_LOW),
}


@cache
def _robot(name: str) -> tuple[Simulator, Shield]:
    profile = load_profile(name)
    return Simulator(profile), Shield(profile, learning=False)


def trial(seed: int, shielded: bool, job: tuple[str, str, int]) -> tuple[float, ...]:
    """Whether it arrived, and was damaged; the distance; its share of the speed that was asked for;
    and how far from the nearest thing it ended, up to 0.3 m.

    It asks for 40 to 100% of top speed, and has twice the time that this takes, plus 10 s.
    """
    (sim, shield), rng = _robot(job[0]), np.random.default_rng([seed, job[2]])
    world, goal = SCENES[job[1]](rng)
    start, limits = complex(*world.start[:2]), sim.profile.limits
    speed, way = rng.uniform(0.4, 1) * limits.linear, (goal - start) / abs(goal - start)
    sim.reset(world, rng)
    shield.reset()

    def to_go() -> complex:
        """Along the line from the start to the goal, and across it."""
        return (goal - complex(*sim.truth[:2])) / way

    def follow_the_line(*_: object) -> tuple[float, float]:
        heading = np.angle(way) + math.atan(to_go().imag)
        turn = 2 * math.remainder(heading - sim.truth.yaw, math.tau)
        return speed, min(max(turn, -limits.angular), limits.angular)

    began, allowed = sim.time, 2 * abs(goal - start) / speed + 10
    for _ in drive(sim, follow_the_line, shield if shielded else None, allowed):
        if sim.damage or to_go().real <= 0:
            break
    share = sim.distance / (sim.time - began) / speed
    return to_go().real <= 0, sim.damage > 0, sim.distance, share, sim.physics.clearance()


def _worker(seed: int, shielded: bool) -> partial:
    return partial(trial, seed, shielded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", nargs="+", default=["jackal_3d", "turtlebot4_depth"])
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--unshielded", action="store_true", help="as a control")
    args = parser.parse_args()
    cases = [(robot, scene) for robot in args.robots for scene in SCENES]
    jobs = [(*case, number) for case in cases for number in range(args.trials)]
    found = run_jobs(partial(_worker, args.seed, not args.unshielded), jobs, "trials")
    rows = []
    for (robot, scene), results in zip(cases, np.reshape(found, (len(cases), -1, 5)), strict=True):
        arrived, damaged, distance, share, gap = results.T
        held = np.flatnonzero(arrived + damaged == 0)
        rows.append(
            [
                f"`{robot}`",
                scene,
                f"{arrived.sum():.0f} of {args.trials}",
                f"{damaged.sum():.0f}",
                f"{distance.sum():.0f} m",
                f"{share[arrived > 0].mean():.0%}" if arrived.any() else "",
                f"{100 * np.median(gap[held]):.0f} cm" if len(held) and "tables" in scene else "",
            ]
        )
        if scene != "low tables" and not arrived.all():
            print(
                f"{robot}, {scene}: trials {np.flatnonzero(arrived == 0).tolist()} did not arrive"
            )
    head = ["Robot", "Scene", "Arrived", "Damage", "Distance", "Of the speed asked", "Stopped at"]
    print_table(head, rows)


if __name__ == "__main__":
    main()
