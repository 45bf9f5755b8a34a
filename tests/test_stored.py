"""What a release has written opens in every later one. The files in stored/ are never remade."""

import json
from pathlib import Path

import numpy as np
import pytest

from crl_shield import Shield, TabularBarrier
from crl_shield.bags.audit import Audit
from crl_shield.bags.bag import Bag
from crl_shield.barrier.neural import NeuralBarrier
from crl_shield.calibration.store import Store
from crl_shield.cmdp.counts import Counts
from crl_shield.navigation.budgets import load_budgets
from crl_shield.robot.profile import load_profile
from crl_shield.safety.hazards import KIND, Kind

FIRST, SECOND = (Path(__file__).parent / "stored" / name for name in ("0.1.0", "0.2.0"))


def audited(bag, barrier):
    rows = []
    with Bag(bag) as opened:
        profile = load_profile(bag.parent / "robot.yaml")
        return Audit(opened, profile, str(bag.parent / barrier), row=rows.append), rows


def recorded(bag):
    """The decisions in a journal's own text: speed, turn rate and reason."""
    with Bag(bag) as opened:
        decode = opened.decoder(topic := "/shield_node/journal")
        pages = [decode(data).data.tobytes() for *_, data in opened.records([topic])]
    texts = [page[5 : 5 + int.from_bytes(page[1:5], "little")] for page in pages]
    entries = [entry for text in texts for entry in json.loads(text)[1]]
    return [tuple(entry[2][:3]) for entry in entries if entry[0] in ("filter", "tick", "stop")]


def test_a_profile_its_barrier_and_the_shields_state():
    shield = Shield(FIRST / "robot.yaml", FIRST / "envelope.npz")
    Store(shield, FIRST / "learned")
    assert shield.barrier.probed[::32] == pytest.approx([0.039, 0.091, 0.103, 0.091], abs=1e-3)
    latches = shield.latches
    assert (latches.damage, latches.emergency_stop, len(latches.marks)) == (2, True, 1)


def test_a_version_1_journal_shows_every_recorded_decision():
    audit, rows = audited(FIRST / "bag", "envelope.npz")
    assert (audit.decisions, audit.problems) == (17, [])
    assert [row[4:7] for row in rows] == recorded(FIRST / "bag")
    assert "version 1" in audit.notes[0]


def test_what_version_1_learned_online_is_kept_from_its_folder_and_from_its_journal():
    """Its base was slow to react, and it has hit a pane of glass."""
    shield = Shield(FIRST / "robot.yaml", FIRST / "envelope.npz")
    store = Store(shield, FIRST / "learned_online")
    audit, rows = audited(FIRST / "learning_bag", "envelope.npz")
    assert [row[4:7] for row in rows] == recorded(FIRST / "learning_bag")
    assert (len(rows), [*store.steps], audit.problems) == (40, [1], [])
    with np.load(FIRST / "learned_online/barrier-000001.npz") as saved:
        lag, sweeps = saved["lag"], saved["sweeps"]
    for each in shield, audit.shield:
        assert each.barrier.lag.tolist() == lag.tolist() and lag.max() > 1
        assert (each.barrier.reach > store.base.reach).any()
        assert (each.tables.sweeps.regions[0] >= sweeps - 1e-3).all()
        (mark,) = each.latches.marks
        assert (mark[0], each.latches.damage) == (pytest.approx(0.484, abs=0.01), 1)
    situation = audit.shield.situation(rows[-1][0])
    still = situation._replace(hazards=situation.hazards[situation.hazards[:, KIND] < Kind.PERSON])
    room, culprit = still.room((0.22, 0.0))
    assert room < 0.05 and still.hazards[culprit, KIND] == Kind.MARKED
    assert audit.shield.filter(rows[-1][0], 0.22, 0.0).linear < 0.22


def test_a_version_2_state():
    shield = Shield(SECOND / "robot.yaml", SECOND / "tubes.npz")
    Store(shield, SECOND / "learned")
    latches, (suspects, contacts) = shield.latches, shield.evidence
    assert (latches.damage, latches.learning, latches.position) == (2, False, (0.25, 0.25))
    assert [mark.hits for mark in latches.marks + latches.unplaced] == [1, 2]
    assert (suspects[0].score, contacts[0].distance) == (1, 0.2)
    assert shield.barrier.lag.any() and not shield.kept.lag.any()


def test_a_barrier_of_tubes():
    barrier = Shield(SECOND / "robot.yaml", SECOND / "tubes.npz").barrier
    assert barrier.tried()[:-1].all()
    assert barrier.digest().startswith("86cef522013b3b2c")


def test_a_version_2_journal_shows_every_recorded_decision():
    audit, rows = audited(SECOND / "bag", "tubes.npz")
    assert (audit.decisions, audit.problems) == (20, [])
    assert [row[4:7] for row in rows] == recorded(SECOND / "bag")


def test_tabular_and_neural_barriers():
    assert TabularBarrier.load(FIRST / "tabular.npz").minimal_budget[0].tolist() == [1, 0]
    neural = NeuralBarrier.load(FIRST / "neural.npz")
    assert neural.allows(np.zeros(2), np.zeros(1))
    assert not neural.allows(np.array([0.9, 1.5]), np.ones(1))


def test_a_model():
    counts, about = Counts.load(FIRST / "model.npz")
    assert (counts.sums[0, 0].tolist(), about) == ([0, 3, 4, 0], {"trips": 3})
    assert counts.transitions().toarray().tolist() == [[0, 0], [1, 1], [0, 1], [0, 0]]


def test_a_checkpoint():
    pytest.importorskip("torch")
    from crl_shield import PDQN

    agent = PDQN.load(FIRST / "checkpoint.npz")
    choice, _, (parameter,) = agent.predict(np.array([0.4]))
    assert (choice, len(agent.replay.rows)) == (1, 200)
    assert parameter == pytest.approx(0.02, abs=1e-4)


def test_budgets():
    budgets = load_budgets(FIRST / "budgets.yaml")
    assert [(zone.name, zone.time) for zone in budgets.zones] == [("walkway", 3)]
    assert budgets.energy == 6000
