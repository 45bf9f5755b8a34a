"""Which stretches of one bearing are floor, from the samples that the rays give along it.

A sensor with few beams samples the floor sparsely. The gap between two samples is floor if it is
short, no ray in it went without a return, and it goes on at the slope of the gap before or after
it. A ray that passes over an edge lands out of line with both.
"""

import math
from enum import IntEnum

import numpy as np
from numba import njit

from crl_shield.sensing.views import runs

RANGE, HEIGHT, WHAT, JOINED = range(4)
"""Of a sample. JOINED is 1 if no ray is missing since the sample before. The first sample is at the
wheels."""


class Sample(IntEnum):
    FLOOR = 0
    THING = 1
    BELOW = 2
    """Lower than any floor that the robot could drive to."""


class Stretch(IntEnum):
    """A stretch is a row of its bearing, the ranges from and to, and one of these."""

    SEEN = 0
    BRIDGED = 1
    """Floor between two samples that are far enough apart for a small hole."""
    ASSUMED = 2
    """Too near for the sensor, and in line with the floor that it sees."""
    DOUBTED = 3
    SUNKEN = 4
    """A ray has passed below its level."""
    DROP = 5
    """The same, in a hole that is small enough to be bridged."""


STEEPEST = math.tan(math.radians(14))
"""A ramp of 10°, seen from a robot that pitches."""
DENSE, WIDEST, WIDEST_SWEPT = 0.2, 0.6, 0.7
"""The longest gap that counts as seen; that is bridged; and that is bridged between the places
where one ray has landed in successive clouds, m."""
LOWEST = 1.35
"""A ray that meets level floor within this multiple of the blind range is a bearing's lowest."""
UNEVEN = 0.025
"""Real floor may bend by this slope across the range that is too near for the sensor."""
BASELINE = 0.08
"""A shorter gap has no slope to speak of, m."""


@njit(cache=True, inline="always")
def put(samples: np.ndarray, i: int, r: float, z: float, what: Sample, joined: bool) -> None:
    samples[i, RANGE], samples[i, HEIGHT] = r, z
    samples[i, WHAT], samples[i, JOINED] = what.value, joined


@njit(cache=True, inline="always", error_model="numpy")
def height_at(samples: np.ndarray, count: int, r: float) -> float:
    """Of the floor at a range: between two samples of it, or level beyond the last."""
    last = 0
    for i in range(1, count):
        if samples[i, WHAT] == Sample.FLOOR.value:
            if samples[i, RANGE] > r:
                return float(
                    samples[last, HEIGHT] + _slope(samples, last, i) * (r - samples[last, RANGE])
                )
            last = i
    return float(samples[last, HEIGHT])


@njit(cache=True, inline="always", error_model="numpy")
def _slope(samples: np.ndarray, a: int, b: int) -> float:
    rise = samples[b, HEIGHT] - samples[a, HEIGHT]
    return float(rise / max(samples[b, RANGE] - samples[a, RANGE], BASELINE))


@njit(cache=True, inline="always", error_model="numpy")
def _in_line(samples: np.ndarray, i: int, way: int, count: int, step: float) -> bool:
    """Whether the gap that ends at sample i has the slope of the floor before (−1) or after (1) it.

    That floor must be half as long as the gap, or its slope would be mostly noise.
    """
    length = samples[i, RANGE] - samples[i - 1, RANGE]
    start = end = i if way > 0 else i - 1
    while not way * (samples[end, RANGE] - samples[start, RANGE]) >= max(length / 2, BASELINE):
        end += way
        if not 0 <= end < count or samples[end, WHAT] != Sample.FLOOR.value:
            return False
    slope = _slope(samples, min(start, end), max(start, end))
    return abs(slope) <= STEEPEST and abs(_slope(samples, i - 1, i) - slope) * length <= step


@njit(cache=True, error_model="numpy")
def judge(
    samples: np.ndarray,
    count: int,
    bearing: int,
    limits: tuple[float, float, float, float],
    stretches: np.ndarray,
    at: int,
) -> int:
    """Add the stretches of one bearing from row `at` on. Returns the next free row.

    `limits` are the sensor's height, the robot's step, the blind range and the farthest range.
    """
    height, step, blind, farthest = limits
    for i in range(1, count):
        near, far, z = samples[i - 1, RANGE], samples[i, RANGE], samples[i, HEIGHT]
        before, joined = samples[i - 1, HEIGHT], samples[i, JOINED] > 0
        if near >= farthest or samples[i - 1, WHAT] == Sample.THING.value:
            break
        length, dips = far - near, z < before - step
        if samples[i, WHAT] == Sample.FLOOR.value:
            smooth = (
                abs(z - before) <= step
                or _in_line(samples, i, -1, count, step)
                or _in_line(samples, i, 1, count, step + UNEVEN * length * (i == 1))
            )
        else:
            trend = min(_slope(samples, i - 2, i - 1), 0.0) if i > 1 else 0.0
            smooth = samples[i, WHAT] == Sample.THING.value and z >= before + trend * length - step
        smooth &= joined and samples[i - 1, WHAT] == Sample.FLOOR.value
        if smooth and (i == 1 or length <= WIDEST):
            what = Stretch.SEEN if length <= DENSE else Stretch.BRIDGED
            at = _add(
                stretches,
                at,
                bearing,
                near,
                min(far, farthest),
                Stretch.ASSUMED if i == 1 else what,
            )
        elif not smooth:
            at = _add(stretches, at, bearing, max(near, blind), min(far, farthest), Stretch.DOUBTED)
        rises = i + 1 < count and samples[i + 1, WHAT] != Sample.THING.value
        hole = dips and rises and samples[i + 1, HEIGHT] > z + step
        hole |= dips and samples[i, WHAT] == Sample.BELOW.value
        hole &= far - max(near, blind) <= 2 * WIDEST  # a longer gap may hide a crest
        # Beyond where the lowest ray lands, it has yet to sweep any ramp that is taken back here.
        if dips and not smooth and (hole or i > 1):
            through = max(far * (height - before + step / 2) / (height - z), near)
            what = Stretch.DROP if hole else Stretch.SUNKEN
            at = _add(stretches, at, bearing, through, min(far, farthest), what)
    if samples[count - 1, WHAT] != Sample.THING.value:
        beyond = max(samples[count - 1, RANGE], blind)
        at = _add(stretches, at, bearing, beyond, farthest, Stretch.DOUBTED)
    return at


@njit(cache=True, error_model="numpy")
def swept(
    earlier: np.ndarray, nearest: np.ndarray, sight: np.ndarray, step: float, every: int
) -> np.ndarray:
    """The floor that the lowest rays have swept since two earlier clouds.

    Down a ramp or over its crest, they may be the only ones that land nearby. `nearest` has their
    range and height at each bearing, and `earlier` the (2, n, 3) x, y and height of the older ones,
    oldest first, from the sensor's present place.
    """
    n = len(nearest) // every
    trails, stretches, count = np.zeros((n, 3, 4)), np.empty((2 * n, 4)), 0
    trails[:, :, RANGE] = np.nan
    for age in range(2):
        for x, y, z in earlier[age]:
            if abs(z) >= 0:
                k = round(math.atan2(y, x) / math.tau * n) % n
                for j in (k - 1, k, k + 1 - n):  # the bearings fan out as the robot comes nearer
                    if j == k or math.isnan(trails[j, age, RANGE]):
                        trails[j, age, RANGE], trails[j, age, HEIGHT] = math.sqrt(x * x + y * y), z
    for k in range(n):
        trail = trails[k]
        trail[2, RANGE], trail[2, HEIGHT] = nearest[k * every, 0], nearest[k * every, 1]
        for i in (1, 2):
            near, far = trail[i - 1, RANGE], trail[i, RANGE]
            if 0 < far - near <= WIDEST_SWEPT and _in_line(trail, i, 3 - 2 * i, 3, step):
                far = min(far, sight[k * every])
                count = _add(stretches, count, k * every, near, far, Stretch.BRIDGED)
    return stretches[:count]


@njit(cache=True)
def enclosed(nearest: np.ndarray, step: float, every: int) -> np.ndarray:
    """The floor inside each arc of the lowest rays that leaves the wheels' level and comes back to
    it without a break. Across a ramp it does so, and across an edge it jumps."""
    n, heights = len(nearest), nearest[:, 1]
    stretches, count = np.empty((n, 4)), 0
    for start, length in runs(~(np.abs(heights) <= step / 2)):
        unbroken = length < n
        for k in range(start - n, start - n + length + 1):
            unbroken &= abs(heights[k] - heights[(k - 1) % n]) < step / 2
        for k in range(start, start + length * unbroken):
            if k % every == 0:
                count = _add(stretches, count, k % n, 0.0, nearest[k % n, 0], Stretch.BRIDGED)
    return stretches[:count]


@njit(cache=True, inline="always")
def _add(
    stretches: np.ndarray, at: int, bearing: int, near: float, far: float, what: Stretch
) -> int:
    if far <= near:
        return at
    last = at - 1
    if at and (stretches[last, 0], stretches[last, 2], stretches[last, 3]) == (
        float(bearing),
        near,
        float(what.value),
    ):
        stretches[last, 2] = far
        return at
    stretches[at, 0], stretches[at, 1], stretches[at, 2], stretches[at, 3] = (
        bearing,
        near,
        far,
        what.value,
    )
    return at + 1
