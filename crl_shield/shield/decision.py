"""What the shield answers."""

from enum import Enum
from itertools import dropwhile
from typing import NamedTuple


class Reason(str, Enum):
    """Why the output is what it is. docs/shield.md explains each."""

    SAFE = "safe"
    LIMITED = "limited"
    OBSTACLE = "obstacle"
    UNSEEN = "unseen"
    MARKED = "marked"
    UNTRIED = "untried"
    # From here on, the output is always a stop.
    STARTING = "starting"
    NO_ODOMETRY = "no_odometry"
    STALE_ODOMETRY = "stale_odometry"
    NO_SCAN = "no_scan"
    STALE_SCAN = "stale_scan"
    INVALID_SCAN = "invalid_scan"
    WRONG_FRAME = "wrong_frame"
    BLIND_LIDAR = "blind_lidar"
    OVERSPEED = "overspeed"
    INVALID_COMMAND = "invalid_command"
    COMMAND_TIMEOUT = "command_timeout"
    CLOCK_JUMP = "clock_jump"
    CLOCK_PAUSED = "clock_paused"
    DAMAGE = "damage"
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
    linear: float
    """The speed to send, m/s."""
    angular: float
    """The turn rate to send, rad/s."""
    reason: Reason
    margin: float = 0.0
    """Room left between this command's envelope and the nearest obstacle, m; 0 on a fault."""
