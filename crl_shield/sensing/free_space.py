"""A rolling map of the space that has been seen free. All other space is a hazard.

Only its edge matters, since the robot cannot reach the rest without crossing that.
"""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from crl_shield.messages import Pose
from crl_shield.safety import convex, hazards
from crl_shield.safety.hazards import CREEP, Kind
from crl_shield.sensing.cells import (
    ANY,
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
from crl_shield.sensing.health import NARROW
from crl_shield.sensing.motion import MAX_DRIFT
from crl_shield.sensing.views import BLIND, SILENT, Plain, View, direction, runs

UNSEEN, SOLID, LANE, FREE = range(4)
"""A SOLID cell held a surface that has been forgotten. LANE is the strip ahead of a robot that has
just started, where a narrow sensor cannot look. The robot may creep through it."""
NEAREST_DOUBT = 0.29
"""The least distance of a dead sector's doubt. A small robot stops from top speed before it, m."""
_ONE = np.uint64(1)
_SELF_AND_SIDES = np.array([(0, 0), *SIDES])


@dataclass
class FreeSpace(CellMap):
    lane: float = 0.0
    """Half the width of the lane while any of it is left, m."""

    def update(
        self,
        view: View,
        farthest: float,
        base: Pose,
        footprint: np.ndarray,
        margin: float,
        horizon: float,
        variance: float,
        surfaces: np.ndarray,
        forgotten: np.ndarray,
    ) -> np.ndarray:
        """Take in a view, and return the hazards on the edge within `horizon` m of `base`.

        It shows nothing free beyond `farthest` m.
        `surfaces` are the hazards that returns show, and `forgotten` the points just given up.
        """
        starting = self.corner is None
        self.follow(base)
        grid = self.cells(variance)
        if starting:
            self._start(grid, view, base, footprint.max(axis=0), margin)
        elif self.lane:
            self._leave_lane(grid, base, footprint.max(axis=0))
        window = min(math.ceil(horizon / self.cell), WINDOW)
        edge = _update(grid, tuple(view), farthest, base, footprint, window, surfaces, forgotten)
        spare = max(margin + self.cell, NEAREST_DOUBT - float(footprint.max()))
        return _with_dead_sectors(edge, tuple(view), base, footprint, spare)

    def _start(self, grid: Cells, view: View, base: Pose, body: np.ndarray, margin: float) -> None:
        """The robot is taken to start with its margin free. The edge takes one cell back."""
        claim(grid, base, body + np.float32(margin + self.cell), UNSEEN, FREE)
        n = len(view.ranges)
        bearings = np.remainder(view.first - base[2] + np.arange(n) * math.tau / n, math.tau)
        blind = np.minimum(bearings, math.tau - bearings)[view.ranges == BLIND]
        half_view = blind.min(initial=math.pi)
        if 0.1 < half_view < math.pi / 2:
            self.lane = float(max(body[convex.LEFT], body[convex.RIGHT])) + margin + 2 * self.cell
            end = math.dist(view[1:3], base[:2]) + self.lane / math.tan(half_view) + 2 * self.cell
            claim(grid, base, box(0.0, end, self.lane), UNSEEN, LANE)

    def _leave_lane(self, grid: Cells, base: Pose, body: np.ndarray) -> None:
        claim(grid, base, box(0.0, float(body[convex.FRONT]), self.lane), LANE, FREE)
        self.lane *= bool((self.states == LANE).any())


@njit(cache=True)
def is_free(cells: Cells, x: float, y: float) -> bool:
    states, _, left, bottom, cell, _ = cells
    i, j = round(x / cell) - left, round(y / cell) - bottom
    return 0 <= i < SIZE and 0 <= j < SIZE and states[i, j] == FREE


@njit(cache=True)
def _update(
    grid: Cells,
    now: Plain,
    farthest: float,
    base: Pose,
    footprint: np.ndarray,
    window: int,
    surfaces: np.ndarray,
    forgotten: np.ndarray,
) -> np.ndarray:
    states, variances, left, bottom, cell, variance = grid
    for k in range(len(forgotten)):
        i, j = round(forgotten[k, 0] / cell) - left, round(forgotten[k, 1] / cell) - bottom
        if 0 < i < SIZE - 1 and 0 < j < SIZE - 1 and states[i, j] == FREE:
            states[i, j], variances[i - 1 : i + 2, j - 1 : j + 2] = SOLID, variance
    for part in footprint:
        claim(grid, base, part, ANY, FREE)
    centre = round(base[0] / cell) - left, round(base[1] / cell) - bottom
    edge, sights = _flood(grid, now, farthest, centre, window)

    # Where a return lies in or beside a cell, it shows where the free space ends.
    struck, off_x, off_y = struck_cells(grid, centre, window, surfaces)
    found, count = np.empty((5 * len(edge), hazards.COLUMNS)), 0
    for (i, j), sight in zip(edge, sights):  # noqa: B905
        beside = any_around(struck, i + off_x, j + off_y)
        creep = states[i, j] == LANE or sight == SILENT or (sight < BLIND and states[i, j] != SOLID)
        kind = Kind.DEAD_SECTOR.value if sight == SILENT else Kind.UNSEEN.value
        for side in range(1 if sight > 0 or beside else 5):
            di, dj, radius = _SELF_AND_SIDES[side, 0], _SELF_AND_SIDES[side, 1], 0.0
            if side:
                # Out of view, something may begin anywhere between this cell and a free one.
                if states[i + di, j + dj] <= max(states[i, j], SOLID):
                    continue
                drift = math.sqrt(max(variance - variances[i + di, j + dj], 0.0))
                radius = min(3 * drift, MAX_DRIFT)
            elif sight > 0 and beside:
                continue
            found[count] = 0
            found[count, hazards.X] = (left + i + di) * cell
            found[count, hazards.Y] = (bottom + j + dj) * cell
            found[count, hazards.RADIUS], found[count, hazards.PADDED] = radius, 1
            found[count, hazards.TOLERATES], found[count, hazards.KIND] = CREEP * creep, kind
            count += 1
    return found[:count]


@njit(cache=True)
def _with_dead_sectors(
    edge: np.ndarray, now: Plain, base: Pose, footprint: np.ndarray, spare: float
) -> np.ndarray:
    """The edge, and a doubt wherever a wide dead sector lies across the way ahead or behind.

    The map does not vouch for such a sector: its beams may have passed for working while the map
    was made, and nothing there corrects the pose. The doubt leaves room to turn on the spot.
    """
    view, x, y, first = now
    step, away = math.tau / len(view), footprint.max() + spare
    left, right = footprint[:, convex.LEFT].max(), footprint[:, convex.RIGHT].max()
    cos, sin = math.cos(base[2]), math.sin(base[2])
    for start, length in runs(view == SILENT):
        for along in (away, -away):
            for across in np.linspace(-right, left, 9 * (length * step > NARROW)):
                px, py = base[0] + cos * along - sin * across, base[1] + sin * along + cos * across
                if (direction(px - x, py - y, first, len(view)) - start) % len(view) < length:
                    doubt = np.zeros((1, hazards.COLUMNS))
                    doubt[0, hazards.X], doubt[0, hazards.Y] = px, py
                    doubt[0, hazards.PADDED], doubt[0, hazards.TOLERATES] = 1, CREEP
                    doubt[0, hazards.KIND] = Kind.DEAD_SECTOR.value
                    edge = np.vstack((edge, doubt))
    return edge


@njit(cache=True)
def _flood(
    grid: Cells, now: Plain, farthest: float, centre: tuple[int, int], window: int
) -> tuple[list[tuple[int, int]], list[float]]:
    """Spread FREE over the cells that rays have passed. Returns the cells on the edge, and for
    each, how far the view reaches in its direction, or the code that says why it does not."""
    states, variances, left, bottom, cell, variance = grid
    view, x, y, first = now
    off_x, off_y = window - centre[0], window - centre[1]
    queued = np.zeros((2 * window + 1, 2 * window + 1), np.bool_)
    waiting = [centre][:0]
    borders = np.zeros(2 * window + 1, np.uint8)
    for i in range(centre[0] - window, centre[0] + window + 1):
        half = int(math.sqrt(window**2 - (i - centre[0]) ** 2))
        start, count = np.uint64(centre[1] - half - 1), np.uint8(0)
        for n in range(np.uint64(2 * half + 1)):  # unsigned and without branches, so it vectorises
            at = start + n + _ONE
            around = states[i - 1, at] | states[i + 1, at]
            around |= states[i, at - _ONE] | states[i, at + _ONE]
            borders[n] = (states[i, at] != FREE) & (around >= LANE)
            count |= borders[n]
        for m in range((2 * half + 1) * np.int64(count)):
            if borders[m]:
                queued[i + off_x, window - half + m] = True
                waiting.append((i, centre[1] - half + m))
    edge, sights = [centre][:0], [0.0][:0]
    while waiting:
        i, j = waiting.pop()
        dx, dy = (left + i) * cell - x, (bottom + j) * cell - y
        k = math.floor(direction(dx, dy, first, len(view)))
        # One ray alone may have dropped out, or have passed beside something in the cell.
        rays = view[k - 1 + len(view) * (k == -len(view))], view[k], view[k + 1], view[k + 2]
        sight = BLIND if BLIND in rays else min(min(rays), farthest)
        if sight < 0 or dx * dx + dy * dy >= sight * sight:
            edge.append((i, j))
            sights.append(sight)
            if sight > 0:  # the free cells beside it are in view now
                for di, dj in SIDES:
                    variances[i + di, j + dj] = variance
            continue
        states[i, j], variances[i, j] = FREE, variance
        for di, dj in SIDES:
            a, b = i + di, j + dj
            inside = (a - centre[0]) ** 2 + (b - centre[1]) ** 2 <= window**2
            if inside and states[a, b] != FREE and not queued[a + off_x, b + off_y]:
                queued[a + off_x, b + off_y] = True
                waiting.append((a, b))
    return edge, sights
