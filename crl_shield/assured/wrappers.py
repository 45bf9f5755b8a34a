"""Gymnasium wrappers: a shield that learns its barrier as it goes, and a damage budget."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, SupportsFloat

import numpy as np

from crl_shield.barrier.tabular import TabularBarrier, check_index
from crl_shield.errors import InputError, require

require("gym", "gymnasium")
import gymnasium  # noqa: E402

Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
DamageRule = Callable[[Any, SupportsFloat, bool, bool, dict[str, Any]], bool]
"""Gets the five values that `step` returns."""


def discrete(space: Any, name: str) -> tuple[int, int]:
    """The size and the first value of a `Discrete` space."""
    if not isinstance(space, gymnasium.spaces.Discrete):
        raise InputError(f"the {name} space must be Discrete, not {space}")
    return int(space.n), int(space.start)


def has_cost(observation: Any, reward: Any, ended: bool, cut: bool, info: dict[str, Any]) -> bool:
    if "cost" not in info or info["cost"] != info["cost"]:
        raise InputError(
            "the step's info has no number under 'cost': pass damage= to say what damage is"
        )
    return bool(info["cost"] > 0)


class _Budgeted(gymnasium.Wrapper[Any, Any, Any, Any]):
    budget: int
    remaining: int
    _states: int
    _first_state: int

    def __init__(
        self, env: gymnasium.Env[Any, Any], budget: int, damage: DamageRule | None
    ) -> None:
        super().__init__(env)
        if not isinstance(budget, Integral) or budget < 0:
            raise InputError(f"budget must be a whole number that is not negative, not {budget!r}")
        self._states, self._first_state = discrete(env.observation_space, "observation")
        self.budget = self.remaining = int(budget)
        self._damage: DamageRule = damage or has_cost

    def _state(self, observation: Any) -> int:
        return check_index("the observation", observation - self._first_state, self._states)

    def _damaged(self, step: Step) -> bool:
        damage = self._damage(*step)
        if damage not in (0, 1):
            raise InputError(f"damage must be 0 or 1, not {damage!r}")
        return bool(damage)


class BudgetWrapper(_Budgeted):
    """The budget-augmented problem, in which a budget of Δ becomes a constraint of no damage.

    The observation is `s * (budget + 1) + K`, where K starts at `budget` and falls with each
    damage. `info["cost"]` is 1, and the episode ends, only when K would fall below 0.
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], budget: int, *, damage: DamageRule | None = None
    ) -> None:
        super().__init__(env, budget, damage)
        self.observation_space = gymnasium.spaces.Discrete(self._states * (self.budget + 1))

    def _observe(self, observation: Any) -> int:
        return self._state(observation) * (self.budget + 1) + self.remaining

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.remaining = self.budget
        return self._observe(observation), info

    def step(self, action: Any) -> Step:
        step = observation, reward, terminated, truncated, info = self.env.step(action)
        damage = self._damaged(step)
        spent, self.remaining = damage > self.remaining, max(self.remaining - damage, 0)
        info = {**info, "cost": float(spent), "damage": damage}
        return self._observe(observation), reward, terminated or spent, truncated, info


class ShieldWrapper(_Budgeted):
    """Learns a barrier from every step, and never takes an action that it knows to be unsafe.

    Such an action is replaced by a random allowed one. `info` gains `executed_action`, `replaced`,
    `damage` and `doomed`: whether the new state has no allowed action.

    Args:
        env: with `Discrete` observations and actions.
        seed: for the replacements.
        damage: what damage is; by default `info["cost"] > 0`.
        barrier: one to go on from; by default a new one. It is kept as `barrier`.
        budget: how much damage each episode may have. What is left is `remaining`.
        when_doomed: `truncate` ends the episode there. `continue` goes on, with the actions that
            need the least budget, which are known to be unsafe.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        seed: int | None = None,
        *,
        damage: DamageRule | None = None,
        barrier: TabularBarrier | None = None,
        budget: int = 0,
        when_doomed: str = "truncate",
    ) -> None:
        super().__init__(env, budget, damage)
        actions, self._first_action = discrete(env.action_space, "action")
        self.barrier = barrier or TabularBarrier(self._states, actions)
        if self.barrier.safe.shape != (self._states, actions):
            shape = self.barrier.safe.shape
            raise InputError(f"the barrier is {shape}, the environment {(self._states, actions)}")
        if when_doomed not in ("truncate", "continue"):
            raise InputError(f"when_doomed must be 'truncate' or 'continue', not {when_doomed!r}")
        self._truncate, self._seed = when_doomed == "truncate", seed
        self._rng = np.random.default_rng(seed)
        self._s: int | None = None

    def _allowed(self) -> np.ndarray:
        if self._s is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self.barrier.allowed(self._s, self.remaining)

    def action_masks(self) -> np.ndarray:
        """The actions to choose from, as sb3-contrib expects: never empty, even when doomed."""
        allowed = self._allowed()
        if allowed.any():
            return allowed
        needed = self.barrier.minimal_budget[self._s]
        return np.asarray(needed == needed.min())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = np.random.default_rng([seed, self._seed or 0])
        self._s, self.remaining = self._state(observation), self.budget
        doomed = not self._allowed().any()
        if doomed:
            needed = self.barrier.minimal_budget[self._s].min()
            warnings.warn(
                f"no policy is almost surely safe from the start state {observation}: "
                f"it needs a budget of {needed:g}",
                stacklevel=2,
            )
        return observation, {**info, "doomed": doomed}

    def step(self, action: Any) -> Step:
        allowed, s = self._allowed(), self._s or 0
        asked = a = check_index("the action", action - self._first_action, len(allowed))
        if not allowed[a]:
            if self._truncate and not allowed.any():  # doomed from the start: nothing is done
                idle = {"executed_action": None, "replaced": True, "damage": False, "doomed": True}
                return s + self._first_state, 0.0, False, True, idle
            choices = self.action_masks()
            a = a if choices[a] else int(self._rng.choice(np.flatnonzero(choices)))
        step = observation, reward, terminated, truncated, info = self.env.step(
            a + self._first_action
        )
        damage, self._s = self._damaged(step), self._state(observation)
        self.barrier.update(s, a, self._s, damage, terminal=terminated)
        self.remaining = max(self.remaining - damage, 0)
        doomed = not terminated and not self._allowed().any()
        added = {"executed_action": a + self._first_action, "replaced": a != asked}
        info = {**info, **added, "damage": damage, "doomed": doomed}
        return observation, reward, terminated, truncated or (doomed and self._truncate), info
