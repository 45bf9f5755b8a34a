"""The only way through the shield: a proposal that passes the check, or else a stop."""

import itertools
import math

import numpy as np

from crl_shield.decision import Decision, Reason
from crl_shield.messages import Command
from crl_shield.safety.check import NOTHING, UNTRIED
from crl_shield.safety.hazards import CREEP, KIND, SPREAD, TOLERATES, VX, Kind
from crl_shield.shield.selector import Selector
from crl_shield.shield.situation import Situation

MOST_PROPOSALS = 16
"""No more are checked, which bounds the time of a decision."""
_REASONS = [Reason.__members__.get(kind.name, Reason.OBSTACLE) for kind in Kind]


def decide(strict: Situation, asked: Command, select: Selector, contact_allowed: bool) -> Decision:
    base = strict.tables.base
    wanted = base.limited(asked)
    situation = strict._replace(hazards=_touchable(strict.hazards)) if contact_allowed else strict
    proposals, culprit = select(situation, wanted) if any(wanted) else ([], NOTHING)
    for proposal in itertools.islice(proposals, MOST_PROPOSALS):
        command = tuple(map(float, proposal))
        if math.isfinite(sum(command)) and base.limited(command) == command:
            room, nearest = situation.room(command)
            if room > 0 or not any(command):
                break
    else:
        command = base.brake if any(wanted) else wanted
        room, nearest = situation.room(command)

    # What is sent is settled. The rest only says why.
    margin = strict.room(command)[0] if contact_allowed else room
    if command != wanted:
        reason = _reason(situation, situation.room(wanted)[1] if culprit == NOTHING else culprit)
    elif room <= 0 and situation.span.moves:  # it brakes as asked, and may be too late
        reason = _reason(situation, nearest)
    elif margin <= 0 and any(command):
        reason = Reason.CONTACT_ALLOWED
    else:
        reason = Reason.SAFE if wanted == asked else Reason.LIMITED
    return Decision.of(command, reason, math.nan if margin == -math.inf else margin)


def _touchable(hazards: np.ndarray) -> np.ndarray:
    """While contact is allowed, all that stands still tolerates a creep, but people and drops."""
    touchable = hazards.copy()
    barred = hazards[:, VX : SPREAD + 1].any(axis=1)
    barred |= (hazards[:, KIND] == Kind.PERSON) | (hazards[:, KIND] == Kind.DROP)
    touchable[~barred, TOLERATES] = np.maximum(hazards[~barred, TOLERATES], CREEP)
    touchable.flags.writeable = False
    return touchable


def _reason(situation: Situation, hazard: int) -> Reason:
    if 0 <= hazard < len(situation.hazards):
        return _REASONS[int(situation.hazards[hazard, KIND])]
    return Reason.UNTRIED if hazard == UNTRIED else Reason.OBSTACLE
