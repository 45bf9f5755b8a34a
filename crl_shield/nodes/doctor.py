"""Listening to a live graph, and naming what is wrong around each shield. It changes nothing."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterType
from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String

from crl_shield.decision import Finding
from crl_shield.messages import as_command
from crl_shield.nodes import common
from crl_shield.nodes.cloud_topic import CloudTopic
from crl_shield.nodes.damage import message_class
from crl_shield.nodes.downstream import Downstream
from crl_shield.nodes.wiring import SECTIONS, Link, full_name, graph_findings
from crl_shield.robot import readers

DISCOVERY = 5.0
"""How long DDS may take to find a node, s. The search for shields never ends sooner."""
ALL_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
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
        self._types: dict[str, str] = {}
        self._wirings: dict[str, list[str]] = {}
        """What each `wiring` topic has said. Two shields may have the same name."""
        self._watched: dict[str, dict[Link, Heard]] = {}
        """By a shield's wiring."""
        self._reported: dict[str, dict[object, Finding]] = {}
        self._last_found = time.monotonic()

    def _spin(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end and not until():
            rclpy.spin_once(self, timeout_sec=0.05)

    def _discover(self, prefix: str) -> None:
        """Begin to watch each shield below `prefix` that has turned up since the last call."""
        for topic, _ in self.get_topic_names_and_types():
            if (
                topic.startswith(prefix)
                and topic.endswith("/wiring")
                and topic not in self._wirings
            ):
                kept = self._wirings[topic] = []
                self.create_subscription(
                    String, topic, lambda m, kept=kept: kept.append(m.data), ALL_LATCHED
                )
        for text in {t for kept in self._wirings.values() for t in kept} - self._watched.keys():
            shield, self._last_found = json.loads(text), time.monotonic()
            if shield["clock"]:
                self._follow(shield["clock"])
            links = (Link(*link) for link in shield["links"])
            self._watched[text] = {link: self._watch(link, shield["clock"]) for link in links}
            # Each shield judges its own sensors, by the same code that its decisions rest on.
            keep = partial(_keep_findings, shield["node"], self._reported)
            self.create_subscription(String, f"{shield['node']}/findings", keep, ALL_LATCHED)

    def _heard_all(self) -> bool:
        """Whether each publisher that the graph shows, and that should be speaking, has."""
        shields = {json.loads(text)["node"] for text in self._watched}
        return (
            all(len(kept) >= self.count_publishers(topic) for topic, kept in self._wirings.items())
            and self._reported.keys() == shields
            and all(
                _span(heard) >= 1 or not self.count_publishers(link.topic)
                for links in self._watched.values()
                for link, heard in links.items()
                if link.rate
            )
        )

    def _listen(self, prefix: str, seconds: float) -> None:
        """To each shield for `seconds` at least, however late it is found."""
        searched = time.monotonic() + DISCOVERY

        def enough() -> bool:
            self._discover(prefix)
            end = max(searched, self._last_found + seconds) if self._watched else searched
            return (over := time.monotonic() - end) > 0 and (over > DISCOVERY or self._heard_all())

        while not enough():
            self._spin(0.1)

    def examine(self, prefix: str, seconds: float) -> tuple[list[Finding], list[str]]:
        self._listen(prefix, seconds)
        if not self._watched:
            fix = "start shield.launch.py, read its log, and check ROS_DOMAIN_ID"
            return [
                Finding("no_shield", f"no configured shield is running below {prefix}", fix)
            ], []

        findings: list[Finding] = []
        notes: list[str] = []
        watched = [(json.loads(text), self._watched[text]) for text in sorted(self._watched)]
        names = {shield["node"] for shield, _ in watched}
        for name, kept in sorted(self._reported.items()):
            whose = f"{name}: " * (len(names) > 1)
            findings += [each._replace(detail=whose + each.detail) for each in kept.values()]
        for shield, heard in watched:
            topics = {link.role: link.topic for link in heard}
            findings += self._check_publishers(shield["node"], topics["output"])
            findings += graph_findings(self, shield["node"], list(heard))
            onward = Downstream(self, topics["command"], topics["output"], self._parameters_of)
            findings, notes = findings + onward.findings, notes + onward.notes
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
        return [*dict.fromkeys(findings)], [*dict.fromkeys(notes)]

    def _check_publishers(self, shield: str, output: str) -> Iterator[Finding]:
        """What a shield cannot tell: DDS still lists its killed forerunner, and names come late."""
        look_up = partial(self.get_publishers_info_by_topic, output)
        self._spin(DISCOVERY, lambda: all(map(common.has_found_us, look_up())))
        if not all(map(common.has_found_us, publishers := look_up())):
            yield Finding(
                "bypass",
                f"a program without a node name also publishes {output}, and is not filtered",
                "find it with `ros2 topic info --verbose`, and send its commands to the shield",
            )
        count = sum(full_name(each.node_namespace, each.node_name) == shield for each in publishers)
        if count > 1:
            yield Finding(
                "bypass",
                f"{count} nodes called {shield} publish {output}: each overrides the others",
                "end all but one, or give each robot its own `namespace:=` or ROS_DOMAIN_ID",
            )

    def _parameters_of(self, node: str) -> dict[str, Any]:
        """Those that a mux would have; none if it does not answer."""
        listed = self._call(ListParameters, f"{node}/list_parameters")
        names = listed.result.names if listed else []
        names = [name for name in names if name.endswith((".topic", ".priority", ".timeout"))]
        answer = names and self._call(GetParameters, f"{node}/get_parameters", names=names)
        fields = {
            ParameterType.PARAMETER_INTEGER: "integer_value",
            ParameterType.PARAMETER_DOUBLE: "double_value",
            ParameterType.PARAMETER_STRING: "string_value",
        }
        return {
            name: getattr(value, fields[value.type])
            for name, value in zip(names, answer.values if answer else [], strict=False)
            if value.type in fields
        }

    def _call(self, kind: Any, service: str, **request: Any) -> Any:
        """The answer, or None. It asks again, as one sent during discovery can be lost."""
        client, end = self.create_client(kind, service), time.monotonic() + DISCOVERY
        calls: list[Any] = []

        def answer() -> Any:
            return next((call.result() for call in calls if call.done()), None)

        while not answer() and time.monotonic() < end:
            calls.append(client.call_async(kind.Request(**request)))
            self._spin(0.5, answer)
        self.destroy_client(client)
        return answer()

    def _follow(self, clock: str) -> None:
        def keep(message: Clock) -> None:
            self._sim_times[clock] = readers.seconds(message.clock)

        self.create_subscription(Clock, clock, keep, common.LISTEN)

    def _watch(self, link: Link, clock: str | None) -> Heard:
        heard: Heard = []
        reads: dict[str, Callable[[Any], Any]] = {
            "odom": readers.read_odometry,
            **dict.fromkeys(("scan", "cloud", "range"), lambda _: None),
            "output": _speed_ahead,
        }

        def keep(message: Any) -> None:
            if (now := self._sim_times.get(clock) if clock else time.time()) is not None:
                heard.append((now, reads[link.role](message)))

        # Two shields may disagree on a topic's type, and Fast DDS lets a process use only one.
        if link.role not in reads or self._types.setdefault(link.topic, link.type) != link.type:
            return heard
        if link.role == "cloud":
            CloudTopic(self, link.topic, keep)
        else:
            self.create_subscription(
                message_class(link.type), link.topic, keep, common.LISTEN_TO_ALL
            )
        return heard

    def _check(self, link: Link, heard: Heard) -> Iterator[Finding]:
        if not self.count_publishers(link.topic):
            fix = "start its node, or name the right topic in the profile"
            yield Finding("no_publisher", f"nobody publishes {link.topic} ({link.role})", fix)
        elif link.rate:
            yield from _check_rate(link, heard)


def _keep_findings(shield: str, kept: dict[str, dict[object, Finding]], message: String) -> None:
    found = [Finding(**values) for values in json.loads(message.data)]
    kept.setdefault(shield, {}).update({each.key: each for each in found})


def _speed_ahead(command: Any) -> tuple[float, float]:
    """And the turn rate. A car's does not matter here, since it has none without a speed."""
    if hasattr(command, "drive"):
        return command.drive.speed, 0.0
    v, w, *_ = as_command(*readers.read_command(command))
    return v, w


def _span(heard: Heard) -> float:
    return heard[-1][0] - heard[0][0] if heard else 0


def _check_rate(link: Link, heard: Heard) -> Iterator[Finding]:
    span = _span(heard)
    rate = (len(heard) - 1) / span if span else 0
    if rate < 0.75 * link.rate:
        yield Finding(
            "slow_rate",
            f"{link.topic} arrives at {rate:.1f} Hz, and the profile says {link.rate:g} Hz",
            f"speed up its driver or the network, or `{SECTIONS[link.role]}: {{rate: {rate:.1f}}}`",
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
