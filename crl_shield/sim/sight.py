"""Whom the robot's sensors have shown, and where they do not look at all."""

import math
from collections.abc import Sequence

import numpy as np

from crl_shield.messages import Scan
from crl_shield.robot.sensors import Lidar, RangeSensor, Sensor
from crl_shield.sim.faults import HIDING, Fault

IN_VIEW = 1.0
"""Someone is in view if every scan of so many seconds has had a return from them."""


class Sight:
    """With several sensors, a return in the latest reading of any one will do."""

    def __init__(self, sensors: Sequence[Sensor], faults: Sequence[Fault], people: int) -> None:
        self._sensors = sensors
        filtered = [(f.bearing, f.dead_width) for f in faults if f.name in HIDING and not f.start]
        self._blind = [_blind_sectors(sensor, filtered) for sensor in sensors]
        """Per sensor, the middle and the width of each sector that it never looks at, rad."""
        self._shown: dict[int, np.ndarray] = {}
        self._missed, self._unwatched = np.full((2, people), -math.inf)

    def scanned(self, time: float, scan: Scan, struck: np.ndarray, places: np.ndarray) -> None:
        """`struck` has, per beam, whom its return is from, or a negative number.

        `places` are the people's, as x + iy in the base frame.
        """
        beams = np.flatnonzero(struck >= 0)
        beams = beams[self._looks(scan.lidar, scan.angle_min + scan.angle_increment * beams)]
        self.returned(time, scan.lidar, struck[beams], places)

    def returned(self, time: float, sensor: int, people: np.ndarray, places: np.ndarray) -> None:
        """The same for a reading of any of the `sensors`, with returns from these `people`."""
        self._shown[sensor] = np.bincount(people, minlength=len(places)) > 0
        missed = ~self.shown()
        self._missed[missed] = time
        if all(self._blind):
            self._unwatched[missed & ~self.watches(places)] = time

    def shown(self) -> np.ndarray:
        """Per person, whether the latest scans have a return from them."""
        return np.asarray(np.any([*self._shown.values()], axis=0))

    def in_view(self, person: int, now: float) -> bool:
        return bool(self._missed[person] < now - IN_VIEW)

    def out_of_sight(self, person: int, now: float) -> bool:
        """Whether a scan of the last `IN_VIEW` seconds missed them where no sensor looks."""
        return bool(self._unwatched[person] >= now - IN_VIEW)

    def watches(self, places: np.ndarray) -> np.ndarray:
        """Per x + iy in the base frame, whether any sensor looks that way."""
        watched = np.zeros(len(places), bool)
        for index, sensor in enumerate(self._sensors):
            x, y, yaw, sense = sensor.placement
            watched |= self._looks(index, sense * (np.angle(places - complex(x, y)) - yaw))
        return watched

    def _looks(self, sensor: int, angles: np.ndarray) -> np.ndarray:
        looks = np.ones(len(angles), bool)
        for middle, width in self._blind[sensor]:
            looks &= np.cos(angles - middle) < math.cos(width / 2)
        return looks


def _blind_sectors(
    sensor: Sensor, filtered: list[tuple[float, float]]
) -> list[tuple[float, float]]:
    """In the angles that go with its `placement`."""
    if isinstance(sensor, RangeSensor) and sensor.is_cliff_sensor:
        return [(0.0, math.tau)]
    ahead = sensor.mount.yaw if sensor.mount and not isinstance(sensor, Lidar) else 0.0
    blind = [(ahead + math.pi, math.tau - sensor.fov)] if sensor.fov < math.tau - 1e-3 else []
    if isinstance(sensor, Lidar):
        blind += filtered + [((start + end) / 2, end - start) for start, end in sensor.masked]
    return blind
