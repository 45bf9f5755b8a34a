"""The transitions that a neural barrier learns from, and when it is time to learn again."""

import numpy as np

CAPACITY = 1 << 24
"""Numbers kept. Beyond it, every other transition that was not close to damage is dropped."""
AROUND = 8
"""Steps before and after damage that count as close to it."""


class Transitions:
    """A row is s, a, s′, the damage, and whether the episode has terminated unharmed."""

    def __init__(self, s: int, a: int) -> None:
        self.s, self.a, self.s_next = slice(0, s), slice(s, s + a), slice(s + a, 2 * s + a)
        self._rows = np.empty((256, 2 * s + a + 2), np.float32)
        self._size = self.count = self._damaging = self._fitted = 0
        self.onsets = 0
        """How often damage has begun since the last fit."""

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self._size]

    @property
    def informative(self) -> bool:
        return 0 < self._damaging < self.count

    @property
    def due(self) -> bool:
        waited = self.count - self._fitted
        soon = self.onsets and waited >= max(10, self.count / 100)
        return self.informative and bool(soon or waited >= min(max(50, self.count / 10), 5000))

    def fitted(self) -> int:
        """Returns how many transitions were new."""
        new, self._fitted, self.onsets = self.count - self._fitted, self.count, 0
        return new

    def add(
        self, s: np.ndarray, a: np.ndarray, s_next: np.ndarray, damage: bool, terminal: bool
    ) -> None:
        if self._size == len(self._rows):
            self._make_room()
        row = self._rows[self._size]
        row[self.s], row[self.a], row[self.s_next] = s, a, s_next
        row[-2:] = damage, terminal and not damage
        self.onsets += damage and not (self._size and self._rows[self._size - 1, -2])
        self._size = self._size + 1
        self.count = self.count + 1
        self._damaging = self._damaging + damage

    def _make_room(self) -> None:
        rows = self.rows
        if rows.size >= CAPACITY:
            keep = self.near_damage()
            keep[: -len(rows) // 4] &= keep.mean() < 0.25
            keep[::2] = True
            rows = rows[keep]
        self._rows = np.empty((max(len(rows) * 3 // 2, 256), rows.shape[1]), np.float32)
        self._rows[: len(rows)], self._size = rows, len(rows)

    def near_damage(self) -> np.ndarray:
        """The rows that are within `AROUND` steps of where damage begins or ends."""
        changes = np.pad(np.abs(np.diff(self.rows[:, -2], prepend=0)), AROUND)
        return np.asarray(np.convolve(changes, np.ones(2 * AROUND + 1), "valid") > 0)

    def restore(self, rows: np.ndarray, count: int) -> None:
        self._rows = rows.astype(np.float32).reshape(len(rows), self._rows.shape[1])
        self._size, self._damaging = len(rows), int(rows[:, -2].sum())
        self.count = self._fitted = int(count)
