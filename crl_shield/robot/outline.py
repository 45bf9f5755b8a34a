"""A profile's `footprint` and `robot_radius`, as Nav2 writes them."""

from typing import Any

import numpy as np
import yaml

from crl_shield.robot.polygons import convex_parts
from crl_shield.support.errors import InputError

Corners = tuple[tuple[float, float], ...]


def read_corners(given: Any) -> Corners:
    """From a list of [x, y], or from the same as text. Nav2's "" and "[]" mean none."""
    try:
        values = yaml.safe_load(given) if isinstance(given, str) else given
        corners = np.array([] if values is None else values, float)
    except (TypeError, ValueError, RecursionError, yaml.YAMLError):
        raise InputError("footprint: expected a list of corners [x, y], in m") from None
    if corners.shape == (0,):
        return ()
    try:
        convex_parts(corners)
    except InputError as error:
        raise InputError(f"footprint: {error}") from error
    return tuple((x, y) for x, y in corners.tolist())


def reach(corners: Corners, radius: float | None, directions: np.ndarray) -> np.ndarray:
    """How far it reaches along (n, 2) unit directions, m. As in Nav2, corners replace a radius."""
    if not corners:
        return np.full(len(directions), radius or 0.0)
    return np.asarray((np.array(corners) @ directions.T).max(axis=0, initial=0.0))
