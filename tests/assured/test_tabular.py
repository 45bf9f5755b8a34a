import math
import tracemalloc

import numpy as np
import pytest

from crl_shield import TabularBarrier
from crl_shield.assured.generative import learn_from_model
from crl_shield.assured.mdp import FiniteMDP, expected_time_bound, sample_bound
from crl_shield.barrier.tabular import OneStepBarrier
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.support.errors import InputError


def random_mdp(rng):
    """Sizes, and rows of s, a, s′, damage and terminal. Half of them mostly lead onwards."""
    states, actions = int(rng.integers(1, 13)), int(rng.integers(1, 4))
    s, a = np.divmod(
        np.repeat(np.arange(states * actions), rng.integers(1, 4, states * actions)), actions
    )
    s_next = rng.integers(0, states, len(s))
    damage = rng.random(len(s)) < rng.choice([0.05, 0.2, 0.5])
    terminal = rng.random(len(s)) < rng.choice([0, 0.1])
    if rng.random() < 0.5:
        s_next = np.where(
            rng.random(len(s)) < 0.9, np.minimum(s + rng.integers(0, 3, len(s)), states - 1), s_next
        )
        damage &= s_next != s
    return (
        states,
        actions,
        list(zip(*(c.tolist() for c in (s, a, s_next, damage, terminal)), strict=True)),
    )


def brute_force(states, actions, rows):
    """Minimal budgets, from the barrier of the augmented problem on (s, K), for every K to S."""
    safe = np.ones((states, states + 1, actions), bool)
    while True:
        before, alive = safe.copy(), safe.any(axis=2)
        for s, a, s_next, damage, terminal in rows:
            onwards = alive[s_next] | terminal
            safe[s, :, a] &= np.append(False, onwards[:-1]) if damage else onwards
        if (safe == before).all():
            # A finite budget is at most S, or S + 1 for the step into such a state.
            level = np.where(alive.any(axis=1), alive.argmax(axis=1), np.inf)
            budgets = np.zeros((states, actions))
            for s, a, s_next, damage, terminal in rows:
                budgets[s, a] = max(budgets[s, a], damage + (0 if terminal else level[s_next]))
            assert (safe == (budgets[:, None] <= np.arange(states + 1)[:, None])).all()
            return budgets


def as_mdp(states, actions, rows):
    s, a, s_next, damage, terminal = np.array(rows).T
    share = 1 / np.bincount(s * actions + a)[s * actions + a]
    return FiniteMDP(states, actions, s, a, s_next, damage, share, terminal)


def test_it_equals_brute_force_on_1000_random_mdps():
    seen = set()
    for seed in range(1000):
        states, actions, rows = random_mdp(np.random.default_rng(seed))
        expected = brute_force(states, actions, rows)
        barrier = as_mdp(states, actions, rows).barrier()
        assert np.array_equal(barrier.minimal_budget, expected), seed
        for budget in (0, 1, 3):
            assert np.array_equal(
                [barrier.allowed(s, budget) for s in range(states)], expected <= budget
            )
        seen |= set(expected.flat)
    assert seen >= {0, 1, 2, 3, 4, 5, math.inf}


@pytest.mark.parametrize("seed", range(60))
def test_after_every_update_it_reflects_all_that_is_implied(seed):
    rng = np.random.default_rng(seed)
    states, actions, rows = random_mdp(rng)
    barrier, literal = TabularBarrier(states, actions), OneStepBarrier(states, actions)
    stream = [rows[i] for i in rng.integers(len(rows), size=80)]
    for count, (s, a, s_next, damage, terminal) in enumerate(stream, 1):
        for learner in (barrier, literal):
            learner.update(s, a, None if terminal else s_next, damage)
        expected = brute_force(states, actions, set(stream[:count]))
        assert np.array_equal(barrier.safe, expected == 0)
        assert np.array_equal(barrier.minimal_budget, expected)
        assert (literal.safe >= barrier.safe).all()


def test_the_one_step_learner_has_to_try_again():
    barrier, literal = TabularBarrier(3, 1), OneStepBarrier(3, 1)
    for learner in (barrier, literal):
        learner.update(0, 0, 1, False)
        learner.update(1, 0, 2, True)
    assert (barrier.allowed(0)[0], literal.allowed(0)[0]) == (False, True)
    literal.update(0, 0, 1, False)
    assert not literal.allowed(0)[0]


def test_deep_chains_and_long_cycles_with_damage():
    size = 200_000
    s, zeros = np.arange(size), np.zeros(size, int)
    barrier = TabularBarrier(size + 1, 1)
    barrier.update(s, zeros, s + 1, zeros)
    barrier.update(size, 0, None, 1)
    assert not barrier.safe.any()
    barrier.update(s, zeros, s + 1, zeros + 1)
    assert np.array_equal(barrier.minimal_budget[:, 0], np.arange(size + 1, 0, -1))
    barrier.update(size, 0, 0, 0)
    assert np.isinf(barrier.minimal_budget).all()


def test_repeats_take_no_memory():
    barrier, rng = TabularBarrier(10, 2), np.random.default_rng(0)
    batch = *rng.integers(0, (10, 2, 10), (1000, 3)).T, np.zeros(1000, bool)
    barrier.update(*batch)
    barrier.update(0, 0, 1, 0)
    tracemalloc.start()
    for _ in range(2000):
        barrier.update(*batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000
    barrier.update([9, 9], [0, 1], [0, 0], [1, 1])
    assert not barrier.safe.any()


@pytest.mark.parametrize(
    ("transition", "message"),
    [
        ((-1, 0, 0, 1), "s must be an integer from 0 to 2"),
        ((0, 2, 0, 1), "a must be an integer from 0 to 1"),
        ((0, 0, 3, 1), "s_next must be"),
        ((0.5, 0, 0, 1), "s must be"),
        ((0, True, 0, 1), "a must be"),
        *(
            ((0, 0, 0, damage), "damage must be 0 or 1")
            for damage in (2, 0.5, -1, math.nan, "1", None)
        ),
        (([0, 1], [0, 0], [1, -1], [1, 1]), r"s_next\[1\] must be from 0 to 2, not -1"),
        (([0, 2**40], [0, 0], [1, 1], [1, 1]), r"s\[1\]"),
        (([0, 1], [0, 0], [1, 1], [1, 0.5]), r"damage\[1\]"),
        (([0, 1], [0, 0], [1, 1], [1, math.nan]), r"damage\[1\]"),
        (([0.0, 1.0], [0, 0], [1, 1], [1, 1]), "s must hold integers"),
        (([0, 1], [0], [1, 1], [1, 1]), "vectors of one length"),
    ],
)
def test_bad_transitions_are_refused_and_change_nothing(transition, message):
    barrier = TabularBarrier(3, 2)
    with pytest.raises(InputError, match=message):
        barrier.update(*transition)
    barrier.update([], [], [], [])
    assert barrier.safe.all()
    assert not barrier.minimal_budget.any()


def test_bad_sizes_and_queries_are_refused():
    for sizes in ((0, 1), (2.5, 1), (10**6, 10**6)):
        with pytest.raises(InputError, match="positive integers"):
            TabularBarrier(*sizes)
    for query, message in (
        ((3,), "s must"),
        ((-1,), "s must"),
        ((0, -1), "budget"),
        ((0, math.nan), "budget"),
    ):
        with pytest.raises(InputError, match=message):
            TabularBarrier(3, 2).allowed(*query)
    with pytest.raises(InputError, match=r"\(s, a\) = \(1, 0\) sum to 0.5"):
        FiniteMDP(2, 1, [0, 1], [0, 0], [0, 0], [0, 0], [1, 0.5])


def test_a_saved_barrier_goes_on_learning_where_it_was(tmp_path):
    barrier = TabularBarrier(4, 1)
    barrier.update([0, 1, 3], [0, 0, 0], [1, 2, 0], [0, 0, 1], terminal=[False, False, True])
    barrier.save(path := tmp_path / "barrier.npz")
    loaded = TabularBarrier.load(path)
    assert loaded.minimal_budget.ravel().tolist() == [0, 0, 0, 1]
    loaded.update(2, 0, 3, 1)
    assert loaded.minimal_budget.ravel().tolist() == [2, 2, 2, 1]
    with pytest.raises(InputError, match="of kind 'tabular', not 'tubes'"):
        TubeBarrier.load(path)


def test_the_lag_counts_the_longest_delay_that_the_agent_can_choose():
    # From 0, action 0 does damage at once; action 1 leads through 1 to it. 2 is safe.
    rows = [(0, 0, 2, 1, 0), (0, 1, 1, 0, 0), (1, 0, 2, 1, 0), (1, 1, 2, 1, 0), (2, 0, 2, 0, 0)]
    assert as_mdp(3, 2, [*rows, (2, 1, 2, 0, 0)]).lag() == 2
    assert as_mdp(3, 2, [*rows, (2, 1, 0, 0, 0)]).lag() == 3
    assert as_mdp(1, 1, [(0, 0, 0, 0, 0)]).lag() == 0


def test_the_bounds_follow_their_formulas():
    assert expected_time_bound(2, 2, 0.5, 3) == pytest.approx(4 * 8 * (1 + 1 / 2 + 1 / 3 + 1 / 4))
    assert expected_time_bound(10**8, 1, 1, 0) == pytest.approx(1e8 * (math.log(1e8) + 0.577216))
    assert sample_bound(1, 1, 0.01, 0, math.exp(-2.005)) == 301
    with pytest.raises(InputError, match="delta"):
        sample_bound(1, 1, 0.5, 0, 1)


@pytest.mark.parametrize("learner", [OneStepBarrier, TabularBarrier])
def test_detection_times_lie_within_the_bounds(learner):
    for seed in range(25):
        mdp = as_mdp(*random_mdp(np.random.default_rng(seed)))
        exact, times = mdp.barrier().safe, []
        for run in range(20):
            barrier = learner(mdp.n_states, mdp.n_actions)

            def done(barrier=barrier, exact=exact):
                return np.array_equal(barrier.safe, exact)

            times.append(
                learn_from_model(barrier, mdp.sample, 10**6, seed=run, order="uniform", until=done)
            )
            assert done()
        assert np.mean(times) <= mdp.expected_time_bound()
        assert max(times) <= mdp.sample_bound(0.05)


def test_budgets_are_learned_from_a_model_up_to_the_one_asked_for():
    for seed in range(30):
        mdp = as_mdp(*random_mdp(np.random.default_rng(seed)))
        barrier = TabularBarrier(mdp.n_states, mdp.n_actions)
        learn_from_model(barrier, mdp.sample, 2000, seed=seed, budget=2)
        assert np.array_equal(*(np.minimum(b.minimal_budget, 3) for b in (barrier, mdp.barrier())))
