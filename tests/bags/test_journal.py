"""A shield's journal repeats its decisions exactly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from online import hold

from crl_shield import Reason, Shield
from crl_shield.bags.audit import Audit
from crl_shield.bags.bag import Bag
from crl_shield.bags.journal import Journal
from crl_shield.bags.simulated import Log, make, write
from crl_shield.evidence.drivers import DRIVERS
from crl_shield.messages import place
from crl_shield.robot.profile import load_profile
from crl_shield.sim.faults import FAULTS, FROM_THE_START, HABITS, Fault
from crl_shield.sim.loop import drive
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, box, walls

CART = np.array([(0.3, 0.1), (-0.4, 0.1), (-0.4, 0.4), (-0.9, 0.4), (-0.9, -0.1), (0.3, -0.1)])


class Journaled:
    """Starts its journal at some moment of a drive, and learns between the calls."""

    def __init__(self, robot, begin):
        self.shield, self.log, self.begin = Shield(robot, background=True), Log(), begin
        self.journal, self.count = Journal(self.shield, self.shield.barrier), 0

    def __getattr__(self, method):
        def call(now, *arguments):
            self.journal.on = now >= self.begin
            decision = self.journal.call(method, now, *arguments)
            self.shield.learn()
            if decision and (page := self.journal.page()):
                layout = make("std_msgs/MultiArrayLayout", [], 0)
                self.log.add(
                    now,
                    "/shield_node/journal",
                    make("std_msgs/UInt8MultiArray", layout, np.frombuffer(page, "B")),
                )
            return decision

        return call


def journaled(robot, driver, begin, seed):
    """On a slick floor with a pane of glass, so that it learns and makes marks."""
    recorder, rng = Journaled(robot, begin), np.random.default_rng(seed)
    with Simulator(recorder.shield.profile) as sim:
        sim.reset(
            World([*walls(12, 5), box(0.5, 0, 0.05, 5, glass=True)]), rng, Dynamics(0.15, 0, 0.1)
        )
        hold(sim, recorder, -1.5, 0, 1)
        hold(sim, recorder, 0, 0, 1.5)
        list(drive(sim, DRIVERS[driver](sim.profile, rng), recorder, 7))
    recorder.stop(sim.time, Reason.SHUTDOWN)
    return recorder


@settings(max_examples=10)
@given(
    st.sampled_from(["jackal", "jackal_front_lidar"]),
    st.sampled_from([*DRIVERS]),
    st.floats(0, 6),
    st.integers(0, 99),
)
def test_a_journal_reproduces_every_decision_from_any_moment_on(
    tmp_path_factory, robot, driver, begin, seed
):
    pages = journaled(robot, driver, begin, seed).log.records
    with Bag(write(tmp_path_factory.mktemp("journal") / "bag", pages)) as bag:
        audit = Audit(bag, load_profile(robot))
    assert audit.reproduced == audit.decisions == len(pages)


def test_a_journal_follows_learning_and_is_left_where_it_does_not_apply(
    tmp_path, crash, write_profile, cli
):
    recorder = journaled("jackal", "flat_out", 0, 0)
    assert recorder.shield.latches.marks and recorder.shield.barrier.lag.any()
    pages = recorder.log.records
    both = write(tmp_path / "both", sorted(pages + crash, key=lambda record: record[0]))
    assert cli("audit", both)["reproduced"] == len(pages)
    assert cli("audit", both, "--what-if")["commands"] == 80
    other = cli("audit", both, "--robot", write_profile(shield={"margin": 0.1}))
    assert other["reproduced"] is None and "another profile or barrier" in other["assumptions"][0]
    holed = cli("audit", write(tmp_path / "holed", pages[:50] + pages[51:]))
    assert (
        holed["reproduced"] == holed["decisions"] == 50
        and "follow a lost one" in holed["assumptions"][0]
    )
    newer = (*pages[0][:3], pages[0][3][:16] + b"\3" + pages[0][3][17:])
    assert (
        "of version 3" in cli("audit", write(tmp_path / "newer", [newer, *crash]))["assumptions"][0]
    )


def eventful(fault, restate):
    """A sensor fault, a cart that is taken up and left, and contact with a wall."""
    recorder, rng = Journaled("jackal", 0), np.random.default_rng(5)
    start = 0 if fault in FROM_THE_START else 2
    with Simulator(recorder.shield.profile) as sim:
        sim.reset(World(walls(2.4, 4)), rng, faults=[Fault(fault, 0.3, 2.0, start)])
        for step, _ in enumerate(drive(sim, lambda *_: (0.6, 0.1), recorder, 5)):
            if 10 <= step < 40 and step % 4 == 2:
                corners = place(np.array([sim.odometry[:3]]), CART)
                recorder.footprint(sim.time, corners, sim.odometry.stamp)
            elif step in (44, 46):
                recorder.footprint(sim.time, CART[:2] if step == 44 else [], None)
            elif step == 50:
                recorder.allow_contact(sim.time, True)
            if step % 7 == restate:
                recorder.journal.restate()
    return recorder.log.records


@pytest.mark.parametrize("fault", [*HABITS, *FAULTS])
def test_faults_a_footprint_and_allowed_contact_are_reproduced_from_any_state(tmp_path, fault):
    """The state is written every 0.35 s. A bag without its first pages starts from the next."""
    pages, found = eventful(fault, len(fault) % 7), []
    for lost in 0, 55:
        with Bag(write(tmp_path / str(lost), pages[lost:])) as bag:
            audit = Audit(bag, load_profile("jackal"), row=found.append)
        assert audit.reproduced == audit.decisions >= len(pages) - lost - 7 * bool(lost)
    assert "invalid_footprint" in {row[6] for row in found}


def test_marks_on_the_map_and_a_held_bumper_are_reproduced(tmp_path):
    recorder, rows = Journaled("jackal", 0), []
    with Simulator(recorder.shield.profile) as sim:
        sim.reset(World([*walls(9, 5), box(0.7, 0, 0.05, 5, glass=True)]), np.random.default_rng(0))
        for step, _ in enumerate(
            drive(sim, lambda now, *_: (-0.5 if 2.8 < now < 4 else 0.5, 0), recorder, 6)
        ):
            if step % 3 == 0:
                recorder.localise(sim.time, (3 + step / 2000, 2.0, 1.0))
            if sim.damage and step < 45:
                recorder.damage(sim.time)
            if step % 11 == 0:
                recorder.journal.restate()
    assert recorder.shield.latches.marks[0].on_map
    with Bag(write(tmp_path / "bag", recorder.log.records)) as bag:
        audit = Audit(bag, load_profile("jackal"), row=rows.append)
    assert (audit.reproduced, audit.decisions, audit.damage) == (120, 120, 1)
    assert {"bumper_held", "marked"} <= {row[6] for row in rows}
