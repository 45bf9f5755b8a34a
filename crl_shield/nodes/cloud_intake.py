"""From a `PointCloud2` to the shield, without keeping a command waiting."""

from collections.abc import Callable, Iterator
from typing import Any

from rclpy.node import Node

from crl_shield.decision import Finding
from crl_shield.messages import Cloud, Rays
from crl_shield.nodes.cloud_topic import CloudTopic
from crl_shield.robot import readers
from crl_shield.robot.sensors import CloudSensor

AT_ONCE = 1 << 19
"""A larger cloud, in bytes, is taken, reduced and used in three turns of the executor."""


class CloudIntake:
    """The executor serves subscriptions before guard conditions, so commands go between the turns.

    Args:
        index: of the sensor among the profile's clouds.
        placed: whether a cloud in this frame can be placed yet.
        guarded: wraps a callback, so that an error in it stops the robot.
    """

    def __init__(
        self,
        node: Node,
        sensor: CloudSensor,
        index: int,
        placed: Callable[[str], bool],
        reduce: Callable[[Cloud], Rays],
        use: Callable[[Rays], None],
        guarded: Callable[[Callable[..., None]], Callable[..., None]],
    ) -> None:
        self._node, self._sensor, self._index = node, sensor, index
        self._placed, self._reduce, self._use = placed, reduce, use
        self._unreadable: Finding | None = None
        self._steps: Iterator[None] = iter(())
        self._turn = node.create_guard_condition(guarded(self._step))
        self.topic = CloudTopic(node, sensor.topic, guarded(self._on_cloud))

    def _on_cloud(self, message: Any) -> None:
        self._finish()  # or a backlog could keep every cloud from its last turn
        if self._placed(message.header.frame_id):
            self._steps = self._take_in(message)
            if len(message.data) > AT_ONCE:
                self._turn.trigger()
            else:
                self._finish()

    def _take_in(self, message: Any) -> Iterator[None]:
        cloud, self._unreadable = readers.read_any_cloud(message, self._index, self.topic.name)
        rays = self._reduce(cloud)
        yield
        self._use(rays)

    def _step(self, _: None = None) -> None:
        for _ in self._steps:
            self._turn.trigger()
            return

    def _finish(self) -> None:
        for _ in self._steps:
            pass

    def findings(self) -> list[Finding]:
        return [*filter(None, [self._unreadable]), *self.topic.findings(self._sensor.rate)]

    def close(self) -> None:
        self.topic.close()
        self._node.destroy_guard_condition(self._turn)
