"""`certify` on one core, on two, and on a two-node Ray cluster whose worker is killed midway.

Ray probes the network, so run this where there is only loopback, as `.ci/run` does. The tests use
the cluster too.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from page import table

from crl_shield.evidence.certify import certify
from crl_shield.evidence.workers import RunOptions
from crl_shield.robot.profile import load_profile
from crl_shield.shield.tables import load_barrier

EPISODES, SEED = 300, 5
CLUSTER = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster()
for _ in range(2):
    cluster.add_node(
        num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False, object_store_memory=10**8
    )
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


def descendants(pid: int, named: bytes) -> list[int]:
    """Those of a process's descendants whose command line has `named` in it."""
    found, parents = [], [pid]
    for parent in parents:
        try:
            tasks = Path(f"/proc/{parent}/task").glob("*/children")
            parents += [int(child) for task in tasks for child in task.read_text().split()]
            found += [parent] * (named in Path(f"/proc/{parent}/cmdline").read_bytes())
        except OSError:
            continue
    return found


@contextmanager
def two_nodes() -> Iterator[tuple[str, int]]:
    """A cluster's address, and the process that started it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    quiet = {**os.environ, "RAY_USAGE_STATS_ENABLED": "0"}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], env=quiet, **pipes) as starter:
        yield starter.stdout.readline().strip(), starter.pid


@contextmanager
def killing(pid: int, named: bytes, after: float) -> Iterator[list[int]]:
    """Kills one such descendant, `after` seconds after the first has appeared."""
    killed, ended = [], []

    def kill() -> None:
        for pause in after, 0:
            while not (ended or (workers := descendants(pid, named))):
                time.sleep(0.02)
            time.sleep(pause)
        if not ended:
            os.kill(workers[0], signal.SIGKILL)
            killed.append(workers[0])

    (thread := Thread(target=kill)).start()
    try:
        yield killed
    finally:
        ended.append(True)
        thread.join()


def main() -> None:
    def run(robot: str, episodes: int, where: RunOptions) -> tuple[object, float]:
        profile, start = load_profile(robot), time.perf_counter()
        result = certify(profile, load_barrier(profile, None), episodes, SEED, where=where)
        return result, 10 * episodes / (time.perf_counter() - start)

    run("jackal", 1, RunOptions(1))  # compiles
    (alone, one), (both, two) = (
        run("jackal", EPISODES, RunOptions(1)),
        run("jackal", EPISODES, RunOptions(2)),
    )
    with two_nodes() as (address, pid), killing(pid, b"ray::_work", 3) as killed:
        on_ray, rate = run("jackal", EPISODES, RunOptions(ray=address))
    same = ["differs", "the same"]
    rows = [
        ["one worker", f"{one:.0f}×", ""],
        ["two workers", f"{two:.0f}× ({two / one:.2f} times one)", same[both == alone]],
        [f"two Ray nodes; workers killed: {len(killed)}", f"{rate:.0f}×", same[on_ray == alone]],
        [
            "one worker, `jackal_front_lidar`",
            f"{run('jackal_front_lidar', 60, RunOptions(1))[1]:.0f}×",
            "",
        ],
    ]
    table(["Where", "Real time", "Result"], rows)


if __name__ == "__main__":
    main()
