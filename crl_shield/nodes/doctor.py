"""Listening to a live graph, and naming what is wrong around each shield. It sends nothing."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String

from crl_shield.decision import Finding
from crl_shield.nodes import common
from crl_shield.nodes.damage import message_class
from crl_shield.nodes.wiring import Link, graph_findings
from crl_shield.robot import readers

DISCOVERY = 5.0
"""The longest wait for a shield to show up, s."""
Heard = list[tuple[float, Any]]
"""Arrival time and the little that is kept of a message."""


def examine(namespace: str, seconds: float) -> tuple[list[Finding], list[str]]:
    """The faults, and notes on what could not be checked."""
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        return _Doctor().examine(f"/{namespace.strip('/')}/".replace("//", "/"), seconds)
    finally:
        rclpy.shutdown()


class _Doctor(Node):
    def __init__(self) -> None:
        super().__init__("crl_shield_doctor")
        self._sim_times: dict[str, float] = {}

    def _spin(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end and not until():
            rclpy.spin_once(self, timeout_sec=0.05)

    def examine(self, prefix: str, seconds: float) -> tuple[list[Finding], list[str]]:
        def topics() -> list[str]:
            names = (name for name, _ in self.get_topic_names_and_types())
            return [name for name in names if name.startswith(prefix) and name.endswith("/wiring")]

        self._spin(DISCOVERY, topics)
        self._spin(1)
        shields: list[Any] = []
        for topic in topics():
            self.create_subscription(
                String, topic, lambda m: shields.append(json.loads(m.data)), common.LATCHED
            )
        self._spin(DISCOVERY, lambda: len(shields) >= len(topics()))
        if not shields:
            fix = "start shield.launch.py, read its log, and check ROS_DOMAIN_ID"
            return [
                Finding("no_shield", f"no configured shield is running below {prefix}", fix)
            ], []

        findings: list[Finding] = []
        notes: list[str] = []
        for clock in {shield["clock"] for shield in shields} - {None}:
            self._follow(clock)
        watched = [
            (
                shield,
                {
                    Link(*link): self._watch(Link(*link), shield["clock"])
                    for link in shield["links"]
                },
            )
            for shield in shields
        ]
        # Each shield judges its own sensors, by the same code that its decisions rest on.
        reported: dict[tuple[str, ...], Finding] = {}
        for shield in shields:
            keep = partial(_keep_findings, shield["node"], reported)
            self.create_subscription(String, f"{shield['node']}/findings", keep, common.LATCHED)
        self._spin(seconds)
        for (node, *_), found in reported.items():
            findings.append(found._replace(detail=f"{node}: " * (len(shields) > 1) + found.detail))
        for shield, heard in watched:
            findings += graph_findings(self, shield["node"], list(heard))
            if shield["clock"] and shield["clock"] not in self._sim_times:
                detail = f"{shield['node']} waits for {shield['clock']}, which nobody publishes"
                findings.append(Finding("no_clock", detail, "set use_sim_time:=false"))
                continue
            for link, messages in heard.items():
                findings += self._check(link, messages)
            by_role = {link.role: messages for link, messages in heard.items()}
            delays = list(_delays(by_role["output"], by_role["odom"]))
            if not delays:
                notes.append("latency was not measured: drive off from rest while doctor listens")
            elif (delay := statistics.median(delays)) > shield["dead_time"] + 0.03:
                findings.append(
                    Finding(
                        "latency",
                        f"the robot moves {delay:.2f} s after a command; "
                        f"the barrier allows {shield['dead_time']} s",
                        "raise conditions.latency in the profile, and learn again",
                    )
                )
        return findings, notes

    def _follow(self, clock: str) -> None:
        def keep(message: Clock) -> None:
            self._sim_times[clock] = readers.seconds(message.clock)

        self.create_subscription(Clock, clock, keep, common.LISTEN)

    def _watch(self, link: Link, clock: str | None) -> Heard:
        heard: Heard = []
        reads: dict[str, Callable[[Any], Any]] = {
            "odom": readers.read_odometry,
            "scan": lambda _: None,
            "output": readers.read_command,
        }

        def keep(message: Any) -> None:
            if (now := self._sim_times.get(clock) if clock else time.time()) is not None:
                heard.append((now, reads[link.role](message)))

        if link.role in reads:
            self.create_subscription(
                message_class(link.type), link.topic, keep, common.LISTEN_TO_ALL
            )
        return heard

    def _check(self, link: Link, heard: Heard) -> Iterator[Finding]:
        rename = "start its node, or name the right topic in the profile"
        if link.role == "output":
            listeners = self.get_subscriptions_info_by_topic(link.topic)
            if all(each.node_name in (self.get_name(), "record_node") for each in listeners):
                yield Finding("no_base", f"nobody subscribes to {link.topic}", rename)
        elif not self.count_publishers(link.topic):
            yield Finding("no_publisher", f"nobody publishes {link.topic} ({link.role})", rename)
        elif link.rate:
            yield from _check_rate(link, heard)


def _keep_findings(shield: str, kept: dict[tuple[str, ...], Finding], message: String) -> None:
    for values in json.loads(message.data):
        kept[(shield, *Finding(**values).key)] = Finding(**values)


def _check_rate(link: Link, heard: Heard) -> Iterator[Finding]:
    span = heard[-1][0] - heard[0][0] if heard else 0
    rate = (len(heard) - 1) / span if span else 0
    if rate < 0.75 * link.rate:
        yield Finding(
            "slow_rate",
            f"{link.topic} arrives at {rate:.1f} Hz, and the profile says {link.rate:g} Hz",
            "speed up its driver or the network, or "
            f"`{'lidar' if link.role == 'scan' else 'odometry'}: {{rate: {rate:.1f}}}`",
        )


def _delays(commands: Heard, odometry: Heard) -> Iterator[float]:
    """For each start from rest, the time from the command to the last odometry still at rest."""
    starts = [
        b[0]
        for a, b in zip([(0, (0, 0)), *commands], commands, strict=False)
        if not any(a[1]) and abs(b[1][0]) > 0.05
    ]
    moving = [(arrived, abs(each.linear) > 0.01) for arrived, each in odometry]
    for start in starts:
        before = [moves for arrived, moves in moving if start - 0.2 <= arrived <= start]
        after = [(arrived, moves) for arrived, moves in moving if start < arrived < start + 2]
        first = next((i for i, (_, moves) in enumerate(after) if moves), None)
        if before and not any(before) and first is not None:
            yield after[first - 1][0] - start if first else 0.0
