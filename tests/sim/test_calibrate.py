"""Calibration, on a simulator of which it is told only the footprint, the limits and the lidar."""

import io
from pathlib import Path

import numpy as np
import pytest
import yaml

from crl_shield import Reason, Shield, calibrate
from crl_shield.bases.grid import Span
from crl_shield.calibration import calibrate as procedure
from crl_shield.calibration.calibrate import NO_ROOM, NO_TIME, Calibration
from crl_shield.calibration.experiments import Experiments
from crl_shield.calibration.progress import Progress
from crl_shield.calibration.reserve import surprise
from crl_shield.cli.main import main
from crl_shield.messages import Damage
from crl_shield.robot.profile import load_profile
from crl_shield.safety.convex import FRONT
from crl_shield.shield.tables import outline_of
from crl_shield.sim.faults import Fault
from crl_shield.sim.loop import drive
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls
from crl_shield.support.errors import InputError, ShieldError

STORED = Path(__file__).parents[1] / "stored/0.2.0"
ROBOTS = yaml.safe_load("""
turtlebot4:
  robot_radius: 0.171
  limits: {linear: 0.306, angular: 1.9}
  lidar: {frame: rplidar_link, rate: 7.7, range_min: 0.15, mount: {x: -0.04, yaw: 90 deg}}
jackal:
  footprint: "[[0.254, 0.215], [0.254, -0.215], [-0.254, -0.215], [-0.254, 0.215]]"
  limits: {linear: 2.0, angular: 4.0}
  lidar: {frame: laser, rate: 15, mount: {x: 0}}
rosbot_xl:
  footprint: [[0.166, 0.16], [0.166, -0.16], [-0.166, -0.16], [-0.166, 0.16]]
  drive: {kind: mecanum}
  limits: {linear: 0.1, angular: 0.4}
  lidar: {frame: laser, rate: 10, range_min: 0.15, mount: {x: 0}}
f1tenth:
  footprint: [[0.445, 0.155], [0.445, -0.155], [-0.115, -0.155], [-0.115, 0.155]]
  drive: {kind: car, steering: {angle: 0.419, rate: 3.2, wheelbase: 0.33}}
  limits: {linear: 0.4, reverse: 0.2, angular: 3.2}
  lidar: {frame: laser, rate: 40, mount: {x: 0.275}}
""")
FLOOR = Dynamics(friction=0.45, payload=0.0, latency=0.08)


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """Writes a robot's profile without a URDF."""
    monkeypatch.setattr(procedure, "MANOEUVRES", 3)

    def write(name, **changes):
        values = {"name": name, **ROBOTS[name], **changes}
        path = tmp_path / f"{name}.yaml"
        path.write_text(yaml.safe_dump({k: v for k, v in values.items() if v is not None}))
        return path

    return write


def in_room(name, size):
    sim, room = Simulator(load_profile(name)), World(np.array(walls(size, size)), start=(0.3, 0, 1))
    sim.reset(room, np.random.default_rng(3), FLOOR, faults=[Fault("encoders")])
    return sim


class Ending:
    """A robot on which something happens while it drives, after so many seconds."""

    def __init__(self, sim, seconds, event):
        self.sim, self.end, self.event, self.last = sim, sim.time + seconds, event, None

    time = property(lambda self: self.sim.time)

    def command(self, *command):
        self.last = command
        self.sim.command(*command)

    def run(self, seconds):
        return self.event() if self.time > self.end and any(self.last) else self.sim.run(seconds)


def interrupt():
    raise KeyboardInterrupt


def overruns(sim, barrier, cells):
    """Of new stops with true odometry, beyond a centimetre."""
    rng, body = np.random.default_rng(0), outline_of(sim.profile)
    sim.reset(World(), rng, FLOOR, scans=False)
    experiments = Experiments(sim, sim.profile, barrier.radius, barrier.dead_time, 0.6, 0.005)
    stops = [experiments.steady(cell, rng) for cell in cells]
    stops = [stop for stop in stops if barrier.tried()[barrier.grid.rows(stop.span)].all()]
    assert len(stops) > len(cells) / 2
    return [overrun for stop in stops if (overrun := surprise(barrier, body, stop)) > 0]


def test_it_goes_on_after_ctrl_c_and_ends_as_tight_as_simulation(bare, tmp_path):
    path, file = bare("turtlebot4"), tmp_path / "stops.npz"
    with in_room("turtlebot4", 3) as sim:
        robot, said = Ending(sim, 25, interrupt), []
        with pytest.raises(KeyboardInterrupt):
            calibrate(robot, path, progress=file, say=said.append)
        assert robot.last == (0, 0) and len(said) > 3
        barrier, tried, refused, _, seconds = calibrate(sim, path, progress=file, say=said.append)
        assert len(set(said)) == len(said)
        assert (sim.damage, refused, barrier.tried().all()) == (0, {}, True)
        assert "ahead at 0.31 m/s and 1.90 rad/s" in tried and 25 < seconds < 600
        assert not overruns(sim, barrier, barrier.grid.cells().T[::13].tolist())
        (row,) = barrier.grid.rows(Span.of(0.306, 0))
        simulated = Shield("turtlebot4").barrier.reach[row, 3, FRONT]
        assert 0.7 < barrier.reach[row, 3, FRONT] / simulated < 1.2

        barrier.save(load_profile(path).own_barrier)
        sim.reset(World(np.array(walls(3, 3))), np.random.default_rng(0), FLOOR)
        *_, last = drive(sim, lambda *_: (0.306, 0.0), Shield(path), 6)
        assert (sim.damage, last.reason) == (0, Reason.OBSTACLE) and sim.distance > 1.2
    Shield("turtlebot4", barrier)  # so that `certify` can take it, with a URDF
    with pytest.raises(InputError, match=r"limits\.linear"):
        Shield(bare("turtlebot4", limits={"linear": 0.46, "angular": 1.9}), barrier)


def test_skids_are_measured_and_speeds_that_do_not_fit_stay_refused(bare):
    path = bare("jackal", limits={"linear": 2.0, "angular": 0.3, "reverse": 0})
    with in_room("jackal", 4) as sim:
        barrier, _, refused, *_ = calibrate(sim, path, minutes=2.5)
        assert sim.damage == 0 and NO_ROOM in refused.values()
        speeds = [v for v in barrier.speeds if barrier.tried()[barrier.grid.rows(Span.of(v, 0))[0]]]
        assert 0.9 <= max(speeds) < 2
        # The wheels lock at once, and the floor allows 4.4 m/s².
        (row,) = barrier.grid.rows(Span.of(top := max(speeds), 0))
        assert 1 < barrier.reach[row, 3, FRONT] / (0.155 * top + top**2 / 8.8) < 1.5
        sim.reset(World(np.array(walls(18, 18))), np.random.default_rng(0), FLOOR)
        decisions = [*drive(sim, lambda *_: (2.0, 0.0), Shield(path, barrier), 2)]
        assert 0.5 < max(each.linear for each in decisions) <= top
        assert decisions[-1].reason is Reason.UNTRIED


@pytest.mark.parametrize(("name", "way"), [("rosbot_xl", "sideways"), ("f1tenth", "backwards")])
def test_other_kinds_of_base(bare, name, way):
    with in_room(name, 6) as sim:
        _, tried, refused, *_ = calibrate(sim, bare(name), minutes=1.1)
        assert sim.damage == 0 and sim.time < 67
    assert any(motion.startswith(way) for motion in tried)
    assert {*refused.values()} <= {NO_TIME}


def test_contact_and_a_blind_robot_end_it(bare):
    with in_room("turtlebot4", 3) as sim:
        robot = Ending(sim, 0, lambda: [Damage(sim.time)])
        with pytest.raises(ShieldError, match="touched something"):
            calibrate(robot, bare("turtlebot4"))
        assert robot.last == (0, 0)
        sim.reset(World(), np.random.default_rng(0), scans=False)
        with pytest.raises(ShieldError, match="no_scan"):
            calibrate(sim, bare("turtlebot4"))
        assert sim.distance < 0.001


def test_nothing_moves_unless_the_operator_confirms(bare, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert main(["calibrate", str(bare("jackal"))]) == 2
    assert "not confirmed" in capsys.readouterr().err


def test_stored_stops_open_and_belong_to_their_robot(bare):
    file = STORED / "turtlebot4.calibration.npz"
    progress = Calibration(load_profile(bare("turtlebot4")), file).progress
    assert (len(progress.trials), progress.trials[-1].rung.way) == (12, 4)
    assert progress.trials[-1].stop.path[-1, 0] == pytest.approx(-0.035, abs=0.015)
    with pytest.raises(InputError, match=r"another robot.*--restart"):
        Calibration(load_profile(bare("jackal")), file)
    assert Calibration(load_profile(bare("jackal")), file, restart=True).progress.count == 0
    with pytest.raises(InputError, match="not a calibration file"):
        Progress.load(STORED / "tubes.npz", {})


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"footprint": None}, "or give `footprint`"),
        ({"footprint": "[[0, 1], [1"}, "footprint: expected a list"),
        ({"footprint": [[0, 0], [1, 1], [1, 0], [0, 1]]}, "must not cross"),
        ({"lidar": {"frame": "laser", "rate": 10}}, "lidar.mount: missing"),
        ({"drive": {"kind": "car"}}, "angle, rate and wheelbase"),
        ({}, "run `crl-shield calibrate`"),
    ],
)
def test_a_profile_without_a_urdf_says_what_it_lacks(bare, changes, error):
    with pytest.raises(InputError, match=error):
        Shield(bare("jackal", **changes))
