"""A known CMDP, checked, and what can be computed about one policy or one set of prices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from crl_shield.barrier.tabular import TabularBarrier
from crl_shield.cmdp import kernels
from crl_shield.cmdp.result import Infeasible
from crl_shield.support.errors import InputError

EXACT = 1e-12
"""The relative residual of an evaluation that a certificate rests on."""
MAX_GAMMA = 1 - 1e-6


def numbers(name: str, value: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    """Finite floats of a shape, in which None is any size."""
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: expected an array of numbers ({error})") from None
    if array.ndim != len(shape) or any(
        n not in (None, m) for n, m in zip(shape, array.shape, strict=True)
    ):
        wanted = str(shape).replace("None", "any")
        raise InputError(f"{name}: expected the shape {wanted}, got {array.shape}")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name}{where or ''} is NaN or infinite")
    return array


def distribution(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = numbers(name, value, shape)
    if array.min() < 0 or abs(array.sum() - 1) > 1e-6:
        raise InputError(f"{name}: probabilities must not be negative, and must sum to 1")
    return np.asarray(array / array.sum())


def check_gamma(gamma: Any) -> float:
    if not 0 <= numbers("gamma", gamma, ()) <= MAX_GAMMA:
        raise InputError(f"gamma: {gamma} is outside 0 to {MAX_GAMMA}")
    return float(gamma)


def check_allowed(allowed: Any, shape: tuple[int, ...]) -> np.ndarray:
    """From None, a `TabularBarrier`, or booleans."""
    if allowed is None:
        return np.ones(shape, bool)
    flags = numbers("allowed", getattr(allowed, "safe", allowed), shape)
    if ((flags != 0) & (flags != 1)).any():
        raise InputError("allowed: expected booleans")
    return flags > 0


def _stochastic(transitions: Any, states: int, actions: int) -> sparse.csr_matrix:
    if not sparse.issparse(transitions):
        transitions = numbers("transitions", transitions, (states * actions, states))
    if transitions.shape != (states * actions, states):
        raise InputError(
            f"transitions: expected the shape (S·A, S) = {(states * actions, states)}, as rewards "
            f"has {states} states and {actions} actions; got {transitions.shape}"
        )
    matrix = sparse.csr_matrix(transitions, dtype=float, copy=True)
    try:
        matrix.check_format()
    except ValueError as error:
        raise InputError(f"transitions: {error}") from None
    matrix.eliminate_zeros()

    def refuse(row: Any, fault: str) -> None:
        s, a = divmod(int(row), actions)
        raise InputError(f"transitions: row {row} (state {s}, action {a}) {fault}")

    for entry in np.flatnonzero(~((matrix.data >= 0) & (matrix.data < np.inf))):
        fault = "NaN" if np.isnan(matrix.data[entry]) else "a negative or infinite probability"
        refuse(np.searchsorted(matrix.indptr, entry, "right") - 1, f"has {fault}")
    sums = matrix @ np.ones(states)
    for row in np.flatnonzero(np.abs(sums - 1) > 1e-6):
        refuse(row, f"sums to {sums[row]:.7g}, not 1")
    matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
    return matrix


class Problem:
    """The arguments of `solve_cmdp`. `signals` is (1 + n, S·A)."""

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        thresholds: Any,
        gamma: float,
        start: Any,
        allowed: Any = None,
        names: Sequence[str] | None = None,
    ) -> None:
        rewards = numbers("rewards", rewards, (None, None, None))
        if not rewards.size:
            raise InputError(f"rewards: expected the shape (1 + n, S, A), got {rewards.shape}")
        n, self.shape = len(rewards) - 1, rewards.shape[1:]
        self.signals = np.ascontiguousarray(rewards.reshape(1 + n, -1))
        self.thresholds = numbers("thresholds", thresholds, (n,)).copy()
        self.gamma = check_gamma(gamma)
        self.start = distribution("start", start, self.shape[:1])
        self.names = [f"constraint {i}" for i in range(n)] if names is None else list(names)
        if len(self.names) != n:
            raise InputError(f"names: expected one for each of the {n} constraints")
        self.matrix = matrix = _stochastic(transitions, *self.shape)
        self._model = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data
        self.allowed = self._viable(check_allowed(allowed, self.shape))
        # A doomed state is never reached. It keeps its actions, so that its value is finite.
        self.usable = self.allowed | ~self.allowed.any(axis=1, keepdims=True)
        self._forbidden = np.where(self.usable, 0, -np.inf)
        self._visits = self.start.copy()

    def _viable(self, allowed: np.ndarray) -> np.ndarray:
        """Without the pairs that may lead to a state with no allowed action."""
        if allowed.any(axis=1).all():
            return allowed
        barrier, entries = TabularBarrier(*self.shape), self.matrix.tocoo()
        s, a = np.divmod(entries.row, self.shape[1])
        barrier.update(s, a, entries.col, ~allowed[s, a])
        for state in np.flatnonzero((self.start > 0) & ~barrier.safe.any(axis=1)):
            message = f"from the start state {state}, no policy keeps to the allowed pairs"
            raise Infeasible(message, (), np.zeros(len(self.thresholds)))
        return np.array(barrier.safe)

    def reward(self, weights: np.ndarray) -> np.ndarray:
        """Σᵢ weightsᵢ rⁱ as (S, A), with −∞ for what is forbidden."""
        return np.einsum("i,ij->j", weights, self.signals).reshape(self.shape) + self._forbidden

    def occupancy(self, policy: np.ndarray, tolerance: float = EXACT) -> np.ndarray:
        """λ(s, a) = (1 − γ) Σₜ γᵗ P(Sₜ = s, Aₜ = a)."""
        matrix, gain = kernels.chain(self._model, policy, self.gamma)
        source = (1 - self.gamma) * self.start
        self._visits = kernels.solve(
            kernels.transposed(matrix), gain, source, self._visits, tolerance
        )
        return np.asarray(np.maximum(self._visits, 0)[:, None] * policy)

    def values(self, occupancy: np.ndarray) -> np.ndarray:
        """V⁰ … Vⁿ."""
        return np.asarray(np.einsum("ij,j->i", self.signals, occupancy.ravel()))

    def state_values(
        self, policy: np.ndarray, reward: np.ndarray, guess: np.ndarray, tolerance: float = EXACT
    ) -> np.ndarray:
        """v(s) = E Σₜ γᵗ rewardₜ, not normalised."""
        earned = np.einsum("sa,sa->s", policy, np.where(policy > 0, reward, 0))
        matrix, gain = kernels.chain(self._model, policy, self.gamma)
        return np.asarray(kernels.solve(matrix, gain, earned, guess, tolerance))

    def action_values(self, reward: np.ndarray, v: np.ndarray) -> np.ndarray:
        return np.asarray(kernels.action_values(self._model, reward, self.gamma, v))

    def best_response(
        self, weights: np.ndarray, v: np.ndarray, accuracy: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Policy iteration for `reward(weights)`, from the guess v.

        Returns a policy within about `accuracy` of the best, its v, and a bound on every policy's
        value, which holds for any v: (1 − γ) q·v + max(r + γPv − v).
        """
        reward, best, v = self.reward(weights), np.zeros(len(v), np.int64), v.copy()
        while True:
            kernels.improve(self._model, reward, self.gamma, v, best, 2)
            policy = np.zeros(self.shape)
            policy[np.arange(len(v)), best] = 1
            size = float(np.abs(v).max()) + 1e-300
            v = self.state_values(policy, reward, v, min(1e-4, max(EXACT, accuracy / size / 30)))
            excess = float((self.action_values(reward, v).max(axis=1) - v).max())
            if excess <= max(accuracy, 1e3 * EXACT * size):
                return policy, v, (1 - self.gamma) * float(self.start @ v) + excess
