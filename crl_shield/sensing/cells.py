"""A map of square cells that rolls along with the robot.

Cell (i, j) has its centre at `(corner + (i, j)) · cell` in the steady frame. State 0 is unknown.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numba import njit

from crl_shield.messages import Pose
from crl_shield.safety import convex, hazards
from crl_shield.safety.check import distance

SIZE, WINDOW = 384, 96
"""The cells along each side of the map, and the most that are used on each side of the robot."""
Cells = tuple[np.ndarray, np.ndarray, int, int, float, float]
"""For compiled code: the states, the variances, the corner, a cell's size and the variance now."""
SIDES = (1, 0), (0, 1), (-1, 0), (0, -1)
ANY = -1
"""In place of a state."""


@dataclass
class CellMap:
    cell: float
    """m."""
    states: np.ndarray = field(default_factory=lambda: np.zeros((SIZE, SIZE), np.int8))
    variances: np.ndarray = field(default_factory=lambda: np.zeros((SIZE, SIZE), np.float32))
    """`Motion.variance` when a cell was last seen."""
    corner: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if not self.states.shape == self.variances.shape == (SIZE, SIZE):
            raise ValueError("a map has the wrong shape")

    def cells(self, variance: float) -> Cells:
        left, bottom = self.corner or (0, 0)
        return self.states, self.variances, left, bottom, self.cell, variance

    def follow(self, base: Pose) -> None:
        """Roll the map on, so that the window stays inside it."""
        here = round(base[0] / self.cell), round(base[1] / self.cell)
        corner = self.corner or (here[0] - SIZE // 2, here[1] - SIZE // 2)
        edge, shifts = WINDOW + 2, []
        for axis in (0, 1):
            at = here[axis] - corner[axis]
            shift = at - min(max(at, edge), SIZE - edge)
            if shift:
                shift += int(math.copysign(SIZE // 16, shift))
                self.states, self.variances = (
                    np.roll(each, -shift, axis) for each in (self.states, self.variances)
                )
                new = slice(-shift, None) if shift > 0 else slice(None, -shift)
                self.states.swapaxes(0, axis)[new] = 0
            shifts.append(shift)
        self.corner = corner[0] + shifts[0], corner[1] + shifts[1]


def box(start: float, end: float, half_width: float) -> np.ndarray:
    corners = np.array([(x, y) for x in (start, end) for y in (-half_width, half_width)])
    return convex.hull(corners).astype(np.float32)


@njit(cache=True)
def claim(grid: Cells, base: Pose, region: np.ndarray, was: int, state: int) -> None:
    """Give `state` to the cells in a region of the base frame that are in the state `was`."""
    states, variances, left, bottom, cell, variance = grid
    cos, sin, reach = math.cos(base[2]), math.sin(base[2]), min(region.max() / cell + 1, WINDOW)
    at_x, at_y = base[0] / cell - left, base[1] / cell - bottom
    for i in range(round(at_x - reach), round(at_x + reach) + 1):
        for j in range(round(at_y - reach), round(at_y + reach) + 1):
            if states[i, j] != state and (was == ANY or states[i, j] == was):
                dx, dy = (i - at_x) * cell, (j - at_y) * cell
                if distance(region, cos * dx + sin * dy, cos * dy - sin * dx) <= 0:
                    states[i, j], variances[i, j] = state, variance


@njit(cache=True)
def struck_cells(
    grid: Cells, centre: tuple[int, int], window: int, surfaces: np.ndarray
) -> tuple[np.ndarray, int, int]:
    """Which cells of a window hold one of these hazards, and what to add to a cell's i and j."""
    _, _, left, bottom, cell, _ = grid
    struck = np.zeros((2 * window + 5, 2 * window + 5), np.bool_)
    off_x, off_y = window + 2 - centre[0], window + 2 - centre[1]
    for k in range(len(surfaces)):
        i = round(surfaces[k, hazards.X] / cell) - left + off_x
        j = round(surfaces[k, hazards.Y] / cell) - bottom + off_y
        if 0 < i < len(struck) - 1 and 0 < j < len(struck) - 1 and not surfaces[k, hazards.OVER]:
            struck[i, j] = True
    return struck, off_x, off_y


@njit(cache=True, inline="always")
def any_around(flags: np.ndarray, i: int, j: int) -> bool:
    found = False
    for a in range(i - 1, i + 2):
        found |= flags[a, j - 1] | flags[a, j] | flags[a, j + 1]
    return found
