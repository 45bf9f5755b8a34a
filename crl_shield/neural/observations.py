"""Observations as standardised vectors. Using a saved layout needs neither Gymnasium nor torch."""

import math
from collections.abc import Iterator
from reprlib import repr as brief
from typing import Any

import numpy as np
from numba import njit

from crl_shield.support.errors import InputError

CLIP = np.float32(8)
"""Standard deviations; a value that has hardly varied so far must not swamp the others."""
MAX_INPUTS = 100_000


def _leaves(space: Any, path: list[Any]) -> Iterator[list[Any]]:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            yield from _leaves(inner, [*path, key])
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space.spaces):
            yield from _leaves(inner, [*path, index])
    elif isinstance(space, spaces.Discrete):
        yield [path, int(space.n), int(space.start)]
    elif isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        yield [path, math.prod(space.shape), None]
    else:
        raise InputError(
            f"observations must be Box or Discrete, or a Dict or Tuple of them, not {space}"
        )


class Observations:
    """`layout` lists each part's keys, its size, and its first value if it is one-hot."""

    def __init__(self, layout: list[list[Any]]) -> None:
        self.layout = layout
        self.size = sum(size for _, size, _ in layout)
        if not 0 < self.size <= MAX_INPUTS:
            raise InputError(f"observations have {self.size:,} values; the limit is {MAX_INPUTS:,}")
        self.moments = np.zeros((3, self.size))
        """The count, mean and sum of squared deviations of what has been seen."""
        self.adapt(np.empty((0, self.size)))

    @classmethod
    def of(cls, space: Any) -> "Observations":
        return cls(list(_leaves(space, [])))

    def flatten(self, observation: Any) -> np.ndarray:
        vector, at = np.zeros(self.size, np.float32), 0
        for path, size, first in self.layout:
            try:
                part = observation
                for key in path:
                    part = part[key]
                if first is None:
                    vector[at : at + size] = np.asarray(part).reshape(size)
                elif 0 <= part - first < size:
                    vector[at + part - first] = 1
                else:
                    raise ValueError
            except (LookupError, TypeError, ValueError):
                wanted = f"{size} numbers" if first is None else f"{first} to {first + size - 1}"
                where = "".join(f"[{key!r}]" for key in path)
                raise InputError(
                    f"observation{where}: expected {wanted}, got {brief(observation)}"
                ) from None
            at += size
        if not math.isfinite(vector.dot(vector)) and not np.isfinite(vector).all():
            raise InputError(f"the observation has NaN or infinity: {brief(observation)}")
        return vector

    def adapt(self, vectors: np.ndarray) -> None:
        """Take (n, size) more into the mean and the spread."""
        count, mean, squares = self.moments
        if len(vectors):
            count += len(vectors)
            before = vectors - mean
            mean += before.sum(axis=0) / count
            squares += (before * (vectors - mean)).sum(axis=0)
        spread = np.sqrt(np.maximum(squares, 0) / np.maximum(count, 1))
        spread = np.where(spread > 1e-6 * np.abs(mean), spread, np.maximum(np.abs(mean), 1))
        one_hot = np.concatenate([[first is not None] * size for _, size, first in self.layout])
        self._mean = mean.astype(np.float32)
        self._gain = np.where(one_hot, 1, 1 / spread).astype(np.float32)

    def restore(self, moments: np.ndarray) -> None:
        self.moments[:] = moments.reshape(3, self.size)
        self.adapt(np.empty((0, self.size)))

    def standardise(self, vectors: np.ndarray) -> np.ndarray:
        return _standardised(vectors, self._mean, self._gain)


@njit(cache=True)
def _standardised(vectors: np.ndarray, mean: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum((vectors - mean) * gain, -CLIP), CLIP)
