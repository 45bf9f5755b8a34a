"""ROS messages as plain values. Any object with their fields will do: rclpy's, or a bag's."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from crl_shield.decision import Finding
from crl_shield.messages import Cloud, Linear, Odometry, Pose, Range, Scan
from crl_shield.robot.drive import Steering
from crl_shield.robot.point_clouds import points_of, times_of
from crl_shield.robot.profile import DamageSource
from crl_shield.robot.sensors import same_frame
from crl_shield.support.errors import InputError

ACKERMANN = "ackermann_msgs/msg/AckermannDriveStamped"
COMMANDS = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped", ACKERMANN)


def read_command(message: Any, steering: Steering | None = None) -> tuple[Linear, float]:
    """`linear` and `angular` of either kind of twist, or of an `AckermannDriveStamped` for a car
    with this `steering`. Both are NaN if any other value is not finite.

    `linear` is the speed ahead, if that is all. Otherwise it is (vx, vy) or, if the twist would
    leave the floor, (vx, vy, by how much).
    """
    if drive := getattr(message, "drive", None):
        if not steering:
            raise InputError("an Ackermann command is only for a robot of the kind car")
        if not math.isfinite(drive.speed + drive.steering_angle):
            return math.nan, math.nan
        angle = min(max(drive.steering_angle, -1.5), 1.5)  # or its tangent would change sign
        return drive.speed, drive.speed * steering.curvature_at(angle)
    twist = getattr(message, "twist", message)
    linear, angular = twist.linear, twist.angular
    aloft = math.hypot(linear.z, angular.x, angular.y)
    if not (linear.y or aloft):
        return linear.x, angular.z
    if not math.isfinite(linear.x + linear.y + aloft):
        return math.nan, math.nan
    return (linear.x, linear.y, aloft) if aloft else (linear.x, linear.y), angular.z


def seconds(stamp: Any) -> float:
    return float(stamp.sec + stamp.nanosec * 1e-9)


def read_pose(pose: Any) -> Pose:
    position, q = pose.position, pose.orientation
    yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), q.w * q.w + q.x * q.x - q.y * q.y - q.z * q.z)
    return position.x, position.y, yaw


def read_odometry(message: Any) -> Odometry:
    twist = message.twist.twist
    velocity = twist.linear.x, twist.angular.z, twist.linear.y
    return Odometry(*read_pose(message.pose.pose), *velocity, seconds(message.header.stamp))


def read_scan(message: Any, lidar: int) -> Scan:
    return Scan(
        np.asarray(message.ranges),
        message.angle_min,
        message.angle_increment,
        message.range_min,
        message.range_max,
        seconds(message.header.stamp),
        lidar,
        message.header.frame_id,
        message.time_increment,
    )


def read_cloud(message: Any, sensor: int) -> Cloud:
    """Raises InputError, with the cause, if the message's layout makes no sense."""
    stamp, frame = seconds(message.header.stamp), message.header.frame_id
    return Cloud(points_of(message), stamp, sensor, frame, times_of(message, stamp))


def read_any_cloud(message: Any, sensor: int, topic: str) -> tuple[Cloud, Finding | None]:
    """One that cannot be read becomes a cloud that stops the shield, and a finding."""
    try:
        return read_cloud(message, sensor), None
    except InputError as error:
        cloud = Cloud(np.empty(0), seconds(message.header.stamp), sensor, message.header.frame_id)
        fix = "have its driver send x, y and z as floats in metres, or name another topic"
        return cloud, Finding("unreadable_cloud", f"{topic} cannot be read: {error}", fix)


def read_range(message: Any, sensor: int) -> Range:
    return Range(
        message.range,
        message.field_of_view,
        message.min_range,
        message.max_range,
        seconds(message.header.stamp),
        sensor,
        message.header.frame_id,
    )


def read_footprint(
    message: Any, odom_frame: str, base_frame: str
) -> tuple[np.ndarray, float | None]:
    """A `PolygonStamped` as the arguments of `Shield.footprint`.

    In any other frame than these two, its corners are unknown.
    """
    corners = np.array([(point.x, point.y) for point in message.polygon.points], float)
    frame = message.header.frame_id
    if any(same_frame(frame, base) for base in (base_frame, "base_link", "base_footprint")):
        return corners, None
    known = same_frame(frame, odom_frame)
    return corners if known else corners * math.nan, seconds(message.header.stamp)


def is_damage(message: Any, source: DamageSource) -> bool:
    leaves, values = _leaves(message, source.field.split(".")), source.values
    return any(leaf in values if values else leaf for leaf in leaves)


def _leaves(value: Any, path: Sequence[str]) -> Iterator[Any]:
    if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str):
        for item in value:
            yield from _leaves(item, path)
    elif path:
        yield from _leaves(getattr(value, path[0]), path[1:])
    else:
        yield value
