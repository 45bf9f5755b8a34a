"""What each kind's search for the nearest command shares. It proposes, and the check decides."""

import numpy as np
from numba import njit

from crl_shield.bases.grid import Block, cells_around, rim_speed, rows_between
from crl_shield.safety.check import NOTHING, UNTRIED, Slack, distance, joined, loosen, room
from crl_shield.safety.convex import BACK, FRONT, LEFT, RIGHT
from crl_shield.safety.hazards import CREEP, KIND, OVER, PADDED, RADIUS, TOLERATES, Kind, X, Y

STOP, AHEAD = range(2)
"""The two tables of padded regions: of a stop, and of one after driving on for a moment."""
CREEPING = 0.99 * CREEP
"""The `rim_speed` that is proposed where only a creep is tolerated, m/s."""
LIKELY = 4
"""So many of the last hazards that ruled a candidate out are tried first."""
PATIENCE, SLOWER = 8, 0.85
"""Once so many have failed the full test, the next must be slower than the last by this factor.
That bounds the time."""

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]
State = tuple[Block, tuple[float, float], Slack, tuple[float, float, float], float, float, float]
"""The motion that the robot is committed to, and its least and greatest turn rate; the slack; the
measured (v, ω, u); the usual time without odometry; the footprint's radius; the margin."""
Search = tuple[Arrays, np.ndarray, Arrays, np.ndarray, State]
"""The `Sweeps`; the padded regions; the grid's axes; the hazards that stand still; the state."""
Candidate = tuple[float, float, float, float]
"""v, ω, u, and the place along the grid's axis of turns."""


@njit(cache=True)
def objection(search: Search, candidate: Candidate, look_ahead: bool) -> int:
    """The hazard that rules a candidate out; or UNTRIED; or NOTHING."""
    (parts, regions, rim_speeds), padded, axes, hazards, state = search
    block, (w_low, w_high), slack, (now_v, now_w, now_u), blind_time, radius, margin = state
    v, w, u, turn = candidate
    v_low, v_high = min(block[0], v), max(block[1], v)
    u_low, u_high = min(block[5], u), max(block[6], u)
    # The pose will grow uncertain before the next odometry, and must not force a stop then.
    later = (
        max(slack[0], blind_time * (now_v - v_low)),
        max(slack[1], blind_time * (v_high - now_v)),
        max(slack[2], blind_time * max(u_high - now_u, now_u - u_low)),
        max(slack[3], blind_time * max(max(w_high, w) - now_w, now_w - min(w_low, w))),
    )
    speed = rim_speed(np.hypot(v, u), w, radius)
    rows = rows_between(axes, (v, v, turn, turn, False, u, u))
    for part in range(len(parts) * look_ahead):
        region = joined(padded[AHEAD, part], rows)
        if region[FRONT] == np.inf:
            return UNTRIED
        loosen(region, later)
        front, back, left, right = region[FRONT], region[BACK], region[LEFT], region[RIGHT]
        deepest, found = 0.0, NOTHING
        for i in range(len(hazards)):
            x, y, size = hazards[i, X], hazards[i, Y], hazards[i, RADIUS]
            inside = max(x - front, -x - back, y - left, -y - right) - size < deepest
            counts = speed >= hazards[i, TOLERATES] and part >= hazards[i, OVER]
            if inside and hazards[i, PADDED] and counts:
                gap = distance(region, x, y) - size
                if gap < deepest:
                    deepest, found = gap, i
        if found != NOTHING:
            return found
    turn_low, turn_high = min(block[2], turn), max(block[3], turn)
    rows = rows_between(axes, (v_low, v_high, turn_low, turn_high, block[4], u_low, u_high))
    return int(room(parts, regions, rim_speeds, rows, speed, later, hazards, margin, 1e-6)[1])


@njit(cache=True)
def own_objection(search: Search, command: Candidate) -> int:
    """To the controller's own command. If that is slow, it needs no room to drive on."""
    speed = rim_speed(np.hypot(command[0], command[2]), command[1], search[4][5])
    return objection(search, command, speed >= CREEP)


@njit(cache=True)
def too_late(search: Search) -> bool:
    """Whether the motion that the robot has already lacks room, which no command can undo."""
    (parts, regions, rim_speeds), _, axes, hazards, state = search
    rows = rows_between(axes, state[0])
    return bool(
        room(parts, regions, rim_speeds, rows, 0.0, state[2], hazards, state[6], 0.0)[0] < 0
    )


@njit(cache=True)
def kind_of(hazards: np.ndarray, culprit: int) -> float:
    return float(hazards[culprit, KIND]) if culprit >= 0 else float(Kind.OBSTACLE.value)


@njit(cache=True, inline="always")
def touches(
    regions: np.ndarray, row: int, speed: float, hazards: np.ndarray, likely: np.ndarray
) -> bool:
    """Whether a likely hazard is sure to rule out a command that involves this row of `regions`."""
    touched = regions[0, row, FRONT] == np.inf
    for h in likely[: len(likely) * (len(hazards) > 0)]:
        for part in range(int(hazards[h, OVER]), len(regions)):
            if not touched and hazards[h, PADDED] and speed >= hazards[h, TOLERATES]:
                gap = distance(regions[part, row], hazards[h, X], hazards[h, Y])
                touched = gap < hazards[h, RADIUS]
    return bool(touched)


@njit(cache=True)
def first_clear(search: Search, candidates: np.ndarray, culprit: int) -> tuple[float, float, float]:
    """The (v, ω, u) of the cheapest that nothing objects to, or else a stop.

    Each row of `candidates` is a `Candidate` and its cost.
    """
    _, padded, (speeds, turn_rates, laterals), hazards, state = search
    block, radius, columns, stop, ahead = state[0], state[5], len(turn_rates), padded[0], padded[1]
    top, bottom = cells_around(speeds, block[0], block[1])
    left, right = cells_around(turn_rates, block[2], block[3])
    likely, found = np.full(LIKELY, max(culprit, 0)), 0
    fastest = np.inf
    for c in np.argsort(candidates[:, 4]):
        v, w, u, turn = candidates[c, 0], candidates[c, 1], candidates[c, 2], candidates[c, 3]
        speed, known = rim_speed(np.hypot(v, u), w, radius), likely[: found + 1]
        plane, j = _outer(laterals, u) * len(speeds), _outer(turn_rates, turn)
        line = (plane + _outer(speeds, v)) * columns
        if speed > fastest or (
            touches(ahead, line + j, speed, hazards, known)
            or touches(stop, (plane + top) * columns + j, speed, hazards, known)
            or touches(stop, (plane + bottom) * columns + j, speed, hazards, known)
            or touches(stop, line + left, speed, hazards, known)
            or touches(stop, line + right, speed, hazards, known)
        ):
            continue
        hazard = objection(search, (v, w, u, turn), True)
        if hazard == NOTHING:
            return v, w, u
        found += 1
        fastest = SLOWER * speed if found >= PATIENCE else fastest
        likely[found % LIKELY] = max(hazard, 0)
    return 0.0, 0.0, 0.0


@njit(cache=True)
def _outer(values: np.ndarray, value: float) -> int:
    """Of the cells round a value, the one that is farther from rest."""
    below, above = cells_around(values, value, value)
    return above if value > 0 else below
