"""From `PointCloud2` topics to the shield, without crowding out its other messages.

A DDS participant has one queue for all that it receives. Large clouds can overflow it, and then
commands, scans and emergency stops are lost with them. So clouds get a participant of their own:
a second node, in its own context and thread, which only hands each message over.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from threading import Event, Thread

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from crl_shield.decision import Finding
from crl_shield.messages import Cloud
from crl_shield.nodes.cloud_topic import CloudTopic, in_place
from crl_shield.nodes.wiring import CLOUD_NODE
from crl_shield.robot import readers
from crl_shield.robot.sensors import CloudSensor


class CloudIntake(ExitStack):
    """Args:
    use: gets the newest cloud of each sensor, in the thread that spins `node`.
    guarded: wraps a callback, so that an error in it stops the robot.
    """

    def __init__(
        self,
        node: Node,
        sensors: tuple[CloudSensor, ...],
        use: Callable[[Cloud], None],
        guarded: Callable[[Callable[..., None]], Callable[..., None]],
    ) -> None:
        super().__init__()
        self._sensors, self._use = sensors, use
        self._waiting: dict[int, bytes] = {}
        self._unreadable: dict[int, Finding | None] = {}
        self.topics: list[CloudTopic] = []
        if sensors:
            self._arrived = node.create_guard_condition(guarded(self._use_waiting))
            self.callback(node.destroy_guard_condition, self._arrived)
            self._listen(node)

    def _listen(self, shield: Node) -> None:
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        self.callback(context.shutdown)
        node = Node(
            shield.get_name() + CLOUD_NODE,
            namespace=shield.get_namespace(),
            context=context,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self.callback(node.destroy_node)
        for index, sensor in enumerate(self._sensors):
            topic = shield.resolve_topic_name(sensor.topic)  # with the shield's remappings
            self.topics.append(CloudTopic(node, topic, partial(self._hand_over, index)))
        executor, closing = SingleThreadedExecutor(context=context), Event()
        executor.add_node(node)

        def spin() -> None:
            while not closing.is_set():
                executor.spin_once()  # each topic has a wall-clock timer, so this returns

        thread = Thread(target=spin, name="clouds", daemon=True)
        thread.start()
        for step in executor.shutdown, thread.join, executor.wake, closing.set:  # last first
            self.callback(step)

    def _hand_over(self, index: int, data: bytes) -> None:
        self._waiting[index] = data
        self._arrived.trigger()

    def _use_waiting(self, _: None = None) -> None:
        for index, topic in enumerate(self.topics):
            if data := self._waiting.pop(index, None):
                message = in_place(data)
                cloud, self._unreadable[index] = readers.read_any_cloud(message, index, topic.name)
                self._use(cloud)

    def findings(self) -> list[Finding]:
        pairs = zip(self.topics, self._sensors, strict=True)
        lost = [found for topic, sensor in pairs for found in topic.findings(sensor.rate)]
        return [*filter(None, self._unreadable.values()), *lost]
