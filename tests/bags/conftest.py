import json

import numpy as np
import pytest

from crl_shield.bags.simulated import Log, write
from crl_shield.cli.main import main
from crl_shield.robot.profile import load_profile
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, walls


@pytest.fixture(scope="session")
def crash():
    """Four seconds without a shield: 1 m/s into a wall that is 3 m away."""
    with Simulator(load_profile("jackal")) as sim:
        sim.reset(World(walls(6, 8)), np.random.default_rng(0))
        list(drive(sim, lambda *_: (1.0, 0.0), log := Log(), 4))
    return log.records


@pytest.fixture
def bag(tmp_path, crash):
    return write(tmp_path / "crash", crash)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """A command's JSON object, or its error."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status, (out, err) = main([*map(str, words), "--json"]), capsys.readouterr()
        return err if status else json.loads(out)

    return run
