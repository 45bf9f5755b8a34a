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


class Layers:
    """One of the networks in `weights`, which it goes on sharing with whoever trains them."""

    def __init__(
        self, weights: np.ndarray, sizes: Sequence[int], copies: int = 1, copy: int = 0
    ) -> None:
        if weights.shape != (copies * weight_count(sizes),) or not np.isfinite(weights).all():
            raise ValueError("the weights do not fit the layers, or are not finite")
        self.weights = weights
        *self._hidden, self._last = [(w[copy].T, b[copy]) for w, b in split(weights, sizes, copies)]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """(inputs,) or (batch, inputs), in float32."""
        for matrix, bias in self._hidden:
            inputs = inputs.dot(matrix)
            inputs += bias
            np.maximum(inputs, ZERO, out=inputs)
        outputs: np.ndarray = inputs.dot(self._last[0])
        outputs += self._last[1]
        return outputs
