"""The way from Nav2 to the shield, and from the shield to the base, on a real graph."""

import math
from xml.etree import ElementTree

import pytest
import rclpy
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import OccupancyGrid, Odometry
from remote import Peer
from std_msgs.msg import Int32

from crl_shield.nodes.doctor import ALL_LATCHED
from crl_shield.nodes.downstream import Downstream
from crl_shield.nodes.dsgda_node import read_grid
from crl_shield.support.errors import InputError
from crl_shield.support.resources import share
from crl_shield.support.restarts import lasting_failure

TO_SMOOTHER = "cmd_vel:=cmd_vel_nav"
NAV2 = {  # node: the topic that it publishes, nav2_bringup's own rules, and where it must end up
    "humble": {
        "controller_server": ("cmd_vel", [TO_SMOOTHER], "cmd_vel_nav"),
        "velocity_smoother": (
            "cmd_vel_smoothed",
            [TO_SMOOTHER, "cmd_vel_smoothed:=cmd_vel"],
            "cmd_vel_in",
        ),
        "behavior_server": ("cmd_vel", [], "cmd_vel_in"),
    },
    "jazzy": {
        "controller_server": ("cmd_vel", [TO_SMOOTHER], "cmd_vel_nav"),
        "behavior_server": ("cmd_vel", [TO_SMOOTHER], "cmd_vel_nav"),
        "velocity_smoother": ("cmd_vel_smoothed", [TO_SMOOTHER], "cmd_vel_smoothed"),
        "collision_monitor": ("cmd_vel", [], "cmd_vel_in"),
        "docking_server": ("cmd_vel", [], "cmd_vel_in"),
    },
}


def add_node(peer, name, takes=(), sends=(), kind=Twist, **options):
    node = rclpy.create_node(name, namespace=peer.namespace, **options)
    peer.callback(node.destroy_node)
    for topic in takes:
        node.create_subscription(kind, topic, lambda _: None, 1)
    for topic in sends:
        node.create_publisher(kind, topic, 1)
    return node


@pytest.mark.parametrize("distribution", NAV2)
def test_all_that_nav2_sends_reaches_the_shield(distribution):
    launch = ElementTree.parse(share() / f"launch/nav2_{distribution}.launch.xml")
    target = launch.find("group/arg[@name='commands']").get("default")
    ours = [f"{rule.get('from')}:={target}" for rule in launch.iter("set_remap")]
    with Peer() as peer:
        for name, (topic, theirs, expected) in NAV2[distribution].items():
            # launch_ros puts a group's rules before a node's own.
            words = [word for rule in ours + theirs for word in ("-r", rule)]
            node = add_node(peer, name, cli_args=["--ros-args", *words])
            assert node.resolve_topic_name(topic) == f"{peer.namespace}/{expected}"
            if name == "velocity_smoother":
                assert node.resolve_topic_name("cmd_vel").endswith("/cmd_vel_nav")


def mux_parameters(**inputs):
    return {
        f"topics.{topic}.{key}": value
        for topic, (priority, timeout) in inputs.items()
        for key, value in {"topic": topic, "priority": priority, "timeout": timeout}.items()
    }


def test_doctor_on_a_jackal_with_its_joystick_and_two_shields():
    with Peer() as peer:
        inputs = {"cmd_vel": (1, 0.5), "joy": (10, 0.5)}
        mux = add_node(peer, "twist_mux", inputs, ["platform/cmd_vel_unstamped"])
        mux.declare_parameters("", [*mux_parameters(**inputs).items()])
        add_node(peer, "base", ["platform/cmd_vel_unstamped"])
        add_node(peer, "joystick", sends=["joy"])
        ready = peer.collect(Int32, "shield_node/damage_budget", ALL_LATCHED)
        for _ in range(2):
            peer.start("shield", robot="real/jackal", stamped_out=False, persist=False)
        peer.wait(lambda: len(ready) == 2)
        findings = peer.doctor(lambda: rclpy.spin_once(mux, timeout_sec=0), seconds=4)
    found = [(each["fault"], each["detail"].replace(peer.namespace, "")) for each in findings]
    assert ("no_publisher", "nobody publishes /sensors/lidar2d_0/scan (scan)") in found
    assert [each for each in found if each[0] != "no_publisher"] == [
        ("bypass", "2 nodes called /shield_node publish /cmd_vel: each overrides the others"),
        (
            "outranked",
            "/twist_mux also takes /joy, which outranks the shield (priority 10 against 1): "
            "commands from /joystick are not filtered",
        ),
    ]


def follow(peer, expected, parameters=None):
    """Wait until the graph shows one finding for each of `expected`, and give the notes."""
    last = []

    def as_expected():
        ends = (f"{peer.namespace}/{topic}" for topic in ("cmd_vel_in", "cmd_vel"))
        last[:] = [Downstream(peer.node, *ends, lambda _: parameters or {})]
        found = [f"{f.fault}: {f.detail}".replace(peer.namespace, "") for f in last[0].findings]
        return len(found) == len(expected) and all(map(str.startswith, found, expected))

    assert peer.spin(20, as_expected), last[0].findings
    return " ".join(last[0].notes).replace(peer.namespace, "")


def test_each_kind_of_input_of_a_mux_after_the_shield():
    ranks = {"cmd_vel": (5, 0.5), "equal": (5, 0.5), "low": (1, 0.5), "idle": (9, 0.5)}
    ranks["stuck"] = 9, 0.0
    with Peer() as peer:
        add_node(peer, "mux", [*ranks, "remapped"], ["out"])
        add_node(peer, "base", ["out"])
        add_node(peer, "teleop", sends=["equal", "low", "remapped"])
        expected = [
            "outranked: /mux also takes /equal, which outranks the shield",
            "bypass: /mux also takes /low, which drives while the shield is quiet",
            "bypass: /mux also takes /remapped, whose priority is not known",
            "outranked: /mux also takes /stuck, which outranks the shield (priority 9 against 5) "
            "and never times out",
        ]
        notes = follow(peer, expected, mux_parameters(**ranks))
    assert "/idle, which outranks the shield" in notes


def test_the_output_is_followed_through_relays_to_the_base():
    with Peer() as peer:
        add_node(peer, "first", ["cmd_vel"], ["a"])
        add_node(peer, "second", ["a"], ["b"])
        add_node(peer, "record_node", ["cmd_vel", "a", "b"])
        follow(peer, ["no_base: nobody subscribes to /b"])
        base = add_node(peer, "base", ["b"], ["base/limited_velocity"])
        base.create_publisher(Odometry, "odom", 1)
        assert follow(peer, []) == "/first passes /cmd_vel on to /a /second passes /a on to /b"
        add_node(peer, "teleop", sends=["a"])
        apart = rclpy.Context()  # within one, Fast DDS refuses a second type on a topic
        apart.init(args=[])
        peer.callback(apart.shutdown)
        add_node(peer, "other_base", ["b"], kind=TwistStamped, context=apart)
        follow(peer, ["bypass: /teleop also publishes /a", "type_mismatch: /other_base uses"])


def test_a_mux_before_the_shield_is_no_fault_though_a_controller_hears_the_output():
    with Peer() as peer:
        add_node(peer, "policy", ["cmd_vel"], ["auto"])
        add_node(peer, "teleop", sends=["joy"])
        add_node(peer, "mux", ["auto", "joy"], ["cmd_vel_in"])
        add_node(peer, "base", ["cmd_vel"])
        peer.wait(lambda: peer.node.count_subscribers("cmd_vel") == 2)
        assert follow(peer, []) == ""


def test_a_shield_without_a_barrier_is_not_started_again(write_profile, tmp_path):
    with Peer() as peer, (tmp_path / "log").open("w") as log:
        status = peer.start("shield", robot=write_profile(name="new"), log=log).wait(120)
    cause = lasting_failure(status, math.inf, (tmp_path / "log").read_text())
    assert "new.npz does not exist: run `crl-shield learn`" in cause


@pytest.mark.parametrize(
    ("status", "seconds", "cause"),
    [(1, 2, "ImportError: no numba"), (1, 3600, ""), (-9, 2, ""), (0, 2, "")],
)
def test_a_shield_that_was_killed_or_crashed_late_is_started_again(status, seconds, cause):
    assert lasting_failure(status, seconds, "Traceback\n  ...\nImportError: no numba\n") == cause


@pytest.mark.parametrize(
    ("part", "value"), [("position", math.nan), ("position", 1e300), ("orientation", math.nan)]
)
def test_a_map_message_with_a_senseless_origin_is_refused(part, value):
    grid = OccupancyGrid(data=[0])
    grid.info.width, grid.info.height, grid.info.resolution = 1, 1, 0.05
    getattr(grid.info.origin, part).x = value
    with pytest.raises(InputError, match="origin: expected"):
        read_grid(grid)
