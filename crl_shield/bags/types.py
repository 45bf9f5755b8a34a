"""Decoding a topic by the bag's own definition, or by the standard one where it has none."""

from collections.abc import Callable
from functools import cache
from typing import Any

from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from crl_shield.bags.storage import Topic, full_type
from crl_shield.support.errors import InputError

_DRIVE = ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
_ACKERMANN = {
    "AckermannDrive": "\n".join(f"float32 {name}" for name in _DRIVE),
    "AckermannDriveStamped": "std_msgs/Header header\nAckermannDrive drive",
}
"""These are not among the types that come with `rosbags`."""


@cache
def standard_types(encoding: str) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_JAZZY)
    for name, definition in _ACKERMANN.items():
        store.register(get_types_from_msg(definition, f"ackermann_msgs/msg/{name}"))
    return store


def deserialiser(name: str, topic: Topic) -> Callable[[bytes], Any]:
    if topic.encoding not in ("cdr", "ros1"):
        raise InputError(f"{name}: its encoding is {topic.encoding!r}, not ROS's")
    kind, store = full_type(topic.type), standard_types(topic.encoding)
    if kind not in store.types:
        store = get_typestore(Stores.EMPTY)
        try:
            store.register(get_types_from_msg(topic.definition, kind) if topic.definition else {})
            store.get_msgdef(kind)
        except (TypesysError, KeyError):
            raise InputError(f"{name}: the bag has no usable definition of {kind}") from None
    deserialise = store.deserialize_ros1 if topic.encoding == "ros1" else store.deserialize_cdr
    if kind == "sensor_msgs/msg/Range" and topic.encoding == "cdr":
        return lambda data: deserialise(_with_variance(data), kind)
    return lambda data: deserialise(data, kind)


def _with_variance(data: bytes) -> bytes:
    """A `Range` in CDR. Up to Humble it lacked its last field, `variance`."""
    frame_length = int.from_bytes(data[12:16], "little" if data[1] & 1 else "big")
    floats_at = (16 + frame_length + 1 + 3) // 4 * 4  # after the frame and `radiation_type`
    return bytes(data) + bytes(4) if len(data) == floats_at + 16 else data
