"""What the shield node says about itself: decisions, diagnostics and RViz markers."""

import json
import math
from typing import TYPE_CHECKING

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point
from rclpy.node import Node
from std_msgs.msg import ColorRGBA, Int32, String
from visualization_msgs.msg import Marker, MarkerArray

from crl_shield.decision import Decision, Finding, Reason
from crl_shield.messages import Linear, place
from crl_shield.nodes.common import LATCHED, SEND, publisher, set_stamp
from crl_shield.nodes.damage import DamageRule
from crl_shield.nodes.emergency_stop import EmergencyStop
from crl_shield.nodes.wiring import SECTIONS, Link, full_name, graph_findings
from crl_shield.safety import convex

if TYPE_CHECKING:
    from crl_shield.calibration.store import Store
    from crl_shield.shield.core import Shield

IDLE = (Reason.STARTING, Reason.COMMAND_TIMEOUT, Reason.INACTIVE, Reason.SHUTDOWN)
"""Stops that are no sign of trouble."""


def _number(value: Linear) -> Linear:
    """A pair is always finite."""
    return value if isinstance(value, tuple) or math.isfinite(value) else None


class Reporter:
    def __init__(self, node: Node) -> None:
        self._node, self._name = node, full_name(node.get_namespace(), node.get_name())
        self._decisions = publisher(node, String, "~/decisions", 100)
        self._diagnostics = publisher(node, DiagnosticArray, "/diagnostics", 10)
        self._markers = publisher(node, MarkerArray, "~/markers", SEND)
        self._budget = publisher(node, Int32, "~/damage_budget", LATCHED)
        self._wiring = publisher(node, String, "~/wiring", LATCHED)
        self._found = publisher(node, String, "~/findings", LATCHED)
        self._findings: list[Finding] = []
        self._links: list[Link] = []
        self._logged: set[tuple[str, str]] = set()
        self._remaining: int | None = None
        self.last = Decision(0.0, 0.0, Reason.STARTING)

    def wiring(self, links: list[Link], dead_time: float) -> None:
        self._links = links
        description = {"version": 1, "node": self._name, "dead_time": dead_time, "links": links}
        sim_time = self._node.get_parameter("use_sim_time").value
        description["clock"] = self._node.resolve_topic_name("/clock") if sim_time else None
        self._wiring.publish(String(data=json.dumps(description)))

    def decision(
        self,
        now: float,
        asked: tuple[Linear, float],
        decision: Decision,
        trigger: str,
        shield: "Shield | None",
    ) -> None:
        self.last = decision
        if self._decisions.get_subscription_count():
            values = {
                "time": now,
                "asked": [_number(value) for value in asked],
                "sent": decision[:2],
                "reason": decision.reason.value,
                "margin": _number(decision.margin),
                "trigger": trigger,
                "contact_allowed": shield is not None and shield.contact_allowed(now),
                "people": shield.people(now).round(2).tolist() if shield else [],
            }
            self._decisions.publish(String(data=json.dumps(values)))

    def findings(self, findings: list[Finding]) -> None:
        self._findings = findings
        self._found.publish(String(data=json.dumps([each._asdict() for each in findings])))

    def budget(self, remaining: int) -> None:
        if remaining != self._remaining:
            self._remaining = remaining
            self._budget.publish(Int32(data=remaining))

    def diagnostics(
        self,
        now: float,
        store: "Store",
        rules: list[DamageRule],
        reason: Reason,
        stop: EmergencyStop,
        guard_stops: int,
    ) -> None:
        shield = store.shield
        status, latches = shield.status(), shield.latches
        findings = graph_findings(self._node, self._name, self._links) + self._findings
        warnings = {each.key: f"{each.detail}: {each.fix}" for each in findings}
        if store.error:
            warnings["store", store.error] = store.error
        if shield.contact_allowed(now):
            warnings["contact", ""] = "contact is allowed, below 0.1 m/s"
        values: dict[str, object] = {
            "reason": reason.value,
            "margin_m": self.last.margin if math.isfinite(self.last.margin) else "",
            "emergency_stop": ", ".join(stop.held_by()),
            "guard_stops": guard_stops,
            "contact_allowed": shield.contact_allowed(now),
            "escaping": status.escaping,
            "footprint_parts": len(shield.tables.sweeps.parts),
            "damage": latches.damage,
            "learning": latches.learning,
            "learning_steps": max(store.steps, default=0),
            "learned_dir": store.folder or "",
            "lag_s": round(float(shield.barrier.lag.max()), 3),
            "overhang_m": round(float(shield.barrier.overhang.max()), 3),
            "marks": len(latches.marks),
            "bumps": status.bumps,
            "suspects": sum(not suspect.kept for suspect in shield.evidence.suspects),
        }
        sensors = [link for link in self._links if link.role in SECTIONS]
        for link, skew in zip(sensors, status.skews, strict=True):
            values[f"skew_s {link.topic}"] = round(skew, 3)
        for rule in rules:
            if not rule.heard:
                topic = rule.source.topic
                warnings["damage", topic] = f"nothing heard on {topic}: damage would go unnoticed"

        stopped = reason.is_fault and reason not in IDLE
        why = f"{reason.value}, {stop.explanation()}" if stop.held else reason.value
        problems = ({("stopped", why): f"stopped: {why}"} if stopped else {}) | warnings
        for key in sorted(problems.keys() - self._logged):
            self._node.get_logger().warning(problems[key])
        self._logged = set(problems)
        entry = DiagnosticStatus(
            level=DiagnosticStatus.ERROR
            if stopped
            else DiagnosticStatus.WARN
            if warnings
            else DiagnosticStatus.OK,
            name=self._name,
            hardware_id=shield.profile.name,
            message="; ".join(problems.values()) or reason.value,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[entry])
        set_stamp(array.header.stamp, now)
        self._diagnostics.publish(array)

    def markers(self, now: float, shield: "Shield", odom_frame: str) -> None:
        """The footprint, the room that a stop needs, and the hazards, in the odometry frame."""
        if not self._markers.get_subscription_count() or not (scene := shield.scene(now)):
            return
        colour = (0.1, 0.8, 0.2) if self.last.reason is Reason.SAFE else (1.0, 0.5, 0.0)
        shapes = {
            "zone": (_sides(scene.footprint), (0.9, 0.1, 0.1)),
            "envelope": (_sides(scene.needed), colour),
            "obstacles": (scene.hits[:: len(scene.hits) // 200 + 1], (0.9, 0.9, 0.9)),
            "unseen": (scene.hidden[:: len(scene.hidden) // 200 + 1], (0.5, 0.5, 0.9)),
            "people": (_tracks(scene.people), (0.1, 0.7, 0.9)),
        }
        array = MarkerArray()
        for name, (points, (red, green, blue)) in shapes.items():
            marker = Marker(
                ns=name,
                type=Marker.POINTS if name in ("obstacles", "unseen") else Marker.LINE_LIST,
                color=ColorRGBA(r=red, g=green, b=blue, a=1.0),
                points=[Point(x=x, y=y) for x, y in place(np.array([scene.pose]), points).tolist()],
            )
            marker.header.frame_id = odom_frame
            marker.scale.x = marker.scale.y = 0.02
            array.markers.append(marker)
        self._markers.publish(array)


def _tracks(people: np.ndarray) -> np.ndarray:
    """The ends of lines: round each track, and along the next second of its way."""
    rim = np.roll(np.repeat(convex.NORMALS[::8], 2, axis=0), 1, axis=0)
    lines = [
        np.vstack([radius * rim, (0, 0), (vx, vy)]) + np.array([x, y])
        for x, y, vx, vy, radius in people
    ]
    return np.vstack([np.empty((0, 2)), *lines])


def _sides(regions: np.ndarray) -> np.ndarray:
    """Both ends of each side of each region."""
    outlines = [convex.corners(region)[::4] for region in regions]
    sides = [np.roll(np.repeat(corners, 2, axis=0), 1, axis=0) for corners in outlines]
    return np.vstack([np.empty((0, 2)), *sides])
