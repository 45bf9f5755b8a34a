"""The check: at each of its limits, and against brute force."""

import math
from functools import cache

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from oracle import BOX, rngs

from crl_shield.safety import check, convex
from crl_shield.safety.footprint import Sweeps, sweep
from crl_shield.safety.hazards import (
    ACCELERATION,
    AGE,
    COLUMNS,
    PADDED,
    RADIUS,
    SPREAD,
    TOLERATES,
    TOP_SPEED,
    VX,
    VY,
    X,
    Y,
)
from crl_shield.safety.tubes import TICKS, Tubes, rates_of

MARGIN, NO_SLACK, HAIR = 0.08, (0.0, 0.0, 0.0, 0.0), 2e-5
PAD_ERROR = 0.0025
"""The check measures a stop's travel in fewer directions than the oracle, so a little short, m."""


def hazard(x, y, radius=0, tolerates=0, padded=1, velocity=(0, 0), spread=0, age=0, gains=0, top=0):
    row = np.zeros(COLUMNS, np.float32)
    columns = [X, Y, RADIUS, TOLERATES, PADDED, VX, VY, SPREAD, AGE, ACCELERATION, TOP_SPEED]
    row[columns] = x, y, radius, tolerates, padded, *velocity, spread, age, gains, top
    return row


def room(sweeps, *hazards, rows=(0,), speed=1.0, slack=NO_SLACK, margin=MARGIN, enough=math.inf):
    table = np.array(hazards, np.float32).reshape(-1, COLUMNS)
    return check.room(*sweeps, np.array(rows), speed, slack, table, margin, enough)


def near(value):
    return pytest.approx(value, abs=HAIR)


@cache
def straight(*travels, speeds=(1.0,) * 5):
    """BOX moved along x by each of these distances, worked out without the tubes."""
    regions = [convex.hull(np.vstack([BOX, BOX + np.array([travel, 0])])) for travel in travels]
    rim = np.tile(np.pad(speeds, (0, TICKS - len(speeds))), (len(travels), 1))
    sweeps = Sweeps._make(
        np.array(each, np.float32) for each in ([convex.hull(BOX)], [regions], rim)
    )
    for table in sweeps:
        table.flags.writeable = False
    return sweeps


@pytest.mark.parametrize(
    ("travel", "pad"),
    [(0, 0.02), (0.1, 0.045), (0.236, 0.079), (0.24, 0.08), (0.3, 0.08), (2, 0.08)],
)
def test_the_pad_ahead_grows_with_the_travel_up_to_the_margin(travel, pad):
    edge = 0.3 + travel + pad + 0.05
    short, on, past = (room(straight(travel), hazard(edge + d, 0, 0.05)) for d in (-HAIR, 0, HAIR))
    assert short[0] < 0 < past[0] and on == (pytest.approx(0, abs=2e-6), 0)


@pytest.mark.parametrize("point", [(-0.22, 0), (0.2, 0.22), (0.2, -0.12)])
def test_the_pad_behind_and_beside_a_straight_stop_is_a_quarter_of_the_margin(point):
    assert room(straight(1), hazard(*point))[0] == near(0)


def test_the_pad_in_a_direction_is_three_times_the_travel_that_way():
    part = convex.hull(BOX).astype(np.float32)
    swept = part.copy()
    swept[:5] += (1, 0.01, 0.019, 0.02, 0.021)
    assert (check.with_pad(swept, part, MARGIN) - swept)[:6] == near(
        [0.08, 0.05, 0.077, 0.08, 0.08, 0.02]
    )


def test_an_obstacle_inside_the_margin_allows_leaving_and_not_approaching():
    post = hazard(0.33, 0)
    assert room(straight(-0.5), post)[0] == near(0.01)
    assert room(straight(0.01), post)[0] == near(-0.0025)


def test_an_obstacle_inside_the_footprint_forbids_everything():
    assert room(straight(-0.5), hazard(0.29, 0))[0] == near(-0.03)
    assert room(straight(0), hazard(0, 0, padded=0))[0] == near(-0.1)


def test_an_unpadded_hazard_keeps_only_its_radius_clear():
    assert room(straight(1), hazard(1.31, 0, 0.004, padded=0))[0] == near(0.006)


def test_a_hazard_counts_from_the_speed_that_it_tolerates():
    doubt = hazard(0.5, 0, tolerates=0.125)
    assert room(straight(1), doubt, speed=0.1249) == (math.inf, check.NOTHING)
    assert room(straight(1), doubt, speed=0.125)[0] < 0 > room(straight(1), doubt, speed=0.1251)[0]
    assert room(straight(1), doubt, hazard(0.5, 0), speed=0.0)[1] == 1


@pytest.mark.parametrize("way", [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_the_nearest_hazard_is_named_on_every_side_and_no_more_than_enough_is_worked_out(way):
    edge = np.array(way) * ((BOX @ way).max() + 0.02)
    far, nearest = (hazard(*(edge + np.array(way) * (gap + 0.25)), 0.25) for gap in (0.101, 0.1))
    assert room(straight(0), far, nearest, far, nearest) == (near(0.1), 1)
    assert room(straight(0), nearest, enough=0.1001) == (near(0.1), 0)
    assert room(straight(0), nearest, enough=0.0999) == (0.0999, check.NOTHING)


def test_nothing_and_untried_are_no_hazards_index():
    assert room(straight(1)) == (math.inf, check.NOTHING)
    assert check.UNTRIED < check.NOTHING < 0


def test_only_the_given_tubes_count_and_all_of_them():
    sweeps, ahead, behind = straight(2, 1, -1), hazard(1.5, 0), hazard(-1.5, 0)
    assert room(sweeps, ahead, rows=(2, 1))[0] == room(sweeps, ahead, rows=(1, 2))[0] == near(0.12)
    assert room(sweeps, behind, rows=(1, -1))[0] == near(0.22)


def test_one_untried_tube_forbids_a_command_even_with_nothing_near():
    sweeps = sweep(convex.hull(BOX)[None], Tubes.at_rest(2), np.array([True, False]))
    assert room(sweeps, rows=(0, 1), speed=0.0) == (-math.inf, check.UNTRIED)
    assert room(sweeps, rows=(0,))[0] == math.inf


def test_a_gap_between_parts_is_free_and_every_part_counts():
    parts = np.array([convex.hull(BOX + np.array([0, y])) for y in (0, 1)], np.float32)
    forks = Sweeps(parts, parts[:, None], straight(0).rim_speeds)
    assert [room(forks, hazard(0, y))[0] for y in (0.4, 0.8)] == near([0.18, 0.08])


@pytest.mark.parametrize("padded", [0, 1])
@pytest.mark.parametrize(
    ("slack", "lost"),
    [
        ((0.1, 0.0, 0.0, 0.0), (0, 0.1, 0)),
        ((0.0, 0.1, 0.0, 0.0), (0.1, 0, 0)),
        ((0.0, 0.0, 0.1, 0.0), (0.1, 0.1, 0.1)),
        ((0.0, 0.0, 0.0, 0.1), (0.036, 0.036, 0.036)),
        ((0.2, 0.1, 0.01, 0.1), (0.166, 0.266, 0.066)),
    ],
)
def test_each_kind_of_slack_costs_room_on_its_own_side(slack, lost, padded):
    for point, loss in zip([(1, 0), (-1, 0), (0, 1)], lost, strict=True):
        post = hazard(*point, padded=padded)
        exact, loose = (room(straight(0), post, slack=each)[0] for each in (NO_SLACK, slack))
        assert exact - loose == pytest.approx(loss, abs=0.0025)


@pytest.mark.parametrize(
    ("mover", "expected"),
    [
        (hazard(3, 0, velocity=(-1, 0)), 3 - 0.5 - 0.88),
        (hazard(3, 0, 0.25, velocity=(-2, 0), age=0.25), 3 - 1.5 - 0.88 - 0.25),
        (hazard(0, 3, velocity=(0, -2), age=0.5), 3 - 2 - 0.22),
        (hazard(3, 0, spread=2, age=0.25), 3 - 1.5 - 0.88),
        (hazard(0.7, 0, velocity=(2, 0)), 0.7 - 0.38 - 0.1),  # the robot is not there yet
        (hazard(3, 0, spread=1, age=0.5, gains=1.5), 3 - 1 - 0.75 - 0.88),
        (hazard(4, 0, velocity=(-1, 0), spread=2, age=0.5, top=2), 4 - 2 - 0.88),
        (hazard(4, 0, spread=1, age=0.5, top=2), 4 - 1 - 0.88),
        (hazard(0, 3, spread=3, top=2), 3 - 1 - 0.22),
        (hazard(1.2, 0, velocity=(2, 0), spread=9, top=0.1), 1.2 - 0.05 - 0.88),
    ],
)
def test_a_mover_goes_on_from_its_sighting_until_the_robot_rests(mover, expected):
    assert room(straight(0.5), mover)[0] == near(expected)


@pytest.mark.parametrize(("tolerates", "seconds"), [(0.49, 0.3), (0.5, 0.2), (0.51, 0.2), (1, 0.1)])
def test_a_mover_counts_until_the_robot_is_as_slow_as_it_tolerates(tolerates, seconds):
    sweeps, person = straight(0, speeds=(1, 1, 0.5)), hazard(0, 3, spread=1, tolerates=tolerates)
    assert room(sweeps, person)[0] == near(3 - 0.22 - seconds)


def test_a_mover_counts_for_the_longest_of_the_tubes_and_with_the_slack():
    sweeps = straight(0, 0)._replace(rim_speeds=np.tri(2, TICKS, dtype=np.float32))
    assert room(sweeps, hazard(0, 3, spread=1), rows=(0, 1))[0] == near(2.58)
    leaving = hazard(0.7, 0, velocity=(2, 0))
    assert room(straight(0.5), leaving, slack=(0.0, 0.1, 0.0, 0.0))[0] == near(0.12)


def test_slack_along_the_way_shifts_a_region_and_does_not_widen_it():
    region = convex.hull(BOX).astype(np.float32)
    check.loosen(region, (0.2, 0.1, 0.0, 0.0))
    assert region == near(convex.hull(oracle.from_starts(BOX, (0.2, 0.1, 0, 0)).reshape(-1, 2)))


def test_a_mover_counts_for_five_seconds_where_a_tube_never_comes_to_rest():
    assert room(straight(0, speeds=(0.101,) * TICKS), hazard(0, 9, spread=1))[0] == near(3.78)


def test_to_a_mover_a_robot_that_is_slower_than_a_creep_is_at_rest():
    assert room(straight(0, speeds=(0.099,) * TICKS), hazard(0, 9, spread=1))[0] == near(8.68)


@pytest.mark.parametrize("gap", [-0.01, 0.01])
@pytest.mark.parametrize("speeds", [(1.0,) * 5, (0.0,)])
@pytest.mark.parametrize("way", [1, 1j, -1, -1j])
def test_a_mover_is_passed_over_only_if_it_cannot_be_the_nearest(gap, speeds, way):
    sweeps, place = straight(0, speeds=speeds), 3 * way + 0j
    values = {"velocity": (-place.real / 3, -place.imag / 3), "spread": 0.5, "age": 0.2, "gains": 2}
    mover = hazard(place.real, place.imag, 0.1, **values)
    least = room(sweeps, mover)[0]
    assert room(sweeps, mover, enough=least + gap)[1] == (0 if gap > 0 else check.NOTHING)


def test_distances_hold_to_two_kilometres():
    assert check.distance(straight(0).parts[0], 2000.0, 0.0) == pytest.approx(1999.7, abs=1e-3)
    assert check.distance(np.full(convex.DIRECTIONS, 2000, np.float32), 0.0, 0.0) == near(-2000)


def scene(rng):
    """A footprint, the stops that a command could lead to, and what the check makes of them."""
    parts = [oracle.random_part(rng)]
    parts += [oracle.random_part(rng, rng.uniform(-0.6, 0.6, 2))] * (rng.random() < 0.4)
    rows = np.arange(rng.choice((1, 1, 2)))
    stops, tubes = (
        [oracle.random_stop(rng) for _ in range(rng.integers(len(rows), 3))],
        Tubes.at_rest(len(rows)),
    )
    for number, stop in enumerate(stops):
        tubes.cover_poses(row := number % len(rows), stop.poses)
        tubes.rates[row] = np.maximum(tubes.rates[row], rates_of(stop.times, stop.rates))
    sweeps = sweep(np.array([*map(convex.hull, parts)]), tubes, rows >= 0)
    slack = rng.uniform(0, 0.1, 4) * (rng.random(4) < 0.6) * (rng.random() < 0.4)
    options = {"rows": rows, "slack": tuple(slack.tolist()), "margin": rng.uniform(0.02, 0.2)}
    return parts, stops, sweeps, options


def points_about(rng, parts, stops, count):
    """Inside the footprint, inside the margin and beyond it, at the start and along the way."""
    poses, corners = np.vstack([stop.poses for stop in stops]), np.vstack(parts)
    poses = poses[rng.integers(len(poses), size=count) * (rng.random(count) < 0.7)]
    anchors = oracle.placed(corners, poses)[range(count), rng.integers(len(corners), size=count)]
    return anchors + rng.normal(size=(count, 2)) * rng.choice((0.03, 0.2, 0.7), (count, 1))


@settings(max_examples=20)
@given(rngs)
def test_still_hazards_get_the_pad_that_the_rule_promises_and_little_more(rng):
    parts, stops, sweeps, options = scene(rng)
    poses, slack = np.vstack([stop.poses for stop in stops]), options["slack"]
    points, swept = points_about(rng, parts, stops, 10), [oracle.placed(p, poses) for p in parts]
    radius = np.linalg.norm(np.vstack(parts), axis=1).max()
    reach = np.linalg.norm(np.hstack(swept), axis=-1).max() + 0.3
    looseness = 0.001 + 0.025 * reach + 0.3 * radius * np.ptp(poses[:, 2]) + 2 * slack[3] * reach
    looseness += 0.08 * slack[2]  # the oracle shifts the start in eight directions only
    hazards, rooms = [], []
    for point in points:
        size, padded, tolerates = rng.uniform(0, 0.1), rng.random() < 0.7, rng.choice((0, 0.1, 1))
        hazards.append(hazard(*point, size, tolerates, padded, age=rng.random()))
        rooms.append(found := room(sweeps, hazards[-1], speed=0.5, **options)[0])
        if tolerates > 0.5:
            assert found == math.inf
            continue
        margin = options["margin"] * padded
        plain = min(oracle.clearance(oracle.from_starts(s, slack), point).min() for s in swept)
        assert found <= plain - size - margin / 4 + HAIR
        promised = min(
            oracle.beyond_padded_hull(part, each, point[None], margin, slack)[0]
            for part, each in zip(parts, swept, strict=True)
        )
        extra_pad = min(3 * looseness, 3 / 4 * margin)
        assert promised - size - looseness - extra_pad <= found <= promised - size + PAD_ERROR
    least, culprit = room(sweeps, *hazards, speed=0.5, **options)
    assert least == near(min(rooms)) and rooms[culprit] == near(least)


@settings(max_examples=12)
@given(rngs)
def test_movers_stay_clear_at_every_moment_at_which_the_robot_is_too_fast(rng):
    parts, stops, sweeps, options = scene(rng)
    radius = np.linalg.norm(np.vstack(parts), axis=1).max()
    for point in points_about(rng, parts, stops, 4):
        velocity = rng.uniform(-1.5, 1.5, 2) * (rng.random(2) < 0.7)
        spread = rng.uniform(0.01, 0.5) * (not velocity.any() or rng.random() < 0.5)
        size, age, tolerates = rng.uniform(0, 0.1), rng.uniform(0, 0.5), rng.choice((0, 0.3))
        point = point - velocity * rng.uniform(0, 1)
        gains, top = rng.uniform(0, (2, 3)) * (rng.random(2) < 0.5)
        mover = hazard(*point, size, tolerates, 1, velocity, spread, age, gains, top)
        found = room(sweeps, mover, **options)[0]
        for stop, part in ((stop, part) for stop in stops for part in parts):
            fast = (stop.rates @ (1, radius) > max(tolerates, 0.1)) | (stop.times == 0)
            bodies = oracle.from_starts(oracle.placed(part, stop.poses[fast]), options["slack"])
            since = age + stop.times[fast]
            gaps = oracle.clearance(bodies, point + velocity * since[:, None]) - spread * since
            gaps -= gains * since**2 / 2
            if top:
                gaps = np.maximum(gaps, oracle.clearance(bodies, point) - top * since)
            assert found <= gaps.min() - size - options["margin"] / 4 + HAIR


@settings(max_examples=6)
@given(rngs)
def test_a_mover_costs_little_more_room_than_a_still_hazard_at_each_place_on_its_way(rng):
    stop, tubes = oracle.stop(rng.uniform(-2, 2), 0), Tubes.at_rest(1)
    tubes.cover_poses(0, stop.poses)
    tubes.rates[0] = rates_of(stop.times, stop.rates)
    sweeps = sweep(convex.hull(BOX)[None], tubes, np.array([True]))
    point, velocity, spread = rng.uniform(-2, 2, 2), rng.uniform(-1, 1, 2), rng.uniform(0, 0.5)
    way, swept = point + velocity * stop.times[:, None], oracle.placed(BOX, stop.poses)
    least = (oracle.beyond_padded_hull(BOX, swept, way, MARGIN) - spread * stop.times).min()
    found = room(sweeps, hazard(*point, velocity=velocity, spread=spread))[0]
    assert found >= least - 0.04 - 0.2 * (np.hypot(*velocity) + spread)
