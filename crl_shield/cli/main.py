"""The command line. Each command's module is imported only when it runs."""

import json
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from crl_shield.cli.arguments import parser
from crl_shield.support.errors import ShieldError


class Report(NamedTuple):
    """What a command returns: the JSON object, the same for people, and the exit status."""

    values: dict[str, Any]
    text: str
    status: int = 0


def _printable(text: str) -> str:
    """Names from a bag must not reach the terminal as control sequences."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        report: Report = import_module(f"crl_shield.cli.{args.command}").run(args)
    except (ShieldError, OSError) as error:
        print(_printable(f"crl-shield: error: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print("crl-shield: interrupted", *interrupt.args, sep="; ", file=sys.stderr)
        return 130
    with suppress(BrokenPipeError):  # as in `crl-shield info BAG | head`
        print(json.dumps(report.values) if args.json else _printable(report.text), flush=True)
    return report.status
