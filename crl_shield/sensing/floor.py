"""A rolling map of the floor that has been seen. Its edge is a hazard."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from crl_shield.messages import Pose
from crl_shield.safety import convex, hazards
from crl_shield.safety.hazards import Kind
from crl_shield.sensing.cells import (
    SIDES,
    SIZE,
    WINDOW,
    CellMap,
    Cells,
    any_around,
    box,
    claim,
    struck_cells,
)
from crl_shield.sensing.floor_profile import Stretch
from crl_shield.sensing.motion import MAX_DRIFT
from crl_shield.sensing.rays import BEARINGS

UNSEEN, DOUBTED, DROP, FLOOR = range(4)
"""A cell that is DOUBTED has been looked at, and has not shown floor."""
JOINS = 1.5
"""A stretch that does not go on from the one before must have floor so many cells before it."""
AMID = 0.75
"""With this share of floor round it, a cell lies amid floor, and not on its edge."""
_BECOMES = np.array(
    [
        {
            Stretch.SEEN: (FLOOR, FLOOR, FLOOR, FLOOR),
            Stretch.BRIDGED: (FLOOR, FLOOR, DROP, FLOOR),
            Stretch.ASSUMED: (FLOOR, DOUBTED, DROP, FLOOR),
            Stretch.DOUBTED: (DOUBTED, DOUBTED, DROP, FLOOR),
            Stretch.SUNKEN: (DOUBTED, DOUBTED, DROP, DOUBTED),
            Stretch.DROP: (DROP, DROP, DROP, DROP),
        }[stretch]
        for stretch in Stretch
    ],
    np.int8,
)
"""What each kind of stretch makes of a cell in each state."""


@dataclass
class Floor(CellMap):
    spare: float = 0.0
    """Kept from a drop, m. A ray that cuts its corner lands on the far side, less than a step
    down, so the corner's tip passes for floor."""

    def stand(self, base: Pose, body: np.ndarray, margin: float, variance: float) -> None:
        """The robot stands on floor, and is taken to start with floor in its margin."""
        starting = self.corner is None
        self.follow(base)
        spare = np.float32((margin + 2 * self.cell) * starting)
        claim(self.cells(variance), base, body + spare, UNSEEN, FLOOR)

    def take(self, stretches: np.ndarray, reach: np.ndarray, sensor: Pose, variance: float) -> None:
        """Rows of floor_profile.py, each up to its bearing's `reach`, m.

        Bearing 0 is the heading of the pose `sensor`.
        """
        _mark(self.cells(variance), stretches, reach, sensor, _BECOMES)

    def assume_lane(
        self, base: Pose, body: np.ndarray, margin: float, length: float, variance: float
    ) -> None:
        """Just ahead of `base`, a camera's view is narrower than the robot."""
        width = float(max(body[convex.LEFT], body[convex.RIGHT])) + margin + 2 * self.cell
        claim(self.cells(variance), base, box(0.0, length, width), UNSEEN, FLOOR)

    def edge(self, base: Pose, horizon: float, variance: float, solid: np.ndarray) -> np.ndarray:
        """The hazards where the floor ends, unless it ends at one of the hazards `solid`."""
        window = min(math.ceil(horizon / self.cell), WINDOW)
        return _edge(self.cells(variance), base, window, solid, self.spare)


@njit(cache=True)
def _mark(
    grid: Cells, stretches: np.ndarray, reach: np.ndarray, sensor: Pose, becomes: np.ndarray
) -> None:
    states, variances, left, bottom, cell, variance = grid
    x, y = sensor[0] / cell - left + 0.5, sensor[1] / cell - bottom + 0.5
    bearing, cos, sin, reached = -1.0, 0.0, 0.0, 0.0
    for n in range(len(stretches)):
        if stretches[n, 0] != bearing:
            bearing, reached = stretches[n, 0], 0.0
            angle = sensor[2] + bearing * math.tau / BEARINGS
            cos, sin = math.cos(angle), math.sin(angle)
        near, far, what = stretches[n, 1] / cell, stretches[n, 2], int(stretches[n, 3])
        far = min(far, reach[int(bearing)]) / cell
        if far <= near:
            continue
        if what <= Stretch.ASSUMED.value:
            # Floor grows only out of floor. A level at the foot of a drop must not join up with it.
            a, b = int(x + (near - JOINS) * cos), int(y + (near - JOINS) * sin)
            if near != reached and not _amid_floor(states, a, b, 1):
                continue
            reached = far
        for step in range(math.ceil(far - near) + 1):
            r = min(near + step, far)
            i, j = np.uint32(np.int32(x + r * cos)), np.uint32(np.int32(y + r * sin))
            if i < SIZE and j < SIZE:
                # A ray has landed on floor at a bridge's far end.
                lands = what == Stretch.BRIDGED.value and r == far
                states[i, j] = becomes[Stretch.SEEN.value if lands else what, states[i, j]]
                if what != Stretch.ASSUMED.value or not variances[i, j]:
                    variances[i, j] = variance


@njit(cache=True, inline="always")
def _amid_floor(states: np.ndarray, i: int, j: int, side: int) -> bool:
    """Judged by the block that reaches so many cells to each side."""
    count = 0
    if side <= min(i, j) <= max(i, j) < SIZE - side:
        for a in range(i - side, i + side + 1):
            for b in range(j - side, j + side + 1):
                count += states[a, b] == FLOOR
    return count >= AMID * (2 * side + 1) ** 2


@njit(cache=True)
def _edge(grid: Cells, base: Pose, window: int, solid: np.ndarray, spare: float) -> np.ndarray:
    """A hazard covers each floor cell that borders on any other, since the edge may lie in it."""
    states, variances, left, bottom, cell, variance = grid
    centre = round(base[0] / cell) - left, round(base[1] / cell) - bottom
    struck, off_x, off_y = struck_cells(grid, centre, window, solid)
    found = [(0, 0, 0)][:0]
    for i in range(centre[0] - window, centre[0] + window + 1):
        half = int(math.sqrt(window**2 - (i - centre[0]) ** 2))
        for j in range(centre[1] - half, centre[1] + half + 1):
            around = states[i - 1, j] & states[i + 1, j] & states[i, j - 1] & states[i, j + 1]
            if states[i, j] != FLOOR or around == FLOOR:
                continue
            worst = -1
            for di, dj in SIDES:
                a, b = i + di, j + dj
                ends = states[a, b] != FLOOR and not any_around(struck, a + off_x, b + off_y)
                if states[a, b] == DROP or (ends and not _amid_floor(states, a, b, 2)):
                    worst = max(worst, int(states[a, b]))
            if worst >= 0:
                found.append((i, j, worst))
    rows = np.zeros((len(found), hazards.COLUMNS))
    for n, (i, j, worst) in enumerate(found):
        drift = min(3 * math.sqrt(max(variance - variances[i, j], 0.0)), MAX_DRIFT)
        rows[n, hazards.X], rows[n, hazards.Y] = (left + i) * cell, (bottom + j) * cell
        rows[n, hazards.RADIUS], rows[n, hazards.PADDED] = (
            cell / 2 + drift + spare * (worst != UNSEEN),
            1,
        )
        rows[n, hazards.KIND] = Kind.UNSEEN.value if worst == UNSEEN else Kind.DROP.value
    return rows
