"""Odometry and scans, checked and turned into what a decision needs."""

import math

import numpy as np

from crl_shield.messages import Odometry, Scan
from crl_shield.robot.profile import Profile, same_frame
from crl_shield.shield.decision import Reason
from crl_shield.shield.marks import Marks
from crl_shield.shield.motion import Motion
from crl_shield.shield.obstacles import Obstacles, well_formed
from crl_shield.shield.stops import Stop, StopWatch
from crl_shield.shield.stream import Stream
from crl_shield.shield.tables import Tables


class Inputs:
    def __init__(self, profile: Profile, radius: float, dead_time: float) -> None:
        self._profile = profile
        self.motion = Motion(profile.limits, radius, dead_time)
        self.watch = StopWatch(self.motion, profile.shield.hold, dead_time)
        self.obstacles = Obstacles(profile)
        self.marks = Marks(profile, self.obstacles)
        self.forget_times()

    def forget_times(self) -> None:
        """Start again as if nothing had arrived yet. What is known of places stays."""
        self.odometry_stream = Stream(self._profile.odometry.timeout, Reason.NO_ODOMETRY)
        self.scan_streams = [Stream(each.timeout, Reason.NO_SCAN) for each in self._profile.lidar]
        self._waiting: dict[int, tuple[float, float, Scan]] = {}
        self.motion.forget_times()
        self.watch.command = None

    def odometry(self, now: float, odometry: Odometry, tables: Tables) -> Stop | None:
        """Returns the stop that this reading completes, if any."""
        odometry = Odometry(*map(float, odometry))
        stream = self.odometry_stream
        motion = self.motion
        if not math.isfinite(sum(odometry)) or (taken := stream.taken(now, odometry.stamp)) is None:
            return None
        if expected := motion.jumped_from(taken, odometry):
            motion.history.clear()
            self.marks.clear()
            self.obstacles.change_frame(expected, odometry[:3])
            for scans in self.scan_streams:
                scans.fault = Reason.NO_SCAN
        if expected or now > stream.expires:
            self.watch.command = None
        elif self.marks.marks:
            self.marks.driven(abs(odometry.linear) * (taken - motion.history[-1][0]))
        stream.refresh(now, None)
        motion.measured(taken, odometry)
        while self._waiting:
            arrived, scanned, scan = self._waiting.popitem()[1]
            if now <= arrived + self.scan_streams[scan.lidar].timeout:
                self._place(arrived, scanned, scan, tables)
        return self.watch.measured(taken, odometry)

    def scan(self, now: float, scan: Scan, tables: Tables) -> None:
        stream = self.scan_streams[scan.lidar]
        if not well_formed(scan):
            stream.fault = Reason.INVALID_SCAN
        elif not same_frame(scan.frame, self._profile.lidar[scan.lidar].frame):
            stream.fault = Reason.WRONG_FRAME
        elif (taken := stream.taken(now, scan.stamp)) is None:
            return
        elif now <= self.odometry_stream.expires:
            self._place(now, taken, scan, tables)
        else:  # it has to wait for odometry
            self._waiting[scan.lidar] = now, taken, scan._replace(ranges=np.array(scan.ranges))

    def _place(self, arrived: float, taken: float, scan: Scan, tables: Tables) -> None:
        fault = self.obstacles.add_scan(scan, self.motion.pose(taken), tables)
        self.scan_streams[scan.lidar].refresh(arrived, fault)

    def fault(self, now: float) -> Reason | None:
        if now > self.odometry_stream.expires:
            return self.odometry_stream.fault or Reason.STALE_ODOMETRY
        for stream in self.scan_streams:
            if stream.fault or now > stream.expires:
                return stream.fault or Reason.STALE_SCAN
        return Reason.OVERSPEED if self.motion.overspeed else None
