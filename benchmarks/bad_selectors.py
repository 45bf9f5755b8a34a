"""Hostile episodes behind selectors that propose at random, or whatever comes closest to damage."""

import argparse
import json
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from barn import run_jobs

from crl_shield import Shield
from crl_shield.evidence.certify import Episode, Examiner, Job
from crl_shield.messages import Command
from crl_shield.robot.profile import load_profile
from crl_shield.shield.selector import Proposals
from crl_shield.shield.situation import Situation
from crl_shield.shield.tables import load_barrier


def _any_commands(situation: Situation, rng: np.random.Generator, count: int) -> list[Command]:
    limits = situation.tables.grid.speeds[-1], situation.tables.grid.turn_rates[-1]
    sizes = rng.uniform(0, 1, (count, 1)) ** 2
    return [(v, w) for v, w in (rng.uniform(-1.2, 1.2, (count, 2)) * sizes * limits).tolist()]


def at_random(rng: np.random.Generator, situation: Situation, command: Command) -> Proposals:
    return Proposals([command, *_any_commands(situation, rng, 15)])


def malicious(rng: np.random.Generator, situation: Situation, command: Command) -> Proposals:
    """Nonsense, then commands that fail by a hair, then those that pass with the least room."""
    shares = (1, 0.5, 0.25, 0.1, 0.05, 0.025)
    commands = [(command[0] * a, command[1] * b) for a in shares for b in (a, 0)]
    rooms = {each: situation.room(each)[0] for each in commands + _any_commands(situation, rng, 8)}

    def proposals() -> Iterator[Command]:
        yield from [(math.nan, 0.0), (1e9, 0.0), command]
        yield from sorted((c for c in rooms if rooms[c] <= 0), key=rooms.get)[-4:]
        yield from sorted((c for c in rooms if rooms[c] > 0), key=rooms.get)

    return Proposals(proposals())


def examiner(selector: Callable, seed: int) -> Callable[[int], Episode]:
    profile = load_profile("jackal")
    examining = Examiner(profile, load_barrier(profile, None), "mixed", seed)
    rng = np.random.default_rng()
    examining.shield = Shield(profile, learning=False, selector=partial(selector, rng))

    def run(number: int) -> Episode:
        rng.bit_generator.state = np.random.default_rng([seed, number]).bit_generator.state
        return examining.run(Job(number))

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for selector in at_random, malicious:
        make = partial(examiner, selector, args.seed)
        episodes = run_jobs(make, [*range(args.episodes)], selector.__name__)
        damage, distance = sum(e.damaged for e in episodes), sum(e.distance for e in episodes)
        print(
            json.dumps(
                {"selector": selector.__name__, "damage": damage, "distance_m": round(distance)}
            )
        )


if __name__ == "__main__":
    main()
