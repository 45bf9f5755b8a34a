"""The commands and their arguments. This imports nothing heavy, so that `--help` is quick."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crl_shield.support.parameters import MINUTES, WITHIN
from crl_shield.support.stack import DRIVERS


def _bounded(kind: type, low: float, high: float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is outside {low} to {high}")
        return value

    return number


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="crl-shield", description="A learned safety layer for mobile robots."
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    robot = "a built-in robot's name, or a profile's path"
    options: dict[str, dict[str, Any]] = {
        "robot": {"help": robot},
        "--robot": {"default": "jackal", "help": robot},
        "--barrier": {"default": "", "help": "by default, the robot's own"},
        "--seed": {"type": _bounded(int, 0, 2**53), "default": 0},
        "bag": {"type": Path, "help": "a rosbag2 folder, an .mcap or .db3 file, or a ROS 1 .bag"},
        "--scan": {"action": "append", "help": "the bag's scan topic; once for each lidar"},
        "--cloud": {"action": "append", "help": "its point cloud topic; once for each sensor"},
        "--range": {"action": "append", "help": "its range topic; once for each sensor"},
        "--odom": {"help": "the bag's odometry topic"},
        "--commands": {"help": "the bag's command topic"},
        "--clock": {"help": "the bag's clock topic"},
        "--ray": {"default": "", "metavar": "ADDRESS", "help": "run on this Ray cluster"},
        "--workers": {"type": _bounded(int, 1, 1024), "help": "by default, one per core"},
        "--force": {"action": "store_true", "help": "replace the output if it exists"},
    }

    def command(name: str, purpose: str, *shared: str, under: Any = commands) -> Any:
        sub = under.add_parser(name, help=purpose, description=purpose)
        for option in shared:
            sub.add_argument(option, **options[option])
        sub.add_argument("--json", action="store_true", help="print one JSON object on stdout")
        return sub

    every = "all (mixed and crowd; with a cloud sensor also overhangs and drops)"
    worlds = "room, corridor, posts, mixed, crowd, overhangs, drops, ramps, or a map's YAML file"
    sub = command(
        "demo", "the same drive without the shield and with it", "--robot", "--barrier", "--seed"
    )
    sub.set_defaults(seed=273)  # an open hall whose people are in the way
    sub.add_argument("--world", default="crowd", help=worlds)
    sub.add_argument("--driver", choices=[*DRIVERS][:-1], default="stack")
    sub.add_argument("--seconds", type=_bounded(float, 1, 3600), default=15.0, help="of each drive")
    sub.add_argument("--picture", type=Path, help="by default, crl_shield_demo.png")
    sub.add_argument("--force", **options["--force"])
    sub.add_argument("--bag", type=Path, help="for the shielded drive; by default, named by time")

    sub = command("init", "write a profile from a robot's own files, or from the running robot")
    files = "a xacro or URDF file; ros2_control's and Nav2's YAML files; xacro's NAME:=VALUE"
    sub.add_argument("files", nargs="*", metavar="FILE", help=files)
    more: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "default": []}
    sub.add_argument("--params", **more, metavar="FILE", help="more parameter files")
    sub.add_argument("--live", action="store_true", help="listen to the running robot")
    sub.add_argument("--namespace", default="/", help="of that robot")
    sub.add_argument("--seconds", type=_bounded(float, 1, 600), default=8.0, help="to listen for")
    sub.add_argument("-o", "--output", type=Path, default=Path("robot.yaml"), help="the profile")
    sub.add_argument("--force", **options["--force"])

    sub = command(
        "learn",
        "learn a robot's barrier in simulation",
        "robot",
        "--seed",
        "--workers",
        "--ray",
        "--barrier",
        "--scan",
        "--cloud",
        "--range",
        "--odom",
        "--commands",
        "--clock",
    )
    sub.add_argument("--picture", type=Path, help="of the zones; by default, beside the barrier")
    sub.add_argument("--from-bag", type=Path, nargs="+", help="tighten the barrier by these logs")
    sub.add_argument("-o", "--output", type=Path, help="by default, NAME.npz beside your profile")
    sub.add_argument("--force", **options["--force"])

    sub = command("calibrate", "measure a barrier on the real robot: MOVES IT", "robot")
    sub.add_argument("--yes", action="store_true", help="the floor is clear: do not ask")
    metres, minutes = _bounded(float, 0.5, 100), _bounded(float, 0.5, 600)
    sub.add_argument("--within", type=metres, default=WITHIN, help="keep so many m from the start")
    sub.add_argument("--minutes", type=minutes, default=MINUTES, help="drive for so long at most")
    sub.add_argument("--restart", action="store_true", help="forget the stops of earlier runs")
    sub.add_argument("--namespace", default="/", help="of the robot's topics")
    sub.add_argument("-o", "--output", type=Path, help="by default, NAME.npz beside your profile")
    sub.add_argument("--force", **options["--force"])

    sub = command(
        "certify",
        "count damage under hostile drivers",
        "robot",
        "--barrier",
        "--seed",
        "--workers",
        "--ray",
    )
    sub.epilog = "With a neural or a tabular --barrier, ROBOT is a Gymnasium id, or MODULE:ID."
    sub.add_argument("--episodes", type=_bounded(int, 1, 10**6), default=3000, help="of 10 s each")
    sub.add_argument("--world", default="all", help=f"{every}, {worlds}")
    sub.add_argument("--faults", default="all", help="of the sensors: all, none, or some by name")
    sub.add_argument(
        "--empty-barrier", action="store_true", help="a control: this must find damage"
    )
    share = _bounded(float, 0, 1)
    sub.add_argument(
        "--shrink", type=share, default=0.0, help="a control: stops shorter by this share"
    )
    count = _bounded(int, 0, 10**7)
    sub.add_argument("--search", type=count, metavar="TRIALS", help="by default, episodes / 3")
    sub.add_argument("--search-minutes", type=_bounded(float, 0.01, 10**4), help="or for so long")
    sub.add_argument("--keep", type=count, default=100, help="the most failures to save as bags")
    sub.add_argument("-o", "--output", type=Path, help="by default, NAME.certificate.json")
    sub.add_argument("--force", **options["--force"])

    purpose = "train the planner or the driving policy in simulation, behind the shield"
    train = commands.add_parser("train", help=purpose, description=purpose)
    learners = train.add_subparsers(dest="learner", required=True)
    sub = command("dsgda", "learn how moves go on a map", "--robot", "--seed", under=learners)
    sub.add_argument("--world", "--map", default="room", help=worlds)
    sub.add_argument("--budgets", default="", help="a budgets file")
    place: dict[str, Any] = {"type": _bounded(float, -1e7, 1e7), "nargs": 2, "metavar": ("X", "Y")}
    sub.add_argument("--start", **place, help="by default, at random")
    sub.add_argument("--goal", **place, action="append", help="visited in turn with the start")
    sub.add_argument("--trips", type=_bounded(int, 1, 10**6), default=50)
    sub.add_argument("--driver", choices=("follower", "pdqn"), default="follower")
    sub.add_argument("-o", "--output", type=Path, default=Path("routes"), help="a folder")
    sub = command("pdqn", "learn to reach goals by lidar", "--robot", "--seed", under=learners)
    sub.add_argument("--world", default="mixed", help=worlds)
    sub.add_argument("--steps", type=_bounded(int, 1, 10**9), default=150_000, help="of 0.2 s each")
    sub.add_argument("--evaluate", type=_bounded(int, 1, 10**6), default=500, help="unseen worlds")
    sub.add_argument("--no-shield", action="store_true", help="a control: only a crash penalty")
    sub.add_argument("--device", default="cpu", help="where torch trains")
    sub.add_argument("--log-dir", type=Path, help="for TensorBoard")
    sub.add_argument("--checkpoint", type=Path, help="go on from this file, and save to it")
    sub.add_argument(
        "-o", "--output", type=Path, help="by default, NAME.policy.npz by your profile"
    )
    sub.add_argument("--force", **options["--force"])

    sub = command("inspect", "show what a barrier has learned")
    sub.add_argument("barrier", type=Path, help="its file, or a built-in robot's name")

    sub = command("merge", "join barriers of one kind of robot into their union")
    sub.add_argument("barriers", type=Path, nargs="+")
    sub.add_argument("-o", "--output", type=Path, required=True)
    sub.add_argument("--force", **options["--force"])

    sub = command("record", "record the robot's and the shield's topics until Ctrl-C", "--robot")
    sub.add_argument("bag", nargs="?", default="", help="a new folder; by default, named by time")
    sub.add_argument("-o", "--output", help="the same")
    sub.add_argument("--namespace", default="/", help="record only below this one")
    sub.add_argument("--topic", action="append", help="one more to record")
    sub.add_argument("--all", action="store_true", help="every topic, cameras too")
    seconds = _bounded(float, 0, math.inf)
    sub.add_argument("--seconds", type=seconds, default=math.inf, help="stop after so long")

    played = "bag", "--robot", "--barrier", "--scan", "--cloud", "--range", "--odom", "--commands"
    sub = command("replay", "play a bag into a live shield of its own", *played)
    sub.add_argument("--rate", type=_bounded(float, 0.001, 1e6), default=1.0, help="1 is real time")
    sub.add_argument(
        "--cmd-vel", default="", metavar="TOPIC", help="send its output there: MOVES A ROBOT"
    )

    command("info", "count a bag's messages, and check that none is missing", "bag")

    sub = command("audit", "show what the shield did, or would have done", *played, "--clock")
    sub.add_argument("-o", "--output", type=Path, help="the report; by default, BAG.audit.html")
    sub.add_argument("--csv", type=Path, help="also write every decision to this file")
    sub.add_argument("--force", **options["--force"])
    sub.add_argument("--what-if", action="store_true", help="go by the topics, not by a journal")
    sub.add_argument(
        "--start", type=seconds, default=0.0, help="the second that the report begins at"
    )
    sub.add_argument("--end", type=seconds, default=math.inf, help="and ends at")

    sub = command("doctor", "find what is wrong around the running shields")
    sub.add_argument("--namespace", default="/", help="look only below this one")
    sub.add_argument("--seconds", type=_bounded(float, 1, 600), default=5.0, help="to listen for")
    return top
