"""The picture that `learn` ends with: the footprint, the stopping zones and the fields of view."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Wedge

from crl_shield.bases.car import tightest
from crl_shield.bases.grid import Span
from crl_shield.bases.search import STOP
from crl_shield.robot.profile import Profile
from crl_shield.robot.sensors import OPTICAL, Lidar, Mount3D, Sensor
from crl_shield.safety import convex
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.tables import Tables, compile_tables, outline_of
from crl_shield.support.atomic import replacing


def draw_zones(profile: Profile, barrier: TubeBarrier, path: Path) -> None:
    tables = compile_tables(barrier, profile, outline_of(profile))
    figure = Figure(figsize=(11, 5.5), constrained_layout=True)
    stopping, seeing = figure.subplots(1, 2)
    for number, (label, span) in enumerate(_motions(profile).items()):
        zone = tables.padded[STOP][:, tables.grid.rows(span)].max(axis=(0, 1))
        if np.isfinite(zone).all():
            colour = colormaps["tab10"](number)
            outline = Polygon(_boundary(zone), fc=(*colour[:3], 0.1), ec=colour, label=label)
            stopping.add_patch(outline)
    for number, sensor in enumerate(profile.sensors):
        _draw_view(seeing, sensor, 3 * tables.radius, colormaps["tab10"](number % 10))
    titles = "Floor that must be clear for a stop", "Fields of view, cut short"
    for axes, title in zip((stopping, seeing), titles, strict=True):
        _finish(axes, tables, title)
    figure.suptitle(profile.name.replace("$", ""))
    with replacing(path) as file:
        figure.savefig(file, dpi=90, format="png")


def _boundary(zone: np.ndarray) -> np.ndarray:
    """(n, 2) points round it. A pad leaves some support lines idle, so they have no corner."""
    bearings = np.linspace(0, math.tau, 1440)
    rays = np.column_stack([np.cos(bearings), np.sin(bearings)])
    return np.asarray(rays / (rays @ convex.NORMALS.T / zone).max(axis=1, keepdims=True))


def _motions(profile: Profile) -> dict[str, Span]:
    limits, steering = profile.limits, profile.drive.steering
    half, turn = limits.linear / 2, limits.angular
    motions = {f"ahead at {v:.2g} m/s": Span.of(v, 0.0) for v in (limits.linear, half)}
    if limits.backwards:
        motions[f"back at {limits.backwards:.2g} m/s"] = Span.of(-limits.backwards, 0.0)
    if limits.lateral:
        motions[f"left at {limits.lateral:.2g} m/s"] = Span.of(0.0, 0.0, limits.lateral)
    bend = min(turn, half * tightest(steering)) / 2 if steering else turn / 2
    motions[f"{half:.2g} m/s, turning left at {bend:.2g} rad/s"] = Span.of(half, bend)
    if not steering:
        motions[f"on the spot at {turn:.2g} rad/s"] = Span.of(0.0, turn)
    return motions


def _draw_view(axes: Axes, sensor: Sensor, reach: float, colour: tuple[float, ...]) -> None:
    x, y, heading, sense = sensor.placement
    if isinstance(mount := sensor.mount, Mount3D):
        ahead = mount.matrix[:3, :3] @ (OPTICAL[0] if mount.optical else (1, 0, 0))
        heading = math.atan2(ahead[1], ahead[0])
    far = min(sensor.range_max, max(reach, 2 * sensor.range_min))

    def wedge(first: float, last: float, **style: Any) -> None:
        ends = sorted(math.degrees(heading + sense * angle) for angle in (first, last))
        axes.add_patch(Wedge((x, y), far, *ends, width=max(far - sensor.range_min, 0.0), **style))

    label = f"{sensor.topic}: {sensor.range_min:.2g} to {sensor.range_max:.3g} m"
    wedge(-sensor.fov / 2, sensor.fov / 2, fc=(*colour[:3], 0.15), ec=colour, label=label)
    for first, last in sensor.masked if isinstance(sensor, Lidar) else ():
        wedge(first, last, fc="white", ec=colour, hatch="//")
    axes.plot(x, y, "o", color=colour, zorder=4)


def _finish(axes: Axes, tables: Tables, title: str) -> None:
    body = convex.corners(tables.sweeps.parts[0])
    axes.add_patch(Polygon(body, fc=(0.3, 0.3, 0.3, 0.45), ec="black", zorder=3, label="footprint"))
    axes.plot(0, 0, "k>", zorder=5)
    axes.set(title=title, xlabel="ahead, m", ylabel="to the left, m")
    axes.set_aspect(1, adjustable="datalim")
    axes.autoscale_view()
    axes.grid(alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncol=2, fontsize=9, frameon=False)
