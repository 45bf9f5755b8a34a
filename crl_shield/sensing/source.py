"""One range sensor's messages: whether they can be used, and holding each until it has a pose."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from crl_shield.decision import Reason
from crl_shield.messages import Range, Rays, Scan
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import AnyMount, Mount, Sensor, same_frame
from crl_shield.sensing.motion import FRESH, Motion
from crl_shield.sensing.stream import MAX_DELAY, Stream

WELL_PLACED, MISPLACED = 0.005, 0.15
"""A reading waits for odometry while its pose has more error than the first, and is left out if
that stays above the second. In m, for a point 1 m away."""


class Extent(NamedTuple):
    """How large the robot is. Regions are (parts, DIRECTIONS) supports in the base frame."""

    own: np.ndarray
    """A return from inside these is the robot's own."""
    footprint: np.ndarray
    """The body's tiers, lowest first, and then any load."""
    reach: float
    """How far from the base frame a hazard can matter, m."""
    lasts: float
    """How long the longest stop takes, s."""
    tops: np.ndarray
    """The height of each tier, m."""


class Placed(NamedTuple):
    """A reading whose pose is known."""

    time: float
    reading: Any
    shift_error: float
    turn_error: float
    """Of that pose, in m and rad."""


@dataclass
class Source:
    profile: Profile
    index: int
    """In `profile.sensors`."""
    stream: Stream
    frame: str = ""
    """Of the last reading."""
    tf_mount: AnyMount | None = None
    tf_frame: str = ""
    """Where TF puts the sensor, if it does, and under which name."""
    waiting: deque[tuple[float, Any]] = field(default_factory=lambda: deque(maxlen=256))
    """Readings whose pose is not known yet, each with the time of its last beam."""

    @property
    def sensor(self) -> Sensor:
        return self.profile.sensors[self.index]

    @property
    def mount(self) -> AnyMount:
        return self.tf_mount or self.sensor.mount or Mount()

    @property
    def placement(self) -> tuple[float, float, float, float]:
        return self.mount.placement

    def _flaw(self, reading: Any) -> Reason | None:
        """What makes a reading unusable, whenever it was taken."""
        raise NotImplementedError

    def _duration(self, reading: Any) -> float:
        """From its stamp to its last beam, s."""
        return 0.0

    def receive(self, now: float, reading: Scan | Rays | Range) -> None:
        stream, self.frame = self.stream, reading.frame
        if flaw := self._flaw(reading):
            stream.fault = flaw
        elif not same_frame(reading.frame, self.tf_frame or self.sensor.frame):
            stream.fault = Reason.WRONG_FRAME
        elif (taken := stream.taken(now, reading.stamp)) is None:
            return
        elif stream.delay > MAX_DELAY + (duration := max(self._duration(reading), 0.0)):
            stream.silence = Reason.LATE_SCAN
        else:
            # No beam was taken after the reading arrived, whatever its stamp says.
            self.waiting.append((min(taken + duration, float(now)), reading))

    def newest(self, now: float, motion: Motion) -> Placed | None:
        """Take out the newest reading whose pose is known, if any, and drop the older ones."""
        while self.waiting and now - self.waiting[0][0] > MAX_DELAY + self.stream.timeout:
            self.waiting.popleft()
        for i in reversed(range(len(self.waiting))):
            time, reading = self.waiting[i]
            behind, ahead, turned = motion.uncertainty(time)
            limit = MISPLACED if time <= motion.history[-1][0] + FRESH else WELL_PLACED
            if max(behind, ahead) + turned <= limit:
                for _ in range(i + 1):
                    self.waiting.popleft()
                return Placed(time, reading, max(behind, ahead), turned)
        return None

    def forget_times(self) -> None:
        self.stream = new_stream(self.sensor)
        self.waiting.clear()


def new_stream(sensor: Sensor) -> Stream:
    return Stream(sensor.timeout, sensor.clock_offset, Reason.NO_SCAN)
