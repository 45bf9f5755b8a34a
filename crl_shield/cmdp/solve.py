"""Solve a known CMDP, and certify the answer.

The dissipative iteration moves the policy and the prices towards the saddle point of
L(π, μ) = V⁰(π) + μ·(V(π) − h). No theorem covers it in policy space, so its last iterates are then
mixed to meet the thresholds exactly, and best responses to the mixture's prices join them until
the dual bound is within the tolerance (Dantzig-Wolfe, which ends after finitely many).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crl_shield.cmdp import kernels
from crl_shield.cmdp.mixture import Mix, Mixer
from crl_shield.cmdp.problem import Problem, numbers
from crl_shield.cmdp.result import Certificate, Infeasible, Memory, Result
from crl_shield.support.errors import InputError, ShieldError

TOLERANCE = 1e-4
ROUNDING = 1e-7
"""A shortfall below this share of a signal's spread is rounding, and not infeasibility."""
POLICY_STEP, PRICE_STEP, RHO = 3.0, 0.3, 0.1
"""For signals in units of their spread."""
COLD_STEPS, WARM_STEPS, LAST_ITERATES = 30, 6, 6
MAX_RESPONSES = 5000


def solve_cmdp(
    transitions: Any,
    rewards: Any,
    thresholds: Any,
    gamma: float,
    start: Any,
    *,
    allowed: Any = None,
    names: Sequence[str] | None = None,
    warm: Result | None = None,
    tolerance: float = TOLERANCE,
) -> Result:
    """Maximise V⁰ subject to Vⁱ ≥ hᵢ, where Vⁱ = (1 − γ) E Σₜ γᵗ rⁱ(Sₜ, Aₜ).

    Args:
        transitions: (S·A, S), sparse or dense. Row `s * A + a` is P(· | s, a).
        rewards: (1 + n, S, A), the objective first. A cost is a negative reward.
        thresholds: the n lower bounds h.
        gamma: the discount γ.
        start: the distribution of S₀.
        allowed: a `TabularBarrier` or (S, A) booleans. Other pairs get no probability.
        names: of the constraints, for `Infeasible`'s message.
        warm: the result for a similar problem of the same size.
        tolerance: the largest gap, as a share of the objective's spread over policies.

    Raises:
        Infeasible: if no policy meets the thresholds.
    """
    problem = Problem(transitions, rewards, thresholds, gamma, start, allowed, names)
    return solve(problem, warm, tolerance)


def solve(problem: Problem, warm: Result | None = None, tolerance: float = TOLERANCE) -> Result:
    if not 1e-7 <= numbers("tolerance", tolerance, ()) <= 1:
        raise InputError(f"tolerance: {tolerance} is outside 1e-7 to 1")
    if warm and (warm.policy.shape, warm.certificate.prices.shape) != (
        problem.shape,
        problem.thresholds.shape,
    ):
        raise InputError("warm: the result of a problem of another size")
    search = _Search(problem, tolerance, warm)
    search.dissipate(WARM_STEPS if warm else COLD_STEPS)
    return search.result(search.optimise(search.reach_thresholds()))


class _Search:
    def __init__(self, problem: Problem, tolerance: float, warm: Result | None) -> None:
        self._problem, self._tolerance = problem, tolerance
        self._policies: list[np.ndarray] = []
        self._values: list[np.ndarray] = []
        self._bound, self._responses, self._mixer = np.inf, 0, Mixer(len(problem.thresholds))
        self._prices = np.zeros(len(problem.thresholds))
        self._v = np.zeros(problem.shape[0])
        self._uniform = problem.usable / problem.usable.sum(axis=1, keepdims=True)
        # Spreads are measured on policies, because rewards' own ranges can be far larger.
        self._noise = 1e-6 * np.abs(problem.signals).max(axis=1).clip(1e-290)
        self._aim = problem.thresholds + 1e-4 * self._noise[1:]
        """Just inside the thresholds, so that rounding leaves no slack below 0."""
        self._add(self._uniform)
        if warm:
            self._v, self._prices = warm.memory.v, warm.certificate.prices
            for policy in warm.memory.policies:
                self._add(self._permitted(policy))
            self._policy = self._permitted(warm.policy)
        else:
            self._respond(self._prices, tolerance * self._noise[0] * 1e3)
            self._policy = self._greedy

    @property
    def _spread(self) -> np.ndarray:
        """Of each signal over the policies seen, so no more than its range over all policies."""
        spread = np.ptp(self._values, axis=0)
        needed = np.append(0, self._problem.thresholds - np.max(self._values, axis=0)[1:])
        return np.asarray(np.maximum(np.maximum(spread, needed), self._noise))

    def _permitted(self, policy: np.ndarray) -> np.ndarray:
        policy = policy * self._problem.usable
        return _normalised(policy, self._uniform)

    def _add(self, policy: np.ndarray) -> np.ndarray:
        # Most of a policy is 0, and a hundred dense ones would outweigh the model.
        self._policies.append(_pack(policy))
        self._values.append(self._problem.values(self._problem.occupancy(policy)))
        return self._values[-1]

    def _respond(self, prices: np.ndarray, accuracy: float) -> None:
        """Add the best response to these prices, which also bounds the optimum."""
        self._greedy, self._v, bound = self._best_response(np.append(1, prices), self._v, accuracy)
        bound -= prices @ self._aim
        if bound < self._bound:
            self._bound, self._prices, self._fallback = bound, prices, self._greedy

    def _best_response(
        self, weights: np.ndarray, v: np.ndarray, accuracy: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        self._responses += 1
        if self._responses > MAX_RESPONSES:
            raise ShieldError(f"no certificate after {MAX_RESPONSES} steps: raise the tolerance")
        response = self._problem.best_response(weights, v, accuracy)
        self._add(response[0])
        return response

    def dissipate(self, steps: int) -> None:
        """μ⁺ = [μ + η(h − V(π)) − ρ(μ − μ̂)]₊,  π⁺ = Π[π + η′ Q(π, μ⁺) − ρ(π − π̂)].

        μ̂ and π̂ follow by ρ of their distance. The steps shrink whenever μ turns round.
        """
        problem, spread, policy = self._problem, self._spread, self._policy
        values = problem.values(problem.occupancy(policy, 1e-7))
        unit = spread[0] / spread[1:]
        mu = self._prices / unit
        mu_hat, policy_hat, moved, scale = mu.copy(), policy.copy(), np.zeros_like(mu), 1.0
        if not mu.any() and (values[1:] >= problem.thresholds).all():
            steps = 0  # nothing binds
        for left in reversed(range(steps)):
            pull = RHO * (mu - mu_hat)
            lack = (problem.thresholds - values[1:]) / spread[1:]
            move = np.maximum(scale * PRICE_STEP * lack - pull, -mu)
            scale *= 0.7 if move @ moved < 0 else 1
            mu, mu_hat, moved = mu + move, mu_hat + pull, move

            reward = problem.reward(np.append(1, mu * unit))
            self._v = problem.state_values(policy, reward, self._v, 1e-4)
            push = scale * POLICY_STEP / spread[0] * problem.action_values(reward, self._v)
            pull = RHO * (policy - policy_hat)
            policy, policy_hat = kernels.project(policy + push - pull), policy_hat + pull
            if left < LAST_ITERATES:
                values = self._add(policy)
            else:
                values = problem.values(problem.occupancy(policy, 1e-7))
        self._respond(mu * unit, self._tolerance * spread[0] / 4)

    def reach_thresholds(self) -> np.ndarray:
        """Add policies until a mixture meets the thresholds, and return what it does meet."""
        problem, v, least = self._problem, np.zeros_like(self._v), 0.0
        while True:
            spread = self._spread
            mix = self._mixer.best(np.array(self._values), self._aim, spread, elastic=True)
            shortfall = np.maximum(problem.thresholds - mix.values[1:], 0)
            total = float((shortfall / spread[1:]).sum())
            if total <= ROUNDING:
                return np.asarray(np.minimum(self._aim, mix.values[1:] - 1e-11 * spread[1:]))
            # If no policy has μ·V ≥ μ·h, none meets all the constraints with μᵢ > 0.
            accuracy = max(total * self._tolerance, ROUNDING) / 4
            _, v, bound = self._best_response(np.append(0, mix.prices), v, accuracy)
            least = mix.prices @ problem.thresholds - bound
            if (
                least > 0
                and mix.prices @ (problem.thresholds - mix.values[1:]) - least <= 4 * accuracy
            ):
                conflict = np.flatnonzero(mix.prices * spread[1:] > 1e-9)
                raise _infeasible(problem, conflict, shortfall * (shortfall > 1e-9 * spread[1:]))

    def optimise(self, thresholds: np.ndarray) -> Mix:
        while True:
            spread = self._spread
            mix = self._mixer.best(np.array(self._values), thresholds, spread, elastic=False)
            gap, enough = self._bound - mix.values[0], self._tolerance * spread[0] * 0.9
            if gap <= enough:
                return mix
            self._respond(mix.prices, max(enough, min(gap, spread[0]) / 30) / 4)

    def result(self, mix: Mix) -> Result:
        problem, used = self._problem, np.flatnonzero(mix.weights)
        policies = [_unpack(self._policies[j], problem.shape) for j in used]
        mixed = sum(
            w * problem.occupancy(p) for w, p in zip(mix.weights[used], policies, strict=True)
        )
        # Where the mixture never goes, the best response to the final prices leads back.
        policy = _normalised(
            np.asarray(mixed), self._fallback, 1e-9 * (1 - problem.gamma) / len(self._v)
        )
        occupancy = problem.occupancy(policy)
        bound = self._bound + self._prices @ (self._aim - problem.thresholds)
        certificate = _certificate(problem, problem.values(occupancy), bound, self._prices)
        return Result(policy * problem.allowed, occupancy, certificate, Memory(policies, self._v))


def certify(problem: Problem, policy: Any, prices: Any) -> Certificate:
    """The certificate of any policy and any prices, such as D-SGDA's, in a known model."""
    policy = numbers("policy", policy, problem.shape)
    prices = numbers("prices", prices, problem.thresholds.shape)
    if policy.min() < 0 or np.abs(policy.sum(axis=1) - 1).max() > 1e-6 or (prices < 0).any():
        raise InputError("each row of policy must be a distribution, and no price negative")
    bound = problem.best_response(np.append(1, prices), np.zeros(len(policy)), 0)[2]
    values = problem.values(problem.occupancy(policy / policy.sum(axis=1, keepdims=True)))
    return _certificate(problem, values, bound - prices @ problem.thresholds, prices)


def _certificate(
    problem: Problem, values: np.ndarray, bound: float, prices: np.ndarray
) -> Certificate:
    gap = max(float(bound - values[0]), 0.0)
    return Certificate(float(values[0]), gap, values[1:], values[1:] - problem.thresholds, prices)


def _infeasible(problem: Problem, conflict: np.ndarray, shortfall: np.ndarray) -> Infeasible:
    names = " and ".join(problem.names[i] for i in conflict)
    lacks = (f"{problem.names[i]} by {shortfall[i]:.4g}" for i in np.flatnonzero(shortfall))
    message = (
        f"no policy meets {names}{' together' * (len(conflict) > 1)}: "
        f"the nearest misses {' and '.join(lacks)}"
    )
    return Infeasible(message, tuple(conflict.tolist()), shortfall)


def _normalised(weights: np.ndarray, otherwise: np.ndarray, least: float = 0.0) -> np.ndarray:
    totals = weights.sum(axis=1, keepdims=True)
    return np.divide(weights, totals, out=otherwise.copy(), where=totals > least)


def _pack(policy: np.ndarray) -> np.ndarray:
    pairs = np.flatnonzero(policy)
    return np.stack([pairs, policy.ravel()[pairs]])


def _unpack(packed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    policy = np.zeros(shape)
    policy.ravel()[packed[0].astype(int)] = packed[1]
    return policy
