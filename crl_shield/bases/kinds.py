"""Which base a profile or a barrier is of."""

from collections.abc import Mapping
from typing import Any

from crl_shield.bases.base import Base
from crl_shield.bases.car import Car
from crl_shield.bases.differential import Differential
from crl_shield.bases.grid import Grid
from crl_shield.bases.holonomic import Holonomic
from crl_shield.robot.profile import Profile
from crl_shield.robot.wheels import CAR


def _class(kind: str | None, lateral: float | None) -> type[Base]:
    """Mecanum wheels that may not move sideways make a differential base."""
    return Car if kind == CAR else Holonomic if lateral else Differential


def base_of(profile: Profile) -> Base:
    return _class(profile.drive.kind, profile.limits.lateral)(profile)


def grid_of(robot: Mapping[str, Any]) -> Grid:
    """For a `Profile.identity`."""
    return _class(robot.get("drive.kind"), robot.get("limits.lateral")).grid(robot)
