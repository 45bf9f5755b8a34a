"""The cost of point clouds: from Python, and through shield_node over Fast DDS.

From Python, each cloud of a flat-out drive through clutter is timed once, with the next decision.
The node gets depth frames at 30 Hz from another process, beside scans, odometry and commands, while
the robot stands before a wall.
"""

import argparse
import array
import itertools
import multiprocessing
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from page import table

from crl_shield import Shield
from crl_shield.evidence.drivers import FlatOutDriver
from crl_shield.messages import Cloud, Odometry
from crl_shield.robot.profile import Profile, as_values, load_profile
from crl_shield.shield.tables import load_barrier
from crl_shield.sim.depth import SimulatedCloud
from crl_shield.sim.lidar import SimulatedLidar
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls
from crl_shield.sim.worlds import world_maker
from crl_shield.support.processes import die_with_parent

ROOM, RATE = World(np.array(walls(3, 3))), 30


def with_cloud(robot: str, **changes: object) -> Profile:
    profile = load_profile(robot)
    return replace(profile, cloud=(replace(profile.cloud[0], **changes),))


def padded(points: np.ndarray, point_step: int) -> np.ndarray:
    wide = np.zeros((*points.shape[:-1], point_step // 4), np.float32)
    wide[..., :3] = points
    return wide


class Timed(Shield):
    def __init__(self, profile: Profile) -> None:
        self.times, self._intake = [], 0.0
        super().__init__(profile, learning=False)
        self.times.clear()

    def cloud(self, now: float, cloud: Cloud) -> None:
        cloud = cloud._replace(points=padded(cloud.points, 16)[..., :3])
        start = time.perf_counter()
        super().cloud(now, cloud)
        self._intake = time.perf_counter() - start

    def filter(self, now: float, linear: float, angular: float):
        start = time.perf_counter()
        decision = super().filter(now, linear, angular)
        if self._intake and not decision.reason.is_fault:
            self.times.append(self._intake + time.perf_counter() - start)
        self._intake = 0.0
        return decision


def from_python(profile: Profile, episodes: int, seed: int) -> list[object]:
    shield, distance = Timed(profile), 0.0
    with Simulator(profile) as sim:
        for episode in range(episodes):
            rng = np.random.default_rng([seed, episode])
            sim.reset(world_maker("mixed")(rng, sim.physics.radius), rng)
            shield.reset()
            list(drive(sim, FlatOutDriver(profile, rng), shield, 4))
            distance += sim.distance
    sensor, times = profile.cloud[0], np.array(shield.times[1:]) * 1000
    figures = (f"{each:.2f} ms" for each in (times.mean(), *np.percentile(times, [50, 99])))
    points = f"`{profile.name}`, {sensor.rows * sensor.columns:,} points"
    return [points, *figures, len(times), f"{distance:.1f} m"]


def driver(profile: Profile, namespace: str, point_step: int) -> None:
    """Of the camera, or with a `point_step` of 0, of the lidar and the base: a process each."""
    import rclpy
    from nav_msgs.msg import Odometry as OdometryMessage
    from rclpy.serialization import serialize_message

    from crl_shield.nodes import common

    die_with_parent()
    rclpy.init(args=[])
    node, rng = (
        rclpy.create_node(f"driver_{point_step}", namespace=namespace),
        np.random.default_rng(0),
    )

    def repeat(publisher: object, rate: float, messages: list[object]) -> None:
        ready = itertools.cycle(map(serialize_message, messages))
        node.create_timer(1 / rate, lambda: publisher.publish(next(ready)))

    # Each reading has its own noise, or the sensor would be taken for frozen.
    if point_step:
        sensor, messages = profile.cloud[0], []
        for _ in range(13):
            cloud = SimulatedCloud(sensor, 0).cloud(ROOM, ROOM.start, 0, rng)
            messages.append(message := common.write_cloud(cloud))
            message.point_step, message.row_step = point_step, point_step * message.width
            message.data = array.array("B", padded(cloud.points, point_step).tobytes())
    else:
        sensor, at_rest = profile.lidar[0], Odometry(0.0, 0.0, 0.0, 0.0, 0.0)
        scans = (SimulatedLidar(sensor, 0).scan(ROOM, ROOM.start, 0, rng) for _ in range(50))
        messages = [*map(common.write_scan, scans)]
        odometry = node.create_publisher(OdometryMessage, "odom", 1)
        repeat(odometry, profile.odometry.rate, [common.write_odometry(at_rest, OdometryMessage())])
    repeat(common.sensor_publisher(node, sensor), sensor.rate, messages)
    rclpy.spin(node)


def cpu_seconds(pid: int) -> float:
    """Of all its threads, DDS's too."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def through_the_node(profile: Profile, point_step: int, seconds: float) -> list[object]:
    from geometry_msgs.msg import TwistStamped
    from remote import Peer
    from std_msgs.msg import UInt8MultiArray

    from crl_shield.bags.pages import read_page

    rng, numbers, replies = np.random.default_rng(0), itertools.count(), {}
    with Peer() as peer:
        path = Path(peer.enter_context(tempfile.TemporaryDirectory())) / "robot.yaml"
        path.write_text(yaml.safe_dump(as_values(profile)))
        load_barrier(profile, "").save(path.with_name(profile.own_barrier.name))
        shield = peer.start("shield", robot=str(path), persist=False)
        for step in 0, point_step:
            arguments = profile, peer.namespace, step
            process = multiprocessing.get_context("spawn").Process(target=driver, args=arguments)
            process.start()
            peer.callback(process.kill)
        commands = peer.node.create_publisher(TwistStamped, "cmd_vel_in", 1)

        def on_reply(message: TwistStamped) -> None:
            reply = time.perf_counter(), message.twist.linear.x
            replies.setdefault(message.header.frame_id, reply)

        peer.collect(TwistStamped, "cmd_vel", 1, on_reply)

        def trip() -> tuple[float, float]:
            """Waits a random time, so that commands meet clouds in every phase."""
            time.sleep(rng.uniform(0.01, 0.03))
            command = TwistStamped()
            command.header.frame_id = key = str(next(numbers))
            command.twist.linear.x, start = 0.3, time.perf_counter()
            commands.publish(command)
            peer.spin(0.1, lambda: key in replies)
            arrived, speed = replies.pop(key, (start + 0.1, 0.0))
            return arrived - start, speed

        peer.wait(lambda: trip()[1] > 0, 120)
        began, used, trips = time.monotonic(), cpu_seconds(shield.pid), []
        while time.monotonic() < began + seconds:
            trips.append(trip())
        share = (cpu_seconds(shield.pid) - used) / (time.monotonic() - began)

        # Afterwards, because the journal has its own cost: how many clouds does the shield use?
        pages = peer.collect(
            UInt8MultiArray, "shield_node/journal", read=lambda m: m.data.tobytes()
        )
        peer.wait(lambda: trip() and len(pages) > 200)
    entries = (entry for page in pages for entry in read_page(page, profile)[2])
    taken = [values[0][0] for kind, *values in entries if kind == "rays"]
    delays, speeds = np.array(trips).T
    return [
        f"{profile.cloud[0].columns} × {profile.cloud[0].rows}, {point_step} bytes a point",
        f"{(len(taken) - 1) / (taken[-1] - taken[0]):.1f} Hz",
        f"{share:.0%}",
        *(f"{delay * 1000:.2f} ms" for delay in np.percentile(delays, [50, 99])),
        f"{np.mean(speeds > 0):.0%} of {len(trips):,}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=5, help="from Python; 0 for none")
    parser.add_argument("--seconds", type=float, default=30, help="through the node; 0 for none")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    lidar = with_cloud("jackal_3d", rows=16, columns=1500)
    camera = with_cloud("turtlebot4_depth", rows=480, columns=640)
    if args.episodes:
        table(
            ["A cloud and a decision", "Mean", "Median", "99th percentile", "Clouds", "Driven"],
            [from_python(profile, args.episodes, args.seed) for profile in (lidar, camera)],
        )
    if args.seconds:
        camera = with_cloud("turtlebot4_depth", rows=480, columns=640, rate=RATE)
        small = with_cloud("turtlebot4_depth", rate=RATE)
        table(
            ["Through the node", "Used", "Of a core", "Command", "99th percentile", "Moving"],
            [
                through_the_node(*each, args.seconds)
                for each in ((small, 16), (camera, 16), (camera, 32))
            ],
        )


if __name__ == "__main__":
    main()
