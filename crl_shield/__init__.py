"""A learned safety layer between any controller and a robot's motors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crl_shield.assured.wrappers import ShieldWrapper
    from crl_shield.barrier.tabular import TabularBarrier
    from crl_shield.shield.core import Shield
    from crl_shield.shield.decision import Decision, Reason

__all__ = ["Decision", "Reason", "Shield", "ShieldWrapper", "TabularBarrier"]

_HOMES = {
    "Decision": "shield.decision",
    "Reason": "shield.decision",
    "Shield": "shield.core",
    "ShieldWrapper": "assured.wrappers",
    "TabularBarrier": "barrier.tabular",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `crl-shield --help` does not wait for numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
