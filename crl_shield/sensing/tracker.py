"""One sensor over time: from its views to the surfaces that it has shown, and to its faults."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from crl_shield.decision import Reason
from crl_shield.messages import Pose, compose, relative
from crl_shield.sensing import health, hiding, matching, surfaces, views
from crl_shield.sensing.cells import Cells
from crl_shield.sensing.motion import FRESH, Motion
from crl_shield.sensing.people import TOP_SPEED, People
from crl_shield.sensing.source import Extent, Placed, Source
from crl_shield.sensing.views import View

BLIND_AT_MOST = 0.3
"""The farthest that a lidar's real minimum range is taken to be, until it returns nearer, m."""
MOVED = 0.01
"""After so much travel, a scan must differ from the one before, m."""
REFERENCE_LASTS = 0.5
"""Views are fitted to one reference for so many metres of travel, and twice as many seconds."""
SECOND_LOOK = 0.85
"""How far the robot may drive between a post coming into sight and being believed, m."""
CREEPING = 0.02
"""Scans do not show that a robot drives more slowly than this, m/s."""
STUCK = 0.05
"""Odometry is stuck if it stays the same while scans show the robot driving this far, m."""
UNPROVEN = 0.08
"""Or if the robot is told to drive this far into a blind sector, and no scan shows otherwise, m."""
CREDIT = 5.0
"""Scans that show it to stand allow up to so many times that distance more."""
NO_VIEW = View(np.empty(0), 0.0, 0.0, 0.0)
_ALL_IN_VIEW = np.empty(0, np.bool_)


class Horizons(NamedTuple):
    """How far away each of these counts, m."""

    surfaces: float
    hidden: float
    people: float
    floor: float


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


class Shown(NamedTuple):
    """One reading, as a view in the base frame."""

    ranges: np.ndarray
    first: float
    source: np.ndarray
    """Each direction's place in the sensor's `record`."""
    too_close: float
    """The range that stands for "too close to measure", m."""
    new_parts: bool
    """Whether it has shown more of the robot itself."""
    relief: Any = None
    """Of a cloud: its rays and its things."""


@dataclass
class Tracker(Source):
    sees_shapes = True
    """Whether its views can show people, and the robot's own motion."""
    relies_on_memory = False
    """Whether much that is near the robot is always out of its view, so that the pose matters."""
    points: np.ndarray = field(default_factory=lambda: np.empty((0, surfaces.COLUMNS)))
    record: np.ndarray = field(default_factory=lambda: health.new_record(1))
    view: View = NO_VIEW
    viewed: float = -math.inf
    range_max: float = 0.0
    reference: Reference | None = None
    last_raw: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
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
            raise ValueError("a sensor's arrays are not usable")

    @property
    def corrects_pose(self) -> bool:
        return self.sees_shapes

    @property
    def free(self) -> View:
        """How far each direction of the last view is free."""
        return self.view

    @property
    def sees_from(self) -> float:
        return max(self.range_min, min(self.nearest, BLIND_AT_MOST))

    def _read(
        self, time: float, reading: Any, motion: Motion, extent: Extent, horizons: Horizons
    ) -> Shown | None:
        """None if the reading cannot be believed. The stream then says why."""
        raise NotImplementedError

    def _judge_beams(self, view: View, source: np.ndarray, time: float) -> None:
        """Mark, in place, the directions whose silence does not show free space."""

    def _remember(
        self, view: View, shown: Shown, cells: Cells, returned: np.ndarray, look: surfaces.Look
    ) -> tuple[np.ndarray, int]:
        """Returns the points that it gives up, and the number of specks."""
        self.points, forgotten, specks = surfaces.update(
            self.points, tuple(view), tuple(self.view), cells, returned, tuple(look), _ALL_IN_VIEW
        )
        return forgotten, specks

    def use(
        self, placed: Placed, motion: Motion, extent: Extent, cells: Cells, horizons: Horizons
    ) -> np.ndarray | None:
        """Returns the points that it gives up; None if the reading cannot be believed."""
        time, reading, *errors = placed
        if not (shown := self._read(time, reading, motion, extent, horizons)):
            return None
        self.stream.refresh(Reason.STALE_SCAN)
        ranges, first, source, too_close, new_parts, _ = shown
        mount, noise = (*self.placement[:2], first), self.sensor.noise
        if self.corrects_pose:
            view = self._fitted(ranges, mount, time, motion)
        else:
            view = View(ranges, *compose(motion.pose(time), mount))
        among_people = self.profile.shield.people and self.sees_shapes
        stride = 0.15 + TOP_SPEED * min(time - self.viewed, 0.3)
        swing = motion.turn_error * abs(math.remainder(view.first - self.view.first, math.tau))
        motion.variance += self.lost * (swing / 3) ** 2
        tolerance = 0.015 + 4 * noise
        look = surfaces.Look(
            time=time,
            variance=motion.variance,
            noise=noise,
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
        if among_people:  # before the returns in free space are put in doubt
            error = tolerance + sum(errors)
            self.people.follow(view, self.points, cells, time, horizons.people, error)
        returned = health.last_returns(source, self.record)
        look = surfaces.Look._make(map(float, look))
        forgotten, specks = self._remember(view, shown, cells, returned, look)
        # What a part of the robot has returned goes at once. A wall may seem inside by its noise.
        self.drop_inside(extent, motion.pose(time), 0.002 if new_parts else tolerance, time)
        self.specks += (specks - self.specks) * (0.25 if specks > self.specks else 0.02)
        self.nearest = min(self.nearest, views.nearest_return(ranges, too_close))
        self._judge_beams(view, source, time)
        if among_people:
            returned = health.last_returns(source, self.record)
            known = returned, self.points, self.people.walkers()
            places = hiding.places(tuple(view), *known, horizons.hidden, self.range_max)
            away = float(extent.own.max()) + self.profile.shield.margin
            base, v = motion.course(time)
            self.people.add_hidden(view, time, places, base, v, away)
        self.view, self.viewed = view, time
        if self.corrects_pose:
            motion.confirmed_at = max(motion.confirmed_at, time)
        return forgotten

    def drop_inside(self, extent: Extent, base: Pose, depth: float, before: float) -> None:
        self.points = surfaces.drop_inside(self.points, extent.own, base, depth, before)

    def hazards(self, base: Pose, horizon: float, variance: float) -> list[np.ndarray]:
        """What it has shown to be solid, within `horizon` m of `base`."""
        return [surfaces.as_hazards(self.points, base[0], base[1], horizon, variance)]

    def _mask_own_parts(self, ranges: np.ndarray, first: float, own: np.ndarray) -> bool:
        if not 0.9 <= len(ranges) / self.record.shape[1] <= 1.1:
            self.record = health.new_record(len(ranges))
        x, y, *_ = self.placement
        return health.mask_own_parts(ranges, x, y, first, own, self.sensor.noise, self.record)

    def _evidence_needed(self, motion: Motion) -> float:
        """The more specks there are, the more of them fall together by chance. But a fast robot
        with slow or late scans has no time for many looks."""
        wanted = 2.0 + (self.specks > 0.05) + (self.specks > 0.6) + 2 * (self.specks > 1.2)
        seconds = SECOND_LOOK / max(motion.span().speed(0), 0.01) - self.stream.delay
        return 1.0 if self.lost else min(wanted, seconds // max(self.stream.gap, 1e-3))

    def _is_frozen(self, raw: np.ndarray, ranges: np.ndarray, time: float, motion: Motion) -> bool:
        """The `raw` values are as before the robot moved; or, though the `ranges` are noisy, as
        before it was told to."""
        if raw.tobytes() != self.last_raw.tobytes():
            self.last_raw, self.last_changed = raw, (time, motion.travelled)
            return False
        since, travelled = self.last_changed
        frozen = motion.travelled - travelled > MOVED or self.stream.silence is Reason.FROZEN_SCAN
        if frozen or (sum(motion.unanswered(since, time)) > MOVED and views.is_noisy(ranges)):
            self.stream.silence = Reason.FROZEN_SCAN
        return self.stream.silence is Reason.FROZEN_SCAN

    def _fitted(self, ranges: np.ndarray, mount: Pose, time: float, motion: Motion) -> View:
        """The view in the steady frame. If it does not lie on the reference, the robot slipped."""
        view, reference = View(ranges, *compose(motion.pose(time), mount)), self.reference
        fitted, moved, doubt = matching.UNKNOWN, 0.0, 0.0
        if reference and 0 < time - reference.time < 4 * REFERENCE_LASTS:
            if self.relies_on_memory:
                doubt = motion.turn_error * (motion.travelled - reference.travelled) / motion.radius
            dx, dy, turn, fitted = matching.fit_within(
                view[:], reference.walls, reference.seen_from, doubt
            )
            if moved := math.hypot(dx, dy) + abs(turn) / 2:
                view = View(ranges, view.x + dx, view.y + dy, view.first + turn)
                pose = compose(view[1:], relative(mount, (0.0, 0.0, 0.0)))
                seconds = max(time - reference.agreed, 0.01)
                motion.correct(time, pose, seconds, 1.5 * self.stream.gap)
                reference.agreed = time
        self.lost = fitted == matching.DISAGREES
        self._watch_odometry(view, time, moved, motion)
        if self.lost and doubt:  # a later view may find the heading again
            return view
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
        heading = motion.course(time)[0][2]
        # A creep hides in the fit's noise, since the reference is renewed before it adds up.
        hidden = behind + ahead < CREEPING * (time - self.viewed) and self._remembers_too_close()
        if old and not hidden and matching.is_held(tuple(view), old.walls, old.seen_from, heading):
            # A robot that is seen not to obey is still believed while someone blocks the view.
            self.unproven = max(min(self.unproven, 0.0) - (behind + ahead) / UNPROVEN, -CREDIT)
        elif self.relies_on_memory or self._remembers_too_close():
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
        super().forget_times()
        self.reference, self.viewed, self.people = None, -math.inf, People()
