"""A barrier and a footprint, worked out once into what each decision needs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.bases.base import Base
from crl_shield.bases.grid import SKID, Grid
from crl_shield.bases.kinds import base_of
from crl_shield.robot.profile import Profile
from crl_shield.robot.urdf import missing_meshes, model_at
from crl_shield.safety import convex
from crl_shield.safety.check import with_pad
from crl_shield.safety.footprint import Sweeps, radius_of, sweep
from crl_shield.safety.hazards import CREEP
from crl_shield.safety.tubes import TICK, Tubes
from crl_shield.sensing.source import Extent
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.barrier_file import find_barrier
from crl_shield.shield.tiers import tiers_of
from crl_shield.support.errors import InputError

LEAST_REACH = 1.0
"""Hazards are looked for at least this far from the base frame, m."""
NO_LOAD = np.empty((0, convex.DIRECTIONS))


class Tables(NamedTuple):
    barrier: TubeBarrier
    base: Base
    grid: Grid
    tubes: Tubes
    """With the lag."""
    load: np.ndarray
    """(parts, DIRECTIONS): what the footprint topic has added to the robot's body."""
    solid: np.ndarray
    """The body and the load, without any overhang: a return from inside them is the robot's own."""
    sweeps: Sweeps
    """Its parts are the body and its upper tiers, each with the overhang, and then the load."""
    padded: np.ndarray
    """For the selector: `sweeps.regions` with their pads, at STOP; and at AHEAD, the same after
    driving on for a moment, which leaves room for a slightly slower command next."""
    radius: float
    """Of the whole footprint, m."""
    extent: Extent


def load_barrier(profile: Profile, source: str | Path | TubeBarrier | None) -> TubeBarrier:
    """The given barrier, or the one that `find_barrier` finds, if it fits the robot."""
    if not isinstance(source, TubeBarrier):
        source = TubeBarrier.load(find_barrier(profile, source))
    # A barrier keeps the outline of collision meshes, so that the robot can do without their files.
    if not source.probed.any() and (missing := missing_meshes(model_at(profile.urdf))):
        raise InputError(missing)
    source.check_robot(profile.identity())
    return source


def outline_of(profile: Profile) -> np.ndarray:
    """The support of the footprint and the URDF's collision shapes, seen from above."""
    return profile.outline(convex.NORMALS)


def compile_tables(
    barrier: TubeBarrier, profile: Profile, outline: np.ndarray, load: np.ndarray = NO_LOAD
) -> Tables:
    body, grid = np.maximum(outline, barrier.probed), barrier.grid
    tops, upper = tiers_of(profile, model_at(profile.urdf))
    parts = np.vstack([body + barrier.overhang, upper + barrier.overhang, load])
    tried, lead = barrier.tried(), barrier.dead_time + 2 * profile.shield.period
    sweeps = sweep(parts, tubes := barrier.tubes(), tried)
    ahead, cells = sweeps.regions.copy(), np.flatnonzero(tried[:SKID])
    distance, turn = (lead * values[cells] for values in grid.velocities())
    strafed = grid.strafed(lead)[cells]
    for regions in ahead:
        regions[cells] = np.maximum(regions[cells], convex.driven(regions[cells], distance, turn))
        regions[cells] += strafed
    padded = np.stack([sweeps.regions, ahead])
    _add_pads(padded, sweeps.parts, profile.shield.margin)
    for table in (*sweeps, padded):
        table.flags.writeable = False
    reach = max(radius_of(padded[:, :, tried]), LEAST_REACH)
    solid = np.vstack([body, load]).astype(np.float32)
    lasts = TICK * float((sweeps.rim_speeds[tried] > CREEP).sum(axis=1).max())
    extent = Extent(solid, sweeps.parts, reach, lasts, tops)
    base, radius = base_of(profile), radius_of(parts)
    return Tables(barrier, base, grid, tubes, load, solid, sweeps, padded, radius, extent)


@njit(cache=True, nogil=True)
def _add_pads(tables: np.ndarray, parts: np.ndarray, margin: float) -> None:
    for which, part, row in np.ndindex(tables.shape[:3]):
        region = tables[which, part, row]
        if region[0] < np.inf:
            for k, value in enumerate(with_pad(region, parts[part], margin)):
                region[k] = value
