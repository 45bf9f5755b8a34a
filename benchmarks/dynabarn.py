"""DynaBARN's worlds: cylinders that follow keyframes, ignore the robot, and pass through it."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crl_shield.sim.world import World, box

AFTER_JUMP = 1.0
"""A contact this soon after a cylinder has jumped back to its start is counted apart, s."""


class Cylinders:
    """`Movers` for the simulator. They go straight from keyframe to keyframe."""

    def __init__(self, trajectories: list[dict], radius: float) -> None:
        self.radius = self.leg_radius = radius
        self._durations = np.array([each["duration"] for each in trajectories])
        # One timeline holds every loop, one after the other, so that one lookup serves them all.
        self._offsets = np.cumsum(self._durations + 1) - self._durations
        frames = [np.array(each["keyframes"]) for each in trajectories]
        self._times = np.concatenate(
            [offset + each[:, 0] for offset, each in zip(self._offsets, frames, strict=True)]
        )
        self._keyframes = np.vstack(frames)[:, 1:] @ (1, 1j)
        self._time = 0.0
        self.advance(0.0, 0j, 0j)

    def advance(self, seconds: float, robot: complex, robot_velocity: complex) -> None:
        self._time += seconds
        moments = self._offsets + self._time % self._durations
        self.places = np.interp(moments, self._times, self._keyframes)

    def bump(self, index: int, away: complex) -> None:
        """Nothing stops them."""

    def legs(self) -> np.ndarray:
        return self.places[:, None]

    def has_just_jumped(self, index: int, seconds: float) -> bool:
        """At so many `seconds` from the start."""
        loops, since = divmod(seconds, self._durations[index])
        return loops > 0 and since < AFTER_JUMP


class Dynabarn(NamedTuple):
    arena: World
    goal: complex
    tolerance: float
    timeout: float
    radius: float
    worlds: list[list[dict]]
    """Each world's trajectories."""


def load_dynabarn(folder: Path) -> Dynabarn:
    path = folder / "dynabarn60.json" if folder.is_dir() else folder
    if not path.is_file():
        sys.exit(f"{folder}: expected DynaBARN's dynabarn60.json")
    data = json.loads(path.read_text())
    walls = [box(*wall["pose"][:2], *wall["size"][:2], wall["pose"][5]) for wall in data["walls"]]
    return Dynabarn(
        World(np.array(walls), tuple(map(float, data["start"]))),
        complex(*data["goal"]),
        data["goal_tolerance"],
        data["timeout"],
        data["radius"],
        [[data["trajectories"][name] for name in names] for names in data["worlds"]],
    )
