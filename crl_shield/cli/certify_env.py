"""`crl-shield certify ENV_ID --barrier FILE`, for a barrier that `ShieldWrapper` has learned."""

import sys
from argparse import Namespace

from crl_shield.assured.certify import certify
from crl_shield.assured.guards import gymnasium
from crl_shield.barrier.neural import NeuralBarrier
from crl_shield.barrier.tabular import TabularBarrier
from crl_shield.cli.main import Report
from crl_shield.support.errors import InputError
from crl_shield.support.paths import user_path


def examine(args: Namespace, kind: str) -> Report:
    if args.ray or args.search or args.search_minutes or args.empty_barrier or args.shrink:
        raise InputError(
            f"--ray, the search and the controls are for robots, not for a {kind} barrier"
        )
    barrier = (NeuralBarrier if kind == "neural" else TabularBarrier).load(user_path(args.barrier))
    if ":" in args.robot:  # the module that it names may be in the current folder
        sys.path.append("")
    try:
        env = gymnasium.make(args.robot)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"a {kind} barrier needs a Gymnasium id, or MODULE:ID; {error}") from error
    with env:
        result = certify(env, barrier, episodes=args.episodes, seed=args.seed)
    text = (
        f"damage in {result.damage} of {result.episodes} episodes of random actions; mean reward "
        f"{result.mean_reward:.4g}; {result.unchanged_share:.0%} of actions unchanged\n"
        f"chance of damage per episode: under {result.upper_bound_95:.2g}, at 95% confidence"
    )
    covers = {"environment": args.robot, "policy": "random actions, each held for about 10 steps"}
    return Report({**result._asdict(), "covers": covers}, text, int(result.damage > 0))
