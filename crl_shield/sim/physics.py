"""The robot and its obstacles in PyBullet."""

import math
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pybullet

from crl_shield.messages import Odometry
from crl_shield.robot.profile import Conditions, Profile
from crl_shield.sim.model import write_model
from crl_shield.sim.rigid import SHELL
from crl_shield.sim.terrain import Terrain, supports
from crl_shield.sim.wheels import RATE, wheels_for
from crl_shield.sim.world import HEIGHT, World
from crl_shield.support.errors import InputError

_ROAM = 0.3
"""Obstacles are bodies only while they are near; the robot moves this far between updates, m."""


class Dynamics(NamedTuple):
    friction: float
    payload: float
    latency: float

    @classmethod
    def draw(cls, ranges: Conditions, rng: np.random.Generator) -> "Dynamics":
        return cls(*(rng.uniform(*getattr(ranges, name)) for name in cls._fields))


class _Client:
    """PyBullet's functions, bound to one connection."""

    def __init__(self, gui: bool) -> None:
        self.id = pybullet.connect(pybullet.GUI if gui else pybullet.DIRECT)

    def __getattr__(self, name: str) -> Any:
        self.__dict__[name] = partial(getattr(pybullet, name), physicsClientId=self.id)
        return self.__dict__[name]


class Physics:
    def __init__(self, profile: Profile, gui: bool = False) -> None:
        self._drive, self._gui = profile.drive, gui
        self._folder = tempfile.TemporaryDirectory(prefix="crl_shield-")
        self._urdf = Path(self._folder.name) / "robot.urdf"
        self._wheels, self.rigid = self._written = write_model(profile, self._urdf)
        self._step, self._supports = profile.step, supports(profile)
        self._above_floor = max(wheel.clearance for wheel in self._wheels)
        self._bullet = _Client(gui)
        self._bullet.configureDebugVisualizer(pybullet.COV_ENABLE_GUI, 0)  # no side panels
        self.reset(World(), Dynamics(1.0, 0.0, 0.0))
        shapes = [link for link in self._links if self._shapes(link)]
        corners = np.abs([self._bullet.getAABB(self._robot, link) for link in shapes])
        self.radius = float(np.hypot(*corners[..., :2].max(axis=(0, 1))))
        """Of a circle that holds the whole robot. For placing it; never given to a learner."""

    def close(self) -> None:
        if self._bullet.isConnected():
            self._bullet.disconnect()
        self._folder.cleanup()

    def reset(self, world: World, dynamics: Dynamics) -> None:
        """Rebuild everything, so that no episode depends on the one before."""
        bullet = self._bullet
        bullet.resetSimulation()
        # In the window, every new body would otherwise wait for a frame to be drawn.
        bullet.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, 0)
        bullet.setGravity(0, 0, -9.81)
        bullet.setPhysicsEngineParameter(
            fixedTimeStep=1 / RATE, numSolverIterations=20, deterministicOverlappingPairs=1
        )
        plane = bullet.createCollisionShape(pybullet.GEOM_PLANE)
        floor = bullet.createMultiBody(0, plane, useMaximalCoordinates=True)
        bullet.changeDynamics(floor, -1, lateralFriction=dynamics.friction)
        self._load_robot(world, dynamics.payload)
        if self.rigid:  # only its feet stand on the floor, however low a shell or a caster hangs
            bullet.setCollisionFilterPair(self._robot, floor, SHELL, -1, False)
        self._world, self._terrain = world, None
        if not world.flat:
            self._terrain = Terrain(
                bullet, self._robot, floor, world, dynamics.friction, self._step
            )
        self._bodies: dict[int, int] = {}
        self._posts: dict[float, int] = {}
        self._shown: list[int] = []
        self._centre = (math.inf, math.inf)
        robot = self._robot, self._drive, self._written
        self.wheels = wheels_for(self._drive, self._written)(bullet, *robot, dynamics.friction)

    def _load_robot(self, world: World, payload: float) -> None:
        bullet, (x, y, yaw) = self._bullet, world.start
        try:
            self._robot = robot = bullet.loadURDF(
                str(self._urdf),
                (x, y, self._above_floor),
                pybullet.getQuaternionFromEuler((0, 0, yaw)),
                flags=pybullet.URDF_USE_IMPLICIT_CYLINDER | pybullet.URDF_USE_INERTIA_FROM_FILE,
            )
        except pybullet.error as error:
            raise InputError(f"urdf: PyBullet cannot load it ({error})") from error
        self._links = range(-1, bullet.getNumJoints(robot))
        for link in self._links:  # whatever is not a driven wheel is a caster
            bullet.changeDynamics(robot, link, lateralFriction=0.0)
        # In a call of its own: with a damping argument, PyBullet ignores the link index.
        bullet.changeDynamics(robot, -1, linearDamping=0, angularDamping=0)
        body = max(self._links, key=lambda link: bullet.getDynamicsInfo(robot, link)[0])
        mass, _, inertia = bullet.getDynamicsInfo(robot, body)[:3]
        loaded = [moment * (1 + payload / mass) for moment in inertia]
        bullet.changeDynamics(robot, body, mass=mass + payload, localInertiaDiagonal=loaded)

    def _shapes(self, link: int) -> Any:
        return self._bullet.getCollisionShapeData(self._robot, link)

    def step(self) -> str:
        """Advance one step. Returns any harm to the robot: `obstacle`, `solid` or `fall`."""
        self.wheels.step()
        self._bullet.stepSimulation()
        for body in self._bodies.values():
            for contact in self._bullet.getContactPoints(body):
                distance, force = contact[8:10]
                if distance <= 0 or force > 0:
                    return "obstacle"
        return self._terrain.harm(self.stance(), self._supports) if self._terrain else ""

    def clearance(self) -> float:
        """The distance to the nearest obstacle or solid, or `_ROAM` if that is less."""
        bodies = [*self._bodies.values(), *(self._terrain.things if self._terrain else ())]
        near = (self._bullet.getClosestPoints(self._robot, body, _ROAM) for body in bodies)
        return float(min((point[8] for points in near for point in points), default=_ROAM))

    def state(self) -> Odometry:
        """The true pose and velocity, in the world's frame."""
        (x, y, z), quaternion = self._bullet.getBasePositionAndOrientation(self._robot)
        (vx, vy, _), (_, _, angular) = self._bullet.getBaseVelocity(self._robot)
        yaw = pybullet.getEulerFromQuaternion(quaternion)[2]
        cos, sin = math.cos(yaw), math.sin(yaw)
        if self._gui:
            self._bullet.resetDebugVisualizerCamera(5, 0, -70, (x, y, z))
        return Odometry(x, y, yaw, cos * vx + sin * vy, angular, cos * vy - sin * vx)

    def stance(self) -> np.ndarray:
        """The true pose in three dimensions, as `world.stance` gives it."""
        (x, y, z), quaternion = self._bullet.getBasePositionAndOrientation(self._robot)
        r, h = pybullet.getMatrixFromQuaternion(quaternion), self._above_floor
        rows = (*r[:3], x - h * r[2]), (*r[3:6], y - h * r[5]), (*r[6:], z - h * r[8])
        return np.array([*rows, (0, 0, 0, 1)])

    def surround(self, x: float, y: float, slack: float) -> None:
        """Have a body for each obstacle that the robot can touch within `slack` m of (x, y)."""
        if math.dist((x, y), self._centre) < _ROAM:
            return
        self._centre = (x, y)
        reach = 15.0 if self._gui else self.radius + _ROAM + slack
        near = np.flatnonzero(self._world.distances(x, y) < reach).tolist()
        for index in sorted(self._bodies.keys() - near):
            self._bullet.removeBody(self._bodies.pop(index))
        for index in near:
            if index not in self._bodies:
                self._bodies[index] = self._obstacle(*self._world.obstacles[index, :6])
        self._bullet.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, 1)

    def _obstacle(
        self, x: float, y: float, half_x: float, half_y: float, yaw: float, radius: float
    ) -> int:
        shape = self._bullet.createCollisionShape(
            pybullet.GEOM_CYLINDER if radius else pybullet.GEOM_BOX,
            radius=radius or 1,
            height=HEIGHT,
            halfExtents=(half_x, half_y, HEIGHT / 2),
        )
        return int(
            self._bullet.createMultiBody(
                0,
                shape,
                basePosition=(x, y, HEIGHT / 2),
                baseOrientation=pybullet.getQuaternionFromEuler((0, 0, yaw)),
                useMaximalCoordinates=True,
            )
        )

    def touches(self, x: float, y: float, radius: float) -> bool:
        """Whether a post that stood at (x, y) would damage the robot."""
        return self.gap(x, y, radius, reach=0.0)[0] <= 0

    def gap(self, x: float, y: float, radius: float, reach: float = 100.0) -> tuple[float, complex]:
        """From the robot to a post that stood at (x, y): the distance in m, and the direction."""
        if radius not in self._posts:
            self._posts[radius] = self._bullet.createCollisionShape(
                pybullet.GEOM_CAPSULE, radius=radius, height=HEIGHT
            )
        points = self._bullet.getClosestPoints(
            self._robot,
            -1,
            reach,
            collisionShapeB=self._posts[radius],
            collisionShapePositionB=(x, y, HEIGHT / 2),
        )
        distance, normal = min(((p[8], p[7]) for p in points), default=(math.inf, (0, 0, 0)))
        return distance, -complex(*normal[:2])

    def rim_speed(self, state: Odometry) -> float:
        """A bound on the speed of the robot's fastest point, m/s."""
        return math.hypot(state.linear, state.lateral) + self.radius * abs(state.angular)

    def show(self, places: np.ndarray, radius: float) -> None:
        """In the window, draw a cylinder that nothing collides with at each of these x + iy."""
        if not self._gui:
            return
        while len(self._shown) < len(places):
            shape = self._bullet.createVisualShape(
                pybullet.GEOM_CYLINDER, radius=radius, length=HEIGHT, rgbaColor=(1, 0.5, 0, 1)
            )
            self._shown.append(self._bullet.createMultiBody(0, baseVisualShapeIndex=shape))
        for body, place in zip(self._shown, places.tolist(), strict=True):
            position = place.real, place.imag, HEIGHT / 2
            self._bullet.resetBasePositionAndOrientation(body, position, (0, 0, 0, 1))
