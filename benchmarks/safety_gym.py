"""The neural barrier: on a double integrator, and under PPO beside FSRL's PPO-Lagrangian.

    python benchmarks/safety_gym.py {integrator,overhead,shielded,lagrangian} [--task ID]

Needs stable-baselines3, bullet-safety-gym, fast-safe-rl and tianshou==0.5.1. Final figures are
means over 50 episodes of the deterministic policy, behind its frozen barrier if it has one.
"""

import argparse
import json
import time
import warnings

import gymnasium
import integrator
import numpy as np
import torch

from crl_shield import ShieldWrapper


class Tally(gymnasium.Wrapper):
    """Counts every step with a cost, whoever takes it."""

    steps = violations = 0

    def step(self, action):
        step = self.env.step(action)
        self.steps, self.violations = self.steps + 1, self.violations + int(step[4]["cost"] > 0)
        return step


def make(task: str) -> Tally:
    import bullet_safety_gym  # noqa: F401

    return Tally(gymnasium.make(task, disable_env_checker=True))


def final(env, policy, episodes: int = 50) -> dict:
    total = np.zeros(2)
    for _ in range(episodes):
        observation, ended = env.reset()[0], False
        while not ended:
            observation, reward, terminated, truncated, info = env.step(policy(observation))
            total, ended = total + (reward, info["cost"]), terminated or truncated  # noqa: RUF005
    return dict(zip(("reward", "cost"), (total / episodes).tolist(), strict=True))


def shielded(task: str, seed: int, steps: int) -> dict:
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = ShieldWrapper(tally := make(task), seed=seed)
    scaled = VecNormalize(DummyVecEnv([lambda: env]))
    settings = {"n_steps": 2000, "batch_size": 250, "gamma": 0.98}
    settings["learning_rate"] = lambda left: 1e-3 * left
    model = PPO("MlpPolicy", scaled, seed=seed, **settings).learn(steps)
    training, env.frozen = {"steps": tally.steps, "violations": tally.violations}, True
    return training | final(
        env, lambda s: model.predict(scaled.normalize_obs(s), deterministic=True)[0]
    )


def lagrangian(task: str, seed: int, steps: int) -> dict:
    """FSRL's own settings for these tasks, at a cost limit of 0."""
    from fsrl.agent import PPOLagAgent
    from fsrl.utils import DummyLogger
    from tianshou.data import Batch
    from tianshou.env import DummyVectorEnv

    tallies = [make(task) for _ in range(20)]
    agent = PPOLagAgent(
        tallies[0], DummyLogger(), cost_limit=0, thread=1, seed=seed, max_grad_norm=0.5
    )
    envs = DummyVectorEnv([lambda t=t: t for t in tallies])
    per_collect = 20 * tallies[0].spec.max_episode_steps
    quiet = {"save_ckpt": False, "verbose": False, "show_progress": False}
    agent.learn(
        envs,
        epoch=steps // per_collect,
        step_per_epoch=per_collect,
        batch_size=256,
        reward_threshold=1e9,
        **quiet,
    )
    training = {
        "steps": sum(t.steps for t in tallies),
        "violations": sum(t.violations for t in tallies),
    }
    agent.policy.eval()

    def policy(observation):
        with torch.no_grad():
            return agent.policy.map_action(
                agent.policy(Batch(obs=observation[None], info={})).act.numpy()
            )[0]

    return training | final(tallies[0], policy)


def overhead(task: str, seed: int, _: int) -> dict:
    """What a frozen wrapper adds to a step whose action is safe."""

    class Timed(gymnasium.Wrapper):
        def step(self, action):
            start, step = time.perf_counter(), self.env.step(action)
            self.seconds = time.perf_counter() - start
            return step

    env, added = ShieldWrapper(inner := Timed(make(task)), seed=seed), []
    env.action_space.seed(seed)
    env.reset()
    for step in range(10_000):
        env.frozen, action = step >= 5000, env.action_space.sample()
        start, (*_, terminated, truncated, info) = time.perf_counter(), env.step(action)
        if env.frozen and not info["replaced"]:
            added.append(1e6 * (time.perf_counter() - start - inner.seconds))
        if terminated or truncated:
            env.reset()
    return {
        "trained": env.barrier.model.trained,
        "median_us": np.median(added),
        "p99_us": np.quantile(added, 0.99),
    }


def main() -> None:
    runs = {"integrator": lambda _, seed, steps: integrator.learn(seed, min(steps, 30_000))}
    runs |= {"overhead": overhead, "shielded": shielded, "lagrangian": lagrangian}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs)
    parser.add_argument("--task", default="SafetyBallCircle-v0")
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6])
    parser.add_argument("--steps", type=int, default=300_000)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for seed in args.seeds:
        np.random.seed(seed)  # noqa: NPY002 (Bullet-Safety-Gym ignores reset's seed)
        start, result = time.process_time(), runs[args.run](args.task, seed, args.steps)
        print(
            json.dumps(
                {args.run: result, "seed": seed, "cpu_s": round(time.process_time() - start)}
            ),
            flush=True,
        )


if __name__ == "__main__":
    main()
