"""A profile's kind of base, against its URDF."""

from pathlib import Path

import pytest

from crl_shield.robot.profile import load_profile
from crl_shield.support.errors import InputError

WHEELS = {side: [f"front_{side}_wheel", f"rear_{side}_wheel"] for side in ("left", "right")}


@pytest.mark.parametrize(
    ("robot", "drive", "error"),
    [
        (
            "rosbot_xl",
            {"kind": "differential"},
            "says differential, but the URDF's kind is mecanum",
        ),
        ("rosbot_xl", {"kind": "car"}, "says car, but the URDF's kind is mecanum"),
        ("f1tenth", {"kind": "differential"}, "kind is car: .* left_steering, right_steering"),
        ("f1tenth", {"kind": "mecanum"}, "says mecanum, but the URDF's kind is car"),
        ("turtlebot4", {"kind": "mecanum"}, "says mecanum, but the URDF's kind is differential"),
        ("jackal", {"kind": "car"}, "says car, and the URDF steers no wheel"),
        ("jackal", {"kind": "omni"}, "drive.left: not for the kind omni"),
        ("jackal", {"kind": "mecanum", "left": "rear_left_wheel"}, "two wheels on each side"),
        ("jackal", {"steering": {"joints": "a"}}, "drive.steering: not for the kind differential"),
        ("f1tenth", {"steering": {"joints": "rear_left_wheel"}}, "drive.steering.joints: "),
        ("f1tenth", {"steering": {"joints": "left_steering", "axle": 1}}, "wheelbase: .* outside"),
    ],
)
def test_a_urdf_of_another_kind_is_refused_by_name(write_profile, robot, drive, error):
    with pytest.raises(InputError, match=error):
        load_profile(write_profile(robot, drive=drive))


@pytest.mark.parametrize("limits", [{"lateral": 0.5}, {"reverse": 2.5}])
def test_limits_that_a_base_cannot_have_are_refused(write_profile, limits):
    with pytest.raises(InputError, match=f"limits.{next(iter(limits))}: "):
        load_profile(write_profile(limits=limits))


def test_a_car_has_its_steering_from_the_urdf_unless_the_profile_says(write_profile):
    steering = load_profile("f1tenth").drive.steering
    assert (steering.angle, steering.rate, steering.wheelbase, steering.axle) == (
        0.419,
        3.2,
        0.33,
        0,
    )
    given = {"steering": {"joints": "left_steering", "angle": "20 deg"}}
    steering = load_profile(write_profile("f1tenth", drive=given)).drive.steering
    assert (steering.angle, steering.rate) == pytest.approx((0.349, 3.2), abs=1e-3)


def test_four_plain_wheels_may_be_declared_mecanum(write_profile):
    assert load_profile(write_profile(drive={"kind": "mecanum"})).limits.tops == (2, 4, 2)


@pytest.mark.parametrize(
    ("urdf", "joint", "shown"),
    [
        ("expanded/linorobot2_mecanum.urdf", "front_{}_wheel_joint", "mecanum"),
        ("rosbot_xl/rosbot_xl_mecanum.urdf", "f{:.1}_wheel_joint", "mecanum"),
        ("expanded/husky.urdf", "front_{}_wheel_joint", ""),
        ("expanded/mir100.urdf", "{}_wheel_joint", ""),
        ("expanded/andino.urdf", "{}_wheel_joint", ""),
    ],
)
def test_vendors_descriptions_show_their_kind(write_profile, data, tmp_path, urdf, joint, shown):
    (tmp_path / "robot.urdf").write_bytes((source := data / "vendors" / urdf).read_bytes())
    changes = {"drive": {side: joint.format(side) for side in WHEELS}, "lidar": {"mount": {}}}
    path = write_profile(urdf=str(source) if "rosbot" in urdf else "robot.urdf", **changes)
    if shown:
        with pytest.raises(InputError, match=f"the URDF's kind is {shown}"):
            load_profile(path)
    else:
        assert Path(load_profile(path).urdf).name == "robot.urdf"
