import array
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import PointCloud2, PointField

from crl_shield.bags.types import standard_types
from crl_shield.messages import Cloud, Range
from crl_shield.navigation.flat import flatten
from crl_shield.nodes import common
from crl_shield.nodes.cloud_topic import in_place
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile
from crl_shield.robot.sensors import Mount3D, RangeSensor
from crl_shield.support.errors import InputError

CODES = {"u1": 2, "u2": 4, "i2": 3, "u4": 6, "f4": 7, "f8": 8}
STAMP = 1_700_000_000.25


def message_of(columns, big=False, gaps=(0,) * 9, row_padding=0, stamp=STAMP):
    """`columns` are the fields in order, each an array of (rows, columns)."""
    fields, end = [], 0
    for (name, values), gap in zip(columns.items(), gaps, strict=False):
        fields.append(PointField(name=name, offset=end + gap, datatype=CODES[values.dtype.str[1:]]))
        end += gap + values.itemsize
    (height, width), step = values.shape, end + gaps[-1]
    points = np.full((height, width, step), 255, np.uint8)
    for field, values in zip(fields, columns.values(), strict=True):
        ordered = values.astype(values.dtype.newbyteorder("<>"[big]))
        points[..., field.offset : field.offset + values.itemsize] = ordered[..., None].view("u1")
    rows = np.pad(points.reshape(height, -1), ((0, 0), (0, row_padding)))
    message = PointCloud2(height=height, width=width, fields=fields, is_bigendian=big)
    message.point_step, message.row_step = step, rows.shape[1]
    message.data, message.header.frame_id = array.array("B", rows.tobytes()), "lidar_3d"
    common.set_stamp(message.header.stamp, stamp)
    return message


def xyz(shape=(1, 50), dtype="f4"):
    return dict(
        zip("xyz", np.random.default_rng(0).normal(size=(3, *shape)).astype(dtype), strict=True)
    )


def forms(message):
    """As rclpy, the node and a bag hand it over."""
    data = serialize_message(message)
    yield deserialize_message(data, PointCloud2)
    yield in_place(data)
    yield standard_types("cdr").deserialize_cdr(data, "sensor_msgs/msg/PointCloud2")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(1, 4), st.integers(1, 7)),
    order=st.permutations(["x", "y", "z", "rgb", "ring"]),
    types=st.lists(st.sampled_from(["f4", "f4", "f8"]), min_size=3, max_size=3),
    big=st.booleans(),
    gaps=st.lists(st.sampled_from([0, 0, 0, 1, 3, 4]), min_size=6, max_size=6),
    row_padding=st.sampled_from([0, 0, 5, 64]),
)
def test_any_layout_gives_the_same_points(shape, order, types, big, gaps, row_padding):
    columns = {
        name: each.astype(kind)
        for (name, each), kind in zip(xyz(shape).items(), types, strict=True)
    }
    columns["x"][0, 0] = math.nan
    expected = np.stack([*columns.values()], axis=-1)
    columns |= {"rgb": np.ones(shape, "u4"), "ring": np.ones(shape, "u2")}
    for message in forms(
        message_of({name: columns[name] for name in order}, big, gaps, row_padding)
    ):
        cloud = readers.read_cloud(message, 2)
        np.testing.assert_array_equal(cloud.points, expected[0] if shape[0] == 1 else expected)
        assert cloud.points.dtype.isnative and cloud[1:] == (STAMP, 2, "lidar_3d", None)


def test_usual_layouts_are_not_copied():
    for message in forms(message_of(xyz((4, 5)) | {"ring": np.ones((4, 5), "u2")}, row_padding=3)):
        points = readers.read_cloud(message, 0).points
        assert np.shares_memory(points, np.frombuffer(message.data, "u1"))


@pytest.mark.parametrize("row_step", [0, 9999])
def test_a_wrong_row_step_is_ignored_if_the_rows_fill_the_data(row_step):
    message = message_of(xyz((4, 5)))
    message.row_step = row_step
    np.testing.assert_array_equal(readers.read_cloud(message, 0).points[..., 2], xyz((4, 5))["z"])


SWEEP = np.linspace(0, 0.1, 50)[None]


@pytest.mark.parametrize(
    ("name", "values", "stamp", "expected"),
    [
        ("time", SWEEP.astype("f4"), STAMP, SWEEP),
        ("time", (SWEEP - 0.1).astype("f4"), STAMP, SWEEP - 0.1),
        ("time", SWEEP.astype("f4"), 0.5, SWEEP),
        ("t", (SWEEP * 1e9).astype("u4"), STAMP, SWEEP),
        ("timestamp", STAMP + SWEEP - 0.1, STAMP, SWEEP - 0.1),
        ("timestamp", 0.5 + SWEEP, 0.5, SWEEP),
        ("timestamp", (STAMP + SWEEP) * 1e9, STAMP, SWEEP),
        ("timestamp", SWEEP * 1e9, STAMP, SWEEP),
        ("timestamp", 5000 + SWEEP, STAMP, SWEEP),
        ("time", np.zeros((1, 50), "f4"), STAMP, None),
        ("time", (SWEEP * 1000).astype("f4"), STAMP, None),
    ],
)
def test_the_times_of_the_usual_drivers(name, values, stamp, expected):
    times = readers.read_cloud(message_of(xyz() | {name: values}, stamp=stamp), 0).times
    assert times is None if expected is None else times == pytest.approx(expected[0], abs=1e-5)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda m: m.fields.pop(), "no field z, only x, y"),
        (lambda m: m.data.pop(), "599 bytes, and 50 × 1 points need 600"),
        (lambda m: setattr(m, "point_step", 0), "ends after its point_step, 0"),
        (lambda m: setattr(m.fields[0], "datatype", 0), "unknown datatype 0"),
        (lambda m: setattr(m.fields[1], "datatype", 3), "not all FLOAT32 or FLOAT64"),
    ],
)
def test_what_cannot_be_read_is_named(spoil, cause):
    spoil(message := message_of(xyz()))
    with pytest.raises(InputError, match=cause):
        readers.read_cloud(message, 0)


def test_an_empty_and_a_huge_cloud_keep_their_size():
    assert readers.read_cloud(PointCloud2(), 0).points.shape == (0, 3)
    assert len(readers.read_cloud(PointCloud2(width=5000, height=1000), 0).points) == 5_000_000


def test_what_is_written_is_read():
    points = np.stack([*xyz((2, 25)).values()], axis=-1)
    cloud = Cloud(points, STAMP, 1, "camera", SWEEP.reshape(2, 25))
    read = readers.read_cloud(common.write_cloud(cloud), 1)
    np.testing.assert_array_equal(read.points, points)
    assert read[1:4] == cloud[1:4] and read.times == pytest.approx(cloud.times)
    reading = Range(-math.inf, 0.5, 0.25, 4.0, STAMP, 1, "sonar")
    assert readers.read_range(common.write_range(reading), 1) == reading


def test_flattening_keeps_only_what_is_in_the_way():
    profile = load_profile("turtlebot4_depth")
    sonar = RangeSensor("sonar", 10, mount=Mount3D(0.1, y=0.17, yaw=math.pi / 2))
    profile = replace(profile, range=(sonar,))
    box, floor, beam, itself = (2, 0.5, 0.15), (1, 0, 0), (1, -0.3, 2.5), (0.1, 0, 0.2)
    places = np.array([(*each, 1) for each in (box, floor, beam, itself, (math.nan,) * 3)])
    cloud = Cloud((places @ np.linalg.inv(profile.cloud[0].mount.matrix).T)[:, :3])

    def seen(reading):
        scan = flatten(reading, profile)
        return scan.points(profile.sensors[scan.lidar].placement)

    assert seen(cloud) == pytest.approx([2 + 0.5j], abs=0.02)
    assert seen(Range(1.0, 0.01, 0.02, 3.0)) == pytest.approx([1.17j], abs=0.02)
    assert not len(seen(Range(math.inf, 0.4, 0.02, 3.0)))
