"""An MCAP file, whole or cut off, read in time order without its index (https://mcap.dev/spec)."""

import struct
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from io import BytesIO
from operator import itemgetter
from pathlib import Path

import numpy as np
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, Schema, Statistics
from mcap.stream_reader import get_chunk_data_stream

from crl_shield.bags.storage import Record, Storage, Topic, absolute

MAGIC = b"\x89MCAP0\r\n"
MAX_CHUNK = 1 << 30
_RECORD, _MESSAGE = struct.Struct("<BQ"), struct.Struct("<H4xQ8x")
"""Opcode and length; then, for a message, its channel and log time."""
_DAMAGED = (
    McapError,
    zstandard.ZstdError,
    struct.error,
    LookupError,
    MemoryError,
    OverflowError,
    RuntimeError,
    ValueError,
)
_TIME = itemgetter(0)


class McapFile(Storage):
    """A block is a chunk, or up to a megabyte of messages outside chunks."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._file = self.enter_context(path.open("rb"))
        self._schemas: dict[int, Schema] = {}
        self._names: dict[int, str] = {}
        self._counts: dict[int, int] = {}
        self._blocks = self._find_blocks(path.stat().st_size)
        if not (self._counts and self._counts.keys() <= self._names.keys()):
            for _, begin, end in self._blocks:  # no summary: the channels are among the messages
                self._block(begin, end, ())
        if self._counts:
            self.declared = Counter()
            for channel, count in self._counts.items():
                self.declared[self._names.get(channel, f"channel {channel}")] += count
        self._blocks = self._blocks[np.argsort(self._blocks[:, 0], kind="stable")]
        self.start = int(self._blocks[0, 0]) if len(self._blocks) else 0

    def _find_blocks(self, size: int) -> np.ndarray:
        """Each block's earliest time, and where it begins and ends."""
        file, at, blocks, loose = self._file, len(MAGIC), array("Q"), False
        try:
            while True:
                file.seek(at)
                head = file.read(_RECORD.size + _MESSAGE.size)
                opcode, length = _RECORD.unpack_from(head)
                begin, at = at, at + _RECORD.size + length
                if at > size or not opcode:
                    raise ValueError
                if opcode == Opcode.CHUNK:
                    blocks.extend((struct.unpack_from("<Q", head, _RECORD.size)[0], begin, at))
                elif opcode == Opcode.MESSAGE:
                    time = _MESSAGE.unpack_from(head, _RECORD.size)[1]
                    if loose and at - blocks[-2] < 1 << 20:
                        blocks[-3], blocks[-1] = min(blocks[-3], time), at
                    else:
                        blocks.extend((time, begin, at))
                elif opcode == Opcode.FOOTER:
                    file.seek(at)
                    if file.read(len(MAGIC) + 1) != MAGIC:
                        raise ValueError
                    break
                elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.STATISTICS):
                    file.seek(begin + _RECORD.size)
                    self._describe(opcode, file.read(length))
                loose = opcode == Opcode.MESSAGE
        except _DAMAGED:
            self.problems.add("it is cut off, or damaged from some point on")
        return np.frombuffer(blocks, np.uint64).reshape(-1, 3)

    def _describe(self, opcode: int, content: bytes) -> None:
        stream = ReadDataStream(BytesIO(content))
        if opcode == Opcode.STATISTICS:
            self._counts = Statistics.read(stream).channel_message_counts
        elif opcode == Opcode.SCHEMA:
            schema = Schema.read(stream)
            self._schemas[schema.id] = schema
        else:
            channel = Channel.read(stream)
            self._names[channel.id] = name = absolute(channel.topic)
            schema = self._schemas.get(channel.schema_id) or Schema(0, b"", "", "unknown")
            text = schema.data.decode() if schema.encoding in ("ros1msg", "ros2msg") else ""
            self.topics[name] = Topic(schema.name, channel.message_encoding, text)

    def _block(self, begin: int, end: int, topics: Collection[str]) -> list[Record]:
        self._file.seek(int(begin))
        try:
            if end - begin > MAX_CHUNK:
                raise ValueError
            data = self._file.read(int(end - begin))
            if data[0] == Opcode.CHUNK:
                chunk = Chunk.read(ReadDataStream(BytesIO(data[_RECORD.size :])))
                if chunk.uncompressed_size > MAX_CHUNK:
                    raise ValueError
                stream, size = get_chunk_data_stream(chunk, validate_crc=True)
                data = stream.read(size)
            return self._unpack(data, topics)
        except _DAMAGED:
            self.problems.add(f"a chunk is damaged, or above the limit of {MAX_CHUNK >> 30} GiB")
            return []

    def _unpack(self, data: bytes, topics: Collection[str]) -> list[Record]:
        records, at, names, message = [], 0, self._names, int(Opcode.MESSAGE)
        while at < len(data):
            opcode, length = _RECORD.unpack_from(data, at)
            begin, at = at + _RECORD.size, at + _RECORD.size + length
            if at > len(data):
                raise ValueError
            if opcode == message:
                channel, time = _MESSAGE.unpack_from(data, begin)
                if topics and names[channel] in topics:
                    records.append((time, names[channel], data[begin + _MESSAGE.size : at]))
            elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
                self._describe(opcode, data[begin:at])
        return records

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        waiting: list[Record] = []  # chunks may overlap in time
        for start, begin, end in self._blocks:
            due = bisect_left(waiting, int(start), key=_TIME)
            yield from waiting[:due]
            waiting = sorted(waiting[due:] + self._block(begin, end, topics), key=_TIME)
        yield from waiting
