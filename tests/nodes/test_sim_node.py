import math

import pytest
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Odometry
from remote import Peer
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan, PointCloud2, Range
from std_msgs.msg import Bool
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from crl_shield.robot import readers


def test_the_simulator_node_drives_crashes_and_resets():
    with Peer() as peer:
        scans = peer.collect(LaserScan, "scan")
        damage = peer.collect(Bool, "damage", read=lambda m: m.data)
        odometry = peer.collect(Odometry, "odom", read=readers.read_odometry)
        clock = peer.collect(Clock, "clock", read=lambda m: readers.seconds(m.clock))
        truth = peer.collect(PoseStamped, "ground_truth", read=lambda m: m.pose.position)
        commands = peer.node.create_publisher(TwistStamped, "cmd_vel", 1)
        peer.start("sim", speed=3, seed=2, world="corridor")
        peer.wait(
            lambda: (
                scans
                and odometry
                and clock
                and damage
                and truth
                and commands.get_subscription_count()
            )
        )
        assert (scans[-1].header.frame_id, len(scans[-1].ranges)) == ("laser", 720)
        assert not any(damage)
        start, command = truth[-1], TwistStamped()
        command.twist.linear.x = 2.0
        peer.wait(lambda: commands.publish(command) or any(damage))
        assert math.hypot(*odometry[-1][:2]) > 0.1

        assert peer.call(Trigger, "sim_node/reset").success
        peer.spin(0.5)
        assert odometry[-1][:3] == pytest.approx((0, 0, 0), abs=0.005)
        assert (truth[-1].x, truth[-1].y) == pytest.approx((start.x, start.y), abs=0.005)
        assert list(clock) == sorted(clock)


def test_the_simulator_node_shows_where_its_people_are():
    with Peer() as peer:
        people = peer.collect(MarkerArray, "ground_truth/people", read=lambda m: m.markers)
        peer.start("sim", speed=3, seed=77, world="crowd")
        peer.wait(lambda: len(people) > 1 and people[-1][0].points != people[0][0].points)
        bodies, legs = people[-1]
        assert (bodies.header.frame_id, bodies.scale.x, legs.scale.x) == ("map", 0.5, 0.12)
        assert len(legs.points) == 2 * len(bodies.points) > 0
        for i, leg in enumerate(legs.points):
            body = bodies.points[i // 2]
            assert math.hypot(leg.x - body.x, leg.y - body.y) < 0.2


def test_the_simulator_node_publishes_clouds_and_ranges_without_a_planar_lidar(write_profile):
    cliff = {"frame": "cliff", "rate": 20, "noise": 0, "mount": {"z": 0.1, "pitch": "90 deg"}}
    with Peer() as peer:
        clouds, ranges = peer.collect(PointCloud2, "points"), peer.collect(Range, "range")
        damage = peer.collect(Bool, "damage", read=lambda m: m.data)
        peer.start("sim", robot=write_profile("jackal_3d", range=cliff), world="drops")
        peer.wait(lambda: clouds and ranges and damage)
        cloud = readers.read_cloud(clouds[-1], 0)
        assert (cloud.frame, cloud.points.size) == ("lidar_3d", 16 * 900 * 3)
        assert cloud.points.reshape(16, 900, 3)[-1, :, 2] == pytest.approx(-0.36, abs=0.03)
        assert ranges[-1].header.frame_id == "cliff"
        assert ranges[-1].range == pytest.approx(0.1, abs=0.002) and not any(damage)
