"""Decoding a topic by the bag's own definition, or by the standard one where it has none."""

from collections.abc import Callable
from functools import cache
from typing import Any

from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from crl_shield.bags.storage import Topic, full_type
from crl_shield.support.errors import InputError


@cache
def standard_types(encoding: str) -> Typestore:
    return get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_JAZZY)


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
    return lambda data: deserialise(data, kind)
