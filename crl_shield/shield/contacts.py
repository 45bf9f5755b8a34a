"""Damage beside a surface: a load that overhangs the robot, or a foot that happened to be there."""

import math
from typing import NamedTuple

import numpy as np

from crl_shield.messages import Command
from crl_shield.safety import convex
from crl_shield.shield.tables import Tables

MAX_OVERHANG = 0.3
"""What the lidar shows farther than this from the footprint does not explain damage, m."""
MAX_POINTS = 360
"""Denser points are thinned to so many: the stop waits while they are compared in pairs."""
SPOTS = 7
WIDE = 0.15
"""A surface of this width is no leg or chair, m."""
ALIKE, ALIKE_PER_RAD = 0.04, 0.2
"""One load explains two contacts if their distances differ by less than the first, and the second
for each radian between their bearings, m."""
NEARER, BESIDE = 0.05, 0.04
"""A return clears a spot if it is this much nearer, and at most this far to its side, m."""


class Contact(NamedTuple):
    """Where the lidar says that damage came from, in the base frame."""

    bearing: float
    """Of the footprint's outward normal."""
    distance: float
    """From the footprint without any overhang."""
    spots: tuple[tuple[float, float], ...]
    """Across the surface: where a load may have touched it."""
    wide: bool
    time: float = 0.0
    driven: float = 0.0
    """Since then, m."""

    @property
    def normal(self) -> np.ndarray:
        return np.array([math.cos(self.bearing), math.sin(self.bearing)])

    def like(self, other: "Contact") -> bool:
        angle = abs(math.remainder(self.bearing - other.bearing, math.tau))
        near = abs(self.distance - other.distance) <= ALIKE + ALIKE_PER_RAD * angle
        return near and angle < math.pi / 2

    def cleared_by(self, hits: np.ndarray) -> "Contact":
        """Without the spots that one of (n, 2) harmless returns has come nearer than."""
        offsets = (np.array(self.spots) @ (1, 1j))[:, None] - hits @ (1, 1j)
        offsets *= np.exp(-1j * self.bearing)
        nearer = (offsets.real > NEARER) & (offsets.real < self.distance)
        cleared = (nearer & (np.abs(offsets.imag) < BESIDE)).any(axis=1)
        left = (spot for spot, gone in zip(self.spots, cleared, strict=True) if not gone)
        return self._replace(spots=tuple(left))


def within_reach(hits: np.ndarray, tables: Tables) -> np.ndarray:
    """Those of (n, 2) hits that an overhang could touch, and not too many."""
    hits = hits[np.hypot(*hits.T) <= tables.radius + MAX_OVERHANG]
    return hits[:: len(hits) // MAX_POINTS + 1]


def explain(hits: np.ndarray, command: Command, tables: Tables, margin: float) -> Contact | None:
    """The nearest of (n, 2) hits that the command was closing in on, if it is near enough."""
    hits = within_reach(hits, tables)
    local, gaps = hits @ (1, 1j), hits @ convex.NORMALS.T - tables.solid.max(axis=0)
    normal, distance = (convex.NORMALS @ (1, 1j))[gaps.argmax(axis=1)], gaps.max(axis=1)
    linear, angular = complex(command[0], *command[2:]), command[1]
    closing = ((linear + 1j * angular * local) * normal.conj()).real
    speed = abs(linear) + tables.radius * abs(angular)
    # A wall that the robot runs along has points ahead that it closes in on, but its nearest
    # points are not among them, and it is not what the robot has hit.
    passing = closing <= 0.25 * speed
    passing &= (linear * normal.conj()).real <= 0.5 * abs(linear)  # a long load swings ahead
    suspects = ~passing & (distance <= MAX_OVERHANG)
    for point in np.flatnonzero(suspects):
        same_surface = np.abs(local - local[point]) < 2 * distance[point]
        suspects[point] = not (passing & same_surface & (distance < distance[point])).any()
    if not suspects.any():
        return None
    nearest = suspects & (distance <= distance[suspects].min() + margin / 2)
    bearing = float(np.angle(normal[nearest].sum()))
    depth, across = (local * np.exp(-1j * bearing)).view(float).reshape(-1, 2).T
    level = np.abs(depth - np.median(depth[nearest])) <= 1.5 * margin
    surface = np.flatnonzero(nearest | (level & (distance <= MAX_OVERHANG)))
    places = np.linspace(across[surface].min(), across[surface].max(), SPOTS)
    chosen = np.unique(surface[np.abs(across[surface] - places[:, None]).argmin(axis=1)])
    spots = tuple((x, y) for x, y in hits[chosen].tolist())
    wide = bool(np.ptp(places) >= WIDE and len(spots) == SPOTS)
    return Contact(bearing, float(distance[nearest].max()), spots, wide)


def overhang_for(contacts: list[Contact], known: np.ndarray, margin: float) -> np.ndarray:
    """The overhang that reaches out to each surface that was hit, and a margin beyond."""
    overhang = known
    for contact in contacts:
        facing = np.maximum(convex.NORMALS @ contact.normal, 0)
        overhang = np.maximum(overhang, (contact.distance + margin) * facing)
    return overhang
