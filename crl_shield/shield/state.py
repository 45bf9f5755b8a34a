"""All that a shield remembers between two calls, apart from its barrier."""

import math
from dataclasses import dataclass, field

import numpy as np

from crl_shield.messages import Command, seen_from
from crl_shield.robot.profile import Profile
from crl_shield.safety.hazards import COLUMNS, CREEP, KIND, Kind, around
from crl_shield.sensing.motion import FRESH
from crl_shield.sensing.surroundings import Surroundings
from crl_shield.shield.escape import Escape
from crl_shield.shield.leeway import Leeway
from crl_shield.shield.load import Load
from crl_shield.shield.situation import Situation
from crl_shield.shield.stops import StopWatch
from crl_shield.shield.supervisor import Supervisor
from crl_shield.shield.tables import Tables

REPORTED = 0.15
"""Damage may be reported this long after it happened, s."""


@dataclass
class State:
    """A tree of dataclasses that have no attribute but their fields, so a copy misses nothing."""

    supervisor: Supervisor
    surroundings: Surroundings
    watch: StopWatch
    learning: bool
    shadow: bool
    load: Load = field(default_factory=Load)
    escape: Escape = field(default_factory=Escape)
    leeway: Leeway = field(default_factory=Leeway)
    decided: float = 0.0
    """The time of the last decision."""
    reckoned: float = 0.0
    """`Motion.travelled` when learning was last told how far the robot has driven."""
    hazards: np.ndarray = field(default_factory=lambda: np.empty((0, COLUMNS)))
    """What commands are checked against, in the steady frame."""

    def __post_init__(self) -> None:
        if self.hazards.shape[1:] != (COLUMNS,):
            raise ValueError("the hazards have the wrong shape")

    @classmethod
    def fresh(
        cls,
        profile: Profile,
        radius: float,
        dead_time: float,
        budget: int,
        learning: bool,
        shadow: bool,
    ) -> "State":
        surroundings = Surroundings.unknown(profile, radius, dead_time)
        watch = StopWatch(profile.shield.hold, dead_time)
        return cls(Supervisor(budget), surroundings, watch, learning, shadow)

    def hits(self, now: float) -> np.ndarray:
        """The believed returns, in the base frame."""
        seen, motion = self.surroundings.seen, self.surroundings.motion
        return seen_from(motion.pose(now), seen[seen[:, KIND] == Kind.OBSTACLE])

    def doing(self, now: float, radius: float) -> tuple[Command | None, float]:
        """The command that moves the robot, and its speed. A robot at rest or pushed has none."""
        motion, command = self.surroundings.motion, self.watch.command
        if self.shadow and (span := motion.commanded()).moves:
            command = tuple(max(ends, key=abs) for ends in (span[:2], span[2:4], span[5:7]))
        told = motion.commanded().speed(radius)
        since = min(now - REPORTED, motion.history[-1][0]) if motion.history else now
        recent = [o for taken, o in motion.history if taken >= since]
        speeds = (math.hypot(o.linear, o.lateral) + radius * abs(o.angular) for o in recent)
        # An impact may jolt a creeping robot to twice its speed.
        speed = max(told, max(speeds, default=0.0) / (2 if 0 < told <= CREEP else 1))
        return (command, speed) if command and speed > 0.01 else (None, 0.0)

    def situation(self, now: float, tables: Tables) -> Situation:
        motion, stream = self.surroundings.motion, self.surroundings.odometry_stream
        slack, latest = motion.slack(now), motion.history[-1][1]
        horizon = tables.extent.reach * (1 + slack[3]) + sum(slack[:3])
        hazards = around(self.hazards, *motion.pose(now), float(now), horizon)
        hazards.flags.writeable = False
        blind_time = max(stream.gap + stream.delay - FRESH, 0.0)
        margin, velocity = (
            motion.profile.shield.margin,
            (*latest[3:5], latest.lateral * bool(motion.profile.limits.lateral)),
        )
        return Situation(tables, margin, hazards, motion.span(), slack, velocity, blind_time)
