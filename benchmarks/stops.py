"""Stops that must hold, over DDS, on a base with no timeout whose driver never lets go.

starts   starts and restarts of shield_node with a stop asserted in each way
kills    kills, hang-ups, freezes and hung callbacks at 1 m/s
healthy  how often the guard fires on a shield that has nothing wrong with it
"""

import argparse
import json
import os
import resource
import signal
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from forked import HANG, Forker, Robot, alive, children
from std_msgs.msg import Bool

from crl_shield.nodes.common import LATCHED
from crl_shield.robot import readers


def press_while_driving(robot: Robot) -> None:
    robot.wait(lambda: any(robot.command))
    operator = robot.button()
    robot.wait(operator.get_subscription_count)
    operator.publish(Bool(data=True))
    robot.wait(lambda: robot.value("emergency_stop") and not any(robot.command))
    robot.node.destroy_publisher(operator)
    robot.kill()


# Each way of asserting a stop returns the node's parameters, and a function that ends the cause.


def old_false_redelivered(robot: Robot, folder: Path):
    robot.button(LATCHED).publish(Bool(data=False))
    robot.start_shield(learned_dir=str(folder))
    press_while_driving(robot)
    return {"learned_dir": str(folder)}, lambda: None


def true_beside_a_heartbeat(robot: Robot, folder: Path):
    robot.repeat(Bool, "emergency_stop", 10, lambda: Bool(data=False))
    asserting = robot.repeat(Bool, "emergency_stop", 2, lambda: Bool(data=True))
    return {"persist": False}, asserting.cancel


def true_latched_before(robot: Robot, folder: Path):
    button = robot.button(LATCHED)
    button.publish(Bool(data=True))
    return {"persist": False}, lambda: robot.node.destroy_publisher(button)


def no_clock(robot: Robot, folder: Path):
    return {"persist": False, "use_sim_time": True}, None


def disk_full_when_pressed(robot: Robot, folder: Path):
    """No file may grow. There is room again at the restart, so nothing else shows the trouble."""
    robot.start_shield(learned_dir=str(folder))
    robot.wait(lambda: robot.diagnostics)
    resource.prlimit(robot.pid, resource.RLIMIT_FSIZE, (0, 0))
    press_while_driving(robot)
    return {"learned_dir": str(folder)}, lambda: None


def folder_unwritable(robot: Robot, folder: Path):
    """It lies below a file, because permissions do not bind root."""
    (folder / "file").touch()
    return {"learned_dir": str(folder / "file/learned")}, lambda: None


WAYS = [
    old_false_redelivered,
    true_beside_a_heartbeat,
    true_latched_before,
    no_clock,
    disk_full_when_pressed,
    folder_unwritable,
]


def released(robot: Robot) -> bool:
    """A `false` is heard best effort, so an operator may have to send another."""
    robot.say_once(False)
    return robot.spin(5, lambda: any(robot.command))


def starts(forker: Forker, way, count: int, release: bool = True) -> dict[str, object]:
    """Each start answers ten commands and is killed. The last is released, and must drive."""
    reasons, unconnected = set(), 0
    with Robot(forker) as robot, tempfile.TemporaryDirectory() as folder:
        values, end_the_cause = way(robot, Path(folder))
        robot.moving_commands = 0
        for _ in range(count):
            robot.kill()
            robot.start_shield(**values)
            try:
                reasons |= robot.answers()
            except TimeoutError:  # after many kills, Fast DDS may fail to connect a new node at all
                unconnected += 1
        result = {"starts": count, "moving_commands": robot.moving_commands, "reasons": [*reasons]}
        result["never_connected"] = unconnected
        robot.wait(lambda: robot.diagnostics)
        result["diagnostics"] = robot.diagnostics[-1].message
        if release and end_the_cause:
            end_the_cause()
            result["drives_when_released"] = any(released(robot) for _ in range(5))
        robot.kill()
    return result


ENDS = {
    "SIGKILL": signal.SIGKILL,
    "SIGHUP": signal.SIGHUP,
    "SIGSTOP": signal.SIGSTOP,
    "hung callback": HANG,
}


def end_at_speed(robot: Robot, number: int, after: float = 0.0) -> float:
    """Signal the shield. Returns the seconds until the base has a zero that nothing follows.

    That is negative if the shield itself had only just stopped the robot, for late data say.
    """
    robot.wait(robot.at_speed)
    robot.spin(after)
    robot.wait(robot.at_speed)
    robot.received.clear()
    began = time.time()
    os.kill(robot.pid, number)
    if not robot.spin(10, lambda: not any(robot.command)):
        return np.inf
    robot.spin(0.3)
    commands = [(arrived, any(readers.read_command(each))) for arrived, each in robot.received]
    moved = max((arrived for arrived, moves in commands if moves), default=-np.inf)
    return min((arrived for arrived, _ in commands if arrived > moved), default=np.inf) - began


def kills(forker: Forker, count: int, seed: int) -> dict[str, object]:
    rng, delays, guards = np.random.default_rng(seed), defaultdict(list), []
    with Robot(forker) as robot:
        limit, void = 3 * robot.profile.shield.period, 0
        while (trial := sum(map(len, delays.values()))) < count:
            name, number = [*ENDS.items()][trial % len(ENDS)]
            robot.start_shield(persist=False)
            robot.wait(robot.at_speed)
            guards = [*filter(alive, guards), *children(robot.pid)]  # ids are reused in time
            if (seconds := end_at_speed(robot, number, rng.uniform(0, 0.3))) < 0:
                void += 1
            else:
                delays[name].append(seconds)
            if seconds > limit:
                print(f"late: {name}, {seconds:.3f} s, load {os.getloadavg()[0]}", file=sys.stderr)
            robot.kill()
        robot.spin(10, lambda: not any(map(alive, guards)))
    return {
        **{
            name: {
                "trials": len(seconds),
                "late": sum(each > limit for each in seconds),
                "median_ms": round(1000 * np.median(seconds), 1),
                "longest_ms": round(1000 * max(seconds), 1),
            }
            for name, seconds in delays.items()
        },
        "repeated_because_already_stopped": void,
        "guards_left_running": sum(map(alive, guards)),
    }


def healthy(forker: Forker, minutes: float) -> dict[str, object]:
    with Robot(forker) as robot, tempfile.TemporaryDirectory() as folder:
        robot.start_shield(learned_dir=folder)
        robot.wait(robot.at_speed)
        (guard,), loads, gap = children(robot.pid), [], 0.0
        for _ in range(round(minutes * 6)):
            robot.spin(10)
            loads.append(os.getloadavg()[0])
            gap = max(gap, np.diff([arrived for arrived, _ in robot.received]).max())
        result = {
            "minutes": minutes,
            "guard_stops": int(robot.value("guard_stops")),
            "same_guard": alive(guard),
            "moving_commands": robot.moving_commands,
            "distance_m": round(robot.distance),
            "longest_gap_between_commands_ms": round(1000 * gap),
            "load_average_least_mean_most": np.round([min(loads), np.mean(loads), max(loads)], 1),
        }
        robot.kill()
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenario", choices=("starts", "kills", "healthy"))
    parser.add_argument("--count", type=int, default=200, help="kills in all; starts in each way")
    parser.add_argument("--way", choices=[way.__name__ for way in WAYS], help="by default, all")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with Forker() as forker:
        if args.scenario == "starts":
            ways = [way for way in WAYS if args.way in (None, way.__name__)]
            result = {way.__name__: starts(forker, way, args.count) for way in ways}
        elif args.scenario == "kills":
            result = kills(forker, args.count, args.seed)
        else:
            result = healthy(forker, args.minutes)
    print(json.dumps(result, indent=2, default=lambda value: value.tolist()))


if __name__ == "__main__":
    main()
