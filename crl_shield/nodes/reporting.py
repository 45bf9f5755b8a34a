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

from crl_shield.nodes.common import LATCHED, SEND, publisher, set_stamp
from crl_shield.nodes.damage import DamageRule
from crl_shield.nodes.wiring import Link, full_name, graph_findings
from crl_shield.shield.decision import Decision, Reason

if TYPE_CHECKING:
    from crl_shield.calibration.store import Store
    from crl_shield.shield.core import Shield

IDLE = (Reason.STARTING, Reason.COMMAND_TIMEOUT, Reason.INACTIVE, Reason.SHUTDOWN)
"""Stops that are no sign of trouble."""


def _number(value: float) -> str:
    return repr(value) if math.isfinite(value) else "null"


class Reporter:
    def __init__(self, node: Node) -> None:
        self._node, self._name = node, full_name(node.get_namespace(), node.get_name())
        self._decisions = publisher(node, String, "~/decisions", 100)
        self._diagnostics = publisher(node, DiagnosticArray, "/diagnostics", 10)
        self._markers = publisher(node, MarkerArray, "~/markers", SEND)
        self._budget = publisher(node, Int32, "~/damage_budget", LATCHED)
        self._wiring = publisher(node, String, "~/wiring", LATCHED)
        self._text = String()
        self._links: list[Link] = []
        self._logged: set[str] = set()
        self._remaining: int | None = None
        self.last = Decision(0.0, 0.0, Reason.STARTING)
        self.odom_frame = "odom"

    def wiring(self, links: list[Link], dead_time: float) -> None:
        self._links = links
        description = {"version": 1, "node": self._name, "dead_time": dead_time, "links": links}
        sim_time = self._node.get_parameter("use_sim_time").value
        description["clock"] = self._node.resolve_topic_name("/clock") if sim_time else None
        self._wiring.publish(String(data=json.dumps(description)))

    def decision(
        self, now: float, asked: tuple[float, float], decision: Decision, trigger: str
    ) -> None:
        self.last = linear, angular, reason, margin = decision
        self._text.data = (
            f'{{"time": {now!r}, "asked": [{_number(asked[0])}, {_number(asked[1])}], '
            f'"sent": [{linear!r}, {angular!r}], "reason": "{reason.value}", "margin": {margin!r}, '
            f'"trigger": "{trigger}"}}'
        )
        self._decisions.publish(self._text)

    def budget(self, remaining: int) -> None:
        if remaining != self._remaining:
            self._remaining = remaining
            self._budget.publish(Int32(data=remaining))

    def diagnostics(
        self, now: float, store: "Store", rules: list[DamageRule], reason: Reason
    ) -> None:
        shield = store.shield
        findings = graph_findings(self._node, self._name, self._links)
        warnings = [f"{finding.detail}: {finding.fix}" for finding in findings]
        warnings += [store.error] if store.error else []
        sensors = [link for link in self._links if link.role in ("odom", "scan")]
        values: dict[str, object] = {
            "reason": reason.value,
            "margin_m": self.last.margin,
            "damage": shield.damage_count,
            "learning": shield.learning,
            "learning_steps": max(store.steps, default=0),
            "learned_dir": store.folder or "",
            "lag_s": round(float(shield.barrier.lag.max()), 3),
            "overhang_m": round(float(shield.barrier.overhang.max()), 3),
            "marks": len(shield.inputs.marks.marks),
        }
        for link, stream in zip(
            sensors, [shield.inputs.odometry_stream, *shield.inputs.scan_streams], strict=True
        ):
            values[f"skew_s {link.topic}"] = round(stream.skew, 3)
            if stream.skew and abs(stream.skew) > stream.timeout:
                warnings.append(f"the stamps on {link.topic} are skewed; going by arrival")
        for rule in rules:
            if not rule.heard:
                warnings.append(f"nothing heard on {rule.source.topic}: damage would go unnoticed")

        stopped = reason.is_fault and reason not in IDLE
        problems = [f"stopped: {reason.value}"] * stopped + warnings
        for problem in sorted(set(problems) - self._logged):
            self._node.get_logger().warning(problem)
        self._logged = set(problems)
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR
            if stopped
            else DiagnosticStatus.WARN
            if warnings
            else DiagnosticStatus.OK,
            name=self._name,
            hardware_id=shield.profile.name,
            message="; ".join(problems) or reason.value,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[status])
        set_stamp(array.header.stamp, now)
        self._diagnostics.publish(array)

    def markers(self, now: float, shield: "Shield") -> None:
        """The damage zone, the present envelope and the obstacle points, in the odometry frame."""
        if not self._markers.get_subscription_count() or not shield.inputs.motion.history:
            return
        from crl_shield.barrier import convex  # numba: not before the first stop has been sent

        tables, pose = shield.tables, np.array([shield.inputs.motion.pose(now)])
        envelope = shield.envelope()
        colour = (0.1, 0.8, 0.2) if self.last.reason is Reason.SAFE else (1.0, 0.5, 0.0)
        closed = np.append(np.arange(0, convex.DIRECTIONS, 2), 0)
        points = shield.inputs.obstacles.points[:2].T
        shapes = {
            "zone": (convex.placed(convex.outline(tables.zone)[closed], pose), (0.9, 0.1, 0.1)),
            "envelope": (convex.placed(convex.outline(envelope)[closed], pose), colour),
            "obstacles": (points[:: len(points) // 200 + 1], (0.9, 0.9, 0.9)),
        }
        array = MarkerArray()
        for name, (corners, (red, green, blue)) in shapes.items():
            marker = Marker(
                ns=name,
                type=Marker.POINTS if name == "obstacles" else Marker.LINE_STRIP,
                color=ColorRGBA(r=red, g=green, b=blue, a=1.0),
                points=[Point(x=x, y=y) for x, y in corners.tolist()],
            )
            marker.header.frame_id = self.odom_frame
            marker.scale.x = marker.scale.y = 0.02
            array.markers.append(marker)
        self._markers.publish(array)
