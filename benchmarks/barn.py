"""A blind path follower in the BARN worlds: unfiltered, behind the shield with and without
`people`, and behind a reimplementation of Nav2's approach rule at its defaults and at its best
zero-crash tuning."""

import argparse
import io
import itertools
import json
import math
import re
import sys
import tarfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from approach import Approach, Tuning

from crl_shield.evidence.workers import MakeWorker, RunOptions, WorkerPool
from crl_shield.messages import Odometry, Scan
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.shield.core import Shield
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, cylinder

START, GOAL, TIME_LIMIT = (-2.25, 3.0, math.pi / 2), (-2.25, 13.0), 100.0
HORIZONS = (0.4, 0.6, 0.8, 1.0, 1.2, 1.6, 2.0, 2.5, 3.0, 4.0)
PADDINGS = (0.0, 0.01, 0.02, 0.03, 0.05, 0.08)
MIN_POINTS = (1, 3, 6)
BEST_KNOWN = Tuning(4.0, 0.02, 3)
"""The sweep's winner on the worlds in docs/performance.md. If it crashes, the sweep runs again."""
STALLED = 3.0
"""To shortlist tunings, a run ends after this many seconds without headway. Results never do."""


class Course(NamedTuple):
    number: int
    world: World
    path: np.ndarray
    """The reference path from start to goal, as complex points 1 cm apart."""


class Run(NamedTuple):
    outcome: str
    seconds: float


def load_courses(folder: Path) -> list[Course]:
    """From BARN's files below `folder`, unpacked or in a `.tar.xz`."""
    wanted = re.compile(r"world_\d+\.world|path_\d+\.npy")
    files = {f.name: f.read_bytes() for f in folder.rglob("*") if wanted.fullmatch(f.name)}
    for packed in [folder] if folder.is_file() else folder.rglob("*.tar.xz"):
        with tarfile.open(packed) as archive:
            for member in archive:
                if wanted.fullmatch(name := Path(member.name).name):
                    files[name] = archive.extractfile(member).read()
    numbers = sorted(int(name[6:-6]) for name in files if name.startswith("world_"))
    if not numbers or any(f"path_{n}.npy" not in files for n in numbers):
        sys.exit(f"{folder}: expected BARN's world_N.world files, each with its path_N.npy")
    return [_course(n, files[f"world_{n}.world"], files[f"path_{n}.npy"]) for n in numbers]


def _course(number: int, sdf: bytes, cells: bytes) -> Course:
    models = ElementTree.fromstring(sdf).findall("world/model")
    poses = [m.findtext("pose").split() for m in models if "cylinder" in m.get("name")]
    world = World(np.array([cylinder(float(x), float(y), 0.075) for x, y, *_ in poses]), START)
    corners = np.vstack([START[:2], 0.15 * np.load(io.BytesIO(cells)) + (-4.575, 5.075), GOAL])
    corners = corners @ (1, 1j)
    along = np.append(0, np.cumsum(np.abs(np.diff(corners))))
    return Course(number, world, np.interp(np.arange(0, along[-1], 0.01), along, corners))


def without_people(profile: Profile) -> Profile:
    return replace(profile, shield=replace(profile.shield, people=False))


def aim_at(sim: Simulator, point: complex) -> tuple[float, float]:
    """The command of a follower that knows where it is, and never looks at the lidar."""
    (x, y, yaw), limits = sim.truth[:3], sim.profile.limits
    error = math.remainder(math.atan2(point.imag - y, point.real - x) - yaw, math.tau)
    turn = min(max(2.5 * error, -limits.angular), limits.angular)
    return limits.linear * max(math.cos(error), 0) ** 4, turn


class Runner:
    def __init__(self, courses: list[Course], seed: int) -> None:
        profile = load_profile("jackal")
        slowing = replace(profile, shield=replace(profile.shield, steer=False))
        self._sim = Simulator(profile)
        self._shields = {
            "shield": Shield(profile, learning=False),
            "shield_no_people": Shield(without_people(profile), learning=False),
            "shield_no_steer": Shield(slowing, learning=False),
        }
        self._courses, self._seed = courses, seed

    def __call__(self, job: tuple[str | Tuning, int]) -> Run:
        return self.run(*job, TIME_LIMIT)

    def run(self, kind: str | Tuning, index: int, patience: float) -> Run:
        sim, course = self._sim, self._courses[index]
        # Every filter meets the same friction, payload and latency in a given world.
        sim.reset(course.world, np.random.default_rng([self._seed, course.number]))
        shield = Approach(kind) if isinstance(kind, Tuning) else self._shields.get(kind)
        if isinstance(shield, Shield):
            shield.reset()
        start = advanced = sim.time
        anchor = START[:2]
        for _ in drive(sim, partial(self._follow, course.path), shield, TIME_LIMIT):
            if sim.damage:
                return Run("crash", sim.time - start)
            if math.dist(sim.truth[:2], GOAL) <= 1:
                return Run("goal", sim.time - start)
            if math.dist(sim.truth[:2], anchor) > 0.02:
                anchor, advanced = sim.truth[:2], sim.time
            if sim.time - advanced > patience:
                break
        return Run("timeout", TIME_LIMIT)

    def _follow(
        self, path: np.ndarray, now: float, odometry: Odometry, scan: Scan
    ) -> tuple[float, float]:
        """Aim 0.5 m ahead on the path."""
        nearest = np.abs(path - complex(*self._sim.truth[:2])).argmin()
        return aim_at(self._sim, path[min(nearest + 50, len(path) - 1)])


class Screener(Runner):
    """Counts a tuning's timeouts, and gives up at its first crash."""

    def __init__(self, courses: list[Course], seed: int) -> None:
        super().__init__(courses, seed)
        self._order = list(reversed(range(len(courses))))  # BARN's hardest come last

    def __call__(self, tuning: Tuning) -> tuple[float, float]:
        timeouts = seconds = 0.0
        for index in list(self._order):
            run = self.run(tuning, index, STALLED)
            timeouts, seconds = timeouts + (run.outcome == "timeout"), seconds + run.seconds
            if run.outcome == "crash":  # this world is likely to catch the next tuning too
                self._order.insert(0, self._order.pop(self._order.index(index)))
                return math.inf, math.inf
        return timeouts, seconds


def run_jobs(make_worker: MakeWorker, jobs: list, label: str) -> list:
    with WorkerPool(make_worker, RunOptions(progress=True), len(jobs)) as pool:
        return list(pool.run(dict(enumerate(jobs)), label))


def run_all(courses: list[Course], seed: int, kind: str | Tuning) -> list[Run]:
    jobs = [(kind, index) for index in range(len(courses))]
    return run_jobs(partial(Runner, courses, seed), jobs, str(kind))


def tune(courses: list[Course], seed: int) -> tuple[Tuning, list[Run]]:
    """The tuning with no crash and the fewest timeouts on these very worlds; then the fastest."""
    tunings = [Tuning(*values) for values in itertools.product(HORIZONS, PADDINGS, MIN_POINTS)]
    scores = run_jobs(partial(Screener, courses, seed), tunings, "sweep")
    for score, tuning in sorted(zip(scores, tunings, strict=True)):
        if math.isfinite(score[0]):
            runs = run_all(courses, seed, tuning)
            if all(run.outcome != "crash" for run in runs):
                return tuning, runs
    sys.exit("every tuning of the approach rule crashes in these worlds")


def summary(runs: list[Run]) -> dict[str, float]:
    return {kind: sum(run.outcome == kind for run in runs) for kind in ("goal", "crash", "timeout")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds BARN's worlds and paths")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sweep", action="store_true", help="tune the rule afresh: 10 minutes")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    courses = load_courses(args.folder)
    kinds = {name: name for name in ("shield", "shield_no_people", "shield_no_steer", "none")}
    kinds["approach_default"] = Tuning()
    runs = {name: run_all(courses, args.seed, kind) for name, kind in kinds.items()}
    tuning, runs["approach_tuned"] = BEST_KNOWN, run_all(courses, args.seed, BEST_KNOWN)
    if args.sweep or summary(runs["approach_tuned"])["crash"]:
        tuning, runs["approach_tuned"] = tune(courses, args.seed)

    results = {name: summary(each) for name, each in runs.items()}
    pairs = zip(runs["shield"], runs["approach_tuned"], strict=True)
    both = np.array([(a.seconds, b.seconds) for a, b in pairs if a.outcome == b.outcome == "goal"])
    for name, seconds in zip(("shield", "approach_tuned"), both.T, strict=False):
        results[name]["mean_seconds_where_both_finish"] = round(seconds.mean(), 2)
    for name, each in runs.items():
        seconds = [run.seconds for run in each if run.outcome == "goal"]
        results[name]["mean_seconds"] = round(np.mean(seconds), 2) if seconds else None
    results["approach_tuned"].update(tuning._asdict())
    if args.json:
        print(json.dumps(results))
    else:
        for name, result in results.items():
            print(f"{name:17}", "  ".join(f"{key} {value}" for key, value in result.items()))


if __name__ == "__main__":
    main()
