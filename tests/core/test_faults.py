import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scenes import Scene, wall

from crl_shield import Reason, Shield
from crl_shield.messages import Odometry
from crl_shield.robot.sensors import Mount
from crl_shield.shield.selector import Proposals
from crl_shield.sim.world import cylinder
from crl_shield.support.errors import InputError


def test_at_start_up_it_names_what_is_missing():
    scene = Scene()
    assert scene.shield.tick(scene.now)[:3] == (0, 0, Reason.STARTING)
    assert scene.ask(1.0)[:3] == (0, 0, Reason.NO_ODOMETRY)
    scene.odometry()
    assert scene.ask(1.0)[:3] == (0, 0, Reason.NO_SCAN)
    assert scene.sense().ask(1.0).reason is Reason.SAFE


@pytest.mark.parametrize(
    ("wait", "reason"), [(0.49, Reason.OBSTACLE), (0.51, Reason.STALE_SCAN), (1.6, Reason.NO_SCAN)]
)
def test_a_scan_waits_for_the_first_odometry_while_it_is_fresh(wait, reason):
    scene = Scene(wall(0.3))
    scene.shield.scan(scene.now, scan := scene.scan())
    scan.ranges[:] = 9  # the caller reuses its buffer
    scene.now += wait
    scene.odometry()
    assert scene.ask(2.0).reason is reason


def test_odometry_and_scans_each_time_out():
    scene = Scene().sense()
    assert scene.shield.filter(scene.now + 0.499, 0, 0).reason is Reason.SAFE
    assert scene.shield.tick(scene.now + 0.501)[:3] == (0, 0, Reason.STALE_ODOMETRY)
    scene = Scene().sense().roll(0, 0, 0.48, scans=False)
    assert scene.ask(1.0).reason is Reason.SAFE
    assert scene.roll(0, 0, 0.04, scans=False).ask(1.0)[:3] == (0, 0, Reason.STALE_SCAN)
    assert scene.sense().ask(1.0).reason is Reason.SAFE


def test_a_scan_waits_for_odometry_while_the_pose_is_uncertain():
    scene = Scene(wall(1.0)).sense(2.0)
    scene.ask(0.0)
    scene.now += 0.3
    scene.pose = (0.3, 0.0, 0.0)
    scene.shield.scan(scene.now, scene.scan())
    assert scene.around.trackers[0].waiting
    scene.odometry()
    assert scene.ask(0.1).reason is Reason.SAFE
    assert scene.hits[:, 0] == pytest.approx(1.254, abs=0.001)


def test_repeated_messages_do_not_keep_a_sensor_alive():
    scene = Scene().sense()
    scan, odometry = scene.scan(), Odometry(0, 0, 0, 0, 0, 0, scene.now)
    for _ in range(26):
        scene.roll(0, 0, 0.02, scans=False).shield.scan(scene.now, scan)
    assert scene.ask(1.0).reason is Reason.STALE_SCAN
    for _ in range(26):
        scene.now += 0.02
        scene.shield.odometry(scene.now, odometry)
    assert scene.ask(1.0).reason is Reason.STALE_ODOMETRY


@pytest.mark.parametrize("field", Odometry._fields)
def test_odometry_with_nan_is_ignored(field):
    scene = Scene().sense()
    scene.now += 0.51
    scene.shield.odometry(scene.now, Odometry(0, 0, 0, 0, 0)._replace(**{field: math.nan}))
    assert scene.ask(1.0).reason is Reason.STALE_ODOMETRY


@pytest.mark.parametrize("command", [(math.nan, 0), (0, math.nan), (math.inf, 0), (0, -math.inf)])
def test_a_command_that_is_not_a_number_stops_the_robot(command):
    scene = Scene().sense()
    scene.ask(1.0)
    assert scene.ask(*command)[:3] == (0, 0, Reason.INVALID_COMMAND)
    assert scene.shield.tick(scene.now)[:3] == (0, 0, Reason.INVALID_COMMAND)


def test_a_command_is_checked_again_then_times_out_then_the_shield_goes_quiet():
    scene = Scene().sense()
    scene.ask(2.0, 0.1)
    assert scene.roll(0, 0, 0.2).shield.tick(scene.now)[:3] == (2.0, 0.1, Reason.SAFE)
    scene.place(wall(0.5))
    assert scene.roll(0, 0, 0.28).shield.tick(scene.now).reason is Reason.OBSTACLE
    assert scene.roll(0, 0, 0.04).shield.tick(scene.now)[:3] == (0, 0, Reason.COMMAND_TIMEOUT)
    assert scene.roll(0, 0, 0.96).shield.tick(scene.now).reason is Reason.COMMAND_TIMEOUT
    assert scene.roll(0, 0, 0.04).shield.tick(scene.now) is None


def test_without_any_command_it_goes_quiet_after_a_second():
    shield = Scene().shield
    assert [shield.tick(t) is None for t in (5.0, 5.99, 6.0, 60.0)] == [False, False, True, True]


@pytest.mark.parametrize("jump", [-0.001, -50.0, 0.51, 1e6])
def test_a_clock_jump_stops_the_robot_until_data_is_fresh(jump):
    scene = Scene().sense()
    scene.ask(1.0)
    scene.now += jump
    assert scene.shield.tick(scene.now)[:3] == (0, 0, Reason.CLOCK_JUMP)
    assert scene.roll(0, 0, 0.48).ask(1.0)[:3] == (0, 0, Reason.CLOCK_JUMP)
    assert scene.roll(0, 0, 0.04).ask(1.0).reason is Reason.SAFE


def test_old_data_does_not_outlive_a_clock_jump():
    scene = Scene().sense()
    scene.shield.tick(50.0)
    assert scene.shield.filter(50.6, 1.0, 0.0).reason is Reason.NO_ODOMETRY
    assert scene.shield.filter(math.nan, 1.0, 0.0)[:2] == (0, 0)


def test_a_paused_clock_stops_the_robot_even_if_data_keeps_coming():
    scene = Scene().sense()
    scene.shield.pause(scene.now)
    assert scene.sense(after=0).ask(1.0)[:3] == (0, 0, Reason.CLOCK_PAUSED)
    assert scene.roll(0, 0, 0.4).ask(1.0).reason is Reason.CLOCK_PAUSED
    assert scene.roll(0, 0, 0.2).ask(1.0).reason is Reason.SAFE


@pytest.mark.parametrize(
    ("pose", "reset"),
    [((1.12, 1, 0), False), ((1, 1.14, 0), True), ((1, 1, 0.25), False), ((1, 1, -0.27), True)],
)
def test_after_a_jump_in_odometry_it_waits_for_a_new_scan(pose, reset):
    scene = Scene()
    scene.pose = (1, 1, math.tau)
    scene.sense()
    scene.pose = pose
    assert scene.roll(0, 0, 0.02, scans=False).ask(1.0).reason is (
        Reason.NO_SCAN if reset else Reason.SAFE
    )


def failing(situation, command):
    if command == (0.25, 0.0):
        raise TypeError
    return Proposals([command])


def test_an_internal_error_stops_the_robot_and_is_logged(caplog):
    scene = Scene(selector=failing).sense()
    assert scene.ask(0.25)[:3] == (0, 0, Reason.INTERNAL_ERROR)
    assert "TypeError" in caplog.text
    assert scene.ask(1.0).reason is Reason.SAFE


def test_an_emergency_stop_holds_and_the_old_command_does_not_return():
    scene = Scene().sense()
    scene.latch(emergency_stop=True)
    assert scene.ask(1.0)[:3] == (0, 0, Reason.EMERGENCY_STOP)
    scene.latch(emergency_stop=False)
    assert scene.shield.tick(scene.now)[:2] == (0, 0)


def test_in_shadow_mode_the_command_that_really_went_out_is_in_flight():
    for shadow in (False, True):
        scene = Scene(wall(0.5), shadow=shadow).sense()
        assert 0 < scene.ask(2.0).linear < 2
        assert (scene.sense().ask(0.1)[:3] == (0, 0, Reason.OBSTACLE)) == shadow


def test_faults_are_told_from_obstacles():
    assert [reason.value for reason in Reason if not reason.is_fault] == [
        "safe", "limited", "contact_allowed", "obstacle", "unseen", "marked", "vanished",
        "dead_sector", "person", "blind_corner", "drop", "slope", "untried",
        "backing_off", "cramped",
    ]  # fmt: skip


def test_a_barrier_is_refused_for_another_robot(write_profile, tmp_path):
    Shield("jackal").barrier.save(path := tmp_path / "jackal.npz")
    assert Shield("jackal", path).barrier.robot["name"] == "jackal"
    with pytest.raises(InputError, match=r"another robot \(jackal\).*name is turtlebot4"):
        Shield("turtlebot4", path)
    with pytest.raises(InputError, match=r"limits.linear is 2.5 here and was 2.0"):
        Shield(write_profile(limits={"linear": 2.5}))
    with pytest.raises(InputError, match=r"mine\.npz does not exist: run `crl-shield learn`"):
        Shield(write_profile(name="mine"))


def test_a_barrier_beside_the_profile_comes_before_the_shipped_one(write_profile, tmp_path):
    Shield("jackal").barrier.shrunk(1).save(tmp_path / "jackal.npz")
    assert not Shield(write_profile()).barrier.reach.any()


def test_the_core_imports_no_ros_simulator_or_torch():
    code = (
        "import sys, crl_shield; assert 'numba' not in sys.modules; crl_shield.Shield('jackal');"
        "assert not {'rclpy', 'pybullet', 'torch', 'gymnasium'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_stop_after_an_error_is_remembered_as_sent():
    scene = Scene(selector=failing).sense()
    scene.ask(0.3)
    scene.sense().ask(0.25)
    assert not any(scene.roll(0, 0, 0.14).sense().around.motion.span())


def test_a_command_from_before_a_deactivation_does_not_return():
    scene = Scene().sense()
    scene.ask(1.0)
    scene.shield.forget_command()
    assert scene.shield.tick(scene.now)[:3] == (0, 0, Reason.COMMAND_TIMEOUT)


def test_a_mount_from_tf_replaces_the_profiles_and_what_was_seen_by_it():
    scene = Scene(wall(0.3)).sense()
    assert not scene.shield.findings()
    scene.shield.mount(scene.now, 0, Mount(yaw=math.pi), "laser")
    assert scene.ask(2.0)[:3] == (0, 0, Reason.NO_SCAN)
    assert scene.sense().ask(2.0).reason is Reason.SAFE
    assert [finding.fault for finding in scene.shield.findings()] == ["mount_mismatch"]


def test_a_command_that_bypassed_it_before_any_odometry_is_still_in_flight():
    scene = Scene(wall(0.3))
    scene.shield.sent(scene.now, 2.0, 0.0)
    assert scene.sense().ask(0.1)[:3] == (0, 0, Reason.OBSTACLE)


def test_freezing_does_not_interrupt_the_standing_command():
    scene = Scene().sense()
    scene.ask(0.5)
    scene.latch(learning=False)
    assert scene.shield.tick(scene.now)[:3] == (0.5, 0, Reason.SAFE)


def test_a_restored_snapshot_decides_exactly_as_the_original():
    scene, twin = Scene(wall(1.2), cylinder(0.5, 0.4, 0.02)).sense().roll(0.5, 0.2, 0.5), Scene()
    twin.shield.restore(scene.shield.snapshot())
    twin.now, twin.pose, twin.world = scene.now, scene.pose, scene.world
    for command in (2.0, 0.0), (0.3, 3.0), (-1.0, 0.5):
        first, second = (each.roll(0.5, -0.4, 0.14).ask(*command) for each in (scene, twin))
        assert first == second and (scene.hits == twin.hits).all()


def test_a_snapshot_with_arrays_of_the_wrong_shape_is_refused():
    state = Scene().sense().shield.snapshot()
    around, wrong = state.surroundings, np.zeros((3, 2))
    for part, field in [
        (state, "hazards"),
        (state.load, "parts"),
        (around, "seen"),
        (around.free_space, "states"),
        (around.trackers[0], "points"),
        (around.trackers[0].reference, "walls"),
    ]:
        with pytest.raises(ValueError, match=r"wrong shape|not usable"):
            replace(part, **{field: wrong})
