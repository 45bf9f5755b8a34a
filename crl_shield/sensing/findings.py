"""Naming what is wrong with a robot's sensors, each time with what settles it."""

import math
from collections.abc import Iterator

import numpy as np

from crl_shield.decision import Finding, Reason
from crl_shield.messages import MAX_POINTS
from crl_shield.robot.sensors import Mount, mount_line
from crl_shield.sensing import health, surfaces, views
from crl_shield.sensing.cloud import CloudTracker
from crl_shield.sensing.lidar import LidarTracker
from crl_shield.sensing.source import Source
from crl_shield.sensing.stream import Stream
from crl_shield.sensing.surroundings import Surroundings
from crl_shield.sensing.tracker import Tracker

LATE = 0.15
"""A delay that is worth naming, beyond a scan's own period, s."""
GAP = 0.2
"""Likewise a gap between two messages, s."""
WIDE = math.radians(20)
"""A narrower sector without returns is usually a doorway or a dark patch."""
MANY = 8
"""So many vanished points are a surface."""


def sensor_findings(around: Surroundings) -> list[Finding]:
    source, topic = around.profile.odometry, around.profile.topics.odom
    found = [*_timing(around.odometry_stream, topic, "odometry", source.rate, LATE)]
    if around.was_stuck:
        detail = f"{topic} stays the same while the scans show the robot driving"
        fix = "restart its driver, or name another topic: `topics: {odom: NAME}`"
        found.append(Finding("stuck_odometry", detail, fix))
    for each in around.sources:
        topic, key, rate = each.sensor.topic, each.sensor.section, each.sensor.rate
        found += _timing(each.stream, topic, key, rate, LATE + 1 / rate)
        own = [*_placing(each), *(_views(each) if isinstance(each, Tracker) else ())]
        if isinstance(each, LidarTracker):
            own += [*_beams(each), *_specks(each), *_surfaces(each)]
        elif isinstance(each, CloudTracker):
            own += [*_clouds(each), *_specks(each)]
        found += (finding._replace(detail=f"{topic} {finding.detail}") for finding in own)
    return found


def _timing(stream: Stream, topic: str, key: str, rate: float, late: float) -> Iterator[Finding]:
    if stream.delay > late:
        yield Finding(
            "late",
            f"{topic} arrives {stream.delay:.2f} s after its stamps",
            "speed up its driver or the network. Only if its clock is behind, declare that: "
            f"`{key}: {{clock_offset: {stream.delay + stream.offset:.2f}}}`",
        )
    if stream.skew:
        way = "behind" if stream.skew > 0 else "ahead"
        yield Finding(
            "clock_skew",
            f"the stamps on {topic} are skewed, {abs(stream.skew):.2f} s {way}; going by arrival",
            "synchronise the machines' clocks (chrony), and set use_sim_time alike on all nodes",
        )
    if stream.gap > max(3 / rate, GAP):
        yield Finding(
            "gaps",
            f"{topic} has gaps of {stream.gap:.2f} s, which cost speed",
            "have its driver send evenly, or accept that: "
            f"`{key}: {{rate: {max(1 / stream.gap, 3):.1f}}}`",
        )


def _placing(source: Source) -> Iterator[Finding]:
    sensor, mount = source.sensor, source.tf_mount
    declared = sensor.mount or Mount()
    if source.stream.fault is Reason.WRONG_FRAME:
        detail = f"is in frame {source.frame!r}, and the profile says {sensor.frame!r}"
        line = mount_line(sensor, declared, source.frame)
        yield Finding("wrong_frame", detail, f"{line}, and check that the mount is this sensor's")
    if mount and not mount.close_to(declared):
        detail = "sits elsewhere by TF than by the profile; going by TF"
        line = mount_line(sensor, mount, source.tf_frame)
        yield Finding("mount_mismatch", detail, f"if TF is right, {line}")


def _views(tracker: Tracker) -> Iterator[Finding]:
    if tracker.stream.silence is Reason.FROZEN_SCAN:
        detail = "repeats the same ranges while the robot moves"
        yield Finding("frozen_scan", detail, "restart its driver; no profile line makes this safe")


def _clouds(tracker: CloudTracker) -> Iterator[Finding]:
    if tracker.stream.fault is Reason.CLOUD_TOO_LARGE:
        detail = f"has more than the limit of {MAX_POINTS:,} points"
        yield Finding("cloud_too_large", detail, "lower its resolution in the driver")
    if tracker.stream.fault is Reason.BLIND_LIDAR:
        yield Finding("blind_lidar", "has no return", "uncover it, and check its `range_max`")
    if tracker.floorless:
        yield Finding(
            "no_floor",
            "shows no floor, so the robot does not drive that way",
            "check the height and tilt of its mount. If it cannot see the floor, or a filter takes "
            "the floor out, `cloud: {floor: false}`",
        )


def _beams(tracker: LidarTracker) -> Iterator[Finding]:
    if tracker.stream.fault is Reason.BLIND_LIDAR:
        fix = "uncover it; or, if the robot works in the open, `lidar: {open_field: true}`"
        yield Finding("blind_lidar", "has no return with a range", fix)
    record = tracker.record
    if own := _sectors(tracker, (record[health.OWN] > 0) & (record[health.DEPTH] > 0.015), 0):
        detail = "sees parts of the robot, which are masked"
        yield Finding("own_parts", detail, f"to say so, `lidar: {{masked: {own}}}`")
    if dead := _sectors(tracker, tracker.view.ranges == views.SILENT, WIDE):
        yield Finding(
            "dead_sector",
            "has beams that never return or have stopped, so the robot creeps there",
            f"mend the lidar or its filter, or `lidar: {{masked: {dead}}}`. "
            "If that way is open beyond its range, `lidar: {open_field: true}`",
        )


def _specks(tracker: Tracker) -> Iterator[Finding]:
    if tracker.specks > 0.05:
        detail = f"has {tracker.specks:.1f} stray returns per scan, which wait for a second look"
        yield Finding("specks", detail, "clean or shade its window; the profile needs no change")


def _surfaces(tracker: LidarTracker) -> Iterator[Finding]:
    points, view = tracker.points, tracker.view
    if (
        (points[:, surfaces.MISSES] >= 2 * surfaces.VANISHED).sum()
        >= MANY * len(view.ranges) / 90
        > 0
    ):
        detail = "has lost a surface that was not seen to move, so the robot creeps there"
        yield Finding("vanished", detail, "look for dead beams, or a black or shiny surface")
    ranges = np.hypot(points[:, surfaces.X] - view.x, points[:, surfaces.Y] - view.y)
    lost = (points[:, surfaces.TIME] < tracker.viewed - 1) & (ranges < tracker.sees_from)
    if lost.sum() >= MANY and tracker.range_min + 0.015 < tracker.nearest == tracker.sees_from:
        yield Finding(
            "range_min",
            f"loses what is nearer than {tracker.nearest:.2f} m, not {tracker.range_min:g} m",
            f"`lidar: {{range_min: {math.ceil(100 * tracker.nearest - 0.1) / 100}}}`",
        )


def _sectors(tracker: LidarTracker, flags: np.ndarray, least: float) -> str:
    """The runs of flagged directions that are wider than `least` rad, as scan angles in YAML."""
    _, _, yaw, sense = tracker.placement
    step, pairs = math.tau / max(len(flags), 1), []
    for start, length in views.runs(flags) if flags.any() else ():
        if length * step > least:
            middle = math.remainder(sense * ((start + (length - 1) / 2) * step - yaw), math.tau)
            half = (length / 2 + 1) * step
            low, high = (
                math.floor(math.degrees(middle - half)),
                math.ceil(math.degrees(middle + half)),
            )
            pairs.append(f"[{max(low, -360)} deg, {min(high, 360)} deg]")
    return f"[{', '.join(pairs)}]" if pairs else ""
