"""Any sensor's reading as a level scan, for controllers that steer by one. The shield has no use
for it: it knows nothing of ramps and drops.
"""

import math
from functools import cache

import numpy as np

from crl_shield.messages import Cloud, Range, Scan
from crl_shield.robot import urdf
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import Mount3D
from crl_shield.shield.tiers import UNKNOWN_HEIGHT

BEAMS, POINTS = 360, 20_000
"""A cloud with more points than this is thinned out."""
TILT = 0.02
"""The floor may seem to rise by this much per metre."""
_SIDES = np.exp(1j * np.arange(8) * math.tau / 8).view(float).reshape(-1, 2)


def flatten(reading: Scan | Cloud | Range, profile: Profile) -> Scan:
    """What stands in the robot's way: above the floor, and below the robot's top.

    The scan's `lidar` is an index into `profile.sensors`, whose `placement` goes with it.
    """
    if isinstance(reading, Scan):
        return reading
    index = profile.place_of(reading)
    sensor = profile.sensors[index]
    assert isinstance(sensor.mount, Mount3D)
    points = _arc(reading) if isinstance(reading, Range) else _returns(reading.points)
    x, y, z = sensor.mount.matrix[:3, :3] @ points.T
    distance, height = np.hypot(x, y), z + sensor.mount.z
    top, body = _body(profile)
    outside = _SIDES @ (x + sensor.mount.x, y + sensor.mount.y) > body[:, None]
    in_the_way = (height > profile.step + TILT * distance) & (height < (profile.height or top))
    kept = in_the_way & outside.any(axis=0) & (distance < sensor.range_max)
    step, ranges = math.tau / BEAMS, np.full(BEAMS, np.inf)
    beams = np.rint(np.arctan2(y[kept], x[kept]) / step).astype(int) % BEAMS
    np.minimum.at(ranges, beams, distance[kept])
    return Scan(ranges.astype(np.float32), 0.0, step, 0.0, sensor.range_max, reading.stamp, index)


def _returns(points: np.ndarray) -> np.ndarray:
    if points.ndim < 2 or points.shape[-1] != 3:
        return np.empty((0, 3))
    count = points.size // 3
    if count > POINTS:  # by the golden ratio, because a fixed stride can miss whole rings
        chosen = (np.arange(POINTS) * 0.6180339887 % 1 * count).astype(int)
        points = points[np.unravel_index(chosen, points.shape[:-1])]
    points = points.reshape(-1, 3)
    return np.asarray(points[np.isfinite(points).all(axis=1) & points.any(axis=1)], float)


def _arc(reading: Range) -> np.ndarray:
    distance = max(reading.range, reading.min_range)
    if not (distance < reading.max_range and math.isfinite(distance + reading.field_of_view)):
        return np.empty((0, 3))
    angles = np.linspace(-0.5, 0.5, 90) * reading.field_of_view
    return distance * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)


@cache
def _body(profile: Profile) -> tuple[float, np.ndarray]:
    """Its height, and how far it reaches towards each of `_SIDES`, m."""
    model = urdf.model_at(profile.urdf)
    above = urdf.shape_extents(model, np.array([[0.0, 0.0, 1.0]])).max(initial=0.0)
    return float(above + urdf.base_height(model)) or UNKNOWN_HEIGHT, profile.outline(_SIDES)
