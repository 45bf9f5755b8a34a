"""People, and whatever else moves, as hazards: those in view, and those who could be hidden."""

import math
from dataclasses import dataclass, field

import numpy as np
from numba import njit

from crl_shield.messages import Pose
from crl_shield.safety import hazards
from crl_shield.safety.hazards import CREEP, Kind
from crl_shield.sensing import hiding, pieces, standing, tracks
from crl_shield.sensing.cells import Cells
from crl_shield.sensing.views import BLIND, SILENT, Plain, View, direction

TOP_SPEED, ACCELERATION = 2.0, 1.5
"""What the promise allows a person, in m/s and in m/s² for speeding up and turning together."""
GENTLE = 0.3
"""The speed below which the robot may meet someone who was hidden, m/s."""
BODY = 0.25
"""A person's radius, m. The lidar sees only legs."""
UNNOTICED = 1.0, 0.45
"""How fast someone may be before they are seen to move: if they have only just come into view,
and if they have stood, m/s."""
ASTRIDE = np.array([way * complex(1, aside) for way in (1, -1) for aside in (0, 0.5, -0.5)])
"""Places across the way ahead and behind, as shares of the robot's reach. Those to the side count
only for beams that do not work: a narrow field of view never holds them."""
NEAR, MISSED = 1.2, 0.25
"""Someone within so many metres of the lidar may be missed for so many seconds."""
REMEMBERED, APART = 8, 0.15
"""The number of earlier views that are kept, and the least time between two, s."""


@dataclass
class People:
    """As one lidar sees them, in the steady frame."""

    views: np.ndarray = field(default_factory=lambda: np.empty((0, pieces.DIRECTIONS), np.float32))
    taken: np.ndarray = field(default_factory=lambda: np.empty((0, 5)))
    """These two are a `pieces.Past`."""
    tracks: np.ndarray = field(default_factory=lambda: np.empty((0, tracks.COLUMNS)))
    hazards: np.ndarray = field(default_factory=lambda: np.empty((0, hazards.COLUMNS)))

    def __post_init__(self) -> None:
        shapes = [each.shape[1:] for each in (self.views, self.taken, self.tracks, self.hazards)]
        wanted = [(pieces.DIRECTIONS,), (5,), (tracks.COLUMNS,), (hazards.COLUMNS,)]
        if shapes != wanted or len(self.views) != len(self.taken):
            raise ValueError("the arrays of people have the wrong shape")
        finite = np.isfinite(self.taken).all() and np.isfinite(self.tracks).all()
        if not (finite and np.isin(self.tracks[:, tracks.STAGE], range(4)).all()):
            raise ValueError("a track or an earlier view is not usable")

    def follow(
        self,
        view: View,
        known: np.ndarray,
        cells: Cells,
        time: float,
        within: float,
        tolerance: float,
    ) -> None:
        """Take in a view. `hazards` then holds those who are in it.

        `known` are the rows of `surfaces`.
        """
        variance = cells[-1]
        found = pieces.find(
            tuple(view), (self.views, self.taken), time, within, tolerance, variance
        )
        self.tracks, owned = tracks.update(self.tracks, found, time)
        stances = standing.stances(found, owned, known, cells, view.x, view.y)
        in_view = _in_view(self.tracks, stances, time)
        self.hazards = _with_missed(in_view, self.hazards, tuple(view), time)
        if not len(self.taken) or time >= self.taken[-1, pieces.TIME] + APART:
            self.views = np.vstack([self.views[1 - REMEMBERED :], pieces.coarse(view.ranges)])
            self.taken = np.vstack([self.taken[1 - REMEMBERED :], (*view[1:], time, variance)])

    def add_hidden(
        self, view: View, time: float, places: np.ndarray, base: Pose, v: float, away: float
    ) -> None:
        """Add hazards at `hiding.places`; and `away` m ahead of and behind the robot, if blind.

        The robot drives at `v` m/s.
        """
        self.hazards = _with_hidden(self.hazards, places, tuple(view), base, v, away, time)

    def walkers(self) -> np.ndarray:
        """The (n, 3) discs that hold the legs of those who walk."""
        return _walkers(self.tracks)


@njit(cache=True)
def not_seen_by(now: Plain, found: np.ndarray) -> np.ndarray:
    """Another lidar's hazards, less the blind places that this view shows to be empty."""
    (view, x, y, first), kept = now, np.ones(len(found), np.bool_)
    for i in np.flatnonzero(found[:, hazards.KIND] == Kind.BLIND_CORNER.value):
        dx, dy = found[i, hazards.X] - x, found[i, hazards.Y] - y
        ray = view[round(direction(dx, dy, first, len(view)))]
        kept[i] = ray < math.hypot(dx, dy) + hiding.HALF if found[i, hazards.SPREAD] else ray < 0
    return found[kept]


@njit(cache=True)
def _in_view(followed: np.ndarray, stances: np.ndarray, time: float) -> np.ndarray:
    rows, count = np.zeros((2 * len(followed) + len(stances), hazards.COLUMNS)), 0
    for track in followed:
        if track[tracks.STAGE] == tracks.SUSPECTED:
            continue
        x, y, vx, vy = track[tracks.X], track[tracks.Y], track[tracks.VX], track[tracks.VY]
        radius = max(track[tracks.RADIUS], BODY) + math.sqrt(track[tracks.XX])
        speed, error = math.hypot(vx, vy), 1.2 * math.sqrt(track[tracks.VV])
        stands = speed < tracks.STANDING and track[tracks.VIEWS] > 3
        if track[tracks.STAGE] == tracks.GLIMPSED:  # it may be an error, so the robot may creep on
            row, count = rows[count], count + 1
            _disc(row, x, y, radius, Kind.STANDING, CREEP, track[tracks.TIME])
            row[hazards.SPREAD] = TOP_SPEED
            continue
        if stands:  # the robot may creep past or away, but not into them
            _disc(rows[count], x, y, max(track[tracks.RADIUS], BODY), Kind.PERSON, 0.0, time)
            count += 1
        row, count = rows[count], count + 1
        _disc(row, x, y, radius, Kind.PERSON, CREEP * stands, track[tracks.TIME])
        row[hazards.VX], row[hazards.VY], row[hazards.SPREAD] = vx, vy, error
        row[hazards.ACCELERATION] = ACCELERATION
        row[hazards.TOP_SPEED] = max(TOP_SPEED, speed * (track[tracks.VIEWS] > 3))
    for x, y, radius, settled, both in stances:
        row, count = rows[count], count + 1
        _disc(row, x, y, max(radius, BODY), Kind.STANDING, CREEP, time)
        row[hazards.SPREAD], row[hazards.ACCELERATION] = UNNOTICED[int(settled)], ACCELERATION
        row[hazards.TOP_SPEED] = TOP_SPEED * both  # a lone leg may yet turn out to be a post
    return rows[:count]


@njit(cache=True)
def _with_missed(in_view: np.ndarray, before: np.ndarray, now: Plain, time: float) -> np.ndarray:
    """Someone near does not cease to be because one view has not made out their legs. They stay
    for a moment, unless another hazard has taken their place or rays have shown it empty."""
    (view, x, y, first), kept = now, np.zeros(len(before), np.bool_)
    for i, row in enumerate(before):
        dx, dy = row[hazards.X] - x, row[hazards.Y] - y
        r, seen = math.hypot(dx, dy), row[hazards.KIND] != Kind.BLIND_CORNER.value
        if not (
            seen and row[hazards.TOP_SPEED] and r < NEAR and 0 < time - row[hazards.AGE] < MISSED
        ):
            continue
        middle = round(direction(dx, dy, first, len(view)))
        side = int(math.atan2(BODY, r) / math.tau * len(view))
        for k in range(middle - side, middle + side + 1):
            kept[i] |= 0 < view[k % len(view)] < r + BODY
        for other in in_view:
            apart = math.hypot(other[hazards.X] - x - dx, other[hazards.Y] - y - dy)
            kept[i] &= apart > 2 * BODY
    return np.vstack((in_view, before[kept]))


@njit(cache=True)
def _walkers(followed: np.ndarray) -> np.ndarray:
    walks = np.hypot(followed[:, tracks.VX], followed[:, tracks.VY]) > tracks.STANDING
    small = followed[:, tracks.RADIUS] < 0.6 * tracks.STRIDE
    walkers = followed[walks & small & (followed[:, tracks.STAGE] >= tracks.MOVING)]
    return np.column_stack((walkers[:, :2], walkers[:, tracks.RADIUS] + 0.05))


@njit(cache=True)
def _with_hidden(
    in_view: np.ndarray,
    places: np.ndarray,
    now: Plain,
    base: Pose,
    v: float,
    away: float,
    time: float,
) -> np.ndarray:
    rows, count = np.zeros((len(places) + len(ASTRIDE), hazards.COLUMNS)), 0
    # Someone may have stepped into blind space that the map has as free, so it is entered gently.
    for offset in away * np.exp(1j * base[2]) * ASTRIDE[ASTRIDE.real * v > -GENTLE]:
        x, y = base[0] + offset.real, base[1] + offset.imag
        ray = now[0][round(direction(x - now[1], y - now[2], now[3], len(now[0])))]
        if ray == SILENT or (ray == BLIND and abs(offset) < 1.01 * away):
            _disc(rows[count], x, y, 0.0, Kind.BLIND_CORNER, GENTLE, time)
            count += 1
    for x, y, run_up in places:
        row, count = rows[count], count + 1
        _disc(row, x, y, BODY, Kind.BLIND_CORNER, GENTLE, time)
        # Whoever has come through a shadow faster than this was in view, and is still tracked.
        speed = run_up / tracks.UNSEEN_LASTS + ACCELERATION * tracks.UNSEEN_LASTS / 2
        row[hazards.SPREAD], row[hazards.TOP_SPEED] = speed, TOP_SPEED
        row[hazards.ACCELERATION] = ACCELERATION
    return np.vstack((in_view, rows[:count]))


@njit(cache=True, inline="always")
def _disc(
    row: np.ndarray, x: float, y: float, radius: float, kind: Kind, tolerates: float, time: float
) -> None:
    row[hazards.X], row[hazards.Y], row[hazards.RADIUS], row[hazards.PADDED] = x, y, radius, 1
    row[hazards.KIND], row[hazards.TOLERATES], row[hazards.AGE] = kind.value, tolerates, time
