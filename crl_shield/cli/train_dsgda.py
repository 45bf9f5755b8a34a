"""`crl-shield train dsgda`"""

import itertools
from argparse import Namespace
from typing import Any

import numpy as np
from tqdm import tqdm

from crl_shield.cli.main import Report
from crl_shield.navigation import task
from crl_shield.navigation.budgets import load_budgets
from crl_shield.navigation.experience import Ledger
from crl_shield.navigation.navigator import Navigator, State
from crl_shield.navigation.steering import follower_for
from crl_shield.shield.core import Shield
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.trips import trips
from crl_shield.sim.worlds import floor_of, world_maker
from crl_shield.support.errors import InputError
from crl_shield.support.paths import user_path


def run(args: Namespace) -> Report:
    budgets, shield = load_budgets(args.budgets), Shield(args.robot)
    rng = np.random.default_rng(args.seed)
    profile, folder = shield.profile, user_path(args.output)
    steer = follower_for(profile)
    if args.driver == "pdqn":
        steer = task.steering(profile, task.load_policy(profile))
    with Simulator(profile) as sim:
        world = world_maker(args.world, args.start and (*args.start, 0.0))(rng, sim.physics.radius)
        navigator = Navigator(floor_of(args.world, world), budgets, profile, folder, seed=args.seed)
        experience = navigator.know(start := complex(*world.start[:2]))
        experience.save()
        stops = [complex(*goal) for goal in args.goal or ()]
        goals = itertools.cycle(
            [*stops, start] if stops else rng.permutation(experience.graph.points)
        )
        sim.reset(world, rng)
        done, ledger = [], experience.ledger
        experience.ledger = Ledger.blank(budgets)
        try:
            driven = trips(sim, navigator, steer, shield, itertools.islice(goals, args.trips))
            for trip in tqdm(driven, "trips", args.trips, mininterval=1):
                if trip.state is State.REFUSED and stops:
                    raise InputError(trip.why)
                done.append(trip)
        finally:
            experience.ledger = ledger  # a real robot's account has no simulated trips
            experience.save()

    costs = [trip.costs for trip in done if trip.state is not State.REFUSED]
    means = np.mean(costs, axis=0) if costs else 0 * navigator.spent
    counts = {
        state.value: sum(trip.state is state for trip in done)
        for state in (State.ARRIVED, State.REFUSED, State.BLOCKED)
    }
    lines = [
        f"{len(done)} trips: {', '.join(f'{count} {name}' for name, count in counts.items())}",
        *itertools.islice((f"  {trip.why}" for trip in done if trip.why), 3),
        f"{sim.distance:.0f} m driven, damage: {sim.damage}",
        *(
            f"{name}: {mean:.4g} {unit} per trip"
            + f" (budget {limit:g})" * bool(np.isfinite(limit))
            for name, mean, unit, limit in zip(
                budgets.names, means, budgets.units, budgets.limits, strict=True
            )
        ),
        f"saved to {experience.file}; give dsgda_node learned_dir:={folder}",
    ]
    values: dict[str, Any] = {
        "trips": len(done),
        **counts,
        "damage": sim.damage,
        "distance_m": round(sim.distance, 1),
    }
    values |= {
        "mean_costs": dict(zip(budgets.names, means.tolist(), strict=True)),
        "output": str(experience.file),
    }
    return Report(
        values,
        "\n".join(lines),
        int(bool(sim.damage or (means > budgets.limits).any() or not counts["arrived"])),
    )
