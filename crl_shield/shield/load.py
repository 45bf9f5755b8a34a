"""What a footprint that is published while the robot runs adds to its body: a cart, a pallet."""

from dataclasses import dataclass, field

import numpy as np

from crl_shield.robot.polygons import convex_parts
from crl_shield.safety import convex
from crl_shield.shield.tables import NO_LOAD
from crl_shield.support.errors import InputError

SAME = 0.003
"""Corners that differ by less than this are the same, m."""


@dataclass
class Load:
    parts: np.ndarray = field(default_factory=lambda: NO_LOAD)
    """(parts, DIRECTIONS) supports in the base frame."""
    corners: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    blur: float = 0.0
    """By how much the parts are grown, since `corners` were placed while the robot moved, m."""
    error: str = ""
    """What is wrong with the last footprint."""

    def __post_init__(self) -> None:
        if self.parts.shape[1:] != (convex.DIRECTIONS,):
            raise ValueError("the load has the wrong shape")

    def take(self, corners: np.ndarray, blur: float, body: np.ndarray) -> None:
        """(n, 2) corners in the base frame, each up to `blur` m off. None means no load."""
        self.error = ""
        if corners.shape == self.corners.shape and self._is_known(corners, blur):
            return
        try:
            polygons = convex_parts(corners) if corners.size else []
        except InputError as error:
            self.error = str(error)
            return
        parts = np.array([convex.hull(each) for each in polygons]).reshape(-1, convex.DIRECTIONS)
        self.parts = parts[(parts > body + 1e-6).any(axis=1)] + blur
        self.corners, self.blur = corners, blur

    def _is_known(self, corners: np.ndarray, blur: float) -> bool:
        """Nav2 sends the same shape again and again, each time placed by a slightly other pose."""
        if not corners.size:
            return True
        new, old = (each @ (1, 1j) for each in (corners, self.corners))
        reshaped = np.abs(np.abs(new - new[:, None]) - np.abs(old - old[:, None])).max()
        sharper = blur < self.blur - SAME
        return (
            bool(reshaped < SAME and np.abs(new - old).max() < blur + self.blur + SAME)
            and not sharper
        )
