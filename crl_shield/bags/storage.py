"""One file of a bag: sqlite3 or ROS 1 here, and MCAP in `mcap_file`."""

import shutil
import sqlite3
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from rosbags import rosbag1

Record = tuple[int, str, bytes]
"""The time at which it was logged in ns, the topic, and the serialised message."""


class Topic(NamedTuple):
    type: str
    encoding: str
    """`cdr` or `ros1`."""
    definition: str = ""
    """In the syntax of `.msg` files, if the bag has it."""


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


def full_type(name: str) -> str:
    """`package/msg/Type`, also for ROS 1's `package/Type`."""
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


class Storage(ExitStack):
    """What cannot be read is left out, and said in `problems`."""

    def __init__(self) -> None:
        super().__init__()
        self.topics: dict[str, Topic] = {}
        self.declared: Counter[str] | None = None
        """Messages per topic, if the file says."""
        self.start = 0
        self.problems: set[str] = set()

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """In the order of their times."""
        raise NotImplementedError


class SqliteFile(Storage):
    def __init__(self, path: Path, scratch: Callable[[], Path]) -> None:
        super().__init__()
        # Even reading makes SQLite write beside a file, unless it is told that nothing can change.
        address = f"{path.resolve().as_uri()}?immutable=1"
        journals = [j for end in ("-wal", "-journal") if (j := Path(f"{path}{end}")).is_file()]
        if any(journal.stat().st_size for journal in journals):  # the recorder was killed
            folder = scratch()
            for file in path, *journals:
                shutil.copyfile(file, folder / file.name)
            address = (folder / path.name).as_uri()
        self._database = sqlite3.connect(address, uri=True)
        self.callback(self._database.close)
        self._names: dict[int, str] = {}
        try:
            self._read_topics(self._database.execute)
        except sqlite3.Error as error:
            self.problems.add(f"it is damaged or cut short ({error})")

    def _read_topics(self, query: Callable[[str], sqlite3.Cursor]) -> None:
        definitions = {}
        if query("select 1 from sqlite_master where name = 'message_definitions'").fetchone():
            columns = "topic_type, encoded_message_definition"
            definitions = dict(
                query(f"select {columns} from message_definitions where encoding = 'ros2msg'")
            )
        for number, name, kind, encoding in query(
            "select id, name, type, serialization_format from topics"
        ):
            self._names[number] = absolute(name)
            self.topics[absolute(name)] = Topic(kind, encoding, definitions.get(kind, ""))
        self.start = query("select min(timestamp) from messages").fetchone()[0] or 0

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        wanted = [number for number, name in self._names.items() if name in topics]
        marks = ",".join("?" * len(wanted))
        query = f"select timestamp, topic_id, data from messages where topic_id in ({marks})"
        query += " order by timestamp, id"
        try:
            for time, number, data in self._database.execute(query, wanted):
                yield time, self._names[number], data
        except sqlite3.Error as error:
            self.problems.add(f"it is damaged or cut short ({error})")


class Ros1File(Storage):
    _DAMAGED = (
        rosbag1.ReaderError,
        AssertionError,
        LookupError,
        OSError,
        RuntimeError,
        ValueError,
        struct.error,
    )

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._reader = rosbag1.Reader(path)
        try:
            self.enter_context(self._reader)
        except self._DAMAGED as error:
            self.problems.add(f"it cannot be read; try `rosbag reindex` on a copy ({error})")
            return
        self.declared = Counter()
        for each in self._reader.connections:
            self.topics[absolute(each.topic)] = Topic(each.msgtype, "ros1", each.msgdef.data)
            self.declared[absolute(each.topic)] += each.msgcount

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        names = {each.id: absolute(each.topic) for each in self._reader.connections}
        wanted = [each for each in self._reader.connections if names[each.id] in topics]
        try:
            for each, time, data in self._reader.messages(wanted) if wanted else ():
                yield time, names[each.id], data
        except self._DAMAGED as error:
            self.problems.add(f"it is damaged ({error})")
