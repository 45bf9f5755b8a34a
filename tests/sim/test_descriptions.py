"""Real descriptions in the simulator, and what of them a barrier is tied to."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from descriptions import (
    caster,
    hood,
    init,
    joint,
    link,
    robot,
    sensor,
    two_wheels,
    wheel,
    write_dae,
)
from PIL import Image
from scenes import shipped

from crl_shield import Shield
from crl_shield.calibration.experiments import Experiments
from crl_shield.calibration.folder import default_folder
from crl_shield.cli.zones import draw_zones
from crl_shield.evidence.learn import extremes, probe_zone
from crl_shield.evidence.road_test import cautions, road_test
from crl_shield.robot.identity import without_chassis
from crl_shield.robot.profile import load_profile
from crl_shield.robot.urdf import read_urdf
from crl_shield.safety.convex import FRONT
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.tables import load_barrier, outline_of
from crl_shield.shield.tiers import tiers_of
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.wheels import RATE
from crl_shield.sim.world import World, cylinder
from crl_shield.support.errors import InputError
from crl_shield.support.resources import built_in_robots

JACKAL = Path(load_profile("jackal").urdf).read_text()
STOPS = '<limit lower="-0.5" upper="0.5" effort="5" velocity="3"/>'
SIDES = ("left", 0.18), ("right", -0.18)


def sprung(side, y):
    arm = link(f"{side}_arm") + joint("base_link", f"{side}_arm", f"0 {y} 0", "prismatic", "0 0 1")
    return arm + wheel(f"{side}_arm", f"{side}_wheel", "0 0 0")


def meshed(side, y):
    tyre = '<mesh filename="wheel.STL" scale="0.001 0.001 0.001"/>'
    turned = {"rpy": f"{math.copysign(1.5708, y)} 0 0", "axis": "0 0 1"}
    return link(side, tyre, 0.3) + joint("base_link", side, f"0 {y} 0", "continuous", **turned)


def steered(side, y):
    hub = link(f"{side}_hub")
    hub += joint("base_link", f"{side}_hub", f"0.2 {y} 0", "revolute", "0 0 1", more=STOPS)
    return hub + wheel(f"{side}_hub", f"front_{side}_tire", "0 0 0")


def rocker(side, y):
    arm = link(side) + joint("base_link", side, f"0 {y} 0", "continuous")
    return arm + "".join(wheel(side, f"{side}_wheel{x}", f"{x} 0 0") for x in (-0.15, 0.15))


def omni(turn):
    place = f"{0.2 * math.cos(turn)} {0.2 * math.sin(turn)} 0"
    return wheel("base_link", f"wheel{turn:.0f}", place, rpy=f"0 0 {turn + math.pi / 2}")


SWIVEL = (
    link("fork")
    + joint("base_link", "fork", "-0.2 0.14 0", "continuous", "0 0 1")
    + link("small", '<cylinder radius="0.03" length="0.02"/>', 0.1, "1.57 0 0")
    + joint("fork", "small", "-0.05 0 -0.05", "continuous")
)
KINDS = {
    "suspension": robot(*(sprung(*side) for side in SIDES), caster(0.2), caster(-0.2)),
    "casters that lift the wheels": robot(two_wheels(), caster(0.2, -0.06), caster(-0.2, -0.06)),
    "no caster": robot(two_wheels(0.15)),
    "swivel": robot(two_wheels(0.1), SWIVEL),
    "no masses": robot(two_wheels(mass=0), caster(-0.2), mass=0),
    "fixed wheels": robot(two_wheels(kind="fixed"), caster(-0.2)),
    "wheels with end stops": robot(two_wheels(kind="revolute", more=STOPS), caster(-0.2)),
    "mesh wheels in mm": robot(*(meshed(*side) for side in SIDES), caster(-0.2)),
    "concave DAE shell": robot(two_wheels(), caster(-0.2), body='<mesh filename="hood.dae"/>'),
    "six wheels": robot(
        *(
            wheel("base_link", f"{side}_wheel{i}", f"{0.2 * i - 0.2} {y} 0")
            for side, y in SIDES
            for i in range(3)
        )
    ),
    "rockers": robot(*(rocker(*side) for side in SIDES)),
    "a body with only looks": robot(two_wheels(), caster(-0.2)).replace("collision>", "visual>", 2),
    "car": robot(two_wheels(-0.2), *(steered(*side) for side in SIDES)),
    "omni": robot(*(omni(turn) for turn in (0, math.tau / 3, 2 * math.tau / 3))),
}


def described(folder, text):
    trimesh.creation.cylinder(80, 40).export(folder / "wheel.STL", "stl")
    write_dae(folder / "hood.dae", hood(), unit=0.01, shift=(0.05, 0, 0))
    (folder / "robot.urdf").write_text(text)
    return init(folder, folder / "robot.urdf")[0]


def check_drives_and_stops(profile):
    """As commanded, with no skid in a turn, and to a stop that the ramp explains."""
    with Simulator(profile) as sim:
        slowest = extremes(profile.conditions)[3]
        rise = road_test(sim, [slowest])
        sim.reset(World(), rng := np.random.default_rng(0), slowest, scans=False)
        experiments = Experiments(sim, profile, sim.physics.radius, 0.2, rise, 1 / RATE)
        top = profile.limits.linear
        ahead = experiments.steady((top, 0.0, 0.0), rng)
        turning = experiments.steady((0.0, profile.limits.angular, 0.0), rng)
    shortest = top * slowest.latency + top**2 / 2 / profile.drive.acceleration
    assert shortest < ahead.path[-1, 0] < 2 * shortest + top * profile.shield.hold
    assert not turning.span.sliding


@pytest.mark.parametrize("kind", KINDS)
def test_a_description_of_each_kind_drives_and_stops(tmp_path, kind):
    profile = described(tmp_path, KINDS[kind])
    assert profile.drive.kind == (kind if kind in ("car", "omni") else "differential")
    check_drives_and_stops(profile)


@pytest.mark.parametrize("name", ["andino", "mir100", "husky", "linorobot2_mecanum"])
def test_a_vendors_robot_drives_and_stops(data, tmp_path, name):
    check_drives_and_stops(init(tmp_path, data / f"vendors/expanded/{name}.urdf")[0])


@pytest.mark.parametrize(
    ("drive", "cause"),
    [
        ({"track_scale": 1.0}, r"turns at 0\.8.* drive.track_scale, which is 1, to about 1\.8"),
        ({"torque": 8.0}, r"turns at .* drive.torque is too low"),
        ({"torque": 0.1}, r"drives at .* drive.torque is too low"),
        ({"angular_acceleration": 0.1}, r"turns at .* drive.angular_acceleration"),
    ],
)
def test_a_husky_that_does_not_turn_is_refused_with_the_cause(data, tmp_path, drive, cause):
    profile = init(tmp_path, data / "vendors/expanded/husky.urdf")[0]
    profile = replace(profile, drive=replace(profile.drive, **drive))
    with Simulator(profile) as sim, pytest.raises(InputError, match=cause):
        road_test(sim, [Dynamics(1.0, 0.0, 0.1)])


def test_casters_that_lift_the_wheels_of_a_urdf_as_written_are_blamed(tmp_path):
    text = KINDS["casters that lift the wheels"].replace("<link", "<simulate_as_written/><link", 1)
    with Simulator(described(tmp_path, text)) as sim, pytest.raises(InputError, match="casters"):
        road_test(sim, [Dynamics(1.0, 0.0, 0.1)])


def test_weight_on_casters_does_not_brake(tmp_path):
    profile = described(tmp_path, KINDS["suspension"])
    with Simulator(replace(profile, drive=replace(profile.drive, acceleration=None))) as sim:
        sim.reset(World(), np.random.default_rng(0), Dynamics(0.4, 0, 0), scans=False)
        for speed in (0.5, 0.0):
            start = sim.physics.state().x
            sim.command(speed, 0)
            sim.run(1)
        assert sim.physics.state().x - start == pytest.approx(0.25 / 0.4 / 9.81, rel=0.05)


def test_guessed_masses_and_a_robot_that_rocks_are_said(tmp_path):
    assert not cautions(described(tmp_path, KINDS["suspension"]))
    weight, rocking = cautions(described(tmp_path, KINDS["no masses"]))
    assert "no masses" in weight and "rocks" in rocking


def test_a_mesh_has_the_same_outline_in_the_shield_and_in_the_simulator(tmp_path):
    camera = sensor("camera_depth_optical_frame", "0.3 0 0.1", rpy="-1.5708 0 -1.5708")
    profile = described(tmp_path, KINDS["concave DAE shell"].replace("</robot", f"{camera}</robot"))
    outline = outline_of(profile)
    assert outline[::32] == pytest.approx([0.35, 0.25, 0.25, 0.25], abs=1e-4)
    assert tiers_of(profile, read_urdf(Path(profile.urdf))).tops == pytest.approx([0.3], abs=1e-3)
    with Simulator(profile) as sim:
        assert probe_zone(sim.physics.touches) == pytest.approx(outline, abs=0.004)
        sim.reset(
            World(np.array([cylinder(0.8, 0.2, 0.05)])), np.random.default_rng(0), scans=False
        )
        sim.command(0.3, 0)
        while not sim.damage and sim.time < 5:
            sim.run(0.01)
        assert sim.physics.state().x == pytest.approx(0.4, abs=0.01)


def test_a_prop_against_tipping_does_not_widen_the_simulated_robot(tmp_path):
    short = robot(two_wheels(), caster(-0.4), body='<box size="0.1 0.3 0.1"/>')
    profile = described(tmp_path, short)
    with Simulator(profile) as sim:
        assert sim.physics.gap(1, 0, 0.1)[0] == pytest.approx(0.9 - 0.08, abs=0.002)


def test_the_footprint_holds_what_has_only_looks(tmp_path):
    assert outline_of(described(tmp_path, KINDS["a body with only looks"]))[FRONT] == 0.25


def test_the_footprint_holds_a_caster_however_it_swivels(tmp_path):
    assert outline_of(described(tmp_path, KINDS["swivel"]))[32] == pytest.approx(0.22, abs=0.002)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"no mesh", r"shell\.stl (cannot be read|has no vertices)"),
        (hood().apply_scale(1000).export(file_type="stl"), "reaches 300.0 m .* scale="),
    ],
    ids=["broken", "in mm"],
)
def test_a_bad_mesh_is_named(tmp_path, content, message):
    (tmp_path / "shell.stl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        described(tmp_path, robot(two_wheels(), body='<mesh filename="shell.stl"/>'))


@pytest.fixture
def jackal(write_profile, tmp_path):
    def changed(old="", new="", **changes):
        assert old in JACKAL
        (tmp_path / "copy.urdf").write_text(JACKAL.replace(old, new))
        return load_profile(write_profile(urdf="copy.urdf", **changes))

    return changed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('xyz="0 0 0.2"', 'xyz="0.001 0 0.2"'),
        ('radius="0.098"', 'radius="0.0972"'),
        ("0.188 0", "0.19 0"),
        (
            "</robot>",
            f"{link('camera', mass=0.1)}{joint('base_link', 'camera')}</robot>".replace(
                'zz="1"', 'zz="0"'
            ),
        ),
        ("0.508", "0.6"),
    ],
    ids=["a frame moved", "worn wheels", "a calibrated track", "a camera", "a longer bumper"],
)
def test_a_fleet_shares_a_barrier(jackal, old, new):
    profile = jackal(old, new, name="second", drive={"track_scale": 1.51})
    nose = Shield(profile, shipped()).tables.solid[0][FRONT]
    assert nose == pytest.approx(0.3 if new == "0.6" else 0.254)


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ('radius="0.098"', 'radius="0.11"', "chassis.radii"),
        ("0.188 0", "0.21 0", "chassis.wheels"),
        ("</robot>", f"{link('arm', mass=5)}{joint('base_link', 'arm')}</robot>", "chassis.mass"),
        ("</robot>", f"{caster(0.2, -0.068)}</robot>", "chassis.casters"),
    ],
)
def test_a_robot_that_stops_differently_does_not(jackal, old, new, key):
    with pytest.raises(InputError, match=f"another robot .*{key} is"):
        load_barrier(jackal(old, new), shipped())


def test_what_was_learned_online_outlasts_a_calibration_of_the_urdf(jackal):
    moved = jackal('xyz="0 0 0.2"', 'xyz="0.001 0 0.2"')
    assert default_folder(moved, "/") == default_folder(load_profile("jackal"), "/")


def test_a_barrier_without_a_record_of_the_chassis_needs_the_same_urdf(jackal):
    older = replace(shipped(), robot=without_chassis(shipped().robot))
    assert load_barrier(jackal(), older).digest() == shipped().digest()
    with pytest.raises(InputError, match="urdf is"):
        load_barrier(jackal("0.188 0", "0.21 0"), older)


@pytest.mark.parametrize("name", built_in_robots())
def test_a_shipped_barrier_records_its_chassis(name):
    assert shipped(name).robot == load_profile(name).identity()


def test_a_barrier_goes_by_what_a_mesh_holds_and_not_by_its_place(tmp_path):
    def with_shell(folder, scale):
        (folder := tmp_path / folder).mkdir()
        hood().apply_scale(scale).export(folder / "shell.stl")
        shell = f'<mesh filename="file://{folder}/shell.stl"/>'
        return described(folder, robot(two_wheels(), caster(-0.2), body=shell))

    first = with_shell("first", 1)
    barrier = TubeBarrier.untried(first.identity(), 0, 0.1, float(outline_of(first).max()))
    assert load_barrier(with_shell("elsewhere", 1), barrier) is barrier
    hood().apply_scale(3).export(tmp_path / "first/shell.stl")
    assert outline_of(first)[FRONT] == pytest.approx(0.9)
    with pytest.raises(InputError, match=r"shapes reach 1\.17 m here, and did 0\.39 m"):
        load_barrier(first, barrier)

    shutil.move(tmp_path / "first/shell.stl", tmp_path / "gone.stl")
    with pytest.raises(InputError, match=r"shell\.stl of base_link is missing"):
        load_barrier(first, barrier)
    barrier.probed[:] = 0.4  # as `learn` leaves it
    assert load_barrier(first, barrier) is barrier


@pytest.mark.parametrize("name", ["turtlebot4_depth", "rosbot_xl", "f1tenth"])
def test_the_picture_of_the_zones(tmp_path, name):
    draw_zones(load_profile(name), shipped(name), tmp_path / "zones.png")
    pixels = np.asarray(Image.open(tmp_path / "zones.png").convert("RGB"), int)
    for half in np.array_split(pixels, 2, axis=1):
        assert (np.ptp(half, axis=2) > 10).mean() > 0.02
