"""Subscribing to messages of many megabytes, so that they arrive and cost little."""

import ctypes
import math
import struct
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from crl_shield.decision import Finding
from crl_shield.nodes import common
from crl_shield.support.resources import share

LOOK, COUNT_FOR = 1.0, 5.0
"""Wall-clock seconds between looks at the publishers, and over which arrivals are counted."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def in_place(data: bytes) -> Any:
    """A `PointCloud2` in CDR, as an object with its fields. rclpy would copy the points again."""
    order, at = "><"[data[1] & 1], 4

    def number(code: str = "I") -> int:
        nonlocal at
        size = struct.calcsize(code)
        at += -at % size + size
        return int(struct.unpack_from(order + code, data, at - size)[0])

    def sequence() -> memoryview:
        nonlocal at
        length = number()
        at += length
        return memoryview(data)[at - length : at]

    def text() -> str:
        return str(sequence()[:-1], "utf-8", "replace")

    def field() -> Any:
        return SimpleNamespace(name=text(), offset=number(), datatype=number("B"), count=number())

    stamp = SimpleNamespace(sec=number("i"), nanosec=number())
    return SimpleNamespace(
        header=SimpleNamespace(stamp=stamp, frame_id=text()),
        height=number(),
        width=number(),
        fields=[field() for _ in range(number())],
        is_bigendian=number("B"),
        point_step=number(),
        row_step=number(),
        data=sequence(),
    )


class CloudTopic:
    """Reliable if every publisher is, and otherwise best effort, which hears them all.

    Fast DDS drops parts of a message that is larger than its buffers, 512 kB by default. Only a
    reliable subscription asks for them again. `callback` gets the message in CDR: see `in_place`.
    """

    def __init__(self, node: Node, topic: str, callback: Callable[[bytes], None]) -> None:
        # glibc would hand each cloud's memory back to the kernel, which makes taking one in four
        # times as slow.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        self._node, self._callback = node, callback
        self.name: str = node.resolve_topic_name(topic)
        self._topic, self._subscriptions = topic, dict[bool, Any]()
        self._count, self._counted_since, self._rate = 0, time.monotonic(), math.inf
        self._reliable = False
        self._look()
        node.create_timer(LOOK, self._look, clock=Clock(clock_type=ClockType.STEADY_TIME))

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
                lambda data: self._on_cloud(reliable, data),
                QoSProfile(depth=common.CLOUDS.depth, reliability=policy),
                raw=True,
            )

    def _on_cloud(self, reliable: bool, data: bytes) -> None:
        """The other subscription goes only once this one works, so that a change leaves no gap."""
        if reliable == self._reliable and (other := self._subscriptions.pop(not reliable, None)):
            self._node.destroy_subscription(other)
        self._count += 1
        self._callback(data)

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
