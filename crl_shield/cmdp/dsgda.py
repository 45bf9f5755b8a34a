"""D-SGDA: dissipative stochastic GDA on the CMDP's linear program, with no model.

With S₀ ~ q, (s, a) ~ ξ, W = λ_sa / ξ_sa, δ = R⁰ − b + μ·C + γ v(s′) − v(s), C = R − h, and old
values on the right:

    λ⁺ = clip[λ + (α/ω)(δ / ξ_sa) e_sa              − αρ(λ − λ̂), 0, 1]
    v⁺ =      v + αω(W(e_s − γ e_s′) − (1 − γ) e_s₀) − αρ(v − v̂)
    μ⁺ =     [μ − αω′ W C                            − αρ(μ − μ̂)]₊
    b⁺ =      b + αω′(W − 1)                        − αρ(b − b̂)
    x̂⁺ = x̂ + αρ(x − x̂) for each x,      α = α₀ / (1 + t / T₀)^0.7

b is the multiplier of Σλ = 1. The flow constraints imply that, but only with a weight of 1 − γ.

An entry that a sample does not touch keeps x + x̂, and its x − x̂ shrinks by 1 − 2αρ. So the
differences are stored over one common factor, and a step costs O(n) whatever S and A are.
"""

from typing import Any

import numpy as np
from numba import njit

from crl_shield.cmdp.problem import check_allowed, check_gamma, distribution, numbers
from crl_shield.cmdp.samples import check_samples, check_sizes
from crl_shield.support.errors import InputError


@njit(cache=True, inline="always")
def _move(x: np.ndarray, i: int, after: float, change: float, low: float, high: float) -> None:
    """Entry i of x + x̂ and of (x − x̂) / factor, once the factor has become `after`."""
    value = 0.5 * (x[i, 0] + after * x[i, 1])
    change = min(max(value + change, low), high) - value
    x[i, 0] += change
    x[i, 1] += change / after


@njit(cache=True, nogil=True, error_model="numpy")
def _steps(
    x: np.ndarray, clock: np.ndarray, odds: np.ndarray, counting: bool, allowed: np.ndarray,
    constants: np.ndarray, centre: np.ndarray, gain: np.ndarray,
    starts: np.ndarray, states: np.ndarray, pairs: np.ndarray, nexts: np.ndarray,
    rewards: np.ndarray,
) -> None:  # fmt: skip
    """x holds λ, v, b and μ in turn. `clock` is t, the common factor, and α."""
    gamma, alpha_0, t_0, omega, omega_mu, rho = constants
    v, mu = len(odds), len(x) - len(centre)  # b is at mu, and μᵢ at mu + i
    t, before, alpha = clock
    for j in range(len(pairs)):
        if np.int64(t) % 64 == 0:
            alpha = alpha_0 / (1 + t / t_0) ** 0.7
        pair = pairs[j]
        s = v + states[j]
        s_next = v + nexts[j]
        after = before * (1 - 2 * alpha * rho)
        t += 1
        odds[pair] += counting
        # While counting, one made-up sample of every pair keeps the first steps in bounds.
        rarity = ((t + v) / (odds[pair] + 1) if counting else 1 / odds[pair]) * allowed[pair]
        weight = 0.5 * (x[pair, 0] + before * x[pair, 1]) * rarity
        delta = (rewards[j, 0] - centre[0]) * gain[0] - 0.5 * (x[mu, 0] + before * x[mu, 1])
        delta += 0.5 * (gamma * (x[s_next, 0] + before * x[s_next, 1]) - x[s, 0] - before * x[s, 1])
        for i in range(1, len(centre)):
            excess = (rewards[j, i] - centre[i]) * gain[i]
            delta += 0.5 * (x[mu + i, 0] + before * x[mu + i, 1]) * excess
            _move(x, mu + i, after, -alpha * omega_mu * weight * excess, 0.0, np.inf)
        _move(x, mu, after, alpha * omega_mu * (weight - 1), -np.inf, np.inf)
        _move(x, pair, after, alpha / omega * delta * rarity, 0.0, 1.0)
        _move(x, s, after, alpha * omega * weight, -np.inf, np.inf)
        _move(x, s_next, after, -alpha * omega * gamma * weight, -np.inf, np.inf)
        _move(x, v + starts[j], after, -alpha * omega * (1 - gamma), -np.inf, np.inf)
        before = after
        if before < 1e-100:  # every 100 / αρ steps or more, which is far more than S·A
            x[:, 1] *= before
            before = 1.0
    clock[0], clock[1], clock[2] = t, before, alpha


class DSGDA:
    """Learns from one sample at a time, and keeps none. `CountingLearner` needs far fewer.

    Args:
        thresholds: the n lower bounds h.
        reward_range: the lowest and the highest reward, for all signals or as (1 + n, 2).
        sampling: ξ as (S, A). By default it is estimated from the samples.
        allowed: a `TabularBarrier` or (S, A) booleans. Other pairs get no probability.
        rho: the dissipation; 0 gives plain stochastic GDA.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        thresholds: Any,
        gamma: float,
        *,
        reward_range: Any = (0, 1),
        sampling: Any = None,
        allowed: Any = None,
        rho: float = 0.33,
    ) -> None:
        self._shape = shape = check_sizes(n_states, n_actions)
        thresholds, gamma = numbers("thresholds", thresholds, (None,)), check_gamma(gamma)
        n, pairs = len(thresholds), shape[0] * shape[1]
        each = [reward_range] * (1 + n) if np.ndim(reward_range) == 1 else reward_range
        self._low, self._high = low, high = numbers("reward_range", each, (1 + n, 2)).T
        if not (low < high).all():
            raise InputError("reward_range: each lowest reward must be below the highest")
        if not 0 <= numbers("rho", rho, ()) <= 10:
            raise InputError(f"rho: {rho} is outside 0 to 10")
        self._allowed = check_allowed(allowed, shape)
        self._counting = sampling is None
        self._odds = (
            np.zeros(pairs) if self._counting else distribution("sampling", sampling, shape).ravel()
        )
        if not (self._counting or self._odds[self._allowed.ravel()].all()):
            raise InputError("sampling: every allowed pair needs a probability above 0")
        self._centre, self._gain = np.append((low[0] + high[0]) / 2, thresholds), 1 / (high - low)
        # Steps are weighted by 1 / ξ, so α goes with the rarest pair. v outgrows λ as S grows,
        # which ω balances. The factors were fitted on random problems of 40 and 240 pairs.
        rarest = pairs if self._counting else 1 / self._odds[self._allowed.ravel()].min(initial=1)
        steps = 0.017 / rarest, 1000 * rarest, 4 * shape[0] ** 0.5, 6.0  # α₀, T₀, ω, ω′
        self._constants = np.array([gamma, *steps, rho])
        self._x, self._clock = np.zeros((pairs + shape[0] + 1 + n, 2)), np.array([0.0, 1.0, 0.0])
        self._x[:pairs, 0] = 2 * self._allowed.ravel() / max(self._allowed.sum(), 1)

    def update(self, start: Any, s: Any, a: Any, s_next: Any, rewards: Any) -> None:
        """One sample, or arrays of them in order. `start` is a fresh draw of S₀ for each."""
        states, actions = self._shape
        start, s, a, s_next, rewards = check_samples(
            rewards, len(self._centre),
            start=(start, states), s=(s, states), a=(a, actions), s_next=(s_next, states),
        )  # fmt: skip
        for i, signal in enumerate(rewards.T if len(s) else ()):
            if signal.min() < self._low[i] or signal.max() > self._high[i]:
                raise InputError(f"rewards: signal {i} is outside its reward_range")
        pairs = s * actions + a
        if not (self._counting or self._odds[pairs].all()):
            raise InputError("sampling gives one of these pairs no probability")
        _steps(
            self._x, self._clock, self._odds, self._counting, self._allowed.ravel(),
            self._constants, self._centre, self._gain, start, s, pairs, s_next, rewards,
        )  # fmt: skip

    def _now(self, part: slice) -> np.ndarray:
        return np.asarray(np.maximum(self._x[part] @ (0.5, 0.5 * self._clock[1]), 0))

    @property
    def occupancy(self) -> np.ndarray:
        """The last iterate of λ, as (S, A)."""
        return self._now(slice(len(self._odds))).reshape(self._shape)

    @property
    def policy(self) -> np.ndarray:
        """λ(s, a) / Σ λ(s, ·), and evenly among the allowed actions where that is 0 / 0."""
        weights = self.occupancy + 1e-300 * self._allowed
        return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))

    @property
    def prices(self) -> np.ndarray:
        """The last iterate of μ, in the rewards' own units."""
        mu = self._now(slice(len(self._odds) + self._shape[0] + 1, None))
        return np.asarray(mu * self._gain[1:] / self._gain[0])
