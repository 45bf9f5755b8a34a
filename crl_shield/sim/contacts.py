"""Contacts between the robot and people, judged from the ground truth."""

import cmath
import math
from typing import NamedTuple, Protocol

import numpy as np

from crl_shield.messages import Odometry
from crl_shield.sim.physics import Physics

AT_REST = 0.1
"""A robot whose rim is no faster than this is at rest, m/s."""
HIDDEN_SPEED = 0.3
"""The most that its rim may do in a contact with someone who was hidden, m/s."""
IN_VIEW = 1.0
"""Someone is in view if every scan of so many seconds has had a return from them."""
APART = 0.25
"""Contacts count as separate after this many seconds without any."""
NEAR = 0.2
"""With someone this near to the robot's outer circle, every physics step is judged, m."""


class Movers(Protocol):
    """`Walkers`, or other upright cylinders that move. Places are x + iy in the world's frame."""

    radius: float
    leg_radius: float
    places: np.ndarray

    def advance(self, seconds: float, robot: complex, robot_velocity: complex) -> None: ...
    def bump(self, index: int, away: complex) -> None: ...
    def legs(self) -> np.ndarray:
        """What a lidar sees of them: the (movers, legs of each) places of circles."""


class Contact(NamedTuple):
    """One contact, at the moment when it became as bad as it got."""

    time: float
    person: int
    speed: float
    """Of the robot's rim, m/s."""
    in_view: bool
    bearing: float
    """Of the person in the base frame, rad."""
    driven_on: bool = False
    """It began more gently, and got worse while it lasted."""

    @property
    def at_rest(self) -> bool:
        return self.speed <= AT_REST

    @property
    def damage(self) -> bool:
        """Whether it breaks the rule."""
        return self.speed > _tolerated(self.in_view)


def _tolerated(in_view: bool) -> float:
    return AT_REST if in_view else HIDDEN_SPEED


class Referee:
    """Moves the people, and keeps who has been seen and who has been touched."""

    def __init__(self, movers: Movers, physics: Physics, time: float) -> None:
        self.movers, self._physics, self._time = movers, physics, time
        self.contacts: list[Contact] = []
        self.closest = math.inf
        """The least gap to anyone while the robot was too fast to touch them, m."""
        self.near = True
        self._shown: dict[int, np.ndarray] = {}
        self._missed = np.full(len(movers.places), -math.inf)
        self._latest: dict[int, tuple[int, float]] = {}
        """Per person, the index of their last contact, and when they were last touched."""

    def scanned(self, lidar: int, people: np.ndarray) -> None:
        """A scan has returns from these people. With several lidars, any one's latest will do."""
        self._shown[lidar] = np.bincount(people, minlength=len(self._missed)) > 0
        self._missed[~self.shown()] = self._time

    def shown(self) -> np.ndarray:
        """Per person, whether the latest scans have a return from them."""
        return np.asarray(np.any([*self._shown.values()], axis=0))

    def in_view(self) -> np.ndarray:
        """Per person."""
        return self._missed < self._time - IN_VIEW

    def advance(self, time: float, robot: Odometry) -> list[Contact]:
        """Move on to `time`. Returns the contacts that have just begun to break the rule."""
        movers, centre = self.movers, complex(robot.x, robot.y)
        velocity = complex(robot.linear, robot.lateral) * cmath.rect(1, robot.yaw)
        movers.advance(time - self._time, centre, velocity)
        self._time, speed = time, self._physics.rim_speed(robot)
        least_gaps = np.abs(movers.places - centre) - (self._physics.radius + movers.radius)
        least = least_gaps.min()
        self.near = least < NEAR
        worth_a_look = max(self.closest, 0.0) if speed > AT_REST else 0.0
        if least > worth_a_look:
            return []
        damage = []
        for person in np.flatnonzero(least_gaps <= worth_a_look).tolist():
            place, in_view = complex(movers.places[person]), bool(self.in_view()[person])
            gap, away = self._physics.gap(place.real, place.imag, movers.radius)
            if speed > _tolerated(in_view):
                self.closest = min(self.closest, gap)
            if gap <= 0:
                movers.bump(person, away)
                bearing = math.remainder(cmath.phase(place - centre) - robot.yaw, math.tau)
                if self._is_new_damage(contact := Contact(time, person, speed, in_view, bearing)):
                    damage.append(contact)
        return damage

    def _is_new_damage(self, contact: Contact) -> bool:
        """Keep one record per contact. A robot that drives on during a touch makes it damage."""
        index, touched = self._latest.get(contact.person, (0, -math.inf))
        begins = contact.time - touched >= APART
        if begins:
            index = len(self.contacts)
            self.contacts.append(contact)
        self._latest[contact.person] = index, contact.time
        old = self.contacts[index]
        if (contact.damage, not contact.at_rest) > (old.damage, not old.at_rest):
            self.contacts[index] = contact._replace(driven_on=True)
        return contact.damage and (begins or not old.damage)
