"""People on two legs, who run their errands. They are circles, and no bodies in PyBullet.

Places and velocities are complex numbers, x + iy in the world's frame.
"""

import cmath
import itertools
import math
from collections.abc import Iterator

import numpy as np
from numba import njit

from crl_shield.sim.world import HALF_X, HALF_Y, RADIUS, YAW, Errand, Walker, World, X, Y

BODY, LEG = 0.25, 0.06
"""The radius of the disc that the robot must not touch, and of a leg, which the lidar sees, m."""
HIP = 0.09
"""From the middle of the body to each leg, sideways, m."""
SWING = math.sqrt((BODY - LEG) ** 2 - HIP**2)
"""How far a leg swings ahead and behind at a full stride, m. It stays within the body's disc."""
SPEEDS = (0.6, 2.0)
"""The slowest and the fastest walk, m/s."""
ACCELERATION = 1.5
"""The bound on speeding up, slowing down and turning together, m/s²."""
PIVOT = 4.0
"""How fast the hips turn to face the way, rad/s."""
THINK = 0.1
"""A walker chooses a velocity this often, s."""
LOOK, ELBOW_ROOM = 2.0, 0.1
"""A walker steers round what lies this far ahead, and leaves it this much room, m."""
FOLLOW_GAP = 0.6
"""What a heedful follower leaves between itself and the robot, m."""
STARTLED = 3.0
"""Anyone heeds the robot for this long after bumping into it, s."""


class Walkers:
    """Nobody enters a wall or exceeds `ACCELERATION`, but whoever walks into the robot stops dead.

    They steer round each other, and may brush shoulders. For up to `hold` s they stand until the
    robot has moved, so that an episode does not depend on how long its controller takes to start.
    """

    radius, leg_radius = BODY, LEG

    def __init__(self, world: World, robot_radius: float, hold: float = 0.0) -> None:
        self._obstacles, self._robot_radius = world.obstacles, robot_radius
        self.places = np.array([complex(each.x, each.y) for each in world.walkers], complex)
        self.velocities = np.zeros_like(self.places)
        self._robot, self._robot_velocity = complex(*world.start[:2]), 0j
        self._time, self._thought, self._hold = 0.0, 0.0, hold
        self._bumped = [-math.inf] * len(self.places)
        self._minds = [*itertools.starmap(self._mind, enumerate(world.walkers))]
        self._think()
        self.velocities = self._wanted.copy()  # they were on their way before the episode began
        ways = [complex(each.errands[0].x, each.errands[0].y) for each in world.walkers]
        self._headings = np.angle(ways - self.places)
        self._phases = np.arange(len(self.places), dtype=float)

    def advance(self, seconds: float, robot: complex, robot_velocity: complex) -> None:
        self._time += seconds
        self._robot, self._robot_velocity = robot, robot_velocity
        gait = self._headings, self._phases
        _walk(self._obstacles, self.places, self.velocities, self._wanted, *gait, seconds)
        if self._time >= self._thought + THINK - 1e-9:
            self._thought += THINK
            self._think()

    def bump(self, index: int, away: complex) -> None:
        """This walker touches the robot, and would come free in the direction `away`."""
        self._bumped[index] = self._time
        if (self.velocities[index] * away.conjugate()).real < 0:
            self.velocities[index] = 0

    def legs(self) -> np.ndarray:
        """Their (walkers, 2) places."""
        return _legs(self.places, self.velocities, self._headings, self._phases)

    def _think(self) -> None:
        self._wanted = np.array([next(mind) for mind in self._minds], complex)

    def _startled(self, index: int) -> bool:
        return self._time < self._bumped[index] + STARTLED

    def _mind(self, index: int, walker: Walker) -> Iterator[complex]:
        """The velocity that a walker wants, every `THINK` seconds."""
        while self._time < self._hold and abs(self._robot_velocity) < 0.05:
            yield 0j
        for errand, following in itertools.pairwise(itertools.cycle(walker.errands)):
            goal = complex(errand.x, errand.y)
            yield from itertools.repeat(0j, round(errand.wait / THINK))
            while abs(self._robot - goal) > errand.cue:
                yield 0j
            for _ in range(round(errand.follow / THINK)):
                if self._startled(index):
                    break
                yield self._follow(index, walker.heeds, errand)
            stops = following.wait > 0 or following.cue < math.inf
            patience = 3 + 2 * abs(goal - self.places[index]) / errand.speed
            for _ in range(round(patience / THINK)):
                left = abs(goal - self.places[index])
                speed = min(errand.speed, _stoppable(left)) if stops else errand.speed
                yield self._towards(index, walker.heeds, goal, speed)
                if left < (0.2 if stops else 0.2 + 0.3 * errand.speed):
                    break

    def _follow(self, index: int, heeds: bool, errand: Errand) -> complex:
        """Whoever does not heed the robot walks right into it. Others hang back, in its wake."""
        apart = abs(self._robot - self.places[index])
        if not heeds:
            ahead = self._robot_velocity * min(apart / errand.speed, 1.0)
            return self._towards(index, False, self._robot + ahead, errand.speed)
        gap = apart - self._robot_radius - BODY - FOLLOW_GAP
        return self._towards(index, False, self._robot, min(errand.speed, max(gap, 0.0)))

    def _towards(self, index: int, heeds: bool, goal: complex, speed: float) -> complex:
        robot_radius = self._robot_radius if heeds or self._startled(index) else 0.0
        robot = self._robot, self._robot_velocity, robot_radius
        return _steer(
            self._obstacles, self.places, self.velocities, index, goal, float(speed), *robot
        )


@njit(cache=True)
def _stoppable(distance: float) -> float:
    """The speed from which a walker stops in this distance with ease, m/s."""
    return math.sqrt(ACCELERATION * distance)


@njit(cache=True)
def _walk(
    obstacles: np.ndarray,
    places: np.ndarray,
    velocities: np.ndarray,
    wanted: np.ndarray,
    headings: np.ndarray,
    phases: np.ndarray,
    seconds: float,
) -> None:
    """A step is taken only if a straight stop after it is clear of walls. If not, that stop is."""
    most = ACCELERATION * seconds
    for i in range(len(places)):
        velocity = _nearer(velocities[i], wanted[i], most)
        speed = abs(velocity)
        if speed:
            stop = speed * seconds + speed**2 / (2 * ACCELERATION)
            if free_way(obstacles, places[i], velocity / speed, BODY, stop) < stop:
                velocity = _nearer(velocities[i], 0j, most)
        velocities[i] = velocity
        places[i] += velocity * seconds
        if velocity != 0:
            turn = cmath.phase(velocity * cmath.rect(1.0, -headings[i]))
            headings[i] += min(max(turn, -PIVOT * seconds), PIVOT * seconds)
            # Strides get both longer and quicker with speed: 0.9 a second at 1.3 m/s.
            phases[i] += math.tau * 0.9 * math.sqrt(abs(velocity) / 1.3) * seconds


@njit(cache=True)
def _legs(
    places: np.ndarray, velocities: np.ndarray, headings: np.ndarray, phases: np.ndarray
) -> np.ndarray:
    """The stride is full from 1 m/s on."""
    stride = SWING * np.minimum(np.abs(velocities), 1) * np.sin(phases)
    left = (stride + 1j * HIP) * np.exp(1j * headings)
    return np.column_stack((places + left, places - left))


@njit(cache=True)
def _nearer(velocity: complex, wanted: complex, most: float) -> complex:
    change = wanted - velocity
    return wanted if abs(change) <= most else velocity + change * most / abs(change)


@njit(cache=True)
def _steer(
    obstacles: np.ndarray,
    places: np.ndarray,
    velocities: np.ndarray,
    index: int,
    goal: complex,
    speed: float,
    robot: complex,
    robot_velocity: complex,
    robot_radius: float,
) -> complex:
    """The velocity along the clear way that is nearest to straight, or else along the clearest.

    Others count where they are and where they will soon be. A robot of no radius is ignored.
    """
    place, room = places[index], BODY + ELBOW_ROOM
    look, straight = min(abs(goal - place), LOOK), cmath.phase(goal - place)
    side = 1 if (velocities[index] * cmath.rect(1.0, -straight)).imag > 0 else -1
    best, best_worth = 0j, 0.0
    for attempt in range(24):
        turn = side * (2 * (attempt % 2) - 1) * ((attempt + 1) // 2) * math.tau / 24
        way = cmath.rect(1.0, straight + turn)
        free = free_way(obstacles, place, way, room, LOOK)
        for soon in (0.0, 0.4, 0.8):
            for i in range(len(places)):
                if i != index:
                    other = places[i] + soon * velocities[i]
                    free = min(free, _to_circle(place - other, way, BODY + room))
            if robot_radius:
                other = robot + soon * robot_velocity
                free = min(free, _to_circle(place - other, way, robot_radius + room))
        if robot_radius and abs(place - robot) < robot_radius + BODY:
            # Between its corners: only a step away from it is sure to be free.
            free = free if math.cos(cmath.phase((place - robot) / way)) > 0.7 else 0.0
        velocity = way * min(speed, _stoppable(2 * free))
        if free >= look:
            return velocity
        worth = free * (1.1 + math.cos(turn))
        if worth > best_worth:
            best, best_worth = velocity, worth
    return best


@njit(cache=True)
def free_way(
    obstacles: np.ndarray, place: complex, way: complex, radius: float, most: float
) -> float:
    """How far a disc can go along the unit vector `way`, up to `most` m.

    It may leave an obstacle that it overlaps, but go no deeper.
    """
    for o in obstacles:
        offset, half_x, half_y = place - complex(o[X], o[Y]), o[HALF_X], o[HALF_Y]
        rim = radius + o[RADIUS]
        if max(abs(offset.real), abs(offset.imag)) > most + rim + half_x + half_y:
            continue
        back = cmath.rect(1.0, -o[YAW])
        p, u = offset * back, way * back
        nearest = complex(min(max(p.real, -half_x), half_x), min(max(p.imag, -half_y), half_y))
        if abs(p - nearest) <= rim:
            most = min(most, _to_circle(p - nearest, u, rim))
            continue
        for corner in (complex(half_x, half_y), complex(half_x, -half_y)):
            most = min(most, _to_circle(p - corner, u, rim), _to_circle(p + corner, u, rim))
        most = min(most, _to_side(p, u, half_x + rim, half_y))
        most = min(most, _to_side(1j * p, 1j * u, half_y + rim, half_x))
    return most


@njit(cache=True)
def _to_circle(start: complex, way: complex, radius: float) -> float:
    """Along a ray to a circle round the origin. From inside it, 0 inwards and infinite outwards."""
    seen = -start * way.conjugate()
    if seen.real <= 0 or abs(seen.imag) >= radius:
        return math.inf
    return max(seen.real - math.sqrt(radius**2 - seen.imag**2), 0.0)


@njit(cache=True)
def _to_side(start: complex, way: complex, x: float, half_y: float) -> float:
    """Along a ray, from outside, to the nearer of the two segments from (±x, −half_y) upwards."""
    if abs(start.real) < x or start.real * way.real >= 0:
        return math.inf
    length = (abs(start.real) - x) / abs(way.real)
    return length if abs(start.imag + length * way.imag) <= half_y else math.inf
