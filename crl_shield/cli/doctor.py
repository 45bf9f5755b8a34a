"""`crl-shield doctor`"""

from argparse import Namespace

from crl_shield.cli.main import Report
from crl_shield.nodes.doctor import examine


def run(args: Namespace) -> Report:
    findings, notes = examine(args.namespace, args.seconds)
    lines = [f"{each.fault}: {each.detail}\n  fix: {each.fix}" for each in findings]
    return Report(
        {"findings": [finding._asdict() for finding in findings], "notes": notes},
        "\n".join([*(lines or ["no fault found"]), *(f"note: {note}" for note in notes)]),
        status=int(bool(findings)),
    )
