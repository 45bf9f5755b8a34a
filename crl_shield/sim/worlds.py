"""Seeded worlds: rooms, corridors, thin posts, crowds, overhangs, drops, and map_server maps."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from crl_shield.messages import Pose
from crl_shield.navigation.maps import Floor, read_map
from crl_shield.sim.crowd import crowd, has_room
from crl_shield.sim.maps import draw_floor, load_map
from crl_shield.sim.relief import drops, overhangs, ramps
from crl_shield.sim.world import World, box, cylinder, walls
from crl_shield.support.errors import InputError
from crl_shield.support.paths import user_path

Obstacles = list[tuple[float, ...]]
WorldMaker = Callable[[Generator, float], World]
"""Makes a world from a generator and the radius of the robot that has to fit at its start."""

START_ROOM = 0.15


def room(rng: Generator, radius: float) -> World:
    """A room with furniture of many sizes at any angle."""
    size = rng.uniform(6, 12, 2)
    things: Obstacles = []
    for _ in range(int(size.prod() * rng.uniform(0.1, 0.3))):
        x, y = rng.uniform(-size / 2, size / 2)
        if rng.random() < 0.5:
            things.append(cylinder(x, y, rng.uniform(0.03, 0.35)))
        else:
            length, width = rng.uniform(0.05, (1.5, 0.7))
            things.append(box(x, y, length, width, rng.uniform(0, np.pi)))
    return _enclosed(things, size, rng, radius)


def corridor(rng: Generator, radius: float) -> World:
    """A corridor with door frames and things left along its walls."""
    length, width = rng.uniform(12, 20), 2 * radius + rng.uniform(0.45, 1.6)
    things: Obstacles = []
    for x in np.arange(2 - length / 2, length / 2, 2.5):
        depth = rng.uniform(0.05, width - 2 * radius)
        y = rng.choice((-1, 1)) * (width - depth) / 2
        things.append(box(x + rng.uniform(-0.5, 0.5), y, rng.uniform(0.04, 0.8), depth))
    return _enclosed(things, np.array([length, width]), rng, radius)


def posts(rng: Generator, radius: float) -> World:
    """A hall full of posts 2 to 5 cm thick, like chair legs."""
    size = rng.uniform(8, 12, 2)
    places = rng.uniform(-size / 2, size / 2, (int(size.prod() * rng.uniform(0.2, 0.6)), 2))
    return _enclosed(
        [cylinder(x, y, rng.uniform(0.01, 0.025)) for x, y in places], size, rng, radius
    )


def _enclosed(things: Obstacles, size: np.ndarray, rng: Generator, radius: float) -> World:
    places = rng.uniform(-size / 2, size / 2, (2000, 2))
    return World(np.array(walls(*size) + things)).started_at(places, radius + START_ROOM, rng)


GENERATED: dict[str, WorldMaker] = {"room": room, "corridor": corridor, "posts": posts}
"""The flat worlds in which nothing moves."""
NAMED: dict[str, WorldMaker] = {
    **GENERATED,
    "mixed": lambda rng, radius: [*GENERATED.values()][rng.integers(len(GENERATED))](rng, radius),
    "crowd": lambda rng, radius: crowd(rng, radius + START_ROOM),
    "overhangs": overhangs,
    "drops": drops,
    "ramps": lambda rng, _: ramps(np.radians(rng.uniform(5, 10))),
}


def read_start(text: str) -> Pose | None:
    """From `x, y` or `x, y, yaw`."""
    if not text:
        return None
    try:
        x, y, *yaw = map(float, text.strip("[]() ").replace(",", " ").split())
        (heading,) = yaw or [0.0]
        if not np.isfinite(x + y + heading):
            raise ValueError
    except ValueError:
        raise InputError(f"start: expected x, y and yaw, got {text!r}") from None
    return x, y, heading


def world_maker(name: str | Path, start: Pose | None = None) -> WorldMaker:
    """A kind of generated world by name, or a map by its YAML file."""
    if start:
        anywhere = world_maker(name)

        def at_start(rng: Generator, radius: float) -> World:
            world = replace(anywhere(rng, radius), start=start)
            if world.room(*start[:2]) < radius:
                raise InputError(f"start: the robot does not fit at {start[:2]}")
            apart = [w for w in world.walkers if has_room(world, complex(w.x, w.y), radius)]
            return replace(world, walkers=tuple(apart))

        return at_start
    if name in NAMED:
        return NAMED[str(name)]
    path = user_path(name)
    if not path.is_file():
        kinds = ", ".join(NAMED)
        raise InputError(f"world {str(name)!r} is neither a map's YAML file nor one of {kinds}")
    world, places = load_map(path)
    return lambda rng, radius: world.started_at(
        places[rng.integers(len(places), size=2000)], radius + START_ROOM, rng
    )


def floor_of(name: str | Path, world: World, walls_only: bool = False) -> Floor:
    """The map of a world that `world_maker(name)` has made."""
    if name in NAMED:
        return draw_floor(world, walls_only)
    return read_map(user_path(name))


def world_digest(name: str | Path) -> str:
    """The same for the same worlds, and another once a map's file has changed."""
    sample = world_maker(name)(np.random.default_rng(0), 0.0)
    things = b"".join(rows.tobytes() for rows in (sample.obstacles, sample.solids, sample.holes))
    return hashlib.sha256(things + repr((name, sample.start)).encode()).hexdigest()
