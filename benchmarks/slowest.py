"""Every call of a shield during a long hostile drive, each timed once, as it comes.

The time is the thread's own, so it leaves out what the operating system gives to others.
"""

import argparse
import gc
import time

import numpy as np
from page import table

from crl_shield import Decision, Shield
from crl_shield.evidence.drivers import DRIVERS
from crl_shield.messages import Odometry, Scan
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import world_maker

EPISODE = 60.0


class Timed:
    """Stands in for a shield. `times` are in µs."""

    def __init__(self, shield: Shield) -> None:
        self._shield, self._scan = shield, 0.0
        self.times: dict[str, list[float]] = {
            name: [] for name in ("odometry", "scan", "decision", "scan and decision")
        }

    def _time(self, name: str, call: object, *arguments: object) -> object:
        start = time.thread_time_ns()
        result = call(*arguments)
        self.times[name].append((time.thread_time_ns() - start) / 1000)
        return result

    def odometry(self, now: float, odometry: Odometry) -> None:
        self._time("odometry", self._shield.odometry, now, odometry)

    def scan(self, now: float, scan: Scan) -> None:
        self._time("scan", self._shield.scan, now, scan)
        self._scan = self.times["scan"][-1]

    def damage(self, now: float) -> None:
        self._shield.damage(now)

    def filter(self, now: float, linear: float, angular: float) -> Decision:
        decision = self._time("decision", self._shield.filter, now, linear, angular)
        if self._scan:
            self.times["scan and decision"].append(self._scan + self.times["decision"][-1])
        self._scan = 0.0
        return decision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default="jackal")
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    shield = Shield(args.robot, background=True)  # as in the node, which learns on another thread
    timed, distance, damage = Timed(shield), 0.0, 0
    with Simulator(shield.profile) as sim:
        gc.freeze()  # as in the node
        for episode in range(args.minutes):
            rng = np.random.default_rng([args.seed, episode])
            sim.reset(world_maker("mixed")(rng, sim.physics.radius), rng)
            shield.reset()
            driver = [*DRIVERS.values()][episode % len(DRIVERS)](shield.profile, rng)
            for _ in drive(sim, driver, timed, EPISODE):
                pass
            shield.lessons.clear()
            distance, damage = distance + sim.distance, damage + sim.damage
    rows = [
        [
            name,
            len(times),
            *(f"{t:.0f} µs" for t in (np.mean(times), np.percentile(times, 99), max(times))),
        ]
        for name, times in timed.times.items()
    ]
    table(
        [f"{distance:.0f} m, {damage} damage", "Calls", "Mean", "99th percentile", "Slowest"], rows
    )


if __name__ == "__main__":
    main()
