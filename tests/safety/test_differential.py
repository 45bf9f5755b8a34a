import numpy as np
import pytest
from hypothesis import given, settings
from oracle import rngs

from crl_shield.bases.differential import Differential
from crl_shield.bases.grid import SKID, Span, rim_speed, usual_slip

GRID = Differential.grid({"limits.linear": 2.0, "limits.angular": 4.0})


def velocity(row):
    return [values[row] for values in GRID.velocities()]


def test_the_grid_goes_both_ways_through_rest():
    assert GRID.size == 27 * 19 + 1 and velocity((GRID.size - 1) // 2) == [0, 0]
    assert (velocity(0), velocity(18), velocity(GRID.size - 2)) == ([-2, -4], [-2, 4], [2, 4])


@pytest.mark.parametrize(("v", "cells"), [(0.399, [0.3, 0.4]), (0.4, [0.4]), (0.401, [0.4, 0.55])])
def test_a_velocity_takes_the_cells_on_both_sides_of_it(v, cells):
    assert velocity(GRID.rows(Span(v, v, 0, 0)))[0] == pytest.approx(cells)


def test_a_span_beyond_the_limits_takes_the_outermost_cells_and_a_skid_its_own_row():
    assert GRID.rows(Span(-9, 9, -9, 9, True)).tolist() == [*range(27 * 19), SKID]
    assert GRID.rows(Span(3, 3, 5, 5)).tolist() == [27 * 19 - 1]
    assert GRID.rows(Span(-3, -3, -5, -5)).tolist() == [0]


@settings(max_examples=20)
@given(rngs)
def test_the_rows_are_the_least_block_that_holds_the_span_and_the_row_to_widen(rng):
    bounds = np.sort(rng.uniform(-1, 1, (2, 2)) * [[2], [4]])
    span, wanted = Span(*bounds.ravel()), True
    for values, (low, high) in zip(GRID.velocities(), bounds, strict=True):
        wanted &= (values >= values[values <= low].max()) & (values <= values[values >= high].min())
    assert GRID.rows(span).tolist() == np.flatnonzero(wanted).tolist()
    assert wanted[GRID.row_to_widen(span, rng.normal(size=3))]


@pytest.mark.parametrize(("v_low", "corner"), [(-0.79, 0.4), (-0.81, -0.9)])
def test_the_corner_that_leads_the_way_is_widened_unless_the_other_is_twice_as_fast(v_low, corner):
    row = GRID.row_to_widen(Span(v_low, 0.4, -1.0, 1.0), np.array([0.1, 0, -0.1]))
    assert velocity(row) == pytest.approx([corner, -1.2])
    assert GRID.row_to_widen(Span(v_low, 0.4, 0, 0, True), np.zeros(3)) == SKID


def test_speeds_count_the_turn_at_the_rim():
    span = Span(0, 0.5, 0, 1, True).including(-1, -3).including(0.7, 2)
    assert span == Span(-1, 0.7, -3, 2, True) and span.speed(0.5) == 2.5
    assert rim_speed(-1.0, -3.0, 0.5) == pytest.approx(1.1 + 1.4 * 1.5)
    assert [usual_slip(2, 0.25, w) for w in (0, 1, 4)] == pytest.approx([0.06, 0.16, 0.34])
