"""Where TF puts a lidar. Transforms may be rclpy's messages or a bag's."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from crl_shield.robot.sensors import Mount


class FrameTree:
    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Any]] = {}

    def add(self, transforms: Iterable[Any]) -> None:
        """Take in `TransformStamped` messages."""
        for link in transforms:
            parent = link.header.frame_id.lstrip("/")
            self._parents[link.child_frame_id.lstrip("/")] = parent, link.transform

    def mount(self, frame: str, base: str) -> Mount | None:
        """Of `frame` on the odometry's child frame `base`, or else on a usual base frame."""
        of_lidar = self._ancestors(frame.lstrip("/"))
        for name in filter(None, (base.lstrip("/"), "base_link", "base_footprint")):
            for ancestor, base_pose in self._ancestors(name).items():
                if ancestor in of_lidar:
                    pose = np.linalg.inv(base_pose) @ of_lidar[ancestor]
                    return Mount.at(pose, f"by TF, {frame}")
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
