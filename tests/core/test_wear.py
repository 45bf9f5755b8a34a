"""A controller that keeps asking must not wear the margin down, nor blind spots the memory."""

import math

import numpy as np
import pytest
from scenes import FRONT, SIDE, Scene, profile_of, wall

from crl_shield import Reason
from crl_shield.shield import scans
from crl_shield.sim.world import box, cylinder


@pytest.mark.parametrize("gap, turns", [(0.02, True), (0.008, False)])
def test_a_round_robot_turns_on_the_spot_only_with_a_quarter_of_its_margin(gap, turns):
    scene = Scene(wall(gap, start=0.172), profile=profile_of("turtlebot4"))
    assert (scene.afresh(0, 0.2).reason is Reason.SAFE) == turns
    assert scene.afresh(-0.3).reason is Reason.SAFE


def test_within_that_a_robot_only_creeps_past_a_post_and_not_while_it_turns():
    scene = Scene(
        cylinder(-0.02, 0.091 + 0.016, 0.01), profile=profile_of("turtlebot3_burger", range_min=0.0)
    )
    assert scene.afresh(0.2)[:2] == pytest.approx((0.022, 0))
    assert scene.afresh(0.02, velocity=(0, 0.1))[:2] == (0, 0)


@pytest.mark.parametrize("way", [1, -1])
def test_it_creeps_only_the_shorter_way_past_the_post_so_it_cannot_shuffle_sideways(way):
    scene = Scene(cylinder(-way * 0.1, SIDE + 0.025, 0.02))
    assert scene.afresh(way * 0.1).reason is Reason.SAFE
    assert scene.afresh(-way * 0.1)[:3] == (0, 0, Reason.OBSTACLE)


def test_returns_just_beyond_the_minimum_range_count_as_nearer():
    ranges = np.array([0.1501, 0.17, 0.18, 0.5], np.float32)
    beams, hits, close = scans.read_beams(ranges, 0.0, 0.1, 0.15, 9.0, np.empty((0, 2)))
    assert beams == pytest.approx([0.129, 0.163, 0.18, 0.5], abs=2e-4)
    assert (hits, close) == (4, 0)


def test_a_post_is_remembered_however_slowly_it_leaves_the_view():
    post = 0.8 * np.exp(2.25j)
    scene = Scene(cylinder(post.real, post.imag, 0.01), profile=profile_of("jackal_front_lidar"))
    scene.pose = (0.0, 0.0, 0.1)
    hits = scene.sense().roll(0, -0.02, 12).shield.inputs.obstacles.hits
    assert not (scene.scan().ranges < 1.5).any()
    assert np.abs(hits @ (1, 1j) - post).min() < 0.02


def test_what_is_out_of_view_comes_nearer_as_odometry_drifts():
    scene = Scene(wall(0.5), profile=profile_of("jackal_front_lidar")).sense()
    scene.roll(0, math.pi, 1.0)
    for _ in range(20):
        scene.roll(0.5, 0, 0.5).roll(-0.5, 0, 0.5)
    nearest = np.hypot(*scene.shield.inputs.obstacles.hits.T).min()
    assert 0.025 < FRONT + 0.5 - nearest < 0.035


@pytest.mark.parametrize("side", np.linspace(0.5, 0.55, 6))
def test_a_face_that_no_beam_has_hit_lies_behind_the_frontier(side):
    scene = Scene(box(1.2, side + 0.2, 1.0, 0.4), profile=profile_of("jackal_front_lidar"))
    scene.pose = (0.0, side, 0.0)  # in line with the face
    x, y = scene.sense().shield.inputs.obstacles.hidden.T
    assert side - 0.09 < y[(np.abs(x - 1.2) < 0.3) & (y > SIDE)].min() <= side
