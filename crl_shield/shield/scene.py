"""What a shield sees, and what a stop needs, for displays."""

from typing import NamedTuple

import numpy as np

from crl_shield.bases.grid import Span
from crl_shield.bases.search import AHEAD
from crl_shield.messages import Command, Pose
from crl_shield.safety import check
from crl_shield.safety.hazards import AGE, KIND, PADDED, RADIUS, SPREAD, VX, VY, Kind, X, Y
from crl_shield.sensing.surroundings import Surroundings
from crl_shield.sensing.views import View
from crl_shield.shield.situation import Situation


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
    """(n, 2) points that a sensor has returned."""
    hidden: np.ndarray
    """(n, 2) other hazards: marks, drops, vanished surfaces, and the edge of what has been seen."""
    people: np.ndarray
    """(n, 5) tracks: x and y in m, the velocity over the floor in m/s, and the radius in m."""

    @classmethod
    def of(cls, situation: Situation, pose: Pose, command: Command) -> "Scene":
        tables, span = situation.tables, situation.span.including(*command)
        rows, parts = tables.grid.rows(span), tables.sweeps.parts
        own = tables.grid.rows(Span.of(*command))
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
        seen = np.isin(hazards[:, KIND], (Kind.OBSTACLE, Kind.OVERHEAD))
        of_people = np.isin(hazards[:, KIND], (Kind.PERSON, Kind.BLIND_CORNER, Kind.STANDING))
        hits, hidden = hazards[seen, :2], hazards[~(seen | of_people), :2]
        return cls(pose, parts, needed, ahead, hits, hidden, people_of(hazards))


class Outlook(NamedTuple):
    """For planning beyond the next stop. Its frame is the odometry's, held to the scans."""

    pose: Pose
    views: list[View]
    """The last of each sensor."""
    fitted: list[View]
    """Those of them that can show the robot's own motion."""

    @classmethod
    def of(cls, around: Surroundings, now: float) -> "Outlook":
        trackers = [each for each in around.trackers if len(each.view.ranges)]
        fitted = [each.view for each in trackers if each.corrects_pose]
        return cls(around.motion.pose(now), [each.view for each in trackers], fitted)


def people_of(hazards: np.ndarray) -> np.ndarray:
    """`Scene.people`, each where it is expected by now."""
    tracks = hazards[(hazards[:, KIND] == Kind.PERSON) & (hazards[:, SPREAD] > 0)].astype(float)
    tracks[:, [X, Y]] += tracks[:, [VX, VY]] * tracks[:, [AGE]]
    return tracks[:, [X, Y, VX, VY, RADIUS]]
