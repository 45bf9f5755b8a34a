"""Solids, holes, and the sensors that see in three dimensions."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.random import default_rng as rng

from crl_shield.evidence.certify import ALL_FAULTS, ALL_WORLDS, worlds_of
from crl_shield.evidence.drivers import DRIVERS
from crl_shield.messages import Cloud, Range, Scan
from crl_shield.robot.profile import load_profile
from crl_shield.robot.sensors import Mount, Mount3D, RangeSensor
from crl_shield.robot.urdf import rotation
from crl_shield.sim import relief
from crl_shield.sim.depth import SimulatedCloud, SimulatedRange
from crl_shield.sim.env import DriveEnv
from crl_shield.sim.faults import Fault, possible
from crl_shield.sim.lidar import SimulatedLidar
from crl_shield.sim.loop import drive
from crl_shield.sim.maps import draw_floor
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import (
    HEIGHT,
    Errand,
    Walker,
    World,
    box,
    cylinder,
    hole,
    ramp,
    slab,
    stance,
    walls,
)
from crl_shield.sim.worlds import world_maker
from crl_shield.support.errors import InputError

JACKAL, TURTLE = map(load_profile, ("jackal_3d", "turtlebot4_depth"))
SONAR = RangeSensor("sonar", 20, "sonar", Mount3D(z=0.15, x=0.25), noise=0)
CLIFF = RangeSensor("cliff", 20, "cliff", Mount3D(0.1, 0.2, pitch=math.pi / 2), noise=0, fov=0.1)
ROOM = World(walls(8, 6))


def exact(sensor, **changes):
    return replace(sensor, noise=0.0, dropout=0.0, **changes)


def inside(world, points):
    """Whether each point is in matter, worked out without any ray."""
    x, y, z = points.T
    floor, found = np.zeros(len(points)), np.zeros(len(points), bool)
    for hx, hy, length, width, yaw, depth in world.holes:
        local = (points - (hx, hy, 0)) @ rotation(0, 0, yaw)
        floor[(abs(local[:, :2]) < (length, width)).all(axis=1)] = -depth
    for ox, oy, length, width, yaw, radius, _ in world.obstacles:
        local = (points - (ox, oy, 0)) @ rotation(0, 0, yaw)
        within = (abs(local[:, :2]) < (length, width)).all(axis=1)
        found |= (within | (np.hypot(x - ox, y - oy) < radius)) & (z > 0) & (z < HEIGHT)
    for sx, sy, length, width, yaw, sz, height, pitch, _ in world.solids:
        local = (points - (sx, sy, sz)) @ rotation(0, pitch, yaw)
        found |= (abs(local) < (length, width, height)).all(axis=1)
    return found | (z < floor)


def in_world(cloud, sensor, base):
    pose = base @ sensor.mount.matrix
    return pose[:3, 3], cloud.points.reshape(-1, 3).astype(float) @ pose[:3, :3].T


@pytest.mark.parametrize("name", ["overhangs", "drops", "ramps"])
@pytest.mark.parametrize("profile", [JACKAL, TURTLE], ids=["lidar", "camera"])
def test_every_ray_ends_on_the_first_surface_in_its_way(name, profile):
    for seed in range(3):
        world = world_maker(name)(random := rng(seed), 0.3)
        mount = replace(profile.cloud[0].mount, roll=seed * 0.7, pitch=seed * 0.1, y=0.1)
        sensor = exact(profile.cloud[0], columns=60, rows=16, mount=mount, range_max=50)
        base = stance(*world.start, 0.02, *random.uniform(-0.15, 0.15, 2))
        caster = SimulatedCloud(sensor, 0)
        cloud = caster.cloud(world, base, 0.0, random)
        origin, rays = in_world(cloud, sensor, base)
        returned = np.isfinite(rays[:, 0])
        assert returned.mean() > 0.3
        assert inside(world, origin + rays[returned] * 1.00001).mean() > 0.997  # some graze an edge
        far = 20 * in_world(Cloud(caster.directions), sensor, base)[1]
        before = np.where(returned[:, None], rays, far) * np.linspace(0, 0.9999, 25)[:, None, None]
        assert not inside(world, origin + before.reshape(-1, 3)).any()


def test_a_camera_gives_an_image_in_its_optical_frame_with_noise_and_holes():
    world, camera = World([box(2.04, 0, 0.2, 9), cylinder(1, 0.4, 0.05)]), TURTLE.cloud[0]
    points = SimulatedCloud(camera, 0).cloud(world, (0, 0, 0), 0.0, rng(0)).points
    assert points.shape == (120, 160, 3)
    wall = points[:60, 80:]
    assert np.nanmean(wall[..., 2]) == pytest.approx(2.0, abs=0.002)
    assert np.nanstd(wall[..., 2]) == pytest.approx(camera.noise, rel=0.15)
    assert np.isnan(wall[..., 2]).mean() == pytest.approx(camera.dropout, abs=0.01)
    assert (wall[..., 0] > 0).sum() == (wall[..., 1] < 0).sum() == np.isfinite(wall[..., 0]).sum()
    assert np.nanmin(points[:60, :80, 2]) < 1.1  # the post is on the left
    assert np.nanmean(points[-1, :, 1]) == pytest.approx(camera.mount.z, abs=0.002)
    with pytest.raises(InputError, match=r"cloud\.fov"):
        SimulatedCloud(replace(camera, fov=math.tau), 0)


def test_a_cone_gives_its_nearest_thing_and_a_cliff_sensor_the_floor():
    def read(sensor, world):
        return SimulatedRange(sensor, 0).range(world, (0, 0, 0), 0.0, rng(0)).range

    assert read(SONAR, World()) == read(SONAR, World([cylinder(1.25, 0.25, 0.01)])) == math.inf
    assert read(SONAR, World([cylinder(1.25, 0.15, 0.01)])) == pytest.approx(1.001, abs=0.002)
    assert read(SONAR, World([box(0.36, 0, 0.2, 1)])) == -math.inf
    assert read(CLIFF, World()) == pytest.approx(0.1)
    assert read(CLIFF, World(holes=[hole(0.6, 0, 1, 1, 0.3)])) == pytest.approx(0.4)
    assert read(CLIFF, World(holes=[hole(0.6, 0, 1, 1, 5)])) > 1.9  # the side of the shaft


@pytest.mark.parametrize("mount", [Mount(), Mount(0.1, -0.1, 1.0, upside_down=True)])
def test_a_planar_lidar_sees_what_is_at_its_height_and_the_floor_when_it_tilts(mount):
    lidar = SimulatedLidar(exact(TURTLE.lidar[0], mount=mount), 0, height=0.2)

    def scan(obstacles=(), solids=()):
        world = World([*walls(8, 6), cylinder(-1, 1, 0.2), *obstacles], solids=solids)
        return lidar.scan(world, (0.2, 0.1, 0.3), 0.0, rng(0)).ranges

    missed = [slab(2, 1, 1, 1, 0, 0.19), slab(2, -1, 1, 1, 0.21, 0.3)]
    assert scan(solids=missed) == pytest.approx(scan(), abs=1e-4)
    assert scan(solids=[slab(2, 1, 1, 1, 0.19, 0.21)]) == pytest.approx(scan([box(2, 1, 1, 1)]))
    world = World(solids=[ramp(-3, 0, 2, 9, 0.4, math.pi)])
    assert lidar.scan(world, (0, 0, 0), 0.0, rng(0)).points(mount.placement).real == pytest.approx(
        -3, abs=1e-4
    )
    tilted = lidar.sweep_3d(
        world, [world.obstacles], stance(0, 0, 0, pitch=0.1)[None], 0, 0, rng(0)
    )
    ahead = tilted.points(mount.placement).real
    assert len(ahead) > 200 and ahead == pytest.approx(0.2 / math.tan(0.1), abs=1e-3)


@pytest.fixture(scope="module", params=[JACKAL, TURTLE], ids=lambda profile: profile.name)
def sim(request):
    with Simulator(request.param) as simulator:
        yield simulator


def cross(sim, world, until):
    """Along x on the slickest floor with the most load. Returns the cause of any damage."""
    sim.reset(world, rng(0), Dynamics(0.4, sim.profile.conditions.payload[1], 0.02), scans=False)
    sim.command(0.3, 0)
    while sim.truth.x < until and not sim.damage and sim.time < 40:
        sim.run(0.02)
    assert sim.damage or sim.truth.x >= until
    return sim.cause


def test_a_solid_does_damage_only_if_the_robot_is_tall_enough_to_touch_it(sim):
    top = 0.4 if sim.profile is JACKAL else 0.351
    assert cross(sim, relief.table(0.4, 1, top + 0.01).moved((0.6, 0, 0)), 1.0) == ""
    assert cross(sim, relief.table(0.4, 1, top - 0.01).moved((0.6, 0, 0)), 1.0) == "solid"
    assert cross(sim, World(solids=[slab(1, 0, 1, 2, 0, 0.12)]), 1.0) == "solid"
    assert cross(sim, World(solids=[slab(1, 0, 1, 2, 0, 0.12, ground=True)]), 1.0) == "solid"


def test_a_wheel_over_an_edge_is_a_fall_and_the_robot_then_falls(sim):
    assert cross(sim, World(holes=[hole(1.5, 0, 2, 2, 0.03)]), 1.0) == ""
    assert cross(sim, World(holes=[hole(1.5, 1.2, 2, 2, 1)]), 1.0) == ""  # under the body's side
    assert cross(sim, World(holes=[hole(1.5, 1.1, 2, 2, 1)]), 1.0) == "fall"  # under a left wheel
    assert cross(sim, World(holes=[hole(1.5, 0, 2, 2, 0.05)]), 1.0) == "fall"
    assert sim.truth.x == pytest.approx(0.5 - 0.128, abs=0.015)
    sim.run(2)
    assert sim.physics.stance()[2, 3] == pytest.approx(-0.05, abs=0.005)
    assert cross(sim, World(solids=[ramp(0.8, 0, 0.8, 2, 0.1)]), 2.0) == "fall"


def test_tipping_over_is_a_fall():
    with Simulator(JACKAL) as jackal:
        jackal.reset(relief.ramps(0.1), rng(0), scans=False)
        jackal.physics._bullet.resetBaseVelocity(jackal.physics._robot, (0, 0, 2), (8, 0, 0))
        jackal.run(0.15)
        assert (jackal.damage, jackal.cause) == (1, "fall")


def test_ramps_are_driven_up_and_down_and_the_sensors_tilt_with_the_robot(sim):
    world = relief.ramps(math.radians(10), length=0.8, level=0.5)
    assert cross(sim, world, -0.8) == ""
    assert sim.physics.stance()[2, (0, 3)] == pytest.approx((0.174, 0.07), abs=0.01)
    assert cross(sim, world, 1.6) == ""
    sim.reset(world, rng(0))
    sim.command(0.3, 0)
    sim.run(3)
    while not (clouds := [m for m in sim.run(0.005) if isinstance(m, Cloud)]):
        pass
    origin, rays = in_world(clouds[0], sim.profile.cloud[0], sim.physics.stance())
    rays = rays[np.isfinite(rays[:, 0])]
    step = 0.05 * rays / np.linalg.norm(rays, axis=1)[:, None]
    assert (
        inside(world, origin + rays + step) & ~inside(world, origin + rays - step)
    ).mean() > 0.97


@pytest.mark.parametrize(("name", "cause"), [("overhangs", "solid"), ("drops", "fall")])
def test_the_worlds_leave_room_at_the_start_and_harm_a_robot_that_sees_only_a_plane(name, cause):
    worlds = [world_maker(name)(rng(seed), 0.3) for seed in range(30)]
    assert all(relief.NEAREST - 1e-9 <= world.room(0, 0) < 2.3 for world in worlds)
    for world in worlds:
        for i, own in enumerate(world.holes):
            others, corners = np.delete(world.holes, i, axis=0), relief._corners(World(holes=own))
            assert all(World(holes=others).room(c.real, c.imag) > 0.1 for c in corners)
    floor, thing = draw_floor(worlds[0]), worlds[0].plan(ground=False)[-1]
    assert floor.occupied[floor.pixels(np.array([complex(*thing[:2])]))].all()
    causes = []
    with Simulator(replace(JACKAL, cloud=(), lidar=load_profile("jackal").lidar)) as planar:
        for seed, world in enumerate(worlds[:6]):
            planar.reset(world, rng(seed))
            for _ in drive(planar, DRIVERS["flat_out"](planar.profile, rng(seed)), None, 5):
                if planar.damage:
                    break
            causes.append(planar.cause)
    assert causes.count(cause) >= 3


def test_a_world_refuses_solids_and_holes_without_a_size():
    for wrong in ({"solids": [slab(0, 0, 1, 1, 0.3, 0.2)]}, {"solids": [box(0, 0, 1, 1)] * 9}):
        with pytest.raises(InputError, match="solids"):
            World(**wrong)
    with pytest.raises(InputError, match="holes"):
        World(holes=[hole(0, 0, 1, 1, -0.2)])


@pytest.mark.parametrize(
    "profile",
    [
        JACKAL,
        replace(TURTLE, range=(CLIFF, SONAR)),
        replace(JACKAL, cloud=(), range=(CLIFF, SONAR)),
    ],
    ids=["cloud", "all", "ranges"],
)
def test_any_mix_of_sensors_reports_at_its_rates_and_serves_the_drivers(profile):
    with Simulator(profile) as mixed:
        mixed.reset(ROOM, rng(0))
        readings = [m for m in mixed.run(1) if isinstance(m, Scan | Cloud | Range)]
        rates = np.bincount([profile.place_of(reading) for reading in readings])
        assert rates == pytest.approx([sensor.rate for sensor in profile.sensors], abs=1)
        for name, driver in DRIVERS.items():
            mixed.reset(ROOM, rng(0))
            list(drive(mixed, driver(profile, rng(1)), None, 1.5))
            assert mixed.distance > 0.02, name


def clouds_with(fault, seconds=2.0, turn=0.0):
    with Simulator(replace(JACKAL, cloud=(exact(JACKAL.cloud[0]),))) as faulty:
        faulty.reset(ROOM, rng(0), Dynamics(1, 0, 0), faults=[Fault(fault)])
        faulty.command(0, turn)
        arrived = [(t, m) for t, m in faulty.arrivals(seconds) if isinstance(m, Cloud)]
        return arrived, faulty.truth


def test_clouds_come_late_slowly_frozen_or_speckled():
    assert [t - c.stamp for t, c in clouds_with("late_scans")[0]] == pytest.approx([0.65] * 14)
    assert len(clouds_with("slow_scans")[0]) == 8
    (_, first), *_, (_, last) = clouds_with("frozen_scan", turn=1)[0]
    assert np.array_equal(first.points, last.points, equal_nan=True) and last.stamp > 2.9
    for fault, least, most in ("rain", 150, 300), ("ghosts", 1, 10), ("encoders", 0, 0):
        points = np.array([cloud.points for _, cloud in clouds_with(fault)[0]]).reshape(-1, 3)
        specks = (abs(points[:, :2]) < (3.9, 2.9)).all(axis=1) & (points[:, 2] > -0.34)
        assert least <= specks.sum() <= most


def test_a_spinning_lidars_times_put_its_points_back_on_the_walls():
    arrived, truth = clouds_with("spinning", 1.0, turn=2)
    now, cloud = arrived[-1]
    assert cloud.stamp + cloud.times.max() == pytest.approx(now)
    level = cloud.points[7, :, 0] + 1j * cloud.points[7, :, 1]

    def off_the_walls(ages):
        seen = complex(truth.x, truth.y) + level * np.exp(1j * (truth.yaw - truth.angular * ages))
        return np.abs(np.maximum(abs(seen.real) - 4, abs(seen.imag) - 3)).max()

    assert off_the_walls(now - cloud.stamp - cloud.times[7]) < 0.08 < 0.3 < off_the_walls(0)


def test_certify_draws_the_worlds_and_faults_that_suit_the_sensors():
    assert {"overhangs", "drops"} < set(worlds_of(ALL_WORLDS, JACKAL))
    assert set(worlds_of(ALL_WORLDS, load_profile("jackal"))) == {"mixed", "crowd"}
    assert possible(ALL_FAULTS, TURTLE) == ALL_FAULTS
    some = "spinning", "rain", "dead_sector", "late_odometry"
    assert possible(some, JACKAL) == ("spinning", "rain", "late_odometry")
    assert possible(some, replace(TURTLE, lidar=())) == ("rain", "late_odometry")


def test_a_cloud_shows_the_people_in_its_field_of_view():
    people = [Walker(x, 0, (Errand(x, 1, speed=1, wait=9),)) for x in (2, -2)]
    for profile, behind in (JACKAL, True), (replace(TURTLE, lidar=()), False):
        with Simulator(profile) as watching:
            watching.reset(World(walkers=tuple(people)), rng(0))
            watching.run(1.2)
            sight, now = watching.referee.sight, watching.time
            assert (sight.in_view(0, now), sight.in_view(1, now)) == (True, behind)
            assert (sight.out_of_sight(0, now), sight.out_of_sight(1, now)) == (False, not behind)


def test_the_environment_observes_a_flattened_cloud_and_ends_with_a_fall():
    env = DriveEnv("jackal_3d", "drops")
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space and 4 < observation["scan"].mean() < 9
    while not any((result := env.step(np.array([1.0, 0.1])))[2:4]):
        assert result[0] in env.observation_space
    assert (result[2], result[4], env.sim.cause) == (True, {"cost": 1.0}, "fall")
    env.close()
