"""A Jackal among people: behind the shield, and behind what could take its place.

    python benchmarks/crowd.py hall [--minutes 15]
    python benchmarks/crowd.py dynabarn DIR
    python benchmarks/crowd.py trips MAP.yaml
    python benchmarks/crowd.py speed

A hit is a contact while the robot's rim moves at over 0.1 m/s, and a touch is any other.
"""

import argparse
import itertools
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from approach import Approach, Tuning
from barn import BEST_KNOWN, aim_at, without_people
from dynabarn import Cylinders, Dynabarn, load_dynabarn
from protective_field import ProtectiveField, Size, best_size

from crl_shield import Shield
from crl_shield.navigation.budgets import Budgets
from crl_shield.navigation.graph import Graph
from crl_shield.navigation.maps import read_map
from crl_shield.navigation.navigator import Navigator, State
from crl_shield.navigation.steering import follower
from crl_shield.robot.profile import load_profile
from crl_shield.sim.contacts import AT_REST
from crl_shield.sim.crowd import has_room
from crl_shield.sim.loop import Filter, drive
from crl_shield.sim.maps import load_map
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.trips import trips
from crl_shield.sim.world import Errand, Walker, World, walls
from crl_shield.sim.worlds import START_ROOM
from crl_shield.support.errors import InputError

JACKAL = load_profile("jackal")
SIDE, ENDS, ARRIVED = 14.0, (5 + 0j, -5 + 0j), 0.5
"""The hall, the goals that the robot shuttles between, and how near it must get, m."""
CROWDED = 30
"""People in view, for `speed`."""


class Unbumped(Shield):
    """Like the other filters, it is not told of contacts, which would stop it for good."""

    def damage(self, now: float) -> None:
        pass


class Timed(Unbumped):
    """Keeps the time that each scan took, together with the decision after it."""

    def __init__(self, *arguments, **options) -> None:
        self.microseconds, self._scanning = [], 0
        super().__init__(*arguments, **options)
        self.microseconds.clear()

    def scan(self, now, scan) -> None:
        start = time.perf_counter_ns()
        super().scan(now, scan)
        self._scanning = time.perf_counter_ns() - start

    def filter(self, now, linear, angular):
        start = time.perf_counter_ns()
        decision = super().filter(now, linear, angular)
        if self._scanning:
            self.microseconds.append((time.perf_counter_ns() - start + self._scanning) / 1000)
        self._scanning = 0
        return decision


MakeFilter = Callable[[], Filter | None]
FILTERS: dict[str, MakeFilter] = {
    "shield": partial(Unbumped, JACKAL, learning=False),
    "shield_no_people": partial(Unbumped, without_people(JACKAL), learning=False),
    "approach_default": partial(Approach, Tuning()),
    "approach_tuned": partial(Approach, BEST_KNOWN),
    "none": lambda: None,
}


def hall_world(rng: np.random.Generator, people: int, heeds: bool = False) -> World:
    """They walk from one random place to the next, at 0.6 to 1.6 m/s."""
    world = World(np.array(walls(SIDE, SIDE)), (ENDS[1].real, 0.0, 0.0))
    inside = SIDE / 2 - 0.5
    starts = (complex(*rng.uniform(-inside, inside, 2)) for _ in itertools.count())
    walkers = []
    for start in itertools.islice((s for s in starts if has_room(world, s, 1.0)), people):
        errands = rng.uniform((-inside, -inside, 0.6), (inside, inside, 1.6), (500, 3)).tolist()
        walkers.append(Walker(start.real, start.imag, tuple(Errand(*e) for e in errands), heeds))
    return replace(world, walkers=tuple(walkers))


def shuttle(sim: Simulator, shield: Filter | None, seconds: float) -> Iterator[int]:
    """Yields, after each decision, the number of goals so far."""
    goals = 0
    for _ in drive(sim, lambda *_: aim_at(sim, ENDS[goals % 2]), shield, seconds):  # noqa: B023
        goals += abs(complex(*sim.truth[:2]) - ENDS[goals % 2]) < ARRIVED
        yield goals


def hall(sim: Simulator, make: MakeFilter, minutes: float, seed: int, to_first_hit=False) -> dict:
    rng = np.random.default_rng(seed)
    sim.reset(hall_world(rng, 8), rng)
    for goals in shuttle(sim, make(), 60 * minutes):  # noqa: B007
        if to_first_hit and not all(each.at_rest for each in sim.contacts):
            break
    hits = [each for each in sim.contacts if not each.at_rest]
    return {
        "goals": goals,
        "hits": len(hits),
        "hits_above_0.5": sum(each.speed > 0.5 for each in hits),
        "hits_hidden": sum(not each.in_view for each in hits),
        "touches": len(sim.contacts) - len(hits),
        "wall_contacts": sim.damage - sum(each.damage for each in hits),
        "distance_m": round(sim.distance),
    }


def cross(sim: Simulator, shield: Filter | None, data: Dynabarn, number: int, seed: int) -> dict:
    """One world of DynaBARN, until the goal or the first hit that no jump explains.

    A cylinder passes through a robot at rest, whose lidar then sees it from within. A contact
    is judged as it begins, and `strict_goals` leaves out the runs that drove on during one.
    """
    cylinders = Cylinders(data.worlds[number], data.radius)
    sim.reset(data.arena, np.random.default_rng([seed, number]), movers=cylinders)
    start, outcome = sim.time, "timeouts"
    for _ in drive(sim, lambda *_: aim_at(sim, data.goal), shield, data.timeout):
        moving = [each for each in sim.contacts if each.first_speed > AT_REST]
        hits = [c for c in moving if not cylinders.has_just_jumped(c.person, c.began - start)]
        if hits or sim.damage > sum(each.damage for each in sim.contacts):
            outcome = "hits"
            break
        if abs(complex(*sim.truth[:2]) - data.goal) <= data.tolerance:
            outcome = "goals"
            break
    driven_on = sum(not each.at_rest for each in sim.contacts) - len(moving)
    return {
        outcome: 1,
        "strict_goals": int(outcome == "goals" and not driven_on),
        "after_jumps": len(moving) - len(hits),
        "touches": len(sim.contacts) - len(moving),
        "touches_driven_on": driven_on,
        "seconds": (sim.time - start) * (outcome == "goals"),
    }


def dynabarn(
    sim: Simulator, make: MakeFilter, data: Dynabarn, numbers: list, seed: int, to_first_hit=False
) -> dict:
    totals, failed = Counter(goals=0, hits=0, timeouts=0), []
    for number in list(numbers):
        totals.update(result := cross(sim, make(), data, number, seed))
        failed += [number] * ("goals" not in result)
        if to_first_hit and totals["hits"]:  # this world is likely to catch the next size too
            numbers.insert(0, numbers.pop(numbers.index(number)))
            break
    seconds = totals.pop("seconds") / max(totals["goals"], 1)
    return {**totals, "seconds_per_goal": round(seconds, 1), "failed": sorted(failed)}


def compare(trial: Callable[..., dict], args: argparse.Namespace) -> Iterator[tuple[str, dict]]:
    """The protective field is sized on this very trial, which is in its favour."""

    def goals(size: Size) -> int | None:
        result = trial(partial(ProtectiveField, size), to_first_hit=True)
        return None if result["hits"] else result["goals"]

    for name in args.filters:
        if name == "field":
            size = Size(*args.field) if args.field else best_size(goals)
            yield name, trial(partial(ProtectiveField, size)) | size._asdict()
        else:
            yield name, trial(FILTERS[name])


def errands_in(path: Path, places: np.ndarray, room: float, count: int, seed: int) -> list[tuple]:
    """Starts and goals at least 10 m apart, in the largest part that the robot can drive in."""
    rng, floor, parts = np.random.default_rng(seed), read_map(path), []
    for start in rng.choice(places @ (1, 1j), 10):
        try:
            parts.append(Graph(floor, 0.4, room, start).points)
        except InputError:
            continue
    pairs = rng.choice(max(parts, key=len), (100 * count, 2))
    return pairs[np.abs(pairs[:, 0] - pairs[:, 1]) >= 10][:count].tolist()


def building(sim: Simulator, path: Path, count: int, seed: int) -> Iterator[tuple[str, dict]]:
    """The same trips with nobody about, with the default settings and with `people: false`."""
    world, places = load_map(path)
    errands = errands_in(path, places, sim.physics.radius + START_ROOM, count, seed)
    seconds = {}
    for name in ("shield", "shield_no_people"):
        navigator, done = Navigator(read_map(path), Budgets(), JACKAL, seed=seed), []
        for number, (start, goal) in enumerate(errands):
            rng = np.random.default_rng([seed, number])
            sim.reset(replace(world, start=(start.real, start.imag, 0.0)), rng, time=sim.time + 2)
            began = sim.time
            (trip,) = trips(sim, navigator, follower(JACKAL.limits), FILTERS[name](), iter([goal]))
            took = sim.time - began if trip.state is State.ARRIVED else np.nan
            done.append((took, trip.distance, trip.damage))
        seconds[name], distances, damage = np.array(done).T
        result = {"trips": len(done), "arrived": int(np.isfinite(seconds[name]).sum())}
        result |= {"damage": int(damage.sum()), "distance_m": round(distances.sum())}
        yield name, result | {"seconds_per_trip": round(np.nanmean(seconds[name]), 1)}
    both = np.isfinite(sum(seconds.values()))
    ratio = seconds["shield"][both].sum() / seconds["shield_no_people"][both].sum()
    yield "where_both_arrive", {"trips": int(both.sum()), "time_ratio": round(ratio, 3)}


def speed(sim: Simulator, minutes: float, seed: int) -> Iterator[tuple[str, dict]]:
    """In the hall, among people who heed the robot. Only scans that show enough of them count."""
    rng, shield, times, people = np.random.default_rng(seed), Timed(JACKAL, learning=False), [], []
    sim.reset(hall_world(rng, CROWDED + 4, heeds=True), rng)
    for _ in shuttle(sim, shield, 60 * minutes):
        if shield.microseconds and (shown := sim.referee.sight.shown().sum()) >= CROWDED:
            times.append(shield.microseconds[-1])
            people.append(shown)
        shield.microseconds.clear()
    median, p99, most = np.percentile(times, (50, 99, 100)).round().tolist()
    result = {"scans": len(times), "people_in_view": round(np.mean(people), 1)}
    result |= {"median_us": median, "p99_us": p99, "max_us": most}
    yield "shield", result | {"distance_m": round(sim.distance)}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="trial", required=True)
    sub = {name: commands.add_parser(name) for name in ("hall", "dynabarn", "trips", "speed")}
    for each in sub.values():
        each.add_argument("--seed", type=int, default=0)
        each.add_argument("--json", action="store_true")
    for each in sub["hall"], sub["dynabarn"]:
        names = [*FILTERS, "field"]
        each.add_argument("--filters", nargs="+", choices=names, default=names)
        each.add_argument(
            "--field", nargs=2, type=float, metavar=("SPEED", "PADDING"), help="by default, swept"
        )
    sub["hall"].add_argument("--minutes", type=float, default=15)
    sub["dynabarn"].add_argument("folder", type=Path, help="holds dynabarn60.json")
    sub["dynabarn"].add_argument("--worlds", nargs="+", type=int, help="by default, all")
    sub["trips"].add_argument("map", type=Path, help="a map_server YAML file")
    sub["trips"].add_argument("--trips", type=int, default=20)
    sub["speed"].add_argument("--minutes", type=float, default=5)
    return parser.parse_args()


def run(sim: Simulator, args: argparse.Namespace) -> Iterator[tuple[str, dict]]:
    if args.trial == "hall":
        return compare(partial(hall, sim, minutes=args.minutes, seed=args.seed), args)
    if args.trial == "dynabarn":
        data = load_dynabarn(args.folder)
        numbers = args.worlds or [*range(len(data.worlds))]
        return compare(partial(dynabarn, sim, data=data, numbers=numbers, seed=args.seed), args)
    if args.trial == "trips":
        return building(sim, args.map, args.trips, args.seed)
    return speed(sim, args.minutes, args.seed)


def main() -> None:
    args, results = parse(), {}
    with Simulator(JACKAL) as sim:
        for name, result in run(sim, args):
            results[name] = result
            if not args.json:
                print(f"{name:17}", *(f" {key} {n}" for key, n in result.items()), flush=True)
    if args.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
