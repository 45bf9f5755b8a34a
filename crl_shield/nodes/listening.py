"""Listening to a running robot for `crl-shield init`. It publishes nothing and sets nothing."""

import re
import time
from functools import partial
from typing import Any, NamedTuple

import rclpy
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import LaserScan, PointCloud2, Range
from std_msgs.msg import String

from crl_shield.nodes import common
from crl_shield.nodes.wiring import full_name, type_name
from crl_shield.robot.vendor.parameters import Parameters
from crl_shield.robot.vendor.topics import Heard

KINDS = {type_name(kind): kind for kind in (LaserScan, PointCloud2, Range, Odometry)}
ASKED = re.compile(r"control|drive|smoother|costmap|navigator")
"""In the names of ros2_control's and Nav2's nodes."""
DISCOVERY = 10.0
"""How much longer DDS may take to find the first topic, s."""


class Running(NamedTuple):
    topics: list[Heard]
    description: str
    """Empty if there is no `robot_description`."""
    parameters: Parameters


def listen(namespace: str, seconds: float) -> Running:
    """For `seconds` after the first message."""
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = _Listener(f"/{namespace.strip('/')}/".replace("//", "/"))
        end = time.monotonic() + DISCOVERY + seconds
        while time.monotonic() < min(end, node.first + seconds):
            node.discover()
            pause = time.monotonic() + 0.2
            while time.monotonic() < pause:
                rclpy.spin_once(node, timeout_sec=0.05)
        return Running([*node.heard.values()], node.description, node.found)
    finally:
        rclpy.shutdown()


class _Listener(Node):
    def __init__(self, prefix: str) -> None:
        super().__init__("crl_shield_init")
        self._prefix, self._known = prefix, set[str]()
        self._waiting: list[tuple[str, Any, Any]] = []
        self.heard: dict[str, Heard] = {}
        self.first, self.description, self.found = float("inf"), "", Parameters()

    def discover(self) -> None:
        for topic, types in self.get_topic_names_and_types():
            name = topic.removeprefix(self._prefix)
            if topic in self._known or not topic.startswith(self._prefix):
                continue
            self._known.add(topic)
            if name == "robot_description":
                common.subscription(self, String, topic, self._on_description, common.LATCHED)
            elif kind := KINDS.get(types[0]):
                common.subscription(self, kind, topic, partial(self._on, name), common.LISTEN)
        for name, namespace in self.get_node_names_and_namespaces():
            node = full_name(namespace, name)
            if (
                node.startswith(self._prefix)
                and ASKED.search(name)
                and f"{node}/" not in self._known
            ):
                self._known.add(f"{node}/")
                lister = self.create_client(ListParameters, f"{node}/list_parameters")
                getter = self.create_client(GetParameters, f"{node}/get_parameters")
                self._waiting.append((name, lister, getter))
        for entry in [
            each for each in self._waiting if all(c.service_is_ready() for c in each[1:])
        ]:
            self._waiting.remove(entry)
            listed = entry[1].call_async(ListParameters.Request())
            listed.add_done_callback(partial(self._on_names, entry[0], entry[2]))

    def _on(self, topic: str, message: Any) -> None:
        arrivals = self.heard[topic].arrivals if topic in self.heard else []
        arrivals.append(time.monotonic())
        self.heard[topic], self.first = (
            Heard(topic, arrivals, message),
            min(self.first, arrivals[0]),
        )

    def _on_description(self, message: String) -> None:
        self.description = message.data

    def _on_names(self, node: str, getter: Any, listed: Any) -> None:
        def on_value(name: str, got: Any) -> None:
            for value in map(parameter_value_to_python, got.result().values):
                plain = value is None or isinstance(value, str | int | float)
                self.found[f".{node}.{name}"] = value if plain else list(value)

        for name in listed.result().result.names:  # one that is not set would empty a joint answer
            request = GetParameters.Request(names=[name])
            getter.call_async(request).add_done_callback(partial(on_value, name))
