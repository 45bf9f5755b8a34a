"""`crl-shield train`"""

from argparse import Namespace
from importlib import import_module

from crl_shield.cli.main import Report
from crl_shield.support.errors import require


def run(args: Namespace) -> Report:
    require("sim", "pybullet", "scipy", "PIL", "tqdm")
    report: Report = import_module(f"crl_shield.cli.train_{args.learner}").run(args)
    return report
