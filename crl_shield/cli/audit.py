"""`crl-shield audit`"""

import csv
import io
from argparse import Namespace
from contextlib import ExitStack
from typing import Any

from crl_shield.bags.bag import Bag
from crl_shield.cli.main import Report
from crl_shield.cli.output import completeness, outside, unused
from crl_shield.robot.profile import load_profile
from crl_shield.support.atomic import replacing
from crl_shield.support.errors import InputError


def run(args: Namespace) -> Report:
    profile = load_profile(args.robot)
    if args.start >= args.end:
        raise InputError("--start must come before --end")
    with Bag(args.bag) as bag, ExitStack() as files:
        from crl_shield.bags.audit import Audit, columns
        from crl_shield.bags.report import write_report
        from crl_shield.bags.sources import TYPES

        name = bag.path.resolve().name if bag.path.is_dir() else bag.path.stem
        page = outside(bag.path, args.output or unused(name, ".audit.html", args.force), args.force)
        row = None
        if args.csv:
            table = outside(bag.path, args.csv, args.force)
            if table.resolve() == page.resolve():
                raise InputError("--csv and --output must be different files")
            file = files.enter_context(replacing(table))
            text = io.TextIOWrapper(file, "utf-8", newline="")
            files.callback(text.detach)
            (row := csv.writer(text).writerow)(columns(profile))
        named = {role: getattr(args, role) for role in TYPES}
        audit = Audit(
            bag,
            profile,
            args.barrier,
            named,
            what_if=args.what_if,
            window=(args.start, args.end),
            row=row,
        )
        write_report(audit, page)
    values = {**audit.summary(), "report": str(page)}
    return Report(values, describe(values))


def describe(values: dict[str, Any]) -> str:
    reasons = ", ".join(f"{reason} {count}" for reason, count in values["reasons"].items())
    lines = [
        f"{values['commands']} commands, {values['interventions']} interventions"
        + f" ({reasons})" * bool(reasons),
        "{seconds:.1f} s, {distance_m:.1f} m, damage: {damage}, gaps: {sensor_gaps}".format(
            **values
        ),
    ]
    if values["reproduced"] is not None:
        lines.append(
            "{reproduced} of its {decisions} decisions reproduced exactly".format(**values)
        )
    return "\n".join(
        [
            *lines,
            *(
                f"{each['fault']}: {each['detail']}\n  fix: {each['fix']}"
                for each in values["findings"]
            ),
            *values["assumptions"],
            *completeness(values["problems"]),
            f"report: {values['report']}",
        ]
    )
