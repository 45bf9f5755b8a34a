"""A learned safety layer between any controller and a robot's motors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crl_shield.support.scratch import find_room_for_numba

if TYPE_CHECKING:
    from crl_shield.assured.wrappers import ShieldWrapper
    from crl_shield.barrier.tabular import TabularBarrier
    from crl_shield.calibration.calibrate import calibrate
    from crl_shield.cmdp.result import Infeasible
    from crl_shield.cmdp.solve import solve_cmdp
    from crl_shield.decision import Decision, Reason
    from crl_shield.pdqn.agent import PDQN
    from crl_shield.shield.core import Shield

__all__ = [
    "PDQN",
    "Decision",
    "Infeasible",
    "Reason",
    "Shield",
    "ShieldWrapper",
    "TabularBarrier",
    "calibrate",
    "solve_cmdp",
]

_HOMES = {
    "Decision": "decision",
    "Infeasible": "cmdp.result",
    "PDQN": "pdqn.agent",
    "Reason": "decision",
    "Shield": "shield.core",
    "ShieldWrapper": "assured.wrappers",
    "TabularBarrier": "barrier.tabular",
    "calibrate": "calibration.calibrate",
    "solve_cmdp": "cmdp.solve",
}

find_room_for_numba()


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `crl-shield --help` does not wait for numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
