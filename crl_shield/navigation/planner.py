"""One trip as a CMDP: the least time to the goal, within the budgets in expectation.

A discount would reward never arriving. So γ is almost 1, and the robot may instead give up
anywhere, at a cost in time that no real trip comes near. If it does, the budgets cannot be met.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crl_shield.cmdp.counts import Estimate, Learned, solve_with_margins
from crl_shield.cmdp.problem import Problem
from crl_shield.cmdp.result import Infeasible, Result
from crl_shield.cmdp.solve import solve
from crl_shield.navigation.budgets import TIME
from crl_shield.navigation.experience import STOP, Experience

GAMMA = 1 - 1e-6
GIVING_UP = 10_000
"""Takes as long as this many typical moves."""
TOLERANCE, SELDOM = 2e-5, 1e-4
"""The gap as a share of giving up; the probability of giving up that counts as none."""
REPAID = 0.25
"""The share of what past trips have overspent that the next one aims to make up for."""


class Plan(NamedTuple):
    """Costs are per trip, in the order of `Budgets.names`."""

    start: int
    goal: int
    result: Learned
    expected: np.ndarray
    prices: np.ndarray
    """Seconds of travel that one more unit of each budget would save."""
    gap: float
    """No policy within the same margins is faster by more than this, s."""


class Request:
    """Takes what it needs of `experience` at once, so that another thread can `solve` it.

    `delays` adds seconds to every move into some cells.
    """

    def __init__(
        self,
        experience: Experience,
        start: int,
        goal: int,
        delays: Mapping[int, float],
        last: Plan | None,
    ) -> None:
        self._start, self._goal, self._budgets = start, goal, experience.budgets
        self._warm = last.result if last and (last.start, last.goal) == (start, goal) else None
        self._limited = np.flatnonzero(np.isfinite(self._budgets.limits))
        self._owed = experience.ledger.owed[self._limited]
        self._estimate = estimate = experience.estimate()
        seconds = estimate.rewards[TIME]
        self._typical = -seconds[seconds < 0].mean() if seconds.any() else 1.0
        for cell, delay in delays.items():
            seconds[:-1, :STOP][experience.graph.ends == cell] -= delay
        seconds[:-1, STOP], seconds[goal, STOP] = -GIVING_UP * self._typical, 0
        self._allowed = experience.allowed.copy()
        self._allowed[goal, :STOP] = False

    def solve(self) -> Plan:
        """Raises `Infeasible`, with a message in the budgets' own terms."""
        signals, whole = [TIME, *self._limited], self._estimate
        estimate = replace(
            whole, rewards=whole.rewards[signals], variances=whole.variances[signals]
        )
        limits = self._budgets.limits[self._limited]
        for repaid in (REPAID, REPAID / 2, 0) if self._owed.any() else (0,):
            problem = self._problem(estimate, np.maximum(limits - repaid * self._owed, 0))
            try:
                result = solve_with_margins(problem, estimate, self._warm, self._arriving)
                break
            except Infeasible as error:
                if not repaid:
                    raise self._explained(error) from None
        prices = np.zeros(len(whole.rewards))
        prices[self._limited] = result.certificate.prices
        expected = np.abs((whole.rewards * result.occupancy)[:, :, :STOP].sum(axis=(1, 2)))
        gap = result.certificate.gap / (1 - GAMMA)
        return Plan(self._start, self._goal, result, expected / (1 - GAMMA), prices, gap)

    def _problem(self, estimate: Estimate, limits: np.ndarray) -> Problem:
        start = np.eye(1, len(self._allowed), self._start)[0]
        thresholds = -(1 - GAMMA) * limits
        return Problem(
            estimate.transitions, estimate.rewards, thresholds, GAMMA, start, self._allowed
        )

    def _arriving(self, problem: Problem, warm: Result | None) -> Result:
        # A margin may be larger than its budget, but no cost is below 0.
        problem.thresholds = np.minimum(problem.thresholds, 0)
        result = solve(problem, warm, TOLERANCE)
        given_up = np.delete(result.occupancy[:-1, STOP], self._goal).sum() / (1 - GAMMA)
        if given_up > SELDOM:
            raise Infeasible("", tuple(np.flatnonzero(result.certificate.prices)), np.zeros(0))
        return result

    def _explained(self, error: Infeasible) -> Infeasible:
        budgets, rewards = self._budgets, self._estimate.rewards
        conflict = tuple(int(self._limited[i]) for i in error.constraints)
        shortfall, needs = np.zeros(len(rewards)), []
        for i in self._limited:
            alone = rewards[i] / (np.abs(rewards[i]).max() or 1)
            alone += 1e-3 * rewards[TIME] / self._typical  # which breaks the ties
            alone[:, STOP] = rewards[TIME, :, STOP] / self._typical
            problem = self._problem(replace(self._estimate, rewards=alone[None]), np.zeros(0))
            result = solve(problem, None, 1e-7)
            least = -float((rewards[i] * result.occupancy).sum()) / (1 - GAMMA)
            shortfall[i], unit = max(least - budgets.limits[i], 0), budgets.units[i]
            if shortfall[i]:
                limit = f"its budget is {budgets.limits[i]:g} {unit}"
                needs.append(f"{budgets.names[i]} needs at least {least:.4g} {unit}, and {limit}")
        if needs:
            return Infeasible(
                "; ".join(needs), tuple(np.flatnonzero(shortfall).tolist()), shortfall
            )
        names = " and ".join(budgets.names[i] for i in conflict)
        return Infeasible(
            f"no route keeps to {names} together" if names else "no route arrives",
            conflict,
            shortfall,
        )
