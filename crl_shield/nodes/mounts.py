"""Where TF puts the lidars. Without `tf2_msgs` (the pip wheels), the profile's mounts stand."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from crl_shield.decision import Finding
from crl_shield.nodes import common
from crl_shield.robot.frames import FrameTree
from crl_shield.robot.sensors import Mount
from crl_shield.support.errors import InputError

WAIT, WAIT_FOR_PUBLISHER = 1.5, 10.0
"""For so long after the start, a scan that TF does not place is held back: in any case, and while a
publisher of static transforms has not been heard, in wall-clock s."""
LISTEN_FOR = 10.0
"""Some drivers send a fixed mount on `tf`. That topic is busy, so it is followed this long, s."""
STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def settling_time() -> float:
    """For how long a new shield holds back scans if nobody publishes TF, in wall-clock s."""
    return WAIT if find_spec("tf2_msgs") else 0.0


def tf_topics(node: Node) -> list[str]:
    """A robot in a namespace usually has its own TF there, and that comes first."""
    return [*dict.fromkeys(node.resolve_topic_name(f"{root}tf") for root in ("", "/"))]


class TfMounts:
    """`placed` gets a lidar's index, its mount and its frame, whenever one of them changes."""

    def __init__(self, node: Node, placed: Callable[[int, Mount, str], None]) -> None:
        self._node, self._placed, self._started = node, placed, time.monotonic()
        self._known: dict[int, tuple[str, str, Mount | None]] = {}
        self._errors: dict[int, str] = {}
        self._trees: list[FrameTree] = []
        self._static: list[Any] = []
        self._dynamic: list[Any] = []
        self._unheard: set[str] = set()
        self.base_frame = ""
        if find_spec("tf2_msgs"):
            for name in tf_topics(node):
                self._follow(name)

    def _follow(self, topic: str) -> None:
        from tf2_msgs.msg import TFMessage

        tree, static = FrameTree(), f"{topic}_static"

        def on_static(message: Any) -> None:
            self._unheard.discard(static)
            on_transforms(message)

        def on_transforms(message: Any) -> None:
            tree.add(message.transforms)
            self._known = {i: ("", *known[1:]) for i, known in self._known.items()}

        self._trees.append(tree)
        self._unheard.add(static)
        listen = common.subscription
        self._static.append(listen(self._node, TFMessage, static, on_static, STATIC))
        self._dynamic.append(
            listen(self._node, TFMessage, topic, on_transforms, common.LISTEN_TO_ALL)
        )

    def __enter__(self) -> "TfMounts":
        return self

    def __exit__(self, *_: object) -> None:
        for subscription in self._static + self._dynamic:
            self._node.destroy_subscription(subscription)

    def ready(self, lidar: int, frame: str) -> bool:
        """Call it for each scan. False if the scan cannot be placed, or not yet."""
        if not self._trees:
            return True
        elapsed = time.monotonic() - self._started
        while self._dynamic and elapsed > LISTEN_FOR:
            self._node.destroy_subscription(self._dynamic.pop())
        known = self._known.get(lidar, ("", "", None))
        if frame and known[:2] != (frame, self.base_frame):
            known = self._known[lidar] = frame, self.base_frame, self._find(lidar, frame, known[2])
        if lidar in self._errors:
            return False
        expected = elapsed < WAIT_FOR_PUBLISHER and any(
            map(self._node.count_publishers, self._unheard)
        )
        return known[2] is not None or not (elapsed < WAIT or expected)

    def _find(self, lidar: int, frame: str, before: Mount | None) -> Mount | None:
        self._errors.pop(lidar, None)
        try:
            mount = next(filter(None, (t.mount(frame, self.base_frame) for t in self._trees)), None)
        except InputError as error:
            self._errors[lidar] = str(error)
            return None
        if mount and not (before and mount.close_to(before)):
            self._placed(lidar, mount, frame)
            return mount
        return before

    def findings(self) -> list[Finding]:
        fix = "correct the transform; a planar lidar must be level, and on the robot"
        return [
            Finding("bad_mount", f"{error}: its scans are not used", fix)
            for error in self._errors.values()
        ]
