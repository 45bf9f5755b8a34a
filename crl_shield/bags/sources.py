"""Which of a bag's topics are the robot's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from crl_shield.bags.bag import Bag
from crl_shield.bags.storage import absolute, full_type
from crl_shield.bags.survey import Survey
from crl_shield.robot.profile import DamageSource, Profile
from crl_shield.support.errors import InputError

TYPES = {
    "scan": ("sensor_msgs/msg/LaserScan",),
    "odom": ("nav_msgs/msg/Odometry",),
    "commands": ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped"),
    "clock": ("rosgraph_msgs/msg/Clock",),
}
ASSUMED = {
    "odom": "There is no odometry. The robot is assumed to follow each command until the next.",
    "commands": "There are no commands. The measured velocity is taken for what was asked.",
    "motion": "There are only scans. The robot is taken to be at rest.",
    "damage": "The bag has no damage topic, so damage would go unseen.",
}


@dataclass
class Sources:
    profile: Profile
    """With the lidars' frames and mounts as the bag has them."""
    scans: list[str] = field(default_factory=list)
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
    """`named` may give `scan` (one per lidar), `odom`, `commands` and `clock`.

    With `motors`, the commands are those that reached the base, and scans only explain damage.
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
    if not motors or (found.damage and bag.of_type(TYPES["scan"])):
        _find_scans(bag, found, named.get("scan") or [None] * len(profile.lidar))
    missing = [role for role in ("odom", "commands") if not getattr(found, role)]
    missing = ["motion"] if len(missing) == 2 else missing
    found.notes += [ASSUMED[role] for role in missing + ["damage"] * (not found.damage)]
    return found


def _find_scans(bag: Bag, found: Sources, given: Sequence[str | None]) -> None:
    lidars = found.profile.lidar
    if len(given) != len(lidars):
        raise InputError(f"--scan: give one for each of the robot's {len(lidars)} lidars")
    for name, lidar in zip(given, lidars, strict=True):
        topic = _choose(bag, "scan", name, [lidar.topic], found.notes)
        if topic is None or topic in found.scans:
            raise bag.refusal("a LaserScan topic for each lidar")
        found.scans.append(topic)
    survey = Survey(bag, found.scans, found.odom)
    found.profile = survey.fitted(found.profile)
    found.odom_frame, found.base_frame = survey.odom_frame, survey.base_frame
    found.notes += survey.notes
