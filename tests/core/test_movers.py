"""People in view and people who could be hidden, in scenes without noise."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scenes import FRONT, SIDE, Scene, profile_of

from crl_shield import Reason
from crl_shield.messages import Odometry
from crl_shield.robot.sensors import Mount
from crl_shield.safety.hazards import AGE, KIND, Kind
from crl_shield.sensing import pieces
from crl_shield.sensing.people import People
from crl_shield.shield.selector import NearestCommand
from crl_shield.sim.world import box, cylinder

JACKAL = profile_of(beams=720)


def declared(profile=JACKAL, **values):
    return replace(profile, shield=replace(profile.shield, **values))


def legs(place, velocity=0j, time=0.0, facing=1):
    """They swing as far as a brisk walk makes them."""
    way = velocity / abs(velocity) if velocity else facing
    leg = way * (0.17 * min(abs(velocity), 1) * math.sin(5.6 * time) + 0.09j)
    return [cylinder((place + s * leg).real, (place + s * leg).imag, 0.06) for s in (1, -1)]


def walk(scene, place, velocity, seconds, command=(0.0, 0.0), things=(), body=legs):
    """Someone walks, and the robot does what it is allowed to. Returns the decisions."""
    decisions = [scene.sense(*command).ask(*command)._replace(linear=command[0])]
    for step in range(round(seconds / 0.05)):
        sent = decisions[-1][:2]
        scene.pose = Odometry(*scene.pose, *sent).moved(0.05)
        scene.place(*things, *body(place + velocity * 0.05 * step, velocity, 0.05 * step))
        decisions.append(scene.sense(*sent, after=0.05).ask(*command))
    return decisions[1:]


def among(*things, profile=JACKAL):
    return Scene(*things, profile=profile, learning=False)


def kinds(scene):
    return set(scene.shield.situation(scene.now).hazards[:, KIND].tolist())


@pytest.mark.parametrize("velocity", [1.4j, -0.6 + 0j, 1.2 - 1.6j, 0.8 + 0j])
@pytest.mark.parametrize("command", [(0.0, 0.0), (0.5, 0.0), (0.3, 0.6)])
def test_a_walker_is_one_track_with_their_velocity_while_the_robot_moves(velocity, command):
    scene, start = among(), 2.5 + 2j - velocity
    walk(scene, start, velocity, 1.5, command)
    ((x, y, vx, vy, radius),) = scene.shield.people(scene.now)
    here, turn = complex(*scene.pose[:2]), np.exp(1j * scene.pose[2])
    assert abs(here + turn * complex(x, y) - (start + 1.45 * velocity)) < 0.12
    assert abs(turn * complex(vx, vy) - velocity) < 0.45 and 0.25 <= radius < 0.4


def test_a_cart_is_tracked_as_a_whole():
    scene = among()
    walk(scene, 3 - 2j, 1j, 1.5, body=lambda place, *_: [cylinder(place.real, place.imag, 0.5)])
    ((x, y, vx, vy, radius),) = scene.shield.people(scene.now)
    assert (x, y, vx, vy, radius) == pytest.approx((3, -0.55, 0, 1, 0.55), abs=0.15)


def test_still_things_are_no_movers_however_the_robot_drives():
    posts = [cylinder(x, y, 0.07) for x in (-2, 0.5, 2.5) for y in (-2.2, 2.4)]
    scene = among(*posts, box(3.5, 0.5, 0.4, 1.5), box(-1, -3, 2, 0.3, 0.4))
    for command in (1.0, 0.0), (0.0, 3.0), (1.0, 1.5), (-1.0, 0.5):
        for _ in range(8):
            assert not len(scene.roll(*command, 0.1).shield.people(scene.now))


def test_a_track_outlasts_a_moment_out_of_view_and_no_more():
    scene = among()
    assert scene.shield.people(scene.now).shape == (0, 5)
    walk(scene, 2 - 2j, 1j, 1)
    scene.place()
    assert len(scene.roll(0, 0, 0.3).shield.people(scene.now)) == 1
    assert len(scene.roll(0, 0, 0.4).shield.people(scene.now)) == 0


def test_the_robot_yields_to_someone_who_will_cross_and_steers_behind_them():
    decisions = walk(scene := among(), 4 - 2.2j, 1.2j, 2.5, (2.0, 0.0))
    assert {each.reason for each in decisions} == {Reason.SAFE, Reason.PERSON}
    assert scene.pose[2] < -0.1 and min(each.linear for each in decisions) > 1


def test_without_steering_it_only_slows_for_them():
    decisions = walk(among(profile=declared(steer=False)), 4 - 3j, 1.4j, 1.5, (2.0, 0.0))
    assert {each.angular for each in decisions} == {0} and decisions[-1].linear < 1.5


def test_a_place_without_people_takes_them_to_stand_still():
    scene = among(profile=declared(people=False))
    assert {each.reason for each in walk(scene, 4 - 3j, 1.4j, 1.2, (2.0, 0.0))} == {Reason.SAFE}
    assert kinds(scene) <= {Kind.OBSTACLE} and not len(scene.shield.people(scene.now))


@pytest.mark.parametrize("velocity", [-2 + 0j, 2j, 2 + 0j])
def test_the_robot_is_told_to_rest_well_before_someone_reaches_it(velocity):
    scene = among(profile=declared(steer=False))
    decisions = walk(scene, 0.6 - 2 * velocity, velocity, 1.65, (0.4, 0.0))
    assert all(each[:3] == (0, 0, Reason.PERSON) for each in decisions[-3:])


@pytest.mark.parametrize("start", [-1.5 + 0j, 1.6 + 0j])
def test_someone_who_follows_or_walks_ahead_does_not_stop_it(start):
    decisions = walk(among(), start, 0.8 + 0j, 4, (0.8, 0.0))
    assert all(each.linear == 0.8 for each in decisions[10:])


def test_someone_who_stands_is_passed_at_a_creep_and_a_post_at_speed():
    def slowest(*things):
        scene = among(*things)
        return min(each.linear for each in walk(scene, 0j, 0j, 3, (1.0, 0), things, lambda *_: []))

    assert 0.08 < slowest(*legs(2 + (SIDE + 0.45) * 1j)) <= 0.1
    assert slowest(cylinder(2, SIDE + 0.45, 0.06)) > 0.25
    assert slowest(cylinder(2, SIDE + 0.45, 0.02)) == 1


def test_allowed_contact_does_not_reach_someone_who_has_stopped():
    scene, place = among(), FRONT + 0.4 + 0j
    walk(scene, place + 1.45, -1 + 0j, 1.5)
    walk(scene, place, 0j, 1)
    scene.shield.allow_contact(scene.now, True)
    walk(scene, place, 0j, 4, (0.08, 0.0))
    assert 0.05 < scene.pose[0] < 0.16
    assert walk(scene, place, 0j, 2, (-0.08, 0.0))[-1].linear == -0.08


CORNER = box(-1, 2.6, 4, 4)
"""It ends 1 m ahead of the robot, and 0.6 m to its left."""


def test_a_blind_corner_slows_the_robot_to_a_gentle_speed_and_never_stops_it():
    scene = among(CORNER)
    decisions = walk(scene, 0j, 0j, 4, (0.9, 0.0), [CORNER], lambda *_: [])
    assert {each.reason for each in decisions} == {Reason.BLIND_CORNER, Reason.SAFE}
    assert 0.25 < min(each.linear for each in decisions) < 0.3 and decisions[-1].linear == 0.9


@pytest.mark.parametrize(
    ("things", "hides"),
    [
        ([box(1.5, 1, 0.1, 1)], True),
        ([box(3, 1, 0.04, 0.04)], False),
        ([box(0, 1, 14, 0.1)], False),
        ([box(-3.1, 1, 8, 0.1), box(5.1, 1, 8, 0.1)], False),
        ([box(-3.4, 1, 8, 0.1), box(5.4, 1, 8, 0.1)], True),
    ],
    ids=["screen", "rod", "wall", "slit", "door"],
)
def test_only_a_shadow_that_a_person_fits_into_and_can_leave_hides_one(things, hides):
    assert (Kind.BLIND_CORNER in kinds(among(*things).sense())) == hides


def test_what_a_second_lidar_sees_hides_nobody():
    def places(*mounts):
        lidars = [replace(JACKAL.lidar[0], topic=f"s{i}", mount=m) for i, m in enumerate(mounts)]
        scene = among(box(0, 0.6, 0.25, 0.05), profile=replace(JACKAL, lidar=tuple(lidars)))
        return (
            scene.sense().shield.situation(scene.now).hazards[:, KIND] == Kind.BLIND_CORNER
        ).sum()

    assert places(Mount(0.25, 0.2)) and not places(Mount(0.25, 0.2), Mount(-0.25, 0.2))


def test_someone_may_be_just_beyond_a_short_range():
    profile = profile_of(range_max=1.8, open_field=True)
    assert 0.3 < among(profile=profile).sense().ask(2.0).linear < 1.6


def test_beams_that_die_may_hide_someone():
    scene = among().roll(0, 0, 0.5)
    for _ in range(3):
        scan = scene.roll(0, 0, 0.06, scans=False).scan()
        scan.ranges[500:600] = np.inf
        scene.shield.scan(scene.now, scan)
    assert scene.ask(1.0)[:3] == (pytest.approx(0.27), 0, Reason.BLIND_CORNER)


def test_a_blind_sector_costs_no_speed_ahead_and_is_entered_gently():
    scene = among(profile=profile_of("jackal_front_lidar"))
    assert walk(scene, 0j, 0j, 2, (1.5, 0.0), body=lambda *_: [])[-1].reason is Reason.SAFE
    back = scene.roll(0, 0, 0.5).ask(0.0) and scene.roll(0, 0, 0.3).ask(-1.0)
    assert -0.3 < back.linear < -0.15 and back.reason is Reason.BLIND_CORNER


def test_the_selector_follows_its_choice_with_the_same_arc_ever_slower():
    scene = among().sense()
    proposals = NearestCommand(True)(scene.shield.situation(scene.now), (1.0, 0.5)).commands
    speeds, turns = np.array([*proposals]).T
    assert turns == pytest.approx(speeds / 2) and (np.diff(speeds) < 0).all()
    assert (speeds[0], len(speeds)) == (1, 5) and speeds[-1] < 0.08


def test_the_walls_of_a_bare_room_are_not_one_small_piece():
    view, nothing = np.full(720, 3.0), People()
    found = pieces.find((view, 0.0, 0.0, 0.0), (nothing.views, nothing.taken), 0.0, 8.0, 0.05, 0.0)
    assert not len(found)


def test_someone_near_outlasts_a_scan_that_makes_out_no_legs_but_not_an_empty_place():
    for instead, kept in ([box(0.9, 0, 0.1, 2.0)], True), ([], False):
        scene = among(*legs(0.9 + 0j))
        for _ in range(10):
            scene.sense(after=0.1)
        scene.place(*instead)
        hazards = scene.sense(after=0.1).around.among
        older = hazards[hazards[:, AGE] < scene.now - 0.05]
        assert (Kind.STANDING in older[:, KIND]) == kept
