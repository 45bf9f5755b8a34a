"""Rain, sun and ghosts in an open hall: the distance beside a clean run's, and full stops."""

import argparse
import math
from functools import partial

import numpy as np
from barn import run_jobs
from page import table

from crl_shield import Shield
from crl_shield.robot.profile import load_profile
from crl_shield.sim.faults import Fault
from crl_shield.sim.loop import drive
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls

WEATHER = ("clean", "ghosts", "rain", "sun")
SIDE, RADIUS = 14.0, 4.0
"""Of the hall, and of the circle that the robot drives in it, m."""


def laps(seconds: float, seed: int, job: tuple[str, str]) -> tuple[float, int]:
    """After a second at rest: the distance at top speed, and the stops. The sun is ahead."""
    profile = load_profile(job[0])
    ahead = -profile.lidar[0].placement[2]
    faults = [] if job[1] == "clean" else [Fault(job[1], bearing=ahead)]
    with Simulator(profile) as sim:
        world = World(walls(SIDE, SIDE), (RADIUS, 0.0, math.pi / 2))
        sim.reset(world, np.random.default_rng(seed), Dynamics(0.8, 0.0, 0.05), faults=faults)

        def circle(*_: object) -> tuple[float, float]:
            x, y, yaw = sim.truth[:3]
            way = math.atan2(y, x) + math.pi / 2 + math.atan(math.hypot(x, y) - RADIUS)
            speed = profile.limits.linear
            return speed, speed / RADIUS + math.remainder(way - yaw, math.tau)

        shield = Shield(profile)
        list(drive(sim, lambda *_: (0.0, 0.0), shield, 1))
        moving = np.array([any(d[:2]) for d in drive(sim, circle, shield, seconds)])
        return sim.distance, int((moving[:-1] & ~moving[1:]).sum())


def _worker(seconds: float, seed: int) -> partial:
    return partial(laps, seconds, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--robots", nargs="+", default=["jackal", "jackal_front_lidar", "turtlebot4"]
    )
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    jobs = [(robot, weather) for robot in args.robots for weather in WEATHER]
    found = dict(
        zip(
            jobs,
            run_jobs(partial(_worker, 60 * args.minutes, args.seed), jobs, "laps"),
            strict=True,
        )
    )
    rows = []
    for robot in args.robots:
        clean, stops = found[robot, "clean"]
        cells = (found[robot, weather] for weather in WEATHER[1:])
        rows.append(
            [f"`{robot}`", f"{clean:.0f} m, {stops}", *(f"{m / clean:.1%}, {n}" for m, n in cells)]
        )
    table(
        ["Robot", "clean: distance, stops", *(f"{name}: distance, stops" for name in WEATHER[1:])],
        rows,
    )


if __name__ == "__main__":
    main()
