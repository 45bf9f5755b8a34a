"""Online learning: what an overlong stop and what damage teach. Both only tighten."""

from typing import NamedTuple

import numpy as np

from crl_shield.barrier import convex
from crl_shield.barrier.envelope import SKID, EnvelopeBarrier
from crl_shield.messages import Pose
from crl_shield.robot.profile import Safety
from crl_shield.shield.stops import Stop
from crl_shield.shield.tables import Tables

MAX_LAG = 2.0
"""Seconds."""
MAX_OVERHANG = 0.3
"""What the lidar shows farther than this from the zone does not explain damage, m."""
MAX_SUSPECTS = 360
"""Denser points are thinned to so many: the stop waits while they are compared in pairs."""


class Contact(NamedTuple):
    """Where the lidar says that damage came from, in the base frame."""

    bearing: float
    """Of the zone's outward normal."""
    distance: float
    """From the zone as it was probed."""


def explain(
    hits: np.ndarray, pose: Pose, command: tuple[float, float], tables: Tables, margin: float
) -> Contact | None:
    """The nearest surface that the command was closing in on, if it is near enough."""
    local = ((hits - pose[:2]) @ (1, 1j)) * np.exp(-1j * pose[2])
    local = local[np.abs(local) <= tables.barrier.radius + MAX_OVERHANG]
    local = local[:: len(local) // MAX_SUSPECTS + 1]
    gaps = np.stack([local.real, local.imag], axis=1) @ convex.NORMALS.T - tables.barrier.zone
    normal, distance = (convex.NORMALS @ (1, 1j))[gaps.argmax(axis=1)], gaps.max(axis=1)
    linear, angular = command
    closing = ((linear + 1j * angular * local) * normal.conj()).real
    speed = abs(linear) + tables.barrier.radius * abs(angular)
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


def learn_contact(tables: Tables, contact: Contact, safety: Safety) -> EnvelopeBarrier:
    """Push the damage zone out to the surface that was hit, and a little beyond."""
    barrier = tables.barrier.copy()
    facing = np.maximum(convex.NORMALS @ (np.cos(contact.bearing), np.sin(contact.bearing)), 0)
    depth = max(contact.distance, barrier.overhang[facing.argmax()]) + safety.margin / 4
    np.maximum(barrier.overhang, depth * facing, out=barrier.overhang)
    return barrier


def learn_stop(tables: Tables, stop: Stop, safety: Safety) -> EnvelopeBarrier | None:
    """The enlarged barrier, if a stop used more than half of the margin."""
    barrier = tables.barrier
    rows = barrier.rows(stop.span)
    overrun = convex.beyond(barrier.swept(stop.path), tables.envelopes[rows]).max()
    delay = safety.hold + barrier.dead_time
    if overrun <= safety.margin / 2 or not stop.plausible(barrier.radius, delay):
        return None
    barrier = barrier.copy()
    barrier.cover_stop(stop.span, stop.path)
    late = _overshoot(tables, stop, rows)
    if late > safety.margin / 2:
        # This speaks for all velocities. Its cause is a delay, which costs the same time at any
        # speed, or a slick floor, which costs more the faster the robot goes. The brakes may have
        # come on early this time, so the lag starts at `delay`; the factor 2 allows for the rest.
        speed = max(stop.span.speed(barrier.radius), barrier.speeds[-1] / 4)
        v, w = barrier.velocities()
        faster = np.append(np.clip((np.abs(v) + barrier.radius * np.abs(w)) / speed, 1, 2), 2)
        lag = max(barrier.lag[rows[rows != SKID]].min(), delay) + 2 * late / speed * faster
        np.maximum(barrier.lag, np.minimum(lag, MAX_LAG), out=barrier.lag)
    return barrier


def _overshoot(tables: Tables, stop: Stop, rows: np.ndarray) -> float:
    """How much too far the robot drove or, in a spin, turned. Slip to the side is not counted."""
    barrier, span = tables.barrier, stop.span
    if span.speed(0) >= span.speed(barrier.radius) / 2:
        way = 0 if stop.path[-1, 0] > 0 else convex.DIRECTIONS // 2
        return float(convex.hull(barrier.swept(stop.path))[way] - tables.envelopes[rows, way].max())
    allowed = (barrier.turns + barrier.lag * max(span.w_high, -span.w_low))[rows].max()
    return float(barrier.radius * (np.abs(np.unwrap(stop.path[:, 2])).max() - allowed))
