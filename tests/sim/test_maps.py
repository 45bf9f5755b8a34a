import math

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from crl_shield.sim.maps import load_map
from crl_shield.sim.worlds import world_maker
from crl_shield.support.errors import InputError

CELLS = np.random.default_rng(0).random((12, 20)) < 0.2
GREY = np.where(CELLS, 0, 254).astype(np.uint8)


def save(folder, picture, name="map.pgm", **changes):
    picture.save(folder / name)
    values = {"image": name, "resolution": 0.1, "origin": [0, 0, 0], "negate": 0}
    values |= {"occupied_thresh": 0.65, "free_thresh": 0.196, **changes}
    (folder / "map.yaml").write_text(yaml.safe_dump(values))
    return folder / "map.yaml"


@given(st.integers(0, 1000), st.floats(-3, 3))
def test_exactly_the_occupied_cells_are_solid(tmp_path_factory, seed, yaw):
    cells = np.random.default_rng(seed).random((7, 9)) < 0.5
    picture = Image.fromarray(np.where(cells, 0, 254).astype(np.uint8))
    world, places = load_map(save(tmp_path_factory.mktemp("map"), picture, origin=[3, -2, yaw]))
    for (row, column), occupied in np.ndenumerate(cells):
        centre = 3 - 2j + 0.1 * complex(column + 0.5, 6.5 - row) * np.exp(1j * yaw)
        assert (world.distances(centre.real, centre.imag).min() <= 0) == occupied
    assert all(world.distances(*place).min() > 0.049 for place in places)


@pytest.mark.parametrize(
    ("picture", "name", "changes"),
    [
        (
            Image.fromarray(GREY).convert("RGB"),
            "a b.png",
            {"free_thresh": "0.196", "saved_by": "x"},
        ),
        (Image.fromarray(GREY).convert("RGBA"), "map.png", {"mode": "scale", "negate": False}),
        (Image.fromarray(GREY).convert("P"), "map.bmp", {"resolution": "1e-1"}),
        (Image.fromarray(~CELLS), "map.png", {"mode": "Trinary"}),
        (Image.fromarray(GREY.astype(np.uint16) * 257 + 9), "map.png", {}),
        (Image.fromarray(255 - GREY), "map.pgm", {"negate": 1}),
        (Image.fromarray(CELLS.astype(np.uint8) * 100), "map.pgm", {"mode": "raw"}),
    ],
)
def test_a_map_as_people_save_it_gives_the_same_world(tmp_path, picture, name, changes):
    expected, _ = load_map(save(tmp_path, Image.fromarray(GREY)))
    world, _ = load_map(save(tmp_path, picture, name, **changes))
    assert np.array_equal(world.obstacles, expected.obstacles)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": "gone.pgm"}, "image: .*gone.pgm: No such file"),
        ({"image": "map.yaml"}, "image: .*cannot identify"),
        ({"resolution": 5}, "resolution: 5 is outside"),
        ({"resolution": None}, "resolution: missing"),
        ({"origin": [0, 0]}, r"origin: expected \[x, y, yaw\]"),
        ({"origin": [0, math.inf, 0]}, r"origin\[1\]"),
        ({"free_thresh": 0.0}, "no free cell"),
    ],
)
def test_a_bad_map_is_refused_with_the_cause(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_map(save(tmp_path, Image.fromarray(GREY), **changes))


def test_a_map_without_room_for_the_robot_is_refused(tmp_path):
    with pytest.raises(InputError, match="no place to start"):
        world_maker(save(tmp_path, Image.fromarray(GREY)))(np.random.default_rng(0), 0.5)


@pytest.mark.parametrize("building", ["intel", "levine", "willow"])
def test_real_buildings_load(data, building):
    world = world_maker(next((data / "maps" / building).glob("*.yaml")))(
        np.random.default_rng(0), 0.34
    )
    assert len(world.obstacles) > 40
    assert 0.49 < world.distances(*world.start[:2]).min() < 1.5
