"""A world's solids and holes in PyBullet, and the harm that they do: bumps and falls."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pybullet

from crl_shield.messages import compose
from crl_shield.robot.profile import Profile
from crl_shield.robot.urdf import base_height, read_urdf, shape_extents
from crl_shield.sim.rays import ground_under
from crl_shield.sim.world import GROUND, World, slab

UPRIGHT = math.cos(math.radians(45))
"""A robot that leans further has tipped over, and ground that is steeper is a wall."""
_WIDE = 50.0
"""The floor round a hole reaches this far from it, m."""


def supports(profile: Profile) -> np.ndarray:
    """Where the wheels and casters stand: (n, 2) in the base frame."""
    model = read_urdf(Path(profile.urdf))
    reach = shape_extents(model, np.vstack([np.eye(3), -np.eye(3)]))
    standing = reach[:, 5] > base_height(model) - 0.01
    return np.asarray(reach[standing, :2] - reach[standing, 3:5]) / 2


class Terrain:
    """The floor stays one plane until a wheel is over a hole: a wheel would feel the seams."""

    def __init__(
        self, bullet: Any, robot: int, floor: int, world: World, friction: float, step: float
    ) -> None:
        self._bullet, self._robot, self._world = bullet, robot, world
        self._friction, self._step = friction, step
        self._floor, self._opened = [floor], -1
        ground = {self._body(solid): solid[GROUND] for solid in world.solids}
        self.things = [body for body in ground if not ground[body]]
        """The bodies that must not be touched."""
        self._edges: dict[int, tuple[float, float, float]] = {}
        """Per wheel and caster, where it was a moment ago, and how high the ground would have been
        there if it never sloped down by more than 45°."""

    def _body(self, solid: Any) -> int:
        x, y, half_x, half_y, yaw, z, half_z, pitch, _ = solid
        bullet = self._bullet
        body = bullet.createMultiBody(
            0,
            bullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=(half_x, half_y, half_z)),
            basePosition=(x, y, z),
            baseOrientation=pybullet.getQuaternionFromEuler((0, pitch, yaw)),
            useMaximalCoordinates=True,
        )
        bullet.changeDynamics(body, -1, lateralFriction=self._friction)
        return int(body)

    def harm(self, stance: np.ndarray, supports: np.ndarray) -> str:
        """After a step of the physics: `fall`, `solid`, or nothing."""
        if self._falls(stance, supports) or stance[2, 2] < UPRIGHT:
            return "fall"
        for contact in self._bullet.getContactPoints(self._robot):
            body, (point, normal, distance, force) = contact[2], contact[6:10]
            if distance > 0 and force <= 0:
                continue
            if body in self.things:
                return "solid"
            if normal[2] < UPRIGHT and (point - stance[:3, 3]) @ stance[:3, 2] > self._step:
                return "solid"
        return ""

    def _falls(self, stance: np.ndarray, supports: np.ndarray) -> bool:
        """Whether a wheel or caster has just gone over an edge that is higher than a step."""
        world, falls = self._world, False
        for i, (x, y, z) in enumerate((supports @ stance[:3, :2].T + stance[:3, 3]).tolist()):
            height, hole = ground_under(world.solids, world.holes, x, y, z + self._step)
            *before, edge = self._edges.get(i, (x, y, height))
            if height < edge - self._step:
                falls, edge = True, height
            self._edges[i] = x, y, max(height, edge - math.dist(before, (x, y)))
            if hole not in (-1, self._opened):
                self._open(hole)
        return falls

    def _open(self, hole: int) -> None:
        """Replace the floor by four slabs round this hole, and its bottom."""
        x, y, half_x, half_y, yaw, depth = self._world.holes[hole].tolist()
        for body in self._floor:
            self._bullet.removeBody(body)
        dx, dy = half_x + _WIDE / 2, half_y + _WIDE / 2
        tops = {(dx, 0): 0, (-dx, 0): 0, (0, dy): 0, (0, -dy): 0, (0, 0): -depth}
        self._opened, self._floor = hole, []
        for place, top in tops.items():
            middle = compose((x, y, yaw), (*place, 0))
            self._floor.append(self._body(slab(*middle[:2], _WIDE, _WIDE, -depth - 1, top, yaw)))
