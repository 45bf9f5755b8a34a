"""The damage signal over time: a new bump, or a bumper that stays pressed or chatters.

While it does, no other bump can be felt, so the robot may only back off.
"""

import math
from dataclasses import dataclass

from crl_shield.decision import Finding
from crl_shield.messages import Command

SAME = 0.5
"""A signal within so many seconds of the last is the same press."""
CHATTER = 2.0
"""The same, if the last one came at rest or was itself a repeat."""
BACK_OFF_SPEED, BACK_OFF = 0.2, 0.5
"""In m/s and m."""
NAMED_AFTER = 1.0
"""Seconds of one press."""


@dataclass
class Bumper:
    last: float = -math.inf
    patience: float = SAME
    since: float = -math.inf
    until: float = -math.inf
    """It counts as pressed from `since` until then."""
    way: Command = (1.0, 0.0, 0.0)
    """The motion (v, ω, u) that pressed it, of size 1: either driving or turning."""
    travelled: float = -math.inf
    """`Motion.travelled` when it was pressed."""

    def signal(self, now: float, command: Command | None, radius: float, travelled: float) -> bool:
        """Returns whether it is a new bump. `command` is what moves the robot, if anything."""
        gap, self.last = now - self.last, now
        if gap < self.patience:
            self.patience, self.until = CHATTER, max(now + max(SAME, 1.5 * gap), self.until)
            return False
        if command:
            v, w, u = (*command, 0.0)[:3]
            speed = math.hypot(v, u)
            drives = speed >= radius * abs(w) / 2
            self.way = (v / speed, 0.0, u / speed) if drives else (0.0, math.copysign(1, w), 0.0)
        elif travelled - self.travelled > 0.1:
            self.way = (1.0, 0.0, 0.0)  # most bumpers are at the front
        self.patience, self.since, self.travelled = SAME if command else CHATTER, now, travelled
        return True

    def forget_times(self) -> None:
        self.last = self.until = -math.inf

    def pressed(self, now: float) -> bool:
        return now < self.until

    @property
    def long(self) -> bool:
        """Whether the last press has lasted for longer than a bump does."""
        return self.last - self.since >= NAMED_AFTER

    def backing_off(self, command: Command, radius: float, travelled: float) -> Command:
        """The part of a command that undoes the motion that pressed it; after a turn, reversing."""
        (v, w, u), (drove, turned, strafed) = (*command, 0.0)[:3], self.way
        away = (0.0, 0.0, 0.0)
        if travelled - self.travelled < BACK_OFF:
            drove = 1.0 if turned else drove
            if (back := -v * drove - u * strafed) > 0:
                speed = min(back, BACK_OFF_SPEED)
                away = 0.0 - speed * drove, 0.0, 0.0 - speed * strafed
            elif w * turned < 0:
                away = 0.0, math.copysign(min(abs(w), BACK_OFF_SPEED / radius), w), 0.0
        return away[: len(command)]

    def findings(self, now: float) -> list[Finding]:
        if not (self.pressed(now) and self.long):
            return []
        detail = "the damage signal stays on or chatters, so the robot can only back off"
        return [Finding("bumper_held", detail, "free the bumper, or check its switch and wiring")]
