"""A barrier compiled for the search: each envelope as a radius per bearing, in millimetres."""

from typing import NamedTuple

import numpy as np

from crl_shield.barrier import convex
from crl_shield.barrier.envelope import EVIDENCE, SKID, EnvelopeBarrier
from crl_shield.robot.profile import Safety
from crl_shield.shield.search import BINS, FORBIDDEN, bin_bearings


class Tables(NamedTuple):
    barrier: EnvelopeBarrier
    envelopes: np.ndarray
    """Per row, the envelope's support, without the margin."""
    stop: np.ndarray
    """(rows, BINS): the envelope and its margin. Keeping these clear keeps the robot safe."""
    ahead: np.ndarray
    """The same after driving on for a moment. A new command must clear this as well, so that a
    slightly slower one can follow it and the robot does not lurch."""
    travel: np.ndarray
    """Per row, how far the envelope reaches beyond the zone, m."""
    zone: np.ndarray
    """The damage zone's support, overhang included."""
    body: float
    """Its radius, m."""
    reach: float
    """The largest radius in use, m."""


def compile_tables(barrier: EnvelopeBarrier, safety: Safety) -> Tables:
    envelopes = barrier.envelopes()
    stop = envelopes + safety.margin
    ahead, lead = stop.copy(), barrier.dead_time + safety.period
    v, w = barrier.velocities()
    np.maximum(ahead[:SKID], convex.driven(stop[:SKID], v * lead, w * lead), out=ahead[:SKID])

    edges = convex.radii(np.vstack([stop, ahead]), bin_bearings())
    metres = np.maximum(edges[:, :-1], edges[:, 1:]).reshape(2, -1, BINS)
    radii = np.minimum(np.ceil(metres * 1000), FORBIDDEN).astype(np.uint16)

    zone = barrier.zone + barrier.overhang
    travel = (envelopes - zone).max(axis=1)
    untried = barrier.stops < EVIDENCE
    untried[(len(untried) - 1) // 2] = False  # standing still needs no evidence
    radii[:, untried], travel[untried] = FORBIDDEN, np.inf
    return Tables(
        barrier,
        envelopes,
        radii[0],
        radii[1],
        travel,
        zone.astype(np.float32),
        float(zone.max()),
        float(metres.max()),
    )
