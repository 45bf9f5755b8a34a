"""A drive in the simulator's loop as the bag that a recorder would have made of it."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.bags.storage import absolute, full_type
from crl_shield.bags.types import standard_types
from crl_shield.bags.writer import RELIABLE, BagWriter
from crl_shield.decision import Decision, Reason
from crl_shield.messages import Cloud, Linear, Odometry, Range, Scan, as_command
from crl_shield.robot.point_clouds import cloud_fields
from crl_shield.robot.profile import Profile, load_profile

ORIGIN = "/crl_shield/origin"
"""The topic that says which episode a bag is of, as JSON."""
Entry = tuple[int, str, str, bytes]
"""The time in ns, the topic, its type, and the message in CDR."""


def make(kind: str, *values: Any, **named: Any) -> Any:
    return standard_types("cdr").types[full_type(kind)](*values, **named)


def header(now: float, frame: str = "") -> Any:
    return make(
        "std_msgs/Header", make("builtin_interfaces/Time", *divmod(round(now * 1e9), 10**9)), frame
    )


def turned(yaw: float) -> Any:
    return make("geometry_msgs/Quaternion", 0, 0, np.sin(yaw / 2), np.cos(yaw / 2))


def _twist(v: float, w: float, lateral: float = 0.0) -> Any:
    vectors = (make("geometry_msgs/Vector3", *each) for each in ((v, lateral, 0), (0, 0, w)))
    return make("geometry_msgs/Twist", *vectors)


class Log:
    """Stands in for a shield, or for none, and keeps what passes as `records`."""

    def __init__(self, shield: Any = None, profile: Profile | None = None) -> None:
        self._shield, self._profile = shield, profile or load_profile("jackal")
        self.records: list[Entry] = []

    def add(self, now: float, topic: str, message: Any) -> None:
        data = standard_types("cdr").serialize_cdr(message, message.__msgtype__)
        self.records.append(
            (round(now * 1e9), absolute(topic.lstrip("~")), message.__msgtype__, bytes(data))
        )

    def note(self, now: float, origin: dict[str, Any]) -> None:
        self.add(now, ORIGIN, make("std_msgs/String", json.dumps(origin)))

    def odometry(self, now: float, odometry: Odometry) -> None:
        x, y, yaw, v, w, lateral, stamp = odometry
        pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", x, y, 0), turned(yaw))
        pose = make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        velocity = make("geometry_msgs/TwistWithCovariance", _twist(v, w, lateral), np.zeros(36))
        message = make("nav_msgs/Odometry", header(stamp, "odom"), "base_link", pose, velocity)
        self.add(now, self._profile.topics.odom, message)
        if self._shield:
            self._shield.odometry(now, odometry)

    def scan(self, now: float, scan: Scan) -> None:
        lidar, (ranges, first, step, nearest, farthest) = self._profile.lidar[scan.lidar], scan[:5]
        geometry = (
            first,
            first + step * (len(ranges) - 1),
            step,
            scan.time_increment,
            0,
            nearest,
            farthest,
        )
        values = header(scan.stamp, lidar.frame), *geometry, ranges.astype("f"), np.zeros(0, "f")
        self.add(now, lidar.topic, make("sensor_msgs/LaserScan", *values))
        if self._shield:
            self._shield.scan(now, scan)

    def cloud(self, now: float, cloud: Cloud) -> None:
        sensor = self._profile.cloud[cloud.sensor]
        values = cloud_fields(cloud, partial(make, "sensor_msgs/PointField"))
        message = make("sensor_msgs/PointCloud2", header(cloud.stamp, sensor.frame), **values)
        self.add(now, sensor.topic, message)
        if self._shield:
            self._shield.cloud(now, cloud)

    def range(self, now: float, reading: Range) -> None:
        sensor = self._profile.range[reading.sensor]
        values = 0, reading.field_of_view, reading.min_range, reading.max_range, reading.range, 0
        message = make("sensor_msgs/Range", header(reading.stamp, sensor.frame), *values)
        self.add(now, sensor.topic, message)
        if self._shield:
            self._shield.range(now, reading)

    def footprint(self, now: float, corners: Any, placed_at: float | None = None) -> None:
        points = [make("geometry_msgs/Point32", x, y, 0) for x, y in corners]
        placed = header(now, "base_link") if placed_at is None else header(placed_at, "odom")
        polygon = make(
            "geometry_msgs/PolygonStamped", placed, make("geometry_msgs/Polygon", points)
        )
        self.add(now, self._profile.topics.footprint, polygon)
        if self._shield:
            self._shield.footprint(now, corners, placed_at)

    def damage(self, now: float) -> None:
        self.add(now, "damage", make("std_msgs/Bool", True))
        if self._shield:
            self._shield.damage(now)

    def filter(self, now: float, linear: Linear, angular: float) -> Decision:
        topics, decision = self._profile.topics, Decision(linear, angular, Reason.SAFE)
        if self._shield:
            self._command(now, topics.cmd_vel_in, linear, angular)
            decision = self._shield.filter(now, linear, angular)
        self._command(now, topics.cmd_vel, decision.linear, decision.angular)
        return decision

    def _command(self, now: float, topic: str, linear: Linear, angular: float) -> None:
        self.add(
            now,
            topic,
            make("geometry_msgs/TwistStamped", header(now), _twist(*as_command(linear, angular))),
        )


def write(folder: Path, records: Iterable[Entry], chunk: float = 0.4) -> Path:
    """In chunks of `chunk` seconds."""
    writer, flushed = BagWriter(folder), 0
    for time, topic, kind, data in records:
        if topic not in writer.counts:
            definition = standard_types("cdr").generate_msgdef(kind, ros_version=2)[0]
            writer.add_topic(topic, kind, definition, [RELIABLE])
        writer.write(topic, time, data)
        if time > flushed + chunk * 1e9:
            writer.flush(to_disk=False)
            flushed = time
    writer.close()
    return folder
