"""Where TF puts the sensors. Without `tf2_msgs` (the pip wheels), the profile's mounts stand."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from crl_shield.decision import Finding
from crl_shield.nodes import common
from crl_shield.robot.frames import FrameTree
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import AnyMount
from crl_shield.support.errors import InputError

WAIT, WAIT_FOR_PUBLISHER = 1.5, 10.0
"""For so long after the start, a reading that TF does not place is held back: in any case, and
while a publisher of static transforms has not been heard, in wall-clock s."""
LISTEN_FOR = 10.0
"""Some drivers send a fixed mount on `tf`. That topic is busy, so it is followed this long, s."""
STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def settling_time() -> float:
    """For how long a new shield holds back readings if nobody publishes TF, in wall-clock s."""
    return WAIT if find_spec("tf2_msgs") else 0.0


def tf_topics(node: Node) -> list[str]:
    """A robot in a namespace usually has its own TF there, and that comes first."""
    return [*dict.fromkeys(node.resolve_topic_name(f"{root}tf") for root in ("", "/"))]


class TfMounts:
    """`placed` gets an index into `profile.sensors`, a mount and a frame, whenever they change."""

    def __init__(
        self, node: Node, profile: Profile, placed: Callable[[int, AnyMount, str], None]
    ) -> None:
        self._node, self._placed, self._started = node, placed, time.monotonic()
        self._profile = profile
        self._known: dict[int, tuple[str, str, AnyMount | None]] = {}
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

        tree, static = FrameTree(self._profile.urdf), f"{topic}_static"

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

    def ready(self, index: int, frame: str) -> bool:
        """Call it for each reading. False if it cannot be placed, or not yet."""
        if not self._trees:
            return True
        elapsed = time.monotonic() - self._started
        while self._dynamic and elapsed > LISTEN_FOR:
            self._node.destroy_subscription(self._dynamic.pop())
        known = self._known.get(index, ("", "", None))
        if frame and known[:2] != (frame, self.base_frame):
            known = self._known[index] = frame, self.base_frame, self._find(index, frame, known[2])
        if index in self._errors:
            return False
        expected = elapsed < WAIT_FOR_PUBLISHER and any(
            map(self._node.count_publishers, self._unheard)
        )
        return known[2] is not None or not (elapsed < WAIT or expected)

    def _find(self, index: int, frame: str, before: AnyMount | None) -> AnyMount | None:
        self._errors.pop(index, None)
        sensor = self._profile.sensors[index]
        try:
            mounts = (tree.mount(sensor, frame, self.base_frame) for tree in self._trees)
            mount = next(filter(None, mounts), None)
        except InputError as error:
            self._errors[index] = str(error)
            return None
        if mount and not (before and mount.close_to(before)):
            self._placed(index, mount, frame)
            return mount
        return before

    def findings(self) -> list[Finding]:
        fix = "correct the transform; a sensor must be on the robot, and a planar lidar level"
        return [
            Finding("bad_mount", f"{error}: its readings are not used", fix)
            for error in self._errors.values()
        ]
