"""Single-sample D-SGDA against the same with ρ = 0, and the plots of docs/cmdp.md.

python benchmarks/dsgda.py [FOLDER]
"""

import argparse
import itertools
import json
import time
from pathlib import Path

import numpy as np
from cmdps import CMDP, evaluate, extreme, highs, navigation, random_cmdp, tightened
from numba import njit

from crl_shield.cmdp.dsgda import DSGDA
from crl_shield.cmdp.gda import dissipative_gda
from crl_shield.cmdp.pareto import pareto_front

TARGET = 1e-2


@njit(cache=True)
def _successors(starts, columns, odds, pairs, draws):
    for j, pair in enumerate(pairs):
        e, left = starts[pair], draws[j]
        while e + 1 < starts[pair + 1] and left >= odds[e]:
            e, left = e + 1, left - odds[e]
        draws[j] = columns[e]
    return draws.astype(np.int64)


def samples(problem: CMDP, rng: np.random.Generator, count: int) -> tuple:
    """S₀, s, a, s′ and the rewards, with every pair as likely."""
    signals, states, actions = problem.rewards.shape
    pairs, matrix = rng.integers(states * actions, size=count), problem.transitions
    s_next = _successors(matrix.indptr, matrix.indices, matrix.data, pairs, rng.random(count))
    start = rng.permutation(np.repeat(np.arange(states), rng.multinomial(count, problem.start)))
    rewards = problem.rewards.reshape(signals, -1).T.take(pairs, axis=0)
    return start, pairs // actions, pairs % actions, s_next, rewards


def curve(problem: CMDP, seed: int, limit: float, **settings) -> tuple[np.ndarray, float]:
    """The last iterate's error by samples, as (2, points), and the learner's samples per second.

    The error is the larger of the value's and the worst violation, as shares of their ranges.
    """
    best, rng = highs(problem), np.random.default_rng(seed)
    axes = enumerate(np.eye(len(problem.rewards)))
    ranges = np.array([extreme(problem, w)[i] - extreme(problem, -w)[i] for i, w in axes])
    learner = DSGDA(*problem.rewards.shape[1:], problem.thresholds, problem.gamma, **settings)
    learner.update(*samples(problem, rng, 0))  # compiles
    points, seen, seconds = [], 0, 0.0
    for goal in np.geomspace(1e4, limit, round(16 * np.log10(limit / 1e4)) + 1).astype(int):
        while seen < goal:
            batch = samples(problem, rng, min(goal - seen, 20_000))
            start = time.perf_counter()
            learner.update(*batch)
            seen, seconds = seen + len(batch[0]), seconds + time.perf_counter() - start
        values = evaluate(problem, learner.policy)
        errors = np.append(abs(values[0] - best), problem.thresholds - values[1:]) / ranges
        points.append((seen, errors.max()))
    return np.array(points).T, seen / seconds


def needed(points: np.ndarray) -> float:
    """The samples after which the error stays within the target; infinite if it does not."""
    return np.append(points[0], np.inf)[np.flatnonzero(np.append(True, points[1] > TARGET))[-1]]


def example(seed: int, states: int = 10, actions: int = 4, gamma: float = 0.9) -> CMDP:
    rng = np.random.default_rng(seed)
    return tightened(random_cmdp(rng, states, actions, 2, gamma, branches=states), 0.5, rng)


def main() -> None:
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("docs"))
    folder = parser.parse_args().folder
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, rho, colour in ("plain, ρ = 0", 0, "tab:red"), ("dissipative", 0.33, "tab:blue"):
        path = dissipative_gda(lambda x, y: (y, x), 1, 0, 0.1, rho=rho and 0.05)
        left.plot(*np.array(list(itertools.islice(path, 250))).T, color=colour, label=name)
        runs = [curve(example(seed), seed, 1e8, rho=rho) for seed in range(200, 210)]
        curves = np.array([points for points, _ in runs])
        right.loglog(curves[0, 0], np.median(curves[:, 1], axis=0), color=colour, label=name)
        right.fill_between(
            curves[0, 0], curves[:, 1].min(0), curves[:, 1].max(0), color=colour, alpha=0.15
        )
        counts = [needed(points) for points in curves]
        rate = np.median([rate for _, rate in runs])
        print(
            json.dumps({"rho": rho, "median": np.median(counts), "samples": counts, "per_s": rate})
        )
    left.set(title="GDA on L = xy", xlabel="x", ylabel="y", aspect="equal")
    right.set(
        title="Stochastic GDA on 10 CMDPs: median and range", xlabel="samples", ylabel="error"
    )
    right.axhline(TARGET, color="grey", linestyle=":")
    right.legend()
    figure.savefig(folder / "dsgda.png", dpi=80)

    problem = navigation(np.random.default_rng(0), 32)
    front = pareto_front(*problem, constraint=0, names=["energy", "zone"])
    front.plot(folder / "pareto.png")


if __name__ == "__main__":
    main()
