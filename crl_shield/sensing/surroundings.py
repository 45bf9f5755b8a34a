"""Odometry and scans in; hazards, or the reason why there are none to trust, out."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crl_shield.decision import Reason
from crl_shield.messages import Odometry, Scan
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import Mount
from crl_shield.safety.hazards import COLUMNS, SPREAD
from crl_shield.sensing import health, people, surfaces
from crl_shield.sensing.free_space import WINDOW, FreeSpace
from crl_shield.sensing.marks import Marks
from crl_shield.sensing.motion import FRESH, Motion
from crl_shield.sensing.stream import LONGEST_WAIT, MAX_DELAY, Stream
from crl_shield.sensing.tracker import Horizons, LidarTracker

TRACKED = 3.0
"""Surfaces are followed from at least this far away, m."""
FORESIGHT = 1.5
"""People are followed from so many seconds of driving before they matter to the check."""


class Extent(NamedTuple):
    """How large the robot is. Regions are (parts, DIRECTIONS) supports in the base frame."""

    own: np.ndarray
    """A return from inside these is the robot's own."""
    footprint: np.ndarray
    reach: float
    """How far from the base frame a hazard can matter, m."""
    lasts: float
    """How long the longest stop takes, s."""
    tops: np.ndarray
    tiers: np.ndarray
    """The height in m and the outline of each tier of the body, lowest first."""


@dataclass
class Surroundings:
    profile: Profile
    motion: Motion
    odometry_stream: Stream
    lidars: list[LidarTracker]
    marks: Marks
    free_space: FreeSpace | None = None
    seen: np.ndarray = field(default_factory=lambda: np.empty((0, COLUMNS)))
    """The hazards that the lidars have shown or left unseen, in the steady frame."""
    among: np.ndarray = field(default_factory=lambda: np.empty((0, COLUMNS)))
    """Likewise, those for people. Those that stand still come first."""
    stuck: bool = False
    """Odometry has stood still while the robot drove. This holds until it changes, or the
    controller lets go for another try."""
    was_stuck: bool = False
    """The same, but only a change of odometry ends it."""

    def __post_init__(self) -> None:
        if {each.shape[1:] for each in (self.seen, self.among, self.marks.hazards)} != {(COLUMNS,)}:
            raise ValueError("the hazards have the wrong shape")

    @classmethod
    def unknown(cls, profile: Profile, radius: float, dead_time: float) -> "Surroundings":
        lidars = [
            LidarTracker(profile, i, Stream(each.timeout, each.clock_offset, Reason.NO_SCAN))
            for i, each in enumerate(profile.lidar)
        ]
        motion = Motion(profile, radius, dead_time)
        return cls(profile, motion, _odometry_stream(profile), lidars, Marks(profile))

    def hazards(self) -> np.ndarray:
        marked = self.marks.hazards if self.marks.marks else self.seen[:0]
        return np.concatenate([self.seen, marked, self.among])

    def forget_times(self) -> None:
        """Start again as if nothing had arrived yet. What is known of places stays."""
        self.odometry_stream = _odometry_stream(self.profile)
        self.motion.forget_times()
        for lidar in self.lidars:
            lidar.forget_times()

    def odometry(self, now: float, odometry: Odometry) -> bool | None:
        """Returns whether it follows on from the last without a break; None if it is not used."""
        stream, motion = self.odometry_stream, self.motion
        if not math.isfinite(sum(odometry)) or (taken := stream.taken(now, odometry.stamp)) is None:
            return None
        if stream.delay > MAX_DELAY:
            stream.silence = Reason.LATE_ODOMETRY
            return None
        if motion.last and odometry[:3] != motion.last[:3]:
            self.stuck = self.was_stuck = False
        if jumped := motion.absorb_jump(taken, odometry, stream.gap):
            # It may have been carried. Surfaces stay, for some are too near to be seen again.
            self.marks.forget_frame()
            self.free_space = None
            for lidar in self.lidars:
                lidar.forget_times()
        elif self.marks.marks and motion.history:
            self.marks.driven(math.dist(odometry[:2], motion.history[-1][1][:2]))
        continuous = not jumped and now <= stream.expires
        stream.refresh(Reason.STALE_ODOMETRY)
        motion.measure(max(taken, motion.history[-1][0]) if motion.history else taken, odometry)
        return continuous

    def scan(self, now: float, scan: Scan) -> None:
        self.lidars[scan.lidar].receive(now, scan)

    def mount(self, index: int, mount: Mount, frame: str) -> None:
        """TF says where a lidar sits. If that is news, what it has shown so far was misplaced."""
        lidar = self.lidars[index]
        if not mount.close_to(lidar.tf_mount or lidar.lidar.mount or Mount()):
            self.lidars[index] = lidar = LidarTracker(self.profile, index, lidar.stream)
            lidar.forget_times()
            self.free_space = None
        lidar.tf_mount, lidar.tf_frame = mount, frame

    def carry(self, now: float, footprint: np.ndarray) -> None:
        """The footprint has changed. What stood inside the new one is now a part of the robot."""
        for lidar in self.lidars:
            lidar.record[health.RETURNS] = 0
            if self.motion.history:
                lidar.drop_inside(footprint, self.motion.pose(now), 0.002, math.inf)

    def look(self, now: float, extent: Extent) -> bool:
        """Use the scans that wait. False if there is none."""
        used = False
        for lidar in self.lidars if now <= self.odometry_stream.expires else ():
            used |= bool(lidar.waiting) and self._look(lidar, now, extent)
        return used

    def _look(self, lidar: LidarTracker, now: float, extent: Extent) -> bool:
        motion, (own, footprint, reach, lasts, *_) = self.motion, extent
        top_speed, margin = self.profile.limits.linear, self.profile.shield.margin
        # Hazards are also needed wherever the robot may be by the time that this scan times out.
        horizon = reach + top_speed * lidar.stream.timeout
        tracked = max(horizon + top_speed * lidar.stream.delay + 0.3, TRACKED)
        farthest = reach + top_speed * max(lidar.stream.timeout, LONGEST_WAIT)
        if self.free_space is None or self.free_space.cell * WINDOW < horizon:
            self.free_space = FreeSpace(max(min(1.4 * margin, 0.07), 1.25 * farthest / WINDOW))
        cells = self.free_space.cells(motion.variance)
        # A person matters from as far away as they can walk during a scan's age and a stop.
        watched = reach + people.TOP_SPEED * (lasts + lidar.stream.delay + 1 / lidar.lidar.rate)
        horizons = Horizons(tracked, watched, watched + FORESIGHT * top_speed)
        if (forgotten := lidar.take(now, motion, own, cells, horizons)) is None:
            return False
        if max(lidar.unreported, lidar.unproven) > 1:
            # A robot that is carried or pushed is not stuck.
            self.stuck |= any(motion.unanswered(lidar.viewed - 1, lidar.viewed + FRESH))
            self.was_stuck |= self.stuck
            lidar.unreported = lidar.unproven = 0.0
        base = motion.pose(now)
        solid = np.concatenate(
            [
                surfaces.as_hazards(each.points, base[0], base[1], horizon, motion.variance)
                for each in self.lidars
            ]
        )
        # Far away, a thin post fits between two beams. That matters only once scans grow old.
        resolved = surfaces.THINNEST * len(lidar.view.ranges) / math.tau
        needed = reach + top_speed / lidar.lidar.rate + 3 * self.free_space.cell
        sight = min(lidar.range_max, max(resolved, needed))
        edge = self.free_space.update(
            lidar.view, sight, base, footprint, margin, horizon, motion.variance,
            solid, forgotten,
        )  # fmt: skip
        self.seen = np.concatenate([solid, edge])
        if self.profile.shield.people:
            self.among = self._people()
        return True

    def _people(self) -> np.ndarray:
        found = []
        for lidar in self.lidars:
            found.append(lidar.people.hazards)
            for other in self.lidars:
                if other is not lidar and len(other.view.ranges):
                    found[-1] = people.not_seen_by(tuple(other.view), found[-1])
        among = np.concatenate(found)
        return among[np.argsort(among[:, SPREAD] > 0, kind="stable")]

    def fault(self, now: float) -> Reason | None:
        if problem := self.odometry_stream.problem(now):
            return problem
        for lidar in self.lidars:
            if problem := lidar.stream.problem(now):
                return problem
        if self.stuck:
            return Reason.STUCK_ODOMETRY
        return Reason.OVERSPEED if self.motion.overspeed else None


def _odometry_stream(profile: Profile) -> Stream:
    return Stream(profile.odometry.timeout, profile.odometry.clock_offset, Reason.NO_ODOMETRY)
