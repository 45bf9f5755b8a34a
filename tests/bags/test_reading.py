"""Every kind of bag, whole and broken, and ours through other readers."""

import shutil
import sqlite3

import numpy as np
import pytest
import yaml
import zstandard
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Writer as SqliteWriter

from crl_shield.bags.bag import Bag
from crl_shield.bags.simulated import write
from crl_shield.bags.types import standard_types
from crl_shield.support.errors import InputError

COUNTS = {
    "foxy_cdr_test": 7,
    "humble_zstd_file_compression": 775,
    "humble_zstd_message_compression": 1127,
    "mcap_service_events": 10,
    "mcap_split_no_metadata": 3177,
    "mcap_talker": 20,
    "mcap_wbag": 6074,
    "sqlite3_empty": 0,
    "sqlite3_talker": 20,
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read(path):
    with Bag(path) as bag:
        return list(bag.records()), bag.problems


def plain(records):
    return [(time, topic, data) for time, topic, _, data in records]


@pytest.mark.parametrize(("name", "count"), COUNTS.items())
def test_rosbag2s_own_bags_with_and_without_metadata(data, tmp_path, cli, name, count):
    copy = shutil.copytree(data / "bags/formats" / name, tmp_path / "a #b?")
    for _ in "with", "without":
        before, result = contents(copy), cli("info", copy)
        assert (result["messages"], result["complete"]) == (count, True)
        assert contents(copy) == before
        (copy / "metadata.yaml").unlink(missing_ok=True)


def test_a_file_that_is_compressed_by_message_decodes_alone(data):
    with Bag(
        data / "bags/formats/humble_zstd_message_compression/message_compression_0.db3"
    ) as bag:
        _, topic, packed = next(bag.records())
        assert packed[:1] != b"\0"
        assert bag.decoder(topic)(packed).__msgtype__ == bag.topics[topic].type


def test_two_other_readers_agree_with_what_we_write(bag, crash):
    assert read(bag) == read(bag / "metadata.yaml") == (plain(crash), [])
    with AnyReader([bag]) as reader:  # with no types but the embedded ones
        found = [(c.topic, reader.deserialize(data, c.msgtype)) for c, _, data in reader.messages()]
        assert {len(c.ext.offered_qos_profiles) for c in reader.connections} == {1}
    assert sorted(topic for topic, _ in found) == sorted(record[1] for record in crash)
    with (bag / "crash_0.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_header().profile == "ros2"
        assert reader.get_summary().chunk_indexes
        assert [m.data for *_, m in reader.iter_messages()] == [record[3] for record in crash]
        (*_, last) = reader.iter_metadata()
    outer = yaml.safe_load((bag / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
    assert yaml.safe_load(last.metadata["serialized_metadata"]) == outer
    with pytest.raises(InputError, match="never overwritten"):
        write(bag, [])


def test_cut_at_100_offsets_it_gives_what_is_left_and_says_so(bag, crash, cli):
    whole, cut = (bag / "crash_0.mcap").read_bytes(), bag.parent / "cut.mcap"
    ends = [0, 3, 8, *np.sort(np.random.default_rng(0).integers(len(whole), size=95)), -9, -1]
    counts = []
    for end in ends:
        cut.write_bytes(whole[:end])
        records, problems = read(cut)
        assert problems and records == plain(crash)[: len(records)]
        counts.append(len(records))
    assert counts == sorted(counts) and counts[-1] == len(crash) and len(set(counts)) > 8
    for end in ends[::6]:
        cut.write_bytes(whole[:end])
        result = cli("audit", cut)
        assert "cut off" in (result if isinstance(result, str) else result["problems"][0])


def test_a_flipped_bit_is_harmless_or_reported(bag, crash):
    whole, rng = (bag / "crash_0.mcap").read_bytes(), np.random.default_rng(1)
    for at in [*rng.integers(8, len(whole), size=60), *rng.integers(-3000, 0, size=60)]:
        spoiled = bytearray(whole)
        spoiled[at] ^= 1 << int(rng.integers(8))
        (bag / "crash_0.mcap").write_bytes(spoiled)
        records, problems = read(bag)
        assert problems or sorted(records) == sorted(plain(crash))


@pytest.mark.parametrize(
    "options", [{"use_chunking": False}, {"chunk_size": 5000, "use_statistics": False}]
)
def test_an_mcap_written_topic_by_topic_is_read_in_time_order(tmp_path, crash, options):
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file, **options)
        writer.start()
        for topic, kind in {record[1:3] for record in crash}:
            channel = writer.register_channel(
                topic[1:], "cdr", writer.register_schema(kind, "", b"")
            )
            for time, _, _, data in (record for record in crash if record[1] == topic):
                writer.add_message(channel, time, data, time)
        writer.finish()
    records, problems = read(tmp_path / "a.mcap")
    assert (sorted(records), problems) == (sorted(plain(crash)), [])
    assert [record[0] for record in records] == [record[0] for record in crash]


@pytest.fixture
def database(tmp_path, crash):
    with SqliteWriter(tmp_path / "db", version=8) as writer:
        topics = {
            t: writer.add_connection(t, k, typestore=standard_types("cdr"))
            for t, k in {r[1:3] for r in crash}
        }
        for time, topic, _, data in crash:
            writer.write(topics[topic], time, data)
    return tmp_path / "db/db.db3"


def test_sqlite_compressed_killed_and_cut(database, bag, crash, cli):
    same = "commands", "interventions", "damage", "complete"
    assert [cli("audit", database.parent)[key] for key in same] == [
        cli("audit", bag)[key] for key in same
    ]
    whole = database.read_bytes()
    database.with_suffix(".db3.zstd").write_bytes(zstandard.compress(whole))
    assert read(database.parent) == (plain(crash), [])  # not once for each copy

    live = sqlite3.connect(database)
    live.executescript("pragma journal_mode=wal; insert into messages values (null, 1, 1, x'00')")
    killed = shutil.copytree(database.parent, bag.parent / "killed")
    live.close()
    before = contents(killed)
    assert len(read(killed / "db.db3")[0]) == len(crash) + 1
    assert contents(killed) == before
    for end in 100, len(whole) // 2:
        database.write_bytes(whole[:end])
        assert "damaged or cut short" in read(database)[1][0]


def test_what_is_read_is_compared_with_what_is_declared(bag, cli):
    metadata = bag / "metadata.yaml"
    text = metadata.read_text()
    metadata.write_text(text.replace("sensor_msgs/msg/LaserScan", "other/msg/Name"))
    assert cli("info", bag)["complete"]
    metadata.write_text(text.replace("message_count: 80", "message_count: 81"))
    assert cli("audit", bag)["problems"] == ["/cmd_vel: 80 messages read, 81 declared"]
    metadata.write_text(text.replace("  - crash_0.mcap", "  - crash_0.mcap\n  - crash_1.mcap"))
    assert cli("info", bag)["problems"] == ["crash_1.mcap is missing"]
    metadata.write_text(text[:200])
    assert "metadata.yaml cannot be read" in cli("info", bag)["problems"][0]
    metadata.unlink()
    shutil.copy(bag / "crash_0.mcap", bag / "crash_2.mcap")
    assert "some are missing" in cli("info", bag)["problems"][0]
    shutil.copy(bag / "crash_0.mcap", bag / "other.mcap")
    assert "files of several (crash, other)" in cli("info", bag)


def test_what_is_no_bag_is_refused_by_name(tmp_path, cli):
    assert "No such file" in cli("info", "nothing")
    assert "it holds no .mcap" in cli("info", tmp_path)
    assert "not an MCAP, sqlite3 or ROS 1 bag" in cli("info", __file__)
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n\x45\0")
    assert "rosbag reindex" in cli("info", "old.bag")["problems"][0]
