"""A profile's URDF made fit for PyBullet, and the geometry of its wheels."""

import math
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, fromstring

from crl_shield.robot.profile import Profile
from crl_shield.robot.urdf import attribute, read_urdf, vector
from crl_shield.robot.wheels import DIFFERENTIAL, Joint, turning_joints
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
    ahead: float
    """Of the base frame."""
    rolling: complex
    """The way that it rolls, as x + iy."""


def write_model(profile: Profile, target: Path) -> list[Wheel]:
    if not profile.urdf:
        raise InputError("urdf: a simulation needs one; without it, use `crl-shield calibrate`")
    source = Path(profile.urdf)
    robot = read_urdf(source)
    drive, joints = profile.drive, turning_joints(robot)
    wheels = [
        _wheel(robot, joints[name], key)
        for key in ("left", "right", "wheels")
        for name in getattr(drive, key)
    ]
    if drive.steering:
        idle = (j for j in joints.values() if j.is_wheel(()) and j.name not in drive.driven)
        wheels += [_wheel(robot, joint, "wheels") for joint in idle]
    if drive.kind != DIFFERENTIAL:  # these wheels glide
        for each in joints.values():
            each.element.set("type", "fixed")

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


def _wheel(robot: Element, joint: Joint, side: str) -> Wheel:
    child, (x, y, z), axis = attribute(joint.element, "child", "link"), joint.place, joint.axis
    links = robot.findall("link")
    link = next((link for link in links if link.get("name") == child), joint.element)
    try:
        radius = float(attribute(link, "collision/geometry/*[@radius]", "radius"))
    except ValueError:
        raise InputError(f"drive.{side}: {child} needs a collision cylinder or sphere") from None
    if side != "wheels" and (abs(axis[1]) < 0.99 or (y > 0) != (side == "left")):
        raise InputError(
            f"drive.{side}: {joint.name} is not a wheel on the {side}, with its axis along y"
        )
    if not joint.rolls:
        raise InputError(f"drive.{side}: {joint.name} is not a wheel with a level axis")
    signed, rolling = math.copysign(radius, axis[1]), complex(axis[1], -axis[0])
    return Wheel(joint.name, signed, float(y), radius - z, float(x), rolling / abs(rolling))
