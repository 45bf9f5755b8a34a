"""Trips to and fro in the Intel Research Lab. The short way leads through a walkway with a budget.

    python benchmarks/trips.py MAP.yaml [--trips 200]

Time in the walkway is measured here, from the simulator's true positions.
"""

import argparse
import itertools
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from crl_shield import Shield
from crl_shield.navigation.budgets import Budgets, Zone
from crl_shield.navigation.maps import read_map
from crl_shield.navigation.navigator import Navigator, State
from crl_shield.navigation.steering import follower
from crl_shield.sim.maps import load_map
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.trips import trips

ENDS = 20 + 8.5j, 8 + 28j
LOW, HIGH = 0 + 16j, 12 + 24j
CORNERS = [
    (LOW.real, LOW.imag),
    (HIGH.real, LOW.imag),
    (HIGH.real, HIGH.imag),
    (LOW.real, HIGH.imag),
]
WALKWAY = Zone("walkway", tuple(CORNERS), 3.0)


def in_walkway(x: float, y: float) -> bool:
    return LOW.real < x < HIGH.real and LOW.imag < y < HIGH.imag


class Watched(Simulator):
    walkway = 0.0

    def run(self, seconds):
        self.walkway += seconds * in_walkway(self.truth.x, self.truth.y)
        return super().run(seconds)


def drive_trips(path: Path, budgets: Budgets, count: int, seed: int) -> dict:
    shield, start = Shield("jackal"), time.process_time()
    world = replace(load_map(path)[0], start=(ENDS[0].real, ENDS[0].imag, 0.0))
    navigator = Navigator(read_map(path), budgets, shield.profile, seed=seed)
    goals = itertools.islice(itertools.cycle(ENDS[::-1]), count)
    with Watched(shield.profile) as sim:
        sim.reset(world, np.random.default_rng(seed))
        done = list(trips(sim, navigator, follower(shield.profile.limits), shield, goals))
    return {
        "arrived": sum(trip.state is State.ARRIVED for trip in done),
        "failures": [trip.why for trip in done if trip.why][:5],
        "walkway_s": sim.walkway / count,
        "trip_s": np.mean([trip.costs[0] for trip in done]),
        "distance_m": sim.distance,
        "damage": sim.damage,
        "cpu_s": time.process_time() - start,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("--trips", type=int, default=200)
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()
    for name, zones in ("within the budget", (WALKWAY,)), ("unconstrained", ()):
        result = drive_trips(args.map, Budgets(zones=zones), args.trips, args.seed)
        print(json.dumps({name: result, "budget_s": WALKWAY.time}), flush=True)


if __name__ == "__main__":
    main()
