"""`crl-shield demo`"""

import sys
import time
from argparse import Namespace

from crl_shield.cli.main import Report
from crl_shield.cli.output import unused, writable
from crl_shield.support.errors import InputError, require
from crl_shield.support.paths import user_path


def run(args: Namespace) -> Report:
    require("demo", "rclpy", "pybullet", "matplotlib", "scipy", "rosbags", "mcap")
    import numpy as np

    from crl_shield.bags.audit import Audit
    from crl_shield.bags.bag import Bag
    from crl_shield.bags.report import write_report
    from crl_shield.cli.picture import animate, draw
    from crl_shield.nodes.demo import drive
    from crl_shield.robot.profile import load_profile
    from crl_shield.safety.convex import corners
    from crl_shield.shield.tables import load_barrier, outline_of
    from crl_shield.sim.simulator import Simulator
    from crl_shield.sim.worlds import world_maker

    picture = writable(args.picture or unused("crl_shield_demo", ".png", args.force), args.force)
    profile = load_profile(args.robot)
    load_barrier(profile, args.barrier)
    bag = user_path(
        args.bag or picture.with_name(time.strftime("crl_shield_demo_%Y_%m_%d-%H_%M_%S"))
    )
    if bag.exists():
        raise InputError(f"{bag} exists, and a bag is never overwritten: choose another --bag")
    page = unused(str(bag), ".audit.html", args.force)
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
            bag,
        )
    draw(world, drives, picture)
    with Bag(bag) as recorded:
        write_report(Audit(recorded, profile, args.barrier), page)

    animation = unused(str(picture.with_suffix("")), ".gif", args.force)
    animate(world, drives, corners(outline_of(profile)), animation)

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
    files = {"picture": picture, "animation": animation, "bag": bag, "report": page}
    return Report(
        values | {name: str(path) for name, path in files.items()},
        "\n".join([table, *(f"{name}: {path}" for name, path in files.items())]),
        status=int(bool(drives["shielded"].crashes)),
    )
