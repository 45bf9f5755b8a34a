"""What tells the shield node about the robot: odometry, sensors, TF and the footprint."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from geometry_msgs.msg import PolygonStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import LaserScan, PointCloud2, Range

from crl_shield.decision import Finding
from crl_shield.messages import Cloud
from crl_shield.nodes.cloud_intake import CloudIntake
from crl_shield.nodes.common import LATCHED, LISTEN, LISTEN_TO_ALL
from crl_shield.nodes.map_frame import MapFrame
from crl_shield.nodes.mounts import TfMounts
from crl_shield.nodes.wiring import Link, type_name
from crl_shield.robot import readers

if TYPE_CHECKING:
    from crl_shield.shield.core import Shield


class SensorTopics(ExitStack):
    """Args:
    call: calls a method of the shield by its name, now, with the other arguments.
    listen: subscribes to (type, topic, callback, QoS), and returns the topic's full name.
    guarded: wraps a callback as `listen` does, so that an error in it stops the robot.
    wake_learner: called when odometry has left the shield something to learn.
    """

    def __init__(
        self,
        node: Node,
        shield: "Shield",
        call: Callable[..., Any],
        listen: Callable[[Any, str, Callable[[Any], None], Any], str],
        guarded: Callable[[Callable[..., None]], Callable[..., None]],
        wake_learner: Callable[[], None],
    ) -> None:
        super().__init__()
        self._clock = node.get_clock()
        self._shield, self._call, self._wake_learner = shield, call, wake_learner
        self.mounts = self.enter_context(TfMounts(node, shield.profile, partial(call, "mount")))
        self._map = MapFrame(node, listen, partial(call, "localise"))
        self.odom_frame = "odom"
        self._early_footprint: PolygonStamped | None = None

        profile = shield.profile
        topic = listen(Odometry, profile.topics.odom, self._on_odometry, LISTEN)
        self.links = [Link("odom", topic, type_name(Odometry), profile.odometry.rate)]
        for index, lidar in enumerate(profile.lidar):
            topic = listen(LaserScan, lidar.topic, partial(self._on_scan, index), LISTEN)
            self.links.append(Link("scan", topic, type_name(LaserScan), lidar.rate))
        self._clouds = self.enter_context(CloudIntake(node, profile.cloud, self._on_cloud, guarded))
        for heard, cloud in zip(self._clouds.topics, profile.cloud, strict=True):
            self.links.append(Link("cloud", heard.name, type_name(PointCloud2), cloud.rate))
        for index, beam in enumerate(profile.range):
            topic = listen(Range, beam.topic, partial(self._on_range, index), LISTEN)
            self.links.append(Link("range", topic, type_name(Range), beam.rate))
        for qos in (LISTEN_TO_ALL, LATCHED):  # the second hears what was sent before we started
            listen(PolygonStamped, profile.topics.footprint, self._on_footprint, qos)

    def findings(self) -> list[Finding]:
        return self.mounts.findings() + self._clouds.findings()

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

    def _on_cloud(self, cloud: Cloud) -> None:
        """In two calls, so that the journal gets only the rays."""
        if self.mounts.ready(self._shield.profile.place_of(cloud), cloud.frame):
            self._call("rays", self._shield.reduce(self._clock.now().nanoseconds * 1e-9, cloud))

    def _on_range(self, sensor: int, message: Range) -> None:
        reading = readers.read_range(message, sensor)
        if self.mounts.ready(self._shield.profile.place_of(reading), reading.frame):
            self._call("range", reading)

    def _on_footprint(self, message: PolygonStamped) -> None:
        """Odometry names the frames, so one that comes first has to wait for it."""
        self._early_footprint = None if self._shield.status().odometry else message
        if not self._early_footprint:
            frames = self.odom_frame, self.mounts.base_frame
            self._call("footprint", *readers.read_footprint(message, *frames))
