import json
import subprocess
import sys

import numpy as np
import pytest
from scenes import shipped

from crl_shield import Shield
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.support.resources import share


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def crl_shield(*arguments, status=0, **options):
    command = [sys.executable, "-m", "crl_shield", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def test_certify_prints_one_json_object_and_fails_on_damage():
    result = json.loads(
        crl_shield(
            "certify", "jackal", "--episodes", 6, "--search", 0, "--seed", 3, "--json"
        ).stdout
    )
    assert (result["episodes"], result["damage"]) == (6, 0)
    assert result["distance_m"] > 15
    assert result["upper_bound_95"] == pytest.approx(1 - 0.05 ** (1 / 6))
    text = crl_shield(
        "certify", "jackal", "--episodes", 6, "--search", 0, "--empty-barrier", status=1
    ).stdout
    assert "chance of damage per episode" in text


def test_certify_in_a_real_building(data, write_profile):
    robot = write_profile(shield={"people": False})
    world = data / "maps/intel/intel.yaml"
    result = json.loads(
        crl_shield(
            "certify", robot, "--episodes", 9, "--search", 0, "--world", world, "--json"
        ).stdout
    )
    assert (result["damage"], result["distance_m"] > 20) == (0, True)


@pytest.mark.slow
def test_the_shipped_barrier_is_reproduced_from_its_seed(tmp_path):
    result = crl_shield("learn", "jackal", "--json", cwd=tmp_path)
    assert "learning: 100%" in result.stderr
    assert json.loads(result.stdout)["tried_share"] == 1
    learned = TubeBarrier.load(tmp_path / "jackal.npz")
    assert learned.robot == shipped().robot
    # Byte for byte on the same kind of machine. Elsewhere, rounding changes single stops.
    assert np.abs(learned.reach - shipped().reach).mean() < 0.01


def test_from_a_vendors_urdf_to_a_certified_robot(data, write_profile, tmp_path):
    wheels = {"left": "wheel_left_joint", "right": "wheel_right_joint"}
    urdf = str(data / "urdf/turtlebot3_burger.urdf")
    profile = write_profile(
        "turtlebot3_burger", name="mine", urdf=urdf, drive=wheels, shield={"people": False}
    )
    learned = json.loads(crl_shield("learn", profile, "--json", cwd=tmp_path).stdout)
    assert learned["picture"] == str(tmp_path / "mine.png") and (tmp_path / "mine.png").is_file()
    front_left_back_right = Shield(profile, learned["output"]).tables.solid[0][::32]
    assert front_left_back_right == pytest.approx([0.038, 0.089, 0.102, 0.089], abs=0.004)
    arguments = "certify", profile, "--episodes", 30, "--search", 0, "--json"
    result = json.loads(crl_shield(*arguments, cwd=tmp_path).stdout)
    assert (result["damage"], result["distance_m"] > 25) == (0, True)


def test_merge_and_inspect(tmp_path):
    for name, array in (("a", "lag"), ("b", "overhang")):
        barrier = shipped().copy()
        getattr(barrier, array)[0] = 0.125
        barrier.save(tmp_path / name)
    crl_shield("merge", "a", "b", "-o", "ab", cwd=tmp_path)
    crl_shield("merge", "b", "a", "-o", "ba", cwd=tmp_path)
    assert (tmp_path / "ab").read_bytes() == (tmp_path / "ba").read_bytes()
    result = json.loads(crl_shield("inspect", tmp_path / "ab", "--json").stdout)
    assert result["lag_s"] == result["overhang_m"] == 0.125
    assert "barrier for turtlebot4" in crl_shield("inspect", "turtlebot4").stdout
    assert "exists" in crl_shield("merge", "a", "-o", "ab", status=2, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["certify", "jakal"], "neither a profile file"),
        (["certify", "jackal", "--episodes", 0], "outside 1 to"),
        (["certify", "jackal", "--world", "none.yaml"], "neither a map"),
        (
            ["certify", "jackal", "--barrier", share() / "config/barriers/turtlebot4.npz"],
            "another robot",
        ),
        (["learn", "jackal", "-o", "/no/such/folder/b.npz"], "can be written to"),
        (["inspect", __file__], "not a barrier file"),
    ],
)
def test_bad_arguments_get_a_message_and_no_output(arguments, message):
    result = crl_shield(*arguments, "--json", status=2)
    assert message in result.stderr
    assert result.stdout == ""
