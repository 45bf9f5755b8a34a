"""Sensors that give a single distance: sonars and infrared beams, and cliff sensors."""

import math
from dataclasses import dataclass, field

import numpy as np

from crl_shield.decision import Reason
from crl_shield.messages import Range, compose
from crl_shield.robot.sensors import Mount3D, RangeSensor
from crl_shield.safety.hazards import RADIUS, Kind, still
from crl_shield.sensing import surfaces, views
from crl_shield.sensing.cells import Cells
from crl_shield.sensing.motion import MAX_DRIFT, Motion
from crl_shield.sensing.source import Extent, Placed, Source
from crl_shield.sensing.tracker import Horizons, Shown, Tracker
from crl_shield.sensing.views import View

DIRECTIONS = 360
ARC_LASTS, ARC_NEAR = 1.0, 0.5
"""An echo may have come from anywhere on its arc, so most of a wide arc is empty. Out of view, its
points are kept for so many seconds, or while they are within so many metres."""
SPOT = 0.03
"""The radius of a drop that a cliff sensor has found, m."""
MOST_DROPS = 256


@dataclass
class _Beam(Source):
    @property
    def sensor(self) -> RangeSensor:
        return self.profile.range[self.index - len(self.profile.lidar) - len(self.profile.cloud)]

    @property
    def mount(self) -> Mount3D:
        mount = self.tf_mount or self.sensor.mount
        assert isinstance(mount, Mount3D)
        return mount

    def _flaw(self, reading: Range) -> Reason | None:
        limits = 0 <= reading.min_range <= reading.max_range and 0 < reading.max_range < math.inf
        usable = limits and 0 <= reading.field_of_view <= math.pi and math.isfinite(reading.stamp)
        return None if usable else Reason.INVALID_SCAN


@dataclass
class RangeTracker(_Beam, Tracker):
    """Each reading is a view with one range across its cone."""

    sees_shapes = False

    def _read(
        self, time: float, reading: Range, motion: Motion, extent: Extent, horizons: Horizons
    ) -> Shown:
        x, y, _ = self.mount.matrix[:3, 0].tolist()
        level, step = math.hypot(x, y), math.tau / DIRECTIONS
        half = max(round(reading.field_of_view / 2 / step), 2)
        self.range_min = level * max(float(reading.min_range), self.sensor.range_min)
        self.range_max = level * float(reading.max_range)
        if reading.min_range == reading.max_range:  # it only tells whether something is that near
            self.range_min, value = 0.0, reading.min_range / 2 if reading.range < 0 else math.inf
        else:  # many drivers send the maximum for "nothing"
            value = reading.range if reading.range < reading.max_range else math.inf
        too_close = max(self.range_min, 2 * views.ERROR_CODES)
        beams = np.full(2 * half + 1, level * value, np.float32)
        start = math.atan2(y, x) - half * step
        ranges, _, first = views.read(
            beams, start, step, too_close, self.range_max, np.empty((0, 2))
        )
        new_parts = self._mask_own_parts(ranges, first, extent.own)
        return Shown(ranges, first, np.arange(DIRECTIONS), too_close, new_parts)

    def _remember(
        self, view: View, shown: Shown, cells: Cells, returned: np.ndarray, look: surfaces.Look
    ) -> tuple[np.ndarray, int]:
        near = np.hypot(self.points[:, 0] - view.x, self.points[:, 1] - view.y) < ARC_NEAR
        self.points = self.points[near | (self.points[:, surfaces.TIME] > look.time - ARC_LASTS)]
        # No echo is its usual answer, so every beam is taken to work. An echo counts at once.
        working, look = np.full(DIRECTIONS, look.time), look._replace(needed=1.0)
        forgotten, _ = super()._remember(
            view, shown, cells, working, look._replace(sees_from=self.range_min)
        )
        return forgotten[:0], 0


@dataclass
class CliffSensor(_Beam):
    drops: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    """Where it has found no floor, in the steady frame, each with `Motion.variance` then."""

    def __post_init__(self) -> None:
        if self.drops.shape[1:] != (3,) or not np.isfinite(self.drops).all():
            raise ValueError("a cliff sensor's drops are not usable")

    def use(self, placed: Placed, motion: Motion) -> bool:
        """Returns whether its drops have changed."""
        reading, at = placed.reading, self.mount
        x, y, z = at.matrix[:3, 0].tolist()
        expected = at.z / -z
        self.stream.refresh(Reason.STALE_SCAN)
        spot = compose(motion.pose(placed.time), (at.x + x * expected, at.y + y * expected, 0.0))
        if reading.min_range == reading.max_range:
            floor = reading.range < 0
        else:  # NaN and 0 are no return
            farthest = min(
                expected + self.profile.step / -z + 2 * self.sensor.noise, reading.max_range
            )
            floor = reading.range == -math.inf or 0 < reading.range < farthest
        elsewhere = np.hypot(*(self.drops[:, :2] - spot[:2]).T) > SPOT / 2
        found = np.empty((0, 3)) if floor else [(*spot[:2], motion.variance)]
        self.drops = np.vstack([self.drops[elsewhere], found])[-MOST_DROPS:]
        return not (floor and elsewhere.all())

    def hazards(self, variance: float) -> np.ndarray:
        found = still(self.drops[:, :2], SPOT, Kind.DROP)
        found[:, RADIUS] += np.minimum(3 * np.sqrt(variance - self.drops[:, 2]), MAX_DRIFT)
        return found
