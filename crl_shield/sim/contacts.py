"""Contacts between the robot and people, judged from the ground truth."""

import cmath
import math
from typing import NamedTuple, Protocol

import numpy as np

from crl_shield.messages import Odometry
from crl_shield.sim.physics import Physics
from crl_shield.sim.sight import Sight

AT_REST = 0.1
"""A robot whose rim is no faster than this is at rest, m/s."""
HIDDEN_SPEED = 0.3
"""The most that its rim may do in a contact with someone who was hidden, m/s."""
HARMLESS = ("touches_at_rest", "hidden_contacts", "out_of_sight_contacts")
"""The kinds of contact that keep to the rule."""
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

    began: float
    first_speed: float
    """The `speed` that it began with."""
    person: int
    speed: float
    """Of the robot's rim, m/s."""
    in_view: bool
    out_of_sight: bool
    """They came from where no lidar looks, and the robot was not driving that way."""
    bearing: float
    """Of the person in the base frame, rad."""

    @property
    def at_rest(self) -> bool:
        return self.speed <= AT_REST

    @property
    def damage(self) -> bool:
        """Whether it breaks the rule."""
        return not self.out_of_sight and self.speed > (AT_REST if self.in_view else HIDDEN_SPEED)

    @property
    def kind(self) -> str:
        """`damage`, or one of `HARMLESS`."""
        return "damage" if self.damage else HARMLESS[0 if self.at_rest else 1 + self.out_of_sight]


class Referee:
    """Moves the people, and keeps who has been touched."""

    def __init__(self, movers: Movers, sight: Sight, physics: Physics, time: float) -> None:
        self.movers, self.sight, self._physics, self._time = movers, sight, physics, time
        self.contacts: list[Contact] = []
        self.closest = math.inf
        """The least gap to anyone while a contact with them would have been damage, m."""
        self.near = True
        self._latest: dict[int, tuple[int, float]] = {}
        """Per person, the index of their last contact, and when they were last touched."""

    def advance(self, time: float, robot: Odometry) -> list[Contact]:
        """Move on to `time`. Returns the contacts that have just begun to break the rule."""
        movers, centre = self.movers, complex(robot.x, robot.y)
        velocity = complex(robot.linear, robot.lateral) * cmath.rect(1, robot.yaw)
        movers.advance(time - self._time, centre, velocity)
        self._time, moving = time, self._physics.rim_speed(robot) > AT_REST
        least_gaps = np.abs(movers.places - centre) - (self._physics.radius + movers.radius)
        least = least_gaps.min()
        self.near = least < NEAR
        worth_a_look = max(self.closest, 0.0) if moving else 0.0
        if least > worth_a_look:
            return []
        damage = []
        for person in np.flatnonzero(least_gaps <= worth_a_look).tolist():
            place, contact = movers.places[person], self._if_touched(person, robot)
            gap, away = self._physics.gap(place.real, place.imag, movers.radius)
            if contact.damage:
                self.closest = min(self.closest, gap)
            if gap <= 0:
                movers.bump(person, away)
                if self._is_new_damage(contact):
                    damage.append(contact)
        return damage

    def _if_touched(self, person: int, robot: Odometry) -> Contact:
        sight, now, speed = self.sight, self._time, self._physics.rim_speed(robot)
        out_of_sight, velocity = (
            sight.out_of_sight(person, now),
            complex(robot.linear, robot.lateral),
        )
        if out_of_sight and abs(velocity) > HIDDEN_SPEED:
            ahead = velocity / abs(velocity) * (self._physics.radius + self.movers.radius)
            out_of_sight = bool(sight.watches(np.array([ahead]))[0])
        bearing = cmath.phase(in_base_frame(robot, self.movers.places)[person])
        return Contact(now, speed, person, speed, sight.in_view(person, now), out_of_sight, bearing)

    def _is_new_damage(self, contact: Contact) -> bool:
        """Keep one record per contact. A robot that drives on during a touch makes it damage."""
        index, touched = self._latest.get(contact.person, (0, -math.inf))
        begins = contact.began - touched >= APART
        if begins:
            index = len(self.contacts)
            self.contacts.append(contact)
        self._latest[contact.person] = index, contact.began
        old = self.contacts[index]
        if (contact.damage, not contact.at_rest) > (old.damage, not old.at_rest):
            self.contacts[index] = contact._replace(began=old.began, first_speed=old.first_speed)
        return contact.damage and (begins or not old.damage)


def in_base_frame(robot: Odometry, places: np.ndarray) -> np.ndarray:
    return (places - complex(robot.x, robot.y)) * cmath.rect(1, -robot.yaw)
