"""Places where the robot was damaged by something that the lidar does not show."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crl_shield.messages import Command, Pose, compose, place
from crl_shield.robot.profile import Profile
from crl_shield.safety import convex
from crl_shield.safety.hazards import COLUMNS, Kind, still

MAX_DRIFT = 0.3
"""The most that a mark is brought forward to allow for odometry drift, m."""


class Mark(NamedTuple):
    """A line with its middle at (x, y), met when moving along `yaw`."""

    x: float
    y: float
    yaw: float
    half_width: float
    driven: float = 0.0
    """Since it was made, m."""

    def points(self, spacing: float, drift: float) -> np.ndarray:
        nearer = min(3 * drift * math.sqrt(self.driven), MAX_DRIFT)
        half = self.half_width + nearer
        along = np.linspace(-half, half, math.ceil(2 * half / spacing) + 1)
        line = np.stack([np.full_like(along, -nearer), along], axis=1)
        return place(np.array([self[:3]]), line)


def _marks_for(pose: Pose, linear: float, angular: float, body: np.ndarray) -> list[Mark]:
    """Where a robot at `pose` that was following this command has met something."""
    front, left, back, right = body[:: convex.DIRECTIONS // 4].tolist()
    radius = float(body.max())
    if abs(linear) >= radius * abs(angular) / 2:
        # Glass is wide, so the line is twice as wide as the robot.
        lines = [((front, 0, 0) if linear > 0 else (-back, 0, math.pi), 2 * radius)]
    else:
        # The two corners that swing outwards. Marking more would wall the robot in.
        half = radius / 4
        on_left, on_right = (
            (front - half, half - back) if angular > 0 else (half - back, front - half)
        )
        lines = [((on_left, left, math.pi / 2), half), ((on_right, -right, -math.pi / 2), half)]
    return [Mark(*compose(pose, middle), half_width) for middle, half_width in lines]


@dataclass
class Marks:
    """The marks that hold in the steady frame."""

    profile: Profile
    marks: list[Mark] = field(default_factory=list)
    hazards: np.ndarray = field(default_factory=lambda: np.empty((0, COLUMNS)))
    distance: float = 0.0
    """Driven since `marks` were last brought up to date, m."""

    def add(self, pose: Pose, command: Command, body: np.ndarray) -> None:
        self.set(self.marks + _marks_for(pose, *command, body))

    def driven(self, distance: float) -> None:
        self.distance += distance
        if self.distance > 0.5:
            self.set([mark._replace(driven=mark.driven + self.distance) for mark in self.marks])

    def set(self, marks: list[Mark]) -> None:
        self.marks, self.distance = marks, 0.0
        spacing, drift = self.profile.shield.margin / 2, self.profile.odometry.drift
        points = np.vstack([np.empty((0, 2)), *(mark.points(spacing, drift) for mark in marks)])
        self.hazards = still(points, 0.0, Kind.MARKED)
