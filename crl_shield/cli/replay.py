"""`crl-shield replay`"""

import os
import sys
from argparse import Namespace

from crl_shield.cli.main import Report
from crl_shield.cli.output import completeness
from crl_shield.support.errors import ShieldError, require
from crl_shield.support.parameters import ReplayParameters
from crl_shield.support.processes import node_process, parameters


def run(args: Namespace) -> Report:
    require("ros", "rclpy")
    from crl_shield.bags.replay import NAMESPACE, REMAPPINGS, stage
    from crl_shield.bags.sources import KINDS
    from crl_shield.nodes import common
    from crl_shield.nodes.replay_node import ReplayNode

    topics = {role: " ".join(getattr(args, role) or ()) for role in KINDS}
    topics |= {"odom": args.odom or "", "commands": args.commands or ""}
    settings = ReplayParameters(args.robot, str(args.bag), args.rate, **topics)
    namespace = f"{NAMESPACE}_{os.getpid()}"
    words = [
        word for old, new in [("__ns", namespace), *REMAPPINGS] for word in ("-r", f"{old}:={new}")
    ]
    with (
        stage(settings, args.barrier, args.cmd_vel) as (sources, values),
        node_process("shield", *words, *parameters(**values), log=sys.stderr) as shield,
    ):
        print(f"replaying below {namespace}", file=sys.stderr)
        node = common.spin(
            lambda: ReplayNode(settings, namespace),
            ReplayNode.finish,
            lambda node: node.done or shield.poll() is not None,
            [],
        )
        if shield.poll() is not None:
            raise ShieldError("shield_node ended")
    if not node.done:
        raise KeyboardInterrupt
    problems, count = node.bag.problems, node.reasons.total()
    lines = [
        f"{node.commands} commands, {count} interventions",
        *sources.notes,
        *completeness(problems),
    ]
    lines += [f"the shield did not answer {node.unanswered} of them"] * bool(node.unanswered)
    values = {"commands": node.commands, "interventions": count, "reasons": dict(node.reasons)}
    values |= {"unanswered": node.unanswered, "assumptions": sources.notes}
    return Report({**values, "complete": not problems, "problems": problems}, "\n".join(lines))
