"""The neural barrier's three networks, in NumPy. States are standardised; see `neural`."""

from typing import Any

import numpy as np

from crl_shield.neural.layers import Layers
from crl_shield.neural.observations import CLIP

HIDDEN = (64, 64)
SAFEST, DEEPEST = np.float32(-1), np.float32(2)
_SCALARS = ("trained", "margin", "caution", "steepness")


class Model:
    def __init__(self, size: int, fallbacks: np.ndarray) -> None:
        self.size, self.fallbacks, (count, width) = size, fallbacks, fallbacks.shape
        self.sizes = {
            "motion": [size + width, *HIDDEN, size],
            "damage": [2 * size + width, *HIDDEN, 2],
            "outlook": [size, *HIDDEN, count],
        }
        self.networks = {name: Layers(sizes) for name, sizes in self.sizes.items()}
        self._motion, self._damage, self.outlook = self.networks.values()
        self.linear = np.zeros((size + width, size), np.float32)
        """The part of the motion that is linear, which holds far from the data too."""
        self.pace = np.ones(size, np.float32)
        """The size of a typical step, which is the unit of the motion."""
        self.trained = False
        self.margin = self.caution = 0.0
        """`caution` is the part of the margin that recent damage has added."""
        self.steepness = 1.0
        """Of the damage network's logit at the boundary. Dividing by it gives a distance."""

    def step(self, s: np.ndarray, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """s′, and the move in units of `pace`."""
        both = np.concatenate((s, a), axis=-1)
        move = both.dot(self.linear) + self._motion(both)
        return np.minimum(np.maximum(s + move * self.pace, -CLIP), CLIP), move

    def depth(self, s_next: np.ndarray, move: np.ndarray, a: np.ndarray) -> tuple[Any, Any]:
        """l, and whether the episode ends unharmed."""
        logits = self._damage(np.concatenate((s_next, move, a), axis=-1)).T
        return logits[0] / self.steepness, logits[1] > 0

    def risk_after(self, s_next: np.ndarray, move: np.ndarray, a: np.ndarray) -> Any:
        depth, ends = self.depth(s_next, move, a)
        return np.maximum(depth, self.outlook(s_next).min(axis=-1) - 1e3 * ends)

    def risk(self, s: np.ndarray, a: np.ndarray) -> Any:
        """Of one pair, or of each in a batch."""
        return (
            self.risk_after(*self.step(s, a), a) if self.trained else np.full(s.shape[:-1], SAFEST)
        )

    def scalars(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SCALARS}

    def arrays(self) -> dict[str, np.ndarray]:
        weights = {name: network.weights for name, network in self.networks.items()}
        return {**weights, "linear": self.linear, "pace": self.pace, "fallbacks": self.fallbacks}

    def restore(self, scalars: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        for name, array in self.arrays().items():
            array[:] = arrays[name].reshape(array.shape)
        vars(self).update({name: type(getattr(self, name))(scalars[name]) for name in _SCALARS})
        if not np.isfinite(
            np.hstack([*self.scalars().values(), *map(np.ravel, self.arrays().values())])
        ).all():
            raise ValueError("it holds NaN or infinity")
