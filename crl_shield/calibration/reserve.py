"""A stop that overruns the tubes shows what sampling has missed, and like tubes get a reserve."""

import numpy as np

from crl_shield.bases.grid import SKID, Grid, Span, usual_slip
from crl_shield.safety.footprint import sweep
from crl_shield.safety.tubes import Tubes
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.stops import Stop

JITTER = 0.01
"""A stop that overruns by less than this is no surprise, but odometry's noise, m."""
NEARLY = 0.75
"""A surprise speaks for all velocities from this share of its own upwards, either way."""


def surprise(barrier: TubeBarrier, body: np.ndarray, stop: Stop) -> float:
    """By how much the robot's body overran the tubes so far, beyond JITTER, m."""
    rows = barrier.grid.rows(stop.span)
    if not barrier.observed.overruns(rows, stop.path, barrier.radius).any():
        return 0.0
    tubes = Tubes._make(bounds[rows] for bounds in barrier.observed)
    sweeps = sweep(body[None], tubes, np.ones(len(rows), bool))
    return float(stop.overrun(sweeps, np.arange(len(rows))).max()) - JITTER


def alike(grid: Grid, radius: float, span: Span) -> np.ndarray:
    """Per row, whether the next stop may overrun it by as much as one from `span` just did.

    A spin-out is chaotic: however many have been seen, the next may go a little farther. A
    cell's speed counts the slip that it allows, for a robot that spins on the spot may still drift.
    """
    if span.sliding:
        return np.arange(grid.size) == grid.size + SKID
    (v, w), speed, turn = grid.paces(), span.speed(0.0), max(span.w_high, -span.w_low)
    slip = [usual_slip(grid.speeds[-1], radius, rate) for rate in w]
    return np.append((np.hypot(v, slip) >= NEARLY * speed) & (w >= NEARLY * turn), False)
