"""P-DQN against XuanCe's, on an environment that costs almost nothing. Needs `xuance`.

Both have one hidden layer of 128 per network, one Q-network, a batch of 128, and one update of both
networks per step. XuanCe's agent also has a layer of "representation", which is switched off here.
"""

import contextlib
import io
import tempfile
import time
import timeit
from argparse import Namespace
from importlib.resources import files

import gymnasium
import numpy as np
import torch
import yaml
from gymnasium.spaces import Box, Discrete, Tuple
from page import table

from crl_shield import PDQN

WARM_UP, STEPS = 1200, 4000


class Cheap(gymnasium.Env):
    """The sizes of Platform."""

    observation_space = Box(0, 1, (9,))
    action_space = Tuple([Discrete(3), Tuple([Box(0, 1, (1,))] * 3)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(9, np.float32), {}

    def step(self, action):
        state = self.np_random.random(9, np.float32)
        return state, float(action[1][action[0]][0]), bool(state[0] < 0.1), False, {}


class ForXuanCe(Cheap):
    observation_space = Box(0, 1, (9,))
    observation_space.spaces = (Cheap.observation_space,)  # it is read as a Box and as a Tuple
    num_envs, max_episode_steps = 1, 200

    def step(self, action):
        state, reward, ended, *_ = super().step(action)
        return (state, 1), reward, ended, {}


def measure(learn, act) -> tuple[float, float]:
    """Steps per CPU-second, and microseconds per action."""
    learn(WARM_UP)
    start = time.process_time()
    learn(STEPS)
    rate, state = STEPS / (time.process_time() - start), Cheap().reset(seed=0)[0]
    return rate, min(timeit.repeat(lambda: act(state), number=1000, repeat=5)) * 1e3


def xuance() -> tuple[float, float]:
    from xuance.torch.agents import PDQN_Agent

    config = yaml.safe_load((files("xuance") / "configs/basic.yaml").read_text())
    config |= yaml.safe_load((files("xuance") / "configs/pdqn/Platform.yaml").read_text())
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        config |= {"log_dir": folder, "model_dir": folder, "device": "cpu", "parallels": 1}
        agent = PDQN_Agent(
            Namespace(**{**config, "representation": "Basic_Identical"}), ForXuanCe()
        )
        agent.log_infos = lambda *_: None  # ours writes no logs here either

        def act(state):
            agent.epsilon = 0
            return agent.get_actions(state)

        return measure(agent.train, act)


def main() -> None:
    torch.set_num_threads(1)
    same = {"hidden": 128, "critics": 1, "batch": 128, "updates_per_step": 1, "actor_every": 1}
    rate, action = xuance()
    rows = [["XuanCe's P-DQN", f"{rate:,.0f}", f"{action:.0f} µs"]]
    for name, multi_pass in (
        ("`PDQN`, single pass as in XuanCe", False),
        ("`PDQN`, multi-pass", True),
    ):
        agent = PDQN(Cheap(), 0, multi_pass=multi_pass, **same)
        ours, acting = measure(agent.learn, agent.predict)
        rows.append(
            [name, f"{ours:,.0f} ({ours / rate:.1f}×)", f"{acting:.1f} µs ({action / acting:.1f}×)"]
        )
    table(["Learner", "Steps per CPU-second", "One action"], rows)


if __name__ == "__main__":
    main()
