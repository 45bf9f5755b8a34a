"""Following what moves from view to view. A track is a Kalman filter on the middle of its pieces.

A person's two legs make one track: each swings, but their middle moves as the body does.
"""

import math

import numpy as np
from numba import njit

from crl_shield.sensing import pieces as piece

X, Y, VX, VY, XX, XV, VV, TIME, RADIUS, START_X, START_Y, VIEWS, STIRRED, PROOFS, STAGE = range(
    COLUMNS := 15
)
"""Position and velocity when it was last seen; their covariance along any one axis; that time; the
radius that holds its pieces; where it was first seen; the number of views that have shown it; when
it last moved; the views that had it in space that was free; and how sure it is."""
SUSPECTED, GLIMPSED, MOVING, WALKED = range(4)
"""Its place may have been free; this view has it where it was free; it is proven to move; and it
has come so far that it stays a person when it stops."""
PROOF, WALK = 0.15, 0.4
"""The distances from its start that make a track MOVING and WALKED, m."""
STRIDE = 0.65
"""The farthest apart that one person's legs are, m."""
LEG = 0.2
"""A lone piece narrower than this may be one leg of two, m."""
BOTH_LEGS, ONE_LEG = 0.04, 0.14
"""σ of where the body is, given these, m."""
AGILITY = 0.6
"""How fast the variance of a velocity grows, m²/s³."""
UNKNOWN_SPEED = 1.6
"""σ of a new track's velocity, m/s."""
STANDING = 0.3
"""Anything slower is taken to stand, m/s."""
UNSEEN_LASTS = 0.45
"""A track that no piece has been found for is kept for so long, s."""
STILL_LASTS = np.array([0.3, 0.3, 0.7, 30.0])
"""Per stage, how long a track is kept after it last moved, s."""
MOST = 128
"""No more tracks are started."""


@njit(cache=True)
def update(old: np.ndarray, pieces: np.ndarray, time: float) -> tuple[np.ndarray, np.ndarray]:
    """The tracks after a view, and for each piece whether it belongs to one that is proven."""
    tracks, count = np.empty((len(old) + len(pieces), COLUMNS)), 0
    owners, owned = _owners(old, pieces, time), np.zeros(len(pieces), np.bool_)
    for i, track in enumerate(old):
        own = _one_body(pieces, owners, i, *_expected(track, time))
        tracks[count] = track
        if len(own):
            _measure(tracks[count], pieces[own], time)
        if _lasts(tracks[count], time) and not _doubles(tracks[count], tracks[:count], time):
            owned[own], count = tracks[count, STAGE] >= MOVING, count + 1
    for j in range(len(pieces)):
        if owners[j] < 0 and pieces[j, piece.PAST] >= piece.PERHAPS_NEW and count < MOST:
            for k in range(len(pieces)):
                free = owners[k] < 0 and pieces[k, piece.PAST] > piece.OLD
                if k == j or (free and _may_belong(pieces[k])):
                    owners[k] = len(old) + j
            own = _one_body(pieces, owners, len(old) + j, pieces[j, piece.X], pieces[j, piece.Y])
            _start(tracks[count], pieces[own], time)
            owned[own], count = tracks[count, STAGE] >= MOVING, count + 1
    return tracks[:count].copy(), owned


@njit(cache=True, inline="always")
def _expected(track: np.ndarray, time: float) -> tuple[float, float]:
    return track[X] + track[VX] * (time - track[TIME]), track[Y] + track[VY] * (time - track[TIME])


@njit(cache=True, inline="always")
def _may_belong(found: np.ndarray) -> bool:
    """A scrap of wall that shows between two things does not."""
    return bool(found[piece.PAST] >= piece.PERHAPS_NEW or found[piece.ALONE])


@njit(cache=True)
def _owners(tracks: np.ndarray, pieces: np.ndarray, time: float) -> np.ndarray:
    """For each piece, the nearest track that could have got there, or −1."""
    owners, nearest = np.full(len(pieces), -1), np.full(len(pieces), np.inf)
    for i, track in enumerate(tracks):
        (x, y), since = _expected(track, time), time - track[TIME]
        reach = max(STRIDE / 2, track[RADIUS]) + 0.1 + since * math.sqrt(track[VV])
        # Someone who walks past a post does not turn into it.
        stands = track[STAGE] == WALKED and math.hypot(track[VX], track[VY]) < STANDING
        for j in range(len(pieces)):
            away = (pieces[j, piece.X] - x) ** 2 + (pieces[j, piece.Y] - y) ** 2
            if pieces[j, piece.PAST] == piece.OLD:
                fits = stands and away < (STRIDE / 2) ** 2
            else:
                fits = away < reach**2 and (stands or _may_belong(pieces[j]))
            if fits and away < nearest[j]:
                owners[j], nearest[j] = i, away
    return owners


@njit(cache=True)
def _one_body(pieces: np.ndarray, owners: np.ndarray, owner: int, x: float, y: float) -> np.ndarray:
    """An owner's piece nearest to (x, y), and those within a stride. It gives up the others."""
    own = np.flatnonzero(owners == owner)
    if len(own) < 2:
        return own
    places = pieces[own, piece.X] + 1j * pieces[own, piece.Y]
    near = np.abs(places - places[np.abs(places - complex(x, y)).argmin()]) <= STRIDE
    owners[own[~near]] = -1
    return own[near]


@njit(cache=True)
def _middle(pieces: np.ndarray) -> tuple[float, float, float]:
    """Of a body, and the variance of that."""
    x, y, width = pieces[:, piece.X].mean(), pieces[:, piece.Y].mean(), pieces[:, piece.WIDTH].sum()
    error = ONE_LEG if len(pieces) != 2 and width < LEG else BOTH_LEGS
    if len(pieces) > 2 or (width > 2 * LEG and not pieces[:, piece.ALONE].all()):
        error = ONE_LEG  # some of it is hidden, or is something else
    return x, y, error**2


@njit(cache=True)
def _start(track: np.ndarray, pieces: np.ndarray, time: float) -> None:
    track[:] = 0
    track[X], track[Y], track[XX] = _middle(pieces)
    track[START_X], track[START_Y], track[VV] = track[X], track[Y], UNKNOWN_SPEED**2
    track[STIRRED] = time
    _note(track, pieces, time)


@njit(cache=True)
def _measure(track: np.ndarray, pieces: np.ndarray, time: float) -> None:
    (x, y, variance), (to_x, to_y), t = _middle(pieces), _expected(track, time), time - track[TIME]
    xx = track[XX] + 2 * t * track[XV] + t * t * track[VV] + AGILITY * t**3 / 3
    xv, vv = track[XV] + t * track[VV] + AGILITY * t**2 / 2, track[VV] + AGILITY * t
    gain, pull = xx / (xx + variance), xv / (xx + variance)
    track[X], track[Y] = to_x + gain * (x - to_x), to_y + gain * (y - to_y)
    track[VX], track[VY] = track[VX] + pull * (x - to_x), track[VY] + pull * (y - to_y)
    track[XX], track[XV], track[VV] = xx * (1 - gain), xv * (1 - gain), vv - pull * xv
    # A surprise may be a turn, or someone else's leg. Either way the velocity is less sure.
    track[VV] += pull**2 * max((x - to_x) ** 2 + (y - to_y) ** 2 - 2 * (xx + variance), 0.0)
    _note(track, pieces, time)


@njit(cache=True)
def _note(track: np.ndarray, pieces: np.ndarray, time: float) -> None:
    track[TIME], track[RADIUS], track[VIEWS] = time, 0.0, track[VIEWS] + 1
    for each in pieces:
        away = math.hypot(each[piece.X] - track[X], each[piece.Y] - track[Y])
        track[RADIUS] = max(track[RADIUS], away + each[piece.RADIUS])
    new = pieces[:, piece.PAST].max() == piece.NEW
    come = math.hypot(track[X] - track[START_X], track[Y] - track[START_Y])
    if pieces[:, piece.PAST].max() >= piece.PERHAPS_NEW:
        track[STIRRED], track[PROOFS] = time, track[PROOFS] + 1
    # Errors put still things into free space too, but do not carry them along.
    goes = math.hypot(track[VX], track[VY]) > STANDING and track[PROOFS] > 0.5 * track[VIEWS]
    alone = new and pieces[:, piece.ALONE].any()
    if goes and come > WALK and track[PROOFS] > 4:
        track[STAGE] = WALKED
    elif goes and come > PROOF and track[PROOFS] > (2 if alone else 3):
        track[STAGE] = max(track[STAGE], MOVING)
    elif track[STAGE] < MOVING:
        track[STAGE] = GLIMPSED if new else SUSPECTED


@njit(cache=True, inline="always")
def _lasts(track: np.ndarray, time: float) -> bool:
    """What has been seen only once or twice is dropped at the first miss."""
    unseen, still = time - track[TIME], track[TIME] - track[STIRRED]
    return bool(
        0 <= unseen <= UNSEEN_LASTS * (track[VIEWS] > 2) and still <= STILL_LASTS[int(track[STAGE])]
    )


@njit(cache=True)
def _doubles(track: np.ndarray, older: np.ndarray, time: float) -> bool:
    """Whether an older track, which this view has shown, is in its very place."""
    x, y = _expected(track, time)
    for other in older:
        near = (other[X] - x) ** 2 + (other[Y] - y) ** 2 < (STRIDE / 2) ** 2
        if near and other[TIME] == time and other[STAGE] >= track[STAGE]:
            other[RADIUS] = max(other[RADIUS], math.hypot(other[X] - x, other[Y] - y) + LEG / 2)
            return True
    return False
