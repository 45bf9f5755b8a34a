"""Whom the robot's lidars have shown, and where they do not look at all."""

import math
from collections.abc import Sequence

import numpy as np

from crl_shield.messages import Scan
from crl_shield.robot.sensors import Lidar
from crl_shield.sim.faults import HIDING, Fault

IN_VIEW = 1.0
"""Someone is in view if every scan of so many seconds has had a return from them."""


class Sight:
    """With several lidars, a return in the latest scan of any one will do."""

    def __init__(self, lidars: Sequence[Lidar], faults: Sequence[Fault], people: int) -> None:
        self._lidars = lidars
        filtered = [(f.bearing, f.dead_width) for f in faults if f.name in HIDING and not f.start]
        self._blind = [[*filtered, *_blind_sectors(lidar)] for lidar in lidars]
        """Per lidar, the middle and the width of each sector that it never looks at, rad."""
        self._shown: dict[int, np.ndarray] = {}
        self._missed, self._unwatched = np.full((2, people), -math.inf)

    def scanned(self, time: float, scan: Scan, struck: np.ndarray, places: np.ndarray) -> None:
        """`struck` has, per beam, whom its return is from, or a negative number.

        `places` are the people's, as x + iy in the base frame.
        """
        beams = np.flatnonzero(struck >= 0)
        beams = beams[self._looks(scan.lidar, scan.angle_min + scan.angle_increment * beams)]
        self._shown[scan.lidar] = np.bincount(struck[beams], minlength=len(places)) > 0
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
        """Whether a scan of the last `IN_VIEW` seconds missed them where no lidar looks."""
        return bool(self._unwatched[person] >= now - IN_VIEW)

    def watches(self, places: np.ndarray) -> np.ndarray:
        """Per x + iy in the base frame, whether any lidar looks that way."""
        watched = np.zeros(len(places), bool)
        for index, lidar in enumerate(self._lidars):
            x, y, yaw, sense = lidar.placement
            watched |= self._looks(index, sense * (np.angle(places - complex(x, y)) - yaw))
        return watched

    def _looks(self, lidar: int, angles: np.ndarray) -> np.ndarray:
        looks = np.ones(len(angles), bool)
        for middle, width in self._blind[lidar]:
            looks &= np.cos(angles - middle) < math.cos(width / 2)
        return looks


def _blind_sectors(lidar: Lidar) -> list[tuple[float, float]]:
    behind = [(math.pi, math.tau - lidar.fov)] if lidar.fov < math.tau - 1e-3 else []
    return behind + [((start + end) / 2, end - start) for start, end in lidar.masked]
