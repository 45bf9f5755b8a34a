"""Where a robot's barrier is stored. The node needs this before numba has loaded."""

from pathlib import Path

from crl_shield.robot.profile import Profile
from crl_shield.support.errors import InputError
from crl_shield.support.paths import user_path
from crl_shield.support.resources import share

KINDS = ("tubes", "envelope")
"""In the file's header: of version 2, and of version 1."""


def find_barrier(profile: Profile, given: str | Path | None) -> Path:
    """The given file, else the one beside the profile, else the shipped one."""
    if given:
        return user_path(given)
    shipped = [share() / "config/barriers" / profile.own_barrier.name] * bool(profile.urdf)
    for path in profile.own_barrier, *shipped:
        if path.is_file():
            return path
    command = "learn" if profile.urdf else "calibrate"
    raise InputError(f"{profile.own_barrier} does not exist: run `crl-shield {command}`")
