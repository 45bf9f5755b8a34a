"""Dissipative gradient descent-ascent for min over x of max over y of a convex-concave L(x, y)."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from crl_shield.support.errors import InputError

Projection = Callable[[np.ndarray], np.ndarray]


def dissipative_gda(
    gradients: Callable[[np.ndarray, np.ndarray], tuple[Any, Any]],
    x: Any,
    y: Any,
    step: float,
    *,
    rho: float = 0.5,
    project_x: Projection = np.asarray,
    project_y: Projection = np.asarray,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The endless iterates of plain GDA on L + (ρ/2η)‖x − x̂‖² − (ρ/2η)‖y − ŷ‖²:

        x⁺ = Π[x − η ∇ₓL − ρ(x − x̂)]      x̂⁺ = x̂ + ρ(x − x̂)
        y⁺ = Π[y + η ∇ᵧL − ρ(y − ŷ)]      ŷ⁺ = ŷ + ρ(y − ŷ)

    The copies x̂ and ŷ trail behind, and the pull towards them drains the energy that keeps plain
    GDA (ρ = 0) circling. It vanishes at a saddle point, so the saddle points are L's own.

    Args:
        gradients: gives ∇ₓL and ∇ᵧL at (x, y).
        step: η. At ρ = 0.5, take at most 0.5 over the gradients' Lipschitz constant.
    """
    if not (0 < step < np.inf and 0 <= rho < 1):
        raise InputError(f"step must be above 0 and rho from 0 to below 1, not {step} and {rho}")

    def iterates(x: np.ndarray, y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        x_hat, y_hat = x, y
        while True:
            down, up = (np.asarray(slope, float) for slope in gradients(x, y))
            if (down.shape, up.shape) != (x.shape, y.shape):
                raise InputError(f"gradients: expected the shapes {x.shape} and {y.shape}")
            if not (np.isfinite(down).all() and np.isfinite(up).all()):
                raise InputError("gradients: NaN or infinite; is the step too large?")
            x_pull, y_pull = rho * (x - x_hat), rho * (y - y_hat)
            x, x_hat = project_x(x - step * down - x_pull), x_hat + x_pull
            y, y_hat = project_y(y + step * up - y_pull), y_hat + y_pull
            yield x, y

    return iterates(project_x(np.array(x, float)), project_y(np.array(y, float)))
