"""Online learning in the simulator."""

from dataclasses import replace

import numpy as np
import pytest
from life import Life
from online import hold, practise_stops, ram_after_slow_stops
from scenes import rows, shipped

from crl_shield import Shield
from crl_shield.robot.profile import load_profile
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, box, walls

JACKAL = load_profile("jackal")


@pytest.mark.parametrize("learning", [True, False])
def test_a_base_that_ramps_down_gently_is_noticed_before_it_hits(learning):
    with Simulator(replace(JACKAL, drive=replace(JACKAL.drive, acceleration=0.5))) as sim:
        hit = ram_after_slow_stops(sim, Shield(JACKAL, learning=learning), seed=0, stops=1)
        assert hit != learning and sim.truth.x > 7.5


def test_a_slick_floor_is_learned_from_the_scans_where_encoders_show_no_skid():
    shield = Shield(JACKAL)
    with Simulator(JACKAL) as sim:
        practise_stops(sim, shield, 0.2, seed=3, stops=6, encoders=True)
        assert shield.kept.lag.any()
        sim.reset(World(), np.random.default_rng(0), Dynamics(0.2, 0, 0.1), scans=False)
        hold(sim, None, 2, 0, 2)
        start = sim.truth.x
        hold(sim, None, 0, 0, 2)
    allowed = (each.tubes().reach[rows(2), 3, 0].max() for each in (shipped(), shield.kept))
    assert next(allowed) < sim.truth.x - start < next(allowed)


@pytest.mark.parametrize("robot", ["jackal", "turtlebot4"])
def test_a_foot_before_a_wall_leaves_the_robot_its_size_and_free_to_go(robot):
    shield = Shield(robot)
    with Simulator(shield.profile) as sim:
        sim.reset(World([*walls(2, 3), box(1, 0, 0.56, 0.1, glass=True)]), np.random.default_rng(0))
        hold(sim, shield, 0.3, 0, 3)
        assert (sim.damage, len(shield.latches.marks)) == (1, 1)
        assert not shield.barrier.overhang.any()
        hold(sim, shield, -0.3, 0, 4)
        assert sim.truth.x < 0


def test_a_push_is_forgotten_in_the_ordinary_stops_that_follow():
    shield = Shield(JACKAL)
    start = shield.barrier
    with Simulator(JACKAL) as sim:
        life = Life(sim, shield, seed=0)
        life.round("push")
        life.round("")
    assert life.cautious > 5 and shield.barrier is start and not life.counts["stuck"]
