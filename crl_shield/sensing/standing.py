"""Which still things could be the legs of someone who has not been seen to move."""

import numpy as np
from numba import njit

from crl_shield.sensing import pieces
from crl_shield.sensing.free_space import Cells, is_free
from crl_shield.sensing.surfaces import any_between
from crl_shield.sensing.tracks import LEG

NARROWEST, WIDEST = 0.08, 0.36
"""Of one leg at least, and of two that look like one at most, m."""
STANCE = 0.5
"""The farthest apart that a standing person's legs are, m."""
ELBOWS = 0.26, 0.38
"""Between these distances from the middle of their legs, there is nothing, m."""
BEHIND = 0.14, 0.2, 0.27
"""A second leg that the first one hides covers one of the places this far behind it, m."""


@njit(cache=True)
def stances(
    found: np.ndarray, tracked: np.ndarray, known: np.ndarray, cells: Cells, x: float, y: float
) -> np.ndarray:
    """The (n, 3) discs round those pieces, seen from (x, y) and not `tracked`, that have the width
    of legs, come in twos or may do so, and have room for a body. `known` are rows of `surfaces`."""
    widths = found[:, pieces.WIDTH]
    legs = found[(widths >= NARROWEST) & (widths <= WIDEST) & ~tracked]
    places, discs, count = legs[:, pieces.X] + 1j * legs[:, pieces.Y], np.empty((len(legs), 3)), 0
    for i in np.flatnonzero(legs[:, pieces.ALONE]):
        pair, middle = np.abs(places - places[i]) < STANCE, places[i]
        if pair.sum() == 2:
            middle = places[pair].mean()
        elif legs[i, pieces.WIDTH] <= LEG:
            away = np.exp(1j * np.angle(middle - complex(x, y)))
            if pair.sum() == 1 and _is_post(middle, legs[i, pieces.RADIUS], away, known, cells):
                continue
            middle += BEHIND[0] / 2 * away
        if not any_between(known, middle, *ELBOWS):
            radius = abs(middle - places[i]) + legs[i, pieces.RADIUS]
            discs[count], count = (middle.real, middle.imag, radius), count + 1
    return discs[:count]


@njit(cache=True)
def _is_post(place: complex, radius: float, away: complex, known: np.ndarray, cells: Cells) -> bool:
    """Whether there is no second leg, neither in memory nor in the first one's shadow."""
    for behind in BEHIND:
        other = place + behind * away
        if not is_free(cells, other.real, other.imag):
            return False
    return not any_between(known, place, radius + 0.06, ELBOWS[0])
