"""A base's driver and its wheels: from a command to motion in PyBullet.

Plain wheels of a URDF that is simulated as written are PyBullet's own. It cannot model rollers
without a body for each, or a tyre at racing speed, so all other wheels glide, and their grip is
worked out here: a force against each wheel's slip, up to what its load and its torque allow.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pybullet

from crl_shield.bases.base import clipped
from crl_shield.bases.car import GRAVITY, steering_speed
from crl_shield.messages import Command
from crl_shield.robot.drive import Drive
from crl_shield.robot.wheels import CAR, DIFFERENTIAL, MECANUM
from crl_shield.sim.model import Written

RATE = 200
"""Physics steps per second."""
STIFFNESS = 1.5
"""The share of a slip that its force would undo in one step. From 2 on, it would oscillate."""


def _ramped(now: float, wanted: float, per_second: float | None) -> float:
    most = (per_second or math.inf) / RATE
    return clipped(wanted, now - most, now + most)


class Wheels(ABC):
    """Of a robot that has just been loaded, on a floor with this `friction`."""

    def __init__(
        self, bullet: Any, robot: int, drive: Drive, model: Written, friction: float
    ) -> None:
        self._bullet, self._robot, self._drive = bullet, robot, drive
        self._wheels, self._rigid = model
        self.command: Command = (0.0, 0.0, 0.0)
        """The last that has reached the driver."""
        self._velocity = [0.0, 0.0, 0.0]
        self._attach(friction)

    @abstractmethod
    def _attach(self, friction: float) -> None: ...

    @abstractmethod
    def step(self) -> None:
        """Before each step of the physics."""

    @abstractmethod
    def encoders(self) -> np.ndarray:
        """(2, 3): the way so far (ahead, turned, aside) and its rates, as the driver reckons."""

    def _follow(self) -> list[float]:
        """(v, ω, u) after one more step within the driver's limits on acceleration."""
        drive = self._drive
        limits = drive.acceleration, drive.angular_acceleration, drive.acceleration
        self._velocity = [*map(_ramped, self._velocity, (*self.command, 0.0), limits)]
        return self._velocity

    def _rims(self, speeds: list[float]) -> list[float]:
        """For differential and skid steering: the rims' speeds in m/s, one step after `speeds`.

        Without an angular limit, each wheel ramps on its own.
        """
        drive = self._drive
        v, w = (self._follow() if drive.angular_acceleration else self.command)[:2]
        wanted = [v - w * drive.track_scale * wheel.offset for wheel in self._wheels]
        if speeds == wanted:
            return speeds
        limit = None if drive.angular_acceleration else drive.acceleration
        return [_ramped(*pair, limit) for pair in zip(speeds, wanted, strict=True)]


class Motors(Wheels):
    """Differential and skid steering on PyBullet's own wheels."""

    def _attach(self, friction: float) -> None:
        bullet, robot = self._bullet, self._robot
        count = bullet.getNumJoints(robot)
        joints = {bullet.getJointInfo(robot, i)[1].decode(): i for i in range(count)}
        self._motors = [joints[wheel.joint] for wheel in self._wheels]
        for link in self._motors:  # Bullet multiplies it by the floor's
            bullet.changeDynamics(robot, link, lateralFriction=1.0)
        self._turn([0.0] * len(self._wheels))
        self._reached: Command | None = None

    def step(self) -> None:
        if self.command == self._reached:
            return
        if (speeds := self._rims(self._speeds)) is self._speeds:
            self._reached = self.command
        else:
            self._reached = None
            self._turn(speeds)

    def _turn(self, speeds: list[float]) -> None:
        """Set the speed, in m/s, that each wheel's rim is to reach."""
        self._speeds = speeds
        self._bullet.setJointMotorControlArray(
            self._robot,
            self._motors,
            pybullet.VELOCITY_CONTROL,
            targetVelocities=[
                s / wheel.radius for s, wheel in zip(speeds, self._wheels, strict=True)
            ],
            forces=[self._drive.torque] * len(speeds),
        )

    def encoders(self) -> np.ndarray:
        states = np.array(
            [state[:2] for state in self._bullet.getJointStates(self._robot, self._motors)]
        )
        rims = states * [[wheel.radius] for wheel in self._wheels]
        offsets = np.array([wheel.offset for wheel in self._wheels]) * self._drive.track_scale
        left, right = offsets > 0, offsets < 0
        turn = (rims[right].mean(axis=0) - rims[left].mean(axis=0)) / np.ptp(offsets)
        return np.column_stack([rims.mean(axis=0), turn, (0.0, 0.0)])


class Gliding(Wheels):
    """Vectors are x + iy in the base frame. Each wheel bears the same share of the weight."""

    def _attach(self, friction: float) -> None:
        bullet, robot, count = self._bullet, self._robot, len(self._wheels)
        links = [bullet.getDynamicsInfo(robot, i) for i in range(-1, bullet.getNumJoints(robot))]
        mass, inertia = sum(link[0] for link in links), sum(link[2][2] for link in links)
        self._places = [complex(wheel.ahead, wheel.offset) for wheel in self._wheels]
        self._middle = sum(self._places) / count
        centre = complex(*self._rigid.centre[:2]) if self._rigid else self._middle
        lever = max(abs(place - centre) for place in self._places)
        self._gain = STIFFNESS * RATE / count / (1 / mass + lever**2 / inertia)
        self._grip = friction * mass * GRAVITY / count
        self._thrusts = [(self._drive.torque or 0.0) / abs(wheel.radius) for wheel in self._wheels]
        self._floor = 0.0, 0.0, -max(wheel.clearance for wheel in self._wheels)
        if self._rigid:  # pushed at the height of its centre of mass, it stays level
            self._floor = 0.0, 0.0, float(self._rigid.centre[2])
            self._grip *= self._rigid.traction(friction)
        self._way, self._rates = [0.0, 0.0, 0.0], [0.0, 0.0, 0.0]

    @abstractmethod
    def _forces(self, ground: list[complex]) -> list[complex]:
        """From each wheel's velocity over the floor. It also sets what the encoders read."""

    def step(self) -> None:
        bullet, robot = self._bullet, self._robot
        _, (x, y, z, w) = bullet.getBasePositionAndOrientation(robot)
        (vx, vy, _), (_, _, turn) = bullet.getBaseVelocity(robot)
        heading = complex(1 - 2 * (y * y + z * z), 2 * (x * y + z * w))
        velocity = complex(vx, vy) * heading.conjugate()
        forces = self._forces([velocity + 1j * turn * place for place in self._places])
        total, torque = sum(forces), 0.0
        for place, force in zip(self._places, forces, strict=True):
            torque += (place.conjugate() * force).imag
        push = total.real, total.imag, 0.0
        bullet.applyExternalForce(robot, -1, push, self._floor, pybullet.LINK_FRAME)
        bullet.applyExternalTorque(robot, -1, (0.0, 0.0, torque), pybullet.WORLD_FRAME)
        self._way = [way + rate / RATE for way, rate in zip(self._way, self._rates, strict=True)]

    def encoders(self) -> np.ndarray:
        return np.array([self._way, self._rates])


class Treads(Gliding):
    """Differential and skid steering. A wheel grips equally well along and across its way."""

    def _attach(self, friction: float) -> None:
        super()._attach(friction)
        self._speeds = [0.0] * len(self._wheels)
        gearing = [(1, -self._drive.track_scale * wheel.offset) for wheel in self._wheels]
        self._reckoning = np.linalg.pinv(gearing).T.tolist()

    def _forces(self, ground: list[complex]) -> list[complex]:
        self._speeds, forces, v, w = self._rims(self._speeds), [], 0.0, 0.0
        for i, speed in enumerate(self._speeds):
            force, thrust = self._gain * (speed - ground[i]), self._thrusts[i]
            if (size := abs(force)) > self._grip:
                force *= self._grip / size
            if abs(force.real) > thrust:  # it stalls, and rolls with the floor
                across = self._gain * ground[i].imag
                most = math.sqrt(self._grip**2 - thrust**2)
                force = complex(math.copysign(thrust, force.real), -clipped(across, -most, most))
                speed = ground[i].real
            forces.append(force)
            v, w = v + speed * self._reckoning[i][0], w + speed * self._reckoning[i][1]
        self._rates = [v, w, 0.0]
        return forces


class Rollers(Gliding):
    """A mecanum or omni wheel grips along the axis of the roller that touches the floor, and rolls
    freely across it. Mecanum wheels are mounted in the usual way, with an X on top."""

    def _attach(self, friction: float) -> None:
        super()._attach(friction)
        self._axes = [wheel.rolling for wheel in self._wheels]
        if self._drive.kind == MECANUM:
            corners = (place - self._middle for place in self._places)
            self._axes = [complex(1, -np.sign(at.real * at.imag)) / math.sqrt(2) for at in corners]
            self._thrusts = [thrust * math.sqrt(2) for thrust in self._thrusts]
        self._gearing = [
            (axis.real, self._drive.track_scale * (place.conjugate() * axis).imag, axis.imag)
            for axis, place in zip(self._axes, self._places, strict=True)
        ]
        """Per wheel, its speed along that axis for a unit of each of v, ω and u."""
        self._reckoning = np.linalg.pinv(self._gearing)

    def _forces(self, ground: list[complex]) -> list[complex]:
        (v, w, u), forces, speeds = self._follow(), [], []
        for i, axis in enumerate(self._axes):
            (a, b, c), rolled = self._gearing[i], (ground[i] * axis.conjugate()).real
            wanted, most = a * v + b * w + c * u, min(self._grip, self._thrusts[i])
            force = self._gain * (wanted - rolled)
            forces.append(clipped(force, -most, most) * axis)
            speeds.append(rolled if self._grip > most < abs(force) else wanted)  # it stalls
        self._rates = self._velocity
        if most < self._grip:
            self._rates = (self._reckoning @ speeds).tolist()
        return forces


class Tyres(Gliding):
    """A car. Its steering is true Ackermann, and its driven wheels share their speed to match."""

    def _attach(self, friction: float) -> None:
        super()._attach(friction)
        assert self._drive.steering
        self._steering = self._drive.steering
        self._speed = self._target = self.curvature = 0.0
        self._driven = [wheel.joint in self._drive.driven for wheel in self._wheels]

    def _forces(self, ground: list[complex]) -> list[complex]:
        (v, w), drive, forces = self.command[:2], self._drive, []
        if v or self._steering.centres:
            self._target = w / v if v else 0.0
        rate = steering_speed(drive, self._speed)
        self.curvature = arc = _ramped(self.curvature, self._target, rate)
        self._speed = speed = _ramped(self._speed, v, drive.acceleration)
        rolled = 0.0
        for i, place in enumerate(self._places):
            path = 1 + 1j * arc * (place - (self._steering.axle or 0.0))
            heading, thrust = path / abs(path), self._thrusts[i] * self._driven[i]
            force = self._gain * (speed * path - ground[i]) / heading
            stalls = self._grip > thrust < abs(force.real)
            rolled += self._driven[i] * ((ground[i] / path).real if stalls else speed)
            if thrust < self._grip:  # or else the wheel spins or locks first
                force = complex(clipped(force.real, -thrust, thrust), force.imag)
            forces.append(force * heading * (self._grip / max(abs(force), self._grip)))
        rolled /= sum(self._driven)
        self._rates = [rolled, rolled * arc, -rolled * arc * (self._steering.axle or 0.0)]
        return forces


def wheels_for(drive: Drive, model: Written) -> type[Wheels]:
    if drive.kind == DIFFERENTIAL:
        return Treads if model.rigid else Motors
    return Tyres if drive.kind == CAR else Rollers
