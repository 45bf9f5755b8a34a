"""A robot's profile: the one YAML file that learning, certifying and the nodes all read."""

import math
import os
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from crl_shield.robot.urdf import fingerprint, link_pose, read_urdf
from crl_shield.support.errors import InputError
from crl_shield.support.paths import user_path
from crl_shield.support.resources import built_in_robots, is_built_in, real_robots, share
from crl_shield.support.settings import Interval, parse, read_yaml, setting

TURN = (-6.2832, 6.2832)
TOPIC_NAME = r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*"


def _clock_offset() -> Any:
    meaning = "how far its clock is behind the shield's; any other lag of its stamps is delay"
    return setting(meaning, 0.0, unit="s", bounds=(-300, 300))


@dataclass(frozen=True)
class Drive:
    left: tuple[str, ...] = setting("the URDF joints of the left wheels")
    right: tuple[str, ...] = setting("the URDF joints of the right wheels")
    torque: float = setting("the most torque on one wheel", unit="Nm", bounds=(0.001, 2000))
    track_scale: float = setting(
        "the base driver's wheel separation multiplier; about 1.5 for skid steering",
        1.0,
        bounds=(0.5, 4),
    )
    acceleration: float | None = setting(
        "the base driver's limit on speeding up and slowing down, if it has one",
        None,
        unit="m/s²",
        bounds=(0.1, 100),
    )


@dataclass(frozen=True)
class Limits:
    linear: float = setting("top speed", unit="m/s", bounds=(0.05, 5))
    angular: float = setting("top turn rate", unit="rad/s", bounds=(0.1, 12))


@dataclass(frozen=True)
class Conditions:
    friction: Interval = setting("friction between tyre and floor", (0.4, 1.0), bounds=(0.05, 2))
    payload: Interval = setting("added mass", (0.0, 0.0), unit="kg", bounds=(0, 2000))
    latency: Interval = setting(
        "from a command leaving the shield to the wheels", (0.02, 0.1), unit="s", bounds=(0, 0.5)
    )


@dataclass(frozen=True)
class Mount:
    x: float = setting("ahead of the base frame", 0.0, unit="m", bounds=(-3, 3))
    y: float = setting("to its left", 0.0, unit="m", bounds=(-3, 3))
    yaw: float = setting("the direction of the beam at angle 0", 0.0, unit="rad", bounds=TURN)
    upside_down: bool = setting("the beams run clockwise, seen from above", False)

    @property
    def placement(self) -> tuple[float, float, float, float]:
        """x, y, yaw and the beams' sense of rotation (±1), in the base frame."""
        return float(self.x), float(self.y), float(self.yaw), -1.0 if self.upside_down else 1.0

    def line(self, frame: str) -> str:
        """What a profile says for a lidar that sits so, as Markdown code."""
        place = f"x: {self.x:.3f}, y: {self.y:.3f}, yaw: {math.degrees(self.yaw):.1f} deg"
        place += ", upside_down: true" * self.upside_down
        return f"`lidar: {{frame: {frame}, mount: {{{place}}}}}`"

    def close_to(self, other: "Mount") -> bool:
        """Within a centimetre and a degree."""
        shift = math.hypot(self.x - other.x, self.y - other.y)
        turn = abs(math.remainder(self.yaw - other.yaw, math.tau))
        return shift < 0.01 and turn < math.radians(1) and self.upside_down == other.upside_down


@dataclass(frozen=True)
class Lidar:
    frame: str = setting("the scan's `frame_id`")
    rate: float = setting("scans per second", unit="Hz", bounds=(2, 200))
    topic: str = setting("the `LaserScan` topic", "scan")
    mount: Mount | None = setting(
        "where it sits if TF does not say; by default, at the URDF's link `frame`", None
    )
    masked: tuple[Interval, ...] = setting(
        "scan angles `[from, to]` that the robot's own parts hide", (), unit="rad", bounds=TURN
    )
    open_field: bool = setting("a beam that never returns means open space, not a fault", False)
    clock_offset: float = _clock_offset()
    range_min: float = setting(
        "nearest return; the scan's own counts if it is larger", 0.1, unit="m", bounds=(0, 1)
    )
    noise: float = setting("σ of a range", 0.01, unit="m", bounds=(0, 0.1))
    beams: int = setting("simulated: beams per scan", 360, bounds=(30, 16384))
    fov: float = setting("simulated: field of view", math.tau, unit="rad", bounds=(0.5, TURN[1]))
    range_max: float = setting("simulated: farthest return", 12.0, unit="m", bounds=(1.5, 300))
    dropout: float = setting("simulated: share of returns that are lost", 0.0, bounds=(0, 0.9))
    no_return: str = setting(
        "simulated: how a beam without a return reads", "inf", choices=("inf", "nan", "zero")
    )

    @property
    def timeout(self) -> float:
        return max(0.5, 2.5 / self.rate)

    @property
    def placement(self) -> tuple[float, float, float, float]:
        return (self.mount or Mount()).placement


@dataclass(frozen=True)
class OdometrySource:
    rate: float = setting("messages per second", 20.0, unit="Hz", bounds=(3, 1000))
    clock_offset: float = _clock_offset()
    noise: float = setting("simulated: σ of a velocity, as a share of it", 0.01, bounds=(0, 0.1))
    drift: float = setting("σ of the position after 1 m", 0.003, unit="m", bounds=(0, 0.1))

    @property
    def timeout(self) -> float:
        return max(0.5, 2.5 / self.rate)


@dataclass(frozen=True)
class Safety:
    period: float = setting(
        "the shield checks the command at least this often", 0.05, unit="s", bounds=(0.01, 0.25)
    )
    margin: float = setting(
        "clearance kept around a fast stop; at least 4 σ of the lidar's noise",
        0.04,
        unit="m",
        bounds=(0.01, 0.5),
    )
    command_timeout: float = setting(
        "how long a command stands before the shield stops", 0.5, unit="s", bounds=(0.02, 5)
    )
    steer: bool = setting(
        "a replacement may steer; if not, speed and turn rate can only shrink", True
    )
    people: bool = setting("people may be about; if not, everything is taken to stand still", True)

    @property
    def hold(self) -> float:
        """How long a command is assumed to act before braking starts: a period, plus jitter."""
        return 1.5 * self.period


@dataclass(frozen=True)
class Topics:
    cmd_vel_in: str = setting("commands from the controller", "cmd_vel_in")
    cmd_vel: str = setting("commands to the base", "cmd_vel")
    odom: str = setting("the `Odometry` topic", "odom")
    footprint: str = setting("a `PolygonStamped` topic that adds to the footprint", "footprint")


@dataclass(frozen=True)
class DamageSource:
    topic: str = setting("where damage is reported")
    type: str = setting("its message type", "std_msgs/msg/Bool")
    field: str = setting("a dotted path into the message; it passes through lists", "data")
    values: tuple[Any, ...] = setting("the values that mean damage; by default, any but 0", ())


@dataclass(frozen=True)
class Profile:
    name: str = setting("the robot's name, which its barrier records")
    urdf: str = setting("the URDF's path, relative to the profile")
    drive: Drive = setting("the wheels")
    limits: Limits = setting("the largest commands")
    lidar: tuple[Lidar, ...] = setting("one lidar, or a list")
    version: int = setting("the profile format", 1, choices=(1,))
    conditions: Conditions = setting("the ranges that learning covers", Conditions())
    odometry: OdometrySource = setting("the odometry", OdometrySource())
    shield: Safety = setting("the shield's timing and margin", Safety())
    topics: Topics = setting("topic names", Topics())
    damage: tuple[DamageSource, ...] = setting(
        "one damage source, or a list", (DamageSource("damage"),)
    )

    folder: Path = field(default=Path(), compare=False)
    """Where the profile was read from."""

    @property
    def own_barrier(self) -> Path:
        """Where `crl-shield learn` saves this robot's barrier, and where the shield looks first."""
        return self.folder / f"{self.name}.npz"

    def identity(self) -> dict[str, Any]:
        """Everything that a barrier depends on. It is refused for a robot that differs in any."""
        sections = {"drive": self.drive, "limits": self.limits, "conditions": self.conditions}
        return {
            "name": self.name,
            "urdf": fingerprint(read_urdf(Path(self.urdf))),
            "shield.period": self.shield.period,
            **{
                f"{section}.{key}": list(value) if isinstance(value, tuple) else value
                for section, values in sections.items()
                for key, value in asdict(values).items()  # type: ignore[call-overload]
            },
        }


def same_frame(found: str, expected: str) -> bool:
    """A prefix such as `robot1/` is ignored, and a scan without a frame is taken on trust."""
    return not found or found.rpartition("/")[2] == expected.rpartition("/")[2]


def profile_path(robot: str | Path) -> Path:
    if is_built_in(robot):
        return share() / f"config/robots/{robot}.yaml"
    path = user_path(robot)
    if not path.is_file():
        known = ", ".join([*built_in_robots(), *real_robots()])
        raise InputError(f"robot {str(robot)!r} is neither a profile file nor one of {known}")
    return path


def load_profile(robot: str | Path) -> Profile:
    """Read a built-in robot by name, or a profile by path."""
    path = profile_path(robot)
    values = read_yaml(path)
    try:
        profile = parse(Profile, values)
        urdf = _urdf_path(path.parent, profile.urdf)
        model = read_urdf(urdf)
        _check(profile, model)
        lidars = tuple(replace(each, mount=_mount(each, model)) for each in profile.lidar)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return replace(profile, urdf=str(urdf), lidar=lidars, folder=path.resolve().parent)


def _urdf_path(folder: Path, given: str) -> Path:
    try:
        # Path.resolve would raise RuntimeError for a loop of links.
        return Path(os.path.realpath(folder / user_path(given)))
    except InputError as error:
        raise InputError(f"urdf: {error}") from error


def _check(profile: Profile, model: Element) -> None:
    if not re.fullmatch(r"[^/\0]{1,60}", profile.name):
        raise InputError(f"name: {profile.name!r} cannot be part of a file name")
    wheels = [j.get("name") for j in model.findall("joint") if j.get("type") == "continuous"]
    for side, joints in (("left", profile.drive.left), ("right", profile.drive.right)):
        if not joints or not set(joints) <= set(wheels):
            raise InputError(f"drive.{side}: {list(joints)} must be among the URDF's {wheels}")
    if not profile.lidar or len({lidar.topic for lidar in profile.lidar}) < len(profile.lidar):
        raise InputError("lidar: expected one or more lidars, each with its own topic")
    noise = max(lidar.noise for lidar in profile.lidar)
    if profile.shield.margin < 4 * noise:
        raise InputError(f"shield.margin: must be at least 4 × lidar.noise, {4 * noise:g} m")
    topics = [(f"topics.{key}", name) for key, name in asdict(profile.topics).items()]
    topics += [("lidar.topic", lidar.topic) for lidar in profile.lidar]
    for key, name in topics + [("damage.topic", source.topic) for source in profile.damage]:
        if not re.fullmatch(TOPIC_NAME, name, re.ASCII):
            raise InputError(f"{key}: {name!r} is not a ROS topic name")
    if profile.topics.cmd_vel == profile.topics.cmd_vel_in:
        raise InputError("topics.cmd_vel: the same as topics.cmd_vel_in")


def _mount(lidar: Lidar, model: Element) -> Mount:
    if lidar.mount is not None:
        return lidar.mount
    if lidar.frame not in {link.get("name") for link in model.findall("link")}:
        raise InputError(f"lidar.frame: the URDF has no link {lidar.frame!r}; give lidar.mount")
    return mount_at(link_pose(model, lidar.frame), f"lidar.frame: {lidar.frame!r}")


def mount_at(pose: np.ndarray, name: str) -> Mount:
    """From a lidar's 4 × 4 pose in the base frame."""
    if not np.abs(pose[:2, 3]).max() <= 3:
        raise InputError(f"{name} is not within 3 m of the base frame")
    if not abs(pose[2, 2]) >= math.cos(math.radians(5)):
        raise InputError(f"{name} is tilted by more than 5°")
    yaw = math.atan2(pose[1, 0], pose[0, 0])
    return Mount(float(pose[0, 3]), float(pose[1, 3]), yaw, bool(pose[2, 2] < 0))


def as_values(profile: Profile) -> dict[str, Any]:
    """What a file would hold for it."""
    values = asdict(profile, dict_factory=lambda items: {k: v for k, v in items if v is not None})
    del values["folder"]
    return values
