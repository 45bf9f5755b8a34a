"""`crl-shield record`"""

import time
from argparse import Namespace

from crl_shield.cli.main import Report
from crl_shield.support.errors import require
from crl_shield.support.parameters import RecordParameters


def run(args: Namespace) -> Report:
    require("ros", "rclpy")
    from crl_shield.nodes import common
    from crl_shield.nodes.record_node import RecordNode

    settings = RecordParameters(
        args.robot, args.output or args.bag, " ".join(args.topic or ()), args.all
    )
    end = time.monotonic() + args.seconds
    node = common.spin(
        lambda: RecordNode(settings, args.namespace),
        RecordNode.finish,
        lambda _: time.monotonic() > end,
        [],
    )
    counts, folder = node.writer.counts, node.writer.folder
    values = {
        "bag": str(folder),
        "messages": counts.total(),
        "topics": dict(sorted(counts.items())),
    }
    return Report(values, f"{counts.total()} messages on {len(counts)} topics in {folder}")
