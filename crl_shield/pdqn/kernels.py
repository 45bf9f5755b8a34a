"""Acting, compiled: for one observation, NumPy's calls cost several times the arithmetic.

The weights are laid out as in `crl_shield.neural.layers`.
"""

import numpy as np
from numba import njit

_compiled = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})


@_compiled
def _run(weights: np.ndarray, sizes: np.ndarray, copies: int, values: np.ndarray) -> np.ndarray:
    """Through the first of `copies` networks."""
    at = 0
    for layer in range(1, len(sizes)):
        count, width = sizes[layer], sizes[layer - 1]
        outputs = weights[at + copies * count * width :][:count].copy()
        matrix = weights[at : at + count * width].reshape(count, width)
        for row in range(count):
            total = outputs[row]
            for column in range(width):
                total += matrix[row, column] * values[column]
            outputs[row] = total if layer == len(sizes) - 1 else max(total, np.float32(0))
        values, at = outputs, at + copies * count * (width + 1)
    return values


@_compiled
def _q(
    critic: np.ndarray,
    sizes: np.ndarray,
    copies: int,
    s: np.ndarray,
    x: np.ndarray,
    sees: np.ndarray,
) -> np.ndarray:
    return _run(critic, sizes, copies, np.concatenate((s, x * sees)))


@_compiled
def choose(
    actor: np.ndarray, critic: np.ndarray, sizes: np.ndarray, copies: int, sees: np.ndarray,
    s: np.ndarray, allowed: np.ndarray, x: np.ndarray,
) -> int:  # fmt: skip
    """k. It fills in x. `sees` has the parameters that each pass sees."""
    x[:] = np.minimum(np.maximum(_run(actor, sizes[0], 1, s), np.float32(-1)), np.float32(1))
    q, best, highest = _q(critic, sizes[1], copies, s, x, sees[0]), -1, -np.inf
    for k in range(len(allowed)):
        if allowed[k]:
            if 0 < k < len(sees):
                q = _q(critic, sizes[1], copies, s, x, sees[k])
            if best < 0 or q[k] > highest:
                best, highest = k, q[k]
    return best


@_compiled
def best_of(
    critic: np.ndarray, sizes: np.ndarray, copies: int, sees: np.ndarray,
    s: np.ndarray, k: int, candidates: np.ndarray,
) -> int:  # fmt: skip
    seen = sees[min(k, len(sees) - 1)]
    return int(np.array([_q(critic, sizes[1], copies, s, x, seen)[k] for x in candidates]).argmax())
