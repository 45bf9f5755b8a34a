"""The demo's picture: both drives, side by side."""

import math
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch, Rectangle

from crl_shield.nodes.demo import Drive
from crl_shield.sim.world import World


def _patch(x: float, y: float, half_x: float, half_y: float, yaw: float, radius: float) -> Patch:
    if radius:
        return Circle((x, y), radius)
    corner = complex(x, y) - complex(half_x, half_y) * complex(math.cos(yaw), math.sin(yaw))
    return Rectangle((corner.real, corner.imag), 2 * half_x, 2 * half_y, angle=math.degrees(yaw))


def draw(world: World, drives: dict[str, Drive], path: Path) -> None:
    tracks = {name: np.array(drive.track) for name, drive in drives.items()}
    speeds = {
        name: np.hypot(*np.diff(track[:, 1:], axis=0).T) / np.diff(track[:, 0])
        for name, track in tracks.items()
    }
    scale = Normalize(0, max(speed.max() for speed in speeds.values()))
    places = np.vstack([track[:, 1:] for track in tracks.values()])
    low, high = places.min(axis=0) - 1.2, places.max(axis=0) + 1.2
    height = np.clip(4.6 * (high - low)[1] / (high - low)[0], 2, 5) + 0.5
    figure = Figure(figsize=(10, height), constrained_layout=True)
    panels = figure.subplots(1, 2)
    for axes, (name, drive) in zip(panels, drives.items(), strict=True):
        axes.add_collection(
            PatchCollection([_patch(*o[:6]) for o in world.obstacles], color="0.55")
        )
        track = tracks[name][:, 1:]
        line = LineCollection(
            list(np.stack([track[:-1], track[1:]], axis=1)), norm=scale, linewidths=3
        )
        line.set_array(speeds[name])
        line.set_capstyle("round")
        axes.add_collection(line)
        axes.plot(*track[0], "ko")
        axes.plot(*np.reshape(drive.crashes, (-1, 2)).T, "x", color="red", ms=13, mew=3)
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect=1, xticks=[], yticks=[])
        crashes = f"{len(drive.crashes)} crash{'es' * (len(drive.crashes) != 1)}"
        axes.set_title(f"{name.capitalize()}: {crashes} in {drive.distance:.1f} m")
    figure.colorbar(line, ax=panels, label="speed, m/s", shrink=0.8)
    figure.savefig(path, dpi=90, format="png")
