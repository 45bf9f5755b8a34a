"""A P-DQN policy in NumPy. It needs neither torch nor Gymnasium."""

from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.archive import POLICY
from crl_shield.errors import InputError
from crl_shield.neural.actions import Actions
from crl_shield.neural.layers import Layers
from crl_shield.neural.observations import Observations

ONE = np.float32(1)


def layer_sizes(
    observations: Observations, actions: Actions, hidden: tuple[int, ...]
) -> tuple[list[int], list[int]]:
    """Of the parameter network s → x, and of the Q-network (s, x) → a value per choice."""
    s, x = observations.size, actions.size
    return [s, *hidden, x], [s + x, *hidden, actions.n]


def check_mask(mask: Any, n: int) -> np.ndarray:
    allowed = np.asarray(mask, bool)
    if allowed.shape != (n,) or not allowed.any():
        raise InputError(f"an action mask has {n} entries and allows an action, unlike {mask!r}")
    return allowed


class Policy:
    """x = x(s; θ), and the allowed k with the highest Q(s, k, x_k; ω) by the first Q-network.

    `about` is saved with it, for whatever the application has to know of a policy.
    """

    def __init__(
        self,
        observations: Observations,
        actions: Actions,
        shape: dict[str, Any],
        actor: np.ndarray,
        critic: np.ndarray,
    ) -> None:
        self.observations, self.actions, self.shape = observations, actions, shape
        self.about: dict[str, Any] = {}
        self.reward_gain = 0.0
        """What rewards are multiplied by in Q's values; 0 until learning has begun."""
        actor_sizes, critic_sizes = layer_sizes(observations, actions, shape["hidden"])
        self.actor = Layers(actor, actor_sizes)
        self.critic = Layers(critic, critic_sizes, shape["critics"])
        self._passes = np.hstack([np.ones((actions.n, observations.size), "f"), actions.owns])

    def predict(self, observation: Any, mask: Any = None) -> Any:
        """The best action, as a member of the action space. `mask` is true for those allowed."""
        allowed = None if mask is None else check_mask(mask, self.actions.n)
        return self.actions.action(*self.choose(self.observations.flatten(observation), allowed))

    def choose(self, vector: np.ndarray, allowed: np.ndarray | None) -> tuple[int, np.ndarray]:
        s = self.observations.standardise(vector)
        x = self.actor(s)
        np.minimum(np.maximum(x, -ONE, out=x), ONE, out=x)
        both = np.concatenate((s, x))
        multi_pass = self.shape["multi_pass"]
        q = self.critic(both * self._passes).diagonal() if multi_pass else self.critic(both)
        return int((q if allowed is None else np.where(allowed, q, -np.inf)).argmax()), x

    def best_of(self, vector: np.ndarray, k: int, candidates: np.ndarray) -> np.ndarray:
        """The row of parameters with the highest Q for choice k."""
        s = np.tile(self.observations.standardise(vector), (len(candidates), 1))
        both = np.hstack((s, candidates)) * (self._passes[k] if self.shape["multi_pass"] else ONE)
        return np.asarray(candidates[self.critic(both)[:, k].argmax()])

    def contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header = {
            "observations": self.observations.layout,
            "actions": self.actions.layout,
            "shape": self.shape,
            "about": self.about,
            "reward_gain": self.reward_gain,
        }
        weights = {"actor": self.actor.weights, "critic": self.critic.weights}
        return header, {**weights, "moments": self.observations.moments}

    def save(self, path: str | Path) -> None:
        POLICY.write(Path(path), "pdqn", *self.contents())

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        """From a policy's file, or from a checkpoint."""
        header, arrays = POLICY.read(Path(path), "pdqn", leave_out=("replay",))
        with POLICY.interpreting(Path(path)):
            return cls.from_contents(header, arrays)

    @classmethod
    def from_contents(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Policy":
        spaces = Observations(header["observations"]), Actions(header["actions"])
        policy = cls(*spaces, header["shape"], arrays["actor"], arrays["critic"])
        policy.observations.restore(arrays["moments"])
        policy.about, policy.reward_gain = header["about"], header["reward_gain"]
        return policy
