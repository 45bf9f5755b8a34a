"""The `emergency_stop` topic and its service, from the node's start to its end."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from crl_shield.decision import Finding
from crl_shield.nodes import common
from crl_shield.nodes.stop_file import SavedStop, StopFile
from crl_shield.nodes.stop_rule import QUIET, StopRule, Word
from crl_shield.nodes.wiring import full_name

TOPIC = "emergency_stop"
BEST_EFFORT = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
RELIABLE = QoSProfile(depth=1000)
HISTORY = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""Deep, or one publisher's latched `false` would displace another's `true`."""
LATCHED_WAIT, LONGEST_WAIT = 3.0, 10.0
"""The start waits so long for a latched publisher that says nothing, and for all publishers, s."""
STALL = 0.25
"""A longer time between two looks is time in which the node did not listen, s."""
SAVE_AGAIN = 1.0
"""Seconds until a stop that could not be saved is tried again."""


class EmergencyStop:
    """Call `look` ten times a second. `changed` is called when `held` changes."""

    def __init__(self, node: Node, folder: Path | None, changed: Callable[[], None]) -> None:
        self._node, self._changed = node, changed
        self._topic = node.resolve_topic_name(TOPIC)
        self._rule, self._file = StopRule(), StopFile(folder) if folder else None
        self._now, self._looked_at, self._joined_at = 0.0, time.monotonic(), -math.inf
        self._names: dict[str, str] = {}
        self._present = self._durable = frozenset[str]()
        self._latched_words, self._save_at = 0, 0.0

        self._saved = self._file.load() if self._file else SavedStop()
        self._from_before = self._saved.held_by
        if self._from_before:
            self._rule.hold(*self._saved.publishers)
        self.held = self._rule.held
        for finding in self.findings():
            node.get_logger().error(f"{finding.detail}: {finding.fix}")

        self._listen(BEST_EFFORT, self._rule.hear)
        self._listen(RELIABLE, self._rule.hear_copy)
        self._listen(HISTORY, self._rule.hear_latched)
        node.create_service(Trigger, "~/release_emergency_stop", self._on_release)
        self.behind = self._heard = False
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._catching_up = node.create_timer(0.001, self._on_catching_up, clock=steady)

    def _listen(self, qos: QoSProfile, hear: Callable[[float, Word], None]) -> None:
        def on_message(message: Bool, info: dict[str, Any]) -> None:
            self._read_graph()
            among = self._durable if qos is HISTORY else self._present
            if gid := info.get("publisher_gid"):
                among = frozenset([_id(gid["data"])])
            self._heard = True
            self._latched_words += qos is HISTORY
            number = info.get("publication_sequence_number")
            hear(self._now, Word(message.data, among, bool(gid), number))
            self._update()

        tells_info = hasattr(Subscription, "CallbackType")  # Humble's does not
        callback = on_message if tells_info else lambda message: on_message(message, {})
        common.subscription(self._node, Bool, TOPIC, callback, qos)

    def _read_graph(self) -> None:
        now = time.monotonic()
        self._now, self._looked_at = self._now + min(now - self._looked_at, STALL), now
        found = self._node.get_publishers_info_by_topic(self._topic)
        publishers = {_id(each.endpoint_gid): each for each in found}
        if publishers.keys() - self._names.keys():
            self._joined_at = self._now
        self._present = frozenset(publishers)
        self._durable = frozenset(
            key
            for key, each in publishers.items()
            if each.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
        )
        holders = set().union(*self._rule.holders())
        self._names = {key: name for key, name in self._names.items() if key in holders} | {
            key: full_name(each.node_namespace, each.node_name)
            for key, each in publishers.items()
            if common.has_found_us(each)
        }

    def look(self) -> None:
        self._read_graph()
        self._update()

    def _update(self) -> None:
        self._rule.update(self._now, self._present)
        if self.held != self._rule.held:
            self.held, self._from_before = self._rule.held, ()
            self._changed()  # first, because the disk may be slow
        if not self._file:
            return
        stop = SavedStop(self.held_by(), tuple(self._rule.sure_holders(self._now)))
        retry = self.held and self._file.error and self._now > self._save_at
        if stop != self._saved or retry:
            self._saved, self._save_at = stop, self._now + SAVE_AGAIN
            self._file.save(stop)

    def known(self, discovery_time: float) -> bool:
        """Whether it has listened for long enough to have heard a stop that is being asserted."""
        if self._rule.starting:
            wait = LATCHED_WAIT if len(self._durable) > self._latched_words else QUIET
            heard_at = min(self._joined_at + wait, discovery_time + LONGEST_WAIT)
            self._rule.starting = self._now < heard_at or self._now < discovery_time
        return not self._rule.starting

    def catch_up(self) -> None:
        """The node has not spun for a while. It is `behind` until it has read what has queued."""
        self.behind = self._heard = True
        self._catching_up.reset()

    def _on_catching_up(self) -> None:
        """Between two calls, the executor takes a message from each subscription that has one."""
        self.behind, self._heard = self.behind and self._heard, False
        if not self.behind:
            self._catching_up.cancel()

    def adopt(self, cause: str) -> None:
        """Hold for a stop that was saved elsewhere, unless it has been released since."""
        if not (self.held or self._rule.was_released):
            self._rule.hold()
            self.held, self._from_before = True, (cause,)
            self._update()

    def held_by(self) -> tuple[str, ...]:
        if not self.held:
            return ()
        senders = (
            " or ".join(sorted({self._names[key] for key in among if key in self._names}))
            for among in self._rule.holders()
        )
        causes = {*self._from_before, *(f"`true` from {name}" for name in senders if name)}
        return tuple(sorted(causes)) or ("`true` from an unknown publisher",)

    def explanation(self) -> str:
        """What holds the stop, and what would release it."""
        first = "end that, then " if self._rule.asserted(self._now) else ""
        release = f"{first}publish `false` once on {self._topic}"
        return f"held by {', '.join(self.held_by())}; to release it, {release}"

    def findings(self) -> list[Finding]:
        if not (self._file and self._file.error):
            return []
        detail = f"{self._file.error}, so the node starts stopped"
        return [Finding("stop_not_saved", detail, "set a writable learned_dir, or persist:=false")]

    def _on_release(self, _: Any, response: Any) -> Any:
        self.look()
        response.success = self._rule.release(self._now)
        self._update()
        response.message = "released" if response.success else self.explanation()
        return response


def _id(gid: Any) -> str:
    return bytes(gid).hex()
