"""Dissipative GDA, single-sample D-SGDA, and learning from counts."""

from itertools import islice

import numpy as np
import pytest
from cmdps import evaluate, highs
from dsgda import curve, example, samples
from hypothesis import given
from hypothesis import strategies as st

from crl_shield import Infeasible, solve_cmdp
from crl_shield.cmdp import kernels
from crl_shield.cmdp.counts import CountingLearner, Counts
from crl_shield.cmdp.dsgda import DSGDA
from crl_shield.cmdp.gda import dissipative_gda
from crl_shield.support.errors import InputError


def after(steps, *arguments, **keywords):
    return next(islice(dissipative_gda(*arguments, **keywords), steps, None))


def test_on_xy_plain_gda_circles_and_the_dissipative_one_converges():
    path = np.array([*islice(dissipative_gda(lambda x, y: (y, x), 1, 0, 0.02, rho=0), 400)])
    assert np.hypot(*path.T).min() >= 1
    assert np.ptp(np.unwrap(np.arctan2(*path.T))) > 2 * np.pi
    assert np.hypot(*after(400, lambda x, y: (y, x), 1, 0, 0.5)) < 1e-4


@given(st.integers(0, 1000))
def test_with_projections_it_solves_a_matrix_game(seed):
    game = np.random.default_rng(seed).uniform(-1, 1, (3, 4))
    simplex = dict.fromkeys(("project_x", "project_y"), lambda p: kernels.project(p[None])[0])
    step = 0.5 / np.linalg.norm(game, 2)
    x, y = after(3000, lambda x, y: (game @ y, x @ game), np.ones(3), np.ones(4), step, **simplex)
    assert (x @ game).max() - (game @ y).min() < 0.02


def test_bad_steps_and_gradients_are_refused():
    with pytest.raises(InputError, match="step"):
        dissipative_gda(lambda x, y: (y, x), 1, 0, 0)
    with pytest.raises(InputError, match="shapes"):
        after(0, lambda x, y: ([1, 2], x), 1, 0, 0.1)
    with pytest.raises(InputError, match="NaN"):
        after(0, lambda x, y: (np.nan, x), 1, 0, 0.1)


@pytest.mark.parametrize("rho", [0, 10])
def test_the_constant_time_step_equals_the_dense_equations(rho):
    problem, n = example(0, 3, 2), 2500
    starts, states, actions, nexts, rewards = samples(problem, np.random.default_rng(0), n)
    learner = DSGDA(3, 2, problem.thresholds, 0.9, sampling=np.full((3, 2), 1 / 6), rho=rho)
    learner.update(starts[0], states[0], actions[0], nexts[0], rewards[0])
    learner.update(starts[1:], states[1:], actions[1:], nexts[1:], rewards[1:])

    gamma, alpha_0, t_0, omega, omega_mu, _ = learner._constants
    x = np.append(np.full(6, 1 / 6), np.zeros(6))  # λ, v, b, μ
    x_hat, e = x.copy(), np.eye(12)
    for t, (s_0, s, a, s_next, r) in enumerate(
        zip(starts, states, actions, nexts, rewards, strict=True)
    ):
        alpha, c = alpha_0 / (1 + t // 64 * 64 / t_0) ** 0.7, r[1:] - problem.thresholds
        w = 6 * x[2 * s + a]
        delta = r[0] - 0.5 - x[9] + x[10:] @ c + gamma * x[6 + s_next] - x[6 + s]
        move = 6 * delta / omega * e[2 * s + a] + omega_mu * ((w - 1) * e[9] - w * c @ e[10:])
        move += omega * (w * (e[6 + s] - gamma * e[6 + s_next]) - (1 - gamma) * e[6 + s_0])
        pull = alpha * rho * (x - x_hat)
        x, x_hat = x + alpha * move - pull, x_hat + pull
        x[:6], x[10:] = x[:6].clip(0, 1), x[10:].clip(0)
    assert learner.occupancy.ravel() == pytest.approx(x[:6], abs=1e-8)
    assert learner.prices == pytest.approx(x[10:], abs=1e-8)


@pytest.mark.parametrize("sampling", [None, np.full((10, 4), 1 / 40)])
def test_the_last_iterate_converges_and_dissipation_brings_it_nearer(sampling):
    errors = [
        curve(example(20), 0, 2e6, rho=rho, sampling=sampling)[0][1, -4:].mean()
        for rho in (0.33, 0)
    ]
    assert errors[0] < min(0.005, errors[1] / 2)


def test_d_sgda_keeps_off_forbidden_pairs_and_names_bad_samples():
    problem, allowed = example(1), np.arange(40).reshape(10, 4) % 3 > 0
    learner = DSGDA(10, 4, [0, 0], 0.9, allowed=allowed)
    learner.update(*samples(problem, np.random.default_rng(0), 500_000))
    assert not learner.policy[~allowed].any()
    best = solve_cmdp(*problem._replace(thresholds=[0, 0]), allowed=allowed).certificate.value
    assert evaluate(problem, learner.policy)[0] > best - 0.01
    before = learner.occupancy
    for sample, message in [
        ((0, 10, 0, 0, [0, 0, 0]), "s: expected whole numbers from 0 to 9"),
        ((0, 0, 0.5, 0, [0, 0, 0]), "a: expected whole"),
        ((0, [0, 1], 0, 0, [0, 0, 0]), "s: expected one index per sample"),
        ((0, 0, 0, 0, [0, 0]), "rewards: expected the shape"),
        ((0, 0, 0, 0, [0, np.nan, 0]), r"rewards\[1\] is NaN"),
        ((0, 0, 0, 0, [0, 0, 7]), "signal 2 is outside its reward_range"),
    ]:
        with pytest.raises(InputError, match=message):
            learner.update(*sample)
    assert np.array_equal(learner.occupancy, before)


@given(st.integers(0, 1000))
def test_counts_meet_the_true_constraints_with_margins_that_shrink(seed):
    problem, rng = example(seed, 30), np.random.default_rng(seed)
    learner, margins = CountingLearner(30, 4, problem.thresholds, 0.9, problem.start), []
    for count in 3000, 200_000:
        learner.update(*samples(problem, rng, count)[1:])
        result = learner.solve()
        values = evaluate(problem, result.policy)
        assert not result.confident or (values[1:] >= problem.thresholds).all()
        margins.append(result.margins.sum())
    assert margins[1] <= margins[0] / 3 or not margins[0]
    assert values[0] > highs(problem) - 0.02


def test_counts_keep_the_last_result_when_the_data_turns_against_them(tmp_path):
    learner = CountingLearner(1, 3, [0.5], 0.9, [1])
    with pytest.raises(InputError, match="nothing to solve"):
        learner.solve()
    learner.update([0, 0], [0, 1], [0, 0], [[1, 0], [0, 1]])
    result = learner.solve()
    assert result.policy[0] == pytest.approx([0.5, 0.5, 0], abs=1e-4)
    for _ in range(9):
        learner.update(0, 1, 0, [0, 0])
    with pytest.raises(Infeasible):
        learner.solve()
    assert learner.result is result

    learner.counts.save(tmp_path / "counts.npz", {"a": 1})
    loaded, about = Counts.load(tmp_path / "counts.npz")
    assert (about, loaded.visits.tolist()) == ({"a": 1}, [1, 10, 0])
    assert np.array_equal(loaded.sums, learner.counts.sums)
