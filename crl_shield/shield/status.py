"""What a shield shows of itself, as plain values. Nothing outside it looks at its parts."""

import math
from typing import NamedTuple

from crl_shield.messages import ORIGIN, Odometry, Pose, compose, relative
from crl_shield.sensing.marks import Mark
from crl_shield.shield.state import State


class Latches(NamedTuple):
    emergency_stop: bool
    damage: int
    damage_budget: int
    learning: bool
    marks: list[Mark]
    """In the odometry frame."""
    position: tuple[float, float] | None
    """Where odometry last put the robot. After a restart, it shows if that frame still stands."""
    unplaced: list[Mark]
    """Marks on the map that wait until the robot is localised."""

    @classmethod
    def of(cls, state: State) -> "Latches":
        supervisor, motion = state.supervisor, state.surroundings.motion
        marks = _moved(state.surroundings.marks.marks, relative(motion.frame, ORIGIN))
        damage = supervisor.damage_count, supervisor.damage_budget
        position = (motion.last.x, motion.last.y) if motion.last else None
        unplaced = state.surroundings.marks.unplaced
        return cls(supervisor.emergency_stop, *damage, state.learning, marks, position, unplaced)

    def put_into(self, state: State) -> None:
        supervisor, motion = state.supervisor, state.surroundings.motion
        if self.marks != Latches.of(state).marks:
            state.surroundings.marks.set(_moved(self.marks, motion.frame))
        state.surroundings.marks.unplaced = self.unplaced
        if self.position and not motion.last:
            motion.last = Odometry(*self.position, 0.0, 0.0, 0.0)
        if self[:3] != Latches.of(state)[:3]:
            supervisor.commanded_at = -math.inf
        supervisor.emergency_stop, supervisor.damage_count = self.emergency_stop, self.damage
        supervisor.damage_budget, state.learning = self.damage_budget, self.learning


def _moved(marks: list[Mark], frame: Pose) -> list[Mark]:
    return [mark.at(compose(frame, mark[:3])) for mark in marks]


class Status(NamedTuple):
    resting: bool
    stopping: bool
    """The robot may still be following a moving command."""
    escaping: bool
    odometry: Odometry | None
    """The last that was used."""
    skews: list[float]
    """Of the odometry's clock, then of each sensor's, s."""
    timeouts: list[float]
    """In the same order, s."""
    bumps: int
    """Since the start, whoever's doing they were. Allowed contact is left out."""

    @classmethod
    def of(cls, state: State) -> "Status":
        around = state.surroundings
        streams = [around.odometry_stream, *(source.stream for source in around.sources)]
        return cls(
            around.motion.resting,
            state.watch.command is not None,
            state.escape.start is not None,
            around.motion.last,
            [stream.skew for stream in streams],
            [stream.timeout for stream in streams],
            state.supervisor.bumps,
        )
