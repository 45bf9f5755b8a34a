"""P-DQN against its equations and a known optimum, and in every kind of environment."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from crl_shield import PDQN
from crl_shield.neural.actions import Actions
from crl_shield.neural.layers import split
from crl_shield.neural.network import Network
from crl_shield.pdqn.learner import NEARBY
from crl_shield.pdqn.policy import Policy, layer_sizes
from crl_shield.support.errors import InputError

BOXES = [Box(0, 4, (1,)), Box(-1, 1, (2,)), Box(0, 1, (0,))]
FORMS = {
    "nested": Tuple([Discrete(3), Tuple(BOXES)]),
    "flat": Tuple([Discrete(3, start=5), *BOXES]),
    "shared": Tuple([Discrete(3), Box(np.array([0, -1, -1]), np.array([4, 1, 1]), dtype=float)]),
}
QUICK = {"hidden": (32, 32), "batch": 64, "warm_up": 100, "exploration": 300}
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


class Toy(gymnasium.Env):
    """Two steps, each with s in [−1, 1]. The best return is 2: for s < 0, action 0 with x = 2 + s;
    otherwise action 1 with x = (s, −s). Action 2 pays 0.3. With `masked`, only 1 and 2 are allowed.
    """

    observation_space = Dict(s=Box(-1, 1, (1,)), stage=Discrete(3))

    def __init__(self, form="nested", masked=None):
        self.action_space, self.masked, self.taken = FORMS[form], masked, []
        if masked == "method":
            self.action_masks = lambda: np.array([False, True, True])

    def observe(self):
        self.s = self.np_random.uniform(-1, 1)
        info = {"action_mask": np.array([0, 1, 1])} if self.masked == "info" else {}
        return {"s": np.array([self.s], np.float32), "stage": self.stage}, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stage = 0
        return self.observe()

    def step(self, action):
        assert action in self.action_space
        k, s = action[0] - self.action_space[0].start, self.s
        x = np.hstack(action[1] if isinstance(action[1], tuple) else action[1:])
        rewards = (s < 0) - abs(x[0] - 2 - s), (s >= 0) - np.hypot(x[1] - s, x[2] + s), 0.3
        self.taken.append(k)
        self.stage += 1
        observation, info = self.observe()
        return observation, rewards[k], self.stage == 2, False, info


def mean_return(agent, env, episodes=100):
    total = 0
    for seed in range(episodes):
        observation, _ = env.reset(seed=seed)
        for _ in range(2):
            observation, reward, *_ = env.step(agent.predict(observation))
            total += reward
    return total / episodes


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("form", "multi_pass"), [("nested", True), ("flat", False), ("shared", True)]
)
def test_it_finds_a_known_optimum(form, multi_pass, device):
    settings = {**QUICK, "multi_pass": multi_pass, "device": device, "updates_per_step": 1}
    agent = PDQN(Toy(form), seed=0, actor_rate=1e-3, **settings).learn(4000)
    assert mean_return(agent, Toy(form)) > 1.7


@pytest.mark.parametrize("multi_pass", [True, False])
@pytest.mark.parametrize(("critics", "leaps"), [(1, 0), (2, 5)])
def test_losses_and_gradients_equal_a_direct_transcription(multi_pass, critics, leaps):
    settings = {"multi_pass": multi_pass, "critics": critics, "leaps": leaps, "smoothing": 0}
    agent = PDQN(Toy(masked="info"), seed=1, **{**QUICK, "batch": 16}, **settings).learn(400)
    learner, replay, spaces = agent.learner, agent.replay, agent.policy
    rows, owns = replay.rows[:16].copy(), torch.tensor(spaces.actions.owns)
    rows[::3, -1] = 0.9  # so that some bootstrap
    batch = learner.prepare(replay, rows.copy())
    learner.actor_gradient(replay, batch, learner.critic_gradient(replay, batch))

    actor_sizes, critic_sizes = layer_sizes(spaces.observations, spaces.actions, QUICK["hidden"])
    theta, omega = (n.weights.clone().requires_grad_() for n in (learner.actor, learner.critic))

    def network(weights, sizes, copies, copy, inputs):
        for depth, (matrix, bias) in enumerate(split(weights, sizes, copies)):
            inputs = matrix[copy] @ (inputs.relu() if depth else inputs) + bias[copy]
        return inputs

    def q(weights, s, k, x, copy=0):
        both = torch.cat([s, x * owns[k] if multi_pass else x])
        return network(weights, critic_sizes, critics, copy, both)[k]

    critic_losses, actor_loss, actor_gradient = torch.zeros(critics), 0, 0
    for row in rows:
        s, s_next = (
            torch.tensor(spaces.observations.standardise(row[p])) for p in (replay.s, replay.s_next)
        )
        x, k, reward = torch.tensor(row[replay.x]), int(row[-3]), row[-2] * learner.reward_gain
        x_next = network(learner.actor.target, actor_sizes, 1, 0, s_next).clamp(-1, 1)
        best = max(
            min(q(learner.critic.target, s_next, j, x_next, c) for c in range(critics))
            for j in (1, 2)
        )
        y = reward + row[-1] * best
        critic_losses += (
            torch.stack([(q(omega, s, k, x, c) - y) ** 2 / 2 for c in range(critics)]) / 16
        )

        raw = network(theta, actor_sizes, 1, 0, s)
        mine = raw.detach().clamp(-1, 1).requires_grad_()
        loss = -sum(q(omega.detach(), s, j, mine) for j in range(3)) / 16
        (slope,) = torch.autograd.grad(loss, mine)
        with torch.no_grad():
            away, better = (mine - x) * owns[k], (q(omega, s, k, x) - q(omega, s, k, mine)).relu()
            slope += leaps * better * away / (away @ away + NEARBY) / 16
            slope *= torch.where(slope < 0, 1 - raw, 1 + raw) / 2
        actor_loss += loss.item()
        actor_gradient += torch.autograd.grad(raw, theta, slope)[0]
    assert learner.losses() == pytest.approx((critic_losses[0].item(), actor_loss), rel=1e-4)
    (critic_gradient,) = torch.autograd.grad(critic_losses.sum(), omega)
    torch.testing.assert_close(learner.critic.gradient, critic_gradient)
    torch.testing.assert_close(learner.actor.gradient, actor_gradient)


def test_the_optimiser_is_adam():
    network = Network([3, 4, 2], 1, np.random.default_rng(0), torch.device("cpu"))
    weights = network.weights.clone().requires_grad_()
    adam, target = torch.optim.Adam([weights], 0.01), network.target.clone()
    for seed in range(20):
        weights.grad = torch.randn(len(weights), generator=torch.Generator().manual_seed(seed))
        network.gradient.copy_(weights.grad)
        network.descend(0.01, 0.25)
        adam.step()
        target = 0.75 * target + 0.25 * weights.detach()
    torch.testing.assert_close(network.state[:2], torch.stack([weights.detach(), target]))


class Count(gymnasium.Env):
    """Observes t, pays 2ᵗ, and ends after three steps."""

    observation_space, action_space = Box(0, 9, (1,)), FORMS["nested"]

    def __init__(self, terminates, executed=None):
        self.terminates, self.info = terminates, {"executed_action": executed} if executed else {}

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, "f"), {}

    def step(self, action):
        self.t += 1
        last = self.t == 3
        ends = last and self.terminates, last and not self.terminates
        return np.full(1, self.t, "f"), 2.0 ** (self.t - 1), *ends, self.info


def stored(env, steps):
    """s, s′, the return and the discount of what a greedy agent remembers."""
    agent = PDQN(env, seed=0, gamma=0.5, n_step=2, epsilon=0, exploration=1, warm_up=1000)
    agent.steps = 10**9
    replay = agent.learn(steps).replay
    return np.hstack(
        [replay.rows[:, part] for part in (replay.s, replay.s_next, slice(-2, None))]
    ), replay


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize("terminates", [True, False])
def test_n_step_targets_bootstrap_through_truncation_only(mode, terminates):
    env = (
        SyncVectorEnv([lambda: Count(terminates)] * 2, autoreset_mode=mode)
        if mode
        else Count(terminates)
    )
    rows, goes_on = stored(env, 12)[0], not terminates
    episode = [[0, 2, 2, 0.25], [1, 3, 4, 0.25 * goes_on], [2, 3, 4, 0.5 * goes_on]]
    assert sorted(rows.tolist()) == sorted(episode * 4)


@pytest.mark.parametrize("vector", [False, True])
def test_what_was_executed_is_remembered_beside_what_was_asked(vector):
    executed = 0, (np.array([3.0]), np.zeros(2), np.zeros(0))
    env = SyncVectorEnv([lambda: Count(True, executed)]) if vector else Count(True, executed)
    rows, replay = stored(env, 3)
    assert np.array_equal(rows[::2], rows[1::2])
    assert replay.rows[1::2, [replay.x.start, -3]].tolist() == [[0.5, 0]] * 3


@pytest.mark.parametrize("masked", ["info", "method"])
@pytest.mark.parametrize("vector", [False, True])
def test_masks_hold_in_acting_and_in_targets(masked, vector):
    toy = Toy(masked=masked)
    agent = PDQN(SyncVectorEnv([lambda: toy]) if vector else toy, seed=0, **QUICK).learn(300)
    assert set(toy.taken) == {1, 2}
    assert not agent.replay.rows[:, agent.replay.allowed.start].any()
    observation = toy.reset()[0]
    assert [agent.predict(observation, mask)[0] for mask in np.eye(3)] == [0, 1, 2]
    with pytest.raises(InputError, match="allows an action"):
        agent.predict(observation, [0, 0, 0])


def test_seeded_runs_repeat_however_they_are_divided():
    whole = PDQN(Toy(), seed=3, **QUICK).learn(401)
    parts = PDQN(Toy(), seed=3, **QUICK).learn(151).learn(250)
    other = PDQN(Toy(), seed=4, **QUICK).learn(401)
    assert torch.equal(whole.learner.critic.state, parts.learner.critic.state)
    assert whole.episodes == parts.episodes != other.episodes


@pytest.mark.parametrize("device", DEVICES)
def test_a_checkpoint_resumes_and_acts_without_torch(tmp_path, device):
    agent = PDQN(Toy(), seed=0, replay=256, device=device, **QUICK).learn(
        400, log_dir=tmp_path / "logs"
    )
    agent.save(path := tmp_path / "agent")
    fresh = PDQN(Toy())
    fresh.load(path, device=device)
    loaded = PDQN.load(path, Toy(), device=device)
    agent._outcomes = None  # as after loading, it starts a new episode
    for each in agent, fresh, loaded:
        each.learn(200)
        assert torch.equal(each.learner.actor.state, agent.learner.actor.state)
        assert (each.steps, each.episodes) == (600, agent.episodes)
    logs = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert len(logs.Scalars("episode/reward")) == 200

    agent.policy.save(small := tmp_path / "policy.npz")
    observation = {"s": [0.5], "stage": 0}
    program = (
        "import sys; sys.modules.update(torch=None, gymnasium=None)\n"
        "from crl_shield.pdqn.policy import Policy\n"
        f"print(Policy.load(sys.argv[1]).predict({observation}))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, small], text=True)
    assert (
        printed.strip()
        == str(agent.predict(observation))
        == str(PDQN.load(small).predict(observation))
    )
    with pytest.raises(InputError, match="no environment"):
        PDQN.load(path).learn(1)
    with pytest.raises(InputError, match="other actions"):
        PDQN.load(path, Toy("flat"))
    with pytest.raises(InputError, match=r"hidden: .* fixed"):
        PDQN.load(path, hidden=8)
    small.write_bytes(small.read_bytes()[:-50])
    with pytest.raises(InputError, match="not a policy file, or damaged"):
        Policy.load(small)


@given(
    st.sampled_from([*FORMS.values(), Box(-0.1, 0.7, (2, 2)), Discrete(4, start=-1)]), st.randoms()
)
def test_every_action_is_in_its_space_and_reads_back(space, random):
    actions = Actions.of(space)
    k = random.randrange(actions.n)
    x = np.array([random.choice([-1, 1, random.uniform(-1, 1)]) for _ in range(actions.size)])
    assert actions.action(k, x) in space
    assert actions.read(actions.action(k, x)) == (k, pytest.approx(x * actions.owns[k], abs=1e-6))


def test_a_shared_box_can_be_divided():
    actions = Actions.of(FORMS["shared"], [[0], [1, 2], []])
    assert [actions.action(k, np.ones(3))[1].tolist() for k in range(3)] == [
        [4, 0, 0],
        [2, 1, 1],
        [2, 0, 0],
    ]


def test_actions_without_any_parameters_are_plain_q_learning():
    env = Count(True)
    env.action_space = Tuple([Discrete(2), Box(0, 1, (0,))])
    assert PDQN(env, seed=0, **QUICK).learn(200).predict([0]) in env.action_space


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"action_space": Discrete(3)}, {}, "needs a hybrid action space"),
        ({"action_space": Box(0, 1)}, {}, "needs a hybrid action space"),
        ({"action_space": MultiDiscrete([2, 2])}, {}, "is not Box, Discrete, Tuple"),
        ({"action_space": Tuple([Discrete(3), Tuple(BOXES[:2])])}, {}, "3 actions need as many"),
        ({"action_space": Tuple([Discrete(3), Box(0, np.inf)])}, {}, "finite bounds"),
        ({"observation_space": Text(3)}, {}, "observations must be"),
        ({"observation_space": Box(0, 1, (2,))}, {}, "expected 2 numbers"),
        ({"reset": lambda seed: ([np.nan], {})}, {}, "has NaN"),
        ({"step": lambda _: ([0], np.nan, False, False, {})}, {}, "reward at step 0 is nan"),
        ({}, {"gama": 0.9}, "did you mean gamma"),
        ({}, {"device": "gpu"}, "device: 'gpu' cannot be used"),
        ({}, {"parameters": [[0], [1], []]}, "only for a shared Box"),
    ],
)
def test_bad_input_is_refused_by_name(change, settings, message):
    env = Count(True)
    vars(env).update(change)
    with pytest.raises(InputError, match=message):
        PDQN(env, **settings).learn(1)
