"""What one stop says about the brakes, and the caution that an odd one calls for.

Speeds are those of the robot's rim. A base that brakes at a steady rate takes `ramp` seconds to
shed each m/s, and so stops within  speed · delay + ramp · speed² / 2.
"""

import math
from typing import NamedTuple

import numpy as np

from crl_shield.bases.grid import Span
from crl_shield.robot.profile import Profile
from crl_shield.safety import convex
from crl_shield.safety.tubes import LEVERS
from crl_shield.shield.barrier import MAX_LAG, TubeBarrier
from crl_shield.shield.stops import GENTLEST, Braking, Stop
from crl_shield.shield.tables import Tables

RESERVE = 1.25
"""A ramp must be this many times the simulated one to count, and is then taken to be as much longer
than it was measured."""
NOTICED = 0.03
"""It must also have cost this much time, s."""
PURE = 0.3
"""A fast stop's ramp is measured if turning, or in a spin driving, is at most this share of it."""
SKIDS = 0.5
"""From a lower speed, a skid is too short for scans to time it, m/s."""
REFUSED = MAX_LAG + 0.5
"""The lag of a velocity from which the robot would take too long to stop, s."""


class Overrun(NamedTuple):
    """How much worse than in simulation a stop was."""

    spin: bool
    speed: float
    """At which braking began, m/s."""
    late: float
    """The time that the robot is taken to drive on for, s."""
    ramp: float
    """Beyond the simulated one, s per m/s."""
    slack: float
    """The brakes may have come on early this time, by so many s."""

    def cause(self, speed: float) -> float:
        """The lag that it predicts at another speed, s."""
        return self.late + self.ramp * speed / 2

    def lag(self, barrier: TubeBarrier, up_to: float = math.inf) -> np.ndarray:
        """Per row, the lag that allows for it, s. It grows no more above the speed `up_to`."""
        v, w = (np.append(values, values.max()) for values in barrier.grid.paces())
        speeds = np.minimum(barrier.radius * w + (0 if self.spin else v), up_to)
        # What looks like a delay may be a slick floor, which costs more the faster the robot goes.
        late = self.late * np.clip(speeds / _telling(self.speed, barrier), 1, 2)
        ramp = RESERVE * self.ramp * speeds / 2
        lag = late + ramp + self.slack * np.minimum(speeds / self.speed, 1)
        return np.asarray(np.where(ramp > MAX_LAG, REFUSED, np.minimum(lag, MAX_LAG)))


class Verdict(NamedTuple):
    overrun: Overrun
    outside: bool
    """It left its tube by more than half the margin."""
    gentle: bool
    """It slowed clearly more gently than any stop in simulation."""
    timed: bool
    """Its ramp could be measured."""


def judge(braking: Braking, tables: Tables, profile: Profile) -> Verdict | None:
    """A stop against the tubes in `tables`. None if it says nothing."""
    stop, barrier, safety = braking.stop, tables.barrier, profile.shield
    radius, delay = barrier.radius, safety.hold + barrier.dead_time
    ahead, angular, aside = np.abs(stop.velocities).max(axis=0) * (1, radius, 1)
    strafes = bool(profile.limits.lateral)
    linear = math.hypot(ahead, aside * strafes)
    # A skid is spread over the time between two scans, so its speed may seem to rise at first.
    speed = min(float(stop.speeds(radius).max()), stop.span.speed(radius))
    if not (speed and braking.plausible(radius, delay)):
        return None
    spin, rows = bool(angular > linear), tables.grid.rows(stop.span)
    outside = bool(stop.overrun(tables.sweeps, rows).max() > safety.margin / 2)

    ramp, gentle = 0.0, False
    pure = min(linear, angular) <= PURE * speed
    # Otherwise, earlier commands may have shaped the start of the stop.
    varies = np.ptp(stop.span[:2]) + np.ptp(stop.span[5:7]) + radius * np.ptp(stop.span[2:4])
    steady = braking.complete and varies < speed / 2
    timed = stop if speed > SKIDS else braking.reported
    grips = strafes or np.abs(timed.velocities[:, 2]).max() <= PURE * speed
    slow = speed <= barrier.speeds[-1] / 4
    if timing := (pure or slow) and grips and _ramp(timed, speed, radius, 0.0 if steady else delay):
        usual = max(
            _usual_ramp(tables, way, profile) for way in ([spin] if pure else [True, False])
        )
        seconds, shed = timing
        least = seconds - 0.6 * braking.resolution
        gentle = least > RESERVE * usual * shed + NOTICED
        ramp = min(max((seconds if gentle or outside else least) / shed - usual, 0), 1 / GENTLEST)
    beyond = _overshoot(tables, stop, rows, spin)
    too_far = beyond > safety.margin / 2
    late = too_far * 2 * max(beyond - ramp * speed**2 / 2, 0) / _telling(speed, barrier)
    return Verdict(Overrun(spin, speed, late, ramp, too_far * delay), outside, gentle, bool(timing))


def _telling(speed: float, barrier: TubeBarrier) -> float:
    """A slow stop's few centimetres say little of time, so they count as from a quarter speed."""
    return max(speed, float(barrier.speeds[-1]) / 4)


def _overshoot(tables: Tables, stop: Stop, rows: np.ndarray, spin: bool) -> float:
    """How much too far the robot drove or, in a spin, turned. Slip to the side is not counted."""
    if spin:
        turned = np.abs(stop.path[:, 2]).max() - tables.tubes.turn[rows].max()
        return float(tables.barrier.radius * turned)
    x, y, _ = stop.path[-1]
    way = convex.FRONT if x > 0 else convex.BACK
    if len(tables.grid.laterals) > 1:
        way = round(math.atan2(y, x) / convex.STEP)
    return float(stop.overrun(tables.sweeps, rows)[way])


def _ramp(stop: Stop, speed: float, radius: float, after: float) -> tuple[float, float] | None:
    """The time that it took from 80% of its speed to 20%, or to where it was interrupted; and the
    speed that it shed meanwhile. The first `after` s are left out."""
    speeds = np.maximum.accumulate(stop.speeds(radius)[::-1])
    high = min(0.8 * speed, float(np.interp(after, stop.times, speeds[::-1])))
    low = max(high / 4, speeds[0])
    if low >= 0.85 * high:
        return None
    start, end = np.interp((high, low), speeds, stop.times[::-1])
    # Many drivers smooth the velocity that they report, so the poses have to show the ramp too.
    ways = np.hypot(*stop.path[:, :2].T) + radius * np.abs(stop.path[:, 2])
    way = np.ptp(np.interp((start, end), stop.times, ways))
    return float(min(end - start, 2 * way / (high + low))), float(high - low)


def _usual_ramp(tables: Tables, spin: bool, profile: Profile) -> float:
    """Of the longest stop from top speed that the tubes hold."""
    v, w = (0.0, profile.limits.angular) if spin else (profile.limits.linear, 0.0)
    (row,), radius = tables.grid.rows(Span.of(v, w)), tables.barrier.radius
    ahead = tables.tubes.reach[row, len(LEVERS) // 2, convex.FRONT]
    way, speed = radius * tables.tubes.turn[row].max() if spin else ahead, v + radius * w
    delay = profile.shield.hold + profile.conditions.latency[1]
    return max(2 * (float(way) - speed * delay) / speed**2, 0.0)
