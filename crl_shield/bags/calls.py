"""A bag as the calls that a shield gets: from its topics, or exactly, from a shield's journal."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from crl_shield.bags import journal, pages
from crl_shield.bags.bag import Bag
from crl_shield.bags.sources import Sources
from crl_shield.bases.kinds import base_of
from crl_shield.decision import Decision, Reason
from crl_shield.messages import Linear, Odometry, as_command, as_twist
from crl_shield.robot import readers
from crl_shield.shield.core import Shield
from crl_shield.support.errors import InputError

Call = tuple[str, Any]
"""A method of `Shield`, and its arguments, of which the first is the time."""
READINGS = "scan", "cloud", "rays", "range"
"""The methods that take a sensor's reading."""
MAX_SILENCE = 60.0
"""Made-up odometry skips a longer gap in the bag, s."""


def from_topics(bag: Bag, sources: Sources) -> Iterator[Call]:
    """Times are those of recording or, if the bag has one, of the simulation's clock."""
    calls = _recorded(bag, sources)
    calls = calls if sources.odom else _with_odometry(calls, sources)
    return calls if sources.commands else _with_commands(calls, sources)


def _recorded(bag: Bag, sources: Sources) -> Iterator[Call]:
    def damage(topic: str) -> Callable[[float, Any], Call | None]:
        source = sources.damage[topic]

        def read(now: float, message: Any) -> Call | None:
            try:
                return ("damage", (now,)) if readers.is_damage(message, source) else None
            except AttributeError:
                raise InputError(f"damage.field: {topic} has no {source.field}") from None

        return read

    def scan(lidar: int) -> Callable[[float, Any], Call]:
        return lambda now, message: ("scan", (now, readers.read_scan(message, lidar)))

    def cloud(sensor: int, topic: str) -> Callable[[float, Any], Call]:
        def read(now: float, message: Any) -> Call:
            reading, finding = readers.read_any_cloud(message, sensor, topic)
            if finding:
                sources.unreadable[topic] = finding
            return "cloud", (now, reading)

        return read

    def beam(sensor: int) -> Callable[[float, Any], Call]:
        return lambda now, message: ("range", (now, readers.read_range(message, sensor)))

    def footprint(message: Any) -> tuple[Any, float | None]:
        return readers.read_footprint(message, sources.odom_frame, sources.base_frame)

    def command(now: float, message: Any) -> Call:
        return "filter", (now, *readers.read_command(message, sources.profile.drive.steering))

    roles: dict[Any, Any] = {
        sources.odom: lambda now, message: ("odometry", (now, readers.read_odometry(message))),
        sources.commands: command,
        **{topic: scan(i) for i, topic in enumerate(sources.sensors.get("scan", ()))},
        **{topic: cloud(i, topic) for i, topic in enumerate(sources.sensors.get("cloud", ()))},
        **{topic: beam(i) for i, topic in enumerate(sources.sensors.get("range", ()))},
        **{topic: damage(topic) for topic in sources.damage},
        sources.footprint: lambda now, message: ("footprint", (now, *footprint(message))),
        sources.clock: None,
    }
    steps = {topic: (bag.decoder(topic), read) for topic, read in roles.items() if topic}
    simulated, now = bool(sources.clock), math.nan
    for time, topic, data in bag.records(steps):
        decode, read = steps[topic]
        if (message := decode(data)) is None:
            continue
        if read is None:
            now = readers.seconds(message.clock)
            continue
        now = now if simulated else time * 1e-9
        if now == now and (call := read(now, message)):  # NaN until the clock's first message
            yield call


def _with_odometry(calls: Iterator[Call], sources: Sources) -> Iterator[Call]:
    step, base = 1 / sources.profile.odometry.rate, base_of(sources.profile)
    state, then = Odometry(0.0, 0.0, 0.0, 0.0, 0.0), math.nan
    for method, arguments in calls:
        now = arguments[0]
        if not 0 <= now - then <= MAX_SILENCE:
            then = now
            yield "odometry", (then, state)
        while then + step <= now:
            state, then = Odometry(*state.moved(step), *state[3:6]), then + step
            yield "odometry", (then, state)
        yield method, arguments
        if method == "filter" and math.isfinite(sum(asked := base.command(*arguments[1:]))):
            state = Odometry(*state[:3], *base.obeyed(asked))


def _with_commands(calls: Iterator[Call], sources: Sources) -> Iterator[Call]:
    """The measured velocity after each odometry; without any, a stop after each reading."""
    measured, axes = bool(sources.odom), len(sources.profile.limits.tops)
    for method, arguments in calls:
        yield method, arguments
        if method in (("odometry",) if measured else READINGS):
            yield (
                "filter",
                (arguments[0], *as_twist(arguments[1][3 : 3 + axes] if measured else (0.0, 0.0))),
            )


class Rerun:
    """The calls in a journal. Meanwhile it keeps `shield` in the journal's state."""

    def __init__(self, bag: Bag, topic: str, shield: Shield) -> None:
        self._bag, self._topic, self.shield, self._base = bag, topic, shield, shield.barrier
        self._identity = journal.identity(shield, shield.barrier)
        self.version = pages.VERSION
        self.recorded: Decision | None = None
        """The decision that the journal has for the call just yielded."""
        self.skipped = 0
        """Pages that could not be used, because an earlier one is missing."""

    @staticmethod
    def topics(bag: Bag) -> list[str]:
        return [name for name in bag.of_type([journal.TOPIC_TYPE]) if name.endswith("/journal")]

    def _pages(self) -> Iterator[tuple[int, list[Any]]]:
        decode = self._bag.decoder(self._topic)
        for _, _, data in self._bag.records([self._topic]):
            if message := decode(data):
                page = message.data.tobytes()
                self.version, number, entries = pages.read_page(page, self.shield.profile)
                yield number, entries

    def _fits(self, identity: str) -> bool:
        """Version 1 was decided by another rule, so there is nothing that has to be the same."""
        return self.version == 1 or identity == self._identity

    def obstacle(self) -> str:
        """Why the journal cannot be repeated by this shield, if so."""
        try:
            for _, entries in self._pages():
                for kind, found, *_ in entries:
                    if kind == "state":
                        return (
                            "" if self._fits(found) else "the shield had another profile or barrier"
                        )
        except ValueError as error:
            return str(error)
        return "it ends before it begins"

    def __iter__(self) -> Iterator[Call]:
        following, due = False, 0
        for number, entries in self._pages():
            following, due = following and number == due, number + 1
            for kind, *values in entries:
                if kind == "state":
                    if self._fits(values[0]):
                        self._restore(values[1], following)
                    following = self._fits(values[0])
                elif following and kind == "barrier":
                    self._use(values[0])
                elif following and kind in journal.METHODS:
                    self.recorded = values[1] and _decision(*values[1])
                    yield kind, values[0]
            self.skipped += not following
            self.shield.lessons.clear()  # what they taught is in the journal

    def _restore(self, state: Any, following: bool) -> None:
        if self.version == 1:
            journal.restore_from_version_1(self.shield, state, following)
        else:
            self.shield.restore(state)

    def _use(self, difference: list[Any]) -> None:
        if self.version == 1:
            body = self.shield.tables.solid[0].astype(float)
            barrier = journal.rebuild_from_version_1(self._base, body, difference)
        else:
            barrier = journal.rebuild(self._base, difference)
        if barrier.digest() != self.shield.barrier.digest():
            self.shield.use(barrier)


def _decision(linear: Linear, angular: float, reason: str, margin: float) -> Decision:
    return Decision.of(as_command(linear, angular), Reason(reason), float(margin))
