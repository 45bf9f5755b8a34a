"""The faults and latches that stop the robot whatever its surroundings are."""

import math
from dataclasses import dataclass, field

from crl_shield.decision import Reason
from crl_shield.messages import Command
from crl_shield.shield.bumper import Bumper

LINGER = 1.0
"""Without commands, stops are repeated for this long; then the shield goes quiet, s."""
HOLD = 0.5
"""Damage or a clock jump stops the robot for this long, s."""
CONTACT_LASTS = 30.0
"""Allowed contact lapses after this long unless it is renewed, s."""
FORGIVEN = 600.0
"""For so many seconds of driving, a budget that is not spent gets one damage back."""


@dataclass
class Supervisor:
    damage_budget: int
    damage_count: int = 0
    bumps: int = 0
    emergency_stop: bool = False
    now: float = -math.inf
    held_by: Reason = Reason.STARTING
    held_until: float = -math.inf
    driven: float = 0.0
    """Seconds towards forgiving a damage."""
    bumper: Bumper = field(default_factory=Bumper)
    contact_until: float = -math.inf
    command: Command | None = None
    commanded_at: float = -math.inf
    quiet_at: float = math.nan

    def advance(self, now: float, moving: bool) -> bool:
        """Returns False if the clock has jumped or resumed, so that all earlier times are void."""
        elapsed, self.now, paused = now - self.now, now, self.held_until == math.inf
        # A leap forwards matters only to a robot that has been moving unwatched.
        if elapsed >= 0 and not (elapsed > HOLD and moving) and not (paused and elapsed):
            if moving and 0 < self.damage_count <= self.damage_budget:
                forgiven, self.driven = divmod(self.driven + elapsed, FORGIVEN)
                self.damage_count -= int(forgiven)
            return True
        self.held_by = Reason.CLOCK_PAUSED if paused else Reason.CLOCK_JUMP
        self.held_until, self.command, self.quiet_at = now + HOLD, None, math.nan
        self.contact_until = self.commanded_at = -math.inf
        self.bumper.forget_times()
        return False

    def pause(self) -> None:
        self.held_by, self.held_until = Reason.CLOCK_PAUSED, math.inf

    def allow_contact(self, allowed: bool) -> None:
        self.contact_until = self.now + CONTACT_LASTS if allowed else -math.inf

    def damage(self, counts: bool) -> None:
        """A new bump stops the robot. The robot's own doing `counts` against the budget."""
        self.held_by, self.held_until = Reason.DAMAGE, max(self.now + HOLD, self.held_until)
        self.bumps, self.damage_count = self.bumps + 1, self.damage_count + counts

    def forgive(self, counted: bool) -> None:
        """The last bump has turned out to be meant."""
        self.damage_count = max(self.damage_count - counted, 0)

    def commanded(self, command: Command, timeout: float) -> None:
        self.command, self.commanded_at = command, self.now
        self.quiet_at = self.now + timeout + LINGER

    def without_command(self) -> Reason | None:
        """Why a stop is sent when no command stands; None once it is time to go quiet."""
        if self.now >= self.quiet_at:
            return None
        if math.isnan(self.quiet_at):
            self.quiet_at = self.now + LINGER
        return Reason.COMMAND_TIMEOUT if self.command else self.held_by

    def fault(self, now: float) -> Reason | None:
        if self.emergency_stop:
            return Reason.EMERGENCY_STOP
        if self.damage_count > self.damage_budget:
            return Reason.BUDGET_SPENT
        return self.held_by if now < self.held_until else None
