"""A bag as users have it: a rosbag2 folder, any one file of it, or a ROS 1 bag. It is only read."""

import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from crl_shield.support.errors import InputError, require
from crl_shield.support.paths import user_path

require("bags", "rosbags", "mcap", "zstandard")
import zstandard  # noqa: E402

from crl_shield.bags.mcap_file import MAGIC, MAX_CHUNK, McapFile  # noqa: E402
from crl_shield.bags.storage import Record, Ros1File, SqliteFile, Storage, absolute, full_type  # noqa: E402
from crl_shield.support.settings import read_yaml  # noqa: E402

ZSTD = b"\x28\xb5\x2f\xfd"
_PART = re.compile(r"(.*?)(?:_(\d+))?\.(mcap|db3|bag)(\.zstd)?")
MAX_METADATA = 1 << 24


class Bag(ExitStack):
    """`problems` is final once `records` has run to its end."""

    def __init__(self, path: str | Path) -> None:
        super().__init__()
        if not str(path):
            raise InputError("bag: give a bag's folder or file")
        path = user_path(path)
        self.path = path.resolve().parent if path.name == "metadata.yaml" else path
        self._problems: set[str] = set()
        self._files: dict[str, Storage] = {}
        self.declared: Counter[str] | None = None
        self.counts: Counter[str] = Counter()
        """Of the last run through `records`."""
        try:
            for file in self._find_files() if self.path.is_dir() else [self.path]:
                self._files[file.name] = self.enter_context(self._open(file))
        except BaseException:
            self.close()
            raise
        files = self._files.values()
        self.topics = {name: topic for file in files for name, topic in file.topics.items()}
        if self.declared is None and all(file.declared is not None for file in files):
            self.declared = sum((file.declared or Counter() for file in files), Counter())

    @property
    def problems(self) -> list[str]:
        """Why the bag is incomplete."""
        inner = (f"{name}: {text}" for name, file in self._files.items() for text in file.problems)
        return sorted({*self._problems, *inner})

    def refusal(self, lacking: str) -> InputError:
        return InputError("; ".join([f"{self.path}: the bag lacks {lacking}", *self.problems]))

    def of_type(self, types: Collection[str]) -> list[str]:
        """Without the topics that are known to be empty."""
        held = self.declared if self.declared is not None and not self.problems else None
        return [
            name
            for name, topic in self.topics.items()
            if full_type(topic.type) in types and (held is None or held[name])
        ]

    def _find_files(self) -> list[Path]:
        # Playing a compressed bag leaves unpacked copies beside its files.
        parts = {
            file.name.removesuffix(".zstd"): match
            for file in sorted(self.path.iterdir())
            if (match := _PART.fullmatch(file.name)) and not file.name.startswith(".")
        }
        listed = self._read_metadata(self.path / "metadata.yaml")
        if listed & parts.keys():
            self._problems |= {f"{name} is missing" for name in listed - parts.keys()}
            stems = {parts[name][1] for name in listed & parts.keys()}
            parts = {name: match for name, match in parts.items() if match[1] in stems}
        elif len(stems := {match[1] for match in parts.values()}) != 1:
            what = (
                f"the files of several ({', '.join(sorted(stems))}): name one"
                if stems
                else "no .mcap, .db3 or .bag file"
            )
            raise InputError(f"{self.path}: not a bag; it holds {what}")
        numbers = {int(match[2]) for match in parts.values() if match[2]}
        if numbers and len(numbers) <= max(numbers) and not listed:
            self._problems.add(f"of the files numbered 0 to {max(numbers)}, some are missing")
        return [self.path / match[0] for match in parts.values()]

    def _read_metadata(self, path: Path) -> set[str]:
        """Only the counts and the files' names are taken. The files know the rest better."""
        if not path.exists():
            return set()
        try:
            values = read_yaml(path, MAX_METADATA)["rosbag2_bagfile_information"]
            declared = Counter[str]()
            for entry in values["topics_with_message_count"]:
                declared[absolute(entry["topic_metadata"]["name"])] += int(entry["message_count"])
            names = {
                Path(name).name.removesuffix(".zstd") for name in values["relative_file_paths"]
            }
            if int(values["message_count"]) > declared.total():
                declared["other topics"] = int(values["message_count"]) - declared.total()
        except (AttributeError, LookupError, TypeError, ValueError):
            self._problems.add(
                "metadata.yaml cannot be read, so nothing says what the bag should hold"
            )
            return set()
        self.declared = declared
        return names

    def _scratch(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="crl_shield-")))

    def _open(self, path: Path, name: str = "") -> Storage:
        try:
            with path.open("rb") as file:
                head = file.read(16)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        if head.startswith(ZSTD) and not name:
            return self._open(self._unpack(path), str(path))
        if head.startswith(MAGIC) or (MAGIC.startswith(head) and _PART.fullmatch(path.name)):
            return McapFile(path)
        if head.startswith(b"SQLite format 3"):
            return SqliteFile(path, self._scratch)
        if head.startswith(b"#ROSBAG"):
            return Ros1File(path)
        raise InputError(f"{name or path}: not an MCAP, sqlite3 or ROS 1 bag")

    def _unpack(self, path: Path) -> Path:
        copy = self._scratch() / path.stem
        with path.open("rb") as packed, copy.open("wb") as unpacked:
            try:
                zstandard.ZstdDecompressor().copy_stream(packed, unpacked)
            except zstandard.ZstdError as error:
                self._problems.add(f"{path.name}: it is damaged ({error})")
        return copy

    def records(self, topics: Collection[str] | None = None) -> Iterator[Record]:
        """Of some topics or of all, in time order. Other topics' messages are not even copied."""
        wanted = set(self.topics if topics is None else topics)
        counts: dict[str, int] = defaultdict(int)
        for file in sorted(self._files.values(), key=lambda file: file.start):
            for record in file.records(wanted):
                counts[record[1]] += 1
                yield record
        self.counts = Counter(counts)
        if (declared := self.declared) is not None:
            for topic in wanted | declared.keys() if topics is None else wanted:
                if counts[topic] != declared[topic]:
                    found = f"{counts[topic]} messages read, {declared[topic]} declared"
                    self._problems.add(f"{topic}: {found}")

    def decoder(self, topic: str) -> Callable[[bytes], Any]:
        """Turns the topic's data into messages. One that is garbled becomes None, and a problem."""
        from crl_shield.bags.types import deserialiser

        deserialise = deserialiser(topic, self.topics[topic])
        cdr = self.topics[topic].encoding == "cdr"

        def decode(data: bytes) -> Any:
            try:
                if cdr and data[:4] == ZSTD:  # compressed by message; CDR begins with a 0
                    data = (
                        zstandard.ZstdDecompressor()
                        .stream_reader(data)
                        .read(min(MAX_CHUNK, 1 << 26))
                    )
                return deserialise(data)
            except Exception:  # the generated decoders raise whatever the bytes lead to
                self._problems.add(f"{topic}: some messages are garbled, and were left out")
                return None

        return decode
