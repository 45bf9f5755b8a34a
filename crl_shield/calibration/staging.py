"""Finding room for the next experiment, and driving there. It only plans: the shield decides."""

import math
from typing import NamedTuple

import numpy as np

from crl_shield.calibration.shielded import SLOW_START, ShieldedRobot
from crl_shield.messages import Pose, relative
from crl_shield.sensing import matching, views
from crl_shield.shield.core import Shield

CELL = 0.1
"""Returns are thinned out to one per square of this size, m."""
ROUTES, MOVES, _AT_ONCE = 6000, 3, 60
"""So many random routes of so many moves are searched, the quickest first."""
SPARE = 0.1
"""The room that is left round the footprint, and as much again for not arriving as planned, m."""
ASTRAY = 0.15
"""If it can, it also leaves room for arriving with its heading off by so much, rad."""
TRIES = 4
SLOWEST = 0.3
"""A move ends at this share of its pace."""
TIGHTEST = 0.8
"""A car is steered to this share of its full lock."""


class Need(NamedTuple):
    """The floor that an experiment takes."""

    places: np.ndarray
    """x + iy in the base frame at its start: where that frame may get to."""
    spare: float
    """Beyond the footprint round each of them, m."""
    lead_in: float = 0.0
    """The robot first drives so far ahead, to see the floor that it will back over, m."""


class Pace(NamedTuple):
    """Of the way to a start."""

    ahead: float
    back: float
    turn_rate: float
    coasts: float
    """The time of a stop, s."""


def arcs(lengths: np.ndarray, turns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """x + iy at these shares of each arc, along a new last axis."""
    turned = np.multiply.outer(turns, shares)
    chords = np.multiply.outer(lengths, shares) * np.sinc(turned / math.tau)
    return np.asarray(chords * np.exp(0.5j * turned))


def _is_blind(view: views.View, bearings: np.ndarray) -> np.ndarray:
    n = len(view.ranges)
    directions = np.rint((bearings - view.first) / math.tau * n).astype(int) % n
    return np.asarray(view.ranges[directions] == views.BLIND)


class Stage:
    """The floor within `within` m of where the robot stands now."""

    def __init__(self, robot: ShieldedRobot, shield: Shield, within: float) -> None:
        self._robot, self._shield, self._within = robot, shield, within
        self._centre, self._returns = complex(*robot.pose[:2]), np.empty(0, complex)
        self._radius, grid = shield.tables.radius, shield.tables.grid
        self._tightest = TIGHTEST * float(grid.turn_rates[-1]) * grid.per_metre
        self._rng = np.random.default_rng(0)

    def look(self) -> None:
        """What was seen before is kept only where no sensor looks now."""
        outlook, found, old = self._shield.outlook(self._robot.time), [], self._returns
        for view in outlook.views:
            ranges, x, y, first = view
            step, at = math.tau / len(ranges), complex(x, y)
            hits = np.flatnonzero((ranges > 0) & (ranges < np.inf))
            found.append(at + ranges[hits] * np.exp(1j * (first + hits * step)))
            old = old[_is_blind(view, np.angle(old - at))]
        returns = np.concatenate([*found, old])
        returns = returns[np.abs(returns - self._centre) < self._within + 2 * self._radius + 1]
        self._returns = returns[np.unique(np.round(returns / CELL), return_index=True)[1]]

    def blind_behind(self) -> bool:
        pose, seen, _ = self._shield.outlook(self._robot.time)
        return all(_is_blind(view, np.array(pose[2] + math.pi)) for view in seen)

    def holds(self, pose: Pose) -> bool:
        """Whether any stop from there ends within the stage."""
        return (
            abs(complex(*pose[:2]) - self._centre) + self._shield.tables.extent.reach < self._within
        )

    def shows_skids(self, bearing: float) -> bool:
        """Whether a sensor sees walls that would show the robot sliding this way."""
        outlook = self._shield.outlook(self._robot.time)
        way = outlook.pose[2] + bearing
        return any(
            matching.is_held(tuple(view), matching.walls_of(*view), view[1:], way)
            for view in outlook.fitted
        )

    def _room(self, places: np.ndarray) -> np.ndarray:
        """The least distance from the footprint to anything, over the last axis of `places`."""
        here, returns = places.reshape(-1) - self._centre, self._returns - self._centre
        x, y = (np.column_stack([z.real, z.imag]).astype(np.float32) for z in (here, returns))
        squares = ((y**2).sum(axis=1) - 2 * x @ y.T).min(axis=1, initial=np.inf) + abs(here) ** 2
        room = np.minimum(np.sqrt(np.maximum(squares, 0)), self._within - abs(here)) - self._radius
        return np.asarray(room.reshape(places.shape).min(axis=-1))

    def fits(self, need: Need) -> bool:
        x, y, yaw = self._robot.pose
        return bool(self._room(complex(x, y) + need.places * np.exp(1j * yaw)) > need.spare + SPARE)

    def make_room(self, need: Need, pace: Pace) -> bool:
        """Drive to where the experiment fits, if there is such a place."""
        self.look()
        for _ in range(TRIES):
            if self.fits(need):
                break
            roomy = need._replace(spare=need.spare + ASTRAY * float(np.abs(need.places).max()))
            if not (route := self._route(roomy, pace) or self._route(need, pace)):
                break
            for length, turn in route:
                self._move(length, turn, pace)
            self.look()
        if (fits := self.fits(need)) and need.lead_in:
            self._move(need.lead_in, 0.0, pace)
        return fits

    def _routes(self, need: Need, pace: Pace) -> tuple[np.ndarray, np.ndarray]:
        """The lengths and turns of their moves. All but a car turn, drive, and turn again."""
        rng, shape = self._rng, (ROUTES, MOVES)
        scale = 2 * (np.abs(need.places).max() + need.spare + self._radius)
        lengths = min(scale, self._within) * rng.random(shape) ** 2 * (rng.random(shape) < 0.75)
        lengths *= np.where((rng.random(shape) < 0.3) & (pace.back > 0), -1, 1)
        shares = rng.uniform(-1, 1, shape) * (rng.random(shape) < 0.75)
        if self._tightest:
            most = np.minimum(self._tightest * np.abs(lengths), 1.2 * math.pi)
            turns = np.clip(1.5 * shares, -1, 1) * most
        else:
            lengths, turns = lengths * (0, 1, 0), math.pi * shares * (1, 0, 1)
        driving = np.abs(lengths) / np.where(lengths < 0, pace.back, pace.ahead)
        seconds = np.maximum(driving, np.abs(turns) / pace.turn_rate)
        order = (seconds + (seconds > 0)).sum(axis=1).argsort()
        return lengths[order], turns[order]

    def _route(self, need: Need, pace: Pace) -> list[tuple[float, float]] | None:
        (x, y, yaw), (lengths, turns) = self._robot.pose, self._routes(need, pace)
        headings = np.exp(1j * (yaw + np.pad(np.cumsum(turns, axis=1), ((0, 0), (1, 0)))))
        steps = arcs(lengths, turns, np.ones(1))[..., 0] * headings[:, :-1]
        starts = complex(x, y) + np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0)))
        # A robot that is near something already may pass as near.
        passing = min(SPARE, float(self._room(starts[0, :1])) - 0.01)
        wanted, telling = need.spare + 2 * SPARE, [0, -1, int(np.abs(need.places).argmax())]
        for some in np.array_split(np.arange(ROUTES), ROUTES // _AT_ONCE):
            ends = starts[some, -1:] + headings[some, -1:] * need.places
            likely = self._room(ends[:, telling]) > wanted
            for i in some[likely][self._room(ends[likely]) > wanted]:
                shares = np.linspace(0, 1, 2 + int(np.abs(lengths[i]).max() / CELL))
                way = starts[i, :-1, None] + headings[i, :-1, None] * arcs(
                    lengths[i], turns[i], shares
                )
                if self._room(way.ravel()) > passing:
                    moves = zip(lengths[i].tolist(), turns[i].tolist(), strict=True)
                    return [move for move in moves if any(move)]
        return None

    def _move(self, length: float, turn: float, pace: Pace) -> None:
        """Along one arc, slowing down towards its end."""
        robot, period = self._robot, self._shield.profile.shield.period
        speed = pace.ahead if length > 0 else pace.back
        seconds = max(abs(length) / speed if length else 0.0, abs(turn) / pace.turn_rate)
        left, pose, moved_at = 1.0, robot.pose, robot.time
        end = robot.time + 3 * seconds + 4 * pace.coasts
        while robot.time < min(end, moved_at + SLOW_START):
            share = float(np.clip(left * seconds / (2 * pace.coasts), SLOWEST, 1))
            if left * seconds < share * pace.coasts / 2:
                break
            robot.command(share * length / seconds, share * turn / seconds)
            robot.run(period)
            (ahead, _, turned), pose = relative(pose, robot.pose), robot.pose
            left -= ahead / length if length else turned / turn
            moved_at = robot.time if robot.driving else moved_at
        robot.settle()
