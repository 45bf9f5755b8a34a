"""Occupancy maps as worlds, and worlds as maps."""

from pathlib import Path

import numpy as np

from crl_shield.navigation.maps import Floor, read_map
from crl_shield.sim.world import HALF_X, HALF_Y, RADIUS, YAW, World, X, Y, box, walls
from crl_shield.support.errors import InputError

NEARBY = 1.0
"""Robots start within about this many metres of something, not out in a map's blank border."""
MAX_PLACES = 1_000_000


def load_map(path: Path) -> tuple[World, np.ndarray]:
    """The occupied cells as boxes, walled in, and (n, 2) free places to start from."""
    occupied, free, resolution, (x, y, yaw) = floor = read_map(path)
    cells = np.flatnonzero(free & _near(occupied, max(1, round(NEARBY / resolution))))
    if not len(cells):
        raise InputError(f"{path}: no free cell lies near an occupied one: check the thresholds")
    height, width = occupied.shape
    places = floor.points(*np.divmod(cells[:: len(cells) // MAX_PLACES + 1], width))
    border = np.array(walls(width * resolution, height * resolution))
    border[:, :2] += np.array([width, height]) * resolution / 2
    boxes = np.array(_rectangles(occupied), float)
    boxes[:, :4] *= resolution
    obstacles = np.vstack([boxes, border])
    turn = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
    obstacles[:, :2] = obstacles[:, :2] @ turn + (x, y)
    obstacles[:, YAW] = yaw
    return World(obstacles), places.view(float).reshape(-1, 2)


def draw_floor(world: World, walls_only: bool = False, resolution: float = 0.05) -> Floor:
    """The map of a generated world, whose first four obstacles are its walls.

    Holes are occupied, and so are solids at any height, unless they are ground.
    """
    low, high = world.obstacles[:4, :2].min(axis=0), world.obstacles[:4, :2].max(axis=0)
    occupied = np.zeros(np.ceil((high - low) / resolution).astype(int)[::-1], bool)
    floor = Floor(occupied, ~occupied, resolution, (float(low[0]), float(low[1]), 0.0))
    points = floor.points(*np.indices(occupied.shape))
    for o in world.plan(ground=False)[: 4 if walls_only else None]:
        centre, reach = complex(o[X], o[Y]), np.hypot(o[HALF_X], o[HALF_Y]) + o[RADIUS] + resolution
        rows, columns = floor.pixels(centre + np.array([-reach, reach]) * (1 + 1j))
        near = np.s_[rows[0] : rows[1] + 1, columns[0] : columns[1] + 1]
        local = (points[near] - centre) * np.exp(-1j * o[YAW])
        gaps = np.maximum([abs(local.real) - o[HALF_X], abs(local.imag) - o[HALF_Y]], 0)
        occupied[near] |= np.hypot(*gaps) <= o[RADIUS] + 0.7 * resolution
    return floor._replace(free=~occupied)


def _near(cells: np.ndarray, tile: int) -> np.ndarray:
    """The cells that share a square tile with any of `cells`."""
    height, width = cells.shape
    rows = np.logical_or.reduceat(cells, np.arange(0, height, tile), axis=0)
    tiles = np.logical_or.reduceat(rows, np.arange(0, width, tile), axis=1)
    return tiles.repeat(tile, axis=1)[:, :width].repeat(tile, axis=0)[:height]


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
