from pathlib import Path

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from oracle import BOX, rngs

from crl_shield.safety import convex, footprint
from crl_shield.safety.tubes import Tubes


def swept(part, poses):
    """The region that the tube of these poses gives, less the hull of the part at each of them."""
    tubes = Tubes.at_rest(1)
    tubes.cover_poses(0, poses)
    region = footprint.sweep(convex.hull(part)[None], tubes, np.array([True])).regions[0, 0]
    return region - convex.hull(oracle.placed(part, poses).reshape(-1, 2))


def test_the_whole_argument_is_under_500_lines():
    files = Path(footprint.__file__).parent.glob("*.py")
    assert sum(len(file.read_text().splitlines()) for file in files) < 500


def test_the_radius_holds_a_corner_between_two_directions():
    corner = 2 * oracle.unit(np.array([convex.STEP / 2]))
    assert footprint.radius_of(np.array([convex.hull(BOX), convex.hull(corner)])) == pytest.approx(
        2
    )


def test_rim_speeds_are_those_of_the_farthest_part():
    tubes = Tubes.at_rest(1)
    tubes.rates[0, 0] = 1, 3
    parts = np.array([convex.hull(BOX), convex.hull(np.array([[0, -2.0]]))])
    sweeps = footprint.sweep(parts, tubes, np.array([True]))
    assert sweeps.rim_speeds[0, :2] == pytest.approx([7, 0], abs=0.01)
    assert sweeps.regions[:, 0] == pytest.approx(parts, abs=1e-6)


@pytest.mark.parametrize(("right", "left"), [(0.3, 0.5), (3, 0.2), (1, 7)])
def test_a_spin_sweeps_the_arc_of_a_corner_and_no_more_than_its_bulge(right, left):
    poses = np.linspace((0, 0, -right), (0, 0, left), 1000)
    excess, bulge = swept(np.array([[2.0, 0]]), poses), 2 * ((right + left) / 16) ** 2 / 8
    assert -1e-6 < excess.min() <= excess.max() == pytest.approx(bulge, abs=0.001, rel=0.02)


@pytest.mark.parametrize(("v", "w"), [(2, 0), (-1, 1), (2, -1), (0.3, 2)])
def test_a_usual_stop_sweeps_little_more_than_its_hull(v, w):
    excess = swept(BOX, oracle.stop(v, w).poses)
    assert -1e-6 < excess.min() <= excess.max() < (0.02 if w else 0.0002)


@settings(max_examples=10)
@given(rngs)
def test_a_region_holds_the_part_at_any_poses_that_were_covered(rng):
    poses = np.vstack([np.zeros(3), rng.uniform(-1, 1, (4, 3)) * (1, 1, rng.choice((0.2, 1, 7)))])
    assert swept(oracle.random_part(rng, rng.uniform(-1, 1, 2)), poses).min() > -1e-6
