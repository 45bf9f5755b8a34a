"""`solve_cmdp` against HiGHS and PDLP.

python benchmarks/cmdp.py {accuracy,speed} [--seed N]
"""

import argparse
import json
import resource
import time
from collections import Counter

import numpy as np
from cmdps import CMDP, evaluate, extreme, highs, linear_program, navigation, varied
from page import table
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


def speed(seed: int) -> None:
    solve_cmdp(*navigation(np.random.default_rng(seed), 8))  # compiles
    large, seconds = timed(solve_cmdp, *navigation(np.random.default_rng(seed), 317, gamma=0.997))
    peak, rows = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000, []
    for side in (32, 100):
        problem = navigation(rng := np.random.default_rng(seed), side)
        result, ours = timed(solve_cmdp, *problem)
        warm = max(timed(solve_cmdp, *drifted(problem, rng), warm=result)[1] for _ in range(5))
        (best, by_highs), (_, by_pdlp) = timed(highs, problem), timed(pdlp, problem)
        times = (f"{each:.3g} s" for each in (ours, warm, by_highs, by_pdlp))
        faster, error = min(by_highs, by_pdlp) / ours, abs(best - result.certificate.value)
        rows.append([f"{side**2:,}", *times, f"{faster:.0f}×", f"{error:.0e}"])
    gap = f"at most {large.certificate.gap:.0e}"
    rows.append([f"{317**2:,}", f"{seconds:.3g} s, {peak:.0f} MB", "", "", "", "", gap])
    table(["States", "`solve_cmdp`", "Warm", "HiGHS", "PDLP", "Faster by", "Error"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("accuracy", "speed"))
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()
    if args.part == "speed":
        speed(args.seed)
    else:
        print(json.dumps(accuracy(args.seed)))


if __name__ == "__main__":
    main()
