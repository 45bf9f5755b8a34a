"""Mecanum, omni and car-like robots in the simulator, alone and behind the shield."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from crl_shield import Shield
from crl_shield.bags.audit import Audit, columns
from crl_shield.bags.bag import Bag
from crl_shield.bags.simulated import Log, header, make, write
from crl_shield.calibration.experiments import Experiments
from crl_shield.evidence.adapting import extra_genes
from crl_shield.evidence.certify import KINDS, Examiner, Job
from crl_shield.messages import relative
from crl_shield.navigation.steering import follower_for
from crl_shield.robot.profile import load_profile
from crl_shield.shield.tables import load_barrier
from crl_shield.sim.env import DriveEnv
from crl_shield.sim.faults import Fault
from crl_shield.sim.loop import drive
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls
from crl_shield.support.errors import InputError

ROBOTS = ["rosbot_xl", "f1tenth"]
simulator = cache(lambda robot: Simulator(load_profile(robot)))


def started(robot, world=None, friction=1.0, **options):
    sim = simulator(robot) if isinstance(robot, str) else Simulator(robot)
    dynamics = Dynamics(friction, 0.0, 0.02)
    sim.reset(world or World(), np.random.default_rng(0), dynamics, scans=bool(world), **options)
    return sim


def hold(sim, linear, angular, seconds):
    sim.command(linear, angular)
    sim.run(seconds)
    return sim.truth[3:6]


@pytest.fixture
def omni(write_profile, tmp_path):
    wheel = """<link name="w{0}"><collision><origin rpy="1.5708 0 0"/><geometry>
        <cylinder radius="0.05" length="0.03"/></geometry></collision></link>
        <joint name="j{0}" type="continuous"><parent link="laser"/><child link="w{0}"/>
        <origin xyz="{1} {2} 0" rpy="0 0 {3}"/><axis xyz="0 1 0"/></joint>"""
    body = """<link name="laser"><inertial><mass value="4"/>
        <inertia ixx=".03" iyy=".03" izz=".05" ixy="0" ixz="0" iyz="0"/></inertial></link>"""
    for i, at in enumerate(np.radians([60, 180, 300])):
        body += wheel.format(i, 0.15 * math.cos(at), 0.15 * math.sin(at), at - math.pi / 2)
    (tmp_path / "three.urdf").write_text(f'<robot name="three">{body}</robot>')
    drive = {"kind": "omni", "left": [], "right": [], "wheels": ["j0", "j1", "j2"]}
    return load_profile(write_profile("rosbot_xl", urdf="three.urdf", drive=drive))


def test_mecanum_and_omni_wheels_follow_any_command_and_their_encoders_agree(omni):
    for robot in "rosbot_xl", omni:
        sim = started(robot, faults=[Fault("encoders")])
        assert hold(sim, (0.0, 0.8), 0.0, 0.44) == pytest.approx((0, 0, 0.39), abs=0.04)  # 1 m/s²
        assert hold(sim, (-0.3, 0.4), 1.0, 1.5) == pytest.approx((-0.3, 1, 0.4), abs=0.03)
        assert sim.odometry[:6] == pytest.approx(sim.truth[:6], abs=0.05)


def test_a_differential_driver_ramps_its_turn_rate_and_limits_its_reverse():
    profile = load_profile("turtlebot4")
    drive, limits = (
        replace(profile.drive, angular_acceleration=1.0),
        replace(profile.limits, reverse=0.1),
    )
    sim = started(replace(profile, drive=drive, limits=limits))
    assert hold(sim, -0.3, 1.9, 1.05)[:2] == pytest.approx((-0.1, 1.0), abs=0.06)


@pytest.mark.parametrize("centres", [False, True])
def test_a_car_turns_only_on_an_arc_and_keeps_to_it_while_it_brakes(centres):
    profile = load_profile("f1tenth")
    steering = replace(profile.drive.steering, centres=centres)
    sim = started(replace(profile, drive=replace(profile.drive, steering=steering)))
    assert hold(sim, 0.0, 2.0, 0.3) == pytest.approx((0, 0, 0), abs=1e-3)
    assert hold(sim, 1.0, 3.0, 1.0)[:2] == pytest.approx((1, math.tan(0.419) / 0.33), abs=0.02)
    hold(sim, 3.0, 1.5, 1.0)
    sim.command(0, 0)
    before = sim.physics.state()[:3]
    sim.run(1)
    x, y, yaw = relative(before, sim.truth[:3])
    assert (yaw / math.hypot(x, y) > 0.45) != centres


def test_a_car_on_a_slick_floor_slides_on_with_its_wheels_locked():
    sim = started("f1tenth", friction=0.3, faults=[Fault("encoders")])
    hold(sim, 4.0, 0.0, 2.0)
    assert hold(sim, 0.0, 0.0, 0.6)[0] > 2 and sim.odometry.linear == 0


@pytest.mark.parametrize("robot", ROBOTS)
def test_new_stops_stay_in_the_shipped_tubes(robot):
    sim, rng = started(robot), np.random.default_rng(7)
    tables = Shield(robot).tables
    barrier, margin = tables.barrier, sim.profile.shield.margin
    experiments = Experiments(sim, sim.profile, barrier.radius, barrier.dead_time, 0.8, 0.005)
    stops = [experiments.steady(cell, rng) for cell in rng.choice(tables.grid.cells().T, 15)]
    stops += [kind(rng) for kind in (experiments.manoeuvre, experiments.pirouette) * 8]
    assert max(np.abs(stop.path[:, 1]).max() for stop in stops) > 0.3
    for stop in stops:
        assert stop.overrun(tables.sweeps, tables.grid.rows(stop.span)).max() < margin / 2


@pytest.mark.parametrize("robot", ROBOTS)
def test_hostile_drivers_and_the_search_get_about_and_do_no_damage(robot):
    profile, rng = load_profile(robot), np.random.default_rng(1)
    examiner = Examiner(profile, load_barrier(profile, None), "room", 1)
    episodes = [examiner.run(Job(number)) for number in range(3)]
    assert sum(episode.distance for episode in episodes) > 3
    for kind in "roaming", "ambush":
        genes = rng.random(KINDS[kind].GENES + extra_genes(profile))
        episodes.append(examiner.run(Job(0, tuple(genes), kind)))
    assert not any(episode.damaged for episode in episodes)


@pytest.mark.parametrize("robot", ROBOTS)
def test_the_follower_reaches_a_goal_behind_it_and_the_audit_repeats_the_drive(robot, tmp_path):
    sim, goal = started(robot, World(np.array(walls(7, 7)))), (-1.5, 1.5, 0.0)
    steer, log = follower_for(sim.profile), Log(Shield(robot, learning=False), sim.profile)
    sent, rows = [], []

    def driver(_, odometry, scan):
        return steer(complex(*relative(odometry[:3], goal)[:2]), odometry, [scan])

    for decision in drive(sim, driver, log, 15):
        sent.append(decision.command)
        if math.dist(sim.truth[:2], goal[:2]) < 0.3:
            break
    assert math.dist(sim.truth[:2], goal[:2]) < 0.3 and not sim.damage
    with Bag(write(tmp_path / "bag", log.records)) as bag:
        audit = Audit(bag, sim.profile, row=rows.append)
    again = [dict(zip(columns(sim.profile), row, strict=True)) for row in rows]
    names = ["sent_linear", "sent_angular", "sent_lateral"][: len(sent[0])]
    assert np.array([[row[name] for name in names] for row in again]) == pytest.approx(
        np.array(sent)
    )
    assert audit.summary()["distance_m"] == pytest.approx(sim.distance, rel=0.05)


def test_the_environment_gives_a_holonomic_robot_a_third_action():
    env = DriveEnv("rosbot_xl", "room")
    env.reset(seed=0)
    for _ in range(8):
        observation, *_ = env.step(np.array([0.0, 0.0, -1.0]))
    assert observation in env.observation_space and observation["velocity"][2] < -0.2
    env.close()


def test_the_audit_reads_ackermann_commands_for_a_car_and_for_no_other_robot(tmp_path):
    class AckermannLog(Log):
        def _command(self, now, topic, linear, angular):
            angle = math.atan(0.33 * angular / linear)
            drive = make("ackermann_msgs/AckermannDrive", angle, 0, linear, 0, 0)
            self.add(now, topic, make("ackermann_msgs/AckermannDriveStamped", header(now), drive))

    sim, rows = started("f1tenth", World(np.array(walls(7, 7)))), []
    log = AckermannLog(None, sim.profile)
    assert len([*drive(sim, lambda *_: (0.5, -0.4), log, 0.5)]) == 20
    with Bag(write(tmp_path / "bag", log.records)) as bag:
        assert Audit(bag, sim.profile, row=rows.append).commands == 20
        assert rows[-1][2:7] == pytest.approx((0.5, -0.4, 0.5, -0.4, "safe"))
        with pytest.raises(InputError, match="only for a robot of the kind car"):
            Audit(bag, load_profile("jackal"))
