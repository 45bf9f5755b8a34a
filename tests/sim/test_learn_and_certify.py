import itertools
import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from approach import Approach, Tuning
from barn import Runner, load_courses, without_people
from online import hold, on_floor, practise_stops, ram_glass
from scenes import shipped

from crl_shield import Shield
from crl_shield.bases.grid import Span
from crl_shield.calibration.packing import unpacked
from crl_shield.calibration.reserve import alike
from crl_shield.evidence.certify import certify
from crl_shield.evidence.learn import Batch, _Experimenter, learn, probe_zone
from crl_shield.evidence.workers import RunOptions
from crl_shield.messages import relative
from crl_shield.robot.profile import load_profile
from crl_shield.safety import convex
from crl_shield.sensing.motion import Motion
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.stops import Stop
from crl_shield.shield.tables import compile_tables, outline_of
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls
from crl_shield.support.confidence import upper_bound
from crl_shield.support.errors import InputError
from crl_shield.support.resources import built_in_robots

JACKAL = load_profile("jackal")
ALONE = without_people(JACKAL)


@cache
def tables():
    return compile_tables(shipped(), JACKAL, outline_of(JACKAL))


def overrun(stop):
    """How far the Jackal's body left the region that the check would have kept clear, m."""
    return stop.overrun(tables().sweeps, tables().grid.rows(stop.span)).max()


def test_probing_finds_the_outline_from_damage_alone():
    centre, radius = np.array([0.1, -0.05]), 0.3
    zone = probe_zone(lambda x, y, post: math.dist((x, y), centre) <= radius + post)
    error = zone - (convex.NORMALS @ centre + radius)
    assert -1e-4 < error.min() <= error.max() < 0.002
    with pytest.raises(InputError, match="nothing damages"):
        probe_zone(lambda *_: False)


def test_a_collision_mesh_is_in_the_outline_and_in_the_barrier(write_profile, tmp_path):
    corners = itertools.product((0.15, 0.45), (-0.1, 0.1), (0.19, 0.21))
    faces = "1 2 4 3", "5 7 8 6", "1 5 6 2", "3 4 8 7", "1 3 7 5", "2 6 8 4"
    lines = [*(f"v {x} {y} {z}" for x, y, z in corners), *(f"f {face}" for face in faces)]
    (tmp_path / "plank.obj").write_text("\n".join(lines) + "\n")
    plank = '<collision><geometry><mesh filename="plank.obj"/></geometry></collision>'
    text = Path(JACKAL.urdf).read_text().replace("</inertial>", f"</inertial>{plank}", 1)
    (tmp_path / "meshed.urdf").write_text(text)
    profile = load_profile(write_profile(urdf="meshed.urdf"))
    barrier = learn(profile, where=RunOptions(1), rounds=0, manoeuvres=100)
    assert outline_of(profile)[convex.FRONT] == pytest.approx(0.45)
    assert barrier.probed[::32] == pytest.approx([0.45, 0.216, 0.255, 0.216], abs=0.003)
    (body,) = compile_tables(barrier, profile, outline_of(profile)).sweeps.parts
    assert body[convex.FRONT] == pytest.approx(0.45, abs=0.003)


@pytest.mark.parametrize("robot", built_in_robots())
def test_the_barrier_of_a_built_in_robot_stores_no_outline(robot):
    assert not shipped(robot).probed.any() and not shipped(robot).overhang.any()


def test_the_shipped_barrier_matches_the_robots_body_and_the_physics_of_braking():
    barrier, ((body,), (regions,), _) = shipped(), tables().sweeps
    assert body[::32] == pytest.approx([0.255, 0.216] * 2, abs=0.002)
    assert 0.1 <= barrier.dead_time <= 0.125
    for speed in (0.4, 1.1, 2.0):
        slickest = speed * (0.075 + 0.1) + speed**2 / (2 * 0.4 * 9.81)
        learned = regions[barrier.grid.rows(Span(speed, speed, 0, 0)), 0].max() - body[0]
        assert slickest - 0.01 <= learned <= slickest + 0.08


@pytest.mark.parametrize("seconds", [0.25, 0.3, 0.35])
@pytest.mark.parametrize("way", [-1, 1])
def test_the_shipped_barrier_holds_a_spin_out_from_a_hard_turn_at_top_speed(seconds, way):
    with Simulator(JACKAL) as sim:
        sim.reset(World(start=(0, 0, 0.3 * way)), np.random.default_rng(0), Dynamics(0.4, 10, 0.1))
        for turn, length in (0, 1.5), (4 * way, seconds):
            sim.command(2, turn)
            sim.run(length)
        start, path = sim.truth, []
        for step in range(100):
            if step == 3:
                sim.command(0, 0)
            sim.run(0.02)
            path.append(relative(start[:3], sim.truth[:3]))
    barrier = shipped()
    motion = Motion(JACKAL, barrier.radius, barrier.dead_time)
    motion.sent(0, 2, 4 * way)
    motion.measure(1, start)
    assert overrun(Stop(motion.span(), None, np.array(path), None)) < 0.04


@pytest.mark.parametrize("kind", ["swerve", "pirouette"])
def test_stops_that_the_shipped_barrier_has_not_seen_use_under_half_of_the_margin(kind):
    barrier = shipped()
    experiment = _Experimenter(JACKAL, barrier.seed, barrier.radius, barrier.dead_time, rise=0.48)
    overruns = [
        overrun(stop)
        for number in range(8)
        for stop in unpacked(experiment(Batch(10**7 + number, number, (), kind)))
    ]
    assert len(overruns) == 400 and max(overruns) < JACKAL.shield.margin / 2


def test_a_surprise_speaks_for_its_mirror_images_and_for_all_that_is_wilder():
    grid, radius = shipped().grid, shipped().radius
    v, w = np.abs(grid.velocities())
    rows = alike(grid, radius, Span(-1.2, 0.3, 1.0, 3.0))
    assert np.array_equal(rows, [*((v > 0.8) & (w > 2)), False])
    assert np.array_equal(
        alike(grid, radius, Span(0.2, 0.4, -3.0, 0)), [*(w > 2), False]
    )  # by slip
    assert np.flatnonzero(alike(grid, radius, Span(0, 0, 0, 0, sliding=True))).tolist() == [len(v)]


def test_learning_depends_on_the_seed_and_not_on_the_workers(tmp_path):
    profile, files = load_profile("turtlebot3_burger"), []
    for seed, workers in ((1, 1), (1, 2), (2, 2)):
        learn(profile, seed, where=RunOptions(workers), rounds=1, manoeuvres=100).save(
            tmp_path / "b.npz"
        )
        files.append((tmp_path / "b.npz").read_bytes())
    assert files[0] == files[1] != files[2]
    assert not TubeBarrier.load(tmp_path / "b.npz").probed.any()


def test_a_robot_that_cannot_reach_its_speed_is_refused():
    with pytest.raises(InputError, match=r"drives at .* asked for 2.00: drive.torque is too low"):
        learn(replace(JACKAL, drive=replace(JACKAL.drive, torque=0.05)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<box size="0.508 0.43 0.18"/>', '<mesh filename="gone.stl"/>', "collision mesh gone.stl"),
        ('xyz="0.131 0.188 0"', 'xyz="0.131 -0.188 0"', "drive.left: front_left_wheel is not"),
        ('<cylinder radius="0.098" length="0.04"/>', '<box size="1 1 1"/>', "collision cylinder"),
    ],
)
def test_a_urdf_that_cannot_be_simulated_is_refused(write_profile, tmp_path, old, new, message):
    (tmp_path / "bad.urdf").write_text(Path(JACKAL.urdf).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        Simulator(load_profile(write_profile(urdf="bad.urdf")))


@pytest.mark.parametrize("robot", built_in_robots())
def test_hostile_drivers_do_no_damage_and_still_get_somewhere(robot):
    profile = without_people(load_profile(robot))
    result = certify(profile, shipped(robot), 45, seed=11, faults=())
    assert result.damage == 0
    # These rooms are too small for a racing car's top speed.
    assert result.distance / 450 > 0.2 * min(profile.limits.linear, 2)
    assert {episode.job.driver for episode in result.episodes} == {"random", "flat_out", "seeking"}


@pytest.mark.parametrize("robot", built_in_robots())
def test_the_same_with_people_about(robot):
    profile = load_profile(robot)
    result = certify(profile, shipped(robot), 12, seed=11, faults=(), where=RunOptions(1))
    assert result.damage == 0 and result.distance / 120 > 0.08 * profile.limits.linear


def test_an_emptied_barrier_is_found_out_whatever_the_workers():
    results = [
        certify(ALONE, shipped().shrunk(1), 9, 11, faults=(), trials=1, where=RunOptions(n))
        for n in (1, 2)
    ]
    assert results[0] == results[1]
    assert results[0].damage >= 7


def test_the_upper_bound_matches_tabulated_values():
    assert upper_bound(0, 3000) == pytest.approx(1 - 0.05 ** (1 / 3000))
    assert upper_bound(1, 10) == pytest.approx(0.3942, abs=1e-4)
    assert upper_bound(5, 100) == pytest.approx(0.1023, abs=1e-4)
    assert upper_bound(7, 7) == 1


def test_glass_is_hit_once():
    with Simulator(JACKAL) as sim:
        result = ram_glass(sim, Shield(JACKAL), 8, seed=3)
        assert (result["hits"], ram_glass(sim, Approach(Tuning()), 8, seed=3)["hits"]) == (1, 8)
    assert result["nearest_m"] > 2.4
    assert result["driven_m"] > 35


def test_a_slick_floor_is_learned_without_a_crash():
    shield = Shield(JACKAL)
    with Simulator(JACKAL) as sim:
        practise_stops(sim, shield, 0.2, seed=3, stops=10)
    before, after = (
        on_floor(ALONE, barrier, 0.2, 45, 3) for barrier in (shipped(), shield.barrier)
    )
    assert before["damage"] > after["damage"] == 0
    assert after["distance_m"] > 130


def test_an_overhanging_load_is_hit_three_times(write_profile, tmp_path):
    shape = '<origin xyz="0.3 0 0.2"/><geometry><box size="0.3 0.2 0.02"/></geometry>'
    plank = f"<collision>{shape}</collision>"
    text = Path(JACKAL.urdf).read_text().replace("</inertial>", f"</inertial>{plank}", 1)
    (tmp_path / "loaded.urdf").write_text(text)
    shield = Shield(JACKAL)
    with Simulator(load_profile(write_profile(urdf="loaded.urdf"))) as sim:
        hits = []
        for trip in range(6):
            sim.reset(World(np.array(walls(5 + trip, 6))), np.random.default_rng(trip))
            shield.reset()
            hold(sim, shield, 2, 0, 6)
            hits.append(sim.damage > 0)
            assert sim.truth.x > (5 + trip) / 2 - 0.6
    assert hits == [True] * 3 + [False] * 3


def test_the_shield_gets_through_barn_worlds_that_crash_the_bare_follower(data):
    runner = Runner(load_courses(data / "barn")[:10], seed=11)
    assert {runner(("shield", i)).outcome for i in range(10)} == {"goal"}
    assert sum(runner(("none", i)).outcome == "crash" for i in range(10)) >= 5
