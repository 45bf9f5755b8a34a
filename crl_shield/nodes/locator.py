"""Where the robot is: odometry, and the map's frame from a localiser's latest pose."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry as OdometryMessage
from rclpy.node import Node

from crl_shield.messages import Odometry, Pose, compose, relative
from crl_shield.nodes import common
from crl_shield.robot import readers
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import same_frame
from crl_shield.support.errors import InputError

ORIGIN = (0.0, 0.0, 0.0)


class Locator:
    """Points are x + iy. If `topic` is `none`, the odometry's frame is the map's."""

    def __init__(
        self, node: Node, profile: Profile, topic: str, moved: Callable[[], None] = lambda: None
    ) -> None:
        topic = "" if topic == "none" else topic
        self._history: deque[Odometry] = deque(maxlen=math.ceil(3 * profile.odometry.rate))
        self._odom_in_map: Pose | None = None if topic else ORIGIN
        self._fix: Any = None
        self._topic, self._moved = topic, moved
        self.odom_frame, self._base_frame, self.map_frame = "odom", "base_link", "map"
        common.subscription(
            node, OdometryMessage, profile.topics.odom, self._on_odometry, common.LISTEN
        )
        for qos in (common.LISTEN, common.LATCHED) if topic else ():  # AMCL is silent at rest
            common.subscription(node, PoseWithCovarianceStamped, topic, self._on_fix, qos)

    @property
    def odometry(self) -> Odometry | None:
        return self._history[-1] if self._history else None

    @property
    def missing(self) -> str:
        """What is still needed to know the position on the map."""
        if not self._history:
            return "odometry"
        return "" if self._odom_in_map else f"a pose on {self._topic}"

    def _on_odometry(self, message: Any) -> None:
        odometry = readers.read_odometry(message)
        if math.isfinite(sum(odometry)):
            self.odom_frame, self._base_frame = message.header.frame_id, message.child_frame_id
            self._history.append(odometry)
            if self._fix and odometry.stamp >= readers.seconds(self._fix.header.stamp):
                self._take_fix()
            self._moved()

    def _on_fix(self, message: Any) -> None:
        self._fix = message
        if self._history:
            self._take_fix(final=self._history[-1].stamp >= readers.seconds(message.header.stamp))

    def _take_fix(self, final: bool = True) -> None:
        """A fix that is newer than the odometry is taken again once that has caught up."""
        stamp = readers.seconds(self._fix.header.stamp)
        pose = readers.read_pose(self._fix.pose.pose)
        then = min(reversed(self._history), key=lambda odometry: abs(odometry.stamp - stamp))
        if math.isfinite(sum(pose)):
            self.map_frame = self._fix.header.frame_id
            self._odom_in_map = compose(pose, relative(then[:3], ORIGIN))
        self._fix = None if final else self._fix

    def _frame(self, name: str) -> Pose:
        """A frame's pose in the odometry's."""
        if self._history and same_frame(name, self.odom_frame):
            return ORIGIN
        if self._history and same_frame(name, self._base_frame):
            return self._history[-1][:3]
        if self.missing:
            raise InputError(f"waiting for {self.missing}")
        if self._odom_in_map is None or not same_frame(name, self.map_frame):
            known = f"{self.map_frame}, {self.odom_frame} or {self._base_frame}"
            raise InputError(f"the goal's frame is {name!r}, not {known}")
        return relative(self._odom_in_map, ORIGIN)

    def convert(self, point: complex, source: str, target: str) -> complex:
        """Between the frames of the map, the odometry and the base. No name means the map's."""
        if not math.isfinite(abs(point)):
            raise InputError("the goal is not a finite point")
        in_odom = compose(self._frame(source or self.map_frame), (point.real, point.imag, 0))
        return complex(*relative(self._frame(target or self.map_frame), in_odom)[:2])

    @property
    def position(self) -> complex:
        """On the map."""
        return self.convert(complex(*self._history[-1][:2]), self.odom_frame, self.map_frame)
