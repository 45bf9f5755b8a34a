"""P-DQN on the original hybrid-action benchmarks: Platform, Goal and Moving.

    python benchmarks/hybrid.py FOLDER [platform goal moving] [--seeds 1 2 3]

FOLDER holds the packages gym_platform, gym_goal and gym_hybrid, which need `gym` and `pygame`. The
score is that of the final greedy policy in 1,000 episodes: its return, or in Goal its goals.
"""

import argparse
import json
import sys
import time
import warnings
from importlib import import_module

import gymnasium
import numpy as np
from gymnasium import spaces

from crl_shield import PDQN

GOAL = {"optimism": 1, "n_step": 1, "noise": 0.2, "exploration": 4000, "settling": 60_000}
MOVING = {"gamma": 0.98, "n_step": 5, "exploration": 10_000, "updates_per_step": 0.4}
TASKS = {
    "platform": ("gym_platform.envs", "PlatformEnv", 60_000, {}),
    "goal": ("gym_goal.envs", "GoalEnv", 300_000, GOAL),
    "moving": ("gym_hybrid", "MovingEnv", 500_000, {**MOVING, "parameters": [[0], [1], []]}),
}


def convert(space):
    if hasattr(space, "spaces"):
        return spaces.Tuple([convert(inner) for inner in space.spaces])
    if hasattr(space, "n"):
        return spaces.Discrete(space.n)
    return spaces.Box(np.minimum(space.low, space.high), np.maximum(space.low, space.high))


class Legacy(gymnasium.Env):
    """The old gym API. Of `(state, steps)`, the state is observed, as in the papers."""

    def __init__(self, task: str) -> None:
        module, name = TASKS[task][:2]
        self.task, self.env = task, getattr(import_module(module), name)()
        self.action_space = convert(self.env.action_space)
        self.observation_space = self.state(convert(self.env.observation_space))

    def state(self, observation):
        return observation if self.task == "moving" else observation[0]

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.env.np_random = np.random.RandomState(seed)
            if self.task == "platform":
                self.env._update_seeds()
        self.steps = 0
        return self.state(self.env.reset()), {}

    def step(self, action):
        if self.task == "moving" and action[0] == 2:
            action = 2, []  # braking reads no parameter
        observation, reward, done, _ = self.env.step(action)
        self.steps += 1
        cut = self.task == "platform" and self.steps >= 200  # as it is registered
        return self.state(observation), reward, done, cut, {}


def score(agent: PDQN, task: str, episodes: int) -> float:
    env, total = Legacy(task), 0.0
    for episode in range(episodes):
        observation, ended = env.reset(seed=10**6 + episode)[0], False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(agent.predict(observation))
            total += reward == 50 if task == "goal" else reward
            ended = terminated or truncated
    return float(total / episodes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()
    sys.path.insert(0, args.folder)
    warnings.simplefilter("ignore")
    for task in args.tasks:
        steps, settings = TASKS[task][2:]
        start = time.process_time()
        scores = [
            score(PDQN(Legacy(task), seed, **settings).learn(steps), task, 1000)
            for seed in args.seeds
        ]
        seconds = round((time.process_time() - start) / len(scores))
        summary = {"mean": np.mean(scores), "worst": min(scores), "scores": scores}
        print(json.dumps({"task": task, **summary, "cpu_s_per_seed": seconds}), flush=True)


if __name__ == "__main__":
    main()
