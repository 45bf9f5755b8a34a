"""What a cloud's rays show, bearing by bearing: the floor, and what stands on it or hangs over it.

Going up from the lowest ray, returns at about one range form a *run*. A run that rises by more than
a step is a face. Any other is floor if no steeper slope than STEEPEST leads to it from the floor
before it, which begins at the wheels. So a ramp is floor, and so is level floor under a robot that
pitches. A run that no lower ray has passed under is taken to reach down to the floor.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from crl_shield.safety.check import distance
from crl_shield.sensing import floor_profile
from crl_shield.sensing.floor_profile import STEEPEST, Sample
from crl_shield.sensing.rays import BEARINGS, ROWS
from crl_shield.sensing.views import BLIND, NO_RETURN

RANGE, LOW, HIGH = range(3)
"""Of a thing: its least range, and the heights of its lowest and highest return, m."""
UPRIGHT, LEDGES = 0, 1
"""The layers. The first has what a planar lidar would show: walls, posts and legs. From the second
on, one for each tier of the robot, they have all else that is nearer and in that tier's way."""
TALL, KNEE = 0.12, 0.3
"""An upright thing has returns over at least the first height, and reaches the second, m."""
LEAN = 0.5
"""A face may lean by so many metres per metre of its height."""
SPACING = 0.1
"""Of the floor's samples, at least, m."""
APART = math.radians(3.5)
"""Between two rays that are farther apart than this, one has had no return."""
EVERY = 2
"""The floor is judged at one in so many bearings."""


class Setting(NamedTuple):
    """The sensor and the robot. Lengths are in m."""

    x: float
    y: float
    z: float
    noise: float
    step: float
    clearance: float
    """What a tier needs above it."""
    blind: float
    """The range at which the sensor's lowest rays meet level floor."""
    horizon: float
    """Of the floor."""


@njit(cache=True, error_model="numpy")
def classify(
    starts: np.ndarray,
    ranges: np.ndarray,
    heights: np.ndarray,
    own: np.ndarray,
    tops: np.ndarray,
    values: tuple[float, ...],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    """`own` is the robot's footprint, `tops` are its tiers' heights, and `values` a `Setting`.

    Returns the nearest things (layers, 3, BEARINGS); how far each bearing shows the way free, or
    BLIND; the floor's stretches (see floor_profile.py); the range and height of the nearest floor
    at each bearing, or NaN; and the least range at which a ray meets level floor.
    """
    at, things = Setting(*values), np.zeros((LEDGES + len(tops), 3, BEARINGS))
    things[:, RANGE] = NO_RETURN
    sight, nearest = np.full(BEARINGS, BLIND), np.full((BEARINGS, 2), np.nan)
    stretches, count = np.empty((BEARINGS * 16, 4)), 0
    samples, blind = np.empty((ROWS + 1, 4)), at.blind
    column, around = np.empty((2, ROWS)), own.max() + math.hypot(at.x, at.y) + 4 * at.noise
    for k in range(BEARINGS):
        size = 0
        for i in range(starts[k], starts[k + 1]):
            if ranges[i] > around or not _is_own(k, ranges[i], heights[i], own, tops[0], at):
                column[0, size], column[1, size], size = ranges[i], heights[i], size + 1
        if not size:
            continue
        meets = column[0, 0] * at.z / max(at.z - column[1, 0], 1e-6)
        blind = min(blind, meets)
        found, farthest = _walk(column, size, tops, at, things, k, samples)
        ends = min(things[UPRIGHT, RANGE, k], things[LEDGES, RANGE, k])
        sight[k] = min(ends, farthest)
        if found > 1 and samples[1, floor_profile.WHAT] == Sample.FLOOR.value:
            nearest[k, 0], nearest[k, 1] = samples[1, 0], samples[1, 1]
        for layer in range(LEDGES, len(things)):
            if things[layer, RANGE, k] > things[UPRIGHT, RANGE, k] - 3 * at.noise:
                things[layer, RANGE, k] = NO_RETURN
        if k % EVERY == 0 and count + 2 * found + 1 < len(stretches):
            samples[1, floor_profile.JOINED] = meets < floor_profile.LOWEST * at.blind
            limits = at.z, at.step, at.blind, min(ends, at.horizon)
            count = floor_profile.judge(samples, found, k, limits, stretches, count)
    return things, sight, stretches[:count], nearest, blind


@njit(cache=True)
def _is_own(k: int, r: float, z: float, own: np.ndarray, deck: float, at: Setting) -> bool:
    """Whether a return lies in the footprint; at the height of the robot's deck, but for noise."""
    angle, gap = k * math.tau / BEARINGS, np.inf
    for part in own:
        gap = min(gap, distance(part, at.x + r * math.cos(angle), at.y + r * math.sin(angle)))
    return gap < 3.5 * at.noise * (at.step < z < deck + at.noise < at.z)


@njit(cache=True, inline="always", error_model="numpy")
def _walk(
    column: np.ndarray,
    size: int,
    tops: np.ndarray,
    at: Setting,
    things: np.ndarray,
    k: int,
    samples: np.ndarray,
) -> tuple[int, float]:
    """Fill in bearing k of `things`, and `samples`. Returns their number and the farthest range."""
    r, z, tolerance = column[0], column[1], 0.03 + 3 * at.noise
    floor_profile.put(samples, 0, 0.0, 0.0, Sample.FLOOR, True)
    found, farthest, joined, first = 1, 0.0, True, 0
    # The floor from here on keeps between `under − STEEPEST · r` and `over + STEEPEST · r`.
    over, under = at.step, -at.step
    while first < size:
        end, low, high = first + 1, z[first], z[first]
        while end < size and abs(r[end] - r[first]) < tolerance + LEAN * max(z[end] - z[first], 0):
            low, high, end = min(low, z[end]), max(high, z[end]), end + 1
        face, near = high - low > at.step, r[first]
        ground = floor_profile.height_at(samples, found, near) if face else 0.0
        for i in range(first + 1, end):
            if (
                face and abs(z[i - 1] - ground) < at.step / 2
            ):  # the floor at its foot is no part of it
                near = r[i]
            elif z[i] < ground + tops[-1] + at.clearance:
                near = min(near, r[i])
        joined &= not (first and _skips(r[first - 1], z[first - 1], r[first], z[first], at.z))
        hangs, what = farthest > near + tolerance, Sample.THING
        sunken = face and high < samples[found - 1, floor_profile.HEIGHT] + at.step / 2
        if not hangs and (sunken or high < under - STEEPEST * near):
            what = Sample.BELOW
        elif not (face or hangs) and high <= over + STEEPEST * near:
            what = Sample.FLOOR
            over = min(over, low + at.step - STEEPEST * near)
            under = max(under, high - at.step + STEEPEST * near)
        else:
            ground = floor_profile.height_at(samples, found, near)
            tier = 0
            while (
                (hangs or first) and tier < len(tops) and low - ground > tops[tier] + at.clearance
            ):
                tier += 1
            tier *= hangs or tier == len(tops)
            tall = high - low >= TALL and (high - ground >= KNEE or end == size)
            layer = UPRIGHT if tall and not tier else LEDGES + tier
            if tier < len(tops) and high > ground + at.step / 2 and near < things[layer, RANGE, k]:
                things[layer, RANGE, k], things[layer, LOW, k] = near, low
                things[layer, HIGH, k] = high
        if not hangs and (
            what != Sample.FLOOR or found == 1 or near > samples[found - 1, 0] + SPACING
        ):
            floor_profile.put(samples, found, near, low if face else z[first], what, joined)
            found, joined = found + 1, True
        farthest, first = max(farthest, near), end
    return found, farthest


@njit(cache=True, inline="always", error_model="numpy")
def _skips(r0: float, z0: float, r1: float, z1: float, height: float) -> bool:
    """Whether a ray is missing between those to two returns, from a sensor at this height."""
    a, b = z0 - height, z1 - height
    return r0 * b - r1 * a > APART * (r0 * r1 + a * b)
