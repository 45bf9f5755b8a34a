"""The planner as a node: a map, a goal and budgets in; subgoals out."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid
from nav_msgs.msg import Path as PathMessage
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import String

from crl_shield.calibration.folder import default_folder
from crl_shield.navigation.budgets import load_budgets
from crl_shield.navigation.maps import Floor, checked_origin, read_map
from crl_shield.navigation.navigator import Navigator, State
from crl_shield.nodes import common
from crl_shield.nodes.locator import Locator
from crl_shield.nodes.wiring import full_name
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile
from crl_shield.support.errors import InputError
from crl_shield.support.parameters import PlannerParameters
from crl_shield.support.paths import user_path

TROUBLE = (State.REFUSED, State.BLOCKED)


def read_grid(message: OccupancyGrid) -> Floor:
    """As in Nav2's maps, −1 is unknown, up to 25 is free, and from 65 on is occupied."""
    info = message.info
    if not (0 < len(message.data) == info.width * info.height and 0.001 <= info.resolution <= 2):
        raise InputError("the map's size or resolution does not fit its data")
    origin = checked_origin(readers.read_pose(info.origin))
    cells = np.asarray(message.data, np.int8).reshape(info.height, info.width)
    free, resolution = (cells >= 0) & (cells <= 25), round(info.resolution, 6)
    return Floor(cells >= 65, free, resolution, origin)


class PlannerNode(Node):
    def __init__(self) -> None:
        super().__init__("dsgda_node", **common.NODE_OPTIONS)
        self._settings = settings = common.declare(self, PlannerParameters)
        self._profile, self._budgets = load_profile(settings.robot), load_budgets(settings.budgets)
        self._pool = ThreadPoolExecutor(1)
        self._navigator: Navigator | None = None
        self._floor: Floor | None = None
        self._goal: PoseStamped | None = None
        self._goals, self._updated = 0, -math.inf
        self._said: tuple[object, ...] = ()
        self._subgoals = common.publisher(self, PoseStamped, "subgoal", common.SEND)
        self._routes = common.publisher(self, PathMessage, "~/route", common.LATCHED)
        self._status = common.publisher(self, String, "~/status", common.LATCHED)
        self._diagnostics = common.publisher(self, DiagnosticArray, "/diagnostics", 10)
        self._locator = Locator(self, self._profile, settings.localisation, self._on_motion)
        if settings.map:
            self._use(read_map(user_path(settings.map)))
        else:
            common.subscription(self, OccupancyGrid, "map", self._on_map, common.LATCHED)
        common.subscription(self, PoseStamped, "goal_pose", self._on_goal, common.SEND)
        self.create_timer(1.0, self._diagnose, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _use(self, floor: Floor) -> None:
        settings, folder = self._settings, None
        if settings.persist:
            folder = Path(
                settings.learned_dir or default_folder(self._profile, self.get_namespace())
            )
            folder = user_path(folder)
        self._navigator = Navigator(
            floor, self._budgets, self._profile, folder, self._pool, settings.seed
        )

    def _on_map(self, message: OccupancyGrid) -> None:
        try:
            self._floor = read_grid(message)
        except InputError as error:
            self.get_logger().error(str(error))

    def _on_goal(self, message: PoseStamped) -> None:
        self._goal = message

    def _on_motion(self) -> None:
        now, odometry = self.get_clock().now().nanoseconds * 1e-9, self._locator.odometry
        if not odometry or self._locator.missing or 0 <= now - self._updated < 0.045:
            return
        self._updated, position = now, self._locator.position
        if self._floor and (
            self._goal or not self._navigator
        ):  # a trip ends on the map it began on
            self._stop()
            self._use(self._floor)
            self._floor = None
        if not (navigator := self._navigator):
            return
        if self._goal:
            self._start(navigator, position, self._goal)
        subgoal = navigator.update(now, position, odometry)
        changed = (said := (self._goals, navigator.state, navigator.route)) != self._said
        if subgoal is not None or (changed and self._goals):  # its own position stops the robot
            locator = self._locator
            point = locator.convert(
                position if subgoal is None else subgoal, "", locator.odom_frame
            )
            self._subgoals.publish(common.write_point(point, locator.odom_frame, now))
        if changed:
            self._said = said
            self._report(navigator, now)

    def _start(self, navigator: Navigator, position: complex, goal: PoseStamped) -> None:
        self._goal, self._goals = None, self._goals + 1
        try:
            navigator.go(position, self._locator.convert(*common.read_point(goal), ""))
        except InputError as error:
            navigator.end(State.REFUSED, str(error))

    def _report(self, navigator: Navigator, now: float) -> None:
        frame, route = self._locator.map_frame, navigator.route
        poses = [common.write_point(point, frame, now) for point in (route.points if route else ())]
        self._routes.publish(
            PathMessage(header=common.write_point(0j, frame, now).header, poses=poses)
        )
        status = {"version": 1, "goals": self._goals, **navigator.status()}
        self._status.publish(String(data=json.dumps(status)))
        if navigator.state in TROUBLE:
            self.get_logger().error(navigator.why)
        if navigator.state not in (State.PLANNING, State.DRIVING):
            self._save()

    def _diagnose(self) -> None:
        navigator, missing = self._navigator, self._locator.missing
        level, message = DiagnosticStatus.WARN, f"waiting for {missing or 'a map'}"
        if navigator and not missing:
            level = DiagnosticStatus.ERROR if navigator.state in TROUBLE else DiagnosticStatus.OK
            message = navigator.why or navigator.state.value
        name = full_name(self.get_namespace(), self.get_name())
        array = DiagnosticArray(status=[DiagnosticStatus(level=level, name=name, message=message)])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)

    def _save(self) -> None:
        try:
            if self._navigator and self._navigator.experience:
                self._navigator.experience.save()
        except OSError as error:
            self.get_logger().error(f"what was learned is not saved yet: {error}")

    def _stop(self) -> None:
        if self._navigator:
            self._navigator.end(State.IDLE)
            self._save()

    def finish(self) -> None:
        self._stop()
        self._pool.shutdown(cancel_futures=True)


def main() -> int:
    return common.run(PlannerNode, PlannerNode.finish)


if __name__ == "__main__":
    raise SystemExit(main())
