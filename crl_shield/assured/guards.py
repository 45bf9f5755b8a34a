"""What `ShieldWrapper` does with each kind of barrier."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from crl_shield.barrier.neural import NeuralBarrier
from crl_shield.barrier.tabular import TabularBarrier, check_index
from crl_shield.support.errors import InputError, require

require("gym", "gymnasium")
import gymnasium  # noqa: E402


class Verdict(NamedTuple):
    action: Any
    """None if nothing is to be done."""
    replaced: bool


def discrete(space: Any, name: str) -> tuple[int, int]:
    """The size and the first value of a `Discrete` space."""
    if not isinstance(space, gymnasium.spaces.Discrete):
        raise InputError(f"the {name} space must be Discrete, not {space}")
    return int(space.n), int(space.start)


class TabularGuard:
    def __init__(self, env: Any, barrier: Any, seed: int | None, when_doomed: str | None) -> None:
        self._states, self._first_state = discrete(env.observation_space, "observation")
        actions, self._first_action = discrete(env.action_space, "action")
        self.barrier = barrier or TabularBarrier(self._states, actions)
        shape = (
            self.barrier.safe.shape if isinstance(self.barrier, TabularBarrier) else "not a table"
        )
        if shape != (self._states, actions):
            raise InputError(f"the barrier is {shape}, the environment {(self._states, actions)}")
        self.truncates, self._seed = when_doomed != "continue", seed
        self._rng = np.random.default_rng(seed)

    def _state(self, observation: Any) -> int:
        return check_index("the observation", observation - self._first_state, self._states)

    def begin(self, observation: Any, budget: int, seed: int | None) -> bool:
        """Whether the episode is doomed."""
        if seed is not None:
            self._rng = np.random.default_rng([seed, self._seed or 0])
        if doomed := self.doomed(observation, budget):
            needed = self.barrier.minimal_budget[self._state(observation)].min()
            warnings.warn(
                f"no policy is almost surely safe from the start state {observation}: "
                f"it needs a budget of {needed:g}",
                stacklevel=3,
            )
        return doomed

    def doomed(self, observation: Any, budget: int) -> bool:
        return not self.barrier.allowed(self._state(observation), budget).any()

    def masks(self, observation: Any, budget: int) -> np.ndarray:
        allowed = self.barrier.allowed(s := self._state(observation), budget)
        if allowed.any():
            return np.asarray(allowed)
        needed = self.barrier.minimal_budget[s]
        return np.asarray(needed == needed.min())

    def choose(self, observation: Any, action: Any, budget: int) -> Verdict:
        choices = self.masks(observation, budget)
        asked = check_index("the action", action - self._first_action, len(choices))
        if self.truncates and self.doomed(observation, budget):
            return Verdict(None, True)
        a = asked if choices[asked] else int(self._rng.choice(np.flatnonzero(choices)))
        return Verdict(a + self._first_action, a != asked)

    def learn(
        self, observation: Any, action: Any, following: Any, damage: bool, ended: bool
    ) -> None:
        s, s_next = self._state(observation), self._state(following)
        self.barrier.update(s, action - self._first_action, s_next, damage, terminal=ended)


class NeuralGuard:
    """It may be wrong that a state is doomed, so it ends no episode, and looks for a way out."""

    truncates = False

    def __init__(self, env: Any, barrier: Any, seed: int | None, when_doomed: str | None) -> None:
        self.barrier = barrier or NeuralBarrier(env.observation_space, env.action_space, seed)
        if not (
            isinstance(self.barrier, NeuralBarrier)
            and self.barrier.fits(env.observation_space, env.action_space)
        ):
            raise InputError("the barrier was learned for other observations or actions")
        if when_doomed == "truncate":
            raise InputError("when_doomed='truncate' needs Discrete observations and actions")
        self._cornered = False

    def begin(self, observation: Any, budget: int, seed: int | None) -> bool:
        return not self.barrier.allowed(observation).any()

    def doomed(self, observation: Any, budget: int) -> bool:
        """Whether the last step began with no allowed action. Asking anew would double the cost."""
        return self._cornered

    def masks(self, observation: Any, budget: int) -> np.ndarray:
        allowed = self.barrier.allowed(observation)
        return np.asarray(allowed | ~allowed.any())

    def choose(self, observation: Any, action: Any, budget: int) -> Verdict:
        chosen, allowed = self.barrier.filter(observation, action)
        self._cornered = not allowed
        if not allowed and chosen is not action:
            mine, theirs = self.barrier.actions.read(chosen), self.barrier.actions.read(action)
            chosen = (
                action if mine[0] == theirs[0] and np.array_equal(mine[1], theirs[1]) else chosen
            )
        return Verdict(chosen, chosen is not action)

    def learn(
        self, observation: Any, action: Any, following: Any, damage: bool, ended: bool
    ) -> None:
        self.barrier.update(observation, action, following, damage, terminal=ended)
