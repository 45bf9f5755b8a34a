"""A ROSbot XL along BARN's paths behind the shield: strafing with its heading fixed, and as a
differential base, which is the same robot with `limits.lateral: 0` and a barrier of its own."""

import argparse
import cmath
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from barn import Course, Runner, aim_at, load_courses, run_jobs, summary

from crl_shield import Shield
from crl_shield.evidence.learn import learn
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.sim.simulator import Simulator

STALLED = 15.0
"""A run times out after this many seconds without headway."""


class Strafer(Runner):
    def __init__(
        self, profile: Profile, barrier: TubeBarrier | None, courses: list[Course], seed: int
    ) -> None:
        self._sim, self._shields = Simulator(profile), {"shield": Shield(profile, barrier)}
        self._courses, self._seed = courses, seed

    def __call__(self, index: int):
        return self.run("shield", index, STALLED)

    def _follow(self, path: np.ndarray, *_):
        sim = self._sim
        place = complex(*sim.truth[:2])
        aim = path[min(np.abs(path - place).argmin() + 50, len(path) - 1)]
        if not sim.profile.limits.lateral:
            return aim_at(sim, aim)
        way = cmath.rect(sim.profile.limits.linear, cmath.phase(aim - place) - sim.truth.yaw)
        return (way.real, way.imag), 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds BARN's worlds and paths")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1, help="take only every so many worlds")
    parser.add_argument("--only", choices=("strafing", "differential"))
    args = parser.parse_args()

    courses, profile = load_courses(args.folder)[:: args.every], load_profile("rosbot_xl")
    for name in [args.only] if args.only else ("strafing", "differential"):
        barrier = None
        if name == "differential":
            profile = replace(profile, limits=replace(profile.limits, lateral=0.0))
            barrier = learn(profile, rounds=8, manoeuvres=2000)
        make = partial(Strafer, profile, barrier, courses, args.seed)
        runs = run_jobs(make, [*range(len(courses))], name)
        seconds = round(np.mean([run.seconds for run in runs if run.outcome == "goal"]), 2)
        print(json.dumps({"as": name, **summary(runs), "mean_seconds": seconds}))


if __name__ == "__main__":
    main()
