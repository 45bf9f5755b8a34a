"""Odometry and range readings in; hazards, or the reason why there are none to trust, out."""

import math
from dataclasses import dataclass, field

import numpy as np

from crl_shield.decision import Reason
from crl_shield.messages import Cloud, Odometry, Range, Rays, Scan
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import AnyMount, Lidar, Mount3D, RangeSensor
from crl_shield.safety.hazards import COLUMNS, SPREAD
from crl_shield.sensing import health, people, slopes, surfaces
from crl_shield.sensing.cells import WINDOW
from crl_shield.sensing.cloud import CloudTracker
from crl_shield.sensing.floor import Floor
from crl_shield.sensing.free_space import FreeSpace
from crl_shield.sensing.lidar import LidarTracker
from crl_shield.sensing.marks import Marks
from crl_shield.sensing.motion import FRESH, Motion
from crl_shield.sensing.ranges import CliffSensor, RangeTracker
from crl_shield.sensing.rays import reduce
from crl_shield.sensing.source import Extent, Placed, Source, new_stream
from crl_shield.sensing.stream import LONGEST_WAIT, MAX_DELAY, Stream
from crl_shield.sensing.tracker import Horizons, Tracker
from crl_shield.sensing.views import BLIND

TRACKED = 3.0
"""Surfaces are followed from at least this far away, m."""
FORESIGHT = 1.5
"""People are followed from so many seconds of driving before they matter to the check."""


@dataclass
class Surroundings:
    profile: Profile
    motion: Motion
    odometry_stream: Stream
    sources: list[Source]
    """One for each of the profile's `sensors`."""
    marks: Marks
    free_space: FreeSpace | None = None
    floor: Floor | None = None
    """None unless a sensor sees the floor."""
    seen: np.ndarray = field(default_factory=lambda: np.empty((0, COLUMNS)))
    """The hazards that the sensors have shown or left unseen, in the steady frame."""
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
        sources = [_source(profile, i, new_stream(s), None) for i, s in enumerate(profile.sensors)]
        motion = Motion(profile, radius, dead_time)
        return cls(profile, motion, _odometry_stream(profile), sources, Marks(profile))

    @property
    def trackers(self) -> list[Tracker]:
        return [source for source in self.sources if isinstance(source, Tracker)]

    def hazards(self) -> np.ndarray:
        marked = self.marks.hazards if self.marks.marks else self.seen[:0]
        drops = [
            s.hazards(self.motion.variance) for s in self.sources if isinstance(s, CliffSensor)
        ]
        return np.concatenate([self.seen, marked, *drops, self.among])

    def forget_times(self) -> None:
        """Start again as if nothing had arrived yet. What is known of places stays."""
        self.odometry_stream = _odometry_stream(self.profile)
        self.motion.forget_times()
        for source in self.sources:
            source.forget_times()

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
            self.free_space = self.floor = None
            for source in self.sources:
                source.forget_times()
        elif self.marks.marks and motion.history:
            self.marks.driven(math.dist(odometry[:2], motion.history[-1][1][:2]))
        continuous = not jumped and now <= stream.expires
        stream.refresh(Reason.STALE_ODOMETRY)
        motion.measure(max(taken, motion.history[-1][0]) if motion.history else taken, odometry)
        return continuous

    def receive(self, now: float, reading: Scan | Rays | Range) -> None:
        self.sources[self.profile.place_of(reading)].receive(now, reading)

    def reduce(self, cloud: Cloud) -> Rays:
        source, last = self.sources[self.profile.place_of(cloud)], self.motion.last
        assert isinstance(source, CloudTracker)
        return reduce(cloud, source.sensor, source.mount, last[3:6] if last else (0.0, 0.0, 0.0))

    def mount(self, index: int, mount: AnyMount, frame: str) -> None:
        """TF says where a sensor sits. If that is news, what it has shown so far was misplaced."""
        source = self.sources[index]
        if not mount.close_to(source.mount):
            self.sources[index] = source = _source(self.profile, index, source.stream, mount)
            source.forget_times()
            self.free_space = self.floor = None
        source.tf_mount, source.tf_frame = mount, frame

    def carry(self, now: float, extent: Extent) -> None:
        """The footprint has changed. What stood inside the new one is now a part of the robot."""
        for tracker in self.trackers:
            tracker.record[health.RETURNS] = 0
            if self.motion.history:
                tracker.drop_inside(extent, self.motion.pose(now), 0.002, math.inf)

    def look(self, now: float, extent: Extent) -> bool:
        """Use the readings that wait. False if there is none."""
        used = False
        for source in self.sources if now <= self.odometry_stream.expires else ():
            if source.waiting and (placed := source.newest(now, self.motion)):
                if isinstance(source, Tracker):
                    used |= self._look(source, placed, now, extent)
                elif isinstance(source, CliffSensor):
                    used |= source.use(placed, self.motion)
        return used

    def _look(self, tracker: Tracker, placed: Placed, now: float, extent: Extent) -> bool:
        motion, stream, (_, footprint, reach, lasts, _) = self.motion, tracker.stream, extent
        top_speed, margin = self.profile.limits.speed, self.profile.shield.margin
        # Hazards are also needed wherever the robot may be by the time that this view times out.
        horizon = reach + top_speed * stream.timeout
        tracked = max(horizon + top_speed * stream.delay + 0.3, TRACKED)
        farthest = reach + top_speed * max(stream.timeout, LONGEST_WAIT)
        if self.free_space is None or self.free_space.cell * WINDOW < horizon:
            self.free_space = FreeSpace(max(min(1.4 * margin, 0.07), 1.25 * farthest / WINDOW))
        cells = self.free_space.cells(motion.variance)
        # A person matters from as far away as they can walk during a view's age and a stop.
        watched = reach + people.TOP_SPEED * (lasts + stream.delay + 1 / tracker.sensor.rate)
        horizons = Horizons(tracked, watched, watched + FORESIGHT * top_speed, tracked)
        if (forgotten := tracker.use(placed, motion, extent, cells, horizons)) is None:
            return False
        if max(tracker.unreported, tracker.unproven) > 1:
            # A robot that is carried or pushed is not stuck.
            self.stuck |= any(motion.unanswered(tracker.viewed - 1, tracker.viewed + FRESH))
            self.was_stuck |= self.stuck
            tracker.unreported = tracker.unproven = 0.0
        base, trackers = motion.pose(now), self.trackers
        solid = np.concatenate(
            [rows for each in trackers for rows in each.hazards(base, horizon, motion.variance)]
        )
        # The edge is judged by a wide view: a sonar's would leave it all out of sight.
        widest = max(trackers, key=_width) if len(trackers) > 1 else tracker
        for each in (tracker, widest)[
            : 1 + (widest is not tracker and _width(widest) > 2 * _width(tracker))
        ]:
            # Far away, a thin post fits between two beams. That matters only once views grow old.
            resolved = surfaces.THINNEST * len(each.view.ranges) / math.tau
            needed = reach + top_speed / each.sensor.rate + 3 * self.free_space.cell
            edge = self.free_space.update(
                each.free, min(each.range_max, max(resolved, needed)), base, footprint, margin,
                horizon, motion.variance, solid, forgotten,
            )  # fmt: skip
        found = [solid, edge]
        if isinstance(tracker, CloudTracker) and tracker.sensor.floor:
            self.floor, body = self.floor or Floor(self.free_space.cell), extent.own[0]
            self.floor.stand(base, footprint.max(axis=0), margin, motion.variance)
            tracker.map_floor(self.floor, motion.pose(placed.time), body, motion.variance)
        for each in trackers:
            if isinstance(each, CloudTracker) and each.downhill.max() > slopes.LEAST:
                away = float(footprint.max()) + margin + top_speed / each.sensor.rate
                friction = self.profile.conditions.friction[0]
                found.append(slopes.speed_limits(each.downhill, base, away, friction, margin))
        if self.floor:
            self.floor.follow(base)
            found.append(self.floor.edge(base, horizon, motion.variance, solid))
        self.seen = np.concatenate(found)
        if self.profile.shield.people:
            self.among = _people([each for each in trackers if each.sees_shapes])
        return True

    def fault(self, now: float) -> Reason | None:
        if problem := self.odometry_stream.problem(now):
            return problem
        for source in self.sources:
            if problem := source.stream.problem(now):
                return problem
        if self.stuck:
            return Reason.STUCK_ODOMETRY
        return Reason.OVERSPEED if self.motion.overspeed else None


def _odometry_stream(profile: Profile) -> Stream:
    return Stream(profile.odometry.timeout, profile.odometry.clock_offset, Reason.NO_ODOMETRY)


def _source(profile: Profile, index: int, stream: Stream, mount: AnyMount | None) -> Source:
    sensor = profile.sensors[index]
    if isinstance(sensor, RangeSensor):
        mount = mount or sensor.mount
        looks_down = isinstance(mount, Mount3D) and mount.looks_down
        return (CliffSensor if looks_down else RangeTracker)(profile, index, stream)
    return (LidarTracker if isinstance(sensor, Lidar) else CloudTracker)(profile, index, stream)


def _width(tracker: Tracker) -> float:
    """The share of all directions that its last view holds."""
    ranges = tracker.view.ranges
    return np.count_nonzero(ranges != BLIND) / max(len(ranges), 1)


def _people(trackers: list[Tracker]) -> np.ndarray:
    found = [np.empty((0, COLUMNS))]
    for tracker in trackers:
        found.append(tracker.people.hazards)
        for other in trackers:
            if other is not tracker and len(other.view.ranges):
                found[-1] = people.not_seen_by(tuple(other.view), found[-1])
    among = np.concatenate(found)
    return among[np.argsort(among[:, SPREAD] > 0, kind="stable")]
