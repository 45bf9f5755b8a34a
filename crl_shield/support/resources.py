"""Where the shipped profiles, barriers, URDFs and parameter files are."""

from functools import cache
from pathlib import Path

from crl_shield.support.errors import ShieldError


@cache
def share() -> Path:
    """The folder that holds `config/`, `launch/` and `sim/`: a checkout, or an install's share."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package.parent, *(prefix / "share/crl_shield" for prefix in package.parents)):
        if (folder / "config/robots/jackal.yaml").is_file():
            return folder
    raise ShieldError(f"no share/crl_shield folder above {package}: reinstall crl_shield")


def built_in_robots() -> list[str]:
    return sorted(profile.stem for profile in (share() / "config/robots").glob("*.yaml"))


def real_robots() -> list[str]:
    """The built-in robots again, with the topics and frames of their vendors' drivers."""
    return sorted(f"real/{path.stem}" for path in (share() / "config/robots/real").glob("*.yaml"))


def is_built_in(robot: str | Path) -> bool:
    return robot in (*built_in_robots(), *real_robots())
