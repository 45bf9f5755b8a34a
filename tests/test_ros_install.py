"""What a ROS workspace installs, and the configurations for real robots."""

import json
import re
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import yaml
from packaging.requirements import Requirement

from crl_shield import Shield
from crl_shield.robot.profile import load_profile
from crl_shield.robot.readers import is_damage
from crl_shield.support.resources import real_robots

ROOT = Path(__file__).parents[1]
LINES = (ROOT / "requirements-ros.txt").read_text().splitlines()
FROM_PIP = [Requirement(line) for line in LINES if line and not line.startswith("#")]
APT_ON_BOTH = "dev hypothesis matplotlib numpy pil pip pytest scipy tqdm yaml"
"""The `python3-` keys that have been looked up in rosdistro, for Ubuntu 22.04 and 24.04."""


def test_rosdep_and_one_pip_step_give_all_that_the_simulator_needs(monkeypatch):
    keys = {each.text for each in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    python = set(re.findall(r">python3-([\w-]+)<", (ROOT / "package.xml").read_text()))
    assert python <= set(APT_ON_BOTH.split())
    package = {}
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("setuptools.setup", lambda **values: package.update(values))
    exec((ROOT / "setup.py").read_text(), {})
    for needed in map(Requirement, package["install_requires"] + package["extras_require"]["sim"]):
        key = {"pillow": "pil", "PyYAML": "yaml"}.get(needed.name, needed.name)
        assert {key, f"python3-{key}"} & keys or needed in FROM_PIP, needed
    installed = {f"{to}/{Path(file).name}" for to, (file,) in package["data_files"]}
    assert set(json.loads((ROOT / "colcon.pkg").read_text())["hooks"]) <= installed


@pytest.mark.parametrize("python", ["3.10", "3.12"])
def test_pip_keeps_the_numpy_that_the_compiled_messages_need(python):
    (numpy,) = (
        each
        for each in FROM_PIP
        if each.name == "numpy" and each.marker.evaluate({"python_version": python})
    )
    assert "2.0" not in numpy.specifier


def test_each_real_robot_fits_a_shipped_barrier():
    assert real_robots() == ["real/jackal", "real/turtlebot3_burger", "real/turtlebot4"]
    for robot in real_robots():
        real = Shield(robot).profile
        assert real.lidar[0].mount.close_to(load_profile(real.name).lidar[0].mount)


def test_which_of_a_turtlebot4s_hazards_are_damage():
    (source,) = load_profile("real/turtlebot4").damage
    messages = [SimpleNamespace(detections=[SimpleNamespace(type=kind)]) for kind in range(6)]
    assert [is_damage(each, source) for each in messages] == [False, *[True] * 4, False]


def test_a_turtlebot4_keeps_its_reflexes_for_drops():
    values = yaml.safe_load((ROOT / "config/create3.yaml").read_text())
    base = values["motion_control"]["ros__parameters"]
    assert base["reflexes_enabled"] and base["reflexes"]["REFLEX_CLIFF"]
