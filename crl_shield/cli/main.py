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


def _hang_up(*_: object) -> None:
    """A closed terminal is a Ctrl-C. The shell and the kernel each tell of it, and the second
    signal must not cut short what is being saved."""
    signal.signal(signal.SIGHUP, lambda *_: None)
    raise KeyboardInterrupt


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under `nohup`
        signal.signal(signal.SIGHUP, _hang_up)
    try:
        report: Report = import_module(f"crl_shield.cli.{args.command}").run(args)
    except (ShieldError, OSError) as error:
        print(_printable(f"crl-shield: error: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        with suppress(OSError):  # the terminal may be gone
            print("crl-shield: interrupted", *interrupt.args, sep="; ", file=sys.stderr)
        return 130
    with suppress(BrokenPipeError):  # as in `crl-shield info BAG | head`
        print(json.dumps(report.values) if args.json else _printable(report.text), flush=True)
    return report.status
