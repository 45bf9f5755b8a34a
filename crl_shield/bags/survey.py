"""What the start of a bag says of its robot's sensors: where the lidars sit, and their rates."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from crl_shield.bags.bag import Bag
from crl_shield.robot.profile import Lidar, Mount, Profile, mount_at, same_frame
from crl_shield.support.errors import InputError

TF = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"
SECONDS = 20.0
"""After the first scan."""


class Survey:
    def __init__(self, bag: Bag, scans: list[str], odom: str | None) -> None:
        self._scans, self._odom, tf = scans, odom, bag.of_type(TF)
        self._first: dict[str, Any] = {}
        self._times: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=50))
        self._tree: dict[str, Any] = {}
        self.notes: list[str] = []
        decoders = {topic: bag.decoder(topic) for topic in filter(None, [*scans, odom, *tf])}
        end = math.inf
        for time, topic, data in bag.records(decoders):
            self._times[topic].append(time)
            if topic in tf:
                for link in getattr(decoders[topic](data), "transforms", ()):
                    parent = link.header.frame_id.lstrip("/")
                    self._tree[link.child_frame_id.lstrip("/")] = parent, link.transform
            elif topic not in self._first and (message := decoders[topic](data)):
                self._first[topic] = message
                if self._first.keys() >= set(scans):
                    end = min(end, time + SECONDS * 1e9)
            if time > end:
                break
        for topic in set(scans) - self._first.keys():
            raise bag.refusal(f"a scan on {topic}")

    def fitted(self, profile: Profile, keep_rates: bool) -> Profile:
        """If the frames show that the bag is of another robot, its slower sensors are no fault."""
        frames = [self._first[topic].header.frame_id for topic in self._scans]
        lidars = [*map(self._placed, profile.lidar, frames)]
        odometry = profile.odometry
        if not (keep_rates or all(map(same_frame, frames, (each.frame for each in profile.lidar)))):
            for i, topic in enumerate(self._scans):
                lidars[i] = replace(lidars[i], rate=self._rate(topic, lidars[i].rate, 2))
            odometry = replace(odometry, rate=self._rate(self._odom or "", odometry.rate, 10))
        return replace(profile, lidar=tuple(lidars), odometry=odometry)

    def _placed(self, lidar: Lidar, frame: str) -> Lidar:
        base = getattr(self._first.get(self._odom or ""), "child_frame_id", "").lstrip("/")
        for each in base, "base_link", "base_footprint":
            if mount := _mount(self._tree, frame.lstrip("/"), each):
                self.notes.append(
                    f"The bag's TF puts {frame} at x = {mount.x:.3f} m, y = {mount.y:.3f} m, "
                    f"yaw = {math.degrees(mount.yaw):.0f}°{', upside down' * mount.upside_down}."
                )
                return replace(lidar, frame=frame, mount=mount)
        if not same_frame(frame, lidar.frame):
            self.notes.append(f"No TF places {frame}: it is assumed to sit as {lidar.frame} does.")
        return replace(lidar, frame=frame or lidar.frame)

    def _rate(self, topic: str, usual: float, least: float) -> float:
        times = self._times[topic]
        interval = float(np.median(np.diff(times))) * 1e-9 if len(times) > 3 else 0
        if interval * usual < 1.25:
            return usual
        self.notes.append(
            f"{topic} runs at {1 / interval:.1f} Hz, not the profile's {usual:g}, "
            "and is given a longer timeout."
        )
        return max(1 / interval, least)


def _mount(tree: Mapping[str, Any], frame: str, base: str) -> Mount | None:
    """Through the two frames' nearest common ancestor."""

    def ancestors(name: str) -> dict[str, np.ndarray]:
        found, pose = {name: np.eye(4)}, np.eye(4)
        while name in tree and tree[name][0] not in found:
            name, transform = tree[name]
            found[name] = pose = _matrix(transform) @ pose
        return found

    of_lidar, of_base = ancestors(frame), ancestors(base)
    for name in of_lidar.keys() & of_base.keys() if frame and base else ():
        pose = np.linalg.inv(of_base[name]) @ of_lidar[name]
        if not np.abs(pose[:2, 3]).max() <= 3:
            raise InputError(f"the bag's TF does not put {frame} within 3 m of {base}")
        return mount_at(pose, f"by the bag's TF, {frame}")
    return None


def _matrix(transform: Any) -> np.ndarray:
    q, shift, pose = transform.rotation, transform.translation, np.eye(4)
    cross = np.cross(np.eye(3), [q.x, q.y, q.z])
    pose[:3, :3] += 2 * (q.w * cross + cross @ cross) / ((q.x**2 + q.y**2 + q.z**2 + q.w**2) or 1)
    pose[:3, 3] = shift.x, shift.y, shift.z
    return pose
