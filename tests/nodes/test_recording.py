"""Recording from real nodes, and replaying into a real shield."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from bagging import flood
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TwistStamped
from remote import Peer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from std_msgs.msg import Bool, Int32, String
from std_srvs.srv import Trigger

from crl_shield.bags.audit import Audit
from crl_shield.bags.bag import Bag
from crl_shield.bags.simulated import Log, write
from crl_shield.bags.types import standard_types
from crl_shield.messages import place
from crl_shield.nodes import common
from crl_shield.nodes.definitions import definition
from crl_shield.robot.profile import load_profile
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls
from crl_shield.support.errors import InputError

COMMAND = [sys.executable, "-m", "crl_shield"]


def messages(path, ending):
    with Bag(path) as bag:
        (topic,) = (name for name in bag.topics if name.endswith(ending))
        decode = bag.decoder(topic)
        return [decode(data).data for *_, data in bag.records([topic])], bag.problems


def has_all(path, *endings):
    """Whether a recording has begun on these topics. Each publisher finds it in its own time."""
    try:
        with Bag(path) as bag:
            heard = {topic for _, topic, _ in bag.records()}
    except InputError:
        return False
    return all(any(topic.endswith(ending) for topic in heard) for ending in endings)


@pytest.mark.parametrize(
    "kind",
    [
        "nav_msgs/msg/Odometry",
        "sensor_msgs/msg/LaserScan",
        "diagnostic_msgs/msg/DiagnosticArray",
        "rcl_interfaces/msg/ParameterDescriptor",
    ],
)
def test_an_embedded_definition_has_the_standard_types_hash(kind):
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(definition(kind), kind))
    assert store.hash_rihs01(kind) == standard_types("cdr").hash_rihs01(kind)


def test_the_audit_of_a_recording_begun_midway_reproduces_every_decision(tmp_path):
    with Peer() as peer:
        live = peer.collect(String, "shield_node/decisions", read=lambda m: json.loads(m.data))
        stop = peer.node.create_publisher(Bool, "emergency_stop", 1)
        peer.start("sim", speed=2, seed=3)
        peer.start("shield", use_sim_time=True, persist=False)
        peer.start("driver", seed=3)
        peer.wait(lambda: len(live) > 40 and live[-1]["sent"][0] > 0.3)
        words = ["record", "-o", tmp_path / "bag", "--namespace", peer.namespace, "--json"]
        with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE) as recorder:
            peer.wait(lambda: peer.spin(0.3) or has_all(tmp_path / "bag", "/journal", "/odom"))
            peer.spin(2)
            for pressed in True, False:
                peer.wait(
                    lambda p=pressed: (
                        stop.publish(Bool(data=p)) or (live[-1]["reason"] == "emergency_stop") == p
                    )
                )
            peer.call(Trigger, "shield_node/clear_marks")
            peer.spin(2)
            recorder.send_signal(signal.SIGINT)
            assert json.loads(recorder.stdout.read())["messages"] > 300
        peer.spin(0.3)
    found = []
    with Bag(tmp_path / "bag") as bag:
        audit = Audit(bag, load_profile("jackal"), row=found.append)
    assert audit.reproduced == audit.decisions > 60
    assert {"safe", "obstacle", "emergency_stop"} <= {row[6] for row in found}
    published = [(each["time"], *each["sent"], each["reason"], each["margin"]) for each in live]
    repeated = [(row[0], *row[4:7], None if row[7] == "" else row[7]) for row in found]
    assert any(published[at : at + len(found)] == repeated for at in range(len(published)))
    assert not audit.problems


def test_nothing_is_lost_at_ten_times_the_usual_rates(tmp_path):
    result = flood(tmp_path / "bag", 2)
    assert result["recorded"] == result["sent"] > 500 and not result["problems"]


def test_a_killed_recorder_has_the_latched_message_and_all_up_to_the_damage(tmp_path):
    with Peer() as peer:
        latched = common.publisher(peer.node, Int32, "latched", common.LATCHED)
        counter, damage = (
            common.publisher(peer.node, *each, 100) for each in ((Int32, "count"), (Bool, "damage"))
        )
        latched.publish(Int32(data=7))
        recorder = peer.start("record", bag=str(tmp_path / "bag"))
        peer.wait(lambda: all(each.get_subscription_count() for each in (latched, counter, damage)))
        peer.spin(1)
        for number in range(20):
            counter.publish(Int32(data=number))
        time.sleep(0.02)
        damage.publish(Bool(data=True))
        peer.wait(
            lambda: any(True for _ in Bag(tmp_path / "bag").records([f"{peer.namespace}/damage"]))
        )
        recorder.kill()
        second = peer.start("record", bag=str(tmp_path / "bag"))
        assert second.wait(60) == 1
    numbers, problems = messages(tmp_path / "bag", "/count")
    assert numbers == list(range(20)) and "cut off" in problems[0]
    assert messages(tmp_path / "bag", "/latched")[0] == [7]


@pytest.mark.parametrize("named", [False, True])
def test_a_replay_reaches_a_real_cmd_vel_only_by_name(tmp_path, write_profile, named):
    with Simulator(load_profile("jackal")) as sim:
        sim.reset(World(walls(6, 8)), np.random.default_rng(0))
        list(
            drive(
                sim,
                lambda *_: (1.0, 0.0),
                log := Log(
                    profile=load_profile(write_profile(lidar={"frame": "other", "mount": {}}))
                ),
                2.7,
            )
        )
    with Peer() as peer:
        motors, inlet = f"{peer.namespace}/cmd_vel", f"{peer.namespace}/cmd_vel_in"
        robot = write_profile(topics={"cmd_vel": motors, "cmd_vel_in": inlet})
        bag = write(
            tmp_path / "bag",
            [(t, topic.replace("/cmd_vel", motors), *r) for t, topic, *r in log.records],
        )
        heard = {topic: peer.collect(TwistStamped, topic) for topic in (motors, inlet, "/cmd_vel")}
        diagnostics = peer.collect(DiagnosticArray, "/diagnostics")
        # The slow one leaves time for discovery, whose announcements may be 3 s apart.
        words = ["replay", bag, "--robot", robot, "--rate", "0.3" if named else "1000", "--json"]
        with subprocess.Popen(
            [*COMMAND, *words, *["--cmd-vel", motors] * named], stdout=subprocess.PIPE
        ) as replay:
            peer.wait(lambda: replay.poll() is not None, 120)
            result = json.loads(replay.stdout.read())
    assert (result["commands"], result["unanswered"], result["complete"]) == (54, 0, True)
    assert 3 < result["reasons"]["obstacle"] <= result["interventions"] < 40
    assert any(message.twist.linear.x == 1 for message in heard.pop(motors)) == named
    assert not any(heard.values()) and not diagnostics


def replayed(bag):
    words = [*COMMAND, "replay", bag, "--rate", "1000", "--json"]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


def test_a_replay_takes_the_bags_footprint_and_scans_alone(tmp_path):
    """Without its forks, the robot ends 1 m short of the wall."""
    forks, log = [(1.2, 0.2), (0, 0.2), (0, -0.2), (1.2, -0.2)], Log()
    with Simulator(load_profile("jackal")) as sim:
        sim.reset(World(walls(4, 8)), np.random.default_rng(0))
        for step, _ in enumerate(drive(sim, lambda *_: (0.4, 0.0), log, 2.2)):
            if step % 4 == 0:
                corners = place(np.array([sim.odometry[:3]]), np.array(forks))
                log.footprint(sim.time, corners, sim.odometry.stamp)
    result = replayed(bag := write(tmp_path / "forks", log.records))
    assert (result["commands"], result["unanswered"]) == (44, 0)
    with Bag(bag) as opened:
        audited = Audit(opened, load_profile("jackal")).reasons["obstacle"]
    assert audited > 3 and result["reasons"]["obstacle"] == pytest.approx(audited, abs=3)

    scans = [record for record in log.records if record[1] == "/scan"][:4]
    result = replayed(write(tmp_path / "scans", scans))
    assert (result["commands"], result["interventions"], result["unanswered"]) == (4, 0, 0)
