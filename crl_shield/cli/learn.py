"""`crl-shield learn`"""

import time
from argparse import Namespace
from pathlib import Path

from crl_shield.cli.inspect import describe
from crl_shield.cli.main import Report
from crl_shield.cli.output import completeness, writable
from crl_shield.errors import InputError
from crl_shield.profile import Profile, load_profile
from crl_shield.resources import built_in_robots


def run(args: Namespace) -> Report:
    profile, start = load_profile(args.robot), time.monotonic()
    own = profile.own_barrier
    default = Path(own.name) if args.robot in built_in_robots() else own
    if args.from_bag:
        return _from_bag(
            args,
            profile,
            writable(args.output or default.with_suffix(".tightened.npz"), args.force),
        )
    if args.barrier or args.odom or args.commands or args.clock:
        raise InputError("--barrier and the topics' names go with --from-bag")
    from crl_shield.sim.learn import learn

    output = writable(args.output or default, args.force)
    barrier = learn(profile, args.seed, workers=args.workers, progress=True)
    barrier.save(output)
    values, text, _ = describe(barrier)
    seconds = round(time.monotonic() - start, 1)
    return Report(
        {**values, "output": str(output), "seconds": seconds},
        f"{text}\nlearned in {seconds:.0f} s and saved to {output}",
    )


def _from_bag(args: Namespace, profile: Profile, output: Path) -> Report:
    from crl_shield.bags.bag import Bag
    from crl_shield.bags.sources import find_sources
    from crl_shield.bags.tighten import tighten

    with Bag(args.from_bag) as bag:
        if output.resolve().is_relative_to(bag.path.resolve()):
            raise InputError(f"{output} would change the bag: choose another --output")
        sources = find_sources(bag, profile, vars(args), motors=True)
        barrier, stops, overruns, coverage = tighten(bag, sources, args.barrier)
    barrier.save(output)
    lines = [f"{stops} stops in the log; the barrier was tightened {overruns} times"]
    lines += [
        f"  {motion:9} {low:.2f} to {high:.2f} {unit:5}  {f'{count} stops' if count else 'NOT COVERED'}"
        for motion, low, high, unit, count in coverage
    ]
    lines += [*sources.notes, *completeness(bag.problems), f"saved to {output}"]
    values = {
        "stops": stops,
        "tightened": overruns,
        "coverage": [band._asdict() for band in coverage],
    }
    values |= {"complete": not bag.problems, "problems": bag.problems, "output": str(output)}
    return Report(values, "\n".join(lines))
