"""Faults injected into a running shield_node, and kills while it saves."""

import argparse
import itertools
import json
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from pathlib import Path

import numpy as np
from remote import RemoteShield

from crl_shield import Reason, Shield
from crl_shield.calibration.store import Store
from crl_shield.messages import Odometry, Scan
from crl_shield.sensing.stream import LONGEST_WAIT
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls
from crl_shield.support.processes import die_with_parent

KINDS = [
    *(
        f"{fault} {stream}"
        for fault in ("dropped", "late", "repeated", "nan")
        for stream in ("scan", "odom")
    ),
    "nan command",
    "killed controller",
    "clock back",
    "clock forward",
]
COMMAND = (0.5, 0.5)
RECOVERY = 1.0
"""Seconds of good data after which commands must pass again."""


class Bench:
    """A simulated robot that circles in a hall, with a tap on everything that the shield hears."""

    def __init__(self, shield: RemoteShield, sim: Simulator, rng: np.random.Generator) -> None:
        self._shield, self._sim, self._rng = shield, sim, rng
        self._offset = 1e5
        self._recent = {"odom": deque(maxlen=70), "scan": deque(maxlen=21)}  # 1.4 s
        self._last = {}
        self.reset()

    def reset(self) -> None:
        self._sim.reset(World(np.array(walls(16, 16))), self._rng, time=self._sim.time)

    def step(self, kind: str = "") -> Reason | None:
        """One period under a fault. Returns the reason for what the base is now following."""
        shield, sim = self._shield, self._sim
        for message in sim.run(sim.profile.shield.period):
            stream = "odom" if isinstance(message, Odometry) else "scan"
            message = message._replace(stamp=message.stamp + self._offset)
            self._recent[stream].append(message)
            message = self._spoil(kind.removesuffix(f" {stream}"), stream, message)
            if message:
                self._last[stream] = message
                getattr(shield, "odometry" if stream == "odom" else "scan")(message.stamp, message)
        now = sim.time + self._offset
        if kind == "killed controller":
            decision = shield.tick(now + 1e-4)
        else:
            decision = shield.filter(
                now, math.nan if kind == "nan command" else COMMAND[0], COMMAND[1]
            )
        if decision:
            sim.command(decision.linear, decision.angular)
            self._reason = decision.reason
            self.stopped = decision[:2] == (0, 0)
        return self._reason

    def _spoil(self, fault: str, stream: str, message: Odometry | Scan) -> Odometry | Scan | None:
        if fault == "nan":
            if stream == "scan":
                return message._replace(ranges=message.ranges * np.nan)
            return message._replace(**{self._rng.choice(Odometry._fields[:6]): math.nan})
        spoiled = {
            "dropped": None,
            "late": self._recent[stream][0],
            "repeated": self._last.get(stream),
        }
        return spoiled.get(fault, message)

    def inject(self, kind: str) -> tuple[bool, bool]:
        """Whether the robot was stopped in time and stayed so, and whether it then recovered."""
        profile = self._sim.profile
        period = profile.shield.period
        timeout = {
            "scan": profile.lidar[0].timeout,
            "odom": profile.odometry.timeout,
            "controller": profile.shield.command_timeout,
        }.get(kind.split()[1], 0)
        allowed = math.floor(timeout / period + 1e-6) + 1
        # A shorter silence would count as the sensor's usual gap, and lengthen its timeout.
        least = math.ceil(LONGEST_WAIT / period) + 1 if kind.endswith(("scan", "odom")) else 0
        steps = max(allowed, least) + int(self._rng.integers(0, 8))
        if kind.startswith("clock"):
            self._offset += self._rng.uniform(1, 100) * (1 if kind == "clock forward" else -1)
            steps = 1
        stopped = []
        for _ in range(steps):
            self.step(kind)
            stopped.append(self.stopped)
        for _ in range(5):  # on a busy machine this process, and so its clock, may stall
            reasons = [self.step() for _ in range(round(RECOVERY / period))]
            if Reason.CLOCK_PAUSED not in reasons:
                break
        return all(stopped[allowed - 1 :]), reasons[-1] is Reason.SAFE and not self.stopped


def inject_faults(count: int, seed: int) -> dict[str, object]:
    rng, late, stuck = np.random.default_rng(seed), Counter(), Counter()
    with RemoteShield() as shield, Simulator(shield.profile) as sim:
        bench, distance = Bench(shield, sim, rng), 0.0
        for number in range(count):
            if number % 50 == 0:
                distance += sim.distance
                bench.reset()
                for _ in range(30):
                    bench.step()
            kind = KINDS[number % len(KINDS)]
            in_time, recovered = bench.inject(kind)
            late[kind], stuck[kind] = late[kind] + (not in_time), stuck[kind] + (not recovered)
        return {
            "faults": count,
            "stopped_late": dict(+late),
            "did_not_recover": dict(+stuck),
            "distance_m": round(distance + sim.distance),
        }


def save_for_ever(folder: Path) -> None:
    shield = Shield("jackal")
    store = Store(shield, folder)
    for saves in itertools.count():
        if saves == 1:
            print(flush=True)
        barrier = shield.barrier.copy()
        barrier.lag += 1e-6
        shield.use(barrier)
        shield.latch(shield.latches._replace(damage=shield.latches.damage + 1))
        store.sync()


def kill_while_saving(count: int, seed: int) -> dict[str, object]:
    """After each kill every file must open, and nothing that was saved before may be missing."""
    rng, shield, lag, mid_write, corrupt = np.random.default_rng(seed), Shield("jackal"), 0.0, 0, 0
    shipped = shield.barrier
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for _ in range(count):
            command = [sys.executable, __file__, "save", "--folder", name]
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, preexec_fn=die_with_parent
            ) as saver:
                saver.stdout.readline()
                time.sleep(rng.uniform(0.01, 0.1))
                saver.kill()
            mid_write += any(folder.glob(".*"))
            shield.use(shipped)
            Store(shield, folder)
            corrupt, lag = corrupt + (shield.barrier.lag[0] < lag), shield.barrier.lag[0]
    return {
        "kills": count,
        "in_the_middle_of_a_file": mid_write,
        "corrupt_or_lost": int(corrupt),
        "saved": round(lag * 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=("inject", "kill", "save"))
    parser.add_argument("--count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="for `save`, the process that gets killed")
    args = parser.parse_args()
    if args.scenario == "save":
        save_for_ever(args.folder)
    elif args.scenario == "kill":
        print(json.dumps(kill_while_saving(args.count or 200, args.seed), indent=2))
    else:
        print(json.dumps(inject_faults(args.count or 1000, args.seed), indent=2))


if __name__ == "__main__":
    main()
