"""The trips of trips.py over ROS: dsgda_node, pdqn_node, shield_node and sim_node.

python benchmarks/stack.py MAP.yaml [--trips 100] [--speed 5]
"""

import argparse
import itertools
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import yaml
from geometry_msgs.msg import PoseStamped
from remote import Peer
from std_msgs.msg import Bool, String
from trips import ENDS, WALKWAY, in_walkway

from crl_shield import readers
from crl_shield.nodes import common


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
    parser.add_argument("--speed", type=float, default=5)
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()
    with tempfile.NamedTemporaryFile("w") as budgets:
        yaml.safe_dump({"zones": asdict(WALKWAY)}, budgets)
        start = f"{ENDS[0].real}, {ENDS[0].imag}, 3.14"
        sim = {"world": str(args.map), "speed": args.speed, "seed": args.seed, "start": start}
        with Stack(sim, {"budgets": budgets.name, "persist": False, "seed": args.seed}) as stack:
            arrived, failures = 0, []
            for goal in itertools.islice(itertools.cycle(ENDS[::-1]), args.trips):
                status = stack.trip(goal)
                arrived += status["state"] == "arrived" and abs(stack.position - goal) < 0.6
                failures += [status["why"]] * bool(status["why"])
    measured = {"walkway_s": stack.walkway / args.trips, "budget_s": WALKWAY.time}
    totals = {"damage": stack.damage, "distance_m": stack.distance, "seconds": stack.seconds}
    print(
        json.dumps(
            {"trips": args.trips, "arrived": arrived, **measured, **totals, "failures": failures}
        )
    )


if __name__ == "__main__":
    main()
