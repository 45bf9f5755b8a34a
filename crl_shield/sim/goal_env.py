"""P-DQN's robot task as a Gymnasium environment."""

import cmath
from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.navigation import task
from crl_shield.navigation.graph import Graph
from crl_shield.navigation.navigator import turning_room
from crl_shield.navigation.steering import ARRIVED
from crl_shield.robot.profile import load_profile
from crl_shield.shield.core import Shield
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import floor_of, world_maker
from crl_shield.support.errors import InputError, require

require("sim", "gymnasium")
import gymnasium  # noqa: E402

NEAREST, FARTHEST, GOALS_PER_WORLD = 1.0, 6.0, 8


class GoalEnv(gymnasium.Env[np.ndarray, Any]):
    """Reach a goal 1 to 6 m away, to which there is a way, but often not a straight one.

    Action, observation and reward: see `crl_shield.navigation.task`. A step is 0.2 s.
    Info: `cost`, the collisions in this step; `executed_action`, what the shield made of the
        action; `is_success`.
    Ending: terminated within 0.3 m of the goal, or by damage; truncated after the time that 40 m
        take at top speed.

    The robot drives on from one goal to the next. A seed, damage or eight goals bring a new world.
    """

    def __init__(
        self, robot: str | Path = "jackal", world: str | Path = "mixed", shielded: bool = True
    ) -> None:
        self.profile = load_profile(robot)
        self._name, self._worlds, self._room = world, world_maker(world), turning_room(self.profile)
        self._shield = Shield(self.profile, learning=False) if shielded else None
        self.sim = Simulator(self.profile)
        self.observation_space, self.action_space = task.spaces()
        self._goals_left = self._steps_left = 0

    @property
    def _position(self) -> complex:
        return complex(self.sim.truth.x, self.sim.truth.y)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self.sim.damage:
            self._goals_left = 0
        for _ in range(100):
            places = self._places if self._goals_left else self._new_world()
            distances = np.abs(places - self._position)
            places = places[(distances >= NEAREST) & (distances <= FARTHEST)]
            if len(places):
                self.goal = complex(self.np_random.choice(places))
                self._goals_left -= 1
                self._steps_left = round(40 / self.profile.limits.linear / task.PERIOD)
                return self._observe(), {}
            self._goals_left = 0
        raise InputError(f"{self._name}: the robot has no room to drive in")

    def _new_world(self) -> np.ndarray:
        world = self._worlds(self.np_random, self.sim.physics.radius)
        self.sim.reset(world, self.np_random)
        if self._shield:
            self._shield.reset()
        self._goals_left = GOALS_PER_WORLD
        try:
            self._places = Graph(
                floor_of(self._name, world), 0.4, self._room, self._position
            ).points
        except InputError:
            self._places = np.zeros(0, complex)
        return self._places

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        sim, asked = self.sim, task.command(self.profile, action)
        before, damage = abs(self.goal - self._position), sim.damage
        sent, after = [], before
        for decision in drive(sim, lambda *_: asked, self._shield, task.PERIOD):
            sent.append((decision.command[0], decision.angular))
            after = abs(self.goal - self._position)
            if after <= ARRIVED:
                break
        self._steps_left -= 1
        damage = sim.damage - damage
        info = {
            "cost": float(damage),
            "executed_action": task.executed(self.profile, action, sent),
            "is_success": after <= ARRIVED and not damage,
        }
        reward = task.reward(self.profile, before, after, damage > 0)
        return self._observe(), reward, after <= ARRIVED or damage > 0, self._steps_left <= 0, info

    def _observe(self) -> np.ndarray:
        goal = (self.goal - self._position) * cmath.rect(1, -self.sim.truth.yaw)
        return task.observe(self.profile, goal, self.sim.odometry, self.sim.scans)

    def close(self) -> None:
        self.sim.physics.close()


def evaluate(env: GoalEnv, policy: Any, seeds: range) -> dict[str, float]:
    """One goal in each seed's world."""
    reached = damage = seconds = distance = 0.0
    for seed in seeds:
        observation, ended = env.reset(seed=seed)[0], False
        start = env.sim.time
        while not ended:
            observation, _, terminated, truncated, info = env.step(policy.predict(observation))
            ended = terminated or truncated
        reached, damage = reached + info["is_success"], damage + env.sim.damage
        seconds, distance = seconds + env.sim.time - start, distance + env.sim.distance
    return {
        "worlds": len(seeds),
        "goals": int(reached),
        "damage": int(damage),
        "mean_speed": distance / seconds,
    }
