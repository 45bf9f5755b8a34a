"""Online learning: weighing what stops and damage show. The first barrier is never loosened.

An odd stop becomes a *suspect*, whose caution holds at once. Later stops bear it out or speak
against it, until it is kept or dropped. Damage enlarges the footprint once it has recurred alike.
"""

from typing import NamedTuple

import numpy as np

from crl_shield.robot.profile import Profile
from crl_shield.safety.hazards import CREEP
from crl_shield.shield.barrier import MAX_LAG, TubeBarrier
from crl_shield.shield.contacts import Contact, overhang_for
from crl_shield.shield.overruns import Overrun, Verdict, judge
from crl_shield.shield.stops import Braking, Stop
from crl_shield.shield.tables import Tables

KEEP, DROP = 4, -3
"""The scores at which a suspect is kept for good, and dropped."""
APART = 3.0
"""Odd stops within so many seconds are one event."""
LAPSES = 150.0
"""What nothing bears out lapses after the distance of so many seconds at top speed."""
WALL_LAPSES = 10 * LAPSES
"""The same for a contact with a wide surface, which a leg or a chair does not explain."""
UNCONFIRMED_RAMP = 2.5
"""One stop alone counts for no gentler braking, or a jolt could cut the robot to a crawl, s²/m."""
RECURS = 3
"""So many like contacts show an overhang."""
MOST = 8
"""Of suspects, and of contacts."""


class Suspect(NamedTuple):
    overrun: Overrun
    score: int = 0
    """The stops that have borne it out, less those that have spoken against it."""
    kept: bool = False
    driven: float = 0.0
    """Since it was last borne out, m."""
    time: float = 0.0
    stop: Stop | None = None
    """If it left its tube."""

    @property
    def believed(self) -> Overrun:
        if self.score > 0 or self.kept:
            return self.overrun
        return self.overrun._replace(ramp=min(self.overrun.ramp, UNCONFIRMED_RAMP))


class Evidence(NamedTuple):
    """What has been seen, and is still being weighed."""

    suspects: tuple[Suspect, ...] = ()
    contacts: tuple[Contact, ...] = ()


class Driven(NamedTuple):
    distance: float


class Passed(NamedTuple):
    hits: np.ndarray
    """(n, 2) returns in the base frame that were this near without damage."""


class Docked(NamedTuple):
    time: float
    """Of a contact that has turned out to be meant."""


Lesson = Braking | Contact | Driven | Passed | Docked


class Learner:
    """`base` is what the shield was started with. Every stop is judged against it."""

    def __init__(self, base: Tables, profile: Profile) -> None:
        self._base, self._profile = base, profile
        self.kept, self.evidence = base.barrier, Evidence()
        v, w = base.grid.paces()
        creep = min(CREEP, profile.limits.linear / 4)
        self._creeps = np.append((v <= creep) & (base.barrier.radius * w <= creep), False)

    def barrier(self) -> TubeBarrier:
        """What is kept, with each suspect's caution. That spares a creep, so it cannot trap."""
        barrier = self.kept.copy() if self.evidence.suspects else self.kept
        for suspect in self.evidence.suspects:
            np.maximum(barrier.lag, suspect.believed.lag(barrier) * ~self._creeps, out=barrier.lag)
            if suspect.stop and not self._creeps[barrier.grid.rows(suspect.stop.span)].all():
                barrier.cover(suspect.stop)
        return barrier

    def take(self, lesson: Lesson, in_force: Tables) -> bool:
        """Returns whether `barrier` has changed."""
        kept, (suspects, contacts) = self.kept, self.evidence
        before = [suspect.believed for suspect in suspects]
        match lesson:
            case Braking():
                suspects = self._weigh(lesson, in_force)
            case Contact():
                alike = [lesson, *filter(lesson.like, contacts)]
                if len(alike) >= RECURS:
                    self._grow(alike)
                contacts = (*contacts, lesson)[-MOST:]
            case Passed(hits):
                contacts = tuple(c for each in contacts if (c := each.cleared_by(hits)).spots)
            case Docked(time):
                contacts = tuple(each for each in contacts if each.time != time)
            case _:
                suspects, contacts = self._aged(lesson.distance)
        self.evidence = Evidence(suspects, contacts)
        return self.kept is not kept or before != [suspect.believed for suspect in suspects]

    def _aged(self, distance: float) -> Evidence:
        (suspects, contacts), top = self.evidence, self._profile.limits.linear
        older = (s if s.kept else s._replace(driven=s.driven + distance) for s in suspects)
        touched = (c._replace(driven=c.driven + distance) for c in contacts)
        return Evidence(
            tuple(s for s in older if s.driven < LAPSES * top),
            tuple(c for c in touched if c.driven < (WALL_LAPSES if c.wide else LAPSES) * top),
        )

    def _grow(self, contacts: list[Contact]) -> None:
        grown = self.kept.copy()
        grown.overhang = overhang_for(contacts, grown.overhang, self._profile.shield.margin)
        self.kept = grown if (grown.overhang > self.kept.overhang).any() else self.kept

    def _weigh(self, braking: Braking, in_force: Tables) -> tuple[Suspect, ...]:
        if not (verdict := judge(braking, self._base, self._profile)):
            return self.evidence.suspects
        suspects, allowed = [], self.kept.lag
        for suspect in self.evidence.suspects:
            if _bears_out(verdict, suspect):
                suspect = self._borne_out(suspect, braking.began, verdict.overrun.speed)
                allowed = np.maximum(allowed, suspect.overrun.lag(self.kept))
            elif braking.complete and self._speaks_against(verdict, suspect.overrun):
                suspect = suspect._replace(score=suspect.score - 1)
            suspects += [suspect] * (suspect.score > DROP)
        if verdict.outside or verdict.gentle:
            stop, rows = braking.stop, self.kept.grid.rows(braking.stop.span)
            outside = stop.overrun(in_force.sweeps, rows).max() > self._profile.shield.margin / 2
            if (
                outside
                or (np.minimum(verdict.overrun.lag(self.kept), MAX_LAG) > 1.2 * allowed).any()
            ):
                new = Suspect(verdict.overrun, time=braking.began, stop=stop if outside else None)
                suspects = [*sorted(suspects, key=lambda each: each.score)[1 - MOST :], new]
        return tuple(suspects)

    def _borne_out(self, suspect: Suspect, time: float, speed: float) -> Suspect:
        if abs(time - suspect.time) < APART:
            return suspect
        suspect = suspect._replace(score=min(suspect.score + 1, KEEP), driven=0.0, time=time)
        if suspect.score < KEEP:
            return suspect
        # Far above the speeds that have been seen, its caution stays open to correction.
        lag = suspect.overrun.lag(self.kept, up_to=2 * max(speed, suspect.overrun.speed))
        if suspect.stop or (lag > 1.1 * self.kept.lag).any():
            kept = self.kept.copy()
            np.maximum(kept.lag, lag, out=kept.lag)
            if suspect.stop:
                kept.cover(suspect.stop)
            self.kept = kept
        return suspect._replace(kept=True, stop=None)

    def _speaks_against(self, verdict: Verdict, suspected: Overrun) -> bool:
        """Whether the stop would have shown what is suspected, and has not."""
        seen, safety = verdict.overrun, self._profile.shield
        speed, cause = seen.speed, suspected.cause(seen.speed)
        if seen.spin != suspected.spin or seen.cause(speed) > cause / 4:
            return False
        if suspected.ramp * speed / 2 > suspected.late:
            return verdict.timed and (
                speed >= 0.75 * suspected.speed or suspected.ramp * speed > 0.25
            )
        # A tube has room to spare for the longest delay, and `late` is twice what was seen.
        shown = speed * (cause / 2 - safety.hold - self.kept.dead_time) > safety.margin
        return shown or speed >= 0.75 * suspected.speed


def _bears_out(verdict: Verdict, suspect: Suspect) -> bool:
    seen, suspected = verdict.overrun, suspect.overrun
    odd = verdict.outside or (verdict.gentle and suspected.cause(seen.speed) > 0)
    as_bad = seen.cause(seen.speed) >= suspected.cause(seen.speed) / 2
    return odd and as_bad and seen.spin == suspected.spin
