"""A URDF's wheels and steering joints, and the kind of base that they make."""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

import numpy as np

from crl_shield.robot.urdf import attribute, link_pose, vector

DIFFERENTIAL, MECANUM, OMNI, CAR = KINDS = ("differential", "mecanum", "omni", "car")
_ROLLERS = re.compile(r"mecanum|planar_move|<fdir1[^>]*>\s*-?1[.0]*\s+-?1", re.IGNORECASE)
"""Rollers are seldom modelled, so they show only in names, Gazebo's plugins and its friction."""


class Joint(NamedTuple):
    """One that turns. Its place and axis are in the base frame, with every joint at zero."""

    name: str
    place: np.ndarray
    axis: np.ndarray
    carriers: tuple[str, ...]
    """The joints that turn between it and the root, nearest first."""
    element: Element

    @property
    def upright(self) -> bool:
        return bool(abs(self.axis[2]) > 0.9)

    @property
    def rolls(self) -> bool:
        return self.element.get("type") == "continuous" and bool(abs(self.axis[2]) < 0.3)

    def is_wheel(self, driven: tuple[str, ...]) -> bool:
        """Not a caster's, nor a joint of an arm. `driven` are known to be wheels."""
        names = f"{self.name} {attribute(self.element, 'child', 'link')}".lower()
        return self.rolls and (self.name in driven or ("wheel" in names and "caster" not in names))

    def steers(self, wheel: "Joint") -> bool:
        """A caster's swivel has no end stops, and its wheel trails behind it."""
        limited = self.element.get("type") == "revolute" or "steer" in self.name.lower()
        trails = abs(wheel.place[0] - self.place[0]) > 0.01
        return self.upright and limited and not trails and "caster" not in self.name.lower()


def turning_joints(robot: Element) -> dict[str, Joint]:
    by_child = {attribute(joint, "child", "link"): joint for joint in robot.findall("joint")}
    turning = {k: j for k, j in by_child.items() if j.get("type") in ("continuous", "revolute")}
    found = {}
    for child, joint in turning.items():
        pose, above, link, left = link_pose(robot, child), [], child, dict(by_child)
        while (step := left.pop(link, None)) is not None:
            link = attribute(step, "parent", "link")
            above += [turning[link].get("name", "")] if link in turning else []
        axis, name = pose[:3, :3] @ vector(joint, "axis", "xyz", "1 0 0"), joint.get("name", "")
        found[name] = Joint(name, pose[:3, 3], axis, tuple(above), joint)
    return found


def kind_shown(robot: Element, path: Path, driven: tuple[str, ...]) -> tuple[str, str]:
    """The kind of base that a URDF describes, and how that shows; or two empty strings.

    Four plain wheels may be mecanum wheels or skid steering. `driven` are the profile's wheels.
    """
    joints = turning_joints(robot)
    wheels = [joint for joint in joints.values() if joint.is_wheel(driven)]
    steering = {name for wheel in wheels for name in wheel.carriers if joints[name].steers(wheel)}
    if steering:
        return CAR, f"its wheels are steered by {', '.join(sorted(steering))}"
    fixed = [wheel for wheel in wheels if not any(joints[c].upright for c in wheel.carriers)]
    fixed = [wheel for wheel in fixed if not any(joints[c].rolls for c in wheel.carriers)]
    if len(fixed) < 3:
        return DIFFERENTIAL, "it has fewer than three wheels that neither swivel nor steer"
    if sum(abs(wheel.axis[0]) > 0.3 for wheel in fixed) >= 2:
        return OMNI, "its wheels point in several directions"
    if len(fixed) >= 4 and (found := _ROLLERS.search(f"{path.name} {tostring(robot, 'unicode')}")):
        return MECANUM, f"it mentions {found[0].strip('<')!r}"
    return "", ""
