"""Auditing long bags, recording at high rates, and learning from a log of a slippery floor.

python benchmarks/bagging.py [audit] [record] [slippery] [--hours 1 10]
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from online import on_floor, practise_stops

from crl_shield import Shield
from crl_shield.bags.bag import Bag
from crl_shield.bags.simulated import Log, header, make, write
from crl_shield.evidence.drivers import FlatOutDriver
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import room

# A child's getrusage would count this process's memory too.
MEASURED = """
import sys
from crl_shield.cli.main import main
status = main()
print(open("/proc/self/status").read(), file=sys.stderr)
sys.exit(status)
"""
COMMAND = [sys.executable, "-c", MEASURED]


def run(*words: object) -> tuple[dict, float, float]:
    """A command's result, its seconds and its peak memory in MB."""
    start = time.perf_counter()
    done = subprocess.run([*COMMAND, *map(str, words), "--json"], capture_output=True, check=True)
    peak = int(re.findall(rb"VmHWM:\s*(\d+)", done.stderr)[-1])
    return json.loads(done.stdout), time.perf_counter() - start, peak / 1000


def repeated(records: list, seconds: int, times: int):
    """The same drive again and again, with its stamps moved on."""
    for shift in range(0, seconds * times, seconds):
        for when, topic, kind, data in records:
            if not kind.endswith("Bool"):
                data = data[:4] + (when // 10**9 + shift).to_bytes(4, "little") + data[8:]
            yield when + shift * 10**9, topic, kind, data


def audit(folder: Path, args: argparse.Namespace) -> dict:
    """The Jackal's rates, with a 160 × 120 camera at 5 Hz that has to be passed over."""
    shield, rng = Shield("jackal"), np.random.default_rng(args.seed)
    log, pixels = Log(shield), np.zeros(160 * 120 * 3, np.uint8)
    with Simulator(shield.profile) as sim:
        sim.reset(room(rng, sim.physics.radius), rng)
        for period, _ in enumerate(drive(sim, FlatOutDriver(shield.profile, rng), log, 120)):
            if period % 4 == 0:
                log.add(
                    sim.time,
                    "/camera",
                    make("sensor_msgs/Image", header(sim.time), 120, 160, "rgb8", 0, 480, pixels),
                )
    rows = {}
    for hours in args.hours:
        bag = write(folder / f"{hours}h", repeated(log.records, 120, round(30 * hours)))
        result, seconds, peak = run("audit", bag, "-o", folder / "report.html", "--force")
        rows[f"{hours:g} h"] = {
            "commands": result["commands"],
            "seconds": seconds,
            "times_real_time": hours * 3600 / seconds,
            "peak_mb": peak,
            "report_mb": (folder / "report.html", "--force").stat().st_size / 1e6,
        }
    return rows


def flood(folder: Path, seconds: float, factor: int = 10) -> dict:
    """Messages sent and recorded, at a multiple of the Jackal's rates."""
    from geometry_msgs.msg import TwistStamped
    from nav_msgs.msg import Odometry
    from remote import Peer
    from sensor_msgs.msg import LaserScan
    from std_msgs.msg import Bool, String

    from crl_shield.nodes import common

    scan = LaserScan(ranges=np.random.default_rng(0).random(720).tolist())
    streams = {"odom": (Odometry(), 50), "scan": (scan, 15), "damage": (Bool(), 15)}
    streams |= {
        "cmd_vel_in": (TwistStamped(), 20),
        "cmd_vel": (TwistStamped(), 20),
        "decisions": (String(data="x" * 150), 20),
    }
    with Peer() as peer:
        outputs = {
            topic: common.publisher(
                peer.node, type(message), topic, common.LISTEN if topic == "scan" else common.SEND
            )
            for topic, (message, _) in streams.items()
        }
        peer.start("record", bag=str(folder))
        peer.wait(lambda: all(output.get_subscription_count() for output in outputs.values()))
        peer.spin(1)
        sent, start = dict.fromkeys(streams, 0), time.monotonic()
        while (elapsed := time.monotonic() - start) < seconds:
            for topic, (message, rate) in streams.items():
                if sent[topic] < elapsed * rate * factor:
                    outputs[topic].publish(message)
                    sent[topic] += 1
            time.sleep(0.0005)
    with Bag(folder) as bag:
        recorded = sum(1 for _, topic, _ in bag.records() if topic.startswith(peer.namespace))
    return {"sent": sum(sent.values()), "recorded": recorded, "problems": bag.problems}


def record(folder: Path, _: argparse.Namespace) -> dict:
    return flood(folder / "flood", 60)


def slippery_log(folder: Path, friction: float, seed: int) -> Path:
    """Ten ordinary stops, with no shield."""
    with Simulator(Shield("jackal").profile) as sim:
        practise_stops(sim, log := Log(), friction, seed, 10)
    return write(folder, log.records)


def slippery(folder: Path, args: argparse.Namespace) -> dict:
    shield, bag = Shield("jackal"), slippery_log(folder / "slippery", 0.2, args.seed)
    result = run("learn", "jackal", "--from-bag", bag, "-o", folder / "tight.npz")[0]
    barriers = {"original": shield.barrier, "tightened": TubeBarrier.load(result["output"])}
    damage = {
        name: on_floor(shield.profile, each, 0.2, 1000, args.seed)
        for name, each in barriers.items()
    }
    return {"stops": result["stops"], **damage}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["audit", "record", "slippery"])
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--seed", type=int, default=21)
    args = parser.parse_args()
    for part in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            measure = {"audit": audit, "record": record, "slippery": slippery}[part]
            print(json.dumps({part: measure(Path(folder), args)}), flush=True)


if __name__ == "__main__":
    main()
