"""What a bag stores about a topic: its type's definition and its publishers' QoS."""

import re
from typing import Any

from crl_shield.bags.writer import RELIABLE
from crl_shield.nodes.damage import message_class

_FIELD = re.compile(r"(?:(sequence)<)?([\w/]+)(?:<(\d+)>)?(?:, (\d+))?>?(\[\d+\])?")
_NAMES = {"boolean": "bool", "octet": "byte", "float": "float32", "double": "float64"}


def definition(name: str) -> str:
    """In the `ros2msg` encoding of MCAP's registry: the type, then each one that it uses."""
    blocks, wanted = list[str](), [name.replace("/msg/", "/")]
    for each in wanted:
        lines = [f"{'=' * 80}\nMSG: {each}"] if blocks else []
        for field, kind in message_class(each).get_fields_and_field_types().items():
            match = _FIELD.fullmatch(kind)
            assert match, kind
            sequence, element, longest, most, fixed = match.groups("")
            if "/" in element and element not in wanted:
                wanted.append(element)
            count = f"[{most and f'<={most}'}]" if sequence else fixed
            lines.append(
                f"{_NAMES.get(element, element)}{longest and f'<={longest}'}{count} {field}"
            )
        blocks.append("".join(f"{line}\n" for line in lines))
    return "".join(blocks)


def offer(qos: Any) -> dict[str, Any]:
    """Discovery does not tell a publisher's history, so that stays unknown, as in rosbag2."""
    policies = {
        name: int(getattr(qos, name)) for name in ("reliability", "durability", "liveliness")
    }
    durations = {
        name: dict(zip(("sec", "nsec"), divmod(getattr(qos, name).nanoseconds, 10**9), strict=True))
        for name in ("deadline", "lifespan", "liveliness_lease_duration")
    }
    return {**RELIABLE, **policies, **durations}


def type_hash(publisher: Any) -> str:
    found = getattr(publisher, "topic_type_hash", None)  # not on Humble
    return (
        f"RIHS{found.version:02}_{bytes(found.value).hex()}" if found and found.version > 0 else ""
    )
