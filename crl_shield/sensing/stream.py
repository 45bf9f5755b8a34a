"""When a sensor's message was taken, and whether the sensor is still alive.

One stream cannot tell lateness from an offset of its clock, so stamps that lag are late. Only
stamps in the future, or older than any transport explains, are taken for another clock's.
"""

import math
from dataclasses import dataclass

from crl_shield.decision import Reason

MAX_DELAY = 1.0
"""An older message is not used, s."""
OTHER_CLOCK = 300.0
"""No transport delays a message by this much all at once, s."""
EARLY = 0.1
"""A stamp may be this far ahead without a skew: a simulation's clock arrives in steps, s."""
STEP_BACK = 1.0
"""A stamp that goes back by less than this is a repeat or out of order, s."""
DRIFT, DRIFT_BAND = 0.002, 0.02
"""A skewed clock may lose DRIFT s per s, but only in delays below DRIFT_BAND s."""
LONGEST_WAIT = 1.0
"""The most that measured gaps can stretch a timeout to, s."""


@dataclass
class Stream:
    least_timeout: float
    offset: float
    """What the profile says to add to the stamps, s."""
    silence: Reason
    """Why there is no usable message, once `expires` has passed."""
    fault: Reason | None = None
    """What is wrong with the last message."""
    expires: float = -math.inf
    skew: float = 0.0
    """How far the stamps' clock is behind ours, s."""
    delay: float = 0.0
    """Of the last message, s."""
    gap: float = 0.0
    """The longest recent time between two messages, s."""
    arrived: float = -math.inf
    stamp: float = -math.inf
    lag: float = 0.0
    """Our clock less the last stamp, s."""

    @property
    def timeout(self) -> float:
        return max(self.least_timeout, min(2 * self.gap, LONGEST_WAIT))

    def taken(self, now: float, stamp: float) -> float | None:
        """The message's time by our clock, or None for a repeat. A stamp of 0 is unknown."""
        if stamp and self.stamp - STEP_BACK < stamp <= self.stamp:
            return None
        elapsed, self.arrived = now - self.arrived, now
        if elapsed <= LONGEST_WAIT:
            self.gap = max(elapsed, self.gap * (1 - elapsed / 10))
        self.delay = self._delay(now - stamp - self.offset, stamp, elapsed) if stamp else 0.0
        return now - self.delay

    def our_time(self, now: float, stamp: float) -> float:
        """The time of another message by this sensor's clock, taken to be recent."""
        return min(max(stamp + self.offset + self.skew, now - MAX_DELAY), now) if stamp else now

    def _delay(self, lag: float, stamp: float, elapsed: float) -> float:
        before, self.lag = self.lag, lag
        if abs(lag - before) > OTHER_CLOCK:
            self.skew = lag if abs(lag) > OTHER_CLOCK else 0.0
        elif stamp < self.stamp and -EARLY <= lag <= OTHER_CLOCK:
            self.skew = 0.0  # its clock has been set
        delay = lag - self.skew
        if delay < -EARLY:
            if before - self.skew >= -EARLY:
                return 0.0  # one stamp in the future may be a glitch
            self.skew = max(lag, before)
        elif self.skew and delay < DRIFT_BAND:
            self.skew += min(delay, DRIFT * min(elapsed, LONGEST_WAIT))
        self.stamp = stamp
        return max(lag - self.skew, 0.0)

    def refresh(self, stale: Reason) -> None:
        """A message has been used. `stale` names what it means if no other follows."""
        self.expires, self.silence, self.fault = self.arrived + self.timeout, stale, None

    def problem(self, now: float) -> Reason | None:
        return self.fault or (self.silence if now > self.expires else None)
