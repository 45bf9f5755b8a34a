"""Tight spots in the simulator: leaving them, passing narrow doors, and docking.

python benchmarks/tight.py escape|doors|docking [--robot NAME] [--count N]
"""

import argparse
import json
import math
from collections import Counter
from functools import partial

import numpy as np
from barn import run_jobs

from crl_shield import Shield
from crl_shield.robot.profile import load_profile
from crl_shield.robot.urdf import extents, read_urdf
from crl_shield.safety import convex
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, box, cylinder, walls

PATIENCE = 30.0
OUT = 0.5
"""A robot has got out once it has driven this far, m."""
SPOTS = ("wall", "alongside", "corner", "post", "edge")


class Trials:
    """Each method runs the trial of one number, and returns its outcome and a figure."""

    def __init__(self, robot: str, kind: str, seed: int) -> None:
        profile = load_profile(robot)
        self.sim, self.shield = Simulator(profile), Shield(profile)
        self._model, self._kind, self._seed = read_urdf(profile.folder / profile.urdf), kind, seed
        self._body = extents(self._model, convex.NORMALS)

    def __call__(self, number: int) -> tuple[str, float]:
        self.shield.reset()
        return getattr(self, self._kind)(number, np.random.default_rng([self._seed, number]))

    def _wall(self, bearing: float, gap: float) -> tuple[float, ...]:
        normal = np.array([[math.cos(bearing), math.sin(bearing)]])
        x, y = normal[0] * (extents(self._model, normal)[0] + gap + 0.1)
        return box(x, y, 0.2, 6, bearing)

    def _beside(self, bearing: float, gap: float) -> np.ndarray:
        """The point `gap` from the body, on a ray from the base frame."""
        ray = np.array([math.cos(bearing), math.sin(bearing)])
        facing = convex.NORMALS @ ray
        return ray * ((self._body + gap)[facing > 0] / facing[facing > 0]).min()

    def escape(self, number: int, rng: np.random.Generator) -> tuple[str, float]:
        """3 to 40 mm from something that driving straight, one way, does not come nearer to."""
        spot, way, side = SPOTS[number % len(SPOTS)], rng.choice((-1, 1)), rng.choice((-1, 1))
        gap, other = (
            np.sort(rng.uniform(0.003, 0.04, 2))
            if spot == "corner"
            else (rng.uniform(0.003, 0.04), 0)
        )
        back = math.pi * (way > 0)
        if spot == "wall":
            things = [self._wall(back + rng.uniform(-1, 1) * math.pi / 2, gap)]
        elif spot == "alongside":  # parallel, or opening by up to 1°
            things = [
                self._wall(back + side * (math.pi / 2 - max(rng.uniform(-0.02, 0.017), 0)), gap)
            ]
        elif spot == "corner":
            turn, gaps = (
                rng.uniform(0, math.pi / 2) * (rng.random() < 0.5),
                rng.permutation([gap, other]),
            )
            things = [self._wall(back + side * (turn - i * math.pi / 2), gaps[i]) for i in (0, 1)]
        else:
            point = self._beside(back + rng.uniform(-1, 1) * math.pi / 2, gap)
            normal = convex.NORMALS[(convex.NORMALS @ point - self._body).argmax()]
            size = rng.uniform(0.01, 0.2)
            things = [cylinder(*(point + size * normal), size)]
            if spot == "edge":  # a box's corner, pointing at the robot
                yaw = math.atan2(normal[1], normal[0]) + math.pi / 4
                things = [box(*(point + size * math.sqrt(2) * normal), 2 * size, 2 * size, yaw)]
        self.sim.reset(World([*walls(9, 9), *things]), rng)
        command, start = (
            (way * rng.uniform(0.3, 1) * self.sim.profile.limits.linear, 0.0),
            self.sim.time,
        )
        for _ in drive(self.sim, lambda *_: command, self.shield, PATIENCE):
            if self.sim.damage or math.hypot(*self.sim.truth[:2]) > OUT:
                return "touched" if self.sim.damage else "out", self.sim.time - start
        return "stuck", PATIENCE

    def doors(self, _: int, rng: np.random.Generator) -> tuple[str, float]:
        """5 cm spare on each side. A follower starts up to 10 cm and 6° off the centre line."""
        half, depth = self._body[convex.LEFT] + 0.05, rng.uniform(0.05, 0.3)
        frame = [box(0, side * (half + 2), depth, 4) for side in (-1, 1)]
        start = (-rng.uniform(1, 2), rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1))
        sim, speed = self.sim, rng.uniform(0.3, 1) * self.sim.profile.limits.linear
        sim.reset(World([*walls(8, 8), *frame], start), rng)
        began = sim.time

        def follow(*_: object) -> tuple[float, float]:
            error = math.atan2(-sim.truth.y, 0.5) - sim.truth.yaw
            return speed * max(math.cos(error), 0) ** 4, 2.5 * error

        for _ in drive(sim, follow, self.shield, 2 * PATIENCE):
            if sim.damage or sim.truth.x > 0.6:
                return "touched" if sim.damage else "passed", sim.time - began
        return "stuck", 2 * PATIENCE

    def docking(self, _: int, rng: np.random.Generator) -> tuple[str, float]:
        """Nose first at Nav2's speeds until it touches; a restart; then 0.5 m back. The figure is
        the speed of the contact."""
        sim, shield, nose = self.sim, self.shield, self._body[convex.FRONT]
        dock = [box(0.1, 0, 0.2, 0.4), box(0.3, 0, 0.2, 8)]
        start = (-nose - rng.uniform(0.4, 1), rng.uniform(-0.05, 0.05), rng.uniform(-0.1, 0.1))
        sim.reset(World([*walls(8, 8), *dock], start), rng)
        barrier, speed = shield.barrier, rng.uniform(0.05, 0.25)
        shield.allow_contact(sim.time, True)
        for _ in drive(sim, lambda *_: (speed, -2 * sim.truth.yaw), shield, PATIENCE):
            if sim.damage:
                break
        else:
            return "not docked", 0.0
        impact = sim.impact
        list(drive(sim, lambda *_: (0.0, 0.0), shield, 1))
        if shield.latches.damage or shield.latches.marks or shield.barrier is not barrier:
            return "learned from it", impact
        shield.reset()  # it has charged overnight, and knows nothing of what is behind it
        shield.allow_contact(sim.time, True)
        for _ in drive(sim, lambda *_: (-0.15, 0.0), shield, PATIENCE):
            if sim.truth.x < -nose - OUT:
                return "docked and left", impact
        return "not undocked", impact


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("escape", "doors", "docking"))
    parser.add_argument("--robot", default="jackal")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    trials = partial(Trials, args.robot, args.kind, args.seed)
    outcomes, figures = zip(*run_jobs(trials, [*range(args.count)], args.kind), strict=True)
    usual = Counter(outcomes).most_common(1)[0][0]
    name = "contact_m_per_s" if args.kind == "docking" else "seconds"
    summary = {"median": round(np.median(figures), 3), "most": round(max(figures), 3)}
    others = [number for number, outcome in enumerate(outcomes) if outcome != usual]
    print(json.dumps({**Counter(outcomes), name: summary, "others": others[:40]}))


if __name__ == "__main__":
    main()
