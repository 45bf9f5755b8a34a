"""Deciding for a robot that may only back off from its pressed bumper, or only creep by leeway."""

from crl_shield.bases.grid import rim_speed_of
from crl_shield.bases.search import CREEPING
from crl_shield.decision import Decision, Reason
from crl_shield.messages import Command, scaled
from crl_shield.shield.gate import decide
from crl_shield.shield.selector import Proposals, Selector
from crl_shield.shield.situation import Situation
from crl_shield.shield.state import State


def decide_confined(
    state: State, situation: Situation, asked: Command, select: Selector, contact_allowed: bool
) -> Decision:
    bumper, travelled = state.supervisor.bumper, state.surroundings.motion.travelled
    base, radius = situation.tables.base, situation.tables.radius
    pressed = bumper.pressed(state.supervisor.now)

    def confined(command: Command) -> Command:
        away = bumper.backing_off(command, radius, travelled) if pressed else command
        if not state.leeway.granted and (any(away) or not contact_allowed):
            return away
        command = command if contact_allowed else away
        return scaled(command, CREEPING / max(rim_speed_of(command, radius), CREEPING))

    def propose(situation: Situation, command: Command) -> Proposals:
        commands, culprit = select(situation, command)
        return Proposals(map(confined, commands), culprit)

    if not any(wanted := confined(asked[: len(base.brake)])):
        return Decision.of(base.brake, Reason.BUMPER_HELD)
    decision = decide(situation, wanted, propose, contact_allowed)
    if decision.reason is Reason.SAFE and wanted != asked:
        return decision._replace(reason=Reason.BACKING_OFF if pressed else Reason.CRAMPED)
    return decision
