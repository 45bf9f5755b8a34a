"""What stops teach."""

import math

import numpy as np
import pytest
from scenes import FRONT, Scene, regions, rows, shipped, wall

from crl_shield import Reason
from crl_shield.bases.grid import Span
from crl_shield.messages import Odometry
from crl_shield.safety.tubes import TICK
from crl_shield.shield.learning import LAPSES
from crl_shield.shield.overruns import _overshoot
from crl_shield.shield.stops import Stop


def reach(barrier, speed):
    """How far beyond its nose the robot expects to go."""
    return regions(barrier)[rows(speed), 0].max() - FRONT


def unchanged(scene):
    return scene.shield.barrier is shipped() and not scene.shield.latches.marks


def stops(scene, count, speed, deceleration, delay=0.06):
    """To and fro, with a rest after each."""
    for i in range(count):
        scene.brake((-1) ** i * speed, deceleration, delay).roll(0, 0, 0.2)
        scene.now += 3
    return scene


def pushed(scene):
    """It goes on at 0.25 m/s for 0.6 s after the brake command."""
    return stops(scene, 1, 0.25, 6, delay=0.6)


def slick(scene, count=1):
    return stops(scene, count, 1.5, 1.9)


def test_an_ordinary_stop_teaches_nothing():
    assert unchanged(stops(stops(Scene(), 1, 2.0, 4.0), 1, 0.1, 4.0))


def test_a_long_stop_makes_it_cautious_at_once_at_every_speed_above_a_creep():
    scene = Scene().brake(1.1, 1.2)
    driven, barrier = scene.pose[0], scene.shield.barrier
    assert driven - reach(shipped(), 1.1) > 0.2
    assert barrier.reach[rows(1.1), 3, 0].max() >= driven
    assert (regions(barrier) >= regions(shipped()) - 0.002).all()
    for speed in 0.2, 0.4, 1.1, 2.0:
        assert reach(barrier, speed) > 0.175 * speed + speed**2 / 2.4
    assert not barrier.lag[rows(0.1, 0.2)].any()
    assert Scene(wall(0.7)).sense().ask(1.1).reason is Reason.SAFE
    assert Scene(wall(0.7), barrier=barrier).sense().ask(1.1).reason is Reason.OBSTACLE
    assert scene.brake(1.1, 1.2).shield.barrier is barrier
    assert scene.shield.kept is shipped()


@pytest.mark.parametrize(
    ("event", "speed"), [(pushed, 0.25), (pushed, 1.8), (slick, 1.5), (slick, 1.1)]
)
def test_a_push_or_one_slick_ramp_is_forgotten_after_three_good_stops(event, speed):
    scene = stops(event(Scene()), 2, speed, 4.0)
    assert scene.shield.barrier.lag.max() > 0.3
    assert unchanged(stops(scene, 1, speed, 4.0))


def test_stops_that_could_not_have_shown_it_do_not_speak_against_a_slick_floor():
    scene = stops(slick(Scene()), 3, 0.2, 4.0)
    for _ in range(3):
        scene.sense(0, 3).ask(0, 3)
        scene.roll(0, 3, 0.04).ask(0.0)
        scene.roll(0, 3, 0.06).roll(0, 0, 0.3)
    assert [suspect.score for suspect in scene.shield.evidence.suspects] == [0]


def test_what_no_stop_bears_out_lapses_and_what_was_borne_out_does_not():
    for count, lapses in (1, True), (5, False):
        scene = slick(Scene(), count)
        for _ in range(round(LAPSES / 0.4) + 30):
            scene.pose, scene.now = (scene.pose[0] + 0.8, 0, 0), scene.now + 0.4
            scene.odometry(2.0)
        assert (not scene.shield.evidence.suspects) == unchanged(scene) == lapses


@pytest.mark.parametrize(("deceleration", "delay"), [(1.9, 0.06), (6, 0.5)])
def test_what_four_more_stops_bear_out_is_kept_whatever_follows(deceleration, delay):
    scene = stops(Scene(), 4, 1.5, deceleration, delay)
    assert scene.shield.kept is shipped()
    kept = stops(scene, 1, 1.5, deceleration, delay).shield.kept
    assert reach(kept, 2.0) > 2 * (delay + 0.075) + 2 / deceleration
    assert kept.lag[rows(0.05)].all()
    assert stops(scene, 1, 1.5, deceleration, delay).shield.kept is kept
    assert stops(scene, 7, 1.5, 4.0).shield.barrier is kept


def test_odd_stops_in_quick_succession_are_one_event():
    scene = Scene()
    for way in 1, -1, 1:
        scene.brake(way * 1.1, 1.9)
    assert [suspect.score for suspect in scene.shield.evidence.suspects] == [0]


def test_a_worse_stop_is_a_suspect_of_its_own():
    scene = slick(Scene())
    first = scene.shield.barrier
    assert reach(stops(scene, 1, 1.5, 0.8).shield.barrier, 1.0) > reach(first, 1.0)
    assert len(scene.shield.evidence.suspects) == 2


@pytest.mark.parametrize("speed", [0.12, 0.2])
def test_gentle_brakes_show_in_a_slow_stop_that_stays_in_its_tube(speed):
    scene = Scene().brake(speed, 0.5, delay=0.02).roll(0, 0, 0.2)
    barrier = scene.shield.barrier
    assert np.array_equal(barrier.reach, shipped().reach)
    for v in 0.4, 0.9, 1.5:
        (row,) = rows(v)
        assert reach(barrier, v) > 0.175 * v + v**2
        times = TICK * np.arange(50)
        assert (barrier.tubes().rates[row, :, 0] >= v - 0.5 * np.maximum(times - 0.175, 0)).all()


def test_what_slow_stops_show_is_kept_only_for_low_speeds_and_corrected_by_fast_ones():
    scene = stops(Scene(), 5, 0.15, 0.4, delay=0.02)
    kept = scene.shield.kept
    assert 0.2 < kept.lag.max() < 0.7 and scene.shield.barrier.lag.max() > 2
    assert scene.sense().ask(2.0).reason is Reason.UNTRIED and 1.2 < scene.ask(2.0).linear < 2
    assert stops(scene, 7, 1.0, 4.0).shield.barrier is kept


def test_one_very_gentle_stop_does_not_cut_it_to_a_crawl_but_two_do():
    scene = stops(Scene(), 1, 0.15, 0.12, delay=0.02)
    assert scene.sense().ask(2.0).linear > 1
    scene.ask(0.0)
    assert 0.2 < stops(scene.roll(0, 0, 0.4), 1, 0.15, 0.12).sense().ask(2.0).linear < 0.5


def test_a_velocity_that_its_driver_has_smoothed_is_no_gentle_stop():
    scene = Scene().sense(0.2)
    scene.ask(0.2)
    scene.roll(0.2, 0, 0.04).ask(0.0)
    scene.roll(0.2, 0, 0.08)
    for speed in np.linspace(0.2, 0, 16):
        scene.now += 0.02
        scene.odometry(speed)
    assert unchanged(scene.roll(0, 0, 0.3))


@pytest.mark.parametrize(("deceleration", "odd"), [(1.9, True), (4.0, False), (1000, False)])
def test_a_skid_on_locked_wheels_is_measured_from_the_scans(deceleration, odd):
    scene = Scene(hall=[wall(3, turn * math.pi / 2) for turn in range(4)]).sense(1.5)
    scene.roll(1.5, 0, 0.2).ask(1.5)
    scene.roll(1.5, 0, 0.04).ask(0.0)
    wheels, speed = scene.roll(1.5, 0, 0.06).pose, 1.5
    for step in range(60):
        speed = max(speed - 0.02 * deceleration, 0)
        scene.pose, scene.now = (scene.pose[0] + 0.02 * speed, 0, 0), scene.now + 0.02
        scene.shield.odometry(scene.now, Odometry(*wheels, 0, 0, 0, scene.now))
        if step % 3 == 0:
            scene.shield.scan(scene.now, scene.scan())
    assert unchanged(scene) != odd
    assert reach(scene.shield.barrier, 1.5) > 0.26 + 1.5**2 / 2 / deceleration


def test_a_stop_that_is_cut_short_by_a_new_command_still_teaches():
    scene = Scene().sense(1.1)
    scene.ask(1.1)
    scene.roll(1.1, 0, 0.04).ask(0.0)
    scene.roll(1.1, 0, 0.2).roll(0.9, 0, 0.3).ask(0.5)
    assert not unchanged(scene.roll(0.5, 0, 0.02))


@pytest.mark.parametrize("way", [1, -1])
def test_a_long_spin_or_a_long_stop_in_reverse_teaches_too(way):
    scene = Scene().sense(0, way * 0.5)
    scene.ask(0, way * 0.5)
    scene.roll(0, way * 0.5, 0.04).ask(0.0)
    scene.roll(0, way * 0.5, 0.3).roll(0, way * 0.2, 0.4).roll(0, 0, 0.3)
    assert scene.shield.barrier.tubes().turn[rows(0, -way * 0.5)].max() > 0.25
    assert Scene().brake(-1.1, 1.2).shield.barrier.lag[rows(1.1)] > 0.4


@pytest.mark.parametrize(("overrun", "learns"), [(0.015, False), (0.025, True)])
def test_half_the_margin_is_left_to_noise(overrun, learns):
    scene = Scene().sense(0.2)
    scene.ask(0.2)
    scene.roll(0.2, 0, 0.04).ask(0.0)
    steps = round((reach(shipped(), 0.2) + overrun - 0.008) / 0.004)
    assert unchanged(scene.roll(0.2, 0, 0.02 * steps))
    assert unchanged(scene.roll(0, 0, 0.3)) != learns


@pytest.mark.parametrize("command", [(0.4, 0.0), (0.0, 1.7)])
def test_slip_to_the_side_enlarges_only_its_own_envelope(command):
    scene = Scene().sense(*command)
    scene.ask(*command)
    for step in range(22):
        velocity = *np.multiply(command, step < 4), 0.3
        scene.pose, scene.now = Odometry(*scene.pose, *velocity).moved(0.02), scene.now + 0.02
        scene.odometry(*velocity)
        scene.ask(0.0)
    barrier = scene.roll(0, 0, 0.3).shield.barrier
    assert (barrier.reach > shipped().reach).any(axis=(1, 2)).sum() == 1
    assert not barrier.lag.any()


def test_nothing_is_learned_when_frozen_in_shadow_or_from_a_late_brake_command():
    assert unchanged(Scene(learning=False).brake(1.1, 1.2))
    assert unchanged(Scene(shadow=True).brake(1.1, 1.2))
    assert unchanged(Scene().brake(1.1, 1.2, late=0.08))
    assert not unchanged(Scene().brake(1.1, 1.2, late=0.06))


def test_in_the_background_lessons_wait():
    scene = Scene(background=True).brake(1.1, 1.2)
    assert unchanged(scene)
    scene.shield.learn()
    assert scene.shield.barrier.lag.any()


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


def test_damage_at_the_end_of_a_long_stop_teaches_the_stop():
    scene = Scene().sense(1.1)
    scene.ask(1.1)
    scene.roll(1.1, 0, 0.04).ask(0.0)
    scene.roll(1.1, 0, 0.2).roll(0.9, 0, 0.3).shield.damage(scene.now)
    assert scene.shield.barrier.lag.any()


def test_overshoot_is_measured_along_the_way_or_round_the_spin():
    barrier = shipped().copy()
    barrier.lag[:] = 0.25
    tables = Scene(barrier=barrier).shield.tables

    def overshoot(span, end):
        path = np.array([(0, 0, 0), (-0.01, 0, 0), end])
        stop = Stop(span, None, path, None)
        return _overshoot(tables, stop, barrier.grid.rows(span), span is spinning)

    driving, spinning = Span(0.4, 0.4, 0.0, 1.1), Span(0.3, 0.3, -1.2, 0.0)
    nose = tables.sweeps.regions[0, barrier.grid.rows(driving), 0].max()
    assert overshoot(driving, (1, 0.5, 0)) == pytest.approx(1.254 - nose, abs=1e-5)
    allowed = barrier.turn[rows(0.3, -1.2)].max() + 0.25 * 1.2
    assert overshoot(spinning, (1, 0, -2)) == pytest.approx(
        barrier.radius * (2 - allowed), abs=1e-3
    )


def test_what_is_learned_in_the_background_is_taken_up_between_calls():
    scene = Scene(background=True).sense()
    before, slower = scene.shield.tables, shipped().copy()
    slower.lag += 0.5
    scene.shield.use(slower)
    assert scene.shield.tables is before and scene.shield.barrier is slower
    assert scene.sense().shield.tables.barrier is slower
