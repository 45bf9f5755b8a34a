"""Going downhill, a stop is longer than the ones that were learned, so the robot has to be slow.

The floor cannot show the slope that the robot stands on. Upright things can: downhill, they seem to
lean towards it.
"""

import math

import numpy as np
from numba import njit

from crl_shield.messages import Pose
from crl_shield.safety import hazards
from crl_shield.sensing import relief
from crl_shield.sensing.people import GENTLE
from crl_shield.sensing.rays import BEARINGS

WAYS, HALF_WIDTH, EVERY = 4, 40, 4
"""The slope is measured in so many directions, each on so many bearings to either side."""
LEAST = 0.06
"""A smaller slope may be noise, or a robot that pitches."""
SPAN, DEPTH = 0.3, 0.4
"""A face counts if it has been hit over this height. Its returns lie within this range, m."""
GRAVITY = 9.81


@njit(cache=True)
def downhill(rays: tuple[np.ndarray, np.ndarray, np.ndarray], upright: np.ndarray) -> np.ndarray:
    """By how many metres per metre the floor falls, in each of WAYS from the heading on."""
    (starts, ranges, heights), slopes = rays, np.zeros(WAYS)
    leans = np.empty(2 * HALF_WIDTH // EVERY + 1)
    for way in range(WAYS):
        middle, count = way * BEARINGS // WAYS, 0
        for bearing in range(middle - HALF_WIDTH, middle + HALF_WIDTH + 1, EVERY):
            k, first, last = bearing % BEARINGS, -1, -1
            for j in range(starts[k], starts[k + 1]):
                on_it = abs(ranges[j] - upright[relief.RANGE, k]) < DEPTH
                if on_it and upright[relief.LOW, k] + 0.03 < heights[j] <= upright[relief.HIGH, k]:
                    first, last = first if first >= 0 else j, j
            if first >= 0 and heights[last] > heights[first] + SPAN:
                leans[count] = (ranges[first] - ranges[last]) / (heights[last] - heights[first])
                count += 1
        if count >= 3:
            slopes[way] = np.median(leans[:count])
    return slopes


def speed_limits(
    slopes: np.ndarray, base: Pose, away: float, friction: float, margin: float
) -> np.ndarray:
    """A hazard `away` m downhill. It tolerates the speed from which a skid on this `friction` goes
    no more than the margin farther than on level floor."""
    found = [np.empty((0, hazards.COLUMNS))]
    for way in np.flatnonzero(slopes > LEAST).tolist():
        longer = 1 / max(friction - slopes[way], 1e-3) - 1 / friction
        speed = max(math.sqrt(2 * GRAVITY * margin / longer), GENTLE)
        angle = base[2] + way * math.tau / WAYS
        place = np.array([[base[0] + away * math.cos(angle), base[1] + away * math.sin(angle)]])
        found.append(hazards.still(place, 0.0, hazards.Kind.SLOPE, speed))
    return np.concatenate(found)
