"""What a calibration has measured so far, and the file that lets it go on after a break."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crl_shield.calibration.ladder import WAYS, Rung
from crl_shield.calibration.packing import packed, unpacked
from crl_shield.shield.stops import Stop
from crl_shield.support.archive import Format
from crl_shield.support.errors import InputError

CALIBRATION = Format("calibration", 1, max_bytes=1 << 28)
KIND = "stops"


class Trial(NamedTuple):
    """A stop from a rung."""

    rung: Rung
    speed: float
    turn_rate: float
    """These two are what the robot had reached before it, in m/s and rad/s."""
    stop: Stop


@dataclass
class Progress:
    robot: dict[str, Any]
    """What the stops depend on."""
    trials: list[Trial] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    """Every other stop: after a manoeuvre, on the way to a start, or forced by the shield."""
    delays: list[float] = field(default_factory=list)
    """From a command at rest to the first motion, s."""
    manoeuvres: int = 0
    rise: float = 0.5
    """The time that the robot is given to reach top speed, s."""
    seconds: float = 0.0
    """That all this has taken, by the robot's clock."""

    @property
    def count(self) -> int:
        return len(self.trials) + len(self.stops)

    def save(self, path: Path) -> None:
        header = {key: getattr(self, key) for key in ("robot", "manoeuvres", "rise", "seconds")}
        trials = [(*each.rung, each.speed, each.turn_rate) for each in self.trials]
        arrays = {"trials": np.array(trials, float).reshape(-1, 5), "delays": np.array(self.delays)}
        arrays["stops"] = packed([*(each.stop for each in self.trials), *self.stops])
        CALIBRATION.write(path, KIND, header, arrays)

    @classmethod
    def load(cls, path: Path, robot: dict[str, Any]) -> "Progress":
        """Raises unless it was measured on `robot`."""
        header, arrays = CALIBRATION.read(path, KIND)
        with CALIBRATION.interpreting(path):
            was, stops = dict(header["robot"]), [*unpacked(arrays["stops"])]
            rows, delays = arrays["trials"].tolist(), arrays["delays"].tolist()
            trials = [
                Trial(Rung(range(len(WAYS)).index(way), speed, turn), v, w, stop)
                for (way, speed, turn, v, w), stop in zip(rows, stops[: len(rows)], strict=True)
            ]
            counts = int(header["manoeuvres"]), float(header["rise"]), float(header["seconds"])
            for values in (rows, delays, counts, *(each for stop in stops for each in stop[1:])):
                np.asarray_chkfinite(values)
        if changed := [key for key in {**was, **robot} if was.get(key) != robot.get(key)]:
            raise InputError(
                f"{path} holds stops of another robot ({', '.join(changed)} changed): "
                "start afresh with --restart"
            )
        return cls(robot, trials, stops[len(rows) :], delays, *counts)
