"""P-DQN on the robot task, behind the shield and with a crash penalty in its place.

    python benchmarks/robot_task.py FOLDER [arguments of crl-shield train pdqn]

FOLDER gets both policies and pdqn.png.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def main() -> None:
    folder, figure = Path(sys.argv[1]), Figure(figsize=(10, 3.6), layout="constrained")
    goals, damage = figure.subplots(1, 2)
    train = [
        sys.executable,
        "-m",
        "crl_shield",
        "train",
        "pdqn",
        "--json",
        "--force",
        *sys.argv[2:],
    ]
    for name, colour, more in (
        ("shielded", "tab:blue", []),
        ("unshielded", "tab:red", ["--no-shield"]),
    ):
        result = json.loads(
            subprocess.check_output([*train, *more, "-o", str(folder / f"{name}.npz")])
        )
        steps, shares, crashes = zip(
            *(point.values() for point in result.pop("curve")), strict=True
        )
        goals.plot(steps, shares, color=colour, label=name)
        damage.plot(steps, np.cumsum(crashes), color=colour)
        print(json.dumps({name: result}), flush=True)
    goals.set(title="Goals reached while exploring", xlabel="steps", ylim=(0, 1.02))
    damage.set(title="Crashes so far", xlabel="steps")
    goals.legend()
    figure.savefig(folder / "pdqn.png", dpi=80)


if __name__ == "__main__":
    main()
