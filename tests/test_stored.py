"""What a release has written opens in every later one. The files in stored/ are never remade."""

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

FIRST = Path(__file__).parent / "stored/0.1.0"


def test_a_profile_its_barrier_and_the_shields_state():
    shield = Shield(FIRST / "robot.yaml", FIRST / "envelope.npz")
    Store(shield, FIRST / "learned")
    assert shield.barrier.zone[::32] == pytest.approx([0.039, 0.091, 0.103, 0.091], abs=1e-3)
    assert (shield.damage_count, shield.emergency_stop) == (2, True)
    assert len(shield.inputs.marks.marks) == 1


def test_a_bags_journal_is_still_repeated_exactly():
    with Bag(FIRST / "bag") as bag:
        audit = Audit(bag, load_profile(FIRST / "robot.yaml"), str(FIRST / "envelope.npz"))
    assert (audit.reproduced, audit.decisions, audit.problems) == (17, 17, [])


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
