"""Goals and odometry in, subgoals out: the one implementation behind `dsgda_node` and training."""

from concurrent.futures import Executor, Future
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.messages import Odometry
from crl_shield.navigation.budgets import Budgets
from crl_shield.navigation.experience import Experience, Ledger
from crl_shield.navigation.graph import Graph, describe
from crl_shield.navigation.maps import Floor
from crl_shield.navigation.planner import Plan, Request
from crl_shield.navigation.route import Route
from crl_shield.navigation.steering import ARRIVED
from crl_shield.robot.profile import Profile
from crl_shield.shield.tables import load_barrier
from crl_shield.support.errors import InputError, ShieldError

MAX_STALLS = 8
MAX_GAP = 1.0
"""Nothing is learned across a longer silence of the odometry, s."""


def turning_room(profile: Profile) -> float:
    """How far from walls the shield lets the robot turn on the spot."""
    return load_barrier(profile, None).radius + profile.shield.margin


def _check_zones(budgets: Budgets, floor: Floor) -> None:
    height, width = floor.free.shape
    corners = floor.points(np.array([0, 0, height, height]), np.array([0, width, 0, width]))
    bounds = corners.view(float).reshape(-1, 2)
    for zone in budgets.zones:
        polygon = np.array(zone.polygon)
        if ((polygon.min(0) > bounds.max(0)) | (polygon.max(0) < bounds.min(0))).any():
            raise InputError(
                f"the zone {zone.name!r} is off the map: is it in metres, in its frame?"
            )


class State(str, Enum):
    IDLE = "idle"
    PLANNING = "planning"
    DRIVING = "driving"
    ARRIVED = "arrived"
    REFUSED = "refused"
    BLOCKED = "blocked"


class Navigator:
    """Positions are x + iy in the map's frame. With a `pool`, plans are solved on it."""

    def __init__(
        self,
        floor: Floor,
        budgets: Budgets,
        profile: Profile,
        folder: Path | None = None,
        pool: Executor | None = None,
        seed: int = 0,
    ) -> None:
        self._floor, self.budgets, self._folder, self._pool = floor, budgets, folder, pool
        self._speed, self._rng = profile.limits.linear, np.random.default_rng(seed)
        self._strafes = bool(profile.limits.lateral)
        self._clearance = budgets.clearance or turning_room(profile)
        self._patience = 3 + 2 * budgets.cell / self._speed + 2 * np.pi / profile.limits.angular
        self.experience: Experience | None = None
        self.plan: Plan | None = None
        self.route: Route | None = None
        self.state, self.why = State.IDLE, ""
        self.spent = np.zeros(len(budgets.names))
        """On the present trip, or the last."""
        self._solving: Future[Plan] | None = None
        self._now = np.nan

    def know(self, position: complex) -> Experience:
        """What has been learned about the part of the map that this position is in."""
        if not self.experience or self.experience.graph.nearest(position) is None:
            _check_zones(self.budgets, self._floor)
            graph = Graph(self._floor, self.budgets.cell, self._clearance, position)
            self.experience = Experience(graph, self.budgets, self._speed, self._folder)
            self.plan = None
        return self.experience

    def go(self, position: complex, goal: complex) -> None:
        """Start a trip, in place of any that is under way."""
        self.end(State.PLANNING)
        self.spent, self._goal, self._stalls = 0 * self.spent, goal, 0
        self._delays: dict[int, float] = {}
        try:
            graph = self.know(position).graph
            start, end = graph.nearest(position), graph.nearest(goal)
            if start is None or end is None:
                raise InputError(f"the map has no way to {describe(goal)} that the robot fits")
        except InputError as error:
            return self.end(State.REFUSED, str(error))
        if graph.room(graph.lines(graph.points[end], np.array([goal]))).min() < graph.clearance:
            self._goal = complex(graph.points[end])  # as near as the robot fits
        self._request(start, end)

    def end(self, state: State, why: str = "") -> None:
        if self.experience and self.state is State.DRIVING:
            self.experience.ledger = self.experience.ledger.after(self.spent, self.budgets)
        if self._solving:
            self._solving.cancel()
        self.state, self.why, self.route, self._solving = state, why, None, None

    def status(self) -> dict[str, Any]:
        """Per trip: each cost's budget, what the plan expects, its price, and what was measured."""
        plan = self.plan if self.state in (State.DRIVING, State.ARRIVED) else None
        budgets = self.budgets
        trips, spent, _ = self.experience.ledger if self.experience else Ledger.blank(budgets)
        costs = {
            name: {
                "unit": budgets.units[i],
                "budget": float(budgets.limits[i]) if np.isfinite(budgets.limits[i]) else None,
                "expected": float(plan.expected[i]) if plan else None,
                "price": float(plan.prices[i]) if plan else None,
                "this_trip": float(self.spent[i]),
                "mean": float(spent[i] / trips) if trips else None,
            }
            for i, name in enumerate(budgets.names)
        }
        certificate = {"gap_s": plan.gap, "confident": plan.result.confident} if plan else None
        values = {"state": self.state.value, "why": self.why, "trips": trips}
        return {**values, "certificate": certificate, "costs": costs}

    def _request(self, start: int, goal: int) -> None:
        assert self.experience
        request = Request(self.experience, start, goal, self._delays, self.plan)
        if self._pool:
            self._solving = self._pool.submit(request.solve)
            return
        self._solving = Future()
        try:
            self._solving.set_result(request.solve())
        except ShieldError as error:
            self._solving.set_exception(error)

    def update(self, now: float, position: complex, odometry: Odometry) -> complex | None:
        """The point to head for; None to stand still."""
        elapsed, self._now = now - self._now, now
        if self._solving and self._solving.done():
            self._adopt(self._solving, position)
        if not self.route:
            return None
        inside, speeds = self.budgets.inside(np.array(position)), np.abs(odometry[3:5], dtype=float)
        speeds[0] = np.hypot(speeds[0], self._strafes * odometry.lateral)
        costs = self.budgets.rates(inside, *speeds) * (elapsed if 0 <= elapsed <= MAX_GAP else 0)
        self.spent = self.spent + costs
        on_route = self.route.advance(position, costs)
        if len(self.route.cells) <= 3 and abs(position - self._goal) <= ARRIVED:
            self.end(State.ARRIVED)
        elif not on_route or self.route.waited > self._patience:
            self._recover(self.route, position, stalled=on_route)
        if not self.route:
            return None
        subgoal = self.route.subgoal(position)
        assert self.experience
        return (
            self._goal if subgoal == self.experience.graph.points[self.route.cells[-1]] else subgoal
        )

    def _adopt(self, solved: Future[Plan], position: complex) -> None:
        self._solving = None
        try:
            self.plan = solved.result()
        except ShieldError as error:
            return self.end(State.REFUSED, f"the budgets cannot be met: {error}")
        self.state = State.DRIVING
        self._draw(position)

    def _draw(self, position: complex) -> None:
        assert self.experience and self.plan
        cell = self.experience.graph.nearest(position)
        if cell is None:
            return self.end(
                State.BLOCKED, f"the map has no room for the robot at {describe(position)}"
            )
        self.route = Route(self.experience, self.plan, cell, self._rng)
        if self.route.cells[-1] != self.plan.goal:
            self.end(State.BLOCKED, f"no route from {describe(position)} keeps to the budgets")

    def _recover(self, route: Route, position: complex, stalled: bool) -> None:
        """Go on with the last plan from here. After a stall, solve again meanwhile."""
        assert self.experience and self.plan
        cell = self.experience.graph.nearest(position)
        if cell is not None:
            route.fail(cell)
        self._stalls += stalled
        if self._stalls > MAX_STALLS:
            return self.end(State.BLOCKED, f"the robot does not get past {describe(position)}")
        if stalled and not self._solving:
            for ahead in route.cells[1:4]:  # something that is not on the map may be in the way
                self._delays[ahead] = 2 * self._delays.get(ahead, 0) + self._patience
            self._request(self.plan.start, self.plan.goal)
        self._draw(position)
