"""Checks of the transitions that the learners are fed, one at a time or as arrays."""

from numbers import Integral
from typing import Any

import numpy as np

from crl_shield.cmdp.problem import numbers
from crl_shield.support.errors import InputError

MAX_PAIRS = 100_000_000


def check_sizes(n_states: Any, n_actions: Any) -> tuple[int, int]:
    if not all(isinstance(n, Integral) and int(n) > 0 for n in (n_states, n_actions)):
        raise InputError(f"n_states and n_actions must be 1 or more, not {n_states}, {n_actions}")
    if int(n_states) * int(n_actions) > MAX_PAIRS:
        raise InputError(f"more than the limit of {MAX_PAIRS:,} pairs")
    return int(n_states), int(n_actions)


def check_samples(rewards: Any, signals: int, **indices: tuple[Any, int]) -> list[np.ndarray]:
    """Each of `indices`, given with its limit, as (m,); then the rewards as (m, signals)."""
    checked: list[np.ndarray] = []
    for name, (value, limit) in indices.items():
        array = np.atleast_1d(value)
        if array.ndim > 1 or (checked and len(array) != len(checked[0])):
            raise InputError(f"{name}: expected one index per sample, got the shape {array.shape}")
        if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= limit):
            raise InputError(f"{name}: expected whole numbers from 0 to {limit - 1}")
        checked.append(np.ascontiguousarray(array, np.int64))
    one = np.ndim(value) == 0
    rewards = numbers("rewards", rewards, (signals,) if one else (len(checked[0]), signals))
    return [*checked, np.ascontiguousarray(rewards.reshape(-1, signals))]
