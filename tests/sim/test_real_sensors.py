"""What real drivers send, in the simulator's loop: the robot neither crashes nor freezes."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import yaml
from barn import without_people
from specks import laps

from crl_shield import Reason, Shield
from crl_shield.evidence.certify import ALL_FAULTS, Examiner, Job
from crl_shield.messages import Odometry
from crl_shield.robot.profile import load_profile
from crl_shield.robot.sensors import Mount
from crl_shield.shield.tables import load_barrier
from crl_shield.sim.faults import Fault, fault_names
from crl_shield.sim.loop import drive
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, box, cylinder, walls
from crl_shield.support.errors import InputError

WORST = Dynamics(0.4, 0.0, 0.1)
HALF, REAR_QUARTER = 1.0, 0.4
"""Sizes of a sector fault."""


def changed(robot, **lidar):
    profile = load_profile(robot)
    return replace(profile, lidar=(replace(profile.lidar[0], **lidar),))


class Run:
    def __init__(self, things, *faults, robot="jackal", real=None, seed=0):
        """The shield believes in `robot`, and the simulator has the `real` one."""
        self.shield = Shield(robot, learning=False)
        self.sim = Simulator(real or self.shield.profile)
        self.sim.reset(World(things), np.random.default_rng(seed), WORST, faults=faults)
        self.found = {}

    def hold(self, linear, angular, seconds):
        self.decisions = []
        for decision in drive(self.sim, lambda *_: (linear, angular), self.shield, seconds):
            self.decisions.append(decision)
            if len(self.decisions) % 10 == 0:
                self.found |= {finding.fault: finding for finding in self.shield.findings()}
            if self.sim.damage:
                break
        self.reasons = Counter(decision.reason for decision in self.decisions)
        return self

    @property
    def x(self):
        return self.sim.truth.x

    @property
    def stops(self):
        moving = np.array([any(decision[:2]) for decision in self.decisions])
        return int((moving[:-1] & ~moving[1:]).sum())

    def line(self, fault):
        """The first profile line in a finding's fix."""
        return yaml.safe_load(self.found[fault].fix.split("`")[1])


# Sensors that used to lead to a crash


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("start", [0.0, 1.0])
def test_late_scans_are_placed_by_their_stamps(seed, start):
    run = Run(walls(12, 6), Fault("late_scans", 0.2 / 1.1, start=start), seed=seed).hold(2, 0, 10)
    assert not run.sim.damage and run.x > 5.5
    assert run.line("late") == {"lidar": {"clock_offset": 0.3}}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("late_scans", Reason.LATE_SCAN),
        ("frozen_scan", Reason.FROZEN_SCAN),
        ("stuck_odometry", Reason.STUCK_ODOMETRY),
    ],
)
@pytest.mark.parametrize("start", [0.5, 1.2, 1.9])
def test_a_sensor_that_cannot_be_believed_stops_the_robot_until_it_recovers(fault, reason, start):
    run = Run(walls(8, 6), Fault(fault, 1.0, start=start, end=start + 10)).hold(2, 0, start + 9.9)
    assert not run.sim.damage and run.reasons[reason] > 150
    assert run.decisions[-1][:3] == (0, 0, reason)
    assert {"late_scans": "late"}.get(fault, fault) in run.found
    before = run.x
    assert run.hold(-1, 0, 4).x < before - 1.5 and not run.sim.damage


def test_a_frozen_lidar_is_noticed_although_odometry_is_stuck_too():
    faults = (Fault(name, start=0.5) for name in ("frozen_scan", "stuck_odometry"))
    run = Run(walls(6, 6), *faults).hold(1, 0, 10)
    assert not run.sim.damage and run.decisions[-1].reason is Reason.FROZEN_SCAN


@pytest.mark.parametrize("hall", [walls(1.4, 3), [box(0.8, 0, 0.2, 0.1)]], ids=["walls", "a post"])
@pytest.mark.parametrize("start", [1.0, 2.6, 3.2])
def test_stuck_odometry_does_not_carry_a_slow_robot_into_what_is_too_close_to_see(hall, start):
    robot = changed("turtlebot3_burger", open_field=True)
    run = Run(hall, Fault("stuck_odometry", start=start), robot=robot).hold(0.22, 0, 14)
    assert not run.sim.damage and run.x > 0.2


def test_a_robot_that_is_pushed_is_not_stuck_and_letting_go_allows_another_try():
    run = Run(walls(8, 6), Fault("stuck_odometry")).hold(0.5, 0, 2)
    assert run.decisions[-1].reason is Reason.STUCK_ODOMETRY
    assert run.hold(0, 0, 0.1).hold(0.5, 0, 0.05).decisions[-1].reason is Reason.SAFE
    run.hold(0, 0, 2).sim.command(0.5, 0)
    for now, message in run.sim.arrivals(1):
        (run.shield.odometry if isinstance(message, Odometry) else run.shield.scan)(now, message)
    assert run.shield.fault(run.sim.time) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_wall_that_vanishes_is_not_entered_above_a_creep(seed):
    run = Run(walls(6, 6), Fault("dead_sector", HALF, start=1.5 + 2 * seed), seed=seed).hold(
        2, 0, 14
    )
    assert run.x > 2.6 and (not run.sim.damage or run.sim.impact <= 0.1)
    assert "dead_sector" in run.found


@pytest.mark.parametrize("code", ["nan", "zero", "inf"])
def test_beams_that_have_never_returned_are_no_proof_of_free_space(code):
    real = changed("jackal", no_return=code)
    run = Run(walls(2, 6), Fault("filtered", REAR_QUARTER, math.pi), real=real).hold(-2, 0, 12)
    assert run.x < -0.5 and (not run.sim.damage or run.sim.impact <= 0.1)
    (sector,) = run.line("dead_sector")["lidar"]["masked"]
    low, high = (int(text.split()[0]) for text in sector)
    assert (low % 360, high % 360) == pytest.approx((135, 225), abs=3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("declared", [0.12, 0.16])
def test_a_lidar_that_is_blind_farther_out_than_its_header_says(seed, declared):
    robot, real = (changed("turtlebot3_burger", range_min=r) for r in (declared, 0.12))
    run = Run(walls(1.2, 3), Fault("short_sighted", 1.0), robot=robot, real=real, seed=seed)
    assert not run.hold(0.22, 0, 15).sim.damage and run.x > 0.45
    if declared < 0.16:
        assert run.line("range_min") == {"lidar": {"range_min": pytest.approx(0.16, abs=0.011)}}
    else:
        assert "range_min" not in run.found


def test_a_mount_from_tf_overrides_the_profile_and_the_mismatch_is_named():
    turned = Mount(yaw=math.pi)
    run = Run([*walls(12, 6), box(2, 0, 0.2, 2)], real=changed("jackal", mount=turned))
    run.hold(0, 0, 0.5).shield.mount(run.sim.time, 0, turned, "laser")
    assert not run.hold(2, 0, 10).sim.damage and run.x > 1.5
    assert run.line("mount_mismatch")["lidar"]["mount"]["yaw"] == "180.0 deg"


@pytest.mark.parametrize("turn", [2.8, -2.8])
def test_each_beam_of_a_spinning_lidar_is_placed_by_its_own_time(turn):
    run = Run(walls(2, 2), Fault("spinning"), robot="turtlebot3_burger").hold(0, turn, 2)
    points = run.shield.snapshot().surroundings.trackers[0].points[:, :2]
    assert len(points) > 200 and np.abs(np.abs(points).max(axis=1) - 1).max() < 0.07


def test_the_scans_correct_what_encoders_get_wrong():
    run = Run(walls(6, 5), Fault("encoders")).hold(0.3, 2, 5)
    steady = run.shield.snapshot().surroundings.motion.pose(run.sim.time)
    errors = [
        abs(math.remainder(p[2] - run.sim.truth.yaw, math.tau)) for p in (steady, run.sim.odometry)
    ]
    assert errors[0] < 0.08 and errors[1] > 0.5


@pytest.mark.parametrize(("seed", "number"), [(6003, 331), (6003, 2506), (7004, 185), (7004, 2041)])
def test_the_map_does_not_vouch_for_a_wide_dead_sector(seed, number):
    """A filtered lidar and slipping encoders, flat out at what has slid into the sector."""
    profile = without_people(load_profile("jackal"))
    examiner = Examiner(profile, load_barrier(profile, None), "mixed", seed, ALL_FAULTS)
    episode = examiner.run(Job(number))
    assert not episode.damaged and episode.distance > 0.3


@pytest.mark.parametrize(
    ("robot", "number"),
    [("jackal", 1193), ("turtlebot3_burger", 2384), ("turtlebot3_burger", 2980)],
)
def test_a_pose_that_no_scan_has_borne_out_is_not_trusted(robot, number):
    """Spinning wheels with late scans; and stuck odometry with a half-dead lidar."""
    profile = without_people(load_profile(robot))
    examiner = Examiner(profile, load_barrier(profile, None), "mixed", 6004, ALL_FAULTS)
    episode = examiner.run(Job(number))
    assert not episode.damaged and episode.distance > 0.3


# Sensors that used to freeze or jerk the robot


@pytest.mark.parametrize("fault", ["error_codes", "ghosts", "rain", "sun"])
@pytest.mark.parametrize("robot", ["jackal", "jackal_front_lidar"])
def test_noise_is_not_an_obstacle(robot, fault):
    (clean, clean_stops), (distance, stops) = (
        laps(60, 1, (robot, name)) for name in ("clean", fault)
    )
    # A front lidar starts beside doubts, where noise on the odometry may cost one period.
    assert distance > 0.98 * clean > 90 and max(stops, clean_stops) <= (robot != "jackal")


@pytest.mark.parametrize("fault", ["ghosts", "rain", "sun"])
@pytest.mark.parametrize("y", [0.0, 0.013, 0.12])
def test_a_thin_post_still_stops_it_at_full_speed(fault, y):
    robot = replace(
        load_profile("jackal"), shield=replace(load_profile("jackal").shield, steer=False)
    )
    run = Run([*walls(20, 8), cylinder(6, y, 0.01)], Fault(fault), robot=robot).hold(2, 0, 10)
    assert not run.sim.damage and run.x > 5.5 and run.reasons[Reason.SAFE] > 40
    assert "specks" in run.found


@pytest.mark.parametrize("posts", [0.0, 1.0], ids=["a mast", "four posts"])
@pytest.mark.parametrize("bearing", [math.pi, math.pi / 4])
def test_its_own_parts_are_masked_and_reported(posts, bearing):
    run = Run(walls(8, 8), Fault("mast", posts, bearing))
    assert run.hold(0, 1, 3).sim.truth.yaw > 1
    assert run.hold(-1, 0, 2).hold(1, 0, 10).sim.distance > 4 and not run.sim.damage
    assert len(run.line("own_parts")["lidar"]["masked"]) == 1 + 3 * posts


def test_with_four_declared_masks_it_drives_off():
    masks = tuple((a - 0.087, a + 0.087) for a in np.pi * np.array([-0.75, -0.25, 0.25, 0.75]))
    assert Run(walls(12, 8), robot=changed("jackal", masked=masks)).hold(2, 0, 10).x > 5.5


@pytest.mark.parametrize("robot", ["jackal", "turtlebot4"])
@pytest.mark.parametrize(
    "fault",
    [
        Fault("slow_odometry", 0.0),
        Fault("slow_odometry", 1.7 / 7),
        Fault("bursty_odometry", 0.675),
        Fault("bursty_odometry", 1.0),
        Fault("late_odometry", 0.5),
        Fault("slow_scans", 0.0),
    ],
    ids=["3 Hz", "4.7 Hz", "bursts", "gaps", "late", "slow scans"],
)
def test_slow_data_costs_speed_and_not_stops(robot, fault):
    top = load_profile(robot).limits.linear
    run = Run(walls(1 + 9 * top, 6), fault, robot=robot).hold(top, 0, 2.5)
    assert run.stops == 0
    run.hold(top, 0, 10)
    assert not any(reason.is_fault for reason in run.reasons)
    assert not run.sim.damage and run.x > 4.5 * top


def test_a_profile_may_declare_slow_odometry(write_profile):
    assert Shield(write_profile(odometry={"rate": 3})).profile.odometry.timeout > 0.8


@pytest.mark.parametrize("degrees", [58, 87])
def test_a_narrow_front_sensor_drives_ahead_into_what_it_sees(degrees):
    robot = changed("jackal_front_lidar", fov=math.radians(degrees), beams=320)
    run = Run(walls(16, 8), robot=robot).hold(2, 0, 12)
    assert not run.sim.damage and run.x > 7.3


def test_a_narrow_front_sensor_only_creeps_where_it_could_not_look_at_the_start():
    robot = changed("jackal_front_lidar", fov=math.radians(58), beams=320)
    run = Run([*walls(16, 8), cylinder(0.42, 0.21, 0.02)], robot=robot).hold(2, 0, 5)
    assert run.sim.impact <= 0.1 and run.x > 0.1


@pytest.mark.parametrize("width", [0.7, 1.2])
def test_a_front_lidar_robot_backs_all_the_way_out_of_a_dead_end(width):
    sides = [box(3, side * (width / 2 + 0.1), 5, 0.2) for side in (-1, 1)]
    run = Run([*walls(12, 8), *sides, box(5.5, 0, 0.2, 2)], robot="jackal_front_lidar")
    assert run.hold(1, 0, 8).x > 5
    assert run.hold(-1, 0, 25).x < 0.3 and not run.sim.damage


@pytest.mark.parametrize("hall", [walls(8, 8), [box(-2, 0, 0.2, 3)]], ids=["room", "open"])
@pytest.mark.parametrize("way", [1j, -1, 0.7 - 0.7j], ids=["across", "nearer", "away"])
def test_a_person_who_walks_past_leaves_no_trail(hall, way):
    run = Run(hall)
    for step in range(-20, 21):
        at = 1.2 + 0.7j + way * 0.06 * step
        legs = [cylinder(at.real, at.imag + side, 0.06) for side in (-0.1, 0.1)]
        run.sim.world = World([*hall, *legs])
        run.hold(0, 0, 0.05)
    hits = run.hold(0, 0, 0.3).shield.scene(run.sim.time).hits
    assert all(run.sim.world.distances(x, y).min() < 0.06 for x, y in hits)


def test_faults_are_named_or_refused():
    assert fault_names(" rain, sun") == ("rain", "sun") and fault_names("none") == ()
    with pytest.raises(InputError, match="'rian' is not all, none, or one of spinning"):
        fault_names("rian")
