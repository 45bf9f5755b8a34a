"""What solving a CMDP gives: a policy with its certificate, or proof that there is none."""

from dataclasses import dataclass, field

import numpy as np

from crl_shield.support.errors import ShieldError


class Infeasible(ShieldError):
    """No policy meets `constraints` together. Thresholds lower by `shortfall` can all be met."""

    def __init__(self, message: str, constraints: tuple[int, ...], shortfall: np.ndarray) -> None:
        super().__init__(message, constraints, shortfall)
        self.constraints, self.shortfall = constraints, shortfall

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True, eq=False)
class Certificate:
    """From an exact evaluation of the policy in the model, and a dual bound."""

    value: float
    """V⁰."""
    gap: float
    """No policy that meets the thresholds has a value above `value + gap`."""
    values: np.ndarray
    """V¹ … Vⁿ."""
    slack: np.ndarray
    """Vⁱ − hᵢ."""
    prices: np.ndarray
    """The multipliers μ: the value that one unit more of each threshold costs."""


@dataclass(frozen=True, eq=False)
class Result:
    policy: np.ndarray = field(repr=False)
    """π(a | s) as (S, A). A state with no allowed action is never reached, and has a row of 0."""
    occupancy: np.ndarray = field(repr=False)
    """λ(s, a), which sums to 1."""
    certificate: Certificate
    memory: "Memory" = field(repr=False)


@dataclass(frozen=True, eq=False)
class Memory:
    """What a warm start goes on from."""

    policies: list[np.ndarray]
    v: np.ndarray
