"""What the planner has learned: how each move goes, and what past trips have overspent."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crl_shield.cmdp.counts import Counts, Estimate
from crl_shield.navigation.budgets import ENERGY, TIME, ZONES, Budgets
from crl_shield.navigation.graph import Graph
from crl_shield.support.errors import InputError

STOP = 8
"""The ninth action, which ends the trip in one more state."""
PRIOR_VISITS, PRIOR_SPREAD = 3.0, 0.5
"""An untried move counts as if it had gone as intended so often, with costs varying so much."""
RESERVE = 0.05
"""Trips aim this far below a budget, so that their running mean stays under it."""


class Ledger(NamedTuple):
    """Budgets bound the mean over trips, so an overrun is owed by the trips that follow."""

    trips: int
    spent: np.ndarray
    owed: np.ndarray

    @classmethod
    def blank(cls, budgets: Budgets) -> "Ledger":
        return cls(0, *np.zeros((2, len(budgets.names))))

    def after(self, costs: np.ndarray, budgets: Budgets) -> "Ledger":
        owed = np.maximum(self.owed + costs - (1 - RESERVE) * budgets.limits, 0)
        return Ledger(self.trips + 1, self.spent + costs, owed)


class Experience:
    """Rewards are negated costs. A file in `folder` holds it for this graph and these zones."""

    def __init__(
        self, graph: Graph, budgets: Budgets, top_speed: float, folder: Path | None
    ) -> None:
        self.graph, self.budgets = graph, budgets
        cells, costs = len(graph.points), len(budgets.names)
        self.counts = Counts(cells + 1, STOP + 1, costs)
        self.ledger = Ledger.blank(budgets)
        self.allowed = np.pad(graph.ends >= 0, ((0, 1), (0, 1)))
        self.allowed[:, STOP] = True
        ends = np.pad(
            np.where(graph.ends < 0, cells, graph.ends), (0, 1), constant_values=cells
        ).ravel()
        self._intended = sparse.csr_matrix((np.ones(len(ends)), ends, np.arange(len(ends) + 1)))

        lengths = np.abs(graph.along(1) - graph.along(0)) * (graph.ends >= 0)
        speeds = 0.7 * top_speed * (graph.narrowest / graph.clearance - 0.7).clip(0.3, 1)
        shares = np.linspace(0.05, 0.95, 10)
        inside = sum(budgets.inside(graph.along(share)) / len(shares) for share in shares)
        rates = budgets.rates(np.asarray(inside), speeds, 0 * speeds)
        self._guess = np.pad(-rates * lengths / speeds, ((0, 0), (0, 1), (0, 1))).reshape(costs, -1)
        self._fastest = np.pad(lengths / top_speed, (0, 1))

        self.file = None
        if folder:
            meaning = [asdict(budgets.power), [zone.polygon for zone in budgets.zones]]
            content = (
                graph.points.round(3).tobytes() + ends.tobytes() + json.dumps(meaning).encode()
            )
            self.file = folder / f"routes-{hashlib.sha256(content).hexdigest()[:12]}.npz"
        if self.file and self.file.exists():
            self.counts, about = Counts.load(self.file)
            if self.counts.sums.shape != (2, *self._guess.shape):
                raise InputError(f"{self.file}: learned on another map")
            if about and about.get("limits") == str(budgets.limits.tolist()):
                self.ledger = Ledger(about["trips"], *np.array(about["costs"]))

    def save(self) -> None:
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            costs = [self.ledger.spent.tolist(), self.ledger.owed.tolist()]
            limits = str(self.budgets.limits.tolist())
            self.counts.save(
                self.file, {"limits": limits, "trips": self.ledger.trips, "costs": costs}
            )

    def estimate(self) -> Estimate:
        """Untried moves take their pace and their power from all the moves that have been tried."""
        counts, guess = self.counts, self._guess.copy()
        tried = guess[:2] @ counts.visits
        prior = 10 * guess[:2].min(axis=1) - 1e-9
        ratios = (counts.sums[0, :2].sum(axis=1) + prior) / (tried + prior)
        guess[TIME] *= ratios[TIME]
        guess[ENERGY] *= ratios[ENERGY]
        guess[ZONES] *= ratios[TIME]
        estimate = counts.model(self._intended, guess, PRIOR_VISITS)
        np.minimum(estimate.rewards[TIME], -self._fastest, out=estimate.rewards[TIME])
        estimate.visits[STOP :: STOP + 1] = np.inf
        unknown = (PRIOR_SPREAD * guess) ** 2 * PRIOR_VISITS / estimate.visits
        return replace(estimate, variances=estimate.variances + unknown)
