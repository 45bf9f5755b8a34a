"""Writing a rosbag2 folder with one MCAP file.

The metadata is of version 8, whose QoS policies are numbers: Humble reads no later one.
"""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from crl_shield.support.atomic import replacing
from crl_shield.support.errors import InputError, require

require("bags", "mcap", "zstandard")
from mcap.writer import Writer  # noqa: E402

RELIABLE = {
    "history": 3,
    "depth": 0,
    "reliability": 1,
    "durability": 2,
    **{
        key: {"sec": 9223372036, "nsec": 854775807}
        for key in ("deadline", "lifespan", "liveliness_lease_duration")
    },
    "liveliness": 1,
    "avoid_ros_namespace_conventions": False,
}
"""ROS's default QoS, as rosbag2 writes it."""


class BagWriter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            raise InputError(
                f"{folder} exists, and a bag is never overwritten: choose another"
            ) from None
        self._name = f"{folder.name}_0.mcap"
        self._file = (folder / self._name).open("xb")
        self._writer = Writer(self._file)
        self._writer.start("ros2")
        self._topics: dict[str, tuple[int, dict[str, str]]] = {}
        self.counts: Counter[str] = Counter()
        self._first = self._last = 0
        self._describe()  # rosbag2 needs the version to read the channels' QoS, also after a kill
        self.flush()

    def add_topic(
        self, name: str, kind: str, definition: str, offers: list[dict[str, Any]], digest: str = ""
    ) -> None:
        """`offers` holds each publisher's QoS, and `digest` is the type's RIHS hash."""
        qos = _dump(offers)
        schema = self._writer.register_schema(kind, "ros2msg", definition.encode())
        extra = {"offered_qos_profiles": qos, "topic_type_hash": digest}
        description = {"name": name, "type": kind, "serialization_format": "cdr"}
        description |= {"offered_qos_profiles": qos, "type_description_hash": digest}
        self._topics[name] = self._writer.register_channel(name, "cdr", schema, extra), description

    def write(self, topic: str, time: int, data: bytes, sent: int = 0) -> None:
        """Times are in ns."""
        self._writer.add_message(self._topics[topic][0], time, data, sent or time)
        self._first = min(self._first, time) if self.counts else time
        self._last = max(self._last, time)
        self.counts[topic] += 1

    def flush(self, to_disk: bool = True) -> None:
        """What has been written so far survives a kill, and with `to_disk` a power cut."""
        self._writer.flush()
        if to_disk:
            os.fdatasync(self._file.fileno())

    def _describe(self) -> dict[str, Any]:
        span = {
            "duration": {"nanoseconds": self._last - self._first},
            "starting_time": {"nanoseconds_since_epoch": self._first},
            "message_count": self.counts.total(),
        }
        values = {
            "version": 8,
            "storage_identifier": "mcap",
            **span,
            "topics_with_message_count": [
                {"topic_metadata": description, "message_count": self.counts[name]}
                for name, (_, description) in self._topics.items()
            ],
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._name],
            "files": [{"path": self._name, **span}],
            "custom_data": {},
            "ros_distro": os.environ.get("ROS_DISTRO", ""),
        }
        self._writer.add_metadata("rosbag2", {"serialized_metadata": _dump(values)})
        return values

    def close(self) -> None:
        with self._file:
            values = self._describe()
            self._writer.finish()
            self.flush()
        with replacing(self.folder / "metadata.yaml") as file:
            file.write(_dump({"rosbag2_bagfile_information": values}).encode())


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _dump(values: Any) -> str:
    return str(yaml.dump(values, Dumper=_Dumper, sort_keys=False))
