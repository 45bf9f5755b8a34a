"""Simple controllers as a node: reckless ones to give the shield work, and a subgoal follower."""

import numpy as np
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry as OdometryMessage
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from crl_shield.evidence.drivers import DRIVERS
from crl_shield.messages import Odometry, Scan
from crl_shield.navigation.steering import follower_for
from crl_shield.nodes import common, level_scans
from crl_shield.nodes.controller import Controller
from crl_shield.robot import readers
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.sim.loop import Driver
from crl_shield.support.parameters import DriverParameters


class Reckless:
    """It starts once it has a scan, odometry, and someone who listens."""

    def __init__(self, node: Node, profile: Profile, driver: Driver) -> None:
        self._node, self._driver = node, driver
        self._scan: Scan | None = None
        self._odometry: Odometry | None = None
        self._output = node.create_publisher(TwistStamped, profile.topics.cmd_vel_in, common.SEND)
        level_scans.follow(node, profile, level_scans.looking_out(profile)[0], self._on_scan)
        node.create_subscription(OdometryMessage, profile.topics.odom, self._on_odom, common.LISTEN)
        node.create_timer(0.2, lambda: None, clock=Clock(clock_type=ClockType.STEADY_TIME))
        node.create_timer(profile.shield.period, self._drive)

    def _on_scan(self, scan: Scan) -> None:
        self._scan = scan

    def _on_odom(self, message: OdometryMessage) -> None:
        self._odometry = readers.read_odometry(message)

    def _drive(self) -> None:
        if self._scan and self._odometry and self._output.get_subscription_count():
            now = self._node.get_clock().now().nanoseconds * 1e-9
            linear, angular = self._driver(now, self._odometry, self._scan)
            self._output.publish(common.write_command(TwistStamped(), now, linear, angular))


class DriverNode(Node):
    def __init__(self) -> None:
        super().__init__("driver_node", **common.NODE_OPTIONS)
        settings = common.declare(self, DriverParameters)
        profile = load_profile(settings.robot)
        if settings.driver == "follower":
            Controller(self, profile, follower_for(profile))
        else:
            Reckless(
                self,
                profile,
                DRIVERS[settings.driver](profile, np.random.default_rng(settings.seed)),
            )


def main() -> int:
    return common.run(DriverNode)


if __name__ == "__main__":
    raise SystemExit(main())
