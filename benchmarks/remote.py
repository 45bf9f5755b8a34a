"""A real shield_node in another process, behind the interface of a `Shield`.

The node follows a clock that is published from here, and each command waits for its answer, so
that a scenario runs over DDS as fast as both processes can go. The tests use this too.
"""

import itertools
import json
import math
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry as OdometryMessage
from rclpy.executors import SingleThreadedExecutor
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool, String

from crl_shield import Decision, Reason
from crl_shield.bases.kinds import base_of
from crl_shield.messages import Cloud, Linear, Odometry, Range, Scan, as_command
from crl_shield.nodes import common
from crl_shield.nodes.common import write_odometry, write_reading
from crl_shield.nodes.mounts import settling_time
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile
from crl_shield.support.processes import node_process, parameters, private_ros_environment

_NUMBERS = itertools.count()


class Peer(ExitStack):
    """A node in a namespace of its own, for talking to nodes that it starts there."""

    def __init__(self) -> None:
        super().__init__()
        if not rclpy.ok():
            os.environ.update(private_ros_environment())
            rclpy.init(args=[])
        self.namespace = f"/peer_{os.getpid()}_{next(_NUMBERS)}"
        self.node = rclpy.create_node("peer", namespace=self.namespace)
        self.callback(self.node.destroy_node)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)

    def start(self, name: str, *arguments: str, log: Any = None, **values: object) -> Any:
        where = [
            "-r",
            f"__ns:={self.namespace}",
            "-r",
            "/clock:=clock",
            "-r",
            "/diagnostics:=diagnostics",
        ]
        if name == "shield":
            values = {"discovery_time": 1, **values}
        if name == "sim":
            values = {"world": "room", **values}  # people would make every run different
        words = [*where, *arguments, *parameters(**values)]
        return self.enter_context(node_process(name, *words, log=log or sys.__stderr__))

    def collect(
        self, kind: Any, topic: str, qos: Any = 1000, read: Callable = lambda m: m
    ) -> deque:
        messages = deque(maxlen=10_000)
        common.subscription(self.node, kind, topic, lambda m: messages.append(read(m)), qos)
        return messages

    def spin(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        end = time.monotonic() + seconds
        while not until():
            if time.monotonic() > end:
                return False
            self._executor.spin_once(min(seconds, 0.02))
        return True

    def wait(self, until: Callable[[], object], seconds: float = 60) -> None:
        if not self.spin(seconds, until):
            raise TimeoutError

    def call(self, kind: Any, service: str, **request: object) -> Any:
        client = self.node.create_client(kind, service)
        self.wait(client.service_is_ready)
        self.spin(0.2)  # the server has to discover the client too
        future = client.call_async(kind.Request(**request))
        self.wait(future.done)
        self.node.destroy_client(client)
        return future.result()

    def doctor(
        self, meanwhile: Callable[[], object], seconds: float = 4, namespace: str = ""
    ) -> list[dict[str, str]]:
        """The findings of `crl-shield doctor`, each of which must have a fix."""
        words = ["--json", "--namespace", namespace or self.namespace, "--seconds", str(seconds)]
        command = [sys.executable, "-m", "crl_shield", "doctor", *words]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            self.wait(lambda: meanwhile() or process.poll() is not None)
            findings = json.loads(process.stdout.read())["findings"]
        assert process.returncode == bool(findings)
        assert all(finding["fix"] for finding in findings)
        return findings


class RemoteShield(Peer):
    def __init__(self, robot: str = "jackal", *arguments: str, **values: Any) -> None:
        super().__init__()
        self.profile = profile = load_profile(robot)
        self._base = base_of(profile)
        self._launch = (
            arguments,
            {"robot": str(robot), "use_sim_time": True, "persist": False, **values},
        )
        self._twist = common.command_type(
            values.get("stamped_in", True), values.get("ackermann_in")
        )

        def output(kind: Any, topic: str) -> Any:
            return common.publisher(self.node, kind, topic, common.LISTEN_TO_ALL)

        self._clock = output(Clock, "clock")
        self._odom = output(OdometryMessage, profile.topics.odom)
        self._sensors = [common.sensor_publisher(self.node, each) for each in profile.sensors]
        self._damage = output(Bool, "damage")
        self._command = output(self._twist, profile.topics.cmd_vel_in)
        self._queued: list[tuple[Any, Any]] = []
        self._keyed = all(values.get(key, True) for key in ("stamped_in", "stamped_out"))
        self._keyed &= not values.get("shadow")
        self.sent = self.collect(
            common.command_type(values.get("stamped_out", True), values.get("ackermann_out")),
            profile.topics.cmd_vel,
        )
        self.decisions = self.collect(
            String, "shield_node/decisions", read=lambda m: json.loads(m.data)
        )
        self.diagnostics = self.collect(DiagnosticArray, "diagnostics", read=lambda m: m.status[0])
        try:
            self.restart()
        except BaseException:
            self.close()
            raise

    def restart(self) -> None:
        """Start the node, or after `process` has been killed, another like it."""
        arguments, values = self._launch
        self.process = self.start("shield", *arguments, **values)
        self.diagnostics.clear()
        inputs = [self._clock, self._odom, self._command, *self._sensors]
        self.wait(
            lambda: (
                self.process.poll() is not None
                or (self.diagnostics and all(p.get_subscription_count() for p in inputs))
            )
        )
        if self.process.poll() is not None:
            raise RuntimeError("shield_node ended")
        self.spin(max(settling_time(), 0.3))

    def odometry(self, now: float, odometry: Odometry) -> None:
        message = write_odometry(odometry, OdometryMessage(child_frame_id="base_link"))
        message.header.frame_id = "odom"
        self._queued.append((self._odom, message))

    def scan(self, now: float, reading: Scan | Cloud | Range) -> None:
        index = self.profile.place_of(reading)
        frame = reading.frame or self.profile.sensors[index].frame
        self._queued.append((self._sensors[index], write_reading(reading._replace(frame=frame))))

    cloud = range = scan

    def damage(self, now: float) -> None:
        self._queued.append((self._damage, Bool(data=True)))

    def _flush(self, now: float) -> None:
        clock = Clock()
        common.set_stamp(clock.clock, now)
        self._clock.publish(clock)
        for publisher, message in self._queued:
            publisher.publish(message)
        self._queued.clear()

    def filter(self, now: float, linear: Linear, angular: float) -> Decision:
        self._flush(now)
        message = common.write_command(
            self._twist(), 0.0, linear, angular, self.profile.drive.steering
        )
        # The watchdog speaks too, and may repeat the last command. This one's answer is the one
        # whose `cmd_vel` carries its frame; without stamps, it is the last to come.
        key, keyed = str(next(_NUMBERS)), self._keyed
        if keyed:
            message.header.frame_id = key
        for _ in range(100):  # a best-effort message can be lost, or overtake the clock
            self._command.publish(message)
            if not keyed:
                self.spin(0.03)
            elif not self.spin(0.1, lambda: self.sent and self.sent[-1].header.frame_id == key):
                continue
            if answer := self._answer(now):
                return answer
            self._flush(now)
        raise TimeoutError(f"no answer at {now}")

    def tick(self, now: float) -> Decision | None:
        self._flush(now)
        return self._answer(now)

    def _answer(self, now: float) -> Decision | None:
        def matches() -> bool:
            if not (self.decisions and abs(self.decisions[-1]["time"] - now) < 1e-6):
                return False
            if not self._keyed:
                return True
            sent = readers.read_command(self.sent[-1], self.profile.drive.steering)
            pairs = zip(
                as_command(*self.decisions[-1]["sent"]), self._base.command(*sent), strict=True
            )
            return all(math.isclose(a, b, rel_tol=1e-6) for a, b in pairs)  # Ackermann is float32

        if not self.spin(0.08, matches):
            return None
        last = self.decisions[-1]
        reason, margin = Reason(last["reason"]), last["margin"]
        if margin is None:  # JSON has neither NaN nor infinity
            margin = math.nan if reason.is_fault else math.inf
        return Decision.of(as_command(*last["sent"]), reason, margin)
