"""What tells the shield node about the robot: odometry, scans, TF and the footprint."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from geometry_msgs.msg import PolygonStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import LaserScan

from crl_shield.nodes.common import LATCHED, LISTEN, LISTEN_TO_ALL
from crl_shield.nodes.map_frame import MapFrame
from crl_shield.nodes.mounts import TfMounts
from crl_shield.nodes.wiring import Link, type_name
from crl_shield.robot import readers

if TYPE_CHECKING:
    from crl_shield.shield.core import Shield


class SensorTopics:
    """Args:
    call: calls a method of the shield by its name, now, with the other arguments.
    listen: subscribes to (type, topic, callback, QoS), and returns the topic's full name.
    wake_learner: called when odometry has left the shield something to learn.
    """

    def __init__(
        self,
        node: Node,
        shield: "Shield",
        call: Callable[..., Any],
        listen: Callable[[Any, str, Callable[[Any], None], Any], str],
        wake_learner: Callable[[], None],
    ) -> None:
        self._shield, self._call, self._wake_learner = shield, call, wake_learner
        self.mounts = TfMounts(node, partial(call, "mount"))
        self._map = MapFrame(node, listen, partial(call, "localise"))
        self.odom_frame = "odom"
        self._early_footprint: PolygonStamped | None = None

        profile = shield.profile
        topic = listen(Odometry, profile.topics.odom, self._on_odometry, LISTEN)
        self.links = [Link("odom", topic, type_name(Odometry), profile.odometry.rate)]
        for index, lidar in enumerate(profile.lidar):
            topic = listen(LaserScan, lidar.topic, partial(self._on_scan, index), LISTEN)
            self.links.append(Link("scan", topic, type_name(LaserScan), lidar.rate))
        for qos in (LISTEN_TO_ALL, LATCHED):  # the second hears what was sent before we started
            listen(PolygonStamped, profile.topics.footprint, self._on_footprint, qos)

    def _on_odometry(self, message: Odometry) -> None:
        self._call("odometry", readers.read_odometry(message))
        self.odom_frame, self.mounts.base_frame = message.header.frame_id, message.child_frame_id
        self._map.odom_frame = self.odom_frame
        if not self._map.following and (
            (latches := self._shield.latches).marks or latches.unplaced
        ):
            self._map.follow()
        if self._early_footprint:
            self._on_footprint(self._early_footprint)
        if self._shield.lessons:
            self._wake_learner()

    def _on_scan(self, lidar: int, message: LaserScan) -> None:
        if self.mounts.ready(lidar, message.header.frame_id):
            self._call("scan", readers.read_scan(message, lidar))

    def _on_footprint(self, message: PolygonStamped) -> None:
        """Odometry names the frames, so one that comes first has to wait for it."""
        self._early_footprint = None if self._shield.status().odometry else message
        if not self._early_footprint:
            frames = self.odom_frame, self.mounts.base_frame
            self._call("footprint", *readers.read_footprint(message, *frames))
