"""Clocks: old data is old."""

import pytest

from crl_shield import Reason
from crl_shield.sensing.stream import Stream


def stream(offset=0.0):
    return Stream(0.5, offset, Reason.NO_SCAN)


def ages(of, lags, start=1000.0):
    """The age given to each message, of a stream at 10 Hz whose stamps lag by so much."""
    times = [start + i / 10 for i in range(len(lags))]
    taken = [of.taken(now, now - lag) for now, lag in zip(times, lags, strict=True)]
    return [t if t is None else round(now - t, 3) for now, t in zip(times, taken, strict=True)]


@pytest.mark.parametrize("lag", [0.0, 0.3, 3.0, 290.0])
def test_stamps_that_lag_are_late_for_good(lag):
    late = stream()
    assert set(ages(late, [lag] * 500)) == {lag} and not late.skew


def test_a_backlog_that_grows_slowly_is_never_taken_for_a_clock():
    assert ages(stream(), [i / 20 for i in range(8000)])[-1] == 399.95


@pytest.mark.parametrize("lag", [-0.4, -9e6, 310.0, 900.0])
def test_stamps_in_the_future_or_beyond_any_transport_are_another_clocks(lag):
    skewed = stream()
    assert ages(skewed, [lag] * 5) == [0] * 5
    assert skewed.skew == pytest.approx(lag)
    assert set(ages(skewed, [lag + 0.3] * 3000, 1001)) == {0.3}


def test_a_declared_offset_is_no_delay():
    assert ages(stream(3.0), [3.0, 3.05]) == [0, 0.05]


def test_no_stamp_and_a_slightly_early_one_go_by_arrival():
    early = stream()
    assert early.taken(5.0, 0.0) == 5.0
    assert ages(early, [-0.05] * 3 + [0.02]) == [0, 0, 0, 0.02] and not early.skew


def test_one_stamp_in_the_future_changes_nothing():
    assert ages(stream(), [0.02, -5, 0.02, 0.02]) == [0.02, 0, 0.02, 0.02]


def test_a_repeat_is_dropped_and_a_clock_that_is_set_ends_its_skew():
    assert ages(stream(), [0, 0.1, 0.5, 0]) == [0, None, None, 0]
    assert ages(stream(), [-5, -5, -5, 0.03]) == [0, 0, 0, 0.03]


def test_a_skewed_clock_may_drift():
    assert 0 <= max(ages(stream(), [500 + i * 1e-4 for i in range(8000)])) < 0.01


def test_measured_gaps_stretch_the_timeout_up_to_a_limit():
    slow = stream()
    for now, timeout in ((0.0, 0.5), (0.2, 0.5), (0.6, 0.8), (1.5, 1.0)):
        slow.taken(now, 0.0)
        assert slow.timeout == pytest.approx(timeout)
