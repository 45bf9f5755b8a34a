"""`crl-shield train pdqn`"""

import itertools
import time
from argparse import Namespace
from pathlib import Path

from crl_shield.cli.main import Report
from crl_shield.cli.output import unused, writable
from crl_shield.navigation import task
from crl_shield.pdqn.agent import PDQN
from crl_shield.sim.goal_env import GoalEnv, evaluate
from crl_shield.support.errors import InputError
from crl_shield.support.resources import is_built_in


def run(args: Namespace) -> Report:
    start = time.monotonic()
    with GoalEnv(args.robot, args.world, shielded=not args.no_shield) as env:
        own = task.own_policy(env.profile)
        output = writable(
            args.output or (Path(own.name) if is_built_in(args.robot) else own), args.force
        )
        checkpoint = args.checkpoint and writable(args.checkpoint, replace=True)
        if checkpoint and checkpoint.resolve() == output.resolve():
            raise InputError("--checkpoint and --output must be different files")
        if checkpoint and checkpoint.exists():
            task.load_policy(env.profile, checkpoint)
            agent = PDQN.load(checkpoint, env, device=args.device)
        else:
            agent = PDQN(env, args.seed, device=args.device, **task.SETTINGS)
            agent.policy.about = task.about(env.profile)
        try:
            agent.learn(args.steps, progress=True, log_dir=args.log_dir)
        except (KeyboardInterrupt, BrokenPipeError):  # `| tee` ends with the terminal too
            stem = f"{output.with_suffix('')}.{agent.steps}"
            checkpoint = checkpoint or unused(stem, ".checkpoint.npz")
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
