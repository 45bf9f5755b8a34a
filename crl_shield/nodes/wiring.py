"""How a shield expects to be wired, and what the ROS graph shows to be wrong with that."""

from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy

from crl_shield.decision import Finding
from crl_shield.nodes.common import has_found_us
from crl_shield.robot.readers import ACKERMANN

SECTIONS = {"odom": "odometry", "scan": "lidar", "cloud": "cloud", "range": "range"}
"""The roles of sensors, and their keys in a profile."""
CLOUD_NODE = "_clouds"
"""Added to a shield's name, it names the node that receives its point clouds."""


class Link(NamedTuple):
    """One of the shield's topics. The node publishes the list on `~/wiring`, for `doctor`."""

    role: str
    """`command`, `output`, `damage`, or one of SECTIONS."""
    topic: str
    type: str
    rate: float = 0.0


def type_name(message_type: Any) -> str:
    return f"{message_type.__module__.split('.')[0]}/msg/{message_type.__name__}"


def full_name(namespace: str, name: str) -> str:
    return f"{namespace.rstrip('/')}/{name}"


def guard_name(shield: str) -> str:
    """The node that sends zeros when this shield dies. Both names are bare, or both full."""
    return f"{shield}_guard"


def graph_findings(node: Node, shield: str, links: list[Link]) -> list[Finding]:
    """`shield` is the shield node's full name."""
    findings = []
    for link in links:
        output = link.role == "output"
        publishers = node.get_publishers_info_by_topic(link.topic)
        for peer in node.get_subscriptions_info_by_topic(link.topic) if output else publishers:
            who = full_name(peer.node_namespace, peer.node_name)
            if peer.topic_type != link.type:
                side = {"command": "in", "output": "out"}.get(link.role)
                findings.append(
                    Finding(
                        "type_mismatch",
                        f"{who} uses {peer.topic_type} on {link.topic}, the shield {link.type}",
                        f"set {_setting_for(peer.topic_type, link.type, side)}"
                        if side
                        else "name the right topic in the profile",
                    )
                )
            elif output and peer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL:
                findings.append(
                    Finding(
                        "qos_mismatch",
                        f"{who} subscribes to {link.topic} as transient local, so it hears nothing",
                        "make that subscription volatile: an old command must not be replayed",
                    )
                )
        for peer in publishers if output else ():
            who = full_name(peer.node_namespace, peer.node_name)
            # One whose name is not known yet may be the guard.
            if has_found_us(peer) and who not in (shield, guard_name(shield)):
                findings.append(
                    Finding(
                        "bypass",
                        f"{who} also publishes {link.topic}, and its commands are not filtered",
                        f"remap its output to {links[0].topic} (see twist_mux to join several)",
                    )
                )
    return findings


def _setting_for(theirs: str, ours: str, side: str) -> str:
    """What makes the shield's `side`, `in` or `out`, use their type of command."""
    if theirs == ACKERMANN:
        return f"ackermann_{side}:=true"
    stamped = f"stamped_{side}:={str(theirs.endswith('Stamped')).lower()}"
    return stamped + f" and ackermann_{side}:=false" * (ours == ACKERMANN)
