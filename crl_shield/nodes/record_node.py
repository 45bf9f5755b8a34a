"""The recorder. It never decodes a message, but for those that may report damage."""

import time
from collections.abc import Container
from dataclasses import astuple
from operator import itemgetter
from typing import Any, NamedTuple

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from crl_shield.bags.writer import BagWriter
from crl_shield.nodes import common, definitions
from crl_shield.nodes.damage import DamageRule, message_class
from crl_shield.nodes.wiring import CLOUD_NODE, full_name
from crl_shield.robot.profile import load_profile
from crl_shield.support.errors import InputError, ShieldError
from crl_shield.support.parameters import RecordParameters
from crl_shield.support.paths import user_path

USUAL = {
    "Bool", "Clock", "DiagnosticArray", "Int32", "LaserScan", "OccupancyGrid", "Odometry", "Path",
    "PolygonStamped", "PoseStamped", "PoseWithCovarianceStamped", "Range", "String", "TFMessage",
    "Twist", "TwistStamped", "AckermannDriveStamped",
}  # fmt: skip
SHARED = {"/clock", "/diagnostics", "/tf", "/tf_static"}
"""Recorded although they lie outside the recorder's namespace."""
COLLECT, DISCOVER, FLUSH = 0.01, 0.05, 0.4
"""Wall-clock seconds."""
CLOUD = "sensor_msgs/msg/PointCloud2"
QUEUE, QUEUE_OF_CLOUDS = 20_000, 30
"""Messages of a topic that can wait for a slow disk."""
Taken = tuple[int, str, bytes, int]
"""When a message was received, its topic, its data, and when it was sent."""


class _Polled(ReentrantCallbackGroup):
    """The executor would take one message per wait. These subscriptions are drained instead."""

    def can_execute(self, entity: Any) -> bool:
        return False


class _Tap(NamedTuple):
    subscription: Any
    policies: tuple[Any, Any]
    damage: DamageRule | None


class RecordNode(Node):
    def __init__(
        self, settings: RecordParameters | None = None, namespace: str | None = None
    ) -> None:
        super().__init__("record_node", namespace=namespace, **common.NODE_OPTIONS)
        self._settings = settings = settings or common.declare(self, RecordParameters)
        profile, resolve = load_profile(settings.robot), self.resolve_topic_name
        self._rules = [DamageRule(source) for source in profile.damage]
        sensors = [each.topic for each in profile.sensors] + [each.topic for each in profile.damage]
        self._own = SHARED | {*map(resolve, (*astuple(profile.topics), *sensors))}
        self._named = {
            self.resolve_topic_name(name) for name in settings.topics.replace(",", " ").split()
        }
        self.writer = BagWriter(
            user_path(settings.bag or time.strftime("crl_shield_%Y_%m_%d-%H_%M_%S"))
        )
        self._taps: dict[str, _Tap] = {}
        self._refused: set[str] = set()
        self._group, self._discovered, self._flushed = _Polled(), 0.0, 0.0
        self.create_timer(COLLECT, self._collect, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self.get_logger().info(f"recording to {self.writer.folder}")

    def _discover(self) -> None:
        space = self.get_namespace().rstrip("/") + "/"
        topics = dict(self.get_topic_names_and_types())
        for topic, (kind, *_) in topics.items():
            damage = next((rule for rule in self._rules if rule.hears(topic, kind)), None)
            usual = kind.split("/")[-1] in USUAL or damage or topic.endswith("/journal")
            usual = usual or (kind == CLOUD and self._is_sensor(topic, topics))
            mine = (topic.startswith(space) or topic in self._own) and (usual or self._settings.all)
            if (mine or topic in self._named) and topic not in self._refused:
                self._tap(topic, kind, damage)

    def _is_sensor(self, cloud: str, topics: Container[str]) -> bool:
        """Clouds are large, so only those count that the profile names or that a shield uses."""
        listeners = self.get_subscriptions_info_by_topic(cloud)
        names = (full_name(each.node_namespace, each.node_name) for each in listeners)
        return cloud in self._own or any(
            name.endswith(CLOUD_NODE) and f"{name.removesuffix(CLOUD_NODE)}/wiring" in topics
            for name in names
        )

    def _tap(self, topic: str, kind: str, damage: DamageRule | None) -> None:
        """Ask for no more than every publisher offers, or some would not be heard."""
        publishers = [
            each for each in self.get_publishers_info_by_topic(topic) if each.topic_type == kind
        ]
        tap, offers = self._taps.get(topic), [each.qos_profile for each in publishers]
        asked = (
            tap.policies if tap else (ReliabilityPolicy.RELIABLE, DurabilityPolicy.TRANSIENT_LOCAL)
        )
        reliability = max([asked[0], *(qos.reliability for qos in offers)])  # the weaker is higher
        durability = max([asked[1], *(qos.durability for qos in offers)])
        if not offers or (tap and (reliability, durability) == asked):
            return
        try:
            message, definition = message_class(kind), definitions.definition(kind)
        except InputError:
            self._refused.add(topic)
            self.get_logger().warning(f"{topic} is not recorded: {kind} is not installed")
            return
        if tap:
            self._write(self._drain(topic))
            self.destroy_subscription(tap.subscription)
        else:
            digest, qos = definitions.type_hash(publishers[0]), [*map(definitions.offer, offers)]
            self.writer.add_topic(topic, kind, definition, qos, digest)
        depth = QUEUE_OF_CLOUDS if kind == CLOUD else QUEUE
        wanted = QoSProfile(depth=depth, reliability=reliability, durability=durability)
        subscription = self.create_subscription(
            message, topic, lambda _: None, wanted, callback_group=self._group, raw=True
        )
        self._taps[topic] = _Tap(subscription, (reliability, durability), damage)

    def _drain(self, topic: str) -> list[Taken]:
        subscription = self._taps[topic].subscription
        taken: list[Taken] = []
        with subscription.handle:
            while len(taken) < QUEUE and (
                found := subscription.handle.take_message(subscription.msg_type, True)
            ):
                data, info = found
                received = info["received_timestamp"] or time.time_ns()
                taken.append((received, topic, data, info["source_timestamp"]))
        return taken

    def _write(self, messages: list[Taken]) -> bool:
        """Whether any of them reports damage."""
        damaged = False
        for received, topic, data, sent in sorted(messages, key=itemgetter(0)):
            self.writer.write(topic, received, data, sent)
            tap = self._taps[topic]
            if tap.damage and not damaged:
                damaged = tap.damage(deserialize_message(data, tap.damage.message_type))
        return damaged

    def _collect(self) -> None:
        try:
            damaged = self._write(
                [message for topic in self._taps for message in self._drain(topic)]
            )
            now = time.monotonic()
            if damaged or now > self._flushed + FLUSH:
                self.writer.flush()
                self._flushed = now
            if now > self._discovered + DISCOVER:
                self._discover()
                self._discovered = time.monotonic()
        except OSError as error:
            raise ShieldError(
                f"{self.writer.folder}: {error.strerror}; what was recorded is kept"
            ) from error

    def finish(self) -> None:
        time.sleep(0.1)  # for what is still on its way
        self._collect()
        self.writer.close()
        for topic in sorted(self._named - self._taps.keys()):
            self.get_logger().warning(f"nothing was published on {topic}")
        for topic, kinds in self.get_topic_names_and_types():
            if CLOUD in kinds and topic not in self._taps and self.count_publishers(topic):
                self.get_logger().info(f"{topic} was left out: it is not among the robot's clouds")


def main() -> int:
    return common.run(RecordNode, RecordNode.finish)


if __name__ == "__main__":
    raise SystemExit(main())
