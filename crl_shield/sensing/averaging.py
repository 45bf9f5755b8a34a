"""Nearby surfaces to within a millimetre or so, from many scans of a robot that hardly moves."""

import math

import numpy as np
from numba import njit

BINS = 360
"""Returns are averaged by their bearing from the lidar."""
WIDTHS = (1, 2, 4, 8)
"""And then over up to so many bins on each side, for as long as the surface is straight."""


@njit(cache=True)
def average(returns: np.ndarray, x: float, y: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Per bin, the nearest surface's point (x, y) and the number of returns that show it.

    `returns` is (n, 2), and the lidar is at (x, y).
    """
    bins, ranges = np.empty(len(returns), np.int64), np.empty(len(returns))
    nearest = np.full(BINS, np.inf)
    for i in range(len(returns)):
        dx, dy = returns[i, 0] - x, returns[i, 1] - y
        bins[i], ranges[i] = bin_of(dx, dy), math.sqrt(dx * dx + dy * dy)
        nearest[bins[i]] = min(nearest[bins[i]], ranges[i])
    means, counts = np.zeros((BINS, 2)), np.zeros(BINS)
    for i, b in enumerate(bins):
        if ranges[i] <= nearest[b] + 7 * noise + 0.005:
            counts[b] += 1
            means[b, 0] += (returns[i, 0] - means[b, 0]) / counts[b]
            means[b, 1] += (returns[i, 1] - means[b, 1]) / counts[b]
    smooth = means.copy()
    for b in np.flatnonzero(counts):
        smooth[b, 0], smooth[b, 1] = _along_the_surface(means, counts, b, x, y, noise)
    return smooth, counts


@njit(cache=True)
def _along_the_surface(
    means: np.ndarray, counts: np.ndarray, b: int, x: float, y: float, noise: float
) -> tuple[float, float]:
    """The mean over the widest run of bins round `b` that agrees with every narrower one.

    On a straight wall that is the widest. At a corner or a post it stays narrow, where a wide mean
    would cut the corner off. The result is moved towards the lidar by the error that is left.
    """
    px, py, error = means[b, 0], means[b, 1], noise / math.sqrt(counts[b])
    distance = math.hypot(px - x, py - y)
    ux, uy = (px - x) / max(distance, 1e-9), (py - y) / max(distance, 1e-9)
    low, high = distance - 2 * error, distance + 2 * error
    for width in WIDTHS:
        sum_x = sum_y = variance = 0.0
        for k in range(b - width, b + width + 1):
            count = counts[k % BINS]
            sum_x, sum_y = sum_x + means[k % BINS, 0], sum_y + means[k % BINS, 1]
            variance += 1 / count if count else np.inf
        size = 2 * width + 1
        wide_error = noise * math.sqrt(variance) / size
        along = (sum_x / size - x) * ux + (sum_y / size - y) * uy
        low, high = max(low, along - 2 * wide_error), min(high, along + 2 * wide_error)
        if variance == np.inf or low > high:
            break
        px, py, error = sum_x / size, sum_y / size, wide_error
    return px - ux * error, py - uy * error


@njit(cache=True)
def bin_of(dx: float, dy: float) -> int:
    return math.floor(math.atan2(dy, dx) / math.tau * BINS) % BINS


@njit(cache=True)
def explained(
    points: np.ndarray, x: float, y: float, noise: float, means: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Which of (n, 2) points are, but for noise, the surface that `average` has found."""
    same = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        b = bin_of(points[i, 0] - x, points[i, 1] - y)
        apart = math.hypot(points[i, 0] - means[b, 0], points[i, 1] - means[b, 1])
        same[i] = counts[b] > 0 and apart < 5 * noise + 0.005
    return same
