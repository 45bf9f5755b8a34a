"""A Gymnasium environment or a vector of them, as numbered streams of steps."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from crl_shield.support.errors import InputError, require

require("torch", "gymnasium")
import gymnasium  # noqa: E402
from gymnasium.vector import utils  # noqa: E402


class Seen(NamedTuple):
    observation: Any
    mask: Any


class Outcome(NamedTuple):
    stream: int
    seen: Seen
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


Act = Callable[[int, Seen], Any]


def spaces(env: Any) -> tuple[Any, Any]:
    """Of one environment: the observation space and the action space."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        return env.single_observation_space, env.single_action_space
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"expected a Gymnasium environment or a vector of them, not {env!r}")
    return env.observation_space, env.action_space


def outcomes(env: Any, act: Act, seed: int) -> Iterator[Outcome]:
    """Step for ever. A mask is `info["action_mask"]`, or else what `action_masks()` returns."""
    vector = isinstance(env, gymnasium.vector.VectorEnv)
    return (_of_vector if vector else _of_one)(env, act, seed)


def _of_one(env: Any, act: Act, seed: int | None) -> Iterator[Outcome]:
    masks = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None

    def see(observation: Any, info: dict[str, Any]) -> Seen:
        mask = info.get("action_mask")
        return Seen(observation, masks() if mask is None and masks else mask)

    while True:
        seen, ended, seed = see(*env.reset(seed=seed)), False, None
        while not ended:
            observation, reward, terminated, truncated, info = env.step(act(0, seen))
            seen, ended = see(observation, info), terminated or truncated
            yield Outcome(0, seen, reward, terminated, truncated, info)


def _part(infos: dict[str, Any], i: int) -> dict[str, Any]:
    """One environment's share of a vector's info, in which `_key` says who has `key`."""
    return {
        key: _part(value, i) if isinstance(value, dict) else value[i]
        for key, value in infos.items()
        if f"_{key}" in infos and infos[f"_{key}"][i]
    }


def _of_vector(env: Any, act: Act, seed: int) -> Iterator[Outcome]:
    mode = env.metadata.get("autoreset_mode", "NextStep")
    mode, call = getattr(mode, "value", mode), getattr(env.unwrapped, "call", None)
    masked = call and all(call("has_wrapper_attr", "action_masks"))

    def see(batch: Any, infos: dict[str, Any]) -> list[Seen]:
        masks = call("action_masks") if call and masked else [None] * env.num_envs
        return [
            Seen(observation, _part(infos, i).get("action_mask", masks[i]))
            for i, observation in enumerate(utils.iterate(env.observation_space, batch))
        ]

    space, seen = env.single_action_space, see(*env.reset(seed=seed))
    resetting = [False] * env.num_envs  # such an environment's next step only resets it
    actions: list[Any] = [None] * env.num_envs
    while True:
        actions = [actions[i] if resetting[i] else act(i, each) for i, each in enumerate(seen)]
        empty: Any = utils.create_empty_array(space, env.num_envs)
        batch, rewards, terminated, truncated, infos = env.step(
            utils.concatenate(space, actions, empty)
        )
        seen, ended = see(batch, infos), terminated | truncated
        for i, last in enumerate(seen):
            info = _part(infos, i)
            if mode == "SameStep" and ended[i]:
                observation, info = info["final_obs"], info.get("final_info", {})
                last = Seen(observation, info.get("action_mask"))
            if not resetting[i]:
                yield Outcome(i, last, rewards[i], terminated[i], truncated[i], info)
        if mode == "NextStep":
            resetting = ended.tolist()
        elif mode == "Disabled" and ended.any():
            fresh = see(*env.reset(options={"reset_mask": ended}))
            seen = [fresh[i] if ended[i] else each for i, each in enumerate(seen)]
