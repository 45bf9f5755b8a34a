"""The demo's picture and animation: both drives, side by side."""

import math
from pathlib import Path

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, Polygon, Rectangle

from crl_shield.messages import place
from crl_shield.nodes.demo import Drive
from crl_shield.sim.walkers import BODY, LEG
from crl_shield.sim.world import World

SECONDS, FRAME_RATE = 15.0, 8
"""Of the animation, at most; and its frames per second."""


def _patch(x: float, y: float, half_x: float, half_y: float, yaw: float, radius: float) -> Patch:
    if radius:
        return Circle((x, y), radius)
    corner = complex(x, y) - complex(half_x, half_y) * complex(math.cos(yaw), math.sin(yaw))
    return Rectangle((corner.real, corner.imag), 2 * half_x, 2 * half_y, angle=math.degrees(yaw))


def _panels(world: World, drives: dict[str, Drive], border: float) -> tuple[Figure, list[Axes]]:
    """One for each drive, with the world's things, and all that either drive has covered."""
    places = np.vstack([np.array(drive.track)[:, 1:3] for drive in drives.values()])
    low, high = places.min(axis=0) - border, places.max(axis=0) + border
    height = np.clip(4.6 * (high - low)[1] / (high - low)[0], 2, 5) + 0.5
    figure = Figure(figsize=(10, height), constrained_layout=True)
    panels = [*figure.subplots(1, 2)]
    for axes in panels:
        axes.add_collection(
            PatchCollection([_patch(*o[:6]) for o in world.plan(ground=False)], color="0.55")
        )
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect=1, xticks=[], yticks=[])
    return figure, panels


def _title(name: str, drive: Drive) -> str:
    crashes = f"{len(drive.crashes)} crash{'es' * (len(drive.crashes) != 1)}"
    return f"{name.capitalize()}: {crashes} in {drive.distance:.1f} m"


def _mark_crashes(axes: Axes, drive: Drive) -> list[Line2D]:
    return axes.plot(*np.reshape(drive.crashes, (-1, 3)).T[1:], "x", color="red", ms=13, mew=3)


def draw(world: World, drives: dict[str, Drive], path: Path) -> None:
    tracks = {name: np.array(drive.track) for name, drive in drives.items()}
    speeds = {
        name: np.hypot(*np.diff(track[:, 1:3], axis=0).T) / np.diff(track[:, 0])
        for name, track in tracks.items()
    }
    scale = Normalize(0, max(speed.max() for speed in speeds.values()))
    figure, panels = _panels(world, drives, 1.2)
    for axes, (name, drive) in zip(panels, drives.items(), strict=True):
        track = tracks[name][:, 1:3]
        line = LineCollection(
            list(np.stack([track[:-1], track[1:]], axis=1)), norm=scale, linewidths=3
        )
        line.set_array(speeds[name])
        line.set_capstyle("round")
        axes.add_collection(line)
        axes.plot(*track[0], "ko")
        _mark_crashes(axes, drive)
        axes.set_title(_title(name, drive))
    figure.colorbar(line, ax=panels, label="speed, m/s", shrink=0.8)
    figure.savefig(path, dpi=90, format="png")


def animate(world: World, drives: dict[str, Drive], outline: np.ndarray, path: Path) -> None:
    """The first `SECONDS` of both drives as a GIF. `outline` has the robot's (n, 2) corners."""
    drives = {name: _until(drive, SECONDS) for name, drive in drives.items()}
    figure, panels = _panels(world, drives, 2.0)
    figure.set_layout_engine(None)  # or it would be laid out again for every frame
    figure.subplots_adjust(0.01, 0.01, 0.99, 1 - 0.4 / figure.get_figheight(), 0.03)
    drawn: list[Artist] = []

    def frame(seconds: float) -> list[Artist]:
        while drawn:
            drawn.pop().remove()
        for axes, (name, drive) in zip(panels, drives.items(), strict=True):
            drawn.extend(_moment(axes, so_far := _until(drive, seconds), outline))
            axes.set_title(_title(name, so_far))
        return drawn

    moments = np.arange(0, min(drive.seconds for drive in drives.values()), 1 / FRAME_RATE)
    FuncAnimation(figure, frame, moments).save(path, "pillow", FRAME_RATE, dpi=64)


def _until(drive: Drive, seconds: float) -> Drive:
    end = drive.track[0][0] + seconds
    crashes = [each for each in drive.crashes if each[0] <= end]
    return Drive([each for each in drive.track if each[0] <= end], crashes, drive.people)


def _moment(axes: Axes, drive: Drive, outline: np.ndarray) -> list[Artist]:
    """Draw the robot and the people at the end of a drive, and its track and crashes so far."""
    track = np.array(drive.track)
    shapes: list[Patch] = [Polygon(place(track[-1:, 1:], outline), color="tab:orange")]
    if drive.people:
        bodies, legs = drive.people[min(drive.people, key=lambda time: abs(time - track[-1, 0]))]
        shapes += [Circle((each.real, each.imag), BODY, color="lightsteelblue") for each in bodies]
        shapes += [Circle((each.real, each.imag), LEG, color="navy") for each in legs]
    return [
        *axes.plot(*track[:, 1:3].T, color="navajowhite", lw=2, zorder=0),
        axes.add_collection(PatchCollection(shapes, match_original=True)),
        *_mark_crashes(axes, drive),
    ]
