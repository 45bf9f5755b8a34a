"""The budgets file: what a trip may cost, on average, in the user's own terms."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from crl_shield.support.errors import InputError
from crl_shield.support.paths import user_path
from crl_shield.support.settings import parse, read_yaml, setting

TIME, ENERGY, ZONES = 0, 1, slice(2, None)
"""Where each cost is in a vector of costs."""
MAX_ZONES = 32


@dataclass(frozen=True)
class Zone:
    name: str = setting("what to call it")
    polygon: tuple[tuple[float, ...], ...] = setting(
        "its corners as [x, y] in the map's frame", unit="m", bounds=(-1e7, 1e7)
    )
    time: float = setting(
        "that the robot's centre may spend in it per trip", unit="s", bounds=(0, 1e6)
    )


@dataclass(frozen=True)
class Power:
    idle: float = setting("drawn all the time", 30.0, unit="W", bounds=(0, 1e6))
    driving: float = setting("per distance driven", 40.0, unit="J/m", bounds=(0, 1e6))
    turning: float = setting("per angle turned", 10.0, unit="J/rad", bounds=(0, 1e6))
    drag: float = setting("per squared speed", 10.0, unit="W/(m/s)^2", bounds=(0, 1e6))


@dataclass(frozen=True)
class Budgets:
    version: int = setting("the budgets format", 1, choices=(1,))
    zones: tuple[Zone, ...] = setting("one zone, or a list", ())
    energy: float | None = setting("per trip", None, unit="J", bounds=(0, 1e12))
    power: Power = setting("how energy is estimated from odometry", Power())
    cell: float = setting("the side of a planning cell", 0.4, unit="m", bounds=(0.15, 5))
    clearance: float | None = setting(
        "from the robot's centre to walls; by default, its barrier's radius and margin",
        None,
        unit="m",
        bounds=(0.01, 5),
    )

    @property
    def names(self) -> list[str]:
        return ["time", "energy", *(zone.name for zone in self.zones)]

    @property
    def units(self) -> list[str]:
        return ["s", "J", *["s"] * len(self.zones)]

    @property
    def limits(self) -> np.ndarray:
        """Of each cost; infinite where there is none."""
        energy = np.inf if self.energy is None else self.energy
        return np.array([np.inf, energy, *(zone.time for zone in self.zones)])

    @cached_property
    def _edges(self) -> list[np.ndarray]:
        corners = [np.array(zone.polygon) @ (1, 1j) for zone in self.zones]
        return [np.stack([each, np.roll(each, 1)]) for each in corners]

    def inside(self, points: np.ndarray) -> np.ndarray:
        """(zones, *points.shape), by the parity of the edges that lie to the right of x + iy."""
        flat = np.ravel(points)
        inside = np.zeros((len(self.zones), len(flat)), bool)
        for found, edges in zip(inside, self._edges, strict=True):
            batch = 1 + 100_000 // edges.shape[1]
            for at in range(0, len(flat), batch):
                a, b = edges[:, :, None] - flat[at : at + batch]
                rising = b.imag > 0
                crossing = ((a.imag > 0) != rising) & (
                    (a.real * b.imag > a.imag * b.real) == rising
                )
                found[at : at + batch] = crossing.sum(axis=0) % 2
        return inside.reshape(len(self.zones), *np.shape(points))

    def rates(self, inside: np.ndarray, speed: np.ndarray, turn_rate: np.ndarray) -> np.ndarray:
        """Each cost per second, for the share of the time spent `inside` each zone."""
        power = self.power
        watts = (
            power.idle + (power.driving + power.drag * speed) * speed + power.turning * turn_rate
        )
        return np.array([np.ones_like(watts), watts, *inside])


def load_budgets(path: str | Path) -> Budgets:
    """Without a path, there are no budgets."""
    if not path:
        return Budgets()
    values = read_yaml(path := user_path(path))
    try:
        budgets = parse(Budgets, values)
        if len(budgets.zones) > MAX_ZONES:
            raise InputError(f"zones: more than the limit of {MAX_ZONES}")
        for i, zone in enumerate(budgets.zones):
            if budgets.names.count(zone.name) > 1:
                raise InputError(f"zones[{i}].name: {zone.name!r} is already in use")
            if len(zone.polygon) < 3 or any(len(corner) != 2 for corner in zone.polygon):
                raise InputError(f"zones[{i}].polygon: expected three or more corners, as [x, y]")
            if _crosses_itself(np.array(zone.polygon) @ (1, 1j)):
                raise InputError(f"zones[{i}].polygon: list the corners in order round its outline")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return budgets


def _crosses_itself(corners: np.ndarray) -> bool:
    """Or has no area. Two edges cross if each has the other's ends on opposite sides."""
    edges = np.roll(corners, -1) - corners
    sides = np.sign(np.round((edges.conj()[:, None] * (corners - corners[:, None])).imag, 9))
    parts = sides * np.roll(sides, -1, axis=1) < 0
    return bool((parts & parts.T).any() or not sides.any())
