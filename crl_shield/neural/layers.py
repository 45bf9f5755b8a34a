"""ReLU networks whose weights lie in one flat vector, and how to run them without torch."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

ZERO = np.float32(0)


def weight_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes))


def split(weights: Any, sizes: Sequence[int], copies: int = 1) -> list[tuple[Any, Any]]:
    """Views of an array or a tensor: per layer, (copies, outputs, inputs) and (copies, outputs)."""
    layers, at = [], 0
    for inputs, outputs in itertools.pairwise(sizes):
        middle, end = at + copies * outputs * inputs, at + copies * outputs * (inputs + 1)
        matrix = weights[at:middle].reshape(copies, outputs, inputs)
        layers.append((matrix, weights[middle:end].reshape(copies, outputs)))
        at = end
    return layers


def checked(weights: np.ndarray, sizes: Sequence[int], copies: int = 1) -> np.ndarray:
    fits = weights.shape == (copies * weight_count(sizes),) and min(copies, *sizes[:-1]) > 0
    if not (fits and weights.dtype == np.float32 and np.isfinite(weights).all()):
        raise ValueError("the weights do not fit the layers, or are not finite")
    return weights


class Layers:
    """One network, for batches. It follows changes to `weights`."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.weights = np.zeros(weight_count(sizes), np.float32)
        *self._hidden, self._last = [(w[0].T, b[0]) for w, b in split(self.weights, sizes)]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """(inputs,) or (batch, inputs), in float32."""
        for matrix, bias in self._hidden:
            inputs = inputs.dot(matrix)
            inputs += bias
            np.maximum(inputs, ZERO, out=inputs)
        outputs: np.ndarray = inputs.dot(self._last[0])
        outputs += self._last[1]
        return outputs
