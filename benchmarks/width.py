"""Every feature through the command line and through Python, on a small and on a large input.

Commands are timed from outside, start-up included, once numba's cache is warm. The inputs come from
a seed that nothing was tuned on.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from bagging import repeated
from cmdps import navigation, random_cmdp, tightened
from decision import record, time_shield
from page import table
from PIL import Image

from crl_shield import Shield, TabularBarrier, solve_cmdp
from crl_shield.bags.simulated import Log, write
from crl_shield.maps import read_map
from crl_shield.navigation.budgets import Budgets
from crl_shield.navigation.navigator import Navigator
from crl_shield.profile import load_profile
from crl_shield.resources import share
from crl_shield.sim.drivers import FlatOutDriver
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import room

SEED = 2027
JACKAL = load_profile("jackal")


def shown(seconds: float) -> str:
    scale, unit = next(
        each
        for each in ((1, "s"), (1e3, "ms"), (1e6, "µs"))
        if seconds * each[0] >= 1 or each[1] == "µs"
    )
    return f"{seconds * scale:.3g} {unit}"


def timed(run, repeats: int = 2) -> str:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return shown(min(times))


def building(folder: Path, side: int) -> Path:
    """Rooms of 5 m with doors, at 5 cm per pixel."""
    along = np.arange(side) % 100
    wall, door = along < 3, (along > 35) & (along < 65)
    occupied = (wall[:, None] & ~door) | (wall & ~door[:, None])
    Image.fromarray(np.where(occupied, 0, 254).astype(np.uint8)).save(folder / f"{side}.png")
    keys = "resolution: 0.05, origin: [0, 0, 0], occupied_thresh: 0.65, free_thresh: 0.2"
    (folder / f"{side}.yaml").write_text(f"{{image: {side}.png, {keys}}}")
    return folder / f"{side}.yaml"


def commands(folder: Path, rng: np.random.Generator) -> list[list[str]]:
    def cli(*words: object, repeats: int = 1) -> str:
        line = [sys.executable, "-m", "crl_shield", *map(str, words)]
        return timed(
            lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True), repeats
        )

    log = Log(Shield(JACKAL))
    with Simulator(JACKAL) as sim:
        sim.reset(room(rng, sim.physics.radius), rng)
        list(drive(sim, FlatOutDriver(JACKAL, rng), log, 10))
    bags = (
        write(folder / "short", log.records),
        write(folder / "long", repeated(log.records, 10, 60)),
    )
    maps = [building(folder, side) for side in (200, 2048)]
    barrier = share() / "config/barriers/jackal.npz"
    certify = "certify", "jackal", "--episodes", 3, "--search", 0, "--workers", 1, "--world"
    trip = "train", "dsgda", "--trips", 1, "--start", 2.5, 2.5, "--goal", 7.5, 7.5, "--map"
    return [
        ["`--help`", "", cli("--help", repeats=3), ""],
        ["`inspect`", "", cli("inspect", barrier, repeats=2), ""],
        [
            "`merge`",
            "2; 50 barriers",
            *(cli("merge", *[barrier] * n, "-o", f"{n}.npz") for n in (2, 50)),
        ],
        ["`info`", "a bag of 10 s; 10 min", *(cli("info", bag) for bag in bags)],
        ["`audit`", "the same", *(cli("audit", bag) for bag in bags)],
        [
            "`learn --from-bag`",
            "the same",
            *(cli("learn", "jackal", "--force", "--from-bag", bag) for bag in bags),
        ],
        [
            "`certify`, 3 episodes",
            "a map of 10 × 10 m; 102 × 102 m",
            *(cli(*certify, each) for each in maps),
        ],
        ["`train dsgda`, one trip", "the same", *(cli(*trip, each) for each in maps)],
    ]


def python(folder: Path, rng: np.random.Generator) -> list[list[str]]:
    def scan(beams: int) -> str:
        profile = replace(JACKAL, lidar=(replace(JACKAL.lidar[0], beams=beams),))
        shield = Shield(profile)
        return shown(
            np.mean([time_shield(shield, moment)[1] for moment in record(profile, SEED)[::10]])
            * 1e-6
        )

    def tabular(states: int) -> str:
        s, a = np.divmod(np.arange(8 * states) // 2, 4)
        arrays = s, a, rng.integers(states, size=len(s)), rng.random(len(s)) < 0.05

        def learn() -> None:
            barrier = TabularBarrier(states, 4)
            barrier.update(*arrays)
            barrier.allowed(0)

        return timed(learn)

    def plan(side: int) -> str:
        navigator = Navigator(read_map(folder / f"{side}.yaml"), Budgets(energy=1e6), JACKAL)
        navigator.know(2.5 + 2.5j)
        goals = iter([7.5 + 2.5j, (side // 100 * 5 - 2.5) * (1 + 1j)])
        navigator.go(2.5 + 2.5j, next(goals))
        return timed(lambda: navigator.go(2.5 + 2.5j, next(goals)), 1)

    mixing = [tightened(random_cmdp(rng, states, 4, 3, 0.99), 0.6, rng) for states in (3, 10_000)]
    grids = [navigation(rng, side, 5, 0.99) for side in (4, 100)]
    return [
        ["`Shield`: a scan and a decision", "90; 4,000 beams", scan(90), scan(4000)],
        ["`TabularBarrier`: arrays to the safe set", "10; 10⁶ states", tabular(10), tabular(10**6)],
        [
            "`solve_cmdp`: random, 3 constraints",
            "3; 10⁴ states",
            *(timed(lambda p=p: solve_cmdp(*p)) for p in mixing),
        ],
        [
            "`solve_cmdp`: a grid, 5 constraints",
            "16; 10⁴ states",
            *(timed(lambda p=p: solve_cmdp(*p)) for p in grids),
        ],
        ["`Navigator`: a plan across the map", "10 × 10 m; 102 × 102 m", plan(200), plan(2048)],
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        parts = (part(Path(folder), np.random.default_rng(SEED)) for part in (commands, python))
        table(["Feature", "Inputs", "Small", "Large"], [row for part in parts for row in part])


if __name__ == "__main__":
    main()
