import os
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, settings

from crl_shield.robot.profile import load_profile, profile_path
from crl_shield.support.processes import private_ros_environment

os.environ.update(private_ros_environment())
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_ros_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def data():
    """Real maps, BARN worlds and a vendor's URDF, which are not part of the project."""
    beside = Path(__file__).resolve().parents[2] / "shared/data"
    folder = Path(os.environ.get("CRL_SHIELD_DATA", beside))
    if not folder.is_dir():
        pytest.skip("no outside data: set CRL_SHIELD_DATA to its folder")
    return folder


@pytest.fixture
def write_profile(tmp_path):
    """Save a built-in profile with changes. A mapping updates a section."""

    def write(robot="jackal", **changes):
        values = yaml.safe_load(profile_path(robot).read_bytes())
        values["urdf"] = load_profile(robot).urdf
        for key, value in changes.items():
            values[key] = {**values.get(key, {}), **value} if isinstance(value, dict) else value
        path = tmp_path / "robot.yaml"
        path.write_text(yaml.safe_dump(values))
        return str(path)

    return write
