"""A vendor's description rebuilt for PyBullet, as one rigid body that glides on small spheres.

Descriptions are written for RViz and Gazebo. Loaded as they are, their mesh casters lift the
wheels, their suspensions sag, their shells scrape the floor and their light links tremble.
"""

import copy
import math
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from scipy.spatial import ConvexHull

from crl_shield.robot.chassis import Chassis
from crl_shield.robot.urdf import AROUND, Model, Shape, extents, shapes

SHELL = 0
"""The index of the link that has the mass and the collision shapes. The root has the feet."""
GYRATION = 0.2, 1.0
"""The radius of gyration is held within these shares of the reach: many inertias are made up."""


def inertia_of(chassis: Chassis) -> float:
    low, high = (chassis.mass * (share * chassis.reach) ** 2 for share in GYRATION)
    return min(max(chassis.inertia, low), high)


def write_rigid(model: Model, chassis: Chassis, target: Path) -> None:
    robot = Element("robot", name="rigid")
    feet, shell = (SubElement(robot, "link", name=name) for name in ("feet", "shell"))
    joint = SubElement(robot, "joint", name="shell", type="fixed")
    SubElement(joint, "parent", link="feet")
    SubElement(joint, "child", link="shell")
    # PyBullet reports the root's centre of mass, so that must be at the base frame.
    _weigh(feet, 1e-4, np.zeros(3), 1e-7)
    _weigh(shell, chassis.mass, chassis.centre, inertia_of(chassis))
    radius = min(0.01, *(abs(wheel.radius) / 4 for wheel in chassis.wheels))
    room = extents(model, AROUND) - radius
    for place in (_within(room, each) for each in _feet(chassis)):
        foot = SubElement(feet, "collision")
        SubElement(foot, "origin", xyz=_text(place.real, place.imag, radius - chassis.clearance))
        SubElement(SubElement(foot, "geometry"), "sphere", radius=_text(radius))
    for number, shape in enumerate(shapes(model)):
        _add(shell, shape, target.with_name(f"{number}.obj"))
    ElementTree(robot).write(target)


def _feet(chassis: Chassis) -> list[complex]:
    """Under the outer wheels and casters, and on each side where the robot would tip over."""
    centre, step = complex(*chassis.centre[:2]), 0.15 * chassis.reach
    places = [*(wheel.place for wheel in chassis.wheels), *chassis.casters]
    for way in (1, -1, 1j, -1j):
        if max(((place - centre) / way).real for place in places) < step:
            places.append(centre + 2 * step * way)
    hull = ConvexHull([(place.real, place.imag) for place in places], qhull_options="QJ")
    return [places[corner] for corner in hull.vertices]


def _within(room: np.ndarray, place: complex) -> complex:
    """Moved into the region with these extents along `AROUND`: no foot may widen the robot."""
    for way, most in zip(AROUND @ (1, 1j), room, strict=True):
        place -= way * max((place / way).real - most, 0.0)
    return place


def _text(*values: float) -> str:
    return " ".join(f"{value:.9g}" for value in values)


def _weigh(link: Element, mass: float, centre: np.ndarray, inertia: float) -> None:
    """It stays level, so only the inertia about z matters."""
    inertial = SubElement(link, "inertial")
    SubElement(inertial, "origin", xyz=_text(*centre))
    SubElement(inertial, "mass", value=_text(mass))
    moments = dict.fromkeys(("ixx", "iyy", "izz"), _text(inertia))
    SubElement(inertial, "inertia", moments, ixy="0", ixz="0", iyz="0")


def _add(link: Element, shape: Shape, file: Path) -> None:
    collision, turn = SubElement(link, "collision"), shape.pose[:3, :3]
    if shape.points is None:
        yaw = math.atan2(turn[1, 0], turn[0, 0])
        cos, sin = math.cos(yaw), math.sin(yaw)
        pitch = math.atan2(-turn[2, 0], math.hypot(turn[0, 0], turn[1, 0]))
        roll = math.atan2(sin * turn[0, 2] - cos * turn[1, 2], cos * turn[1, 1] - sin * turn[0, 1])
        SubElement(collision, "origin", xyz=_text(*shape.pose[:3, 3]), rpy=_text(roll, pitch, yaw))
        collision.extend(copy.deepcopy(shape.element.findall("geometry")))
        return
    points = _outermost(shape.points @ turn.T + shape.pose[:3, 3])
    lines = [f"v {_text(*point)}" for point in points]
    lines += [f"f {a} {b} {c}" for a, b, c in ConvexHull(points, qhull_options="QJ").simplices + 1]
    file.write_text("\n".join(lines) + "\n")
    SubElement(SubElement(collision, "geometry"), "mesh", filename=str(file))


def _outermost(points: np.ndarray) -> np.ndarray:
    """A few hundred of them at most: all round the outline, and fewer above and below it."""
    directions = [
        (math.cos(bearing), math.sin(bearing), slope)
        for slope, count in ((0, 128), (0.5, 16), (-0.5, 16), (3, 8), (-3, 8), (1e3, 4), (-1e3, 4))
        for bearing in (np.arange(count) + 0.01) * math.tau / count
    ]
    chosen = points[np.unique([(points @ direction).argmax() for direction in directions])]
    return chosen if len(chosen) > 3 else np.vstack([chosen, chosen[0] + 1e-4 * np.eye(3)])
