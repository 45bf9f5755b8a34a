"""Laps of F1TENTH's tracks under a follower that asks for top speed everywhere: unfiltered, behind
the shield, and behind a time-to-collision brake at its fastest tuning that never crashes."""

import argparse
import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse

from crl_shield import Decision, Reason, Shield
from crl_shield.messages import Odometry, Pose, Scan, relative
from crl_shield.navigation.maps import read_map
from crl_shield.robot.profile import load_profile
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import world_maker

STARTS = {"berlin": (0, 0, 0), "stata_basement": (0, 0, 0), "example_map": (0.7, 0, 1.37)}
THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.4, 1.7, 2.0, 2.5, 3.0)
"""The times to collision that are tried, s."""
SPACING, STALLED = 0.05, 5.0
"""Between a path's points, m; and a run ends after so many seconds without headway."""
HALF_LENGTH, HALF_WIDTH, MIDDLE = 0.28, 0.155, 0.165
"""The car's box, and how far its middle is ahead of the rear axle, m."""


def centre_line(path: Path, start: Pose) -> np.ndarray:
    """The way round that keeps clearest of the walls, smoothed over a metre, as x + iy."""
    floor = read_map(path)
    clearance = ndimage.distance_transform_edt(floor.free) * floor.resolution
    rows, columns = np.nonzero(clearance[::2, ::2] > 0.3)
    points, costs = floor.points(2 * rows, 2 * columns), clearance[2 * rows, 2 * columns] ** -2
    local = (points - complex(*start[:2])) * np.exp(-1j * start[2])
    gate = (np.abs(local.real + 0.5) < 0.2) & (np.abs(local.imag) < 4)  # so that it must go round
    number = np.full(np.add(clearance[::2, ::2].shape, 2), -1)
    number[rows[~gate], columns[~gate]] = np.flatnonzero(~gate)
    graph = sparse.csr_matrix((len(points),) * 2)
    for down, along in (0, 1), (1, 0), (1, 1), (1, -1):
        there = number[rows + down, columns + along]
        here = np.flatnonzero((there >= 0) & ~gate)
        lengths = costs[here] * math.hypot(down, along)
        graph += sparse.csr_matrix((lengths, (here, there[here])), graph.shape)
    first, last = np.abs(local).argmin(), np.abs(local + 1).argmin()
    before = sparse.csgraph.dijkstra(graph, False, first, return_predecessors=True)[1]
    way = [last]
    while way[-1] != first:
        way.append(before[way[-1]])
    line = points[[*way[::-1], first]]
    for _ in range(2):
        along = np.append(0, np.abs(np.diff(line)).cumsum())
        line = np.interp(np.arange(0, along[-1], SPACING), along, line)
        line = ndimage.gaussian_filter1d(line, 0.5 / SPACING, mode="wrap")
    return line


class Follower:
    """Pure pursuit from the true pose. It looks farther ahead the faster the car is."""

    def __init__(self, sim: Simulator, line: np.ndarray) -> None:
        self._sim, self._line, self.passed = sim, line, 0

    def __call__(self, now: float, odometry: Odometry, scan: Scan) -> tuple[float, float]:
        truth, top = self._sim.truth, self._sim.profile.limits.linear
        near = self._line.take(self.passed + np.arange(40), mode="wrap")
        self.passed += int(np.abs(near - complex(truth.x, truth.y)).argmin())
        ahead = round((0.6 + 0.25 * abs(truth.linear)) / SPACING)
        aim = self._line[(self.passed + ahead) % len(self._line)]
        x, y, _ = relative(truth[:3], (aim.real, aim.imag, 0))
        return top, top * 2 * y / (x * x + y * y)


class TimeToCollision:
    """F1TENTH's usual safety node: brake while any beam's gap to the car's outline, over the speed
    at which it closes, is below a threshold. Unlike that node, it goes on steering meanwhile."""

    def __init__(self, threshold: float, lidar_ahead: float) -> None:
        self._threshold, self._ahead, self._speed, self._gap = threshold, lidar_ahead, 0.0, math.inf

    def odometry(self, now: float, odometry: Odometry) -> None:
        self._speed = odometry.linear

    def scan(self, now: float, scan: Scan) -> None:
        angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        front = np.cos(angles) > 0.01
        cos, sin = np.cos(angles[front]), np.abs(np.sin(angles[front])) + 1e-9
        own = np.minimum((MIDDLE + HALF_LENGTH - self._ahead) / cos, HALF_WIDTH / sin)
        self._gap = np.nanmin((scan.ranges[front] - own) / cos)

    def damage(self, now: float) -> None:
        """It does not learn."""

    def filter(self, now: float, linear: float, angular: float) -> Decision:
        if self._gap < self._threshold * self._speed:
            return Decision(1e-4 * linear, 1e-4 * angular, Reason.OBSTACLE)
        return Decision(linear, angular, Reason.SAFE)


class Result(NamedTuple):
    laps: int
    crashes: int
    stalls: int
    seconds: float | None
    """The mean of the whole laps, each from a standing start."""


class Track:
    def __init__(self, sim: Simulator, path: Path, start: Pose, seed: int) -> None:
        self._sim, self._seed, self.line = sim, seed, centre_line(path, start)
        self._world = world_maker(path, start)(np.random.default_rng(0), sim.physics.radius)

    def lap(self, through: Shield | TimeToCollision | None, number: int) -> float | str:
        """Its time, or why it has none. Every filter meets the same floor in a given lap."""
        sim = self._sim
        sim.reset(self._world, np.random.default_rng([self._seed, number]))
        if isinstance(through, Shield):
            through.reset()
        follower, start, advanced = Follower(sim, self.line), sim.time, (0, sim.time)
        for _ in drive(sim, follower, through, 600):
            if sim.damage:
                return "crash"
            if follower.passed >= len(self.line):
                return sim.time - start
            advanced = (
                advanced if follower.passed < advanced[0] + 5 else (follower.passed, sim.time)
            )
            if sim.time > advanced[1] + STALLED:
                break
        return "stall"

    def run(self, through: Shield | TimeToCollision | None, laps: int, all_: bool = True) -> Result:
        """Unless `all_`, it gives up at the first lap that is not finished."""
        outcomes = []
        while len(outcomes) < laps and (all_ or not any(isinstance(o, str) for o in outcomes)):
            outcomes.append(self.lap(through, len(outcomes)))
        times = [each for each in outcomes if isinstance(each, float)]
        seconds = round(float(np.mean(times)), 2) if times else None
        return Result(len(times), outcomes.count("crash"), outcomes.count("stall"), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the tracks' maps")
    parser.add_argument("--laps", type=int, default=10, help="per track and filter")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    profile = load_profile("f1tenth")
    sim, shield = Simulator(profile), Shield(profile)
    for name, start in STARTS.items():
        track = Track(sim, args.folder / f"{name}.yaml", start, args.seed)
        results = {"none": track.run(None, args.laps), "shield": track.run(shield, args.laps)}
        for threshold in THRESHOLDS:
            brake = TimeToCollision(threshold, profile.lidar[0].placement[0])
            results["brake"] = track.run(brake, args.laps, all_=False)
            if results["brake"].laps == args.laps:
                break
        values = {kind: result._asdict() for kind, result in results.items()}
        length = round(SPACING * len(track.line))
        print(json.dumps({"track": name, "length_m": length, **values, "threshold_s": threshold}))


if __name__ == "__main__":
    main()
