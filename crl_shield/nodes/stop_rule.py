"""When the emergency stop holds. Times are seconds for which the node has been listening.

Any `true` stops. A `false` releases only if it is deliberate, and nobody else still asserts:

- from a sender whose last word was `true`, it takes back that `true`;
- from anyone else it must be new, and must not go on repeating, as a heartbeat does.

Kilted's rclpy names a message's publisher, Jazzy's gives only the publisher's running count, and
Humble's gives nothing. So a `Sender` is a series of messages that seem to share a publisher, and a
message that fits several is put down to the one for which it changes nothing.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

QUIET = 1.5
"""A sender that is silent for this long has finished, unless it is known to be slower, s."""
SLOWEST = 10.0
"""Messages that are further apart than this are no heartbeat, s."""
BURST = 2.5
"""A deliberate `false` may be repeated for this long, s."""
COPY = 0.3
"""The copies of a message reach all subscriptions within this time, s."""
REMEMBERED = 50
"""The most senders to keep."""


class Word(NamedTuple):
    """A message on the topic."""

    stop: bool
    among: frozenset[str]
    """The ids of the publishers that may have sent it."""
    named: bool = False
    """Whether the middleware has said which did."""
    number: int | None = None
    """Its place in all that its publisher has sent, from 1."""


@dataclass(eq=False)
class Sender:
    last: Word
    heard_at: float = -math.inf
    silent_at: float = -math.inf
    """If it has not spoken again by then, it has finished."""
    began_at: float = -math.inf
    """When it began to repeat its last word."""
    releases: bool = False
    """Its `false` is deliberate so far, and waits for its turn."""
    takes_back: bool = False
    """That `false` follows its own `true`."""


class StopRule:
    def __init__(self) -> None:
        self._held = False
        self._senders: list[Sender] = []
        self._copies: list[tuple[float, Word]] = []
        self._recent: list[tuple[float, int | None]] = []
        self._latched: set[str] = set()
        self._present: frozenset[str] = frozenset()
        self.was_released = False
        self.starting = True
        """Meanwhile a stranger's `false` may be one that has been going on for long."""

    @property
    def held(self) -> bool:
        return self._held or bool(self._copies)

    def hold(self, *publishers: str) -> None:
        """Hold for a cause from before the start. These `publishers` said `true` then."""
        self._held = True
        self._senders += [Sender(Word(True, frozenset([each]))) for each in publishers]

    def hear(self, now: float, word: Word) -> None:
        """From the one subscription that hears every kind of publisher, and only what is new."""
        if word.stop:
            self._recent.append((now, word.number))
            self._copies = [copy for copy in self._copies if copy[1].number != word.number]
        self._take(now, word)

    def hear_copy(self, now: float, word: Word) -> None:
        """From a reliable subscription, which makes up for a `true` that `hear` has missed."""
        if word.stop and all(number != word.number for _, number in self._recent):
            self._copies.append((now, word))

    def hear_latched(self, now: float, word: Word) -> None:
        """From the subscription that also gets what was sent before. No `false` is new here."""
        self.hear_copy(now, word)
        if len(word.among) == 1 and word.stop:
            self._latched |= word.among
        elif len(word.among) == 1:  # a deeper history may hold a press that was long released
            self._latched -= word.among
            self._copies = [copy for copy in self._copies if copy[1].among != word.among]

    def _take(self, now: float, word: Word) -> None:
        sender = self._sender_of(now, word)
        if sender:
            self._senders.remove(sender)
            gap = now - sender.heard_at if sender.last.stop == word.stop else math.inf
            patience = QUIET + 1.1 * gap if gap < SLOWEST else QUIET
        else:  # one that has spoken unheard may be a slow heartbeat
            sender = Sender(word)
            patience = QUIET if word.stop else min(QUIET * (word.number or 1), SLOWEST)
        if word.stop:
            self._held = True
            for each in (sender, *self._senders):
                each.releases = each.takes_back = False
        elif sender.last.stop:
            sender.began_at, sender.releases, sender.takes_back = now, True, True
        elif now > sender.silent_at:
            sender.began_at, sender.releases = now, not self.starting
        elif now > sender.began_at + BURST and not sender.takes_back:
            sender.releases = False
        sender.last, sender.heard_at, sender.silent_at = word, now, now + patience
        self._senders = [sender, *self._senders[: REMEMBERED - 1]]

    def _sender_of(self, now: float, word: Word) -> Sender | None:
        gone = not word.among  # its publisher left before the message was read
        possible = [each for each in self._senders if gone or each.last.among & word.among]
        if word.named:
            return next(iter(possible), None)
        alike = [each for each in possible if each.last.stop == word.stop]
        # A publisher that has joined since a `true` may be the one that says `false` now.
        pressed = [
            each
            for each in possible
            if each.last.stop and not (word.stop or gone) and each.last.among == word.among
        ]
        if word.number is None:
            repeating = [each for each in alike if now <= each.silent_at]
            last_alike = max((each.heard_at for each in alike), default=-math.inf)
            unopposed = [each for each in pressed if each.heard_at >= last_alike]
            return next(iter(repeating + unopposed + _with(alike, word.among)), None)
        staying = [each for each in alike if now <= each.silent_at or each.last.among <= word.among]
        ranked = staying + pressed + alike
        following = [each for each in ranked if each.last.number == word.number - 1]
        restored = [each for each in ranked if each.last.number is None]
        after_a_loss = [each for each in alike if (each.last.number or 0) < word.number]
        return next(iter(following + restored + after_a_loss), None)

    def update(self, now: float, present: frozenset[str]) -> None:
        """Call it often, with the ids of the topic's publishers."""
        self._present = present
        self._latched &= present
        self._recent = [each for each in self._recent if now < each[0] + COPY]
        while self._copies and now > self._copies[0][0] + COPY:
            self._take(now, self._copies.pop(0)[1])
        for sender in self._senders:
            if sender.releases and not self._copies and now >= self._turn(sender):
                if not self._latched and not (sender.takes_back and self._others_hold(sender)):
                    self._release()
                sender.releases = sender.takes_back = False

    def _turn(self, sender: Sender) -> float:
        """When it is clear that nobody repeats `true`, and that this `false` is no heartbeat."""
        if not sender.takes_back:
            clear = sender.silent_at
        elif len(sender.last.among) > 1:  # if it was another's, the `true` may come again
            clear = sender.began_at + QUIET
        else:  # if it is latched, its copy has yet to arrive
            clear = sender.began_at + (QUIET if self._latched else 0.0)
        return max([clear, *(each.silent_at for each in self._senders if each.last.stop)])

    def _others_hold(self, sender: Sender) -> bool:
        """Whether another publisher is still there, and has not taken its `true` back."""
        own = sender.last.among if len(sender.last.among) == 1 else frozenset()
        return any(own != among <= self._present for among in self.holders() if among)

    def _release(self) -> None:
        self.was_released |= self._held
        self._held = False
        self._senders = [each for each in self._senders if not each.last.stop]

    def release(self, now: float) -> bool:
        """On an operator's request. It fails while the stop is asserted."""
        if self.asserted(now):
            return False
        self._release()
        return True

    def asserted(self, now: float) -> bool:
        """Whether someone has only just said `true`, or keeps it latched."""
        repeating = any(each.last.stop and now < each.silent_at for each in self._senders)
        return repeating or bool(self._latched or self._copies)

    def holders(self) -> list[frozenset[str]]:
        """For each `true` that stands, the publishers that may have sent it."""
        words = [each.last for each in self._senders] + [word for _, word in self._copies]
        return [word.among for word in words if word.stop]

    def sure_holders(self, now: float) -> list[str]:
        """The publishers that are known to hold the stop, and may take it back after a restart."""
        # A `true` whose publisher left at once looks like that of a heartbeat that remains.
        beating = [
            each.last.among for each in self._senders if not each.last.stop and now < each.silent_at
        ]
        alone = [among for among in self.holders() if len(among) == 1]
        return sorted(set().union(*alone) - set().union(*beating))


def _with(senders: list[Sender], among: frozenset[str]) -> list[Sender]:
    return [each for each in senders if each.last.among == among]
