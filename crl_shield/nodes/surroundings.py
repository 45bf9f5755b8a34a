"""What surrounds a simulated robot: a map server, a perfect localiser, and someone with errands."""

import array
import math

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node

from crl_shield.navigation.graph import Graph
from crl_shield.nodes import common
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import START_ROOM, floor_of
from crl_shield.support.errors import InputError
from crl_shield.support.parameters import SimParameters

FIX_PERIOD = 0.2
PATIENCE = 4.0
"""A robot that has stayed within half a metre for this long gets another goal, s."""
STARTING = 60.0
"""Until it has first moved, it gets the same one for this long: its nodes may be starting, s."""


class SimulatedSurroundings:
    def __init__(self, node: Node, settings: SimParameters, sim: Simulator) -> None:
        self._settings, self._sim = settings, sim
        self._map = common.publisher(node, OccupancyGrid, "map", common.LATCHED)
        self._fixes = common.publisher(node, PoseWithCovarianceStamped, "amcl_pose", common.LATCHED)
        self._handing_out, self._given = settings.goals, list[complex]()
        if settings.goals:
            self._goals = common.publisher(node, PoseStamped, "goal_pose", common.SEND)
            common.subscription(node, PoseStamped, "goal_pose", self._on_goal, common.SEND)

    def survey(self) -> None:
        """After the simulator has been reset."""
        sim, name = self._sim, self._settings.world
        floor = floor_of(name, sim.world, walls_only=not self._settings.furniture_on_map)
        cells = np.where(
            floor.free, np.int8(0), np.where(floor.occupied, np.int8(100), np.int8(-1))
        )
        grid = OccupancyGrid(data=array.array("b", cells.tobytes()))
        grid.header.frame_id, grid.info.resolution = "map", floor.resolution
        grid.info.height, grid.info.width = cells.shape
        common.write_pose(grid.info.origin, floor.origin)
        self._map.publish(grid)
        self._began = 0.0
        self._rng, self._fixed = np.random.default_rng(self._settings.seed), -math.inf
        self._goal: complex | None = None
        if self._handing_out:
            start = complex(*sim.world.start[:2])
            try:
                room = sim.physics.radius + START_ROOM / 2
                self._places = Graph(floor_of(name, sim.world), 0.4, room, start).points
            except InputError:
                self._places = np.array([start])

    def _on_goal(self, message: PoseStamped) -> None:
        self._handing_out &= common.read_point(message)[0] in self._given

    def update(self) -> None:
        sim = self._sim
        if sim.time < self._fixed + FIX_PERIOD:
            return
        self._fixed, fix = sim.time, PoseWithCovarianceStamped()
        fix.header.frame_id = "map"
        common.set_stamp(fix.header.stamp, sim.odometry.stamp)
        common.write_pose(fix.pose.pose, sim.truth[:3])
        self._fixes.publish(fix)
        if self._handing_out and self._goals.get_subscription_count() > 1:
            self._hand_out(complex(*sim.truth[:2]))

    def _hand_out(self, position: complex) -> None:
        now, patience = self._sim.time, PATIENCE + 1 / self._sim.profile.limits.linear
        if self._goal is None or abs(position - self._stood[0]) > 0.5:
            self._stood: tuple[complex, float] = position, now
        if (
            self._goal is None
            or abs(position - self._goal) < 0.5
            or now > self._stood[1] + patience
        ):
            if self._goal is None or self._sim.distance > 0.5 or now > self._began + STARTING:
                distances = np.abs(self._places - position)
                far = self._places[distances >= min(6.0, 0.6 * distances.max())]
                self._goal, self._began = complex(self._rng.choice(far)), now
                self._given = [*self._given[-9:], self._goal]
            self._stood = position, now
            self._goals.publish(common.write_point(self._goal, "map", now))
