"""Exact hard barriers and damage budgets for finite problems.

B(s, a) is 0 if some policy avoids damage for ever after a in s, almost surely, and −∞ if not:

    B(s, a) = E[log(1 − D) + max B(s′, ·)]

It is stored as booleans, and starts at 0: a pair is safe until the transitions seen prove it not.
After Castellano, Min, Bazerque and Mallada, arXiv 2105.08748 and 2112.05198.
"""

from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.barrier.propagation import absorb, encode, minimal_budgets
from crl_shield.support.archive import BARRIER
from crl_shield.support.errors import InputError

MAX_SIZE = 2**30 - 1
"""The most pairs, and the most distinct transitions."""


def check_index(name: str, value: Any, size: int) -> int:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not (type(value) is int or isinstance(value, np.integer)) or not 0 <= value < size:
        raise InputError(f"{name} must be an integer from 0 to {size - 1}, not {value!r}")
    return int(value)


class _Table:
    def __init__(self, n_states: int, n_actions: int) -> None:
        whole = all(isinstance(n, Integral) and n > 0 for n in (n_states, n_actions))
        if not whole or int(n_states) * int(n_actions) > MAX_SIZE:
            raise InputError(
                f"n_states and n_actions must be positive integers with a product of at most "
                f"{MAX_SIZE:,}, not {n_states!r} and {n_actions!r}"
            )
        self.n_states, self.n_actions = int(n_states), int(n_actions)
        self._safe = np.ones((self.n_states, self.n_actions), bool)

    @property
    def safe(self) -> np.ndarray:
        """A read-only (S, A) view: True where B = 0."""
        view = self._safe.view()
        view.flags.writeable = False
        return view

    def _checked(self, s: Any, a: Any, s_next: Any, damage: Any) -> tuple[int, int, int, int]:
        """One transition as integers, with s′ = S if the episode ended."""
        if not isinstance(damage, int | np.bool_ | Real | np.ndarray) or damage not in (0, 1):
            raise InputError(f"damage must be 0 or 1, not {damage!r}")
        size = self.n_states
        s, a = check_index("s", s, size), check_index("a", a, self.n_actions)
        return s, a, size if s_next is None else check_index("s_next", s_next, size), bool(damage)


class OneStepBarrier(_Table):
    """The papers' learner, as a reference: B(s, a) += log(1 − d) + max B(s′, ·), and no more.

    A pair is found out only when it is tried again after its successor has been.
    """

    def update(self, s: int, a: int, s_next: int | None, damage: bool) -> None:
        s, a, s_next, hurt = self._checked(s, a, s_next, damage)
        if hurt or (s_next < self.n_states and not self._safe[s_next].any()):
            self._safe[s, a] = False

    def allowed(self, s: int) -> np.ndarray:
        return self._safe[check_index("s", s, self.n_states)].copy()


class TabularBarrier(_Table):
    """Keeps the transitions that it has seen, and always reflects everything that they imply."""

    def __init__(self, n_states: int, n_actions: int) -> None:
        super().__init__(n_states, n_actions)
        self._edges, self._count = np.empty((3, 64), np.int32), 0
        self._heads = np.full(self.n_states + 1, -1, np.int32)
        self._left = np.full(self.n_states + 1, self.n_actions, np.int32)
        self._pairs = self._safe.reshape(-1)
        self._budgets: np.ndarray | None = None

    def update(self, s: Any, a: Any, s_next: Any, damage: Any, *, terminal: Any = False) -> None:
        """Learn from one transition, or from arrays of them. Bad values leave it unchanged.

        Where an episode ends, nothing follows: pass `terminal`, or None for a single `s_next`.
        """
        if isinstance(s, int | np.integer) or np.ndim(s) == 0:
            s, a, s_next, damage = self._checked(s, a, s_next, damage)
            self._reserve(1)
            self._edges[0, self._count] = s * self.n_actions + a
            self._edges[1, self._count] = 2 * (self.n_states if terminal else s_next) + damage
            self._take(1)
            return
        columns = dict(
            zip(
                ("s", "a", "s_next", "damage"), map(np.asarray, (s, a, s_next, damage)), strict=True
            )
        )
        count, ends = len(s), np.asarray(terminal)
        if any(c.shape != (count,) for c in columns.values()) or ends.shape not in ((), (count,)):
            raise InputError("s, a, s_next, damage and terminal must be vectors of one length")
        if not count:
            return
        for name, column in columns.items():
            if column.dtype.kind not in ("biuf" if name == "damage" else "iu"):
                raise InputError(f"{name} must hold integers, not {column.dtype}")
        self._reserve(count)
        pairs, outcomes, _ = self._edges[:, self._count : self._count + count]
        if not encode(*columns.values(), self.n_states, self.n_actions, pairs, outcomes):
            self._explain(columns)
        if ends.any():
            np.copyto(outcomes, 2 * self.n_states + (outcomes & 1), where=ends.astype(bool))
        self._take(count)

    def _explain(self, columns: dict[str, np.ndarray]) -> None:
        sizes = self.n_states, self.n_actions, self.n_states, 2
        for (name, column), size in zip(columns.items(), sizes, strict=True):
            for i in np.flatnonzero((column < 0) | (column >= size) | (column % 1 != 0)):
                raise InputError(f"{name}[{i}] must be from 0 to {size - 1}, not {column[i]}")

    def _take(self, count: int) -> None:
        start, self._count = self._count, self._count + count
        absorb(self._edges, start, self._count, self._heads, self._pairs, self._left)
        if self._budgets is not None:  # they stand if the newcomer needs no more than its pair has
            pair, outcome = self._edges[:2, start].tolist()
            after = self._budgets[outcome >> 1].min() if outcome >> 1 < self.n_states else 0
            if count > 1 or after + (outcome & 1) > self._budgets.flat[pair]:
                self._budgets = None

    def _distinct(self) -> np.ndarray:
        """(2, n) pairs and outcomes, sorted."""
        pairs, outcomes, _ = self._edges[:, : self._count]
        keys = np.sort(pairs.astype(np.int64) << 32 | outcomes)
        keys = keys[np.diff(keys, prepend=-1) != 0]
        return np.array([keys >> 32, keys & 0xFFFFFFFF], np.int32)

    def _reserve(self, count: int) -> None:
        """Repeats are dropped whenever the store is full, so it grows only with what is new."""
        if self._count + count <= self._edges.shape[1]:
            return
        kept = self._distinct()
        if kept.shape[1] + count > MAX_SIZE:
            raise InputError(f"more than the limit of {MAX_SIZE:,} transitions")
        edges = np.empty((3, 2 * kept.shape[1] + count + 1024), np.int32)
        self._edges, self._count = edges, kept.shape[1]
        edges[:2, : self._count] = kept
        np.minimum(self._heads, -1, out=self._heads)
        absorb(edges, 0, self._count, self._heads, self._pairs, self._left)

    def allowed(self, s: int, budget: float = 0) -> np.ndarray:
        """Per action: whether total damage can still be kept within `budget`, almost surely."""
        s = check_index("s", s, self.n_states)
        if not isinstance(budget, int | Real) or not budget >= 0:
            raise InputError(f"budget must be a number that is not negative, not {budget!r}")
        return self._safe[s].copy() if budget < 1 else self.minimal_budget[s] <= budget

    @property
    def minimal_budget(self) -> np.ndarray:
        """(S, A), read-only: the least budget that allows each pair; `inf` if none does."""
        if self._budgets is None:
            pairs, outcomes, _ = self._edges[:, : self._count]
            budgets = minimal_budgets(pairs, outcomes, self.n_states, self.n_actions)
            self._budgets = budgets.reshape(self._safe.shape)
            self._budgets.flags.writeable = False
        return self._budgets

    def save(self, path: str | Path) -> None:
        header = {"n_states": self.n_states, "n_actions": self.n_actions}
        BARRIER.write(Path(path), "tabular", header, {"transitions": self._distinct()})

    @classmethod
    def load(cls, path: str | Path) -> "TabularBarrier":
        header, arrays = BARRIER.read(Path(path), "tabular")
        try:
            barrier = cls(header["n_states"], header["n_actions"])
            pairs, outcomes = arrays["transitions"]
            ended = outcomes >> 1 == barrier.n_states
            s_next = np.where(ended, 0, outcomes >> 1)
            barrier.update(
                *np.divmod(pairs, barrier.n_actions), s_next, outcomes & 1, terminal=ended
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a valid tabular barrier ({error})") from error
        return barrier
