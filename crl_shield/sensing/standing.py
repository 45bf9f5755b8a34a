"""Which still things could be the legs of someone who has not been seen to move."""

import numpy as np
from numba import njit

from crl_shield.sensing import pieces
from crl_shield.sensing.cells import Cells
from crl_shield.sensing.free_space import is_free
from crl_shield.sensing.surfaces import count_between
from crl_shield.sensing.tracks import LEG

NARROWEST, WIDEST = 0.08, 0.36
"""Of one leg at least, and of two that look like one at most, m."""
STANCE = 0.38
"""The farthest apart that a standing person's legs are, m."""
NOISE, ROOM = 0.035, 0.23
"""From so far beyond its legs to so far from its middle, a body leaves room for nothing else, m."""
MANY = 3
"""So many points there are something else."""
BEHIND = 0.18, 0.14, 0.27
"""A second leg that the first one hides covers one of the places this far behind it, m.
The first is the most likely."""


@njit(cache=True)
def stances(
    found: np.ndarray, tracked: np.ndarray, known: np.ndarray, cells: Cells, x: float, y: float
) -> np.ndarray:
    """Of the pieces that are not `tracked`, those that have the width of legs, come in twos or may
    do so, and have room for a body. Each is a row of x, y, the radius that holds the legs, 1 if
    they were there a moment ago too, and 1 if both show. `known` are the rows of `surfaces`."""
    widths = found[:, pieces.WIDTH]
    legs = found[(widths >= NARROWEST) & (widths <= WIDEST) & ~tracked]
    places, discs, count = legs[:, pieces.X] + 1j * legs[:, pieces.Y], np.empty((len(legs), 5)), 0
    for i in np.flatnonzero(legs[:, pieces.ALONE]):
        pair, middle = np.abs(places - places[i]) < STANCE, places[i]
        if pair.sum() == 2:
            middle = places[pair].mean()
        elif legs[i, pieces.WIDTH] <= LEG:
            away = np.exp(1j * np.angle(middle - complex(x, y)))
            if pair.sum() == 1 and _is_post(middle, legs[i, pieces.RADIUS], away, known, cells):
                continue
            middle += BEHIND[0] / 2 * away
        radius = abs(middle - places[i]) + legs[i, pieces.RADIUS]
        settled = legs[pair, pieces.PAST].max() == pieces.OLD
        # What has moved may have left points of its own behind.
        if not settled or count_between(known, middle, radius + NOISE, ROOM) < MANY:
            discs[count] = middle.real, middle.imag, radius, 1.0 * settled, 1.0 * (pair.sum() == 2)
            count += 1
    return discs[:count]


@njit(cache=True)
def _is_post(place: complex, radius: float, away: complex, known: np.ndarray, cells: Cells) -> bool:
    """Whether there is no second leg, neither in memory nor in the first one's shadow."""
    for behind in BEHIND:
        other = place + behind * away
        if not is_free(cells, other.real, other.imag):
            return False
    return not count_between(known, place, radius + NOISE, BEHIND[-1])
