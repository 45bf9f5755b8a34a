"""What a shield keeps across restarts: its tightened barriers, its marks and its latches."""

import json
import threading
from pathlib import Path

from crl_shield.calibration import state_file
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.core import Shield
from crl_shield.shield.learning import Evidence
from crl_shield.support.atomic import DRAFTS, replacing

KEPT = 20
"""How many steps of learning can be rolled back one at a time."""


class Store:
    """`barrier-N.npz` is what was kept after the N-th step of learning; `state.json` has the rest.

    The barrier that the shield was started with is never written to. `sync` and `roll_back` may
    be called from another thread than the one that filters.
    """

    def __init__(self, shield: Shield, folder: Path | None) -> None:
        """Restores into `shield` what `folder` holds. Without a folder, nothing is written."""
        self.shield, self.folder = shield, folder
        self.error = ""
        """Why the last save failed, if it did. Filtering goes on, and saving is tried again."""
        self.base = shield.barrier
        self._may_learn, self._frozen = shield.latches.learning, False
        self._lock = threading.Lock()
        self.steps: dict[int, TubeBarrier] = {}
        self._on_disk: dict[int, TubeBarrier] = {}
        self._drafts: list[Path] = []
        if folder and folder.is_dir():
            self._drafts = [*folder.glob(DRAFTS)]  # a later one may be another writer's
            self._restore(folder)
        self._state = self._current_state()

    def _restore(self, folder: Path) -> None:
        for path in folder.glob("barrier-[0-9][0-9][0-9][0-9][0-9][0-9].npz"):
            self.steps[int(path.stem[-6:])] = self.base.merged(TubeBarrier.load(path))
        self._on_disk = dict(self.steps)
        evidence, path = Evidence(), folder / "state.json"
        if path.exists():
            latches, evidence, self._frozen = state_file.read(path, self.shield.latches)
            self.shield.latch(latches)
        if self.steps or any(evidence):
            self.shield.use(self._latest(), evidence)

    def _latest(self) -> TubeBarrier:
        return self.steps[max(self.steps)] if self.steps else self.base

    def _current_state(self) -> dict[str, object]:
        latches = self.shield.latches
        frozen = not latches.learning if self._may_learn else self._frozen
        return state_file.content(latches, self.shield.evidence, frozen)

    def sync(self) -> None:
        """Learn what there is to learn, and save what has changed."""
        with self._lock:
            self.shield.learn()
            if self.shield.kept is not self._latest():
                steps = {**self.steps, max(self.steps, default=0) + 1: self.shield.kept}
                self.steps = {n: steps[n] for n in sorted(steps)[-KEPT - 1 :]}
            self._save()

    def roll_back(self) -> bool:
        """Drop the suspects that are not kept yet, or else undo the last step. False if there is
        nothing to undo, or if the file of the step before is gone, and with it all earlier ones."""
        with self._lock:
            suspects, contacts = self.shield.evidence
            if not all(suspect.kept for suspect in suspects):
                evidence = Evidence(tuple(each for each in suspects if each.kept), contacts)
            elif len(self.steps) > 1 or 1 in self.steps:
                self.steps, evidence = {n: self.steps[n] for n in sorted(self.steps)[:-1]}, None
            else:
                return False
            self.shield.use(self._latest(), evidence)
            self._save()
            return True

    def _save(self) -> None:
        state = self._current_state()
        if self.folder is None or (state == self._state and self._on_disk == self.steps):
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            while self._drafts:
                self._drafts.pop().unlink(missing_ok=True)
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
