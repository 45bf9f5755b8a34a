"""Subscribing to messages of many megabytes, so that they arrive and cost little."""

import ctypes
import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from crl_shield.decision import Finding
from crl_shield.nodes import common
from crl_shield.support.resources import share

LOOK, COUNT_FOR = 0.25, 5.0
"""Wall-clock seconds between looks at the publishers, and over which arrivals are counted."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class CloudTopic:
    """Reliable if every publisher is, and otherwise best effort, which hears them all.

    Fast DDS drops parts of a message that is larger than its buffers, 512 kB by default. Only a
    reliable subscription asks for them again.
    """

    def __init__(
        self, node: Node, topic: str, callback: Callable[[Any], None], raw: bool = False
    ) -> None:
        # glibc would hand each cloud's memory back to the kernel, which makes taking one in four
        # times as slow.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        self._node, self._callback, self._raw = node, callback, raw
        self.name: str = node.resolve_topic_name(topic)
        self._topic, self._subscriptions = topic, dict[bool, Any]()
        self._count, self._counted_since, self._rate = 0, time.monotonic(), math.inf
        self._reliable = False
        self._look()
        self._timer = node.create_timer(
            LOOK, self._look, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    def _look(self) -> None:
        offers = [
            p.qos_profile.reliability for p in self._node.get_publishers_info_by_topic(self.name)
        ]
        now = time.monotonic()
        if offers:
            self._reliable = all(offer == ReliabilityPolicy.RELIABLE for offer in offers)
        if not offers or now > self._counted_since + COUNT_FOR:
            self._rate = self._count / (now - self._counted_since) if offers else math.inf
            self._count, self._counted_since = 0, now
        if (reliable := self._reliable) not in self._subscriptions:
            policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            self._subscriptions[reliable] = common.subscription(
                self._node,
                PointCloud2,
                self._topic,
                lambda message: self._on_cloud(reliable, message),
                QoSProfile(depth=common.CLOUDS.depth, reliability=policy),
                self._raw,
            )

    def _on_cloud(self, reliable: bool, message: Any) -> None:
        """The other subscription goes only once this one works, so that a change leaves no gap."""
        if reliable == self._reliable and (other := self._subscriptions.pop(not reliable, None)):
            self._node.destroy_subscription(other)
        self._count += 1
        self._callback(message)

    def findings(self, rate: float) -> list[Finding]:
        """`rate` is the one to expect, in Hz."""
        if self._reliable or self._rate > rate / 2:
            return []
        detail = f"{self.name} is best effort, and only {self._rate:.1f} clouds a second arrive"
        fix = (
            "have its driver publish reliably, or start the driver with "
            f"FASTRTPS_DEFAULT_PROFILES_FILE={share() / 'config/large_messages.xml'}"
        )
        return [Finding("lost_clouds", detail, fix)]

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        for subscription in self._subscriptions.values():
            self._node.destroy_subscription(subscription)
