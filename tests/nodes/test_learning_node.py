"""What a real shield_node learns, and what it keeps across a restart."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tf_messages
from driving import diagnosed, value
from online import hold
from remote import RemoteShield
from std_srvs.srv import SetBool

from crl_shield import Reason
from crl_shield.robot.profile import load_profile
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, box, walls
from crl_shield.support.processes import die_with_parent

LOCALISER = """
import sys, rclpy
from geometry_msgs.msg import TransformStamped
from tf2_msgs.msg import TFMessage
rclpy.init()
node = rclpy.create_node("amcl")
link = TransformStamped(child_frame_id="odom")
link.header.frame_id = "map"
publisher = node.create_publisher(TFMessage, sys.argv[1], 10)
for line in sys.stdin:
    link.transform.translation.x = float(line)
    publisher.publish(TFMessage(transforms=[link]))
    print(flush=True)
"""
GLASS = [*walls(9, 5), box(1.2, 0, 0.02, 5, glass=True)]


@pytest.fixture
def sim():
    with Simulator(load_profile("jackal")) as sim:
        yield sim


def test_glass_stays_known_by_the_map_and_a_freeze_holds_after_a_restart(
    sim, tmp_path, monkeypatch
):
    (tmp_path / "tf").mkdir()
    for name, setting in tf_messages.build(tmp_path / "tf").items():
        monkeypatch.setenv(name, setting)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    state = tmp_path / "learned/state.json"

    def localise():
        print(sim.world.start[0], file=amcl.stdin, flush=True)
        amcl.stdout.readline()

    def ram():
        """On a busy machine, the node may take the clock for paused just when the robot hits."""
        hits = sim.damage
        steps = drive(sim, lambda *_: (0.5, 0.0), shield, 10)
        any(sim.damage > hits or decision.reason is Reason.MARKED for decision in steps)
        hold(sim, shield, 0, 0, 0.7)
        hold(sim, shield, -0.3, 0, 0.5)

    def saved(key):
        return state.exists() and json.loads(state.read_text())[key]

    with RemoteShield(persist=True, learned_dir=str(state.parent)) as shield:
        command = [sys.executable, "-c", LOCALISER, f"{shield.namespace}/tf"]
        with subprocess.Popen(command, preexec_fn=die_with_parent, **pipes) as amcl:
            sim.reset(World(GLASS), np.random.default_rng(0))
            diagnosed(shield, sim, lambda status: value(status, "marks") != "0", ram)
            diagnosed(shield, sim, lambda _: saved("map_marks"), localise)
            assert shield.call(SetBool, "shield_node/freeze", data=True).success
            shield.wait(lambda: saved("frozen"))

            shield.process.kill()
            shield.restart()
            sim.reset(World(GLASS, (-0.6, 0, 0)), np.random.default_rng(1), time=sim.time + 5)
            status = diagnosed(shield, sim, lambda s: value(s, "marks") == "1", localise)
            assert value(status, "learning") == "False"
            steps = drive(sim, lambda *_: (1.0, 0.0), shield, 30)
            assert any(each[:3] == (0, 0, Reason.MARKED) and sim.truth.x > 0.6 for each in steps)
            hold(sim, shield, 1, 0, 0.5)
            assert sim.damage == 0


def test_a_chattering_bumper_is_named_costs_nothing_and_lets_the_robot_only_back_off(sim):
    def chatter():
        shield.damage(sim.time)

    def chattering(speed):
        for step, decision in enumerate(drive(sim, lambda *_: (speed, 0.0), shield, 20)):
            if step % 6 == 0:
                chatter()
            yield decision[:3]

    with RemoteShield() as shield:
        sim.reset(World(walls(9, 5)), np.random.default_rng(0))
        status = diagnosed(shield, sim, lambda status: "back off" in status.message, chatter)
        assert value(status, "damage") == "0" != value(status, "bumps")
        assert (0, 0, Reason.BUMPER_HELD) in chattering(1.0) and sim.distance < 0.01
        assert (-0.2, 0, Reason.BACKING_OFF) in chattering(-1.0)
