import itertools
import json
import math
import zipfile
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from crl_shield.barrier.envelope import SKID, Span, TubeBarrier
from hypothesis import given
from hypothesis import strategies as st
from scenes import shipped

from crl_shield.barrier import convex, envelope
from crl_shield.support.archive import BARRIER
from crl_shield.support.errors import InputError

BOX = np.array([[0.3, 0.2], [-0.2, 0.2], [-0.2, -0.1], [0.3, -0.1]])
rngs = st.integers(0, 10**6).map(np.random.default_rng)


def blank():
    return TubeBarrier.untried(shipped().robot, 3, convex.hull(BOX), 0.1)


def arc(distance, turn, steps=20):
    share = np.linspace(0, 1, steps)
    chord = distance * share * np.sinc(turn * share / math.tau) * np.exp(0.5j * turn * share)
    return np.stack([chord.real, chord.imag, turn * share], axis=1)


def test_convex_regions_agree_with_a_box():
    support = convex.hull(BOX)
    assert support[::32] == pytest.approx([0.3, 0.2, 0.2, 0.1])
    assert np.abs(convex.outline(support)[:, None] - BOX).max(axis=2).min(axis=1).max() < 1e-9
    assert convex.radii(support[None], np.array([0, math.pi / 4]))[0] == pytest.approx(
        [0.3, 0.2828], abs=1e-4
    )
    points = np.array([[0, 0], [0.5, 0], [0.6, 0.6], [1.3, 0.0]])
    regions = np.array([support, convex.hull(BOX + np.array([1.1, 0]))])
    assert convex.beyond(points, regions) == pytest.approx([0, 0.2, 0.5, 0], abs=1e-3)


@given(st.floats(-2, 2), st.floats(-4, 4))
def test_a_driven_region_holds_the_moved_points_and_little_more(distance, turn):
    exact = convex.hull(convex.placed(BOX, arc(distance, turn)[-1:]))
    excess = (
        convex.driven(convex.hull(BOX)[None], np.array([distance]), np.array([turn]))[0] - exact
    )
    assert -1e-9 <= excess.min() <= excess.max() < 0.007


def test_a_span_takes_the_cells_on_both_sides_of_each_bound():
    v, w = (values[blank().rows(Span(-0.07, 0.4, 0.12, 0.3))] for values in blank().velocities())
    assert sorted(set(v)) == pytest.approx([-0.1, -0.05, 0, 0.05, 0.1, 0.2, 0.3, 0.4])
    assert sorted(set(w)) == pytest.approx([0.12, 0.24, 0.5])
    assert sorted(blank().rows(Span(-9, 9, -9, 9, True))) == [SKID, *range(27 * 19)]


@given(rngs)
def test_every_stop_lies_in_its_envelope_afterwards_and_nothing_shrinks(rng):
    barrier = blank()
    for _ in range(3):
        bounds = np.sort(rng.uniform(-1, 1, (2, 2)) * [[2], [4]]).ravel()
        span, path = Span(*bounds, rng.random() < 0.3), arc(*rng.uniform(-1, 1, 2))
        before = barrier.copy()
        barrier.cover_stop(span, path)
        covered = convex.beyond(convex.placed(BOX, path), barrier.sweeps[barrier.rows(span)])
        assert covered.max() < 1e-6
        assert (barrier.sweeps >= before.sweeps).all()
        assert barrier.stops[SKID] == before.stops[SKID] + span.sliding


def test_a_wild_stop_enlarges_only_its_most_extreme_cell():
    barrier = blank()
    barrier.cover_stop(Span(-0.95, 0.3, -0.2, 1.0), arc(0.5, -0.4))
    (row,) = np.flatnonzero((barrier.sweeps != barrier.zone).any(axis=1))
    assert [values[row] for values in barrier.velocities()] == pytest.approx([-1.1, 1.2])
    assert barrier.turns[row] == pytest.approx(0.4)
    assert barrier.cover_stop(Span(0, 0, 0, 0, True), arc(0.5, 0)) == pytest.approx(0.5, abs=1e-3)
    assert barrier.sweeps[SKID, 0] == pytest.approx(0.8)
    barrier.sweeps += 0.01
    before = barrier.copy()
    assert barrier.cover_stop(Span(0, 0, 0, 0, True), arc(0.4, 0)) == 0
    assert np.array_equal(barrier.sweeps, before.sweeps)


@given(rngs)
def test_an_overhang_is_swept_like_the_rest_of_the_robot(rng):
    barrier, path = blank(), arc(*rng.uniform(-1, 1, 2))
    barrier.add_stop(7, path)
    barrier.add_stop(7, path / 2)
    loaded = np.vstack([BOX, BOX + rng.uniform(-0.2, 0.2, 2)])
    barrier.overhang[:] = convex.hull(loaded) - barrier.zone
    assert (barrier.envelopes()[7] >= convex.hull(convex.placed(loaded, path)) - 0.003).all()
    assert barrier.envelopes()[8] == pytest.approx(convex.hull(loaded))
    assert barrier.stops[7] == 2


def test_lag_covers_driving_on_both_along_the_arc_and_straight():
    barrier = blank()
    barrier.lag[:] = 0.5
    (row,) = barrier.rows(Span(1.1, 1.1, 1.2, 1.2))
    paths = np.vstack([arc(0.55, turn) for turn in np.linspace(0, 0.6, 9)])
    assert barrier.envelopes()[row] == pytest.approx(
        convex.hull(convex.placed(BOX, paths)), abs=0.01
    )
    assert barrier.envelopes()[SKID] == pytest.approx(barrier.zone + 1.0)


def test_merging_gives_the_same_file_in_any_order(tmp_path):
    barriers = [replace(blank(), seed=seed, dead_time=0.1 * seed) for seed in (1, 2, 3)]
    barriers[0].add_stop(3, arc(0.5, 0))
    barriers[1].lag[5], barriers[2].overhang[0] = 0.2, 0.1
    files = set()
    for order in itertools.permutations([*barriers, barriers[0]]):
        (union := reduce(TubeBarrier.merged, order)).save(tmp_path / "union.npz")
        files.add((tmp_path / "union.npz").read_bytes())
    assert len(files) == 1
    assert (union.seed, union.dead_time) == (1, barriers[2].dead_time)
    assert all((union.envelopes() >= each.envelopes()).all() for each in barriers)
    with pytest.raises(InputError, match="another robot"):
        shipped().merged(shipped("turtlebot4"))
    with pytest.raises(InputError, match="different velocity grids"):
        shipped().merged(replace(shipped(), sweeps=shipped().sweeps[1:]))


def test_an_emptied_barrier_knows_no_damage():
    empty = shipped().emptied()
    assert not empty.envelopes().any()
    assert np.array_equal(empty.stops, shipped().stops)


def test_the_file_is_versioned_plain_arrays_and_opens_whole(tmp_path):
    shipped().save(path := tmp_path / "barrier")
    with np.load(path, allow_pickle=False) as arrays:
        header = json.loads(str(arrays["header"]))
        assert all(arrays[name].dtype.kind in "fiU" for name in arrays)
    assert (header["version"], header["kind"], header["robot"]["name"]) == (1, "envelope", "jackal")
    for name, value in vars(TubeBarrier.load(path)).items():
        assert np.array_equal(value, getattr(shipped(), name))


@pytest.mark.parametrize(
    "change",
    [
        {"zone": np.zeros(3)},
        {"lag": shipped().lag - 1},
        {"sweeps": shipped().sweeps * np.nan},
        {"speeds": shipped().speeds * 2},
        {"speeds": shipped().speeds[::-1]},
        {"turn_rates": np.append(-5, shipped().turn_rates[1:])},
        {"dead_time": -1},
        {"robot": {}},
    ],
)
def test_impossible_contents_are_refused(tmp_path, change):
    replace(shipped(), **change).save(path := tmp_path / "b.npz")
    with pytest.raises(InputError, match=r"b\.npz: not a valid envelope barrier"):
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
        patch.setattr(envelope, "BARRIER", BARRIER._replace(version=2))
        shipped().save(path)
    refused("format version 2; this release reads version 1")
    monkeypatch.setattr(envelope, "BARRIER", BARRIER._replace(max_bytes=10))
    with pytest.raises(InputError, match="would exceed the limit"):
        shipped().save(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.npy", "x" * 11)
    refused("limit")


@given(st.floats(0, 0.999), st.booleans())
def test_a_cut_or_damaged_file_is_never_half_read(tmp_path_factory, where, cut):
    shipped().save(path := tmp_path_factory.mktemp("cut") / "b.npz")
    content = bytearray(path.read_bytes())
    content[int(where * len(content))] ^= 0x55
    path.write_bytes(content[: int(where * len(content))] if cut else content)
    try:
        loaded = TubeBarrier.load(path)
    except InputError:
        return
    assert np.array_equal(loaded.envelopes(), shipped().envelopes())


def test_a_new_barrier_records_how_it_was_made(tmp_path):
    replace(blank(), dead_time=0).save(tmp_path / "b.npz")
    loaded = TubeBarrier.load(tmp_path / "b.npz")
    assert (loaded.seed, blank().dead_time, loaded.stops.dtype) == (3, 0.1, np.int64)


def test_an_overhang_counts_all_round_after_half_a_turn():
    barrier = blank()
    barrier.turns[7], barrier.overhang[5] = math.pi, 0.1
    assert barrier.envelopes()[7] == pytest.approx(barrier.zone + 0.1)


def test_the_extreme_cell_takes_only_what_the_span_lacks():
    barrier = blank()
    barrier.add_stop(barrier.rows(Span(0, 0, 0, 0))[0], arc(-0.5, 0))
    barrier.sweeps += 0.001
    barrier.cover_stop(Span(0, 0.05, -0.24, 0.12), np.vstack([arc(-0.4, 0), arc(0.1, 0)]))
    (corner,) = barrier.rows(Span(0.05, 0.05, -0.24, -0.24))
    assert barrier.sweeps[corner, [0, 64]] == pytest.approx([0.4, 0.201])


@pytest.mark.parametrize("grid", [[-4, -1, -2, 0, 2, 1, 4], [-4, 0, 0, 0, 4], [-4, -1, 1, 4]])
def test_a_grid_must_rise_through_zero(tmp_path, grid):
    rows = 27 * len(grid) + 1
    cut = {name: getattr(blank(), name)[:rows] for name in ("sweeps", "turns", "lag", "stops")}
    replace(blank(), turn_rates=np.array(grid, float), **cut).save(tmp_path / "b.npz")
    with pytest.raises(InputError, match=r"must rise symmetrically to limits\.angular"):
        TubeBarrier.load(tmp_path / "b.npz")


def test_the_digest_follows_the_content_and_shrinking_spares_the_zone(tmp_path):
    barrier, shrunk = shipped(), shipped().shrunk(0.2)
    barrier.having_learned(7).merged(barrier.having_learned(3)).save(tmp_path / "b.npz")
    loaded = TubeBarrier.load(tmp_path / "b.npz")
    assert loaded.learned_seeds == (3, 7)
    assert loaded.digest() == barrier.digest() == barrier.shrunk(0).digest() != shrunk.digest()
    assert shrunk.sweeps - barrier.zone == pytest.approx(0.8 * (barrier.sweeps - barrier.zone))
