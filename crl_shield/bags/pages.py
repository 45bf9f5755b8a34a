"""A page of a journal as bytes.

A page is the version (uint8), the length of a JSON text (uint32, little-endian), that text, and the
bytes of the arrays that it refers to. A value that JSON lacks is an object with one key, its type:

    {"array": [dtype, shape, offset]}           {"zlib": [dtype, shape, offset, length]}
    {"tuple": [...]}, {"dict": [pairs]}         {"deque": [...]}, {"queue": [maxlen, [...]]}
    {"Odometry": [its fields in order]}, and so for each of TYPES
"""

import json
import math
import struct
import zlib
from collections import deque
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from crl_shield.bases.car import Servo
from crl_shield.bases.grid import Span
from crl_shield.decision import Reason
from crl_shield.messages import Odometry, Range, Rays, Scan
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import Mount, Mount3D
from crl_shield.sensing.cloud import CloudTracker, Layer
from crl_shield.sensing.floor import Floor
from crl_shield.sensing.free_space import FreeSpace
from crl_shield.sensing.lidar import LidarTracker
from crl_shield.sensing.marks import Bump, Mark, Marks
from crl_shield.sensing.motion import Motion
from crl_shield.sensing.people import People
from crl_shield.sensing.ranges import CliffSensor, RangeTracker
from crl_shield.sensing.stream import Stream
from crl_shield.sensing.surroundings import Surroundings
from crl_shield.sensing.tracker import Reference
from crl_shield.sensing.views import View
from crl_shield.shield.bumper import Bumper
from crl_shield.shield.escape import Escape
from crl_shield.shield.leeway import Leeway
from crl_shield.shield.load import Load
from crl_shield.shield.state import State
from crl_shield.shield.stops import StopWatch
from crl_shield.shield.supervisor import Supervisor

VERSION = 2
TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Odometry, Scan, Mount, Mark, Span, View, State, Supervisor, StopWatch, Load, Escape,
        Surroundings, Motion, Stream, LidarTracker, Reference, Marks, FreeSpace, Bump, Bumper,
        Leeway, People, Rays, Range, Mount3D, CloudTracker, Layer, Floor, RangeTracker, CliffSensor,
        Servo,
    )
}  # fmt: skip
LARGE, LARGEST = 1 << 16, 1 << 26
"""A larger array than the first is compressed, and one larger than the second refused, in bytes."""
_HEAD = struct.Struct("<BI")


class PageWriter:
    def __init__(self) -> None:
        self._entries: list[Any] = []
        self._bytes, self._number = bytearray(), 0

    def add(self, *entry: Any) -> None:
        self._entries.append([self._pack(value) for value in entry])

    def page(self) -> bytes:
        """All that has been added since the last page; empty if nothing has."""
        if not self._entries:
            return b""
        text = json.dumps([self._number, self._entries], separators=(",", ":")).encode()
        page = _HEAD.pack(VERSION, len(text)) + text + self._bytes
        self._entries, self._bytes, self._number = [], bytearray(), self._number + 1
        return page

    def _pack(self, value: Any) -> Any:
        if isinstance(value, Reason):
            return {"Reason": value.value}
        if value is None or isinstance(value, float | int | str):
            return value
        if isinstance(value, np.ndarray):
            place, data = [value.dtype.str, value.shape, len(self._bytes)], value.tobytes()
            self._bytes += zlib.compress(data, 1) if len(data) > LARGE else data
            length = len(self._bytes) - place[2]
            return {"zlib": [*place, length]} if len(data) > LARGE else {"array": place}
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Profile):
            return {"Profile": None}
        if is_dataclass(value):
            items = [getattr(value, spec.name) for spec in fields(value)]
        else:
            items = [*value.items()] if isinstance(value, dict) else [*value]
        packed = [self._pack(item) for item in items]
        if isinstance(value, deque) and value.maxlen:
            return {"queue": [value.maxlen, packed]}
        return packed if isinstance(value, list) else {type(value).__name__: packed}


def read_page(page: bytes, profile: Profile) -> tuple[int, int, list[Any]]:
    """Its version, its number and its entries. Raises ValueError if it is newer, or garbled."""

    def array(dtype: str, shape: list[int], at: int, length: int = 0) -> np.ndarray:
        if dtype not in ("<f4", "<f8", "<i8", "|i1"):
            raise ValueError(f"an array of {dtype}")
        data = memoryview(page)[end + at :]
        plain = zlib.decompressobj().decompress(data[:length], LARGEST) if length else data
        return np.frombuffer(plain, dtype, math.prod(shape)).reshape(shape).copy()

    def unpack(tagged: dict[str, Any]) -> Any:
        ((kind, value),) = tagged.items()
        if kind in TYPES:
            return TYPES[kind](*value)
        if kind in ("array", "zlib"):
            return array(*value)
        if kind == "queue":
            return deque(value[1], value[0])
        plain = {"Reason": Reason, "tuple": tuple, "deque": deque, "dict": dict}
        return profile if kind == "Profile" else plain[kind](value)

    try:
        version, length = _HEAD.unpack_from(page)
        if not 1 <= version <= VERSION:
            raise ValueError(f"it is of version {version}; this release reads up to {VERSION}")
        end = _HEAD.size + length
        number, entries = json.loads(page[_HEAD.size : end], object_hook=unpack)
    except (
        struct.error,
        zlib.error,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
    ) as error:
        raise ValueError(f"it is garbled: {error}") from error
    return version, number, entries
