import json

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from crl_shield.cli.main import main
from crl_shield.navigation import task
from crl_shield.robot.profile import load_profile
from crl_shield.sim.goal_env import GoalEnv, evaluate
from crl_shield.support.errors import InputError


def test_the_shipped_policy_reaches_goals_in_new_worlds():
    with GoalEnv() as env:
        check_env(env, skip_render_check=True)
        result = evaluate(env, task.load_policy(env.profile), range(2**32, 2**32 + 30))
    assert result["goals"] >= 27 and not result["damage"]


@pytest.mark.parametrize("shielded", [True, False])
def test_the_executed_action_is_what_the_shield_sent(shielded):
    ahead = task.DRIVE, (np.ones(1, "f"), np.zeros(1, "f"), np.zeros(2, "f"), np.zeros(0, "f"))
    with GoalEnv(world="room", shielded=shielded) as env:
        env.reset(seed=0)
        infos = [env.step(ahead)[4] for _ in range(40)]
    assert all(info["executed_action"] in env.action_space for info in infos)
    assert any(info["cost"] for info in infos) != shielded
    assert (task.command(env.profile, infos[-1]["executed_action"])[0] < 0.5) == shielded


def test_the_command_trains_without_damage_resumes_and_ties_the_policy_to_its_robot(
    tmp_path, capsys
):
    policy, checkpoint = str(tmp_path / "policy.npz"), str(tmp_path / "checkpoint.npz")
    words = [
        "train",
        "pdqn",
        "--steps",
        "600",
        "--evaluate",
        "1",
        "--checkpoint",
        checkpoint,
        "-o",
        policy,
    ]
    assert main(words) == 0
    assert main(words) == 2
    assert "pass --force" in capsys.readouterr().err
    assert main([*words, "--force", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["steps"], result["damage"]) == (1200, 0)
    task.load_policy(load_profile("jackal"), policy)
    with pytest.raises(InputError, match=r"learned for .*jackal"):
        task.load_policy(load_profile("turtlebot4"), policy)
    with pytest.raises(InputError, match="run `crl-shield train pdqn`"):
        task.load_policy(load_profile("turtlebot4"))
