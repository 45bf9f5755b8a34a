"""Bags of clouds and ranges, with no scan."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_typestore
from test_journal import Journaled

from crl_shield import Shield
from crl_shield.bags import journal
from crl_shield.bags.audit import Audit
from crl_shield.bags.bag import Bag
from crl_shield.bags.simulated import Log, header, make, turned, write
from crl_shield.bags.types import standard_types
from crl_shield.messages import Cloud
from crl_shield.robot.frames import FrameTree
from crl_shield.robot.profile import load_profile
from crl_shield.robot.urdf import base_height, read_urdf
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls

SONAR = {"frame": "sonar", "rate": 20, "mount": {"x": 0.25, "z": 0.3}, "fov": 0.3}
LIDAR = {"frame": "top", "rate": 10, "mount": {"x": 0.1, "z": 0.4}, "columns": 360}


@pytest.fixture
def robot(write_profile):
    return write_profile(lidar=[], cloud=LIDAR, range=SONAR)


def driven(robot, shield):
    """At 1 m/s, towards a wall that is 2 m away."""
    with Simulator(load_profile(robot)) as sim:
        sim.reset(World(walls(4, 6)), np.random.default_rng(0))
        list(drive(sim, lambda *_: (1.0, 0.0), shield, 2.2))
    return shield


@pytest.fixture
def records(robot):
    return driven(robot, Log(profile=load_profile(robot))).records


def link(parent, child, x=0.0, z=0.0):
    shift = make("geometry_msgs/Transform", make("geometry_msgs/Vector3", x, 0, z), turned(0))
    return make("geometry_msgs/TransformStamped", header(0, parent), child, shift)


def only(records, topic):
    return [each for each in records if each[1] in (topic, "/odom", "/cmd_vel", "/damage")]


def test_clouds_or_ranges_alone_show_the_wall(tmp_path, robot, records, cli):
    for topic, role, lacking in ("/points", "cloud", "Range"), ("/range", "range", "PointCloud2"):
        result = cli("audit", write(tmp_path / role, only(records, topic)), "--robot", robot)
        assert (result["topics"][role], result["complete"]) == (topic, True)
        assert result["reasons"]["obstacle"] > 3 and result["sensor_gaps"] == 0
        assert any(f"no {lacking}" in note for note in result["assumptions"])


def test_a_cloud_that_the_profile_lacks_is_placed_by_tf(tmp_path, robot, records, cli):
    bare = write(tmp_path / "bare", only(records, "/points"))
    assert "no TF in the bag places /points" in cli("audit", bare, "--robot", "jackal")
    links = [link("base_footprint", "base_link", z=0.1), link("base_link", "top", 0.1, 0.3)]
    (log := Log()).add(0, "/tf_static", make("tf2_msgs/TFMessage", links))
    result = cli("audit", write(tmp_path / "tf", log.records + only(records, "/points")))
    assert "0.400 m above the floor" in " ".join(result["assumptions"])
    assert result["reasons"] == cli("audit", bare, "--robot", robot)["reasons"]


def test_the_floor_by_tf():
    profile = load_profile("jackal_3d")
    height = base_height(read_urdf(Path(profile.urdf)))

    def z(base, *links):
        tree = FrameTree(profile.urdf)
        tree.add(links)
        return tree.mount(profile.cloud[0], "top", base).z

    top = link("base_link", "top", z=0.3)
    assert height > 0.01
    assert z("base_link", top) == pytest.approx(0.3 + height)
    assert z("base_footprint", top, link("base_footprint", "base_link")) == z("base_link", top)
    assert z("base_link", top, link("base_link", "base_footprint", z=-0.2)) == pytest.approx(0.5)
    prefixed = link("r1/base_footprint", "r1/base_link", z=0.2), link("r1/base_link", "top", z=0.3)
    assert z("r1/base_link", *prefixed) == pytest.approx(0.5)


def test_ros_1_and_humble_have_a_shorter_range(tmp_path, robot, records, cli):
    expected = cli("audit", write(tmp_path / "now", records), "--robot", robot)
    humble = [(*each[:3], each[3][:-4] if each[1] == "/range" else each[3]) for each in records]
    new, old = get_typestore(Stores.ROS2_HUMBLE), standard_types("ros1")
    with Writer(tmp_path / "old.bag") as writer:
        kinds = dict.fromkeys(each[1:3] for each in humble)
        connections = {each[0]: writer.add_connection(*each, typestore=old) for each in kinds}
        for time, topic, kind, data in humble:
            writer.write(connections[topic], time, new.cdr_to_ros1(data, kind))
    for bag in write(tmp_path / "humble", humble), tmp_path / "old.bag":
        result = cli("audit", bag, "--robot", robot)
        assert (result["reasons"], result["complete"]) == (expected["reasons"], True)


def test_of_several_clouds_one_is_named_and_an_unreadable_one_says_why(
    tmp_path, robot, records, cli
):
    log = Log(profile=load_profile(robot))
    for now in np.arange(0.1, 2.2, 0.1):
        log.cloud(now, Cloud(np.empty(0), now))
    others = [(time, "/other", *rest) for time, _, *rest in log.records]
    bag = write(tmp_path / "two", sorted(records + others, key=lambda each: each[0]))
    assert cli("audit", bag, "--robot", robot)["topics"]["cloud"] == "/points"
    result = cli("audit", bag, "--robot", robot, "--cloud", "/other")
    assert result["reasons"]["invalid_scan"] > 30
    assert "/other cannot be read: it has no field x" in str(result["findings"])


def test_the_journal_repeats_a_drive_by_rays_and_ranges(tmp_path, robot):
    recorder = Journaled(robot, 0.7)
    recorder.cloud = lambda now, cloud: recorder.rays(now, recorder.shield.reduce(now, cloud))
    driven(robot, recorder)
    with Bag(write(tmp_path / "bag", recorder.log.records)) as bag:
        audit = Audit(bag, load_profile(robot))
    assert audit.reproduced == audit.decisions > 25 and audit.reasons["obstacle"]
    assert any(moment.get("scan") for moment in audit.timeline.moments())


def test_a_journal_is_tied_to_the_sensors_and_the_height(robot):
    shield = Shield(robot)
    profile, (cloud,), (sonar,) = shield.profile, shield.profile.cloud, shield.profile.range

    def identity(**changes):
        return journal.identity(Shield(replace(profile, **changes)), shield.barrier)

    assert identity(cloud=(replace(cloud, topic="other", rows=32),)) == identity()
    others = [
        identity(height=1.0),
        identity(step=0.1),
        identity(cloud=(replace(cloud, range_max=5.0),)),
        identity(range=(replace(sonar, mount=replace(sonar.mount, yaw=math.pi)),)),
    ]
    assert len({identity(), *others}) == 5
