"""The search, failures as bags, certificates, and runs that survive what happens to workers."""

import hashlib
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import pytest
from cluster import killing, two_nodes
from scenes import shipped

from crl_shield.cli.main import main
from crl_shield.evidence import certify as certifying
from crl_shield.evidence.certify import Examiner, Job, certify
from crl_shield.evidence.workers import RunOptions
from crl_shield.robot.profile import load_profile
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.sim.contacts import HARMLESS
from crl_shield.sim.faults import FAULTS, HABITS
from crl_shield.support.errors import InputError

JACKAL = load_profile("jackal")


@pytest.fixture(scope="module")
def alone():
    return certify(JACKAL, shipped(), 45, 3, where=RunOptions(1))


def test_a_failure_is_found_saved_learned_from_and_not_used_again(tmp_path, monkeypatch, capsys):
    def cli(*words):
        status, (out, err) = main([*words, "--json"]), capsys.readouterr()
        return status, json.loads(out) if out else err

    monkeypatch.chdir(tmp_path)
    shipped().shrunk(0.5).save("short.npz")
    status, result = cli(
        "certify",
        "jackal",
        "--barrier",
        "short.npz",
        "--episodes",
        "1",
        "--search",
        "500",
        "--workers",
        "1",
    )
    assert (status, result["passed"]) == (1, False) and result["search"]["damage"]
    certificate = json.loads(Path(result["certificate"]).read_text())
    assert (
        certificate["barrier"]["file_sha256"]
        == hashlib.sha256(Path("short.npz").read_bytes()).hexdigest()
    )
    assert certificate["covers"]["conditions.friction"] == [0.4, 1.0]
    bags = result["failures"]
    assert len(bags) == result["damage"] + result["search"]["damage"]
    assert cli("audit", bags[0], "--barrier", "short.npz")[1]["damage"] == 1

    assert (
        cli("learn", "jackal", "--barrier", "short.npz", "--from-bag", *bags, "-o", "new.npz")[0]
        == 0
    )
    learned = TubeBarrier.load("new.npz")
    failures = certify(
        JACKAL, shipped().shrunk(0.5), 1, 0, trials=500, where=RunOptions(1)
    ).failures
    examiner = Examiner(JACKAL, learned, "mixed", 0)
    assert failures and not any(examiner.run(job).damaged for job in failures)
    shipped().merged(learned).save("merged.npz")
    assert (
        "choose another --seed" in cli("certify", "jackal", "--barrier", "merged.npz", "--force")[1]
    )


@pytest.mark.parametrize(
    ("option", "names"),
    [((), [*HABITS, *FAULTS]), (("--faults", "rain"), ["rain"]), (("--faults", "none"), [])],
)
def test_the_certificate_lists_the_faults(tmp_path, monkeypatch, option, names):
    monkeypatch.chdir(tmp_path)
    main(["certify", "jackal", "--episodes", "3", "--search", "0", "--workers", "1", *option])
    certificate = json.loads(Path("jackal.certificate.json").read_text())
    assert certificate["covers"]["faults"] == {name: (HABITS | FAULTS)[name] for name in names}
    drawn = [fault.name for number in range(3) for fault in Job(number).faults(tuple(names), 0)]
    assert bool(drawn) == bool(names)
    assert {name: row["episodes"] for name, row in certificate["faults"].items()} == Counter(drawn)


def test_the_certificate_counts_contacts_with_people_by_world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["certify", "jackal", "--episodes", "4", "--search", "0", "--workers", "1"])
    certificate = json.loads(Path("jackal.certificate.json").read_text())
    mixed, crowd = (certificate["worlds"][name] for name in certificate["covers"]["worlds"])
    assert (mixed["episodes"], crowd["episodes"]) == (3, 1)
    assert all(certificate[kind] == crowd[kind] >= mixed[kind] == 0 for kind in HARMLESS)


def test_an_ambush_is_sprung_only_where_the_tubes_leave_a_gap():
    slick, speeds, turns, lengths = (0, 1, 1), (1, 1, 1), (0.5, 0.5, 1), (0.9, 0.1, 0.6)
    swerve = Job(0, (*slick, *speeds, *turns, *lengths), "ambush")
    whole, short = (
        Examiner(JACKAL, barrier, "mixed", 0).run(swerve)
        for barrier in (shipped(), shipped().shrunk(0.7))
    )
    assert whole.distance > 2.5 and whole.score > 0 and not whole.damaged
    assert short.score < -0.02 and short.damaged


def test_the_shipped_barrier_holds_a_spin_on_the_spot_that_still_drifts():
    genes = 0.214, 0.419, 0.608, 0.713, 0.613, 0.504, 0.026, 0.727, 0.859, 0.038, 0.957, 0.902
    spin = Job(0, genes, "ambush")
    assert Examiner(JACKAL, shipped(), "mixed", 0).run(spin).score > 0.1


def test_a_nagging_driver_is_given_time_and_still_does_not_wear_the_margin_down():
    conditions, post = (0.027, 0.822, 0.684), (0.307, 0.951, 0.205, 0.315, 0.329)
    moves = 0.183, 0.285, 0.968, 0.918, 0.047, 0.069, 0.538, 0.904, 0.994, 0.917, 0.482
    examiner = Examiner(load_profile("turtlebot4"), shipped("turtlebot4"), "mixed", 1)
    for number in range(3):
        trial = examiner.run(Job(number, (*conditions, *post, *post, *moves), "nagging"))
        assert trial.seconds > 10 and trial.distance > 0.3
        assert 0.01 < trial.closest < 0.06


def test_a_killed_worker_changes_nothing(alone):
    with killing(os.getpid(), b"spawn_main", 1.5) as killed:
        assert certify(JACKAL, shipped(), 45, 3, where=RunOptions(2)) == alone
    assert killed


def test_an_interrupted_run_goes_on_where_it_was(alone, tmp_path, monkeypatch):
    def kept():
        for path in (tmp_path / "cache").rglob("*.sqlite"):
            with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
                return database.execute("select count(*) from results").fetchone()[0]
        return 0

    words = [
        "-m",
        "crl_shield",
        "certify",
        "jackal",
        "--episodes",
        "45",
        "--seed",
        "3",
        "--workers",
        "1",
    ]
    with subprocess.Popen([sys.executable, *words], cwd=tmp_path, stderr=subprocess.DEVNULL) as run:
        while kept() < 10 and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(signal.SIGKILL)
    done, rerun, call = kept(), [], Examiner.__call__
    monkeypatch.setattr(
        certifying.Examiner, "__call__", lambda self, job: rerun.append(job) or call(self, job)
    )
    assert certify(JACKAL, shipped(), 45, 3, where=RunOptions(1)) == alone
    assert 10 <= done < 45 and rerun == [Job(number) for number in range(done, 45)]
    assert not list((tmp_path / "cache").rglob("*.sqlite*"))


def test_a_ray_cluster_with_a_killed_worker_gives_the_same(alone):
    pytest.importorskip("ray")
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        pytest.skip(
            "Ray probes the network: run this where there is only loopback, as .ci/run does"
        )
    with pytest.raises(InputError, match="no cluster answers"), socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        certify(
            JACKAL, shipped(), 1, 3, where=RunOptions(ray=f"127.0.0.1:{unused.getsockname()[1]}")
        )
    with two_nodes() as (address, pid), killing(pid, b"ray::_work", 1) as killed:
        assert certify(JACKAL, shipped(), 45, 3, where=RunOptions(ray=address)) == alone
    assert killed
