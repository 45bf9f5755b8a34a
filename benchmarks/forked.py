"""Many cheap starts of shield_node, and a base that keeps its last command for ever.

Each node is forked from a process that has imported and compiled everything, and then runs the
executable's own `main`. It is up sooner than usual, which leaves it less time to hear a stop.
"""

import json
import math
import os
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry as OdometryMessage
from remote import Peer
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool, String

from crl_shield.messages import Odometry, as_command
from crl_shield.nodes import common
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile
from crl_shield.sim.lidar import SimulatedLidar
from crl_shield.sim.world import World, walls
from crl_shield.support.processes import die_with_parent, parameters

HANG = signal.SIGUSR1
"""Makes a forked node's executor thread sleep for good, as a hung callback would."""
COMMAND = (1.0, 0.5)
ACCELERATION = 4.0


class Forker:
    def __init__(self, **values: object) -> None:
        """`values` are parameters for every node."""
        self._parameters = parameters(**values)

    def __enter__(self) -> "Forker":
        self._server = subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=die_with_parent,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._server.communicate()

    def fork(self, arguments: list[str]) -> int:
        environment = {key: value for key, value in os.environ.items() if "ROS_" in key}
        job = [[*arguments, *self._parameters], environment]
        print(json.dumps(job), file=self._server.stdin, flush=True)
        return int(self._server.stdout.readline())


def serve() -> None:
    import crl_shield.bags.journal
    import crl_shield.calibration.store
    from crl_shield.nodes.shield_node import main

    crl_shield.Shield("jackal")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if pid := os.fork():
            print(pid, flush=True)
            continue
        die_with_parent()
        os.setsid()  # as `node_process` or a service manager would; Linux shares the CPU by session
        os.dup2(2, 1)
        for number in (signal.SIGCHLD, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        signal.signal(HANG, lambda *_: time.sleep(1e6))
        sys.argv[1:], environment = json.loads(line)
        os.environ.update(environment)
        os._exit(main())


def alive(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def children(pid: int) -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if stat.read_text().rpartition(") ")[2].split()[1] == str(pid):
                found.append(int(stat.parent.name))
    return found


class Robot(Peer):
    """A Jackal without a command timeout, whose driver never stops asking to circle in a hall."""

    def __init__(self, forker: Forker, stamped: bool = True, topic: str = "cmd_vel") -> None:
        super().__init__()
        self._forker, self.profile = forker, load_profile("jackal")
        self._arguments = ["-r", f"cmd_vel:={topic}", *parameters(stamped_out=stamped)]
        self.pid = 0
        self.callback(self.kill)
        self.command, self.pose, self.distance = (0.0, 0.0), (0.0, -2.0, 0.0), 0.0
        self._velocity, self._moved_at = np.zeros(2), time.time()
        self.received = deque(maxlen=1000)
        """When each command reached the base's middleware, and the message."""
        self.moving_commands = 0
        common.subscription(self.node, common.twist_type(stamped), topic, self._obey, 100)
        self.decisions = self.collect(
            String, "shield_node/decisions", read=lambda m: json.loads(m.data)
        )
        self.diagnostics = self.collect(DiagnosticArray, "diagnostics", read=lambda m: m.status[0])

        hall, rng = World(np.array(walls(12, 12))), np.random.default_rng(0)
        lidar, twist = SimulatedLidar(self.profile.lidar[0], 0), common.twist_type(True)
        self.repeat(OdometryMessage, "odom", self.profile.odometry.rate, self._move)
        self.repeat(
            LaserScan,
            "scan",
            self.profile.lidar[0].rate,
            lambda: common.write_scan(lidar.scan(hall, self.pose, self._moved_at, rng)),
        )
        self.request = common.write_command(twist(), time.time(), *COMMAND)
        self.repeat(twist, "cmd_vel_in", 20, lambda: self.request)

    def repeat(self, kind, topic: str, rate: float, make):
        publisher = common.publisher(self.node, kind, topic, 10)
        return self.node.create_timer(1 / rate, lambda: publisher.publish(make()))

    def _obey(self, message, info) -> None:
        linear, angular = readers.read_command(message)
        self.command = as_command(linear, angular)[:2]  # it cannot strafe
        self.received.append((info["received_timestamp"] * 1e-9, message))
        self.moving_commands += any(self.command)

    def _move(self) -> OdometryMessage:
        now, (x, y, yaw) = time.time(), self.pose
        step, self._moved_at = now - self._moved_at, now
        most = ACCELERATION * step * np.abs(COMMAND)
        self._velocity += np.clip(self.command - self._velocity, -most, most)
        v, w = self._velocity.tolist()
        heading = yaw + w * step / 2
        self.pose = (
            x + v * step * math.cos(heading),
            y + v * step * math.sin(heading),
            yaw + w * step,
        )
        self.distance += abs(v) * step
        return common.write_odometry(Odometry(*self.pose, v, w, stamp=now), OdometryMessage())

    def at_speed(self) -> bool:
        return self.command == COMMAND and self._velocity[0] > 0.9 * COMMAND[0]

    def arguments(self, **values: object) -> list[str]:
        names = {"__ns": self.namespace, "/clock": "clock", "/diagnostics": "diagnostics"}
        remappings = [word for old, new in names.items() for word in ("-r", f"{old}:={new}")]
        return ["--ros-args", *remappings, *self._arguments, *parameters(**values)]

    def start_shield(self, **values: object) -> None:
        self.decisions.clear()
        self.diagnostics.clear()
        self.pid = self._forker.fork(self.arguments(**values))

    def kill(self) -> None:
        pid, self.pid = self.pid, 0
        if pid and alive(pid):
            os.kill(pid, signal.SIGKILL)
            self.wait(lambda: not alive(pid))
            self.spin(0.1)  # for what it had sent already

    def answers(self, count: int = 10) -> set[str]:
        """Wait until the shield has answered so many more commands. Returns its reasons."""
        self.decisions.clear()

        def reasons() -> list[str]:
            return [each["reason"] for each in self.decisions if each["trigger"] == "command"]

        self.wait(lambda: len(reasons()) >= count)
        return set(reasons())

    def button(self, qos=10):
        return common.publisher(self.node, Bool, "emergency_stop", qos)

    def say_once(self, stop: bool) -> None:
        """As `ros2 topic pub --once` does: from a new publisher, which then leaves."""
        publisher = self.button()
        self.wait(publisher.get_subscription_count)
        self.spin(0.1)
        publisher.publish(Bool(data=stop))
        self.spin(0.1)
        self.node.destroy_publisher(publisher)

    def value(self, key: str) -> str:
        """From the latest diagnostics."""
        pairs = self.diagnostics[-1].values if self.diagnostics else []
        return next((pair.value for pair in pairs if pair.key == key), "")


if __name__ == "__main__":
    serve()
