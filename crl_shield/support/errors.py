"""Errors that users can fix, which the commands and nodes print without a traceback."""

from importlib.util import find_spec


class ShieldError(Exception):
    """The message names the cause."""


class InputError(ShieldError, ValueError):
    """A file, parameter or argument that cannot be used."""


class MissingExtra(ShieldError, ImportError):
    """An optional dependency is not installed."""


def require(extra: str, *modules: str) -> None:
    """Raise with an install hint unless all of `modules` can be imported."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        hint = f'run pip install ".[{extra}]" in a clone of crl_shield'
        if "rclpy" in missing:
            hint = f"source your ROS 2 set-up script, or {hint}"
        raise MissingExtra(f"{', '.join(missing)} not installed: {hint}")
