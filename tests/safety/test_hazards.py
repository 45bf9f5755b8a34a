import math

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from oracle import rngs

from crl_shield.safety import hazards
from crl_shield.safety.hazards import AGE, KIND, PADDED, RADIUS, SPREAD, TOLERATES, VX, VY, Kind


def test_still_hazards_are_padded_and_tolerate_nothing_unless_told():
    (row,) = hazards.still(np.array([[1.0, 2.0]]), 0.25, Kind.MARKED)
    assert row.tolist() == [1, 2, 0.25, 0, Kind.MARKED, 1, 0, 0, 0, 0, 0, 0, 0]
    assert hazards.still(np.ones((1, 2)), 0, Kind.VANISHED, hazards.CREEP)[0, TOLERATES] == 0.1
    assert [*Kind] == [*range(len(Kind.__members__))]


@pytest.mark.parametrize(("distance", "kept"), [(4.999, 1), (5, 0), (5.001, 0)])
def test_a_still_hazard_is_kept_if_its_edge_is_within_the_horizon(distance, kept):
    point = np.array([[1 + 3 * distance / 5, -2 + 4 * distance / 5]])
    assert (
        len(hazards.around(hazards.still(point, 0.5, Kind.OBSTACLE), 1.0, -2.0, 1.0, 0.0, 4.5))
        == kept
    )


@pytest.mark.parametrize("column", [VX, VY, SPREAD])
def test_a_mover_is_kept_however_far_away(column):
    far = hazards.still(np.array([[50.0, 0], [60, 0], [70, 0]]), 0, Kind.OBSTACLE)
    far[1, column] = 0.01
    assert hazards.around(far, 0.0, 0.0, 0.0, 0.0, 1.0)[:, 0].tolist() == [60]
    assert hazards.around(far[:0], 0.0, 0.0, 0.0, 0.0, 1.0).shape == (0, hazards.COLUMNS)


@settings(max_examples=10)
@given(rngs)
def test_hazards_keep_their_place_and_age_far_from_the_origin_of_space_and_time(rng):
    seen, now = rng.uniform(-2, 2, (5, hazards.COLUMNS)), 1.8e9
    pose = rng.uniform(-1, 1, (1, 3)) * (1e5, 1e5, math.pi)
    fixed = seen.copy()
    fixed[:, :2] = oracle.placed(seen[:, :2], pose)[0]
    fixed[:, [VX, VY]] = oracle.placed(seen[:, [VX, VY]], pose * (0, 0, 1))[0]
    fixed[:, AGE] = now - seen[:, AGE]
    near = hazards.around(fixed, *pose[0], now, 10.0)
    assert near == pytest.approx(seen, abs=1e-5)
    same = [RADIUS, TOLERATES, KIND, PADDED, SPREAD]
    assert np.array_equal(near[:, same], seen[:, same].astype(np.float32))
