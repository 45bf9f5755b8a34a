"""What real drivers do to readings: faults, applied on their way from the simulator to a shield."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crl_shield.messages import Cloud, Odometry, Scan
from crl_shield.robot.profile import Profile
from crl_shield.support.errors import InputError

HABITS = {
    "spinning": "each beam is taken at its own time",
    "encoders": "odometry comes from the wheels alone, and sees no slip",
}
"""These belong to a robot's build, and hold from its start."""
FAULTS = {
    "late_scans": "scans arrive 0.1 to 1.2 s late, with true stamps",
    "slow_scans": "scans come at 2.5 to 5 Hz",
    "frozen_scan": "the ranges stay the same, with fresh stamps",
    "dead_sector": "30 to 180° of the beams stop returning",
    "filtered": "30 to 180° of the beams never return",
    "short_sighted": "the real minimum range is up to 4 cm longer, and the header says 0",
    "error_codes": "lost returns, and 3% of the others, read 0.001 to 0.019 m",
    "ghosts": "one stray return at 0.3 to 1.5 m in a fifth of the scans",
    "rain": "0.1% of the beams return at 0.3 to 3 m",
    "sun": "three specks a scan at 0.2 to 1 m, in one 30° sector",
    "mast": "one or four posts of the robot's own each hide 10°",
    "late_odometry": "odometry arrives 0.05 to 0.5 s late, with true stamps",
    "slow_odometry": "odometry comes at 3 to 10 Hz",
    "bursty_odometry": "odometry is held back, and arrives in bursts 0.1 to 0.3 s apart",
    "stuck_odometry": "odometry reports a robot at rest",
}
FROM_THE_START = (*HABITS, "filtered", "short_sighted", "error_codes", "mast")
HIDING = ("dead_sector", "filtered")
"""These make a sector look like open space. Only entering it tells the two apart."""


class Fault(NamedTuple):
    name: str
    size: float = 0.5
    """From 0 to 1, across the range that its description gives."""
    bearing: float = 0.0
    """The middle of its sector, as a scan angle in rad."""
    start: float = 0.0
    end: float = math.inf
    """Since the simulator was reset, s."""

    def between(self, least: float, most: float) -> float:
        return least + self.size * (most - least)

    @property
    def dead_width(self) -> float:
        """Of the sector that a fault among `HIDING` takes away, rad."""
        return math.radians(self.between(30, 180))


def fault_names(text: str) -> tuple[str, ...]:
    """From `all`, `none`, or names separated by commas."""
    known = (*HABITS, *FAULTS)
    names = {"all": known, "none": ()}.get(text.strip(), tuple(text.replace(",", " ").split()))
    for name in set(names) - set(known):
        raise InputError(f"faults: {name!r} is not all, none, or one of {', '.join(known)}")
    return names


def of_clouds(profile: Profile) -> set[str]:
    """The faults that its clouds suffer as scans do. Range sensors suffer none."""
    common = ("late_scans", "slow_scans", "frozen_scan", "ghosts", "rain")
    spinning = {"spinning" for sensor in profile.cloud if sensor.kind == "lidar"}
    return spinning.union(common if profile.cloud else ())


def possible(names: Sequence[str], profile: Profile) -> tuple[str, ...]:
    """Those of the faults that this robot's sensors can have."""
    if profile.lidar:
        return tuple(names)
    known = {
        "encoders",
        *of_clouds(profile),
        *(name for name in FAULTS if name.endswith("odometry")),
    }
    return tuple(name for name in names if name in known)


def draw(names: Sequence[str], rng: np.random.Generator) -> list[Fault]:
    """Each habit in half of the draws, and one or two faults. Most of those last for good."""
    habits, others = ([name for name in names if name in kind] for kind in (HABITS, FAULTS))
    chosen = [name for name in habits if rng.random() < 0.5 or not others]
    chosen += [str(name) for name in rng.permutation(others)[: 1 + (rng.random() < 0.25)]]
    faults = []
    for name in chosen:
        fault = Fault(name, rng.random(), rng.uniform(-math.pi, math.pi))
        if name not in FROM_THE_START:
            start, brief = max(rng.uniform(-1, 5), 0.0), rng.random() < 0.25
            fault = fault._replace(
                start=start, end=start + rng.uniform(1, 4) if brief else math.inf
            )
        faults.append(fault)
    return faults


class FaultyDrivers:
    """Each method takes a true reading and gives it as it is sent, with its delay in s."""

    def __init__(self, faults: Sequence[Fault], start: float, rng: np.random.Generator) -> None:
        self._faults, self._start, self._rng = faults, start, rng
        self._frozen: dict[int, Scan] = {}
        self._frozen_clouds: dict[int, Cloud] = {}
        self._stuck: Odometry | None = None
        self._sent: dict[object, float] = {}

    def _active(self, now: float) -> dict[str, Fault]:
        return {f.name: f for f in self._faults if f.start <= now - self._start < f.end}

    def _skips(self, sensor: object, now: float, rate: float) -> bool:
        due = self._sent.get(sensor, -math.inf) + 1 / rate
        if now >= due - 1e-9:
            self._sent[sensor] = max(due, now - 0.5 / rate)
        return now < due - 1e-9

    def odometry(self, now: float, odometry: Odometry) -> tuple[Odometry, float] | None:
        active, delay = self._active(now), 0.0
        if "stuck_odometry" in active:
            held = self._stuck = self._stuck or odometry
            odometry = Odometry(held.x, held.y, held.yaw, 0.0, 0.0, 0.0, odometry.stamp)
        if (slow := active.get("slow_odometry")) and self._skips(
            "odometry", now, slow.between(3, 10)
        ):
            return None
        if late := active.get("late_odometry"):
            delay += late.between(0.05, 0.5)
        if bursty := active.get("bursty_odometry"):
            delay += -now % bursty.between(0.1, 0.3)
        return odometry, delay

    def scan(
        self, now: float, scan: Scan, nothing: float, room: float
    ) -> tuple[Scan, float] | None:
        """`nothing` is how "no return" reads, and the lidar has `room` m of the robot around it."""
        active = self._active(now)
        if (delay := self._delay(scan.lidar, now)) is None:
            return None
        scan = scan._replace(ranges=scan.ranges.copy())
        for fault in sorted(active.values(), key=lambda fault: fault.name in HIDING):
            self._spoil(scan, fault, nothing, room)
        if "short_sighted" in active:
            scan = scan._replace(range_min=0.0)
        if "frozen_scan" in active:
            scan = self._frozen.setdefault(scan.lidar, scan)._replace(stamp=scan.stamp)
        return scan, delay

    def cloud(self, now: float, cloud: Cloud, directions: np.ndarray) -> tuple[Cloud, float] | None:
        """`directions` has each point's unit vector, which one without a return lacks."""
        active, rng = self._active(now), self._rng
        if (delay := self._delay(("cloud", cloud.sensor), now)) is None:
            return None
        count = cloud.points.size // 3
        if "ghosts" in active and rng.random() < 0.2:
            cloud = self._speckled(cloud, directions, 1, 1.5)
        if "rain" in active:
            cloud = self._speckled(cloud, directions, rng.binomial(count, 0.001), 3)
        if "frozen_scan" in active:
            cloud = self._frozen_clouds.setdefault(cloud.sensor, cloud)._replace(stamp=cloud.stamp)
        return cloud, delay

    def _speckled(self, cloud: Cloud, directions: np.ndarray, count: int, far: float) -> Cloud:
        points = cloud.points.reshape(-1, 3).copy()
        rays, specks = (
            self._rng.integers(len(points), size=count),
            self._rng.uniform(0.3, far, count),
        )
        before = ~(np.linalg.norm(points[rays], axis=1) < specks)
        points[rays[before]] = directions.reshape(-1, 3)[rays[before]] * specks[before, None]
        return cloud._replace(points=points.reshape(cloud.points.shape))

    def _delay(self, sensor: object, now: float) -> float | None:
        """Of a scan or a cloud; None if it is never sent."""
        slow, late = map(self._active(now).get, ("slow_scans", "late_scans"))
        if slow and self._skips(sensor, now, slow.between(2.5, 5)):
            return None
        return late.between(0.1, 1.2) if late else 0.0

    def _spoil(self, scan: Scan, fault: Fault, nothing: float, room: float) -> None:
        ranges, rng = scan.ranges, self._rng

        def sector(degrees: float, bearing: float = fault.bearing) -> np.ndarray:
            angles = scan.angle_min + scan.angle_increment * np.arange(len(ranges)) - bearing
            return np.flatnonzero(np.cos(angles) >= math.cos(math.radians(degrees / 2)))

        def stray(beams: np.ndarray, near: float, far: float) -> None:
            there = np.where(ranges[beams] > 0, ranges[beams], np.inf)
            specks = rng.uniform(near, far, len(beams))
            ranges[beams] = np.where(specks < there, specks, ranges[beams])

        if fault.name in HIDING:
            ranges[sector(math.degrees(fault.dead_width))] = nothing
        elif fault.name == "short_sighted":
            ranges[ranges < scan.range_min + fault.between(0, 0.04)] = nothing
        elif fault.name == "error_codes":
            lost = ~((ranges > 0) & (ranges < np.inf)) | (rng.random(len(ranges)) < 0.03)
            ranges[lost] = rng.integers(1, 20, lost.sum()) / 1000
        elif fault.name == "ghosts":
            stray(rng.integers(len(ranges), size=int(rng.random() < 0.2)), 0.3, 1.5)
        elif fault.name == "rain":
            stray(np.flatnonzero(rng.random(len(ranges)) < 0.001), 0.3, 3)
        elif fault.name == "sun" and len(beams := sector(30)):
            stray(rng.choice(beams, 3), 0.2, 1)
        elif fault.name == "mast":
            for post in range(4 if fault.size > 0.5 else 1):
                beams = sector(10, fault.bearing + post * math.pi / 2)
                seen = 0.6 * room + 0.003 * rng.standard_normal(len(beams))
                ranges[beams] = np.where(seen > scan.range_min, seen, nothing)
