"""The replay buffer, of n-step transitions."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Choice = tuple[int, np.ndarray]
"""k, and all parameters."""


class _Step(NamedTuple):
    s: np.ndarray
    choices: Sequence[Choice]
    reward: float


class Replay:
    """A row is s, x, s′, which actions s′ allows, k, Σ γⁱ rᵢ, and what to discount Q(s′) by."""

    def __init__(self, capacity: int, s: int, x: int, n: int, gamma: float, n_step: int) -> None:
        self.s, self.sx = slice(0, s), slice(0, s + x)
        self.x, self.s_next = slice(s, s + x), slice(s + x, 2 * s + x)
        self.allowed = slice(2 * s + x, 2 * s + x + n)
        self._rows = np.empty((0, 2 * s + x + n + 3), np.float32)
        self._capacity, self._gamma, self._n_step = capacity, gamma, n_step
        self._open: dict[int, list[_Step]] = defaultdict(list)
        self._last: dict[int, tuple[np.ndarray, np.ndarray | None]] = {}
        self.added = 0

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: min(self.added, self._capacity)]

    def restore(self, rows: np.ndarray, added: int) -> None:
        self._rows = rows.reshape(min(added, self._capacity), self._rows.shape[1])
        self.added = added

    def add(
        self,
        stream: int,
        s: np.ndarray,
        choices: Sequence[Choice],
        reward: float,
        s_next: np.ndarray,
        allowed: np.ndarray | None,
        terminated: bool,
    ) -> None:
        """One step of one environment. Each of `choices` is known to have this outcome."""
        steps = self._open[stream]
        steps.append(_Step(s, choices, reward))
        self._last[stream] = s_next, allowed
        while steps and (terminated or len(steps) >= self._n_step):
            self._close(stream, terminated)

    def cut(self, stream: int | None = None) -> None:
        """The episode stops without having terminated, so its last steps still bootstrap."""
        for each in list(self._open) if stream is None else [stream]:
            while self._open[each]:
                self._close(each, False)

    def _close(self, stream: int, terminated: bool) -> None:
        steps, (s_next, allowed) = self._open[stream], self._last[stream]
        total = sum(self._gamma**i * step.reward for i, step in enumerate(steps))
        discount = 0.0 if terminated else self._gamma ** len(steps)
        first = steps.pop(0)
        for k, x in first.choices:
            at = self.added % self._capacity
            if at == len(self._rows):
                grown = np.empty((min(2 * at + 1024, self._capacity), self._rows.shape[1]), "f")
                grown[:at] = self._rows
                self._rows = grown
            row = self._rows[at]
            row[self.s], row[self.x], row[self.s_next] = first.s, x, s_next
            row[self.allowed] = 1 if allowed is None else allowed
            row[-3:] = k, total, discount
            self.added += 1
