import itertools
import json
import math
import zipfile
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import profile_of, regions, shipped

from crl_shield.bases.grid import SKID, Span
from crl_shield.robot.profile import load_profile
from crl_shield.safety import convex
from crl_shield.safety.footprint import sweep
from crl_shield.shield import barrier as barrier_module
from crl_shield.shield import migration
from crl_shield.shield.barrier import EVIDENCE, LEARNED, TubeBarrier
from crl_shield.shield.stops import Stop
from crl_shield.shield.tables import load_barrier, outline_of
from crl_shield.support.archive import BARRIER, ROBOT_BARRIER
from crl_shield.support.errors import InputError

BOX = np.array([[0.3, 0.2], [-0.2, 0.2], [-0.2, -0.1], [0.3, -0.1]])
REST = Span(0, 0, 0, 0)
VERSION_1 = Path(__file__).parents[1] / "stored/0.1.0/envelope.npz"
rngs = st.integers(0, 10**6).map(np.random.default_rng)


def blank():
    return TubeBarrier.untried(shipped().robot, 3, 0.1, 0.36)


def arc(distance, turn, steps=20):
    share = np.linspace(0, 1, steps)
    chord = distance * share * np.sinc(turn * share / math.tau) * np.exp(0.5j * turn * share)
    return np.stack([chord.real, chord.imag, turn * share], axis=1)


def stop(distance, turn, span=REST):
    """Along an arc, in one second."""
    velocities = np.outer(np.arange(20) < 19, (distance, turn, 0))
    return Stop(span, np.linspace(0, 1, 20), arc(distance, turn), velocities)


def row_of(v, w):
    (row,) = blank().grid.rows(Span(v, v, w, w))
    return row


def placed(points, poses):
    moved = np.exp(1j * poses[:, 2:]) * (points @ (1, 1j)) + poses[:, :1] + 1j * poses[:, 1:2]
    return moved.view(float).reshape(-1, 2)


def swept(barrier, rows, part=None):
    """What the check knows of these rows, for BOX or another part."""
    part, tubes = convex.hull(BOX) if part is None else part, barrier.tubes()
    tubes = tubes._make(bounds[rows] for bounds in tubes)
    return sweep((part + barrier.overhang)[None], tubes, np.ones(len(rows), bool))


@settings(max_examples=15)
@given(rngs)
def test_every_stop_lies_in_its_tubes_afterwards_and_nothing_shrinks(rng):
    barrier = blank()
    for _ in range(4):
        bounds = np.sort(rng.uniform(-1, 1, (2, 2)) * [[0.3], [0.6]]).ravel()
        seen = stop(*rng.uniform(-1, 1, 2), Span(*bounds, rng.random() < 0.3))
        before, rows = barrier.copy(), barrier.grid.rows(seen.span)
        barrier.cover(seen)
        assert not barrier.observed.overruns(rows, seen.path, barrier.radius).any()
        sweeps = swept(barrier, rows)
        assert (sweeps.regions[0].max(axis=0) >= convex.hull(placed(BOX, seen.path)) - 1e-6).all()
        rim_speed = np.abs(seen.velocities[0, :2]) @ (1, math.hypot(*BOX[0]))
        assert (sweeps.rim_speeds.max(axis=0)[:10] >= rim_speed - 1e-6).all()
        assert all((getattr(barrier, name) >= getattr(before, name)).all() for name in LEARNED)
        assert barrier.stops.sum() == barrier.stops[SKID] == before.stops[SKID] + seen.span.sliding


def test_one_fast_tube_and_one_that_turns_fast_do_not_cover_a_stop_that_does_both():
    barrier, span = blank(), Span(0, 0.05, 0, 0.12)
    barrier.cover(stop(1, 0), row_of(0.05, 0))
    barrier.cover(stop(0, 2), row_of(0, 0.12))
    barrier.cover(stop(1, 2, span))
    rim_speeds = swept(barrier, barrier.grid.rows(span)).rim_speeds.max(axis=0)
    assert rim_speeds[:11] == pytest.approx([1 + 2 * math.hypot(*BOX[0])] * 10 + [0], abs=1e-3)


def test_a_wild_stop_widens_only_a_corner_of_its_span():
    barrier = blank()
    barrier.cover(stop(-0.5, 0.4, Span(-0.95, 0.3, -0.2, 1.0)))
    for bounds in barrier.observed:
        assert np.unique(np.nonzero(bounds)[0]).tolist() == [row_of(-1.1, 1.2)]
    assert barrier.turn[row_of(-1.1, 1.2)] == pytest.approx([0, 0.4], abs=1e-3)
    barrier.cover(stop(0.5, 0, REST._replace(sliding=True)))
    assert barrier.reach[SKID, :, convex.FRONT] == pytest.approx(0.5)
    before = barrier.copy()
    barrier.cover(stop(0.4, 0, REST._replace(sliding=True)))
    assert all(map(np.array_equal, barrier.observed, before.observed))


def test_the_corner_takes_only_what_the_span_lacks():
    barrier = blank()
    barrier.cover(stop(-0.5, 0), row_of(0, 0))
    path = np.vstack([arc(-0.4, 0, 10), arc(0.125, 0, 10)])
    barrier.cover(stop(-0.4, 0, Span(0, 0.05, -0.24, 0.12))._replace(path=path))
    corner = row_of(0.05, -0.24)
    assert barrier.reach[corner, 3, [convex.FRONT, convex.BACK]].tolist() == [0.125, 0]
    assert not barrier.rates[corner].any()


def test_a_row_is_tried_after_enough_steady_stops_and_rest_needs_none():
    barrier = blank()
    for _ in range(EVIDENCE):
        assert np.flatnonzero(barrier.tried()).tolist() == [row_of(0, 0)]
        barrier.cover(stop(0.5, 0), 7)
    assert np.flatnonzero(barrier.tried()).tolist() == [7, row_of(0, 0)]


@settings(max_examples=10)
@given(rngs)
def test_an_overhang_is_swept_like_the_rest_of_the_robot(rng):
    barrier, seen = blank(), stop(*rng.uniform(-1, 1, 2) * (1, 4))
    barrier.cover(seen, 7)
    loaded = np.vstack([BOX, BOX + rng.uniform(-0.2, 0.2, 2)])
    barrier.overhang[:] = convex.hull(loaded) - convex.hull(BOX)
    moving, standing = swept(barrier, [7, 8]).regions[0]
    assert (moving >= convex.hull(placed(loaded, seen.path)) - 1e-6).all()
    assert standing == pytest.approx(convex.hull(loaded), abs=1e-6)


def test_lag_covers_driving_on_both_along_the_arc_and_straight():
    barrier = blank()
    barrier.lag[:] = 0.5
    cell, skid = swept(barrier, [row_of(1.1, 1.2), SKID]).regions[0]
    paths = np.vstack([arc(0.55, turn) for turn in np.linspace(0, 0.6, 9)])
    excess = cell - convex.hull(placed(BOX, paths))
    assert -0.002 < excess.min() <= excess.max() < 0.02
    assert skid == pytest.approx(convex.hull(BOX) + 1.0, abs=1e-6)
    assert not barrier.reach.any()


def test_merging_gives_the_same_file_in_any_order(tmp_path):
    barriers = [replace(blank(), seed=n, dead_time=0.1 * n, radius=1 / n) for n in (1, 2, 3)]
    barriers[0].cover(stop(0.5, 0), 3)
    barriers[1].cover(stop(-0.5, 1), 3)
    barriers[1].lag[5], barriers[2].overhang[0], barriers[2].probed[1] = 0.2, 0.1, 0.3
    barriers[2].reach[...] = barriers[2].turn[...] = -0.0
    files = set()
    for order in itertools.permutations(barriers):
        (union := reduce(TubeBarrier.merged, [*order, order[0]])).save(tmp_path / "union.npz")
        files.add(((tmp_path / "union.npz").read_bytes(), union.digest()))
    assert len(files) == 1
    assert (union.seed, union.dead_time, union.radius) == (1, barriers[2].dead_time, 1)
    for each, name in itertools.product(barriers, LEARNED):
        assert (getattr(union, name) >= getattr(each, name)).all()
    with pytest.raises(InputError, match="another robot"):
        shipped().merged(shipped("turtlebot4"))
    with pytest.raises(InputError, match="different velocity grids"):
        shipped().merged(replace(shipped(), reach=shipped().reach[1:]))


def test_an_emptied_barrier_takes_the_robot_to_stop_on_the_spot():
    empty = replace(shipped(), lag=shipped().lag + 0.1).shrunk(1)
    assert swept(empty, [0, SKID]).regions[0] == pytest.approx(np.tile(convex.hull(BOX), (2, 1)))
    assert np.array_equal(empty.stops, shipped().stops)


def test_the_file_is_versioned_plain_arrays_and_opens_whole(tmp_path):
    shipped().save(path := tmp_path / "barrier")
    with np.load(path, allow_pickle=False) as arrays:
        header = json.loads(str(arrays["header"]))
        assert all(arrays[name].dtype.kind in "fiU" for name in arrays)
    assert (header["version"], header["kind"], header["robot"]["name"]) == (2, "tubes", "jackal")
    for name, value in vars(TubeBarrier.load(path)).items():
        assert np.array_equal(value, getattr(shipped(), name))


@pytest.mark.parametrize(
    "change",
    [
        {"probed": np.zeros(3)},
        {"lag": shipped().lag - 1},
        {"lag": shipped().lag + 5},
        {"lag": shipped().lag + 1e300},
        {"turn": shipped().turn + 100},
        {"reach": shipped().reach * np.nan},
        {"reach": shipped().reach[:, 1:]},
        {"reach": shipped().reach.astype(int)},
        {"rates": shipped().rates[:, ::-1]},
        {"speeds": shipped().speeds * 2},
        {"speeds": shipped().speeds[::-1]},
        {"turn_rates": np.append(-5, shipped().turn_rates[1:])},
        {"dead_time": -1},
        {"radius": math.nan},
        {"robot": {}},
    ],
)
def test_impossible_contents_are_refused(tmp_path, change):
    replace(shipped(), **change).save(path := tmp_path / "b.npz")
    with pytest.raises(InputError, match=r"b\.npz: not a valid barrier for a robot"):
        TubeBarrier.load(path)


def test_other_files_are_refused_by_name(tmp_path, monkeypatch):
    path = tmp_path / "b.npz"

    def refused(message):
        with pytest.raises(InputError, match=message):
            TubeBarrier.load(path)

    refused("No such file")
    np.savez(path, header=np.array([{}], object))
    refused("not a barrier file.*pickle")
    np.savez(path, header='{"format": "other"}')
    refused("its format is 'other'")
    BARRIER.write(path, "tabular", {}, {})
    refused("of kind 'tabular'")
    with monkeypatch.context() as patch:
        patch.setattr(barrier_module, "ROBOT_BARRIER", ROBOT_BARRIER._replace(version=3))
        shipped().save(path)
    refused("format version 3; this release reads up to version 2")
    monkeypatch.setattr(barrier_module, "ROBOT_BARRIER", ROBOT_BARRIER._replace(max_bytes=10))
    with pytest.raises(InputError, match="would exceed the limit"):
        shipped().save(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.npy", "x" * 11)
    refused("limit")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    shipped().save(path := tmp_path_factory.mktemp("whole") / "b.npz")
    return path.read_bytes()


@given(st.floats(0, 0.999), st.booleans())
def test_a_cut_or_damaged_file_is_never_half_read(tmp_path_factory, saved, where, cut):
    path, content = tmp_path_factory.mktemp("cut") / "b.npz", bytearray(saved)
    content[int(where * len(content))] ^= 0x55
    path.write_bytes(content[: int(where * len(content))] if cut else content)
    try:
        loaded = TubeBarrier.load(path)
    except InputError:
        return
    assert loaded.digest() == shipped().digest()


def test_a_new_barrier_records_how_it_was_made(tmp_path):
    replace(blank(), dead_time=0).save(tmp_path / "b.npz")
    loaded = TubeBarrier.load(tmp_path / "b.npz")
    assert (loaded.seed, blank().dead_time, loaded.stops.dtype) == (3, 0.1, np.int64)


@pytest.mark.parametrize("grid", [[-4, -1, -2, 0, 2, 1, 4], [-4, 0, 0, 0, 4], [-4, -1, 1, 4]])
def test_a_grid_must_rise_through_zero(tmp_path, grid):
    rows = 27 * len(grid) + 1
    cut = {name: getattr(blank(), name)[:rows] for name in LEARNED[:5]}
    replace(blank(), turn_rates=np.array(grid, float), **cut).save(tmp_path / "b.npz")
    with pytest.raises(InputError, match=r"must rise symmetrically to limits\.angular"):
        TubeBarrier.load(tmp_path / "b.npz")


def test_the_digest_follows_the_content_and_shrinking_spares_the_outline(tmp_path):
    barrier = replace(shipped(), probed=convex.hull(BOX))
    shrunk = barrier.shrunk(0.2)
    barrier.having_learned(7).merged(barrier.having_learned(3)).save(tmp_path / "b.npz")
    loaded = TubeBarrier.load(tmp_path / "b.npz")
    assert loaded.learned_seeds == (3, 7)
    assert loaded.digest() == barrier.digest() == barrier.shrunk(0).digest() != shrunk.digest()
    assert np.allclose(shrunk.reach, 0.8 * barrier.reach)
    assert np.array_equal(shrunk.probed, barrier.probed)
    names = (*LEARNED, "speeds", "turn_rates", "dead_time", "radius")
    changed = {replace(barrier, **{name: getattr(barrier, name) + 1}).digest() for name in names}
    assert len(changed - {barrier.digest()}) == len(names)


def version_1(folder, **changes):
    """The stored file's arrays with these changes, and the barrier that such a file opens as."""
    header, arrays = BARRIER.read(VERSION_1, "envelope")
    arrays |= changes
    BARRIER.write(folder / "old.npz", "envelope", header | {"learned_seeds": [4]}, arrays)
    return arrays, TubeBarrier.load(folder / "old.npz")


def envelopes(speeds, turn_rates, overhang, sweeps, turns, lag, **_):
    """The regions that version 1 kept clear."""
    regions = sweeps.copy()
    for shift in range(-64, 64):
        within = np.ceil(turns / convex.STEP)[:, None] >= abs(shift)
        np.maximum(regions, sweeps + np.roll(overhang, shift), out=regions, where=within)
    v, w = (each.ravel() * lag[:SKID] for each in np.meshgrid(speeds, turn_rates, indexing="ij"))
    shares = [(0, 0), *((1, share / 4) for share in range(5)), (0.2, 0.2), (0.5, 0.5)]
    regions[:SKID] = np.max([convex.driven(regions[:SKID], a * v, b * w) for a, b in shares], 0)
    regions[SKID] += lag[SKID] * speeds[-1]
    return regions


def test_a_version_1_barrier_opens_whole_and_is_saved_as_version_2(tmp_path):
    old, barrier = version_1(tmp_path, lag=np.linspace(0, 0.3, 514), overhang=np.full(128, 0.01))
    for name in "speeds", "turn_rates", "stops", "lag", "overhang":
        assert np.array_equal(getattr(barrier, name), old[name])
    assert np.array_equal(barrier.probed, old["zone"]) and barrier.radius == old["zone"].max()
    assert barrier.learned_seeds == (4,)
    assert (barrier.rates[:SKID, 0] >= np.abs(barrier.grid.velocities()).T).all()
    barrier.save(tmp_path / "new.npz")
    assert TubeBarrier.load(tmp_path / "new.npz").digest() == barrier.digest()


@pytest.mark.parametrize(("lag", "depth"), [(0, 0), (0.3, 0), (0, 0.1), (0.3, 0.1)])
def test_migrated_tubes_sweep_all_of_the_old_envelopes(tmp_path, lag, depth):
    overhang = depth * np.maximum(convex.NORMALS @ (0.8, 0.6), 0)
    old, barrier = version_1(tmp_path, lag=np.full(514, float(lag)), overhang=overhang)
    regions = swept(barrier, np.arange(514), barrier.probed).regions[0]
    assert (regions - envelopes(**old)).min() > -1e-6
    excess = regions - envelopes(**old | {"sweeps": migration.with_reserve(**old)})
    assert -1e-6 < excess.min() <= excess.max() < 0.07


def test_a_barrier_without_a_reserve_for_spin_outs_is_given_one_and_only_once(tmp_path, caplog):
    old, barrier = version_1(tmp_path)
    assert "old.npz shows no reserve for spin-outs" in caplog.text
    room = swept(barrier, np.arange(514), barrier.probed).regions[0] - old["sweeps"]
    v, w = np.abs(barrier.grid.velocities())
    longest = (old["sweeps"] - old["zone"]).max()
    assert room[[*np.flatnonzero(w >= 0.6 * w.max()), SKID]].min() > 0.149 * longest
    assert room[np.flatnonzero((w == 0) & (v < 0.05)), convex.FRONT].max() < 0.002
    caplog.clear()
    _, again = version_1(tmp_path, sweeps=migration.with_reserve(**old))
    assert again.digest() == barrier.digest() and not caplog.text


@pytest.mark.parametrize("robot", ["jackal", "turtlebot4"])
def test_migrated_tubes_last_as_long_as_learned_ones_and_not_much_longer(robot):
    learned, zone = shipped(robot), outline_of(profile_of(robot))
    old = zone, regions(learned).astype(float), learned.turn.max(axis=1)
    migrated = migration.tubes_within(*old, learned.grid, slice(None))
    guessed, seen = (each.rates @ (1, learned.radius) for each in (migrated, learned))
    assert (guessed >= seen)[seen > 0.1].all()
    assert np.median((guessed > 0.1).sum(axis=1) - (seen > 0.1).sum(axis=1)) <= 3


@pytest.mark.parametrize("lag", [0, 0.3])
def test_every_pose_that_fitted_an_old_envelope_is_in_the_migrated_tube(tmp_path, lag):
    """With lag, that is after driving on, as version 1 took the robot to."""
    old, barrier = version_1(tmp_path, lag=np.full(514, float(lag)))
    rng, outline, tubes = np.random.default_rng(0), convex.corners(old["zone"]), barrier.tubes()
    velocities, fitted = np.pad(barrier.grid.velocities(), ((0, 0), (0, 1))), 0
    for row in [*range(0, 513, 8), SKID]:
        (v, w), poses = velocities[:, row], []
        for yaw in old["turns"][row] * np.append(rng.uniform(-1, 1, 8), (-1, 0, 1)):
            room = old["sweeps"][row] - convex.hull(placed(outline, np.array([[0, 0, yaw]])))
            places = np.vstack([convex.corners(room), rng.uniform(-1, 1, (100, 2)) * room.max()])
            fits = (places @ convex.NORMALS.T <= room + 1e-12).all(axis=1)
            poses += [(x, y, yaw) for x, y in places[fits]]
        poses, start = np.array(poses), arc(v * lag, w * lag)[-1:]
        poses = np.column_stack([placed(poses[:, :2], start), poses[:, 2] + start[0, 2]])
        assert tubes.overruns(np.array([row]), poses, barrier.radius).max() < 1e-6
        fitted += len(poses)
    assert fitted > 2000


@pytest.mark.parametrize(
    "change",
    [
        {"zone": np.zeros(3)},
        {"sweeps": np.full((514, 128), np.nan)},
        {"sweeps": np.ones((513, 128))},
        {"turns": np.full(514, -1.0)},
        {"lag": np.full(514, np.inf)},
        {"lag": np.full(514, 1e9)},
        {"speeds": np.zeros(0)},
        {"surplus": np.zeros(1)},
    ],
)
def test_impossible_version_1_contents_are_refused(tmp_path, change):
    with pytest.raises(InputError, match=r"old\.npz: not a valid barrier for a robot"):
        version_1(tmp_path, **change)


def test_a_missing_collision_mesh_is_named_unless_the_barrier_holds_the_outline(
    write_profile, tmp_path
):
    mesh = '<collision><geometry><mesh filename="gone.stl"/></geometry></collision>'
    text = Path(profile_of().urdf).read_text().replace("</inertial>", f"</inertial>{mesh}", 1)
    (tmp_path / "meshed.urdf").write_text(text)
    profile = load_profile(write_profile(urdf="meshed.urdf"))
    barrier = replace(shipped().copy(), robot=profile.identity())
    with pytest.raises(InputError, match=r"gone\.stl"):
        load_barrier(profile, barrier)
    barrier.probed[:] = 0.4
    assert load_barrier(profile, barrier) is barrier
