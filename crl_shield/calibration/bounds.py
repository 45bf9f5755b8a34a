"""From a few stops to a tube for every cell.

A stop from half the speed goes at most half as far. So each rung's stops are summed up as *times*:
the distance over the speed, and the angle over the turn rate. A cell takes the times of the
slowest rung that covers it, and its tube holds every way of spending them: on its arc, sliding
straight on while it turns, and not turning at all.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from crl_shield.bases.grid import OVERSHOOT, SKID
from crl_shield.calibration.ladder import WAYS, Ladder, Rung
from crl_shield.calibration.progress import Progress, Trial
from crl_shield.calibration.reserve import alike, surprise
from crl_shield.robot.profile import Profile
from crl_shield.safety import convex
from crl_shield.safety.tubes import LEVERS, TICK, TICKS, rates_of, rounded_up
from crl_shield.shield.barrier import EVIDENCE, TubeBarrier
from crl_shield.shield.stops import GENTLEST, LONGEST, Stop

STOPS = 2
"""A rung counts once it has so many: one to either side."""
RESERVE = 1.15
"""Tubes allow for stops that take this many times as long as the longest that was measured."""
UNMEASURED_DELAY = 0.5
"""The dead time of a robot that has not moved yet, s."""
LEAST_REACHED = 0.6
"""A robot must reach this share of a command."""
STRAYS = 1.5
"""The reserve on the way off the arc, which varies more from stop to stop."""
ASKEW = 0.6
"""A skid may go this share of the longest stop in any direction."""
DRIVE, TURN, ASIDE, VEER, SLOWING = *range(4), slice(4, 4 + TICKS)
"""The columns of bounds. DRIVE and TURN are the two times, in s. ASIDE is the way off the arc per
m/s of the rim, in s. VEER is the turn without a command per m/s, in rad·s/m. SLOWING is the share
of the rim's speed that is left at each tick."""
_COLUMNS = 4 + TICKS
_ALONG = np.linspace(0, 1, 9)


class Bounds:
    """What the stops so far say."""

    def __init__(self, profile: Profile, ladder: Ladder, progress: Progress) -> None:
        self._profile, self._ladder, self._progress = profile, ladder, progress
        delays = progress.delays if len(progress.delays) >= STOPS else [UNMEASURED_DELAY]
        # The longest few are the computer's own hiccups, for which the shield allows by data's age.
        self.dead_time = round(float(np.quantile(delays, 0.9)), 3)
        self._delay = profile.shield.hold + self.dead_time
        # Skid steering turns in jerks, so one trial says too little about the rate that it reaches.
        spins = [
            t.turn_rate / ladder.velocity(t.rung)[1] for t in progress.trials if not t.rung.speed
        ]
        self._turn_reached = float(np.clip(np.median(spins or 1.0), LEAST_REACHED, 1))
        self.rungs = self._of_rungs(progress.trials)

    def _of_rungs(self, trials: Sequence[Trial]) -> dict[Rung, np.ndarray]:
        """Slowest first. No rung stops in less room than one that it covers."""
        rows: dict[Rung, list[np.ndarray]] = {}
        for trial in sorted(trials, key=lambda each: each.rung[1:]):
            rows.setdefault(trial.rung, []).append(self._extent(trial))
        extents = {rung: np.max(each, axis=0) for rung, each in rows.items()}
        rungs = {}
        for rung in (rung for rung in rows if len(rows[rung]) >= STOPS):
            (velocity, w), bounds = self._ladder.velocity(rung), extents[rung].copy()
            most = np.max([extents[other][:4] for other in rows if rung.covers(other)], axis=0)
            rates = np.array([abs(velocity), w, self._ladder.rim_speed(rung), abs(velocity)])
            bounds[:4] = most / np.where(rates > 0, rates, np.inf)
            bounds[:2] = np.maximum(bounds[:2], self._delay) * (rates[:2] > 0)
            rungs[rung] = bounds
        return rungs

    def _extent(self, trial: Trial) -> np.ndarray:
        """As bounds, but in m and rad, and as if the robot had reached the rung's velocity."""
        (velocity, w), stop = self._ladder.velocity(trial.rung), trial.stop
        places, yaws = stop.path[:, :2] @ (1, 1j), stop.path[:, 2]
        distance, turned = float(np.abs(places).max()), float(np.abs(yaws).max())
        extent = np.zeros(_COLUMNS)
        if velocity:
            way = velocity if stop.span.u_low + stop.span.u_high > 0 else velocity.conjugate()
            inwards = (places * abs(way) / way).imag * math.copysign(1, yaws[-1])
            bend = min(turned, w * distance / abs(velocity), math.pi)
            bent = distance * math.sin(bend / 2)
            extent[ASIDE] = max(-inwards.min(), inwards.max() - bent)
            distance /= float(np.sinc(bend / math.tau))  # from chord to arc
            least = math.sqrt(LEAST_REACHED) if w else LEAST_REACHED  # a turn costs speed anyway
            extent[DRIVE] = distance / np.clip(trial.speed / abs(velocity), least, 1)
        else:
            extent[ASIDE] = distance
        if w:
            extent[TURN] = turned / self._turn_reached
        else:
            extent[VEER] = turned
        speeds = stop.speeds(self._ladder.radius) / self._ladder.rim_speed(trial.rung)
        extent[SLOWING] = rates_of(RESERVE * stop.times, np.minimum(speeds, 1))
        return extent

    def _measured(self) -> tuple[np.ndarray, np.ndarray]:
        """Per cell, its bounds, and whether rungs cover it."""
        ladder = self._ladder
        bounds, known = np.zeros((*ladder.ways.shape, _COLUMNS)), np.zeros(ladder.ways.shape, bool)
        for rung in self.rungs:
            sides, cells = np.nonzero(ladder.covered(rung) & ~known)
            bounds[sides, cells], known[sides, cells] = self._below(rung, cells), True
        return bounds.max(axis=0), np.asarray(known.all(axis=0))

    def _below(self, rung: Rung, cells: np.ndarray) -> np.ndarray:
        """The bounds of cells under a rung. Times fall evenly to those of the rungs before it."""
        own, ladder = self.rungs[rung], self._ladder
        bounds = np.tile(own, (len(cells), 1))
        axes = (1, ladder.speeds, [DRIVE, TURN]), (2, ladder.turns, [DRIVE, ASIDE, TURN])
        for axis, shares, times in axes:
            lower = [r for r in self.rungs if r.speed and rung.covers(r) and r[axis] < rung[axis]]
            if before := next((r for r in lower[::-1] if r[3 - axis] == rung[3 - axis]), None):
                down = np.minimum((rung[axis] - shares[cells]) / (rung[axis] - before[axis]), 1)
                falls = np.maximum(own - self.rungs[before], 0)
                falls[TURN] *= before.turn > 0  # a straight stop does not time a turn
                bounds[:, times] -= down[:, None] * falls[times]
        bounds[:, :2] = np.maximum(bounds[:, :2], np.minimum(own[:2], self._delay))
        return bounds

    def expected(self, way: int, speed: float, turn_rate: float) -> float:
        """The time of a stop that has not been tried, s.

        From k times the speed it takes at most k times as long, and so goes k² times as far. With
        nothing to go by, it is the gentlest braking that counts as a stop.
        """
        ladder = self._ladder
        drives = [rung for rung in self.rungs if rung.speed and rung.way == way and not rung.turn]
        spins = [rung for rung in self.rungs if not rung.speed]
        driving = self._delay + speed / (2 * GENTLEST)
        turning = self._delay + ladder.radius * turn_rate / (2 * GENTLEST)
        if drives:
            rung = next((r for r in drives if ladder.rim_speed(r) >= speed), drives[-1])
            driving = self.rungs[rung][DRIVE] * max(speed / ladder.rim_speed(rung), 1)
        if spins:
            faster = turn_rate / ladder.velocity(spins[-1])[1]
            turning = self.rungs[spins[-1]][TURN] * (faster if speed else max(faster, 1))
        seconds = driving * bool(speed) + turning * bool(turn_rate and not ladder.grid.per_metre)
        return min(float(seconds), LONGEST)

    def provisional(self, rungs: Sequence[Rung] = ()) -> TubeBarrier:
        """For trying these rungs: a little beyond them, what is not measured is `expected`."""
        (bounds, known), ladder = self._measured(), self._ladder
        tops, beyond = np.zeros((2, len(WAYS)))
        for way in ladder.tops:
            shares, tried = ladder.shares(way), (r for r in (*rungs, *self.rungs) if r.way == way)
            tops[way] = max(ladder.speeds_to_try(way)[0], *(r.speed for r in tried), 0.0)
            beyond[way] = shares[shares >= OVERSHOOT * tops[way]].min(initial=1.0)
        allowed = ladder.speeds <= beyond[ladder.ways].max(axis=0)
        new, expected = allowed & ~known, cache(self.expected)
        asked = zip(
            ladder.ways[:, new].T.tolist(), *ladder.grid.paces()[:, new].tolist(), strict=True
        )
        seconds = np.array([max(expected(way, v, w) for way in ways) for ways, v, w in asked])
        bounds[new, :2] = seconds[:, None]
        bounds[new, SLOWING] = np.arange(TICKS) * TICK < 2 * RESERVE * seconds[:, None]
        barrier = self._barrier(bounds, allowed | known)
        _add_skids(
            barrier, np.any([known, *(ladder.covered(r).any(axis=0) for r in rungs)], axis=0)
        )
        return barrier

    def barrier(self, body: np.ndarray) -> TubeBarrier:
        """The result, for a robot with this outline. Cells that no rung covers stay untried."""
        bounds, known = self._measured()
        _add_skids(barrier := self._barrier(bounds, known), known)
        counts, tried, reserve = barrier.stops.copy(), barrier.tried(), np.zeros(len(barrier.stops))
        for seen in (*(each.stop for each in self._progress.trials), *self._progress.stops):
            for stop in seen, _mirrored(seen):
                if tried[barrier.grid.rows(stop.span)].all():
                    if (overrun := surprise(barrier, body, stop)) > 0:
                        like = alike(barrier.grid, barrier.radius, stop.span)
                        reserve = np.maximum(reserve, overrun * like)
                    barrier.cover(stop)
        barrier.stops[:] = counts
        barrier.reach += rounded_up(reserve)[:, None, None]
        return barrier

    def _drift(self, turn_rates: np.ndarray) -> np.ndarray:
        """In m. It comes and goes, so each spin speaks for all from half its turn rate upwards."""
        seconds = np.zeros(len(turn_rates))
        for rung in (rung for rung in self.rungs if not rung.speed):
            share = np.minimum(2 * turn_rates / self._ladder.velocity(rung)[1], 1)
            seconds = np.maximum(seconds, share * self.rungs[rung][ASIDE])
        return seconds * self._ladder.radius * turn_rates

    def _barrier(self, bounds: np.ndarray, known: np.ndarray) -> TubeBarrier:
        ladder, cells = self._ladder, np.flatnonzero(known)
        barrier = TubeBarrier.untried(self._progress.robot, 0, self.dead_time, ladder.radius)
        velocities, w, bounds = ladder.velocities[cells], ladder.turn_rates[cells], bounds[cells]
        speeds, (drive, turn, aside, veer) = np.abs(velocities), bounds[:, :4].T
        drive, turn = RESERVE * drive, RESERVE * turn
        if steering := self._profile.drive.steering:  # it turns for as long as it drives
            velocities, turn = (
                velocities + 1j * w * -(steering.axle or 0.0),
                np.maximum(turn, drive),
            )
        poses = _stops(velocities * drive, w * turn, w * drive, STRAYS * veer * speeds)
        for cell, each in zip(cells.tolist(), poses, strict=True):
            barrier.observed.cover_poses(cell, each)

        # A spin may drift any way. What driving adds goes only to the sides.
        drifts = self._drift(np.abs(w))
        asides = aside * (speeds + ladder.radius * np.abs(w))
        bearings = np.arange(convex.DIRECTIONS) * convex.STEP - np.angle(velocities)[:, None]
        strays = STRAYS * np.maximum(drifts[:, None], asides[:, None] * np.abs(np.sin(bearings)))
        barrier.reach[cells] += rounded_up(strays)[:, None]
        tops = np.column_stack([OVERSHOOT * speeds + drifts / self._delay, OVERSHOOT * abs(w)])
        barrier.rates[cells] = rounded_up(bounds[:, SLOWING, None] * tops[:, None])
        barrier.stops[cells] = EVIDENCE
        return barrier


def _stops(ways: np.ndarray, turns: np.ndarray, bends: np.ndarray, veers: np.ndarray) -> np.ndarray:
    """(cells, poses, 3) along the stops that set out for `ways`, as x + iy, and turn by `turns`.

    On its arc, each would turn by `bends`. It may also veer to either side.
    """
    side, veers = np.where(turns < 0, -1, 1)[:, None], veers[:, None]
    most, bends = np.abs(turns)[:, None] + veers, np.abs(bends)[:, None] + veers
    gripping, spinning = (side * np.minimum(rate * _ALONG, most) for rate in (bends, most))
    veering, straight = -side * veers * _ALONG, ways[:, None] * _ALONG

    def along(courses: np.ndarray) -> np.ndarray:
        steps = np.diff(straight) * np.exp(0.5j * (courses[:, 1:] + courses[:, :-1]))
        return np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0)))

    arc = along(gripping)
    places = np.hstack(
        [arc, arc[:, 2::2], straight[:, 2::3], straight[:, -1:], along(veering)[:, -1:]]
    )
    yaws = np.hstack([gripping, spinning[:, 2::2], spinning[:, 2::3], 0 * veers, veering[:, -1:]])
    return np.stack([places.real, places.imag, yaws], axis=2)


def _add_skids(barrier: TubeBarrier, cells: np.ndarray) -> None:
    """A sliding robot may do what it does from any of these cells, or go ASKEW any other way."""
    for bounds in barrier.observed:
        bounds[SKID] = bounds[:SKID][cells].max(axis=0, initial=0)
    farthest, turn = barrier.reach[SKID, LEVERS == 0].max(), barrier.turn[SKID].max()
    askew = rounded_up(ASKEW * (farthest + np.abs(LEVERS) * turn))
    barrier.reach[SKID] = np.maximum(barrier.reach[SKID], askew[:, None])
    barrier.stops[SKID] = EVIDENCE


def _mirrored(stop: Stop) -> Stop:
    """With left and right swapped."""
    span = stop.span._replace(w_low=-stop.span.w_high, w_high=-stop.span.w_low)
    span = span._replace(u_low=-span.u_high, u_high=-span.u_low)
    span = span._replace(steering=tuple(-arc for arc in reversed(span.steering)))
    return Stop(span, stop.times, stop.path * (1, -1, -1), stop.velocities * (1, -1, -1))
