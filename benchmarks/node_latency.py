"""Round trips through shield_node beside a bare rclpy relay, over Fast DDS, in the same run.

Commands go to each in alternating blocks. Only the shield also receives scans and odometry, at
the profile's rates, and a wall is close enough that half of the commands have to be replaced.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from page import table

from crl_shield.messages import Odometry
from crl_shield.robot.profile import load_profile
from crl_shield.sim.lidar import SimulatedLidar
from crl_shield.sim.world import World, walls
from crl_shield.support.processes import (
    die_with_parent,
    node_process,
    parameters,
    private_ros_environment,
)

RELAY = """
import rclpy
from geometry_msgs.msg import TwistStamped
from crl_shield.nodes.common import LISTEN, SEND, publisher, subscription
rclpy.init()
node = rclpy.create_node("relay")  # with the shield's QoS, and as little else as rclpy allows
output = publisher(node, TwistStamped, "relay_out", SEND)
subscription(node, TwistStamped, "relay_in", output.publish, LISTEN)
rclpy.spin(node)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trips", type=int, default=3000, help="through each")
    parser.add_argument("--rate", type=float, default=200, help="commands per second")
    parser.add_argument("--beams", type=int, default=720)
    args = parser.parse_args()
    os.environ.update(private_ros_environment())

    import rclpy
    from geometry_msgs.msg import TwistStamped
    from nav_msgs.msg import Odometry as OdometryMessage
    from sensor_msgs.msg import LaserScan

    from crl_shield.nodes.common import write_odometry, write_scan

    profile, rng = load_profile("jackal"), np.random.default_rng(0)
    lidar = SimulatedLidar(replace(profile.lidar[0], beams=args.beams), 0)
    room = World(np.array(walls(1.8, 3)))
    # Each has its own noise. The shield would take one scan, repeated, for a frozen lidar.
    scans = itertools.cycle([write_scan(lidar.scan(room, room.start, 0, rng)) for _ in range(100)])
    odometry = itertools.repeat(
        write_odometry(Odometry(0.0, 0.0, 0.0, 0.0, 0.0), OdometryMessage())
    )

    rclpy.init()
    node, sensors = rclpy.create_node("client"), rclpy.create_node("sensors")
    feeds = [
        (sensors.create_publisher(LaserScan, "scan", 1), scans, 1 / profile.lidar[0].rate),
        (sensors.create_publisher(OdometryMessage, "odom", 1), odometry, 1 / profile.odometry.rate),
    ]
    due, replies = [0.0, 0.0], {}

    def on_reply(message: TwistStamped) -> None:
        replies.setdefault(message.header.frame_id, (time.perf_counter(), message.twist.linear.x))

    inputs = {}
    for name, topics in {
        "shield": ("cmd_vel_in", "cmd_vel"),
        "relay": ("relay_in", "relay_out"),
    }.items():
        inputs[name] = node.create_publisher(TwistStamped, topics[0], 1)
        node.create_subscription(TwistStamped, topics[1], on_reply, 1)
    executor = rclpy.executors.SingleThreadedExecutor()
    executor.add_node(node)

    def trip(name: str, number: int) -> tuple[float, float] | None:
        """Waits a random time, so that commands meet sensor messages in every phase."""
        end = time.perf_counter() + rng.uniform(0.5, 1.5) / args.rate
        while True:
            for i, (publisher, messages, interval) in enumerate(feeds):
                if (now := time.perf_counter()) >= due[i]:
                    publisher.publish(next(messages))
                    due[i] = now + interval
            if now >= end:
                break
            executor.spin_once(max(min(end, *due) - time.perf_counter(), 0))
        command = TwistStamped()
        command.header.frame_id = key = f"{name}{number}"
        command.twist.linear.x = 2.0 if number % 2 else 0.3
        start = time.perf_counter()
        inputs[name].publish(command)
        while key not in replies and time.perf_counter() < start + 0.1:
            executor.spin_once(0.1)
        arrived, speed = replies.pop(key, (None, None))
        return arrived and (arrived - start, speed)

    with ExitStack() as stack:
        stack.enter_context(node_process("shield", *parameters(persist=False), log=sys.stderr))
        relay = subprocess.Popen([sys.executable, "-c", RELAY], preexec_fn=die_with_parent)
        stack.callback(relay.wait)
        stack.callback(relay.kill)
        for name in inputs:
            if not any((trip(name, -n) or (0, 0))[1] for n in range(1, 400)):
                sys.exit(f"the {name} does not answer")
        trips = {name: [] for name in inputs}
        for number in range(2 * args.trips):
            name = [*inputs][number // 200 % 2]
            trips[name].append(trip(name, number))

    rows = []
    for name, samples in trips.items():
        seconds, speeds = np.array([sample or (0.1, 0) for sample in samples]).T
        times = (f"{time * 1e6:,.0f} µs" for time in np.percentile(seconds, [50, 99]))
        rows.append([name, *times, samples.count(None), f"{np.mean(speeds > 0):.0%}"])
    table(["Through", "Median", "99th percentile", "Lost", "Moving"], rows)


if __name__ == "__main__":
    main()
