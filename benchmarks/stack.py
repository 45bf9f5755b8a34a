"""The trips of trips.py over ROS: dsgda_node, pdqn_node, shield_node and sim_node.

python benchmarks/stack.py MAP.yaml [--trips 100] [--speed 6]
"""

import argparse
import itertools
import json
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import yaml
from geometry_msgs.msg import PoseStamped, TwistStamped
from remote import Peer
from std_msgs.msg import Bool, String
from trips import ENDS, WALKWAY, in_walkway

from crl_shield.navigation import task
from crl_shield.nodes import common
from crl_shield.robot import readers
from crl_shield.robot.profile import load_profile


class Stack(Peer):
    """The nodes, and what the simulator says has really happened. The tests use this too."""

    def __init__(self, sim: dict, planner: dict, controller: str = "pdqn", **values) -> None:
        super().__init__()
        self.seconds = self.distance = self.walkway = self.damage = 0
        self.position, self._stamp = None, 0.0
        self.status = self.collect(
            String, "dsgda_node/status", common.LATCHED, lambda m: json.loads(m.data)
        )
        self.collect(PoseStamped, "ground_truth", read=self._on_truth)
        self.collect(Bool, "damage", read=self._on_damage)
        self._goals = self.node.create_publisher(PoseStamped, "goal_pose", 1)
        self.start("sim", **sim)
        self.start("shield", use_sim_time=True, persist=False)
        self.planner = self.start("dsgda", use_sim_time=True, **planner)
        self.controller = self.start(controller, use_sim_time=True, **values)
        self.wait(lambda: self.status and self.position and self._goals.get_subscription_count())
        self.wait(lambda: self.node.count_publishers(f"{self.namespace}/cmd_vel_in"))

    def _on_truth(self, message) -> None:
        position, stamp = common.read_point(message)[0], readers.seconds(message.header.stamp)
        if self.position is not None:
            self.seconds += stamp - self._stamp
            self.walkway += (stamp - self._stamp) * in_walkway(position.real, position.imag)
            self.distance += abs(position - self.position)
        self.position, self._stamp = position, stamp

    def _on_damage(self, message) -> None:
        self.damage += message.data

    def trip(self, goal: complex, frame: str = "map") -> dict:
        """The planner's status when it has ended."""
        number = self.status[-1]["goals"] + 1
        self._goals.publish(common.write_point(goal, frame, 0.0))
        self.wait(
            lambda: (
                self.status[-1]["goals"] == number
                and self.status[-1]["state"] not in ("planning", "driving")
            ),
            300,
        )
        return self.status[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("--trips", type=int, default=100)
    parser.add_argument("--speed", type=float, default=6)
    parser.add_argument("--online", action="store_true", help="pdqn_node trains as it drives")
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (budgets := Path(folder) / "budgets.yaml").write_text(
            yaml.safe_dump({"zones": asdict(WALKWAY)})
        )
        sim = {"world": str(args.map), "speed": args.speed, "seed": args.seed}
        sim["start"] = f"{ENDS[0].real}, {ENDS[0].imag}, 3.14"
        planner, online = {"budgets": str(budgets), "persist": False, "seed": args.seed}, {}
        if args.online:  # it updates from the first steps on, eight times as often as usual
            from crl_shield.navigation.online import FINE_TUNING, PDQN

            online = {"checkpoint": f"{folder}/online.npz"}
            settings = {**task.SETTINGS, **FINE_TUNING, "warm_up": 20, "updates_per_step": 4}
            PDQN.load(task.find_policy(load_profile("jackal")), **settings).save(
                online["checkpoint"]
            )
        with Stack(sim, planner, **online) as stack:
            arrived, failures, gaps = 0, [], []
            times = stack.collect(TwistStamped, "cmd_vel_in", read=lambda _: time.monotonic())
            for goal in itertools.islice(itertools.cycle(ENDS[::-1]), args.trips):
                status = stack.trip(goal)
                arrived += status["state"] == "arrived" and abs(stack.position - goal) < 0.6
                failures += [status["why"]] * bool(status["why"])
                gaps += np.diff(times)[3:].tolist()  # the first are the last trip's stop
                times.clear()
    result = {"trips": args.trips, "arrived": arrived, "failures": failures}
    result |= {"walkway_s": stack.walkway / args.trips, "budget_s": WALKWAY.time}
    result |= {"damage": stack.damage, "distance_m": stack.distance, "seconds": stack.seconds}
    print(json.dumps({**result, "commands": len(gaps), "longest_gap_s": max(gaps)}))


if __name__ == "__main__":
    main()
