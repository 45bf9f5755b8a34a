"""Where a localiser puts the odometry frame on the map, by TF. It needs `tf2_msgs`."""

import math
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

from rclpy.node import Node

from crl_shield.messages import Pose
from crl_shield.nodes.common import LISTEN_TO_ALL
from crl_shield.nodes.mounts import tf_topics
from crl_shield.robot import readers

INTERVAL = 0.1
"""Transforms are passed on at most this often, by the node's clock, s."""


class MapFrame:
    """`located` gets the odometry frame's pose in its parent.

    A static transform does not count: it stands in for a localiser, and follows no reset.
    """

    def __init__(
        self,
        node: Node,
        listen: Callable[[Any, str, Callable[[Any], None], Any], str],
        located: Callable[[Pose], None],
    ) -> None:
        self._node, self._listen, self._located = node, listen, located
        self._best, self._passed = math.inf, -math.inf
        self.odom_frame, self.following = "odom", False

    def follow(self) -> None:
        """`tf` is busy, so call this only once there is a mark to keep."""
        self.following = True
        if find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            for rank, topic in enumerate(tf_topics(self._node)):
                self._listen(TFMessage, topic, partial(self._on_transforms, rank), LISTEN_TO_ALL)

    def _on_transforms(self, rank: int, message: Any) -> None:
        for link in message.transforms:
            if (
                link.child_frame_id.lstrip("/") == self.odom_frame.lstrip("/")
                and rank <= self._best
            ):
                self._best, now = rank, self._node.get_clock().now().nanoseconds * 1e-9
                if not 0 <= now - self._passed < INTERVAL:
                    self._passed, shift = now, link.transform.translation
                    pose = SimpleNamespace(position=shift, orientation=link.transform.rotation)
                    self._located(readers.read_pose(pose))
