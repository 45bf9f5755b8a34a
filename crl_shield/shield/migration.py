"""Barriers of format version 1, which held the regions that one footprint had swept.

A region does not say which poses swept it, or when. So its tube holds every pose that would have
fitted into it, and lasts as long as an even stop over that distance would.
"""

import numpy as np

from crl_shield.bases.grid import Grid, usual_slip
from crl_shield.safety import convex
from crl_shield.safety.tubes import LEVERS, TICK, TICKS, Tubes, rounded_up
from crl_shield.sensing.motion import OVERSPEED

LARGEST = 100.0
"""No length, angle, time or speed in a barrier is larger, in SI units."""
SPINNING, FAST = 0.15, 0.04
"""The reserve for a hard turn, and for any turn at speed, as shares of the longest skid. With
these, 0.1.0's Jackal holds the barrier that was learned with a reserve afterwards."""
_HEADINGS = 65


def lacks_reserve(
    speeds: np.ndarray, turn_rates: np.ndarray, zone: np.ndarray, sweeps: np.ndarray, **_: object
) -> bool:
    """0.1.0 kept no reserve for spin-outs, and its files do not say so. But a reserve lies all
    round a region, and without one a robot that drives off leaves no room behind it."""
    v, w = np.abs(Grid(speeds, turn_rates).velocities())
    hardest = np.flatnonzero((v == speeds[-1]) & (w == turn_rates[-1]))
    return bool((sweeps[hardest] - zone).min() < 0.005)


def with_reserve(
    speeds: np.ndarray, turn_rates: np.ndarray, zone: np.ndarray, sweeps: np.ndarray, **_: object
) -> np.ndarray:
    """The regions with a reserve all round those that turn hard or at speed, and round skids."""
    v, w = np.abs(Grid(speeds, turn_rates).velocities()) / [[speeds[-1]], [turn_rates[-1]]]
    spinning = SPINNING * np.minimum(w / 0.6, 1) ** 2 * (w >= 0.4)
    shares = np.append(np.maximum(spinning, FAST * ((v >= 0.7) & (w > 0))), SPINNING)
    return np.asarray(sweeps + (shares * (sweeps - zone).max())[:, None])


def from_envelopes(
    speeds: np.ndarray,
    turn_rates: np.ndarray,
    zone: np.ndarray,
    overhang: np.ndarray,
    sweeps: np.ndarray,
    turns: np.ndarray,
    lag: np.ndarray,
    stops: np.ndarray,
) -> dict[str, np.ndarray]:
    """The arrays of version 2, from those of version 1."""
    if not all(((each >= 0) & (each < LARGEST)).all() for each in (zone, sweeps, turns)):
        raise ValueError(f"zone, sweeps and turns must be from 0 to {LARGEST:g}")
    tubes = tubes_within(zone, sweeps, turns, Grid(speeds, turn_rates), slice(None))
    # Version 1 rounded the turn of an overhang up to whole directions.
    overhang = np.max([np.roll(overhang, shift) for shift in (-1, 0, 1)], axis=0)
    kept = {"stops": stops, "lag": lag, "probed": zone, "overhang": overhang}
    return {"speeds": speeds, "turn_rates": turn_rates, **tubes._asdict(), **kept}


def tubes_within(
    zone: np.ndarray, sweeps: np.ndarray, turns: np.ndarray, grid: Grid, rows: np.ndarray | slice
) -> Tubes:
    """For these `rows`, the poses with |yaw| ≤ `turns` at which `zone` lies within `sweeps`."""
    reach = np.zeros((len(sweeps), len(LEVERS), convex.DIRECTIONS))
    for share in np.linspace(-1, 1, _HEADINGS):
        yaws = share * turns
        position = sweeps - convex.turned(np.broadcast_to(zone, sweeps.shape), yaws)
        reach = np.maximum(reach, position[:, None] + (yaws[:, None] * LEVERS)[..., None])
    # Between two of those headings, a bound changes no faster than the zone's radius and the lever.
    between = turns[:, None] / (_HEADINGS - 1) * (1.001 * zone.max() + np.abs(LEVERS))
    rates = _rates(grid, rows, float(zone.max()), (sweeps - zone).max(axis=1), turns)
    bounds = reach + between[..., None], np.column_stack([turns, turns]), rates
    return Tubes._make(map(rounded_up, bounds))


def _rates(
    grid: Grid, rows: np.ndarray | slice, radius: float, travel: np.ndarray, turns: np.ndarray
) -> np.ndarray:
    """A stop that carries the rim d m from s m/s, with a delay and then even braking, ends within
    2 d / s. Until then the robot may keep its row's velocity, slip, and spin out."""
    v, w = (np.append(each, each.max())[rows] for each in np.abs(grid.velocities()))
    rim = v + radius * w
    seconds = np.divide(2 * (travel + radius * turns), rim, out=0 * rim, where=rim > 0)
    slip = [usual_slip(grid.speeds[-1], radius, rate) for rate in w]
    spin_out = 1 + v / grid.speeds[-1]
    peaks = OVERSPEED * np.column_stack([np.hypot(v, slip), spin_out * w])
    return np.asarray(peaks[:, None] * (np.arange(TICKS) * TICK < seconds[:, None])[..., None])
