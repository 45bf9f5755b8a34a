"""What damage teaches, and what it costs."""

import math

import numpy as np
import pytest
from scenes import FRONT, SIDE, Scene, profile_of, shipped, wall

from crl_shield import Reason
from crl_shield.messages import ORIGIN, Odometry, compose, relative
from crl_shield.safety import convex
from crl_shield.sensing.marks import AGES, LOCATED, MAX_DRIFT, PATIENCE, PATIENCE_BESIDE, STAYS
from crl_shield.shield.contacts import explain
from crl_shield.shield.learning import LAPSES
from crl_shield.shield.supervisor import FORGIVEN
from crl_shield.sim.world import cylinder


def unchanged(scene):
    return scene.shield.barrier is shipped() and not scene.shield.latches.marks


def bump(scene, linear, angular=0.0):
    """Damage while following a command, and the wait that follows it."""
    assert any(scene.sense().ask(linear, angular)[:2])
    scene.shield.damage(scene.now)
    scene.roll(0, 0, 0.02).shield.tick(scene.now)
    return scene.roll(0, 0, 0.5)


def obey(scene, command, seconds, each=lambda step: None):
    """Move as the shield decides, ten times a second. Returns the last decision."""
    for step in range(round(seconds * 10)):
        each(step)
        decision = scene.ask(*command)
        scene.pose = Odometry(*scene.pose, *decision[:2]).moved(0.1)
        scene.sense(*decision[:2], after=0.1)
    return decision


def bump_elsewhere(scene, *things, command=(0.2, 0.0)):
    scene.shield.reset()
    scene.pose = ORIGIN
    scene.place(*things)
    return bump(scene, *command)


def drive_on(scene, speed, seconds):
    """Quickly, with odometry alone."""
    for _ in range(round(seconds / 0.4)):
        scene.shield.sent(scene.now, speed, 0.0)
        scene.pose, scene.now = (scene.pose[0] + 0.4 * speed, 0, 0), scene.now + 0.4
        scene.odometry(speed)


# Marks


def test_a_bump_at_rest_teaches_nothing():
    scene = Scene(wall(0.4)).brake(0.2, 4.0).sense()
    scene.shield.damage(scene.now)
    assert unchanged(scene)


def test_damage_teaches_nothing_when_frozen_or_with_a_dead_sensor():
    assert unchanged(bump(Scene(learning=False), 0.2))
    scene = Scene().sense()
    scene.ask(0.2)
    scene.roll(0, 0, 0.52, scans=False).shield.damage(scene.now)
    assert unchanged(scene)


@pytest.mark.parametrize("things", [[], [wall(0.28)], [wall(0.1, math.pi / 2, SIDE)]])
def test_one_bump_marks_the_place_and_leaves_the_robot_as_it_was(things):
    scene = bump(Scene(*things), 0.2)
    assert scene.shield.barrier is shipped()
    (mark,) = scene.shield.latches.marks
    assert mark[:4] == pytest.approx((0.254, 0, 0, 0.666), abs=0.002)
    assert scene.ask(0.2)[:3] == (0, 0, Reason.MARKED)
    assert scene.ask(-0.05).reason is Reason.SAFE


def test_it_slows_for_a_mark_and_does_not_steer_round_it():
    scene = Scene()
    scene.pose = (1.0, 2.0, math.pi / 2)
    bump(scene, -0.2).roll(0.5, 0, 1.0).roll(0, 0, 0.1)
    sent = scene.ask(-2.0)
    assert (sent.angular, sent.reason) == (0, Reason.MARKED)
    assert -1.2 < sent.linear < -0.5


@pytest.mark.parametrize("turn", [1, -1])
def test_a_mark_from_turning_on_the_spot_leaves_a_way_out(turn):
    scene = bump(Scene(), 0, turn * 1.0)
    corners = [
        (0.171 * turn, 0.215, math.pi / 2, 0.083),
        (-0.171 * turn, -0.215, -math.pi / 2, 0.083),
    ]
    assert np.array([mark[:4] for mark in scene.shield.latches.marks]) == pytest.approx(
        np.array(corners), abs=0.002
    )
    assert scene.ask(0, turn * 0.5)[:3] == (0, 0, Reason.MARKED)
    assert scene.ask(0.08).reason is scene.ask(-0.08).reason is Reason.SAFE


def test_a_mark_comes_nearer_as_odometry_drifts():
    scene = bump(Scene(), 0.2)
    assert scene.roll(-2, 0, 0.3, scans=False).shield.latches.marks[0].driven > 0.5
    scene.roll(-2, 0, 0.7, scans=False).roll(2, 0, 0.6, scans=False)
    (mark,) = scene.shield.latches.marks
    assert 2.7 <= mark.driven <= 3.2
    x, y = scene.sense().around.marks.hazards[:, :2].T
    nearer = 3 * 0.003 * math.sqrt(mark.driven)
    assert x == pytest.approx(mark.x - nearer)
    assert (y.min(), y.max()) == pytest.approx((-0.666 - nearer, 0.666 + nearer), abs=0.001)
    assert 0.019 < np.diff(y).max() <= 0.02
    assert mark._replace(driven=1e9).error(0.003) == MAX_DRIFT


@pytest.mark.parametrize(
    ("pose", "clock", "kept"),
    [
        ((9, 0, 0), 0, False),
        ((0, 0, 0), -50, False),
        ((3, 1, 0), -50, True),
        ((9, 1, 0), -50, False),
    ],
)
def test_marks_go_when_the_odometry_frame_resets(pose, clock, kept):
    scene = Scene()
    scene.pose = (2.0, 1.0, 0.0)
    bump(scene, 0.2)
    scene.pose, scene.now = pose, scene.now + clock
    assert bool(scene.sense().shield.latches.marks) == kept


@pytest.mark.parametrize(("linear", "lines"), [(0.18, 1), (0.15, 2)])
def test_a_command_that_mostly_turns_marks_the_corners(linear, lines):
    assert len(bump(Scene(), linear, 1.0).shield.latches.marks) == lines


def test_a_mark_that_the_robot_rolls_past_ends_up_at_its_nose():
    scene = Scene().sense(1.0)
    scene.ask(1.0)
    scene.shield.damage(scene.now)
    scene.roll(1.0, 0, 0.4).shield.tick(scene.now)
    (mark,) = scene.roll(0, 0, 0.5).shield.latches.marks
    assert mark.x == pytest.approx(0.4 + FRONT, abs=0.006)
    assert obey(scene, (-0.3, 0), 2).reason is Reason.SAFE


@pytest.mark.parametrize("leaves", [True, False])
def test_a_mark_beside_a_leg_can_be_crept_through_once_the_leg_has_gone(leaves):
    scene = bump(Scene(cylinder(FRONT + 0.22, 0, 0.05)), 0.2)
    if leaves:
        scene.place()
    assert obey(scene.roll(0, 0, 1), (0.5, 0), 0.5).linear == pytest.approx(0.09 * leaves)
    obey(scene, (0.5, 0), 2)
    assert (scene.pose[0] > 0.4, not scene.shield.latches.marks) == (leaves, leaves)


def wait_at_the_mark(scene, seconds):
    state = scene.shield.snapshot()
    state.surroundings.marks.held_up(state.surroundings.motion.pose(scene.now), 0.34, seconds)
    scene.shield.restore(state)
    return obey(scene, (0.5, 0), 0.6)


def test_a_mark_that_blocks_the_way_is_tried_at_a_creep_and_a_touch_makes_it_firmer():
    scene = bump(Scene(), 0.2)
    assert wait_at_the_mark(scene, PATIENCE - 1).linear == 0
    assert obey(scene, (0.5, 0), 1).linear == pytest.approx(0.09)
    scene.shield.damage(scene.now)
    latches = scene.roll(0, 0, 0.6).shield.latches
    assert ([mark.hits for mark in latches.marks], latches.damage) == ([2], 1)
    assert wait_at_the_mark(scene, 9 * PATIENCE).linear == 0
    assert wait_at_the_mark(scene, PATIENCE).linear > 0


def test_a_mark_before_a_wall_is_waited_out_too_and_stays_soft_if_nothing_is_touched():
    scene = bump(Scene(wall(0.28)), 0.2)
    assert wait_at_the_mark(scene, PATIENCE_BESIDE - 2).linear == 0
    assert scene.ask(2.0)[:3] == (0, 0, Reason.OBSTACLE)
    obey(scene, (2.0, 0), 3)
    assert 0 < scene.pose[0] < 0.1
    obey(scene, (-1, 0), 5)
    assert [mark.hits for mark in scene.shield.latches.marks] == [0]
    obey(scene, (1, 0), 9)
    assert scene.pose[0] > 0.2


@pytest.mark.parametrize("things", [[], [wall(0.28)]])
def test_a_mark_before_a_wall_turns_soft_with_age_and_one_that_may_be_glass_does_not(things):
    scene = bump(Scene(*things), 0.2)
    scene.shield.localise(scene.now, ORIGIN)
    for speed in -2.0, 2.0:
        drive_on(scene, speed, AGES / 2 + (2 if speed < 0 else 1.6))
    scene.shield.localise(scene.now, ORIGIN)
    obey(scene.roll(0, 0, 0.6), (0.5, 0), 9)
    assert (scene.pose[0] > 0.15) == (not scene.shield.latches.marks) == bool(things)


def test_waiting_at_glass_counts_afresh_on_each_visit():
    scene = bump(Scene(), 0.2)
    wait_at_the_mark(scene, PATIENCE - 1)
    obey(scene, (-1, 0), 3)
    assert obey(scene, (1, 0), 8)[:3] == (0, 0, Reason.MARKED) and scene.pose[0] < 0


@pytest.mark.parametrize("side", [1, -1])
def test_a_mark_on_the_map_is_found_again_after_odometry_is_reset(side):
    scene, on_map = Scene(), (5.0, -2.0, 1.0)
    scene.shield.localise(scene.now, on_map)
    scene.pose = (2.0, 0.0, 0.0)
    bump(scene, 0.2).shield.localise(scene.now, on_map)
    scene.pose = ORIGIN  # it now stands 1.5 m from the glass, on either side, facing it
    assert not scene.sense().shield.latches.marks
    scene.shield.localise(scene.now, (math.nan, 0, 0))
    start = 2 + FRONT - 1.5 * side, 0, math.pi * (side < 0)
    scene.shield.localise(scene.now, compose(on_map, start))
    assert obey(scene, (1, 0), 5)[:3] == (0, 0, Reason.MARKED)
    assert 1.5 - FRONT - scene.pose[0] == pytest.approx(LOCATED + 0.03, abs=0.03)


def test_a_localiser_that_puts_a_mark_inside_the_robot_does_not_trap_it():
    scene = bump(Scene(), 0.2)
    scene.shield.localise(scene.now, ORIGIN)
    scene.shield.localise(scene.now, relative((-0.2, 0, 0), ORIGIN))
    assert obey(scene, (0.5, 0), 1).linear == 0
    obey(scene, (-0.3, 0), 10)
    assert scene.pose[0] < -0.6


# Overhangs


@pytest.mark.parametrize("way", [1, -1])
def test_the_third_like_bump_enlarges_the_footprint_on_that_side(way):
    scene = Scene()
    for gap in 0.15, 0.14, 0.15:
        assert scene.shield.barrier is shipped()
        bump_elsewhere(scene, wall(gap, math.pi * (way < 0)), command=(way * 0.2, 0))
    front, left, back, right = scene.shield.kept.overhang[:: convex.DIRECTIONS // 4]
    assert (front if way > 0 else back) == pytest.approx(0.2, abs=0.012)
    assert max(left, right, back if way > 0 else front) < 0.01
    assert obey(scene, (way * 0.2, 0), 3).linear == 0
    assert obey(scene, (-way * 0.2, 0), 6).reason is Reason.SAFE


def test_damage_while_turning_blames_what_the_corner_swung_towards():
    scene, posts = Scene(), (cylinder(0.24, SIDE + 0.14, 0.02), cylinder(0.24, -SIDE - 0.1, 0.02))
    for _ in range(3):
        bump_elsewhere(scene, *posts, command=(0, 0.3))
    assert scene.shield.barrier.overhang[[32, 96]] == pytest.approx((0.17, 0), abs=0.015)


@pytest.mark.parametrize("between", ["unlike", "behind", "came nearer", "same place"])
def test_bumps_that_no_one_load_explains_leave_the_footprint_alone(between):
    scene = Scene()
    for gap in 0.28, 0.28, 0.28:
        if between == "same place":
            scene.place(wall(gap))
            scene.sense().shield.sent(scene.now, 0.2, 0.0)
            scene.shield.damage(scene.now)
            scene.roll(0, 0, 0.6)
            continue
        back = between == "behind" and len(scene.shield.evidence.contacts) == 1
        gap -= 0.08 * len(scene.shield.evidence.contacts) * (between == "unlike")
        bump_elsewhere(scene, wall(gap, math.pi * back), command=(-0.2 if back else 0.2, 0))
        if between == "came nearer":
            assert scene.shield.evidence.contacts
            scene.place(wall(0.15))
            assert not scene.roll(0, 0, 2).shield.evidence.contacts
    assert scene.shield.barrier is shipped()


def test_a_bump_beside_a_chair_lapses_sooner_than_one_beside_a_wall():
    scene = bump_elsewhere(bump_elsewhere(Scene(), cylinder(0.5, 0, 0.03)), wall(0.2))
    assert [contact.wide for contact in scene.shield.evidence.contacts] == [False, True]
    drive_on(scene, 2.0, LAPSES + 15)
    assert [contact.wide for contact in scene.shield.evidence.contacts] == [True]


@pytest.mark.parametrize("robot", ["jackal", "turtlebot4"])
@pytest.mark.parametrize("learned", ["overhang", "lag"])
def test_a_robot_that_is_wedged_in_by_what_it_has_learned_creeps_out(robot, learned):
    """It faces a wall, and has come in between two posts."""
    barrier, profile = shipped(robot).copy(), profile_of(robot, people=False)
    getattr(barrier, learned)[:] = {"overhang": 0.2, "lag": 2.0}[learned]
    scene = Scene(profile=profile, barrier=barrier)
    front, left, back, _ = scene.shield.tables.solid[0, :: convex.LEFT].tolist()
    posts = [cylinder(-back - 0.1, side * (left + 0.1), 0.03) for side in (-1, 1)]
    scene.place(wall(0.06, 0, front), *posts)
    reasons = {obey(scene.sense(), (-0.3, 0), 0.5).reason for _ in range(36)}
    assert scene.pose[0] < -1 and Reason.SAFE in reasons
    assert (Reason.CRAMPED in reasons) == (learned == "overhang")
    assert scene.shield.tables.sweeps.parts[0, 0] == pytest.approx(front + barrier.overhang[0])


def contact(points, command):
    found = explain(np.array(points), command, Scene().shield.tables, 0.04)
    return found and found[:2]


def test_a_contact_is_the_nearest_surface_that_was_being_approached():
    assert contact([(0.354, 0.315)], (0.2, 0)) == pytest.approx((math.pi / 4, 0.1425), abs=0.03)
    assert contact([(0.354, 0), (0.372, 0.1), (0.378, 0.2)], (0.2, 0)) == pytest.approx((0, 0.118))
    # Turning left, the left side closes in at 0.3 m/s per metre ahead of the axle.
    assert contact([(0.075, 0.3)], (0, 0.3)) is None
    assert contact([(0.09, 0.3)], (0, 0.3)) == pytest.approx((math.pi / 2, 0.085))
    assert contact([(0.404, 0), (0.25, 0.317)], (0.2, 0)) == pytest.approx((0, 0.15))


@pytest.mark.parametrize("count", [101, 60_001])
def test_a_post_beside_a_wall_explains_damage_however_dense_the_scan(count):
    along = np.linspace(-1, 1, count)
    wall, post = np.c_[along, 0 * along + 0.26], np.c_[0 * along + 0.354, 0.01 * along]
    assert contact([*wall, *post[::10]], (0.2, 0)) == pytest.approx((0, 0.1), abs=0.002)
    assert contact(wall + 5, (0.2, 0)) is None


# The bumper and the budget


@pytest.mark.parametrize("budget", [0, 2, None])
def test_damage_beyond_the_budget_latches_a_stop(budget):
    scene = Scene(learning=False, **({} if budget is None else {"damage_budget": budget}))
    for _ in range(5 if budget is None else budget):
        scene.sense().ask(0.3)
        scene.shield.damage(scene.now)
        assert scene.roll(0, 0, 0.48).ask(0.0).reason is Reason.DAMAGE
        assert scene.roll(0, 0, 0.04).ask(0.0).reason is Reason.SAFE
    assert bump(scene, 0.3).roll(0, 0, 1).ask(0.1)[:3] == (0, 0, Reason.BUDGET_SPENT)


@pytest.mark.parametrize(("damage", "left"), [(2, 1), (6, 6)])
def test_ten_minutes_of_driving_give_one_damage_back_unless_the_budget_is_spent(damage, left):
    scene = Scene().sense()
    scene.latch(damage=damage)
    scene.now += 1e5
    drive_on(scene.sense(), 0.5, FORGIVEN + 1)
    assert scene.shield.latches.damage == left


@pytest.mark.parametrize("state", ["never moved", "just stopped", "pushed", "no odometry"])
def test_a_touch_that_is_not_the_robots_doing_stops_it_and_costs_nothing(state):
    scene = Scene()
    if state == "just stopped":
        scene.brake(0.5, 4.0).roll(0, 0, 0.1, scans=False)
    elif state != "no odometry":
        scene.sense().roll(0.3 * (state == "pushed"), 0, 0.2)
    scene.shield.damage(scene.now)
    assert scene.ask(0.3).reason is Reason.DAMAGE
    assert (scene.shield.latches.damage, scene.shield.status().bumps) == (0, 1)
    assert unchanged(scene)


def test_in_shadow_mode_a_hit_counts_and_teaches_nothing():
    scene = bump(Scene(shadow=True), 0.3)
    assert scene.shield.latches.damage == 1 and unchanged(scene)


def signal(scene, every):
    return lambda step: step % every or scene.shield.damage(scene.now)


@pytest.mark.parametrize("every", [1, 3, 6, 10])
@pytest.mark.parametrize("way", [1, -1])
def test_with_a_held_or_chattering_bumper_it_can_only_back_off(way, every):
    scene = Scene(learning=False).sense()
    obey(scene, (way * 0.5, 0), 0.5)
    scene.shield.damage(scene.now)
    scene.roll(0, 0, 0.1 * every)
    obey(scene, (0, 0), 3, signal(scene, every))
    start = scene.pose[0]
    for command in (way * 1.0, 0), (0, 1.0):
        assert obey(scene, command, 1, signal(scene, every))[:3] == (0, 0, Reason.BUMPER_HELD)
    assert [finding.fault for finding in scene.shield.findings()] == ["bumper_held"]
    backing = obey(scene, (-way, 1.0), 1, signal(scene, every))
    assert backing[:3] == (-way * 0.2, 0, Reason.BACKING_OFF)
    assert obey(scene, (-way, 0), 3, signal(scene, every)).reason is Reason.BUMPER_HELD
    assert 0.4 < way * (start - scene.pose[0]) < 0.55
    assert scene.shield.latches.damage == 1
    assert obey(scene, (way * 0.5, 0), 2).reason is Reason.SAFE and not scene.shield.findings()


@pytest.mark.parametrize("stays_pressed", [False, True])
@pytest.mark.parametrize("backs_off", [False, True])
def test_a_mark_is_soft_if_the_bumper_does_not_behave_as_at_a_fixed_thing(backs_off, stays_pressed):
    scene = Scene().sense()
    obey(scene, (0.3, 0), 0.5)
    obey(scene, (0, 0), 2, signal(scene, 3))
    obey(scene, (-0.2 * backs_off, 0), 3, signal(scene, 3) if stays_pressed else lambda _: None)
    assert [mark.hits for mark in scene.shield.latches.marks] == [backs_off != stays_pressed]


def test_after_a_turn_into_something_it_may_turn_back_or_reverse():
    scene = Scene(learning=False).sense()
    obey(scene, (0, 1), 0.5)
    obey(scene, (0, 0), 1, signal(scene, 1))
    assert scene.ask(0, 1).reason is scene.ask(0.2).reason is Reason.BUMPER_HELD
    assert scene.ask(0, -0.3).reason is scene.ask(-0.2).reason is Reason.SAFE


def test_with_contact_allowed_a_pressed_bumper_leaves_a_creep_either_way():
    scene = Scene().sense()
    scene.shield.allow_contact(scene.now, True)
    assert obey(scene, (0, 0), 1, signal(scene, 1)).reason is Reason.SAFE
    assert (scene.ask(1).linear, scene.ask(-1).linear) == pytest.approx((0.09, -0.2))


@pytest.mark.parametrize("asked", [0.0, 0.5])
@pytest.mark.parametrize("allowed", [False, True])
def test_chatter_at_rest_spends_no_budget(allowed, asked):
    scene = Scene().sense()
    scene.shield.allow_contact(scene.now, allowed)
    obey(scene, (0, 0), 1.2, signal(scene, 6))
    obey(scene, (asked, 0), 6, signal(scene, 6))
    assert scene.shield.latches.damage == 0 and unchanged(scene)


@pytest.mark.parametrize(("allowed", "speed"), [(True, 0.05), (False, 0.05), (False, 0.2)])
def test_six_dockings_a_day_apart_spend_no_budget(allowed, speed):
    """The dock is too low for the lidar, and stands 15 cm out from a wall."""
    scene = Scene(wall(0.35)).sense()
    for _ in range(6):
        scene.shield.allow_contact(scene.now, allowed)
        for _ in range(80):
            if scene.pose[0] < 0.2:
                obey(scene, (speed, 0), 0.1)
        assert scene.pose[0] >= 0.2
        obey(scene, (0, 0), 1, signal(scene, 1))
        scene.now += 86400 if speed < 0.1 else STAYS
        obey(scene.sense(), (-0.2, 0), 1.5)
        assert scene.shield.latches.damage == 0
    assert scene.shield.barrier is shipped() and not scene.shield.evidence.contacts
