"""`crl-shield certify`"""

import hashlib
import json
import math
from argparse import Namespace
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crl_shield.cli.main import Report
from crl_shield.cli.output import writable
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.support.archive import ROBOT_BARRIER
from crl_shield.support.atomic import replacing
from crl_shield.support.errors import require
from crl_shield.support.paths import user_path

if TYPE_CHECKING:
    from crl_shield.evidence.certify import Episode

CERTIFICATE = {"format": "crl_shield certificate", "version": 1}
ASSUMES = (
    "simulation; static obstacles and drops that a working sensor sees; in the world crowd and the "
    "search's walkers, people on two legs at up to 2 m/s and 1.5 m/s²"
)
COLUMNS = {
    "episodes": ("episodes", "{:8}"),
    "damage": ("damage", "{:6}"),
    "dead_sector_contacts": ("crept in", "{:8}"),
    "touches_at_rest": ("at rest", "{:7}"),
    "hidden_contacts": ("hidden", "{:6}"),
    "out_of_sight_contacts": ("out of sight", "{:12}"),
    "distance_m": ("distance", "{:6.0f} m"),
    "mean_speed": ("mean speed", "{:6.2f} m/s"),
    "unchanged_share": ("unchanged", "{:9.0%}"),
}
"""Of the table: each total's heading and format."""


def run(args: Namespace) -> Report:
    path, kind = user_path(args.barrier), "tubes"
    if args.barrier:
        kind = ROBOT_BARRIER.read(path, "tubes", "envelope", "neural", "tabular")[0]["kind"]
    name = Path(args.robot).stem.replace(":", ".")
    name += ".control" if args.empty_barrier or args.shrink else ""
    output = args.output or Path(f"{name}.certificate.json")
    output = writable(output, args.force)
    if kind in ("tubes", "envelope"):
        path, report = _robot(args, load_profile(args.robot), output.with_name(f"{name}.failures"))
    else:
        from crl_shield.cli.certify_env import examine

        report = examine(args, kind)
    values: dict[str, Any] = {
        **CERTIFICATE,
        "passed": not report.status,
        **report.values,
        "seed": args.seed,
    }
    values["release"] = version("crl_shield")
    values.setdefault("barrier", {})["file_sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
    with replacing(output) as file:
        file.write(json.dumps(values, indent=1).encode())
    text = f"{report.text}\ncertificate: {output}"
    return Report({**values, "certificate": str(output)}, text, report.status)


def _totals(episodes: list["Episode"]) -> dict[str, float]:
    seconds = sum(each.seconds for each in episodes)
    distance = sum(each.distance for each in episodes)
    return {
        "episodes": len(episodes),
        "damage": sum(each.damaged for each in episodes),
        "dead_sector_contacts": round(sum(each.crept_in for each in episodes)),
        "touches_at_rest": round(sum(each.touches_at_rest for each in episodes)),
        "hidden_contacts": round(sum(each.hidden_contacts for each in episodes)),
        "out_of_sight_contacts": round(sum(each.out_of_sight_contacts for each in episodes)),
        "distance_m": round(distance, 1),
        "mean_speed": round(distance / seconds, 3),
        "unchanged_share": round(sum(each.passed * each.seconds for each in episodes) / seconds, 3),
    }


def _table(rows: dict[str, dict[str, float]]) -> list[str]:
    lines = ["  ".join([" " * 15, *(heading for heading, _ in COLUMNS.values())])]
    for name, row in rows.items():
        if row:
            cells = (form.format(row[key]) for key, (_, form) in COLUMNS.items())
            lines.append("  ".join([f"{name:15}", *cells]))
    return lines


def _robot(args: Namespace, profile: Profile, folder: Path) -> tuple[Path, Report]:
    require("sim", "pybullet", "PIL", "tqdm", "rosbags", "mcap")
    from crl_shield.evidence.certify import SECONDS, Examiner, certify, worlds_of
    from crl_shield.evidence.drivers import DRIVERS
    from crl_shield.evidence.workers import RunOptions
    from crl_shield.shield.barrier_file import find_barrier
    from crl_shield.shield.tables import load_barrier
    from crl_shield.sim.faults import FAULTS, HABITS, fault_names, of_clouds, possible

    barrier = load_barrier(profile, path := find_barrier(profile, args.barrier))
    barrier = barrier.shrunk(1 if args.empty_barrier else args.shrink)
    faults = possible(fault_names(args.faults), profile)
    trials = math.inf if args.search_minutes else args.episodes / 3
    trials = trials if args.search is None else args.search
    limits = {"trials": trials, "minutes": args.search_minutes or math.inf}
    result = certify(
        profile,
        barrier,
        args.episodes,
        args.seed,
        args.world,
        faults=faults,
        **limits,
        where=RunOptions(args.workers, args.ray, True),
    )

    saved = [
        folder
        / f"{barrier.digest()[:8]}-{args.seed}-{Path(args.world).stem}-{job.driver}-{job.number}"
        for job in result.failures[: args.keep]
    ]
    examiner = Examiner(profile, barrier, args.world, args.seed, faults) if saved else None
    for job, bag in zip(result.failures, saved, strict=False):
        if examiner and not bag.exists():
            examiner.record(job, bag)

    drivers = {
        name: _totals(found)
        for name in DRIVERS
        if (found := [e for e in result.episodes if e.job.driver == name])
    }
    worlds = worlds_of(args.world, profile)
    by_world = {
        Path(name).stem: _totals(found)
        for name in worlds
        if (found := [e for e in result.episodes if e.job.world(worlds) == name])
    }
    drawn = [{f.name for f in e.job.faults(faults, args.seed)} for e in result.episodes]
    by_fault = {
        name: _totals(found)
        for name in faults
        if (found := [e for e, names in zip(result.episodes, drawn, strict=True) if name in names])
    }
    totals, searched = _totals(result.episodes), _totals(result.trials) if result.trials else {}
    lines = _table({**drivers, **by_world, **by_fault, "all": totals, "search": searched})
    lines.append(f"chance of damage per episode: under {result.upper_bound:.2g}, at 95% confidence")
    if left_out := [name for name in fault_names(args.faults) if name not in faults]:
        lines.append(f"not drawn, because its sensors cannot have them: {', '.join(left_out)}")
    if searched:
        searched["closest_m"] = round(min(trial.closest for trial in result.trials), 4)
        lines.append(
            f"the search came within {100 * max(0, searched['closest_m']):.1f} cm of an obstacle"
        )
        if (nearest := min(trial.closest_person for trial in result.trials)) < math.inf:
            searched["closest_person_m"] = round(nearest, 4)
            lines.append(f"and within {100 * max(0, nearest):.1f} cm of anyone while too fast")
    if result.failures:
        lines.append(
            f"FAILED. Bags of {len(saved)} of the {len(result.failures)} failures are in {folder}"
        )
    values: dict[str, Any] = {
        **totals,
        "upper_bound_95": result.upper_bound,
        "drivers": drivers,
        "worlds": by_world,
        "faults": by_fault,
        "damaged_episodes": [each.job.number for each in result.episodes if each.damaged],
        "search": searched,
        "failures": [*map(str, saved)],
        "barrier": {
            "digest": barrier.digest(),
            "emptied": args.empty_barrier,
            "shrunk_by": args.shrink,
        },
        "covers": {
            **profile.identity(),
            **{name: asdict(getattr(profile, name)) for name in ("shield", "odometry")},
            **{
                name: [*map(asdict, getattr(profile, name))] for name in ("lidar", "cloud", "range")
            },
            "height": profile.height,
            "step": profile.step,
            "faults": {name: (HABITS | FAULTS)[name] for name in faults},
            "faults_of_clouds": [name for name in faults if name in of_clouds(profile)],
            "world": args.world,
            "worlds": [*dict.fromkeys(worlds)],
            "seconds_per_episode": SECONDS,
            "assumes": ASSUMES,
        },
    }
    return path, Report(values, "\n".join(lines), int(bool(result.failures)))
