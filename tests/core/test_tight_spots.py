"""Escape, allowed contact and a changing footprint, and what nagging must not wear down."""

import math

import numpy as np
import pytest
from scenes import FRONT, SIDE, Scene, profile_of, shipped, wall

from crl_shield import Reason
from crl_shield.messages import Odometry, compose, place
from crl_shield.shield.escape import ALLOWANCE
from crl_shield.sim.world import box, cylinder

CART = [
    (0.3, 0.3),
    (-0.3, 0.3),
    (-0.3, 0.1),
    (-1.2, 0.1),
    (-1.2, -0.1),
    (-0.3, -0.1),
    (-0.3, -0.3),
    (0.3, -0.3),
]


def obey(scene, command, seconds):
    """The robot follows each decision exactly, a period at a time."""
    for _ in range(round(seconds / 0.05)):
        sent = scene.ask(*command)
        scene.pose = Odometry(*scene.pose, *sent[:2]).moved(0.05)
        scene.sense(*sent[:2], after=0.05)
    return sent


@pytest.mark.parametrize("gap", [0.003, 0.009])
@pytest.mark.parametrize("way", [1, -1])
def test_it_slides_out_along_a_wall_inside_its_pad(gap, way):
    scene = Scene(wall(gap, math.pi / 2, SIDE), profile=profile_of(beams=720)).sense()
    obey(scene, (way * 1.0, 0), 8)
    assert way * scene.pose[0] > 0.3 and scene.pose[1] < ALLOWANCE
    assert scene.shield.status().escaping


def test_an_escape_has_one_allowance_however_long_a_controller_nags():
    scene = Scene(wall(0.008, start=0.171), profile=profile_of("turtlebot4", range_min=0.0)).sense()
    for _ in range(12):
        obey(scene, (0.3, 0), 1)
        obey(scene, (-0.008, 0), 0.1)
    assert -0.001 < scene.pose[0] <= ALLOWANCE
    obey(scene, (-0.3, 0), 2)
    assert scene.pose[0] < -0.3 and not scene.shield.status().escaping


@pytest.mark.parametrize("slip", [0.0, -0.01])
def test_a_wrong_fit_of_the_scans_makes_no_room_for_an_escape(slip):
    scene = Scene(wall(0.012)).sense()
    obey(scene, (0, 0), 2)
    for _ in range(6):
        motion = scene.shield._state.surroundings.motion
        motion.frame = compose(motion.frame, (-0.008, 0.0, 0.0))
        motion.slip, motion.slip_seen, motion.slip_ends = (slip, 0, 0), scene.now, scene.now + 0.2
        obey(scene, (0.05, 0), 1)
    assert scene.pose[0] <= ALLOWANCE + 0.001


def test_sliding_along_a_wall_does_not_excuse_a_post_ahead():
    scene = Scene(wall(0.005, math.pi / 2, SIDE), cylinder(FRONT + 0.12, 0, 0.02)).sense()
    obey(scene, (0.05, 0), 6)
    assert 0.05 < scene.pose[0] < 0.1 - 0.015


@pytest.mark.parametrize("bearing", [0, math.pi])
def test_a_robot_with_a_wall_at_one_end_backs_off_to_turn_on_the_spot(bearing):
    scene = Scene(wall(0.02, bearing, FRONT)).sense()
    obey(scene, (0, 2), 3)
    assert scene.pose[2] > math.pi / 2 and 0.05 < -math.cos(bearing) * scene.pose[0] < 0.2


def test_an_escape_does_not_back_into_what_has_stepped_behind_it():
    scene = Scene(wall(0.005, math.pi / 2, SIDE)).sense()
    obey(scene, (0.05, 0), 5)
    start = scene.pose[0]
    scene.place(wall(0.005, math.pi / 2, SIDE), cylinder(start - FRONT - 0.1, 0, 0.05))
    obey(scene, (-0.05, 0), 4)
    assert start - 0.05 < scene.pose[0] < start - 0.01


def test_contact_is_allowed_at_a_creep_only_and_lapses():
    scene = Scene(wall(0.015)).sense()
    assert scene.ask(0.05)[:3] == (0, 0, Reason.OBSTACLE)
    scene.shield.allow_contact(scene.now, True)
    sent = scene.ask(0.05)
    assert sent[:3] == (0.05, 0, Reason.CONTACT_ALLOWED) and sent.margin < 0
    assert scene.ask(0.25)[:3] == (pytest.approx(0.09), 0, Reason.OBSTACLE)
    scene.ask(0.0)
    assert scene.roll(0, 0, 29.9).ask(0.05).reason is Reason.CONTACT_ALLOWED
    assert scene.roll(0, 0, 0.2).ask(0.05)[:2] == (0, 0)


@pytest.mark.parametrize("end", ["withdrawn", "clock"])
def test_allowed_contact_ends_when_it_is_withdrawn_or_the_clock_jumps(end):
    scene = Scene(wall(0.015)).sense()
    scene.shield.allow_contact(scene.now, True)
    if end == "withdrawn":
        scene.shield.allow_contact(scene.now, False)
    else:
        scene.now -= 5
    assert scene.roll(0, 0, 0.7).ask(0.05)[:3] == (0, 0, Reason.OBSTACLE)


@pytest.mark.parametrize(("speed", "counts"), [(0.05, False), (0.5, True)])
def test_an_allowed_bump_teaches_nothing_and_spends_no_budget(speed, counts):
    scene = Scene().sense()
    scene.shield.allow_contact(scene.now, True)
    obey(scene, (speed, 0), 0.5)
    scene.shield.damage(scene.now)
    latches = scene.shield.latches
    assert (latches.damage, len(latches.marks)) == (counts, counts)
    assert (scene.ask(speed).reason is Reason.DAMAGE) == counts
    assert scene.shield.barrier is shipped()


def test_a_front_lidar_robot_leaves_a_wall_when_contact_is_allowed():
    scene = Scene(wall(0.1), profile=profile_of("jackal_front_lidar")).sense()
    assert obey(scene, (-0.3, 0), 3).reason is Reason.UNSEEN and scene.pose[0] > -0.1
    scene.shield.allow_contact(scene.now, True)
    obey(scene, (-0.3, 0), 8)
    assert scene.pose[0] < -0.7


def test_a_footprint_need_not_be_convex_and_nothing_is_learned_again():
    scene = Scene(cylinder(-0.7, 0.22, 0.02), wall(1.25, math.pi, 0)).sense()
    assert scene.ask(-0.3).reason is Reason.SAFE
    scene.shield.footprint(scene.now, CART)
    assert scene.roll(0, 0, 0.2).ask(-0.3).reason is Reason.OBSTACLE
    scene.ask(0.0)
    assert (
        scene.roll(0, 0, 0.4).ask(0.3).reason is Reason.SAFE
    )  # the post stands inside the polygon's hull
    assert scene.ask(0.0, -2).angular > -0.5
    scene.shield.footprint(scene.now, [])
    scene.ask(0.0)
    assert scene.roll(0, 0, 0.2).ask(-0.3).reason is Reason.SAFE
    assert scene.shield.barrier is shipped()


def test_a_smaller_footprint_does_not_shrink_the_body_and_a_load_outlasts_learning():
    scene = Scene(background=True).sense()
    scene.shield.footprint(scene.now, [(0.1, 0), (0, 0.1), (-0.1, -0.1)])
    assert len(scene.shield.tables.sweeps.parts) == 1
    slower = shipped().copy()
    slower.lag += 0.1
    scene.shield.footprint(scene.now, CART)
    scene.shield.use(slower)
    assert scene.sense().shield.tables.barrier is slower
    assert scene.shield.tables.radius == pytest.approx(math.hypot(1.2, 0.1), abs=0.002)


def test_the_legs_of_a_cart_that_is_taken_up_become_part_of_the_robot():
    scene = Scene(cylinder(-0.8, 0.03, 0.02)).sense()
    scene.shield.footprint(scene.now, CART)
    assert obey(scene.sense(), (0.05, 0), 0.1).reason is Reason.SAFE


def test_a_footprint_in_the_odometry_frame_is_compiled_once_and_sharpened_at_rest():
    scene = Scene()
    scene.shield.footprint(scene.now, CART, placed_at=scene.now)
    assert len(scene.shield.tables.sweeps.parts) == 1
    scene.pose, tables = (1.0, -2.0, 0.7), []
    for _ in range(4):
        late = np.array(
            [Odometry(*scene.roll(1, 0, 0.2).pose, 1, 0).moved(-0.04 * len(tables) / 3)]
        )
        scene.shield.footprint(scene.now, place(late, np.array(CART)), placed_at=scene.now)
        tables.append(scene.shield.tables)
    assert all(each is tables[0] for each in tables) and 1.25 < tables[0].radius < 1.35
    scene.roll(0, 0, 0.3).shield.footprint(
        scene.now, place(np.array([scene.pose]), np.array(CART)), 0
    )
    assert scene.shield.tables.radius == pytest.approx(math.hypot(1.2, 0.1), abs=0.002)


@pytest.mark.parametrize(
    "corners", [[(0, 0), (1, 1), (1, 0), (0, 1)], [(0, 0), (1, math.nan), (1, 0)]]
)
def test_an_unusable_footprint_stops_the_robot_until_a_good_one_comes(corners):
    scene = Scene().sense()
    scene.shield.footprint(scene.now, corners)
    assert scene.ask(0.2)[:3] == (0, 0, Reason.INVALID_FOOTPRINT)
    assert [finding.fault for finding in scene.shield.findings()] == ["invalid_footprint"]
    scene.shield.footprint(scene.now, np.empty((0, 2)))
    assert scene.ask(0.2).reason is Reason.SAFE


@pytest.mark.parametrize(("true", "taken"), [(0.3001, 0.279), (0.32, 0.313), (0.33, 0.33)])
def test_returns_just_beyond_the_minimum_range_count_as_nearer(true, taken):
    scene = Scene(wall(true, start=0), profile=profile_of(range_min=0.3))
    assert scene.sense().hits[:, 0].min() == pytest.approx(taken, abs=3e-4)


def test_a_post_is_remembered_however_slowly_it_leaves_the_view():
    post = 0.8 * np.exp(2.25j)
    scene = Scene(cylinder(post.real, post.imag, 0.01), profile=profile_of("jackal_front_lidar"))
    scene.pose = (0.0, 0.0, 0.1)
    hits = scene.sense().roll(0, -0.02, 12).hits
    assert not (scene.scan().ranges < 1.5).any()
    assert np.abs(hits @ (1, 1j) - post).min() < 0.02


def test_what_is_out_of_view_grows_as_odometry_drifts():
    scene = Scene(wall(0.5), profile=profile_of("jackal_front_lidar")).sense()
    before = scene.roll(0, math.pi, 1.0).roll(0, 0, 0.1).ask(0.0).margin
    for _ in range(20):
        scene.roll(0.5, 0, 0.5).roll(-0.5, 0, 0.5)
    after = scene.roll(0, 0, 0.1).ask(0.0).margin
    assert 0.02 < before - after < 0.035


@pytest.mark.parametrize("side", np.linspace(0.5, 0.55, 6))
def test_a_face_that_no_beam_has_hit_lies_behind_the_edge_of_free_space(side):
    scene = Scene(box(1.2, side + 0.2, 1.0, 0.4), profile=profile_of("jackal_front_lidar"))
    scene.pose = (0.0, side, 0.0)  # in line with the face
    scene.sense().roll(0, -math.pi, 1.0)
    x, y = place(np.array([scene.pose]), scene.hidden).T
    assert side - 0.09 < y[(np.abs(x - 1.2) < 0.3) & (y > SIDE)].min() <= side
