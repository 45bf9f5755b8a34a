"""What the nodes that drive to a subgoal share."""

import math
from collections.abc import Callable

from geometry_msgs.msg import PoseStamped
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from crl_shield.messages import Linear, Scan, relative
from crl_shield.navigation.steering import REACHED, Steering
from crl_shield.nodes import common, level_scans
from crl_shield.nodes.locator import Locator
from crl_shield.robot.profile import Profile
from crl_shield.support.errors import InputError

ODOMETRY = -1
"""Its place among the indices of the sensors."""


class Controller:
    """Sends `steer`'s command every period of the shield, until the subgoal is reached.

    Then it sends one stop and goes quiet. So it does when a sensor falls silent. Either way it
    calls `rest`.
    """

    def __init__(
        self,
        node: Node,
        profile: Profile,
        steer: Steering,
        *,
        localisation: str = "amcl_pose",
        stamped: bool = True,
        rest: Callable[[], None] = lambda: None,
    ) -> None:
        self._node, self._profile, self._steer, self._rest = node, profile, steer, rest
        self._moving = False
        self._goal: tuple[complex, str] | None = None
        self._scans: dict[int, Scan] = {}
        self._expires = dict.fromkeys([ODOMETRY, *level_scans.looking_out(profile)], -math.inf)
        self._twist = common.twist_type(stamped)()
        self._output = common.publisher(
            node, type(self._twist), profile.topics.cmd_vel_in, common.SEND
        )
        self._locator = Locator(node, profile, localisation, self._on_motion)
        for index in level_scans.looking_out(profile):
            level_scans.follow(node, profile, index, self._on_scan)
        common.subscription(node, PoseStamped, "subgoal", self._on_goal, common.SEND)
        node.create_timer(profile.shield.period, self._drive)
        node.create_timer(0.2, lambda: None, clock=Clock(clock_type=ClockType.STEADY_TIME))

    @property
    def now(self) -> float:
        return float(self._node.get_clock().now().nanoseconds * 1e-9)

    def _on_motion(self) -> None:
        self._expires[ODOMETRY] = self.now + self._profile.odometry.timeout

    def _on_scan(self, scan: Scan) -> None:
        self._scans[scan.lidar] = scan
        self._expires[scan.lidar] = self.now + self._profile.sensors[scan.lidar].timeout

    def _on_goal(self, message: PoseStamped) -> None:
        point, frame = common.read_point(message)
        locator = self._locator
        try:  # one in the base's frame is fixed now; one on the map follows the localiser
            self._goal = (
                (point, frame)
                if frame in ("", locator.map_frame)
                else (locator.convert(point, frame, locator.odom_frame), locator.odom_frame)
            )
        except InputError as error:
            self._goal = None
            self._node.get_logger().error(str(error), throttle_duration_sec=2)

    def _drive(self) -> None:
        now, command = self.now, self._command()
        if command is None and self._moving:
            self._rest()
        if command or self._moving:
            self._output.publish(common.write_command(self._twist, now, *(command or (0.0, 0.0))))
        self._moving = command is not None

    def _command(self) -> tuple[Linear, float] | None:
        locator, odometry = self._locator, self._locator.odometry
        if not (self._goal and odometry and self.now <= min(self._expires.values())):
            return None
        try:
            point = locator.convert(*self._goal, locator.odom_frame)
        except InputError as error:
            self._node.get_logger().warning(str(error), throttle_duration_sec=2)
            return None
        ahead = complex(*relative(odometry[:3], (point.real, point.imag, 0))[:2])
        if abs(ahead) < REACHED:
            self._goal = None
            return None
        return self._steer(ahead, odometry, list(self._scans.values()))

    def stop(self) -> None:
        self._goal = None
        self._drive()
