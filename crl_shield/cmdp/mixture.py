"""The best mixture of the policies seen so far. Occupancies mix linearly, so it is a tiny LP."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from crl_shield.errors import ShieldError

_PRECISE = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}


class Mix(NamedTuple):
    weights: np.ndarray
    values: np.ndarray
    """V⁰ … Vⁿ."""
    prices: np.ndarray


def best_mix(values: np.ndarray, thresholds: np.ndarray, spread: np.ndarray, elastic: bool) -> Mix:
    """`values` is (policies, 1 + n), and `spread` is each signal's unit.

    If `elastic`, the mixture with the least sum of shortfalls. If not, the one with the highest
    V⁰ among those that meet the thresholds, of which there must be one.
    """
    count, n = len(values), len(thresholds)
    scaled = (values - [values[0, 0], *thresholds]) / spread
    answer = linprog(
        np.append(np.zeros(count) if elastic else -scaled[:, 0], np.ones(n)),
        np.hstack([-scaled[:, 1:].T, -np.eye(n)]),
        np.zeros(n),
        [[1] * count + [0] * n],
        [1],
        bounds=[(0, None)] * count + [(0, None if elastic else 0)] * n,
        options={**_PRECISE, "presolve": False},
    )
    if not answer.success:
        raise ShieldError(f"the policies could not be mixed: {answer.message}")
    weights = np.maximum(answer.x[:count], 0) / np.maximum(answer.x[:count], 0).sum()
    prices = np.maximum(-answer.ineqlin.marginals, 0) / spread[1:]
    return Mix(weights, weights @ values, prices if elastic else prices * spread[0])
