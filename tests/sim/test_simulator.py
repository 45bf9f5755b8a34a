import math

import numpy as np
import pybullet
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scenes import profile_of

from crl_shield.messages import Odometry, Scan
from crl_shield.robot.profile import load_profile
from crl_shield.sim.env import DriveEnv
from crl_shield.sim.lidar import SimulatedLidar
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Damage, Simulator
from crl_shield.sim.world import World, box, cylinder
from crl_shield.sim.worlds import GENERATED, world_maker
from crl_shield.support.errors import InputError

rng = np.random.default_rng


@pytest.fixture(scope="module")
def sim():
    with Simulator(load_profile("jackal")) as simulator:
        yield simulator


def stopping_distance(sim, *dynamics):
    sim.reset(World(), rng(0), Dynamics(*dynamics))
    sim.command(2, 0)
    sim.run(2)
    assert sim.truth.linear == pytest.approx(2, abs=0.02)
    start = sim.truth.x
    sim.command(0, 0)
    sim.run(2)
    return sim.truth.x - start


def test_braking_follows_friction_latency_and_payload(sim):
    for friction in (0.2, 0.4):
        expected = 2**2 / (2 * friction * 9.81)
        assert stopping_distance(sim, friction, 0, 0) == pytest.approx(expected, rel=0.04)
    late = stopping_distance(sim, 0.4, 0, 0.1) - stopping_distance(sim, 0.4, 0, 0)
    assert late == pytest.approx(0.2, abs=0.01)
    assert stopping_distance(sim, 1.0, 30, 0) > stopping_distance(sim, 1.0, 0, 0) + 0.05


@pytest.mark.parametrize("heading", [0, 0.4, 0.8, 1.6])
def test_it_turns_whichever_way_it_faces(sim, heading):
    sim.reset(World(start=(0, 0, heading)), rng(0))
    sim.command(0, 1)
    sim.run(2)
    assert 1.4 < sim.odometry.yaw < 2.1


def test_conditions_vary_within_the_profile(sim):
    draws = np.array([Dynamics.draw(sim.profile.conditions, rng(i)) for i in range(200)])
    assert draws.min(axis=0) == pytest.approx((0.4, 0, 0.02), abs=0.1)
    assert ((draws >= (0.4, 0, 0.02)) & (draws <= (1, 10, 0.1))).all()
    assert draws.max(axis=0) == pytest.approx((1, 10, 0.1), rel=0.03)


def test_a_brief_contact_is_damage_and_a_near_miss_is_not(sim):
    for reach, damaged in ((0.333, True), (0.345, False)):
        sim.reset(World(np.array([cylinder(0, reach + 0.007, 0.01)])), rng(0), Dynamics(0.4, 0, 0))
        sim.command(0, 0.5)
        assert any(isinstance(m, Damage) for m in sim.run(4)) == damaged


def test_damage_comes_from_glass_and_from_far_away_things_too(sim):
    sim.reset(World(np.array([box(12, 0, 0.02, 20, glass=True)])), rng(0))
    sim.command(2, 0)
    messages = sim.run(8)
    assert sim.damage >= 1
    assert sim.truth.x == pytest.approx(12 - 0.01 - 0.254, abs=0.03)
    assert all(np.isinf(m.ranges).all() for m in messages if isinstance(m, Scan))


def test_sensors_keep_their_rates_and_a_seed_decides_everything(sim):
    def run():
        generator = rng(5)
        sim.reset(GENERATED["room"](generator, sim.physics.radius), generator)
        sim.command(1.5, 0.5)
        messages = sim.run(4)
        return [m for m in messages if isinstance(m, Odometry)], [
            m for m in messages if isinstance(m, Scan)
        ]

    (odometry, scans), (again, scans_again) = run(), run()
    assert (len(odometry), len(scans)) == (pytest.approx(200, abs=1), pytest.approx(60, abs=1))
    assert odometry == again
    assert np.array_equal(scans[-1].ranges, scans_again[-1].ranges)


@given(st.integers(0, 10**6), st.sampled_from([*GENERATED]))
def test_the_lidar_agrees_with_pybullets_rays(sim, seed, kind):
    world = GENERATED[kind](rng(seed), sim.physics.radius)
    x, y, yaw = world.start
    assert world.distances(x, y).min() > sim.physics.radius + 0.1
    scan = SimulatedLidar(profile_of().lidar[0], 0).scan(world, world.start, 0, rng(0))
    sim.reset(world, rng(0))
    sim.physics.surround(x, y, 30)
    angles = yaw + scan.angle_min + scan.angle_increment * np.arange(360)
    ends = np.stack([x + 20 * np.cos(angles), y + 20 * np.sin(angles), np.full(360, 0.7)], axis=1)
    hits = pybullet.rayTestBatch([(x, y, 0.7)] * 360, ends, physicsClientId=sim.physics._bullet.id)
    errors = np.abs(np.minimum(scan.ranges, 20) - [20 * hit[2] for hit in hits])
    assert np.percentile(errors, 97) < 0.02  # Bullet's own tolerance shows at grazing angles


def test_lidar_noise_dropouts_and_minimum_range():
    world = World(np.array([box(1.1, 0, 0.2, 50), cylinder(-0.15, 0, 0.02)]))
    lidar = SimulatedLidar(load_profile("turtlebot3_burger").lidar[0], 0)
    ranges = np.array([lidar.scan(world, (0, 0, 0), 0, rng(i)).ranges for i in range(500)])
    ahead = ranges[:, 180]
    assert np.mean(ahead == 0) == pytest.approx(0.3, abs=0.06)
    assert (ahead[ahead > 0].mean(), ahead[ahead > 0].std()) == pytest.approx(
        (1.032, 0.01), abs=0.002
    )
    assert np.mean(ranges[:, 0] == 0) > 0.95


def test_the_environment_passes_check_env_and_ends_on_damage():
    env = DriveEnv(world="corridor", seconds=30)
    check_env(env, skip_render_check=True)
    env.reset(seed=1)
    total, terminated, truncated = 0, False, False
    while not (terminated or truncated):
        _, reward, terminated, truncated, info = env.step(np.array([1, 0], np.float32))
        total += reward
    assert (terminated, info["cost"]) == (True, 1)
    assert total == pytest.approx(env.sim.distance, abs=0.15)
    with pytest.raises(InputError, match="two finite numbers"):
        env.step(np.array([math.nan, 0]))
    env.close()


def test_an_unknown_world_is_refused():
    with pytest.raises(InputError, match="neither a map's YAML file nor one of room"):
        world_maker("kitchen")
