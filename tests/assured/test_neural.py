"""The neural barrier against a closed form, and `ShieldWrapper` on every kind of space."""

import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.utils.env_checker import check_env
from integrator import Integrator, against_the_closed_form, reckless

from crl_shield import PDQN, ShieldWrapper, TabularBarrier
from crl_shield.assured.certify import certify
from crl_shield.assured.wrappers import CostInInfo
from crl_shield.barrier import transitions
from crl_shield.barrier.neural import NeuralBarrier
from crl_shield.cli.main import main
from crl_shield.support.errors import InputError

gymnasium.register("Integrator-v0", Integrator)


def logged(env, steps, convert=lambda a: a):
    """Reckless driving with no shield."""
    rng, log, s = np.random.default_rng(0), [], env.reset(seed=0)[0]
    for step in range(steps):
        if step % 15 == 0:
            a = convert(rng.uniform(-2, 2, 1).clip(-1, 1).astype("f"))
        s_next, _, terminated, truncated, info = env.step(a)
        log.append((s, a, s_next, info["cost"], terminated))
        s = env.reset()[0] if terminated or truncated else s_next
    return log


@pytest.fixture(scope="module")
def learned():
    env = ShieldWrapper(Integrator(), seed=0)
    return env.barrier, reckless(env, 9000, 0)


@pytest.fixture
def frozen(learned):
    return ShieldWrapper(Integrator(), barrier=learned[0], frozen=True)


def test_it_learns_the_closed_form_safe_set_from_a_few_crashes(learned):
    barrier, shielded = learned
    unshielded, match = reckless(Integrator(), 9000, 0), against_the_closed_form(barrier, 41)
    assert shielded["violations"] < unshielded["violations"] / 8
    assert shielded["distance"] > unshielded["distance"] / 2
    assert match["unsafe_allowed"] < 0.02 and match["safe_kept"] > 0.85


def test_a_safe_action_passes_untouched_and_another_becomes_a_near_one(frozen):
    frozen.reset(seed=0)
    frozen.unwrapped.x, frozen._last = 0.0, np.zeros(2, "f")
    push, infos = np.ones(1, "f"), []
    while len(infos) < 100:
        infos.append(frozen.step(push)[4])
    assert infos[0]["executed_action"] is push and not infos[0]["replaced"]
    assert not any(info["damage"] for info in infos) and 0.8 < frozen.unwrapped.x < 1
    replaced = [info["executed_action"] for info in infos if info["replaced"]]
    assert all(action in frozen.action_space for action in replaced)
    assert min(replaced) < -0.7 and max(replaced) > -0.2
    assert frozen.barrier.seen.count == 9000
    check_env(frozen, skip_render_check=True)


def test_it_is_saved_and_loaded_and_frozen_needs_no_torch(learned, tmp_path):
    learned[0].save(path := tmp_path / "b.npz")
    loaded, states = NeuralBarrier.load(path), np.random.default_rng(0).uniform(-1, 1, (200, 2))
    expected = [learned[0].allows(s, [1]) for s in states]
    assert [loaded.allows(s, [1]) for s in states] == expected and 20 < sum(expected) < 180
    loaded.fit()
    assert against_the_closed_form(loaded, 21)["safe_kept"] > 0.75
    program = (
        "import sys; sys.modules['torch'] = None\n"
        "from crl_shield.barrier.neural import NeuralBarrier\n"
        "print(NeuralBarrier.load(sys.argv[1]).allows([0.8, 1.0], [1]))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path]) == b"False\n"
    with pytest.raises(InputError, match="of kind 'neural', not 'tabular'"):
        TabularBarrier.load(path)


def test_certify_measures_it_with_a_bound(learned, tmp_path, capsys, monkeypatch):
    blank = certify(
        Integrator(),
        NeuralBarrier(Integrator.observation_space, Integrator.action_space),
        episodes=20,
    )
    assert blank.damage > 15 and blank.unchanged_share == 1
    learned[0].save(tmp_path / "b.npz")
    monkeypatch.chdir(tmp_path)
    main(["certify", "Integrator-v0", "--barrier", "b.npz", "--episodes", "40", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["damage"] / 40 < result["upper_bound_95"] < 0.2 and result["mean_reward"] > 1
    assert main(["certify", "jackal", "--barrier", "b.npz"]) == 2
    assert "needs a Gymnasium id" in capsys.readouterr().err
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    (tmp_path / "beside.py").write_text("import integrator")
    main(["certify", "beside:Integrator-v0", "--barrier", "b.npz", "--episodes", "2", "--json"])
    assert json.loads(capsys.readouterr().out)["episodes"] == 2


class Geared(gymnasium.Wrapper):
    """Dict observations. Push left or right, fully or by a parameter, or coast."""

    def __init__(self, hybrid):
        super().__init__(Integrator())
        self.observation_space = Dict(x=Box(-3, 3, (1,)), v=Box(-3, 3, (1,)))
        self.action_space = (
            Tuple([Discrete(3), Box(0, 1), Box(0, 1, (0,)), Box(0, 1)]) if hybrid else Discrete(3)
        )

    def from_push(self, a):
        k, size = int(np.sign(a[0].round())) + 1, np.abs(a)
        return k if isinstance(self.action_space, Discrete) else (k, size, np.zeros(0, "f"), size)

    def reset(self, **keywords):
        state, info = self.env.reset(**keywords)
        return {"x": state[:1], "v": state[1:]}, info

    def step(self, action):
        assert action in self.action_space
        push = action - 1 if np.isscalar(action) else (action[0] - 1) * action[1 + action[0]].sum()
        state, *rest = self.env.step([push])
        return {"x": state[:1], "v": state[1:]}, *rest


@pytest.mark.parametrize("hybrid", [False, True])
def test_pretrained_from_a_log_with_dict_observations(hybrid):
    inner = Geared(hybrid)
    barrier = NeuralBarrier(inner.observation_space, inner.action_space, seed=0)
    barrier.pretrain(logged(inner, 4000, inner.from_push), rounds=6)
    assert barrier.allowed({"x": [0], "v": [0]}).all()
    assert not barrier.allowed({"x": [0.8], "v": [1]}).any()
    env = ShieldWrapper(inner, barrier=barrier, frozen=True)
    result = reckless(env, 2000, 1, inner.from_push)
    assert result["violations"] <= 1 and result["distance"] > 15
    if hybrid:
        episodes = PDQN(env, seed=0, hidden=16, warm_up=200).learn(1000).episodes
        assert len(episodes) >= 4 and sum(episode.cost for episode in episodes) <= 1


def test_stable_baselines3_learns_behind_it_unmodified(frozen):
    model = pytest.importorskip("stable_baselines3").PPO("MlpPolicy", frozen, n_steps=512, seed=0)
    lengths = [episode["l"] for episode in model.learn(1024).ep_info_buffer]
    assert len(lengths) >= 4 and lengths.count(200) >= len(lengths) - 1


class SixValues(Integrator):
    def step(self, action):
        state, reward, terminated, truncated, info = super().step(action)
        return state, reward, info["cost"], terminated, truncated, {}


def test_six_values_need_the_adapter():
    with pytest.raises(InputError, match="CostInInfo"):
        reckless(ShieldWrapper(SixValues()), 1, 0)
    env = ShieldWrapper(CostInInfo(SixValues()), frozen=True)
    assert reckless(env, 500, 0) == reckless(Integrator(), 500, 0)


def test_memory_is_bounded_and_keeps_the_damage(monkeypatch):
    monkeypatch.setattr(transitions, "CAPACITY", 5000)
    seen = transitions.Transitions(1, 1)
    for step in range(20_000):
        seen.add(*np.full((3, 1), step), step in (100, 7001), False)
    assert len(seen.rows) < 2000 and seen.rows[seen.rows[:, -2] > 0, 0].tolist() == [100, 7001]


def test_bad_input_is_refused_by_name(frozen):
    blank = NeuralBarrier(Integrator.observation_space, Integrator.action_space)
    frozen.reset()
    for act, message in [
        (lambda: frozen.step([np.nan]), "not an action of this space"),
        (lambda: frozen.step([0, 0]), "not an action of this space"),
        (lambda: ShieldWrapper(Geared(True), barrier=frozen.barrier), "other observations"),
        (lambda: NeuralBarrier(Box(0, 1, (84, 84)), Discrete(2)), "up to 2000 observed"),
        (lambda: ShieldWrapper(Integrator(), budget=1), "a budget needs Discrete"),
        (
            lambda: blank.pretrain([([0, 0], [0], [0, np.inf], 0)]),
            "transition 0: .* NaN or infinity",
        ),
        (lambda: blank.pretrain([([0, 0], [0], [0, 0], 0.5)]), "damage must be 0 or 1"),
        (lambda: blank.pretrain([([0, 0], [0], [0, 0], 0)]), "both steps with damage and"),
    ]:
        with pytest.raises(InputError, match=message):
            act()
