"""Where a command is going to write, checked before it does the work."""

import itertools
import os
from pathlib import Path

from crl_shield.support.errors import InputError
from crl_shield.support.paths import user_path


def writable(path: Path, replace: bool) -> Path:
    path = user_path(path)
    special = path.exists() and not path.is_file()  # replacing /dev/null would break the machine
    if special or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path}: not a file in a folder that can be written to")
    if os.path.lexists(path) and not replace:
        raise InputError(f"{path} exists: choose another name, or pass --force")
    return path


def unused(stem: str, ending: str, replace: bool = False) -> Path:
    """A name for an output that the user has not named: numbered, if the plain one is taken."""
    numbered = (f"{stem}.{number}{ending}" for number in itertools.count(2))
    names = itertools.chain([stem + ending], numbered)
    return Path(next(name for name in names if replace or not os.path.lexists(name)))


def outside(bag: Path, path: Path, replace: bool) -> Path:
    """Not even `replace` lets an output touch the bag that it is made from."""
    if Path(os.path.realpath(user_path(path))).is_relative_to(bag.resolve()):
        raise InputError(
            f"{path} would change the bag: choose another place with --output or --csv"
        )
    return writable(path, replace)


def completeness(problems: list[str]) -> list[str]:
    return [f"INCOMPLETE: {problem}" for problem in problems]
