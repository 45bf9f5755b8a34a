"""The one simulation core: commands in; readings, odometry and damage out."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from crl_shield.bases.kinds import base_of
from crl_shield.messages import (
    Cloud,
    Command,
    Damage,
    Linear,
    Odometry,
    Range,
    Scan,
    compose,
    relative,
)
from crl_shield.navigation.flat import flatten
from crl_shield.robot.profile import Profile
from crl_shield.robot.urdf import extents, read_urdf
from crl_shield.safety.convex import NORMALS
from crl_shield.sim.contacts import APART, Contact, Movers, Referee, in_base_frame
from crl_shield.sim.depth import SimulatedCloud, SimulatedRange
from crl_shield.sim.faults import Fault, FaultyDrivers
from crl_shield.sim.lidar import NO_RETURN, SimulatedLidar, scan_height
from crl_shield.sim.physics import Dynamics, Physics
from crl_shield.sim.sight import Sight
from crl_shield.sim.walkers import Walkers
from crl_shield.sim.wheels import RATE
from crl_shield.sim.world import World, X, Y, cylinder

STRIDE = RATE // 40
"""While nobody is near the robot, people move on once in this many steps, and for each scan."""
SLICES = 24
"""A spinning lidar's scan is cast from this many poses."""


Message = Odometry | Scan | Cloud | Range | Damage


class Simulator:
    """Time starts at 0 and keeps running through resets, as a robot's clock would."""

    def __init__(self, profile: Profile, gui: bool = False) -> None:
        self.profile, self.base = profile, base_of(profile)
        self.physics = Physics(profile, gui)
        self._lidars = [
            SimulatedLidar(lidar, i, scan_height(profile, lidar))
            for i, lidar in enumerate(profile.lidar)
        ]
        self._clouds = [SimulatedCloud(sensor, i) for i, sensor in enumerate(profile.cloud)]
        self._ranges = [SimulatedRange(sensor, i) for i, sensor in enumerate(profile.range)]
        self._readers = [
            *(partial(self._scan, i) for i in range(len(self._lidars))),
            *(partial(self._cloud, i) for i in range(len(self._clouds))),
            *(partial(self._range, i) for i in range(len(self._ranges))),
        ]
        """One for each of the profile's `sensors`."""
        ahead = [i for i, sensor in enumerate(profile.range) if not sensor.is_cliff_sensor]
        self._guides = range(len(profile.lidar or profile.cloud)) or ahead
        """The `sensors` that drivers steer by: planar lidars, or else clouds, or else ranges."""
        self._seen: dict[int, Scan | Cloud | Range] = {}
        """The latest reading of each, the newest last."""
        outline = extents(read_urdf(Path(profile.urdf)), NORMALS)
        self._rooms = [
            float((outline - NORMALS @ each.placement[:2]).min()) for each in profile.lidar
        ]
        self.reset(World(), np.random.default_rng(0))

    def __enter__(self) -> "Simulator":
        return self

    def __exit__(self, *_: object) -> None:
        self.physics.close()

    @property
    def time(self) -> float:
        return self._start + self._steps / RATE

    @property
    def touching(self) -> bool:
        return self._steps - self._touched < APART * RATE

    @property
    def scans(self) -> list[Scan]:
        """The latest of each planar lidar that has reported, the newest first, without faults.

        A robot that has none gets its clouds, or without those its ranges, flattened.
        """
        self._seen = {i: flatten(reading, self.profile) for i, reading in self._seen.items()}
        return [scan for scan in reversed(self._seen.values()) if isinstance(scan, Scan)]

    @property
    def scan(self) -> Scan:
        return self.scans[0]

    @property
    def contacts(self) -> list[Contact]:
        """With people, since the reset. Those that break the rule count as `damage` too."""
        return self.referee.contacts if self.referee else []

    def reset(
        self,
        world: World,
        rng: np.random.Generator,
        dynamics: Dynamics | None = None,
        *,
        time: float = 1.0,
        scans: bool = True,
        faults: Sequence[Fault] = (),
        movers: Movers | None = None,
    ) -> None:
        """Start at rest in `world`, with odometry at its origin. `rng` decides all that follows.

        `movers` take the place of the world's walkers.
        """
        self.world, self._rng = world, rng
        self.dynamics = dynamics or Dynamics.draw(self.profile.conditions, rng)
        self.physics.reset(world, self.dynamics)
        self.truth = self.physics.state()
        self.odometry = Odometry(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, time)
        if movers is None and world.walkers:
            movers = Walkers(world, self.physics.radius)
        self.referee: Referee | None = None
        """None where there is nobody."""
        if movers:
            sight = Sight(self.profile.sensors, faults, len(movers.places))
            self.referee = Referee(movers, sight, self.physics, time)
        self._trail = deque([(time, *self.truth[:3])], maxlen=RATE)
        self._legs = deque([movers.legs().ravel()] if movers else [], maxlen=RATE)
        """Where the people's legs were at each moment of the trail."""
        self._in_3d = bool(self._clouds or self._ranges) or not world.flat
        self._stances = deque([self.physics.stance()], maxlen=RATE)
        """And how the robot stood, if any sensor needs that."""
        self._seen = {self._guides[0]: self._first_look(time)}
        self.distance, self.damage = 0.0, 0
        self._start, self._steps, self._touched = time, 0, -RATE
        self.impact = 0.0
        """The speed of the robot's rim just before its last damage, m/s."""
        self.cause = ""
        """Of its last damage: `obstacle`, `solid`, `fall` or `person`."""
        self._faults = {fault.name for fault in faults}
        self._drivers = FaultyDrivers(faults, time, rng)
        self._under_way: list[tuple[float, int, Message]] = []
        self._numbers, self._latest = itertools.count(), dict[object, float]()
        self._wheels = np.zeros(3)
        self._in_flight: deque[tuple[int, Command]] = deque()
        rates = [self.profile.odometry.rate, *(each.rate for each in self.profile.sensors if scans)]
        self._intervals = [RATE / rate for rate in rates]
        self._due = [0.0] * len(rates)

    def _first_look(self, time: float) -> Scan | Cloud | Range:
        """Something for a driver to steer by until the sensors report. It is never sent."""
        world = replace(self.world, obstacles=self._obstacles(np.array([time]))[0])
        if self._lidars:
            return self._lidars[0].scan(world, world.start, time, self._rng)
        # With noise of its own, so that what is learned of a robot does not depend on the sensor.
        look = self._clouds[0].cloud if self._clouds else self._ranges[self._guides[0]].range
        return look(world, world.start, time, np.random.default_rng(0))

    def command(self, linear: Linear, angular: float) -> None:
        """Send a command, which reaches the wheels after the latency and stands until the next.

        For a holonomic base, `linear` may be the pair (vx, vy).
        """
        command = self.base.command(linear, angular)
        command = self.base.obeyed(command) if math.isfinite(sum(command)) else self.base.brake
        self._in_flight.append((self._steps + round(self.dynamics.latency * RATE), command))

    def run(self, seconds: float) -> list[Message]:
        """Advance, and return the messages that have arrived meanwhile, in order."""
        return [message for _, message in self.arrivals(seconds)]

    def arrivals(self, seconds: float) -> list[tuple[float, Message]]:
        """The same, each with the time of its arrival."""
        in_flight, step, due = self._in_flight, self.physics.step, min(self._due)
        referee = self.referee
        for _ in range(round(seconds * RATE)):
            while in_flight and in_flight[0][0] <= self._steps:
                self.physics.wheels.command = in_flight.popleft()[1]
            harm = step()
            self._steps += 1
            if harm:
                if not self.touching:
                    self._damaged(harm, self.physics.rim_speed(self.truth))
                self._touched = self._steps
            if referee and (referee.near or self._steps % STRIDE == 0 or self._steps >= due):
                for contact in referee.advance(self.time, self.physics.state()):
                    self._damaged("person", contact.speed)
            if self._steps >= due:
                self._sense()
                due = min(self._due)
        arrived = []
        while self._under_way and self._under_way[0][0] <= self.time:
            time, _, message = heapq.heappop(self._under_way)
            arrived.append((time, message))
        return arrived

    def _damaged(self, cause: str, speed: float) -> None:
        self.cause = cause
        self.damage, self.impact, self._touched = self.damage + 1, speed, self._steps
        self._send("damage", (Damage(self.time), 0.0))

    def _send(self, sensor: object, sent: tuple[Message, float] | None) -> None:
        if sent:  # none overtakes an earlier one of its sensor
            self._latest[sensor] = max(self.time + sent[1], self._latest.get(sensor, -math.inf))
            heapq.heappush(self._under_way, (self._latest[sensor], next(self._numbers), sent[0]))

    def _sense(self) -> None:
        state = self.physics.state()
        self._trail.append((self.time, *state[:3]))
        if self._in_3d:
            self._stances.append(self.physics.stance())
        if self.referee:
            self._legs.append(self.referee.movers.legs().ravel())
            self.physics.show(self._legs[-1], self.referee.movers.leg_radius)
        for sensor, due in enumerate(self._due):
            if self._steps < due:
                continue
            self._due[sensor] += self._intervals[sensor]
            if sensor == 0:
                self._send(
                    "odometry", self._drivers.odometry(self.time, self._measure_motion(state))
                )
            else:
                self._readers[sensor - 1](state)

    def _scan(self, index: int, state: Odometry) -> None:
        lidar = self._lidars[index]
        taken, duration = self._moments(lidar.duration)
        things, when = self._obstacles(taken), (self.time - duration, duration)
        if self.world.flat:
            scan = lidar.sweep(things, self._poses_at(taken), *when, self._rng)
        else:
            scan = lidar.sweep_3d(self.world, things, self._stances_at(taken), *when, self._rng)
        nothing = NO_RETURN[self.profile.lidar[index].no_return]
        sent = self._drivers.scan(self.time, scan, nothing, self._rooms[index])
        self._report(scan, sent)
        if self.referee and sent:
            returned = (scan.ranges > 0) & (scan.ranges < np.inf) & (sent[0].ranges == scan.ranges)
            people = np.where(returned, self._whose(lidar.struck), -1)
            places = in_base_frame(state, self.referee.movers.places)
            self.referee.sight.scanned(self.time, scan, people, places)

    def _cloud(self, index: int, state: Odometry) -> None:
        sensor = self._clouds[index]
        taken, duration = self._moments(sensor.duration)
        things, when = self._obstacles(taken), (self.time - duration, duration)
        cloud = sensor.sweep(self.world, things, self._stances_at(taken), *when, self._rng)
        sent = self._drivers.cloud(self.time, cloud, sensor.directions)
        self._report(cloud, sent)
        if self.referee and sent:
            legs = np.nonzero(sensor.struck >= len(self.world.obstacles))
            returned = (sent[0].points[legs] == cloud.points[legs]).all(axis=1)
            self._shows(cloud, sensor.struck[legs][returned], state)

    def _range(self, index: int, state: Odometry) -> None:
        sensor, (things,) = self._ranges[index], self._obstacles(np.array([self.time]))
        reading = sensor.among(self.world, things, self._stances[-1], self.time, self._rng)
        self._report(reading, (reading, 0.0))
        self._shows(reading, np.array([sensor.struck]), state)

    def _report(self, reading: Scan | Cloud | Range, sent: tuple[Message, float] | None) -> None:
        place = self.profile.place_of(reading)
        if place in self._guides:
            self._seen.pop(place, None)
            self._seen[place] = reading
        self._send(place, sent)

    def _shows(self, reading: Cloud | Range, struck: np.ndarray, state: Odometry) -> None:
        """Tell the referee, if there is one, of the obstacles that it has returns from."""
        if self.referee:
            people, places = self._whose(struck), in_base_frame(state, self.referee.movers.places)
            sensor = self.profile.place_of(reading)
            self.referee.sight.returned(self.time, sensor, people[people >= 0], places)

    def _whose(self, struck: np.ndarray) -> np.ndarray:
        """Per index into `_obstacles`, the person whose leg it is, or a negative number."""
        assert self.referee
        legs_each = len(self._legs[-1]) // len(self.referee.movers.places)
        return (struck - len(self.world.obstacles)) // legs_each

    def _moments(self, duration: float) -> tuple[np.ndarray, float]:
        """When the parts of a reading that ends now were taken, and how long it really took."""
        if not (duration and "spinning" in self._faults):
            return np.array([self.time]), 0.0
        return self.time - duration * (np.arange(SLICES)[::-1] + 0.5) / SLICES, duration

    def _poses_at(self, times: np.ndarray) -> np.ndarray:
        if len(times) == 1:
            return np.array([self._trail[-1][1:]])
        known, x, y, yaw = np.array(self._trail).T
        return np.column_stack([np.interp(times, known, c) for c in (x, y, np.unwrap(yaw))])

    def _stances_at(self, times: np.ndarray) -> np.ndarray:
        if len(times) == 1:
            return self._stances[-1][None]
        known, entries = [moment[0] for moment in self._trail], np.reshape(self._stances, (-1, 16))
        return np.column_stack([np.interp(times, known, e) for e in entries.T]).reshape(-1, 4, 4)

    def _obstacles(self, times: np.ndarray) -> list[np.ndarray]:
        """What a sensor can see at each of these recent times: the things, and then the legs."""
        if not self.referee:
            return [self.world.obstacles] * len(times)
        legs = self._legs[-1][None]
        if len(times) > 1:
            known = [moment[0] for moment in self._trail]
            legs = np.array([np.interp(times, known, leg) for leg in np.array(self._legs).T]).T
        things, radius = self.world.obstacles, self.referee.movers.leg_radius
        seen = np.empty((len(times), len(things) + legs.shape[1], things.shape[1]))
        seen[:, : len(things)], seen[:, len(things) :] = things, cylinder(0, 0, radius)
        seen[:, len(things) :, X], seen[:, len(things) :, Y] = legs.real, legs.imag
        return list(seen)

    def _measure_motion(self, state: Odometry) -> Odometry:
        """Of the real motion, slip included, or else of the wheels. It is noisy, and drifts."""
        source = self.profile.odometry
        dx, dy, turn = relative(self.truth[:3], state[:3])
        moved = math.hypot(dx, dy)
        self.truth, self.distance = state, self.distance + moved
        self.physics.surround(state.x, state.y, 2 * self.profile.limits.speed / source.rate)
        if "encoders" in self._faults:
            way, rates = self.physics.wheels.encoders()
            state = Odometry(0.0, 0.0, 0.0, *rates.tolist())
            dx, dy, turn = Odometry(0, 0, 0, *(way - self._wheels).tolist()).moved(1)
            self._wheels = way
        a, b, c, d, e, f = self._rng.standard_normal(6).tolist()
        drift = source.drift * math.sqrt(moved + self.physics.radius * abs(turn))
        x, y, yaw = compose(self.odometry[:3], (dx + a * drift, dy + b * drift, turn + c * drift))
        self.odometry = Odometry(
            x,
            y,
            math.remainder(yaw, math.tau),
            state.linear * (1 + d * source.noise),
            state.angular * (1 + e * source.noise),
            state.lateral * (1 + f * source.noise),
            self.time,
        )
        return self.odometry
