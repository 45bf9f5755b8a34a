"""How tall a robot is, and where: its body as a stack of tiers, each inside the one below."""

from typing import NamedTuple

import numpy as np

from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import Mount3D
from crl_shield.robot.urdf import Model, base_height, missing_meshes, shape_extents
from crl_shield.safety.convex import NORMALS

UNKNOWN_HEIGHT = 2.0
"""Of a robot whose collision meshes are not at hand, unless its profile says, m."""
HOUSING = 0.05
"""A sensor is taken to reach this far from its frame, m."""
STEP = 0.05
"""A tier is at least this much wider, and lower, than the one above it, m."""
MOST = 3


class Tiers(NamedTuple):
    tops: np.ndarray
    """Above the floor, lowest first, m."""
    upper: np.ndarray
    """(tiers − 1, DIRECTIONS): the outlines of all but the lowest, which is the whole body."""


def tiers_of(profile: Profile, model: Model) -> Tiers:
    """A robot without a cloud sensor cannot tell heights, and has one tier."""
    directions = np.vstack([np.pad(NORMALS, ((0, 0), (0, 1))), (0, 0, 1)])
    shapes = shape_extents(model, directions)
    unknown = missing_meshes(model) or not len(shapes)
    if profile.height or profile.footprint or profile.robot_radius or unknown or not profile.cloud:
        return Tiers(np.array([profile.height or UNKNOWN_HEIGHT]), np.empty((0, len(NORMALS))))
    shapes[:, -1] += base_height(model)
    body = shapes[:, :-1].max(axis=0)
    housings = [
        (*np.minimum(NORMALS @ (at.x, at.y) + HOUSING, body), at.z + HOUSING)
        for at in (each.mount for each in profile.sensors)
        if isinstance(at, Mount3D)
    ]
    shapes = np.vstack([shapes, *housings])
    shapes = shapes[np.argsort(-shapes[:, -1], kind="stable")]
    tops, hulls, starts = shapes[:, -1], np.maximum.accumulate(shapes[:, :-1]), [0]
    for i in range(len(shapes)):
        wider, lower = (hulls[i] - hulls[starts[-1]]).max(), tops[starts[-1]] - tops[i]
        if min(wider, lower) > STEP and len(starts) < MOST:
            starts.append(i)
    return Tiers(tops[starts][::-1].copy(), hulls[np.array(starts[:0:-1], int) - 1])
