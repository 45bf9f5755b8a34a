"""A profile's URDF made fit for PyBullet."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, fromstring

from crl_shield.robot.chassis import Chassis, Wheel, chassis_of
from crl_shield.robot.drive import Drive
from crl_shield.robot.packages import find_file
from crl_shield.robot.profile import Profile
from crl_shield.robot.urdf import Model, attribute, read_urdf, root_link, vector
from crl_shield.robot.wheels import DIFFERENTIAL, turning_joints
from crl_shield.sim.rigid import write_rigid
from crl_shield.support.errors import InputError

AS_WRITTEN = "simulate_as_written"
"""A URDF with this element was made for PyBullet, and keeps its links and joints."""
_WEIGHTLESS = (
    '<inertial><mass value="1e-4"/>'
    '<inertia ixx="1e-7" iyy="1e-7" izz="1e-7" ixy="0" ixz="0" iyz="0"/></inertial>'
)


class Written(NamedTuple):
    wheels: list[Wheel]
    rigid: Chassis | None
    """Unless it is simulated as written."""


def write_model(profile: Profile, target: Path) -> Written:
    if not profile.urdf:
        raise InputError("urdf: a simulation needs one; without it, use `crl-shield calibrate`")
    robot, drive = read_urdf(Path(profile.urdf)), profile.drive
    root_link(robot)
    chassis = chassis_of(robot, drive.driven, bool(drive.steering))
    _check_wheels(chassis, drive)
    if robot.find(AS_WRITTEN) is None:
        write_rigid(robot, chassis, target)
        return Written(chassis.wheels, chassis)
    _write_as_written(robot, drive, target)
    return Written(chassis.wheels, None)


def _check_wheels(chassis: Chassis, drive: Drive) -> None:
    for wheel in chassis.wheels:
        for side in ("left", "right"):
            wrong = abs(wheel.rolling.real) < 0.99 or (wheel.offset > 0) != (side == "left")
            if wrong and wheel.joint in getattr(drive, side):
                raise InputError(
                    f"drive.{side}: {wheel.joint} is not a wheel on the {side}, "
                    "with its axis along y"
                )
        if (gap := chassis.clearance - wheel.clearance) > abs(wheel.radius) / 2:
            raise InputError(f"urdf: the wheel at {wheel.joint} hangs {gap:.3f} m above the others")


def _write_as_written(robot: Model, drive: Drive, target: Path) -> None:
    if drive.kind == DIFFERENTIAL:
        for name in drive.driven:
            child = attribute(turning_joints(robot)[name].element, "child", "link")
            shapes = (link for link in robot.findall("link") if link.get("name") == child)
            if not any(link.findall("collision/geometry/*[@radius]") for link in shapes):
                raise InputError(f"urdf: with <{AS_WRITTEN}/>, {child} needs a collision cylinder")
    else:  # these wheels glide
        for turning in turning_joints(robot).values():
            turning.element.set("type", "fixed")
    for element in [child for child in robot if child.tag not in ("link", "joint", "material")]:
        robot.remove(element)
    _drop_empty_frames(robot)
    for link in robot.findall("link"):
        _resolve_meshes(link, robot.folder)
    root = root_link(robot)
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
    """A missing visual mesh is left out."""
    for shape in [*link.findall("visual"), *link.findall("collision")]:
        if (mesh := shape.find("geometry/mesh")) is not None:
            if found := find_file(mesh.get("filename", ""), folder):
                mesh.set("filename", str(found))
            else:
                link.remove(shape)
