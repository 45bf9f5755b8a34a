"""A planar lidar: from each of its scans to a view."""

from dataclasses import dataclass

import numpy as np

from crl_shield.decision import Reason
from crl_shield.messages import Range, Rays, Scan, compose, relative
from crl_shield.robot.sensors import Lidar
from crl_shield.sensing import health, surfaces, views
from crl_shield.sensing.motion import Motion
from crl_shield.sensing.source import Extent
from crl_shield.sensing.tracker import Horizons, Shown, Tracker
from crl_shield.sensing.views import View

_NO_MASKS = np.empty((0, 2))


@dataclass
class LidarTracker(Tracker):
    @property
    def sensor(self) -> Lidar:
        return self.profile.lidar[self.index]

    def receive(self, now: float, reading: Scan | Rays | Range) -> None:
        assert isinstance(reading, Scan)
        super().receive(now, reading._replace(ranges=np.array(reading.ranges, np.float32)))

    def _flaw(self, reading: Scan) -> Reason | None:
        return None if views.well_formed(reading) else Reason.INVALID_SCAN

    def _duration(self, reading: Scan) -> float:
        """A value that no lidar has is taken for unknown."""
        duration = float(reading.time_increment) * (len(reading.ranges) - 1)
        return duration if abs(duration) <= 1 else 0.0

    def _read(
        self, time: float, reading: Scan, motion: Motion, extent: Extent, horizons: Horizons
    ) -> Shown | None:
        scan, lidar, (x, y, yaw, sense) = reading, self.sensor, self.placement
        self.range_min = max(float(scan.range_min), lidar.range_min)
        too_close = max(float(scan.range_min) or self.range_min, 2 * views.ERROR_CODES)
        ranges, beams, first = views.read(
            scan.ranges,
            float(yaw + sense * scan.angle_min),
            float(sense * scan.angle_increment),
            too_close,
            float(scan.range_max),
            _masked_beams(lidar, scan),
        )
        new_parts = self._mask_own_parts(ranges, first, extent.own)
        sighted, covered = views.count_returns(ranges, too_close)
        if not sighted and (covered or not lidar.open_field):
            self.stream.fault = Reason.BLIND_LIDAR
            return None
        if sighted and self._is_frozen(scan.ranges, scan.ranges, time, motion):
            return None
        self.range_max, source = float(scan.range_max), np.arange(len(ranges))
        if duration := self._duration(scan):
            ages = np.linspace(abs(duration), 0, 5)[:: 1 if duration > 0 else -1].tolist()
            last = compose(motion.reported(time), (x, y, 0.0))
            poses = [relative(last, compose(motion.reported(time - a), (x, y, 0.0))) for a in ages]
            if max(map(abs, (*poses[0], *poses[2], *poses[4]))) > 0.002:
                ranges, source = views.straighten(
                    ranges, beams, first, np.array(poses), len(scan.ranges)
                )
        return Shown(ranges, first, source, too_close, new_parts)

    def _judge_beams(self, view: View, source: np.ndarray, time: float) -> None:
        if not self.sensor.open_field:
            near, far = self.sees_from + 2 * surfaces.FRINGE, 0.8 * self.range_max
            vanished = health.find_vanished(tuple(view), tuple(self.view), near, far)
            health.mark_silent(view.ranges, source, vanished, self.record, time, self.range_max)


def _masked_beams(lidar: Lidar, scan: Scan) -> np.ndarray:
    """The profile's masks, as [from, to] pairs of beam numbers."""
    if not lidar.masked:
        return _NO_MASKS
    return np.sort((np.array(lidar.masked) - scan.angle_min) / scan.angle_increment, axis=1)
