"""Where a command is going to write, checked before it does the work."""

import os
from pathlib import Path

from crl_shield.support.errors import InputError


def writable(path: Path, replace: bool) -> Path:
    path = path.expanduser()
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path}: not a file in a folder that can be written to")
    if path.exists() and not replace:
        raise InputError(f"{path} exists: choose another --output, or pass --force")
    return path


def outside(bag: Path, path: Path, suffixes: tuple[str, ...]) -> Path:
    """An audit's output may replace an earlier one, but nothing else, and stays out of the bag."""
    path = writable(path, replace=True)
    if path.resolve().is_relative_to(bag.resolve()):
        raise InputError(
            f"{path} would change the bag: choose another place with --output or --csv"
        )
    if path.is_file() and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} exists, and is not a {suffixes[0]} file: choose another name")
    return path


def completeness(problems: list[str]) -> list[str]:
    return [f"INCOMPLETE: {problem}" for problem in problems]
