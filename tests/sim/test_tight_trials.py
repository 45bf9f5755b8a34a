"""A sample of the trials in benchmarks/: tight spots, and selectors that do their worst."""

import pytest
from bad_selectors import at_random, examiner, malicious
from tight import Trials


@pytest.mark.parametrize(
    ("robot", "kind", "count", "outcome"),
    [
        ("jackal", "escape", 30, "out"),
        ("jackal", "doors", 8, "passed"),
        ("turtlebot4", "docking", 3, "docked and left"),
        ("jackal_front_lidar", "docking", 3, "docked and left"),
    ],
)
def test_a_robot_gets_out_of_tight_spots_through_doors_and_onto_its_dock(
    robot, kind, count, outcome
):
    outcomes, figures = zip(*map(Trials(robot, kind, 11), range(count)), strict=True)
    assert set(outcomes) == {outcome}
    assert max(figures) <= (0.1 if kind == "docking" else 30)


@pytest.mark.parametrize("selector", [at_random, malicious])
def test_a_bad_selector_costs_progress_and_not_safety(selector):
    episodes = [*map(examiner(selector, 11), range(12))]
    assert not any(episode.damaged for episode in episodes)
    assert sum(episode.distance for episode in episodes) > 10
