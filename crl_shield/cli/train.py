"""`crl-shield train dsgda` and `crl-shield train pdqn`"""

import itertools
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from crl_shield.cli.main import Report
from crl_shield.cli.output import writable
from crl_shield.errors import InputError, require


def run(args: Namespace) -> Report:
    require("sim", "pybullet", "scipy", "PIL", "tqdm")
    return _dsgda(args) if args.learner == "dsgda" else _pdqn(args)


def _dsgda(args: Namespace) -> Report:
    import numpy as np
    from tqdm import tqdm

    from crl_shield.navigation import task
    from crl_shield.navigation.budgets import load_budgets
    from crl_shield.navigation.navigator import Navigator, State
    from crl_shield.navigation.steering import follower
    from crl_shield.shield.core import Shield
    from crl_shield.sim.simulator import Simulator
    from crl_shield.sim.trips import trips
    from crl_shield.sim.worlds import floor_of, world_maker

    budgets, shield, rng = (
        load_budgets(args.budgets),
        Shield(args.robot),
        np.random.default_rng(args.seed),
    )
    profile, folder = shield.profile, args.output.expanduser()
    steer = follower(profile.limits)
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
        done = []
        try:
            driven = trips(sim, navigator, steer, shield, itertools.islice(goals, args.trips))
            for trip in tqdm(driven, "trips", args.trips, mininterval=1):
                if trip.state is State.REFUSED and stops:
                    raise InputError(trip.why)
                done.append(trip)
        finally:
            experience.close_ledger()  # a real robot owes nothing for simulated trips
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


def _pdqn(args: Namespace) -> Report:
    from crl_shield.navigation import task
    from crl_shield.pdqn.agent import PDQN
    from crl_shield.resources import built_in_robots
    from crl_shield.sim.goal_env import GoalEnv, evaluate

    start = time.monotonic()
    with GoalEnv(args.robot, args.world, shielded=not args.no_shield) as env:
        own = task.own_policy(env.profile)
        output = writable(
            args.output or (Path(own.name) if args.robot in built_in_robots() else own), args.force
        )
        checkpoint = args.checkpoint and writable(args.checkpoint, replace=True)
        if checkpoint and checkpoint.exists():
            task.load_policy(env.profile, checkpoint)
            agent = PDQN.load(checkpoint, env, device=args.device)
        else:
            agent = PDQN(env, args.seed, device=args.device, **task.SETTINGS)
            agent.policy.about = task.about(env.profile)
        try:
            agent.learn(args.steps, progress=True, log_dir=args.log_dir)
        except KeyboardInterrupt:
            checkpoint = checkpoint or output.with_name(
                f"{output.stem}.{agent.steps}.checkpoint.npz"
            )
            raise KeyboardInterrupt(f"to go on, pass --checkpoint {checkpoint}") from None
        finally:
            if checkpoint:
                agent.save(checkpoint)
        agent.policy.save(output)
        seconds = round(time.monotonic() - start, 1)
        # Training draws its seeds from below 2³¹.
        unseen = evaluate(env, agent, range(2**31, 2**31 + args.evaluate))

    damage, curve = int(sum(episode.cost for episode in agent.episodes)), []
    for _, group in itertools.groupby(
        agent.episodes, lambda episode: (episode.step - 1) * 20 // agent.steps
    ):
        steps, _, costs, successes = zip(*group, strict=True)
        curve.append(
            {"step": steps[-1], "goals": sum(successes) / len(steps), "damage": sum(costs)}
        )
    values = {
        "steps": agent.steps,
        "episodes": len(agent.episodes),
        "damage": damage,
        "seconds": seconds,
    }
    text = (
        f"{agent.steps} steps in {seconds:.0f} s, damage: {damage}\n"
        f"in unseen worlds: {unseen['goals']} of {args.evaluate} goals at "
        f"{unseen['mean_speed']:.2f} m/s, damage: {unseen['damage']}\nsaved to {output}"
    )
    return Report({**values, "unseen": unseen, "curve": curve, "output": str(output)}, text)
