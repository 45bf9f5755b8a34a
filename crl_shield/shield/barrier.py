"""A robot's barrier: its stop tubes, how sure it is of each, and what it has learned from damage.

It holds no footprint.
"""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.bases.grid import SKID, Grid
from crl_shield.bases.kinds import grid_of
from crl_shield.robot import identity
from crl_shield.robot.profile import as_calibrated
from crl_shield.robot.wheels import CAR
from crl_shield.safety.convex import DIRECTIONS
from crl_shield.safety.tubes import LEVERS, TICK, TICKS, Tubes, rates_of, rounded_up
from crl_shield.shield import migration
from crl_shield.shield.barrier_file import KINDS
from crl_shield.shield.stops import LONGEST, Stop
from crl_shield.support.archive import ROBOT_BARRIER
from crl_shield.support.errors import InputError

EVIDENCE = 8
"""Stops observed in a cell before it counts as tried."""
MAX_LAG = 2.0
"""A velocity with more lag is refused: its stop might outlast any tube, s."""
LEARNED = ("reach", "turn", "rates", "stops", "lag", "probed", "overhang")

log = logging.getLogger(__name__)


@dataclass(eq=False)
class TubeBarrier:
    robot: dict[str, Any]
    """What it was learned for."""
    seed: int
    dead_time: float
    """The longest delay seen between a command and the first motion, s."""
    radius: float
    """The distance from the base frame at which speeds and skids were judged while learning, m."""
    speeds: np.ndarray
    turn_rates: np.ndarray
    reach: np.ndarray
    turn: np.ndarray
    rates: np.ndarray
    """These three are the `Tubes` of the stops seen, one per row of the `Grid`."""
    stops: np.ndarray
    """Per row, the number of stops observed."""
    lag: np.ndarray
    """Per row, how much longer than that the robot is taken to keep moving, s."""
    probed: np.ndarray
    """The support of where probing found damage, if the profile's outline misses any; else 0, m."""
    overhang: np.ndarray
    """How far beyond the robot's outline it has been damaged while driving, per direction, m."""
    learned_seeds: tuple[int, ...] = ()
    """Of the runs of `certify` whose failures it has learned from, and which prove nothing now."""
    laterals: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """With `speeds` and `turn_rates`, the axes of the `Grid`."""

    @classmethod
    def untried(
        cls, robot: dict[str, Any], seed: int, dead_time: float, radius: float
    ) -> "TubeBarrier":
        grid = grid_of(robot)
        per_row = np.zeros(grid.size, np.int64), np.zeros(grid.size)
        outline = np.zeros(DIRECTIONS), np.zeros(DIRECTIONS)
        arrays = *grid[:2], *Tubes.at_rest(grid.size), *per_row, *outline
        return cls(robot, seed, dead_time, radius, *arrays, laterals=grid.laterals)

    @property
    def grid(self) -> Grid:
        return Grid(
            self.speeds, self.turn_rates, self.laterals, self.robot.get("drive.kind") == CAR
        )

    @property
    def _stored(self) -> tuple[str, ...]:
        return "speeds", "turn_rates", *LEARNED, *["laterals"] * (len(self.laterals) > 1)

    @property
    def observed(self) -> Tubes:
        return Tubes(self.reach, self.turn, self.rates)

    def tubes(self) -> Tubes:
        """With the lag."""
        if not self.lag.any():
            return self.observed
        v, w = (np.append(values, 0.0) for values in self.grid.velocities())
        tubes = self.observed.delayed(v, w, self.lag)
        tubes.reach[:SKID] += rounded_up(self.grid.strafed(self.lag[:SKID]))[:, None]
        tubes.reach[SKID] += rounded_up(self.lag[SKID] * self.grid.paces()[0].max())  # any way
        # Gentle braking that goes as far as driving on for the lag takes twice as long.
        earlier = np.arange(TICKS) - np.ceil(2 * self.lag / TICK).astype(int)[:, None]
        rates = np.take_along_axis(self.rates, np.maximum(earlier, 0)[..., None], axis=1)
        return tubes._replace(rates=rates)

    def tried(self) -> np.ndarray:
        tried = (self.stops >= EVIDENCE) & (self.lag <= MAX_LAG)
        tried[:SKID] |= ~self.grid.paces().any(axis=0)  # standing still needs no evidence
        return tried

    def copy(self) -> "TubeBarrier":
        return replace(self, **{name: getattr(self, name).copy() for name in LEARNED})

    def shrunk(self, share: float) -> "TubeBarrier":
        """Stops that are shorter by this share. A control for `certify`."""
        names = ("reach", "turn", "lag")
        return replace(self.copy(), **{name: getattr(self, name) * (1 - share) for name in names})

    def cover(self, stop: Stop, row: int | None = None) -> None:
        """Widen the tubes so that they hold a stop.

        A stop from the steady velocity of one `row` goes to that row, and is evidence for it.
        """
        steady, rows = row is not None, self.grid.rows(stop.span)
        if row is None:
            row = self.grid.row_to_widen(stop.span, stop.path[-1])
        else:
            rows = np.array([row])
        self.stops[row] += steady or stop.span.sliding
        overruns = self.observed.overruns(rows, stop.path, self.radius)
        if overruns.any():
            self.observed.cover_poses(row, stop.path[overruns > 0])
        linear, angular, lateral = stop.velocities.T
        rates = rates_of(stop.times, np.column_stack([np.hypot(linear, lateral), abs(angular)]))
        # The check adds speed and turn rate within each tube, so one tube must hold both.
        held = (rates <= self.rates[rows]).all(axis=2, keepdims=True).any(axis=0)
        widened = np.maximum(self.rates[row], np.where(held, 0, rates))
        self.rates[row] = np.maximum.accumulate(widened[::-1])[::-1]

    def check_robot(self, robot: Mapping[str, Any]) -> None:
        """Raise unless it holds for the robot with this `Profile.identity`."""
        robot = robot if "urdf" in self.robot else as_calibrated(robot)
        differences = identity.differences(robot, self.robot, self.radius)
        reverse = robot.get("limits.reverse", robot["limits.linear"])
        if not differences and reverse > -self.speeds[0]:
            differences = [f"limits.reverse is {reverse} here and was {abs(self.speeds[0])}"]
        if differences:
            raise InputError(
                f"the barrier was learned for another robot ({self.robot['name']}): "
                f"{'; '.join(differences)}. Run `crl-shield learn` or `calibrate` for this one"
            )

    def merged(self, other: "TubeBarrier") -> "TubeBarrier":
        """The union: it forbids what either has seen to be unsafe, in any order of merging."""
        other.check_robot(self.robot)
        same = all(map(np.array_equal, other.grid[:3], self.grid[:3]))
        if other.reach.shape != self.reach.shape or not same:
            raise InputError("the barriers have different velocity grids")
        union = {name: np.maximum(getattr(self, name), getattr(other, name)) for name in LEARNED}
        dead_time = max(self.dead_time, other.dead_time)
        union |= {"seed": min(self.seed, other.seed), "dead_time": dead_time}
        union["radius"] = max(self.radius, other.radius)
        return replace(self, **union).having_learned(*other.learned_seeds)

    def having_learned(self, *seeds: int) -> "TubeBarrier":
        return replace(self, learned_seeds=tuple(sorted({*self.learned_seeds, *seeds})))

    def digest(self) -> str:
        """SHA-256 of all that it holds, however it has been stored."""
        header = identity.without_chassis(self.robot), self.dead_time, self.radius
        digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
        for name in self._stored:
            digest.update((getattr(self, name).astype("<f8") + 0.0).tobytes())  # −0 is 0
        return digest.hexdigest()

    def save(self, path: str | Path) -> None:
        header = {"robot": self.robot, "seed": self.seed, "dead_time": self.dead_time}
        header["radius"] = self.radius
        header |= {"learned_seeds": self.learned_seeds} if self.learned_seeds else {}
        arrays = {name: getattr(self, name) + 0 for name in self._stored}
        ROBOT_BARRIER.write(Path(path), KINDS[0], header, arrays)

    @classmethod
    def load(cls, path: str | Path) -> "TubeBarrier":
        header, arrays = ROBOT_BARRIER.read(Path(path), *KINDS)
        try:
            if header["version"] == 1:
                header["radius"] = float(arrays["zone"].max())
                if migration.lacks_reserve(**arrays):
                    log.warning("%s shows no reserve for spin-outs, and is given one", path)
                    arrays["sweeps"] = migration.with_reserve(**arrays)
                arrays = migration.from_envelopes(**arrays)
            robot, seed, dead_time = header["robot"], header["seed"], header["dead_time"]
            barrier = cls(robot, seed, dead_time, header["radius"], **arrays, learned_seeds=())
            barrier.check_values()
            return barrier.having_learned(*map(int, header.get("learned_seeds", ())))
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a valid barrier for a robot ({error})") from error

    def check_values(self) -> None:
        """The compiled check indexes without bounds checks, so nothing odd may get that far."""
        rows, ring = self.grid.size, (DIRECTIONS,)
        shapes = (
            (rows, len(LEVERS), *ring),
            (rows, 2),
            (rows, TICKS, 2),
            (rows,),
            (rows,),
            ring,
            ring,
        )
        for name, shape in zip(LEARNED, shapes, strict=True):
            array = getattr(self, name)
            most = {"stops": np.inf, "lag": LONGEST}.get(name, migration.LARGEST)
            if array.shape != shape or not ((array >= 0) & (array < most)).all():
                raise ValueError(f"{name} must be from 0 to {most:g}, and of shape {shape}")
            if array.dtype.kind != ("i" if name == "stops" else "f"):
                raise ValueError(f"{name} must not be of type {array.dtype}")
        if (np.diff(self.rates, axis=1) > 0).any():
            raise ValueError("rates must not rise with time")
        limits = "limits.linear", "limits.angular", "limits.lateral"
        for own, usual, limit in zip(self.grid[:3], grid_of(self.robot)[:3], limits, strict=True):
            rising = own.ndim == 1 and (own == 0).any() and (np.diff(own) > 0).all()
            even = rising and ((own == -own[::-1]).all() or usual[0] != -usual[-1])  # or reverse
            if not (even and (own[[0, -1]] == usual[[0, -1]]).all()):
                raise ValueError(f"the grid must rise symmetrically to {limit}")
        if not (0 <= self.dead_time < 10 and 0 <= self.radius < 10 and "name" in self.robot):
            raise ValueError("the header lacks the dead time, the radius or the robot's name")
