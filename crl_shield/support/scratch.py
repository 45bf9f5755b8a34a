"""Folders for what libraries insist on writing, on a robot whose install and home are read-only."""

import os
import sys
import tempfile
from pathlib import Path

from crl_shield.support.errors import ShieldError


def writable(folder: Path) -> bool:
    """Whether files could be made in it, once it is made itself."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    return os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()


def scratch_folder() -> Path:
    """A temporary folder that lasts across starts. Only this user can write to it."""
    for root in map(Path, (os.environ.get("TMPDIR") or "/tmp", "/var/tmp", "/dev/shm")):
        if writable(root):
            folder = root / f"crl_shield-{os.getuid()}"
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.lstat()
            # numba runs what it finds in its cache, so a folder that another has made will not do.
            private = status.st_uid == os.getuid() and not status.st_mode & 0o077
            return folder if private else Path(tempfile.mkdtemp(prefix="crl_shield-", dir=root))
    raise ShieldError("no folder is writable: set TMPDIR to one that is")


def _configured(variable: str, default: str) -> Path:
    return Path(os.path.expanduser(os.environ.get(variable) or default))  # noqa: PTH111  no home


def find_room_for_numba() -> None:
    """numba refuses a cached kernel if it can write neither beside it nor to the user's cache."""
    beside = str(Path(__file__).parents[1] / "safety/__pycache__")
    places = _configured("NUMBA_CACHE_DIR", beside), _configured("XDG_CACHE_HOME", "~/.cache")
    if not any(map(writable, (*places, Path(beside)))):
        os.environ["NUMBA_CACHE_DIR"] = str(scratch_folder() / "numba")
        if numba := sys.modules.get("numba"):
            numba.config.reload_config()


def find_room_for_ros_logs() -> None:
    """`rclpy.init` fails if it cannot make its log file."""
    if not writable(_configured("ROS_LOG_DIR", str(_configured("ROS_HOME", "~/.ros") / "log"))):
        os.environ["ROS_LOG_DIR"] = str(scratch_folder() / "log")
