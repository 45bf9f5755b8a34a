"""Where TF puts a sensor. Transforms may be rclpy's messages or a bag's."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from crl_shield.robot.sensors import AnyMount, Sensor, mount_at
from crl_shield.robot.urdf import attribute, base_height, model_at


class FrameTree:
    def __init__(self, urdf: str) -> None:
        self._parents: dict[str, tuple[str, Any]] = {}
        model = model_at(urdf)
        children = {attribute(joint, "child", "link") for joint in model.findall("joint")}
        links = (link.get("name", "") for link in model.findall("link"))
        self._root = next((link for link in links if link not in children), "")
        self._root_height = base_height(model)

    def add(self, transforms: Iterable[Any]) -> None:
        """Take in `TransformStamped` messages."""
        for link in transforms:
            parent = link.header.frame_id.lstrip("/")
            self._parents[link.child_frame_id.lstrip("/")] = parent, link.transform

    def mount(self, sensor: Sensor, frame: str, base: str) -> AnyMount | None:
        """Of `frame` on the odometry's child frame `base`, or else on a usual base frame."""
        for name in filter(None, (base.lstrip("/"), "base_link", "base_footprint")):
            if (pose := self._pose(frame.lstrip("/"), name)) is not None:
                pose[2, 3] -= self._floor(name)
                return mount_at(sensor, pose, f"by TF, {frame}")
        return None

    def _floor(self, base: str) -> float:
        """Its z in the frame `base`.

        `base_footprint` is on the floor by convention, but many robots merely make it another name
        for their root link. Then the URDF says how high that is.
        """
        prefix = "".join(base.rpartition("/")[:2])
        poses = (self._pose(prefix + name, base) for name in (self._root, "base_footprint"))
        root, footprint = (None if pose is None else float(pose[2, 3]) for pose in poses)
        if footprint is not None and (root is None or footprint < root - 0.001):
            return footprint
        return (root or 0.0) - self._root_height

    def _pose(self, frame: str, base: str) -> np.ndarray | None:
        of_frame = self._ancestors(frame)
        for ancestor, base_pose in self._ancestors(base).items():
            if ancestor in of_frame:
                return np.asarray(np.linalg.inv(base_pose) @ of_frame[ancestor])
        return None

    def _ancestors(self, name: str) -> dict[str, np.ndarray]:
        """The frame's 4 × 4 pose in itself and in each of its ancestors, nearest first."""
        found, pose = {name: np.eye(4)}, np.eye(4)
        while name in self._parents and self._parents[name][0] not in found:
            name, transform = self._parents[name]
            found[name] = pose = _matrix(transform) @ pose
        return found


def _matrix(transform: Any) -> np.ndarray:
    q, shift, pose = transform.rotation, transform.translation, np.eye(4)
    cross = np.cross(np.eye(3), [q.x, q.y, q.z])
    pose[:3, :3] += 2 * (q.w * cross + cross @ cross) / ((q.x**2 + q.y**2 + q.z**2 + q.w**2) or 1)
    pose[:3, 3] = shift.x, shift.y, shift.z
    return pose
