"""Choosing what to send in place of a command. A selector only proposes: the check decides.

A bad selector therefore costs progress, and never safety.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.bases.differential import cells_around, rim_speed, rows_between
from crl_shield.messages import Command
from crl_shield.safety.check import NOTHING, Slack, distance, room
from crl_shield.safety.convex import BACK, FRONT, LEFT, RIGHT
from crl_shield.safety.hazards import CREEP, KIND, PADDED, RADIUS, TOLERATES, Kind, X, Y
from crl_shield.shield.situation import Situation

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
"""A turn that the selector adds, as a share of the top turn rate."""
CREEPING = 0.99 * CREEP
"""The `rim_speed` that is proposed where only a creep is tolerated, m/s."""


class Proposals(NamedTuple):
    commands: Iterable[Command]
    """Best first. If the check refuses them all, the shield brakes."""
    culprit: int = NOTHING
    """The hazard that the command was given up for, if the selector knows."""


Selector = Callable[[Situation, Command], Proposals]


class NearestCommand(NamedTuple):
    """Proposes the nearest command that will pass, and that leaves room for a slower one next."""

    steer: bool

    def __call__(self, situation: Situation, command: Command) -> Proposals:
        tables, margin, hazards, span, slack, velocity, blind_time = situation
        state = tuple(span), slack, velocity, blind_time, tables.radius, margin
        v, w, culprit = _nearest(
            *tables.sweeps, tables.ahead, *tables.grid, hazards, state, *command, self.steer
        )
        return Proposals([(v, w)], culprit)


_State = tuple[tuple[float, float, float, float, bool], Slack, Command, float, float, float]


@njit(cache=True)
def _nearest(
    parts: np.ndarray,
    regions: np.ndarray,
    rim_speeds: np.ndarray,
    ahead: np.ndarray,
    speeds: np.ndarray,
    turn_rates: np.ndarray,
    hazards: np.ndarray,
    state: _State,
    v: float,
    w: float,
    steer: bool,
) -> tuple[float, float, int]:
    """A replacement is no faster than v, but for a SHUFFLE. Unless it may steer, v and ω shrink."""
    span, slack, (now_v, now_w), blind_time, radius, margin = state

    def objection(cv: float, cw: float, among: np.ndarray, own: bool) -> int:
        """The hazard that rules a candidate out, or NOTHING."""
        v_low, v_high = min(span[0], cv), max(span[1], cv)
        w_low, w_high = min(span[2], cw), max(span[3], cw)
        speed = rim_speed(cv, cw, radius)
        # The pose will grow uncertain before the next odometry, and must not force a stop then.
        later = (
            max(slack[0], blind_time * (now_v - v_low)),
            max(slack[1], blind_time * (v_high - now_v)),
            slack[2],
            max(slack[3], blind_time * max(w_high - now_w, now_w - w_low)),
        )
        rows = rows_between(speeds, turn_rates, v_low, v_high, w_low, w_high, span[4])
        found = room(parts, regions, rim_speeds, rows, speed, later, among, margin, 1e-6)[1]
        if found != NOTHING or (own and speed < CREEP):
            return int(found)
        rows = rows_between(speeds, turn_rates, cv, cv, cw, cw, False)
        return int(room(parts, ahead, rim_speeds, rows, speed, later, among, margin, 1e-6)[1])

    culprit = objection(v, w, hazards, True)
    if culprit == NOTHING:
        return v, w, NOTHING
    rows = rows_between(speeds, turn_rates, *span)
    if room(parts, regions, rim_speeds, rows, CREEP / 2, slack, hazards, margin, 0.0)[0] < 0:
        return 0.0, 0.0, culprit  # no command can undo the motion that it has
    # The extent of a mark is unknown, so there is no steering round it.
    steering = steer and not (culprit >= 0 and hazards[culprit, KIND] == Kind.MARKED.value)
    asked_w, w = w, _dodge(hazards, parts, radius, margin, v, w, turn_rates[-1]) if steering else w

    if steering and culprit >= 0 and hazards[culprit, KIND] == Kind.DEAD_SECTOR.value:
        w = _peek(hazards, radius, w, span[2] + span[3], turn_rates[-1])

    # Braking is the one to beat. The command's own way at a creep is the first to try.
    best, best_v, best_w = v * v + _turn_cost(w, 0.0), 0.0, 0.0
    share = min(CREEPING / rim_speed(v, asked_w, radius), 1.0)
    cost = (v - share * v) ** 2 + _turn_cost(w, share * asked_w)
    if cost < best and objection(share * v, share * asked_w, hazards, False) == NOTHING:
        best, best_v, best_w = cost, share * v, share * asked_w
    likely = max(culprit, 0)
    for cw in _turn_rates(turn_rates, w, steering):
        turn_cost, column = _turn_cost(w, cw), cells_around(turn_rates, cw, cw)[0]
        for cv in _speeds(speeds, v, SHUFFLE * steering) if turn_cost < best else speeds[:0].copy():
            cost = (cv - v) ** 2 + turn_cost
            if cost >= best or (cv == 0 and cw == 0):
                continue
            if len(hazards):  # what ruled out the last candidate usually rules out this one
                row = cells_around(speeds, cv, cv)[0] * len(turn_rates) + column
                fast = rim_speed(cv, cw, radius) >= CREEP
                if fast and _touches(ahead, row, hazards[likely], margin):
                    continue
                if objection(cv, cw, hazards[likely : likely + 1], False) != NOTHING:
                    continue
            found = objection(cv, cw, hazards, False)
            if found == NOTHING:
                best, best_v, best_w = cost, cv, cw
            likely = found if found >= 0 else likely
    return best_v, best_w, culprit


@njit(cache=True)
def _touches(regions: np.ndarray, row: int, hazard: np.ndarray, margin: float) -> bool:
    """Whether a hazard is within the least pad of one row's regions."""
    keep = hazard[RADIUS] + hazard[PADDED] * margin / 4
    for part in range(len(regions)):
        if (
            regions[part, row, 0] == np.inf
            or distance(regions[part, row], hazard[X], hazard[Y]) < keep
        ):
            return True
    return False


@njit(cache=True)
def _speeds(grid: np.ndarray, v: float, shuffle: int) -> np.ndarray:
    """The command's own, then the grid's from there down to a stop or a shuffle the other way."""
    still = len(grid) // 2
    chosen = grid[(grid >= min(v, grid[still - shuffle])) & (grid <= max(v, grid[still + shuffle]))]
    return np.append(v, chosen[::-1] if v > 0 else chosen)


@njit(cache=True)
def _turn_rates(grid: np.ndarray, w: float, steering: bool) -> np.ndarray:
    """The command's own, then the grid's, the cheapest first."""
    chosen = grid.copy() if steering else grid[(grid >= min(w, 0.0)) & (grid <= max(w, 0.0))]
    return np.append(w, chosen[np.argsort(np.array([_turn_cost(w, each) for each in chosen]))])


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
def _peek(hazards: np.ndarray, radius: float, w: float, turning: float, top: float) -> float:
    """ω, raised to a brisk turn if the sector without returns is narrow.

    That is usually a doorway. The turn sweeps working beams across it, which is quicker than a creep.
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
