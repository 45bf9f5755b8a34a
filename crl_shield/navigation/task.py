"""Reaching a goal by lidar, as P-DQN sees it: the same in training and in `pdqn_node`."""

import cmath
import math
from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.messages import Odometry, Scan
from crl_shield.navigation.steering import ARRIVED, Steering
from crl_shield.pdqn.policy import Policy
from crl_shield.robot.profile import Profile
from crl_shield.support.errors import InputError
from crl_shield.support.paths import user_path
from crl_shield.support.resources import share

VERSION = 1
PERIOD = 0.2
"""Seconds between actions."""
SECTORS, SIGHT = 24, 5.0
SIZE = SECTORS + 6
DRIVE, TURN, ARC, BRAKE = range(4)
SETTINGS: dict[str, Any] = {"gamma": 0.96, "exploration": 5000, "updates_per_step": 0.5}


def spaces() -> tuple[Any, Any]:
    """Actions: drive(speed), turn(rate), arc(speed, rate) and brake(), in shares of the limits."""
    from gymnasium.spaces import Box, Discrete, Tuple

    parameters = Tuple([Box(-1, 1, (size,)) for size in (1, 1, 2, 0)])
    return Box(-2, 2, (SIZE,)), Tuple([Discrete(4), parameters])


def observe(profile: Profile, goal: complex, odometry: Odometry, scans: list[Scan]) -> np.ndarray:
    """How near the nearest return is in each sector round the base, and in the goal's; the goal's
    distance, cosine and sine; v and ω. `goal` is x + iy in the base frame.
    """
    nearest = np.full(SECTORS, SIGHT)
    for scan in scans:
        points = scan.points(profile.sensors[scan.lidar].placement)
        np.minimum.at(nearest, _sector(np.angle(points)), np.abs(points))
    nearness, (distance, bearing) = 0.5 / np.maximum(nearest, 0.25), cmath.polar(goal)
    direction = min(distance / SIGHT, 1), math.cos(bearing), math.sin(bearing)
    speeds = odometry.linear / profile.limits.linear, odometry.angular / profile.limits.angular
    others = nearness[_sector(np.array(bearing))], *direction, *speeds
    return np.append(nearness, others).clip(-2, 2).astype(np.float32)


def _sector(bearing: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(bearing * (SECTORS / math.tau)).astype(int) % SECTORS)


def command(profile: Profile, action: Any) -> tuple[float, float]:
    k, x = action[0], action[1][action[0]]
    v, w = float(x[0]) if k in (DRIVE, ARC) else 0.0, float(x[-1]) if k in (TURN, ARC) else 0.0
    return v * profile.limits.linear, w * profile.limits.angular


def steering(profile: Profile, policy: Policy) -> Steering:
    """A trained policy acts afresh whenever it is asked, which is smoother than every `PERIOD`."""
    return lambda *seen: command(profile, policy.predict(observe(profile, *seen)))


def executed(profile: Profile, action: Any, sent: list[tuple[float, float]]) -> Any:
    """The action that amounts to the commands that the shield has sent for `action`."""
    if all(each == command(profile, action) for each in sent):
        return action
    v, w = np.mean(sent, axis=0) / (profile.limits.linear, profile.limits.angular)
    parameters = tuple(np.array(x, np.float32) for x in ([v], [w], [v, w], []))
    return (ARC if w else DRIVE) if v else (TURN if w else BRAKE), parameters


def reward(profile: Profile, before: float, after: float, damaged: bool) -> float:
    """From the goal's distances: progress in steps at top speed, +5 on arrival, −10 for damage."""
    progress = (before - after) / (profile.limits.linear * PERIOD)
    return progress + 5 * (after <= ARRIVED) - 10 * damaged


def about(profile: Profile) -> dict[str, Any]:
    """What a policy records of its robot."""
    return {
        "task": VERSION,
        "robot": profile.name,
        "limits": [profile.limits.linear, profile.limits.angular],
    }


def own_policy(profile: Profile) -> Path:
    """Where `crl-shield train pdqn` saves this robot's policy."""
    return profile.folder / f"{profile.name}.policy.npz"


def find_policy(profile: Profile, given: str | Path = "") -> Path | None:
    """The given file, else the one beside the profile, else the shipped one."""
    if given:
        return user_path(given)
    places = own_policy(profile), share() / f"config/policies/{profile.name}.npz"
    return next((path for path in places if path.is_file()), None)


def load_policy(profile: Profile, given: str | Path = "") -> Policy:
    path = find_policy(profile, given)
    if path is None:
        raise InputError(f"{own_policy(profile)} does not exist: run `crl-shield train pdqn`")
    policy = Policy.load(path)
    if policy.about != about(profile):
        raise InputError(
            f"{path}: learned for {policy.about or 'another task'}, not {about(profile)}"
        )
    return policy
