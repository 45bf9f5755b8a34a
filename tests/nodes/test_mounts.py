"""A real shield_node, with TF from another process."""

import math
import re
import subprocess
import sys

import numpy as np
import pytest
import tf_messages
import yaml
from driving import after, diagnosed
from remote import RemoteShield

from crl_shield import Reason
from crl_shield.robot.profile import load_profile
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, box, walls
from crl_shield.support.processes import die_with_parent

TURN_THE_LIDAR = """
import rclpy
from geometry_msgs.msg import TransformStamped
from tf2_msgs.msg import TFMessage
from crl_shield.nodes.common import LATCHED
rclpy.init()
node = rclpy.create_node("robot_state_publisher")
link = TransformStamped(child_frame_id="laser")
link.header.frame_id = "base_link"
link.transform.rotation.z, link.transform.rotation.w = 1.0, 0.0
node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[link]))
print(flush=True)
rclpy.spin(node)
"""


@pytest.fixture
def turned_by_tf(tmp_path, monkeypatch):
    (folder := tmp_path / "tf").mkdir()
    for name, value in tf_messages.build(folder).items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, "-c", TURN_THE_LIDAR]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=die_with_parent) as publisher:
        assert publisher.stdout.readline()
        yield
        publisher.kill()


def test_a_lidar_that_tf_turns_round_is_placed_by_tf_and_named(turned_by_tf, write_profile):
    """By its profile, the shield would take the wall ahead for one behind."""
    real = load_profile(write_profile(lidar={"mount": {"yaw": math.pi}}))
    with Simulator(real) as sim, RemoteShield("jackal") as shield:
        sim.reset(World([*walls(16, 6), box(2.1, 0, 0.2, 6)]), np.random.default_rng(0))
        status = diagnosed(shield, sim, lambda status: "by TF" in status.message)
        assert after(sim, shield, 2, 0, 4).reason is Reason.OBSTACLE
        assert (sim.damage, sim.truth.x > 1.5) == (0, True)
        findings = shield.doctor(lambda: not after(sim, shield, 0, 0, 0.05), seconds=2)
    (fix,) = (each["fix"] for each in findings if each["fault"] == "mount_mismatch")
    assert fix in status.message
    settled = load_profile(write_profile(**yaml.safe_load(re.search("`(.*)`", fix)[1])))
    assert settled.lidar[0].mount.close_to(real.lidar[0].mount)
