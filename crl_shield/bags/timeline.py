"""What an audit's report shows, in bounded memory however long the bag is.

Time is cut into at most `MOMENTS` slices, each of which keeps its gravest moment. When they run
out, slices are made twice as long.
"""

import base64
import heapq
import math
from typing import Any

import numpy as np

from crl_shield.barrier import convex
from crl_shield.messages import Scan
from crl_shield.shield.core import Shield
from crl_shield.shield.decision import Decision

MOMENTS, BEAMS, GAPS = 4000, 360, 500
IDLE, PASSED, FAULT, INTERVENED, DAMAGE = range(5)
_NOTHING = (math.nan, math.nan)


def _centimetres(points: np.ndarray) -> str:
    """x + iy as little-endian int16 pairs, in base 64."""
    pairs = np.rint(np.stack([points.real, points.imag], axis=1) * 100).clip(-32000, 32000)
    return base64.b64encode(pairs.astype("<i2").tobytes()).decode()


def outline(support: np.ndarray) -> str:
    return _centimetres(convex.outline(support)[::3] @ (1, 1j))


class Timeline:
    def __init__(self, shield: Shield, window: tuple[float, float]) -> None:
        self._shield, self._window = shield, window
        self.elapsed = self.distance = 0.0
        self.gap_count = 0
        self._now, self._slice = math.nan, 0.01
        self._moments: dict[int, tuple[int, float, Any]] = {}
        self._gaps: list[tuple[float, float, str]] = []
        self._scans: dict[int, tuple[Scan, float]] = {}
        profile = shield.profile
        self._sensors = [(lidar.topic, lidar.timeout) for lidar in profile.lidar]
        self._sensors.append((profile.topics.odom, profile.odometry.timeout))
        self._heard = [math.inf] * len(self._sensors)

    def _tick(self, now: float) -> None:
        """`elapsed` only grows, also where the clock jumps back."""
        if now > self._now:
            self.elapsed += now - self._now
        self._now = now

    def _hear(self, sensor: int) -> float:
        silence, self._heard[sensor] = self.elapsed - self._heard[sensor], self.elapsed
        name, timeout = self._sensors[sensor]
        if silence > timeout:
            self.gap_count += 1
            keep = heapq.heappush if len(self._gaps) < GAPS else heapq.heappushpop
            keep(self._gaps, (silence, self.elapsed - silence, name))
        return silence if 0 < silence <= timeout else 0.0

    def odometry(self, now: float) -> None:
        self._tick(now)
        interval, last = self._hear(-1), self._shield.inputs.motion.last
        if last:
            self.distance += abs(last.linear) * interval

    def scan(self, now: float, scan: Scan) -> None:
        self._tick(now)
        self._hear(scan.lidar)
        self._scans[scan.lidar] = scan, now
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
        """Little is computed here, because most moments give way to another."""
        shield, motion = self._shield, self._shield.inputs.motion
        if not motion.history:
            return asked, decision, None
        scans = []
        for scan, arrived in self._scans.values():
            step = len(scan.ranges) // (BEAMS + 1) + 1
            thinned = scan._replace(
                ranges=np.array(scan.ranges[::step], np.float32),
                angle_increment=scan.angle_increment * step,
            )
            scans.append((thinned, motion.pose(max(arrived, self._now - 1))))
        wanted = shield.envelope(asked) if math.isfinite(sum(asked)) else None
        hidden, hits = shield.inputs.obstacles.hidden, shield.inputs.obstacles.hits
        scene = (
            motion.pose(self._now),
            scans,
            shield.envelope(),
            wanted,
            *(each[:: len(each) // 100 + 1].copy() for each in (hidden, hits)),
        )
        return asked, decision, scene

    def moments(self) -> list[dict[str, Any]]:
        """In order, with the scene in the base frame."""
        shown = []
        for _, (rank, time, (asked, decision, scene)) in sorted(self._moments.items()):
            moment: dict[str, Any] = {"t": round(time, 3), "rank": rank}
            if math.isfinite(sum(asked)):
                moment["asked"] = [round(value, 3) for value in asked]
            if decision:
                moment |= {
                    "sent": [round(value, 3) for value in decision[:2]],
                    "reason": decision.reason.value,
                }
                moment["margin"] = round(min(decision.margin, 99), 3)
            shown.append(moment | (self._draw(asked, *scene) if scene else {}))
        return shown

    def _draw(
        self, asked: Any, pose: Any, scans: Any, envelope: Any, wanted: Any, hidden: Any, hits: Any
    ) -> dict[str, Any]:
        if wanted is not None:  # a new command must also leave room to drive on for a moment
            safety, limits = self._shield.profile.shield, self._shield.profile.limits
            top = np.array([[limits.linear], [limits.angular]])
            ahead = np.reshape(asked, (2, 1)).clip(-top, top) * (
                self._shield.barrier.dead_time + safety.period
            )
            wanted = np.maximum(wanted, convex.driven(wanted[None], *ahead)[0])
        points = [hits @ (1, 1j)]  # with those that the shield only remembers
        for scan, (x, y, yaw) in scans:
            seen = scan.points(self._shield.profile.lidar[scan.lidar].placement)
            points.append(complex(x, y) + seen * np.exp(1j * yaw))

        def local(placed: np.ndarray) -> str:
            return _centimetres((placed - complex(*pose[:2])) * np.exp(-1j * pose[2]))

        return {
            "pose": [round(value, 3) for value in pose],
            "scan": local(np.concatenate(points)),
            "hidden": local(hidden @ (1, 1j)),
            "envelope": outline(envelope),
            "wanted": "" if wanted is None else outline(wanted),
        }

    def gaps(self) -> list[dict[str, Any]]:
        """The longest, in order."""
        gaps = sorted(self._gaps, key=lambda gap: gap[1])
        return [
            {"t": round(start, 3), "seconds": round(length, 3), "sensor": name}
            for length, start, name in gaps
        ]
