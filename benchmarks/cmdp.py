"""`solve_cmdp` against HiGHS and PDLP.

python benchmarks/cmdp.py [accuracy] [speed] [large] [--seed N]
"""

import argparse
import json
import resource
import time
from collections import Counter

import numpy as np
from cmdps import CMDP, evaluate, extreme, highs, linear_program, navigation, varied
from scipy import sparse

from crl_shield import Infeasible, solve_cmdp


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - start


def errors(problem: CMDP) -> tuple[float, float] | None:
    """In value and constraints, as shares of each signal's range; None if rightly infeasible."""
    best = highs(problem)
    try:
        values = evaluate(problem, solve_cmdp(*problem).policy)
    except Infeasible:
        return None if best is None else (np.inf, np.inf)
    if best is None:
        return np.inf, np.inf
    axes = enumerate(np.eye(len(values)))
    ranges = np.array([extreme(problem, w)[i] - extreme(problem, -w)[i] for i, w in axes]) + 1e-9
    missed = np.maximum(problem.thresholds - values[1:], 0) / ranges[1:]
    return abs(values[0] - best) / ranges[0], missed.max()


def accuracy(seed: int) -> dict:
    """Until 200 problems have been feasible."""
    found, kinds = [], Counter()
    while len(found) < 200:
        kind, problem = varied(1000 * seed + kinds.total())
        error = errors(problem)
        kinds[kind if error else "rightly infeasible"] += 1
        found += [error] if error else []
    value, constraint = np.max(found, axis=0)
    return {"problems": kinds, "worst_value_error": value, "worst_violation": constraint}


def pdlp(problem: CMDP) -> float:
    """To a relative 1e-3, which is no more than is asked of `solve_cmdp`."""
    from ortools.pdlp import solvers_pb2
    from ortools.pdlp.python import pdlp

    lp, program = linear_program(problem), pdlp.QuadraticProgram()
    program.objective_vector = lp["c"]
    program.constraint_matrix = sparse.vstack([lp["A_eq"], lp["A_ub"]], format="csc")
    program.constraint_lower_bounds = np.append(lp["b_eq"], [-np.inf] * len(lp["b_ub"]))
    program.constraint_upper_bounds = np.append(lp["b_eq"], lp["b_ub"])
    program.variable_lower_bounds = np.zeros(len(lp["c"]))
    program.variable_upper_bounds = np.full(len(lp["c"]), np.inf)
    parameters = solvers_pb2.PrimalDualHybridGradientParams()
    criteria = parameters.termination_criteria.simple_optimality_criteria
    criteria.eps_optimal_relative, criteria.eps_optimal_absolute = 1e-3, 0
    return -lp["c"] @ pdlp.primal_dual_hybrid_gradient(program, parameters).primal_solution


def drifted(problem: CMDP, rng: np.random.Generator) -> CMDP:
    """As if new data had changed a tenth of the probabilities by up to 20%."""
    matrix = problem.transitions.copy()
    matrix.data *= 1 + rng.uniform(-0.2, 0.2, matrix.nnz) * (rng.random(matrix.nnz) < 0.1)
    return problem._replace(transitions=sparse.diags(1 / matrix.sum(axis=1).A1) @ matrix)


def speed(seed: int) -> dict:
    rows = {}
    for side in (32, 100):
        problem = navigation(rng := np.random.default_rng(seed), side)
        solve_cmdp(*navigation(rng, 8))  # compiles
        result, ours = timed(solve_cmdp, *problem)
        warm = [timed(solve_cmdp, *drifted(problem, rng), warm=result)[1] for _ in range(5)]
        (best, by_highs), (near, by_pdlp) = timed(highs, problem), timed(pdlp, problem)
        rows[side * side] = {
            "seconds": {"ours": ours, "worst warm": max(warm), "highs": by_highs, "pdlp": by_pdlp},
            "times_faster": min(by_highs, by_pdlp) / ours,
            "values": {"ours": result.certificate.value, "highs": best, "pdlp": near},
            "prices": result.certificate.prices.tolist(),
        }
    return rows


def large(seed: int) -> dict:
    result, seconds = timed(solve_cmdp, *navigation(np.random.default_rng(seed), 317, gamma=0.997))
    certificate, peak = result.certificate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": seconds, "peak_mb": peak / 1000, "certificate": repr(certificate)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["large", "accuracy", "speed"])
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()
    for part in args.parts:
        run = {"accuracy": accuracy, "speed": speed, "large": large}[part]
        print(json.dumps({part: run(args.seed)}), flush=True)


if __name__ == "__main__":
    main()
