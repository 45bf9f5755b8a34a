"""`crl-shield demo`"""

import sys
from argparse import Namespace

from crl_shield.cli.main import Report
from crl_shield.cli.output import writable
from crl_shield.errors import require


def run(args: Namespace) -> Report:
    require("demo", "rclpy", "pybullet", "matplotlib")
    import numpy as np

    from crl_shield.cli.picture import draw
    from crl_shield.nodes.demo import drive
    from crl_shield.profile import load_profile
    from crl_shield.shield.core import load_barrier
    from crl_shield.sim.simulator import Simulator
    from crl_shield.sim.worlds import world_maker

    picture, profile = writable(args.picture, replace=True), load_profile(args.robot)
    load_barrier(profile, args.barrier)
    with Simulator(profile) as sim:
        world = world_maker(args.world)(np.random.default_rng(args.seed), sim.physics.radius)

    drives = {}
    for name in ("unshielded", "shielded"):
        print(f"driving {name} for {args.seconds:g} s ...", file=sys.stderr)
        drives[name] = drive(
            name == "shielded",
            args.robot,
            args.barrier,
            args.world,
            args.driver,
            args.seed,
            args.seconds,
        )
    draw(world, drives, picture)

    both = drives.values()
    rows: dict[str, list[str]] = {
        "": list(drives),
        "crashes": [str(len(each.crashes)) for each in both],
        "distance": [f"{each.distance:.1f} m" for each in both],
        "mean speed": [f"{each.distance / each.seconds:.2f} m/s" for each in both],
    }
    table = "\n".join("{:12}{:>12}{:>12}".format(name, *row) for name, row in rows.items())
    values = {
        name: {"damage": len(each.crashes), "distance_m": round(each.distance, 2)}
        for name, each in drives.items()
    }
    return Report(
        {**values, "picture": str(picture)},
        f"{table}\npicture: {picture}",
        status=int(bool(drives["shielded"].crashes)),
    )
