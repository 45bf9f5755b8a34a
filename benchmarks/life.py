"""Ordinary life: a localised robot with wheel encoders does its rounds of two rooms.

Every six minutes something happens to it, and after every hour it docks for the night. A shield
that learns nothing leads the same life, for comparison.

python benchmarks/life.py [--robot NAME] [--hours 10] [--baseline-hours 2] [--seed N]
"""

import argparse
import itertools
import json
import math
import sys
from collections import Counter

import numpy as np

from crl_shield import Reason, Shield
from crl_shield.messages import ORIGIN, compose, relative
from crl_shield.robot.profile import load_profile
from crl_shield.safety.convex import FRONT, LEFT
from crl_shield.sim.faults import Fault
from crl_shield.sim.loop import drive
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, box, cylinder, walls

EVERY, DAY, NIGHT = 360.0, 3600.0, 23 * 3600.0
STUCK = 180.0
"""A leg of the round that takes this much longer than at a third of top speed has failed, s."""
EVENTS = (
    "foot",
    "push",
    "chair",
    "ramp",
    "chatter",
    "foot_by_wall",
    "push",
    "chair",
    "ramp",
    "held",
)
RARE, RARELY = ("shoe", "rattle"), 25
"""Every so many events leave a mark in the robot's way, with nothing in sight to explain it."""
DOCK = (-3.0, -2.85)
FLAT = [
    *walls(12, 6),
    *(box(0, side * 1.75, 0.15, 2.5) for side in (-1, 1)),  # a door of 1 m
    box(*DOCK, 0.4, 0.3, glass=True),
]
WALLS = [((-4.5, 0.5), (-4.5, 3)), ((4.5, -0.5), (4.5, -3)), ((4, 1.5), (6, 1.5))]
"""Where a visit to a wall begins, and the point of the wall that it heads for."""
LOCALISER = 0.03
"""σ of its error, m."""


class Life:
    def __init__(self, sim: Simulator, shield: Shield, seed: int) -> None:
        self.sim, self.shield, self.rng = sim, shield, np.random.default_rng(seed)
        self.limits, self.nose = sim.profile.limits, float(shield.tables.solid[0, FRONT])
        self.floor = Dynamics.draw(sim.profile.conditions, self.rng)
        self.counts, self.reasons = Counter(), Counter()
        self.seconds = self.distance = self.still = self.longest_still = self.cautious = 0.0
        self.most_damage = 0
        sim.reset(World(FLAT, (-3, 0, 0)), self.rng, self.floor, faults=[Fault("encoders")])

    def change(self, *things: tuple, floor: Dynamics | None = None, night: bool = False) -> None:
        """With the robot at rest, put things down or take them away."""
        sim, odometry = self.sim, self.sim.odometry
        self.counts["contacts"] += sim.damage
        world, time = World([*FLAT, *things], sim.truth[:3]), sim.time + night * NIGHT
        sim.reset(world, self.rng, floor or self.floor, time=time, faults=[Fault("encoders")])
        sim.odometry = odometry

    def run(self, driver, seconds: float, until=lambda: False, each=lambda step: None) -> bool:
        """Returns whether `until` came true."""
        sim, shield, period = self.sim, self.shield, self.sim.profile.shield.period
        for step, decision in enumerate(drive(sim, lambda *_: driver(), shield, seconds)):
            if step % 4 == 0:
                found = compose(sim.truth[:3], (*self.rng.normal(0, LOCALISER, 2), 0.0))
                shield.localise(sim.time, compose(found, relative(sim.odometry[:3], ORIGIN)))
            each(step)
            speed = abs(sim.truth.linear)
            self.seconds, self.distance = self.seconds + period, self.distance + speed * period
            self.still = (self.still + period) * (speed + abs(sim.truth.angular) < 0.02)
            self.longest_still = max(self.longest_still, self.still)
            self.cautious += period * bool(shield.evidence.suspects)
            self.reasons[decision.reason] += 1
            if until():
                return True
        return False

    def wait(self, seconds: float, each=lambda step: None) -> None:
        self.run(lambda: (0.0, 0.0), seconds, each=each)

    def towards(self, goal: tuple, speed: float) -> tuple[float, float]:
        x, y, _ = relative(self.sim.truth[:3], (*goal, 0.0))
        error, top = math.atan2(y, x), self.limits.angular / 2
        return speed * max(1 - (error / 0.4) ** 2, 0), min(max(2 * error, -top), top)

    def ahead(self) -> tuple[float, float]:
        return self.limits.linear, 0.0

    def go(self, goal: tuple, short: float = 0.3, speed: float = 0.0, brake: bool = True) -> None:
        """Drive to within `short` m of the goal. What it hits is taken away soon after."""
        sim, speed = self.sim, speed or self.limits.linear

        def left() -> float:
            return math.dist(sim.truth[:2], goal) - short

        def driver() -> tuple[float, float]:
            return self.towards(goal, min(speed, 0.2 + 1.5 * left()) if brake else speed)

        allowed = STUCK + 3 * left() / speed
        self.run(driver, allowed, lambda: left() < 0 or sim.damage)
        if sim.damage:
            self.wait(2)
            self.change()
            self.run(driver, allowed, lambda: left() < 0)
        self.counts["stuck"] += left() >= 0
        self.most_damage = max(self.most_damage, self.shield.latches.damage)

    def round(self, event: str) -> None:
        """Through the door and back, with a visit to a wall, and an abrupt stop in each room."""
        start, wall = WALLS[self.rng.integers(len(WALLS))]
        self.counts[event] += bool(event)
        for side in (1, -1):
            self.go((-side * 1.3, 0))
            self.go((side * 1.3, 0))
            if side == 1 and event in ("foot", "chair", "shoe", "ramp", "push"):
                self.wait(1)
                self.set_up(event)
            if side == 1 and event == "rattle":
                self.go((8, 0), 5.5, brake=False)
                self.run(
                    self.ahead, 3, each=lambda step: step % 6 or self.shield.damage(self.sim.time)
                )
            if side == 1 and event == "push":
                self.go((8, 0), 5, speed=0.25, brake=False)
                self.wait(0.6, lambda _: self.sim.command(0.25, 0))
            else:
                self.go((side * 8, 0), 4, brake=False)
            self.wait(1.5)
            if side == 1 and event:
                self.change()
            if start[0] * side > 0:
                self.visit(start, wall, event == "foot_by_wall")
        if event == "chatter":
            self.wait(12, lambda step: step % 12 or self.shield.damage(self.sim.time))
        if event == "held":
            self.shield.damage(self.sim.time)
            self.run(
                self.ahead,
                6,
                each=lambda step: step % 6 or self.shield.damage(self.sim.time),
            )

    def set_up(self, event: str) -> None:
        x, y = self.rng.uniform(2.4, 3.4), self.rng.uniform(-0.05, 0.05)
        shoe = box(x, y, 0.28, 0.1, glass=True)
        things = {
            "foot": [shoe, cylinder(x + 0.09, y, 0.05)],
            "chair": [box(x, y, 0.5, 0.5, glass=True), cylinder(x, y, 0.03)],
            "shoe": [shoe],
        }
        slick = self.floor._replace(friction=0.2) if event == "ramp" else None
        self.change(*things.get(event, ()), floor=slick)

    def visit(self, start: tuple, wall: tuple, foot: bool) -> None:
        """Up to a wall, and back. A foot sticks out from it by 15 to 30 cm, under a bench."""
        self.go(start)
        gap = self.rng.uniform(0.08, 0.35)
        if foot:
            self.wait(1)
            depth, gap = self.rng.uniform(0.15, 0.3), 0.1
            self.change(box(*wall, 2 * depth, 2 * depth, glass=True))
        sim, short = self.sim, self.nose + gap
        if foot:  # it gives up if it bumps into someone, or a mark is in the way
            seconds = 4 + 2.5 / self.limits.linear
            self.run(lambda: self.towards(wall, self.limits.linear), seconds, lambda: sim.damage)
            self.wait(2)
            self.change()
        else:
            self.go(wall, 0.7)
            self.run(
                lambda: self.towards(wall, 0.25), 4, lambda: math.dist(sim.truth[:2], wall) < short
            )
            self.wait(1)
        left = self.run(lambda: (-0.3, 0.0), STUCK, lambda: math.dist(sim.truth[:2], wall) > 1)
        self.counts["stuck"] += not left

    def dock(self, allowed: bool) -> None:
        """The bumper stays pressed all night, and in the morning odometry starts afresh."""
        sim, shield = self.sim, self.shield
        self.go((DOCK[0], -1.2), 0.1)
        self.wait(1)
        self.change()
        shield.allow_contact(sim.time, allowed)
        docked = self.run(lambda: self.towards((DOCK[0], -3), 0.15), 60, lambda: sim.damage)
        self.counts["docked" if docked else "not docked"] += 1

        def pressed(_: int) -> None:
            if sim.truth.y < DOCK[1] + 0.16 + self.nose:
                shield.damage(sim.time)

        self.wait(3, pressed)
        self.change(night=True)
        self.wait(1, pressed)
        sim.odometry = sim.odometry._replace(x=0.0, y=0.0, yaw=0.0)
        self.wait(2, pressed)
        left = self.run(lambda: (-0.15, 0.0), STUCK, lambda: sim.truth.y > -1.8, pressed)
        self.counts["stuck"] += not left
        self.wait(1)
        self.change()

    def live(self, hours: float) -> dict[str, object]:
        events, rare, happened, days = itertools.cycle(EVENTS), itertools.cycle(RARE), 0, 0
        while self.seconds < hours * DAY and not self.counts["stuck"]:
            event = ""
            if self.seconds > (happened + 0.5) * EVERY:
                happened += 1
                event = next(events) if happened % RARELY else next(rare)
            self.round(event)
            if self.seconds > (days + 1) * DAY:
                days += 1
                self.dock(allowed=days % 2 == 0)
                print(f"day {days}: {self.distance / self.seconds:.3f} m/s", file=sys.stderr)
        kept, latches = self.shield.kept, self.shield.latches
        return {
            "hours": round(self.seconds / 3600, 2),
            "speed": round(self.distance / self.seconds, 4),
            "counts": {"stuck": 0, **+self.counts},
            "longest_standstill_s": round(self.longest_still),
            "share_with_a_suspect": round(self.cautious / self.seconds, 3),
            "most_of_the_budget_used": self.most_damage,
            "budget_spent": bool(self.reasons[Reason.BUDGET_SPENT]),
            "kept": {"lag_s": kept.lag.max(), "overhang_m": kept.overhang.max()},
            "marks": len(latches.marks),
        }


def narrowest_door(sim: Simulator, shield: Shield, seed: int) -> float:
    """In steps of 1 cm, the narrowest that it passes along the middle within 30 s, m."""
    width = 2 * float(shield.tables.solid[0, LEFT]) + 0.2
    speed = sim.profile.limits.linear / 2
    while True:
        frame = [box(0, side * (width / 2 + 2 - 0.005), 0.15, 4) for side in (-1, 1)]
        sim.reset(World([*walls(8, 8), *frame], (-1.5, 0, 0)), np.random.default_rng(seed))
        shield.reset()
        steps = drive(sim, lambda *_: (speed, -3 * sim.truth.y - 2 * sim.truth.yaw), shield, 30)
        if not any(sim.truth.x > 0.6 for _ in steps) or sim.damage:
            return round(width, 3)
        width -= 0.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default="jackal")
    parser.add_argument("--hours", type=float, default=10)
    parser.add_argument("--baseline-hours", type=float, default=2)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    profile, results = load_profile(args.robot), {}
    with Simulator(profile) as sim:
        for name, hours in (("learning", args.hours), ("baseline", args.baseline_hours)):
            shield = Shield(profile, learning=name == "learning")
            results[name] = Life(sim, shield, args.seed).live(hours)
            results[name]["narrowest_door_m"] = narrowest_door(sim, shield, args.seed)
    results["speed_ratio"] = round(results["learning"]["speed"] / results["baseline"]["speed"], 3)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
