import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import FRONT, SIDE, Scene, profile_of, shipped, wall

from crl_shield import Reason
from crl_shield.messages import Scan
from crl_shield.robot.sensors import Mount
from crl_shield.safety import convex
from crl_shield.sensing.free_space import FREE
from crl_shield.sensing.surfaces import VANISHED
from crl_shield.sensing.views import MAX_BEAMS, well_formed
from crl_shield.sim.world import box, cylinder

THINGS = [box(0.9, 0.1, 0.2, 0.9), cylinder(-0.75, -0.05, 0.15)]
OPEN = profile_of(open_field=True, people=False)
COMMANDS = [(2.0, 0.0), (-2.0, 0.0), (0.2, 0.5)]


def decisions(scene, change=lambda scan: scan):
    results = []
    for command in COMMANDS:
        scene.shield.reset()
        scene.odometry()
        scene.shield.scan(scene.now, change(scene.scan()))
        results.append(scene.ask(*command)[:3])
    return results


@pytest.fixture(scope="module")
def expected():
    results = decisions(Scene(*THINGS, hall=[], profile=OPEN))
    assert [r[2] for r in results] == [Reason.OBSTACLE, Reason.OBSTACLE, Reason.SAFE]
    return results


@pytest.mark.parametrize("code", [0.0, math.nan, math.inf, 21.0, -1.0, 0.001, 0.019])
@pytest.mark.parametrize("range_min", [0.0, 0.05])
def test_every_way_to_write_no_return_gives_the_same_decision(expected, code, range_min):
    def recode(scan):
        ranges = np.where(np.isinf(scan.ranges), code, scan.ranges)
        return scan._replace(ranges=ranges, range_min=range_min)

    assert decisions(Scene(*THINGS, hall=[], profile=OPEN), recode) == expected


@pytest.mark.parametrize(
    "mount", [Mount(yaw=math.pi / 2), Mount(0.1, -0.05, -2.0), Mount(-0.1, 0.05, 0.7, True)]
)
def test_any_mount_gives_the_same_decision(expected, mount):
    assert (
        decisions(
            Scene(*THINGS, hall=[], profile=profile_of(mount=mount, open_field=True, people=False))
        )
        == expected
    )


@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(-7, 7), st.booleans())
def test_hits_land_on_the_obstacle_from_any_pose(x, y, yaw, upside_down):
    profile = profile_of(mount=Mount(0.1, 0.05, 1.0, upside_down), beams=90)
    scene = Scene(cylinder(x + 1, y - 0.5, 0.3), profile=profile, hall=[])
    scene.pose = (x, y, yaw)
    hits = scene.sense().hits
    assert len(hits) > 4
    assert np.hypot(*(hits - (x + 1, y - 0.5)).T) == pytest.approx(0.3, abs=1e-4)


def test_geometry_comes_from_each_message(expected):
    def rolled(scan):
        first = scan.angle_min + 100 * scan.angle_increment + math.tau
        return scan._replace(ranges=np.roll(scan.ranges, -100), angle_min=first)

    def clockwise(scan):
        last = scan.angle_min + 359 * scan.angle_increment
        return scan._replace(
            ranges=list(scan.ranges[::-1]), angle_min=last, angle_increment=-scan.angle_increment
        )

    def short(scan):
        return scan._replace(
            ranges=scan.ranges[1:-1], angle_min=scan.angle_min + scan.angle_increment
        )

    for change in (rolled, clockwise, short):
        assert decisions(Scene(*THINGS, hall=[], profile=OPEN), change) == expected
    scene = Scene(*THINGS, hall=[], profile=OPEN).sense()
    scene.profile = profile_of(beams=503, open_field=True)
    assert scene.sense().ask(*COMMANDS[0])[:3] == expected[0]


@pytest.mark.parametrize("reading", [-math.inf, 0.05, 0.02])
@pytest.mark.parametrize("range_min", [0.05, 0.7])
def test_too_close_is_an_obstacle(reading, range_min):
    scene = Scene().sense()
    scene.now += 0.01
    scan = scene.scan()._replace(range_min=range_min)
    scan.ranges[178:183] = reading
    scene.shield.scan(scene.now, scan)
    assert scene.hits[:, 0] == pytest.approx(range_min / 2, rel=0.01)
    assert scene.ask(1.0).reason is Reason.OBSTACLE


@pytest.mark.parametrize("reading", [math.inf, math.nan, 0.0, 0.05, -math.inf])
@pytest.mark.parametrize("open_field", [False, True])
def test_a_blind_lidar_stops_the_robot_unless_the_field_is_open(reading, open_field):
    scene = Scene(profile=profile_of(open_field=open_field)).sense()
    scene.now += 0.01
    scene.shield.scan(scene.now, scene.scan()._replace(ranges=np.full(360, reading)))
    fine = open_field and reading not in (0.05, -math.inf)
    assert scene.ask(1.0).reason is (Reason.SAFE if fine else Reason.BLIND_LIDAR)
    assert scene.sense().ask(1.0).reason is Reason.SAFE


def test_a_return_at_the_maximum_range_is_a_return():
    scene = Scene().sense()
    scene.shield.scan(scene.now, scene.scan()._replace(ranges=np.full(360, 20.0), stamp=0))
    assert scene.ask(1.0).reason is Reason.SAFE


def test_it_does_not_drive_faster_than_it_can_see():
    scene = Scene(
        cylinder(0, 0.7, 0.05), profile=profile_of(range_max=0.9, open_field=True, people=False)
    )
    assert 0.5 < scene.sense().ask(2.0).linear < 1.5
    assert scene.ask(2.0).reason is Reason.UNSEEN


@pytest.mark.parametrize(
    "change",
    [
        {"ranges": np.ones(1)},
        {"ranges": np.ones(MAX_BEAMS + 1)},
        {"angle_min": math.nan},
        {"angle_increment": 0.0},
        {"angle_increment": 1.0},
        {"angle_increment": math.nan},
        {"range_min": -0.1},
        {"range_max": 0.05},
        {"stamp": math.inf},
    ],
)
def test_a_malformed_scan_stops_the_robot(change):
    scene = Scene().sense()
    scene.shield.scan(scene.now, scene.scan()._replace(**change))
    assert scene.ask(1.0)[:3] == (0, 0, Reason.INVALID_SCAN)


@pytest.mark.parametrize("frame", ["laser", "/laser", "robot1/laser", "base_scan", "laser/x"])
def test_a_scan_from_another_frame_stops_the_robot(frame):
    scene = Scene().sense()
    scene.shield.scan(scene.now, scene.scan()._replace(frame=frame, stamp=0))
    right = frame.endswith("laser")
    assert scene.ask(1.0).reason is (Reason.SAFE if right else Reason.WRONG_FRAME)


def burger_at_a_post():
    scene = Scene(
        cylinder(0.2, 0, 0.02),
        wall(1.5),
        wall(1.5, math.pi),
        profile=profile_of("turtlebot3_burger"),
    )
    scene.sense().roll(0.2, 0, 0.6).roll(0, 0, 1.0)
    assert not scene.scan().ranges[175:185].any()
    return scene


def test_an_obstacle_inside_the_minimum_range_stays_occupied():
    scene = burger_at_a_post()
    sent = scene.ask(0.2)
    assert sent.reason is Reason.OBSTACLE and sent.linear < 0.01
    scene.place(wall(1.5))
    assert scene.sense().ask(0.2).reason is Reason.SAFE


def test_it_stays_occupied_through_a_reset_of_odometry_and_of_the_clock():
    scene = burger_at_a_post()
    scan = scene.scan()._replace(stamp=0)
    scene.pose, scene.now = (5.0, -3.0, 2.0), 10.0
    for _ in range(7):
        scene.now += 0.1
        scene.odometry()
        scene.shield.scan(scene.now, scan)
    sent = scene.ask(0.2)
    assert sent.reason is Reason.OBSTACLE and sent.linear < 0.01
    assert scene.ask(-0.05).reason is Reason.SAFE


def test_a_surface_without_returns_stays_an_obstacle_and_then_a_doubt():
    scene = Scene(wall(0.3), hall=[wall(5, math.pi)], profile=profile_of(people=False)).sense()
    scene.place()
    reasons = [scene.sense().ask(2.0).reason for _ in range(VANISHED)]
    assert reasons == [Reason.OBSTACLE] * (VANISHED - 1) + [Reason.VANISHED]


def test_unseen_is_not_free_but_where_it_has_been_is():
    scene = Scene(profile=profile_of("jackal_front_lidar", people=False))
    scene.pose = (-0.3, 0.2, 2.0)
    sent = scene.sense().ask(-0.5)
    assert sent.reason is Reason.UNSEEN and sent.linear >= -0.1
    assert scene.ask(0, 2.0).reason is Reason.UNSEEN
    assert scene.afresh(2.0).reason is Reason.SAFE
    scene.roll(2.0, 0, 0.5).roll(0, 0, 0.1).ask(0)
    scene.roll(0, 0, 0.16)
    assert scene.ask(-0.5).reason is scene.ask(0, 2.0).reason is Reason.SAFE
    assert -2 < scene.roll(0, 0, 0.16).ask(-2.0).linear < -0.5


def test_creeping_does_not_win_any_unseen_ground():
    scene = Scene(profile=profile_of("jackal_front_lidar")).sense()

    def nearest_behind():
        x, y = scene.hidden.T
        return scene.pose[0] + x[(np.abs(y) < 0.1) & (x < 0)].max()

    before = nearest_behind()
    assert -FRONT - 0.1 < before < -FRONT - 0.04
    scene.pose = (before + FRONT + 0.02, 0.0, 0.0)
    scene.sense(after=0.1)
    assert nearest_behind() == pytest.approx(before, abs=1e-6)


def test_what_was_seen_survives_a_larger_barrier():
    scene = Scene(profile=profile_of("jackal_front_lidar", people=False))
    scene.pose = (-1.5, -0.2, 0.0)
    scene.sense().roll(2.0, 0, 0.5).roll(0, 0, 0.1)
    larger = scene.shield.barrier.copy()
    larger.lag += 0.2
    scene.shield.use(larger)
    assert scene.sense().ask(-0.5).reason is Reason.SAFE


def test_an_obstacle_in_a_blind_sector_stays_occupied_along_the_whole_trail():
    scene = Scene(cylinder(0.6, 0, 0.01), profile=profile_of("jackal_front_lidar"))
    scene.sense().roll(0, math.pi, 1.0).roll(0, 0, 1.0)
    assert scene.ask(-1.5).reason is Reason.OBSTACLE
    scene.roll(2, 0, 2.5).roll(-2, 0, 2.5).roll(0, 0, 0.2)
    assert scene.ask(-1.5).reason is Reason.OBSTACLE


def test_where_a_point_is_forgotten_the_space_is_no_longer_free():
    scene = Scene(cylinder(0.6, 0, 0.01), profile=profile_of("jackal_front_lidar"))
    scene.sense().roll(0, math.pi, 1.0).roll(2, 0, 2).roll(0, math.pi, 2.0)
    assert np.abs(scene.hits - (0.6, 0)).sum(axis=1).min() > 1
    scene.roll(-2, 0, 2).roll(0, 0, 0.2)
    assert scene.ask(-1.5).reason is Reason.UNSEEN


def test_an_obstacle_stays_while_something_nearer_hides_it():
    scene = Scene(cylinder(1.0, 0, 0.02)).sense()
    scene.place(cylinder(0.6, 0, 0.05))
    assert scene.roll(0, 0, 30).hits[:, 0].max() > 0.9


@pytest.mark.parametrize("declared", [(), ((0.6, 1.0),)])
def test_the_robots_own_post_is_masked_and_the_robot_creeps_into_its_shadow(declared):
    scene = Scene(cylinder(0.1, 0.1, 0.02), profile=profile_of(masked=declared))
    assert not len(scene.sense().hits)
    assert scene.ask(-0.5).reason is Reason.SAFE
    sent = scene.afresh(1.5)
    assert sent.reason is Reason.UNSEEN and 0.08 < sent.linear < 1


def test_a_wide_mask_is_a_blind_sector():
    scene = Scene(profile=profile_of(masked=((-0.5, 0.5),))).sense()
    scene.roll(0.05, 0, 1.6).roll(0, 0, 0.2)
    assert scene.ask(0.05)[:3] == (0, 0, Reason.UNSEEN)


def test_two_lidars_cover_for_each_other_and_both_must_be_alive():
    front = profile_of("jackal_front_lidar").lidar[0]
    back = replace(front, topic="rear", mount=Mount(-0.12, 0, math.pi))
    profile = replace(profile_of("jackal_front_lidar"), lidar=(front, back))
    scene = Scene(wall(0.3, math.pi), wall(0.3), wall(0.5, math.pi / 2, SIDE), profile=profile)
    for command, reason in ((-0.4, Reason.SAFE), (-2, Reason.OBSTACLE), (2, Reason.OBSTACLE)):
        assert scene.afresh(command).reason is reason
    assert scene.roll(0, 0, 0.52).ask(0.1).reason is Reason.STALE_SCAN


@pytest.mark.parametrize("mount", [Mount(0.25, 0), Mount(0, -0.2)])
def test_hits_are_kept_wherever_free_space_is(mount):
    scene = Scene(profile=profile_of(mount=mount)).sense()
    space = scene.around.free_space
    free = (np.argwhere(space.states == FREE) + space.corner) * space.cell
    away = -(np.hypot(*free.T).max() + 0.1) / math.hypot(mount.x, mount.y)
    scene.place(cylinder(away * mount.x, away * mount.y, 0.1))
    assert len(scene.sense().hits)


def test_the_ground_under_a_turned_robot_is_free():
    scene = Scene(profile=profile_of("jackal_front_lidar"))
    scene.pose = (0.0, 0.0, 0.6)
    assert 0.039 < gap_to(scene.sense().hidden, scene) < 0.06


def gap_to(points, scene):
    return (points @ convex.NORMALS.T - scene.shield.tables.sweeps.parts[0]).max(axis=1).min()


def test_the_hits_of_two_all_round_lidars_are_both_used():
    near = replace(profile_of().lidar[0], topic="other")
    scene = Scene(profile=replace(profile_of(), lidar=(profile_of().lidar[0], near))).sense()
    scene.place(wall(0.3))
    scene.shield.scan(scene.now, scene.scan(1)._replace(stamp=0))
    assert scene.ask(2.0).reason is Reason.OBSTACLE


@pytest.mark.parametrize("beams", [2, MAX_BEAMS])
def test_the_fewest_and_the_most_beams_are_well_formed(beams):
    assert well_formed(Scan(np.ones(beams), 0.0, 1e-4, 0.1, 9.0))


def test_a_gap_of_three_beams_is_a_blind_sector():
    scene = Scene()
    scene.odometry()
    scene.shield.scan(scene.now, scene.scan()._replace(ranges=scene.scan().ranges[:-3]))
    assert scene.ask(-2.0).reason is Reason.UNSEEN


def test_the_ground_under_a_lopsided_robot_is_free():
    barrier = shipped("jackal_front_lidar").copy()
    barrier.overhang[:] = np.maximum(convex.NORMALS @ (-0.1, 0.15), 0)
    scene = Scene(profile=profile_of("jackal_front_lidar"), barrier=barrier).sense()
    assert gap_to(scene.hidden, scene) > 0.039
