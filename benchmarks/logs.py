"""Bags of simulated drives, written without ROS. The tests use this too."""

import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from rosbags.typesys import Stores, get_typestore

from crl_shield import Decision, Reason
from crl_shield.bags.writer import RELIABLE, BagWriter

STORE = get_typestore(Stores.ROS2_JAZZY)
EPOCH = 1_800_000_000


def make(kind: str, *values):
    return STORE.types[kind.replace("/", "/msg/")](*values)


def header(now: float, frame: str = ""):
    stamp = make("builtin_interfaces/Time", *divmod(round(now * 1e9) + EPOCH * 10**9, 10**9))
    return make("std_msgs/Header", stamp, frame)


def twist(v: float, w: float, lateral: float = 0.0):
    linear, angular = (
        make("geometry_msgs/Vector3", *each) for each in ((v, lateral, 0), (0, 0, w))
    )
    return make("geometry_msgs/Twist", linear, angular)


def turned(yaw: float):
    return make("geometry_msgs/Quaternion", 0, 0, np.sin(yaw / 2), np.cos(yaw / 2))


class Log:
    """Takes the place of a shield in the simulator's loop, and keeps what a recorder would."""

    def __init__(self, shield=None, frame: str = "laser") -> None:
        self.records, self.decisions, self._shield, self._frame = [], [], shield, frame

    def add(self, now: float, topic: str, message) -> None:
        data = bytes(STORE.serialize_cdr(message, message.__msgtype__))
        self.records.append((round(now * 1e9) + EPOCH * 10**9, topic, message.__msgtype__, data))

    def odometry(self, now, odometry) -> None:
        x, y, yaw, v, w, lateral, _ = odometry
        pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", x, y, 0), turned(yaw))
        pose = make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        velocity = make("geometry_msgs/TwistWithCovariance", twist(v, w, lateral), np.zeros(36))
        self.add(
            now,
            "/odom",
            make("nav_msgs/Odometry", header(now, "odom"), "base_link", pose, velocity),
        )
        if self._shield:
            self._shield.odometry(now, odometry)

    def scan(self, now, scan) -> None:
        ranges, first, step, *limits = scan[:5]
        angles = first, first + step * (len(ranges) - 1), step, 0, 0
        values = header(now, self._frame), *angles, *limits, ranges.astype("f"), np.zeros(0, "f")
        self.add(now, "/scan", make("sensor_msgs/LaserScan", *values))
        if self._shield:
            self._shield.scan(now, scan)

    def damage(self, now) -> None:
        self.add(now, "/damage", make("std_msgs/Bool", True))

    def filter(self, now, v, w) -> Decision:
        decision = Decision(v, w, Reason.SAFE)
        if self._shield:
            self.add(
                now, "/cmd_vel_in", make("geometry_msgs/TwistStamped", header(now), twist(v, w))
            )
            decision = self._shield.filter(now, v, w)
        self.add(
            now, "/cmd_vel", make("geometry_msgs/TwistStamped", header(now), twist(*decision[:2]))
        )
        self.decisions.append(decision)
        return decision


def write(folder: Path, records: Iterable[tuple[int, str, str, bytes]], chunk: float = 0.4) -> Path:
    writer, flushed = BagWriter(folder), 0
    for time, topic, kind, data in records:
        if topic not in writer.counts:
            writer.add_topic(topic, kind, STORE.generate_msgdef(kind, ros_version=2)[0], [RELIABLE])
        writer.write(topic, time, data)
        if time > flushed + chunk * 1e9:
            flushed = time
            writer._writer.flush()  # as the recorder does, but without waiting for the disk
    writer.close()
    return folder


def repeated(records: list, seconds: int, times: int):
    """The same drive again and again, with its stamps moved on."""
    for shift in range(0, seconds * times, seconds):
        for time, topic, kind, data in records:
            if not kind.endswith("Bool"):
                data = data[:4] + struct.pack("<i", time // 10**9 + shift) + data[8:]
            yield time + shift * 10**9, topic, kind, data
