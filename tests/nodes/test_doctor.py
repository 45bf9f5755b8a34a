import json
import subprocess
import sys

from geometry_msgs.msg import Twist, TwistStamped
from remote import Peer
from std_msgs.msg import Int32

from crl_shield.nodes import common
from crl_shield.support.resources import share


def doctor(peer, meanwhile=lambda: None):
    command = [
        sys.executable,
        "-m",
        "crl_shield",
        "doctor",
        "--json",
        "--namespace",
        peer.namespace,
    ]
    with subprocess.Popen([*command, "--seconds", "4"], stdout=subprocess.PIPE) as process:
        peer.wait(lambda: meanwhile() or process.poll() is not None)
        findings = json.loads(process.stdout.read())["findings"]
    assert process.returncode == bool(findings)
    assert all(finding["fix"] for finding in findings)
    return {finding["fault"]: finding["detail"] for finding in findings}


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
    assert findings.keys() == {"slow_rate", "clock_skew", "latency"}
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
        assert doctor(peer).keys() == {"no_publisher", "no_base"}
