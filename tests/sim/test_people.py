"""Walkers keep to their bounds, contacts with them are judged rightly, and `certify` has them."""

import math
from functools import partial

import numpy as np
import pytest
from barn import without_people
from crowd import FILTERS, cross, hall
from dynabarn import Cylinders, load_dynabarn
from protective_field import ProtectiveField, Size
from scenes import shipped

from crl_shield.evidence import encounters, scenarios
from crl_shield.evidence.certify import ALL_WORLDS, Examiner, Job, certify
from crl_shield.evidence.workers import RunOptions
from crl_shield.robot.profile import load_profile
from crl_shield.sim.faults import Fault
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Damage, Simulator
from crl_shield.sim.walkers import Walkers, free_way
from crl_shield.sim.world import Errand, Walker, World, box, cylinder
from crl_shield.sim.worlds import world_maker
from crl_shield.support.errors import InputError

JACKAL, STEP = load_profile("jackal"), 0.025
rng = np.random.default_rng


@pytest.fixture(scope="module")
def sim():
    with Simulator(JACKAL) as simulator:
        yield simulator


def walk(world, seconds, robot=lambda time: 0j):
    """The (steps, walkers) places of the bodies, and the (steps, walkers, 2) of the legs."""
    walkers, bodies, legs = Walkers(world, 0.33), [], []
    for time in np.arange(0, seconds, STEP):
        walkers.advance(STEP, robot(time), (robot(time + STEP) - robot(time)) / STEP)
        bodies.append(walkers.places.copy())
        legs.append(walkers.legs())
    return np.array(bodies), np.array(legs)


def standing(x, y):
    return Walker(x, y, (Errand(x, y, 1, wait=100),))


def towards_robot(x, y, speed=1.0, wait=0.0):
    return Walker(x, y, (Errand(0, 0, speed, wait, follow=100),))


def meet(sim, walker, command, seconds, things=(), faults=()):
    world = World(np.array(things), walkers=(walker,))
    sim.reset(world, rng(0), Dynamics(1, 0, 0.02), faults=faults)
    sim.command(*command)
    return sim.run(seconds)


def kinds(sim):
    return [contact.kind for contact in sim.contacts]


def test_walkers_keep_to_their_bounds_and_out_of_walls_and_still_get_about():
    speeds = []
    for seed in range(15):
        world = world_maker("crowd")(rng(seed), 0.33)
        start = complex(*world.start[:2])
        bodies, legs = walk(world, 20, lambda time, start=start: start + 2 * math.sin(time))
        assert np.abs(bodies[0] - start).min() > 0.33 + 0.25
        velocities = np.diff(bodies, axis=0) / STEP
        assert np.abs(np.diff(velocities, axis=0)).max() <= 1.5 * STEP + 1e-9
        assert min(world.distances(p.real, p.imag).min() for p in bodies[::8].flat) > 0.25 - 1e-6
        assert np.abs(legs - bodies[..., None]).max() + 0.06 <= 0.25 + 1e-9
        assert np.abs(np.diff(legs, axis=0)).max() < 4 * STEP
        speeds += [*np.abs(velocities).flat]
    assert 1.99 < max(speeds) <= 2 + 1e-9
    assert np.mean(np.array(speeds) > 0.6) > 0.4 and np.mean(np.array(speeds) == 0) > 0.05


def test_the_free_way_ends_where_a_disc_first_touches():
    world, generator = World([box(2, 0, 2, 0.5, 0.4), cylinder(-1, 1, 0.3)]), rng(0)
    blocked = 0
    for _ in range(150):
        place, way = complex(*generator.uniform(-2, 3, 2)), np.exp(7j * generator.random())
        if world.distances(place.real, place.imag).min() > 0.25:
            free = free_way(world.obstacles, place, way, 0.25, 4.0)
            path = place + way * np.linspace(0, free, 30)
            gaps = [world.distances(p.real, p.imag).min() - 0.25 for p in path]
            assert min(gaps) > -1e-9 and (free == 4 or gaps[-1] < 1e-9)
            blocked += free < 4
    assert blocked > 15


def test_legs_take_turns_and_rest_when_the_walker_does():
    walker = Walker(0, 5, (Errand(8, 5, 1.3), Errand(0, 5, 1.3, wait=100)))
    bodies, legs = walk(World(walkers=(walker,)), 10)
    left, right = np.diff(legs[:200, 0].real, axis=0).T / STEP
    assert left + right == pytest.approx(2.6) and left.min() < 0.4 and left.max() > 2.2
    assert np.sum(np.diff(left > right)) == 9  # steps in 5 s
    assert abs(bodies[-1, 0] - (8 + 5j)) < 0.2 and (legs[-1] == legs[-20]).all()


@pytest.mark.parametrize("heeds", [False, True])
def test_only_someone_who_heeds_the_robot_walks_round_it(heeds):
    bodies, _ = walk(World(walkers=(Walker(-5, 0, (Errand(9, 0, 1.5),), heeds),)), 8)
    assert (np.abs(bodies).min() > 0.58) == heeds and bodies[-1, 0].real > 3


@pytest.mark.parametrize("errands", [(), (Errand(1, 1, 0),)])
def test_a_walker_with_no_way_to_go_is_refused(errands):
    with pytest.raises(InputError, match="needs errands"):
        World(walkers=(Walker(0, 2, errands),))


def test_a_follower_keeps_up_and_keeps_their_distance():
    follower = Walker(-3, 0, (Errand(0, 0, 1.5, follow=100),), heeds=True)
    bodies, _ = walk(World(walkers=(follower,)), 15, lambda time: complex(min(time, 8)))
    assert bodies[320, 0].real > 5.5 and 6.6 < bodies[-1, 0].real <= bodies.real.max() < 7.1


def test_someone_steps_out_only_when_the_robot_comes():
    lurker = Walker(5, 2, (Errand(5, -3, 2, cue=4),))
    bodies, _ = walk(World(walkers=(lurker,)), 5, complex)
    assert bodies[90, 0] == 5 + 2j and bodies[-1, 0].imag < 0


def test_the_lidar_sees_two_legs_unless_something_hides_them(sim):
    person = Walker(2, 0, (Errand(0, 0, 1, wait=100),))
    meet(sim, person, (0, 0), 0.2)
    points = sim.scan.points(JACKAL.lidar[0].placement)
    gaps = np.abs(points[:, None] - (2 + 0.09j, 2 - 0.09j)) - 0.06
    assert np.abs(gaps).min(axis=1).max() < 0.04 and np.bincount(gaps.argmin(axis=1)).min() >= 6
    assert sim.referee.sight.shown().all()
    meet(sim, person, (0, 0), 0.2, [box(1, 0, 0.1, 1)])
    assert np.abs(sim.scan.points(JACKAL.lidar[0].placement)).max() < 1.2
    assert not sim.referee.sight.shown().any()


def test_a_spinning_lidar_sees_a_walker_where_they_were_as_its_beam_passed(sim):
    seen = []
    for faults in (), [Fault("spinning")]:
        meet(sim, Walker(2, -2, (Errand(2, 9, 2),)), (0, 0), 1, faults=faults)
        seen.append(sim.scan.points(JACKAL.lidar[0].placement).imag.mean())
    assert seen[0] - seen[1] == pytest.approx(2 / 15 / 2, abs=0.02)


def test_whoever_walks_into_a_robot_at_rest_touches_it_once_and_goes_round(sim):
    messages = meet(sim, Walker(3, 0, (Errand(-9, 0, 2),)), (0, 0), 7)
    assert (kinds(sim), sim.damage) == (["touches_at_rest"], 0)
    assert sim.contacts[0].began - 1 == pytest.approx((3 - 0.254 - 0.25) / 2, abs=0.01)
    assert not any(isinstance(message, Damage) for message in messages)
    assert sim.distance < 0.002 and sim.referee.movers.places[0].real < -1


@pytest.mark.parametrize(
    ("command", "kind"),
    [((0.09, 0), "touches_at_rest"), ((0.11, 0), "damage"), ((0, 1), "damage"), ((2, 0), "damage")],
)
def test_a_contact_in_view_is_damage_if_the_rim_moves(sim, command, kind):
    messages = meet(sim, towards_robot(3, 0), command, 2.6)
    assert kinds(sim) == [kind] and sim.contacts[0].in_view
    assert sum(isinstance(each, Damage) for each in messages) == sim.damage == (kind == "damage")


@pytest.mark.parametrize(
    ("speed", "fault", "kind"),
    [
        (0.28, "dead_sector", "hidden_contacts"),
        (0.32, "dead_sector", "damage"),
        (0.32, "filtered", "damage"),
        (-0.5, "dead_sector", "damage"),
        (-0.5, "filtered", "out_of_sight_contacts"),
    ],
)
def test_a_contact_with_someone_unseen_is_judged_by_why(sim, speed, fault, kind):
    start = 0.001 * (fault == "dead_sector")  # one that is dead from the start is as if filtered
    meet(sim, towards_robot(2, 0, 2), (speed, 0), 1.3, faults=[Fault(fault, start=start)])
    assert kinds(sim) == [kind] and not sim.contacts[0].in_view


@pytest.mark.parametrize(("pace", "in_view"), [(0.6, True), (2.0, False)])
def test_someone_is_in_view_a_second_after_they_come_out(sim, pace, in_view):
    crossing = Walker(0.9, 3.2, (Errand(0.9, -9, pace),))
    screen = box(0.3, 2.6, 0.3, 4.0)
    sim.reset(World([screen], walkers=(crossing,)), rng(0))
    seen = next(sim.time for _ in range(200) if sim.run(0.05) and sim.referee.sight.shown()[0])
    while sim.referee.movers.places[0].imag > 0.2:
        sim.run(0.05)
    assert sim.referee.sight.in_view(0, sim.time) == in_view == (sim.time - seen > 1)


def test_someone_behind_a_front_lidar_is_out_of_sight():
    with Simulator(load_profile("jackal_front_lidar")) as sim:
        meet(sim, towards_robot(-2, 0, 2), (0.6, 0), 2)
        assert kinds(sim) == ["out_of_sight_contacts"]
        meet(sim, standing(-1.5, 0), (-0.6, 0), 2)
        assert kinds(sim) == ["damage"]


def test_driving_on_during_a_touch_makes_it_damage(sim):
    meet(sim, standing(0.55, 0), (0.08, 0), 1)
    assert kinds(sim) == ["touches_at_rest"]
    sim.command(0.5, 0)
    sim.run(0.5)
    assert (kinds(sim), sim.damage) == (["damage"], 1) and sim.contacts[0].first_speed < 0.1


def test_nobody_starts_inside_a_robot_whose_start_is_given():
    world = world_maker("crowd")(rng(77), 0.33)
    last = world.walkers[-1]
    moved = world_maker("crowd", (last.x, last.y, 0.0))(rng(77), 0.2)
    assert moved.walkers and all(math.dist(each[:2], last[:2]) > 0.45 for each in moved.walkers)


@pytest.mark.parametrize("people", [False, True])
def test_every_fourth_default_episode_has_people_unless_the_profile_says_not(people):
    profile = JACKAL if people else without_people(JACKAL)
    default, still = (Examiner(profile, shipped(), world, 4) for world in (ALL_WORLDS, "mixed"))
    assert default.run(Job(2)) == still.run(Job(2))
    assert (default.run(Job(3)) != still.run(Job(3))) == people


def test_the_search_catches_a_shield_that_takes_people_to_stand_still():
    profile = without_people(JACKAL)
    examiner = Examiner(profile, shipped(), "crowd", 0)
    jobs = [Job(n, tuple(rng(n).random(encounters.GENES)), "walkers") for n in range(8)]
    trials = [*map(examiner.run, jobs)]
    assert any(trial.damaged for trial in trials) and not all(trial.damaged for trial in trials)
    assert all((trial.score <= 0) == trial.damaged for trial in trials)
    assert examiner.run(jobs[0]) == trials[0]


def test_the_shield_breaks_no_rule_in_a_crowd_and_still_gets_somewhere(monkeypatch):
    monkeypatch.setattr(scenarios, "GENERATION", 8)
    result = certify(JACKAL, shipped(), 12, 11, "crowd", faults=(), trials=1, where=RunOptions(1))
    assert not result.failures and {trial.job.kind for trial in result.trials} == {"walkers"}
    assert result.distance > 12 * 1.0


def test_a_protective_field_hits_nobody_in_the_hall_and_no_filter_does(sim):
    field = hall(sim, partial(ProtectiveField, Size(2.0, 0.25)), 0.5, seed=0)
    assert field["hits"] == 0 < field["goals"] and hall(sim, FILTERS["none"], 0.5, seed=0)["hits"]


def test_the_shield_hits_nobody_in_the_hall(sim):
    results = [hall(sim, FILTERS["shield"], 0.75, seed) for seed in range(3)]
    assert not any(each["hits"] for each in results)
    assert sum(each["goals"] for each in results) >= 3 * len(results)


def test_dynabarn_cylinders_follow_their_keyframes_and_jump_back(sim, data):
    dynabarn = load_dynabarn(data / "dynabarn")
    trajectory = dynabarn.worlds[0][1]
    cylinders, (time, x, y) = Cylinders(dynabarn.worlds[0], 0.5), trajectory["keyframes"][2]
    for seconds in time, trajectory["duration"]:
        cylinders.advance(seconds, 0j, 0j)
        assert cylinders.places[1] == pytest.approx(complex(x, y))
    jumped = [cylinders.has_just_jumped(1, trajectory["duration"] + t) for t in (-0.1, 0.1, 1.1)]
    assert jumped == [False, True, False] and not cylinders.has_just_jumped(1, 0.1)
    assert "goals" in cross(sim, None, dynabarn, 0, 0) and "hits" in cross(
        sim, None, dynabarn, 4, 0
    )
