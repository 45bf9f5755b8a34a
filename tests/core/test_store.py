import json
import resource
import signal
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scenes import Scene, profile_of, shipped, wall

from crl_shield import Reason
from crl_shield.calibration import store as store_module
from crl_shield.calibration.folder import default_folder
from crl_shield.calibration.store import Store
from crl_shield.support.errors import InputError


def restarted(folder, pose=(0.0, 0.0, 0.0)):
    scene = Scene(background=True)
    scene.pose = pose
    return scene, Store(scene.shield, folder)


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def slick(scene, store, count, deceleration=1.9):
    for i in range(count):
        scene.brake((-1) ** i * 1.5, deceleration).roll(0, 0, 0.2).now += 3
        store.sync()
    return scene.shield.barrier.lag


def test_learning_survives_a_restart_and_rolls_back_step_by_step(tmp_path):
    folder = tmp_path / "a" / "b"
    scene, store = restarted(folder)
    store.sync()
    assert not folder.exists()
    lags = [shipped().lag, slick(scene, store, 5), slick(scene, store, 1, 0.7)]
    assert sorted(path.name for path in folder.iterdir()) == ["barrier-000001.npz", "state.json"]
    while lags:
        scene, store = restarted(folder)
        assert np.array_equal(scene.shield.barrier.lag, lags.pop())
        assert store.roll_back() == bool(lags)
        assert np.array_equal(scene.shield.barrier.lag, lags[-1] if lags else shipped().lag)


def test_evidence_adds_up_across_restarts(tmp_path):
    for count in 2, 3:
        scene, store = restarted(tmp_path)
        slick(scene, store, count)
    for _ in range(3):
        assert not scene.shield.kept.overhang.any()
        scene, store = restarted(tmp_path)
        scene.latch(marks=[])
        scene.place(wall(0.2))
        scene.sense().ask(0.2)
        scene.shield.damage(scene.now)
        store.sync()
    assert scene.shield.kept.lag.any() and scene.shield.kept.overhang.any()


def test_undoing_the_oldest_step_keeps_what_was_learned_before_it(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "KEPT", 2)
    (tmp_path / ".left.draft").touch()
    scene, store = restarted(tmp_path)
    for step in range(1, 6):
        scene.shield.use(replace(shipped(), lag=shipped().lag + step / 8))
        store.sync()
    assert sorted(int(path.stem[-6:]) for path in tmp_path.iterdir()) == [3, 4, 5]
    assert [store.roll_back() for _ in range(3)] == [True, True, False]
    assert restarted(tmp_path)[0].shield.barrier.lag.max() == 3 / 8


def test_a_freeze_outlasts_a_restart_and_the_parameter_is_not_taken_for_one(tmp_path):
    def learns(**changes):
        scene = Scene(learning=changes.pop("configured", True))
        store = Store(scene.shield, tmp_path)
        scene.latch(damage=scene.shield.latches.damage + 1, **changes)
        store.sync()
        return scene.shield.latches.learning

    assert (learns(configured=False), learns()) == (False, True)
    assert (learns(learning=False), learns(configured=False), learns()) == (False, False, False)
    assert (learns(learning=True), learns()) == (True, True)


def test_a_mark_on_the_map_survives_a_restart_in_another_frame(tmp_path):
    scene, store = restarted(tmp_path, (2.0, 0.0, 0.0))
    scene.sense().ask(0.2)
    scene.shield.damage(scene.now)
    scene.shield.localise(scene.now, (10, 0, 0))
    store.sync()
    written = (tmp_path / "state.json").stat().st_ino
    scene.shield.localise(scene.now, (10.1, 0, 0))
    store.sync()
    assert (tmp_path / "state.json").stat().st_ino == written
    scene, store = restarted(tmp_path)
    assert not scene.sense().shield.latches.marks
    scene.shield.localise(scene.now, (11, 0, 0))
    assert scene.shield.latches.marks[0][:3] == pytest.approx((1.254, 0, 0), abs=0.002)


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
    scene.latch(emergency_stop=True, damage=1)
    store.sync()
    marks = scene.shield.latches.marks
    state = json.loads((tmp_path / "state.json").read_text())
    assert (len(marks), state["version"], state["x"], state["y"]) == (1, 2, 7.25, -8.75)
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
    [("state.json", "{"), ("state.json", '{"version": 3}'), ("barrier-000001.npz", "PK")],
)
def test_a_damaged_file_is_named_and_left_alone(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=name):
        restarted(tmp_path)
    assert (tmp_path / name).read_text() == content


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        *(("damage", value, "damage") for value in ("1e999", "-1", "NaN", '"3"', "9" * 400)),
        ("emergency_stop", '"false"', "emergency_stop"),
        ("x", "Infinity", "x must"),
        ("marks", "[[NaN, 0, 0, 1, 0]]", "place"),
        ("marks", "[[0, 0, 0, 1e12, 0]]", "half width"),
        ("map_marks", "[[0, 0, 0, 1, -1]]", "distance driven"),
        ("suspects", "[[false, 0, 1, 1, 0, 0, false, 0]]", "speed"),
        ("suspects", "[[false, 1, 1e999, 1, 0, 0, false, 0]]", "lag"),
        ("contacts", "[[0, 7, [[0, 0]], true, 0]]", "distance"),
        ("contacts", "[[0, 0.1, [], true, 0]]", "spots"),
    ],
)
def test_an_impossible_value_in_the_state_is_named(tmp_path, key, value, named):
    state = json.loads((Path(__file__).parents[1] / "stored/0.2.0/learned/state.json").read_text())
    (tmp_path / "state.json").write_text(json.dumps(state | {key: "?"}).replace('"?"', value))
    with pytest.raises(InputError, match=rf"state\.json: cannot be read .*{named}"):
        restarted(tmp_path)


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
