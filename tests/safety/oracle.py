"""The rule by brute force: polygons placed at a stop's poses, with none of the package's code."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

rngs = st.integers(0, 10**6).map(np.random.default_rng)
BOX = np.array([[0.3, 0.2], [-0.2, 0.2], [-0.2, -0.1], [0.3, -0.1]])


class Drive(NamedTuple):
    times: np.ndarray
    poses: np.ndarray
    rates: np.ndarray
    """Speed and turn rate, each held until the next time."""


def stop(v, w, sideways=0.0, hold=0.2, braking=0.5, step=0.02):
    """Keep a velocity for `hold` s, then slow down evenly to rest."""
    times = np.arange(0, hold + braking + step, step)
    share = np.clip(1 - (times - hold) / braking, 0, 1)
    share[-1] = 0
    yaw = np.append(0, np.cumsum(w * share * step)[:-1])
    place = np.append(0, np.cumsum((v + 1j * sideways) * share * np.exp(1j * yaw) * step)[:-1])
    rates = np.outer(share, (np.hypot(v, sideways), abs(w)))
    return Drive(times, np.column_stack([place.real, place.imag, yaw]), rates)


def random_stop(rng):
    v, w, sideways = rng.uniform(-1, 1, 3) * (2, 3, 0.4) * (rng.random(3) < (0.85, 0.7, 0.3))
    size = rng.choice((0.05, 0.4, 1))
    return stop(size * v, size * w, size * sideways, *rng.uniform(0.1, (0.3, 0.6)))


def random_part(rng, centre=(0, 0)):
    """A convex polygon, anticlockwise: some points of an ellipse."""
    count = rng.integers(3, 8)
    angles = (np.arange(count) + rng.uniform(0, 0.6, count)) * 2 * np.pi / count + rng.uniform(0, 7)
    return centre + rng.uniform(0.1, 0.4, 2) * unit(angles)


def unit(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def placed(polygon, poses):
    """(poses, corners, 2)"""
    x, y, yaw = poses.T[..., None]
    a, b = polygon.T
    return np.stack(
        [x + a * np.cos(yaw) - b * np.sin(yaw), y + a * np.sin(yaw) + b * np.cos(yaw)], -1
    )


def clearance(polygons, points):
    """From anticlockwise convex (..., corners, 2) polygons to (..., 2) points. Negative inside."""
    sides, offsets = np.roll(polygons, -1, axis=-2) - polygons, points[..., None, :] - polygons
    share = np.clip((offsets * sides).sum(-1) / (sides**2).sum(-1), 0, 1)
    nearest = np.linalg.norm(offsets - share[..., None] * sides, axis=-1).min(-1)
    inside = (sides[..., 0] * offsets[..., 1] >= sides[..., 1] * offsets[..., 0]).all(-1)
    return np.where(inside, -nearest, nearest)


def starts(slack):
    """The extreme poses that the robot may really start from."""
    behind, ahead, aside, turned = slack
    shifts = aside * unit(np.arange(8) * np.pi / 4)
    poses = [
        (x + dx, dy, yaw)
        for x in (-behind, ahead)
        for dx, dy in shifts
        for yaw in (-turned, 0, turned)
    ]
    return np.unique(poses, axis=0)


def from_starts(polygons, slack):
    """(starts, ...): (..., 2) points of the robot's own frame, from each of those poses."""
    return placed(polygons.reshape(-1, 2), starts(slack)).reshape(-1, *polygons.shape)


def beyond_padded_hull(part, swept, points, margin, slack=(0, 0, 0, 0)):
    """How far each point lies beyond the hull of all swept corners, and beyond the rule's pad."""
    swept = swept.reshape(-1, 2)[ConvexHull(swept.reshape(-1, 2)).vertices]
    directions = unit(np.arange(512) * np.pi / 256).T
    travel = (swept @ directions).max(axis=0) - (part @ directions).max(axis=0)
    pad = margin / 4 + np.minimum(min(3 / 4 * margin, travel.max() / 4), 3 * travel)
    reach = (from_starts(swept, slack).reshape(-1, 2) @ directions).max(axis=0)
    return (points @ directions - reach - pad).max(axis=1)
