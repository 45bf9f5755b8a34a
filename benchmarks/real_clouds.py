"""What the shield makes of three real clouds: a picture of the floor and the obstacles in each.

    python benchmarks/real_clouds.py DATA/clouds -o clouds.png

The files do not say how the sensors were mounted. Each is taken to be level, at the height that its
floor shows, on a robot 0.9 m tall. The outdoor one is really tilted by 6°.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from pypcd4 import PointCloud

from crl_shield.messages import Cloud
from crl_shield.robot.sensors import CloudSensor, Mount3D
from crl_shield.safety.convex import DIRECTIONS
from crl_shield.sensing import rays, relief
from crl_shield.sensing.floor_profile import Stretch

MOUNTS = {
    "room_scan1.pcd": Mount3D(z=1.27),
    "capture0001.pcd": Mount3D(z=0.76, optical=True),
    "outdoor_lidar.ply": Mount3D(z=1.98),
}
HEIGHT, RADIUS, HORIZON = 0.9, 0.35, 6.0
WAYS = np.exp(1j * math.tau * np.arange(rays.BEARINGS) / rays.BEARINGS)
COLOURS = dict(zip(Stretch, ("#4caf50", "#4caf50", "#c8e6c9", "#ffe082", "#7b1fa2"), strict=True))


def read(path: Path) -> np.ndarray:
    if path.suffix == ".ply":
        body = path.read_bytes().partition(b"end_header\n")[2]
        return np.frombuffer(body, "<f4").reshape(-1, 4)[:, :3]
    cloud = PointCloud.from_path(path)
    return cloud.numpy().reshape(cloud.metadata.height, -1, 3)


def classified(points: np.ndarray, mount: Mount3D) -> tuple[np.ndarray, np.ndarray]:
    """The range of the nearest obstacle at each bearing, and the floor's stretches."""
    seen = rays.reduce(Cloud(points), CloudSensor("", 10), mount, (0.0, 0.0, 0.0))
    body, blind = np.full((1, DIRECTIONS), RADIUS, np.float32), math.inf
    for _ in range(2):
        setting = relief.Setting(0.0, 0.0, mount.z, 0.01, 0.04, 0.04, blind, HORIZON)
        things, _, stretches, _, blind = relief.classify(
            *seen[:3], body, np.array([HEIGHT]), tuple(setting)
        )
    return things[:, relief.RANGE].min(axis=0), stretches


def placed(points: np.ndarray, mount: Mount3D) -> np.ndarray:
    points = points.reshape(-1, 3)
    return points[np.isfinite(points).all(axis=1)] @ mount.matrix[:3, :3].T + mount.matrix[:3, 3]


def main() -> None:
    import matplotlib.pyplot as plt
    from matplotlib.collections import LineCollection

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    figure, axes = plt.subplots(2, 3, figsize=(15, 9.5), layout="constrained")
    for (name, mount), (raw, made) in zip(MOUNTS.items(), axes.T, strict=True):
        points = read(args.folder / name)
        nearest, stretches = classified(points, mount)
        low = placed(points, mount)
        low = low[(low[:, 2] < HEIGHT) & (np.hypot(low[:, 0], low[:, 1]) < HORIZON)]
        x, y, z = low[np.argsort(low[:, 2])].T
        raw.scatter(x, y, c=z, s=0.5, vmin=-0.3, vmax=HEIGHT, cmap="turbo")
        raw.set(title=f"{name}: points below {HEIGHT} m, by height", aspect=1)
        ends = stretches[:, 1:3] * WAYS[stretches[:, :1].astype(int)]
        colours = [COLOURS[Stretch(what)] for what in stretches[:, 3]]
        made.add_collection(LineCollection(np.dstack([ends.real, ends.imag]), colors=colours))
        things = nearest[nearest < HORIZON] * WAYS[nearest < HORIZON]
        made.scatter(things.real, things.imag, s=5, color="red", zorder=3)
        made.set(xlim=raw.get_xlim(), ylim=raw.get_ylim(), aspect=1)
        made.set_title("green: floor; red: obstacle; yellow: in doubt; purple: drop")
    figure.savefig(args.output, dpi=85)


if __name__ == "__main__":
    main()
