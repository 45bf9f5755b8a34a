"""A shield in front of scenes that stand still, seen without noise."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from crl_shield import Shield
from crl_shield.bases.grid import Span
from crl_shield.messages import Odometry
from crl_shield.robot.profile import load_profile
from crl_shield.sensing.surfaces import BELIEVED, EVIDENCE
from crl_shield.shield.tables import compile_tables, load_barrier, outline_of
from crl_shield.sim.lidar import SimulatedLidar
from crl_shield.sim.world import World, box, walls

FRONT, SIDE = 0.254, 0.215
HALL = walls(14, 14)


_barrier = cache(lambda robot: load_barrier(load_profile(robot), None))


def shipped(robot="jackal"):
    return _barrier(robot)


@cache
def profile_of(robot="jackal", people=True, **lidar):
    profile = load_profile(robot)
    profile = replace(profile, shield=replace(profile.shield, people=people))
    clean = {"noise": 0.0, "dropout": 0.0, "beams": 360, **lidar}
    return replace(profile, lidar=(replace(profile.lidar[0], **clean),))


def regions(barrier, profile=None):
    """Per row, what the robot's footprint sweeps."""
    profile = profile or profile_of(barrier.robot["name"])
    return compile_tables(barrier, profile, outline_of(profile)).sweeps.regions[0]


def rows(v, w=0.0):
    return shipped().grid.rows(Span(float(v), float(v), float(w), float(w)))


def wall(gap, bearing=0.0, start=FRONT):
    """A long wall `gap` beyond the body's edge, which is `start` from the centre."""
    distance = start + gap + 0.1
    return box(distance * math.cos(bearing), distance * math.sin(bearing), 0.2, 10, bearing)


class Scene:
    def __init__(self, *things, profile=None, barrier=None, hall=HALL, **options):
        self.profile = profile or profile_of()
        self.shield = Shield(self.profile, barrier or shipped(self.profile.name), **options)
        self.now, self.pose, self.hall = 100.0, (0.0, 0.0, 0.0), hall
        self.place(*things)

    def place(self, *things):
        self.world = World(np.array([*self.hall, *things]))

    @property
    def around(self):
        """A copy of what the shield knows of its surroundings."""
        return self.shield.snapshot().surroundings

    @property
    def hits(self):
        """The believed points, in the odometry frame."""
        points = np.vstack([lidar.points for lidar in self.around.trackers])
        return points[points[:, EVIDENCE] == BELIEVED, :2]

    @property
    def hidden(self):
        """The other hazards nearby, in the base frame."""
        return self.shield.scene(self.now).hidden

    def latch(self, **values):
        self.shield.latch(self.shield.latches._replace(**values))

    def scan(self, lidar=0):
        caster = SimulatedLidar(self.profile.lidar[lidar], lidar)
        return caster.scan(self.world, self.pose, self.now, np.random.default_rng(0))

    def odometry(self, *velocity):
        self.shield.odometry(self.now, Odometry(*self.pose, *[*velocity, 0, 0, 0][:3], self.now))

    def sense(self, *velocity, after=0.02):
        self.now += after
        self.odometry(*velocity)
        for lidar in range(len(self.profile.lidar)):
            self.shield.scan(self.now, self.scan(lidar))
        return self

    def ask(self, linear, angular=0.0):
        return self.shield.filter(self.now, linear, angular)

    def afresh(self, linear, angular=0.0, velocity=()):
        """The decision with no earlier command in flight."""
        self.shield.reset()
        return self.sense(*velocity).ask(linear, angular)

    def roll(self, linear, angular, seconds, scans=True):
        """Move at a velocity, reporting it at 50 Hz."""
        for step in range(round(seconds / 0.02)):
            self.pose = Odometry(*self.pose, linear, angular).moved(0.02)
            self.now += 0.02
            self.odometry(linear, angular)
            if scans and step % 5 == 0:
                self.shield.scan(self.now, self.scan())
        return self

    def brake(self, speed, deceleration, delay=0.06, late=0.04, angular=0.0):
        """One last command, a brake command `late` after it, and a straight stop."""
        assert self.sense(speed).ask(speed, angular)[:2] == (speed, angular)
        self.roll(speed, 0, late, scans=False).ask(0.0)
        self.roll(speed, 0, delay, scans=False)
        for remaining in np.arange(abs(speed), 0, -0.02 * deceleration):
            self.roll(math.copysign(remaining, speed), 0, 0.02, scans=False)
        return self.roll(0, 0, 0.14, scans=False)
