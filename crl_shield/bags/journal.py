"""The shield's journal: every call that it got, with its own clock, and now and then its state.

A recorder sees messages at other times than the shield did, and some that the shield dropped. The
journal is what lets an audit repeat each decision exactly. A page of it is a `UInt8MultiArray`:
the version (uint8), the length of a JSON text (uint32, little-endian), that text, and the bytes of
the arrays that it refers to. The text is `[page number, entries]`, and an entry is one of

    [method, arguments, decision or null]
    ["state", identity, attributes]
    ["barrier", what differs from the barrier that the shield was started with]
"""

import hashlib
import json
import struct
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from crl_shield.barrier.envelope import LEARNED, EnvelopeBarrier
from crl_shield.messages import Odometry, Scan
from crl_shield.shield.core import Shield
from crl_shield.shield.decision import Reason
from crl_shield.shield.marks import Mark

VERSION = 1
TOPIC_TYPE = "std_msgs/msg/UInt8MultiArray"
METHODS = ("odometry", "scan", "damage", "filter", "tick", "stop", "pause")
_HEAD = struct.Struct("<BI")
_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (Odometry, Scan, Mark)}
_STREAM = "expires fault skew _stamp _late_since"


def _parts(shield: Shield) -> Iterator[tuple[Any, str]]:
    """The objects that change while it runs, and those of their attributes that do."""
    inputs = shield.inputs
    yield shield, "emergency_stop damage_count damage_budget learning _shadow _now _held_until"
    yield shield, "_held_by _damaged _commanded _command _quiet_at"
    yield inputs, "_waiting"
    yield inputs.motion, "history _sent last _v _w sliding overspeed resting"
    yield inputs.watch, "command _start _braked _samples _bounds _sliding"
    yield inputs.obstacles, "_marks _unseen _hits _seen"
    yield inputs.marks, "marks _driven"
    yield from ((stream, _STREAM) for stream in (inputs.odometry_stream, *inputs.scan_streams))


def identity(shield: Shield, base: EnvelopeBarrier) -> str:
    """Of all that a decision depends on and the journal does not hold."""
    profile = shield.profile
    lidars = [
        (each.frame, each.rate, each.placement, each.masked, each.open_field)
        for each in profile.lidar
    ]
    settings = [asdict(profile.shield), asdict(profile.odometry), lidars, base.digest()]
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]


class Journal:
    """Makes the calls on `shield`, and writes them down while `on`."""

    def __init__(self, shield: Shield, base: EnvelopeBarrier) -> None:
        self._shield, self._base, self._identity = shield, base, identity(shield, base)
        self.on = False
        self._entries: list[Any] = []
        self._bytes, self._page = bytearray(), 0
        self.restate()

    def restate(self) -> None:
        """Begin the next entry with the state. Call this after changing the shield directly."""
        self._tables: object = None

    def call(self, method: str, *arguments: Any) -> Any:
        shield = self._shield
        if not self.on:
            return getattr(shield, method)(*arguments)
        if self._tables is None:
            state = [
                [getattr(part, name) for name in names.split()] for part, names in _parts(shield)
            ]
            self._entries.append(["state", self._identity, self._pack(state)])
        tables, self._tables = self._tables, None  # if the call fails, the state is unknown
        result = getattr(shield, method)(*arguments)
        if shield.tables is not tables:  # a call takes up what has been learned before it begins
            self._entries.append(["barrier", self._pack(self._difference(shield.tables.barrier))])
        self._tables = shield.tables
        self._entries.append([method, self._pack(list(arguments)), result])
        return result

    def _difference(self, barrier: EnvelopeBarrier) -> list[Any]:
        pairs = ((getattr(barrier, name), getattr(self._base, name)) for name in LEARNED)
        return [
            barrier.dead_time,
            *([np.flatnonzero(new != old), new[new != old]] for new, old in pairs),
        ]

    def _pack(self, value: Any) -> Any:
        if isinstance(value, Reason):
            return {"Reason": value.value}
        if value is None or isinstance(value, float | int | str):
            return value
        if isinstance(value, np.ndarray):
            at = len(self._bytes)
            self._bytes += value.tobytes()
            return {"array": [value.dtype.str, value.shape, at]}
        if isinstance(value, np.generic):
            return value.item()
        items = [self._pack(item) for item in (value.items() if isinstance(value, dict) else value)]
        return items if isinstance(value, list) else {type(value).__name__: items}

    def page(self) -> bytes:
        """All that has happened since the last page; empty if nothing has."""
        if not self._entries:
            return b""
        text = json.dumps([self._page, self._entries], separators=(",", ":")).encode()
        page = _HEAD.pack(VERSION, len(text)) + text + self._bytes
        self._entries, self._bytes, self._page = [], bytearray(), self._page + 1
        return page


def read_page(page: bytes) -> tuple[int, list[Any]]:
    """Its number and its entries. Raises ValueError if it is of another version, or garbled."""

    def unpack(tagged: dict[str, Any]) -> Any:
        ((kind, value),) = tagged.items()
        if kind in _TYPES:
            return _TYPES[kind](*value)
        if kind == "array":
            dtype, shape, at = value
            if dtype not in ("<f4", "<f8", "<i8"):
                raise ValueError(f"an array of {dtype}")
            return np.frombuffer(page, dtype, int(np.prod(shape)), end + at).reshape(shape).copy()
        return {"Reason": Reason, "tuple": tuple, "deque": deque, "dict": dict}[kind](value)

    try:
        version, length = _HEAD.unpack_from(page)
        if version != VERSION:
            raise ValueError(f"it is of version {version}; this release repeats version {VERSION}")
        end = _HEAD.size + length
        number, entries = json.loads(page[_HEAD.size : end], object_hook=unpack)
    except (struct.error, LookupError, RecursionError, TypeError) as error:
        raise ValueError(f"it is garbled: {error}") from error
    return number, entries


def restore(shield: Shield, state: list[list[Any]]) -> None:
    for (part, names), values in zip(_parts(shield), state, strict=True):
        vars(part).update(zip(names.split(), values, strict=True))
    # The compiled code indexes these without bounds checks.
    obstacles = shield.inputs.obstacles
    points, seen = [obstacles._marks, obstacles._unseen, *obstacles._hits], obstacles._seen
    if any(each.ndim != 2 or len(each) != 3 for each in points) or seen.shape != (len(seen),) * 2:
        raise ValueError("its arrays have the wrong shapes")
    obstacles._gather()


def rebuild(base: EnvelopeBarrier, difference: list[Any]) -> EnvelopeBarrier:
    barrier = base.copy()
    barrier.dead_time, *changes = difference
    for name, (places, values) in zip(LEARNED, changes, strict=True):
        getattr(barrier, name).flat[places] = values
    barrier.check_values()
    return barrier
