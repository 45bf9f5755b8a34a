"""What a shield did, or would have done, with a bag: the node's core, fed from a file."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from crl_shield.bags.bag import Bag
from crl_shield.bags.calls import READINGS, Call, Rerun, from_topics
from crl_shield.bags.sources import find_sources
from crl_shield.bags.storage import absolute
from crl_shield.bags.timeline import Timeline
from crl_shield.decision import Decision, Finding
from crl_shield.robot.profile import Profile
from crl_shield.shield.core import Shield
from crl_shield.support.errors import InputError

COLUMNS = (
    "time", "trigger", "asked_linear", "asked_angular", "sent_linear", "sent_angular", "reason",
    "margin", "intervened",
)  # fmt: skip
NO_COMMAND = (math.nan, math.nan)


def columns(profile: Profile) -> tuple[str, ...]:
    return COLUMNS + ("asked_lateral", "sent_lateral") * bool(profile.limits.lateral)


class Audit:
    """Args:
    named: topics, as `find_sources` takes them. With any, or with `what_if`, a journal is not used.
    window: the seconds from the bag's start that the timeline shows.
    row: gets each decision, as `columns`.
    """

    def __init__(
        self,
        bag: Bag,
        profile: Profile,
        barrier: str = "",
        named: Mapping[str, Any] | None = None,
        *,
        what_if: bool = False,
        window: tuple[float, float] = (0, math.inf),
        row: Callable[[tuple[Any, ...]], object] | None = None,
    ) -> None:
        self.notes: list[str] = []
        self.commands = self.decisions = self.damage = self.reproduced = 0
        self._findings: dict[tuple[str, str], Finding] = {}
        self.reasons: Counter[str] = Counter()
        """Of the interventions: the commands that did not pass unchanged."""
        named = {role: name for role, name in (named or {}).items() if name}
        self._rerun = None if what_if or named else self._find_journal(bag, profile, barrier)
        if self._rerun:
            self.shield, self.topics = self._rerun.shield, {"journal": Rerun.topics(bag)[0]}
            self._repeat(self._rerun, Timeline(self.shield, window), row)
            inlet = absolute(profile.topics.cmd_vel_in.lstrip("~"))
            recorded = sum(n for topic, n in (bag.declared or {}).items() if topic.endswith(inlet))
            if recorded > self.commands:
                self.notes.append(
                    f"The journal has {self.commands} of the bag's {recorded} commands. The others "
                    "came before it began, or gave way to newer ones; --what-if takes them all."
                )
        else:
            sources = find_sources(bag, profile, named)
            self.notes += sources.notes
            self.topics = {
                "scan": "",
                **{role: ", ".join(names) for role, names in sources.sensors.items() if names},
                "odom": sources.odom or "",
                "commands": sources.commands or "",
            }
            # The log shows what the robot did next, so neither a spent budget nor a lesson applies.
            shadow = not sources.shielded
            self.shield = Shield(
                sources.profile, barrier, learning=False, damage_budget=10**9, shadow=shadow
            )
            self._run(from_topics(bag, sources), Timeline(self.shield, window), row)
            self._findings |= {found.key: found for found in sources.unreadable.values()}
        self.timeline.finish()
        self.problems, self.name = bag.problems, bag.path.resolve().name

    def _find_journal(self, bag: Bag, profile: Profile, barrier: str) -> Rerun | None:
        topics = Rerun.topics(bag)
        if len(topics) != 1:
            return None
        rerun = Rerun(bag, topics[0], Shield(profile, barrier, background=True))
        if obstacle := rerun.obstacle():
            self.notes.append(f"The shield's journal is not used, because {obstacle}.")
            return None
        return rerun

    def _repeat(self, rerun: Rerun, timeline: Timeline, row: Any) -> None:
        try:
            self._run(rerun, timeline, row)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"the journal cannot be repeated ({error}): pass --what-if") from error
        if rerun.version == 1:
            self.notes.append(
                "The journal is of version 1, from a shield with an earlier rule. Its decisions "
                "are shown as recorded, and count as reproduced if this shield sends the same."
            )
        if rerun.skipped:
            self.notes.append(
                f"{rerun.skipped} pages of the journal follow a lost one, and are left out."
            )

    def _run(self, calls: Iterable[Call], timeline: Timeline, row: Any) -> None:
        self.timeline, shield, rerun = timeline, self.shield, self._rerun
        looked, base = -math.inf, shield.tables.base
        for method, arguments in calls:
            now, count = arguments[0], shield.status().bumps if method == "damage" else 0
            decision = getattr(shield, method)(*arguments)
            if rerun and rerun.recorded:
                self.reproduced += _agree(decision, rerun.recorded, exactly=rerun.version > 1)
            decision = rerun.recorded if rerun else decision
            if not 0 <= now - looked < 1:
                looked = now
                self._findings |= {found.key: found for found in shield.findings()}
            if method == "odometry":
                timeline.odometry(now)
            elif method in READINGS:
                timeline.reading(now, arguments[1])
            elif method == "damage" and shield.status().bumps > count:
                self.damage += 1
                timeline.damage(now)
            elif decision:
                commanded = method == "filter"
                asked = base.command(*arguments[1:]) if commanded else NO_COMMAND
                intervened = commanded and asked != decision.command
                self.decisions += 1
                self.commands += commanded
                if intervened:
                    self.reasons[decision.reason.value] += 1
                timeline.decision(now, asked, decision, intervened)
                if row:
                    trigger, sent = "command" if commanded else "timer", decision.command
                    margin = decision.margin if math.isfinite(decision.margin) else ""
                    why = decision.reason.value, margin, int(intervened)
                    lateral = ((*asked, math.nan)[2], sent[2]) if sent[2:] else ()
                    row((now, trigger, *asked[:2], *sent[:2], *why, *lateral))

    def summary(self) -> dict[str, Any]:
        timeline = self.timeline
        return {
            "bag": self.name,
            "robot": self.shield.profile.name,
            "commands": self.commands,
            "interventions": self.reasons.total(),
            "reasons": dict(self.reasons.most_common()),
            "decisions": self.decisions,
            "reproduced": self.reproduced if self._rerun else None,
            "damage": self.damage,
            "seconds": round(timeline.elapsed, 3),
            "distance_m": round(timeline.distance, 2),
            "sensor_gaps": timeline.gap_count,
            "scans": timeline.scans,
            "scans_with_people": timeline.scans_with_people,
            "most_people": timeline.most_people,
            "findings": [finding._asdict() for finding in self._findings.values()],
            "topics": self.topics,
            "assumptions": self.notes,
            "complete": not self.problems,
            "problems": self.problems,
        }


def _agree(decision: Decision | None, recorded: Decision, exactly: bool) -> bool:
    if decision is None or decision[:2] != recorded[:2]:
        return False
    return not exactly or repr(decision[2:]) == repr(recorded[2:])  # a margin may be NaN
