"""The part of a map that a robot can reach, as cells and moves. Points are x + iy."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from crl_shield.navigation.maps import Floor
from crl_shield.support.errors import InputError

MOVES = np.array([(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)])
"""In rows and columns of cells."""
FINEST = 0.04
"""Finer maps are coarsened to about this, m."""
MAX_CELLS = 1_000_000
NEAR = 1.0
"""How far a place may be from the nearest cell, m."""


def _tiles(pixels: np.ndarray, side: int) -> np.ndarray:
    """(rows, columns, side²), padded with zeros."""
    height, width = (-(-size // side) for size in pixels.shape)
    padding = (0, height * side - pixels.shape[0]), (0, width * side - pixels.shape[1])
    tiles = np.pad(pixels, padding).reshape(height, side, width, side).swapaxes(1, 2)
    return tiles.reshape(height, width, -1)


class Graph:
    """A cell stands for its roomiest point, so that a door counts wherever the grid lines fall.

    Attributes:
        points: each cell's point.
        ends: (cells, 8), where each move leads; −1 if the robot does not fit along it.
        narrowest: (cells, 8), the least distance to a wall along each move.
    """

    def __init__(self, floor: Floor, cell: float, clearance: float, start: complex) -> None:
        coarser = max(1, int(FINEST / floor.resolution + 0.999))
        free = np.asarray(_tiles(floor.free, coarser).all(axis=2)) if coarser > 1 else floor.free
        self._floor = floor = Floor(~free, free, floor.resolution * coarser, floor.origin)
        self.clearance, self.cell, side = clearance, cell, max(1, round(cell / floor.resolution))
        if free.sum() > MAX_CELLS * side**2:
            raise InputError(f"the map has more than {MAX_CELLS:,} free cells: make cell larger")
        pixels = ndimage.distance_transform_edt(np.pad(free, 1))[1:-1, 1:-1]
        self._room = ((pixels - 0.5) * floor.resolution).astype(np.float32)

        # In the open, the centre is as good as any point, and keeps the routes straight.
        off_centre = (
            np.hypot(*(np.indices((side, side)) - (side - 1) / 2)).ravel() * floor.resolution
        )
        room = _tiles(self._room, side)
        best = (np.minimum(room, 2 * clearance) - 0.1 * off_centre.astype(np.float32)).argmax(
            axis=2
        )
        rows, columns = np.nonzero(
            np.take_along_axis(room, best[..., None], 2)[..., 0] >= clearance
        )
        within = np.divmod(best[rows, columns], side)
        self.points = floor.points(rows * side + within[0], columns * side + within[1])
        index = np.full(np.add(best.shape, 1), -1)  # the extra row and column are index −1 too
        index[rows, columns] = np.arange(len(rows))
        self.ends = index[rows[:, None] + MOVES[:, 0], columns[:, None] + MOVES[:, 1]]
        self.narrowest = np.full(self.ends.shape, np.inf)
        for share in np.linspace(0, 1, 2 * side + 1):
            np.minimum(self.narrowest, self.room(self.along(share)), out=self.narrowest)
        self.ends[self.narrowest < clearance] = -1
        self._keep_reachable(start)

    def _keep_reachable(self, start: complex) -> None:
        cells, moves = np.nonzero(self.ends >= 0)
        links = sparse.csr_matrix(
            (np.ones(len(cells)), (cells, self.ends[cells, moves])), (len(self.points),) * 2
        )
        parts = csgraph.connected_components(links, connection="strong")[1]
        near = self._in_sight(start)
        if not len(near):
            raise InputError(f"the map has no room for the robot at {describe(start)}")
        kept = parts == parts[near[np.bincount(parts)[parts[near]].argmax()]]
        renumbered = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
        self.points, self.narrowest = self.points[kept], self.narrowest[kept]
        self.ends = renumbered[self.ends[kept]]

    def along(self, share: float) -> np.ndarray:
        """(cells, 8), the point this far along each move."""
        return np.asarray((1 - share) * self.points[:, None] + share * self.points[self.ends])

    def room(self, points: np.ndarray) -> np.ndarray:
        """The distance to the nearest pixel that is not free."""
        return np.asarray(self._room[self._floor.pixels(points)])

    def lines(self, start: complex, ends: np.ndarray) -> np.ndarray:
        """(ends, n), points along the way to each, no more than a pixel apart."""
        count = int(np.abs(ends - start).max(initial=0) / self._floor.resolution) + 2
        return np.asarray(start + (ends - start)[:, None] * (np.arange(1, count + 1) / count))

    def _in_sight(self, point: complex) -> np.ndarray:
        distances = np.abs(self.points - point)
        near = np.flatnonzero(distances < max(NEAR, 2 * self.cell))
        near = near[np.argsort(distances[near])]
        return np.asarray(near[self.room(self.lines(point, self.points[near])).min(axis=1) > 0])

    def nearest(self, point: complex) -> int | None:
        """The nearest cell that is not behind a wall."""
        near = self._in_sight(point)
        return int(near[0]) if len(near) else None


def describe(point: complex) -> str:
    return f"({point.real:.2f}, {point.imag:.2f})"
