"""The shield's journal: every call that it got, with its own clock, and now and then its state.

A recorder sees messages at other times than the shield did, and some that the shield dropped. The
journal is what lets an audit repeat each decision exactly. It is sent in pages (see pages.py), each
a `UInt8MultiArray`. A page's text is `[page number, entries]`, and an entry is one of

    [method, arguments, decision or null]
    ["state", identity, a snapshot]
    ["barrier", what differs from the barrier that the shield was started with]
"""

import hashlib
import json
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from crl_shield.bags.pages import PageWriter
from crl_shield.robot.sensors import Sensor
from crl_shield.shield import migration
from crl_shield.shield.barrier import LEARNED, TubeBarrier
from crl_shield.shield.core import Shield

TOPIC_TYPE = "std_msgs/msg/UInt8MultiArray"
METHODS = (
    "odometry", "scan", "rays", "range", "damage", "mount", "footprint", "allow_contact", "filter",
    "tick", "stop", "pause", "localise",
)  # fmt: skip


def identity(shield: Shield, base: TubeBarrier) -> str:
    """Of all that a decision depends on and the journal does not hold."""
    profile = shield.profile
    sensors = [*map(_decisive, profile.sensors)]
    body = profile.height, profile.step
    settings = [asdict(profile.shield), asdict(profile.odometry), sensors, body, base.digest()]
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]


def _decisive(sensor: Sensor) -> dict[str, Any]:
    simulated = [f.name for f in fields(sensor) if f.metadata["meaning"].startswith("simulated:")]
    return {key: value for key, value in asdict(sensor).items() if key not in ("topic", *simulated)}


class Journal:
    """Makes the calls on `shield`, and writes them down while `on`."""

    def __init__(self, shield: Shield, base: TubeBarrier) -> None:
        self._shield, self._base, self._identity = shield, base, identity(shield, base)
        self.on = False
        self._writer = PageWriter()
        self.page = self._writer.page
        self.restate()

    def restate(self) -> None:
        """Begin the next entry with the state. Call this after changing the shield directly."""
        self._barrier: TubeBarrier | None = None

    def call(self, method: str, *arguments: Any) -> Any:
        shield, add = self._shield, self._writer.add
        if not self.on:
            return getattr(shield, method)(*arguments)
        if self._barrier is None:
            add("state", self._identity, shield.snapshot())
        before, self._barrier = self._barrier, None  # if the call fails, the state is unknown
        result = getattr(shield, method)(*arguments)
        self._barrier = barrier = shield.tables.barrier
        if barrier is not before:  # a call takes up what has been learned before it begins
            pairs = ((getattr(barrier, name), getattr(self._base, name)) for name in LEARNED)
            changes = ([np.flatnonzero(new != old), new[new != old]] for new, old in pairs)
            add("barrier", [barrier.dead_time, *changes])
        add(method, [*arguments], result and [*result[:2], result.reason.value, result.margin])
        return result


def rebuild(base: TubeBarrier, difference: list[Any]) -> TubeBarrier:
    barrier = base.copy()
    barrier.dead_time, *changes = difference
    for name, (places, values) in zip(LEARNED, changes, strict=True):
        getattr(barrier, name).flat[places] = values
    barrier.check_values()
    return barrier


def rebuild_from_version_1(
    base: TubeBarrier, body: np.ndarray, difference: list[Any]
) -> TubeBarrier:
    """`base`, joined with all that the shield of a version 1 journal had learned online."""
    barrier, rows = base.copy(), len(base.stops)
    sweeps, turns = np.tile(body, (rows, 1)), base.turn.max(axis=1).astype(float)
    dead_time, _, *changes = difference
    arrays = barrier.overhang, sweeps, turns, barrier.lag, barrier.stops
    for array, (places, values) in zip(arrays, changes, strict=True):
        array.flat[places] = np.maximum(array.flat[places], values)
    # The entries that did not change are unknown. The present tubes' reach stands in for them.
    grown = np.flatnonzero((sweeps > body).any(axis=1))
    sweeps = np.maximum(sweeps[grown], base.reach[grown].min(axis=1) + body)
    tubes = migration.tubes_within(body, sweeps, turns[grown], base.grid, grown)
    for own, learned in zip(barrier.observed, tubes, strict=True):
        own[grown] = np.maximum(own[grown], learned)
    barrier.dead_time = max(base.dead_time, dead_time)
    barrier.check_values()
    return barrier


def restore_from_version_1(shield: Shield, state: list[list[Any]], following: bool) -> None:
    """Its latches and marks. Unless `shield` has been `following` it, also its odometry.

    What it knew of its surroundings has to be seen again.
    """
    (emergency_stop, damage, budget, learning, *_), _, _, (history, *_), _, _, (marks, _), *_ = (
        state
    )
    if not following:
        shield.reset()
        for taken, odometry in history:
            shield.odometry(taken, odometry._replace(stamp=0.0))
    latches = shield.latches._replace(emergency_stop=emergency_stop, damage=damage, marks=marks)
    shield.latch(latches._replace(damage_budget=budget, learning=learning))
