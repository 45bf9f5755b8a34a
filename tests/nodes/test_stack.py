"""dsgda_node and pdqn_node as real processes, behind the shield."""

import json
import signal

import numpy as np
import pytest
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Path
from PIL import Image
from remote import Peer
from stack import Stack
from std_msgs.msg import String

from crl_shield.cmdp.counts import Counts
from crl_shield.navigation import task
from crl_shield.nodes import common
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile


@pytest.fixture
def hall(tmp_path):
    """8 × 6 m with a block in the middle. The robot starts below it on the left, facing up."""
    pixels = np.full((60, 80), 254, np.uint8)
    pixels[18:42, 25:55] = pixels[[0, -1]] = pixels[:, [0, -1]] = 0
    Image.fromarray(pixels).save(tmp_path / "hall.png")
    (tmp_path / "hall.yaml").write_text(
        "{image: hall.png, resolution: 0.1, origin: [10, 20, 0], "
        "occupied_thresh: 0.65, free_thresh: 0.2}"
    )
    return {"world": str(tmp_path / "hall.yaml"), "start": "11, 21, 1.57", "speed": 2}


@pytest.mark.parametrize(
    ("controller", "values"), [("pdqn", {}), ("driver", {"driver": "follower"})]
)
def test_it_goes_the_long_way_round_refuses_what_it_cannot_do_and_saves(
    hall, tmp_path, controller, values
):
    (tmp_path / "b.yaml").write_text(
        "zones: {name: walkway, time: 0, polygon: [[13,20],[15,20],[15,22],[13,22]]}"
    )
    planner = {"budgets": str(tmp_path / "b.yaml"), "learned_dir": str(tmp_path / "learned")}
    with Stack(hall, planner, controller, **values) as stack:
        routes = stack.collect(Path, "dsgda_node/route", common.LATCHED)
        status = stack.trip(17 + 21j)
        assert (status["state"], status["costs"]["walkway"]["this_trip"]) == ("arrived", 0)
        assert status["costs"]["walkway"]["price"] > 0
        assert abs(stack.position - (17 + 21j)) < 0.7
        assert max(pose.pose.position.y for route in routes for pose in route.poses) > 24
        assert "walkway needs at least" in stack.trip(14 + 21j)["why"]
        assert "frame is 'mars'" in stack.trip(1j, "mars")["why"]
        assert stack.distance > 10 and not stack.damage
    (saved,) = (tmp_path / "learned").iterdir()
    assert Counts.load(saved)[0].visits.sum() > 20


def test_p_dqn_alone_trains_online_and_keeps_its_period(tmp_path, write_profile):
    pytest.importorskip("torch")
    from crl_shield import PDQN

    with Peer() as peer:
        commands = peer.collect(
            TwistStamped, "cmd_vel_in", read=lambda m: readers.seconds(m.header.stamp)
        )
        decisions = peer.collect(String, "shield_node/decisions", read=lambda m: json.loads(m.data))
        peer.start("sim", goals=True, speed=2)
        robot = write_profile(shield={"people": False})
        peer.start("shield", robot=robot, use_sim_time=True, persist=False)
        checkpoint = str(tmp_path / "online.npz")
        PDQN.load(task.find_policy(load_profile("jackal")), warm_up=10, exploration=1).save(
            checkpoint
        )
        node = peer.start(
            "pdqn", "-r", "subgoal:=goal_pose", use_sim_time=True, checkpoint=checkpoint
        )
        peer.wait(lambda: len(commands) > 250)
        node.send_signal(signal.SIGINT)
        assert node.wait(30) == 0
    assert np.median(np.diff(commands)) == pytest.approx(0.05, abs=0.011)
    assert sum(decision["sent"][0] > 0.3 for decision in decisions) > 30
    agent = PDQN.load(checkpoint)
    assert agent.steps > 40
    assert agent.learner.critic.steps > 0
