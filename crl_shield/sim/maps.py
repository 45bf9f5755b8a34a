"""Occupancy maps in the format of Nav2's map_server, as worlds."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from PIL import Image

from crl_shield.errors import InputError
from crl_shield.settings import parse, read_yaml, setting
from crl_shield.sim.world import YAW, World, box, walls

MAX_PIXELS = 80_000_000
NEARBY = 1.0
"""Robots start within about this many metres of something, not out in a map's blank border."""


@dataclass(frozen=True)
class MapFile:
    image: str = setting("the picture's path, relative to this file")
    resolution: float = setting("the side of a pixel", unit="m", bounds=(0.001, 2))
    origin: tuple[float, ...] = setting("x, y and yaw of the lower left corner")
    occupied_thresh: float = setting("darker pixels are occupied", bounds=(0, 1))
    free_thresh: float = setting("lighter pixels are free", bounds=(0, 1))
    negate: str = setting("white is occupied", "0", choices=("0", "1", "false", "true"))
    mode: str = setting("how pixels are read", "trinary", choices=("trinary", "scale", "raw"))


def load_map(path: Path) -> tuple[World, np.ndarray]:
    """The occupied cells as boxes, walled in, and (n, 2) free places to start from."""
    values = read_yaml(path)
    try:
        if isinstance(values, dict):  # map_server ignores the keys that other tools add
            values = {key.name: values[key.name] for key in fields(MapFile) if key.name in values}
            values.update(
                {key: str(values[key]).lower() for key in values.keys() & {"mode", "negate"}}
            )
        spec = parse(MapFile, values)
        if len(spec.origin) != 3:
            raise InputError("origin: expected [x, y, yaw]")
        occupied, free = _cells(path.parent / spec.image, spec)
        rows, columns = np.nonzero(free & _near(occupied, max(1, round(NEARBY / spec.resolution))))
        if not len(rows):
            raise InputError("no free cell lies near an occupied one: check the thresholds")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error

    height, width = occupied.shape
    border = np.array(walls(width * spec.resolution, height * spec.resolution))
    border[:, :2] += np.array([width, height]) * spec.resolution / 2
    boxes = np.array(_rectangles(occupied), float)
    boxes[:, :4] *= spec.resolution
    obstacles = np.vstack([boxes, border])
    x, y, yaw = spec.origin
    turn = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
    obstacles[:, :2] = obstacles[:, :2] @ turn + (x, y)
    obstacles[:, YAW] = yaw
    places = (np.stack([columns, rows], axis=1) + 0.5) * spec.resolution
    return World(obstacles), places @ turn + (x, y)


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
            grey, alpha = np.asarray(eight_bit.convert("LA"))[::-1].transpose(2, 0, 1)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"image: {path}: {getattr(error, 'strerror', None) or error}") from error
    level = np.arange(256)
    if spec.mode == "raw":
        occupancy = np.where(level <= 100, level / 100, np.nan)
    else:
        occupancy = level / 255 if spec.negate in ("1", "true") else 1 - level / 255
    known = alpha == 255
    free = (occupancy <= spec.free_thresh)[grey] & known
    return (occupancy >= spec.occupied_thresh)[grey] & known & ~free, free


def _near(cells: np.ndarray, tile: int) -> np.ndarray:
    """The cells that share a square tile with any of `cells`."""
    height, width = cells.shape
    rows = np.logical_or.reduceat(cells, np.arange(0, height, tile), axis=0)
    tiles = np.logical_or.reduceat(rows, np.arange(0, width, tile), axis=1)
    return tiles[np.ix_(np.arange(height) // tile, np.arange(width) // tile)]


def _rectangles(cells: np.ndarray) -> list[tuple[float, ...]]:
    """Cover the cells exactly with boxes: runs along a row, joined while they repeat upwards."""
    boxes: list[tuple[float, ...]] = []
    bottoms: dict[tuple[int, int], int] = {}
    for top, row in enumerate(np.pad(cells, ((0, 1), (1, 1)))):
        edges = np.flatnonzero(row[1:] != row[:-1]).tolist()
        runs = {run: bottoms.pop(run, top) for run in zip(edges[::2], edges[1::2], strict=True)}
        boxes += [
            box((left + right) / 2, (bottom + top) / 2, right - left, top - bottom)
            for (left, right), bottom in bottoms.items()
        ]
        bottoms = runs
    return boxes
