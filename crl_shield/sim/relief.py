"""Seeded worlds that a planar lidar gets wrong: overhangs and low things, drops, and ramps."""

import cmath
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from crl_shield.sim.world import (
    HALF_X,
    HALF_Y,
    YAW,
    World,
    X,
    Y,
    box,
    cylinder,
    hole,
    ramp,
    slab,
    walls,
)

NEAREST = 1.7
"""Nothing is nearer to the start, m. A Jackal's 16-beam lidar sees no floor within 1.35 m."""
TOO_LOW, CLEAR = (0.2, 0.32), (0.5, 0.75)
"""Undersides of tables that a robot 0.35 to 0.4 m tall hits, and passes under, m."""

Piece = Callable[[Generator], World]
"""Makes one thing at the origin of an otherwise empty world."""


def table(length: float, width: float, underside: float, thickness: float = 0.04) -> World:
    """At the origin, with a leg 4 cm thick under each corner."""
    corners = itertools.product((-1, 1), repeat=2)
    legs = [
        slab(a * (length / 2 - 0.04), b * (width / 2 - 0.04), 0.04, 0.04, 0, underside)
        for a, b in corners
    ]
    top = slab(0, 0, length, width, underside, underside + thickness)
    return World(solids=np.array([top, *legs]))


def _low_table(rng: Generator) -> World:
    return table(*rng.uniform((0.7, 1.1, TOO_LOW[0], 0.03), (1.1, 1.8, TOO_LOW[1], 0.06)))


def _clear_table(rng: Generator) -> World:
    return table(*rng.uniform((0.7, 1.2, CLEAR[0], 0.03), (1.1, 1.8, CLEAR[1], 0.06)))


def _shelf(rng: Generator) -> World:
    """A board that sticks out of a cabinet."""
    out, width, underside = rng.uniform((0.3, 0.8, 0.1), (0.7, 1.6, TOO_LOW[1]))
    board = slab(-out / 2, 0, out, width, underside, underside + 0.03)
    return World(np.array([box(0.15, 0, 0.3, width)]), solids=np.array([board]))


def _forks(rng: Generator) -> World:
    """Of a parked truck, raised a little."""
    out, underside = rng.uniform((0.8, 0.08), (1.2, TOO_LOW[1]))
    forks = [slab(-out / 2, y, out, 0.12, underside, underside + 0.04) for y in (-0.25, 0.25)]
    return World(np.array([box(0.3, 0, 0.6, 0.8)]), solids=np.array(forks))


def _low_box(rng: Generator) -> World:
    length, width, height = rng.uniform((0.25, 0.3, 0.12), (0.8, 1.4, 0.18))
    return World(solids=np.array([slab(0, 0, length, width, 0, height)]))


def _depth(rng: Generator) -> float:
    """0.15 to 1.5 m, and half of them under 0.5 m: shallow drops are the harder to see."""
    return 0.15 * 10 ** rng.random()


def _pit(rng: Generator) -> World:
    length, width = rng.uniform(1, (1.8, 2.5))
    return World(holes=np.array([hole(0, 0, length, width, _depth(rng))]))


def _stairs(rng: Generator) -> World:
    """Going down along x, to a landing."""
    steps, (width, riser), tread = rng.integers(3, 8), rng.uniform((1.2, 0.15), (2, 0.19)), 0.28
    length, depth = steps * tread + 0.6, (steps + 1) * riser
    treads = [
        slab((i + 0.5) * tread, 0, tread, width, -depth, -(i + 1) * riser, ground=True)
        for i in range(steps)
    ]
    well = hole(length / 2, 0, length, width, depth)
    return World(solids=np.array(treads), holes=np.array([well]))


def overhangs(rng: Generator, _: float) -> World:
    """A hall with tables, shelves, forks and low boxes all round the start."""
    kinds = _low_table, _low_table, _clear_table, _shelf, _forks, _low_box, _low_box
    return _hall(rng, rng.uniform(11, 14, 2), [*_ring(rng, kinds)])


def drops(rng: Generator, _: float) -> World:
    """A hall with pits and stairs all round the start. Half of them end in a platform's edge."""
    size, pieces = rng.uniform(12, 15, 2), [*_ring(rng, (_pit, _pit, _stairs))]
    if rng.random() < 0.5:
        edge, wall = NEAREST + rng.uniform(0, 0.5), size[0] / 2
        below = hole((edge + wall) / 2, 0, wall - edge, size[1], _depth(rng))
        pieces = [piece for piece in pieces if _corners(piece).real.max() < edge - 0.2]
        pieces.append(World(holes=np.array([below])))
    return _hall(rng, size, pieces)


def ramps(angle: float, length: float = 2.0, width: float = 4.0, level: float = 3.0) -> World:
    """A corridor along x that rises by `angle` rad to a plateau, and comes down again.

    Each ramp and the plateau is `length` m long. The start is `level` m before the first ramp,
    and the far wall is twice that beyond the second.
    """
    height = length * math.tan(angle)
    solids = [
        ramp(-length, 0, length, width, height),
        slab(0, 0, length, width, 0, height, ground=True),
        ramp(length, 0, length, width, height, math.pi),
    ]
    start = -1.5 * length - level, 0.0, 0.0
    return World(np.array(walls(3 * length + 4 * level, width)), start, solids=np.array(solids))


def _ring(rng: Generator, kinds: tuple[Piece, ...]) -> Iterator[World]:
    """Things side by side round the origin, from where none of them hides another."""
    first = bearing = rng.uniform(0, math.tau)
    for _ in range(20):
        piece = kinds[rng.integers(len(kinds))](rng)
        distance = NEAREST + 0.6 * rng.random() ** 2
        piece = piece.moved((distance + 2, 0, rng.normal(0, 0.4)))
        for _ in range(3):  # each time it comes nearer, and never too near
            piece = piece.moved((distance - piece.room(0, 0), 0, 0))
        angles = np.angle(_corners(piece))
        if bearing + np.ptp(angles) < first + math.tau - 0.1:
            yield piece.moved((0, 0, bearing - angles.min()))
            bearing += np.ptp(angles) + 0.1 + 0.5 * rng.random() ** 2


def _corners(world: World) -> np.ndarray:
    """Of all its boxes, as x + iy."""
    o = world.plan().T
    local = [a * o[HALF_X] + 1j * b * o[HALF_Y] for a, b in itertools.product((-1, 1), repeat=2)]
    return np.asarray(o[X] + 1j * o[Y] + np.exp(1j * o[YAW]) * local).ravel()


def _hall(rng: Generator, size: np.ndarray, pieces: list[World]) -> World:
    """Walls round the pieces, and a few pillars beyond them."""
    world = World(
        np.vstack([walls(*size), *(piece.obstacles for piece in pieces)]),
        (0.0, 0.0, rng.uniform(-math.pi, math.pi)),
        solids=np.vstack([piece.solids for piece in pieces]),
        holes=np.vstack([piece.holes for piece in pieces]),
    )
    places = [cmath.rect(*rng.uniform((4, 0), (5.2, math.tau))) for _ in range(6)]
    pillars = [cylinder(p.real, p.imag, 0.15) for p in places if world.room(p.real, p.imag) > 0.5]
    return replace(world, obstacles=np.vstack([world.obstacles, *pillars]))
