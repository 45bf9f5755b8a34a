"""Sensor readings as plain values, in the units and frames of their ROS messages."""

import math
from typing import Any, NamedTuple

import numpy as np

Pose = tuple[float, float, float]
"""x and y in metres, yaw in radians."""
ORIGIN: Pose = (0.0, 0.0, 0.0)
Command = tuple[float, ...]
"""Speed v in m/s and turn rate ω in rad/s; then, for a holonomic base, the speed u to the left."""
Linear = Any
"""A speed v in m/s or, for a holonomic base, the pair (vx, vy)."""


def as_command(linear: Linear, angular: float) -> Command:
    if isinstance(linear, float) or not np.ndim(linear):
        return float(linear), float(angular)
    return float(linear[0]), float(angular), *map(float, linear[1:])


def as_twist(command: Command) -> tuple[Linear, float]:
    """The inverse of `as_command`: `linear` and `angular`."""
    return (command[0], *command[2:]) if command[2:] else command[0], command[1]


def scaled(command: Command, share: float) -> Command:
    """The same path at another speed."""
    return tuple(share * value for value in command)


MAX_POINTS = 4_000_000
"""Of a cloud."""


class Odometry(NamedTuple):
    """Pose in the odometry frame; velocity in the base frame (x ahead, y to the left)."""

    x: float
    y: float
    yaw: float
    linear: float
    angular: float
    lateral: float = 0.0
    stamp: float = 0.0
    """When it was measured, in seconds; 0 if unknown."""

    def moved(self, seconds: float) -> Pose:
        """The pose after `seconds` more at this velocity."""
        x, y, yaw, linear, angular, lateral, _ = self
        middle = yaw + 0.5 * angular * seconds
        cos, sin = math.cos(middle) * seconds, math.sin(middle) * seconds
        return (
            x + cos * linear - sin * lateral,
            y + sin * linear + cos * lateral,
            yaw + angular * seconds,
        )


class Scan(NamedTuple):
    """Beam i points along `angle_min + i * angle_increment` in the lidar's frame."""

    ranges: np.ndarray
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float
    stamp: float = 0.0
    lidar: int = 0
    """Which of the profile's lidars took it."""
    frame: str = ""
    """Its frame's name, to be checked against the profile; empty if unknown."""
    time_increment: float = 0.0
    """Seconds from one beam to the next. `stamp` is the first beam's."""

    def points(self, placement: tuple[float, float, float, float]) -> np.ndarray:
        """The returns as x + iy in the base frame, for a `Lidar.placement`."""
        x, y, yaw, sense = placement
        beams = np.flatnonzero((self.ranges > self.range_min) & (self.ranges < self.range_max))
        angles = yaw + sense * (self.angle_min + beams * self.angle_increment)
        points = complex(x, y) + self.ranges[beams] * np.exp(1j * angles)
        return np.asarray(points[np.isfinite(points)])


class Cloud(NamedTuple):
    """From a 3-D lidar or a depth camera."""

    points: np.ndarray
    """(n, 3) or (rows, columns, 3): x, y and z in the sensor's frame, m. Any strides will do.
    A point that is not finite, or is at the origin, is no return."""
    stamp: float = 0.0
    sensor: int = 0
    """Which of the profile's `cloud` sensors took it."""
    frame: str = ""
    times: np.ndarray | None = None
    """Per point, the seconds from `stamp` until it was taken; None if all were taken at once."""


class Rays(NamedTuple):
    """A cloud cut down to what the shield needs: the nearest return in each small solid angle.

    Of n even bearings, anticlockwise from the robot's heading, number k has the returns from
    `starts[k]` to `starts[k + 1]`, the lowest ray first. A cloud that cannot be used has no starts.
    """

    starts: np.ndarray
    ranges: np.ndarray
    """From the sensor, as seen from above, m."""
    heights: np.ndarray
    """Above the plane that the wheels stand on, m."""
    stamp: float = 0.0
    sensor: int = 0
    frame: str = ""
    size: int = 0
    checksum: float = 0.0
    """Of the cloud's points."""
    duration: float = 0.0
    turned: float = 0.0
    """From its first point to its last: the seconds, and the turn allowed for in rad."""


class Range(NamedTuple):
    """The distance to the nearest thing in a cone: −inf if it is too close, +inf for nothing."""

    range: float
    field_of_view: float
    min_range: float
    max_range: float
    stamp: float = 0.0
    sensor: int = 0
    """Which of the profile's `range` sensors took it."""
    frame: str = ""


class Damage(NamedTuple):
    """The robot has begun to fall, or to touch a thing, or a person against the rule."""

    stamp: float


Reading = Scan | Cloud | Rays | Range


def compose(frame: Pose, pose: Pose) -> Pose:
    """`pose`, given in `frame`, in the frame's parent."""
    cos, sin = math.cos(frame[2]), math.sin(frame[2])
    x, y, yaw = pose
    return frame[0] + cos * x - sin * y, frame[1] + sin * x + cos * y, frame[2] + yaw


def relative(frame: Pose, pose: Pose) -> Pose:
    """The inverse of `compose`: `pose` as seen from `frame`."""
    cos, sin = math.cos(frame[2]), math.sin(frame[2])
    x, y = pose[0] - frame[0], pose[1] - frame[1]
    return cos * x + sin * y, cos * y - sin * x, math.remainder(pose[2] - frame[2], math.tau)


def place(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each of (n, 2) points at each of (m, 3) poses: (m·n, 2)."""
    turned = np.exp(1j * poses[:, 2:]) * (points[:, 0] + 1j * points[:, 1])
    return (turned + poses[:, :1] + 1j * poses[:, 1:2]).view(float).reshape(-1, 2)


def seen_from(frame: Pose, points: np.ndarray) -> np.ndarray:
    """(n, 2) points as seen from `frame`."""
    return place(np.array([relative(frame, ORIGIN)]), points)
