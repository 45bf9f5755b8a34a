"""A P-DQN policy. It needs neither torch nor Gymnasium."""

from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.neural.actions import Actions
from crl_shield.neural.layers import checked
from crl_shield.neural.observations import Observations
from crl_shield.pdqn import kernels
from crl_shield.support.archive import POLICY
from crl_shield.support.errors import InputError


def layer_sizes(
    observations: Observations, actions: Actions, hidden: tuple[int, ...]
) -> tuple[list[int], list[int]]:
    """Of the parameter network s → x, and of the Q-network (s, x) → a value per choice."""
    s, x = observations.size, actions.size
    return [s, *hidden, x], [s + x, *hidden, actions.n]


def passes(actions: Actions, multi_pass: bool) -> np.ndarray:
    """For each pass through the Q-network, the parameters that are not set to 0."""
    return actions.owns if multi_pass else np.ones((1, actions.size), np.float32)


def check_mask(mask: Any, n: int) -> np.ndarray:
    allowed = np.array(mask, bool)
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
        sizes, copies = layer_sizes(observations, actions, shape["hidden"]), int(shape["critics"])
        self.actor, self.critic = checked(actor, sizes[0]), checked(critic, sizes[1], copies)
        """The weights, which it goes on sharing with whoever trains them."""
        self._critic = critic, np.array(sizes), copies, passes(actions, shape["multi_pass"])
        self._everything = np.ones(actions.n, bool)
        blank = np.zeros(observations.size, np.float32)  # compile now, and not while driving
        actions.action(0, self.best_of(blank, 0, self.choose(blank, None)[1][None]))

    def predict(self, observation: Any, mask: Any = None) -> Any:
        """The best action, as a member of the action space. `mask` is true for those allowed."""
        allowed = None if mask is None else check_mask(mask, self.actions.n)
        return self.actions.action(*self.choose(self.observations.flatten(observation), allowed))

    def choose(self, vector: np.ndarray, allowed: np.ndarray | None) -> tuple[int, np.ndarray]:
        s, x = self.observations.standardise(vector), np.empty(self.actions.size, np.float32)
        allowed = self._everything if allowed is None else allowed
        return kernels.choose(self.actor, *self._critic, s, allowed, x), x

    def best_of(self, vector: np.ndarray, k: int, candidates: np.ndarray) -> np.ndarray:
        """The row of parameters with the highest Q for choice k."""
        s = self.observations.standardise(vector)
        return np.asarray(candidates[kernels.best_of(*self._critic, s, k, candidates)])

    def contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header = {
            "observations": self.observations.layout,
            "actions": self.actions.layout,
            "shape": self.shape,
            "about": self.about,
            "reward_gain": self.reward_gain,
        }
        weights = {"actor": self.actor, "critic": self.critic}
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
