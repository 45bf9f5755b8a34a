"""The demo's drives: the nodes as separate processes, and one more node that watches."""

import math
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import Popen

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Bool
from visualization_msgs.msg import MarkerArray

from crl_shield.navigation.task import find_policy
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile
from crl_shield.support import stack
from crl_shield.support.errors import ShieldError
from crl_shield.support.processes import node_process, parameters, private_ros_environment
from crl_shield.support.resources import share

PATIENCE = 90.0
"""Wall-clock seconds to wait for a node; its first start compiles."""


@dataclass
class Drive:
    track: list[tuple[float, float, float, float]] = field(default_factory=list)
    """Time, x, y and yaw, from the first movement on."""
    crashes: list[tuple[float, float, float]] = field(default_factory=list)
    """Time, x and y."""
    people: dict[float, list[list[complex]]] = field(default_factory=dict)
    """By time, the places of their bodies and of their legs."""

    @property
    def seconds(self) -> float:
        return self.track[-1][0] - self.track[0][0] if self.track else 0.0

    @property
    def distance(self) -> float:
        return sum(
            math.dist(a[1:3], b[1:3]) for a, b in zip(self.track, self.track[1:], strict=False)
        )


class _Watcher(Node):
    def __init__(self, namespace: str) -> None:
        super().__init__("watcher", namespace=namespace)
        self.drive, self.shield_ready = Drive(), False
        self.touching: bool | None = None
        self.create_subscription(DiagnosticArray, "diagnostics", self._on_diagnostics, 10)
        self.create_subscription(PoseStamped, "ground_truth", self._on_pose, 100)
        self.create_subscription(MarkerArray, "ground_truth/people", self._on_people, 100)
        self.create_subscription(Bool, "damage", self._on_damage, 100)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name.startswith(f"{self.get_namespace()}/"):
                self.shield_ready = status.level != DiagnosticStatus.ERROR

    def _on_pose(self, message: PoseStamped) -> None:
        track = self.drive.track
        sample = (readers.seconds(message.header.stamp), *readers.read_pose(message.pose))
        if len(track) == 1 and math.dist(track[0][1:3], sample[1:3]) < 0.002:
            track.clear()
        track.append(sample)

    def _on_people(self, message: MarkerArray) -> None:
        places = [[complex(p.x, p.y) for p in marker.points] for marker in message.markers]
        self.drive.people[readers.seconds(message.markers[0].header.stamp)] = places

    def _on_damage(self, message: Bool) -> None:
        if message.data and not self.touching and self.drive.track:
            self.drive.crashes.append(self.drive.track[-1][:3])
        self.touching = message.data


def drive(
    shielded: bool,
    robot: str,
    barrier: str,
    world: str,
    driver: str,
    seed: int,
    seconds: float,
    bag: Path,
) -> Drive:
    """Drive for `seconds` of simulated time, without the shield, or with it and into `bag`."""
    os.environ.update(private_ros_environment())
    # With a namespace and a clock of its own, it cannot reach a real robot on this machine.
    namespace = f"/crl_shield_demo_{os.getpid()}_{int(shielded)}"
    shared = [
        "-r",
        f"__ns:={namespace}",
        "-r",
        "/clock:=clock",
        "-r",
        "/diagnostics:=diagnostics",
        *parameters(robot=robot),
    ]
    profile = load_profile(robot)
    topics = profile.topics
    for topic in (topics.cmd_vel, topics.odom, *(each.topic for each in profile.sensors)):
        shared += ["-r", f"{topic}:={topic.lstrip('/')}"]
    first_hop = "cmd_vel_in" if shielded else topics.cmd_vel.lstrip("/")
    shared += ["-r", f"{topics.cmd_vel_in}:={first_hop}"]

    with ExitStack() as running:
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        running.callback(rclpy.shutdown)
        watcher = _Watcher(namespace)
        running.callback(watcher.destroy_node)
        log = running.enter_context(tempfile.TemporaryFile("w+"))
        processes: dict[str, Popen[bytes]] = {}

        def start(name: str, *arguments: str) -> None:
            processes[name] = running.enter_context(
                node_process(name, *shared, *arguments, log=log)
            )

        def wait(done: Callable[[], object], failure: str, patience: float = PATIENCE) -> None:
            deadline = time.monotonic() + patience
            while not done():
                rclpy.spin_once(watcher, timeout_sec=0.1)
                ended = [
                    f"{name}_node ended" for name, p in processes.items() if p.poll() is not None
                ]
                if ended or time.monotonic() > deadline:
                    log.seek(0)
                    raise ShieldError(f"{[*ended, failure][0]}. The nodes said:\n{log.read()}")

        in_sim = "--params-file", str(share() / "config/in_sim.yaml")
        goals = stack.takes_goals(driver)
        mapped = world == "crowd"  # people are surprise enough, and its furniture may be walls
        start("sim", *parameters(world=world, seed=seed, goals=goals, furniture_on_map=mapped))
        if shielded:
            start("record", *parameters(bag=str(bag)))
            start("shield", *in_sim, *parameters(barrier=barrier))
            wait(lambda: watcher.shield_ready, "the shield did not get its inputs")
        wait(
            lambda: watcher.drive.track and watcher.touching is not None, "the simulator is silent"
        )
        # Last, so that the whole drive is seen.
        for name, fixed, remappings in stack.parts(driver, bool(find_policy(profile))):
            renamed = [word for old, new in remappings for word in ("-r", f"{old}:={new}")]
            start(name, *in_sim, *renamed, *parameters(seed=seed, **dict(fixed)))
        wait(
            lambda: watcher.drive.seconds >= seconds,
            "the drive did not end",
            PATIENCE + 5 * seconds,
        )
        return watcher.drive
