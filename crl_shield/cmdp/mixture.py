"""The best mixture of the policies seen so far. Occupancies mix linearly, so it is a tiny LP:

    Σⱼ wⱼ (Vⁱⱼ − hᵢ) − surplusᵢ + shortfallᵢ = 0,   Σⱼ wⱼ = 1,   all at least 0.

It is solved again after every new policy. A general solver's set-up would cost ten times the pivot
or two that the simplex method needs from the last basis.
"""

from typing import NamedTuple

import numpy as np

from crl_shield.support.errors import ShieldError

MAX_PIVOTS = 100_000


class Mix(NamedTuple):
    weights: np.ndarray
    values: np.ndarray
    """V⁰ … Vⁿ."""
    prices: np.ndarray


class Mixer:
    """The columns are the n surpluses, the n shortfalls, and then the policies."""

    def __init__(self, n: int) -> None:
        self._basis, self._n = np.append(np.arange(n), 2 * n), n
        self._slacks = np.hstack([-np.eye(n + 1, n), np.eye(n + 1, n)])

    def best(
        self, values: np.ndarray, thresholds: np.ndarray, spread: np.ndarray, elastic: bool
    ) -> Mix:
        """`values` is (policies, 1 + n), and only ever grows. `spread` is each signal's unit.

        If `elastic`, the mixture with the least sum of shortfalls. If not, the one with the highest
        V⁰ among those that meet the thresholds, as the last mixture must.
        """
        n, basis = self._n, self._basis
        scaled = (values - [values[0, 0], *thresholds]) / spread
        columns = np.hstack([self._slacks, np.vstack([scaled[:, 1:].T, np.ones(len(values))])])
        gains = np.zeros(columns.shape[1])
        if elastic:
            gains[n : 2 * n] = -1
            basis[(basis < n) & (np.linalg.inv(columns[:, basis])[:, -1] < 0)] += n
        else:
            gains[n : 2 * n], gains[2 * n :] = -np.inf, scaled[:, 0]
            basis[(basis >= n) & (basis < 2 * n)] -= n
        amounts, duals = self._pivot(columns, gains)
        weights = np.bincount(basis, amounts, len(gains))[2 * n :]
        weights, prices = weights / weights.sum(), np.maximum(-duals[:n], 0) / spread[1:]
        return Mix(weights, weights @ values, prices if elastic else prices * spread[0])

    def _pivot(self, columns: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By the largest gain; after many pivots by Bland's rule, which cannot cycle."""
        basis = self._basis
        for pivots in range(MAX_PIVOTS):
            inverse = np.linalg.inv(columns[:, basis])
            amounts, duals = np.maximum(inverse[:, -1], 0), gains[basis] @ inverse
            profits = gains - duals @ columns
            profits[basis] = 0
            better = np.flatnonzero(profits > 1e-11 * (1 + np.abs(duals).max()))
            if not len(better):
                return amounts, duals
            bland = pivots > 20 * len(basis)
            entering = better[0] if bland else profits.argmax()
            direction = inverse @ columns[:, entering]
            rows = np.flatnonzero(direction > 1e-11 * np.abs(direction).max())
            ratios = amounts[rows] / direction[rows]
            tied = rows[ratios <= ratios.min() + 1e-14]
            basis[tied[basis[tied].argmin() if bland else direction[tied].argmax()]] = entering
        raise ShieldError("the policies could not be mixed")
