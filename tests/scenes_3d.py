"""A shield with any mix of sensors, on a robot that follows each command at once."""

from dataclasses import replace
from functools import cache

import numpy as np

from crl_shield import Shield
from crl_shield.messages import Odometry
from crl_shield.robot.profile import load_profile
from crl_shield.sim.depth import SimulatedCloud, SimulatedRange
from crl_shield.sim.lidar import SimulatedLidar
from crl_shield.sim.world import World, stance, walls

STEP = 0.05


@cache
def profile_3d(robot="jackal_3d", people=False, **changes):
    profile = load_profile(robot)
    return replace(profile, shield=replace(profile.shield, people=people), **changes)


def hall(*things, solids=(), holes=()):
    return World(
        np.array([*walls(14, 14), *things]), solids=np.array(solids), holes=np.array(holes)
    )


class Drive:
    def __init__(self, world, profile=None):
        self.world, self.profile = world, profile or profile_3d()
        self.shield, self.rng = Shield(self.profile, learning=False), np.random.default_rng(0)
        self.now, self.steps, self.pitch = 100.0, 0, 0.0
        self.state = Odometry(0.0, 0.0, 0.0, 0.0, 0.0)
        self.clouds = [SimulatedCloud(each, i) for i, each in enumerate(self.profile.cloud)]
        self.ranges = [SimulatedRange(each, i) for i, each in enumerate(self.profile.range)]
        self.lidars = [SimulatedLidar(each, i) for i, each in enumerate(self.profile.lidar)]
        self.spoil = lambda reading: reading

    def cloud(self):
        base = stance(*self.state[:3], 0.0, self.pitch, 0.0)
        return self.clouds[0].cloud(self.world, base, self.now, self.rng)

    def sense(self):
        self.shield.odometry(self.now, self.state._replace(stamp=self.now))
        about = self.world, self.state[:3], self.now, self.rng
        for sensor in self.ranges:
            self.shield.range(self.now, self.spoil(sensor.range(*about)))
        if self.steps % 2 == 0:
            for lidar in self.lidars:
                self.shield.scan(self.now, lidar.scan(*about))
            if self.clouds:
                self.shield.cloud(self.now, self.spoil(self.cloud()))
        return self

    def go(self, linear, angular=0.0, seconds=STEP):
        """Returns the reasons that came up."""
        reasons = set()
        for _ in range(round(seconds / STEP)):
            self.last = self.sense().shield.filter(self.now, linear, angular)
            reasons.add(self.last.reason.value)
            moving = self.state._replace(linear=self.last.linear, angular=self.last.angular)
            self.state = Odometry(*moving.moved(STEP), *moving[3:5])
            self.now, self.steps = self.now + STEP, self.steps + 1
        return reasons

    def faults(self):
        return {finding.fault for finding in self.shield.findings()}


def across(x):
    """The arguments of something that runs across the whole hall, from x on."""
    return x + 0.75, 0, 1.5, 13.9
