"""When a sensor's message was taken, and whether the sensor is still alive."""

import math

from crl_shield.shield.decision import Reason

SETTLE = 1.0
"""Stamps that lag for this long are a skewed clock and no longer late messages, s."""


class Stream:
    """Age goes by arrival. Stamps only reveal repeats, and delay beyond the stream's usual."""

    def __init__(self, timeout: float, missing: Reason) -> None:
        self.timeout = timeout
        self.expires = -math.inf
        self.fault: Reason | None = missing
        """What was wrong with the last message, or that there has been none."""
        self.skew = 0.0
        """How far the stamps are behind our clock, if that is too far to be delay, s."""
        self._stamp = self._late_since = math.nan

    def taken(self, now: float, stamp: float) -> float | None:
        """The message's time by our clock, or None if it is a repeat or too late to use."""
        if not stamp:
            return now
        previous, delay = self._stamp, now - stamp - self.skew
        if previous - SETTLE < stamp <= previous:
            return None
        self._stamp = stamp
        if delay > self.timeout and not math.isnan(previous):
            if math.isnan(self._late_since):
                self._late_since = now
            if now - self._late_since < SETTLE:
                return None
        self._late_since = math.nan
        if not 0 <= delay <= self.timeout:
            self.skew = 0.0 if 0 <= now - stamp <= self.timeout else now - stamp
        elif self.skew:
            self.skew += 0.02 * delay  # clocks that disagree also drift
        return min(stamp + self.skew, now)

    def refresh(self, now: float, fault: Reason | None) -> None:
        self.expires, self.fault = now + self.timeout, fault
