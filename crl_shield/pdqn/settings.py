"""P-DQN's settings, which `PDQN` takes as keywords."""

from dataclasses import dataclass

from crl_shield.support.settings import setting


@dataclass(frozen=True)
class PDQNSettings:
    gamma: float = setting("the discount", 0.99, bounds=(0, 1))
    n_step: int = setting("rewards that are summed before bootstrapping", 3, bounds=(1, 1000))
    hidden: tuple[int, ...] = setting("each network's layers", (128, 128), bounds=(1, 16384))
    multi_pass: bool = setting("each Q sees only its own action's parameters", True)
    critics: int = setting("Q-networks; targets use the lowest", 2, bounds=(1, 10))
    batch: int = setting("transitions per update", 128, bounds=(1, 1 << 20))
    updates_per_step: float = setting("per transition collected", 0.5, bounds=(0, 1000))
    actor_every: int = setting("updates per step of the parameter network", 2, bounds=(1, 1000))
    critic_rate: float = setting("Adam's step for the Q-networks", 1e-3, bounds=(0, 1))
    actor_rate: float = setting("Adam's step for the parameter network", 3e-4, bounds=(0, 1))
    tau: float = setting("how far the targets follow per update", 0.01, bounds=(0, 1))
    leaps: float = setting(
        "the pull towards replayed parameters that Q prefers", 5, bounds=(0, 1000)
    )
    smoothing: float = setting("noise on the targets' parameters", 0.05, bounds=(0, 1))
    replay: int = setting("transitions kept", 1_000_000, bounds=(1, 1e9))
    warm_up: int = setting("transitions before the first update", 1000, bounds=(1, 1e9))
    exploration: int = setting("steps until half of the actions are greedy", 3000, bounds=(1, 1e9))
    epsilon: float = setting("the least share of random actions", 0.02, bounds=(0, 1))
    noise: float = setting(
        "the largest spread of the noise on greedy parameters", 0.3, bounds=(0, 2)
    )
    optimism: float = setting(
        "a reward for going on, in typical rewards, that fades as exploration does",
        0,
        bounds=(0, 100),
    )
    settling: int = setting(
        "updates after which Adam's steps have halved", 30_000, bounds=(1, 1e12)
    )
    device: str = setting("where torch trains, such as `cuda`", "cpu")
    threads: int = setting("torch's threads while learning", 1, bounds=(1, 1024))
