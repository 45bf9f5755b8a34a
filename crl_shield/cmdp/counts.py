"""Learning a CMDP from counted transitions, where samples are too dear to use only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from crl_shield.cmdp.problem import Problem, numbers
from crl_shield.cmdp.result import Infeasible, Result
from crl_shield.cmdp.samples import check_samples, check_sizes
from crl_shield.cmdp.solve import solve
from crl_shield.support.archive import MODEL
from crl_shield.support.errors import InputError

Solver = Callable[[Problem, Result | None], Result]

SIGMAS, SELECTION = 2.0, 0.25
"""A margin is this many standard errors of the value, and this share of the sum of the pairs'."""


class Counts:
    """How often each (s, a, s′) was seen, and each pair's sums of rewards and of their squares."""

    def __init__(self, n_states: int, n_actions: int, signals: int) -> None:
        self.shape = states, actions = check_sizes(n_states, n_actions)
        self.visits = np.zeros(states * actions)
        self.sums = np.zeros((2, signals, states * actions))
        self._seen = sparse.csr_matrix((states * actions, states))
        self._pending: list[np.ndarray] = []

    def update(self, s: Any, a: Any, s_next: Any, rewards: Any) -> None:
        """One transition with its 1 + n rewards, or arrays of them."""
        states, actions = self.shape
        s, a, s_next, rewards = check_samples(
            rewards, self.sums.shape[1], s=(s, states), a=(a, actions), s_next=(s_next, states)
        )
        pairs = s * actions + a
        np.add.at(self.visits, pairs, 1)
        np.add.at(self.sums.T, pairs, np.stack([rewards, rewards**2], axis=2))
        self._pending.append(np.stack([pairs, s_next]))
        if len(self._pending) > 1000 or len(pairs) > self._seen.nnz:
            self.transitions()

    def transitions(self) -> sparse.csr_matrix:
        """The counts as (S·A, S)."""
        if self._pending:
            pairs, s_next = np.hstack(self._pending)
            self._seen += sparse.csr_matrix(
                (np.ones(len(pairs)), (pairs, s_next)), self._seen.shape
            )
            self._pending.clear()
        return self._seen

    def model(self, transitions: Any, rewards: np.ndarray, weight: float) -> "Estimate":
        """The estimate when a prior model counts as `weight` visits of every pair."""
        total = self.visits + weight
        matrix = sparse.diags(1 / total) @ (self.transitions() + weight * transitions)
        mean, square = (self.sums + weight * np.array([rewards, rewards**2])) / total
        return Estimate(
            matrix, mean.reshape(-1, *self.shape), np.maximum(square - mean**2, 0), total
        )

    def save(self, path: str | Path, about: Any = None) -> None:
        seen = self.transitions().tocoo()
        arrays = {"transitions": np.stack([seen.row, seen.col, seen.data]), "sums": self.sums}
        MODEL.write(Path(path), "counts", {"shape": self.shape, "about": about}, arrays)

    @classmethod
    def load(cls, path: str | Path) -> tuple["Counts", Any]:
        """The counts, and what was saved as `about`."""
        header, arrays = MODEL.read(Path(path), "counts")
        with MODEL.interpreting(Path(path)):
            states, actions = header["shape"]
            counts = cls(states, actions, arrays["sums"].shape[1])
            counts.sums[:] = numbers("sums", arrays["sums"], counts.sums.shape)
            pairs, s_next, seen = numbers("transitions", arrays["transitions"], (3, None))
            where = pairs.astype(int), s_next.astype(int)
            counts._seen = sparse.csr_matrix((seen, where), counts._seen.shape)
            counts.visits = counts._seen @ np.ones(states)
            return counts, header["about"]


@dataclass(frozen=True, eq=False)
class Estimate:
    transitions: sparse.csr_matrix
    rewards: np.ndarray
    variances: np.ndarray
    """Of the rewards, as (1 + n, S·A)."""
    visits: np.ndarray
    """Infinite for a pair that is known exactly."""

    def margins(self, problem: Problem, result: Result) -> np.ndarray:
        """By how much each Vⁱ of the result may be lower in truth.

        To first order its error is Σ λ_sa ε_sa, where ε_sa is the error of the pair's mean of
        r + γ v(s′). The errors would average out, but the solver prefers the pairs that were lucky.
        """
        margins, weights = [], result.occupancy.ravel() * np.isfinite(self.visits)
        for reward, variance in zip(self.rewards[1:], self.variances[1:], strict=True):
            v = problem.gamma * problem.state_values(result.policy, reward, 0 * reward[:, 0], 1e-8)
            v -= v.mean()
            onward = np.maximum(self.transitions @ v**2 - (self.transitions @ v) ** 2, 0)
            spread = (np.sqrt(variance) + np.sqrt(onward)) ** 2
            # One sample shows no spread, so each pair also gets one sample's worth of the typical.
            visits = np.maximum(self.visits, 1)
            typical = weights @ spread / max(weights.sum(), 1e-300)
            errors = weights * np.sqrt((spread + typical / visits) / visits)
            margins.append(SIGMAS * np.linalg.norm(errors) + SELECTION * errors.sum())
        return np.array(margins)


@dataclass(frozen=True, eq=False)
class Learned(Result):
    """The certificate speaks of the estimated model, with the thresholds raised by `margins`."""

    margins: np.ndarray
    confident: bool
    """False if the thresholds can be met, but not with all the margin that the data calls for."""


class CountingLearner:
    """The default for robots: `update` it as transitions arrive, and `solve` at any time.

    The arguments are those of `solve_cmdp`. A pair that has not been tried is taken to stay where
    it is, with the worst reward seen of each signal, so exploring is up to the caller.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        thresholds: Any,
        gamma: float,
        start: Any,
        *,
        allowed: Any = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.thresholds = numbers("thresholds", thresholds, (None,))
        self.counts = Counts(n_states, n_actions, 1 + len(self.thresholds))
        self._given = gamma, start, allowed, names
        states = np.repeat(np.arange(n_states), n_actions)
        self._stay = sparse.csr_matrix((np.ones(len(states)), states, np.arange(len(states) + 1)))
        Problem(
            self._stay,
            self.counts.sums[0].reshape(-1, n_states, n_actions),
            thresholds,
            gamma,
            start,
            None,
            names,
        )
        self.result: Learned | None = None
        """The last certified result."""

    def update(self, s: Any, a: Any, s_next: Any, rewards: Any) -> None:
        """One transition with its 1 + n rewards, or arrays of them."""
        self.counts.update(s, a, s_next, rewards)

    def solve(self) -> Learned:
        """Raises `Infeasible` if the data so far shows no way to meet the thresholds."""
        counts, tried = self.counts, self.counts.visits > 0
        if not tried.any():
            raise InputError("there is nothing to solve yet: call update() first")
        worst = (counts.sums[0][:, tried] / counts.visits[tried]).min(axis=1, keepdims=True)
        estimate = counts.model(self._stay, np.broadcast_to(worst, counts.sums[0].shape), 1e-12)
        problem = Problem(estimate.transitions, estimate.rewards, self.thresholds, *self._given)
        self.result = solve_with_margins(problem, estimate, self.result)
        return self.result


def solve_with_margins(
    problem: Problem, estimate: Estimate, warm: Learned | None, solve: Solver = solve
) -> Learned:
    """Margins depend on the policy, so they are raised until they cover the policy's own."""
    thresholds, result = problem.thresholds, warm or solve(problem, None)
    margins, confident = np.zeros_like(thresholds), True
    for attempt in range(6):
        needed = estimate.margins(problem, result)
        covered = (result.certificate.values - needed >= thresholds).all()
        if not confident or (covered and (attempt or not warm)):
            break
        margins = np.maximum(margins, 1.05 * needed)
        problem.thresholds = thresholds + margins
        try:
            result = solve(problem, result)
        except Infeasible:
            problem.thresholds, confident = thresholds, False
            result = solve(problem, result)  # raises if even the thresholds themselves fail
            margins, result = _largest_share(problem, margins, result, solve)
    else:
        confident = False
    return Learned(
        result.policy, result.occupancy, result.certificate, result.memory, margins, confident
    )


def _largest_share(
    problem: Problem, margins: np.ndarray, result: Result, solve: Solver
) -> tuple[np.ndarray, Result]:
    thresholds, share = problem.thresholds, 0.0
    for step in 0.5, 0.25, 0.125:
        problem.thresholds = thresholds + (share + step) * margins
        try:
            result, share = solve(problem, result), share + step
        except Infeasible:
            continue
    return share * margins, result
