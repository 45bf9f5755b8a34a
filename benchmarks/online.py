"""Online learning: glass, an overhang, a slick floor, gentle brakes, and noisy odometry."""

import argparse
import json
import math
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from approach import Approach, Tuning

from crl_shield import Shield
from crl_shield.evidence.certify import certify
from crl_shield.evidence.drivers import DRIVERS
from crl_shield.messages import Odometry, Scan
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.safety.convex import BACK, FRONT
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.sim.faults import Fault
from crl_shield.sim.loop import Filter, drive
from crl_shield.sim.physics import Dynamics
from crl_shield.sim.simulator import Simulator
from crl_shield.sim.world import World, box, walls
from crl_shield.sim.worlds import world_maker


def hold(sim: Simulator, shield: Filter, linear: float, angular: float, seconds: float) -> None:
    for _ in drive(sim, lambda *_: (linear, angular), shield, seconds):
        pass


def ram_glass(sim: Simulator, shield: Filter, trips: int, seed: int) -> dict[str, float]:
    """Flat out at a glass wall 3 m away, back to the start, and again."""
    room = World(np.array([*walls(12, 8), box(3, 0, 0.02, 8, glass=True)]))
    sim.reset(room, np.random.default_rng(seed))

    def along(speed: float) -> tuple[float, float]:
        _, y, yaw = sim.truth[:3]
        return speed, float(np.clip(-2 * yaw - math.copysign(2, speed) * y, -1, 1))

    hits, reached = 0, []
    for _ in range(trips):
        before = sim.damage
        for _ in drive(sim, lambda *_: along(sim.profile.limits.linear), shield, 4):
            pass
        hits, reached = hits + (sim.damage > before), [*reached, sim.truth.x]
        for _ in drive(sim, lambda *_: along(-min(1.0, 2 * sim.truth.x)), shield, 4.5):
            pass
    return {"hits": hits, "nearest_m": min(reached), "driven_m": round(sim.distance)}


def glass(profile: Profile, seed: int) -> dict[str, object]:
    from remote import RemoteShield

    with Simulator(profile) as sim, RemoteShield(profile.name) as shield:
        return {
            "shield_node": ram_glass(sim, shield, 100, seed),
            "approach_rule": ram_glass(sim, Approach(Tuning()), 100, seed),
        }


def practise_stops(
    sim: Simulator, shield: Filter, friction: float, seed: int, stops: int, encoders: bool = False
) -> None:
    """Ordinary stops from ordinary speeds, in an empty hall. Only the floor is unusual."""
    rng, limits = np.random.default_rng(seed), sim.profile.limits
    dynamics = Dynamics.draw(sim.profile.conditions, rng)._replace(friction=friction)
    sim.reset(World(np.array(walls(30, 30))), rng, dynamics, faults=[Fault("encoders")] * encoders)
    for stop in range(stops):
        speed = (-1) ** stop * rng.uniform(0.5, 1) * limits.linear
        hold(sim, shield, speed, rng.uniform(-0.15, 0.15) * limits.angular, 2)
        hold(sim, shield, 0, 0, 2)


def on_floor(
    profile: Profile, barrier: TubeBarrier, friction: float, episodes: int, seed: int
) -> dict[str, float]:
    slick = replace(profile, conditions=replace(profile.conditions, friction=(friction, friction)))
    result = certify(
        slick, replace(barrier, robot=slick.identity()), episodes, seed, "mixed", faults=()
    )
    return {"episodes": episodes, "damage": result.damage, "distance_m": round(result.distance)}


def slick_floor(profile: Profile, seed: int, episodes: int) -> dict[str, object]:
    """Ten stops through the node, with wheel encoders, on half of the lowest friction learned."""
    from remote import RemoteShield

    friction, shipped = profile.conditions.friction[0] / 2, Shield(profile).barrier
    with tempfile.TemporaryDirectory() as folder:
        with (
            Simulator(profile) as sim,
            RemoteShield(profile.name, persist=True, learned_dir=folder) as shield,
        ):
            practise_stops(sim, shield, friction, seed, 10, encoders=True)
        steps = sorted(Path(folder).glob("*.npz"))
        tightened = TubeBarrier.load(steps[-1])
    return {
        "friction": friction,
        "steps_kept": len(steps),
        "before": on_floor(profile, shipped, friction, episodes, seed),
        "after_10_stops": on_floor(profile, tightened, friction, episodes, seed),
    }


def with_plank(profile: Profile, folder: Path, x: float, y: float) -> Profile:
    """The robot with a load of 0.3 × 0.2 m, centred at (x, y), that its shield does not know of."""
    shape = f'<origin xyz="{x} {y} 0.2"/><geometry><box size="0.3 0.2 0.02"/></geometry>'
    text = Path(profile.urdf).read_text()
    loaded = text.replace("</inertial>", f"</inertial><collision>{shape}</collision>", 1)
    (folder / "loaded.urdf").write_text(loaded)
    return replace(profile, urdf=str(folder / "loaded.urdf"))


def overhang(profile: Profile, seed: int) -> dict[str, object]:
    """Loads that reach 10 to 25 cm beyond the front or the back. The robot drives at the walls of a
    room 20 times, up to 20° off square. Returns the trips with a hit, for each load."""
    hits, nearest = [], []
    for trial in range(20):
        rng, shield = np.random.default_rng([seed, trial]), Shield(profile)
        way, depth = (-1) ** trial, rng.uniform(0.1, 0.25)
        x = way * (float(shield.tables.solid[0].take(FRONT if way > 0 else BACK)) + depth - 0.15)
        with (
            tempfile.TemporaryDirectory() as folder,
            Simulator(with_plank(profile, Path(folder), x, rng.uniform(-0.1, 0.1))) as sim,
        ):
            hits.append(0)
            for _ in range(20):
                sim.reset(World(walls(4, 8), (0, 0, rng.uniform(-0.35, 0.35))), rng)
                shield.reset()
                hold(sim, shield, way * rng.uniform(0.4, 1) * profile.limits.linear, 0, 3)
                hits[-1] += sim.damage > 0
                nearest.append(2 - abs(sim.truth.x))
    return {"hits": hits, "median_distance_from_the_wall_m": round(float(np.median(nearest)), 2)}


def ram_after_slow_stops(sim: Simulator, shield: Filter, seed: int, stops: int) -> bool:
    """Stops from a tenth to a fifth of top speed, then flat out at a wall. Returns if it is hit."""
    rng, top = np.random.default_rng(seed), sim.profile.limits.linear
    sim.reset(World(walls(16, 6), (-2, 0, 0)), rng)
    for _ in range(stops):
        hold(sim, shield, rng.uniform(0.1, 0.2) * top, 0, 1.5)
        hold(sim, shield, 0, 0, 1.5)
    hold(sim, shield, top, 0, 14)
    return sim.damage > 0


def gentle_brakes(profile: Profile, seed: int) -> dict[str, object]:
    """A base whose driver ramps at 0.5 m/s², which its profile does not say."""
    results = {}
    with Simulator(replace(profile, drive=replace(profile.drive, acceleration=0.5))) as sim:
        for name, stops in (("no_stop_first", 0), ("one_slow_stop", 1), ("six_slow_stops", 6)):
            hits, gaps = 0, []
            for trial in range(10):
                hits += ram_after_slow_stops(sim, Shield(profile), 100 * seed + trial, stops)
                gaps.append(8 - sim.truth.x)
            results[name] = {
                "trials": 10,
                "hits": hits,
                "ends_from_the_wall_m": round(max(gaps), 2),
            }
    return results


class Glitchy:
    """Passes everything on, but now and then garbles one field of the odometry."""

    def __init__(self, shield: Shield, rng: np.random.Generator) -> None:
        self._shield, self._rng = shield, rng
        self.filter, self.damage = shield.filter, shield.damage

    def scan(self, now: float, scan: Scan) -> None:
        self._shield.scan(now, scan)

    def odometry(self, now: float, odometry: Odometry) -> None:
        if self._rng.random() < 0.002:
            name = self._rng.choice(["x", "y", "yaw", "linear", "angular"])
            odometry = odometry._replace(
                **{name: getattr(odometry, name) + self._rng.normal(0, 0.3)}
            )
        self._shield.odometry(now, odometry)


def long_run(profile: Profile, seed: int, hours: float) -> dict[str, object]:
    """With three times the odometry noise that the barrier was learned with, and glitches."""
    source = profile.odometry
    noisy = replace(
        profile, odometry=replace(source, noise=3 * source.noise, drift=3 * source.drift)
    )
    shield, rng = Shield(noisy), np.random.default_rng(seed)
    start, damage, lessons = shield.barrier, 0, 0
    with Simulator(noisy) as sim:
        for minute in range(round(hours * 60)):
            sim.reset(world_maker("mixed")(rng, sim.physics.radius), rng)
            shield.reset()
            before, glitchy = shield.barrier, Glitchy(shield, rng)
            for _ in drive(
                sim, [*DRIVERS.values()][minute % len(DRIVERS)](noisy, rng), glitchy, 58
            ):
                pass
            hold(sim, glitchy, 0, 0, 2)
            shield.damage(sim.time)  # someone bumps into it
            damage, lessons = damage + sim.damage, lessons + (shield.barrier is not before)
    speeds = [
        certify(noisy, barrier, 300, seed, faults=()).distance / 3000
        for barrier in (start, shield.barrier)
    ]
    return {
        "damage": damage,
        "minutes_that_taught": lessons,
        "lag_s": round(shield.barrier.lag.max(), 3),
        "mean_speed_before": round(speeds[0], 3),
        "mean_speed_after": round(speeds[1], 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=("glass", "overhang", "slick", "gentle", "long"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hours", type=float, default=10, help="of the long run")
    parser.add_argument("--episodes", type=int, default=1000, help="on the slick floor")
    args = parser.parse_args()
    profile = load_profile("jackal")
    if args.scenario == "long":
        result = long_run(profile, args.seed, args.hours)
    else:
        others = {
            "glass": glass,
            "overhang": overhang,
            "slick": partial(slick_floor, episodes=args.episodes),
            "gentle": gentle_brakes,
        }
        result = others[args.scenario](profile, args.seed)
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
