"""A real shield_node process, over real DDS."""

import json
import math
import signal
import subprocess
import sys

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from driving import after, diagnosed, value
from faults import KINDS, inject_faults, kill_while_saving
from geometry_msgs.msg import Twist, TwistStamped
from lifecycle_msgs.msg import State, Transition
from lifecycle_msgs.srv import ChangeState, GetState
from online import hold, practise_stops, ram_glass
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import ReliabilityPolicy
from remote import Peer, RemoteShield
from std_msgs.msg import Bool, Int32, String
from std_srvs.srv import SetBool, Trigger
from visualization_msgs.msg import Marker, MarkerArray

from crl_shield import Reason
from crl_shield.nodes import common
from crl_shield.nodes.damage import DamageRule
from crl_shield.robot import readers
from crl_shield.robot.profile import DamageSource, load_profile
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls
from crl_shield.support.errors import InputError


@pytest.fixture
def sim():
    with Simulator(load_profile("jackal")) as simulator:
        simulator.reset(World(np.array(walls(6, 6))), np.random.default_rng(0))
        yield simulator


def test_it_passes_filters_reports_and_stops_on_shutdown(sim):
    with RemoteShield() as shield:
        markers = shield.collect(MarkerArray, "shield_node/markers")
        assert (
            shield.call(GetState, "shield_node/get_state").current_state.id
            == State.PRIMARY_STATE_ACTIVE
        )
        assert {readers.read_command(message) for message in shield.sent} == {(0, 0)}
        publishers = shield.node.get_publishers_info_by_topic(f"{shield.namespace}/cmd_vel")
        qualities = [each.qos_profile.reliability for each in publishers]
        assert qualities == 2 * [ReliabilityPolicy.RELIABLE]  # its own, and its guard's

        assert after(sim, shield, 0.1234567891, -0.01)[:3] == (0.1234567891, -0.01, Reason.SAFE)
        assert readers.seconds(shield.sent[-1].header.stamp) == pytest.approx(sim.time)
        assert shield.decisions[-1]["asked"] == [0.1234567891, -0.01]
        assert after(sim, shield, math.nan, 0, 0.1)[:3] == (0, 0, Reason.INVALID_COMMAND)
        assert after(sim, shield, 2, 0, 5).reason is Reason.OBSTACLE
        assert (sim.damage, sim.truth.x > 2.5) == (0, True)

        status = diagnosed(shield, sim, lambda status: markers and "stopped" not in status.message)
        assert status.level == DiagnosticStatus.WARN
        assert "nothing heard on damage" in status.message
        shapes = {marker.ns: marker for marker in markers[-1].markers}
        assert shapes["envelope"].header.frame_id == "odom"
        assert not shapes["people"].points and shield.decisions[-1]["people"] == []
        noses = [max(point.x for point in shapes[name].points) for name in ("zone", "envelope")]
        assert noses[0] + 0.009 < noses[1]

        setting = Parameter("damage_budget", value=99).to_parameter_msg()
        assert (
            not shield.call(SetParameters, "shield_node/set_parameters", parameters=[setting])
            .results[0]
            .successful
        )

        assert after(sim, shield, -0.3).linear == -0.3
        shield.process.send_signal(signal.SIGINT)
        shield.wait(lambda: shield.decisions[-1]["reason"] == "shutdown")
        shield.wait(lambda: readers.read_command(shield.sent[-1]) == (0, 0))
        assert shield.process.wait(10) == 0


def test_every_kind_of_fault_stops_it_in_time_and_it_recovers():
    result = inject_faults(2 * len(KINDS), seed=11)
    assert result["stopped_late"] == result["did_not_recover"] == {}
    assert result["distance_m"] > 5


def test_nothing_slow_is_imported_before_the_first_stop():
    code = "import sys, crl_shield.nodes.shield_node; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "rclpy" in loaded and not {"numba", "scipy", "pybullet", "torch"} & set(loaded)


def test_a_paused_clock_stops_the_robot(sim):
    with RemoteShield() as shield:
        assert after(sim, shield, 0.3).linear == 0.3
        shield.wait(lambda: readers.read_command(shield.sent[-1]) == (0, 0))
        shield.wait(lambda: shield.decisions[-1]["reason"] == "clock_paused")
        assert after(sim, shield, 0.3).linear == 0.3


def test_a_fault_that_has_passed_is_not_reported_while_no_command_comes():
    with Peer() as peer:
        diagnostics = peer.collect(DiagnosticArray, "diagnostics", read=lambda m: m.status[0])
        peer.start("shield", persist=False, use_sim_time=True)
        peer.wait(lambda: diagnostics and "clock_paused" in diagnostics[-1].message)
        peer.start("sim")
        assert peer.spin(60, lambda: diagnostics[-1].level != DiagnosticStatus.ERROR)


def test_on_the_wall_clock_with_skewed_stamps_and_a_killed_controller():
    with Peer() as peer:
        decisions = peer.collect(String, "shield_node/decisions", read=lambda m: json.loads(m.data))
        diagnostics = peer.collect(
            DiagnosticArray, "diagnostics", read=lambda m: m.status[0].message
        )
        peer.start("shield", persist=False)
        peer.start("sim", seed=3)
        driver = peer.start("driver", seed=3)
        peer.wait(lambda: decisions and decisions[-1]["sent"][0] > 0.3)
        driver.kill()
        peer.wait(lambda: decisions[-1]["reason"] == "command_timeout")
        peer.spin(1.5)
        assert decisions[-1]["sent"] == [0, 0]
        decisions.clear()
        assert not peer.spin(0.5, lambda: decisions)
        assert "are skewed" in diagnostics[-1]


@pytest.mark.parametrize("stamped_in", [True, False])
def test_either_twist_on_each_side_and_a_mismatch_is_named(sim, stamped_in):
    with RemoteShield(stamped_in=stamped_in, stamped_out=not stamped_in) as shield:
        assert after(sim, shield, 0.3, 0.1).reason is Reason.SAFE
        assert isinstance(shield.sent[-1], Twist if stamped_in else TwistStamped)
        assert readers.read_command(shield.sent[-1]) == (0.3, 0.1)
    with Peer() as peer:
        diagnostics = peer.collect(
            DiagnosticArray, "diagnostics", read=lambda m: m.status[0].message
        )
        peer.node.create_publisher(common.twist_type(not stamped_in), "cmd_vel_in", 1)
        peer.start("shield", persist=False, stamped_in=stamped_in)
        peer.wait(
            lambda: diagnostics and f"stamped_in:={str(not stamped_in).lower()}" in diagnostics[-1]
        )


def test_the_lifecycle_by_hand():
    with Peer() as peer:
        decisions = peer.collect(
            String, "shield_node/decisions", read=lambda m: json.loads(m.data)["reason"]
        )
        commands = peer.node.create_publisher(TwistStamped, "cmd_vel_in", 1)
        peer.start("shield", persist=False, autostart=False)

        def change(name):
            transition = Transition(id=getattr(Transition, f"TRANSITION_{name}"))
            assert peer.call(ChangeState, "shield_node/change_state", transition=transition).success

        def answers():
            decisions.clear()
            for _ in range(10):
                commands.publish(TwistStamped())
                peer.spin(0.05)
            return "no_odometry" in decisions

        for _ in range(2):
            change("CONFIGURE")
            assert not answers()
            change("ACTIVATE")
            assert answers()
            change("DEACTIVATE")
            peer.wait(lambda: decisions[-1] == "inactive")
            assert not answers()
            change("CLEANUP")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"robot": "jakal"}, "neither a profile file"),
        ({"barrier": "none.npz"}, "none.npz: No such file"),
        ({"damage_budget": -1}, "damage_budget: -1 is outside"),
        ({"shadow": "perhaps"}, "shadow: expected true or false"),
        ({"shadwo": True}, "shadwo: unknown key; did you mean shadow"),
    ],
)
def test_bad_parameters_end_the_node_with_the_cause(tmp_path, values, message):
    with Peer() as peer, (tmp_path / "log").open("w") as log:
        assert peer.start("shield", log=log, **values).wait(60) == 1
    assert message in (tmp_path / "log").read_text()
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_the_emergency_stop_holds_through_a_kill(sim):
    with RemoteShield(persist=True) as shield:
        button = shield.node.create_publisher(Bool, "emergency_stop", 1)
        shield.wait(button.get_subscription_count)
        assert after(sim, shield, 0.2).linear == 0.2
        diagnosed(
            shield,
            sim,
            lambda status: status.level == DiagnosticStatus.ERROR and "emergency" in status.message,
            lambda: button.publish(Bool(data=True)),
        )
        shield.spin(0.7)
        shield.process.kill()
        shield.restart()
        assert after(sim, shield, 0.2)[:3] == (0, 0, Reason.EMERGENCY_STOP)
        shield.wait(
            lambda: (
                button.publish(Bool(data=False))
                or "emergency" not in shield.diagnostics[-1].message
            )
        )
        assert after(sim, shield, 0.2).linear == 0.2


def test_shadow_mode_changes_nothing_but_obeys_a_button_pressed_before_it_started(sim):
    with RemoteShield(shadow=True) as shield:
        assert not shield.sent
        sim.reset(World(np.array(walls(1.2, 6))), np.random.default_rng(0))
        assert after(sim, shield, 2.5).reason is Reason.OBSTACLE
        assert {readers.read_command(message) for message in shield.sent} == {(2.5, 0)}
        shield.process.kill()
        shield.node.create_publisher(Bool, "emergency_stop", common.LATCHED).publish(
            Bool(data=True)
        )
        shield.restart()
        diagnosed(shield, sim, lambda status: "emergency_stop" in status.message)
        after(sim, shield, 2.5)
        assert readers.read_command(shield.sent[-1]) == (0, 0)


def test_learning_survives_a_kill_and_can_be_frozen_and_rolled_back(sim, tmp_path):
    def lag(status):
        return float(value(status, "lag_s"))

    with RemoteShield(persist=True, learned_dir=str(tmp_path / "learned")) as shield:
        assert shield.call(SetBool, "shield_node/freeze", data=True).success
        practise_stops(sim, shield, 0.15, seed=1, stops=2)
        assert not shield.call(Trigger, "shield_node/roll_back").success
        shield.call(SetBool, "shield_node/freeze", data=False)
        practise_stops(sim, shield, 0.15, seed=1, stops=2)
        shield.spin(0.7)
        learned = lag(diagnosed(shield, sim, lag))
        shield.process.kill()
        shield.restart()
        assert lag(diagnosed(shield, sim, lag)) == learned
        while shield.call(Trigger, "shield_node/roll_back").success:
            pass
        diagnosed(shield, sim, lambda status: lag(status) == 0)
        assert not list((tmp_path / "learned").glob("*.npz"))


def test_kills_while_saving_corrupt_nothing():
    result = kill_while_saving(5, seed=11)
    assert (result["corrupt_or_lost"], result["saved"] > 0) == (0, True)


def test_glass_is_hit_once_and_the_budget_latches_until_it_is_reset(sim):
    with RemoteShield(damage_budget=1) as shield:
        remaining = shield.collect(
            Int32, "shield_node/damage_budget", common.LATCHED, lambda m: m.data
        )
        assert ram_glass(sim, shield, 3, seed=1)["hits"] == 1
        shield.wait(lambda: remaining and remaining[-1] == 0)
        assert shield.call(Trigger, "shield_node/clear_marks").success
        hold(sim, shield, 2, 0, 4)
        assert after(sim, shield, -0.3)[:3] == (0, 0, Reason.BUDGET_SPENT)
        assert shield.call(Trigger, "shield_node/reset_damage").success
        assert after(sim, shield, -0.3).linear == -0.3
        shield.wait(lambda: remaining[-1] == 1)


def test_damage_from_a_field_rule_on_any_topic(sim, write_profile):
    rule = {"topic": "hazards", "type": "visualization_msgs/MarkerArray", "field": "markers.type"}
    with RemoteShield(write_profile(damage=[{**rule, "values": [1, 2, 3, 4]}])) as shield:
        hazards = shield.node.create_publisher(MarkerArray, "hazards", common.LISTEN)
        shield.wait(hazards.get_subscription_count)
        for kinds, count in (([], "0"), ([0, 5], "0"), ([5, 2], "1")):
            message = MarkerArray(markers=[Marker(type=kind) for kind in kinds])
            diagnosed(
                shield,
                sim,
                lambda status, count=count: (
                    "nothing heard" not in status.message and value(status, "bumps") == count
                ),
                lambda message=message: hazards.publish(message),
            )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (DamageSource("t", "no_msgs/Bump"), "damage.type: no message type"),
        (DamageSource("t", field="date"), "damage.field: no 'date'"),
        (DamageSource("t", field="data.x"), "damage.field: no 'x'"),
        (DamageSource("t", "geometry_msgs/msg/Twist", "linear"), "is a message"),
        (DamageSource("t", values=("1",)), "damage.values"),
    ],
)
def test_a_rule_that_could_never_fire_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        DamageRule(source)
