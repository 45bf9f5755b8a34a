"""A profile's URDF made fit for PyBullet, and the geometry of its wheels."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, fromstring

import numpy as np

from crl_shield.robot.profile import Profile
from crl_shield.robot.urdf import attribute, link_pose, read_urdf, vector
from crl_shield.support.errors import InputError

_WEIGHTLESS = (
    '<inertial><mass value="1e-4"/>'
    '<inertia ixx="1e-7" iyy="1e-7" izz="1e-7" ixy="0" ixz="0" iyz="0"/></inertial>'
)


class Wheel(NamedTuple):
    joint: str
    radius: float
    """Negative if the joint's axis points to the right."""
    offset: float
    """To the left of the base frame."""
    clearance: float
    """How high the base frame is when the wheel touches the floor."""


def write_model(profile: Profile, target: Path) -> list[Wheel]:
    source = Path(profile.urdf)
    robot = read_urdf(source)
    drive = profile.drive
    wheels = [_wheel(robot, joint, "left") for joint in drive.left]
    wheels += [_wheel(robot, joint, "right") for joint in drive.right]

    for element in [child for child in robot if child.tag not in ("link", "joint", "material")]:
        robot.remove(element)
    _drop_empty_frames(robot)
    for link in robot.findall("link"):
        _resolve_meshes(link, source.parent)
    root = _root(robot)
    if any(vector(root, "inertial/origin", part, "0 0 0").any() for part in ("xyz", "rpy")):
        # PyBullet reports the root's centre of mass, so put a root in front that has it at 0.
        SubElement(robot, "link", name="crl_shield_root")
        joint = SubElement(robot, "joint", name="crl_shield_root", type="fixed")
        SubElement(joint, "parent", link="crl_shield_root")
        SubElement(joint, "child", link=root.get("name", ""))
    for link in robot.findall("link"):
        if link.find("inertial") is None:  # PyBullet would give it 1 kg
            link.append(fromstring(_WEIGHTLESS))
    ElementTree(robot).write(target)
    return wheels


def _root(robot: Element) -> Element:
    children = {attribute(joint, "child", "link") for joint in robot.findall("joint")}
    roots = [link for link in robot.findall("link") if link.get("name") not in children]
    if len(roots) != 1:
        raise InputError(f"urdf: expected one root link, found {[r.get('name') for r in roots]}")
    return roots[0]


def _drop_empty_frames(robot: Element) -> None:
    """Leaves without shape or mass, such as sensor frames, only slow the physics down."""
    parents = {attribute(joint, "parent", "link") for joint in robot.findall("joint")}
    empty = [link for link in robot.findall("link") if not len(link)]
    for link in empty:
        for joint in robot.findall("joint"):
            if attribute(joint, "child", "link") == link.get("name") not in parents:
                robot.remove(joint)
                robot.remove(link)


def _resolve_meshes(link: Element, folder: Path) -> None:
    """A missing visual mesh is left out. A missing collision mesh would shrink the robot."""
    for shape in [*link.findall("visual"), *link.findall("collision")]:
        mesh = shape.find("geometry/mesh")
        if mesh is None:
            continue
        name = mesh.get("filename", "")
        inside = name.removeprefix("package://").removeprefix("file://")
        bases = [folder, *folder.parents] if name.startswith("package://") else [folder]
        found = next((base / inside for base in bases if (base / inside).is_file()), None)
        if found:
            mesh.set("filename", str(found))
        elif shape.tag == "visual":
            link.remove(shape)
        else:
            raise InputError(f"urdf: the collision mesh {name} of {link.get('name')} is missing")


def _wheel(robot: Element, name: str, side: str) -> Wheel:
    joint = next(joint for joint in robot.findall("joint") if joint.get("name") == name)
    child = attribute(joint, "child", "link")
    link = next((link for link in robot.findall("link") if link.get("name") == child), joint)
    pose = link_pose(robot, child)
    axis = (pose[:3, :3] @ vector(joint, "axis", "xyz", "1 0 0"))[1]
    try:
        radius = float(attribute(link, "collision/geometry/*[@radius]", "radius"))
    except ValueError:
        raise InputError(f"drive.{side}: {child} needs a collision cylinder or sphere") from None
    if abs(axis) < 0.99 or (pose[1, 3] > 0) != (side == "left"):
        raise InputError(
            f"drive.{side}: {name} is not a wheel on the {side}, with its axis along y"
        )
    return Wheel(name, radius * float(np.sign(axis)), float(pose[1, 3]), radius - pose[2, 3])
