"""The simulator as a Gymnasium environment."""

from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.messages import as_twist
from crl_shield.robot.profile import load_profile
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import world_maker
from crl_shield.support.errors import InputError, require

require("sim", "gymnasium")
import gymnasium  # noqa: E402


class DriveEnv(gymnasium.Env[Any, np.ndarray]):
    """Drive as far as possible without damage. One step is one control period.

    Action: (v, ω) as shares of the robot's limits, each in [−1, 1]. A holonomic base has a
        third, its speed to the left.
    Observation: `scan`, the first lidar's ranges in metres, with `range_max` where a beam has no
        return (without a planar lidar, the first sensor's reading, flattened);
        `velocity`, the same as an action, as measured.
    Reward: metres driven forwards during the step.
    Info: `cost`, 1 if the robot fell or touched anything during the step, however briefly.
    Ending: terminated by damage; truncated after `seconds`.

    Every reset draws a new world, floor friction, payload and latency.
    """

    def __init__(
        self,
        robot: str | Path = "jackal",
        world: str | Path = "mixed",
        seconds: float = 10.0,
        gui: bool = False,
    ) -> None:
        profile = load_profile(robot)
        self._worlds, self._steps = world_maker(world), round(seconds / profile.shield.period)
        self._limits = np.array(profile.limits.tops)
        self._left = 0
        self.sim = Simulator(profile, gui)
        self._first, box = self.sim.scan, gymnasium.spaces.Box
        self.action_space = box(-1, 1, self._limits.shape)
        self.observation_space = gymnasium.spaces.Dict(
            scan=box(0, self._first.range_max, self._first.ranges.shape),
            velocity=box(-2, 2, self._limits.shape),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        self.sim.reset(self._worlds(self.np_random, self.sim.physics.radius), self.np_random)
        self._left = self._steps
        return self._observe(), {}

    def step(
        self, action: np.ndarray
    ) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        if np.shape(action) != self._limits.shape or not np.isfinite(action).all():
            count = "three" if self.sim.profile.limits.lateral else "two"
            raise InputError(f"an action is {count} finite numbers, not {action!r}")
        sim, period = self.sim, self.sim.profile.shield.period
        sim.command(*as_twist((action * self._limits).tolist()))
        sim.run(period)
        self._left -= 1
        reward, cost = sim.truth.linear * period, float(sim.touching)
        return self._observe(), reward, sim.touching, self._left <= 0, {"cost": cost}

    def _observe(self) -> dict[str, np.ndarray]:
        scan = next(scan for scan in self.sim.scans if scan.lidar == self._first.lidar)
        odometry = self.sim.odometry
        far = np.float32(scan.range_max)
        velocity = np.clip(odometry[3 : 3 + len(self._limits)] / self._limits, -2, 2)
        return {
            "scan": np.where(scan.ranges > 0, np.fmin(scan.ranges, far), far),
            "velocity": velocity.astype(np.float32),
        }

    def close(self) -> None:
        self.sim.physics.close()
