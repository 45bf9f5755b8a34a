"""Where a robot keeps what outlasts a restart."""

import hashlib
import json
import os
from pathlib import Path

from crl_shield.robot.profile import Profile
from crl_shield.support.paths import user_path


def default_folder(profile: Profile, namespace: str) -> Path:
    """One folder per robot: its build, its ROS domain and its namespace."""
    whose = [profile.identity(), os.environ.get("ROS_DOMAIN_ID") or "0", namespace]
    digest = hashlib.sha256(json.dumps(whose, sort_keys=True).encode()).hexdigest()[:12]
    return user_path(os.environ.get("ROS_HOME") or "~/.ros") / "crl_shield" / digest
