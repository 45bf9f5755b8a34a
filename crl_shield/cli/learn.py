"""`crl-shield learn`"""

import time
from argparse import Namespace
from pathlib import Path

from crl_shield.cli.inspect import describe
from crl_shield.cli.main import Report
from crl_shield.cli.output import completeness, unused, writable
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.support.errors import InputError, require
from crl_shield.support.resources import is_built_in


def run(args: Namespace) -> Report:
    profile, start = load_profile(args.robot), time.monotonic()
    own = profile.own_barrier
    default = Path(own.name) if is_built_in(args.robot) else own
    if args.from_bag:
        return _from_bag(
            args,
            profile,
            writable(args.output or default.with_suffix(".tightened.npz"), args.force),
        )
    if any((args.barrier, args.scan, args.cloud, args.range, args.odom, args.commands, args.clock)):
        raise InputError("--barrier and the topics' names go with --from-bag")
    require("sim", "pybullet", "matplotlib")
    from crl_shield.cli.zones import draw_zones
    from crl_shield.evidence.learn import learn
    from crl_shield.evidence.road_test import cautions
    from crl_shield.evidence.workers import RunOptions

    output = writable(args.output or default, args.force)
    picture = args.picture or unused(str(output.with_suffix("")), ".png", args.force)
    picture = writable(picture, args.force)
    barrier = learn(profile, args.seed, where=RunOptions(args.workers, args.ray, progress=True))
    barrier.save(output)
    draw_zones(profile, barrier, picture)
    values, text, _ = describe(barrier)
    seconds, notes = round(time.monotonic() - start, 1), cautions(profile)
    values |= {"output": str(output), "picture": str(picture), "notes": notes, "seconds": seconds}
    lines = [text, *(f"note: {note}" for note in notes)]
    lines.append(f"learned in {seconds:.0f} s and saved to {output}; its zones are in {picture}")
    return Report(values, "\n".join(lines))


def _from_bag(args: Namespace, profile: Profile, output: Path) -> Report:
    from crl_shield.bags.bag import Bag
    from crl_shield.bags.sources import find_sources
    from crl_shield.bags.tighten import Tightening
    from crl_shield.shield.tables import load_barrier

    result = Tightening(load_barrier(profile, args.barrier))
    notes = list[str]()
    problems = list[str]()
    for path in args.from_bag:
        with Bag(path) as bag:
            if output.resolve().is_relative_to(bag.path.resolve()):
                raise InputError(f"{output} would change the bag: choose another --output")
            result.take(bag, sources := find_sources(bag, profile, vars(args), motors=True))
        notes, problems = notes + sources.notes, problems + bag.problems
    result.barrier.save(output)
    coverage = result.coverage()
    lines = [f"{result.stops} stops; the barrier was tightened {result.overruns} times"]
    lines += [
        f"  {motion:9} {low:.2f} to {high:.2f} {unit:5}  stops: {count or 'none, NOT COVERED'}"
        for motion, low, high, unit, count in coverage
    ]
    lines += [f"  {count} more not used: {why}" for why, count in result.unused.items()]
    if not (result.stops or result.unused):
        lines.append("  the commands never fall to zero from a moving one, so there is no stop")
    lines += [*dict.fromkeys(notes), *completeness(problems), f"saved to {output}"]
    values = {
        "stops": result.stops,
        "unused": dict(result.unused),
        "tightened": result.overruns,
        "coverage": [band._asdict() for band in coverage],
        "complete": not problems,
        "problems": problems,
        "output": str(output),
    }
    return Report(values, "\n".join(lines))
