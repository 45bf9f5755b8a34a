"""Stops that must hold, over real DDS, on a base with no timeout whose driver never lets go."""

import hashlib
import math
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import stops
from forked import HANG, Forker, Robot, alive, children
from geometry_msgs.msg import Twist, Vector3
from std_srvs.srv import Trigger

import crl_shield
from crl_shield.robot import readers
from crl_shield.support.resources import share


@pytest.fixture(scope="module")
def forker():
    with Forker(discovery_time=1) as forker:
        yield forker


@pytest.mark.parametrize("way", stops.WAYS)
def test_a_start_with_a_stop_asserted_moves_nothing(forker, way):
    release = way in (stops.true_beside_a_heartbeat, stops.folder_unwritable)
    result = stops.starts(forker, way, 1, release)
    assert result["moving_commands"] == 0
    if way is stops.no_clock:
        assert result["reasons"] == ["clock_paused"]
    else:
        assert result["reasons"] == ["emergency_stop"]
        assert not release or result["drives_when_released"]
        said = {
            stops.disk_full_when_pressed: "which is unreadable",
            stops.folder_unwritable: "a stop that may have gone unsaved",
        }
        assert said.get(way, "held by `true` from ") in result["diagnostics"]


def test_a_stop_that_the_first_release_saved_holds_until_the_service_releases_it(forker, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/0.1.0/learned", tmp_path / "learned")
    with Robot(forker) as robot:
        robot.start_shield(learned_dir=str(tmp_path / "learned"))
        assert (robot.answers(), robot.moving_commands) == ({"emergency_stop"}, 0)
        robot.wait(lambda: "state.json" in robot.value("emergency_stop"))
        assert robot.call(Trigger, "shield_node/release_emergency_stop").success
        robot.wait(lambda: robot.moving_commands)


def test_the_guard_stops_a_frozen_shield_and_a_killed_one_and_then_ends(forker):
    with Robot(forker, stamped=False, topic="base/velocity") as robot:
        robot.start_shield(persist=False)
        assert stops.end_at_speed(robot, signal.SIGSTOP) < math.inf
        os.kill(robot.pid, signal.SIGCONT)
        robot.wait(lambda: robot.at_speed() and robot.value("guard_stops") not in ("", "0"))
        assert "also publishes" not in robot.diagnostics[-1].message
        (guard,) = children(robot.pid)
        assert os.getsid(guard) == guard  # so no terminal's signals reach it
        assert stops.end_at_speed(robot, signal.SIGKILL) < math.inf
        robot.wait(lambda: not alive(guard))


def test_a_guard_that_is_lost_is_replaced_and_the_new_one_stops_a_hung_shield(forker):
    with Robot(forker) as robot:
        robot.request.header.frame_id = "base_link"
        robot.start_shield(persist=False)
        robot.wait(robot.at_speed)

        def kill_every_guard():
            for guard in children(robot.pid):
                with suppress(ProcessLookupError):
                    os.kill(guard, signal.SIGKILL)
            return robot.spin(0.1, lambda: "the guard has ended" in robot.diagnostics[-1].message)

        robot.wait(lambda: robot.diagnostics and kill_every_guard())
        robot.wait(lambda: "the guard has ended" not in robot.diagnostics[-1].message)
        assert stops.end_at_speed(robot, HANG) < math.inf
        arrived, zero = robot.received[-1]
        assert readers.seconds(zero.header.stamp) == pytest.approx(arrived, abs=30)
        assert zero.header.frame_id == "base_link"
        while robot.received:  # it goes quiet, and leaves the topic to others
            robot.received.clear()
            robot.spin(0.3)


@pytest.mark.parametrize("stamped", [True, False])
def test_shadow_mode_passes_the_message_whole_and_has_no_guard(forker, stamped):
    with Robot(forker, stamped=stamped) as robot:
        robot.request.header.frame_id = "base_link"
        robot.request.twist = Twist(linear=Vector3(x=0.3, y=0.4), angular=Vector3(x=0.1))
        robot.start_shield(persist=False, shadow=True)
        robot.wait(lambda: robot.received)
        assert robot.received[0][1] == (robot.request if stamped else robot.request.twist)
        assert not children(robot.pid)


def test_a_read_only_install_with_no_home_drives_and_stops_when_its_terminal_closes(
    forker, tmp_path
):
    """Files stand where numba and ROS want folders, because permissions do not bind root."""
    source, install = Path(crl_shield.__file__).parent, tmp_path / "install/crl_shield"
    shutil.copytree(source, install, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("config", "sim"):
        (install.parent / name).symlink_to(share() / name)
    (home := tmp_path / "home").touch()
    (scratch := tmp_path / f"crl_shield-{os.getuid()}").mkdir(0o700)
    crl_shield.Shield("jackal")
    for folder in [each for each in install.iterdir() if each.is_dir()]:
        (folder / "__pycache__").touch()
        # What an earlier start would have compiled, under numba's name for it. It saves a minute.
        cache = scratch / f"numba/{folder.name}_{hashlib.sha1(bytes(folder)).hexdigest()}"
        cache.mkdir(parents=True)
        for file in (source / folder.name).glob("__pycache__/*.nb?"):
            shutil.copy(file, cache)
    unset = "ROS_HOME", "ROS_LOG_DIR", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"

    with Robot(forker) as robot:
        environment = {key: value for key, value in os.environ.items() if key not in unset}
        ours, terminal = os.openpty()
        node = [sys.executable, "-m", "crl_shield.nodes.shield_node"]
        shield = subprocess.Popen(
            ["setsid", "--ctty", *node, *robot.arguments(persist=False, discovery_time=1)],
            cwd=install.parent,
            env={**environment, "HOME": str(home), "TMPDIR": str(tmp_path)},
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
        )
        os.close(terminal)
        robot.callback(shield.wait)
        robot.callback(shield.kill)
        robot.wait(lambda: robot.at_speed() or shield.poll() is not None, 300)
        assert shield.poll() is None, os.read(ours, 10_000).decode()
        (guard,) = children(shield.pid)
        os.close(ours)
        robot.wait(lambda: not (any(robot.command) or alive(shield.pid) or alive(guard)))
        robot.wait(lambda: robot.decisions[-1]["reason"] == "shutdown")
