"""A robot's profile: the one YAML file that learning, certifying and the nodes all read."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from crl_shield.messages import Range, Reading, Scan
from crl_shield.robot.chassis import record
from crl_shield.robot.drive import Drive, Limits, fitted
from crl_shield.robot.outline import reach, read_corners
from crl_shield.robot.sensors import CloudSensor, Lidar, RangeSensor, Sensor, clock_offset, mount_at
from crl_shield.robot.urdf import (
    Model,
    base_height,
    extents,
    fingerprint,
    link_pose,
    missing_meshes,
    model_at,
)
from crl_shield.robot.wheels import DIFFERENTIAL
from crl_shield.support.errors import InputError
from crl_shield.support.paths import user_path
from crl_shield.support.resources import built_in_robots, is_built_in, real_robots, share
from crl_shield.support.settings import Interval, parse, read_yaml, setting

S = TypeVar("S", Lidar, CloudSensor, RangeSensor)
TOPIC_NAME = r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*"


@dataclass(frozen=True)
class Conditions:
    friction: Interval = setting("friction between tyre and floor", (0.4, 1.0), bounds=(0.05, 2))
    payload: Interval = setting("added mass", (0.0, 0.0), unit="kg", bounds=(0, 2000))
    latency: Interval = setting(
        "from a command leaving the shield to the wheels", (0.02, 0.1), unit="s", bounds=(0, 0.5)
    )


@dataclass(frozen=True)
class OdometrySource:
    rate: float = setting("messages per second", 20.0, unit="Hz", bounds=(3, 1000))
    clock_offset: float = clock_offset()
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
        "clearance kept around a fast stop; at least 4 σ of each sensor's noise",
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


@dataclass(frozen=True, kw_only=True)
class Profile:
    name: str = setting("the robot's name, which its barrier records")
    urdf: str = setting("the URDF's path, relative to the profile; only simulation needs one", "")
    footprint: Any = setting(
        "its corners `[[x, y], ...]` in m, as Nav2 writes them; it adds to a URDF's shapes", ()
    )
    robot_radius: float | None = setting(
        "for a round robot, in place of `footprint`", None, unit="m", bounds=(0.01, 3)
    )
    drive: Drive = setting("the wheels", Drive())
    limits: Limits = setting("the largest commands")
    lidar: tuple[Lidar, ...] = setting("one planar lidar, or a list", ())
    cloud: tuple[CloudSensor, ...] = setting("one 3-D lidar or depth camera, or a list", ())
    range: tuple[RangeSensor, ...] = setting("one sonar, infrared or cliff sensor, or a list", ())
    height: float | None = setting(
        "from the floor to its top, load included; by default, from the URDF",
        None,
        unit="m",
        bounds=(0.02, 5),
    )
    step: float = setting(
        "the highest edge in the floor that it drives over, up or down",
        0.04,
        unit="m",
        bounds=(0.02, 0.3),
    )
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
    def sensors(self) -> tuple[Sensor, ...]:
        return *self.lidar, *self.cloud, *self.range

    def place_of(self, reading: Reading) -> int:
        """The index in `sensors` of the one that took it."""
        if isinstance(reading, Scan):
            section, index, before = "lidar", reading.lidar, 0
        elif isinstance(reading, Range):
            section, index, before = "range", reading.sensor, len(self.lidar) + len(self.cloud)
        else:
            section, index, before = "cloud", reading.sensor, len(self.lidar)
        if not 0 <= index < len(getattr(self, section)):
            raise InputError(f"the profile of {self.name} has no `{section}` number {index}")
        return before + index

    @property
    def own_barrier(self) -> Path:
        """Where `crl-shield learn` saves this robot's barrier, and where the shield looks first."""
        return self.folder / f"{self.name}.npz"

    def outline(self, directions: np.ndarray) -> np.ndarray:
        """How far the robot reaches along (n, 2) unit directions, m."""
        given = reach(self.footprint, self.robot_radius, directions)
        return np.asarray(np.maximum(extents(model_at(self.urdf), directions), given))

    def identity(self) -> dict[str, Any]:
        """Everything that a barrier depends on. `identity.differences` compares two.

        What a profile does not use is left out, so a new key does not void the barriers so far.
        """
        sections = {"drive": self.drive, "limits": self.limits, "conditions": self.conditions}
        values = {
            f"{section}.{key}": value
            for section, values in sections.items()
            for key, value in asdict(values).items()  # type: ignore[call-overload]
        }
        values |= {
            f"drive.steering.{k}": v for k, v in (values.pop("drive.steering") or {}).items()
        }
        model = model_at(self.urdf)
        chassis = record(model, self.drive.driven, bool(self.drive.steering)) if self.urdf else {}
        return {
            "name": self.name,
            **({"urdf": fingerprint(model), **chassis} if self.urdf else {}),
            "shield.period": self.shield.period,
            **{
                key: list(value) if isinstance(value, tuple) else value
                for key, value in values.items()
                if value not in (None, (), DIFFERENTIAL) or key == "drive.acceleration"
            },
        }


def as_calibrated(identity: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a `Profile.identity` that stops measured on the robot itself depend on."""
    return {
        key: value
        for key, value in identity.items()
        if key.startswith(("name", "limits.", "shield.", "drive.kind", "drive.steering."))
        and key != "drive.steering.joints"
    }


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
        profile = replace(profile, footprint=read_corners(profile.footprint))
        urdf = _urdf_path(path.parent, profile.urdf) if profile.urdf else None
        model = model_at(urdf)
        _check(profile)
        drive, limits = fitted(profile.drive, profile.limits, model, urdf)
        lidar, cloud = _mounted(profile.lidar, model), _mounted(profile.cloud, model)
        profile = replace(profile, lidar=lidar, cloud=cloud, range=_mounted(profile.range, model))
        if len(profile.sensors) == sum(each.is_cliff_sensor for each in profile.range):
            raise InputError("lidar: expected one or more, or a `cloud`, or a `range` ahead")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return replace(
        profile, drive=drive, limits=limits, urdf=str(urdf or ""), folder=path.resolve().parent
    )


def _urdf_path(folder: Path, given: str) -> Path:
    try:
        # Path.resolve would raise RuntimeError for a loop of links.
        return Path(os.path.realpath(folder / user_path(given)))
    except InputError as error:
        raise InputError(f"urdf: {error}") from error


def _check(profile: Profile) -> None:
    if not (profile.urdf or profile.footprint or profile.robot_radius):
        raise InputError("urdf: missing (the URDF's path); or give `footprint` or `robot_radius`")
    if not re.fullmatch(r"[^/\0]{1,60}", profile.name):
        raise InputError(f"name: {profile.name!r} cannot be part of a file name")
    for sensor in profile.sensors:
        key, least = sensor.section, 4 * sensor.noise
        if sum(each.topic == sensor.topic for each in profile.sensors) > 1:
            raise InputError(f"{key}: each sensor needs its own topic, and two have {sensor.topic}")
        if not (profile.urdf or sensor.mount):
            raise InputError(f"{key}.mount: missing (where it sits, since there is no URDF)")
        if profile.shield.margin < least:
            raise InputError(f"shield.margin: must be at least 4 × {key}.noise, {least:g} m")
    topics = [(f"topics.{key}", name) for key, name in asdict(profile.topics).items()]
    topics += [(f"{each.section}.topic", each.topic) for each in profile.sensors]
    for key, name in topics + [("damage.topic", source.topic) for source in profile.damage]:
        if not re.fullmatch(TOPIC_NAME, name, re.ASCII):
            raise InputError(f"{key}: {name!r} is not a ROS topic name")
    if profile.topics.cmd_vel == profile.topics.cmd_vel_in:
        raise InputError("topics.cmd_vel: the same as topics.cmd_vel_in")


def _mounted(sensors: tuple[S, ...], model: Model) -> tuple[S, ...]:
    def mounted(sensor: S) -> S:
        key = f"{sensor.section}.frame"
        if sensor.frame not in {link.get("name") for link in model.findall("link")}:
            raise InputError(
                f"{key}: the URDF has no link {sensor.frame!r}; give {sensor.section}.mount"
            )
        if not isinstance(sensor, Lidar) and (missing := missing_meshes(model)):
            raise InputError(missing)  # its height above the floor would be wrong
        pose = link_pose(model, sensor.frame)
        pose[2, 3] += base_height(model)
        mount: Any = mount_at(sensor, pose, f"{key}: {sensor.frame!r}")
        return replace(sensor, mount=mount)

    return tuple(each if each.mount else mounted(each) for each in sensors)


def as_values(profile: Profile) -> dict[str, Any]:
    """What a file would hold for it."""
    values = asdict(profile, dict_factory=lambda items: {k: v for k, v in items if v is not None})
    del values["folder"]
    return values
