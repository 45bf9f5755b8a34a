"""The footprint, a union of convex parts, and the floor that it sweeps along each stop tube."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.safety.convex import DIRECTIONS, STEP
from crl_shield.safety.tubes import LEVERS, Tubes

HEADINGS = 16
"""A tube's range of headings is cut into this many intervals."""


class Sweeps(NamedTuple):
    """A footprint carried along every tube. Regions are supports in the base frame, in m."""

    parts: np.ndarray
    """(parts, DIRECTIONS): the footprint where the robot stands."""
    regions: np.ndarray
    """(parts, rows, DIRECTIONS): all that each part may cover. Infinite for an untried tube."""
    rim_speeds: np.ndarray
    """(rows, TICKS): a bound on the speed of the footprint's fastest point, from each tick on."""


def sweep(parts: np.ndarray, tubes: Tubes, tried: np.ndarray) -> Sweeps:
    """`tried` says, per tube, whether enough stops have been seen to rely on it."""
    regions = np.array([_sweep(part, tubes.reach, tubes.turn) for part in parts], np.float32)
    regions[:, ~tried] = np.inf
    rim_speeds = tubes.rates[..., 0] + np.float32(radius_of(parts)) * tubes.rates[..., 1]
    return Sweeps(parts.astype(np.float32), regions, rim_speeds)


def radius_of(parts: np.ndarray) -> float:
    """The distance from the base frame to the farthest point of any of these regions, m."""
    return float(parts.max()) / math.cos(STEP / 2)


@njit(cache=True, nogil=True)
def _sweep(part: np.ndarray, reach: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """At heading `yaw`, each lever bounds the part's support in direction k by

        reach[j, k] − LEVERS[j] · yaw + (support of the part, turned by yaw)[k].

    Over an interval of headings this exceeds the larger of its two end values by at most the
    bulge of a corner's arc. The best lever counts for each interval, and the worst interval.
    """
    regions = np.full((len(reach), DIRECTIONS), -np.inf)
    twice, radius = np.concatenate((part, part)), part.max() / math.cos(STEP / 2)
    outlines = np.empty((HEADINGS + 1, DIRECTIONS))
    for row, region in enumerate(regions):
        yaws = np.linspace(-turn[row, 0], turn[row, 1], HEADINGS + 1)
        for i, yaw in enumerate(yaws):
            whole, share = int(-yaw // STEP) % DIRECTIONS, -yaw % STEP
            before, after = math.sin(STEP - share), math.sin(share)
            for k in range(DIRECTIONS):
                outline = before * twice[whole + k] + after * twice[whole + k + 1]
                outlines[i, k] = outline / math.sin(STEP)
        bulge = radius * (yaws[1] - yaws[0]) ** 2 / 8
        for i in range(HEADINGS):
            best = np.full(DIRECTIONS, np.inf)
            for j, lever in enumerate(LEVERS):
                for k in range(DIRECTIONS):
                    start = outlines[i, k] - lever * yaws[i]
                    end = outlines[i + 1, k] - lever * yaws[i + 1]
                    best[k] = min(best[k], reach[row, j, k] + max(start, end))
            region[:] = np.maximum(region, best + bulge)
    return regions
