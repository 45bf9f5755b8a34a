"""Where a command is going to write, checked before it does the work."""

import os
from pathlib import Path

from crl_shield.errors import InputError


def writable(path: Path, replace: bool) -> Path:
    path = path.expanduser()
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path}: not a file in a folder that can be written to")
    if path.exists() and not replace:
        raise InputError(f"{path} exists: choose another --output, or pass --force")
    return path
