"""Where a robot keeps what outlasts a restart."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from crl_shield.robot.identity import without_chassis
from crl_shield.robot.profile import Profile
from crl_shield.shield.barrier_file import KINDS, find_barrier
from crl_shield.support.archive import ROBOT_BARRIER
from crl_shield.support.errors import InputError
from crl_shield.support.paths import user_path


def default_folder(profile: Profile, namespace: str, barrier: str = "") -> Path:
    """One folder per robot: its build, its ROS domain and its namespace.

    The URDF counts as its barrier knows it, so a change that keeps the barrier keeps the folder.
    """
    robot = without_chassis(profile.identity())
    # The node says what is wrong with a barrier when it loads that itself.
    with suppress(InputError, LookupError, TypeError):
        path = find_barrier(profile, barrier)
        header, arrays = ROBOT_BARRIER.read(path, *KINDS, leave_out=("reach", "rates"))
        meshed = "probed" in arrays and bool(arrays["probed"].any())  # meshes are not in "urdf"
        keys = ["urdf", *["chassis.reach"] * meshed]
        robot |= {key: header["robot"][key] for key in keys if key in header["robot"]}
    whose = [robot, os.environ.get("ROS_DOMAIN_ID") or "0", namespace]
    digest = hashlib.sha256(json.dumps(whose, sort_keys=True).encode()).hexdigest()[:12]
    return user_path(os.environ.get("ROS_HOME") or "~/.ros") / "crl_shield" / digest
