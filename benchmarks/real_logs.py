"""The shield on logs of real robots: what it would have done, and why.

    python benchmarks/real_logs.py FOLDER

A log of scans alone has no command to judge, so there the robot is asked to drive at 0.2 m/s.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

from page import table

from crl_shield import Shield
from crl_shield.bags.bag import Bag
from crl_shield.bags.calls import from_topics
from crl_shield.bags.sources import find_sources
from crl_shield.robot.profile import load_profile
from crl_shield.robot.sensors import Mount

PROBE = 0.2, 0.0
ROBOTS = {"hokuyo": "turtlebot4", "neato": "turtlebot4", "turtlebot3": "turtlebot3_burger"}
"""By the start of a log's folder name: the built-in robot that is most like the one recorded."""


def logs(folder: Path) -> list[Path]:
    return sorted(
        [*folder.rglob("*.bag"), *(file.parent for file in folder.rglob("metadata.yaml"))]
    )


def decisions(path: Path) -> list[tuple]:
    """The time, the command and the decision, for each command."""
    robot = next(name for start, name in ROBOTS.items() if path.parent.name.startswith(start))
    profile, found = load_profile(robot), []
    if path.parent.name == "hokuyo":  # it looks ahead, and no TF says so
        profile = replace(
            profile, lidar=(replace(profile.lidar[0], mount=Mount(), range_min=0.02),)
        )
    with Bag(path) as bag:
        sources = find_sources(bag, profile, {})
        shield = Shield(sources.profile, learning=False, shadow=bool(sources.commands))
        for method, (now, *values) in from_topics(bag, sources):
            if method == "filter":
                asked = tuple(values) if sources.commands else PROBE
                found.append((now, asked, shield.filter(now, *asked)))
            else:
                getattr(shield, method)(now, *values)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rows = []
    for path in logs(parser.parse_args().folder):
        found, changed, stopped = decisions(path), Counter(), Counter()
        for _, asked, decision in found:
            if asked != decision[:2]:
                changed[decision.reason.value] += 1
                stopped[decision.reason.value] += not any(decision[:2])
        text = ", ".join(
            f"{name} {count} ({stopped[name]})" for name, count in changed.most_common()
        )
        rows.append([f"{path.parent.name}/{path.stem}", len(found), text or "none"])
    table(["Log", "Commands", "Changed (of which stopped)"], rows)


if __name__ == "__main__":
    main()
