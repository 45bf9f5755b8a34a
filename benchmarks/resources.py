"""Start-up time, CPU and memory of shield_node, at the usual rates or a multiple of them."""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np
from remote import Peer, RemoteShield
from std_msgs.msg import Int32

from crl_shield.evidence.drivers import DRIVERS
from crl_shield.nodes.common import LATCHED
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import world_maker


def usage(pid: int) -> tuple[float, float]:
    """CPU seconds so far, and resident megabytes."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def ready_after(robot: str) -> float:
    """From starting the process until another node hears from the active shield."""
    with Peer() as peer:
        heard, start = peer.collect(Int32, "shield_node/damage_budget", LATCHED), time.monotonic()
        peer.start("shield", robot=robot, persist=False)
        peer.wait(lambda: heard)
        return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default="jackal")
    parser.add_argument("--minutes", type=float, default=1, help="on the wall clock")
    parser.add_argument("--speed", type=float, default=1, help="multiple of the usual rates")
    args = parser.parse_args()

    rng, memory, simulated, damage = np.random.default_rng(0), [], 0.0, 0
    with RemoteShield(args.robot) as shield, Simulator(shield.profile) as sim:
        pid, period = shield.process.pid, shield.profile.shield.period
        start, (cpu_before, _) = time.monotonic(), usage(pid)
        while time.monotonic() - start < 60 * args.minutes:
            sim.reset(world_maker("mixed")(rng, sim.physics.radius), rng, time=sim.time + 0.5)
            driver = [*DRIVERS.values()][len(memory) % len(DRIVERS)](shield.profile, rng)
            for _ in drive(sim, driver, shield, 20):
                simulated += period
                time.sleep(max(start + simulated / args.speed - time.monotonic(), 0))
            memory.append(usage(pid)[1])
            damage += sim.damage
        wall, cpu = time.monotonic() - start, usage(pid)[0] - cpu_before
        status = {pair.key: pair.value for pair in shield.diagnostics[-1].values}
        libraries = Path(f"/proc/{pid}/maps").read_text()
    result = {
        "rate_multiple": round(simulated / wall, 1),
        "damage": damage,
        "learning_steps": int(status["learning_steps"]),
        "cpu_percent": round(100 * cpu / wall, 1),
        "memory_mb_by_sixth": [
            round(max(part), 1) for part in np.array_split(memory, 6) if len(part)
        ],
        "torch_or_pybullet_loaded": "torch" in libraries or "pybullet" in libraries,
        "ready_s": round(ready_after(args.robot), 2),
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
