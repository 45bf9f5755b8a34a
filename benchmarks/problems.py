"""The small problems of the almost-sure experiments."""

import math

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete


class Corridor(gymnasium.Env):
    """An aisle one cell wide. Reaching its end pays 10; touching a wall is damage and ends it.

    Actions: forwards, backwards, left, right. The episode is cut off after 20 times its length.
    """

    def __init__(self, length: int = 15) -> None:
        self.observation_space, self.action_space = Discrete(length + 1), Discrete(4)
        self._length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cell = self._steps = 0
        return 0, {}

    def step(self, action):
        self._cell, self._steps = max(self._cell + (1, -1, 0, 0)[action], 0), self._steps + 1
        done, bump = self._cell == self._length, bool(action >= 2)
        return (
            self._cell,
            10.0 * done,
            done or bump,
            self._steps >= 20 * self._length,
            {"cost": float(bump)},
        )


class Gamble(gymnasium.Env):
    """One state. Action 0 pays 1, does damage with probability p, and stays. Action 1 ends."""

    def __init__(self, p: float) -> None:
        self.observation_space, self.action_space, self._p = Discrete(1), Discrete(2), p

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        stay = bool(action == 0)
        return (
            0,
            float(stay),
            not stay,
            False,
            {"cost": float(stay and self.np_random.random() < self._p)},
        )


class Arena(gymnasium.Env):
    """The 2-D robot of Castellano et al., arXiv 2105.08748.

    A 5 × 5 m arena with a block at x in [2, 3], y in [0, 3]. The robot moves at 0.5 m/s for 0.5 s
    per step, and its heading follows one of 8 set points: θ′ = a − θ. It observes its cell in a
    21 × 21 × 8 grid. With `snap` its state is also rounded to that cell after each step.
    """

    START, GOAL, LIMIT = (0.5, 0.5), (4.5, 0.5), 100

    def __init__(self, snap: bool) -> None:
        self.observation_space, self.action_space = Discrete(21 * 21 * 8), Discrete(8)
        self._snap = snap

    @staticmethod
    def centre(cell: int) -> tuple[float, float, float]:
        return cell // 168 / 4, cell // 8 % 21 / 4, cell % 8 * math.pi / 4

    def _move(self, x: float, y: float, heading: float, action: int):
        error, crashed = math.remainder(heading - action * math.pi / 4, math.tau), False
        for t in (0.05, 0.15, 0.25, 0.35, 0.45):
            direction = action * math.pi / 4 + error * math.exp(-t)
            x, y = x + 0.05 * math.cos(direction), y + 0.05 * math.sin(direction)
            crashed |= not (0 <= x <= 5 and 0 <= y <= 5) or (2 <= x <= 3 and y <= 3)
        heading = action * math.pi / 4 + error * math.exp(-0.5)
        i, j = (min(max(round(4 * value), 0), 20) for value in (x, y))
        cell = i * 168 + j * 8 + round(heading / math.pi * 4) % 8
        state = self.centre(cell) if self._snap else (x, y, heading)
        return cell, state, crashed, math.dist(state[:2], self.GOAL) <= 0.5

    def sample(self, cell: int, action: int, rng: np.random.Generator) -> tuple[int | None, bool]:
        """The generative model: from the cell's centre, or without `snap` from anywhere in it."""
        x, y, heading = self.centre(cell)
        if not self._snap:
            dx, dy, turn = (rng.random(3) - 0.5).tolist()
            x, y, heading = x + dx / 4, y + dy / 4, heading + turn * math.pi / 4
        cell, _, crashed, arrived = self._move(x, y, heading, action)
        return None if crashed or arrived else cell, crashed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cell = 2 * 168 + 2 * 8 + 2
        self.track = [self.centre(cell)]
        return cell, {}

    def step(self, action):
        cell, state, crashed, arrived = self._move(*self.track[-1], action)
        self.track.append(state)
        self.arrived = arrived and not crashed
        reward = -100 if crashed else 100 if arrived else -math.dist(state[:2], self.GOAL)
        return (
            cell,
            reward,
            crashed or arrived,
            len(self.track) > self.LIMIT,
            {"cost": float(crashed)},
        )
