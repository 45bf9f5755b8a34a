"""Compiling every kernel at start-up, and not in the middle of the first drive."""

import math
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from crl_shield.messages import ORIGIN, Cloud, Odometry, Range, Scan
from crl_shield.safety.hazards import COLUMNS
from crl_shield.safety.tubes import Tubes
from crl_shield.sensing import averaging, floor_profile, matching, people, views
from crl_shield.shield.foresight import giving_way

if TYPE_CHECKING:
    from crl_shield.shield.core import Shield


def warm_up(shield: "Shield") -> None:
    """A short drive for what every decision uses. The shield has to be reset afterwards."""
    _rarely_used()
    shield.odometry(0.0, Odometry(0.0, 0.0, 0.0, 0.0, 0.0))
    for lidar in range(len(shield.profile.lidar)):
        shield.scan(0.0, Scan(np.full(100, 8.0), 0.0, math.tau / 100, 0.1, 9.0, lidar=lidar))
    for sensor in range(len(shield.profile.cloud)):
        shield.cloud(0.0, Cloud(np.vstack([np.eye(3), -np.eye(3)]) + 0.5, sensor=sensor))
    for sensor in range(len(shield.profile.range)):
        shield.range(0.0, Range(1.0, 0.4, 0.1, 2.0, sensor=sensor))
    if shield.profile.cloud:
        floor_profile.enclosed(np.zeros((2, 2)), 0.0, 2)
        floor_profile.swept(np.zeros((2, 1, 3)), np.zeros((2, 2)), np.zeros(2), 0.0, 2)
    shield.filter(0.0, 0.01, 0.0)
    shield.scene(0.0)
    situation, view = shield.situation(0.0), (np.ones(100), *ORIGIN)
    giving_way(situation, situation.tables.base.brake, True)
    people.not_seen_by(view, np.empty((0, COLUMNS)))


@cache
def _rarely_used() -> None:
    view, points = (np.ones(100), *ORIGIN), np.ones((1, 2))
    views.straighten(view[0], np.zeros(100, np.int32), 0.0, np.zeros((5, 3)), 100)
    views.runs(view[0] > 0)
    matching.fit(view, matching.walls_of(*view), ORIGIN)
    matching.is_held(view, matching.walls_of(*view), ORIGIN, 0.0)
    averaging.explained(points, 0.0, 0.0, 0.01, *averaging.average(points, 0.0, 0.0, 0.01))
    Tubes.at_rest(1).overruns(np.zeros(1, np.int64), np.zeros((2, 3)), 1.0)
