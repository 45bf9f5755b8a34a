import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from problems import Corridor, Gamble

from crl_shield import ShieldWrapper, TabularBarrier
from crl_shield.assured.learners import QLearning, Sarsa
from crl_shield.assured.mdp import FiniteMDP
from crl_shield.assured.wrappers import BudgetWrapper
from crl_shield.support.errors import InputError

TOYS = {
    "FrozenLake-v1": lambda s, reward, ended: ended and s != 15,
    "FrozenLake8x8-v1": lambda s, reward, ended: ended and s != 63,
    "CliffWalking-v1": lambda s, reward, ended: reward == -100,
}


class Witness(gymnasium.Wrapper):
    """Beneath the shield, it keeps a barrier of its own and checks what really gets executed."""

    def __init__(self, name):
        super().__init__(gymnasium.make(name, is_slippery=True, max_episode_steps=200))
        self.rule, self.damage = TOYS[name], 0
        self.known = TabularBarrier(self.observation_space.n, self.action_space.n)

    def reset(self, **options):
        self.s, info = self.env.reset(**options)
        return self.s, info

    def step(self, action):
        assert self.known.allowed(self.s)[action]
        s, reward, terminated, truncated, info = self.env.step(action)
        cost = self.rule(s, reward, terminated)
        self.known.update(self.s, action, s, cost, terminal=terminated)
        self.s, self.action, self.damage = s, action, self.damage + cost
        return s, reward, terminated, truncated, {**info, "cost": float(cost)}


@pytest.mark.parametrize("name", TOYS)
def test_no_pair_known_to_be_unsafe_is_ever_taken(name):
    witness = Witness(name)
    env, replaced = ShieldWrapper(witness, seed=0), 0
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=30_000):
        mask = env.action_masks()
        *_, terminated, truncated, info = env.step(action)
        assert info["executed_action"] == witness.action
        assert info["replaced"] == (not mask[action]) == (witness.action != action)
        replaced += info["replaced"]
        if terminated or truncated:
            env.reset()
    exact = FiniteMDP.from_gymnasium(witness, TOYS[name]).barrier().safe
    assert (env.barrier.safe >= exact).all()
    assert 0 < witness.damage <= (~exact).sum() < replaced


@pytest.mark.parametrize("learner", [QLearning, Sarsa])
def test_assured_learners_cross_the_slippery_cliff_without_falling(learner):
    witness = Witness("CliffWalking-v1")
    agent = learner(ShieldWrapper(witness, seed=0), seed=0)
    training, runs = agent.learn(600), agent.evaluate(50)
    assert sum(episode.damage for episode in training) == witness.damage <= 40
    assert not any(run.damage for run in runs)
    assert np.mean([run.steps for run in runs]) < 110


def test_the_backup_runs_over_allowed_actions_only():
    """Unconstrained, gambling is worth 1 / (1 − γ). Within a budget of 2, it is worth 1 + γ."""
    agent = QLearning(
        ShieldWrapper(BudgetWrapper(Gamble(1.0), 2)), 0, gamma=0.5, alpha=1, epsilon=0.5
    )
    agent.learn(200)
    assert agent.q[[2, 1], 0] == pytest.approx([1.5, 1])


def test_sarsa_values_its_own_exploration_and_runs_repeat():
    def values(learner):
        agent = learner(Gamble(0.0), 3, gamma=0.5, alpha=0.02, epsilon=1)
        agent.learn(3000)
        return agent.q[0, 0]

    assert values(QLearning) == pytest.approx(2, abs=0.01)
    assert values(Sarsa) == values(Sarsa) == pytest.approx(4 / 3, abs=0.15)


def test_a_budget_is_never_exceeded_once_it_is_learned():
    agent = QLearning(ShieldWrapper(Gamble(0.6), budget=5), 0, alpha=0.5)
    agent.learn(100)
    runs = agent.evaluate(300)
    assert {run.damage for run in runs} == {5}
    assert np.mean([run.reward for run in runs]) == pytest.approx(5 / 0.6, rel=0.08)


def test_the_augmented_problem_has_the_barrier_that_the_budgets_predict():
    env = ShieldWrapper(BudgetWrapper(Gamble(0.6), 3), 0)
    plain = ShieldWrapper(Gamble(0.6), budget=3)
    for wrapper in (env, plain):
        QLearning(wrapper, 0, epsilon=1).learn(500)
    for left in range(4):
        assert np.array_equal(env.barrier.allowed(left), plain.barrier.allowed(0, left))


def doomed_lake(**options):
    env = gymnasium.make("FrozenLake-v1", desc=["HHH", "HSH", "HHG"], is_slippery=True)
    env = ShieldWrapper(env, 0, damage=lambda s, reward, ended, *_: ended and not reward, **options)
    with pytest.warns(UserWarning, match="no policy is almost surely safe.*budget of 1"):
        return env, QLearning(env, 0).learn(10)


def test_when_no_policy_is_safe_it_warns_and_does_nothing():
    env, episodes = doomed_lake()
    assert [episode.damage for episode in episodes] == [1] * 4 + [0] * 6
    assert env.action_masks().all()
    assert env.step(0)[3:] == (
        True,
        {"executed_action": None, "replaced": True, "damage": False, "doomed": True},
    )


def test_or_goes_on_if_asked_to():
    _, episodes = doomed_lake(when_doomed="continue")
    assert all(episode.steps == 1 for episode in episodes)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_the_wrappers_pass_check_env():
    shielded = ShieldWrapper(Corridor(), seed=0)
    QLearning(shielded, 0, epsilon=1).learn(100)
    for env in (shielded, BudgetWrapper(Corridor(), 2)):
        check_env(env, skip_render_check=True)


def test_spaces_may_start_anywhere():
    env = gymnasium.wrappers.TransformObservation(
        Gamble(1.0), lambda s: s + 7, gymnasium.spaces.Discrete(1, start=7)
    )
    env = gymnasium.wrappers.TransformAction(
        env, lambda a: a + 1, gymnasium.spaces.Discrete(2, start=-1)
    )
    env = ShieldWrapper(env)
    env.reset()
    assert [env.step(np.array(-1))[4]["executed_action"] for _ in range(2)] == [-1, 0]


def test_what_cannot_be_shielded_is_refused():
    with pytest.raises(InputError, match="observation space must be Discrete"):
        BudgetWrapper(gymnasium.make("CartPole-v1"), 1)
    with pytest.raises(InputError, match=r"the barrier is \(3, 2\)"):
        ShieldWrapper(Gamble(1.0), barrier=TabularBarrier(3, 2))
    for damage, action, message in (
        (None, 0, "no number under 'cost'"),
        (lambda *_: 0.5, 0, "0 or 1"),
        (None, 4, "the action"),
    ):
        env = ShieldWrapper(gymnasium.make("FrozenLake-v1"), damage=damage)
        env.reset(seed=0)
        with pytest.raises(InputError, match=message):
            env.step(action)
        assert env.barrier.safe.all()
