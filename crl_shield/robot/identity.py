"""Whether a barrier that was learned for one `Profile.identity` holds for another."""

import math
from collections.abc import Mapping
from typing import Any

from crl_shield.robot import chassis

NAMES = "name", "urdf", "drive.left", "drive.right", "drive.wheels", "drive.steering.joints"
"""They do not change how a robot stops. They only stand in for a chassis that is not recorded."""
MEASURED = "drive.steering.wheelbase", "drive.steering.axle", "drive.axle", "drive.track_scale"
"""These are calibrated for each robot, so they may differ by CALIBRATION."""
CALIBRATION = {"rel_tol": 0.02, "abs_tol": 0.003}
GROWTH = 1.25
"""Stops and skids are judged at the body's rim, so its reach may grow by no more than this."""


def without_chassis(robot: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in robot.items() if not key.startswith(chassis.PREFIX)}


def differences(new: Mapping[str, Any], old: Mapping[str, Any], radius: float) -> list[str]:
    """In words, all that rules it out. `radius` is the reach that `old` was learned with, m."""
    plain = without_chassis({**old, **new})
    keys = [key for key in plain if new.get(key) != old.get(key) and key != "limits.reverse"]
    reach = chassis.PREFIX + "reach"
    if reach in new and reach in old:
        keys = [key for key in keys if key not in NAMES and not _calibrated(key, new, old)]
        keys += chassis.differing(new, old)
        keys = ["name"] * bool(keys and new["name"] != old["name"]) + keys
    found = [f"{key} is {new.get(key)} here and was {old.get(key)}" for key in keys]
    if new.get(reach, 0.0) > GROWTH * max(radius, old.get(reach, 0.0)):
        found.append(f"the URDF's shapes reach {new[reach]:.2f} m here, and did {radius:.2f} m")
    return found


def _calibrated(key: str, new: Mapping[str, Any], old: Mapping[str, Any]) -> bool:
    return key in MEASURED and math.isclose(new.get(key, 0.0), old.get(key, 0.0), **CALIBRATION)
