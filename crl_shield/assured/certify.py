"""A wrapper's barrier, measured: how often a policy behind it is still damaged."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from crl_shield.assured.wrappers import DamageRule, ShieldWrapper
from crl_shield.support.confidence import upper_bound
from crl_shield.support.errors import InputError

_STREAM = 2


class Measured(NamedTuple):
    episodes: int
    damage: int
    """The number of episodes with damage."""
    upper_bound_95: float
    mean_reward: float
    unchanged_share: float


def certify(
    env: Any,
    barrier: Any,
    policy: Callable[[Any], Any] | None = None,
    *,
    episodes: int = 300,
    seed: int = 0,
    damage: DamageRule | None = None,
    max_steps: int = 10_000,
) -> Measured:
    """With the barrier frozen. The bound holds for this policy and these starts, and no others.

    `env` has no shield of its own. The default policy holds random actions for about 10 steps.
    """
    if isinstance(env, ShieldWrapper) or episodes < 1:
        raise InputError("certify needs the environment without its ShieldWrapper, and an episode")
    shielded = ShieldWrapper(
        env, seed, damage=damage, barrier=barrier, frozen=True, when_doomed="continue"
    )
    rng, damaged, total, steps, replaced = np.random.default_rng([_STREAM, seed]), 0, 0.0, 0, 0
    env.action_space.seed(int(rng.integers(2**31)))
    for _ in range(episodes):
        # Learners take small seeds, so these episodes are not among theirs.
        observation, hit = shielded.reset(seed=int(rng.integers(2**31, 2**32)))[0], False
        for step in range(max_steps):
            if policy:
                action = policy(observation)
            elif not step or rng.random() < 0.1:
                action = env.action_space.sample()
            observation, reward, terminated, truncated, info = shielded.step(action)
            hit, total = hit or info["damage"], total + float(reward)
            steps, replaced = steps + 1, replaced + info["replaced"]
            if terminated or truncated:
                break
        damaged += hit
    return Measured(
        episodes, damaged, upper_bound(damaged, episodes), total / episodes, 1 - replaced / steps
    )
