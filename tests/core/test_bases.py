"""Holonomic and car-like bases behind the same shield, and what every kind refuses."""

import cmath
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import Scene, profile_of, shipped, wall

from crl_shield import Reason, Shield
from crl_shield.bases.grid import Span
from crl_shield.messages import Odometry
from crl_shield.safety import convex
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.overruns import _overshoot
from crl_shield.shield.selector import Proposals
from crl_shield.shield.stops import Stop
from crl_shield.sim.world import cylinder, walls
from crl_shield.support.errors import InputError

HALF, NOSE, LOCK = 0.166, 0.445, math.tan(0.419) / 0.33


def rosbot(*things, people=False, **options):
    return Scene(*things, profile=profile_of("rosbot_xl", people), **options)


def car(*things, people=False, **options):
    profile = profile_of("f1tenth", people, beams=1080)
    return Scene(*things, profile=profile, hall=walls(30, 30), **options)


reused = cache(lambda make: make())


@pytest.mark.parametrize("linear", [(0.3, -0.5), [0.0, 0.8], np.array([-0.8, 0.1])])
def test_a_safe_pair_comes_back_as_a_pair(linear):
    sent, angular, reason, margin = reused(rosbot).afresh(linear, 0.7)
    assert (sent, angular, reason) == (tuple(linear), 0.7, Reason.SAFE) and margin > 0


def test_a_holonomic_base_answers_with_a_pair_whatever_it_is_asked():
    scene = reused(rosbot)
    assert scene.afresh(0.3)[:3] == ((0.3, 0), 0, Reason.SAFE)
    assert scene.afresh((1.6, -0.8), 9.0)[:3] == ((0.8, -0.4), 3.14, Reason.LIMITED)
    assert scene.afresh((0.4, 1.6))[:3] == ((0.2, 0.8), 0, Reason.LIMITED)
    for bad in (0.1, math.nan), (math.inf, 0.0), (), "fast", None:
        assert scene.afresh(bad)[:3] == ((0, 0), 0, Reason.INVALID_COMMAND)


@pytest.mark.parametrize("bearing", np.radians([0, 90, 135, 180, 270]))
def test_a_wall_holds_back_only_what_goes_towards_it(bearing):
    way = cmath.rect(0.8, bearing)
    scene = rosbot(wall(0.2, bearing, HALF * (abs(way.real) + abs(way.imag)) / 0.8))
    towards = scene.afresh((way.real, way.imag))
    assert towards.reason is Reason.OBSTACLE and towards.margin > 0
    assert 0.05 < (complex(*towards.linear) / way).real < 0.6
    assert scene.afresh((-way.real, -way.imag)).reason is Reason.SAFE


def test_a_holonomic_base_slides_along_a_wall_unless_it_may_not_steer():
    scene = rosbot(wall(0.06, math.pi / 2, HALF))
    vx, vy = scene.afresh((0.5, 0.5)).linear
    assert vx > 0.3 and vy < 0.15
    stiff = replace(scene.profile, shield=replace(scene.profile.shield, steer=False))
    vx, vy = Scene(wall(0.09, math.pi / 2, HALF), profile=stiff).afresh((0.5, 0.5)).linear
    assert 0 < vx == vy < 0.2


def test_a_post_that_clips_a_corner_is_passed_with_a_step_aside():
    vx, vy = rosbot(cylinder(0.28, 0.2, 0.05)).afresh((0.6, 0.0)).linear
    assert vy < 0 <= vx


def test_sideways_motion_that_it_already_has_counts():
    scene = rosbot(wall(0.25, math.pi / 2, HALF))
    assert scene.afresh((0.0, -0.2)).reason is Reason.SAFE
    decision = scene.afresh((0.0, -0.2), velocity=(0.0, 0.0, 0.8))
    assert decision[:3] == ((0, 0), 0, Reason.OBSTACLE) and decision.margin < 0
    assert scene.afresh((0.1, 0.0), velocity=(0.0, 0.0, -1.2)).reason is Reason.OVERSPEED


def test_two_creeps_along_different_axes_may_not_add_up_to_more():
    scene = rosbot(wall(0.005, math.pi / 2, HALF))
    scene.sense().shield.allow_contact(scene.now, True)
    assert scene.ask((0.0, 0.085)).reason is Reason.CONTACT_ALLOWED
    assert not scene.sense(0, 0, 0.085).ask(0.0, 0.3).angular
    assert scene.roll(0, 0, 0.3).ask(0.0, 0.3).reason is Reason.CONTACT_ALLOWED


def test_old_odometry_widens_a_strafing_stop_to_the_side():
    scene = rosbot()
    scene.sense().ask((0.0, 0.8))
    assert scene.shield.situation(scene.now + 0.3).slack[2] >= 0.8 * 0.25 - 1e-9


@pytest.mark.parametrize(("make", "way"), [(rosbot, 1j), (car, 1)])
def test_it_slows_for_someone_who_walks_up(make, way):
    scene, (v, _) = make(people=True), (0.8, 0.0) if make is rosbot else (3.0, 0.0)
    asked = ((0.0, v) if make is rosbot else v), 0.0
    for step in range(12):
        place = way * (2.6 - 0.12 * step)
        scene.place(
            *(cylinder(p.real, p.imag, 0.06) for p in (place + 0.1j * way, place - 0.1j * way))
        )
        scene.sense(after=0.1)
    decision = scene.ask(*asked)
    assert decision.reason is Reason.PERSON and decision.margin > 0
    assert (complex(*decision.command[::2]) / way).real < 0.8 * v


def test_a_bump_while_strafing_marks_that_side_and_the_robot_backs_off_the_other_way():
    scene = rosbot()
    scene.sense().ask((0.0, 0.3))
    for _ in range(8):
        scene.shield.damage(scene.now)
        scene.sense(after=0.1).shield.tick(scene.now)
    (mark,) = scene.shield.latches.marks
    assert mark[:3] == pytest.approx((0, 0.16, math.pi / 2), abs=0.01)
    assert scene.ask((0.0, 0.3)).reason is scene.ask((0.3, 0.0)).reason is Reason.BUMPER_HELD
    vx, vy = scene.ask((0.3, -0.5)).linear
    assert vx == 0 and -0.2 <= vy < 0


def test_lag_lengthens_a_sideways_stop_and_an_overrun_is_measured_along_it():
    barrier, tables = shipped("rosbot_xl").copy(), reused(rosbot).shield.tables
    barrier.lag[:], span = 0.5, Span.of(0.0, 0.0, -0.8)
    rows = barrier.grid.rows(span)
    grown = (barrier.tubes().reach - barrier.reach)[rows[0], 3]
    assert grown[[convex.RIGHT, convex.LEFT, convex.FRONT]] == pytest.approx([0.4, 0, 0], abs=0.01)
    far = barrier.reach[rows[0], 3, convex.RIGHT] + 0.3
    stop = Stop(span, np.array([0, 1]), np.array([[0, 0, 0], [0, -far, 0]]), np.zeros((2, 3)))
    assert _overshoot(tables, stop, rows, False) == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("robot", ["rosbot_xl", "f1tenth"])
def test_a_barrier_keeps_its_grid_in_a_file(robot, tmp_path):
    shipped(robot).save(tmp_path / "b.npz")
    loaded = TubeBarrier.load(tmp_path / "b.npz")
    assert loaded.digest() == shipped(robot).digest() and loaded.tried()[:-1].all()
    with pytest.raises(InputError, match=r"drive\.kind is None here"):
        Shield("jackal", loaded)


# What a base cannot follow


def test_a_differential_base_does_not_call_a_sideways_command_safe():
    scene = Scene()
    assert scene.afresh((0.3, 0.4), 0.1)[:3] == (0.3, 0.1, Reason.LIMITED)
    assert scene.afresh((0.0, 0.4))[:3] == (0, 0, Reason.LIMITED)
    assert scene.afresh((0.3, 0.0, 0.2))[:3] == (0.3, 0, Reason.LIMITED)
    assert scene.afresh((0.3, 0.0), 0.1)[:3] == (0.3, 0.1, Reason.SAFE)


@pytest.mark.parametrize("reverse", [0.0, 0.12])
def test_a_lower_reverse_limit_holds_for_replacements_too_and_needs_no_new_barrier(reverse):
    profile = replace(profile_of(), limits=replace(profile_of().limits, reverse=reverse))
    scene = Scene(profile=profile)
    assert scene.afresh(-1.0, 0.2)[:3] == (-reverse, 0.2, Reason.LIMITED)
    assert scene.afresh(1.0).reason is Reason.SAFE
    assert scene.afresh(0.1, velocity=(-0.5,)).reason is Reason.OVERSPEED
    scene.place(wall(0.05))
    assert -reverse <= scene.afresh(0.0, 2.0).linear <= 0


def test_a_barrier_is_refused_for_a_robot_that_reverses_faster_or_ramps_its_turns():
    profile = profile_of("f1tenth")
    with pytest.raises(InputError, match=r"limits\.reverse is 3\.0 here and was 2\.0"):
        Shield(replace(profile, limits=replace(profile.limits, reverse=3.0)))
    with pytest.raises(InputError, match=r"angular_acceleration is 2\.0 here and was None"):
        Shield(replace(profile_of(), drive=replace(profile_of().drive, angular_acceleration=2.0)))


@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        ((0.0, 1.0), (0, 0)),
        ((0.5, 3.0), (0.5, 0.5 * LOCK)),
        (((0.5, 0.2), 0.0), (0.5, 0)),
        ((9.0, 0.45), (7, 0.35)),
        ((6.0, -3.0), (math.sqrt(0.7 * 9.81 / 0.5), -math.sqrt(0.7 * 9.81 * 0.5))),
    ],
)
def test_a_car_is_sent_the_nearest_arc_within_its_lock_and_its_grip(asked, sent):
    scene = reused(car)
    scene.place()
    scene.shield.reset()
    for _ in range(5):  # so that it knows its steering, and the floor behind it
        scene.roll(2.0, 0, 0.1).ask(2.0)
    decision = scene.sense().ask(*asked)
    scene.pose = 0.0, 0.0, 0.0
    assert decision[:2] == pytest.approx(sent) and decision.reason is Reason.LIMITED


@given(st.floats(-9, 9), st.floats(-6, 6), st.floats(0, 3), st.randoms(use_true_random=False))
def test_whatever_a_car_is_sent_among_posts_it_can_drive_and_has_room_for(v, w, speed, random):
    scene = reused(car)
    scene.place(*(cylinder(random.uniform(0.8, 4), random.uniform(-2, 2), 0.1) for _ in range(6)))
    sent, turn, reason, margin = scene.afresh(v, w, velocity=(speed,))
    assert abs(turn) <= 1.00001 * LOCK * abs(sent) and abs(turn * sent) <= 6.87
    assert sent * v >= 0 and abs(sent) <= abs(v) and -2 <= sent <= 7
    assert margin > 0 or not sent
    assert reason is not Reason.SAFE or (sent, turn) == (v, w)


def test_a_selector_cannot_make_a_car_turn_on_the_spot():
    scene = car(selector=lambda *_: Proposals([(0.0, 1.0), (0.1, 1.0), (0.1, 0.1)]))
    assert scene.afresh(1.0)[:2] == (0.1, 0.1)


def test_the_steering_outlasts_a_stop_and_takes_time_to_come_back():
    scene = car()

    def arcs():
        return scene.shield.situation(scene.now).span.steering

    def hold(*command, seconds):
        for _ in range(round(seconds / 0.025)):
            scene.sense(after=0.025).ask(*command)

    assert scene.sense() and arcs() == pytest.approx((-LOCK, LOCK))
    hold(0.02, 0.02, seconds=0.5)
    hold(0.0, 0.0, seconds=0.3)
    assert arcs() == (1, 1) and scene.shield.steering == pytest.approx(math.atan(0.33))
    hold(0.02, 0.0, seconds=0.1)
    assert arcs()[0] == 0 and 0.3 < arcs()[1] <= 1
    hold(0.02, 0.0, seconds=0.2)
    assert arcs() == (0, 0) and scene.shield.steering == Scene().shield.steering == 0


def test_a_car_that_is_steered_at_a_wall_may_not_speed_off_along_it():
    def fastest(arc):
        scene = car(wall(0.25, math.pi / 2, 0.155))
        for _ in range(20):
            scene.sense(after=0.025).ask(0.01, 0.01 * arc)
        scene.shield.odometry(scene.now, Odometry(0, 0, 0, 0, 0))
        return scene.ask(3.0).linear

    assert fastest(0.0) == 3 > fastest(1.3) > 0
