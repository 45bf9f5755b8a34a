"""Places where the robot was damaged, by something that the lidar may not show.

Glass stays, and a foot does not. So a mark turns *soft*, and tolerates a creep, when there is
reason to think that its cause has gone. Creeping through it removes it; a touch makes it firmer.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crl_shield.messages import Command, Pose, compose, place, relative, seen_from
from crl_shield.robot.profile import Profile
from crl_shield.safety import convex
from crl_shield.safety.hazards import COLUMNS, CREEP, KIND, Kind, still

MAX_DRIFT = 0.3
"""The most that a mark is brought forward to allow for an error in the robot's pose, m."""
LOCATED = 0.15
"""The error that is allowed for a localiser, m."""
PATIENCE, FIRMER = 120.0, 10.0
"""A mark turns soft when it has held the robot up for PATIENCE s, times FIRMER per further hit."""
PATIENCE_BESIDE = 30.0
"""In place of PATIENCE if the lidar showed something close by, as it seldom does at glass."""
AGES = 150.0
"""Such a mark also turns soft after the distance of so many seconds at top speed."""
AT_HAND = 0.2
"""A mark within this distance of the robot may be what holds it up, m."""
NEARBY = 1.5
"""The robot is still waiting while it stays within this distance, m."""
IN_VIEW, GONE = 0.9, 0.15
"""What stood beside a mark has gone if the robot is within the first distance of its place, and no
return is within the second, m."""
THROUGH = 0.1
"""A soft mark is removed when the robot is this far past wherever its cause could be, m."""
BACKED_OFF = 0.25
"""This far from a bump, the bumper must have come free, m."""
DOCKING_SPEED, STAYS = 0.25, 300.0
"""A bump at up to this speed in m/s was a docking, if the robot then stays for so many seconds."""


class Mark(NamedTuple):
    """A line with its middle at (x, y), met when moving along `yaw`."""

    x: float
    y: float
    yaw: float
    half_width: float
    driven: float = 0.0
    """Since its place was last known, m."""
    hits: int = 1
    """0 if it stays soft: a dock, or a mark whose cause seems to have gone."""
    on_map: Pose | None = None
    """Its x, y and yaw in the map's frame, if the robot has been localised."""
    beside: tuple[float, float] | None = None
    """What the lidar showed close by, such as a leg, in the mark's own frame."""
    age: float = 0.0
    """Driven since it was made or the shield was started, m."""

    def at(self, pose: Pose) -> "Mark":
        return self._replace(x=pose[0], y=pose[1], yaw=pose[2])

    @property
    def room(self) -> float:
        """How far past it the robot can be expected to get, with a surface behind it, m."""
        return max(self.beside[0] / 3, THROUGH / 2) if self.beside else math.inf

    def error(self, drift: float) -> float:
        """How far from its cause it may be, m."""
        return min(LOCATED * bool(self.on_map) + 3 * drift * math.sqrt(self.driven), MAX_DRIFT)

    def points(self, spacing: float, error: float, shift: float) -> np.ndarray:
        """Longer by `error` at each end, and `shift` m farther along `yaw`."""
        half = self.half_width + error
        along = np.linspace(-half, half, math.ceil(2 * half / spacing) + 1)
        return place(np.array([self[:3]]), np.stack([np.full_like(along, shift), along], axis=1))


def _marks_for(pose: Pose, command: Command, body: np.ndarray) -> list[Mark]:
    """Where a robot at `pose` that was following this command has met something."""
    front, left, back, right = body[:: convex.DIRECTIONS // 4].tolist()
    radius, linear, angular = float(body.max()), complex(command[0], *command[2:]), command[1]
    if abs(linear) >= radius * abs(angular) / 2:
        # Glass is wide, so the line is twice as wide as the robot.
        way, bearing = linear / abs(linear), math.atan2(linear.imag + 0.0, linear.real)
        edge = way * float(body[round(bearing / convex.STEP)])
        lines = [((edge.real, edge.imag, bearing), 2 * radius)]
    else:
        # The two corners that swing outwards. Marking more would wall the robot in.
        half = radius / 4
        on_left, on_right = (
            (front - half, half - back) if angular > 0 else (half - back, front - half)
        )
        lines = [((on_left, left, math.pi / 2), half), ((on_right, -right, -math.pi / 2), half)]
    return [Mark(*compose(pose, middle), half_width) for middle, half_width in lines]


def _extent(mark: Mark, error: float, pose: Pose, body: np.ndarray) -> tuple[float, float]:
    """From where to where the robot reaches along the mark's `yaw`, between the mark's ends.

    The mark is at 0. Beside it, the robot counts as its centre alone.
    """
    robot = relative(mark[:3], pose)
    x, y = place(np.array([robot]), convex.corners(body)).T
    half = mark.half_width + error
    if y.min() > half - 0.01 or y.max() < 0.01 - half:
        return robot[0], robot[0]
    return float(x.min()), float(x.max())


@dataclass
class Bump:
    """The last one, while the robot is still near where it happened."""

    time: float
    pose: Pose
    speed: float
    made: int = 0
    """So many of the last marks are its own."""
    settled: bool = False
    """The robot has come to rest since."""


@dataclass
class Marks:
    profile: Profile
    marks: list[Mark] = field(default_factory=list)
    """In the steady frame."""
    unplaced: list[Mark] = field(default_factory=list)
    """Marks on the map that wait until the robot is localised."""
    hazards: np.ndarray = field(default_factory=lambda: np.empty((0, COLUMNS)))
    """Of the marks nearby, as `follow` left them."""
    distance: float = 0.0
    """Driven since `marks` were last brought up to date, m."""
    bump: Bump | None = None
    waited: float = 0.0
    waits_at: Pose | None = None
    """For how many seconds marks have held the robot up, and where that began."""

    def add(self, bump: Bump, command: Command, body: np.ndarray, beside: np.ndarray) -> bool:
        """Mark the place. `beside` are (n, 2) returns that may belong to the cause, in the base
        frame. Returns False if the place was marked already."""
        new, drift, known = [], self.profile.odometry.drift, len(self.marks)
        for mark in _marks_for(bump.pose, command, body):
            same = [old for old in self.marks if _same(old, mark, old.error(drift))]
            self.marks = [old for old in self.marks if old not in same]
            mark = mark._replace(hits=1 + max((old.hits for old in same), default=0))
            if len(beside) and mark.hits == 1:
                points = seen_from(mark[:3], place(np.array([bump.pose]), beside))
                x, y = points[np.hypot(*points.T).argmin()].tolist()
                mark = mark._replace(beside=(x, y))
            new.append(mark)
        elsewhere = len(self.marks) == known
        self.set(self.marks + new)
        self.bump, bump.made = bump, len(new)
        return elsewhere

    def set(self, marks: list[Mark]) -> None:
        self.marks, self.bump, self.waited, self.waits_at = marks, None, 0.0, None

    def forget_frame(self) -> None:
        """Odometry has jumped. Only the marks on the map can be found again."""
        self.unplaced = self.unplaced + [mark for mark in self.marks if mark.on_map]
        self.set([])

    def localise(self, map_frame: Pose) -> None:
        """The map's frame has this pose in the steady frame."""
        self.marks = [
            mark.at(compose(map_frame, mark.on_map))._replace(driven=0.0)
            if mark.on_map
            else mark._replace(on_map=relative(map_frame, mark[:3]))
            for mark in self.unplaced + self.marks
        ]
        self.unplaced = []

    def driven(self, distance: float) -> None:
        self.distance += distance
        if self.distance > 0.5:
            self.marks = [
                mark._replace(driven=mark.driven + self.distance, age=mark.age + self.distance)
                for mark in self.marks
            ]
            self.distance = 0.0

    def held_up(self, pose: Pose, radius: float, seconds: float) -> None:
        """The robot may not move as asked. That counts as waiting if a mark is at hand, whatever
        the decision names: a wall just behind a mark is the deeper obstacle to a fast command."""
        if (np.hypot(*(self.hazards[:, :2] - pose[:2]).T) < radius + AT_HAND).any():
            self.waited, self.waits_at = self.waited + seconds, self.waits_at or pose

    def watch_bump(self, now: float, pose: Pose, body: np.ndarray, resting: bool) -> Bump | None:
        """Follow up the last bump. Returns it if it has turned out to be a docking."""
        if not (bump := self.bump):
            return None
        old, own = self.marks[: -bump.made], self.marks[-bump.made :]
        if not bump.settled:  # the cause cannot be inside the robot, which may have pushed it along
            bump.pose, bump.settled = pose, resting
            self.marks = old + [_ahead_of(mark, pose, body) for mark in own]
        elif (away := math.dist(pose[:2], bump.pose[:2])) > 2 * BACKED_OFF:
            self.bump = None
        elif now - bump.time > STAYS and bump.speed <= DOCKING_SPEED and away < 0.05:
            self.set(old + [mark._replace(hits=0) for mark in own])
            return bump
        return None

    def felt(self, pose: Pose, pressed: bool) -> None:
        """The bumper has been pressed for long. If it comes free before the robot has backed off,
        or stays pressed afterwards, the cause is no fixed thing at that place."""
        if not ((bump := self.bump) and bump.settled):
            return
        away = math.dist(pose[:2], bump.pose[:2])
        if away > BACKED_OFF if pressed else away < 0.01:
            old, own = self.marks[: -bump.made], self.marks[-bump.made :]
            self.marks = old + [mark._replace(hits=0) for mark in own]

    def follow(self, pose: Pose, body: np.ndarray, seen: np.ndarray, horizon: float) -> None:
        """Bring `hazards` up to date for a robot at `pose`, among the `seen` hazards."""
        if self.waits_at and math.dist(pose[:2], self.waits_at[:2]) > NEARBY:
            self.marks = [
                mark._replace(hits=0) if self._waited_out(mark, self.waits_at) else mark
                for mark in self.marks
            ]
            self.waited, self.waits_at = 0.0, None
        spacing, drift = self.profile.shield.margin / 2, self.profile.odometry.drift
        hazards = [np.empty((0, COLUMNS))]
        for mark in self.marks:
            error = mark.error(drift)
            if math.dist(pose[:2], mark[:2]) > horizon + mark.half_width + 2 * error:
                continue
            soft, (back, front) = (
                self._is_soft(mark, error, pose, seen),
                _extent(mark, error, pose, body),
            )
            # It comes nearer by its error, but never into the robot, which that would trap.
            if relative(mark[:3], pose)[0] <= error:
                shift, through = max(-error, front), front > min(error + THROUGH, mark.room)
            else:
                shift, through = min(error, back), back < -error - THROUGH
            if soft and through and back < front:
                self.set([other for other in self.marks if other is not mark])
            else:
                points = mark.points(spacing, error, shift)
                hazards.append(still(points, 0.0, Kind.MARKED, soft * CREEP))
        self.hazards = np.vstack(hazards)

    def _is_soft(self, mark: Mark, error: float, pose: Pose, seen: np.ndarray) -> bool:
        if not mark.hits:
            return True
        if mark.beside:
            if mark.age > AGES * self.profile.limits.linear:
                return True
            x, y, _ = compose(mark[:3], (*mark.beside, 0.0))
            near = np.hypot(seen[:, 0] - x, seen[:, 1] - y) < GONE + error
            if math.dist(pose[:2], (x, y)) < IN_VIEW and Kind.OBSTACLE not in seen[near, KIND]:
                return True
        return self._waited_out(mark, pose)

    def _waited_out(self, mark: Mark, pose: Pose) -> bool:
        patience = PATIENCE_BESIDE if mark.beside else PATIENCE * FIRMER ** min(mark.hits - 1, 9)
        return (
            self.waited >= patience and math.dist(pose[:2], mark[:2]) < NEARBY / 2 + mark.half_width
        )


def _same(old: Mark, new: Mark, error: float) -> bool:
    x, y, yaw = relative(old[:3], new[:3])
    return abs(x) < THROUGH + 2 * error and abs(y) < old.half_width and abs(yaw) < math.pi / 4


def _ahead_of(mark: Mark, pose: Pose, body: np.ndarray) -> Mark:
    shift = _extent(mark, 0.0, pose, body)[1]
    if shift < 0.005:
        return mark
    beside = mark.beside and (mark.beside[0] - shift, mark.beside[1])
    return mark.at(compose(mark[:3], (shift, 0.0, 0.0)))._replace(on_map=None, beside=beside)
