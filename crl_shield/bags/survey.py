"""What the start of a bag says of its robot's frames, and of where its lidars sit."""

import math
from dataclasses import replace
from typing import Any

from crl_shield.bags.bag import Bag
from crl_shield.robot.frames import FrameTree
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import Lidar, Mount, mount_line, same_frame

TF = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"
SECONDS = 20.0
"""After the first scan."""


class Survey:
    def __init__(self, bag: Bag, scans: list[str], odom: str | None) -> None:
        first: dict[str, Any] = {}
        self._tree, tf, end = FrameTree(), bag.of_type(TF), math.inf
        self.notes: list[str] = []
        decoders = {topic: bag.decoder(topic) for topic in filter(None, [*scans, odom, *tf])}
        for time, topic, data in bag.records(decoders):
            if topic in tf:
                self._tree.add(getattr(decoders[topic](data), "transforms", ()))
            elif topic not in first and (message := decoders[topic](data)):
                first[topic] = message
                if first.keys() >= set(scans):
                    end = min(end, time + SECONDS * 1e9)
            if time > end:
                break
        for topic in set(scans) - first.keys():
            raise bag.refusal(f"a scan on {topic}")
        self._frames = [first[topic].header.frame_id for topic in scans]
        odometry = first.get(odom or "")
        self.odom_frame = odometry.header.frame_id if odometry else "odom"
        self.base_frame = odometry.child_frame_id if odometry else "base_link"

    def fitted(self, profile: Profile) -> Profile:
        return replace(profile, lidar=tuple(map(self._placed, profile.lidar, self._frames)))

    def _placed(self, lidar: Lidar, frame: str) -> Lidar:
        if mount := self._tree.mount(frame, self.base_frame):
            note = (
                f"The bag's TF puts {frame} at x = {mount.x:.3f} m, y = {mount.y:.3f} m, "
                f"yaw = {math.degrees(mount.yaw):.0f}°{', upside down' * mount.upside_down}."
            )
            if not mount.close_to(lidar.mount or Mount()):
                note += f" The profile differs; if TF is right, {mount_line(lidar, mount, frame)}."
            self.notes.append(note)
            return replace(lidar, frame=frame, mount=mount)
        if not same_frame(frame, lidar.frame):
            line = mount_line(lidar, lidar.mount or Mount(), frame)
            self.notes.append(
                f"No TF places {frame}: it is assumed to sit as {lidar.frame} does. "
                f"The node would stop for wrong_frame until the profile has {line}."
            )
        return replace(lidar, frame=frame or lidar.frame)
