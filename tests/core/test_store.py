import json
import resource
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from scenes import Scene, profile_of, shipped

from crl_shield import Reason
from crl_shield.calibration.store import KEPT, Store, default_folder
from crl_shield.support.errors import InputError


def restarted(folder, pose=(0.0, 0.0, 0.0)):
    scene = Scene(background=True)
    scene.pose = pose
    return scene, Store(scene.shield, folder)


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_learning_survives_a_restart_and_rolls_back_step_by_step(tmp_path):
    folder = tmp_path / "a" / "b"
    scene, store = restarted(folder)
    store.sync()
    assert not folder.exists()
    lags = [shipped().lag]
    for deceleration in (2.0, 0.7):
        scene.brake(1.1, deceleration)
        store.sync()
        lags.append(scene.shield.barrier.lag)
    assert sorted(path.name for path in folder.iterdir()) == [
        "barrier-000001.npz",
        "barrier-000002.npz",
    ]
    while lags:
        scene, store = restarted(folder)
        assert np.array_equal(scene.shield.barrier.lag, lags.pop())
        assert store.roll_back() == bool(lags)
        assert np.array_equal(scene.shield.barrier.lag, lags[-1] if lags else shipped().lag)


def test_only_the_last_steps_are_kept(tmp_path):
    scene, store = restarted(tmp_path)
    (tmp_path / ".left.draft").touch()
    for _ in range(KEPT + 2):
        scene.shield._learned = scene.shield.tables._replace(barrier=shipped().copy())
        store.sync()
    assert sorted(int(path.stem[-6:]) for path in tmp_path.iterdir()) == list(range(3, KEPT + 3))


def test_without_a_folder_it_still_learns_and_rolls_back():
    scene, store = restarted(None)
    scene.brake(1.1, 1.2)
    store.sync()
    assert scene.shield.barrier.lag.any()
    assert store.roll_back()
    assert scene.shield.barrier is shipped()


@pytest.mark.parametrize(
    ("pose", "kept"), [((7.3, -9, 1), True), ((0, 0, 0), False), ((7, 9, 1), False)]
)
def test_marks_and_latches_survive_a_restart_in_the_same_frame(tmp_path, pose, kept):
    scene, store = restarted(tmp_path, (7.0, -9.0, 1.0))
    scene.hall = [(7, -5, 1, 1, 0, 0, 1)]
    scene.place()
    scene.sense().ask(0.2)
    scene.shield.damage(scene.now)
    scene.latch(emergency_stop=True)
    store.sync()
    marks = scene.shield.latches.marks
    state = json.loads((tmp_path / "state.json").read_text())
    assert (len(marks), state["version"], state["x"], state["y"]) == (1, 1, 7.25, -8.75)
    scene, store = restarted(tmp_path, pose)
    assert (scene.shield.latches.damage, scene.shield.latches.emergency_stop) == (1, True)
    assert scene.sense().shield.latches.marks == (marks if kept else [])
    store.sync()
    assert bool(restarted(tmp_path)[0].shield.latches.marks) == kept


def test_a_full_disk_stops_neither_filtering_nor_learning(tmp_path):
    scene, store = restarted(tmp_path)
    scene.brake(1.1, 1.2)
    with full_disk():
        store.sync()
    assert store.error.startswith(f"cannot save to {tmp_path}: ")
    assert not list(tmp_path.iterdir())
    assert scene.shield.barrier.lag.any()
    assert scene.sense().ask(0.5).reason is Reason.SAFE
    store.sync()
    assert store.error == ""
    assert restarted(tmp_path)[0].shield.barrier.lag.any()


@pytest.mark.parametrize(
    ("name", "content"),
    [("state.json", "{"), ("state.json", '{"version": 2}'), ("barrier-000001.npz", "PK")],
)
def test_a_damaged_file_is_named_and_left_alone(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=name):
        restarted(tmp_path)
    assert (tmp_path / name).read_text() == content


def test_each_robot_has_its_own_folder(monkeypatch, tmp_path):
    folders = {default_folder(profile_of(), "/"), default_folder(profile_of(), "/b")}
    folders.add(default_folder(profile_of("turtlebot4"), "/"))
    monkeypatch.delenv("ROS_DOMAIN_ID")
    folders.add(unset := default_folder(profile_of(), "/"))
    assert len(folders) == 4
    assert unset.parent == tmp_path / "ros/crl_shield"
    monkeypatch.setenv("ROS_DOMAIN_ID", "0")
    monkeypatch.delenv("ROS_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert default_folder(profile_of(), "/") == tmp_path / ".ros/crl_shield" / unset.name
