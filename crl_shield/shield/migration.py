"""Barriers of format version 1, which held the regions that one footprint had swept.

A region does not say which poses swept it, or when. So its tube holds every pose that would have
fitted into it, and lasts as long as any stop may.
"""

import numpy as np

from crl_shield.safety import convex
from crl_shield.safety.tubes import LEVERS, TICKS, Tubes, rounded_up
from crl_shield.sensing.motion import OVERSPEED

LARGEST = 100.0
"""No length, angle, time or speed in a barrier is larger, in SI units."""
_HEADINGS = 65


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
    tubes = tubes_within(zone, sweeps, turns, (speeds[-1], turn_rates[-1]))
    # Version 1 rounded the turn of an overhang up to whole directions.
    overhang = np.max([np.roll(overhang, shift) for shift in (-1, 0, 1)], axis=0)
    kept = {"stops": stops, "lag": lag, "probed": zone, "overhang": overhang}
    return {"speeds": speeds, "turn_rates": turn_rates, **tubes._asdict(), **kept}


def tubes_within(
    zone: np.ndarray, sweeps: np.ndarray, turns: np.ndarray, limits: tuple[float, float]
) -> Tubes:
    """Per row, the poses with |yaw| ≤ `turns` at which `zone` lies within `sweeps`."""
    reach = np.zeros((len(sweeps), len(LEVERS), convex.DIRECTIONS))
    for share in np.linspace(-1, 1, _HEADINGS):
        yaws = share * turns
        position = sweeps - convex.turned(np.broadcast_to(zone, sweeps.shape), yaws)
        reach = np.maximum(reach, position[:, None] + (yaws[:, None] * LEVERS)[..., None])
    # Between two of those headings, a bound changes no faster than the zone's radius and the lever.
    between = turns[:, None] / (_HEADINGS - 1) * (1.001 * zone.max() + np.abs(LEVERS))
    rates = np.tile(OVERSPEED * np.array(limits), (len(sweeps), TICKS, 1))
    bounds = reach + between[..., None], np.column_stack([turns, turns]), rates
    return Tubes._make(map(rounded_up, bounds))
