"""No command destroys a file unasked, and an interrupted one keeps its work."""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest

from crl_shield import PDQN
from crl_shield.bags.simulated import Log, write
from crl_shield.cli.main import Report, main
from crl_shield.robot.profile import load_profile
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls
from crl_shield.support.resources import share

BARRIER = str(share() / "config/barriers/jackal.npz")
CERTIFY = "certify jackal --episodes 1 --search 0 --workers 1"


@pytest.fixture(scope="module")
def records():
    with Simulator(load_profile("jackal")) as sim:
        sim.reset(World(walls(6, 8)), np.random.default_rng(0))
        list(drive(sim, lambda *_: (0.5, 0.0), log := Log(), 0.5))
    return log.records


@pytest.fixture
def cli(records, tmp_path, monkeypatch, capsys):
    """A command's JSON object, or its error. It runs beside a bag called `bag`."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "bag", records)

    def run(line):
        status, (out, err) = main([*line.split(), "--json"]), capsys.readouterr()
        return err if status == 2 else json.loads(out)

    return run


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (CERTIFY, "jackal.certificate.json"),
        (f"{CERTIFY} -o mine.json", "mine.json"),
        ("audit bag -o mine.html", "mine.html"),
        ("audit bag --csv mine.csv", "mine.csv"),
        ("audit bag --csv mine.txt", "mine.txt"),
        ("learn jackal --from-bag bag", "jackal.tightened.npz"),
        (f"merge {BARRIER} -o mine.npz", "mine.npz"),
    ],
)
def test_a_file_is_replaced_only_by_force(cli, line, name):
    Path(name).write_bytes(b"mine")
    assert f"{name} exists: choose another name, or pass --force" in cli(line)
    assert Path(name).read_bytes() == b"mine"
    assert isinstance(cli(f"{line} --force"), dict)
    assert len(Path(name).read_bytes()) > 100


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("learn jackal", "jackal.npz"),
        ("train pdqn", "jackal.policy.npz"),
        ("train pdqn --checkpoint mine", "mine"),
        ("train dsgda -o mine", "mine"),
        ("demo --picture mine.png", "mine.png"),
        ("demo --bag mine --force", "mine"),
    ],
)
def test_a_long_command_refuses_before_it_starts(cli, line, name):
    Path(name).write_bytes(b"mine")
    assert name in cli(line)
    assert Path(name).read_bytes() == b"mine"


def test_a_report_that_was_given_no_name_takes_a_free_one(cli):
    Path("bag.audit.html").write_bytes(b"mine")
    assert [cli("audit bag")["report"] for _ in range(2)] == [f"bag.{n}.audit.html" for n in (2, 3)]
    assert Path("bag.audit.html").read_bytes() == b"mine"
    assert cli("audit bag --force")["report"] == "bag.audit.html"


def test_what_force_does_not_allow(cli):
    os.mkfifo("pipe")
    assert "not a file" in cli("audit bag --csv pipe --force")
    assert "would change the bag" in cli("audit bag -o bag/metadata.yaml --force")
    assert "must be different files" in cli("audit bag -o same --csv ./same --force")


@pytest.mark.parametrize(
    "line",
    [
        "certify ~nouser/x",
        "certify jackal --barrier ~nouser/x",
        "certify jackal --world ~nouser/x",
        "certify jackal -o ~nouser/x",
        "info ~nouser/x",
        "audit bag --csv ~nouser/x",
        "train dsgda --budgets ~nouser/x",
        "train dsgda -o ~nouser/x",
        "demo --bag ~nouser/x",
    ],
)
def test_an_unknown_home_is_named(cli, line):
    assert "no home folder is known for ~nouser" in cli(line)


def test_closing_the_terminal_saves_the_training(tmp_path):
    """With a real terminal, which also refuses whatever is written to it afterwards."""
    terminal, other_end = pty.openpty()
    fcntl.ioctl(other_end, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    start = "import fcntl, termios, runpy; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    start += "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL); "
    start += "runpy.run_module('crl_shield', run_name='__main__')"
    command = [sys.executable, "-c", start, "train", "pdqn", "--checkpoint", "saved.npz"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **streams) as run:
        os.close(other_end)
        shown = b""
        while shown.count(b"/150000") < 2:
            shown += os.read(terminal, 4096)
        os.close(terminal)
    assert run.returncode == 130
    assert PDQN.load(tmp_path / "saved.npz").steps > 0


@pytest.mark.parametrize(("before", "status"), [(signal.SIG_DFL, 130), (signal.SIG_IGN, 0)])
def test_a_hang_up_interrupts_any_command_unless_it_runs_under_nohup(monkeypatch, before, status):
    def run(_):
        try:
            signal.raise_signal(signal.SIGHUP)
        finally:
            signal.raise_signal(signal.SIGHUP)  # the shell passes it on once more
            saved.append(True)
        return Report({}, "")

    monkeypatch.setattr("crl_shield.cli.info.run", run)
    saved, original = [], signal.signal(signal.SIGHUP, before)
    try:
        assert (main(["info", "bag"]), saved) == (status, [True])
    finally:
        signal.signal(signal.SIGHUP, original)
