"""Choosing what to send in place of a command. A selector only proposes: the check decides.

A bad selector therefore costs progress, and never safety.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crl_shield.bases.grid import rim_speed_of
from crl_shield.messages import Command, scaled
from crl_shield.safety.check import NOTHING
from crl_shield.safety.hazards import CREEP, SPREAD
from crl_shield.sensing.people import GENTLE
from crl_shield.shield.foresight import giving_way
from crl_shield.shield.situation import Situation

SLOWER = 0.75, 0.5
"""The shares of a command that are proposed after it, before the speeds that movers tolerate."""


class Proposals(NamedTuple):
    commands: Iterable[Command]
    """Best first. If the check refuses them all, the shield brakes."""
    culprit: int = NOTHING
    """The hazard that the command was given up for, if the selector knows."""


Selector = Callable[[Situation, Command], Proposals]


@dataclass(frozen=True)
class NearestCommand:
    """Yields to people, then proposes the nearest command that will pass what stands still and
    that leaves room for a slower one next. In case a mover rules that out, slower ones follow."""

    steer: bool

    def __call__(self, situation: Situation, command: Command) -> Proposals:
        tables, margin, hazards, span, slack, velocity, blind_time = situation
        still, person = np.count_nonzero(hazards[:, SPREAD] == 0), NOTHING
        if still < len(hazards):
            command, person = giving_way(situation, command, self.steer)
        motion = tables.grid.block(span), span[2:4], slack, velocity, blind_time
        state = *motion, tables.radius, margin
        search = tables.sweeps[:], tables.padded, tables.grid[:3], hazards[:still], state
        nearest, culprit = tables.base.nearest(search, command, self.steer)
        return Proposals(
            _ever_slower(nearest, tables.radius), person if culprit == NOTHING else culprit
        )


def _ever_slower(command: Command, radius: float) -> Iterator[Command]:
    """A command, and then the same arc at lower speeds."""
    yield command
    speed = rim_speed_of(command, radius)
    for slower in (*(share * speed for share in SLOWER if share * speed > GENTLE), GENTLE, CREEP):
        if slower <= speed:
            yield scaled(command, 0.99 * slower / speed)
