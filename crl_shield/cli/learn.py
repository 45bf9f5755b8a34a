"""`crl-shield learn`"""

import time
from argparse import Namespace
from pathlib import Path

from crl_shield.cli.inspect import describe
from crl_shield.cli.main import Report
from crl_shield.cli.output import writable
from crl_shield.profile import load_profile
from crl_shield.resources import built_in_robots
from crl_shield.sim.learn import learn


def run(args: Namespace) -> Report:
    profile, start = load_profile(args.robot), time.monotonic()
    own = profile.own_barrier
    default = Path(own.name) if args.robot in built_in_robots() else own
    output = writable(args.output or default, args.force)
    barrier = learn(profile, args.seed, workers=args.workers, progress=True)
    barrier.save(output)
    values, text, _ = describe(barrier)
    seconds = round(time.monotonic() - start, 1)
    return Report(
        {**values, "output": str(output), "seconds": seconds},
        f"{text}\nlearned in {seconds:.0f} s and saved to {output}",
    )
