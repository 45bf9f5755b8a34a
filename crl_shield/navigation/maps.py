"""Occupancy maps in the format of Nav2's map_server."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crl_shield.messages import Pose
from crl_shield.support.errors import InputError, require
from crl_shield.support.settings import parse, read_yaml, setting

require("plan", "PIL")
from PIL import Image  # noqa: E402

MAX_PIXELS = 80_000_000
MAX_ORIGIN = 1e7
"""Enough for UTM coordinates, m."""


class Floor(NamedTuple):
    """Row 0 is the bottom. A pixel that is neither occupied nor free is unknown."""

    occupied: np.ndarray
    free: np.ndarray
    resolution: float
    origin: Pose
    """Of the lower left corner."""

    def points(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The pixels' centres as x + iy in the map's frame."""
        x, y, yaw = self.origin
        local = (columns + 0.5 + 1j * (rows + 0.5)) * self.resolution
        return np.asarray(local * np.exp(1j * yaw) + complex(x, y))

    def pixels(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of points, or of the nearest pixels for points off the map."""
        x, y, yaw = self.origin
        local = (points - complex(x, y)) * (np.exp(-1j * yaw) / self.resolution)
        height, width = self.free.shape
        return local.imag.clip(0, height - 1).astype(int), local.real.clip(0, width - 1).astype(int)


@dataclass(frozen=True)
class MapFile:
    image: str = setting("the picture's path, relative to this file")
    resolution: float = setting("the side of a pixel", unit="m", bounds=(0.001, 2))
    origin: tuple[float, ...] = setting("x, y and yaw of the lower left corner")
    occupied_thresh: float = setting("darker pixels are occupied", bounds=(0, 1))
    free_thresh: float = setting("lighter pixels are free", bounds=(0, 1))
    negate: str = setting("white is occupied", "0", choices=("0", "1", "false", "true"))
    mode: str = setting("how pixels are read", "trinary", choices=("trinary", "scale", "raw"))


def read_map(path: Path) -> Floor:
    values = read_yaml(path)
    try:
        if isinstance(values, dict):  # map_server ignores the keys that other tools add
            values = {key.name: values[key.name] for key in fields(MapFile) if key.name in values}
            values.update(
                {key: str(values[key]).lower() for key in values.keys() & {"mode", "negate"}}
            )
        spec = parse(MapFile, values)
        origin = checked_origin(spec.origin)
        occupied, free = _cells(path.parent / spec.image, spec)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return Floor(occupied, free, spec.resolution, origin)


def checked_origin(origin: tuple[float, ...]) -> Pose:
    if len(origin) != 3 or not all(abs(value) <= MAX_ORIGIN for value in origin):
        raise InputError(
            f"origin: expected [x, y, yaw], each a number within ±{MAX_ORIGIN:g}; "
            f"the map has {list(origin)}"
        )
    x, y, yaw = origin
    return x, y, yaw


def _cells(path: Path, spec: MapFile) -> tuple[np.ndarray, np.ndarray]:
    """Which cells are occupied and which are free; row 0 is the bottom of the picture."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"more than the limit of {MAX_PIXELS:,} pixels")
            deep = image.mode.startswith("I")  # 16 bits, which converting would clip
            eight_bit = (
                Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if deep else image
            )
            grey, alpha = eight_bit.convert("LA").split()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"image: {path}: {getattr(error, 'strerror', None) or error}") from error
    level = np.arange(256)
    if spec.mode == "raw":
        occupancy = np.where(level <= 100, level / 100, np.nan)
    else:
        occupancy = level / 255 if spec.negate in ("1", "true") else 1 - level / 255
    kinds = np.select([occupancy <= spec.free_thresh, occupancy >= spec.occupied_thresh], [1, 2])
    cells = (np.asarray(grey.point(kinds.tolist())) * (np.asarray(alpha) == 255))[::-1]
    return cells == 2, cells == 1
