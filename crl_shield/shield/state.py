"""All that a shield remembers between two calls, apart from its barrier."""

from dataclasses import dataclass, field

import numpy as np

from crl_shield.robot.profile import Profile
from crl_shield.safety.hazards import COLUMNS
from crl_shield.sensing.surroundings import Surroundings
from crl_shield.shield.escape import Escape
from crl_shield.shield.leeway import Leeway
from crl_shield.shield.load import Load
from crl_shield.shield.stops import StopWatch
from crl_shield.shield.supervisor import Supervisor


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
        around = Surroundings.unknown(profile, radius, dead_time)
        watch = StopWatch(profile.shield.hold, dead_time)
        return cls(Supervisor(budget), around, watch, learning, shadow)
