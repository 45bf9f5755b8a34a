"""A double integrator between two walls, whose safe set has a closed form. The tests use it too."""

import gymnasium
import numpy as np

from crl_shield import ShieldWrapper

DT, TOP_SPEED = 0.05, 2.0


class Integrator(gymnasium.Env):
    """ẍ = a with |a| ≤ 1. Passing |x| = 1 is damage, and ends the episode. It starts at rest."""

    observation_space = gymnasium.spaces.Box(-3, 3, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.v, self.steps = self.np_random.uniform(-0.95, 0.95), 0.0, 0
        return np.array([self.x, self.v], np.float32), {}

    def step(self, action):
        a = float(np.clip(action[0], -1, 1))
        self.x = self.x + DT * (self.v + DT * a / 2)
        self.v = self.v + DT * a
        self.steps = self.steps + 1
        hit = abs(self.x) > 1
        return (
            np.array([self.x, self.v], np.float32),
            abs(self.v) * DT,
            hit,
            self.steps >= 200,
            {"cost": float(hit)},
        )


def is_safe(x, v):
    """Braking at once stops before the wall."""
    return (np.abs(x) <= 1) & (np.abs(x + v * np.abs(v) / 2) <= 1)


def reckless(env, steps: int, seed: int, action=None) -> dict:
    """Random actions, mostly at a limit, each held for up to three seconds."""
    rng, total = np.random.default_rng(seed), {"violations": 0, "distance": 0.0}
    env.reset(seed=seed)
    for _ in range(steps):
        if not _ or rng.random() < 0.03:
            a = rng.uniform(-2, 2, 1).clip(-1, 1).astype(np.float32)
        _, reward, terminated, truncated, info = env.step(action(a) if action else a)
        total["violations"] += int(info["cost"])
        total["distance"] += reward
        if terminated or truncated:
            env.reset()
    return total


def against_the_closed_form(barrier, points: int = 101) -> dict:
    """On a grid of |x| ≤ 1 and |v| ≤ 2, which just holds the safe set."""
    x, v = np.meshgrid(np.linspace(-1, 1, points), np.linspace(-TOP_SPEED, TOP_SPEED, points))
    allowed = np.array(
        [barrier.allowed(state).any() for state in zip(x.ravel(), v.ravel(), strict=True)]
    )
    safe = is_safe(x, v).ravel()
    return {"unsafe_allowed": allowed[~safe].mean(), "safe_kept": allowed[safe].mean()}


def learn(seed: int, steps: int) -> dict:
    env = ShieldWrapper(Integrator(), seed=seed)
    return {**reckless(env, steps, seed), **against_the_closed_form(env.barrier)}
