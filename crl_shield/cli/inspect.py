"""`crl-shield inspect`"""

from argparse import Namespace

from crl_shield.barrier.convex import DIRECTIONS
from crl_shield.barrier.envelope import EVIDENCE, EnvelopeBarrier, Span
from crl_shield.cli.main import Report
from crl_shield.robot.profile import load_profile
from crl_shield.shield.core import find_barrier
from crl_shield.support.resources import built_in_robots


def describe(barrier: EnvelopeBarrier) -> Report:
    zone, envelopes = barrier.zone + barrier.overhang, barrier.envelopes()
    sides = dict(
        zip(
            ("front", "left", "back", "right"),
            zone[:: DIRECTIONS // 4].round(3).tolist(),
            strict=True,
        )
    )
    stopping = {
        f"{speed:g}": round(
            float(envelopes[barrier.rows(Span(speed, speed, 0, 0)), 0].max() - zone[0]), 3
        )
        for speed in barrier.speeds[::-1][: len(barrier.speeds) // 2 : 4][::-1].tolist()
    }
    values = {
        "robot": barrier.robot,
        "seed": barrier.seed,
        "zone_m": sides,
        "stopping_distance_m": stopping,
        "dead_time_s": barrier.dead_time,
        "tried_share": round(float((barrier.stops >= EVIDENCE)[:-1].mean()), 3),
        "overhang_m": round(float(barrier.overhang.max()), 3),
        "lag_s": round(float(barrier.lag.max()), 3),
    }
    lines = [
        f"barrier for {barrier.robot['name']}, seed {barrier.seed}",
        "damage zone     " + ", ".join(f"{side} {metres} m" for side, metres in sides.items()),
        "stops within    " + ", ".join(f"{m:.2f} m from {v} m/s" for v, m in stopping.items()),
        f"dead time       {barrier.dead_time} s",
        f"velocities      {values['tried_share']:.0%} tried",
        f"learned online  {values['overhang_m']} m of overhang, up to {values['lag_s']} s of lag",
    ]
    return Report(values, "\n".join(lines))


def run(args: Namespace) -> Report:
    path = args.barrier
    if str(path) in built_in_robots() and not path.is_file():
        path = find_barrier(load_profile(str(path)), None)
    return describe(EnvelopeBarrier.load(path))
