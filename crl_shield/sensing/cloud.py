"""A 3-D lidar or a depth camera. What stands upright in its clouds is followed as a scan's returns
are. Ledges, which are low or hang, and the floor come on top."""

import math
from dataclasses import dataclass, field

import numpy as np
from numba import njit

from crl_shield.decision import Reason
from crl_shield.messages import MAX_POINTS, Pose, Rays, place, seen_from
from crl_shield.robot.sensors import CloudSensor, Mount3D
from crl_shield.safety import hazards
from crl_shield.sensing import floor_profile, health, heights, rays, relief, slopes, surfaces, views
from crl_shield.sensing.cells import Cells
from crl_shield.sensing.floor import Floor
from crl_shield.sensing.motion import Motion
from crl_shield.sensing.rays import BEARINGS
from crl_shield.sensing.relief import EVERY, LEDGES, RANGE, UPRIGHT
from crl_shield.sensing.source import Extent
from crl_shield.sensing.tracker import NO_VIEW, Horizons, Shown, Tracker
from crl_shield.sensing.views import BLIND, NO_RETURN, SHADED, SILENT, View, runs

CLEAR = 1000.0
"""The range that stands for a bearing where rays have passed, and met nothing in the way, m."""
SPARE = 0.2
"""The most that is kept from a drop, m."""
REACH_UNDER = 0.4
"""Under what only an upper tier would touch, floor counts this far in, m."""
BLINDEST = 5.0
"""A sensor that sees the floor does so within so many times its own height."""
MISPLACED = 0.06
"""The most error in placing a cloud, for a point 1 m away, m."""
FOOT = 0.25
"""A ledge this near to a walker's legs is their foot, and goes with them, m."""
_ALL_ROUND = np.arange(BEARINGS)
_WAYS = np.exp(1j * math.tau / BEARINGS * _ALL_ROUND[::EVERY])


@dataclass
class Layer:
    """The ledges in the way of one tier."""

    points: np.ndarray = field(default_factory=lambda: np.empty((0, surfaces.COLUMNS)))
    view: View = NO_VIEW

    def __post_init__(self) -> None:
        if self.points.shape[1:] != (surfaces.COLUMNS,) or not np.isfinite(self.points).all():
            raise ValueError("a layer's points are not usable")


@dataclass
class CloudTracker(Tracker):
    relies_on_memory = True
    ledges: list[Layer] = field(default_factory=list)
    sight: np.ndarray = field(default_factory=lambda: np.full(BEARINGS, BLIND))
    """How far each bearing of the last view is free, at every height."""
    blind: float = math.inf
    """The range at which its lowest rays meet level floor, m."""
    stretches: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    nearest_floor: np.ndarray = field(default_factory=lambda: np.full((BEARINGS, 2), np.nan))
    """These two are from `relief.classify`, of the last cloud."""
    landed: np.ndarray = field(default_factory=lambda: np.full((2, len(_WAYS), 3), np.nan))
    landed_from: tuple[float, float] = (math.inf, math.inf)
    """Where the lowest rays of two earlier clouds met the floor; where the later was taken."""
    downhill: np.ndarray = field(default_factory=lambda: np.zeros(slopes.WAYS))
    """From `slopes.downhill`, of the last cloud."""
    well_placed: bool = True
    """If the last cloud was not, it neither shows floor nor refutes a ledge."""
    floorless: bool = False
    """The last cloud showed no floor, though no wall was in the way."""

    def __post_init__(self) -> None:
        super().__post_init__()
        shapes = self.sight.shape, self.nearest_floor.shape, self.landed.shape
        if shapes != ((BEARINGS,), (BEARINGS, 2), (2, len(_WAYS), 3)):
            raise ValueError("a cloud sensor's arrays are not usable")

    @property
    def sensor(self) -> CloudSensor:
        return self.profile.cloud[self.index - len(self.profile.lidar)]

    @property
    def mount(self) -> Mount3D:
        mount = self.tf_mount or self.sensor.mount
        assert isinstance(mount, Mount3D)
        return mount

    @property
    def corrects_pose(self) -> bool:
        """A planar lidar does it better."""
        return not self.profile.lidar

    @property
    def free(self) -> View:
        return self.view._replace(ranges=self.sight)

    def _flaw(self, reading: Rays) -> Reason | None:
        if reading.size > MAX_POINTS:
            return Reason.CLOUD_TOO_LARGE
        return None if rays.well_formed(reading) else Reason.INVALID_SCAN

    def _read(
        self, time: float, reading: Rays, motion: Motion, extent: Extent, horizons: Horizons
    ) -> Shown | None:
        sensor, at, profile = self.sensor, self.mount, self.profile
        if not len(reading.ranges):
            self.stream.fault = Reason.BLIND_LIDAR
            return None
        about = at.x, at.y, at.z, sensor.noise, profile.step, profile.shield.margin
        first, self.blind = self.blind == math.inf, min(self.blind, BLINDEST * at.z)
        for _ in range(1 + first):  # the first cloud gives the blind range
            setting = relief.Setting(*about, self.blind, horizons.floor)
            things, sight, stretches, nearest, self.blind = relief.classify(
                *reading[:3], extent.own, extent.tops, tuple(map(float, setting))
            )
        ranges = things[UPRIGHT, RANGE]
        sighted = views.nearest_return(ranges, 0.0) < NO_RETURN
        if sighted and self._is_frozen(np.array([reading.checksum]), ranges, time, motion):
            return None
        if self.record.shape[1] != BEARINGS:
            self.record = health.new_record(BEARINGS)
        _mark_unseen(sight, things, self.record, time)
        self.sight, self.stretches, self.nearest_floor = sight, stretches, nearest
        turned = math.remainder(
            motion.reported(time)[2] - motion.reported(time - reading.duration)[2], math.tau
        )
        skew = abs(turned - reading.turned) + motion.turn_error * abs(turned)
        self.downhill = slopes.downhill(reading[:3], things[UPRIGHT])
        self.range_min, self.range_max = 0.0, sensor.range_max
        return Shown(ranges, 0.0, _ALL_ROUND, 0.0, False, (reading[:3], things, skew))

    def _remember(
        self, view: View, shown: Shown, cells: Cells, returned: np.ndarray, look: surfaces.Look
    ) -> tuple[np.ndarray, int]:
        beams, things, skew = shown.relief
        self.well_placed = not self.lost and skew + look.turn_error + look.shift_error < MISPLACED
        self.ledges += [Layer() for _ in range(len(things) - LEDGES - len(self.ledges))]

        def update(old: np.ndarray, layer: int, before: View) -> tuple[np.ndarray, np.ndarray, int]:
            ranges = things[layer, RANGE]
            now = np.minimum(ranges, CLEAR), *view[1:]
            about = self.mount.z, look.tolerance, look.variance
            unseen = heights.overlooked(old, now, things[layer], beams, *about)
            unseen |= layer != UPRIGHT and not self.well_placed
            new, forgotten, _ = surfaces.update(
                old, now, tuple(before), cells, returned, tuple(look), unseen
            )
            ranges[now[0] == NO_RETURN] = NO_RETURN
            specks = heights.count_specks(old, now, beams)
            return heights.completed(new, now, things[layer], look.time), forgotten, specks

        self.points, forgotten, specks = update(self.points, UPRIGHT, self.view)
        for layer, ledges in enumerate(self.ledges, LEDGES):
            if len(ledges.points) or views.nearest_return(things[layer, RANGE], 0.0) < look.horizon:
                points, _, more = update(ledges.points, layer, ledges.view)
                specks += more
                for x, y, radius in self.people.walkers().tolist():
                    points = points[np.hypot(points[:, 0] - x, points[:, 1] - y) > radius + FOOT]
                ledges.points = points
            ledges.view = view._replace(ranges=things[layer, RANGE])
        return forgotten, specks

    def drop_inside(self, extent: Extent, base: Pose, depth: float, before: float) -> None:
        super().drop_inside(extent, base, depth, before)
        for tier, ledges in enumerate(self.ledges):
            if len(ledges.points):
                parts = extent.footprint[tier:] if tier else extent.own
                ledges.points = surfaces.drop_inside(ledges.points, parts, base, depth, before)

    def hazards(self, base: Pose, horizon: float, variance: float) -> list[np.ndarray]:
        found = super().hazards(base, horizon, variance)
        for tier, ledges in enumerate(self.ledges):
            if len(ledges.points):
                found.append(surfaces.as_hazards(ledges.points, *base[:2], horizon, variance))
                if tier:
                    found[-1][:, [hazards.OVER, hazards.KIND]] = tier, hazards.Kind.OVERHEAD
        return found

    def map_floor(self, floor: Floor, base: Pose, body: np.ndarray, variance: float) -> None:
        """Add the floor in the last cloud, which was taken with the base frame at `base`."""
        if not self.well_placed:
            return
        sensor, nearest = self.view[1:], self.nearest_floor
        floor.spare = max(floor.spare, min(self.profile.step * self.blind / self.mount.z, SPARE))
        reach = np.full(BEARINGS, np.inf)  # floor under a ledge, or on it, is of no use
        for tier, ledges in enumerate(self.ledges):
            heights.shorten(reach, ledges.points, tuple(self.view), REACH_UNDER * (tier > 0))
        floor.take(self.stretches, reach, sensor, variance)
        landed = nearest[::EVERY]
        if (np.abs(landed[:, 1]) > self.profile.step).any():
            earlier = self.landed.copy()
            earlier[..., :2] = seen_from(sensor, earlier.reshape(-1, 3)).reshape(2, -1, 2)
            swept = floor_profile.swept(earlier, nearest, self.sight, self.profile.step, EVERY)
            enclosed = floor_profile.enclosed(nearest, self.profile.step, EVERY)
            floor.take(np.vstack([enclosed, swept]), reach, sensor, variance)
        if math.dist(sensor[:2], self.landed_from) > 1.2 * floor_profile.BASELINE:
            places = (landed[:, 0] * _WAYS).view(float).reshape(-1, 2)
            newest = np.column_stack([place(np.array([sensor]), places), landed[:, 1]])
            self.landed, self.landed_from = np.stack([self.landed[1], newest]), sensor[:2]
        looks = self.sight[::EVERY] > 0
        self.floorless = np.isnan(landed[:, 0]).all() and self.sight.max() > 2 * min(self.blind, 1)
        if looks.mean() < 0.5 and (np.abs(landed[looks, 1]) <= self.profile.step).any():
            way = float(np.angle(_WAYS[looks].sum()))
            ahead = self.mount.x * math.cos(way) + self.mount.y * math.sin(way) + self.blind
            margin = self.profile.shield.margin
            floor.assume_lane((*base[:2], base[2] + way), body, margin, ahead, variance)

    def forget_times(self) -> None:
        super().forget_times()
        self.landed = np.full_like(self.landed, np.nan)


@njit(cache=True)
def _mark_unseen(sight: np.ndarray, things: np.ndarray, record: np.ndarray, time: float) -> None:
    """Give each bearing without a return the code that says why, in `sight` and in every layer."""
    for k in range(BEARINGS):
        record[health.DEAD, k] = sight[k] < 0
        if sight[k] > 0:
            record[health.RETURNED, k] = time
        elif record[health.RETURNED, k] > -np.inf:
            sight[k] = SILENT
    for start, length in runs(sight == BLIND):
        for k in range(start, start + length * (length * math.tau / BEARINGS <= health.NARROW)):
            sight[k % BEARINGS] = SHADED
    for unseen in np.flatnonzero(sight < 0):
        things[:, RANGE, unseen] = sight[unseen]
