"""What the shield reads from a URDF without a simulator: frames, an outline and a fingerprint."""

import hashlib
import math
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from crl_shield.robot.meshes import vertices
from crl_shield.robot.packages import find_file
from crl_shield.support.errors import InputError

MAX_URDF_BYTES = 16 << 20
LARGEST = 3.0
"""No shape reaches farther from the base frame, seen from above, m."""
DOWN = np.array([[0.0, 0.0, -1.0]])
AXES = np.vstack([np.eye(3), -np.eye(3)])
AROUND = np.stack([f(np.arange(128) * math.tau / 128) for f in (np.cos, np.sin)], axis=1)
"""Level directions, (128, 2)."""


class Model(ElementTree.Element):
    """A `<robot>`, and the folder from which its meshes are looked for."""

    def __init__(self, robot: ElementTree.Element, folder: Path) -> None:
        super().__init__(robot.tag, robot.attrib)
        self.extend(robot)
        self.folder = folder


class Shape(NamedTuple):
    """A box, a cylinder, a sphere, or the convex hull of a mesh."""

    link: str
    element: ElementTree.Element
    pose: np.ndarray
    """4 × 4, in the root link's frame."""
    points: np.ndarray | None
    """A mesh's, scaled, in the shape's own frame."""

    def reach(self, directions: np.ndarray) -> np.ndarray:
        """How far it extends along (n, 3) directions of the root link's frame, m."""
        shape, along = self.element, directions @ self.pose[:3, :3]
        if self.points is not None:
            half = np.array([(self.points @ direction).max() for direction in along])
        else:
            half = np.abs(along) @ vector(shape, "geometry/box", "size", "0 0 0") / 2
            half += number(shape, "geometry/sphere", "radius")
            half += number(shape, "geometry/cylinder", "radius") * np.hypot(*along[:, :2].T)
            half += number(shape, "geometry/cylinder", "length") * np.abs(along[:, 2]) / 2
        return np.asarray(directions @ self.pose[:3, 3] + half)


def read_xml(path: Path) -> ElementTree.Element:
    try:
        if path.stat().st_size > MAX_URDF_BYTES:
            raise InputError(f"larger than the limit of {MAX_URDF_BYTES >> 20} MiB")
        return ElementTree.parse(path).getroot()
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise InputError(f"urdf: {path}: {getattr(error, 'strerror', None) or error}") from error


def is_xacro(robot: ElementTree.Element) -> bool:
    return any("xacro" in element.tag for element in robot.iter())


def read_urdf(path: Path) -> Model:
    robot = read_xml(path)
    if robot.tag != "robot":
        raise InputError(f"urdf: {path}: the top element is <{robot.tag}>, not <robot>")
    if is_xacro(robot):
        raise InputError(f"urdf: {path} has xacro macros: give it to `crl-shield init`")
    return Model(robot, path.absolute().parent)


def model_at(path: str | Path | None) -> Model:
    """A profile's URDF. If it has none, one without links."""
    return read_urdf(Path(path)) if path else Model(ElementTree.Element("robot"), Path())


def attribute(element: ElementTree.Element, child: str, name: str, default: str = "") -> str:
    found = element.find(child)
    return default if found is None else found.get(name, default)


def vector(element: ElementTree.Element, child: str, name: str, default: str) -> np.ndarray:
    text = attribute(element, child, name, default)
    try:
        return np.asarray_chkfinite(text.split(), float).reshape(3)
    except ValueError:
        owner = element.get("name")
        raise InputError(f"urdf: {owner}: {child} {name}={text!r} is not three numbers") from None


def number(element: ElementTree.Element, child: str, name: str) -> float:
    """0 if it is not given."""
    text = attribute(element, child, name, "0")
    try:
        return float(text)
    except ValueError:
        kind = child.rpartition("/")[2]
        raise InputError(f"urdf: a {kind}'s {name}={text!r} is not a number") from None


def root_link(robot: ElementTree.Element) -> ElementTree.Element:
    children = {attribute(joint, "child", "link") for joint in robot.findall("joint")}
    roots = [link for link in robot.findall("link") if link.get("name") not in children]
    if len(roots) != 1:
        raise InputError(f"urdf: expected one root link, found {[r.get('name') for r in roots]}")
    return roots[0]


def links_below(robot: ElementTree.Element, joint: ElementTree.Element) -> set[str]:
    """All that move with a joint."""
    pairs = [
        (attribute(each, "parent", "link"), attribute(each, "child", "link"))
        for each in robot.findall("joint")
    ]
    found = {attribute(joint, "child", "link")}
    while more := {child for parent, child in pairs if parent in found} - found:
        found |= more
    return found


def link_pose(robot: ElementTree.Element, link: str) -> np.ndarray:
    """The 4 × 4 transform from `link` to the root link, with every joint at zero."""
    joints = {attribute(joint, "child", "link"): joint for joint in robot.findall("joint")}
    pose = np.eye(4)
    while (joint := joints.pop(link, None)) is not None:
        pose = origin(joint) @ pose
        link = attribute(joint, "parent", "link")
    return pose


def rotation(roll: float, pitch: float, yaw: float) -> np.ndarray:
    """The 3 × 3 matrix that turns about the fixed x, y and z axes, in that order."""
    whole = np.eye(3)
    for axis, angle in enumerate((roll, pitch, yaw)):
        a, b = (axis + 1) % 3, (axis + 2) % 3
        turn = np.eye(3)
        turn[a, a] = turn[b, b] = math.cos(angle)
        turn[a, b], turn[b, a] = -math.sin(angle), math.sin(angle)
        whole = turn @ whole
    return whole


def origin(element: ElementTree.Element) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3] = rotation(*vector(element, "origin", "rpy", "0 0 0"))
    pose[:3, 3] = vector(element, "origin", "xyz", "0 0 0")
    return pose


def shapes(
    robot: Model, tag: str = "collision", links: Container[str] | None = None
) -> list[Shape]:
    """Of some or all links, with every joint at zero, and without the `missing_meshes`."""
    found = []
    for link in robot.findall("link"):
        name = link.get("name", "")
        for element in link.findall(tag) * (links is None or name in links):
            shape = Shape(name, element, link_pose(robot, name) @ origin(element), None)
            if element.find("geometry/mesh") is None:
                found.append(shape)
            elif path := find_file(attribute(element, "geometry/mesh", "filename"), robot.folder):
                scale = vector(element, "geometry/mesh", "scale", "1 1 1")
                found.append(shape := shape._replace(points=vertices(path) * scale))
                if (far := shape.reach(AXES)[[0, 1, 3, 4]].max()) > LARGEST:
                    raise InputError(
                        f"urdf: the mesh {path} of {name} reaches {far:.1f} m from the base frame, "
                        f'beyond the limit of {LARGEST} m. For mm: scale="0.001 0.001 0.001"'
                    )
    return found


def missing_meshes(robot: Model) -> str:
    """Names the first collision mesh that cannot be found, if there is one."""
    for link in robot.findall("link"):
        for mesh in link.findall("collision/geometry/mesh"):
            if not find_file(name := mesh.get("filename", ""), robot.folder):
                hint = ": source the workspace that has its package" * name.startswith("package:")
                return f"urdf: the collision mesh {name} of {link.get('name')} is missing{hint}"
    return ""


def extents(robot: Model, directions: np.ndarray) -> np.ndarray:
    """How far the collision shapes reach along (n, 2) directions, m."""
    level = np.pad(directions, ((0, 0), (0, 1)))
    return np.asarray(shape_extents(robot, level).max(axis=0, initial=0.0))


def base_height(robot: Model) -> float:
    """Of the root link above the floor, on which the lowest collision shape stands, m."""
    return float(shape_extents(robot, DOWN).max(initial=0.0))


def shape_extents(robot: Model, directions: np.ndarray) -> np.ndarray:
    """The same as `extents` for each shape, along (n, 3) directions: (shapes, n).

    A caster counts with all that it covers as it swivels.
    """
    found = shapes(robot)
    farthest = np.reshape([shape.reach(directions) for shape in found], (-1, len(directions)))
    for pivot, rows in _swivels(robot, found):
        around = np.pad(AROUND, ((0, 0), (0, 1)))
        for row in rows:
            radius = (found[row].reach(around) - around @ pivot).max()
            top, bottom = found[row].reach(AXES[[2, 5]])
            level = directions[:, :2] @ pivot[:2] + radius * np.hypot(*directions[:, :2].T)
            farthest[row] = level + np.maximum(directions[:, 2] * top, -directions[:, 2] * bottom)
    if not np.isfinite(farthest).all():
        raise InputError("urdf: a collision shape's size or place is not finite")
    return farthest


def _swivels(robot: Model, found: list[Shape]) -> list[tuple[np.ndarray, list[int]]]:
    """Upright joints without end stops that carry something on the floor: where, and which."""
    swivels = []
    for joint in robot.findall("joint[@type='continuous']"):
        pose = link_pose(robot, attribute(joint, "child", "link"))
        if abs(pose[2, :3] @ vector(joint, "axis", "xyz", "1 0 0")) > 0.9:
            depths, links = [shape.reach(DOWN)[0] for shape in found], links_below(robot, joint)
            rows = [row for row, shape in enumerate(found) if shape.link in links]
            if any(depths[row] > max(depths) - 0.02 for row in rows):
                swivels.append((pose[:3, 3], rows))
    return swivels


def fingerprint(robot: ElementTree.Element) -> str:
    """A hash of the shapes, masses and joints. Layout, comments and looks do not change it."""
    parts = [
        [(node.tag, sorted((k, v.split()) for k, v in node.items())) for node in element.iter()]
        for query in ("link/collision", "link/inertial", "joint")
        for element in robot.findall(query)
    ]
    return hashlib.sha256(repr(sorted(parts)).encode()).hexdigest()[:16]
