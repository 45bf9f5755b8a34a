"""Learning a barrier on the robot itself: stops from rising speeds, behind the shield."""

import cmath
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crl_shield.calibration.bounds import LEAST_REACHED, RESERVE, STOPS, Bounds
from crl_shield.calibration.experiments import KINDS, STEERING, Backend, Experiments, Unmeasured
from crl_shield.calibration.ladder import AHEAD, BACKWARDS, SIDEWAYS, Ladder, Rung
from crl_shield.calibration.progress import Progress, Trial
from crl_shield.calibration.shielded import WINDOW, OutOfTime, Refused, ShieldedRobot, Slides
from crl_shield.calibration.staging import Need, Pace, Stage, arcs
from crl_shield.messages import as_twist
from crl_shield.robot.profile import Profile, as_calibrated, load_profile
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.core import Shield
from crl_shield.shield.overruns import SKIDS
from crl_shield.shield.stops import LONGEST
from crl_shield.shield.tables import outline_of
from crl_shield.support.errors import ShieldError
from crl_shield.support.parameters import MINUTES, WITHIN

MANOEUVRES = 45
FAILURES = 4
"""A rung is given up after so many tries that gave no stop."""
REACHED = 0.85
"""The share of a command that a run-up should reach."""
LONGER = 1.5
"""A run-up that falls short is made this many times as long."""
CRUISE, CRUISE_TURN = 1.0, 1.5
"""The most on the way to a start, in m/s and rad/s."""
NO_ROOM, NO_TIME = "there is no room for it", "the time ran out"


class Result(NamedTuple):
    barrier: TubeBarrier
    tried: list[str]
    """The top speed of each kind of motion."""
    refused: dict[str, str]
    """The velocities from which on the shield refuses to drive, each with why it was not tried."""
    stops: int
    seconds: float
    """By the robot's clock, earlier runs included."""


def calibrate(
    robot: Backend,
    profile: str | Path | Profile,
    *,
    progress: str | Path | None = None,
    minutes: float = MINUTES,
    within: float = WITHIN,
    say: Callable[[str], None] = lambda _: None,
) -> Result:
    """Measure how the robot stops on its present floor. THIS MOVES THE ROBOT.

    Any exception, Ctrl-C too, stops the robot and ends the run.

    Args:
        progress: a file that keeps the stops. If it exists, the calibration goes on from there.
        minutes: after so long, what is left stays refused.
        within: how far from its start the robot may go, m.
        say: is told of each velocity that has been tried or given up.
    """
    profile = profile if isinstance(profile, Profile) else load_profile(profile)
    return Calibration(profile, Path(progress) if progress else None).run(
        robot, minutes, within, say
    )


class Calibration:
    """`calibrate` in two steps, for a `Backend` that needs the `shield`."""

    def __init__(self, profile: Profile, path: Path | None, restart: bool = False) -> None:
        self._path, self._body = path, outline_of(profile)
        self._ladder = Ladder(profile, float(self._body.max()))
        robot = as_calibrated(profile.identity())
        resumes = path and path.exists() and not restart
        self.progress = Progress.load(path, robot) if path and resumes else Progress(robot)
        # An experiment is never steered. The floor is clear, so nobody is looked for in shadows.
        self._profile = replace(profile, shield=replace(profile.shield, steer=False, people=False))
        self._bounds = Bounds(profile, self._ladder, self.progress)
        self.shield = Shield(self._profile, self._bounds.provisional(), background=True)
        self._refused: dict[Rung, str] = {}
        self._enough: dict[bool, float] = {}
        """What a run-up has to reach, by whether it drives or spins, if it levels off early."""

    def run(
        self, robot: Backend, minutes: float, within: float, say: Callable[[str], None]
    ) -> Result:
        self._robot, self._say = ShieldedRobot(robot, self.shield, 60 * minutes), say
        self._saved_at = robot.time
        try:
            self._robot.settle()
            self._stage = Stage(self._robot, self.shield, within)
            self._climb_ladder()
            with suppress(OutOfTime):
                self._manoeuvre()
        finally:
            robot.command(*as_twist(self._ladder.base.brake))
        return self._result()

    def _climb_ladder(self) -> None:
        """Straight lines and spins rise together, as a spin may drift. Then come the arcs."""
        ladder = self._ladder
        spins = [[Rung(AHEAD, 0.0, turn)] for turn in ladder.spins_to_try()]
        speeds = (
            [Rung(way, each, 0.0) for each in ladder.speeds_to_try(way)] for way in ladder.tops
        )
        levels = [[rung for rung in level if rung] for level in zip_longest(*speeds)]
        for level in sorted(levels + spins, key=lambda level: min(map(ladder.rim_speed, level))):
            self._try(level)
        for way in ladder.tops:  # a speed between two rungs may fit where the faster did not
            while speed := self._between(way):
                self._try([Rung(way, speed, 0.0)])
        turns = ladder.turns_to_try(self._fastest(AHEAD, spin=True) if spins else 1.0)
        straight = [rung for rung in self._bounds.rungs if rung.speed and not rung.turn]
        for rungs in zip_longest(*([r for r in straight if r.way == way] for way in ladder.tops)):
            for turn in turns:
                self._try(rung._replace(turn=turn) for rung in rungs if rung)

    def _fastest(self, way: int, spin: bool = False) -> float:
        """The greatest share that has been tried."""
        rungs = (rung for rung in self._bounds.rungs if rung.way == way)
        return max((r.turn * (not r.speed) if spin else r.speed for r in rungs), default=0.0)

    def _between(self, way: int) -> float:
        shares, low = self._ladder.shares(way), self._fastest(way)
        straight = [r for r in self._refused if r.way == way and not r.turn]
        if not (low and straight) or self._refused[first := min(straight)] != NO_ROOM:
            return 0.0
        between = shares[(shares > low) & (shares < first.speed)]
        return float(between[len(between) // 2]) if len(between) else 0.0

    def _count(self, rung: Rung) -> int:
        return sum(trial.rung == rung for trial in self.progress.trials)

    def _try(self, rungs: Iterable[Rung]) -> None:
        """Stop from each until it counts, first from those that fit where the robot stands."""
        wanted = [
            r for r in rungs if self._count(r) < STOPS and not any(map(r.covers, self._refused))
        ]
        failures, short = dict.fromkeys(wanted, 0), dict.fromkeys(wanted, 0.0)
        if wanted:
            self.shield.use(self._bounds.provisional(wanted))
        while wanted:
            self._stage.look()
            needs = {rung: self._need(rung, failures[rung]) for rung in wanted}
            rung = next((each for each in wanted if self._stage.fits(needs[each])), wanted[0])
            try:
                self._robot.check_time()
                trouble = self._hindrance(rung, needs[rung])
                final = bool(trouble)
                trouble = trouble or self._stop_from(rung, short)
            except OutOfTime:
                trouble, final = NO_TIME, True
            failures[rung] += bool(trouble)
            if trouble and (final or failures[rung] >= FAILURES):
                self._refused[rung] = trouble
                self._say(f"not tried: {self._ladder.text(rung)}: {trouble}")
                wanted.remove(rung)
            elif self._count(rung) >= STOPS:
                self._say(f"tried: {self._ladder.text(rung)}")
                wanted.remove(rung)
        self._bounds = Bounds(self._profile, self._ladder, self.progress)

    def _turning(self, rung: Rung) -> float:
        """For how long the robot turns after its straight run-up, s."""
        swings = STEERING / 2 if self._ladder.grid.per_metre else self.progress.rise * rung.turn
        return (self._bounds.dead_time + WINDOW + swings) * bool(rung.speed and rung.turn)

    def _need(self, rung: Rung, failures: int) -> Need:
        """The run-up, the turn, and a stop from anywhere in it: on the arc, or sliding straight."""
        ladder = self._ladder
        v, w, *u = ladder.base.approach(ladder.cell(rung, self._count(rung)))[1]
        velocity, turning = complex(v, *u), self._turning(rung)
        lead = self._bounds.dead_time + 2 * self._profile.shield.period
        stopping = RESERVE * self._bounds.expected(rung.way, abs(velocity), abs(w)) + 1.5 * lead
        run_up = lead + WINDOW + 0.75 * self.progress.rise * rung.speed

        def arc(seconds: float, turn_rate: float) -> np.ndarray:
            shares = np.linspace(0, 1, 2 + int(abs(velocity) * seconds / ladder.radius))
            return arcs(np.array(velocity * seconds), np.array(turn_rate * seconds), shares)

        ends = [arc(turning + stopping, w)]
        for seconds in np.linspace(0, turning, 3 if turning else 0):
            ends.append(arc(seconds, w)[-1] + cmath.exp(1j * w * seconds) * arc(stopping, 0.0))
        places = np.append(arc(run_up, 0.0), velocity * run_up + np.concatenate(ends))
        if ladder.grid.per_metre and v > SKIDS:  # a car needs room to turn round afterwards
            places = np.append(
                places, places[np.abs(places).argmax()] + 1 / ladder.grid.turn_rates[-1]
            )
        size = float(np.abs(places).max()) + ladder.radius
        lead_in = size * (v < 0 and self._stage.blind_behind())
        places = np.append(places + lead_in, np.linspace(0, lead_in, 8 * bool(lead_in)))
        return Need(places, (0.03 + 0.07 * failures) * size, lead_in)

    def _pace(self) -> Pace:
        """No faster than has been tried, or else as the first rung."""
        ladder, speeds = self._ladder, {AHEAD: 0.0, BACKWARDS: 0.0}
        for way in speeds.keys() & ladder.tops.keys():
            share = self._fastest(way) or ladder.speeds_to_try(way)[0]
            speeds[way] = min(share * abs(ladder.tops[way]), CRUISE)
        share = self._fastest(AHEAD, spin=True) or [*ladder.spins_to_try(), 1.0][0]
        turn_rate = min(share * self._profile.limits.angular, CRUISE_TURN)
        coasts = self._bounds.expected(AHEAD, speeds[AHEAD], 0.0)
        back = speeds[BACKWARDS] / (1 + 2 * self._stage.blind_behind())  # it can only retrace
        return Pace(speeds[AHEAD], back, turn_rate, coasts)

    def _hindrance(self, rung: Rung, need: Need) -> str:
        """Get ready for a stop. Returns why it cannot be made, if so."""
        velocity, w = self._ladder.velocity(rung)
        if self._bounds.expected(rung.way, abs(velocity), w) >= LONGEST:
            return f"its stop might take more than {LONGEST:g} s"
        if not self._stage.make_room(need, self._pace()):
            return NO_ROOM
        if abs(velocity) > SKIDS and not self._stage.shows_skids(cmath.phase(velocity)):
            return "no scan sees a wall that would show how far the robot slides"
        return ""

    def _experiments(self, tops: tuple[float, ...] = ()) -> Experiments:
        robot, waits = self._robot, self._bounds.dead_time + WINDOW * (not tops)
        about = self._ladder.radius, waits, self.progress.rise, robot.step
        return Experiments(robot, self._profile, *about, tops)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.progress.count, self.progress.manoeuvres])

    def _stop_from(self, rung: Rung, short: dict[Rung, float]) -> str:
        """One try. Returns why it does not count, if so."""
        robot, trouble = self._robot, ""
        robot.settle()
        before, cell = len(robot.stops), self._ladder.cell(rung, self._count(rung))
        try:
            # Where it slides, it has come as near to the rung as it can.
            with suppress(Slides, Unmeasured), robot.exactly():
                self._experiments().steady(cell, self._rng(), self._turning(rung))
        except Refused as refusal:
            trouble = f"the shield stopped it: {refusal.reason.value}"
        robot.settle()
        if not trouble and len(robot.stops) == before:
            trouble = "its stop could not be measured"
        trouble = trouble or self._shortfall(rung, short)
        if not trouble:
            self.progress.trials.append(Trial(rung, *robot.achieved, robot.stops.pop()))
        self._save()
        return trouble

    def _shortfall(self, rung: Rung, short: dict[Rung, float]) -> str:
        """A run-up that falls short is made longer, until the robot gets no faster.

        `short` holds what each rung's last one reached.
        """
        (velocity, w), (speed, turn_rate) = self._ladder.velocity(rung), self._robot.achieved
        reached, kind = speed / abs(velocity) if velocity else turn_rate / w, bool(velocity)
        if velocity and w:  # a turn costs speed, whatever the run-up
            rim = (speed + self._ladder.radius * turn_rate) / self._ladder.rim_speed(rung)
            enough = max(reached, rim) >= LEAST_REACHED
            return "" if enough else f"the robot reaches only {reached:.0%} of it"
        before, short[rung] = short[rung], 0.0
        if reached >= self._enough.get(kind, REACHED):
            return ""
        if not before or reached > before + 0.03:
            short[rung] = max(reached, 0.001)
            self.progress.rise = min(self.progress.rise * LONGER, 4 * LONGEST)
        else:
            self.progress.rise /= LONGER
            if reached >= LEAST_REACHED:
                self._enough[kind] = max(reached - 0.05, LEAST_REACHED)
                return ""
        return f"the robot reaches only {reached:.0%} of it"

    def _manoeuvre(self) -> None:
        """Learning's other experiments, within what has been tried, to see what the tubes miss."""
        limits, kinds = self._profile.limits, [*KINDS]
        if not self._fastest(AHEAD) or self.progress.manoeuvres >= MANOEUVRES:
            return
        turn = max(rung.turn for rung in self._bounds.rungs)
        shares = self._fastest(AHEAD), turn or 1.0, self._fastest(SIDEWAYS)
        tops = tuple(share * top for share, top in zip(shares, limits.tops, strict=False))
        self.shield.use(self._bounds.barrier(self._body))
        room = tops[0] * (1 + 2 * self.progress.rise)
        self._say("manoeuvring within what has been tried")
        while self.progress.manoeuvres < MANOEUVRES:
            self._robot.check_time()
            self._robot.settle()
            self._stage.look()
            while room > 0.1 and not self._stage.fits(Need(np.zeros(1), room / 2)):
                if self._stage.make_room(Need(np.zeros(1), room), self._pace()):
                    break
                room *= 0.7
            kind = kinds[self.progress.manoeuvres % len(kinds)]
            with suppress(Refused, Unmeasured), self._robot.fenced(self._stage.holds):
                getattr(self._experiments(tops), kind)(self._rng())
            self._robot.settle()
            self.progress.manoeuvres += 1
            self._save()

    def _save(self) -> None:
        progress, robot = self.progress, self._robot
        progress.stops += robot.stops
        progress.delays += robot.delays
        progress.seconds += robot.time - self._saved_at
        robot.stops, robot.delays, self._saved_at = [], [], robot.time
        if self._path:
            progress.save(self._path)

    def _result(self) -> Result:
        self._save()
        ladder, progress = self._ladder, self.progress
        bounds = Bounds(self._profile, ladder, progress)
        first = [r for r in self._refused if sum(map(r.covers, self._refused)) == 1]
        refused = {ladder.text(rung): self._refused[rung] for rung in sorted(first)}
        if not any(rung.speed for rung in bounds.rungs):
            causes = "; ".join(f"{motion}: {why}" for motion, why in refused.items())
            raise ShieldError(f"no speed could be tried ({causes})")
        last = [r for r in bounds.rungs if sum(each.covers(r) for each in bounds.rungs) == 1]
        tried = [ladder.text(rung) for rung in sorted(last)]
        return Result(bounds.barrier(self._body), tried, refused, progress.count, progress.seconds)
