"""What a shield sees, and what a stop needs, for displays."""

from typing import NamedTuple

import numpy as np

from crl_shield.bases.differential import Span
from crl_shield.messages import Command, Pose
from crl_shield.safety import check
from crl_shield.safety.hazards import KIND, PADDED, Kind
from crl_shield.shield.situation import Situation
from crl_shield.shield.tables import AHEAD


class Scene(NamedTuple):
    """Regions are supports, one for each part of the footprint. All is in the base frame."""

    pose: Pose
    """Of the base frame in the odometry frame."""
    footprint: np.ndarray
    needed: np.ndarray
    """What a stop needs, pad included. Empty if it is untried."""
    ahead: np.ndarray
    """The same with the room that the selector wants for driving on."""
    hits: np.ndarray
    """(n, 2) points that a lidar has returned."""
    hidden: np.ndarray
    """(n, 2) other hazards: marks, vanished surfaces, and the edge of what has been seen."""

    @classmethod
    def of(cls, situation: Situation, pose: Pose, command: Command) -> "Scene":
        tables, span = situation.tables, situation.span.including(*command)
        rows, parts = tables.grid.rows(span), tables.sweeps.parts
        own = tables.grid.rows(Span(command[0], command[0], command[1], command[1]))
        needed = tables.sweeps.regions[:, rows].max(axis=1)
        ahead = tables.padded[AHEAD][:, own].max(axis=1)
        if np.isinf(needed).any():
            needed = ahead = needed[:0]
        for i in range(len(needed)):
            needed[i] = check.with_pad(needed[i], parts[i], situation.margin)
            ahead[i] = np.maximum(ahead[i], needed[i])
            check.loosen(needed[i], situation.slack)
            check.loosen(ahead[i], situation.slack)
        hazards = situation.hazards[situation.hazards[:, PADDED] > 0].astype(float)
        returned = hazards[:, KIND] == Kind.OBSTACLE
        return cls(pose, parts, needed, ahead, hazards[returned, :2], hazards[~returned, :2])
