import json
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

from crl_shield.bags.audit import Audit
from crl_shield.bags.bag import Bag
from crl_shield.robot.profile import load_profile

DEMO = [sys.executable, "-m", "crl_shield", "demo", "--json"]


def nodes_of(demo):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"crl_shield_demo_{demo.pid}_" in (process / "cmdline").read_text():
                found.append(process.name)
    return found


def wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_same_drive_crashes_without_the_shield_and_not_with_it(tmp_path):
    # The people of the default world walk on while the nodes start, so no two runs are alike.
    room = "--seconds", "10", "--world", "room", "--seed", "32"
    with subprocess.Popen([*DEMO, *room], cwd=tmp_path, stdout=subprocess.PIPE) as demo:
        result = json.loads(demo.stdout.read())
    assert demo.returncode == 0
    assert result["unshielded"]["damage"] > result["shielded"]["damage"] == 0
    assert result["shielded"]["distance_m"] > 3
    with Image.open(tmp_path / result["picture"]) as picture:
        assert picture.width > picture.height > 200
    with Image.open(tmp_path / result["animation"]) as animation:
        assert (animation.format, animation.n_frames > 50) == ("GIF", True)
        assert (tmp_path / result["animation"]).stat().st_size / animation.n_frames < 1e6 / 120
    assert not nodes_of(demo)
    assert "decisions reproduced" in (tmp_path / result["report"]).read_text("utf-8")
    with Bag(tmp_path / result["bag"]) as bag:
        audit = Audit(bag, load_profile("jackal"))
    assert audit.reproduced == audit.decisions > 100 and not audit.problems


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_behind(tmp_path, number):
    with subprocess.Popen(DEMO, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as demo:
        wait(lambda: len(nodes_of(demo)) == 3)
        time.sleep(0.3)  # until the last has been started in full
        demo.send_signal(number)
        assert "Traceback" not in demo.stderr.read()
    if number == signal.SIGINT:
        assert (demo.returncode, nodes_of(demo)) == (130, [])
    wait(lambda: not nodes_of(demo))
