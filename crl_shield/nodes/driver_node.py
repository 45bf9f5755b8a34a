"""A reckless controller as a node, to show the shield something to do."""

import numpy as np
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry as OdometryMessage
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from sensor_msgs.msg import LaserScan

from crl_shield.messages import Odometry, Scan
from crl_shield.nodes import common
from crl_shield.parameters import DriverParameters
from crl_shield.profile import load_profile
from crl_shield.sim.drivers import DRIVERS


class DriverNode(Node):
    """It starts once it has a scan, odometry, and someone who listens."""

    def __init__(self) -> None:
        super().__init__("driver_node")
        settings = common.declare(self, DriverParameters)
        profile = load_profile(settings.robot)
        self._scan: Scan | None = None
        self._odometry: Odometry | None = None
        self._output = self.create_publisher(TwistStamped, profile.topics.cmd_vel_in, common.SEND)
        self.create_subscription(LaserScan, profile.lidar[0].topic, self._on_scan, common.LISTEN)
        self.create_subscription(OdometryMessage, profile.topics.odom, self._on_odom, common.LISTEN)
        self.create_timer(0.2, lambda: None, clock=Clock(clock_type=ClockType.STEADY_TIME))
        if settings.driver in DRIVERS:
            self._driver = DRIVERS[settings.driver](profile, np.random.default_rng(settings.seed))
            self.create_timer(profile.shield.period, self._drive)

    def _on_scan(self, message: LaserScan) -> None:
        self._scan = common.read_scan(message, 0)

    def _on_odom(self, message: OdometryMessage) -> None:
        self._odometry = common.read_odometry(message)

    def _drive(self) -> None:
        if self._scan and self._odometry and self._output.get_subscription_count():
            now, message = self.get_clock().now().to_msg(), TwistStamped()
            command = self._driver(common.seconds(now), self._odometry, self._scan)
            message.header.stamp = now
            message.twist.linear.x, message.twist.angular.z = map(float, command)
            self._output.publish(message)


def main() -> int:
    return common.run(DriverNode)


if __name__ == "__main__":
    raise SystemExit(main())
