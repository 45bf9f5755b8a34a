import math

import pytest
from scenes_3d import Drive, across, hall, profile_3d

from crl_shield import Reason
from crl_shield.messages import Range
from crl_shield.robot.profile import load_profile
from crl_shield.robot.sensors import Mount3D, RangeSensor
from crl_shield.sim.world import box, hole, slab
from crl_shield.support.errors import InputError

SONAR = RangeSensor("sonar", 20, mount=Mount3D(0.1, 0.17), fov=0.6)
CLIFF = RangeSensor(
    "cliff", 20, mount=Mount3D(0.1, 0.16, pitch=0.6), fov=0.02, range_max=0.5, noise=0.002
)
LOW_WALL = [slab(*across(1.5), 0, 0.12)]


def turtlebot(*sensors, **changes):
    return profile_3d("turtlebot4", range=sensors, **changes)


def test_a_sonar_stops_it_for_what_the_lidar_looks_over_and_lets_it_leave():
    drive = Drive(hall(solids=LOW_WALL), turtlebot(SONAR))
    assert drive.go(0.3, seconds=3) == {"safe"}
    assert "obstacle" in drive.go(0.3, seconds=4) and 1.35 < drive.state.x + 0.171 < 1.5
    drive.go(-0.3, seconds=2)
    assert drive.state.x < 0.9


def test_a_robot_with_only_a_sonar_drives_ahead_and_not_back():
    drive = Drive(hall(box(*across(2))), turtlebot(SONAR, lidar=()))
    assert "unseen" in drive.go(-0.3, seconds=2) and drive.state.x > -0.1
    drive.go(0.3, seconds=16)
    assert 1.8 < drive.state.x + 0.171 < 2


@pytest.mark.parametrize("nothing", [math.inf, math.nan, 0.0, 3.0, 4.0])
def test_every_way_of_writing_no_echo_lets_it_drive(nothing):
    drive = Drive(hall(), turtlebot(SONAR))
    drive.spoil = lambda reading: reading._replace(range=nothing)
    assert drive.go(0.3, seconds=1) == {"safe"}


@pytest.mark.parametrize("limits", [(0.1, 3.0), (0.1, 0.1)])
def test_too_close_and_a_fixed_rangers_detection_stop_it(limits):
    drive = Drive(hall(), turtlebot(SONAR))
    drive.spoil = lambda reading: Range(-math.inf, 0.6, *limits, reading.stamp)
    assert "obstacle" in drive.go(0.3, seconds=1) and drive.state.x < 0.05


def test_a_silent_or_nonsensical_sonar_is_a_fault():
    drive = Drive(hall(), turtlebot(SONAR))
    drive.go(0.3, seconds=0.2)
    drive.shield.range(drive.now, Range(1.0, 0.6, 2.0, 1.0))
    assert drive.shield.fault(drive.now) is Reason.INVALID_SCAN
    drive.go(0.3)
    drive.ranges = []
    assert "stale_scan" in drive.go(0.3, seconds=1)


@pytest.mark.parametrize("fixed", [False, True])
def test_a_cliff_sensor_stops_it_at_an_edge_which_it_remembers_and_backs_away_from(fixed):
    drive = Drive(hall(holes=[hole(*across(1), 0.15)]), turtlebot(CLIFF))
    if fixed:
        drive.spoil = lambda r: Range(math.copysign(math.inf, r.range - 0.22), 0.02, 0.22, 0.22)
    assert drive.go(0.3, seconds=2) == {"safe"}
    drive.shield.allow_contact(drive.now, True)
    assert "drop" in drive.go(0.3, seconds=1.5) and 0.8 < drive.state.x + 0.171 < 1
    drive.go(-0.3, seconds=2)
    assert drive.state.x < 0.4 and len(drive.shield.snapshot().surroundings.sources[-1].drops)


def test_cliff_sensors_alone_are_not_enough(write_profile):
    cliff = {"frame": "cliff", "rate": 20, "mount": {"z": 0.05, "pitch": "90 deg"}}
    assert load_profile(write_profile(range=[cliff])).range[0].is_cliff_sensor
    with pytest.raises(InputError, match="lidar: expected one or more"):
        load_profile(write_profile(lidar=[], range=[cliff]))
