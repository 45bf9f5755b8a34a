"""Plays a bag's readings and commands to the shield in its namespace, with a clock.

It never runs ahead of the shield, so that a high rate changes no more than the waiting.
"""

import json
import math
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from geometry_msgs.msg import PolygonStamped, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rosgraph_msgs.msg import Clock as ClockMessage
from std_msgs.msg import Bool, String

from crl_shield.bags.bag import Bag
from crl_shield.bags.calls import READINGS, from_topics
from crl_shield.bags.replay import NAMESPACE, sources_for, staged
from crl_shield.nodes import common
from crl_shield.nodes.mounts import settling_time
from crl_shield.support.errors import InputError, ShieldError
from crl_shield.support.parameters import ReplayParameters

STEP = 0.0005
"""Wall-clock seconds that the shield is given for each message."""
PATIENCE, ANSWER = 90.0, 1.0
"""Wall-clock seconds to wait for the shield to start, and for a decision."""


class ReplayNode(Node):
    def __init__(
        self, settings: ReplayParameters | None = None, namespace: str = NAMESPACE
    ) -> None:
        super().__init__("replay_node", namespace=namespace, **common.NODE_OPTIONS)
        self._settings = settings = settings or common.declare(self, ReplayParameters)
        if not self.get_namespace().startswith(NAMESPACE):
            raise InputError(f"a replay runs below {NAMESPACE}, where it cannot move a robot")
        self.bag = Bag(settings.bag)
        self._sources = sources_for(self.bag, settings)
        self.commands, self.unanswered, self.reasons, self.done = 0, 0, Counter[str](), False
        self._awaited: list[Any] | None = None

        def output(kind: Any, topic: str) -> Any:
            return common.publisher(self, kind, topic, common.LISTEN_TO_ALL)

        self._clock, self._odom = output(ClockMessage, "clock"), output(Odometry, "odom")
        self._sensors = [
            common.sensor_publisher(self, each) for each in staged(self._sources.profile).sensors
        ]
        self._command, self._damage = output(TwistStamped, "cmd_vel_in"), output(Bool, "damage")
        self._footprint = common.publisher(self, PolygonStamped, "footprint", common.LATCHED)
        common.subscription(self, String, "shield_node/decisions", self._on_decision, 1000)
        self._heard, self._now, self._ticked = False, 0.0, 0.0
        self._steps = self._play()
        self.create_timer(
            STEP, lambda: next(self._steps, None), clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    def _on_decision(self, message: String) -> None:
        decision, self._heard = json.loads(message.data), True
        if decision["trigger"] == "command" and decision["asked"] == self._awaited:
            self._awaited = None
            if decision["sent"] != decision["asked"]:
                self.reasons[decision["reason"]] += 1

    def _tick(self, now: float) -> None:
        self._now, self._ticked, message = now, time.monotonic(), ClockMessage()
        common.set_stamp(message.clock, now)
        self._clock.publish(message)

    def _wait_for_shield(self, start: float) -> Iterator[None]:
        """Its clock creeps up to the start, or it would take it for paused."""
        began, connected, settling = time.monotonic(), math.inf, max(settling_time(), 0.5)
        inputs = self._clock, self._odom, self._command, *self._sensors
        while (waited := time.monotonic() - began) < connected + settling:
            if waited > PATIENCE:
                raise ShieldError(f"no shield listens in {self.get_namespace()}")
            if self._heard and all(each.get_subscription_count() for each in inputs):
                connected = min(connected, waited)
            if time.monotonic() > self._ticked + 0.02:
                self._tick(max(start - 1, 0) + min(start, 1) * min(waited / PATIENCE, 1) * 0.1)
            yield

    def _play(self) -> Iterator[None]:
        rate, last = self._settings.rate, math.nan
        for method, (now, *values) in from_topics(self.bag, self._sources):
            if math.isnan(last):
                yield from self._wait_for_shield(now)
                last, due = now, time.monotonic()
            due = max(due + max(now - last, 0) / rate, time.monotonic() - 0.05)
            while (left := due - time.monotonic()) > 0:
                if time.monotonic() > self._ticked + 0.005:
                    self._tick(max(now - left * rate, self._now if now >= last else 0))
                yield
            if now != self._now:
                self._tick(now)
                yield
            last = now
            yield from self._send(method, now, values)
        self.done = True

    def _send(self, method: str, now: float, values: list[Any]) -> Iterator[None]:
        if method == "odometry":
            message = Odometry(child_frame_id="base_link")
            message.header.frame_id = "odom"
            self._odom.publish(common.write_odometry(values[0], message))
        elif method in READINGS:
            index = self._sources.profile.place_of(values[0])
            self._sensors[index].publish(common.write_reading(values[0]))
        elif method == "footprint":
            self._footprint.publish(common.write_footprint(*values))
        elif method == "damage":
            self._damage.publish(Bool(data=True))
        else:
            self._awaited = [
                [*value] if isinstance(value, tuple) else value if math.isfinite(value) else None
                for value in values
            ]
            self._command.publish(common.write_command(TwistStamped(), now, *values))
            self.commands, deadline = self.commands + 1, time.monotonic() + ANSWER
            while self._awaited and time.monotonic() < deadline:
                yield
            self.unanswered += bool(self._awaited)
            return
        yield

    def finish(self) -> None:
        self.bag.close()
        self.get_logger().info(f"{self.commands} commands, {self.reasons.total()} interventions")
        for problem in self.bag.problems:
            self.get_logger().warning(f"the bag is incomplete: {problem}")


def main() -> int:
    return common.run(ReplayNode, ReplayNode.finish, lambda node: node.done)


if __name__ == "__main__":
    raise SystemExit(main())
