"""The trade-off between the objective and one constraint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crl_shield.cmdp.problem import Problem, numbers
from crl_shield.cmdp.result import Infeasible, Result
from crl_shield.cmdp.solve import solve
from crl_shield.support.errors import InputError, require


class Front(NamedTuple):
    name: str
    thresholds: np.ndarray
    results: list[Result | None]
    """None where the threshold cannot be met."""

    @property
    def values(self) -> np.ndarray:
        """V⁰ at each threshold; NaN where it cannot be met."""
        return np.array([each.certificate.value if each else np.nan for each in self.results])

    def plot(self, path: str | Path) -> None:
        require("plot", "matplotlib")
        from matplotlib.figure import Figure

        figure = Figure(figsize=(5.5, 3.6), layout="constrained")
        axes = figure.subplots()
        axes.plot(self.thresholds, self.values, "o-")
        for threshold in self.thresholds[np.isnan(self.values)]:
            axes.axvline(threshold, color="tab:red", linestyle=":")
        axes.set_xlabel(f"threshold of {self.name}", parse_math=False)
        axes.locator_params(axis="x", nbins=6)
        axes.set(ylabel="best value", title="Pareto front")
        figure.savefig(path, dpi=90)


def pareto_front(
    transitions: Any,
    rewards: Any,
    thresholds: Any,
    gamma: float,
    start: Any,
    *,
    constraint: int = 0,
    sweep: Any = None,
    allowed: Any = None,
    names: Sequence[str] | None = None,
) -> Front:
    """Solve for each threshold in `sweep` of one constraint, while the others keep theirs.

    By default, 15 thresholds from where it starts to bind to the highest that can be met.
    """
    problem = Problem(transitions, rewards, thresholds, gamma, start, allowed, names)
    if constraint not in range(len(problem.thresholds)):
        raise InputError(f"constraint: there are {len(problem.thresholds)}, counted from 0")
    last = None
    if sweep is None:
        problem.thresholds[constraint] = problem.signals[1 + constraint].min()
        last = solve(problem)
        signals = problem.signals.reshape(-1, *problem.shape).copy()
        signals[0] = signals[1 + constraint]
        most = Problem(problem.matrix, signals, problem.thresholds, gamma, start, allowed)
        lowest = last.certificate.values[constraint]
        sweep = np.linspace(lowest, max(lowest, solve(most).certificate.value), 15)
    front = Front(problem.names[constraint], numbers("sweep", sweep, (None,)), [])
    for problem.thresholds[constraint] in front.thresholds:
        try:
            last = solve(problem, last)
            front.results.append(last)
        except Infeasible:
            front.results.append(None)
    return front
