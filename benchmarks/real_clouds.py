"""What the shield makes of three real clouds: a picture of the floor and the obstacles in each.

    python benchmarks/real_clouds.py DATA/clouds -o clouds.png

The files do not say how the sensors were mounted. Each is taken to be level, at the height that its
floor shows, on a robot 0.9 m tall and 1.4 m wide, which holds the room scanner's own rig.
 The outdoor one is really tilted by 6°.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from pypcd4 import PointCloud

from crl_shield.messages import ORIGIN, Cloud
from crl_shield.robot.sensors import CloudSensor, Mount3D
from crl_shield.safety.convex import DIRECTIONS
from crl_shield.sensing import floor, rays, relief

MOUNTS = {
    "room_scan1.pcd": Mount3D(z=1.27),
    "capture0001.pcd": Mount3D(z=0.76, optical=True),
    "outdoor_lidar.ply": Mount3D(z=1.98),
}
HEIGHT, RADIUS, HORIZON = 0.9, 0.7, 6.0
WAYS = np.exp(1j * math.tau * np.arange(rays.BEARINGS) / rays.BEARINGS)
COLOURS = {floor.DOUBTED: "#ffe082", floor.DROP: "#7b1fa2", floor.FLOOR: "#81c784"}


def read(path: Path) -> np.ndarray:
    if path.suffix == ".ply":
        body = path.read_bytes().partition(b"end_header\n")[2]
        return np.frombuffer(body, "<f4").reshape(-1, 4)[:, :3]
    cloud = PointCloud.from_path(path)
    return cloud.numpy().reshape(cloud.metadata.height, -1, 3)


def classified(points: np.ndarray, mount: Mount3D) -> tuple[np.ndarray, floor.Floor]:
    """The range of the nearest obstacle at each bearing, and the map of the floor."""
    seen = rays.reduce(Cloud(points), CloudSensor("", 10), mount, (0.0, 0.0, 0.0))
    body, blind = np.full((1, DIRECTIONS), RADIUS, np.float32), math.inf
    for _ in range(2):
        setting = relief.Setting(0.0, 0.0, mount.z, 0.01, 0.04, 0.04, blind, HORIZON)
        things, _, stretches, _, blind = relief.classify(
            *seen[:3], body, np.array([HEIGHT]), tuple(setting)
        )
    mapped = floor.Floor(0.056)
    mapped.stand(ORIGIN, body[0], 0.04, 0.0)
    mapped.take(stretches, np.full(rays.BEARINGS, np.inf), ORIGIN, 0.0)
    return things[:, relief.RANGE].min(axis=0), mapped


def placed(points: np.ndarray, mount: Mount3D) -> np.ndarray:
    points = points.reshape(-1, 3)
    return points[np.isfinite(points).all(axis=1)] @ mount.matrix[:3, :3].T + mount.matrix[:3, 3]


def main() -> None:
    import matplotlib.pyplot as plt

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    figure, axes = plt.subplots(2, 3, figsize=(15, 9.5), layout="constrained")
    for (name, mount), (raw, made) in zip(MOUNTS.items(), axes.T, strict=True):
        points = read(args.folder / name)
        nearest, mapped = classified(points, mount)
        low = placed(points, mount)
        low = low[(low[:, 2] < HEIGHT) & (np.hypot(low[:, 0], low[:, 1]) < HORIZON)]
        x, y, z = low[np.argsort(low[:, 2])].T
        raw.scatter(x, y, c=z, s=0.5, vmin=-0.3, vmax=HEIGHT, cmap="turbo")
        raw.set(title=f"{name}, by height", aspect=1)
        for state, colour in COLOURS.items():
            cells = (np.argwhere(mapped.states == state) + mapped.corner) * mapped.cell
            made.scatter(*cells.T, s=12, marker="s", color=colour, linewidths=0)
        things = nearest[nearest < HORIZON] * WAYS[nearest < HORIZON]
        made.scatter(things.real, things.imag, s=5, color="red", zorder=3)
        made.set(xlim=raw.get_xlim(), ylim=raw.get_ylim(), aspect=1)
    figure.supxlabel("Green is floor, red an obstacle, yellow in doubt, and purple a drop.")
    figure.savefig(args.output, dpi=85)


if __name__ == "__main__":
    main()
