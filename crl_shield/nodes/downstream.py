"""Following a shield's output to the base, through any mux or relay on the way."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from rclpy.node import Node

from crl_shield.decision import Finding
from crl_shield.nodes.wiring import full_name
from crl_shield.robot.readers import COMMANDS

ODOMETRY = "nav_msgs/msg/Odometry"
OBSERVERS = {"crl_shield_doctor", "record_node", "rosbag2_recorder"}
"""Nodes that listen to commands, and are no base."""
Name = tuple[str, str]
"""A node's namespace and name."""


class Downstream:
    """A relay is a node that takes commands and publishes commands, but no odometry.

    `parameters` gives a node's parameters by its full name. They hold a mux's priorities.
    """

    def __init__(
        self, node: Node, command: str, output: str, parameters: Callable[[str], Mapping[str, Any]]
    ) -> None:
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self._node, self._parameters, self._command = node, parameters, command
        self._way, self._relays = [output], dict[Name, str]()
        self._controllers = self._upstream(command, output)
        ends = [topic for topic in self._way if self._follow(topic)]  # `_follow` lengthens `_way`
        if not ends:
            fix = "start its node, or name the right topic in the profile"
            self.findings.append(Finding("no_base", f"nobody subscribes to {self._way[-1]}", fix))
        for topic in self._way[1:]:
            self.findings += self._check_topic(topic)
        for relay, topic in self._relays.items():
            self.findings += self._check_inputs(relay, topic)

    def _topics(self, name: Name, published: bool, types: Collection[str] = COMMANDS) -> list[str]:
        node = self._node
        look_up = (
            node.get_publisher_names_and_types_by_node
            if published
            else node.get_subscriber_names_and_types_by_node
        )
        try:
            return sorted(topic for topic, kinds in look_up(*name[::-1]) if set(types) & set(kinds))
        except RuntimeError:  # it has just ended, or DDS does not know its name
            return []

    def _publishers(self, topic: str) -> list[Name]:
        return _names(self._node.get_publishers_info_by_topic(topic))

    def _upstream(self, command: str, output: str) -> set[Name]:
        """The nodes whose commands reach the shield. A controller may listen to its output too."""
        topics, found = [command], set[Name]()
        for topic in topics:
            for name in set(self._publishers(topic)) - found:
                found.add(name)
                topics += [each for each in self._topics(name, False) if each != output]
        return found

    def _follow(self, topic: str) -> bool:
        """Whether anything but a relay listens to it."""
        ends = False
        for name in _names(self._node.get_subscriptions_info_by_topic(topic)):
            if name[1] in OBSERVERS:
                continue
            onward = [each for each in self._topics(name, True) if each != topic]
            if not onward or name in self._controllers or self._topics(name, True, {ODOMETRY}):
                ends = True
            elif name not in self._relays:
                self._relays[name] = topic
                self._way += [each for each in onward if each not in self._way]
                self.notes.append(f"{full_name(*name)} passes {topic} on to {', '.join(onward)}")
        return ends

    def _check_topic(self, topic: str) -> Iterator[Finding]:
        sent = set()
        for peer in self._node.get_publishers_info_by_topic(topic):
            if (name := (peer.node_namespace, peer.node_name)) in self._relays:
                sent.add(peer.topic_type)
            else:
                yield Finding(
                    "bypass",
                    f"{full_name(*name)} also publishes {topic}, and its commands are not filtered",
                    f"remap its output to {self._command} (see twist_mux to join several)",
                )
        for peer in self._node.get_subscriptions_info_by_topic(topic):
            if sent and peer.topic_type not in sent:
                who = full_name(peer.node_namespace, peer.node_name)
                yield Finding(
                    "type_mismatch",
                    f"{who} uses {peer.topic_type} on {topic}, and is sent {min(sent)}",
                    "make them agree; twist_mux has `use_stamped` for that",
                )

    def _check_inputs(self, mux: Name, own: str) -> Iterator[Finding]:
        others = [topic for topic in self._topics(mux, False) if topic not in self._way]
        if not others:
            return
        who = full_name(*mux)
        inputs = _mux_inputs(mux, self._parameters(who))
        fix = f"send those commands to {self._command} instead, through a mux before the shield"
        for topic in others:
            senders = ", ".join(full_name(*name) for name in self._publishers(topic))
            fault, rank = "bypass", "whose priority is not known"
            if topic in inputs and own in inputs:
                theirs, ours = inputs[topic]["priority"], inputs[own]["priority"]
                if theirs < ours:
                    rank = f"which drives while the shield is quiet (priority {theirs} < {ours})"
                else:
                    fault = "outranked"
                    rank = f"which outranks the shield (priority {theirs} against {ours})"
            detail = f"{who} also takes {topic}, {rank}"
            if fault == "outranked" and inputs[topic].get("timeout") == 0:
                detail += " and never times out, so the shield's commands never pass"
                yield Finding(fault, detail, "give that input a timeout")
            elif senders:
                yield Finding(fault, f"{detail}: commands from {senders} are not filtered", fix)
            else:
                self.notes.append(f"{detail}; nobody publishes it now")


def _names(endpoints: list[Any]) -> list[Name]:
    return sorted({(each.node_namespace, each.node_name) for each in endpoints})


def _mux_inputs(mux: Name, parameters: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By full topic name. twist_mux has `topics.NAME.topic`, `.priority` and `.timeout`."""
    groups: dict[str, dict[str, Any]] = {}
    for name, value in parameters.items():
        group, _, key = name.rpartition(".")
        groups.setdefault(group, {})[key] = value
    return {
        _resolve(mux, values["topic"]): values
        for values in groups.values()
        if isinstance(values.get("topic"), str) and isinstance(values.get("priority"), int | float)
    }


def _resolve(node: Name, topic: str) -> str:
    if topic.startswith("~"):
        return full_name(*node) + topic[1:]
    return topic if topic.startswith("/") else full_name(node[0], topic)
