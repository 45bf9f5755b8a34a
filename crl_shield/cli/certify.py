"""`crl-shield certify`"""

from argparse import Namespace

from crl_shield.cli.main import Report
from crl_shield.profile import load_profile
from crl_shield.shield.core import load_barrier
from crl_shield.sim.certify import Certificate, certify
from crl_shield.sim.drivers import DRIVERS


def _totals(result: Certificate) -> dict[str, float]:
    seconds = sum(episode.seconds for episode in result.episodes)
    unchanged = sum(episode.passed * episode.seconds for episode in result.episodes)
    return {
        "episodes": len(result.episodes),
        "damage": result.damage,
        "distance_m": round(result.distance, 1),
        "mean_speed": round(result.distance / seconds, 3),
        "unchanged_share": round(unchanged / seconds, 3),
    }


def run(args: Namespace) -> Report:
    profile = load_profile(args.robot)
    barrier = load_barrier(profile, args.barrier)
    if args.empty_barrier:
        barrier = barrier.emptied()
    result = certify(
        profile, barrier, args.episodes, args.seed, args.world, workers=args.workers, progress=True
    )
    drivers = {
        name: _totals(Certificate(episodes))
        for name in DRIVERS
        if (episodes := [episode for episode in result.episodes if episode.driver == name])
    }
    lines = ["driver     episodes  damage  distance  mean speed  unchanged"]
    lines += [
        "{:10} {:8} {:7} {:7.0f} m {:7.2f} m/s {:10.0%}".format(name, *totals.values())
        for name, totals in {**drivers, "all": _totals(result)}.items()
    ]
    lines.append(f"chance of damage per episode: under {result.upper_bound:.2g}, at 95% confidence")
    values = {
        **_totals(result),
        "upper_bound_95": result.upper_bound,
        "drivers": drivers,
        "damaged_episodes": [episode.number for episode in result.episodes if episode.damaged],
    }
    return Report(values, "\n".join(lines), status=int(result.damage > 0))
