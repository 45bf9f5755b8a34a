"""What the nodes share: parameters, QoS, message conversion and the main loop."""

import array
import gc
import math
import signal
import sys
from collections.abc import Callable
from dataclasses import fields
from difflib import get_close_matches
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point32, PolygonStamped, PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry as OdometryMessage
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.exceptions import InvalidNamespaceException, InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import LaserScan, PointCloud2, PointField
from sensor_msgs.msg import Range as RangeMessage

from crl_shield.messages import Cloud, Linear, Odometry, Pose, Range, Scan, as_command
from crl_shield.robot.drive import Steering
from crl_shield.robot.point_clouds import cloud_fields
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import Sensor
from crl_shield.support.errors import InputError, ShieldError
from crl_shield.support.settings import parse

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks

T = TypeVar("T")

# A best-effort subscriber hears every kind of publisher; a reliable publisher suits every listener.
LISTEN = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
LISTEN_TO_ALL = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
SEND = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
CLOUDS = QoSProfile(depth=5)
"""With a depth of 1, the next cloud pushes out one whose lost parts are still being sent again."""
SENSOR_TYPES = {"lidar": LaserScan, "cloud": PointCloud2, "range": RangeMessage}
"""By a sensor's section of the profile."""
NODE_OPTIONS: dict[str, Any] = {"automatically_declare_parameters_from_overrides": True}
"""For a node that calls `declare`, which must see every parameter that was given."""


def publisher(node: Node, kind: Any, topic: str, qos: Any) -> Any:
    """Without rclpy's QoS warnings, each of which costs the executor time on every message."""
    quiet = PublisherEventCallbacks(use_default_callbacks=False)
    return node.create_publisher(kind, topic, qos, event_callbacks=quiet)


def subscription(
    node: Node, kind: Any, topic: str, callback: Any, qos: Any, raw: bool = False
) -> Any:
    quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
    return node.create_subscription(kind, topic, callback, qos, event_callbacks=quiet, raw=raw)


def has_found_us(endpoint: Any) -> bool:
    """Discovery can be one-sided for seconds. A node sends its name only to those it has found."""
    return bool(endpoint.node_name != "_NODE_NAME_UNKNOWN_")


def declare(node: Node, cls: type[T]) -> T:
    """Declare the fields of `cls` as read-only parameters, and check what they were set to."""
    declared = fields(cls)  # type: ignore[arg-type]
    known = [spec.name for spec in declared]
    # rclpy takes a parameter that nothing reads without a word. A misspelt one is refused here.
    given = node.get_parameters_by_prefix("")
    values = {name: None for name in given if get_close_matches(name, known, 1, 0.75)}
    for spec in declared:
        if spec.name in given:
            node.undeclare_parameter(spec.name)
        # Dynamic typing leaves the checking to `parse`, which takes 2 for 2.0 and names the key.
        descriptor = ParameterDescriptor(
            description=spec.metadata["meaning"], read_only=True, dynamic_typing=True
        )
        values[spec.name] = node.declare_parameter(spec.name, spec.default, descriptor).value
    return parse(cls, values)


def twist_type(stamped: bool) -> Any:
    return TwistStamped if stamped else Twist


def command_type(stamped: bool, ackermann: bool, profile: Profile | None = None) -> Any:
    if not ackermann:
        return twist_type(stamped)
    if profile and not profile.drive.steering:
        raise InputError(f"Ackermann commands are for a car, and {profile.name} is not one")
    try:
        return import_module("ackermann_msgs.msg").AckermannDriveStamped
    except ImportError as error:
        raise InputError("Ackermann commands need the ROS package ackermann_msgs") from error


def set_stamp(stamp: Time, time: float) -> None:
    stamp.sec, stamp.nanosec = int(time), min(round(time % 1 * 1e9), 999_999_999)


def write_command(
    message: Any, now: float, linear: Linear, angular: float, steering: Steering | None = None
) -> Any:
    """Into either kind of twist, or into an `AckermannDriveStamped` for a car with this `steering`.

    There a stop keeps the steering angle of the command before, so use the same message again.
    """
    if hasattr(message, "header"):
        set_stamp(message.header.stamp, now)
    v, w, u, aloft, *_ = *as_command(linear, angular), 0.0, 0.0
    if drive := getattr(message, "drive", None):
        drive.speed = v
        if steering and (v or steering.centres):
            drive.steering_angle = steering.angle_for(w / v) if v else 0.0
        return message
    twist = getattr(message, "twist", message)
    twist.linear.x, twist.linear.y, twist.linear.z, twist.angular.z = v, u, aloft, w
    return message


def read_point(message: PoseStamped) -> tuple[complex, str]:
    """x + iy, and its frame."""
    return complex(message.pose.position.x, message.pose.position.y), message.header.frame_id


def write_point(point: complex, frame: str, now: float) -> PoseStamped:
    message = PoseStamped()
    message.header.frame_id = frame
    set_stamp(message.header.stamp, now)
    write_pose(message.pose, (float(point.real), float(point.imag), 0.0))
    return message


def write_pose(message: Any, pose: Pose) -> None:
    message.position.x, message.position.y, yaw = pose
    message.orientation.z, message.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)


def write_odometry(odometry: Odometry, message: OdometryMessage) -> OdometryMessage:
    set_stamp(message.header.stamp, odometry.stamp)
    write_pose(message.pose.pose, odometry[:3])
    twist = message.twist.twist
    twist.linear.x, twist.angular.z, twist.linear.y = odometry[3:6]
    return message


def write_footprint(corners: Any, placed_at: float | None = None) -> PolygonStamped:
    """From the arguments of `Shield.footprint`, in the frame `base_link` or `odom`."""
    message = PolygonStamped()
    message.header.frame_id = "base_link" if placed_at is None else "odom"
    set_stamp(message.header.stamp, placed_at or 0.0)
    message.polygon.points = [Point32(x=float(x), y=float(y)) for x, y in corners]
    return message


def write_scan(scan: Scan) -> LaserScan:
    message = LaserScan(
        angle_min=scan.angle_min,
        angle_max=scan.angle_min + scan.angle_increment * (len(scan.ranges) - 1),
        angle_increment=scan.angle_increment,
        time_increment=scan.time_increment,
        range_min=scan.range_min,
        range_max=scan.range_max,
        ranges=array.array("f", scan.ranges.astype(np.float32).tobytes()),
    )
    message.header.frame_id = scan.frame
    set_stamp(message.header.stamp, scan.stamp)
    return message


def write_cloud(cloud: Cloud) -> PointCloud2:
    values = cloud_fields(cloud, PointField)
    message = PointCloud2(**values | {"data": array.array("B", values["data"].tobytes())})
    message.header.frame_id = cloud.frame
    set_stamp(message.header.stamp, cloud.stamp)
    return message


def write_range(reading: Range) -> RangeMessage:
    message = RangeMessage(
        range=float(reading.range),
        field_of_view=float(reading.field_of_view),
        min_range=float(reading.min_range),
        max_range=float(reading.max_range),
    )
    message.header.frame_id = reading.frame
    set_stamp(message.header.stamp, reading.stamp)
    return message


def write_reading(reading: Scan | Cloud | Range) -> Any:
    if isinstance(reading, Scan):
        return write_scan(reading)
    return write_cloud(reading) if isinstance(reading, Cloud) else write_range(reading)


def sensor_publisher(node: Node, sensor: Sensor) -> Any:
    """For playing readings to a shield."""
    qos = CLOUDS if sensor.section == "cloud" else LISTEN_TO_ALL
    return publisher(node, SENSOR_TYPES[sensor.section], sensor.topic, qos)


def spin(
    make_node: Callable[[], Any],
    finish: Callable[[Any], None] = lambda _: None,
    done: Callable[[Any], bool] = lambda _: False,
    arguments: list[str] | None = None,
) -> Any:
    """Until `done` or a signal to end. ROS stays up meanwhile, so that `finish` can send a stop."""
    stopping: list[int] = []
    nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *(() if nohup else (signal.SIGHUP,))):
        signal.signal(number, lambda number, _: stopping.append(number))
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    node = None
    try:
        node = make_node()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        gc.freeze()  # or a full collection would walk all of numba between two commands
        while not (stopping or done(node)):
            executor.spin_once()  # every node has a wall-clock timer, so this returns
        return node
    except (InvalidNamespaceException, InvalidTopicNameException) as error:
        raise InputError(str(error)) from error
    finally:
        if node:
            finish(node)
            node.destroy_node()
        rclpy.shutdown()


def run(*how: Any) -> int:
    """`spin` as an executable's main function."""
    try:
        spin(*how)
    except (ShieldError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0
