"""The shield's journal on `~/journal`. It is written only while someone listens."""

import array
import math
import time
from typing import TYPE_CHECKING

from rclpy.node import Node
from std_msgs.msg import UInt8MultiArray

from crl_shield.nodes.common import publisher

if TYPE_CHECKING:
    from crl_shield.calibration.store import Store

SOON, NOW_AND_THEN = 0.5, 30.0
"""Wall-clock seconds until the state is repeated: for a listener that may have missed the first
page, and from then on, so that a lost page or a trimmed bag costs little."""


class JournalTopic:
    def __init__(self, node: Node, store: "Store") -> None:
        from crl_shield.bags.journal import Journal  # numba: not before the first stop is sent

        self._node, self._journal = node, Journal(store.shield, store.base)
        self.call, self.restate = self._journal.call, self._journal.restate
        self._pages = publisher(node, UInt8MultiArray, "~/journal", 200)
        self._listeners, self._due = 0, math.inf

    def __enter__(self) -> "JournalTopic":
        return self

    def __exit__(self, *_: object) -> None:
        self._node.destroy_publisher(self._pages)

    def look(self) -> None:
        listeners = self._pages.get_subscription_count()
        if listeners > self._listeners or (listeners and time.monotonic() > self._due):
            self._due = time.monotonic() + (SOON if listeners > self._listeners else NOW_AND_THEN)
            self.restate()
        self._listeners, self._journal.on = listeners, listeners > 0

    def suspend(self) -> None:
        """Until the next `look`."""
        self._listeners, self._journal.on = 0, False

    def flush(self) -> None:
        if page := self._journal.page():
            self._pages.publish(UInt8MultiArray(data=array.array("B", page)))
