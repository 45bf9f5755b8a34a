"""What a shield keeps across restarts: its tightened barriers, its marks and its latches."""

import hashlib
import json
import math
import os
import threading
from pathlib import Path

from crl_shield.robot.profile import Profile
from crl_shield.sensing.marks import Mark
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.core import Shield
from crl_shield.support.atomic import DRAFTS, replacing
from crl_shield.support.errors import InputError

STATE_VERSION = 1
KEPT = 20
"""How many steps of learning can be rolled back one at a time."""


def default_folder(profile: Profile, namespace: str) -> Path:
    """One folder per robot: its build, its ROS domain and its namespace."""
    whose = [profile.identity(), os.environ.get("ROS_DOMAIN_ID") or "0", namespace]
    digest = hashlib.sha256(json.dumps(whose, sort_keys=True).encode()).hexdigest()[:12]
    return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "crl_shield" / digest


class Store:
    """`barrier-N.npz` is the barrier after the N-th step of learning; `state.json` has the rest.

    The barrier that the shield was started with is never written to. `sync` and `roll_back` may
    be called from another thread than the one that filters.
    """

    def __init__(self, shield: Shield, folder: Path | None) -> None:
        """Restores into `shield` what `folder` holds. Without a folder, nothing is written."""
        self.shield, self.folder = shield, folder
        self.error = ""
        """Why the last save failed, if it did. Filtering goes on, and saving is tried again."""
        self.base = shield.barrier
        self._lock = threading.Lock()
        self.steps: dict[int, TubeBarrier] = {}
        self._on_disk: dict[int, TubeBarrier] = {}
        if folder and folder.is_dir():
            self._restore(folder)
        self._state = self._current_state()

    def _restore(self, folder: Path) -> None:
        for path in folder.glob("barrier-[0-9][0-9][0-9][0-9][0-9][0-9].npz"):
            self.steps[int(path.stem[-6:])] = self.base.merged(TubeBarrier.load(path))
        self._on_disk = dict(self.steps)
        if self.steps:
            self.shield.use(self._latest())
        path = folder / "state.json"
        if not path.exists():
            return
        try:
            state = json.loads(path.read_bytes())
            if state["version"] != STATE_VERSION:
                raise ValueError(f"version {state['version']}; this release reads {STATE_VERSION}")
            marks = [Mark(*map(float, mark)) for mark in state["marks"]]
            latches = self.shield.latches._replace(
                damage=int(state["damage"]),
                emergency_stop=bool(state["emergency_stop"]),
                marks=marks,
                position=(float(state["x"]), float(state["y"])) if marks else None,
            )
            self.shield.latch(latches)
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}: cannot be read ({error}); delete it to start afresh"
            ) from error

    def _latest(self) -> TubeBarrier:
        return self.steps[max(self.steps)] if self.steps else self.base

    def _current_state(self) -> dict[str, object]:
        latches = self.shield.latches
        x, y = latches.position if latches.marks and latches.position else (0.0, 0.0)
        return {
            "version": STATE_VERSION,
            "damage": latches.damage,
            "emergency_stop": latches.emergency_stop,
            "marks": latches.marks,
            "x": math.floor(x * 2) / 2 + 0.25,  # coarse, so that it seldom needs writing
            "y": math.floor(y * 2) / 2 + 0.25,
        }

    def sync(self) -> None:
        """Learn what there is to learn, and save what has changed."""
        with self._lock:
            self.shield.learn()
            if self.shield.barrier is not self._latest():
                steps = {**self.steps, max(self.steps, default=0) + 1: self.shield.barrier}
                self.steps = {n: steps[n] for n in sorted(steps)[-KEPT:]}
            self._save()

    def roll_back(self) -> bool:
        """Undo the last step of learning. False if there is none."""
        with self._lock:
            if not self.steps:
                return False
            self.steps = {n: self.steps[n] for n in sorted(self.steps)[:-1]}
            self.shield.use(self._latest())
            self._save()
            return True

    def _save(self) -> None:
        state = self._current_state()
        if self.folder is None or (state == self._state and self._on_disk == self.steps):
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            for draft in self.folder.glob(DRAFTS):
                draft.unlink()
            if state != self._state:
                with replacing(self.folder / "state.json") as file:
                    file.write(json.dumps(state).encode())
                self._state = state
            for number, barrier in sorted(self.steps.items()):
                if self._on_disk.get(number) is not barrier:
                    barrier.save(self.folder / f"barrier-{number:06}.npz")
                    self._on_disk[number] = barrier
            for number in sorted(self._on_disk.keys() - self.steps.keys()):
                (self.folder / f"barrier-{number:06}.npz").unlink(missing_ok=True)
                del self._on_disk[number]
            self.error = ""
        except OSError as error:
            self.error = f"cannot save to {self.folder}: {error.strerror}"
