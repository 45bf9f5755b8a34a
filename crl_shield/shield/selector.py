"""Choosing what to send in place of a command. A selector only proposes: the check decides.

A bad selector therefore costs progress, and never safety.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.bases.differential import cells_around, rim_speed, rows_between
from crl_shield.messages import Command
from crl_shield.safety.check import NOTHING, UNTRIED, Slack, distance, joined, loosen, room
from crl_shield.safety.convex import BACK, FRONT, LEFT, RIGHT
from crl_shield.safety.hazards import (
    CREEP,
    KIND,
    OVER,
    PADDED,
    RADIUS,
    SPREAD,
    TOLERATES,
    Kind,
    X,
    Y,
)
from crl_shield.sensing.people import GENTLE
from crl_shield.shield.foresight import yielding
from crl_shield.shield.situation import Situation
from crl_shield.shield.tables import AHEAD, STOP

DROPPED, ADDED = 1.4, 0.25
"""Nearest means least (Δv)² + (DROPPED · turn rate taken away + ADDED · turn rate added)², m.

A controller that turns is usually avoiding something, so slowing down comes before straightening.
"""
SHUFFLE = 3
"""To make a turn possible, a replacement may drive either way at up to this many speed cells."""
ON_THE_SPOT = 0.05
"""A command whose speed is at most this share of its rim's only turns, and has nothing to dodge."""
NARROW = 0.93
"""Points lie in a narrow sector if the mean of their directions is longer than this."""
BRISK = 0.3
"""A turn that counts: as a share of the top turn rate if added, else of the one asked for."""
LIKELY = 4
"""So many of the last hazards that ruled a candidate out are tried first."""
SLOWER = 0.75, 0.5
"""The shares of a command that are proposed after it, before the speeds that movers tolerate."""
CREEPING = 0.99 * CREEP
"""The `rim_speed` that is proposed where only a creep is tolerated, m/s."""


class Proposals(NamedTuple):
    commands: Iterable[Command]
    """Best first. If the check refuses them all, the shield brakes."""
    culprit: int = NOTHING
    """The hazard that the command was given up for, if the selector knows."""


Selector = Callable[[Situation, Command], Proposals]


@dataclass(frozen=True)
class NearestCommand:
    """Yields to people, then proposes the nearest command that will pass what stands still and
    that leaves room for a slower one next. In case a mover rules that out, slower ones follow."""

    steer: bool

    def __call__(self, situation: Situation, command: Command) -> Proposals:
        tables, margin, hazards, span, slack, velocity, blind_time = situation
        state = tuple(span), slack, velocity, blind_time, tables.radius, margin
        still, person = np.count_nonzero(hazards[:, SPREAD] == 0), NOTHING
        if still < len(hazards):
            *command, person = yielding(
                *tables.sweeps, *tables.grid, hazards, margin, *velocity, *command, self.steer
            )
        v, w, culprit = _nearest(
            *tables.sweeps,
            tables.padded,
            *tables.grid,
            hazards[:still],
            state,
            *command,
            self.steer,
        )
        return Proposals(
            _ever_slower(v, w, tables.radius), person if culprit == NOTHING else culprit
        )


def _ever_slower(v: float, w: float, radius: float) -> Iterator[Command]:
    """A command, and then the same arc at lower speeds."""
    yield v, w
    speed = rim_speed(v, w, radius)
    for slower in (*(share * speed for share in SLOWER if share * speed > GENTLE), GENTLE, CREEP):
        if slower <= speed:
            yield 0.99 * slower / speed * v, 0.99 * slower / speed * w


_State = tuple[tuple[float, float, float, float, bool], Slack, Command, float, float, float]


@njit(cache=True)
def _nearest(
    parts: np.ndarray,
    regions: np.ndarray,
    rim_speeds: np.ndarray,
    padded: np.ndarray,
    speeds: np.ndarray,
    turn_rates: np.ndarray,
    hazards: np.ndarray,
    state: _State,
    v: float,
    w: float,
    steer: bool,
) -> tuple[float, float, int]:
    """A replacement is no faster than v, but for a SHUFFLE. Unless it may steer, v and ω shrink."""
    span, slack, _, _, radius, margin = state
    sweeps, grid = (parts, regions, rim_speeds), (speeds, turn_rates)
    # A slow command of the controller's own needs no room to drive on.
    ahead = rim_speed(v, w, radius) >= CREEP
    culprit = _objection(sweeps, padded, grid, hazards, state, v, w, ahead)
    if culprit == NOTHING or not (v or w):
        return v, w, culprit
    rows = rows_between(speeds, turn_rates, *span)
    if room(parts, regions, rim_speeds, rows, 0.0, slack, hazards, margin, 0.0)[0] < 0:
        return 0.0, 0.0, culprit  # no command can undo the motion that it has
    kind = hazards[culprit, KIND] if culprit >= 0 else Kind.OBSTACLE.value
    steering = steer and kind != Kind.MARKED.value  # a mark's extent is unknown
    share = min(CREEPING / rim_speed(v, w, radius), 1.0)
    creep_v, creep_w = share * v, share * w
    if steering:
        w = _dodge(hazards, parts, radius, margin, v, w, turn_rates[-1])
    if steering and kind == Kind.DEAD_SECTOR.value:
        w = _peek(hazards, radius, w, span[2] + span[3], turn_rates[-1])

    best, best_v, best_w = v * v + _turn_cost(w, 0.0), 0.0, 0.0  # braking is the one to beat
    still, columns, shuffle = len(speeds) // 2, len(turn_rates), SHUFFLE * steering
    slowest, fastest = min(v, speeds[still - shuffle]), max(v, speeds[still + shuffle])
    top, bottom = cells_around(speeds, span[0], span[1])
    left, right = cells_around(turn_rates, span[2], span[3])
    (own_row, _), (below, above) = cells_around(speeds, v, v), cells_around(turn_rates, w, w)
    # What has ruled out the last candidates usually rules out the next, and is quick to try.
    likely, found = np.full(LIKELY, max(culprit, 0)), 0

    def touches(which: int, row: int, speed: float) -> bool:
        """Whether a likely hazard is sure to rule out a command that involves this row."""
        touched = padded[which, 0, row, FRONT] == np.inf
        for n in range(min(found + 1, LIKELY) * (len(hazards) > 0)):
            h = likely[n]
            for part in range(int(hazards[h, OVER]), len(parts)):
                if not touched and hazards[h, PADDED] and speed >= hazards[h, TOLERATES]:
                    gap = distance(padded[which, part, row], hazards[h, X], hazards[h, Y])
                    touched = gap < hazards[h, RADIUS]
        return bool(touched)

    for step in range(2 * columns + 1):
        # First the command's own turn rate, then the grid's on alternate sides of it.
        j = below if not step else below + (step + 1) // 2 if step % 2 else above - step // 2
        if not 0 <= j < columns:
            continue
        cw = turn_rates[j] if step else w
        turn_cost = _turn_cost(w, cw)
        if turn_cost >= best or not (steering or min(w, 0.0) <= cw <= max(w, 0.0)):
            continue
        if touches(STOP, top * columns + j, 0.0) or touches(STOP, bottom * columns + j, 0.0):
            continue
        for line in range(len(speeds) + 1):
            # First the command's own speed, then the grid's from its end.
            i = own_row if not line else len(speeds) - line if v > 0 else line - 1
            cv = speeds[i] if line else v
            cost, speed = (cv - v) ** 2 + turn_cost, rim_speed(cv, cw, radius)
            if cost >= best or not slowest <= cv <= fastest or not speed:
                continue
            if (
                touches(AHEAD, i * columns + j, speed)
                or touches(STOP, i * columns + left, speed)
                or touches(STOP, i * columns + right, speed)
            ):
                continue
            objection = _objection(sweeps, padded, grid, hazards, state, cv, cw, True)
            if objection == NOTHING:
                best, best_v, best_w = cost, cv, cw
            elif objection >= 0:
                found += 1
                likely[found % LIKELY] = objection
    cost = (v - creep_v) ** 2 + _turn_cost(w, creep_w)
    if (
        cost < best
        and _objection(sweeps, padded, grid, hazards, state, creep_v, creep_w, True) == NOTHING
    ):
        return creep_v, creep_w, culprit
    if steering and kind == Kind.OBSTACLE.value and abs(best_w) < BRISK * abs(w) and culprit >= 0:
        way = _back_off(hazards[culprit], parts, radius, v, w)
        for cells in range(SHUFFLE * abs(way), 0, -1):
            cv = speeds[still + way * cells]
            if _objection(sweeps, padded, grid, hazards, state, cv, 0.0, True) == NOTHING:
                return cv, 0.0, culprit
    return best_v, best_w, culprit


@njit(cache=True)
def _objection(
    sweeps: tuple[np.ndarray, np.ndarray, np.ndarray],
    padded: np.ndarray,
    grid: tuple[np.ndarray, np.ndarray],
    hazards: np.ndarray,
    state: _State,
    v: float,
    w: float,
    look_ahead: bool,
) -> int:
    """The hazard that rules a candidate out; or UNTRIED; or NOTHING."""
    span, slack, (now_v, now_w), blind_time, radius, margin = state
    (parts, regions, rim_speeds), (speeds, turn_rates) = sweeps, grid
    v_low, v_high, w_low, w_high = (
        min(span[0], v),
        max(span[1], v),
        min(span[2], w),
        max(span[3], w),
    )
    # The pose will grow uncertain before the next odometry, and must not force a stop then.
    later = (
        max(slack[0], blind_time * (now_v - v_low)),
        max(slack[1], blind_time * (v_high - now_v)),
        slack[2],
        max(slack[3], blind_time * max(w_high - now_w, now_w - w_low)),
    )
    speed, rows = rim_speed(v, w, radius), rows_between(speeds, turn_rates, v, v, w, w, False)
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
    rows = rows_between(speeds, turn_rates, v_low, v_high, w_low, w_high, span[4])
    return int(room(parts, regions, rim_speeds, rows, speed, later, hazards, margin, 1e-6)[1])


@njit(cache=True)
def _turn_cost(asked: float, offered: float) -> float:
    kept = min(max(offered, min(asked, 0.0)), max(asked, 0.0))
    return (DROPPED * abs(asked - kept) + ADDED * abs(offered - kept)) ** 2


@njit(cache=True)
def _dodge(
    hazards: np.ndarray,
    parts: np.ndarray,
    radius: float,
    margin: float,
    v: float,
    w: float,
    top: float,
) -> float:
    """ω, turned away from an obstacle that is just ahead and would only clip one corner.

    Slowing down alone would leave the robot parked against it, where no single command helps.
    """
    if abs(v) <= ON_THE_SPOT * radius * abs(w):
        return w
    way, nose = (1.0, parts[:, FRONT].max()) if v > 0 else (-1.0, parts[:, BACK].max())
    left, right = parts[:, LEFT].max(), parts[:, RIGHT].max()
    lowest, highest = np.inf, -np.inf
    for i in range(len(hazards)):
        x, y = hazards[i, X], hazards[i, Y]
        in_lane = nose / 2 < way * x < nose + radius and -right - margin < y < left + margin
        if in_lane and not hazards[i, TOLERATES]:
            lowest, highest = min(lowest, y), max(highest, y)
    if lowest > highest or (lowest < 0.45 * left and highest > -0.45 * right):
        return w
    away = -way if lowest > 0 else way
    return away * max(away * w, min(BRISK * top, abs(v) / radius))


@njit(cache=True)
def _back_off(culprit: np.ndarray, parts: np.ndarray, radius: float, v: float, w: float) -> int:
    """The way to drive, 1 or -1, to make room for a turn on the spot; 0 if driving makes none."""
    in_lane = -parts[:, RIGHT].max() <= culprit[Y] <= parts[:, LEFT].max()
    on_the_spot = abs(v) <= ON_THE_SPOT * radius * abs(w)
    return int(-np.sign(culprit[X])) if in_lane and on_the_spot else 0


@njit(cache=True)
def _peek(hazards: np.ndarray, radius: float, w: float, turning: float, top: float) -> float:
    """ω, raised to a brisk turn if the sector without returns is narrow.

    That is usually a doorway. The turn sweeps working beams across it, quicker than a creep.
    It goes on the way that the robot is `turning`, or a controller would just turn it back.
    """
    cos, sin, count = 0.0, 0.0, 0
    for i in range(len(hazards)):
        away = np.hypot(hazards[i, X], hazards[i, Y])
        if hazards[i, KIND] == Kind.DEAD_SECTOR.value and away > radius:
            cos, sin, count = cos + hazards[i, X] / away, sin + hazards[i, Y] / away, count + 1
    if np.hypot(cos, sin) <= NARROW * count:
        return w
    return float(np.copysign(max(abs(w), BRISK * top), turning or w))
