"""Which of a bag's topics are the robot's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from crl_shield.bags.bag import Bag
from crl_shield.bags.storage import absolute, full_type
from crl_shield.bags.survey import Survey
from crl_shield.decision import Finding
from crl_shield.robot.profile import DamageSource, Profile
from crl_shield.robot.readers import COMMANDS
from crl_shield.robot.sensors import CloudSensor, Lidar, RangeSensor
from crl_shield.support.errors import InputError

TYPES = {
    "scan": ("sensor_msgs/msg/LaserScan",),
    "cloud": ("sensor_msgs/msg/PointCloud2",),
    "range": ("sensor_msgs/msg/Range",),
    "odom": ("nav_msgs/msg/Odometry",),
    "commands": COMMANDS,
    "clock": ("rosgraph_msgs/msg/Clock",),
}
KINDS: dict[str, Any] = {"scan": Lidar, "cloud": CloudSensor, "range": RangeSensor}
"""The roles of sensors, in the order of `Profile.sensors`."""
USUAL_RATE = 10.0
"""Of a sensor that the profile lacks, until the shield has measured it, Hz."""
ASSUMED = {
    "odom": "There is no odometry. The robot is assumed to follow each command until the next.",
    "commands": "There are no commands. The measured velocity is taken for what was asked.",
    "motion": "There are only scans, clouds or ranges. The robot is taken to be at rest.",
    "damage": "The bag has no damage topic, so damage would go unseen.",
}


@dataclass
class Sources:
    profile: Profile
    """With the sensors' frames and mounts as the bag has them."""
    sensors: dict[str, list[str]] = field(default_factory=dict)
    """The topics of each of KINDS."""
    odom: str | None = None
    commands: str | None = None
    damage: dict[str, DamageSource] = field(default_factory=dict)
    clock: str | None = None
    footprint: str | None = None
    odom_frame: str = "odom"
    base_frame: str = "base_link"
    shielded: bool = False
    """Whether `commands` went to a shield, and not straight to the base."""
    notes: list[str] = field(default_factory=list)
    unreadable: dict[str, Finding] = field(default_factory=dict)
    """By topic, once the bag has been read."""


def _called(topics: Sequence[str], name: str) -> list[str]:
    """In any namespace."""
    return [topic for topic in topics if topic.endswith(absolute(name.lstrip("~")))]


def _choose(
    bag: Bag, role: str, named: str | None, usual: list[str], notes: list[str]
) -> str | None:
    found = bag.of_type(TYPES[role])
    names = ", ".join(found) or "topics of that type"
    if named:
        if absolute(named) not in found:
            raise InputError(f"--{role}: {named} is not among the bag's {names}")
        return absolute(named)
    if len(found) < 2:
        return next(iter(found), None)
    matches = next(filter(None, (_called(found, name) for name in usual)), [])
    if len(matches) != 1:
        raise InputError(f"there are several topics for {role}: name one of {names} with --{role}")
    notes.append(f"Of {names}, the profile names {matches[0]}; --{role} picks another.")
    return matches[0]


def find_sources(
    bag: Bag, profile: Profile, named: Mapping[str, Any], motors: bool = False
) -> Sources:
    """`named` may give `odom`, `commands`, `clock`, and a list for each of KINDS.

    With `motors`, the commands are those that reached the base, and sensors only explain damage.
    """
    found, topics = Sources(profile), profile.topics
    usual = [topics.cmd_vel] if motors else [topics.cmd_vel_in, topics.cmd_vel]
    for role, names in ("odom", [topics.odom]), ("commands", usual), ("clock", ["clock"]):
        setattr(found, role, _choose(bag, role, named.get(role), names, found.notes))
    inlet = bool(_called([found.commands or ""], topics.cmd_vel_in))
    found.shielded = inlet and bool(_called(bag.of_type(TYPES["commands"]), topics.cmd_vel))
    space = (found.odom or "").removesuffix(absolute(topics.odom))
    for source in profile.damage:
        matches = _called(bag.of_type([full_type(source.type)]), source.topic)
        ours = (topic for topic in matches if len(matches) == 1 or topic.startswith(f"{space}/"))
        found.damage |= dict.fromkeys(ours, source)

    if motors and not found.odom:
        raise bag.refusal("odometry")
    if motors and (not found.commands or (inlet and not named.get("commands"))):
        raise bag.refusal("the commands that reached the base")
    footprints = _called(bag.of_type(["geometry_msgs/msg/PolygonStamped"]), topics.footprint)
    found.footprint = next((topic for topic in footprints if topic.startswith(f"{space}/")), None)
    if not motors or (found.damage and any(_held(bag, profile, role) for role in KINDS)):
        _find_sensors(bag, found, named)
    missing = [role for role in ("odom", "commands") if not getattr(found, role)]
    missing = ["motion"] if len(missing) == 2 else missing
    found.notes += [ASSUMED[role] for role in missing + ["damage"] * (not found.damage)]
    return found


def _held(bag: Bag, profile: Profile, role: str) -> Any:
    """The profile's sensors of one kind, unless the bag has no topic of that kind at all."""
    return getattr(profile, KINDS[role].section) if bag.of_type(TYPES[role]) else ()


def _find_sensors(bag: Bag, found: Sources, named: Mapping[str, Any]) -> None:
    """A kind that the bag lacks is left out. One that the profile lacks is used if it is named,
    or if there is nothing else."""
    profile, sections = found.profile, {}
    nothing = not any(named.get(role) or _held(bag, profile, role) for role in KINDS)
    for role, kind in KINDS.items():
        sensors, given = getattr(profile, kind.section), named.get(role) or []
        message = TYPES[role][0].rpartition("/")[2]
        if not sensors:
            given = given or bag.of_type(TYPES[role]) * nothing
            sensors = [kind("", USUAL_RATE, name) for name in given]
            found.notes += [f"{name} is used, though the profile lacks it." for name in given]
            if not given and (unused := ", ".join(bag.of_type(TYPES[role]))):
                found.notes.append(f"The profile has no {kind.section}; --{role} adds {unused}.")
        elif not (given or _held(bag, profile, role)):
            found.notes.append(
                f"The bag has no {message}: the robot goes without its {kind.section}."
            )
            sensors = []
        if given and len(given) != len(sensors):
            count = f"{len(sensors)} {'lidars' if kind is Lidar else f'{role} sensors'}"
            raise InputError(f"--{role}: give one for each of the robot's {count}")
        topics = found.sensors[role] = []
        for name, sensor in zip(given or [None] * len(sensors), sensors, strict=True):
            topic = _choose(bag, role, name, [sensor.topic], found.notes)
            if topic is None or topic in topics:
                raise bag.refusal(f"a {message} topic for each {kind.section}")
            topics.append(topic)
        sections[kind.section] = tuple(sensors)
    profile = replace(profile, **sections)  # type: ignore[arg-type]
    if not profile.sensors:
        raise bag.refusal("a LaserScan, PointCloud2 or Range topic")
    survey = Survey(bag, profile, [t for each in found.sensors.values() for t in each], found.odom)
    found.profile = survey.fitted()
    if all(isinstance(s, RangeSensor) and s.is_cliff_sensor for s in found.profile.sensors):
        raise bag.refusal("a sensor that looks ahead: it has only cliff sensors")
    found.odom_frame, found.base_frame = survey.odom_frame, survey.base_frame
    found.notes += survey.notes
