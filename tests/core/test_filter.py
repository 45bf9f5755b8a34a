import copy
import itertools
import math
import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import FRONT, SIDE, Scene, profile_of, regions, rows, shipped, wall

from crl_shield import Reason
from crl_shield.bases.grid import SKID, Span
from crl_shield.safety import convex
from crl_shield.shield.barrier import EVIDENCE
from crl_shield.shield.selector import Proposals
from crl_shield.sim.world import cylinder

MARGIN, BEAM = 0.04, math.radians(0.5)
speeds, turn_rates = st.floats(-2, 2), st.floats(-4, 4)


@st.composite
def clutter(draw):
    """Posts that leave the robot a little more than its margin."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    places = rng.uniform(-1.4, 1.4, (draw(st.integers(1, 14)), 2))
    return [cylinder(x, y, 0.04) for x, y in places if abs(x) > 0.38 or abs(y) > 0.34]


def cost(asked, offered):
    kept = np.clip(offered[1], min(asked[1], 0), max(asked[1], 0))
    turn = 1.4 * abs(asked[1] - kept) + 0.25 * abs(offered[1] - kept)
    return (offered[0] - asked[0]) ** 2 + turn**2


def creeps(v, w):
    return abs(v) + 0.333 * abs(w) < 0.091


def clearance(scene, *velocities):
    """From the hits to what these velocities sweep, without the compiled check."""
    (v_low, w_low), (v_high, w_high) = np.min(velocities, axis=0), np.max(velocities, axis=0)
    swept = scene.shield.tables.sweeps.regions[
        0, shipped().grid.rows(Span(v_low, v_high, w_low, w_high))
    ]
    return (scene.hits @ convex.NORMALS.T - swept.max(axis=0)).max(axis=1).min(initial=math.inf)


@given(speeds, turn_rates)
def test_a_safe_command_passes_bit_for_bit(v, w):
    decision = Scene().sense().ask(v, w)
    assert struct.pack("dd", *decision[:2]) == struct.pack("dd", v, w)
    assert decision.reason is Reason.SAFE


@given(clutter(), speeds, turn_rates, st.floats(-1, 1), st.floats(-2, 2))
def test_whatever_is_sent_can_stop_with_its_pad(posts, v, w, now_v, now_w):
    scene = Scene(*posts).sense(now_v, now_w)
    sent = scene.ask(v, w)
    trimmed = np.sign([now_v, now_w]) * np.maximum(0.97 * np.abs([now_v, now_w]) - (0.01, 0.02), 0)
    assert sent[:2] == (0, 0) or clearance(scene, sent[:2], trimmed) >= MARGIN / 4
    assert min(v, -0.2) <= sent.linear <= max(v, 0.2)
    assert (sent.reason is Reason.SAFE) == (sent[:2] == (v, w)) or (v, w) == (0, 0)


@pytest.mark.parametrize(
    ("things", "asked"),
    [
        ([wall(0.5)], (2, 0)),
        ([wall(0.3)], (1.23, 1.1)),
        ([wall(0.25, math.pi)], (-1.4, -0.7)),
        ([wall(0.09, math.pi / 2, SIDE)], (0.12, 3.3)),
        ([wall(0.09, -math.pi / 2, SIDE)], (0.0, -4)),
        ([cylinder(1.0, 0.25, 0.05)], (1.9, 0.05)),
        ([cylinder(-0.9, 0.27, 0.05)], (-1.7, 0.0)),
        ([wall(0.075)], (0.6, 2.5)),
    ],
)
def test_no_command_that_would_pass_is_nearer_than_the_replacement(things, asked):
    scene = Scene(*things, profile=profile_of(people=False))
    sent = scene.afresh(*asked)
    assert sent.reason is Reason.OBSTACLE
    assert scene.afresh(*sent[:2]).reason is Reason.SAFE
    scene.shield.reset()
    at_rest = scene.sense().shield.snapshot()
    for v in [asked[0], *shipped().speeds]:
        for w in [asked[1], *shipped().turn_rates]:
            allowed = min(asked[0], -0.2) <= v <= max(asked[0], 0.2)
            if allowed and cost(asked, (v, w)) < cost(asked, sent) - 1e-9:
                # A creep of the controller's own passes with less room than a replacement needs.
                scene.shield.restore(copy.deepcopy(at_rest))
                assert creeps(v, w) or scene.ask(v, w).reason is not Reason.SAFE, (v, w)


def test_speed_falls_with_the_gap_and_the_margin_is_reported():
    gaps = (0.02, 0.1, 0.2, 0.5, 1.0, 1.45)
    decisions = [Scene(wall(gap)).sense().ask(2.0) for gap in gaps]
    assert [d.linear for d in decisions] == sorted({d.linear for d in decisions})
    assert (decisions[0].linear, decisions[-1].linear) == (0, 2)
    for gap, decision in zip(gaps, decisions, strict=True):
        assert decision.angular == 0
        travel = regions(shipped())[rows(decision.linear), 0].max() - FRONT
        pad = min(MARGIN, (MARGIN + travel) / 4)
        assert decision.margin == pytest.approx(
            gap - travel - pad - (gap + FRONT) * BEAM, abs=0.006
        )


@pytest.mark.parametrize("way", [1, -1])
def test_a_command_has_to_leave_room_for_the_next_one(way):
    """From 1.1 m/s: the stop, the margin, and a dead time and two periods of driving on."""
    needed = regions(shipped())[rows(1.1 * way), 0 if way > 0 else 64].max() + MARGIN + 1.1 * 0.22
    for extra, reason in ((0.015, Reason.SAFE), (-0.005, Reason.OBSTACLE)):
        scene = Scene(wall(extra, 0 if way > 0 else math.pi, needed))
        assert scene.sense().ask(1.1 * way).reason is reason


def test_the_margin_is_the_room_that_the_real_motion_leaves():
    decision = Scene(wall(0.2)).sense(2.0).ask(0.0)
    assert decision[:3] == (0, 0, Reason.OBSTACLE)
    assert decision.margin < -0.2
    assert Scene(wall(0.2)).sense(2.0).ask(2.0).margin == decision.margin
    assert Scene(wall(0.005)).sense().ask(0.0).reason is Reason.SAFE


def test_no_margin_is_made_up():
    assert Scene().sense().ask(0.5).margin == math.inf
    assert math.isnan(Scene().ask(0.5).margin)


def test_measured_speed_counts_whatever_the_command_is():
    scene = Scene(wall(0.6))
    assert scene.afresh(0.1).reason is Reason.SAFE
    assert scene.afresh(0.1, velocity=(2.0,))[:3] == (0, 0, Reason.OBSTACLE)
    assert scene.afresh(0.0, velocity=(1.0,))[:3] == (0, 0, Reason.SAFE)


@pytest.mark.parametrize("command", [(2, 0), (-2, 0), (0, 4), (0, -4)])
def test_a_command_counts_until_it_has_had_time_to_land(command):
    scene = Scene().sense()
    scene.ask(*command)
    scene.now += 0.01
    scene.ask(0.0)
    scene.place(wall(0.5), wall(0.5, math.pi), wall(0.1, math.pi / 2, SIDE))
    assert scene.sense(after=0.11).ask(0.05)[:2] == (0, 0)
    assert scene.sense(after=0.02).ask(0.05).reason is Reason.SAFE


def test_a_flood_of_commands_is_remembered_in_little_space():
    scene = Scene().sense()
    motion = scene.around.motion
    for i in range(20_000):
        motion.sent(scene.now + i * 2e-4, 0.3 - 0.5 * (i % 2), 1.0 - 3 * (i % 3))
    assert motion.span()[:4] == (-0.2, 0.3, -5.0, 1.0)
    assert len(motion.commands) < 610


def test_the_scan_is_moved_by_odometry_up_to_now():
    scene = Scene(wall(1.45)).sense(2.0)
    assert scene.ask(2.0).reason is Reason.SAFE
    assert scene.shield.filter(scene.now + 0.1, 2.0, 0.0).reason is Reason.OBSTACLE


def test_a_late_scan_is_placed_where_it_was_taken():
    scene = Scene(wall(1.0)).sense(1.0, 1.0)
    old = scene.roll(1.0, 1.0, 0.1, scans=False).scan()
    scene.roll(0.2, -1.0, 0.2, scans=False).shield.scan(scene.now, old)
    assert scene.hits[:, 0] == pytest.approx(FRONT + 1.0, abs=1e-3)


@pytest.mark.parametrize("gap", [0.05, 0.02, 0.004])
@pytest.mark.parametrize("way", [1, -1])
def test_a_wall_right_ahead_and_a_command_to_reverse(gap, way):
    scene = Scene(wall(gap, 0 if way > 0 else math.pi))
    for speed in (1e-310, 0.03, 0.5, 2.0):
        sent = scene.afresh(-way * speed)
        if gap > MARGIN / 4 or speed < 0.09:
            assert sent[:3] == (-way * speed, 0, Reason.SAFE)
        else:  # it creeps out of its pad first
            assert sent[:2] == pytest.approx((-way * 0.09, 0), abs=0.001)
        assert way * scene.afresh(way * max(speed, 0.03)).linear <= (0.1 if gap > MARGIN else 0)


def test_a_robot_cramped_on_one_side_still_stops_for_the_other():
    scene = Scene(wall(0.03), wall(0.4, math.pi))
    assert -1.1 < scene.afresh(-2.0).linear < -0.5
    scene.place(wall(0.05, math.pi / 2, SIDE), wall(0.05))
    assert scene.afresh(0.1).reason is Reason.OBSTACLE
    scene.place(wall(0.05, math.pi / 2, SIDE), wall(0.11))
    assert scene.afresh(0.1).reason is Reason.SAFE


@pytest.mark.parametrize("turn", [2.0, -2.0, 0.7])
def test_turning_on_the_spot_counts_the_rear_corners(turn):
    side = math.copysign(SIDE + 0.045, -turn)
    assert Scene(cylinder(-0.2, -side * 1.04, 0.01)).sense().ask(0, -turn).reason is Reason.OBSTACLE
    assert Scene(cylinder(-0.2, -side * 1.04, 0.01)).sense().ask(0, turn / 8).reason is Reason.SAFE


@pytest.mark.parametrize("x", np.arange(0.35, 1.15, 0.07))
def test_a_thin_post_is_not_stepped_over_at_full_speed(x):
    assert Scene(cylinder(x, 0.0, 0.01)).sense(2.0).ask(2.0)[:2] == (0, 0)


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("side", [1, -1])
def test_it_steers_round_what_would_clip_a_corner_but_not_what_is_in_the_middle(way, side):
    scene = Scene(cylinder(way * 0.55, side * 0.24, 0.02))
    assert scene.afresh(way * 2.0).angular == pytest.approx(-way * side * 1.2)
    scene.place(cylinder(way * 0.55, side * 0.05, 0.02))
    assert abs(scene.afresh(way * 2.0).angular) < 0.6


@pytest.mark.parametrize(("linear", "x"), [(0.0, -0.3), (0.003, 0.3)])
def test_a_turn_on_the_spot_is_slowed_and_not_dodged_away(linear, x):
    turn = math.copysign(3.5, x)
    sent = Scene(cylinder(x, 0.4, 0.075), cylinder(1.8 * x, 0.22, 0.02)).sense().ask(linear, turn)
    assert sent.reason is Reason.OBSTACLE and sent.angular / turn > 0.05


def test_a_slow_command_gets_a_gentle_dodge():
    sent = Scene(cylinder(0.39, 0.22, 0.02)).sense().ask(0.3)
    assert sent.reason is Reason.OBSTACLE
    assert -0.3 / 0.333 - 0.01 <= sent.angular <= -0.5


@given(clutter(), speeds, turn_rates)
def test_without_steering_a_command_only_shrinks(posts, v, w):
    profile = replace(profile_of(), shield=replace(profile_of().shield, steer=False))
    sent = Scene(*posts, profile=profile).sense().ask(v, w)
    assert min(v, 0) <= sent.linear <= max(v, 0)
    assert min(w, 0) <= sent.angular <= max(w, 0)


def test_commands_beyond_the_limits_are_limited():
    scene = Scene()
    assert scene.afresh(0.5, 14.0)[:3] == (0.5, 4.0, Reason.LIMITED)
    assert scene.afresh(-1e300, -4.1)[:3] == (-2.0, -4.0, Reason.LIMITED)
    assert scene.afresh(2.01, 0)[:3] == (2.0, 0, Reason.LIMITED)
    assert scene.afresh(-2, -4).reason is Reason.SAFE


def test_untried_is_not_safe():
    barrier = shipped().copy()
    barrier.stops[:] = EVIDENCE
    barrier.stops[:SKID][np.abs(barrier.grid.velocities()[0]) > 1.0] = EVIDENCE - 1
    barrier.stops[SKID] = 0
    scene = Scene(barrier=barrier)
    assert scene.afresh(2.0)[:3] == (0.9, 0, Reason.UNTRIED)
    assert scene.afresh(0.1, velocity=(1.5,))[:3] == (0, 0, Reason.UNTRIED)
    assert scene.afresh(0.1, velocity=(0, 0, 0.5))[:3] == (0, 0, Reason.UNTRIED)
    barrier.stops[:] = 0
    assert Scene(wall(0.03), barrier=barrier).sense().ask(-0.01)[:2] == (0, 0)


@pytest.mark.parametrize(
    ("gripping", "sliding"),
    [
        ((0, 0, 0.05), (0, 0, -0.07)),
        ((0, 2, 0.3), (0, 2, 0.33)),
        ((0, 4, 0.33), (0, 4, 0.35)),
        ((0, 4.1), (0, 4.2)),
    ],
)
def test_a_sliding_robot_needs_room_all_round(gripping, sliding):
    scene = Scene(wall(0.35, math.pi / 2, SIDE))
    assert scene.afresh(0.1, velocity=gripping).reason is Reason.SAFE
    assert scene.afresh(0.1, velocity=sliding)[:3] == (0, 0, Reason.OBSTACLE)
    assert Scene().afresh(0.1, velocity=sliding).reason is Reason.SAFE


def test_beyond_any_observed_speed_it_brakes():
    scene = Scene()
    for fine, too_fast in (((2.55, 0), (2.6, 0)), ((0, -5.1), (0, -5.2))):
        assert scene.afresh(0.1, velocity=fine).reason is Reason.SAFE
        assert scene.afresh(0.1, velocity=too_fast)[:3] == (0, 0, Reason.OVERSPEED)


def test_standing_still_needs_no_evidence():
    barrier = shipped().copy()
    barrier.stops[:] = 0
    scene = Scene(wall(0.5), barrier=barrier).sense()
    assert scene.ask(0.0).margin == pytest.approx(0.5 - MARGIN / 4 - 0.75 * BEAM, abs=0.002)
    assert not len(scene.shield.scene(scene.now, (1.0, 0.0)).needed)


def test_the_scene_shows_what_a_stop_needs_and_what_is_in_the_way():
    assert Scene().shield.scene(0.0) is None
    scene = Scene(wall(0.5)).sense()
    at_rest, ahead = (scene.shield.scene(scene.now, (v, 0.0)) for v in (0.0, 1.0))
    assert at_rest.needed == pytest.approx(at_rest.footprint + MARGIN / 4, abs=0.002)
    assert (ahead.needed >= at_rest.needed).all() and ahead.needed[0, 0] > FRONT + 0.35
    assert ahead.ahead[0, 0] > ahead.needed[0, 0] + 0.2
    assert at_rest.hits[:, 0] == pytest.approx(FRONT + 0.5, abs=0.001)
    assert not len(at_rest.hidden)


def test_in_shadow_mode_a_stop_is_not_taken_for_sent():
    scene = Scene(shadow=True).sense()
    scene.ask(1.0)
    scene.shield.stop(scene.now + 0.01, Reason.INACTIVE)
    assert scene.sense(after=0.14).sense(after=0.1).around.motion.span()[:4][1] == 1.0


@pytest.mark.parametrize(
    "proposal", [(2.0, 0.0), (math.nan, 0.0), (0.0, math.inf), (-2.5, 0.0), (0.0, 4.5)]
)
def test_a_selector_only_proposes(proposal):
    def stubborn(situation, command):
        return Proposals(itertools.repeat(proposal))

    assert Scene(wall(0.3), selector=stubborn).sense().ask(1.5)[:3] == (0, 0, Reason.OBSTACLE)
    second = Scene(wall(0.3), selector=lambda *_: Proposals([proposal, (0.2, 0.0)]))
    assert second.sense().ask(1.5)[:3] == (0.2, 0, Reason.OBSTACLE)


def test_a_selector_cannot_change_what_the_check_sees(caplog):
    def vandal(situation, command):
        situation.hazards[:, 0] = 9
        return Proposals([command])

    assert Scene(wall(0.3), selector=vandal).sense().ask(2.0).reason is Reason.INTERNAL_ERROR
    assert "read-only" in caplog.text
