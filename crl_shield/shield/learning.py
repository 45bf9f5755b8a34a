"""Online learning: what an overlong stop and what damage teach. Both only tighten."""

from typing import NamedTuple

import numpy as np

from crl_shield.bases.differential import SKID
from crl_shield.messages import Command
from crl_shield.robot.profile import Safety
from crl_shield.safety import convex
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.stops import Stop
from crl_shield.shield.tables import Tables

MAX_LAG = 2.0
"""Seconds."""
MAX_OVERHANG = 0.3
"""What the lidar shows farther than this from the footprint does not explain damage, m."""
MAX_SUSPECTS = 360
"""Denser points are thinned to so many: the stop waits while they are compared in pairs."""


class Contact(NamedTuple):
    """Where the lidar says that damage came from, in the base frame."""

    bearing: float
    """Of the footprint's outward normal."""
    distance: float
    """From the footprint without any overhang."""


def explain(hits: np.ndarray, command: Command, tables: Tables, margin: float) -> Contact | None:
    """The nearest of (n, 2) hits that the command was closing in on, if it is near enough."""
    hits = hits[np.hypot(*hits.T) <= tables.radius + MAX_OVERHANG]
    hits = hits[:: len(hits) // MAX_SUSPECTS + 1]
    local, gaps = hits @ (1, 1j), hits @ convex.NORMALS.T - tables.solid.max(axis=0)
    normal, distance = (convex.NORMALS @ (1, 1j))[gaps.argmax(axis=1)], gaps.max(axis=1)
    linear, angular = command
    closing = ((linear + 1j * angular * local) * normal.conj()).real
    speed = abs(linear) + tables.radius * abs(angular)
    # A wall that the robot runs along has points ahead that it closes in on, but its nearest
    # points are not among them, and it is not what the robot has hit.
    passing = closing <= 0.25 * speed
    suspects = ~passing & (distance <= MAX_OVERHANG)
    for point in np.flatnonzero(suspects):
        same_surface = np.abs(local - local[point]) < 2 * distance[point]
        suspects[point] = not (passing & same_surface & (distance < distance[point])).any()
    if not suspects.any():
        return None
    nearest = suspects & (distance <= distance[suspects].min() + margin / 2)
    return Contact(float(np.angle(normal[nearest].sum())), float(distance[nearest].max()))


def learn_contact(tables: Tables, contact: Contact, safety: Safety) -> TubeBarrier:
    """Push the footprint out to the surface that was hit, and a little beyond."""
    barrier = tables.barrier.copy()
    facing = np.maximum(convex.NORMALS @ (np.cos(contact.bearing), np.sin(contact.bearing)), 0)
    depth = max(contact.distance, barrier.overhang[facing.argmax()]) + safety.margin / 4
    np.maximum(barrier.overhang, depth * facing, out=barrier.overhang)
    return barrier


def learn_stop(tables: Tables, stop: Stop, safety: Safety) -> TubeBarrier | None:
    """The enlarged barrier, if a stop used more than half of the margin."""
    barrier, radius = tables.barrier, tables.barrier.radius
    rows, delay = tables.grid.rows(stop.span), safety.hold + barrier.dead_time
    overrun = stop.overrun(tables.sweeps, rows).max()
    if overrun <= safety.margin / 2 or not stop.plausible(radius, delay):
        return None
    barrier = barrier.copy()
    barrier.cover(stop)
    late = _overshoot(tables, stop, rows, radius)
    if late > safety.margin / 2:
        # This speaks for all velocities. Its cause is a delay, which costs the same time at any
        # speed, or a slick floor, which costs more the faster the robot goes. The brakes may have
        # come on early this time, so the lag starts at `delay`; the factor 2 allows for the rest.
        speed = max(stop.span.speed(radius), barrier.speeds[-1] / 4)
        v, w = tables.grid.velocities()
        faster = np.append(np.clip((np.abs(v) + radius * np.abs(w)) / speed, 1, 2), 2)
        lag = max(barrier.lag[rows[rows != SKID]].min(), delay) + 2 * late / speed * faster
        np.maximum(barrier.lag, np.minimum(lag, MAX_LAG), out=barrier.lag)
    return barrier


def _overshoot(tables: Tables, stop: Stop, rows: np.ndarray, radius: float) -> float:
    """How much too far the robot drove or, in a spin, turned. Slip to the side is not counted."""
    if stop.span.speed(0) >= stop.span.speed(radius) / 2:
        way = convex.FRONT if stop.path[-1, 0] > 0 else convex.BACK
        return float(stop.overrun(tables.sweeps, rows)[way])
    return float(radius * (np.abs(stop.path[:, 2]).max() - tables.tubes.turn[rows].max()))
