"""`solve_cmdp` against HiGHS, closed forms and a direct evaluation."""

import pickle

import numpy as np
import pytest
from cmdp import drifted, errors
from cmdps import CMDP, evaluate, highs, navigation, random_cmdp, tightened, varied
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from crl_shield import Infeasible, TabularBarrier, solve_cmdp
from crl_shield.cmdp import kernels
from crl_shield.cmdp.pareto import pareto_front
from crl_shield.cmdp.problem import Problem
from crl_shield.cmdp.solve import certify
from crl_shield.support.errors import InputError


def bandit(rewards, thresholds):
    """One state, so that V is the mean reward under the policy."""
    rewards = np.array(rewards, float)[:, None, :]
    return CMDP(np.ones((rewards.shape[2], 1)), rewards, np.array(thresholds, float), 0.9, [1])


def small(seed=0):
    return tightened(random_cmdp(rng := np.random.default_rng(seed), 12, 3, 2, 0.95), 0.6, rng)


@given(st.integers(10_000, 20_000))
def test_it_agrees_with_highs_in_value_constraints_and_verdict(seed):
    assert max(errors(varied(seed)[1]) or [0]) < 1e-3


@given(st.integers(0, 1000))
def test_the_certificate_is_true(seed):
    result = solve_cmdp(*(problem := small(seed)))
    certificate, values = result.certificate, evaluate(problem, result.policy)
    assert result.policy.min() >= 0
    assert result.policy.sum(axis=1) == pytest.approx(1)
    assert result.occupancy.sum() == pytest.approx(1)
    assert [certificate.value, *certificate.values] == pytest.approx(values, abs=1e-9)
    assert certificate.slack == pytest.approx(values[1:] - problem.thresholds, abs=1e-9)
    assert certificate.slack.min() >= 0
    assert certificate.value - 1e-7 <= highs(problem) <= certificate.value + certificate.gap + 1e-7
    assert certificate.gap < 1e-4


def test_a_closed_form_with_its_price():
    result = solve_cmdp(*bandit([[3, 0], [0, 1], [1, 1]], [0.25, 0.5]))
    assert result.policy[0] == pytest.approx([0.75, 0.25])
    assert result.certificate.prices == pytest.approx([3, 0], abs=1e-2)
    assert result.certificate.slack == pytest.approx([0, 0.5], abs=1e-8)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_and_offsets_do_not_matter(scale):
    problem = small()
    scaled = problem._replace(
        rewards=(problem.rewards + 50) * np.array([scale, 1 / scale, 1])[:, None, None],
        thresholds=(problem.thresholds + 50) * [1 / scale, 1],
    )
    values = evaluate(problem, solve_cmdp(*scaled).policy)
    assert values[0] == pytest.approx(highs(problem), abs=1e-4)
    assert (values[1:] > problem.thresholds - 1e-7).all()


def test_no_constraints_constant_signals_and_a_threshold_at_the_very_edge():
    assert solve_cmdp(*bandit([[1, 2]], [])).policy.tolist() == [[0, 1]]
    assert solve_cmdp(*bandit([[0, 0], [0, 0]], [0])).certificate.gap == 0
    assert solve_cmdp(*bandit([[1, 0], [0, 1]], [1])).policy[0] == pytest.approx([0, 1], abs=1e-6)
    assert solve_cmdp(*small()._replace(gamma=0, thresholds=[0, 0])).certificate.gap < 1e-9


def test_infeasible_names_the_conflict_and_what_would_resolve_it():
    problem = bandit([[0, 0, 1], [1, 0, 0], [1, 1, 1], [0, 1, 0]], [0.7, 0.5, 0.6])
    with pytest.raises(Infeasible, match="no policy meets east and west together") as caught:
        solve_cmdp(*problem, names=["east", "idle", "west"])
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.constraints == (0, 2)
    assert error.shortfall.sum() == pytest.approx(0.3)
    assert solve_cmdp(*problem._replace(thresholds=problem.thresholds - error.shortfall))
    with pytest.raises(Infeasible, match=r"misses constraint 0 by 0\.5$"):
        solve_cmdp(*bandit([[1, 0], [0, 1]], [1.5]))


def test_forbidden_pairs_and_those_that_lead_to_them_get_no_probability():
    # Action 1 goes from state 0 to 1 and pays, and state 1 goes on to state 2.
    matrix = sparse.csr_matrix((np.ones(6), (range(6), [0, 1, 2, 2, 2, 2])))
    problem = CMDP(matrix, np.array([[[0, 1], [1, 1], [1, 1]]]), [], 0.9, [1, 0, 0])
    assert solve_cmdp(*problem).policy[0].tolist() == [0, 1]
    barrier = TabularBarrier(3, 2)
    barrier.update([2, 2], [0, 1], [2, 2], [1, 1])
    assert solve_cmdp(*problem, allowed=barrier).policy.tolist() == [[1, 0], [0, 0], [0, 0]]
    with pytest.raises(Infeasible, match="start state 1"):
        solve_cmdp(*problem._replace(start=[0, 1, 0]), allowed=barrier.safe)


@given(st.integers(0, 1000))
def test_a_mask_is_worth_as_much_as_a_huge_penalty(seed):
    rng, problem = np.random.default_rng(seed), small(seed)._replace(thresholds=np.full(2, 0.3))
    allowed = rng.random((12, 3)) < 0.7
    allowed[:, 0] = True
    result = solve_cmdp(*problem, allowed=allowed, warm=solve_cmdp(*problem))
    problem.rewards[0][~allowed] = -1e4
    assert not result.policy[~allowed].any()
    assert result.certificate.value == pytest.approx(highs(problem), abs=1e-4)


def test_a_warm_start_is_certified_for_the_new_model():
    problem = navigation(rng := np.random.default_rng(1), 15)
    changed = drifted(problem, rng)
    result = solve_cmdp(*changed, warm=solve_cmdp(*problem))
    assert evaluate(changed, result.policy)[0] == pytest.approx(highs(changed), abs=2e-4)
    with pytest.raises(InputError, match="warm"):
        solve_cmdp(*small(), warm=result)


def test_any_policy_can_be_certified():
    problem = small()
    certificate = certify(Problem(*problem), uniform := np.full((12, 3), 1 / 3), [0.5, 0.5])
    assert certificate.value == pytest.approx(evaluate(problem, uniform)[0])
    assert certificate.value + certificate.gap >= highs(problem)
    with pytest.raises(InputError, match="distribution"):
        certify(Problem(*problem), 2 * uniform, [0, 0])


def test_the_pareto_front_falls_and_is_concave(tmp_path):
    problem = small()._replace(thresholds=[0, 0.4])
    front = pareto_front(*problem, names=["$x", "other"])
    exact = [highs(problem._replace(thresholds=np.array([h, 0.4]))) for h in front.thresholds[:-1]]
    assert front.values[:-1] == pytest.approx(exact, abs=1e-4)
    assert np.diff(front.values).max() < 0
    assert np.diff(front.values, 2).max() < 2e-4
    assert problem.thresholds == [0, 0.4]
    beyond = pareto_front(*problem, constraint=1, sweep=[0.5, 2])
    assert np.isnan(beyond.values).tolist() == [False, True]
    front.plot(tmp_path / "front.png")
    assert (tmp_path / "front.png").read_bytes().startswith(b"\x89PNG")


@given(st.lists(st.floats(-1e3, 1e3) | st.just(-np.inf), min_size=1, max_size=9))
def test_the_projection_meets_its_optimality_conditions(values):
    point = np.array([*values, 0.0])
    (nearest,) = kernels.project(point[None].copy())
    level = (point - nearest)[nearest > 0]
    assert nearest.sum() == pytest.approx(1)
    assert np.ptp(level) < 1e-9
    assert (point[nearest == 0] <= level[0] + 1e-9).all()


def spoiled(value, index, new):
    copy = value.toarray() if sparse.issparse(value) else np.array(value)
    copy[index] = new
    return sparse.coo_array(copy) if sparse.issparse(value) else copy


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("transitions", lambda m: spoiled(m, 4, 0), r"row 4 \(state 1, action 1\) sums to 0,"),
        ("transitions", lambda m: spoiled(m, (5, 2), np.nan), "row 5 .* has NaN"),
        ("transitions", lambda m: spoiled(m, (5, 2), -0.1), "row 5 .* negative"),
        ("transitions", lambda m: m.T, r"transitions: expected the shape \(S·A, S\) = \(36, 12\)"),
        ("transitions", lambda m: "m", "transitions: expected an array"),
        ("rewards", lambda r: r[0], "rewards: expected the shape"),
        ("rewards", lambda r: r[:0], "rewards: expected the shape"),
        ("rewards", lambda r: spoiled(r, (1, 2, 0), np.nan), r"rewards\[1, 2, 0\] is NaN"),
        ("thresholds", lambda h: h[:1], r"thresholds: expected the shape \(2,\)"),
        ("thresholds", lambda h: [0, np.nan], r"thresholds\[1\] is NaN"),
        ("gamma", lambda _: 1, "gamma: 1 is outside"),
        ("gamma", lambda _: np.nan, "gamma is NaN"),
        ("start", lambda q: 2 * q, "start: probabilities"),
        ("start", lambda q: 0, "start: expected the shape"),
    ],
)
def test_bad_input_is_refused_by_name(name, change, message):
    problem = small()
    with pytest.raises(InputError, match=message):
        solve_cmdp(*problem._replace(**{name: change(getattr(problem, name))}))


def test_single_precision_is_taken_and_nothing_is_changed():
    problem = small()
    single = problem._replace(transitions=problem.transitions.astype(np.float32))
    before = single.transitions.data.copy()
    assert solve_cmdp(*single).certificate.value == pytest.approx(highs(problem), abs=1e-4)
    assert np.array_equal(single.transitions.data, before)
