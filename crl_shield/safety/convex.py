"""Convex regions of the plane, as support values h[k] = max over the region of NORMALS[k] · p.

In this form the hull of a union is a maximum, and growing a region all round is a sum. The values
describe a polygon that holds the region, so every use of them errs on the safe side.
"""

import numpy as np

DIRECTIONS = 128
STEP = 2 * np.pi / DIRECTIONS
NORMALS = np.stack([f(np.arange(DIRECTIONS) * STEP) for f in (np.cos, np.sin)], axis=1)
FRONT, LEFT, BACK, RIGHT = range(0, DIRECTIONS, DIRECTIONS // 4)
"""The indices of the four directions along the axes."""


def hull(points: np.ndarray) -> np.ndarray:
    """The support of (n, 2) points."""
    return np.asarray((points @ NORMALS.T).max(axis=0))


def corners(support: np.ndarray) -> np.ndarray:
    """The (DIRECTIONS, 2) points where neighbouring support lines meet, anticlockwise."""
    along = (np.roll(support, -1) - support * np.cos(STEP)) / np.sin(STEP)
    return support[:, None] * NORMALS + along[:, None] * NORMALS[:, ::-1] * (-1, 1)


def turned(supports: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The region supports[i, ...] turned about the origin by angles[i], in rad."""
    whole, part = np.divmod(-angles / STEP, 1)
    shape = (len(angles), *[1] * (supports.ndim - 1))
    index = (np.arange(DIRECTIONS) + whole.astype(int).reshape(shape)) % DIRECTIONS
    before, part = np.take_along_axis(supports, index, axis=-1), part.reshape(shape)
    after = np.roll(before, -1, axis=-1)
    return (before * np.sin((1 - part) * STEP) + after * np.sin(part * STEP)) / np.sin(STEP)


def driven(supports: np.ndarray, distance: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """The region supports[i, ...] after its frame drives distance[i] on an arc through turn[i]."""
    chord = distance * np.sinc(turn / (2 * np.pi))
    shift = chord[:, None] * np.cos(turn[:, None] / 2 - np.arange(DIRECTIONS) * STEP)
    return turned(supports, turn) + shift.reshape(len(turn), *[1] * (supports.ndim - 2), -1)
