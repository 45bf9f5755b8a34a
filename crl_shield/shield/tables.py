"""A barrier and a footprint, worked out once into what each decision needs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from crl_shield.bases.differential import SKID, Grid
from crl_shield.robot.profile import Profile
from crl_shield.robot.urdf import extents, read_urdf
from crl_shield.safety import convex
from crl_shield.safety.footprint import Sweeps, radius_of, sweep
from crl_shield.safety.tubes import Tubes
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.support.errors import InputError
from crl_shield.support.resources import share

NO_LOAD = np.empty((0, convex.DIRECTIONS))


class Tables(NamedTuple):
    barrier: TubeBarrier
    grid: Grid
    tubes: Tubes
    """With the lag."""
    load: np.ndarray
    """(parts, DIRECTIONS): what the footprint topic has added to the robot's body."""
    solid: np.ndarray
    """The body and the load, without any overhang: a return from inside them is the robot's own."""
    sweeps: Sweeps
    """Its first part is the body, with the overhang."""
    ahead: np.ndarray
    """Like `sweeps.regions`, after driving on for a moment. Only the selector uses it."""
    radius: float
    """Of the whole footprint, m."""
    reach: float
    """How far from the base frame a hazard can matter, m."""


def find_barrier(profile: Profile, given: str | Path | None) -> Path:
    """The given file, else the one beside the profile, else the shipped one."""
    if given:
        return Path(given).expanduser()
    for path in profile.own_barrier, share() / "config/barriers" / profile.own_barrier.name:
        if path.is_file():
            return path
    raise InputError(f"{profile.own_barrier} does not exist: run `crl-shield learn`")


def load_barrier(profile: Profile, source: str | Path | TubeBarrier | None) -> TubeBarrier:
    """The given barrier, or the one that `find_barrier` finds, if it fits the robot."""
    if not isinstance(source, TubeBarrier):
        source = TubeBarrier.load(find_barrier(profile, source))
    source.check_robot(profile.identity())
    return source


def outline_of(profile: Profile) -> np.ndarray:
    """The support of the URDF's collision shapes, seen from above. Meshes are left to probing."""
    return extents(read_urdf(Path(profile.urdf)), convex.NORMALS)


def compile_tables(
    barrier: TubeBarrier, profile: Profile, outline: np.ndarray, load: np.ndarray = NO_LOAD
) -> Tables:
    body, grid = np.maximum(outline, barrier.probed), barrier.grid
    parts = np.vstack([body + barrier.overhang, load])
    tried, lead = barrier.tried(), barrier.dead_time + 2 * profile.shield.period
    sweeps = sweep(parts, tubes := barrier.tubes(), tried)
    ahead, cells = sweeps.regions.copy(), np.flatnonzero(tried[:SKID])
    distance, turn = (lead * values[cells] for values in grid.velocities())
    for regions in ahead:
        regions[cells] = np.maximum(regions[cells], convex.driven(regions[cells], distance, turn))
    for table in (*sweeps, ahead):
        table.flags.writeable = False
    reach = radius_of(ahead[:, tried]) + profile.shield.margin
    solid = np.vstack([body, load]).astype(np.float32)
    return Tables(barrier, grid, tubes, load, solid, sweeps, ahead, radius_of(parts), reach)
