"""Budgets files, the graph of a map, and trips in PyBullet behind the shield."""

import itertools
import json
import re
from concurrent.futures import Future

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline

from crl_shield import Shield
from crl_shield.cli.main import main
from crl_shield.messages import Odometry
from crl_shield.navigation.budgets import Budgets, Zone, load_budgets
from crl_shield.navigation.graph import Graph
from crl_shield.navigation.navigator import Navigator, State
from crl_shield.navigation.steering import follower
from crl_shield.robot.profile import load_profile
from crl_shield.sim.maps import draw_floor
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.trips import trips
from crl_shield.sim.world import World, box, walls
from crl_shield.sim.worlds import room
from crl_shield.support.errors import InputError

# A block in a hall. The short way from WEST to EAST passes below it, and the long way above.
WEST, EAST, AT_REST = -3 - 2j, 3 - 2j, Odometry(0, 0, 0, 0, 0)
HALL = World([*walls(8, 6), box(0, 0, 3, 2.4)], (-3, -2, 0))
BELOW, ABOVE = (
    tuple((x, side * y) for x, y in [(-1, 1), (1, 1), (1, 3), (-1, 3)]) for side in (-1, 1)
)


def navigator(*zones, world=HALL, folder=None, pool=None, **more):
    budgets = Budgets(zones=tuple(Zone(*zone) for zone in zones), **more)
    return Navigator(draw_floor(world), budgets, load_profile("jackal"), folder, pool)


def drive(navigator, count, world=HALL):
    shield = Shield("jackal")
    with Simulator(shield.profile) as sim:
        sim.reset(world, np.random.default_rng(0))
        goals = itertools.islice(itertools.cycle([EAST, WEST]), count)
        return list(trips(sim, navigator, follower(shield.profile.limits), shield, goals))


def planned(navigator, goal=EAST):
    navigator.go(WEST, goal)
    navigator.update(0, WEST, AT_REST)
    return navigator


def test_a_trip_that_the_shield_ends_says_why():
    (trip,) = drive(navigator(), 1, World(start=HALL.start))  # the walls are gone
    assert trip.state is State.BLOCKED and trip.why.endswith("blind_lidar")


def test_trips_keep_to_a_budget_that_the_shortest_route_breaks(tmp_path):
    free = drive(navigator(("below", BELOW, 1000)), 2)
    held = drive(learner := navigator(("below", BELOW, 0.7), folder=tmp_path), 30)
    assert {(trip.state, trip.damage) for trip in free + held} == {(State.ARRIVED, 0)}
    assert min(trip.costs[2] for trip in free) > 0.9
    assert 0.2 < np.mean([trip.costs[2] for trip in held]) <= 0.7
    below = learner.status()["costs"]["below"]
    assert below["mean"] == pytest.approx(np.mean([trip.costs[2] for trip in held]))
    assert below["expected"] < 0.7 and below["price"] > 0

    learner.experience.save()
    again = navigator(("below", BELOW, 0.7), folder=tmp_path).know(EAST)
    assert (again.ledger.trips, again.counts.visits.sum()) == (
        30,
        learner.experience.counts.visits.sum(),
    )
    loosened = planned(navigator(("below", BELOW, 1000), folder=tmp_path))
    assert loosened.experience.ledger.trips == 0
    assert loosened.plan.expected[0] == pytest.approx(free[1].costs[0], rel=0.35)
    assert not navigator(("above", ABOVE, 1), folder=tmp_path).know(WEST).counts.visits.any()


def test_a_budget_of_zero_keeps_the_robot_out():
    assert [trip.costs[2] for trip in drive(navigator(("below", BELOW, 0)), 2)] == [0, 0]


def test_a_way_that_is_blocked_off_the_map_is_learned_and_avoided():
    closed = World([*HALL.obstacles, box(0, -2.1, 0.2, 1.8)], HALL.start)
    done = drive(navigator(), 1, closed)
    assert (done[0].state, done[0].damage) == (State.ARRIVED, 0)
    walled_in = World([*closed.obstacles, box(0, 2.1, 0.2, 1.8)], HALL.start)
    (trip,) = drive(navigator(), 1, walled_in)
    assert (trip.state, trip.damage) == (State.BLOCKED, 0)
    assert "does not get past" in trip.why


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (
            lambda: planned(navigator(energy=100)),
            r"energy needs at least \d+.* J, and its budget is 100 J",
        ),
        (lambda: planned(navigator(("a", BELOW, 0.1), ("b", ABOVE, 0.1))), "a and b together"),
        (lambda: planned(navigator(), 0j), r"no way to \(0.00, 0.00\)"),
        (lambda: planned(navigator(), 50 + 0j), "no way to"),
        (
            lambda: planned(navigator(("far", ((90, 0), (91, 0), (91, 1)), 1))),
            "'far' is off the map",
        ),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_cause(make, why):
    refused = make()
    assert (refused.state, refused.update(1, WEST, AT_REST)) == (State.REFUSED, None)
    assert re.search(why, refused.why)


def test_it_waits_for_a_certified_plan_and_keeps_it_while_solving_again():
    jobs = []

    class Pool:
        def submit(self, solve):
            jobs.append((solve, Future()))
            return jobs[-1][1]

    waiting = planned(navigator(pool=Pool()))
    assert (waiting.state, waiting.route) == (State.PLANNING, None)
    jobs[0][1].set_result(jobs[0][0]())
    subgoals = [waiting.update(now, WEST, AT_REST) for now in np.arange(0, 7, 0.5)]
    assert len(jobs) == 2  # it has stalled
    assert all(subgoal.real > WEST.real + 1 for subgoal in subgoals)


@given(st.integers(0, 1000))
def test_the_robot_fits_along_every_move(seed):
    world = room(rng := np.random.default_rng(seed), 0.34)
    graph = Graph(draw_floor(world), 0.4, 0.38, complex(*world.start[:2]))
    for point in rng.choice(
        np.append(graph.along(rng.random())[graph.ends >= 0], graph.points), 30
    ):
        assert world.distances(point.real, point.imag).min() > 0.33


@pytest.mark.parametrize("offset", [0, 0.1, 0.2, 0.3])
def test_a_door_counts_wherever_the_grid_lines_fall(offset):
    halves = [box(0, offset + side * 2.5, 0.1, 4) for side in (-1, 1)]
    graph = Graph(draw_floor(World([*walls(6, 6), *halves])), 0.4, 0.38, -2 + 0j)
    assert graph.nearest(2 + 0j) is not None


@given(st.integers(0, 1000))
def test_inside_agrees_with_matplotlib(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0.2, 1, 7) * np.exp(1j * np.sort(rng.uniform(0, 2 * np.pi, 7)))
    polygon, points = corners.view(float).reshape(-1, 2), rng.uniform(-1, 1, (200, 2))
    budgets = Budgets(zones=(Zone("z", tuple(map(tuple, polygon)), 1),))
    assert (
        budgets.inside(points @ (1, 1j))[0].tolist()
        == Outline(polygon).contains_points(points).tolist()
    )


ZONE = "zones: {name: a, time: 2 s, polygon: [[0, 0], [1, 0], [1, 1], [0, 1]]}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ZONE.replace("2 s", "2 min"), "zones.time: expected a number in s"),
        (ZONE.replace("2 s", "-1"), "outside"),
        (ZONE.replace("[1, 0], [1, 1]", "[1, 1], [1, 0]"), "in order round its outline"),
        (ZONE.replace("[1, 1], [0, 1]", "[2, 0]"), "in order round its outline"),
        (ZONE.replace(", [1, 1], [0, 1]", ""), "three or more corners"),
        (ZONE.replace("name: a", "name: energy"), "already in use"),
        ("enrgy: 5", "did you mean energy"),
        ("energy:", "energy: missing"),
        ("version: 2", "version"),
        ("", "expected keys"),
    ],
)
def test_a_bad_budgets_file_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "b.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_budgets(tmp_path / "b.yaml")


def test_the_command_trains_from_a_file_as_windows_saves_it(tmp_path, capsys):
    closed = (
        "zones:\r\n- name: lobby\r\n  time: 1e3\r\n  polygon: [[-9,-9],[9,-9],[9,9],[-9,9],[-9,-9]]"
    )
    (tmp_path / "b.yaml").write_text(closed, encoding="utf-8-sig")
    words = ["train", "dsgda", "--budgets", f"{tmp_path}/b.yaml", "-o", f"{tmp_path}/out", "--json"]
    assert main([*words, "--trips", "3"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["arrived"], result["damage"]) == (3, 0)
    assert result["mean_costs"]["lobby"] == pytest.approx(result["mean_costs"]["time"])
    assert [str(path) for path in (tmp_path / "out").iterdir()] == [result["output"]]
    assert main([*words, "--goal", "99", "0"]) == 2
    assert "no way to (99.00, 0.00)" in capsys.readouterr().err
