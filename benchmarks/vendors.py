"""`init`, `learn` and `certify` on vendors' files as they are, with no edit in between."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROBOTS = {
    "andino": [
        "share/andino_description/urdf/andino.urdf.xacro",
        "share/andino_control/config/andino_controllers.yaml",
        "share/andino_navigation/params/nav2_params.yaml",
    ],
    "husky": ["expanded/husky.urdf", "share/husky_control/config/control.yaml"],
    "mir100": [
        "share/mir_description/urdf/mir.urdf.xacro",
        "share/mir_description/config/diffdrive_controller.yaml",
    ],
    "rosbot_xl": ["rosbot_xl/rosbot_xl_mecanum.urdf", "rosbot_xl/mecanum_drive_controller.yaml"],
    "linorobot2_2wd": ["share/linorobot2_description/urdf/robots/2wd.urdf.xacro"],
    "linorobot2_mecanum": ["share/linorobot2_description/urdf/robots/mecanum.urdf.xacro"],
}


def timed(*arguments):
    """A command's JSON, with the seconds that it took by the clock and of one core."""
    start, used = time.monotonic(), sum(os.times()[2:4])
    command = [sys.executable, "-m", "crl_shield", *map(str, arguments), "--json", "--force"]
    done = subprocess.run(command, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.monotonic() - start, sum(os.times()[2:4]) - used


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vendors", type=Path, help="the folder of descriptions")
    parser.add_argument("output", type=Path, help="a folder for the profiles and barriers")
    parser.add_argument("--robots", nargs="+", choices=ROBOTS, default=[*ROBOTS])
    parser.add_argument("--episodes", type=int, default=300)
    parser.add_argument("--search", type=int, default=0)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    print("| Robot | `init` and `learn` | of one core | Episodes | Damage | Driven |")
    print("|---|---|---|---|---|---|")
    for robot in args.robots:
        profile = args.output / f"{robot}.yaml"
        init = timed("init", *(args.vendors / name for name in ROBOTS[robot]), "-o", profile)
        learn = timed("learn", profile, "--workers", 1)
        trials = "--episodes", args.episodes, "--search", args.search, "--workers", 1
        result, *_ = timed("certify", profile, *trials, "-o", profile.with_suffix(".json"))
        print(
            f"| {robot} | {init[1] + learn[1]:.0f} s | {init[2] + learn[2]:.0f} s "
            f"| {result['episodes']} | {result['damage']} | {result['distance_m']:.0f} m |",
            flush=True,
        )


if __name__ == "__main__":
    main()
