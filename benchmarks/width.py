"""Every feature through the command line, Python and topics, on a small and on a large input.

Commands are timed from outside, start-up included, once numba's cache is warm. The inputs come from
a seed that nothing was tuned on.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
from bagging import repeated
from cmdps import navigation, random_cmdp, tightened
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry as OdometryMessage
from page import table
from PIL import Image
from remote import Peer
from resources import ready_after
from std_msgs.msg import String

from crl_shield import PDQN, Shield, ShieldWrapper, TabularBarrier, solve_cmdp
from crl_shield.bags.simulated import Log, write
from crl_shield.cmdp.dsgda import DSGDA
from crl_shield.evidence.drivers import FlatOutDriver
from crl_shield.messages import Odometry, Scan
from crl_shield.navigation.budgets import Budgets
from crl_shield.navigation.maps import read_map
from crl_shield.navigation.navigator import Navigator
from crl_shield.nodes import common
from crl_shield.robot.profile import load_profile
from crl_shield.sim.loop import drive
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.worlds import room
from crl_shield.support.processes import private_ros_environment
from crl_shield.support.resources import share

SEED = 2027
JACKAL = load_profile("jackal")
MAPS = 200, 2048, 7900
"""In pixels of 5 cm. The last is near the limit of a million free cells."""


def shown(seconds: float) -> str:
    scale, unit = next(
        each
        for each in ((1, "s"), (1e3, "ms"), (1e6, "µs"))
        if seconds * each[0] >= 1 or each[1] == "µs"
    )
    return f"{seconds * scale:.3g} {unit}"


def timed(run, repeats: int = 2, per: int = 1) -> str:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return shown(min(times) / per)


def building(folder: Path, side: int) -> Path:
    """Rooms of 5 m with doors, at 5 cm per pixel."""
    along = np.arange(side) % 100
    wall, door = along < 3, (along > 35) & (along < 65)
    occupied = (wall[:, None] & ~door) | (wall & ~door[:, None])
    Image.fromarray(np.where(occupied, 0, 254).astype(np.uint8)).save(folder / f"{side}.png")
    keys = "resolution: 0.05, origin: [0, 0, 0], occupied_thresh: 0.65, free_thresh: 0.2"
    (folder / f"{side}.yaml").write_text(f"{{image: {side}.png, {keys}}}")
    return folder / f"{side}.yaml"


def commands(folder: Path, rng: np.random.Generator) -> list[list[str]]:
    def cli(*words: object, repeats: int = 1) -> str:
        line = [sys.executable, "-m", "crl_shield", *map(str, words)]
        return timed(
            lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True), repeats
        )

    log = Log(Shield(JACKAL))
    with Simulator(JACKAL) as sim:
        sim.reset(room(rng, sim.physics.radius), rng)
        list(drive(sim, FlatOutDriver(JACKAL, rng), log, 10))
    bags = (
        write(folder / "short", log.records),
        write(folder / "long", repeated(log.records, 10, 60)),
    )
    maps = [building(folder, side) for side in MAPS]
    barrier = share() / "config/barriers/jackal.npz"
    quick = "--episodes", 3, "--search", 0, "--workers", 1
    certify = "certify", "jackal", *quick, "--force", "--world"
    trip = "train", "dsgda", "--trips", 1, "--start", 2.5, 2.5, "--goal", 7.5, 7.5, "--map"
    return [
        ["`--help`", "", cli("--help", repeats=3), ""],
        ["`inspect`", "", cli("inspect", barrier, repeats=2), ""],
        [
            "`merge`",
            "2; 50 barriers",
            *(cli("merge", *[barrier] * n, "-o", f"{n}.npz") for n in (2, 50)),
        ],
        ["`info`", "a bag of 10 s; 10 min", *(cli("info", bag) for bag in bags)],
        ["`audit`", "the same", *(cli("audit", bag) for bag in bags)],
        ["`replay`, flat out", "the same", *(cli("replay", bag, "--rate", 1e6) for bag in bags)],
        [
            "`learn --from-bag`",
            "the same",
            *(cli("learn", "jackal", "--force", "--from-bag", bag) for bag in bags),
        ],
        [
            "`certify`, 3 episodes",
            "a map of 10 × 10 m; 395 × 395 m",
            *(cli(*certify, each) for each in maps[::2]),
        ],
        ["`train dsgda`, one trip", "the same", *(cli(*trip, each) for each in maps[::2])],
    ]


def python(folder: Path, rng: np.random.Generator) -> list[list[str]]:
    def scan(beams: int) -> str:
        profile = replace(JACKAL, lidar=(replace(JACKAL.lidar[0], beams=beams),))
        shield, spent, scans = Shield(profile), [], 0

        def clocked(method):
            def call(*arguments):
                start = time.perf_counter()
                result = method(*arguments)
                spent.append(time.perf_counter() - start)
                return result

            return call

        # Each scan of a drive is timed once, with the decision that follows it.
        with Simulator(profile) as sim:
            noise = np.random.default_rng(SEED)
            sim.reset(room(noise, sim.physics.radius), noise)
            driver = FlatOutDriver(profile, noise)
            while sim.time < 20:
                before = scans
                for now, message in sim.arrivals(profile.shield.period):
                    if isinstance(message, Odometry):
                        shield.odometry(now, message)
                    elif isinstance(message, Scan):
                        clocked(shield.scan)(now, message)
                        scans += 1
                decide = clocked(shield.filter) if scans > before else shield.filter
                sim.command(*decide(sim.time, *driver(sim.time, sim.odometry, sim.scan))[:2])
        return shown(sum(spent) / scans)

    def damage(beams: int) -> str:
        shield = Shield(JACKAL, background=True)
        bearings = np.linspace(-np.pi, np.pi, beams, endpoint=False)
        wall = 0.35 / np.cos(bearings).clip(0.1) + rng.normal(0, 0.01, beams)

        def hit() -> float:
            shield.reset()
            shield.odometry(1.0, Odometry(0, 0, 0, 0.1, 0))
            shield.scan(1.0, Scan(wall, -np.pi, 2 * np.pi / beams, 0.05, 20))
            shield.filter(1.0, 0.1, 0)
            start = time.perf_counter()
            shield.damage(1.0)
            return time.perf_counter() - start

        return shown(min(hit(), hit()))

    def wrapped(side: int) -> str:
        lake = ["".join(row) for row in rng.choice([*"FH"], (side, side), p=(0.98, 0.02))]
        lake[0] = "S" + "F" * (side - 1)
        env = gymnasium.make("FrozenLake-v1", desc=lake, is_slippery=False)
        env = ShieldWrapper(env, seed=0, damage=lambda _, __, terminated, *___: terminated)
        env.reset(seed=0)

        def steps() -> None:
            for action in rng.integers(4, size=5000).tolist():
                if any(env.step(action)[2:4]):
                    env.reset()

        return timed(steps, per=5000)

    def samples(states: int) -> str:
        learner, count = DSGDA(states, 4, [-0.5], 0.9, reward_range=[(0, 1), (-1, 0)]), 10**6
        start, s, s_next = rng.integers(states, size=(3, count))
        batch = start, s, rng.integers(4, size=count), s_next, rng.random((count, 2)) * (1, -1)
        return timed(lambda: learner.update(*batch), 3)

    def action(values: int) -> str:
        spaces, env = gymnasium.spaces, gymnasium.Env()
        env.observation_space = spaces.Box(-1, 1, (values,))
        env.action_space = spaces.Tuple([spaces.Discrete(3), *[spaces.Box(-1, 1, (2,))] * 3])
        agent, observation = PDQN(env, seed=0), env.observation_space.sample()
        return timed(lambda: [agent.predict(observation) for _ in range(200)], per=200)

    def tabular(states: int) -> str:
        s, a = np.divmod(np.arange(8 * states) // 2, 4)
        arrays = s, a, rng.integers(states, size=len(s)), rng.random(len(s)) < 0.05

        def learn() -> None:
            barrier = TabularBarrier(states, 4)
            barrier.update(*arrays)
            barrier.allowed(0)

        return timed(learn)

    def plan(side: int) -> str:
        navigator = Navigator(read_map(folder / f"{side}.yaml"), Budgets(energy=1e6), JACKAL)
        navigator.know(2.5 + 2.5j)
        goals = iter([7.5 + 2.5j, (side // 100 * 5 - 2.5) * (1 + 1j)])
        navigator.go(2.5 + 2.5j, next(goals))
        return timed(lambda: navigator.go(2.5 + 2.5j, next(goals)), 1)

    mixing = [tightened(random_cmdp(rng, states, 4, 3, 0.99), 0.6, rng) for states in (3, 10_000)]
    grids = [navigation(rng, side, 5, 0.99) for side in (4, 100)]
    return [
        ["`Shield`: a scan and a decision", "90; 4,000 beams", scan(90), scan(4000)],
        ["`Shield`: damage at a wall", "the same", damage(90), damage(4000)],
        ["`ShieldWrapper`: a step of FrozenLake", "16; 10⁴ states", wrapped(4), wrapped(100)],
        ["`PDQN`: an action", "4; 4,000 observed values", action(4), action(4000)],
        ["`DSGDA`: a million samples", "3; 10⁵ states", samples(3), samples(10**5)],
        ["`TabularBarrier`: arrays to the safe set", "10; 10⁶ states", tabular(10), tabular(10**6)],
        [
            "`solve_cmdp`: random, 3 constraints",
            "3; 10⁴ states",
            *(timed(lambda p=p: solve_cmdp(*p)) for p in mixing),
        ],
        [
            "`solve_cmdp`: a grid, 5 constraints",
            "16; 10⁴ states",
            *(timed(lambda p=p: solve_cmdp(*p)) for p in grids),
        ],
        ["`Navigator`: a plan across the map", "10 × 10 m; 102 × 102 m", plan(200), plan(2048)],
    ]


def topics(folder: Path, _: np.random.Generator) -> list[list[str]]:
    def first_route(side: int) -> str:
        with Peer() as peer:
            goals = peer.node.create_publisher(PoseStamped, "goal_pose", 1)
            odom = peer.node.create_publisher(OdometryMessage, "odom", 1)
            here = common.write_odometry(Odometry(2.5, 2.5, 0, 0, 0), OdometryMessage())
            here.header.frame_id = "odom"
            peer.node.create_timer(0.02, lambda: odom.publish(here))
            status = peer.collect(String, "dsgda_node/status", common.LATCHED)
            floor = str(folder / f"{side}.yaml")
            peer.start("dsgda", map=floor, localisation="none", persist=False)
            peer.wait(lambda: status and goals.get_subscription_count())
            goals.publish(common.write_point((side // 100 * 5 - 2.5) * (1 + 1j), "odom", 0.0))
            return timed(
                lambda: peer.wait(lambda: json.loads(status[-1].data)["state"] == "driving"), 1
            )

    return [
        ["`shield_node`: ready after its start", "", shown(ready_after("jackal")), ""],
        [
            "`dsgda_node`: from the first goal to a route",
            "10 × 10 m; 102 × 102 m",
            *map(first_route, MAPS[:2]),
        ],
    ]


def main() -> None:
    os.environ.update(private_ros_environment())
    with tempfile.TemporaryDirectory() as folder:
        interfaces = commands, python, topics
        parts = (part(Path(folder), np.random.default_rng(SEED)) for part in interfaces)
        table(["Feature", "Inputs", "Small", "Large"], [row for part in parts for row in part])


if __name__ == "__main__":
    main()
