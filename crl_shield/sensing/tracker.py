"""One lidar over time: from its scans to the surfaces that it has shown, and to its faults."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crl_shield.decision import Reason
from crl_shield.messages import Pose, Scan, compose, relative
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import Lidar, Mount, same_frame
from crl_shield.sensing import health, hiding, matching, surfaces, views
from crl_shield.sensing.free_space import Cells
from crl_shield.sensing.motion import FRESH, Motion
from crl_shield.sensing.people import TOP_SPEED, People
from crl_shield.sensing.stream import MAX_DELAY, Stream
from crl_shield.sensing.views import View

BLIND_AT_MOST = 0.3
"""The farthest that a lidar's real minimum range is taken to be, until it returns nearer, m."""
MOVED = 0.01
"""After so much travel, a scan must differ from the one before, m."""
WELL_PLACED, MISPLACED = 0.005, 0.15
"""A scan waits for odometry while its pose has more error than the first, and is left out if that
stays above the second. In m, for a point 1 m away."""
REFERENCE_LASTS = 0.5
"""Views are fitted to one reference for so many metres of travel, and twice as many seconds."""
SECOND_LOOK = 0.85
"""How far the robot may drive between a post coming into sight and being believed, m."""
STUCK = 0.05
"""Odometry is stuck if it stays the same while scans show the robot driving this far, m."""
UNPROVEN = 0.08
"""Or if the robot is told to drive this far into a blind sector, and no scan shows otherwise, m."""
CREDIT = 5.0
"""Scans that show it to stand allow up to so many times that distance more."""
NO_VIEW = View(np.empty(0), 0.0, 0.0, 0.0)


class Horizons(NamedTuple):
    """How far away each of these counts, m."""

    surfaces: float
    hidden: float
    people: float


@dataclass
class Reference:
    """The view that later ones are fitted to."""

    walls: np.ndarray
    seen_from: Pose
    time: float
    travelled: float
    agreed: float
    """When the robot's pose last agreed with it."""

    def __post_init__(self) -> None:
        if self.walls.shape[1:] != (4,) or len(self.walls) < 8:
            raise ValueError("a reference view has the wrong shape")


@dataclass
class LidarTracker:
    profile: Profile
    index: int
    stream: Stream
    frame: str = ""
    """Of the last scan."""
    tf_mount: Mount | None = None
    tf_frame: str = ""
    """Where TF puts the lidar, if it does, and under which name."""
    waiting: deque[tuple[float, Scan]] = field(default_factory=lambda: deque(maxlen=256))
    """Scans whose pose is not known yet, each with the time of its last beam."""
    points: np.ndarray = field(default_factory=lambda: np.empty((0, surfaces.COLUMNS)))
    record: np.ndarray = field(default_factory=lambda: health.new_record(1))
    view: View = NO_VIEW
    viewed: float = -math.inf
    range_max: float = 0.0
    reference: Reference | None = None
    last_ranges: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    last_changed: tuple[float, float] = (0.0, 0.0)
    """The time and `Motion.travelled` when the ranges last changed."""
    nearest: float = math.inf
    """The nearest believed return so far, m."""
    range_min: float = 0.0
    specks: float = 0.0
    """Returns per scan that were not there a second time."""
    lost: bool = False
    """The last view did not fit the one before, so what it shows may only seem new."""
    unreported: float = 0.0
    """The motion that odometry has missed, as a share of what shows it to be stuck."""
    unproven: float = 0.0
    """Likewise, the motion that it may have missed while no scan could tell."""
    people: People = field(default_factory=People)

    def __post_init__(self) -> None:
        shapes = self.points.shape[1:], len(self.record), self.record.ndim, self.view.ranges.ndim
        small = 0 < len(self.view.ranges) < 8 or not self.record.size
        finite = np.isfinite(self.points).all() and math.isfinite(sum(self.view[1:]))
        if shapes != ((surfaces.COLUMNS,), health.ROWS, 2, 1) or small or not finite:
            raise ValueError("a lidar's arrays are not usable")

    @property
    def lidar(self) -> Lidar:
        return self.profile.lidar[self.index]

    @property
    def placement(self) -> tuple[float, float, float, float]:
        return (self.tf_mount or self.lidar.mount or Mount()).placement

    @property
    def sees_from(self) -> float:
        return max(self.range_min, min(self.nearest, BLIND_AT_MOST))

    def receive(self, now: float, scan: Scan) -> None:
        stream, self.frame = self.stream, scan.frame
        if not views.well_formed(scan):
            stream.fault = Reason.INVALID_SCAN
        elif not same_frame(scan.frame, self.tf_frame or self.lidar.frame):
            stream.fault = Reason.WRONG_FRAME
        elif (taken := stream.taken(now, scan.stamp)) is None:
            return
        elif stream.delay > MAX_DELAY + max(_duration(scan), 0.0):
            stream.silence = Reason.LATE_SCAN
        else:
            # No beam was taken after the scan arrived, whatever its stamp says.
            ended = min(taken + max(_duration(scan), 0.0), float(now))
            self.waiting.append((ended, scan._replace(ranges=np.array(scan.ranges, np.float32))))

    def take(
        self,
        now: float,
        motion: Motion,
        footprint: np.ndarray,
        cells: Cells,
        horizons: Horizons,
    ) -> np.ndarray | None:
        """Use the newest scan whose pose is known, if any. Returns the points that it gives up."""
        while self.waiting and now - self.waiting[0][0] > MAX_DELAY + self.stream.timeout:
            self.waiting.popleft()
        for i in reversed(range(len(self.waiting))):
            time, scan = self.waiting[i]
            behind, ahead, turned = motion.uncertainty(time)
            error = max(behind, ahead) + turned
            limit = MISPLACED if time <= motion.history[-1][0] + FRESH else WELL_PLACED
            if error <= limit:
                for _ in range(i + 1):
                    self.waiting.popleft()
                errors = max(behind, ahead), turned
                return self._use(time, scan, errors, motion, footprint, cells, horizons)
        return None

    def _use(
        self,
        time: float,
        scan: Scan,
        errors: tuple[float, float],
        motion: Motion,
        footprint: np.ndarray,
        cells: Cells,
        horizons: Horizons,
    ) -> np.ndarray | None:
        lidar, (x, y, yaw, sense) = self.lidar, self.placement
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
        if not 0.9 <= len(ranges) / self.record.shape[1] <= 1.1:
            self.record = health.new_record(len(ranges))
        new_parts = health.mask_own_parts(ranges, x, y, first, footprint, lidar.noise, self.record)
        sighted, covered = views.count_returns(ranges, too_close)
        if not sighted and (covered or not lidar.open_field):
            self.stream.fault = Reason.BLIND_LIDAR
            return None
        if sighted and self._is_frozen(scan, time, motion):
            self.stream.silence = Reason.FROZEN_SCAN
            return None
        self.stream.refresh(Reason.STALE_SCAN)

        ranges, source = self._straightened(ranges, beams, first, time, scan, motion)
        view = self._fitted(ranges, (x, y, first), time, motion)
        stride = 0.15 + TOP_SPEED * min(time - self.viewed, 0.3)
        swing = motion.turn_error * abs(math.remainder(view.first - self.view.first, math.tau))
        motion.variance += self.lost * (swing / 3) ** 2
        tolerance = 0.015 + 4 * lidar.noise
        look = surfaces.Look(
            time=time,
            variance=motion.variance,
            noise=lidar.noise,
            tolerance=tolerance,
            too_close=too_close,
            range_min=self.range_min,
            sees_from=self.sees_from,
            horizon=horizons.surfaces,
            stride=stride,
            shift_error=errors[0],
            turn_error=errors[1],
            swing=swing * len(ranges) / math.tau,
            needed=self._evidence_needed(motion),
        )
        if self.profile.shield.people:  # before the returns in free space are put in doubt
            error = tolerance + sum(errors)
            self.people.follow(view, self.points, cells, time, horizons.people, error)
        returned = health.last_returns(source, self.record)
        self.points, forgotten, specks = surfaces.update(
            self.points, tuple(view), tuple(self.view), cells, returned, tuple(map(float, look))
        )
        # What a part of the robot has returned goes at once. A wall may seem inside by its noise.
        self.drop_inside(footprint, motion.pose(time), 0.002 if new_parts else tolerance, time)
        self.specks += (specks - self.specks) * (0.25 if specks > self.specks else 0.02)
        self.nearest = min(self.nearest, views.nearest_return(ranges, too_close))
        self.range_max = float(scan.range_max)
        if not lidar.open_field:
            near, far = self.sees_from + 2 * surfaces.FRINGE, 0.8 * self.range_max
            vanished = health.find_vanished(tuple(view), tuple(self.view), near, far)
            health.mark_silent(ranges, source, vanished, self.record, time, self.range_max)
        if self.profile.shield.people:
            returned = health.last_returns(source, self.record)
            known = returned, self.points, self.people.walkers()
            places = hiding.places(tuple(view), *known, horizons.hidden, self.range_max)
            away = float(footprint.max()) + self.profile.shield.margin
            base, v = motion.pose(time), motion.history[-1][1].linear
            self.people.add_hidden(view, time, places, base, v, away)
        self.view, self.viewed = view, time
        motion.confirmed_at = max(motion.confirmed_at, time)
        return forgotten

    def drop_inside(self, footprint: np.ndarray, base: Pose, depth: float, before: float) -> None:
        self.points = surfaces.drop_inside(self.points, footprint, base, depth, before)

    def _evidence_needed(self, motion: Motion) -> float:
        """The more specks there are, the more of them fall together by chance. But a fast robot
        with slow or late scans has no time for many looks."""
        wanted = 2.0 + (self.specks > 0.05) + (self.specks > 0.6) + 2 * (self.specks > 1.2)
        seconds = SECOND_LOOK / max(motion.span().speed(0), 0.01) - self.stream.delay
        return 1.0 if self.lost else min(wanted, seconds // max(self.stream.gap, 1e-3))

    def _is_frozen(self, scan: Scan, time: float, motion: Motion) -> bool:
        """The ranges are as before the robot moved; or, noise and all, before it was told to."""
        if scan.ranges.tobytes() != self.last_ranges.tobytes():
            self.last_ranges, self.last_changed = scan.ranges, (time, motion.travelled)
            return False
        since, travelled = self.last_changed
        if motion.travelled - travelled > MOVED or self.stream.silence is Reason.FROZEN_SCAN:
            return True
        return sum(motion.unanswered(since, time)) > MOVED and views.is_noisy(scan.ranges)

    def _straightened(
        self,
        ranges: np.ndarray,
        beams: np.ndarray,
        first: float,
        time: float,
        scan: Scan,
        motion: Motion,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The view from the pose at the last beam's time, and where each direction came from."""
        duration, mount = _duration(scan), (*self.placement[:2], 0.0)
        if duration:
            ages = np.linspace(abs(duration), 0, 5)[:: 1 if duration > 0 else -1].tolist()
            last = compose(motion.reported(time), mount)
            poses = [relative(last, compose(motion.reported(time - age), mount)) for age in ages]
            if max(map(abs, (*poses[0], *poses[2], *poses[4]))) > 0.002:
                return views.straighten(ranges, beams, first, np.array(poses), len(scan.ranges))
        return ranges, np.arange(len(ranges))

    def _fitted(self, ranges: np.ndarray, mount: Pose, time: float, motion: Motion) -> View:
        """The view in the steady frame. If it does not lie on the reference, the robot slipped."""
        view, reference = View(ranges, *compose(motion.pose(time), mount)), self.reference
        fitted, moved = matching.UNKNOWN, 0.0
        if reference and 0 < time - reference.time < 4 * REFERENCE_LASTS:
            dx, dy, turn, fitted = matching.fit(tuple(view), reference.walls, reference.seen_from)
            if moved := math.hypot(dx, dy) + abs(turn) / 2:
                view = View(ranges, view.x + dx, view.y + dy, view.first + turn)
                pose = compose(view[1:], relative(mount, (0.0, 0.0, 0.0)))
                seconds = max(time - reference.agreed, 0.01)
                motion.correct(time, pose, seconds, 1.5 * self.stream.gap)
                reference.agreed = time
        self.lost = fitted == matching.DISAGREES
        self._watch_odometry(view, time, moved, motion)
        if not (
            reference
            and math.dist(view[1:3], reference.seen_from[:2]) < REFERENCE_LASTS
            and motion.travelled - reference.travelled < REFERENCE_LASTS
            and 0 <= time - reference.time < 2 * REFERENCE_LASTS
        ):
            walls = matching.walls_of(*view)
            self.reference = Reference(walls, view[1:], time, motion.travelled, time)
        return view

    def _watch_odometry(self, view: View, time: float, moved: float, motion: Motion) -> None:
        """Add up the motion that odometry has not reported: what the fit has `moved` the robot by,
        or what it was told to drive, where the scene cannot tell and memory has to guard it."""
        if motion.changed_at > self.viewed:
            self.unreported = self.unproven = 0.0
            return
        self.unreported += min(moved / STUCK, 0.6)  # one scan alone may have been fooled by a door
        until, old = min(time, motion.history[-1][0]) + FRESH, self.reference
        behind, ahead, turned = motion.unanswered(self.viewed, until)
        if not (behind or ahead or turned):
            return
        heading = motion.pose(time)[2]
        if old and matching.is_held(tuple(view), old.walls, old.seen_from, heading):
            # A robot that is seen not to obey is still believed while someone blocks the view.
            self.unproven = max(min(self.unproven, 0.0) - (behind + ahead) / UNPROVEN, -CREDIT)
        elif self._remembers_too_close():
            self.unproven = (
                max(self.unproven, 0.0) + (behind + ahead + motion.radius * turned) / MOVED
            )
        else:
            for driven, way in (ahead, heading), (behind, heading + math.pi):
                self.unproven += driven / UNPROVEN if driven and self._is_blind(way) else 0.0

    def _is_blind(self, way: float) -> bool:
        """Whether some directions within 45° of this one show nothing."""
        ranges = self.view.ranges
        angles = self.view.first + np.linspace(0, math.tau, len(ranges), endpoint=False)
        return bool(np.isin(ranges[np.cos(angles - way) > 0.7], (views.BLIND, views.SILENT)).any())

    def _remembers_too_close(self) -> bool:
        x, y = self.points[:, surfaces.X] - self.view.x, self.points[:, surfaces.Y] - self.view.y
        return bool((np.hypot(x, y) < self.range_min + 2 * surfaces.FRINGE).any())

    def forget_times(self) -> None:
        self.stream = Stream(self.lidar.timeout, self.lidar.clock_offset, Reason.NO_SCAN)
        self.waiting.clear()
        self.reference, self.viewed, self.people = None, -math.inf, People()


def _duration(scan: Scan) -> float:
    """From the first beam to the last, s. A value that no lidar has is taken for unknown."""
    duration = float(scan.time_increment) * (len(scan.ranges) - 1)
    return duration if abs(duration) <= 1 else 0.0


def _masked_beams(lidar: Lidar, scan: Scan) -> np.ndarray:
    """The profile's masks, as [from, to] pairs of beam numbers."""
    if not lidar.masked:
        return _NO_MASKS
    return np.sort((np.array(lidar.masked) - scan.angle_min) / scan.angle_increment, axis=1)


_NO_MASKS = np.empty((0, 2))
