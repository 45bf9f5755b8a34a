"""Escape: how a robot that has come to rest inside its pad gets out.

There, even standing still fails the check. So, for tubes slower than a creep, each nearby hazard
gives up the pad and keeps a clearance of its own instead:

- what it had when the escape began, less one ALLOWANCE for the whole escape; or,
- if it lies behind a surface that the robot is already that close to, the least of those
  clearances. This lets the robot slide along a wall, and needs averaged scans.

An escape begins anew, with a new allowance, only once the robot has been clear of its pad.

Its own history is kept in the odometry's frame. Fitting scans makes the steady frame jump by a
centimetre, which would pass for room.
"""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from crl_shield.messages import Pose, compose, place, relative, seen_from
from crl_shield.safety import convex
from crl_shield.safety.hazards import (
    COLUMNS,
    CREEP,
    KIND,
    OVER,
    PADDED,
    RADIUS,
    SPREAD,
    TOLERATES,
    Kind,
    still,
)
from crl_shield.sensing import averaging, surfaces
from crl_shield.sensing.motion import Motion
from crl_shield.sensing.people import BODY
from crl_shield.sensing.surroundings import Surroundings
from crl_shield.sensing.tracker import Tracker

ALLOWANCE = 0.002
"""m."""
SLOW_PAD = 0.375
"""The pad of a stop from a creep, as a share of the margin."""
NEAR = 0.12
"""Hazards up to this far beyond the margin take part, m."""
FEW, ENOUGH, MOST = 6, 15, 30
"""The scans that are averaged: at least; before the robot may slide along a surface; at most."""
STRETCH = 0.12
"""Scans from farther back along the way than this have drifted too much to be averaged, m."""


@dataclass
class Escape:
    start: Pose | None = None
    """Where the escape began, by odometry; None while the robot is not cramped."""
    floor: float = math.inf
    """The clearance for sliding along a surface, once it has been measured, m."""
    scans: dict[int, deque[tuple[float, float, np.ndarray]]] = field(default_factory=dict)
    """Per lidar: each scan's time, `Motion.travelled`, and its (n, 2) nearby returns."""

    def hazards(self, now: float, around: Surroundings, parts: np.ndarray) -> np.ndarray:
        """What to check against, in the steady frame. Call it whenever the hazards have changed."""
        hazards, margin = around.hazards(), around.profile.shield.margin
        if self.start is None and not around.motion.resting:
            return hazards
        pose = around.motion.pose(now)
        near = _near(hazards, pose, parts, margin + NEAR + BODY)
        near &= (hazards[:, SPREAD] == 0) & (hazards[:, TOLERATES] <= CREEP)
        near &= _near(hazards, pose, parts, margin + NEAR) | (hazards[:, KIND] == Kind.PERSON)
        close, gaps = hazards[near], _gaps(hazards[near], pose, parts)
        if not (gaps - close[:, RADIUS] <= margin).any():
            self.start, self.floor, self.scans = None, math.inf, {}
            return hazards
        depth = MOST
        if any(around.motion.slip):
            self.scans = {}  # odometry may have misplaced them
        for lidar in around.trackers:
            close, scans = self._averaged(close, lidar, around.motion, now, parts, margin)
            depth = min(depth, scans)
        gaps, pad = _gaps(close, pose, parts), SLOW_PAD * margin + close[:, RADIUS]
        if self.start is None or (depth >= ENOUGH and (gaps > pad).all()):
            self.start, self.floor = around.motion.reported(now), math.inf
        start = compose(around.motion.frame, self.start)

        # A surface that has appeared where the robot stood at first must not be driven into.
        keep = np.maximum(_gaps(close, start, parts), np.minimum(gaps, ALLOWANCE)) - ALLOWANCE
        returned = close[:, KIND] == Kind.OBSTACLE
        if depth >= ENOUGH and returned.any():
            if self.floor == math.inf:
                self.floor = max(float(keep[returned].min()), 0.0)
            sliding = returned & _behind(close, returned & (gaps <= pad), pose, parts, self.floor)
            keep[sliding] = np.minimum(keep[sliding], self.floor)
        slow = close.copy()
        slow[:, RADIUS], slow[:, PADDED] = np.minimum(keep, pad), 0
        close[:, TOLERATES] = CREEP
        return np.vstack([close, slow, hazards[~near]])

    def follow_odometry(self, before: Pose, after: Pose) -> None:
        """Given `Motion.frame` before and after a reading. They differ if odometry was reset."""
        if self.start is not None and after != before:
            self.start, self.scans = relative(after, compose(before, self.start)), {}

    def _averaged(
        self,
        close: np.ndarray,
        lidar: Tracker,
        motion: Motion,
        now: float,
        parts: np.ndarray,
        margin: float,
    ) -> tuple[np.ndarray, int]:
        """`close` with this lidar's averages in place of its returns, and the scans behind them."""
        scans, points = self.scans.setdefault(lidar.index, deque(maxlen=MOST)), lidar.points
        pose, travelled = motion.pose(now), motion.travelled
        if not scans or scans[-1][0] != lidar.viewed:
            new = points[:, surfaces.TIME] == lidar.viewed
            new = points[new & (points[:, surfaces.EVIDENCE] == surfaces.BELIEVED), :2]
            new = new[_near(new, pose, parts, margin + NEAR)]
            scans.append((lidar.viewed, travelled, seen_from(motion.frame, new)))
        while scans and scans[0][1] < travelled - STRETCH:
            scans.popleft()
        if len(scans) < FEW:
            return close, len(scans)
        x, y, _ = compose(pose, (*lidar.placement[:2], 0.0))
        noise = lidar.sensor.noise
        returns = place(np.array([motion.frame]), np.vstack([scan[2] for scan in scans]))
        means, counts = averaging.average(returns, x, y, noise)
        same = averaging.explained(close[:, :2].copy(), x, y, noise, means, counts)
        same &= close[:, KIND] == Kind.OBSTACLE
        averages = still(means[counts > 0], 0.0, Kind.OBSTACLE)
        return np.vstack([close[~same].reshape(-1, COLUMNS), averages]), len(scans)


def _near(points: np.ndarray, pose: Pose, parts: np.ndarray, within: float) -> np.ndarray:
    """Which points are within so many metres of the box round the footprint."""
    (x, y), box = seen_from(pose, points).T, parts[:, :: convex.LEFT].max(axis=0) + within
    return np.asarray((x < box[0]) & (y < box[1]) & (-x < box[2]) & (-y < box[3]))


def _gaps(points: np.ndarray, pose: Pose, parts: np.ndarray) -> np.ndarray:
    """Each hazard's distance from the parts of the footprint at `pose` that can touch it, m."""
    along = seen_from(pose, points) @ convex.NORMALS.T
    gaps = np.array([(along - part).max(axis=1) for part in parts])
    gaps[np.arange(len(parts))[:, None] < points[:, OVER]] = np.inf
    return np.asarray(gaps.min(axis=0))


def _behind(
    points: np.ndarray, touching: np.ndarray, pose: Pose, parts: np.ndarray, floor: float
) -> np.ndarray:
    """Which points are at least `floor` m out on a side of the robot that has a `touching` one."""
    gaps = seen_from(pose, points) @ convex.NORMALS.T - parts.max(axis=0)
    sides = np.unique(gaps[touching].argmax(axis=1))
    return np.asarray((gaps[:, sides] >= floor).any(axis=1))
