"""Whether a simulated robot drives, turns and stops as commanded, before learning trusts it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crl_shield.bases.car import GRAVITY, tightest
from crl_shield.bases.grid import TURN_OVERSHOOT
from crl_shield.messages import Command, Odometry, as_twist
from crl_shield.robot.chassis import Chassis, chassis_of
from crl_shield.robot.profile import Profile
from crl_shield.robot.urdf import read_urdf
from crl_shield.shield.stops import LONGEST
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World
from crl_shield.support.errors import InputError

AS_COMMANDED = (0.9, 1.1), (0.8, TURN_OVERSHOOT), (0.9, 1.1)
"""Per value of a `Command`, the share of it that the robot must keep up."""
JERKY = 0.6
"""The least share of a turn for PyBullet's own wheels, which skid in jerks."""
CORNERING = 0.2
"""A car is tried on an arc that needs this share of its grip."""


class Trial(NamedTuple):
    axis: int
    command: Command
    dynamics: Dynamics

    @property
    def words(self) -> tuple[str, str]:
        """What it does, and the unit."""
        return (("drives", "m/s"), ("turns", "rad/s"), ("moves sideways", "m/s"))[self.axis]


def road_test(sim: Simulator, conditions: list[Dynamics]) -> float:
    """Raises with the cause if it does not. Returns the longest time to reach a top rate, s."""
    return max(_try(sim, trial) for each in conditions for trial in _trials(sim.profile, each))


def _trials(profile: Profile, dynamics: Dynamics) -> Iterator[Trial]:
    tops, steering = profile.limits.tops, profile.drive.steering
    for axis, top in enumerate(tops):
        command = tuple(top * (axis == i) for i in range(len(tops)))
        if steering and axis == 1:
            arc = tightest(steering) / 2
            gripping = math.sqrt(CORNERING * dynamics.friction * GRAVITY / arc)
            speed = min(gripping, tops[0], top / arc)
            command = speed, speed * arc
        yield Trial(axis, command, dynamics)


def _try(sim: Simulator, trial: Trial) -> float:
    def follow(command: Command) -> tuple[np.ndarray, np.ndarray]:
        start = sim.time
        sim.command(*as_twist(command))
        readings = [m for m in sim.run(LONGEST) if isinstance(m, Odometry)]
        times = np.array([m.stamp for m in readings]) - start - trial.dynamics.latency
        return times, np.array([m[3 + trial.axis] for m in readings]) / trial.command[trial.axis]

    sim.reset(World(), np.random.default_rng(0), trial.dynamics, scans=False)
    sim.run(0.5)
    times, shares = follow(trial.command)
    kept, (low, high) = float(shares[times > times[-1] - 0.5].mean()), AS_COMMANDED[trial.axis]
    low = JERKY if trial.axis == 1 and not sim.physics.rigid else low
    (does, unit), asked = trial.words, trial.command[trial.axis]
    if sim.physics.stance()[2, 2] < 0.9:
        raise InputError(
            f"the simulated robot tips over when it {does}: check the URDF's centres of mass and "
            "its casters, and drive.acceleration"
        )
    if not low <= kept <= high:
        raise InputError(
            f"the simulated robot {does} at {kept * asked:.2f} {unit} when asked for {asked:.2f}: "
            + _cause(sim.profile, trial, kept)
        )
    if abs(follow(sim.base.brake)[1][-1]) > 0.05:
        raise InputError(
            f"the simulated robot still {does} {LONGEST:g} s after it is told to stop: "
            + _cause(sim.profile, trial, 0.0)
        )
    return float(times[np.argmax(shares > 0.9 * kept)])


def _chassis(profile: Profile) -> Chassis:
    drive = profile.drive
    return chassis_of(read_urdf(Path(profile.urdf)), drive.driven, bool(drive.steering))


def _cause(profile: Profile, trial: Trial, kept: float) -> str:
    """The first of the driver, the motors, the floor and the gearing that explains it."""
    drive, chassis, (friction, payload, _) = profile.drive, _chassis(profile), trial.dynamics
    limit = f"limits.{('linear', 'angular', 'lateral')[trial.axis]}"
    needed = 1.15 * trial.command[trial.axis] / LONGEST
    turning = trial.axis == 1 and not drive.steering
    key = "angular_acceleration" if turning else "acceleration"
    if kept < 1 and (getattr(drive, key) or math.inf) < needed:
        return f"at drive.{key}, a stop from {limit} takes about {LONGEST:g} s or more. Lower it"
    mass, wheels = chassis.mass + payload, chassis.wheels
    if turning:  # its wheels have to scrub sideways
        needed = friction * GRAVITY * chassis.scrub() + needed * chassis.reach
    least = needed * mass * abs(wheels[0].radius) / len(drive.driven)
    if kept < 1 and (drive.torque or 0.0) < least:
        return (
            f"drive.torque is too low for {mass:.3g} kg with conditions.payload. "
            f"It needs about {least:.2g} Nm or more"
        )
    if kept < 1 and not turning and friction * GRAVITY * chassis.traction(friction) < needed:
        return f"its wheels spin at a conditions.friction of {friction:g}. Lower {limit}"
    if turning and kept > 0.2:
        return f"set drive.track_scale, which is {drive.track_scale:g}, to about " + (
            f"{drive.track_scale / kept:.2f}"
        )
    return "its driven wheels do not grip. Check that the URDF's casters do not lift them"


def cautions(profile: Profile) -> list[str]:
    """What the real robot may do, and the simulated one does not show."""
    chassis, drive, found = _chassis(profile), profile.drive, []
    if not chassis.weighed:
        found.append(
            f"the URDF has no masses, so the robot is taken to weigh {chassis.mass:.3g} kg"
        )
    friction = profile.conditions.friction[1]
    thrust = (
        (drive.torque or 0.0) * len(drive.driven) / abs(chassis.wheels[0].radius) / chassis.mass
    )
    hardest = min(
        drive.acceleration or math.inf, thrust, friction * GRAVITY * chassis.traction(friction)
    )
    if (tips := GRAVITY * chassis.tips_at()) < hardest:
        found.append(
            f"by the URDF it rocks on its wheels above {tips:.1f} m/s², and may brake at "
            f"{hardest:.1f}: a tall part then leans beyond the footprint"
        )
    return found
