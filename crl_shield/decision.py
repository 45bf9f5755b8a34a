"""What the shield answers."""

import math
import re
from enum import Enum
from itertools import dropwhile
from typing import NamedTuple

from crl_shield.messages import Command, Linear, as_command, as_twist


class Reason(str, Enum):
    """Why the output is what it is. docs/shield.md explains each."""

    SAFE = "safe"
    LIMITED = "limited"
    CONTACT_ALLOWED = "contact_allowed"
    OBSTACLE = "obstacle"
    UNSEEN = "unseen"
    MARKED = "marked"
    VANISHED = "vanished"
    DEAD_SECTOR = "dead_sector"
    PERSON = "person"
    BLIND_CORNER = "blind_corner"
    DROP = "drop"
    SLOPE = "slope"
    UNTRIED = "untried"
    BACKING_OFF = "backing_off"
    CRAMPED = "cramped"
    # From here on, the output is always a stop.
    STARTING = "starting"
    NO_ODOMETRY = "no_odometry"
    STALE_ODOMETRY = "stale_odometry"
    LATE_ODOMETRY = "late_odometry"
    STUCK_ODOMETRY = "stuck_odometry"
    NO_SCAN = "no_scan"
    STALE_SCAN = "stale_scan"
    LATE_SCAN = "late_scan"
    FROZEN_SCAN = "frozen_scan"
    INVALID_SCAN = "invalid_scan"
    CLOUD_TOO_LARGE = "cloud_too_large"
    WRONG_FRAME = "wrong_frame"
    BLIND_LIDAR = "blind_lidar"
    INVALID_FOOTPRINT = "invalid_footprint"
    OVERSPEED = "overspeed"
    INVALID_COMMAND = "invalid_command"
    COMMAND_TIMEOUT = "command_timeout"
    CLOCK_JUMP = "clock_jump"
    CLOCK_PAUSED = "clock_paused"
    DAMAGE = "damage"
    BUMPER_HELD = "bumper_held"
    BUDGET_SPENT = "budget_spent"
    EMERGENCY_STOP = "emergency_stop"
    INTERNAL_ERROR = "internal_error"
    INACTIVE = "inactive"
    SHUTDOWN = "shutdown"

    @property
    def is_fault(self) -> bool:
        """Whether something other than the robot's surroundings has stopped it."""
        return self in _FAULTS


_FAULTS = frozenset(dropwhile(lambda reason: reason is not Reason.STARTING, Reason))


class Decision(NamedTuple):
    linear: Linear
    """The speed to send, m/s. For a holonomic base it is the pair (vx, vy)."""
    angular: float
    """The turn rate to send, rad/s."""
    reason: Reason
    margin: float = math.nan
    """The room that a stop from the robot's present motion and this command would leave, beyond
    the pad, in m. Negative if it lacks room, infinite with nothing near, and NaN on a fault."""

    @classmethod
    def of(cls, command: Command, reason: Reason, margin: float = math.nan) -> "Decision":
        return cls(*as_twist(command), reason, margin)

    @property
    def command(self) -> Command:
        return as_command(self.linear, self.angular)


class Finding(NamedTuple):
    """Something wrong with a robot's sensors or wiring, for the diagnostics and `doctor`."""

    fault: str
    """A short, stable name."""
    detail: str
    fix: str

    @property
    def key(self) -> tuple[str, str]:
        """The same for as long as the finding lasts, though its figures change."""
        return self.fault, re.sub(r" [\d.]+ ", " ", self.detail)
