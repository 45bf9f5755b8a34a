"""Q-learning and SARSA. Behind a `ShieldWrapper` they are assured: they keep to its mask."""

import random
from typing import Any, NamedTuple

import numpy as np

from crl_shield.assured.guards import discrete
from crl_shield.support.errors import InputError


class Episode(NamedTuple):
    reward: float
    damage: int
    steps: int


class QLearning:
    """Q(s, a) += α · (r + γ · max Q(s′, a′) − Q(s, a)), with the maximum over allowed a′ only.

    An unconstrained Q* plus the barrier would not be optimal: it values paths that are not safe.
    Exploration is ε-greedy among the allowed actions, and ties are broken at random.
    """

    def __init__(
        self,
        env: Any,
        seed: int | None = None,
        *,
        alpha: float = 0.1,
        gamma: float = 0.99,
        epsilon: float = 0.1,
    ) -> None:
        for name, value in {"alpha": alpha, "gamma": gamma, "epsilon": epsilon}.items():
            if not 0 <= value <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {value!r}")
        self.env, self.alpha, self.gamma, self.epsilon = env, alpha, gamma, epsilon
        states, self._first_state = discrete(env.observation_space, "observation")
        actions, self._first_action = discrete(env.action_space, "action")
        self.q = np.zeros((states, actions))
        self._seed, self._random = seed, random.Random(seed)
        masked = env.has_wrapper_attr("action_masks")
        self._masks = env.get_wrapper_attr("action_masks") if masked else lambda: [True] * actions

    def learn(self, episodes: int) -> list[Episode]:
        """Episodes have to end: give an endless environment a `TimeLimit`."""
        return [self._episode(self.epsilon, self.alpha) for _ in range(episodes)]

    def evaluate(self, episodes: int, epsilon: float = 0.0) -> list[Episode]:
        """Episodes that leave `q` as it is; greedy, unless `epsilon` is given."""
        return [self._episode(epsilon, 0.0) for _ in range(episodes)]

    def _choose(self, s: int, epsilon: float) -> tuple[int, float]:
        """An action, and the value to bootstrap from."""
        values, allowed = self.q[s].tolist(), [a for a, ok in enumerate(self._masks()) if ok]
        best = max(values[a] for a in allowed)
        if self._random.random() >= epsilon:
            allowed = [a for a in allowed if values[a] == best]
        a = self._random.choice(allowed)
        return a, self._bootstrap(values[a], best)

    def _bootstrap(self, chosen: float, best: float) -> float:
        return best

    def _episode(self, epsilon: float, alpha: float) -> Episode:
        observation, _ = self.env.reset(seed=self._seed)
        self._seed, s = None, observation - self._first_state
        (a, _), total, damage, steps = self._choose(s, epsilon), 0.0, 0, 0
        while True:
            observation, reward, terminated, truncated, info = self.env.step(a + self._first_action)
            executed = info.get("executed_action", a + self._first_action)
            if executed is None:
                return Episode(total, damage, steps)
            s_next, taken = observation - self._first_state, executed - self._first_action
            a, future = self._choose(s_next, epsilon)
            target = reward + (0 if terminated else self.gamma * future)
            self.q[s, taken] += alpha * (target - self.q[s, taken])
            s, total, steps = s_next, total + reward, steps + 1
            damage += bool(info.get("damage", info.get("cost", 0) > 0))
            if terminated or truncated:
                return Episode(total, damage, steps)


class Sarsa(QLearning):
    """Q(s, a) += α · (r + γ · Q(s′, a′) − Q(s, a)), where a′ is the action taken next."""

    def _bootstrap(self, chosen: float, best: float) -> float:
        return chosen
