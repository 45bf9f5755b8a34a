import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from oracle import BOX, rngs

from crl_shield.safety import convex


def test_the_named_directions_lie_along_the_axes():
    sides = [convex.FRONT, convex.LEFT, convex.BACK, convex.RIGHT]
    assert convex.hull(BOX * (1, 2))[sides] == pytest.approx([0.3, 0.4, 0.2, 0.2])
    assert convex.NORMALS[16] == pytest.approx([0.5**0.5] * 2)


def test_the_corners_of_a_box_are_its_own_and_go_anticlockwise():
    assert convex.corners(convex.hull(BOX)) == pytest.approx(np.repeat(BOX, 32, axis=0))


def test_a_turn_by_whole_steps_is_exact():
    quarter = convex.turned(convex.hull(BOX)[None], np.array([np.pi / 2]))[0]
    assert quarter == pytest.approx(convex.hull(BOX[:, ::-1] * (-1, 1)))


@settings(max_examples=10)
@given(rngs)
def test_a_driven_region_holds_the_moved_points_and_little_more(rng):
    parts = [oracle.random_part(rng, rng.uniform(-1, 1, 2)) for _ in range(2)]
    distance, turn = rng.uniform(-2, 2, 3), np.append(rng.uniform(-7, 7, 2), 1e-7)
    poses = np.column_stack(
        [distance * np.sin(turn) / turn, distance * (1 - np.cos(turn)) / turn, turn]
    )
    exact = np.array([[*map(convex.hull, oracle.placed(part, poses))] for part in parts])
    supports = np.tile([*map(convex.hull, parts)], (3, 1, 1))
    excess = convex.driven(supports, distance, turn) - exact.swapaxes(0, 1)
    assert -1e-7 <= excess.min() <= excess.max() < 0.011
    assert convex.driven(supports[:, 0], distance, turn) == pytest.approx(exact[0] + excess[:, 0])
