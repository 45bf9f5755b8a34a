"""Following a plan: draw a route from its policy, aim along it, and record how each move goes."""

import numpy as np

from crl_shield.navigation.budgets import TIME
from crl_shield.navigation.experience import STOP, Experience
from crl_shield.navigation.planner import Plan
from crl_shield.navigation.steering import ARRIVED

AHEAD = 5
"""The subgoal is at most this many cells along the route."""
STRAYED = 2.5
"""Cells from the route, beyond which a new one is drawn."""


class Route:
    """`cells` are those still to come, from the one that the robot is at."""

    def __init__(
        self, experience: Experience, plan: Plan, cell: int, rng: np.random.Generator
    ) -> None:
        self._experience, self._graph = experience, experience.graph
        self.cells: list[int] = [cell]
        self._moves: list[int] = []
        self._costs = np.zeros(len(plan.expected))
        while cell != plan.goal and len(self._moves) < 4 * len(self._graph.points):
            odds = plan.result.policy[cell, :STOP].cumsum()
            if not odds[-1]:
                break
            self._moves.append(int(odds.searchsorted(rng.random() * odds[-1], "right")))
            self.cells.append(cell := int(self._graph.ends[cell, self._moves[-1]]))

    @property
    def points(self) -> np.ndarray:
        return np.asarray(self._graph.points[self.cells])

    @property
    def waited(self) -> float:
        """Seconds spent on the present move."""
        return float(self._costs[TIME])

    def advance(self, position: complex, costs: np.ndarray) -> bool:
        """Account for what was spent on the way to `position`. False if it is off the route."""
        self._costs += costs
        distances = np.abs(self._graph.points[self.cells[: AHEAD + 1]] - position)
        done = int(distances.argmin())
        if distances[done] > STRAYED * self._graph.cell:
            return False
        if done:
            cells, shares = self.cells, np.tile(-self._costs / done, (done, 1))
            self._experience.counts.update(
                cells[:done], self._moves[:done], cells[1 : done + 1], shares
            )
            del self.cells[:done], self._moves[:done]
            self._costs[:] = 0
        return True

    def fail(self, cell: int) -> None:
        """The present move has ended in `cell`, and not where it should have."""
        if self._moves:
            self._experience.counts.update(self.cells[0], self._moves[0], cell, -self._costs)

    def subgoal(self, position: complex) -> complex:
        """The farthest cell ahead that a straight line reaches without a wall or a new zone."""
        graph, budgets = self._graph, self._experience.budgets
        points = graph.points[self.cells[: AHEAD + 1]]
        lines = graph.lines(position, points)
        needed = min(graph.clearance, float(graph.room(np.array(position)))) - 0.03
        entered = np.logical_or.accumulate(budgets.inside(np.append(position, points)), axis=1)[
            :, 1:
        ]
        cuts_in = (budgets.inside(lines).any(axis=2) & ~entered).any(axis=0)
        clear = np.flatnonzero((graph.room(lines).min(axis=1) >= needed) & ~cuts_in)
        # A controller would stand still for a subgoal that is as good as reached.
        too_near = np.flatnonzero(np.abs(points - position) < ARRIVED).max(initial=0)
        return complex(points[min(max(clear.max(initial=0), too_near + 1), len(points) - 1)])
