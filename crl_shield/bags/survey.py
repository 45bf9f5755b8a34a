"""What the start of a bag says of its robot's frames, and of where its sensors sit."""

import math
from dataclasses import replace
from typing import Any

from crl_shield.bags.bag import Bag
from crl_shield.robot.frames import FrameTree
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import AnyMount, Mount, Sensor, mount_line, same_frame
from crl_shield.support.errors import InputError

TF = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"
SECONDS = 20.0
"""After the first reading of every sensor."""


class Survey:
    """`sensors` are the bag's topics for `profile.sensors`."""

    def __init__(self, bag: Bag, profile: Profile, sensors: list[str], odom: str | None) -> None:
        self._profile, self._topics = profile, sensors
        first: dict[str, Any] = {}
        self._tree, tf, end = FrameTree(profile.urdf), bag.of_type(TF), math.inf
        self.notes: list[str] = []
        decoders = {topic: bag.decoder(topic) for topic in filter(None, [*sensors, odom, *tf])}
        for time, topic, data in bag.records(decoders):
            if topic in tf:
                self._tree.add(getattr(decoders[topic](data), "transforms", ()))
            elif topic not in first and (message := decoders[topic](data)):
                first[topic] = message
                if first.keys() >= set(sensors):
                    end = min(end, time + SECONDS * 1e9)
            if time > end:
                break
        for topic in set(sensors) - first.keys():
            raise bag.refusal(f"a reading on {topic}")
        self._frames = [first[topic].header.frame_id for topic in sensors]
        odometry = first.get(odom or "")
        self.odom_frame = odometry.header.frame_id if odometry else "odom"
        self.base_frame = odometry.child_frame_id if odometry else "base_link"

    def fitted(self) -> Profile:
        profile = self._profile
        placed = [*map(self._placed, profile.sensors, self._frames, self._topics)]
        sections: dict[str, Any] = {
            section: tuple(each for each in placed if each.section == section)
            for section in ("lidar", "cloud", "range")
        }
        return replace(profile, **sections)

    def _placed(self, sensor: Sensor, frame: str, topic: str) -> Sensor:
        mount: Any = self._tree.mount(sensor, frame, self.base_frame)
        if mount:
            note = f"The bag's TF puts {frame} at {_place(mount)}."
            if not (sensor.mount and mount.close_to(sensor.mount)):
                note += f" The profile differs; if TF is right, {mount_line(sensor, mount, frame)}."
            self.notes.append(note)
            return replace(sensor, frame=frame, mount=mount)
        if not sensor.mount:
            raise InputError(
                f"no TF in the bag places {topic}, in the frame {frame!r}: pass a --robot whose "
                f"profile has a `{sensor.section}`"
            )
        if not same_frame(frame, sensor.frame):
            line = mount_line(sensor, sensor.mount, frame)
            self.notes.append(
                f"No TF places {frame}: it is assumed to sit as {sensor.frame} does. "
                f"The node would stop for wrong_frame until the profile has {line}."
            )
        return replace(sensor, frame=frame or sensor.frame)


def _place(mount: AnyMount) -> str:
    place = f"x = {mount.x:.3f} m, y = {mount.y:.3f} m, yaw = {math.degrees(mount.yaw):.0f}°"
    if isinstance(mount, Mount):
        return place + ", upside down" * mount.upside_down
    return f"{place}, pitch = {math.degrees(mount.pitch):.0f}°, {mount.z:.3f} m above the floor"
