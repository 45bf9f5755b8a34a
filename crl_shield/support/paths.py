"""Paths as users write them."""

import errno
import os
from pathlib import Path

from crl_shield.support.errors import InputError


def user_path(given: str | Path) -> Path:
    """With `~` expanded. A path that no file can have is refused here, with its name."""
    try:
        path = Path(given).expanduser()
    except (RuntimeError, ValueError):
        raise InputError(f"{given}: no home folder is known for {Path(given).parts[0]}") from None
    try:
        os.lstat(path)
    except ValueError as error:
        raise InputError(f"{str(given)!r} is not a path: {error}") from error
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise InputError(f"{given}: {error.strerror}") from error
    return path
