"""Where the ROS packages are that a description names. It needs no ROS installation."""

import os
from pathlib import Path
from xml.etree import ElementTree

INDEX = "share/ament_index/resource_index/packages"
"""Below each prefix in `AMENT_PREFIX_PATH`, this folder has one file for each package."""


def find_package(name: str, near: Path) -> Path | None:
    """Its share folder by the ament index; or else, unbuilt, in or beside a folder above `near`."""
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if Path(prefix, INDEX, name).is_file():
            return Path(prefix, "share", name)
    for folder in (near, *near.parents):
        if _name_of(folder) == name:
            return folder
        for place in (folder / name, folder / "share" / name, folder / "src" / name):
            if os.path.isdir(place):  # noqa: PTH112 (Path.is_dir raises in a forbidden folder)
                return place
    return None


def _name_of(folder: Path) -> str:
    """A clone's folder need not be named after its package."""
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ElementTree.ParseError):
        return ""


def find_file(name: str, near: Path) -> Path | None:
    """By a `package://`, `model://` or `file://` address, or by a path from the folder `near`."""
    scheme, _, rest = name.rpartition("://")
    if scheme in ("package", "model"):
        package, _, rest = rest.partition("/")
        if not (folder := find_package(package, near)):
            return None
        near, rest = folder, rest.lstrip("/")
    paths = near / rest, Path(os.path.normpath(near / rest))
    return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113
