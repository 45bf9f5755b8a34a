import math
from pathlib import Path

import pytest

from crl_shield import Shield
from crl_shield.robot.profile import load_profile, profile_path
from crl_shield.robot.sensors import Mount
from crl_shield.support.errors import InputError, MissingExtra, require
from crl_shield.support.resources import built_in_robots

JACKAL = load_profile("jackal")
TEXT = profile_path("jackal").read_text().replace("../../sim/urdf/jackal.urdf", JACKAL.urdf)


def test_every_built_in_robot_has_a_barrier_that_fits():
    assert built_in_robots() == [
        "f1tenth",
        "jackal",
        "jackal_3d",
        "jackal_front_lidar",
        "rosbot_xl",
        "turtlebot3_burger",
        "turtlebot4",
        "turtlebot4_depth",
    ]
    for robot in built_in_robots():
        assert Shield(robot).barrier.robot["name"] == robot


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"limits": {"linaer": 1}}, "limits.linaer: unknown key; did you mean linear"),
        ({"weather": "dry"}, "weather: unknown key; known: name"),
        ({"limits": {"linear": "7 km/h"}}, "limits.linear: expected a number in m/s"),
        ({"limits": {"linear": "2,0"}}, "limits.linear: expected a number"),
        ({"limits": {"linear": -2}}, "limits.linear: -2 is outside"),
        ({"limits": {"linear": math.nan}}, "limits.linear: expected a number"),
        ({"limits": {"linear": True}}, "limits.linear: expected a number"),
        ({"limits": {"angular": 230}}, "limits.angular: 230 is outside 0.1 to 12 rad/s"),
        ({"limits": None}, "limits: missing"),
        ({"shield": {"margin": None}}, "shield.margin: missing"),
        ({"limits": 3}, "limits: expected keys"),
        (
            {"conditions": {"latency": [20, 100]}},
            r"conditions.latency\[0\]: 20 is outside 0 to 0.5 s",
        ),
        (
            {"conditions": {"friction": [1, 0.4]}},
            r"conditions.friction: expected \[lowest, highest",
        ),
        ({"lidar": {"fov": 270}}, "lidar.fov: 270 is outside"),
        ({"lidar": {"beams": 360.5}}, "lidar.beams: expected a whole number"),
        ({"lidar": {"no_return": "none"}}, "lidar.no_return: 'none' is not one of"),
        ({"lidar": {"open_field": "maybe"}}, "lidar.open_field: expected true or false"),
        ({"lidar": {"masked": 1}}, "lidar.masked: expected a list"),
        ({"lidar": {"frame": "lazer"}}, "lidar.frame: the URDF has no link 'lazer'"),
        ({"lidar": {"noise": 0.03}}, "shield.margin: must be at least 4"),
        ({"lidar": []}, "lidar: expected one or more"),
        ({"drive": {"left": "wheel"}}, "drive.left: .* must be among"),
        ({"topics": {"cmd_vel": "cmd_vel_in"}}, "topics.cmd_vel: the same"),
        ({"topics": {"odom": "my odom"}}, "topics.odom: 'my odom' is not a ROS topic name"),
        ({"urdf": "nowhere.urdf"}, "urdf: .*nowhere.urdf: No such file"),
        ({"urdf": "~nouser/x"}, "urdf: ~nouser/x: no home folder is known for ~nouser"),
        ({"urdf": "a\0b"}, "urdf: .* is not a path"),
        ({"urdf": "x" * 300}, "urdf: x+: File name too long"),
        ({"urdf": ""}, "urdf: missing .* or give `footprint`"),
        ({"name": "../x"}, "name: .* file name"),
        ({"version": 2}, "version: 2 is not one of 1"),
    ],
)
def test_a_bad_value_is_refused_with_its_key(write_profile, changes, message):
    with pytest.raises(InputError, match=rf"robot\.yaml: {message}"):
        load_profile(write_profile(**changes))


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        ("---\n" + TEXT.replace("version: 1\n", "")).encode(),
        TEXT.replace("linear: 2.0", "linear: 2 m/s").replace("0.02,", "2e-2,").encode(),
        TEXT.replace("torque: 5.0", 'torque: "5"  # Nm').encode(),
    ],
)
def test_a_profile_as_people_save_it_gives_the_same_robot(tmp_path, content):
    (path := tmp_path / "my robot.yml").write_bytes(content)
    assert load_profile(path) == JACKAL


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT + "limits: {linear: 1, angular: 1}\n", "limits is given twice"),
        (TEXT.replace("  torque", "\ttorque"), "line 8"),
        ("", "expected keys"),
        ("[" * 5000, "nested too deeply"),
        ("#" * 70_000, "larger than the limit"),
    ],
    ids=range(5),
)
def test_an_unreadable_profile_is_refused_with_the_cause(tmp_path, content, message):
    (path := tmp_path / "robot.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        load_profile(path)


def test_the_mount_comes_from_the_urdf(write_profile, tmp_path):
    assert load_profile("turtlebot4").lidar[0].placement == pytest.approx(
        (-0.04, 0, math.pi / 2, 1)
    )
    urdf, text = tmp_path / "turned.urdf", Path(JACKAL.urdf).read_text()
    urdf.write_text(text.replace('xyz="0 0 0.2"', 'xyz="0.1 0.2 0.2" rpy="3.14159 0 0.5"'))
    assert load_profile(write_profile(urdf="turned.urdf")).lidar[0].mount == Mount(
        0.1, 0.2, 0.5, True
    )
    urdf.write_text(text.replace('xyz="0 0 0.2"', 'rpy="0 0.3 0"'))
    with pytest.raises(InputError, match="tilted"):
        load_profile(write_profile(urdf="turned.urdf"))
    given = load_profile(write_profile(lidar={"frame": "other", "mount": {"yaw": "180 deg"}}))
    assert given.lidar[0].mount == Mount(yaw=math.pi)


def test_only_what_matters_in_a_urdf_changes_the_robots_identity(write_profile, tmp_path):
    text = Path(JACKAL.urdf).read_text()

    def identity(text):
        (tmp_path / "copy.urdf").write_text(text)
        return load_profile(write_profile(urdf="copy.urdf")).identity()

    restyled = text.replace("<link", "<!-- a link -->\r\n<link").replace("0.95 0.75", "1 1")
    assert identity(restyled) == JACKAL.identity()
    assert identity(text.replace("0.508", "0.6")) != JACKAL.identity()
    with pytest.raises(InputError, match="xacro"):
        identity('<robot xmlns:x="http://ros.org/wiki/xacro"><x:include/></robot>')


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('version="1.0"', 'version="1.0" encoding="ansi"', "unknown encoding: ansi"),
        ('version="1.0"', 'version="1.0" encoding="hex"', "not a text encoding"),
        ('version="1.0"', 'version="1.0" encoding="shift_jis"', "multi-byte encodings"),
        ('xyz="0 0 0.2"', 'rpy="0 0 inf"', "rpy='0 0 inf' is not three numbers"),
        ('xyz="0 0 0.2"', 'xyz="0 0 nan"', "xyz='0 0 nan' is not three numbers"),
    ],
)
def test_an_unreadable_urdf_is_refused_with_the_cause(write_profile, tmp_path, old, new, message):
    (tmp_path / "bad.urdf").write_text(Path(JACKAL.urdf).read_text().replace(old, new))
    with pytest.raises(InputError, match=f"urdf: .*{message}"):
        load_profile(write_profile(urdf="bad.urdf"))


def test_a_urdf_that_is_a_link_to_itself_is_refused(write_profile, tmp_path):
    (tmp_path / "loop.urdf").symlink_to("loop.urdf")
    with pytest.raises(InputError, match="symbolic links"):
        load_profile(write_profile(urdf="loop.urdf"))


def test_an_unknown_robot_and_a_missing_extra_say_what_to_do():
    with pytest.raises(InputError, match="neither a profile file nor one of f1tenth, jackal"):
        load_profile("jakal")
    with pytest.raises(
        MissingExtra, match=r'no_such_module not installed: run pip install "\.\[sim\]"'
    ):
        require("sim", "numpy", "no_such_module")
