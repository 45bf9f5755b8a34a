"""What an audit's report shows, in bounded memory however long the bag is.

Time is cut into at most `MOMENTS` slices, each of which keeps its gravest moment. When they run
out, slices are made twice as long.
"""

import base64
import heapq
import math
from typing import Any

import numpy as np

from crl_shield.decision import Decision
from crl_shield.messages import Pose, Reading, Scan, relative
from crl_shield.safety import convex
from crl_shield.shield.core import Shield
from crl_shield.shield.scene import Scene

MOMENTS, BEAMS, GAPS = 4000, 360, 500
IDLE, PASSED, FAULT, INTERVENED, DAMAGE = range(5)
_NOTHING = (math.nan, math.nan)


def _centimetres(points: np.ndarray) -> str:
    """x + iy as little-endian int16 pairs, in base 64."""
    pairs = np.rint(np.stack([points.real, points.imag], axis=1) * 100).clip(-32000, 32000)
    return base64.b64encode(pairs.astype("<i2").tobytes()).decode()


def outline(regions: np.ndarray) -> str:
    """Of the hull of some regions; empty if there are none."""
    if not len(regions):
        return ""
    hull = regions.max(axis=0)
    corners = convex.corners(hull)[::3]
    # Where a support does not touch the region, its corners lie outside. They are drawn inwards.
    excess = (corners @ convex.NORMALS.T / np.maximum(hull, 0.001)).max(axis=1)
    return _centimetres(corners @ (1, 1j) / np.maximum(excess, 1))


class Timeline:
    def __init__(self, shield: Shield, window: tuple[float, float]) -> None:
        self._shield, self._window = shield, window
        self.elapsed = self.distance = 0.0
        self.gap_count = self.scans = self.scans_with_people = self.most_people = 0
        self._now, self._slice = math.nan, 0.01
        self._moments: dict[int, tuple[int, float, Any]] = {}
        self._gaps: list[tuple[float, float, str]] = []
        self._scans: dict[int, tuple[Scan, Pose]] = {}
        profile = shield.profile
        self._sensors = [profile.topics.odom, *(each.topic for each in profile.sensors)]
        self._heard = [math.inf] * len(self._sensors)
        self._timeouts = shield.status().timeouts

    def _tick(self, now: float) -> None:
        """`elapsed` only grows, also where the clock jumps back."""
        if now > self._now:
            self.elapsed += now - self._now
        self._now = now

    def _hear(self, sensor: int) -> float:
        silence, self._heard[sensor] = self.elapsed - self._heard[sensor], self.elapsed
        # The timeout that was running counts, not the longer one that this very gap has caused.
        name, timeout = self._sensors[sensor], self._timeouts[sensor]
        self._timeouts[sensor] = self._shield.status().timeouts[sensor]
        if silence > timeout:
            self.gap_count += 1
            keep = heapq.heappush if len(self._gaps) < GAPS else heapq.heappushpop
            keep(self._gaps, (silence, self.elapsed - silence, name))
        return silence if 0 < silence <= timeout else 0.0

    def odometry(self, now: float) -> None:
        self._tick(now)
        interval, last = self._hear(0), self._shield.status().odometry
        if last:
            strafes = bool(self._shield.profile.limits.lateral)
            self.distance += math.hypot(last.linear, strafes * last.lateral) * interval

    def reading(self, now: float, reading: Reading) -> None:
        self._tick(now)
        self._hear(1 + self._shield.profile.place_of(reading))
        people = len(self._shield.people(now))
        self.scans, self.most_people = self.scans + 1, max(self.most_people, people)
        self.scans_with_people += people > 0
        if isinstance(reading, Scan) and (last := self._shield.status().odometry):
            self._scans[reading.lidar] = reading, last[:3]
        self._offer(IDLE, _NOTHING, None)

    def damage(self, now: float) -> None:
        self._tick(now)
        self._offer(DAMAGE, _NOTHING, None)

    def decision(
        self, now: float, asked: tuple[float, ...], decision: Decision, intervened: bool
    ) -> None:
        self._tick(now)
        rank = (FAULT if decision.reason.is_fault else INTERVENED) if intervened else PASSED
        self._offer(rank, asked, decision)

    def finish(self) -> None:
        """A sensor that has fallen silent for good has a gap too."""
        for sensor in range(len(self._sensors)):
            self._heard[sensor] = self._heard[sensor] if self._heard[sensor] < math.inf else 0.0
            self._hear(sensor)

    def _offer(self, rank: int, asked: tuple[float, ...], decision: Decision | None) -> None:
        index = int(self.elapsed / self._slice)
        kept = self._moments.get(index)
        if (kept and kept[0] >= rank) or not self._window[0] <= self.elapsed <= self._window[1]:
            return
        self._moments[index] = rank, self.elapsed, self._capture(asked, decision)
        while len(self._moments) > MOMENTS:
            self._slice *= 2
            by_rank = sorted(self._moments.items(), key=lambda item: item[1][0])
            self._moments = {index // 2: moment for index, moment in by_rank}

    def _capture(self, asked: tuple[float, ...], decision: Decision | None) -> Any:
        """Little is kept here, because most moments give way to another."""
        if (scene := self._shield.scene(self._now)) is None:
            return asked, decision, None
        scans = []
        for scan, pose in self._scans.values():
            step = len(scan.ranges) // (BEAMS + 1) + 1
            ranges = np.array(scan.ranges[::step], np.float32)
            scans.append(
                (scan._replace(ranges=ranges, angle_increment=scan.angle_increment * step), pose)
            )
        wanted = (
            self._shield.scene(self._now, self._shield.tables.base.limited(asked))
            if math.isfinite(sum(asked))
            else None
        )
        # A cloud is not drawn, so what the shield makes of it gets as many points as a scan.
        most = BEAMS if self._shield.profile.cloud else 100
        hits = scene.hits[:: len(scene.hits) // most + 1].copy()
        hidden = scene.hidden[:: len(scene.hidden) // 100 + 1].copy()
        ahead = wanted.ahead if wanted else scene.ahead[:0]
        return asked, decision, (scene._replace(ahead=ahead, hits=hits, hidden=hidden), scans)

    def moments(self) -> list[dict[str, Any]]:
        """In order, with the scene in the base frame."""
        shown = []
        for _, (rank, time, (asked, decision, scene)) in sorted(self._moments.items()):
            moment: dict[str, Any] = {"t": round(time, 3), "rank": rank}
            if math.isfinite(sum(asked)):
                moment["asked"] = [round(value, 3) for value in asked]
            if decision:
                moment |= {
                    "sent": [round(value, 3) for value in decision.command],
                    "reason": decision.reason.value,
                }
                if math.isfinite(decision.margin):
                    moment["margin"] = round(decision.margin, 3)
            shown.append(moment | (self._draw(*scene) if scene else {}))
        return shown

    def _draw(self, scene: Scene, scans: list[tuple[Scan, Pose]]) -> dict[str, Any]:
        points = [scene.hits @ (1, 1j)]  # with those that the shield only remembers
        for scan, pose in scans:
            x, y, yaw = relative(scene.pose, pose)
            seen = scan.points(self._shield.profile.lidar[scan.lidar].placement)
            points.append(complex(x, y) + seen * np.exp(1j * yaw))
        return {
            "pose": [round(value, 3) for value in scene.pose],
            "scan": _centimetres(np.concatenate(points)),
            "hidden": _centimetres(scene.hidden @ (1, 1j)),
            **({"people": scene.people.round(2).tolist()} if len(scene.people) else {}),
            "envelope": outline(scene.needed),
            "wanted": outline(scene.ahead),
            **({"zone": outline(scene.footprint)} if len(scene.footprint) > 1 else {}),
        }

    def gaps(self) -> list[dict[str, Any]]:
        """The longest, in order."""
        gaps = sorted(self._gaps, key=lambda gap: gap[1])
        return [
            {"t": round(start, 3), "seconds": round(length, 3), "sensor": name}
            for length, start, name in gaps
        ]
