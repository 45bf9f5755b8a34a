"""The simulator as a node. Like the simplest real bases, it follows a command until the next."""

from typing import Any

import numpy as np
from geometry_msgs.msg import Point, PoseStamped, Vector3
from nav_msgs.msg import Odometry as OdometryMessage
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rosgraph_msgs.msg import Clock as ClockMessage
from sensor_msgs.msg import LaserScan, PointCloud2
from sensor_msgs.msg import Range as RangeMessage
from std_msgs.msg import Bool, ColorRGBA
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from crl_shield.messages import Cloud, Damage, Odometry, Range, Scan
from crl_shield.nodes import common
from crl_shield.nodes.surroundings import STARTING, SimulatedSurroundings
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile
from crl_shield.sim.contacts import Movers
from crl_shield.sim.faults import Fault, fault_names
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.walkers import Walkers
from crl_shield.sim.worlds import read_start, world_maker
from crl_shield.support.parameters import SimParameters

STEP = 0.01
"""Simulated seconds between clock messages."""
TYPES = {"lidar": LaserScan, "cloud": PointCloud2, "range": RangeMessage}


class SimNode(Node):
    def __init__(self) -> None:
        super().__init__("sim_node", **common.NODE_OPTIONS)
        self._settings = settings = common.declare(self, SimParameters)
        profile = load_profile(settings.robot)
        self._worlds = world_maker(settings.world, read_start(settings.start))
        self._faults = [Fault(name) for name in fault_names(settings.faults)]
        self.sim = Simulator(profile, settings.gui)
        self._surroundings = SimulatedSurroundings(self, settings, self.sim)
        self._reset()

        self._clock_out = self.create_publisher(ClockMessage, "/clock", 1)
        self._odom_out = self.create_publisher(OdometryMessage, profile.topics.odom, 10)
        self._readings_out = [
            self.create_publisher(TYPES[each.section], each.topic, 5) for each in profile.sensors
        ]
        self._damage_out = self.create_publisher(Bool, "damage", 100)
        self._truth_out = self.create_publisher(PoseStamped, "ground_truth", 100)
        self._people_out = self.create_publisher(MarkerArray, "ground_truth/people", 100)
        twist = common.command_type(settings.stamped, settings.ackermann, profile)
        self.create_subscription(twist, profile.topics.cmd_vel, self._on_command, common.LISTEN)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self._odom = OdometryMessage(child_frame_id="base_link")
        self._odom.header.frame_id = "odom"
        wall = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(STEP / settings.speed, self._advance, clock=wall)

    def _reset(self) -> None:
        sim, rng = self.sim, np.random.default_rng(self._settings.seed)
        world = self._worlds(rng, sim.physics.radius)
        hold = STARTING * self._settings.goals
        walkers = Walkers(world, sim.physics.radius, hold) if world.walkers else None
        sim.reset(world, rng, time=sim.time, faults=self._faults, movers=walkers)
        self._surroundings.survey()

    def _on_reset(self, _: Any, response: Any) -> Any:
        self._reset()
        response.success, response.message = True, "back at the start"
        return response

    def _on_command(self, message: Any) -> None:
        self.sim.command(*readers.read_command(message, self.sim.profile.drive.steering))

    def _advance(self) -> None:
        """One step per call. If the machine is too slow, simulated time falls behind."""
        clock = ClockMessage()
        messages = self.sim.run(STEP)
        common.set_stamp(clock.clock, self.sim.time)
        self._clock_out.publish(clock)
        for message in messages:
            if isinstance(message, Odometry):
                self._odom_out.publish(common.write_odometry(message, self._odom))
            elif isinstance(message, Damage):
                self._damage_out.publish(Bool(data=True))
            else:
                self._publish_reading(message)

    def _publish_reading(self, reading: Scan | Cloud | Range) -> None:
        place = self.sim.profile.place_of(reading)
        frame, publish = self.sim.profile.sensors[place].frame, self._readings_out[place].publish
        if isinstance(reading, Scan):
            publish(common.write_scan(reading._replace(frame=frame)))
        elif isinstance(reading, Cloud):
            publish(common.write_cloud(reading._replace(frame=frame)))
        else:
            publish(common.write_range(reading._replace(frame=frame)))
        if place == 0:
            self._damage_out.publish(Bool(data=self.sim.touching))
            truth = PoseStamped()
            truth.header.frame_id = "map"
            common.set_stamp(truth.header.stamp, self.sim.odometry.stamp)
            common.write_pose(truth.pose, self.sim.truth[:3])
            self._truth_out.publish(truth)
            if self.sim.referee and self._people_out.get_subscription_count():
                self._people_out.publish(_markers(self.sim.referee.movers, truth.header))
            self._surroundings.update()


def _markers(people: Movers, header: Any) -> MarkerArray:
    """A ball for each body, and one for each leg below it."""
    parts = {
        "bodies": (people.places, people.radius, 0.7),
        "legs": (people.legs().ravel(), people.leg_radius, 0.2),
    }
    markers = [
        Marker(
            header=header,
            ns=name,
            type=Marker.SPHERE_LIST,
            scale=Vector3(x=2 * radius, y=2 * radius, z=2 * radius),
            color=ColorRGBA(r=0.2, g=0.5, b=0.9, a=0.7),
            points=[Point(x=place.real, y=place.imag, z=height) for place in places.tolist()],
        )
        for name, (places, radius, height) in parts.items()
    ]
    return MarkerArray(markers=markers)


def main() -> int:
    return common.run(SimNode, lambda node: node.sim.physics.close())


if __name__ == "__main__":
    raise SystemExit(main())
