"""What the shield reads from a URDF without a simulator: frames, an outline and a fingerprint."""

import hashlib
import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from crl_shield.support.errors import InputError

MAX_URDF_BYTES = 16 << 20


def read_urdf(path: Path) -> ElementTree.Element:
    try:
        if path.stat().st_size > MAX_URDF_BYTES:
            raise InputError(f"larger than the limit of {MAX_URDF_BYTES >> 20} MiB")
        robot = ElementTree.parse(path).getroot()
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise InputError(f"urdf: {path}: {getattr(error, 'strerror', None) or error}") from error
    if robot.tag != "robot":
        raise InputError(f"urdf: {path}: the top element is <{robot.tag}>, not <robot>")
    if any("xacro" in element.tag for element in robot.iter()):
        raise InputError(f"urdf: {path} has xacro macros: expand it with `xacro` first")
    return robot


def model_at(path: str | Path | None) -> ElementTree.Element:
    """A profile's URDF. If it has none, one without links."""
    return read_urdf(Path(path)) if path else ElementTree.Element("robot")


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


def link_pose(robot: ElementTree.Element, link: str) -> np.ndarray:
    """The 4 × 4 transform from `link` to the root link, with every joint at zero."""
    joints = {attribute(joint, "child", "link"): joint for joint in robot.findall("joint")}
    pose = np.eye(4)
    while (joint := joints.pop(link, None)) is not None:
        pose = _origin(joint) @ pose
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


def _origin(element: ElementTree.Element) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3] = rotation(*vector(element, "origin", "rpy", "0 0 0"))
    pose[:3, 3] = vector(element, "origin", "xyz", "0 0 0")
    return pose


def extents(robot: ElementTree.Element, directions: np.ndarray) -> np.ndarray:
    """How far the collision boxes, cylinders and spheres reach along (n, 2) directions, m."""
    level = np.pad(directions, ((0, 0), (0, 1)))
    return np.asarray(shape_extents(robot, level).max(axis=0, initial=0.0))


def base_height(robot: ElementTree.Element) -> float:
    """Of the root link above the floor, on which the lowest collision shape stands, m."""
    return float(shape_extents(robot, np.array([[0.0, 0.0, -1.0]])).max(initial=0.0))


def shape_extents(robot: ElementTree.Element, directions: np.ndarray) -> np.ndarray:
    """The same as `extents` for each shape, along (n, 3) directions: (shapes, n)."""
    found = []
    for link in robot.findall("link"):
        for shape in link.findall("collision"):
            pose = link_pose(robot, link.get("name", "")) @ _origin(shape)
            along = directions @ pose[:3, :3]  # each direction in the shape's own frame
            half = np.abs(along) @ vector(shape, "geometry/box", "size", "0 0 0") / 2
            half += _size(shape, "sphere", "radius")
            half += _size(shape, "cylinder", "radius") * np.hypot(along[:, 0], along[:, 1])
            half += _size(shape, "cylinder", "length") * np.abs(along[:, 2]) / 2
            found.append(directions @ pose[:3, 3] + half)
    farthest = np.reshape(found, (-1, len(directions)))
    if not np.isfinite(farthest).all():
        raise InputError("urdf: a collision shape's size or place is not finite")
    return farthest


def _size(shape: ElementTree.Element, kind: str, name: str) -> float:
    text = attribute(shape, f"geometry/{kind}", name, "0")
    try:
        return float(text)
    except ValueError:
        raise InputError(f"urdf: a {kind}'s {name}={text!r} is not a number") from None


def fingerprint(robot: ElementTree.Element) -> str:
    """A hash of the shapes, masses and joints. Layout, comments and looks do not change it."""
    parts = [
        [(node.tag, sorted((k, v.split()) for k, v in node.items())) for node in element.iter()]
        for query in ("link/collision", "link/inertial", "joint")
        for element in robot.findall(query)
    ]
    return hashlib.sha256(repr(sorted(parts)).encode()).hexdigest()[:16]
