"""A known finite problem: its exact barrier, and how many samples it takes to learn that."""

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np

from crl_shield.barrier.tabular import TabularBarrier
from crl_shield.support.errors import InputError


class FiniteMDP:
    """Vectors with one entry per possible transition. Each pair's probabilities sum to 1."""

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        s: Any,
        a: Any,
        s_next: Any,
        damage: Any,
        probability: Any,
        terminal: Any = False,
    ) -> None:
        # Checks the indices, also those of impossible transitions.
        TabularBarrier(n_states, n_actions).update(s, a, s_next, damage, terminal=terminal)
        p = np.asarray(probability, float)
        if p.shape != np.shape(s) or not (p >= 0).all():
            raise InputError("probability must have one value per transition, none negative")
        pairs = np.asarray(s, np.int64) * n_actions + np.asarray(a, np.int64)
        totals = np.bincount(pairs, p, n_states * n_actions)
        for pair in np.flatnonzero(np.abs(totals - 1) > 1e-6):
            where = divmod(int(pair), n_actions)
            raise InputError(
                f"the probabilities of (s, a) = {where} sum to {totals[pair]:g}, not 1"
            )
        rows = np.stack(
            [
                pairs,
                np.where(terminal, n_states, np.asarray(s_next, np.int64)),
                np.asarray(damage, np.int64),
            ],
            axis=1,
        )
        rows, index = np.unique(rows[p > 0], axis=0, return_inverse=True)
        self.n_states, self.n_actions = n_states, n_actions
        self._pairs, self._next, self._damage = rows.T
        self._probability = np.bincount(index.ravel(), p[p > 0])
        self._first = np.searchsorted(self._pairs, np.arange(n_states * n_actions + 1)).tolist()
        self._cumulative = np.append(0, np.cumsum(self._probability)).tolist()

    @classmethod
    def from_gymnasium(cls, env: Any, damage: Callable[[int, float, bool], bool]) -> "FiniteMDP":
        """From a toy-text environment's `P`. `damage` gets s′, the reward and `terminated`."""
        rows = [
            (s, a, s_next, damage(s_next, reward, ended), p, ended)
            for s, actions in env.unwrapped.P.items()
            for a, outcomes in actions.items()
            for p, s_next, reward, ended in outcomes
        ]
        return cls(env.observation_space.n, env.action_space.n, *zip(*rows, strict=True))

    def sample(self, s: int, a: int, rng: np.random.Generator) -> tuple[int | None, bool]:
        """The generative model: s′, or None if the episode ends, and the damage."""
        pair = s * self.n_actions + a
        first, end = self._first[pair : pair + 2]
        e = bisect_right(self._cumulative, self._cumulative[first] + rng.random(), first, end) - 1
        s_next = int(self._next[e])
        return None if s_next == self.n_states else s_next, bool(self._damage[e])

    def barrier(self) -> TabularBarrier:
        """B*, with the minimal budgets."""
        barrier, ended = TabularBarrier(self.n_states, self.n_actions), self._next == self.n_states
        s, a = np.divmod(self._pairs, self.n_actions)
        barrier.update(s, a, np.where(ended, 0, self._next), self._damage, terminal=ended)
        return barrier

    @property
    def least_probability(self) -> float:
        """μ: the least probability of any possible (s′, damage)."""
        return float(self._probability.min())

    def lag(self) -> int:
        """L: the most transitions by which an agent at an unsafe pair can put off possible damage.

        It is 1 if every unsafe pair can do damage at once, and 0 if no pair is unsafe.
        """
        order = np.argsort(self._next)
        first = np.searchsorted(self._next[order], np.arange(self.n_states + 1))
        left, unsafe = np.full(self.n_states, self.n_actions), np.zeros(len(self._first) - 1, bool)
        lag, found = 0, np.unique(self._pairs[self._damage == 1])
        while len(found):
            lag, unsafe[found] = lag + 1, True
            states, counts = np.unique(found // self.n_actions, return_counts=True)
            left[states] -= counts
            into = [order[first[s] : first[s + 1]] for s in states[left[states] == 0]]
            found = np.unique(self._pairs[np.concatenate([order[:0], *into])])
            found = found[~unsafe[found]]
        return lag

    def expected_time_bound(self) -> float:
        return expected_time_bound(
            self.n_states, self.n_actions, self.least_probability, self.lag()
        )

    def sample_bound(self, delta: float) -> int:
        return sample_bound(
            self.n_states, self.n_actions, self.least_probability, self.lag(), delta
        )


def expected_time_bound(n_states: int, n_actions: int, least_probability: float, lag: int) -> float:
    """E[T] ≤ (L + 1) · (S·A / μ) · Σ 1/k, for k up to S·A.

    T is the number of samples, drawn uniformly from the pairs still thought safe, until B = B*.
    """
    if not (0 < least_probability <= 1 and lag >= 0 and n_states > 0 and n_actions > 0):
        raise InputError(
            "least_probability must be in (0, 1], the sizes positive, and lag at least 0"
        )
    pairs = int(n_states) * int(n_actions)
    exact = min(pairs, 10**6)  # beyond that, the integral bounds the rest of the sum from above
    harmonic = float(np.sum(1 / np.arange(1, exact + 1))) + math.log(pairs / exact)
    return (lag + 1) * pairs / least_probability * harmonic


def sample_bound(
    n_states: int, n_actions: int, least_probability: float, lag: int, delta: float
) -> int:
    """After (1 + ln 1/δ) times the bound on E[T], B = B* with probability at least 1 − δ."""
    if not 0 < delta < 1:
        raise InputError(f"delta must be between 0 and 1, not {delta!r}")
    mean = expected_time_bound(n_states, n_actions, least_probability, lag)
    return math.ceil((1 - math.log(delta)) * mean)
