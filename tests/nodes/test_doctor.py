import json
import math
import re

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import Twist, TwistStamped
from remote import Peer
from std_msgs.msg import Int32, String

from crl_shield import Shield
from crl_shield.messages import Scan
from crl_shield.nodes import common
from crl_shield.robot.profile import load_profile
from crl_shield.support.resources import share


def doctor(peer, meanwhile=lambda: None, seconds=4):
    return {each["fault"]: each["detail"] for each in peer.doctor(meanwhile, seconds)}


def start_shield(peer, **values):
    ready = peer.collect(Int32, "shield_node/damage_budget", common.LATCHED)
    peer.start("shield", persist=False, **values)
    peer.wait(lambda: ready)


def stop_and_go(peer):
    commands = peer.node.create_publisher(TwistStamped, "cmd_vel_in", 1)
    clock = peer.node.get_clock()

    def step():
        command, phase = TwistStamped(), clock.now().nanoseconds * 1e-9 % 3
        command.twist.linear.x = 0.2 if phase < 0.5 else -0.2 if 1.5 < phase < 2 else 0.0
        commands.publish(command)
        peer.spin(0.03)

    return step


def test_no_shield():
    with Peer() as peer:
        assert [*doctor(peer)] == ["no_shield"]


def test_a_shield_that_turns_up_late_is_examined():
    """Two stand-ins say what a shield would: the second, well after doctor has found the first."""
    with Peer() as peer:

        def announce(name):
            topic, twist = f"{peer.namespace}/{name}", "geometry_msgs/msg/Twist"
            links = [[role, f"{topic}/{role}", twist] for role in ("command", "output")]
            links.append(["odom", f"{topic}/odom", "nav_msgs/msg/Odometry"])
            wiring = {"node": topic, "dead_time": 0.1, "links": links, "clock": None}
            findings = [{"fault": name, "detail": "", "fix": "none"}]
            for ending, values in ("findings", findings), ("wiring", wiring):
                out = peer.node.create_publisher(String, f"{name}/{ending}", common.LATCHED)
                out.publish(String(data=json.dumps(values)))
            return out

        first, late = announce("first"), []

        def meanwhile():
            if first.get_subscription_count() and not late:
                peer.spin(1.5)
                late.append(announce("late"))

        assert {"first", "late"} <= doctor(peer, meanwhile, seconds=5).keys()


def test_a_healthy_graph_has_no_finding():
    with Peer() as peer:
        peer.start("sim")
        start_shield(peer, use_sim_time=True)
        assert doctor(peer, stop_and_go(peer)) == {}


def test_slow_rates_skew_and_latency(write_profile):
    with Peer() as peer:
        peer.start("sim", robot=write_profile(conditions={"latency": 0.3}, lidar={"rate": 8}))
        start_shield(peer)
        findings = doctor(peer, stop_and_go(peer))
    # A busy machine may also cause real gaps.
    assert findings.keys() - {"gaps"} == {"slow_rate", "clock_skew", "latency"}
    assert "the profile says 15 Hz" in findings["slow_rate"]


def test_types_qos_frames_and_a_bypass():
    with Peer() as peer:
        peer.start("sim", robot=str(share() / "config/robots/jackal_front_lidar.yaml"))
        start_shield(peer, use_sim_time=True)
        peer.node.create_publisher(Twist, "cmd_vel_in", 1)
        peer.node.create_publisher(TwistStamped, "cmd_vel", 1)
        peer.collect(TwistStamped, "cmd_vel", common.LATCHED)
        findings = doctor(peer)
    assert findings.keys() == {"type_mismatch", "qos_mismatch", "wrong_frame", "bypass"}
    assert f"{peer.namespace}/peer also publishes" in findings["bypass"]


def test_missing_neighbours():
    with Peer() as peer:
        start_shield(peer)
        assert doctor(peer, seconds=1).keys() == {"no_publisher", "no_base"}


def sensor_faults(peer, robot, faults, expected, linear, **simulated):
    """Start a robot. Returns what drives it on, and what tells that its shield has found all."""
    found = peer.collect(String, "shield_node/findings", common.LATCHED, lambda m: m.data)
    start_shield(peer, robot=robot, use_sim_time=True)
    peer.start("sim", robot=robot, faults=faults, **simulated)
    commands = peer.node.create_publisher(TwistStamped, "cmd_vel_in", 1)

    def step():
        commands.publish(common.write_command(TwistStamped(), 0.0, linear, 0.0))
        peer.spin(0.03)

    return step, lambda: found and expected <= {each["fault"] for each in json.loads(found[-1])}


def profile_lines(findings, fault):
    fixes = " ".join(each["fix"] for each in findings if each["fault"] == fault)
    return [yaml.safe_load(line) for line in re.findall(r"`(\w+: \{.*?\})`", fixes)]


def test_late_and_uneven_sensors_a_mast_and_sun(write_profile):
    faults = "late_scans, late_odometry, slow_scans, mast, sun"
    expected = {"late", "gaps", "own_parts", "specks"}
    with Peer() as peer:
        step, ready = sensor_faults(peer, "jackal", faults, expected, 0.0)
        peer.wait(lambda: step() or ready())
        findings = peer.doctor(step, seconds=2)
    assert expected <= {each["fault"] for each in findings} <= expected | {"slow_rate"}

    def settled(fault):
        lines = profile_lines(findings, fault)
        return {next(iter(line)): load_profile(write_profile(**line)) for line in lines}

    late = settled("late")
    assert late["lidar"].lidar[0].clock_offset == pytest.approx(0.65, abs=0.1)
    assert late["odometry"].odometry.clock_offset == pytest.approx(0.275, abs=0.1)
    assert settled("gaps")["lidar"].lidar[0].rate == pytest.approx(3.4, abs=0.5)
    ((low, high),) = settled("own_parts")["lidar"].lidar[0].masked
    assert -0.2 < low < -0.08 and 0.08 < high < 0.2


def test_a_frozen_lidar_and_stuck_odometry_are_each_named_with_their_robot():
    with Peer() as one, Peer() as other:
        robots = [
            sensor_faults(peer, "jackal", fault, {fault}, 0.3, seed=3)
            for peer, fault in ((one, "frozen_scan"), (other, "stuck_odometry"))
        ]
        one.wait(lambda: all([step() or ready() for step, ready in robots]))  # noqa: C419
        findings = one.doctor(lambda: any(step() for step, _ in robots), 2, namespace="/")
    for peer, fault in (one, "frozen_scan"), (other, "stuck_odometry"):
        (found,) = (
            each
            for each in findings
            if each["fault"] in ("frozen_scan", "stuck_odometry")
            and each["detail"].startswith(f"{peer.namespace}/shield_node: ")
        )
        assert found["fault"] == fault and "restart its driver" in found["fix"]


@pytest.mark.parametrize("frame", ["front_laser", "not_in_the_urdf"])
def test_the_line_for_a_wrong_frame_loads(write_profile, frame):
    shield = Shield("jackal")
    shield.scan(1.0, Scan(np.ones(360), 0.0, math.tau / 360, 0.05, 20.0, frame=frame))
    (line,) = profile_lines([each._asdict() for each in shield.findings()], "wrong_frame")
    assert load_profile(write_profile(**line)).lidar[0].frame == frame


def test_a_filtered_sector(write_profile):
    with Peer() as peer:
        step, ready = sensor_faults(peer, "jackal", "filtered", {"dead_sector"}, 0.0)
        peer.wait(lambda: step() or ready())
        findings = peer.doctor(step, seconds=2)
    assert [each["fault"] for each in findings] == ["dead_sector"]
    masked, open_field = (
        load_profile(write_profile(**line)).lidar[0]
        for line in profile_lines(findings, "dead_sector")
    )
    assert masked.masked[0] == pytest.approx((-0.92, 0.92), abs=0.06) and open_field.open_field


def test_a_lidar_that_is_blind_beyond_its_declared_minimum(write_profile):
    """The robot is held against a wall, which the lidar loses at 0.14 m."""
    robot, facing_a_wall = "turtlebot3_burger", {"world": "corridor", "start": "0, 0, 1.57"}
    with Peer() as peer:
        step, ready = sensor_faults(
            peer, robot, "short_sighted", {"range_min"}, 0.22, speed=2, **facing_a_wall
        )
        peer.wait(lambda: step() or ready())
        (line,) = profile_lines(peer.doctor(step, seconds=2), "range_min")
    assert 0.14 <= load_profile(write_profile(robot, **line)).lidar[0].range_min <= 0.15
