"""`crl-shield merge`"""

from argparse import Namespace
from functools import reduce

from crl_shield.cli.inspect import describe
from crl_shield.cli.main import Report
from crl_shield.cli.output import writable
from crl_shield.shield.barrier import TubeBarrier


def run(args: Namespace) -> Report:
    output = writable(args.output, args.force)
    union = reduce(TubeBarrier.merged, map(TubeBarrier.load, args.barriers))
    union.save(output)
    values, text, _ = describe(union)
    return Report({**values, "output": str(output)}, f"{text}\nsaved to {output}")
