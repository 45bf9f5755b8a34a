"""The envelope barrier: the hard barrier B^π of one fallback policy π, braking.

Damage is a logical OR over obstacle points p, so the barrier is a sum over them:

    B(s, a) = Σ_p log(1 − [p ∈ E(s, a)])        (0: safe, −∞: not)

E(s, a) is the region, in the base frame, that the damage zone sweeps when the robot in motion
state s follows command a for one period and then brakes to rest. It is stored as one convex
region per cell of a grid of velocities (v, ω). E(s, a) is the union over the *span*: the block of
cells that holds the measured velocity, the commands still in flight, and a.

After Castellano, Min, Bazerque and Mallada, "Learning to Act Safely with Limited Exposure and
Almost Sure Certainty", arXiv 2105.08748.
"""

import hashlib
import json
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crl_shield.barrier import convex
from crl_shield.support.archive import BARRIER
from crl_shield.support.errors import InputError

SPEED_STEPS = (0.025, 0.05, 0.1, 0.15, 0.2, 0.275, 0.35, 0.45, 0.55, 0.65, 0.75, 0.875, 1.0)
TURN_STEPS = (0.03, 0.06, 0.125, 0.2, 0.3, 0.425, 0.6, 0.8, 1.0)
SKID = -1
"""The extra row for every stop that begins with the robot sliding sideways."""
EVIDENCE = 8
"""Stops observed in a cell before it counts as tried."""
LEARNED = ("zone", "overhang", "sweeps", "turns", "lag", "stops")


class Span(NamedTuple):
    """Bounds on the velocities that may act before braking does."""

    v_low: float
    v_high: float
    w_low: float
    w_high: float
    sliding: bool = False

    def speed(self, radius: float) -> float:
        """The most that a point at `radius` from the base frame may be doing, m/s."""
        return max(self.v_high, -self.v_low) + radius * max(self.w_high, -self.w_low)


@dataclass(eq=False)
class EnvelopeBarrier:
    """Rows are cells, `i * len(turn_rates) + j`, and then SKID. Learned values only ever grow."""

    robot: dict[str, Any]
    """What it was learned for."""
    seed: int
    dead_time: float
    """The longest delay seen between a command and the first motion, s."""
    speeds: np.ndarray
    turn_rates: np.ndarray
    zone: np.ndarray
    """Support of the points that mean damage, m."""
    overhang: np.ndarray
    """How far damage has been seen beyond `zone`, per direction, m."""
    sweeps: np.ndarray
    """Per row, the support of all that `zone` swept, m."""
    turns: np.ndarray
    """Per row, the largest change of heading, rad."""
    lag: np.ndarray
    """Per row, how much longer the robot keeps moving than `sweeps` shows, s."""
    stops: np.ndarray
    """Per row, the number of stops observed."""
    learned_seeds: tuple[int, ...] = ()
    """Of the runs of `certify` whose failures it has learned from, and which prove nothing now."""

    @classmethod
    def untried(
        cls, robot: dict[str, Any], seed: int, zone: np.ndarray, dead_time: float
    ) -> "EnvelopeBarrier":
        """A barrier that knows its damage zone and has seen no stop."""
        speeds, turn_rates = (
            robot[limit] * np.array([*(-step for step in reversed(steps)), 0, *steps])
            for limit, steps in (("limits.linear", SPEED_STEPS), ("limits.angular", TURN_STEPS))
        )
        rows = len(speeds) * len(turn_rates) + 1
        return cls(
            robot,
            seed,
            dead_time,
            speeds,
            turn_rates,
            zone,
            overhang=np.zeros_like(zone),
            sweeps=np.tile(zone, (rows, 1)),
            turns=np.zeros(rows),
            lag=np.zeros(rows),
            stops=np.zeros(rows, np.int64),
        )

    def copy(self) -> "EnvelopeBarrier":
        return replace(self, **{name: getattr(self, name).copy() for name in LEARNED})

    def emptied(self) -> "EnvelopeBarrier":
        """B = 0 everywhere: as sure of itself, but knowing no damage. A control for `certify`."""
        blank = {name: np.zeros_like(getattr(self, name)) for name in LEARNED if name != "stops"}
        return replace(self.copy(), **blank)

    def shrunk(self, share: float) -> "EnvelopeBarrier":
        """Stops that are shorter by this share, round the same zone. A control for the search."""
        return replace(self.copy(), sweeps=self.sweeps - share * (self.sweeps - self.zone))

    @property
    def radius(self) -> float:
        """The distance from the base frame to the farthest point of the zone."""
        return float(self.zone.max())

    def velocities(self) -> tuple[np.ndarray, np.ndarray]:
        """v and ω of every row but SKID."""
        v, w = np.meshgrid(self.speeds, self.turn_rates, indexing="ij")
        return v.ravel(), w.ravel()

    def rows(self, span: Span) -> np.ndarray:
        """The rows whose union is the envelope of `span`."""
        i, j = (
            np.arange(
                max(bisect_right(grid, low) - 1, 0),
                min(bisect_left(grid, high), len(grid) - 1) + 1,
            )
            for grid, low, high in ((self.speeds, *span[:2]), (self.turn_rates, *span[2:4]))
        )
        rows = (i[:, None] * len(self.turn_rates) + j).ravel()
        return np.append(rows, SKID) if span.sliding else rows

    def envelopes(self) -> np.ndarray:
        """Per row, the support of the envelope, with overhang and lag."""
        regions = self.sweeps.copy()
        v, w = self.velocities()
        lag = self.lag[:SKID]
        if self.overhang.any():
            # The overhang turns with the robot, so each direction takes the most within that turn.
            steps = np.ceil(self.turns / convex.STEP)[:, None]
            for shift in range(-convex.DIRECTIONS // 2, convex.DIRECTIONS // 2):
                grown = self.sweeps + np.roll(self.overhang, shift)
                np.maximum(regions, grown, out=regions, where=steps >= abs(shift))
        if self.lag.any():
            cells = regions[:SKID].copy()
            # Late brakes follow the arc, slipping wheels go straight on, and both may be mixed.
            for along, around in [*((1, s / 4) for s in range(5)), (0.2, 0.2), (0.5, 0.5)]:
                moved = convex.driven(cells, along * v * lag, around * w * lag)
                np.maximum(regions[:SKID], moved, out=regions[:SKID])
            regions[SKID] += self.lag[SKID] * self.speeds[-1]
        return regions

    def swept(self, path: np.ndarray) -> np.ndarray:
        """The zone's outline at each of the (n, 3) poses of a stop, relative to its start."""
        return convex.placed(convex.outline(self.zone), path)

    def add_stop(self, row: int, path: np.ndarray) -> None:
        """Back up a whole stop from the steady velocity of one cell, or from a skid."""
        self._grow(row, self.swept(path), path)
        self.stops[row] += 1

    def cover_stop(self, span: Span, path: np.ndarray) -> float:
        """Back up any stop, so that the envelope of its span holds it. Returns what it lacked, m.

        What the span lacks goes to its most extreme cell, so that a wild manoeuvre does not
        widen the envelope of a calm one.
        """
        rows, points = self.rows(span), self.swept(path)
        if span.sliding:
            self.stops[SKID] += 1
        excess = convex.beyond(points, self.sweeps[rows])
        if excess.any():
            v, w = max(span[:2], key=abs), max(span[2:4], key=abs)
            corner = self.rows(Span(v, v, w, w))
            size = np.abs(self.velocities())[:, corner].sum(axis=0)
            self._grow(SKID if span.sliding else corner[size.argmax()], points[excess > 0], path)
        return float(excess.max())

    def _grow(self, row: int, points: np.ndarray, path: np.ndarray) -> None:
        np.maximum(self.sweeps[row], convex.hull(points), out=self.sweeps[row])
        self.turns[row] = max(self.turns[row], np.abs(np.unwrap(path[:, 2])).max())

    def check_robot(self, robot: Mapping[str, Any]) -> None:
        """Raise unless it was learned for `robot`."""
        differences = [
            f"{key} is {robot.get(key)} here and was {value}"
            for key, value in self.robot.items()
            if robot.get(key) != value
        ]
        if differences:
            raise InputError(
                f"the barrier was learned for another robot ({self.robot['name']}): "
                f"{'; '.join(differences)}. Run `crl-shield learn` for this one"
            )

    def merged(self, other: "EnvelopeBarrier") -> "EnvelopeBarrier":
        """The union: it forbids what either has seen to be unsafe, in any order of merging."""
        other.check_robot(self.robot)
        if other.sweeps.shape != self.sweeps.shape:
            raise InputError("the barriers have different velocity grids")
        union = {name: np.maximum(getattr(self, name), getattr(other, name)) for name in LEARNED}
        dead_time = max(self.dead_time, other.dead_time)
        union |= {"seed": min(self.seed, other.seed), "dead_time": dead_time}
        return replace(self, **union).having_learned(*other.learned_seeds)

    def having_learned(self, *seeds: int) -> "EnvelopeBarrier":
        return replace(self, learned_seeds=tuple(sorted({*self.learned_seeds, *seeds})))

    def digest(self) -> str:
        """SHA-256 of all that it holds, however it has been stored."""
        digest = hashlib.sha256(json.dumps([self.robot, self.dead_time], sort_keys=True).encode())
        for name in ("speeds", "turn_rates", *LEARNED):
            digest.update(getattr(self, name).astype("<f8").tobytes())
        return digest.hexdigest()

    def save(self, path: str | Path) -> None:
        header = {"robot": self.robot, "seed": self.seed, "dead_time": self.dead_time}
        header |= {"learned_seeds": self.learned_seeds} if self.learned_seeds else {}
        arrays = {name: getattr(self, name) for name in ("speeds", "turn_rates", *LEARNED)}
        BARRIER.write(Path(path), "envelope", header, arrays)

    @classmethod
    def load(cls, path: str | Path) -> "EnvelopeBarrier":
        header, arrays = BARRIER.read(Path(path), "envelope")
        try:
            barrier = cls(
                header["robot"], header["seed"], header["dead_time"], **arrays, learned_seeds=()
            )
            barrier.check_values()
            return barrier.having_learned(*map(int, header.get("learned_seeds", ())))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a valid envelope barrier ({error})") from error

    def check_values(self) -> None:
        """The compiled search indexes without bounds checks, so nothing odd may get that far."""
        rows, ring = len(self.speeds) * len(self.turn_rates) + 1, convex.DIRECTIONS
        shapes = [(ring,), (ring,), (rows, ring), (rows,), (rows,), (rows,)]
        for name, shape in zip(LEARNED, shapes, strict=True):
            array = getattr(self, name)
            if array.shape != shape or not (np.isfinite(array) & (array >= 0)).all():
                raise ValueError(f"{name} must be finite, not negative, and of shape {shape}")
        for grid, limit in ((self.speeds, "limits.linear"), (self.turn_rates, "limits.angular")):
            rising = grid.ndim == 1 and len(grid) % 2 and (np.diff(grid) > 0).all()
            if not (rising and (grid == -grid[::-1]).all() and grid[-1] == self.robot[limit]):
                raise ValueError(f"the grid must rise symmetrically to {limit}")
        if not 0 <= self.dead_time < 10 or "name" not in self.robot:
            raise ValueError("the header lacks the dead time or the robot's name")
