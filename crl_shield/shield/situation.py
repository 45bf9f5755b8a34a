"""All that one decision rests on, and the check as the shield calls it."""

import math
from typing import NamedTuple

import numpy as np

from crl_shield.bases.grid import TURN_OVERSHOOT, Span, rim_speed_of
from crl_shield.messages import Command
from crl_shield.safety import check
from crl_shield.safety.hazards import CREEP
from crl_shield.sensing.people import GENTLE
from crl_shield.shield.tables import Tables


class Situation(NamedTuple):
    tables: Tables
    margin: float
    hazards: np.ndarray
    """In the base frame. Those that stand still come first."""
    span: Span
    """The motion that the robot is committed to, whatever is sent now."""
    slack: check.Slack
    velocity: tuple[float, float, float]
    """(v, ω, u) as odometry last reported it."""
    blind_time: float
    """For how long the robot usually goes without fresh odometry, s."""

    def room(self, command: Command) -> tuple[float, int]:
        """`check.room` for every stop that this command could lead to. Positive is safe."""
        tables, span = self.tables, self.span.including(*command)
        speed = rim_speed_of(command, tables.radius)
        if tables.base.ramps_apart:  # two commands that are slow enough may add up to one too fast
            before, after = (
                each.speed(TURN_OVERSHOOT * tables.radius) for each in (self.span, span)
            )
            crossed = (limit for limit in (CREEP, GENTLE) if before < limit <= after)
            speed = max(speed, 1.01 * max(crossed, default=0.0))
        rows = tables.grid.rows(span)
        return check.room(
            *tables.sweeps, rows, speed, self.slack, self.hazards, self.margin, math.inf
        )
