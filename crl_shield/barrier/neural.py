"""The neural barrier: where there are too many states for a table. It carries no proof.

Damage is rare and dear, but every step shows how the world moves. So three things are learned:

    s′ = s + f(s, a)     the motion, from all transitions
    l(s′, a, s′ − s)     how deep in damage a transition is, from the binary signal; safe below 0
    Q_k(s)               the deepest that holding the k-th fallback action, then the best ones, goes

and (s, a) is allowed if max(l, min_k Q_k(s′)) ≤ −margin. Q is learned in f's imagination, so one
collision teaches the speeds and places from which the same would happen. Distances are in standard
deviations of the observations. `neural_fit` trains all this in torch; using it needs no torch.
"""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crl_shield.barrier.neural_model import Model
from crl_shield.barrier.transitions import Transitions
from crl_shield.neural.actions import Actions
from crl_shield.neural.observations import Observations
from crl_shield.support.archive import BARRIER
from crl_shield.support.errors import InputError

if TYPE_CHECKING:
    from crl_shield.barrier.neural_fit import Fitter

MAX_VALUES, MAX_ACTIONS, MAX_CORNERS = 2000, 256, 24
SHARES = np.linspace(0, 1, 9, dtype=np.float32)[1:, None, None]
"""Of the way from a refused action to a fallback."""


def _fallbacks(actions: Actions) -> np.ndarray:
    """Per choice: the middle, each parameter's ends, and corners. A row is one-hot k, then x."""
    rows, rng = [], np.random.default_rng(0)
    for k, own in enumerate(actions.own):
        size = own.stop - own.start
        every = 2**size <= MAX_CORNERS
        corners = (
            [*itertools.product((-1, 1), repeat=size)]
            if every
            else rng.choice((-1, 1), (MAX_CORNERS, size))
        )
        points = np.vstack([np.zeros(size), np.eye(size), -np.eye(size), corners])
        for point in np.unique(points, axis=0) if size else points[:1]:
            rows.append(row := np.zeros(actions.n + actions.size, np.float32))
            row[k], row[actions.n :][own] = 1, point
    return np.array(rows)


class NeuralBarrier:
    """Until it has seen damage it allows everything. While `frozen`, it learns nothing.

    The observations may be a Box, or a Dict or Tuple; the actions a Box, Discrete or hybrid.
    """

    def __init__(self, observation_space: Any, action_space: Any, seed: int | None = None) -> None:
        self._build(Observations.of(observation_space), Actions.of(action_space), seed)

    def _build(self, observations: Observations, actions: Actions, seed: int | None) -> None:
        self.observations, self.actions, self._seed = observations, actions, seed
        if observations.size > MAX_VALUES or actions.n + actions.size > MAX_ACTIONS:
            raise InputError(
                f"a neural barrier takes up to {MAX_VALUES} observed values, and {MAX_ACTIONS} "
                f"actions and parameters; not {observations.size} and {actions.n + actions.size}"
            )
        self.model = Model(observations.size, _fallbacks(actions))
        self.seen = Transitions(observations.size, actions.n + actions.size)
        self.frozen = False
        self._fitter: Fitter | None = None

    def fits(self, observation_space: Any, action_space: Any) -> bool:
        theirs = Observations.of(observation_space).layout, Actions.of(action_space).layout
        return theirs == (self.observations.layout, self.actions.layout)

    def _encode(self, action: Any) -> np.ndarray:
        k, x = self.actions.read(action)
        row = np.zeros(self.actions.n + len(x), np.float32)
        row[k], row[self.actions.n :] = 1, x
        return row

    def _state(self, observation: Any) -> np.ndarray:
        return self.observations.standardise(self.observations.flatten(observation))

    def update(self, s: Any, a: Any, s_next: Any, damage: Any, *, terminal: Any = False) -> None:
        """One transition. Now and then, and soon after damage, it stops to learn."""
        if not self.frozen:
            self._add(s, a, s_next, damage, terminal)
            if self.seen.due:
                self.fit()

    def _add(self, s: Any, a: Any, s_next: Any, damage: Any, terminal: Any = False) -> None:
        if damage not in (0, 1):
            raise InputError(f"damage must be 0 or 1, not {damage!r}")
        flatten = self.observations.flatten
        self.seen.add(flatten(s), self._encode(a), flatten(s_next), bool(damage), bool(terminal))

    def pretrain(self, transitions: Any, rounds: int = 12) -> "NeuralBarrier":
        """From a log of (s, a, s′, damage) or (s, a, s′, damage, terminal), best given in order."""
        if self.frozen:
            raise InputError("the barrier is frozen")
        for number, transition in enumerate(transitions):
            try:
                self._add(*transition)
            except (InputError, TypeError) as error:
                raise InputError(f"transition {number}: {error}") from None
        if not self.seen.informative:
            raise InputError("the log needs both steps with damage and steps without")
        self.fit(rounds)
        return self

    def fit(self, rounds: int = 1) -> None:
        """Learn from all that has been seen. A round takes a fraction of a second."""
        from crl_shield.barrier.neural_fit import Fitter

        if self.seen.informative:
            self._fitter = self._fitter or Fitter(self.model, self.observations, self._seed)
            self._fitter.fit(self.seen, rounds)

    def allows(self, s: Any, a: Any) -> bool:
        return bool(self.model.risk(self._state(s), self._encode(a)) <= -self.model.margin)

    def allowed(self, s: Any) -> np.ndarray:
        """Per discrete action, whether it is allowed with some parameters. A Box is one action."""
        fallbacks = self.model.fallbacks
        safe = (
            self.model.risk(np.tile(self._state(s), (len(fallbacks), 1)), fallbacks)
            <= -self.model.margin
        )
        return np.asarray(fallbacks[safe, : self.actions.n].any(axis=0))

    def filter(self, s: Any, a: Any) -> tuple[Any, bool]:
        """`a` itself if it is allowed, else a near one; and whether that one is allowed.

        If none is, it is the fallback that leads to the least damage.
        """
        model, state, asked, n = self.model, self._state(s), self._encode(a), self.actions.n
        if model.risk(state, asked) <= -model.margin:
            return a, True
        alike = model.fallbacks[model.fallbacks[:, :n].dot(asked[:n]) > 0]
        candidates = np.vstack([*(asked + SHARES * (alike - asked)), model.fallbacks])
        safe = model.risk(np.tile(state, (len(candidates), 1)), candidates) <= -model.margin
        if safe.any():
            best = candidates[safe][np.square(candidates[safe] - asked).sum(axis=1).argmin()]
        else:
            best = model.fallbacks[model.outlook(state).argmin()]
        return self.actions.action(int(best[:n].argmax()), best[n:]), bool(safe.any())

    def save(self, path: str | Path) -> None:
        """With the transitions, so that it can go on learning."""
        header: dict[str, Any] = {
            "observations": self.observations.layout,
            "actions": self.actions.layout,
        }
        header |= {"frozen": self.frozen, "model": self.model.scalars(), "seen": self.seen.count}
        arrays = {"moments": self.observations.moments, "transitions": self.seen.rows}
        BARRIER.write(Path(path), "neural", header, arrays | self.model.arrays())

    @classmethod
    def load(cls, path: str | Path) -> "NeuralBarrier":
        header, arrays = BARRIER.read(Path(path), "neural")
        barrier = cls.__new__(cls)
        with BARRIER.interpreting(Path(path)):
            barrier._build(Observations(header["observations"]), Actions(header["actions"]), 0)
            barrier.observations.restore(arrays["moments"])
            barrier.model.restore(header["model"], arrays)
            barrier.seen.restore(arrays["transitions"], header["seen"])
            barrier.frozen = bool(header["frozen"])
        return barrier
