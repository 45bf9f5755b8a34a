"""Everything that the robot must keep clear of, as points in the odometry frame."""

import cmath
import math

import numpy as np

from crl_shield.barrier.convex import NORMALS, placed
from crl_shield.messages import Pose, Scan, compose, relative
from crl_shield.robot.profile import Profile
from crl_shield.shield import scans
from crl_shield.shield.decision import Reason
from crl_shield.shield.tables import Tables

NONE = np.empty((3, 0))
_OBSTACLE = Reason.OBSTACLE


def well_formed(scan: Scan) -> bool:
    return (
        2 <= len(scan.ranges) <= scans.MAX_BEAMS
        and math.isfinite(scan.angle_min + scan.stamp)
        and 1e-5 < abs(scan.angle_increment) < 0.25
        and 0 <= scan.range_min < scan.range_max
    )


class Obstacles:
    """`points` holds the marks, then the edge of what has never been seen, then lidar hits."""

    def __init__(self, profile: Profile) -> None:
        self._lidars = profile.lidar
        self._placements = [lidar.placement for lidar in profile.lidar]
        self._masks = [np.array(lidar.masked, float).reshape(-1, 2) for lidar in profile.lidar]
        # Points are also needed where the robot may be by the time a scan is replaced.
        self._slack = profile.limits.linear * max(lidar.timeout for lidar in profile.lidar)
        self._margin, self._drift = profile.shield.margin, profile.odometry.drift
        self._scanned_at: dict[int, Pose] = {}
        self._marks = self._unseen = NONE
        self._hits = [NONE] * len(self._lidars)
        self._seen = np.empty((0, 0), np.int64)
        self._gather()

    def change_frame(self, old: Pose, new: Pose) -> None:
        """The robot's pose `old` is now called `new`.

        Hits move along, for some are too near to be seen again. What was free is no longer known.
        """
        shift = np.array([compose(new, relative(old, (0.0, 0.0, 0.0)))])
        self._hits = [
            np.vstack([placed(hits[:2].T, shift).T, hits[2]]).copy() for hits in self._hits
        ]
        self._unseen, self._seen = NONE, np.empty((0, 0), np.int64)
        self._scanned_at = dict.fromkeys(self._scanned_at, new)
        self._gather()

    def set_marks(self, points: np.ndarray) -> None:
        self._marks = np.vstack([points.T, np.zeros(len(points))])
        self._gather()

    def add_scan(self, scan: Scan, base: Pose, tables: Tables) -> Reason | None:
        """Take in a scan made with the robot at `base`. Returns the lidar's fault, if any."""
        ranges, first, step, range_min, range_max, _, i, _ = scan
        first = float(first)
        step = float(step)
        range_min = float(range_min)
        range_max = float(range_max)
        beams, hits, too_close = scans.read_beams(
            np.ascontiguousarray(ranges, np.float32),
            first,
            step,
            range_min,
            range_max,
            self._masks[i],
        )
        if not hits and (too_close or not self._lidars[i].open_field):
            return Reason.BLIND_LIDAR
        mount_x, mount_y, mount_yaw, sense = self._placements[i]
        x, y, first = compose(base, (mount_x, mount_y, mount_yaw + sense * first))
        step *= sense
        view, cell = tables.reach + self._slack, 1.4 * self._margin  # the cells' margins overlap
        horizon = view + math.hypot(mount_x, mount_y) + 2 * cell
        (x0, y0, yaw0), self._scanned_at[i] = self._scanned_at.get(i, base), base
        turned = abs(math.remainder(base[2] - yaw0, math.tau))
        driven = math.hypot(base[0] - x0, base[1] - y0) + tables.body * turned
        # Drift grows with the root of the way, so σ per metre is at most 2.25 σ short of 3 σ √way.
        self._hits[i] = scans.update_points(
            self._hits[i], beams, x, y, first, step, range_min, range_max, horizon,
            base[0], base[1], self._drift * driven,
        )  # fmt: skip
        if not scans.all_round(len(beams), step) or self._masks[i].size or self._seen.size:
            size = 2 * math.ceil(view / cell)
            # The robot is taken to start with its margin free, but may not claim more by creeping.
            # The frontier takes one cell back.
            under = tables.zone[::4] + (0 if self._seen.size else self._margin + cell)
            if len(self._seen) != size:
                self._regrid(size)
            body = np.empty((len(under), 3))
            body[:, :2] = (_NORMALS * cmath.rect(1, base[2])).view(float).reshape(-1, 2)
            body[:, 2] = under
            known = np.concatenate(self._hits, axis=1)
            self._unseen = scans.unseen_frontier(
                self._seen, cell, beams, x, y, first, step, base[0], base[1], body, known
            )
        self._gather()
        return None

    def _regrid(self, size: int) -> None:
        numbers = self._seen[self._seen != scans.NEVER]
        columns = (numbers + (1 << 31)) >> 32
        self._seen = np.full((size, size), scans.NEVER)
        self._seen[columns % size, (numbers - (columns << 32)) % size] = numbers

    def _gather(self) -> None:
        self.marks = self._marks.shape[1]
        self._first_hit = self.marks + self._unseen.shape[1]
        if self._first_hit or len(self._hits) > 1:
            parts = self._marks, self._unseen, *self._hits
            self.points = np.ascontiguousarray(np.concatenate(parts, axis=1))
        else:
            self.points = self._hits[0]

    @property
    def hits(self) -> np.ndarray:
        """The (n, 2) points that a lidar has returned."""
        return self.points[:2, self._first_hit :].T

    @property
    def hidden(self) -> np.ndarray:
        """The (n, 2) marks, and the edge of what has not been seen."""
        return self.points[:2, : self._first_hit].T

    def reason(self, index: int) -> Reason:
        """What kind of thing `points[:, index]` is."""
        if index >= self._first_hit:
            return _OBSTACLE
        return Reason.UNSEEN if index >= self.marks else Reason.MARKED


_NORMALS = NORMALS[::4] @ (1, 1j)
