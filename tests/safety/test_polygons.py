import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from oracle import BOX, rngs

from crl_shield.robot.polygons import convex_parts
from crl_shield.support.errors import InputError


def area(polygon):
    (x, y), (next_x, next_y) = polygon.T, np.roll(polygon, -1, axis=0).T
    return (x * next_y - y * next_x).sum() / 2


def enclosed(polygon, points):
    """Whether the polygon winds round each point."""
    rays = polygon @ (1, 1j) - (points @ (1, 1j))[:, None]
    return np.abs(np.angle(np.roll(rays, -1, axis=1) / rays).sum(axis=1)) > 1


def covered(parts, points):
    return np.any([oracle.clearance(part, points) <= 0 for part in parts], axis=0)


def star(rng):
    count = rng.integers(4, 15)
    angles = (np.arange(count) + rng.uniform(0, 0.9, count)) * 2 * np.pi / count
    return oracle.unit(angles) * rng.uniform(0.1, 1, (count, 1))


def skyline(rng):
    """Right angles, with repeated corners and corners in the middle of a side."""
    heights = rng.integers(1, 5, 6)
    roofs = [(x + dx, height) for x, height in enumerate(heights) for dx in (0, 1)]
    return np.array([(0, 0), *roofs, (6, 0)]) / 3 - 1


def untangled(rng):
    """Random points, joined in an order that is changed until no sides cross."""
    points = rng.uniform(-1, 1, (rng.integers(3, 13), 2))
    pairs = [(i, j) for j in range(len(points)) for i in range(j - 1)]
    while True:
        for i, j in pairs:
            a, b, c, d = points[[i - 1, i, j - 1, j]]
            if (
                np.hypot(*(a - c)) + np.hypot(*(b - d))
                < np.hypot(*(a - b)) + np.hypot(*(c - d)) - 1e-9
            ):
                points[i:j] = points[i:j][::-1]
                break
        else:
            return points


@pytest.mark.parametrize("shape", [star, skyline, untangled])
@settings(max_examples=15)
@given(rng=rngs)
def test_the_parts_are_convex_and_cover_a_simple_polygon_exactly(shape, rng):
    polygon = oracle.placed(shape(rng), np.array([[0, 0, rng.choice((0, rng.uniform(0, 7)))]]))[0]
    polygon = np.roll(polygon[:: rng.choice((-1, 1))], rng.integers(9), axis=0)
    parts, points = convex_parts(polygon), rng.uniform(-1.5, 1.5, (300, 2))
    assert sum(map(area, parts)) == pytest.approx(abs(area(polygon)), abs=1e-6)
    assert np.array_equal(covered(parts, points), enclosed(polygon, points))
    for part in parts:
        assert min(area(np.roll(part, i, axis=0)[:3]) for i in range(len(part))) > -1e-7


@given(rngs)
def test_a_polygon_that_touches_itself_is_refused_or_loses_none_of_its_area(rng):
    polygon, points = rng.integers(0, 4, (rng.integers(4, 9), 2)) / 3, rng.random((300, 2))
    try:
        parts = convex_parts(polygon)
    except InputError:
        return
    assert covered(parts, points)[enclosed(polygon, points)].all()


def comb(teeth):
    edge = [(x / 10, 0.1 + 0.4 * (1 - x % 2)) for x in range(2 * teeth - 1)]
    return np.array([(0, 0), *edge, (edge[-1][0], 0)])


def test_polygons_at_each_limit_are_taken():
    assert len(convex_parts(np.vstack([BOX, BOX[:1]]))) == 1
    assert len(convex_parts(np.vstack([BOX, BOX[:1] + 1e-8]))) == 1
    assert len(convex_parts(oracle.unit(np.arange(256) * np.pi / 128))) == 1
    assert len(convex_parts(np.array([[5.0, 0], [0, 5], [-3, -4]]))) == 1
    assert len(convex_parts(np.array([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]]))) == 2
    assert len(convex_parts(comb(8))) <= 16


@pytest.mark.parametrize(
    ("corners", "message"),
    [
        (np.zeros(6), "up to 256 corners"),
        (np.zeros((4, 3)), "up to 256 corners"),
        (oracle.unit(np.arange(257) / 41), "up to 256 corners"),
        (BOX * (1, np.nan), "not numbers"),
        (BOX * (1, np.inf), "within 5 m"),
        ([[5.001, 0], [0, 1], [0, 0]], "within 5 m"),
        (BOX[:0], "enclose an area"),
        (BOX[:2], "enclose an area"),
        ([[0, 0], [1, 1], [2, 2]], "enclose an area"),
        ([[0, 0], [2, 2], [2, 0], [0, 1]], "must not cross"),
        (oracle.unit(np.arange(5) * 0.8 * np.pi), "must not cross"),
        ([[0, 0], [1, 1], [3, 3], [3, -1], [1, 1], [0, 2]], "must not touch"),
        ([[0, 0], [1, 0], [1, 1], [2, 1], [0, 1]], "must not touch"),  # a spike of no width
        (np.vstack([BOX, BOX]), "must not touch"),
        (comb(17), "more than 16 convex parts"),
    ],
)
def test_bad_polygons_are_refused_by_name(corners, message):
    with pytest.raises(InputError, match=message):
        convex_parts(np.array(corners, float))
