"""Cutting a polygon into convex parts."""

import itertools

import numpy as np

from crl_shield.support.errors import InputError

MAX_CORNERS, MAX_PARTS, MAX_RADIUS = 256, 16, 5.0
"""Limits on a footprint. The radius is in m."""
_FLAT = 1e-7
"""A corner that spans less than this area, in m², is no corner."""
_TOUCHING = 1e-6
"""Points that are nearer than this, in m, are one point."""


def convex_parts(corners: np.ndarray) -> list[np.ndarray]:
    """Convex polygons, each (n, 2), whose union is the polygon with these (n, 2) corners."""
    if corners.ndim != 2 or corners.shape[1] != 2 or len(corners) > MAX_CORNERS:
        raise InputError(f"expected up to {MAX_CORNERS} corners (x, y)")
    if np.isnan(corners).any():
        raise InputError("its corners are not numbers, or are in an unknown frame")
    if not (np.hypot(*corners.T) <= MAX_RADIUS).all():
        raise InputError(f"its corners must be within {MAX_RADIUS:g} m of the base frame")
    points = corners @ (1, 1j)
    points = points[abs(points - np.roll(points, 1)) > _TOUCHING]  # some repeat the first corner
    area = _cross(points, np.roll(points, -1)).sum()
    if _crosses_itself(points) or abs(area) <= _FLAT:
        raise InputError("it must enclose an area, and its sides must not cross")
    if _touches_itself(points):
        raise InputError("its sides must not touch each other")
    points = points if area > 0 else points[::-1]
    ring = [*range(len(points))]
    parts = [ring] if _is_convex(points) else _merged(_triangles(points, ring), points)
    if len(parts) > MAX_PARTS:
        raise InputError(f"it needs more than {MAX_PARTS} convex parts")
    return [np.stack([points[part].real, points[part].imag], axis=1) for part in parts]


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray((np.conj(a) * b).imag)


def _is_convex(points: np.ndarray) -> bool:
    sides = np.roll(points, -1) - points
    return bool((_cross(np.roll(sides, 1), sides) >= -_FLAT).all())


def _crosses_itself(points: np.ndarray) -> bool:
    ends = np.roll(points, -1)
    start, end = (_cross((ends - points)[:, None], at - points[:, None]) for at in (points, ends))
    straddles = start * end < -(_FLAT**2)
    return bool((straddles & straddles.T).any())


def _touches_itself(points: np.ndarray) -> bool:
    """Whether a corner lies on a side that is not its own, as at the foot of a spike."""
    sides, offsets = (np.roll(points, -1) - points)[:, None], points - points[:, None]
    along = np.clip((np.conj(sides) * offsets).real / np.maximum(abs(sides), _TOUCHING) ** 2, 0, 1)
    return bool(((abs(offsets - along * sides) < _TOUCHING / 2).sum(axis=1) > 2).any())


def _triangles(points: np.ndarray, ring: list[int]) -> list[list[int]]:
    """Cut off one corner after another, each time one that has no other corner inside it."""
    triangles = []
    while len(ring) > 2:
        for i in range(len(ring)):
            ear = [ring[i - 2], ring[i - 1], ring[i]]
            corners, others = points[ear], points[[k for k in ring if k not in ear]]
            sides = np.roll(corners, -1) - corners
            area = _cross(sides[0], sides[1])
            inside = (_cross(sides[:, None], others - corners[:, None]) >= -_FLAT).all(axis=0)
            if abs(area) <= _FLAT or (area > 0 and not inside.any()):
                triangles += [ear] if area > _FLAT else []
                del ring[i - 1]
                break
        else:
            raise InputError("its sides must not touch each other")
    return triangles


def _merged(parts: list[list[int]], points: np.ndarray) -> list[list[int]]:
    """Join neighbours across each shared side for as long as the result is convex."""
    owner = {side: part for part in parts for side in itertools.pairwise([*part, part[0]])}
    for a, b in [side for side in owner if side[0] < side[1] and side[::-1] in owner]:
        first, second = owner[a, b], owner[b, a]
        i, j = first.index(b), second.index(a)
        union = (first[i:] + first[:i])[:-1] + (second[j:] + second[:j])[:-1]
        if _is_convex(points[union]):
            parts = [part for part in parts if part not in (first, second)] + [union]
            owner |= dict.fromkeys(itertools.pairwise([*union, union[0]]), union)
    return parts
