"""Gymnasium wrappers: a shield that learns its barrier as it goes, and a damage budget."""

from collections.abc import Callable
from copy import deepcopy
from numbers import Integral
from typing import Any, SupportsFloat

import numpy as np

from crl_shield.assured.guards import NeuralGuard, TabularGuard, discrete, gymnasium
from crl_shield.barrier.tabular import check_index
from crl_shield.support.errors import InputError

Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
DamageRule = Callable[[Any, SupportsFloat, bool, bool, dict[str, Any]], bool]
"""Gets the five values that `step` returns."""


def has_cost(observation: Any, reward: Any, ended: bool, cut: bool, info: dict[str, Any]) -> bool:
    if "cost" not in info or info["cost"] != info["cost"]:
        raise InputError(
            "the step's info has no number under 'cost': pass damage= to say what damage is"
        )
    return bool(info["cost"] > 0)


class _Budgeted(gymnasium.Wrapper[Any, Any, Any, Any]):
    budget: int
    remaining: int

    def __init__(
        self, env: gymnasium.Env[Any, Any], budget: int, damage: DamageRule | None
    ) -> None:
        super().__init__(env)
        if not isinstance(budget, Integral) or budget < 0:
            raise InputError(f"budget must be a whole number that is not negative, not {budget!r}")
        self.budget = self.remaining = int(budget)
        self._damage: DamageRule = damage or has_cost

    def _damaged(self, step: Step) -> bool:
        if len(step) != 5:
            raise InputError(f"step returned {len(step)} values; wrap one of six in CostInInfo")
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
        self._states, self._first_state = discrete(env.observation_space, "observation")
        self.observation_space = gymnasium.spaces.Discrete(self._states * (self.budget + 1))

    def _observe(self, observation: Any) -> int:
        state = check_index("the observation", observation - self._first_state, self._states)
        return state * (self.budget + 1) + self.remaining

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
    """Learns a barrier from every step, and replaces the actions that it knows to be unsafe.

    With `Discrete` observations and actions the barrier is an exact `TabularBarrier`, and the
    replacement a random allowed action. Otherwise it is a `NeuralBarrier`, and a near one. `info`
    gains `executed_action`, `replaced`, `damage` and `doomed`: whether no action is allowed.

    Args:
        seed: for the replacements, or the networks.
        damage: what damage is; by default `info["cost"] > 0`.
        barrier: one to go on from; by default a new one. It is kept as `barrier`.
        frozen: use the barrier as it is. This is an attribute too.
        budget: tabular only: the damage that each episode may have. What is left is `remaining`.
        when_doomed: `truncate` ends the episode there, and is the tabular default. `continue` goes
            on, with the actions that lead to the least damage.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        seed: int | None = None,
        *,
        damage: DamageRule | None = None,
        barrier: Any = None,
        frozen: bool = False,
        budget: int = 0,
        when_doomed: str | None = None,
    ) -> None:
        super().__init__(env, budget, damage)
        if when_doomed not in (None, "truncate", "continue"):
            raise InputError(f"when_doomed must be 'truncate' or 'continue', not {when_doomed!r}")
        spaces = env.observation_space, env.action_space
        finite = all(isinstance(space, gymnasium.spaces.Discrete) for space in spaces)
        if budget and not finite:
            raise InputError("a budget needs Discrete observations and actions")
        self._guard: TabularGuard | NeuralGuard = (TabularGuard if finite else NeuralGuard)(
            env, barrier, seed, when_doomed
        )
        self.barrier, self.frozen = self._guard.barrier, frozen
        self._last: Any = None

    @property
    def _observation(self) -> Any:
        if self._last is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self._last

    def _keep(self, observation: Any) -> None:
        """An environment may write its next observation into the same array."""
        self._last = (
            observation.copy() if isinstance(observation, np.ndarray) else deepcopy(observation)
        )

    def action_masks(self) -> np.ndarray:
        """The actions to choose from, as sb3-contrib expects: never empty, even when doomed."""
        return self._guard.masks(self._observation, self.remaining)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._keep(observation)
        self.remaining = self.budget
        return observation, {**info, "doomed": self._guard.begin(observation, self.budget, seed)}

    def step(self, action: Any) -> Step:
        guard, before = self._guard, self._observation
        action, replaced = guard.choose(before, action, self.remaining)
        added = {"executed_action": action, "replaced": replaced}
        if action is None:  # doomed from the start
            return before, 0.0, False, True, {**added, "damage": False, "doomed": True}
        step = self.env.step(action)
        damage, (observation, reward, terminated, truncated, info) = self._damaged(step), step
        self._keep(observation)
        if not self.frozen:
            guard.learn(before, action, observation, damage, terminated)
        self.remaining = max(self.remaining - damage, 0)
        doomed = not terminated and guard.doomed(observation, self.remaining)
        info = {**info, **added, "damage": damage, "doomed": doomed}
        return observation, reward, terminated, truncated or (doomed and guard.truncates), info


class CostInInfo(gymnasium.Env[Any, Any]):
    """For Safety-Gymnasium, whose step returns the cost as the third of six values."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = env.observation_space
        self.action_space = env.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, info

    def step(self, action: Any) -> Step:
        observation, reward, cost, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {**info, "cost": cost}

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()
