"""`crl-shield inspect`"""

from argparse import Namespace

import numpy as np

from crl_shield.bases.grid import Span
from crl_shield.cli.main import Report
from crl_shield.robot.profile import load_profile
from crl_shield.safety.convex import FRONT
from crl_shield.safety.tubes import LEVERS, TICK
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.barrier_file import find_barrier
from crl_shield.support.resources import is_built_in


def describe(barrier: TubeBarrier) -> Report:
    tried = barrier.tried()
    ahead = np.array(
        [v for v in barrier.speeds if v > 0 and tried[barrier.grid.rows(Span.of(v, 0.0))[0]]]
    )
    tubes, speeds = barrier.tubes(), ahead[:: -(len(ahead) // 5 + 2)][::-1]
    rows = {f"{v:g}": barrier.grid.rows(Span.of(v, 0.0))[0] for v in speeds.tolist()}
    straight = np.flatnonzero(LEVERS == 0)[0]
    stopping = {v: round(float(tubes.reach[row, straight, FRONT]), 3) for v, row in rows.items()}
    moving = tubes.rates[..., 0] > 0.01 * barrier.speeds[-1]
    times = {v: round(TICK * int(moving[row].sum()), 1) for v, row in rows.items()}
    values = {
        "robot": barrier.robot,
        "seed": barrier.seed,
        "stopping_distance_m": stopping,
        "stopping_time_s": times,
        "dead_time_s": barrier.dead_time,
        "tried_share": round(float(barrier.tried()[:-1].mean()), 3),
        "overhang_m": round(float(barrier.overhang.max()), 3),
        "lag_s": round(float(barrier.lag.max()), 3),
    }
    lines = [
        f"barrier for {barrier.robot['name']}, seed {barrier.seed}",
        "stops within    " + ", ".join(f"{m:.2f} m from {v} m/s" for v, m in stopping.items()),
        "                " + ", ".join(f"{s} s from {v} m/s" for v, s in times.items()),
        f"dead time       {barrier.dead_time} s",
        f"velocities      {values['tried_share']:.0%} tried",
        f"learned online  {values['overhang_m']} m of overhang, up to {values['lag_s']} s of lag",
    ]
    return Report(values, "\n".join(lines))


def run(args: Namespace) -> Report:
    path = args.barrier
    if is_built_in(str(path)) and not path.is_file():
        path = find_barrier(load_profile(str(path)), None)
    return describe(TubeBarrier.load(path))
