"""Trips in the simulator: the navigator, a controller and the shield in one process."""

import cmath
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crl_shield.messages import Linear, Odometry, Scan
from crl_shield.navigation.navigator import Navigator, State
from crl_shield.navigation.steering import REACHED, Steering
from crl_shield.sim.loop import Filter, drive
from crl_shield.sim.simulator import Simulator

MAX_SECONDS = 3600.0


class Trip(NamedTuple):
    state: State
    why: str
    costs: np.ndarray
    """In the order of `Budgets.names`."""
    distance: float
    damage: int


def trips(
    sim: Simulator,
    navigator: Navigator,
    steer: Steering,
    shield: Filter | None,
    goals: Iterator[complex],
) -> Iterator[Trip]:
    """Drive to each goal in turn. The navigator is told the true position."""

    def driver(now: float, odometry: Odometry, _: Scan) -> tuple[Linear, float]:
        position = complex(sim.truth.x, sim.truth.y)
        subgoal = navigator.update(now, position, odometry)
        if subgoal is None or abs(subgoal - position) < REACHED:
            return 0.0, 0.0
        return steer((subgoal - position) * cmath.rect(1, -sim.truth.yaw), odometry, sim.scans)

    strafes = bool(sim.profile.limits.lateral)
    for goal in goals:
        distance, damage = sim.distance, sim.damage
        navigator.go(complex(sim.truth.x, sim.truth.y), goal)
        for decision in drive(sim, driver, shield, MAX_SECONDS):
            if (
                not navigator.route
                and math.hypot(sim.truth.linear, strafes * sim.truth.lateral) < 0.05
            ):
                if navigator.state is State.BLOCKED and decision.reason.is_fault:
                    navigator.why += f": the shield stops it for {decision.reason.value}"
                break
        else:
            navigator.end(State.BLOCKED, f"not there after {MAX_SECONDS:g} s")
        moved = sim.distance - distance, sim.damage - damage
        yield Trip(navigator.state, navigator.why, navigator.spent, *moved)
