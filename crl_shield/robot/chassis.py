"""A URDF reduced to what decides how the robot stops: one rigid body on wheels and casters."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from crl_shield.robot.urdf import (
    AROUND,
    AXES,
    DOWN,
    Model,
    extents,
    link_pose,
    links_below,
    missing_meshes,
    number,
    origin,
    shape_extents,
    shapes,
)
from crl_shield.robot.wheels import Joint, turning_joints
from crl_shield.support.errors import InputError

DENSITY = 250.0
"""Of the box round a robot whose URDF has no masses, kg/m³."""
STANDING = 0.015
"""A caster that ends up to this far above the floor is meant to stand on it, m."""
PREFIX = "chassis."
"""Of its keys in a robot's identity."""
SAME = {"mass": 0.03, "inertia": 0.05, "radii": 0.02}
"""A chassis stops like another if these differ by no more than such a share,"""
SAME_PLACE = {"centre": 0.02, "wheels": 0.02, "casters": 0.05}
"""and these by no more than such a share of its reach."""


class Wheel(NamedTuple):
    joint: str
    radius: float
    """Negative if the joint's axis points to the right."""
    offset: float
    """To the left of the base frame."""
    clearance: float
    """How high the base frame is when the wheel touches the floor."""
    ahead: float
    """Of the base frame."""
    rolling: complex
    """The way that it rolls, as x + iy."""

    @property
    def place(self) -> complex:
        return complex(self.ahead, self.offset)


class Chassis(NamedTuple):
    """Every joint is at zero, a suspension's too. Places on the floor are x + iy."""

    mass: float
    centre: np.ndarray
    """Of mass, in the base frame."""
    inertia: float
    """About the upright through that centre, kg m²."""
    wheels: list[Wheel]
    casters: list[complex]
    """Whatever else stands on the floor."""
    reach: float
    """From the base frame to the farthest point, seen from above, m."""
    weighed: bool
    """The URDF has masses."""

    @property
    def clearance(self) -> float:
        """Of the base frame above the floor, m."""
        return max(wheel.clearance for wheel in self.wheels)

    @property
    def height(self) -> float:
        """Of the centre of mass above the floor, m."""
        return max(float(self.centre[2]) + self.clearance, 0.0)

    def traction(self, friction: float) -> float:
        """The share of the weight that stays on the wheels in the hardest stop, ahead or back.

        Wheels and casters are taken to be equally stiff springs.
        """
        if not self.casters:
            return 1.0
        ahead = np.real([*(wheel.place for wheel in self.wheels), *self.casters]) - self.centre[0]
        loads = np.linalg.pinv(np.array([np.ones(len(ahead)), ahead]))[: len(self.wheels)]
        resting, per_metre = loads.sum(axis=0)
        return float(np.clip(resting / (1 + friction * self.height * abs(per_metre)), 0.15, 1.0))

    def track_scale(self) -> float:
        """What a driver needs for skid steering to turn as asked. It is 1 with a single axle.

        In a steady turn on the spot, the moments of the wheels' sliding friction cancel.
        """
        places = np.array([wheel.place for wheel in self.wheels])
        places, extra = places - places.mean(), np.arange(1, 6001)[:, None] / 2000
        x, y = places.real, places.imag
        moments = ((extra * y**2 - x**2) / np.maximum(np.hypot(extra * y, x), 1e-9)).sum(axis=1)
        return 1 + float(extra[moments < 0].max(initial=0.0))

    def scrub(self) -> float:
        """The share of its grip that a skid-steered wheel has to push with, to turn on the spot."""
        return math.sqrt(1 - 1 / self.track_scale())

    def tips_at(self) -> float:
        """The deceleration that lifts it off a wheel or a caster, as a share of gravity."""
        ahead = np.real([*(wheel.place for wheel in self.wheels), *self.casters]) - self.centre[0]
        return max(float(min(ahead.max(), -ahead.min())), 0.0) / max(self.height, 1e-3)


def wheel_of(robot: Model, joint: Joint) -> Wheel:
    """Its radius is how far its collision shapes, or else its visual ones, reach below its axle."""
    links, (x, y, z), axis = links_below(robot, joint.element), joint.place, joint.axis
    own = shapes(robot, "collision", links) or shapes(robot, "visual", links)
    if not own:
        raise InputError(missing_meshes(robot) or f"urdf: the wheel at {joint.name} has no shape")
    radius = max(float(shape.reach(DOWN)[0] + z) for shape in own)
    if len(own) == 1:  # angles such as 1.57 tilt a cylinder a little
        stated = number(own[0].element, "geometry/*[@radius]", "radius")
        radius = stated if math.isclose(stated, radius, rel_tol=0.02) else radius
    if not joint.rolls:
        raise InputError(f"drive: {joint.name} is not a wheel with a level axis")
    if not radius > 0.002:
        raise InputError(f"urdf: the wheel at {joint.name} does not reach below its axle")
    signed, rolling = math.copysign(radius, axis[1]), complex(axis[1], -axis[0])
    return Wheel(joint.name, signed, float(y), radius - z, float(x), rolling / abs(rolling))


def chassis_of(robot: Model, driven: Sequence[str], steered: bool) -> Chassis:
    """The wheels of a robot that is `steered` grip even if they are not `driven`."""
    if missing := missing_meshes(robot):
        raise InputError(missing)
    joints = turning_joints(robot)
    idle = [name for name, joint in joints.items() if joint.is_wheel(()) and name not in driven]
    wheels = [wheel_of(robot, joints[name]) for name in (*driven, *idle * steered)]
    boxes = shape_extents(robot, AXES)
    if not len(boxes):
        raise InputError("urdf: nothing damages this robot; it needs <collision> shapes")
    reach = extents(robot, AROUND).max()
    rolling = {link for wheel in wheels for link in links_below(robot, joints[wheel.joint].element)}
    others = boxes[[shape.link not in rolling for shape in shapes(robot)]]
    casters = _casters(others, wheels, float(reach))
    masses = _masses(robot)
    mass, centre, inertia = masses or _as_a_box(boxes.max(axis=0))
    return Chassis(mass, centre, inertia, wheels, casters, float(reach), bool(masses))


def _casters(boxes: np.ndarray, wheels: list[Wheel], reach: float) -> list[complex]:
    """Of shapes with these extents along `AXES`, the small ones that reach the floor."""
    floor, found = max(wheel.clearance for wheel in wheels), list[complex]()
    for front, left, _, back, right, depth in boxes[np.argsort(-boxes[:, 5])].tolist():
        place, size = complex(front - back, left - right) / 2, max(front + back, left + right)
        taken = (*found, *(wheel.place for wheel in wheels))
        apart = all(abs(place - other) > max(size / 2, 0.1 * reach) for other in taken)
        if depth > floor - min(STANDING, 0.1 * reach) and size < 0.8 * reach and apart:
            found.append(place)
    return found


def _masses(robot: Model) -> tuple[float, np.ndarray, float] | None:
    parts = []
    for link in robot.findall("link"):
        if (inertial := link.find("inertial")) is not None:
            pose = link_pose(robot, link.get("name", "")) @ origin(inertial)
            names = [[f"i{min(a, b)}{max(a, b)}" for a in "xyz"] for b in "xyz"]
            tensor = np.array([[number(inertial, "inertia", n) for n in row] for row in names])
            up = pose[2, :3]
            parts.append([number(inertial, "mass", "value"), *pose[:3, 3], up @ tensor @ up])
            if not (np.isfinite(parts[-1]).all() and parts[-1][0] >= 0):
                raise InputError(f"urdf: the mass or inertia of {link.get('name')} is impossible")
    masses, places, own = np.split(np.reshape(parts, (-1, 5)), (1, 4), axis=1)
    if masses.sum() < 0.02:  # some URDFs give every link a token mass
        return None
    centre = (masses * places).sum(axis=0) / masses.sum()
    inertia = own.sum() + (masses * (places - centre)[:, :2] ** 2).sum()
    return float(masses.sum()), centre, float(inertia)


def _as_a_box(box: np.ndarray) -> tuple[float, np.ndarray, float]:
    size = box[:3] + box[3:]
    mass = DENSITY * float(size.prod())
    return mass, (box[:3] - box[3:]) / 2, mass * float(size[:2] @ size[:2]) / 12


def record(robot: Model, driven: Sequence[str], steered: bool) -> dict[str, Any]:
    """For a robot's identity. It is empty for a URDF that could not be simulated."""
    with suppress(InputError):
        chassis = chassis_of(robot, driven, steered)
        wheels = sorted(chassis.wheels, key=lambda wheel: _order(wheel.place))
        casters = sorted(chassis.casters, key=_order)
        values: dict[str, Any] = {
            "mass": chassis.mass,
            "inertia": chassis.inertia,
            "centre": (*chassis.centre[:2], chassis.height),
            "radii": [abs(wheel.radius) for wheel in wheels],
            "wheels": [(wheel.ahead, wheel.offset) for wheel in wheels],
            "casters": [(place.real, place.imag) for place in casters],
            "reach": chassis.reach,
        }
        return {PREFIX + key: (np.round(value, 6) + 0).tolist() for key, value in values.items()}
    return {}


def _order(place: complex) -> float:
    """Along a slant on which no two wheels of a symmetrical robot lie side by side."""
    return place.real + 0.37 * place.imag


def differing(new: Mapping[str, Any], old: Mapping[str, Any]) -> list[str]:
    """The keys of two `record`s that differ by more than calibration or a small sensor would."""
    keys = []
    for name, share in (SAME | SAME_PLACE).items():
        a, b = (np.array(each.get(PREFIX + name, np.nan), float) for each in (new, old))
        scale = np.abs(b) if name in SAME else old[PREFIX + "reach"]
        if a.shape != b.shape or not (np.abs(a - b) <= share * scale).all():
            keys.append(PREFIX + name)
    return keys
