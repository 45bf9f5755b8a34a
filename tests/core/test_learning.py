import math

import numpy as np
import pytest
from scenes import FRONT, SIDE, Scene, profile_of, regions, rows, shipped, wall

from crl_shield import Reason
from crl_shield.bases.differential import Span
from crl_shield.messages import Odometry
from crl_shield.safety import convex
from crl_shield.sensing.marks import MAX_DRIFT, Mark
from crl_shield.shield.learning import MAX_LAG, _overshoot, explain, learn_stop
from crl_shield.shield.stops import Stop
from crl_shield.sim.world import cylinder

DELAY = 0.075 + 0.12
"""The hold and the dead time."""


def reach(barrier, speed):
    """How far beyond its nose the robot expects to go."""
    return regions(barrier)[rows(speed), 0].max() - FRONT


def unchanged(scene):
    return scene.shield.barrier is shipped() and not scene.shield.latches.marks


def test_an_ordinary_stop_teaches_nothing():
    assert unchanged(Scene().brake(2.0, 4.0))


def test_a_long_stop_enlarges_the_barrier_at_once_and_at_every_speed():
    scene = Scene().brake(1.1, 1.2)
    driven, barrier = scene.pose[0], scene.shield.barrier
    overrun = driven - reach(shipped(), 1.1)
    assert overrun > 0.2
    assert barrier.reach[rows(1.1), 3, 0].max() >= driven
    assert (regions(barrier) >= regions(shipped()) - 0.002).all()
    for speed, factor in ((0.4, 1), (1.1, 1), (2.0, 2 / 1.1)):
        lag = barrier.lag[rows(-speed)]
        assert lag == pytest.approx(DELAY + 2 * overrun / 1.1 * factor, rel=0.05)
    assert barrier.lag[rows(1.1, 4)] == barrier.lag.max()
    assert (
        barrier.lag.max() == barrier.lag[-1] == pytest.approx(DELAY + 4 * overrun / 1.1, rel=0.05)
    )
    assert Scene(wall(0.7)).sense().ask(1.1).reason is Reason.SAFE
    assert Scene(wall(0.7), barrier=barrier).sense().ask(1.1).reason is Reason.OBSTACLE
    assert scene.brake(1.1, 1.2).shield.barrier is barrier


def test_a_still_longer_stop_adds_to_what_was_learned_up_to_a_limit():
    scene = Scene().brake(1.1, 2.0)
    first = scene.shield.barrier
    scene.pose = (0.0, 0.001, 0.0)
    second = scene.brake(1.1, 0.4).shield.barrier
    assert reach(second, 0.4) > reach(first, 0.4) > reach(shipped(), 0.4)
    assert second.lag.max() == MAX_LAG


@pytest.mark.parametrize(("overrun", "learns"), [(0.015, False), (0.025, True)])
def test_half_the_margin_is_left_to_noise(overrun, learns):
    scene = Scene().sense(0.2)
    scene.ask(0.2)
    scene.roll(0.2, 0, 0.04).ask(0.0)
    scene.roll(0.2, 0, 0.2).roll((reach(shipped(), 0.2) + overrun - 0.048) / 0.1, 0, 0.1)
    assert unchanged(scene)
    assert unchanged(scene.roll(0, 0, 0.04)) != learns
    # A slow stop says little about speed, so its lag is reckoned as at a quarter of the top.
    assert scene.shield.barrier.lag.min() == pytest.approx(
        learns * (DELAY + 2 * overrun / 0.5), abs=0.01
    )


def test_a_stop_that_is_cut_short_by_a_new_command_still_teaches():
    scene = Scene().sense(1.1)
    scene.ask(1.1)
    scene.roll(1.1, 0, 0.04).ask(0.0)
    scene.roll(1.1, 0, 0.2).roll(0.9, 0, 0.3).ask(0.5)
    assert not unchanged(scene.roll(0.5, 0, 0.02))


@pytest.mark.parametrize("way", [1, -1])
def test_a_long_spin_or_a_long_stop_in_reverse_teaches_too(way):
    scene = Scene()
    turned = shipped().turn[rows(0, way * 0.5)].max()
    for angle in (0.25, 0.4):
        scene.sense(0, way * 0.5).ask(0, way * 0.5)
        scene.roll(0, way * 0.5, 0.04).ask(0.0)
        scene.roll(0, way * 0.5, 0.3).roll(0, way * (angle - 0.17) / 0.4, 0.4).roll(0, 0, 0.1)
        if angle == 0.25:
            lag = scene.shield.barrier.lag.min()
            assert lag == pytest.approx(DELAY + 2 * 0.333 * (angle - turned) / 0.5, rel=0.05)
    assert (
        scene.shield.barrier.lag.min()
        <= lag + 2 * 0.333 * max(0.4 - turned - lag / 2, 0) / 0.5 + 0.01
    )
    assert Scene().brake(-1.1, 1.2).shield.barrier.lag.min() > 0.4


@pytest.mark.parametrize("command", [(0.4, 0.0), (0.0, 1.7)])
def test_slip_to_the_side_enlarges_only_its_own_envelope(command):
    scene = Scene().sense(*command)
    scene.ask(*command)
    for step in range(22):
        velocity = *np.multiply(command, step < 4), 0.3
        scene.pose, scene.now = Odometry(*scene.pose, *velocity).moved(0.02), scene.now + 0.02
        scene.odometry(*velocity)
        scene.ask(0.0)
    barrier = scene.roll(0, 0, 0.04).shield.barrier
    assert (barrier.reach > shipped().reach).any(axis=(1, 2)).sum() == 1
    assert not barrier.lag.any()


def test_nothing_is_learned_when_frozen_in_shadow_or_from_a_late_brake_command():
    assert unchanged(Scene(learning=False).brake(1.1, 1.2))
    assert unchanged(Scene(shadow=True).brake(1.1, 1.2))
    assert unchanged(Scene().brake(1.1, 1.2, late=0.08))
    assert not unchanged(Scene().brake(1.1, 1.2, late=0.06))


def test_in_the_background_lessons_wait():
    scene = Scene(background=True).brake(1.1, 1.2)
    scene.place(wall(0.1 + scene.pose[0]))
    scene.sense().ask(0.1)
    scene.shield.damage(scene.now)
    assert unchanged(scene)
    scene.shield.learn()
    assert scene.shield.barrier.lag.any()
    assert scene.shield.barrier.overhang.any()


@pytest.mark.parametrize(
    "event",
    ["jump", "sidestep", "twist", "shove", "carried", "carried far", "gap", "clock", "pause"],
)
def test_glitches_and_being_moved_teach_nothing(event):
    scene = Scene().sense(0.5)
    scene.ask(0.5)
    scene.roll(0.5, 0, 0.04).ask(0.0)
    scene.roll(0.5, 0, 0.1)
    x = scene.pose[0]
    scene.pose = {"jump": (x + 0.5, 0, 0), "sidestep": (x, 0.05, 0), "twist": (x, 0, 0.2)}.get(
        event, scene.pose
    )
    if event in ("gap", "clock"):
        scene.pose, scene.now = (x + 0.1, 0, 0), scene.now + (0.51 if event == "gap" else -9)
    if event == "pause":
        scene.shield.pause(scene.now)
    motion = {"shove": (0.9, 0.2), "carried": (0.5, 1), "carried far": (0.5, 5.2)}
    speed, seconds = motion.get(event, (0.4, 0.3))
    assert unchanged(scene.roll(speed, 0, seconds, scans=False).roll(0, 0, 0.2))


def bump(scene, linear, angular=0.0):
    """Damage while following a command, and the wait that follows it."""
    assert any(scene.sense().ask(linear, angular)[:2])
    scene.shield.damage(scene.now)
    scene.roll(0, 0, 0.02).shield.tick(scene.now)
    return scene.roll(0, 0, 0.5)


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


@pytest.mark.parametrize("way", [1, -1])
def test_damage_from_an_overhanging_load_enlarges_the_zone_on_that_side(way):
    scene = Scene(wall(0.15, 1 + (0 if way > 0 else math.pi)))
    scene.pose = (0.0, 0.0, 1.0)
    bump(scene, way * 0.2)
    front, left, back, right = scene.shield.barrier.overhang[:: convex.DIRECTIONS // 4]
    assert (front if way > 0 else back) == pytest.approx(0.17, abs=0.012)
    assert max(left, right, back if way > 0 else front) < 0.01
    assert not scene.shield.latches.marks
    assert scene.ask(way * 0.2)[:3] == (0, 0, Reason.OBSTACLE)
    assert scene.ask(-way * 0.08).reason is Reason.SAFE


def test_damage_always_enlarges_the_barrier_even_inside_what_it_knew():
    scene = bump(Scene(wall(0.15)), 0.2)
    before = scene.shield.barrier.overhang[0]
    scene.place(wall(0.4))
    scene.sense().ask(0.2)
    scene.place(wall(0.05))
    scene.sense().shield.damage(scene.now)
    assert scene.shield.barrier.overhang[0] == pytest.approx(before + 0.01)


def test_damage_while_turning_blames_what_the_corner_swung_towards():
    scene = bump(
        Scene(cylinder(0.24, SIDE + 0.14, 0.02), cylinder(0.24, -SIDE - 0.1, 0.02)), 0, 0.3
    )
    overhang = scene.shield.barrier.overhang
    assert (overhang[32], overhang[96]) == pytest.approx((0.14, 0), abs=0.015)


def test_damage_at_the_end_of_a_long_stop_teaches_the_stop():
    scene = Scene().sense(1.1)
    scene.ask(1.1)
    scene.roll(1.1, 0, 0.04).ask(0.0)
    scene.roll(1.1, 0, 0.2).roll(0.9, 0, 0.3).shield.damage(scene.now)
    assert scene.shield.barrier.lag.all()


@pytest.mark.parametrize(
    "things", [[], [wall(0.33)], [wall(0.1, math.pi)], [wall(0.1, math.pi / 2, SIDE)]]
)
def test_damage_that_the_lidar_cannot_explain_marks_the_place(things):
    scene = bump(Scene(*things), 0.2)
    assert scene.shield.barrier is shipped()
    assert scene.shield.latches.marks == [pytest.approx(Mark(0.254, 0, 0, 0.666), abs=0.002)]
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
    assert np.array(scene.shield.latches.marks)[:, :4] == pytest.approx(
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
    x, y = scene.around.marks.hazards[:, :2].T
    nearer = 3 * 0.003 * math.sqrt(mark.driven)
    assert x == pytest.approx(mark.x - nearer)
    assert (y.min(), y.max()) == pytest.approx((-0.666 - nearer, 0.666 + nearer), abs=0.001)
    assert 0.019 < np.diff(y).max() <= 0.02
    assert mark._replace(driven=1e9).points(0.02, 0.003)[0, 0] == pytest.approx(mark.x - MAX_DRIFT)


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


def contact(points, command):
    return explain(np.array(points), command, Scene().shield.tables, 0.04)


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


def test_overshoot_is_measured_along_the_way_or_round_the_spin():
    barrier = shipped().copy()
    barrier.lag[:] = 0.25
    tables = Scene(barrier=barrier).shield.tables

    def overshoot(span, end):
        path = np.array([(0, 0, 0), (-0.01, 0, 0), end])
        return _overshoot(
            tables, Stop(span, None, path, None), barrier.grid.rows(span), barrier.radius
        )

    driving, spinning = Span(0.4, 0.4, 0.0, 1.1), Span(0.3, 0.3, -1.2, 0.0)
    nose = tables.sweeps.regions[0, barrier.grid.rows(driving), 0].max()
    assert overshoot(driving, (1, 0.5, 0)) == pytest.approx(1.254 - nose, abs=1e-5)
    allowed = barrier.turn[rows(0.3, -1.2)].max() + 0.25 * 1.2
    assert overshoot(spinning, (1, 0, -2)) == pytest.approx(
        barrier.radius * (2 - allowed), abs=1e-3
    )


def test_a_little_overshoot_beside_a_large_slip_adds_no_lag():
    tables, times = Scene().shield.tables, np.array([0, 0.4])
    end = (reach(shipped(), 0.4) + 0.016, 0.1, 0)
    velocities = np.tile((end[0] / 0.4, 0, 0.25), (2, 1))
    stop = Stop(Span(0.4, 0.4, 0.0, 0.0), times, np.array([(0, 0, 0), end]), velocities)
    assert not learn_stop(tables, stop, profile_of().shield).lag.any()


def test_what_is_learned_in_the_background_is_taken_up_between_calls():
    scene = Scene(background=True).sense()
    before, slower = scene.shield.tables, shipped().copy()
    slower.lag += 0.5
    scene.shield.use(slower)
    assert scene.shield.tables is before and scene.shield.barrier is slower
    assert scene.sense().shield.tables.barrier is slower
