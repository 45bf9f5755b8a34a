"""Audits by topics, the report in a browser, and learning from a log."""

import csv
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from bagging import repeated, slippery_log
from barn import without_people
from online import on_floor
from real_logs import decisions

from crl_shield import Shield
from crl_shield.bags import timeline
from crl_shield.bags.audit import Audit
from crl_shield.bags.bag import Bag
from crl_shield.bags.simulated import Log, header, make, turned, write
from crl_shield.cli.main import main
from crl_shield.robot.profile import load_profile
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls


def without(records, *topics):
    return [record for record in records if record[1] not in topics]


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_it_would_have_stopped_before_the_crash(bag, cli):
    result = cli("audit", bag, "--robot", "jackal", "--csv", "out.csv")
    assert (result["commands"], result["damage"], result["complete"]) == (80, 1, True)
    assert (result["reproduced"], result["report"]) == (None, "crash.audit.html")
    decisions = rows("out.csv")
    assert sum(int(row["intervened"]) for row in decisions) == result["interventions"]
    reasons = [row["reason"] for row in decisions]
    assert set(reasons[2:30]) == {"safe"}
    assert reasons.index("obstacle") < reasons.index("damage") - 8


def test_a_shielded_log_without_a_journal_gives_the_shields_decisions(tmp_path, cli):
    log = Log(Shield("jackal"))
    with Simulator(load_profile("jackal")) as sim:
        sim.reset(World(walls(6, 8)), np.random.default_rng(0))
        decisions = list(drive(sim, lambda *_: (1.5, 0.1), log, 4))
    assert (
        cli("audit", write(tmp_path / "b", log.records), "--csv", "out.csv")["topics"]["commands"]
        == "/cmd_vel_in"
    )
    sent = [float(row["sent_linear"]) for row in rows("out.csv")]
    assert sent == pytest.approx([decision.linear for decision in decisions], abs=0.02)


def test_what_is_missing_is_assumed_aloud_or_refused(tmp_path, crash, cli):
    blind = cli("audit", write(tmp_path / "a", without(crash, "/odom")))
    assert "There is no odometry" in blind["assumptions"][0] and blind["reasons"]["obstacle"] > 5
    assert (
        "There are no commands"
        in cli("audit", write(tmp_path / "b", without(crash, "/cmd_vel")))["assumptions"][0]
    )
    assert "lacks a LaserScan" in cli("audit", write(tmp_path / "c", without(crash, "/scan")))
    at_rest = cli("audit", write(tmp_path / "d", without(crash, "/odom", "/cmd_vel")))
    assert "only scans" in at_rest["assumptions"][0] and at_rest["distance_m"] == 0
    assert "lacks odometry" in cli("learn", "jackal", "--from-bag", tmp_path / "a")


def test_a_gap_that_would_stop_the_node_is_not_hidden(tmp_path, crash, cli):
    lost = [each for each in crash if each[1] == "/odom" and 1.5e9 < each[0] < 2.3e9]
    result = cli("audit", write(tmp_path / "a", [each for each in crash if each not in lost]))
    assert (result["reasons"]["stale_odometry"] >= 5, result["sensor_gaps"]) == (True, 1)
    assert "gaps" in [each["fault"] for each in result["findings"]]


def test_topics_are_found_by_type_and_cameras_are_not_decoded(tmp_path, crash, cli):
    renamed = [(time, f"/r1{topic}_raw", *rest) for time, topic, *rest in crash]
    camera = crash[0][0], "/camera", "sensor_msgs/msg/Image", b"not CDR"
    result = cli("audit", write(tmp_path / "a", [camera, *renamed]))
    assert (result["topics"]["scan"], result["complete"]) == ("/r1/scan_raw", True)
    second = write(
        tmp_path / "b", [(crash[0][0], "/rear", "sensor_msgs/msg/LaserScan", b"\0"), *renamed]
    )
    assert "name one of /rear, /r1/scan_raw with --scan" in cli("audit", second)
    assert cli("audit", second, "--scan", "r1/scan_raw")["interventions"] == result["interventions"]
    assert "garbled" in cli("audit", second, "--scan", "/rear")
    assert "--odom: /rear is not among" in cli(
        "audit", second, "--scan", "/rear", "--odom", "/rear"
    )


def test_the_mount_comes_from_tf(tmp_path, write_profile, cli):
    robot = write_profile(lidar={"frame": "/odd", "mount": {"x": -0.1, "y": 0.05, "yaw": 2.0}})
    log = Log(profile=load_profile(robot))
    links = [("base_link", "mast", -0.1, 0.05, 0.5), ("/mast", "odd", 0, 0, 1.5)]
    links = [
        make(
            "geometry_msgs/TransformStamped",
            header(0, parent),
            child,
            make("geometry_msgs/Transform", make("geometry_msgs/Vector3", x, y, 0.2), turned(yaw)),
        )
        for parent, child, x, y, yaw in links
    ]
    log.add(1, "/tf_static", make("tf2_msgs/TFMessage", links))
    with Simulator(load_profile(robot)) as sim:
        sim.reset(World(walls(6, 8)), np.random.default_rng(0))
        list(drive(sim, lambda *_: (1.0, 0.0), log, 2.6))
    by_tf = cli("audit", write(tmp_path / "a", log.records))
    bare = write(tmp_path / "b", log.records[1:])
    assert "odd at x = -0.100 m, y = 0.050 m, yaw = 115°" in by_tf["assumptions"][0]
    assert (
        by_tf["reasons"]
        == cli("audit", bare, "--robot", robot)["reasons"]
        != cli("audit", bare)["reasons"]
    )
    assert "No TF places /odd" in cli("audit", bare)["assumptions"][0]


def test_no_output_touches_the_bag_or_another_kind_of_file(bag, cli):
    assert "would change the bag" in cli("audit", bag, "-o", bag / "report.html")
    assert "would change the bag" in cli(
        "audit", bag / "crash_0.mcap", "--csv", bag / "crash_0.mcap"
    )
    assert "metadata.yaml exists" in cli("audit", bag / "crash_0.mcap", "-o", bag / "metadata.yaml")


def test_the_timeline_stays_small_and_keeps_the_damage(tmp_path, crash, monkeypatch):
    monkeypatch.setattr(timeline, "MOMENTS", 50)
    with Bag(write(tmp_path / "long", repeated(crash, 6, 10))) as bag:
        whole, part = (
            Audit(bag, load_profile("jackal"), window=w).timeline for w in ((0, 99), (6, 7))
        )
    ranks = [moment["rank"] for moment in whole.moments()]
    assert (len(ranks) <= 50, ranks.count(timeline.DAMAGE), whole.gap_count) == (True, 10, 18)
    assert len(part.moments()) > 20 and {int(moment["t"]) for moment in part.moments()} <= {6, 7}


@pytest.mark.parametrize(("name", "scans"), [("positive_2", 243), ("people_walking", 1265)])
def test_real_scans_alone_are_a_robot_at_rest(data, cli, name, scans):
    result = cli("audit", data / f"bags/robots/hokuyo/{name}.bag")
    assert (result["commands"], result["interventions"], result["distance_m"]) == (scans, 0, 0)
    assert any("at rest" in note for note in result["assumptions"])


def test_a_robot_that_stands_among_real_walkers_has_no_stuck_odometry(data):
    found = decisions(data / "bags/robots/hokuyo/people_walking.bag")
    assert not any(decision.reason.is_fault for _, _, decision in found)


def test_real_walkers_are_tracked_and_a_real_room_is_not(data, cli):
    folder = data / "bags/robots"
    walking = cli("audit", folder / "hokuyo/people_walking.bag")
    assert walking["scans_with_people"] > 0.9 * walking["scans"] and walking["most_people"] < 9
    for name in "neato/test_drive.bag", "neato_ros2/drive_square":
        room = cli("audit", folder / name, "--robot", "turtlebot4")
        assert room["scans_with_people"] < 0.05 * room["scans"]


def test_the_real_robots_bags(data, cli, write_profile):
    folder, robot = data / "bags/robots", write_profile("turtlebot4", shield={"people": False})
    neato = cli("audit", folder / "neato/person_follower_demo.bag", "--robot", robot)
    assert neato["commands"] == 851 and 0 < neato["reasons"]["obstacle"] < 100
    assert "x = -0.102 m" in neato["assumptions"][1]
    robot = write_profile("turtlebot3_burger", shield={"people": False})
    burger = cli("audit", folder / "turtlebot3_lds01/wall_follower_demo.bag", "--robot", robot)
    doubts = sum(burger["reasons"].get(reason, 0) for reason in ("dead_sector", "vanished"))
    assert (burger["commands"], burger["complete"]) == (243, True)
    assert burger["interventions"] - doubts < 25 and doubts < 40


@pytest.mark.parametrize(
    ("name", "robot", "commands"),
    [
        ("hokuyo/positive_2.bag", "jackal", 243),
        ("neato/test_drive.bag", "turtlebot4", 15),
        ("neato_ros2/drive_square", "turtlebot4", 365),
        ("neato_ros2/person_follower", "turtlebot4", 131),
        ("turtlebot3_lds01/person_follower_demo.bag", "turtlebot3_burger", 319),
    ],
)
def test_every_profile_line_for_a_real_log_loads(data, cli, write_profile, name, robot, commands):
    result = cli("audit", data / "bags/robots" / name, "--robot", robot)
    assert (result["commands"], result["complete"]) == (commands, True)
    text = " ".join([*result["assumptions"], *(each["fix"] for each in result["findings"])])
    lines = re.findall(r"`((?:lidar|odometry): \{.*?\})`", text)
    assert lines
    for line in lines:
        load_profile(write_profile(robot, **yaml.safe_load(line)))


@pytest.mark.parametrize(
    ("name", "stops", "why_not"),
    [
        ("neato_ros2/drive_square", 1, ""),
        ("neato_ros2/person_follower", 1, ""),
        ("neato/test_drive.bag", 0, "3 more not used: the robot was told to drive on"),
        ("neato/person_follower_demo.bag", 0, "the commands never fall to zero"),
    ],
)
def test_a_real_log_with_slow_odometry_gives_its_stops_or_says_why_not(
    data, tmp_path, capsys, name, stops, why_not
):
    log, output = str(data / "bags/robots" / name), str(tmp_path / "tight.npz")
    assert not main(["learn", "turtlebot4", "--from-bag", log, "-o", output])
    text = capsys.readouterr().out
    assert text.startswith(f"{stops} stops") and why_not in text
    assert ("not used" in text or "never" in text) == bool(why_not)


USE = """<script>
const seen = {}, ink = (id) => element(id).toDataURL();
const look = (name) => (seen[name] = [element("readout").textContent, ink("scene"), ink("path")]);
look("first");
const box = element("speeds").getBoundingClientRect();
element("speeds").dispatchEvent(new MouseEvent("click", {clientX: box.left + box.width / 4}));
look("clicked");
element("next").click();
look("next");
seen.text = document.body.innerText;
seen.injected = window.injected ?? document.querySelectorAll("img").length;
document.body.replaceChildren();
add(document.body, "pre", JSON.stringify(seen));
</script>"""


def test_the_report_in_a_browser(tmp_path, crash, cli):
    browser = (
        shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium")
    )
    name = "/</script><img src=x onerror=injected=1><!--/*SCRIPT*/"
    cli(
        "audit",
        write(
            tmp_path / "<img>",
            [(t, name if topic == "/scan" else topic, *r) for t, topic, *r in crash],
        ),
    )
    page = tmp_path / "used.html"
    page.write_text((tmp_path / "<img>.audit.html").read_text("utf-8") + USE, "utf-8")
    quiet = "background-networking component-update sync gpu quic"
    options = [f"--disable-{what}" for what in quiet.split()] + ["--no-sandbox"] * (
        os.geteuid() == 0
    )
    words = [
        browser,
        "--headless",
        "--no-first-run",
        *options,
        f"--user-data-dir={tmp_path}/profile",
    ]
    dom = subprocess.run(
        [*words, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    assert "damage" in seen["first"][0]
    assert re.match(r"(0\.9|1\.0)\d s .*allowed 1.00 m/s.*safe", seen["clicked"][0])
    assert "obstacle" in seen["next"][0]
    for canvas in 1, 2:
        assert len({seen[moment][canvas] for moment in ("first", "clicked", "next")}) == 3
    assert name in seen["text"] and "<img>, audited" in seen["text"] and seen["injected"] == 0


def test_a_log_of_a_slippery_floor_tightens_the_barrier(tmp_path, cli):
    result = cli("learn", "jackal", "--from-bag", slippery_log(tmp_path / "slick", 0.2, 3))
    covered = {(band["motion"], band["low"]) for band in result["coverage"] if band["stops"]}
    assert (
        result["stops"] == 10 and ("forwards", 1.0) in covered and ("turning", 3.0) not in covered
    )
    shield, tightened = Shield("jackal"), TubeBarrier.load(result["output"])
    for new, old in zip(tightened.tubes(), shield.barrier.tubes(), strict=True):
        assert (new >= old).all()
    before, after = (
        on_floor(without_people(shield.profile), each, 0.2, 24, 0)
        for each in (shield.barrier, tightened)
    )
    assert before["damage"] > after["damage"] == 0 and after["distance_m"] > 50
    assert "pass --force" in cli("learn", "jackal", "--from-bag", tmp_path / "slick")
    usual = cli("learn", "jackal", "--from-bag", slippery_log(tmp_path / "dry", 0.8, 3), "--force")
    assert (usual["stops"], usual["tightened"]) == (10, 0)
