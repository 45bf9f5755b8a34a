"""Constrained problems, and their linear programs. The tests use these too."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from crl_shield.cmdp.problem import Problem


class CMDP(NamedTuple):
    transitions: sparse.csr_matrix
    rewards: np.ndarray
    thresholds: np.ndarray
    gamma: float
    start: np.ndarray


def extreme(problem: CMDP, weights) -> np.ndarray:
    """V⁰ … Vⁿ of the policy that is best for a weighted sum of the signals."""
    model = Problem(*problem)
    policy = model.best_response(np.array(weights, float), np.zeros(len(problem.start)), 1e-10)[0]
    return model.values(model.occupancy(policy))


def tightened(problem: CMDP, share: float, rng: np.random.Generator) -> CMDP:
    """Thresholds this far from the unconstrained optimum to the edge of what is feasible."""
    n = len(problem.thresholds)
    free = extreme(problem, [1] + [0] * n)[1:]
    edge = extreme(problem, [0, *rng.uniform(0.5, 1, n)])[1:]
    return problem._replace(thresholds=free + share * (edge - free))


def random_cmdp(rng, states: int, actions: int, n: int, gamma: float, branches: int = 3) -> CMDP:
    rows = np.repeat(np.arange(states * actions), branches)
    odds = rng.dirichlet(np.ones(branches), states * actions).ravel()
    matrix = sparse.csr_matrix(
        (odds, (rows, rng.integers(states, size=len(rows)))), (states * actions, states)
    )
    start = rng.dirichlet(np.ones(states))
    return CMDP(matrix, rng.random((1 + n, states, actions)), np.zeros(n), gamma, start)


def navigation(rng, side: int, n: int = 2, gamma: float = 0.99, slip: float = 0.1) -> CMDP:
    """Cross a grid with walls by 8 moves and a wait. A move may slip to a neighbouring direction.

    The objective is time at the goal. The constraints are energy, then time in each of some zones.
    """
    moves = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (0, 0)])
    cells = np.stack(np.divmod(np.arange(side * side), side), axis=1)
    goal, wall = side * side - 1, rng.random(side * side) < 0.15
    wall[[0, 1, side + 1, goal, goal - 1, goal - side - 1]] = False
    ends = np.clip(cells[:, None] + moves, 0, side - 1) @ (side, 1)
    ends = np.where(wall[ends], np.arange(side * side)[:, None], ends)
    ends[goal] = goal
    outcomes = np.array([[a, (a + 1) % 8, (a - 1) % 8] for a in range(8)] + [[8, 8, 8]])
    odds = np.tile([1 - slip, slip / 2, slip / 2], side * side * 9)
    rows = np.repeat(np.arange(side * side * 9), 3)
    matrix = sparse.csr_matrix((odds, (rows, ends[:, outcomes].ravel())), (len(rows) // 3, side**2))
    rewards = np.zeros((1 + n, side * side, 9))
    rewards[0, goal] = 1
    rewards[1] = -(moves**2).sum(axis=1) / 2 * rng.uniform(0.5, 1, (side * side, 1))
    for zone in rewards[2:]:
        centre = rng.uniform(0.25, 0.75) * side + rng.normal(0, 0.03 * side, 2)
        zone[np.hypot(*(cells - centre).T) < side * rng.uniform(0.12, 0.2)] = -1
    rewards[1:, goal] = 0
    problem = CMDP(matrix, rewards, np.zeros(n), gamma, np.eye(1, side * side)[0])
    return problem._replace(
        thresholds=extreme(problem, [1] + [0] * n)[1:] * [0.8, *[0.3] * (n - 1)]
    )


def varied(seed: int) -> tuple[str, CMDP]:
    """Of every kind, with γ from 0.9 to 0.997 and 1 to 5 constraints."""
    rng = np.random.default_rng(seed)
    n, gamma = int(rng.integers(1, 6)), 1 - 0.1 * 0.03 ** rng.random()
    kind = ("plain", "navigation", "degenerate", "barely feasible", "infeasible")[seed % 5]
    if kind == "navigation":
        return kind, navigation(rng, int(rng.integers(5, 18)), n, gamma, rng.choice([0, 0.1, 0.3]))
    sizes = int(rng.integers(3, 120)), int(rng.integers(2, 8))
    problem = random_cmdp(rng, *sizes, n, gamma, int(rng.integers(1, 6)))
    if kind == "degenerate":  # ties everywhere, a repeated constraint, and one start
        rewards = problem.rewards.round()
        rewards[-1] = rewards[1]
        problem = problem._replace(rewards=rewards, start=np.eye(1, sizes[0])[0])
    if kind == "infeasible":
        problem = tightened(problem, 1, rng)
        return kind, problem._replace(thresholds=problem.thresholds + 10 ** rng.uniform(-4, -1))
    share = 1 - 10 ** rng.uniform(-6, -3) if kind == "barely feasible" else rng.uniform(0.1, 0.95)
    return kind, tightened(problem, share, rng)


def linear_program(problem: CMDP) -> dict:
    """Over the occupancy measure, as `linprog` takes it."""
    _, states, actions = problem.rewards.shape
    signals = problem.rewards.reshape(-1, states * actions)
    leaves = sparse.kron(sparse.identity(states), np.ones((actions, 1)))
    return {
        "c": -signals[0],
        "A_ub": -signals[1:],
        "b_ub": -problem.thresholds,
        "A_eq": sparse.csr_matrix((leaves - problem.gamma * problem.transitions).T),
        "b_eq": (1 - problem.gamma) * problem.start,
    }


def highs(problem: CMDP) -> float | None:
    """The optimal value, or None. By interior point, which is the faster method here."""
    lp = linear_program(problem)
    answer = optimize.linprog(**lp, method="highs-ipm")
    if answer.status not in (0, 2):  # it can fail to prove infeasibility: find the least shortfall
        lp["c"] = np.append(0 * lp["c"], 1)
        lp["A_ub"] = np.column_stack([lp["A_ub"], -np.ones(len(lp["b_ub"]))])
        lp["A_eq"].resize(len(lp["b_eq"]), len(lp["c"]))
        if not optimize.linprog(**lp).fun > 1e-7:
            raise RuntimeError(answer.message)
    return -answer.fun if answer.success else None


def evaluate(problem: CMDP, policy: np.ndarray) -> np.ndarray:
    """V⁰ … Vⁿ by a direct sparse solve, independently of the solver."""
    states, actions = policy.shape
    spread = sparse.kron(sparse.identity(states), np.ones((1, actions))).multiply(policy.ravel())
    system = sparse.identity(states) - problem.gamma * (spread @ problem.transitions)
    visits = sparse.linalg.spsolve(sparse.csc_matrix(system.T), (1 - problem.gamma) * problem.start)
    return (problem.rewards * policy * np.reshape(visits, (-1, 1))).sum(axis=(1, 2))
