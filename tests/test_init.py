"""`crl-shield init`, on vendors' files and on descriptions of each kind."""

import array
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from descriptions import caster, init, joint, link, robot, sensor, two_wheels, wheel
from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan, Range

from crl_shield.messages import Cloud
from crl_shield.nodes.common import write_cloud
from crl_shield.robot.profile import load_profile
from crl_shield.robot.vendor.description import parse_description
from crl_shield.robot.vendor.draft import draft
from crl_shield.robot.vendor.topics import Heard
from crl_shield.support.errors import InputError

PLAIN = two_wheels(), caster(-0.2), sensor("laser")
FOUR = [
    wheel("base_link", f"{end}_{side}_wheel", f"{x} {y} 0")
    for end, x in (("front", 0.15), ("rear", -0.15))
    for side, y in (("left", 0.18), ("right", -0.18))
]


@pytest.fixture
def written(tmp_path):
    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return path

    return write


def ros(node, **parameters):
    return {node: {"ros__parameters": parameters}}


def test_a_xacro_with_ros2_controls_and_nav2s_files(data, tmp_path):
    share = data / "vendors/share"
    profile, report, text = init(
        tmp_path,
        share / "andino_description/urdf/andino.urdf.xacro",
        share / "andino_control/config/andino_controllers.yaml",
        "use_fixed_caster:=False",
        "--params",
        share / "andino_navigation/params/nav2_params.yaml",
    )
    assert profile.drive.driven == ("left_wheel_joint", "right_wheel_joint")
    assert (profile.limits.tops, profile.odometry.rate) == ((0.15, 1), 50)
    assert profile.robot_radius == 0.12
    assert profile.lidar[0].placement == pytest.approx((0.05, 0, math.pi, 1), abs=1e-3)
    assert {"drive.torque", "lidar[0].frame"} <= {*report["guesses"]}
    assert "limits.linear" not in report["guesses"]
    assert text.count("# GUESS") == len(report["guesses"])


def test_a_ros_1_controller_with_prefixes_and_two_lidars(data, tmp_path):
    mir = data / "vendors/share/mir_description"
    files = mir / "urdf/mir.urdf.xacro", mir / "config/diffdrive_controller.yaml"
    profile, _, text = init(tmp_path, *files, "tf_prefix:=mir1")
    drive = profile.drive
    assert drive.driven == ("mir1/left_wheel_joint", "mir1/right_wheel_joint")
    assert (drive.acceleration, drive.angular_acceleration, drive.torque) == (2, 2.5, 100)
    assert [(each.topic, each.beams) for each in profile.lidar] == [
        ("f_scan", 541),
        ("b_scan", 541),
    ]
    assert "4 casters" in text


def test_skid_steering_gets_the_track_that_it_needs_and_a_missing_lidar_is_said(data, tmp_path):
    control = data / "vendors/share/husky_control/config/control.yaml"
    profile, report, _ = init(tmp_path, data / "vendors/expanded/husky.urdf", control)
    assert (profile.drive.track_scale, profile.odometry.rate) == (1.8, 10)
    notes = " ".join(report["notes"])
    assert "turn at about 50%" in notes and "no lidar" in notes and "front_bumper_link" in notes


@pytest.mark.parametrize(("name", "kind"), [("4wd", "differential"), ("mecanum", "mecanum")])
def test_gazebos_plugins_show_the_kind_and_a_depth_camera(data, tmp_path, name, kind):
    robots = data / "vendors/share/linorobot2_description/urdf/robots"
    profile, *_ = init(tmp_path, robots / f"{name}.urdf.xacro")
    assert (profile.drive.kind, len(profile.drive.driven)) == (kind, 4)
    (camera,) = profile.cloud
    assert (camera.topic, camera.range_max) == ("camera/depth/color/points", 3)
    assert camera.mount.optical and camera.kind == "camera"


def test_a_package_that_xacro_lacks_is_named_with_the_arguments_that_do_without(data, tmp_path):
    rosbot = data / "vendors/rosbot_xl"
    xacro = rosbot / "rosbot_xl_description/urdf/rosbot_xl.urdf.xacro"
    with pytest.raises(InputError, match=r"rosbot_xl_controller is not in AMENT.*lidar_model"):
        init(tmp_path, xacro)
    assert not [*tmp_path.iterdir()]
    bare = "controller_config_file:=none", "lidar_model:=None", "camera_model:=None"
    controller = rosbot / "mecanum_drive_controller.yaml"
    profile, *_ = init(tmp_path, xacro, controller, "mecanum:=true", *bare)
    assert (profile.drive.kind, profile.limits.tops) == ("mecanum", (0.8, 3.14, 0.8))


def test_a_package_is_found_by_the_ament_index(data, tmp_path, monkeypatch):
    urdf = shutil.copy(data / "vendors/expanded/husky.urdf", tmp_path)
    with pytest.raises(InputError, match=r"top_plate.stl of top_plate_link is missing: source"):
        init(tmp_path, urdf)
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path}:{data / 'vendors'}")
    assert init(tmp_path, urdf)[0].urdf == urdf


@pytest.mark.parametrize("name", ["f1tenth", "rosbot_xl", "turtlebot4", "jackal"])
def test_the_built_in_robots_are_recognised(tmp_path, name):
    known = load_profile(name)
    found, *_ = init(tmp_path, known.urdf)
    assert (found.drive.kind, found.drive.steering) == (known.drive.kind, known.drive.steering)
    assert ({*found.drive.left}, {*found.drive.right}) == (
        {*known.drive.left},
        {*known.drive.right},
    )
    assert found.drive.track_scale == pytest.approx(known.drive.track_scale, abs=0.02)
    assert known.lidar[0].frame in [each.frame for each in found.lidar]


def test_the_gentlest_ramp_counts_and_a_limit_that_is_off_does_not(written, tmp_path):
    x = {"max_velocity": 1.2, "min_velocity": -0.3, "max_acceleration": 2, "max_deceleration": -0.7}
    z = {"has_velocity_limits": False, "max_velocity": 9.0, "max_acceleration": math.nan}
    wheels = {f"{side}_wheel_names": [f"{side}_wheel_joint"] for side in ("left", "right")}
    control = {"/**": ros("base", linear={"x": x | {"max_jerk": 3}}, angular={"z": z}, **wheels)}
    files = written("r.urdf", robot(*PLAIN)), written("c.yaml", control)
    profile, report, _ = init(tmp_path, *files)
    assert (profile.limits.linear, profile.limits.reverse) == (1.2, 0.3)
    assert (profile.drive.acceleration, profile.drive.angular_acceleration) == (0.7, None)
    assert "limits.angular" in report["guesses"] and "jerk" in report["notes"][0]


def test_a_mecanum_controller_decides_for_four_plain_wheels(written, tmp_path):
    corners = "front_left", "front_right", "rear_left", "rear_right"
    names = {f"{each}_wheel_command_joint_name": f"{each}_wheel_joint" for each in corners}
    urdf = written("r.urdf", robot(*FOUR))
    assert "drive.kind" in init(tmp_path, urdf)[1]["guesses"]
    assert init(tmp_path, urdf, written("c.yaml", ros("base", **names)))[0].drive.kind == "mecanum"


def test_sensors_of_every_kind_from_gazebo(written, tmp_path):
    def rays(frame, columns, half, rows, more):
        fans = ("horizontal", columns, half), ("vertical", rows, 0.26)
        scan = "".join(
            f"<{way}><samples>{n}</samples><min_angle>{-a}</min_angle><max_angle>{a}</max_angle></{way}>"
            for way, n, a in fans
        )
        return sensor(frame) + (
            f'<gazebo reference="{frame}"><sensor name="s" type="gpu_lidar">{more}<lidar><scan>'
            f"{scan}</scan><noise><stddev>0.02</stddev></noise></lidar></sensor></gazebo>"
        )

    sensors = [
        rays("top", 1800, 3.14159, 64, "<topic>/top/points</topic>"),
        rays("nose", 5, 0.1, 5, "<topic>sonar</topic><update_rate>1000</update_rate>"),
        rays("tail", 5, 0.1, 5, "<topic>sonar</topic>"),
    ]
    profile, *_ = init(tmp_path, written("r.urdf", robot(*PLAIN[:2], *sensors)))
    assert [each.topic for each in profile.sensors] == ["top/points", "sonar", "tail/range"]
    assert (len(profile.cloud), profile.range[0].rate, profile.shield.margin) == (1, 200, 0.08)


def test_sensors_by_their_links_names_with_nav2s_topics(written, tmp_path):
    links = [
        sensor("lidar_mount"),
        sensor("rear_lidar", "-0.2 0 0.1"),
        sensor("front_lidar_base"),
        sensor("front_laser", parent="front_lidar_base"),
        sensor("tilted_laser", rpy="0 0.5 0"),
        sensor("camera_depth_optical_frame", rpy="-1.5708 0 -1.5708"),
        sensor("sonar_left"),
    ]
    urdf = written("r.urdf", robot(*PLAIN[:2], *links))
    profile, _, text = init(tmp_path, urdf)
    assert [each.frame for each in profile.sensors] == ["rear_lidar", "front_laser"]
    assert "tilted by more than" in text and "frame: sonar_left" in text
    layer = {"observation_sources": "a b c", "a": {"topic": "/scan_front"}}
    layer |= {"b": {"topic": "/scan_rear"}, "c": {"topic": "/depth", "data_type": "PointCloud2"}}
    sonars = {"plugin": "nav2_costmap_2d::RangeSensorLayer", "topics": ["/sonar"]}
    nav2 = written("nav2.yaml", ros("local_costmap", voxels=layer, sonars=sonars))
    topics = [each.topic for each in init(tmp_path, urdf, nav2)[0].sensors]
    assert topics == ["scan_rear", "scan_front", "depth", "sonar"]


def test_nav2s_file_alone_gives_a_profile_to_calibrate(written, tmp_path):
    footprint = "[ [0.3, 0.2], [0.3, -0.2], [-0.2, -0.2], [-0.2, 0.2] ]"
    nav2 = ros("local_costmap", footprint=footprint, robot_radius=0.1)
    nav2 |= ros("controller_server", FollowPath={"vx_max": 0.7, "wz_max": 1.9})
    profile, *_ = init(tmp_path, written("nav2.yaml", nav2))
    assert (profile.urdf, profile.footprint[0], profile.limits.tops) == ("", (0.3, 0.2), (0.7, 1.9))


def test_a_running_robots_messages_beat_its_description():
    def heard(topic, rate, frame, message):
        message.header.frame_id = frame
        return Heard(topic, [i / rate for i in range(5)], message)

    def scan():
        ranges = array.array("f", [1.0] * 811)
        return LaserScan(angle_increment=math.radians(1 / 3), range_min=0.06, ranges=ranges)

    def cloud():
        return write_cloud(Cloud(np.array([[1, 0.5, 2], [-1, -0.5, 2]], np.float32), 0.0))

    topics = [
        heard("scan_filtered", 15, "laser", scan()),
        heard("scan", 15, "laser", scan()),
        heard("depth", 6, "eye", cloud()),
        heard("voxels", 5, "odom", cloud()),
        heard("sonar", 20, "nose", Range(field_of_view=0.5, max_range=4.0)),
        heard("wheel/odom", 50, "odom", Odometry()),
    ]
    found = draft(parse_description(robot(*PLAIN), Path()), Path(), {}, topics)
    used = {each.facts.value("topic"): each.facts for each in found.sensors if not each.unused}
    assert [*used] == ["scan", "depth", "sonar"]
    assert (used["scan"].value("rate"), used["scan"].value("beams")) == (15, 811)
    assert used["scan"].value("fov") == pytest.approx(math.radians(270))
    assert used["depth"].value("kind") == "camera" and used["depth"]["mount"].guess
    assert [found.facts.value(key) for key in ("topics.odom", "odometry.rate")] == [
        "wheel/odom",
        50,
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"r.urdf": "<robot"}, r"r\.urdf: unclosed token"),
        ({"r.sdf": "<sdf/>"}, "the top element is <sdf>"),
        ({"r.xacro": '<robot xmlns:xacro="x/xacro"><xacro:no/></robot>'}, "unknown macro"),
        ({"r.urdf": "<robot/>"}, "has no links"),
        ({"r.urdf": robot()}, "found no driven wheels"),
        ({"r.urdf": robot(*PLAIN, link("loose"))}, "one root link"),
        ({"r.urdf": robot(*PLAIN, joint("laser", "base_footprint"))}, "one root link"),
        ({"r.urdf": robot(*PLAIN, mass=-1)}, "mass or inertia of base_link"),
        ({"r.urdf": robot(*PLAIN), "c.yaml": "a: ["}, r"c\.yaml: while parsing"),
        ({"r.urdf": robot(*PLAIN), "c.yaml": ros("c", left_wheel="lw")}, "names the joint lw"),
        ({"c.yaml": "[1, 2]"}, "neither a description nor a footprint"),
        ({"a.urdf": "", "b.urdf": ""}, "give one xacro or URDF"),
        ({"mine.yaml": "a: 1"}, "is one of the inputs"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(written, tmp_path, files, message):
    paths = [written(*each) for each in files.items()]
    with pytest.raises(InputError, match=message):
        init(tmp_path, *paths)
    assert {*tmp_path.iterdir()} == {*paths}
