"""The motion state and the watching of stops, at and around their limits."""

import math

import numpy as np
import pytest
from scenes import profile_of

from crl_shield.bases.grid import Span
from crl_shield.messages import Odometry
from crl_shield.sensing.motion import Motion
from crl_shield.shield.stops import Braking, Stop, StopWatch


def moving(*velocity, at=(0, 0, 0)):
    motion = Motion(profile_of(), 0.3, 0.125)
    motion.measure(10.0, Odometry(*at, *velocity))
    return motion


def test_a_new_motion_state_has_no_command_in_flight():
    assert moving(1.0, 2.0).span()[:5] == pytest.approx((0, 0.96, 0, 1.92, False))
    assert moving(-1.0, -2.0, 0.5).span()[:5] == pytest.approx((-0.96, 0, -1.92, 0, True))
    assert moving(0.01, -0.02).resting
    assert not moving(0.011, 0).resting


def test_commands_leave_the_span_once_the_next_one_has_landed():
    motion = moving(0, 0)
    for when, v, w in ((9.0, 2, 4), (9.5, 1, 3), (9.875, -0.5, -1), (9.9, 0.25, 0.5)):
        motion.sent(when, v, w)
    assert motion.span()[:4] == (-0.5, 0.25, -1, 0.5)
    motion = moving(0, 0)
    for when, v, w in ((9.0, 1, 2), (9.9, -1, -2)):
        motion.sent(when, v, w)
    assert motion.span()[:4] == (-1, 1, -2, 2)


@pytest.mark.parametrize("first", [(-1, 0), (0, -1)])
def test_commands_sent_together_are_told_apart_by_the_next(first):
    motion = moving(0, 0)
    motion.sent(9.0, *first)
    motion.sent(9.001, 0, 0)
    assert motion.span()[:4] == (first[0], 0, first[1], 0)
    motion.sent(9.05, 0, 0)
    assert motion.span()[:4] == (0, 0, 0, 0)


def test_a_jump_is_measured_from_where_the_robot_should_be_and_the_steady_frame_stays():
    def after(time, x, known=True):
        motion, reading = moving(2.0, 0, at=(0.3, 0, 0)), Odometry(x, 0, 0, 2, 0, stamp=time)
        if not known:
            motion.forget_times()
        jumped = motion.absorb_jump(time, reading, 0.02)
        motion.measure(time, reading)
        return jumped, round(motion.pose(time)[0], 6)

    assert (after(10.125, 1.05), after(10.125, -0.05)) == ((False, 1.05), (True, 0.55))
    assert (after(3.0, 0.1, known=False), after(3.0, 0, known=False)) == ((False, 0.1), (True, 0.3))


def test_unstamped_odometry_in_a_burst_is_no_jump():
    assert not moving(2.0, 0).absorb_jump(10.0, Odometry(0.12, 0, 0, 2, 0), 0.24)


def test_old_odometry_leaves_the_pose_as_uncertain_as_the_commands_since():
    motion = moving(1.0, 0)
    motion.sent(5.0, 1.0, 0)
    assert motion.uncertainty(10.3) == pytest.approx((0.01, 0, 0))
    motion.sent(10.1, 2.0, -1.0)
    assert motion.uncertainty(10.05) == pytest.approx((0, 0, 0))
    assert motion.uncertainty(10.35) == pytest.approx((0.012, 0.3, 0.3))


def test_turning_since_the_last_view_makes_the_pose_uncertain():
    motion = moving(1.0, 1.0)
    motion.confirmed_at = 10.0
    for step in range(1, 32):
        motion.measure(10 + step / 50, Odometry(step / 50, 0, step / 50, 1.0, 1.0))
        assert any(motion.slack(10 + step / 50)) == (step > 6) or step == 6
    assert motion.slack(10.62) == pytest.approx((0, 0, 0.4 * 0.5**2 / 2, 0.4 * 0.5), abs=0.003)


def test_a_spans_speed_is_that_of_its_fastest_point():
    assert Span(-2, 1, -4, 1).speed(0.25) == Span(-1, 2, -1, 4).speed(0.25) == 3


def skid(scale=1.0):
    """A stop along a curve, sliding sideways, whose path is `scale` times what its speeds say."""
    times = np.linspace(0, 1, 11)
    velocities = np.outer(1 - times, (2.0, 2.0, 1.0))
    path = [(0.0, 0.0, 0.0)]
    for velocity in (velocities[1:] + velocities[:-1]) / 2:
        path.append(Odometry(*path[-1], *velocity).moved(0.1))
    return Stop(Span(0, 2, 0, 2, True), times, np.array(path) * (scale, scale, 1), velocities)


def is_plausible(stop, delay):
    return Braking(stop, stop, 0.0, 0.02, True).plausible(0.3, delay)


def test_a_stop_is_plausible_when_its_path_agrees_with_its_speeds():
    assert is_plausible(skid(), 0.2)
    assert is_plausible(skid(1.2), 0.2)
    assert not is_plausible(skid(1.4), 0.2)
    late = skid()
    late.path[-1, 0] += 0.03
    assert not is_plausible(late, 0.2)


@pytest.mark.parametrize(("top", "plausible"), [(1.89, True), (1.87, False)])
def test_a_stop_may_not_be_much_faster_than_was_commanded(top, plausible):
    assert is_plausible(skid()._replace(span=Span(0, top, 0, 0)), 0.2) == plausible


def test_a_stop_ends_at_rest_once_the_brake_command_has_landed():
    motion = moving(0.5, 0, 0.4)
    watch = StopWatch(0.075, 0.125)
    watch.sent(10.0, (1.0, -1.0), motion.span().including(1.0, -1.0), motion)
    watch.braked(10.075)
    ends = []
    for when in (10.1, 10.15, 10.25):
        motion.measure(when, Odometry(0.1, 0, math.tau, 0, 0))
        ends.append(watch.measured(motion))
    assert ends[:2] == [None, None]
    assert ends[2].stop.span == Span(0, 1, -1, 0, True)
    assert ends[2].stop.times == pytest.approx([0, 0.1, 0.15, 0.25])
    assert ends[2].stop.path[-1] == pytest.approx((0.1, 0, 0))


def test_commands_sent_together_do_not_disturb_the_one_before():
    motion = moving(0, 0)
    for when, v in ((9.0, 2.0), (9.99, 0.5), (9.991, 0.25)):
        motion.sent(when, v, 0)
    assert motion.span()[:4] == (0, 2, 0, 0)


def test_half_a_second_without_slowing_is_being_carried():
    times, velocities = np.array([0, 0.25, 0.75]), np.tile((1.0, 0, 0), (3, 1))
    path = np.outer(times, (1, 0, 0))
    assert not is_plausible(Stop(Span(0, 1, 0, 0), times, path, velocities), 0.25)
