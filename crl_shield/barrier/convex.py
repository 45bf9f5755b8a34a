"""Convex regions of the plane, as support values h[k] = max over the region of NORMALS[k] · p.

In this form the hull of a union is a maximum, and growing by a margin is a sum.
"""

import numpy as np
from numba import njit

DIRECTIONS = 128
STEP = 2 * np.pi / DIRECTIONS
NORMALS = np.stack([f(np.arange(DIRECTIONS) * STEP) for f in (np.cos, np.sin)], axis=1)


def hull(points: np.ndarray) -> np.ndarray:
    """The support of (n, 2) points."""
    return _hull(np.ascontiguousarray(points, float), _COS, _SIN)


def outline(support: np.ndarray) -> np.ndarray:
    """The (DIRECTIONS, 2) corners where neighbouring support lines meet, anticlockwise."""
    along = (np.roll(support, -1) - support * np.cos(STEP)) / np.sin(STEP)
    return support[:, None] * NORMALS + along[:, None] * NORMALS[:, ::-1] * (-1, 1)


def placed(points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Each of (n, 2) points at each of (m, 3) poses: (m·n, 2)."""
    turned = np.exp(1j * poses[:, 2:]) * (points[:, 0] + 1j * points[:, 1])
    return (turned + poses[:, :1] + 1j * poses[:, 1:2]).view(float).reshape(-1, 2)


def driven(supports: np.ndarray, distance: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Each row's region after its frame drives `distance` along an arc that turns by `turn`."""
    whole, part = np.divmod(-turn[:, None] / STEP, 1)
    index = (np.arange(DIRECTIONS) + whole.astype(int)) % DIRECTIONS
    before = np.take_along_axis(supports, index, axis=1)
    after = np.roll(before, -1, axis=1)
    turned = (before * np.sin((1 - part) * STEP) + after * np.sin(part * STEP)) / np.sin(STEP)
    chord = (distance * np.sinc(turn / (2 * np.pi)))[:, None]
    return turned + chord * (np.cos(turn / 2)[:, None] * _COS + np.sin(turn / 2)[:, None] * _SIN)


def beyond(points: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """How far each point lies outside the union of the rows' regions; 0 inside."""
    return _beyond(np.ascontiguousarray(points), np.ascontiguousarray(supports, float), _COS, _SIN)


def radii(supports: np.ndarray, bearings: np.ndarray) -> np.ndarray:
    """The distance from the origin, which is inside, to each region's edge along each bearing."""
    cosines = np.cos(bearings - np.arange(DIRECTIONS)[:, None] * STEP)
    return _radii(np.ascontiguousarray(supports, float), cosines)


_COS, _SIN = np.ascontiguousarray(NORMALS.T)


@njit(cache=True, nogil=True)
def _hull(points: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    support = np.full(DIRECTIONS, -np.inf)
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        for k in range(DIRECTIONS):
            support[k] = max(support[k], cos[k] * x + sin[k] * y)
    return support


@njit(cache=True, nogil=True, fastmath=True)
def _beyond(
    points: np.ndarray, supports: np.ndarray, cos: np.ndarray, sin: np.ndarray
) -> np.ndarray:
    distances = np.zeros(len(points))
    row = 0  # neighbouring points tend to lie in the same region, so the search resumes there
    for i in range(len(points)):
        nearest = 1e9
        for _ in range(len(supports)):
            outside = 0.0
            for k in range(DIRECTIONS):
                gap = cos[k] * points[i, 0] + sin[k] * points[i, 1] - supports[row, k]
                outside = max(outside, gap)
            nearest = min(nearest, outside)
            if nearest == 0:
                break
            row = (row + 1) % len(supports)
        distances[i] = nearest
    return distances


@njit(cache=True, nogil=True)
def _radii(supports: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    inverse = np.zeros((len(supports), cosines.shape[1]))
    for row in range(len(supports)):
        for k in range(DIRECTIONS):
            scale = 1 / supports[row, k]
            for b in range(cosines.shape[1]):
                inverse[row, b] = max(inverse[row, b], cosines[k, b] * scale)
    return 1 / inverse
