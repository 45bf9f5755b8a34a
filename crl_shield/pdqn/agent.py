"""The P-DQN agent: exploring, remembering, and checkpoints."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crl_shield.neural.actions import HYBRID, Actions
from crl_shield.neural.network import small_batches, torch
from crl_shield.neural.observations import Observations
from crl_shield.pdqn.learner import Learner
from crl_shield.pdqn.policy import Policy, check_mask
from crl_shield.pdqn.progress import Episode, Progress
from crl_shield.pdqn.replay import Choice, Replay
from crl_shield.pdqn.settings import PDQNSettings
from crl_shield.pdqn.streams import Outcome, Seen, outcomes, spaces
from crl_shield.support.archive import POLICY
from crl_shield.support.errors import InputError, ShieldError
from crl_shield.support.settings import parse

DRAWS = 64
"""Half of the random actions take the best of this many draws of their parameters."""
ADAPT = 250
"""Steps between updates of the observations' mean and spread."""


class Attempt(NamedTuple):
    """An action that has been chosen, and whose outcome is still to come."""

    s: np.ndarray
    choice: Choice
    apart: bool
    """Whether what follows says nothing of the actions before it, as after a random one."""


class _OnClassOrAgent:
    """`PDQN.load(path)` makes an agent, and `agent.load(path)` does not leave `agent` as it was."""

    def __init__(self, method: Callable[..., "PDQN"]) -> None:
        self._method = method

    def __get__(self, agent: "PDQN | None", cls: type["PDQN"]) -> Callable[..., "PDQN"]:
        return partial(self._method, agent or cls.__new__(cls))


class PDQN:
    """Learns to choose an action and its parameters.

    Args:
        env: a Gymnasium environment with a hybrid action space, or a vector of them.
        seed: decides the weights, the exploration and the environment's episodes.
        parameters: where the actions share one Box, the entries that each of them uses.
        settings: any of `PDQNSettings`.
    """

    env: Any = None

    def __init__(
        self,
        env: Any,
        seed: int | None = None,
        *,
        parameters: Sequence[Sequence[int]] | None = None,
        **settings: Any,
    ) -> None:
        observation_space, action_space = spaces(env)
        actions = Actions.of(action_space, parameters)
        if actions.layout["form"] in ("box", "discrete"):
            raise InputError(f"P-DQN needs a hybrid action space, {HYBRID}; not {action_space}")
        self._build(env, Observations.of(observation_space), actions, seed, settings)

    def _build(
        self, env: Any, observations: Observations, actions: Actions, seed: int | None, values: Any
    ) -> None:
        self.settings = settings = parse(PDQNSettings, values)
        self.env, self._rng = env, np.random.default_rng(seed)
        self.learner = Learner(observations, actions, settings, self._rng)
        sizes = observations.size, actions.size, actions.n
        self.replay = Replay(settings.replay, *sizes, settings.gamma, settings.n_step)
        self.steps, self._owed = 0, 0.0
        self.episodes: list[Episode] = []
        self._outcomes: Iterator[Outcome] | None = None
        self._taken: dict[int, Attempt] = {}
        self._fresh: list[np.ndarray] = []
        # On the CPU these arrays are the tensors themselves.
        networks = self.learner.actor, self.learner.critic
        shape = {name: getattr(settings, name) for name in ("hidden", "critics", "multi_pass")}
        self.policy = Policy(
            observations, actions, shape, *(n.target.cpu().numpy() for n in networks)
        )
        """The target networks, whose averaged weights act more steadily than the latest."""

    def predict(self, observation: Any, mask: Any = None) -> Any:
        """The best action for one observation. `mask` is true for the actions that are allowed."""
        return self.policy.predict(observation, mask)

    def learn(
        self, steps: int, *, progress: bool | None = None, log_dir: str | Path | None = None
    ) -> "PDQN":
        """Take `steps` more steps. By default there is a progress bar if stderr is a terminal."""
        if not (isinstance(steps, Integral | float) and steps >= 0 and steps % 1 == 0):
            raise InputError(f"steps must be a whole number that is not negative, not {steps!r}")
        if self.env is None:
            raise InputError("there is no environment to learn in: pass one to load()")
        stream, self._outcomes = self._outcomes, None  # after an error, start a new episode
        if stream is None:
            self.replay.cut()
            self._running: dict[int, tuple[float, float]] = {}
            stream = outcomes(self.env, self._act, int(self._rng.integers(2**31)))
        with (
            Progress(
                int(steps), progress, log_dir, self.episodes, self._running, self._scalars
            ) as report,
            small_batches(self.settings.threads),
        ):
            for _ in range(int(steps)):
                outcome = next(stream)
                self.remember(self._taken.pop(outcome.stream), outcome)
                self.catch_up()
                report.note(self.steps, outcome)
        self._outcomes = stream
        return self

    @property
    def epsilon(self) -> float:
        return max(self.settings.epsilon, 1 / (1 + self.steps / self.settings.exploration))

    def _act(self, stream: int, seen: Seen) -> Any:
        self._taken[stream], action = self.explore(seen)
        return action

    def explore(self, seen: Seen) -> tuple[Attempt, Any]:
        """An exploring action. With `remember` and `catch_up`, for loops other than `learn`."""
        actions, rng = self.policy.actions, self._rng
        allowed = None if seen.mask is None else check_mask(seen.mask, actions.n)
        s = self.policy.observations.flatten(seen.observation)
        if random := rng.random() < self.epsilon:
            choices = range(actions.n) if allowed is None else np.flatnonzero(allowed)
            k = int(choices[rng.integers(len(choices))])
            draws = DRAWS if self.learner.critic.steps and rng.random() < 0.5 else 1
            candidates = rng.random((draws, actions.size), np.float32) * 2 - 1
            x = self.policy.best_of(s, k, candidates) if draws > 1 else candidates[0]
        else:
            k, x = self.policy.choose(s, allowed)
            size = self.settings.noise * 0.03 ** rng.random()  # what is fine enough is not known
            x += size * rng.standard_normal(actions.size, np.float32)
            np.minimum(np.maximum(x, -1, out=x), 1, out=x)
        return Attempt(s, (k, x), random), actions.action(k, x)

    def remember(self, attempt: Attempt, outcome: Outcome) -> None:
        """If `info["executed_action"]` differs from the action asked for, both are remembered.

        The executed one is what moved the world. The other led here too, by way of a shield; if
        it were left out, nothing would ever correct its value.
        """
        stream, (observation, mask), reward, terminated, truncated, info = outcome
        if not math.isfinite(reward):
            raise InputError(f"the reward at step {self.steps} is {reward}")
        policy, (s, asked, apart) = self.policy, attempt
        if apart:
            self.replay.cut(stream)
        choices = [asked]
        if info.get("executed_action") is not None:
            k, x = policy.actions.read(info["executed_action"], asked[1])
            if k != asked[0] or np.abs(x - asked[1]).max(initial=0) > 1e-4:
                choices.append((k, x))
        dead_end = mask is not None and not np.any(mask)
        allowed = None if mask is None or dead_end else check_mask(mask, policy.actions.n)
        s_next = policy.observations.flatten(observation)
        self.replay.add(stream, s, choices, float(reward), s_next, allowed, terminated or dead_end)
        if truncated:
            self.replay.cut(stream)
        self.steps += 1
        self._fresh.append(s)
        if len(self._fresh) >= min(ADAPT, self.settings.warm_up):
            policy.observations.adapt(np.array(self._fresh))
            self._fresh.clear()
        if self.replay.added >= self.settings.warm_up:
            self._owed += self.settings.updates_per_step

    def catch_up(self) -> None:
        """Make the updates that the steps so far have earned."""
        learner, updates = self.learner, int(self._owed)
        if not updates:
            return
        if not self.policy.reward_gain:  # from here on, rewards are of about unit size
            size = math.sqrt(np.square(self.replay.rows[:, -2], dtype=float).mean())
            self.policy.reward_gain = 1 / size if size else 1.0
        learner.reward_gain = self.policy.reward_gain
        bonus = self.settings.optimism * max(0, 1 - self.steps / self.settings.exploration / 10)
        for _ in range(updates):
            learner.update(self.replay, bonus)
        self._owed -= updates
        if learner.device.type != "cpu":
            self._copy_policy()
        if not math.isfinite(self.policy.critic[-1]):
            raise ShieldError(f"learning has diverged at step {self.steps}: lower critic_rate")

    def _copy_policy(self) -> None:
        self.policy.actor[:] = self.learner.actor.target.cpu().numpy()
        self.policy.critic[:] = self.learner.critic.target.cpu().numpy()

    def _scalars(self) -> dict[str, float]:
        critic, actor = self.learner.losses()
        return {"loss/critic": critic, "loss/actor": actor, "epsilon": self.epsilon}

    def save(self, path: str | Path) -> None:
        """A checkpoint, replay included. `policy.save` writes only what acting needs."""
        header, arrays = self.policy.contents()
        actor, critic = self.learner.actor, self.learner.critic
        header["training"] = {
            "settings": asdict(self.settings),
            "steps": [self.steps, actor.steps, critic.steps, self.replay.added],
            "owed": self._owed,
            "rng": self._rng.bit_generator.state,
        }
        arrays |= {
            "actor_state": actor.state.cpu().numpy(),
            "critic_state": critic.state.cpu().numpy(),
            "replay": self.replay.rows,
            "fresh": np.array(self._fresh, np.float32),
            "episodes": np.array(self.episodes, float).reshape(-1, 4),
        }
        POLICY.write(Path(path), "pdqn", header, arrays)

    @_OnClassOrAgent
    def load(self, path: str | Path, env: Any = None, **settings: Any) -> "PDQN":
        """Go on from a checkpoint, or from a policy's weights. Only learning needs `env`.

        It trains on the CPU unless `device` is among `settings`, which replace the saved ones.
        """
        header, arrays = POLICY.read(Path(path), "pdqn")
        with POLICY.interpreting(Path(path)):
            saved, training = Policy.from_contents(header, arrays), header.get("training", {})
            stored = {**training.get("settings", {}), **saved.shape, "device": "cpu"}
        env = self.env if env is None else env
        if env is not None:
            observation_space, action_space = spaces(env)
            actions = {**Actions.of(action_space).layout, "uses": saved.actions.layout["uses"]}
            if Observations.of(observation_space).layout != saved.observations.layout:
                raise InputError(f"{path}: learned for other observations than {observation_space}")
            if actions != saved.actions.layout:
                raise InputError(f"{path}: learned for other actions than {action_space}")
        fixed = [*saved.shape, *(["replay", "gamma", "n_step"] if training else [])]
        if changed := sorted(settings.keys() & fixed):
            raise InputError(f"{changed[0]}: what has been learned depends on it, so it is fixed")
        self._build(env, saved.observations, saved.actions, 0, {**stored, **settings})
        self.policy.about, self.policy.reward_gain = saved.about, saved.reward_gain
        with POLICY.interpreting(Path(path)):
            self._restore(training, arrays)
        return self

    def _restore(self, training: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        actor, critic = self.learner.actor, self.learner.critic
        for name, network in ("actor", actor), ("critic", critic):
            rows = network.state if training else network.state[:2]
            rows.copy_(torch.from_numpy(arrays[f"{name}_state" if training else name]))
        self._copy_policy()
        if training:
            self.steps, actor.steps, critic.steps, added = training["steps"]
            self.replay.restore(arrays["replay"], added)
            self._rng.bit_generator.state = training["rng"]
            self._owed, self._fresh = training["owed"], list(arrays["fresh"])
            self.episodes = [
                Episode(int(a), b, c, bool(d)) for a, b, c, d in arrays["episodes"].tolist()
            ]
