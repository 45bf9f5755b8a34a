"""Which nodes drive the simulated robot, for `sim.launch.py` and the demo."""

from typing import NamedTuple

from crl_shield.support.errors import InputError

DRIVERS = {
    "stack": "D-SGDA's subgoals to P-DQN; to the follower, for a robot that has no policy",
    "pdqn": "P-DQN alone, straight to each goal",
    "follower": "D-SGDA's subgoals to a simple follower",
    "flat_out": "full speed ahead",
    "random": "any command",
    "seeking": "ram what the lidar shows",
    "none": "bring your own controller",
}


class Part(NamedTuple):
    name: str
    parameters: tuple[tuple[str, str], ...] = ()
    remappings: tuple[tuple[str, str], ...] = ()


def parts(driver: str, has_policy: bool) -> list[Part]:
    if driver not in DRIVERS:
        raise InputError(f"driver: {driver!r} is not one of {', '.join(DRIVERS)}")
    if driver == "stack" and has_policy:
        return [Part("dsgda"), Part("pdqn")]
    if driver in ("stack", "follower"):
        return [Part("dsgda"), Part("driver", (("driver", "follower"),))]
    if driver == "pdqn":
        return [Part("pdqn", remappings=(("subgoal", "goal_pose"),))]
    return [] if driver == "none" else [Part("driver", (("driver", driver),))]


def takes_goals(driver: str) -> bool:
    return driver in ("stack", "pdqn", "follower")
