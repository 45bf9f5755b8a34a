"""Which of a bag's topics are the robot's, and what the bag says of its sensors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crl_shield.bags.bag import Bag
from crl_shield.bags.storage import absolute
from crl_shield.bags.types import full_type
from crl_shield.errors import InputError
from crl_shield.profile import DamageSource, Lidar, Mount, Profile, mount_at, same_frame

TYPES = {
    "scan": ("sensor_msgs/msg/LaserScan",),
    "odom": ("nav_msgs/msg/Odometry",),
    "commands": ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped"),
    "clock": ("rosgraph_msgs/msg/Clock",),
    "tf": ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"),
}
SURVEY = 20.0
"""Seconds after the first scan in which mounts and rates are looked for."""


@dataclass(frozen=True)
class Sources:
    profile: Profile
    """With what the bag says of its sensors."""
    scans: list[str]
    odom: str | None
    commands: str | None
    damage: dict[str, DamageSource]
    clock: str | None
    shielded: bool
    """Whether `commands` went to a shield, and not straight to the base."""
    notes: list[str]


def of_type(bag: Bag, types: Sequence[str]) -> list[str]:
    """Without topics that are known to be empty."""
    empty = {
        name for name in bag.topics if bag.declared and not bag.declared[name] and not bag.problems
    }
    return [
        name
        for name, topic in bag.topics.items()
        if full_type(topic.type) in types and name not in empty
    ]


def _called(topics: list[str], name: str) -> list[str]:
    """In any namespace."""
    return [topic for topic in topics if topic.endswith(absolute(name.lstrip("~")))]


def _choose(
    bag: Bag, role: str, named: str | None, usual: Sequence[str], notes: list[str]
) -> str | None:
    found = of_type(bag, TYPES[role])
    if named:
        if absolute(named) not in found:
            raise InputError(
                f"--{role}: {named} is not among the bag's {', '.join(found) or 'topics of that type'}"
            )
        return absolute(named)
    if len(found) < 2:
        return next(iter(found), None)
    matches = next(filter(None, (_called(found, name) for name in usual)), [])
    if len(matches) != 1:
        raise InputError(
            f"there are several topics for {role}: name one of {', '.join(found)} with --{role}"
        )
    notes.append(f"Of {', '.join(found)}, the profile names {matches[0]}; --{role} picks another.")
    return matches[0]


def find_sources(
    bag: Bag, profile: Profile, named: Mapping[str, Any], motors: bool = False
) -> Sources:
    """`named` may give `scan` (one per lidar), `odom` and `commands`.

    With `motors`, the commands are those that reached the base, and scans are not needed.
    """
    notes: list[str] = []
    topics, lidars = profile.topics, profile.lidar
    given = named.get("scan") or [None] * len(lidars)
    if len(given) != len(lidars):
        raise InputError(f"--scan: give one for each of the robot's {len(lidars)} lidars")
    scans = (
        []
        if motors
        else [
            _choose(bag, "scan", name, [lidar.topic], notes)
            for name, lidar in zip(given, lidars, strict=True)
        ]
    )
    odom = _choose(bag, "odom", named.get("odom"), [topics.odom], notes)
    usual = [topics.cmd_vel] if motors else [topics.cmd_vel_in, topics.cmd_vel]
    commands = _choose(bag, "commands", named.get("commands"), usual, notes)
    shielded = bool(
        commands
        and _called([commands], topics.cmd_vel_in)
        and _called(of_type(bag, TYPES["commands"]), topics.cmd_vel)
    )

    lacks = ["a LaserScan topic for each lidar"] * (None in scans or len(set(scans)) < len(scans))
    if motors:
        lacks += ["odometry"] * (not odom)
        lacks += ["the commands that reached the base"] * (
            not commands
            or bool(_called([commands], topics.cmd_vel_in)) > bool(named.get("commands"))
        )
    elif not (odom or commands):
        lacks.append("commands (Twist or TwistStamped) and odometry, of which one is needed")
    if lacks:
        raise InputError(
            "; ".join([f"{bag.path}: the bag lacks {', and '.join(lacks)}", *bag.problems])
        )

    space = (odom or commands or "").removesuffix(absolute(topics.odom))
    damage = {}
    for source in () if motors else profile.damage:
        matches = _called(of_type(bag, [full_type(source.type)]), source.topic)
        damage |= {
            topic: source for topic in matches if len(matches) == 1 or topic.startswith(f"{space}/")
        }
    clock = _choose(bag, "clock", named.get("clock"), ["clock"], notes)
    sources = Sources(
        profile, [scan for scan in scans if scan], odom, commands, damage, clock, shielded, notes
    )
    return sources if motors else _surveyed(bag, sources)


def _surveyed(bag: Bag, sources: Sources) -> Sources:
    profile, notes, tf = sources.profile, sources.notes, of_type(bag, TYPES["tf"])
    decoders = {
        topic: bag.decoder(topic) for topic in filter(None, [*sources.scans, sources.odom, *tf])
    }
    times: dict[str, list[int]] = {topic: [] for topic in decoders}
    first: dict[str, Any] = {}
    tree: dict[str, Any] = {}
    for time, topic, data in bag.records(decoders):
        if topic in tf:
            for link in getattr(decoders[topic](data), "transforms", ()):
                tree[link.child_frame_id.lstrip("/")] = (
                    link.header.frame_id.lstrip("/"),
                    link.transform,
                )
        elif topic in first or first.setdefault(topic, decoders[topic](data)) or first.pop(topic):
            times[topic] = [*times[topic][-50:], time]
        if all(topic in first for topic in sources.scans):
            first.setdefault("", time)
            if time > first[""] + SURVEY * 1e9:
                break
    if missing := [topic for topic in sources.scans if topic not in first]:
        raise InputError(
            "; ".join([f"{bag.path}: the bag has no scan on {missing[0]}", *bag.problems])
        )

    def rate(topic: str, usual: float, least: float) -> float:
        interval = np.median(np.diff(times[topic])) * 1e-9 if len(times[topic]) > 3 else 0
        if not foreign or sources.clock or interval * usual < 1.25:
            return usual
        notes.append(
            f"{topic} runs at {1 / interval:.1f} Hz, not the profile's {usual:g}: its timeout is longer here."
        )
        return float(max(1 / interval, least))

    frames = [first[topic].header.frame_id for topic in sources.scans]
    foreign = not all(
        same_frame(frame, lidar.frame) for frame, lidar in zip(frames, profile.lidar, strict=True)
    )
    bases = [
        getattr(first.get(sources.odom or ""), "child_frame_id", ""),
        "base_link",
        "base_footprint",
    ]
    lidars: list[Lidar] = []
    for topic, frame, lidar in zip(sources.scans, frames, profile.lidar, strict=True):
        mount = next(
            filter(None, (_mount(tree, frame.lstrip("/"), base.lstrip("/")) for base in bases)),
            None,
        )
        if mount:
            where = (
                f"x = {mount.x:.3f} m, y = {mount.y:.3f} m, yaw = {math.degrees(mount.yaw):.0f}°"
            )
            notes.append(
                f"The bag's TF puts {frame} at {where}{', upside down' * mount.upside_down}."
            )
        elif not same_frame(frame, lidar.frame):
            notes.append(
                f"No TF places {frame}. It is assumed to sit where the profile's {lidar.frame} does."
            )
        changes = {"frame": frame or lidar.frame, "mount": mount or lidar.mount}
        lidars.append(replace(lidar, **changes, rate=rate(topic, lidar.rate, 2)))
    odometry = profile.odometry
    if sources.odom:
        odometry = replace(odometry, rate=rate(sources.odom, odometry.rate, 10))
    else:
        notes.append(
            "There is no odometry. The robot is assumed to follow each command at once, until the next."
        )
    if not sources.commands:
        notes.append(
            "There are no commands. The measured velocity is assumed to be what was asked for."
        )
    if not sources.damage:
        notes.append("The bag has no damage topic, so damage would go unseen.")
    return replace(sources, profile=replace(profile, lidar=tuple(lidars), odometry=odometry))


def _mount(tree: Mapping[str, Any], frame: str, base: str) -> Mount | None:
    """Through the two frames' nearest common ancestor."""

    def ancestors(name: str) -> dict[str, np.ndarray]:
        found, pose = {name: np.eye(4)}, np.eye(4)
        while name in tree and tree[name][0] not in found:
            name, transform = tree[name]
            found[name] = pose = _matrix(transform) @ pose
        return found

    of_lidar, of_base = ancestors(frame), ancestors(base)
    for name in of_lidar.keys() & of_base.keys() if frame and base else ():
        pose = np.linalg.inv(of_base[name]) @ of_lidar[name]
        if not np.abs(pose[:2, 3]).max() <= 3:
            raise InputError(f"the bag's TF does not put {frame} within 3 m of {base}")
        return mount_at(pose, f"by the bag's TF, {frame}")
    return None


def _matrix(transform: Any) -> np.ndarray:
    q, shift, pose = transform.rotation, transform.translation, np.eye(4)
    cross = np.cross(np.eye(3), [q.x, q.y, q.z])
    pose[:3, :3] += 2 * (q.w * cross + cross @ cross) / ((q.x**2 + q.y**2 + q.z**2 + q.w**2) or 1)
    pose[:3, 3] = shift.x, shift.y, shift.z
    return pose
