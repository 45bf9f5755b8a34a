"""`crl-shield info`"""

from argparse import Namespace
from typing import Any

from crl_shield.bags.bag import Bag
from crl_shield.cli.main import Report
from crl_shield.cli.output import completeness


def run(args: Namespace) -> Report:
    with Bag(args.bag) as bag:
        first = last = 0
        for number, (time, _, _) in enumerate(bag.records()):
            first, last = min(first, time) if number else time, max(last, time)
    topics = {
        name: {"type": topic.type, "messages": bag.counts[name]}
        for name, topic in sorted(bag.topics.items())
    }
    declared = None if bag.declared is None else bag.declared.total()
    values: dict[str, Any] = {
        "messages": bag.counts.total(),
        "declared": declared,
        "complete": not bag.problems,
        "problems": bag.problems,
        "start": first * 1e-9,
        "seconds": (last - first) * 1e-9,
        "topics": topics,
    }
    width = max(map(len, topics), default=0)
    lines = [
        "{messages} messages in {seconds:.1f} s".format(**values)
        + f"; {declared} declared" * (declared is not None),
        *(
            f"  {name:{width}} {topic['messages']:>9}  {topic['type']}"
            for name, topic in topics.items()
        ),
        *completeness(bag.problems),
    ]
    return Report(values, "\n".join(lines))
