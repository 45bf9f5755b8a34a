"""Which still things could be the legs of someone who has not been seen to move."""

import numpy as np
from numba import njit

from crl_shield.sensing import pieces, surfaces
from crl_shield.sensing.free_space import Cells, is_free
from crl_shield.sensing.tracks import LEG

WIDTHS = 0.08, 0.36
"""Of one leg at least, and of two that look like one at most, m."""
STANCE = 0.5
"""The farthest apart that a standing person's legs are, m."""
ELBOWS = 0.26, 0.38
"""Between these distances from the middle of their legs, there is nothing, m."""
BEHIND = 0.14, 0.2, 0.27
"""A second leg that the first one hides covers one of the places this far behind it, m."""


@njit(cache=True)
def legs(
    found: np.ndarray, tracked: np.ndarray, known: np.ndarray, cells: Cells, x: float, y: float
) -> np.ndarray:
    """Of the pieces that are not `tracked`, seen from (x, y), those that have the width of legs,
    come in twos or may do so, and have room for a body. `known` are the rows of `surfaces`."""
    widths = found[:, pieces.WIDTH]
    fit = (found[:, pieces.ALONE] > 0) & (widths >= WIDTHS[0]) & (widths <= WIDTHS[1])
    found = found[fit & ~tracked]
    places, kept = found[:, pieces.X] + 1j * found[:, pieces.Y], np.zeros(len(found), np.bool_)
    for i, place in enumerate(places):
        pair = places[np.abs(places - place) < STANCE]
        if _any_between(known, pair.mean(), *ELBOWS):
            continue
        kept[i] = len(pair) > 1 or found[i, pieces.WIDTH] > LEG
        for behind in BEHIND:
            other = place + behind * np.exp(1j * np.angle(place - complex(x, y)))
            kept[i] |= not is_free(cells, other.real, other.imag)
        kept[i] = kept[i] or _any_between(known, place, found[i, pieces.RADIUS] + 0.06, ELBOWS[0])
    return found[kept]


@njit(cache=True)
def _any_between(known: np.ndarray, place: complex, near: float, far: float) -> bool:
    for k in range(len(known)):
        away = (known[k, surfaces.X] - place.real) ** 2 + (known[k, surfaces.Y] - place.imag) ** 2
        if near**2 < away < far**2 and known[k, surfaces.EVIDENCE] == surfaces.BELIEVED:
            return True
    return False
