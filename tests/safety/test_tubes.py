import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from oracle import rngs

from crl_shield.safety import convex
from crl_shield.safety.tubes import LEVERS, RESOLUTION, TICK, TICKS, Tubes, rates_of, rounded_up


def covering(*paths):
    tubes = Tubes.at_rest(len(paths))
    for row, poses in enumerate(paths):
        tubes.cover_poses(row, np.array(poses, float))
    return tubes


def overruns(tubes, poses, rows=(0,), radius=0.5):
    return tubes.overruns(np.array(rows), np.array(poses, float), radius)


def near(value):
    return pytest.approx(value, abs=2 * RESOLUTION)


def test_the_constants_that_stored_barriers_depend_on():
    assert LEVERS.tolist() == [-0.6, -0.25, -0.1, 0, 0.1, 0.25, 0.6]
    assert (TICK, TICKS, convex.DIRECTIONS) == (0.1, 50, 128)
    assert [each.shape for each in Tubes.at_rest(3)] == [(3, 7, 128), (3, 2), (3, 50, 2)]


def test_bounds_are_rounded_up_and_never_down():
    step = 1 / 8192
    values = rounded_up(np.array([99 - 1e-9, 99, 99 + 1e-9, -1.5 * step]))
    assert values.dtype == np.float32 and values.tolist() == [99, 99, 99 + step, -step]


def test_a_tube_is_the_least_that_holds_its_poses_and_only_grows():
    tubes = covering([[1, 0.5, 0.25], [0.5, -0.25, -0.5]], [[0, 0, 0]])
    tubes.cover_poses(0, np.zeros((1, 3)))
    assert tubes.turn.tolist() == [[0.5, 0.25], [0, 0]] and not tubes.reach[1].any()
    assert tubes.reach[0, :, convex.FRONT] == near(1 + 0.25 * LEVERS)
    assert tubes.reach[0, 3, ::32] == near([1, 0.5, 0, 0.25])


@pytest.mark.parametrize(("beyond", "overrun"), [(-0.01, 0), (0, 0), (0.01, 0.01)])
def test_an_overrun_begins_at_the_edge_of_the_tube(beyond, overrun):
    assert overruns(covering([[1, 0, 0]]), [[1 + beyond, 0, 0]]) == near([overrun])
    spins = covering([[0, 0, 0.5], [0, 0, -0.25]])
    poses = [[0, 0, 0.5 + beyond], [0, 0, -0.25 - beyond]]
    assert overruns(spins, poses, radius=3.0) == near([3 * overrun] * 2)


def test_a_robot_that_has_turned_far_has_also_driven_far():
    tubes = covering([[0.6, 0, 1]])
    assert overruns(tubes, [[0.3, 0, 0.5], [0, 0, 1], [0.6, 0, 0]]) == near([0, 0.6, 0.6])


def test_each_direction_may_rely_on_another_tube():
    tubes = covering([[1, 0, 0]], [[0, 1, 0]], [[9, 9, 0]])
    poses = [[0.5, 0.5, 0], [0.6, 0.6, 0], [1, 0, 0], [0, 1, 0]]
    for rows in (0, 1), (1, 0):
        assert overruns(tubes, poses, rows) == near([0, 0.02**0.5, 0, 0])


def test_rates_bound_all_that_follows_from_the_reading_at_or_before_each_tick():
    times = np.array([0, 0.099, 0.2, 0.301, 0.45])
    rates = rates_of(times, np.array([[1, 0], [2, 4], [0.5, 1], [0.25, 2], [0, 0.125]]))
    assert rates[:6].tolist() == [[2, 4], [2, 4], [0.5, 2], [0.5, 2], [0.25, 2], [0, 0.125]]
    assert rates.shape == (TICKS, 2) and (rates[5:] == rates[5]).all()


@pytest.mark.parametrize(("seconds", "ticks"), [(0, 0), (0.001, 1), (0.2, 2), (0.201, 3)])
def test_a_delay_holds_the_first_rates_for_whole_ticks(seconds, ticks):
    tubes = covering([[0.5, 0, 0]])
    tubes.rates[0, :2] = (2, 4), (1, 3)
    late = tubes.delayed(np.array([2.0]), np.array([0.0]), np.array([seconds]))
    assert late.rates[0, : ticks + 3].tolist() == [[2, 4]] * (ticks + 1) + [[1, 3], [0, 0]]
    assert late.reach[0, 3, ::32] == near([0.5 + 2 * seconds, 0, 0, 0])


@pytest.mark.parametrize("way", [-1, 1])
def test_a_delay_at_rest_covers_the_arc_the_straight_and_what_lies_between(way):
    late = Tubes.at_rest(1).delayed(np.array([2.0]), np.array([2.0 * way]), np.array([0.5]))
    shares = [(1, 1e-6), (1, 0.25), (1, 0.5), (1, 0.75), (1, 1), (0.2, 0.2), (0.5, 0.5)]
    ends = [(d * np.sin(a) / a, way * d * (1 - np.cos(a)) / a, way * a) for d, a in shares]
    assert late.reach == near(covering(ends).reach) and late.turn == near(covering(ends).turn)


@settings(max_examples=8)
@given(rngs)
def test_a_delayed_tube_holds_the_stop_that_begins_later(rng):
    (v, w), seconds = rng.uniform(-1, 1, 2) * (2, 3), 0.02 * rng.integers(1, 16)
    prompt, late = (oracle.stop(v, w, hold=0.2 + lag, step=0.002) for lag in (0, seconds))
    tubes = covering(prompt.poses).delayed(*np.array([[v], [w], [seconds]]))
    needed = covering(late.poses)
    assert -0.02 < (needed.reach - tubes.reach).max() < 0.006
    assert tubes.turn == near(needed.turn)
