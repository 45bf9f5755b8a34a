"""Setting up a replay so that it cannot move a robot."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml

from crl_shield.bags.bag import Bag
from crl_shield.bags.sources import KINDS, Sources, find_sources
from crl_shield.robot.profile import (
    TOPIC_NAME,
    DamageSource,
    Profile,
    S,
    Topics,
    as_values,
    load_profile,
)
from crl_shield.shield.tables import load_barrier
from crl_shield.support.errors import InputError
from crl_shield.support.parameters import ReplayParameters

NAMESPACE = "/crl_shield_replay"
"""Every topic of a replay lies below it, its clock and its shield's `cmd_vel` too."""
REMAPPINGS = [
    ("/clock", "clock"),
    ("/diagnostics", "diagnostics"),
    ("/tf", "tf"),
    ("/tf_static", "tf_static"),
]


class Stage(NamedTuple):
    sources: Sources
    shield: dict[str, Any]
    """The parameters of the replay's own shield."""


def staged(profile: Profile, cmd_vel: str = "") -> Profile:
    """With plain relative topics, because a profile's own may be absolute, and a real robot's."""
    if cmd_vel and not re.fullmatch(TOPIC_NAME, cmd_vel, re.ASCII):
        raise InputError(f"cmd_vel: {cmd_vel!r} is not a ROS topic name")

    def renamed(sensors: tuple[S, ...], name: str) -> tuple[S, ...]:
        return tuple(replace(s, topic=f"{name}_{i}" if i else name) for i, s in enumerate(sensors))

    return replace(
        profile,
        lidar=renamed(profile.lidar, "scan"),
        cloud=renamed(profile.cloud, "points"),
        range=renamed(profile.range, "range"),
        topics=Topics(cmd_vel="/" + cmd_vel.lstrip("/")) if cmd_vel else Topics(),
        damage=(DamageSource("damage"),),
    )


def sources_for(bag: Bag, settings: ReplayParameters) -> Sources:
    named = {
        **{role: getattr(settings, role).replace(",", " ").split() for role in KINDS},
        "odom": settings.odom,
        "commands": settings.commands,
    }
    return find_sources(bag, load_profile(settings.robot), named)


@contextmanager
def stage(settings: ReplayParameters, barrier: str, cmd_vel: str) -> Iterator[Stage]:
    """The shield gets a profile with the bag's sensor mounts. It learns and saves nothing."""
    with Bag(settings.bag) as bag:
        sources = sources_for(bag, settings)
    with TemporaryDirectory(prefix="crl_shield-") as folder:
        profile, path = staged(sources.profile, cmd_vel), Path(folder) / "robot.yaml"
        path.write_text(yaml.safe_dump(as_values(profile)))
        load_barrier(profile, barrier).save(path.with_name(profile.own_barrier.name))
        fixed = {"use_sim_time": True, "persist": False, "learning": False}
        # A base that is really driven keeps the usual budget.
        yield Stage(
            sources, {"robot": str(path), **fixed, **({} if cmd_vel else {"damage_budget": 10**9})}
        )
