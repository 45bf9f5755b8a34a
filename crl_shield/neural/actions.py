"""Actions as a choice k and parameters in [−1, 1]. A saved layout needs no Gymnasium."""

import itertools
import math
from collections.abc import Sequence
from reprlib import repr as brief
from typing import Any

import numpy as np
from numba import njit

from crl_shield.support.errors import InputError

HYBRID = "Tuple(Discrete, Tuple(Box, ...)), Tuple(Discrete, Box, Box, ...) or Tuple(Discrete, Box)"


def _form(space: Any) -> tuple[str, Any, Sequence[Any]]:
    """The form's name, the Discrete, and the Boxes."""
    from gymnasium import spaces

    if isinstance(space, spaces.Box):
        return "box", spaces.Discrete(1), [space]
    if isinstance(space, spaces.Discrete):
        return "discrete", space, []
    if isinstance(space, spaces.Tuple) and len(space) > 1:
        choice, *boxes = space.spaces
        form = "shared" if len(boxes) == 1 else "flat"
        if len(boxes) == 1 and isinstance(boxes[0], spaces.Tuple):
            form, boxes = "nested", list(boxes[0].spaces)
        if isinstance(choice, spaces.Discrete) and all(isinstance(b, spaces.Box) for b in boxes):
            if form != "shared" and len(boxes) != choice.n:
                raise InputError(f"{choice.n} actions need as many Boxes, or one: got {space}")
            return form, choice, boxes
    raise InputError(f"the action space {space} is not Box, Discrete, {HYBRID}")


class Actions:
    """Every choice has parameters of its own, also where choices share a Box.

    `layout["uses"][k]` lists the entries of the Boxes, flattened and joined, that k sets. The
    others stay at the middle of their range.
    """

    def __init__(self, layout: dict[str, Any]) -> None:
        self.layout, self._form, self._first = layout, layout["form"], layout["first"]
        self._uses = [np.array(used, int) for used in layout["uses"]]
        self._low, self._high = (np.array(layout[end], float) for end in ("low", "high"))
        self._middle, self._half = (self._low + self._high) / 2, (self._high - self._low) / 2
        self.n = len(self._uses)
        self.own = _slices([len(used) for used in self._uses])
        """Each choice's part of the vector of all parameters."""
        self.size = self.own[-1].stop
        self.owns = np.zeros((self.n, self.size), np.float32)
        for k, own in enumerate(self.own):
            self.owns[k, own] = 1
        places = _slices([math.prod(shape) for shape, _ in layout["boxes"]])
        self._boxes = [(place, *box) for place, box in zip(places, layout["boxes"], strict=True)]
        kinds = {kind if len(shape) == 1 else None for shape, kind in layout["boxes"]}
        self._dtype = np.dtype(next(iter(kinds))) if len(kinds) == 1 and None not in kinds else None
        """Of all the Boxes, if they are vectors of one type, which are quicker to fill."""
        self._table = np.stack([self._middle, self._half, self._low, self._high], axis=1)
        self._sources = np.full((self.n, len(self._low)), -1)
        for k, used in enumerate(self._uses):
            self._sources[k, used] = np.arange(self.size)[self.own[k]]

    @classmethod
    def of(cls, space: Any, parameters: Sequence[Sequence[int]] | None = None) -> "Actions":
        """`parameters` says which entries of a shared Box each choice uses; by default, all."""
        form, choice, boxes = _form(space)
        for box in boxes:
            if box.dtype.kind != "f" or not np.isfinite([box.low, box.high]).all():
                raise InputError(f"an action's Box needs floats with finite bounds, not {box}")
        places = _slices([box.low.size for box in boxes])
        size = sum(box.low.size for box in boxes)
        uses = [list(range(size)[place]) for place in places]
        if form in ("shared", "discrete"):
            uses = [list(range(size))] * int(choice.n)
        if parameters is not None:
            if form != "shared" or len(parameters) != choice.n:
                raise InputError("parameters: give one list per action, and only for a shared Box")
            if not all(index in range(size) for used in parameters for index in used):
                raise InputError(f"parameters: the shared Box has entries 0 to {size - 1}")
            uses = [sorted(set(map(int, used))) for used in parameters]
        return cls(
            {
                "form": form,
                "first": int(choice.start),
                "uses": uses,
                "boxes": [[list(box.shape), box.dtype.name] for box in boxes],
                "low": [value for box in boxes for value in box.low.ravel().tolist()],
                "high": [value for box in boxes for value in box.high.ravel().tolist()],
            }
        )

    def action(self, k: int, x: np.ndarray) -> Any:
        """Choice k, with its own among all the parameters x, as a member of the space."""
        values = _scaled(self._table, self._sources[k], x)
        if self._dtype is not None:
            values = values.astype(self._dtype)
            boxes = [values[place] for place, _, _ in self._boxes]
        else:
            boxes = [
                values[place].astype(kind).reshape(shape) for place, shape, kind in self._boxes
            ]
        if self._form == "box":
            return boxes[0]
        if self._form == "discrete":
            return k + self._first
        return (
            (k + self._first, tuple(boxes)) if self._form == "nested" else (k + self._first, *boxes)
        )

    def read(self, action: Any, others: np.ndarray | None = None) -> tuple[int, np.ndarray]:
        """The inverse of `action`. The other choices' parameters are `others`', or 0."""
        try:
            if self._form in ("box", "discrete"):
                action = (0, action) if self._form == "box" else (action,)
            k = range(self.n).index(int(action[0]) - self._first)
            boxes = action[1] if self._form == "nested" else action[1:]
            values = np.concatenate([np.zeros(0), *map(np.ravel, boxes)]).reshape(len(self._low))
            used = self._uses[k]
            own = (values[used] - self._middle[used]) / np.maximum(self._half[used], 1e-30)
            if not math.isfinite(own.sum()):
                raise ValueError
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{brief(action)} is not an action of this space") from None
        x = np.zeros(self.size, np.float32) if others is None else others.copy()
        x[self.own[k]] = np.minimum(np.maximum(own, -1), 1)
        return k, x


@njit(cache=True)
def _scaled(table: np.ndarray, sources: np.ndarray, x: np.ndarray) -> np.ndarray:
    values = np.empty(len(table))
    for i, (middle, half, low, high) in enumerate(table):
        values[i] = middle if sources[i] < 0 else min(max(middle + half * x[sources[i]], low), high)
    return values


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]
