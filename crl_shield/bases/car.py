"""Car-like bases: they turn only while they drive, on an arc that the steering sets.

The grid's second axis is the arc's curvature ω / v, so every cell is a speed and a steering angle.
A stop leaves the steering where it is.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from crl_shield.bases.base import Base, clipped
from crl_shield.bases.grid import Grid, axis, curvature, rim_speed
from crl_shield.bases.search import CREEPING, Search, first_clear, kind_of, own_objection, too_late
from crl_shield.messages import Command
from crl_shield.robot.drive import Drive, Steering
from crl_shield.robot.profile import Profile
from crl_shield.safety.check import NOTHING
from crl_shield.safety.hazards import Kind

SPEED_STEPS = (
    0.006, 0.013, 0.025, 0.045, 0.07, 0.1, 0.14, 0.19, 0.25, 0.31, 0.37, 0.43, 0.5, 0.57, 0.64,
    0.71, 0.78, 0.85, 0.92, 1.0,
)  # fmt: skip
CURVATURE_STEPS = (0.01, 0.025, 0.05, 0.08, 0.125, 0.19, 0.28, 0.42, 0.65, 1.0)
"""The grid, as shares of the limits. At speed, the tyres grip only on the gentlest arcs."""
GRAVITY = 9.81
ROUNDING = 1 + 1e-6
"""A command at a limit may have been rounded to single precision on its way."""
DROPPED, ADDED, LOOK = 1.5, 0.8, 0.4
"""A replacement is worth its speed, less a share for each radian by which its heading will differ
after a wheelbase and LOOK seconds: DROPPED for steering that is taken away, and ADDED for more."""


def tightest(steering: Steering) -> float:
    """The curvature at full lock, 1/m."""
    return curvature(steering.wheelbase or 0.0, math.tan(steering.angle or 0.0))


def steering_speed(drive: Drive, speed: float) -> float:
    """How fast the curvature changes, at least, while the car drives at this speed, 1/m per s."""
    steering = drive.steering or Steering(())
    smoothed = (drive.angular_acceleration or math.inf) / max(abs(speed), 1e-3)
    return min((steering.rate or 0.0) / (steering.wheelbase or 1.0), smoothed)


class Car(Base):
    rounds, manoeuvres = 12, 7_500

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        steering = profile.drive.steering or Steering(())
        self.tightest, self._wheelbase = tightest(steering), steering.wheelbase or 0.0
        self._grip = GRAVITY * profile.conditions.friction[0]
        """The most that it can accelerate sideways on the slickest floor, m/s²."""

    @staticmethod
    def grid(robot: Mapping[str, Any]) -> Grid:
        angle, wheelbase = robot["drive.steering.angle"], robot["drive.steering.wheelbase"]
        arcs = axis(CURVATURE_STEPS, math.tan(angle))
        speeds = axis(SPEED_STEPS, robot["limits.linear"], robot.get("limits.reverse"))
        return Grid(speeds, np.array([curvature(wheelbase, arc) for arc in arcs]), per_metre=True)

    def obeyed(self, command: Command) -> Command:
        """The same arc as far as the steering goes, at a speed within the limits."""
        v, w = command[:2]
        speed = clipped(v, -self.limits.backwards, self.limits.linear)
        if speed == v and abs(w) <= ROUNDING * self.tightest * abs(v):
            return v, w
        return speed, speed * clipped(curvature(v, w), -self.tightest, self.tightest) + 0.0

    def limited(self, command: Command) -> Command:
        """Also no faster than the tyres and the top turn rate allow on that arc."""
        v, w = self.obeyed(command)
        excess = _excess(v, w, self._grip, self.limits.angular)
        return (v, w) if excess <= ROUNDING else (v / excess, w / excess)

    def from_arc(self, command: Command, v: float, w: float) -> Command:
        return self.limited((v, w * v / command[0] if w == command[1] else w))

    def approach(self, cell: Command) -> tuple[Command, Command]:
        """It speeds up in a straight line, or it would slide before it is fast enough."""
        return self.limited((cell[0], 0.0)), self.limited((cell[0], cell[0] * cell[1]))

    def nearest(self, search: Search, command: Command, steer: bool) -> tuple[Command, int]:
        car = self._wheelbase, self._grip, self.limits.angular
        (v, w, _), culprit = _nearest(search, command[0], command[1], car, steer)
        return (v, w), culprit


@dataclass
class Servo:
    """Where a car's steering may be, as a curvature in 1/m. No message reports it, so it is worked
    out from the commands and the steering's rate."""

    low: float
    high: float
    target: float | None = None
    """None until the first command that steers."""
    time: float = -math.inf

    def sent(
        self, now: float, v: float, w: float, drive: Drive, speed: float
    ) -> tuple[float, float]:
        """Returns the least and greatest curvature for as long as this command stands.

        The car has been driving at up to `speed`.
        """
        steering = drive.steering or Steering(())
        if self.target is not None and now > self.time:
            turned = (now - self.time) * steering_speed(drive, speed)
            self.low = clipped(self.target, self.low - turned, self.low + turned)
            self.high = clipped(self.target, self.high - turned, self.high + turned)
        self.time = now
        if v or steering.centres:
            self.target = clipped(curvature(v, w), -tightest(steering), tightest(steering))
        target = self.target or 0.0
        return min(self.low, target), max(self.high, target)


@njit(cache=True)
def _excess(v: float, w: float, grip: float, top_turn_rate: float) -> float:
    """How many times too fast a command is for its arc."""
    return max(math.sqrt(abs(v * w) / grip), abs(w) / top_turn_rate)


@njit(cache=True)
def _nearest(
    search: Search, v: float, w: float, car: tuple[float, float, float], steer: bool
) -> tuple[tuple[float, float, float], int]:
    """A replacement goes the same way, and no faster. Unless it may steer, it keeps the arc."""
    asked = curvature(v, w)
    culprit = own_objection(search, (v, w, 0.0, asked))
    if culprit == NOTHING or not v:
        return (v, w, 0.0), culprit
    if too_late(search):
        return (0.0, 0.0, 0.0), culprit
    (speeds, arcs, _), hazards, radius = search[2], search[3], search[4][5]
    wheelbase, grip, top_turn_rate = car
    steering = steer and kind_of(hazards, culprit) != Kind.MARKED.value  # its extent is unknown
    slower = speeds[(speeds * v > 0) & (np.abs(speeds) < abs(v))]
    candidates, count = np.empty(((len(arcs) + 1) * (len(slower) + 2), 5)), 0
    for j in range(1 + len(arcs) * steering):
        arc = arcs[j - 1] if j else asked
        kept = min(max(arc, min(asked, 0.0)), max(asked, 0.0))
        change = DROPPED * abs(asked - kept) + ADDED * abs(arc - kept)
        creep = math.copysign(CREEPING / rim_speed(1.0, arc, radius), v)
        for i in range(len(slower) + 2):
            cv = slower[i - 2] if i > 1 else v if i else creep
            worth = abs(cv) * (1 - change * (wheelbase + LOOK * abs(cv)))
            if worth > 0 and abs(cv) <= abs(v) and _excess(cv, cv * arc, grip, top_turn_rate) <= 1:
                candidates[count], count = (cv, cv * arc, 0.0, arc, -worth), count + 1
    return first_clear(search, candidates[:count], culprit), culprit
