"""A robot's sensors of every kind as level scans, for a controller."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node

from crl_shield.messages import Scan
from crl_shield.navigation.flat import flatten
from crl_shield.nodes import common
from crl_shield.nodes.cloud_topic import CloudTopic, in_place
from crl_shield.robot import readers
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import CloudSensor, Lidar, RangeSensor


def looking_out(profile: Profile) -> list[int]:
    """The indices in `profile.sensors` of all but the cliff sensors."""
    return [
        index
        for index, sensor in enumerate(profile.sensors)
        if not (isinstance(sensor, RangeSensor) and sensor.is_cliff_sensor)
    ]


def follow(node: Node, profile: Profile, index: int, on_scan: Callable[[Scan], None]) -> None:
    """Subscribe to one of `profile.sensors`."""
    sensor = profile.sensors[index]
    number = getattr(profile, sensor.section).index(sensor)

    def on_message(message: Any) -> None:
        if isinstance(sensor, CloudSensor):
            cloud, _ = readers.read_any_cloud(in_place(message), number, sensor.topic)
            on_scan(flatten(cloud, profile))
        elif isinstance(sensor, Lidar):
            on_scan(readers.read_scan(message, number))
        else:
            on_scan(flatten(readers.read_range(message, number), profile))

    if isinstance(sensor, CloudSensor):
        CloudTopic(node, sensor.topic, on_message)
    else:
        kind = common.SENSOR_TYPES[sensor.section]
        common.subscription(node, kind, sensor.topic, on_message, common.LISTEN)
