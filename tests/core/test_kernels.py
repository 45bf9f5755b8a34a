"""The compiled kernels against plain, slow transcriptions of what docs/shield.md says."""

import math
from functools import cache

import numpy as np
import pytest
from crl_shield.barrier.envelope import Span
from crl_shield.shield.obstacles import NONE
from scenes import profile_of, shipped

from crl_shield.barrier import convex
from crl_shield.messages import Odometry
from crl_shield.shield import scans, search
from crl_shield.shield.tables import compile_tables

MARGIN = 0.04
DIAMOND = np.interp(np.linspace(0, 4, 257), range(5), [-1j, 1, 1j, -1, -1j])
EDGES = np.unwrap(np.angle(DIAMOND))


@cache
def tables(kind):
    """The Jackal's; with a lopsided load; and with its fastest cells and skids untried."""
    barrier = shipped().copy()
    if kind == 1:
        barrier.overhang[:] = np.maximum(convex.NORMALS @ (0.1, 0.06), 0)
    if kind == 2:
        barrier.stops[np.append(np.abs(barrier.velocities()[0]) > 1.2, True)] = 0
    return compile_tables(barrier, profile_of().shield)


class Reference:
    def __init__(self, table, points, state):
        self.table, self.state, self.points = table, state, points
        ranges = np.floor(1000 * np.hypot(*points.T))
        bins = (
            np.searchsorted(EDGES, (np.arctan2(*points.T[::-1]) - EDGES[0]) % math.tau + EDGES[0])
            - 1
        )
        self.room, self.owner = np.full(256, 65534.0), np.full(256, -2)
        for i in np.argsort(-ranges):
            self.room[bins[i]], self.owner[bins[i]] = ranges[i], i
        rest = table.stop[self.rows(0, 0)[0]].astype(float)
        self.cramped = (self.room <= rest + 20).any()
        self.free = np.maximum(self.room, rest + 20) if self.cramped else self.room
        self.close = points[self.owner[self.room <= rest + 100]]

    def rows(self, v, w):
        return self.table.barrier.rows(Span(v, v, w, w))

    def clearance(self, points):
        return (points @ convex.NORMALS.T - self.table.zone).max(axis=1)

    def passes(self, v, w):
        table, (v0, v1, w0, w1, sliding) = self.table, self.state
        own = self.rows(v, w)
        span = table.barrier.rows(Span(min(v0, v), max(v1, v), min(w0, w), max(w1, w), sliding))
        creeping = self.cramped and table.travel[span].max() <= MARGIN
        if not creeping and (self.free <= np.vstack([table.stop[span], table.ahead[own]])).any():
            return False
        if not self.cramped:
            return True
        if (w or w0 or w1) and (self.room + 30 <= table.stop[span]).any():
            return False
        now = self.clearance(self.close)
        if not w and v * self.close[now < MARGIN / 4 - 5e-4, 0].sum() > 0:
            return False
        keep = np.minimum(now, np.clip(now.min(), MARGIN / 4, MARGIN)) - 5e-4
        keep = np.maximum(keep, MARGIN / 4) if abs(v) > 0.2 else keep
        seconds = (min(table.travel[own].max(), MARGIN) + MARGIN / 2) / (
            abs(v) + table.body * abs(w)
        )
        for share in (0.3, 1):
            x, y, yaw = Odometry(0, 0, 0, v, w).moved(share * seconds)
            if (
                self.clearance(convex.placed(self.close - (x, y), np.array([[0, 0, -yaw]]))) < keep
            ).any():
                return False
        return True

    def dodged(self, v, w):
        if abs(v) <= 0.05 * self.table.body * abs(w):
            return w
        front, left, back, right = self.table.zone[::32]
        nose, (x, y) = front if v > 0 else back, self.points.T * [[1 if v > 0 else -1], [1]]
        lane = y[
            (x > nose / 2)
            & (x < nose + self.table.body)
            & (y > -right - MARGIN)
            & (y < left + MARGIN)
        ]
        turn = min(1.2, abs(v) / self.table.body)
        if len(lane) and ((lane >= 0.45 * left).all() or (lane <= -0.45 * right).all()):
            return min(w, -turn) if (lane[0] > 0) == (v > 0) else max(w, turn)
        return w

    def replacements(self, v, w, steering):
        """The cheapest commands that pass; there may be a tie."""
        barrier, creep = self.table.barrier, 0.2 * steering
        w = self.dodged(v, w) if steering else w
        speeds = [v, *(s for s in barrier.speeds if min(v, -creep) <= s <= max(v, creep))]
        turns = [w, *(t for t in barrier.turn_rates if steering or min(w, 0) <= t <= max(w, 0))]

        def cost(command):
            kept = min(max(command[1], min(w, 0)), max(w, 0))
            return (command[0] - v) ** 2 + (
                1.4 * abs(w - kept) + 0.25 * abs(command[1] - kept)
            ) ** 2

        found = []
        for command in sorted(((s, t) for s in speeds for t in turns), key=cost):
            if found and cost(command) > cost(found[0]) + 1e-12:
                break
            if command == (0, 0) or self.passes(*command):
                found.append(command)
        return found


@cache
def case(seed):
    rng, table = np.random.default_rng(seed), tables([0, 1, 0, 1, 2][seed % 5])
    bearings = rng.uniform(0, math.tau) + rng.normal(0, rng.choice([0.15, 2]), rng.integers(1, 9))
    gaps = rng.uniform(*[(0, 0.12), (0.04, 0.4), (0.1, 1.2)][seed % 3], len(bearings))
    ranges = convex.radii(table.zone[None], bearings)[0] + gaps
    points = ranges[:, None] * np.stack([np.cos(bearings), np.sin(bearings)], axis=1)
    v, w = (
        rng.uniform(-1, 1, 2) ** [1, 3]
        * (2, 4)
        * rng.choice([0.08, 0.4, 1])
        * (rng.random(2) > 0.1)
    )
    v = math.copysign(v, points[0, 0]) if rng.random() < 0.7 else v
    v_state, w_state = np.sort(rng.normal(0, rng.choice([0, 0.05, 0.4]), (2, 2)))
    state = Span(*v_state, *w_state, bool(rng.random() < 0.08))
    reference, steering = Reference(table, points, state), bool(rng.random() < 0.75)
    passes = (v, w) == (0, 0) or reference.passes(v, w)
    expected = [(v, w)] if passes else reference.replacements(v, w, steering)
    return reference, rng.uniform(-3, 3, 3), (float(v), float(w)), steering, passes, expected


@pytest.mark.parametrize("first", range(0, 300, 20))
def test_the_search_finds_what_brute_force_finds(first):
    for seed in range(first, first + 20):
        reference, pose, command, steering, passes, expected = case(seed)
        table, barrier = reference.table, reference.table.barrier
        points = np.ascontiguousarray(convex.placed(reference.points, pose[None]).T)
        *sent, margin, culprit = search.nearest_safe(
            points, 0, steering, *pose, *command, *reference.state,
            barrier.speeds, barrier.turn_rates, *table[2:7], MARGIN,
        )  # fmt: skip
        assert (culprit == search.NOTHING) == passes, seed
        assert any(sent == pytest.approx(list(each), abs=1e-6) for each in expected), seed
        left = (reference.room - table.stop[reference.rows(*sent)]).min(axis=1) / 1000
        assert margin == pytest.approx(min(left[0], left[-1]) if passes else left[0], abs=0.0011), (
            seed
        )
        if culprit >= 0 and len(reference.points) > 1 and not reference.cramped:
            alone = Reference(table, reference.points[[culprit]], reference.state)
            assert not alone.passes(*command), seed


def test_the_bins_have_the_edges_that_the_tables_are_made_for():
    assert np.unwrap(search.bin_bearings()) == pytest.approx(EDGES)


def test_each_kind_of_beam():
    nothing, close = [0, np.nan, np.inf, 9.5, -1], [-np.inf, 0.125, 0.25]
    ranges = np.array([1, *nothing, *close, 9, 0.5, 2, 2, 0.1], np.float32)
    masked = np.array([[2.4 - math.tau, 2.6 - math.tau], [3.5, 3.7]])
    beams, *counts = scans.read_beams(ranges, -3.0, 0.5, 0.25, 9.0, masked)
    assert beams.tolist() == [1, *[np.inf] * 5, *[0.125] * 3, 9, 0.5, -1, 2, -1]
    assert counts == [4, 3]
    assert scans.read_beams(ranges, 0.0, 0.5, 0.0, 9.0, masked[:0])[0][6] == 0.02


def random_scan(rng):
    """Beams of every kind, from a lidar that sees all round, nearly so, or half."""
    count, step = rng.choice([200, 198, 197, 100]), rng.choice([-1, 1]) * math.tau / 200
    beams = np.repeat(
        rng.choice([0.2, 0.5, 0.9, 1.4, np.inf, -1], count), rng.integers(1, 9, count)
    )
    return beams[:count], *rng.uniform(-3, 3, 3), step


def beam_towards(points, beams, x, y, first, step):
    """The nearest beam's index; `len(beams)` outside the field of view."""
    index = np.round((np.arctan2(points[1] - y, points[0] - x) - first) / step).astype(int) % 200
    return np.minimum(index, len(beams) - (len(beams) >= 198))


@pytest.mark.parametrize("seed", range(8))
def test_points_are_added_kept_and_forgotten(seed):
    rng = np.random.default_rng(seed)
    scan = beams, x, y, first, step = random_scan(rng)
    range_max = rng.choice([1.1, 9.0])
    angles = first + step * (rng.integers(0, 200, 400) + rng.uniform(-0.48, 0.48, 400))
    distance = rng.uniform(0.05, 1.4, 400)
    old = np.array(
        [x + distance * np.cos(angles), y + distance * np.sin(angles), rng.integers(0, 7, 400)]
    )
    index, kept = beam_towards(old, *scan), old.copy()
    ring = beams if len(beams) >= 198 else np.append(beams, -1)
    beam, edge = ring[index], np.minimum(np.roll(ring, 1), np.roll(ring, -1))[index] < 0
    kept[2] += np.select(
        [beam < 0, edge, beam == np.inf, beam < distance - 0.1], [0, 0.02, distance > 0.33, 0.02], 6
    )
    base, drift = np.array([[x + 0.1], [y]]), rng.choice([0, 0.2])
    away = np.hypot(*(old[:2] - base))
    kept[:2] = base + (old[:2] - base) * np.maximum(away - drift, 0) / away
    reach, angles = np.minimum(beams, range_max), first + step * np.arange(len(beams))
    new = np.array([x + reach * np.cos(angles), y + reach * np.sin(angles), 6 * (beams == np.inf)])
    expected = np.hstack(
        [kept[:, (kept[2] < 6) & (distance < 1.3)], new[:, (reach > 0) & (reach < 1.3)]]
    )
    points = scans.update_points(old, *scan, 0.3, range_max, 1.3, *base.ravel(), drift)
    assert points == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(6))
def test_the_frontier_borders_what_has_been_seen_nearby(seed):
    rng, free = np.random.default_rng(seed), set()
    seen, base = np.full((20, 20), scans.NEVER), rng.uniform(-2, 2, 2)
    normals = convex.NORMALS[seed::32]
    body = np.column_stack([normals, (0.32, 0.11, 0.23, 0.18)])
    for _ in range(4):
        base += rng.uniform(-0.4, 0.4, 2)
        beams, _, _, first, step = random_scan(rng)
        x, y = base + rng.uniform(-0.2, 0.2, 2)
        cells = np.mgrid[-10:10, -10:10].reshape(2, -1).T + np.floor(base * 10).astype(int)
        padded, offsets = np.pad(beams, 1, "edge"), cells / 10 - base
        clear = np.append(np.min([padded[:-2], beams, padded[2:]], axis=0), -1)
        # The kernel's own atan2, which the test above checks: cells may lie between two beams.
        index = [scans._beam_at(*offset, first, step, len(beams)) for offset in cells / 10 - (x, y)]
        passed = np.hypot(*(cells / 10 - (x, y)).T) < clear[index]
        under = (offsets @ normals.T <= body[:, 2]).all(axis=1) & (np.hypot(*offsets.T) <= 0.32)
        known = [tuple(cell) in free for cell in cells]
        free = set(map(tuple, cells[(np.hypot(*offsets.T) < 1) & (known | passed | under)]))
        hits, expected = base + rng.uniform(-1.5, 1.5, (40, 2)), []
        for i, j in cells.reshape(20, 20, 2)[1:-1, 1:-1].reshape(-1, 2):
            beside = {(i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)}
            struck = (np.abs(10 * hits - (i, j)) < 1.5).all(axis=1).any()
            if (beside - free and not struck) if (i, j) in free else beside & free:
                expected.append((i / 10, j / 10, 0))
        points = scans.unseen_frontier(seen, 0.1, beams, x, y, first, step, *base, body, hits.T)
        assert pytest.approx(np.array(expected)) == points.T


def decide(table, points, command, state=(0.0, 0.0, 0.0, 0.0, False), marks=0):
    points = np.array(points, float).reshape(-1, 2).T.copy()
    grids = table.barrier.speeds, table.barrier.turn_rates
    return search.nearest_safe(
        points, marks, True, 0.0, 0.0, 0.0, *command, *state, *grids, *table[2:7], MARGIN
    )


@pytest.mark.parametrize("cell", [(2.0, 4.0), (2.0, -4.0), (-2.0, 4.0), (1.5, -0.12)])
def test_the_only_cell_that_passes_is_found_wherever_it_is(cell):
    ahead = np.full_like(tables(0).ahead, search.FORBIDDEN)
    ahead[shipped().rows(Span(cell[0], cell[0], cell[1], cell[1]))] = 0
    *sent, _, culprit = decide(
        tables(0)._replace(ahead=ahead),
        [(0, -5), (-0.12, -5)],
        (math.copysign(1.9, cell[0]) / 0.95, 0.05),
    )
    assert (tuple(sent), culprit) == (cell, search.UNTRIED)


def test_the_culprit_is_named_and_a_stop_has_none():
    points, too_fast = [(0, 3), (0.6, 0)], (2.1, 2.1, 0.0, 4.1, False)
    assert (
        decide(tables(0), points, (2.0, 0.0))[3]
        == decide(tables(0), points, (1.0, 0.0), too_fast)[3]
        == 1
    )
    assert decide(tables(0), points, (0.0, 1.0), too_fast)[:2] == (0, 0)
    assert decide(tables(0), points, (0.0, 0.0), too_fast)[3] == search.NOTHING
    rest = tables(0).stop[256]
    assert decide(tables(0), [], (0.0, 0.0))[2] == (65534 - int(rest.max())) / 1000


def test_binning_keeps_the_nearest_point_per_bearing():
    points = np.array([(-1e-12, -2.0005), (100, 0.1), (0.1, 20.0005), (0.2, 30)]).T.copy()
    _, room, owner = search._bin(points, 0.0, 0.0, 0.0)
    assert {b: (room[b], owner[b]) for b in np.flatnonzero(owner != search.UNTRIED)} == {
        255: (2000, 0), 64: (65000, 1), 127: (20000, 2)
    }  # fmt: skip


def test_dodging_a_lopsided_robot():
    rng, table = np.random.default_rng(0), tables(1)
    for _ in range(1500):
        points = rng.uniform((-0.75, -0.35), (0.75, 0.35), (rng.integers(1, 3), 2))
        v, w = rng.uniform(-1.5, 1.5, 2)
        reference = Reference.__new__(Reference)
        reference.table, reference.points = table, points
        dodged = search._dodge(
            points.T.astype(np.float32, order="C"), table.zone, table.body, MARGIN, v, w, 4.0
        )
        assert dodged == pytest.approx(reference.dodged(v, w))


def test_clearance_is_signed_and_follows_the_arc():
    zone = tables(0).zone
    assert search._clearance(zone, 0.2, 0.0) == pytest.approx(-0.056, abs=1e-4)
    x, y, yaw = Odometry(0, 0, 0, 0.3, 1.0).moved(1)
    (point,) = convex.placed(np.array([[0.3, 0.0]]), np.array([[x, y, yaw]]))
    for keep, least, result in ((0.043, 0.043, search.NOTHING), (0.045, 0.0, 7), (0, 0.045, 7)):
        close = np.array([[*point, keep, 7]], np.float32)
        assert search._shrinks(close, zone, 0.3, 1.0, least) == result


def test_the_gap_of_a_lidar_that_nearly_closes_the_circle_goes_to_its_last_beam():
    step = math.tau / 200
    assert scans._beam_at(math.cos(1.6 * step), -math.sin(1.6 * step), 0.0, step, 198) == 197


@pytest.mark.parametrize("blocked", [0, 8])
def test_the_beams_at_the_edge_of_the_view_count(blocked):
    beams, seen, nowhere = np.full(9, 9.0), np.full((40, 40), scans.NEVER), np.array([[1, 0, -9.0]])
    beams[blocked] = 0.0
    scans.unseen_frontier(seen, 0.1, beams, 0.0, 0.0, 0.0, math.pi / 8, 0.0, 0.0, nowhere, NONE)
    assert [seen[i % 40, 0] == i << 32 for i in (19, -19)] == [blocked == 8, blocked == 0]
    assert seen[15, 15] == scans.NEVER
    assert (seen[18, 7] != scans.NEVER, seen[-18, 7] != scans.NEVER) == (blocked == 8, blocked == 0)


def test_the_ends_of_the_tables():
    assert search._above(shipped().speeds, 2.1) == 26
    assert decide(tables(0), [], (1.0, 0.0), (0.0, 0.0, 0.0, 0.0, True))[3] == search.NOTHING
