"""The footprint topic and `~/allow_contact` of a real shield_node, over real DDS."""

import numpy as np
import pytest
from driving import after, diagnosed, value
from geometry_msgs.msg import PolygonStamped
from remote import RemoteShield
from std_msgs.msg import Int32
from std_srvs.srv import SetBool

from crl_shield import Reason
from crl_shield.messages import place
from crl_shield.nodes import common
from crl_shield.robot.profile import load_profile
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, cylinder, walls

PALLET = np.array([(1.0, 0.3), (-0.2, 0.3), (-0.2, -0.3), (1.0, -0.3)])
FORKS = np.array(
    [
        *[(1.0, 0.5), (-0.2, 0.5), (-0.2, -0.5), (1.0, -0.5)],
        *[(1.0, -0.4), (0.3, -0.4), (0.3, 0.4), (1.0, 0.4)],
    ]
)


@pytest.fixture
def sim():
    with Simulator(load_profile("jackal")) as simulator:
        simulator.reset(World(walls(6, 6)), np.random.default_rng(0))
        yield simulator


def footprint_topic(shield):
    publisher = shield.node.create_publisher(PolygonStamped, "footprint", 1)
    shield.wait(publisher.get_subscription_count)
    return publisher


def parts(status):
    return int(value(status, "footprint_parts"))


def test_a_footprint_as_nav2_publishes_it(sim):
    """In the odometry frame, at 5 Hz, while the robot turns and drives up to a wall."""
    with RemoteShield() as shield:
        topic, reasons = footprint_topic(shield), set()

        def publish():
            corners = place(np.array([sim.odometry[:3]]), PALLET)
            topic.publish(common.write_footprint(corners, sim.odometry.stamp))

        diagnosed(shield, sim, lambda status: parts(status) == 2, publish)
        for command, seconds in ((0.3, 0.5), 1), ((0.3, -0.5), 1), ((1.0, 0.0), 4):
            for step, decision in enumerate(drive(sim, lambda *_, c=command: c, shield, seconds)):
                reasons.add(decision.reason)
                if step % 4 == 0:
                    publish()
    assert reasons == {Reason.SAFE, Reason.OBSTACLE}
    assert 2.85 < place(np.array([sim.truth[:3]]), PALLET)[:, 0].max() < 3


def test_forks_in_the_base_frame_an_unknown_frame_and_an_empty_footprint(sim, write_profile):
    with RemoteShield(write_profile(shield={"steer": False, "people": False})) as shield:
        topic = footprint_topic(shield)

        def carry(corners, holds, frame="base_link"):
            message = common.write_footprint(corners)
            message.header.frame_id = frame
            return diagnosed(shield, sim, holds, lambda: topic.publish(message))

        # A post before the wall passes between the forks, whose tips stop at the wall.
        world = World([*walls(6, 6), cylinder(2.6, 0, 0.05)])
        sim.reset(world, np.random.default_rng(0))
        carry(FORKS, lambda status: parts(status) > 2)
        assert after(sim, shield, 1, 0, 5).reason is Reason.OBSTACLE
        assert 1.85 < sim.truth.x < 2

        carry(PALLET, lambda status: "invalid_footprint" in status.message, "map")
        diagnosed(shield, sim, lambda status: "base frame" in status.message)
        assert after(sim, shield, -0.2)[:3] == (0, 0, Reason.INVALID_FOOTPRINT)

        carry([], lambda status: parts(status) == 1 and "footprint" not in status.message)
        after(sim, shield, 0.5, 0, 3)
        assert (sim.damage, 2.15 < sim.truth.x < 2.35) == (0, True)


def test_a_latched_footprint_is_taken_up_again_after_a_restart(sim):
    with RemoteShield() as shield:
        shield.process.kill()
        topic = shield.node.create_publisher(PolygonStamped, "footprint", common.LATCHED)
        topic.publish(common.write_footprint(PALLET))
        shield.restart()
        diagnosed(shield, sim, lambda status: parts(status) == 2)


def test_allowed_contact_is_slow_spends_no_budget_and_lapses(sim):
    with RemoteShield() as shield:
        budget = shield.collect(Int32, "shield_node/damage_budget", common.LATCHED)
        sim.reset(World(walls(1.6, 6)), np.random.default_rng(0))
        assert after(sim, shield, 0.25, 0, 4).reason is Reason.OBSTACLE
        assert (sim.damage, shield.decisions[-1]["contact_allowed"]) == (0, False)

        def allow(allowed):
            """The clock runs on meanwhile, as a robot's does."""
            client = shield.node.create_client(SetBool, "shield_node/allow_contact")
            shield.wait(lambda: after(sim, shield, 0, 0, 0.05) and client.service_is_ready())
            after(sim, shield, 0, 0, 1)
            asked, future = sim.time, client.call_async(SetBool.Request(data=allowed))
            shield.wait(lambda: after(sim, shield, 0, 0, 0.05) and future.done())
            assert future.result().success
            return asked, sim.time

        asked, answered = allow(True)
        reasons = {each.reason for each in drive(sim, lambda *_: (0.05, 0.0), shield, 4)}
        assert Reason.CONTACT_ALLOWED in reasons and Reason.DAMAGE not in reasons
        assert sim.damage and 0 < sim.impact < 0.1
        assert 0 < after(sim, shield, 0.25, 0, 0.5).linear < 0.1
        assert shield.decisions[-1]["contact_allowed"]
        status = diagnosed(shield, sim, lambda status: "contact" in status.message)
        assert "contact is allowed" in status.message
        assert (value(status, "contact_allowed"), value(status, "damage")) == ("True", "0")

        after(sim, shield, -0.05, 0, 2)
        after(sim, shield, 0, 0, asked + 29.5 - sim.time)
        assert shield.decisions[-1]["contact_allowed"]
        after(sim, shield, 0, 0, answered + 30.5 - sim.time)
        assert not shield.decisions[-1]["contact_allowed"]
        touches = sim.damage
        assert after(sim, shield, 0.05, 0, 4).reason is Reason.OBSTACLE
        assert (sim.damage, {message.data for message in budget}) == (touches, {5})

        allow(True)
        allow(False)
        assert after(sim, shield, 0.05).reason is Reason.OBSTACLE
