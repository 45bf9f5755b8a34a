"""From arrays to the safe set, beside the model checker Storm's solve alone, in the same run.

Storm (stormpy, GPL) is used only here. Building its model is not timed.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from page import table
from stormpy.datastructures import BitVector, SparseMatrixBuilder
from stormpy.developer import perform_prob01_min
from stormpy.models import SparseMdp, SparseModelComponents, StateLabeling

from crl_shield import TabularBarrier

ACTIONS, SUCCESSORS = 4, 2


def problem(kind: str, states: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """s, a, s′ and damage, sorted by pair."""
    s, a = np.divmod(np.arange(states * ACTIONS).repeat(SUCCESSORS), ACTIONS)
    if kind.startswith("shallow"):
        share = {"shallow, few lost": 0.1, "shallow, many lost": 0.24, "shallow, all lost": 0.35}[
            kind
        ]
        return s, a, rng.integers(states, size=len(s)), rng.random(len(s)) < share
    # Ten chains of a tenth of the states each. Every action may slip onwards; five end in damage.
    depth = states // 10
    last = s % depth == depth - 1
    s_next = s + (~last & (np.arange(len(s)) % SUCCESSORS == 0))
    damage = last & (s // depth % 2 == 0)
    if kind == "chains, shuffled":
        names = rng.permutation(states)
        order = np.argsort(names[s], kind="stable")
        return names[s][order], a[order], names[s_next][order], damage[order]
    return s, a, s_next, damage


def storm_model(
    states: int, s: np.ndarray, a: np.ndarray, s_next: np.ndarray, damage: np.ndarray
) -> object:
    """Damage leads to one extra, absorbing state."""
    columns = np.sort(np.where(damage, states, s_next).reshape(-1, SUCCESSORS)).ravel()
    builder = SparseMatrixBuilder(
        0, 0, 0, force_dimensions=False, has_custom_row_grouping=True, row_groups=0
    )
    rows = (s * ACTIONS + a).tolist()
    groups = list(range(0, states * ACTIONS + 1, ACTIONS))
    values = [1 / SUCCESSORS] * len(rows) + [1.0]
    builder.add_next_values([*rows, states * ACTIONS], [*columns.tolist(), states], values, groups)
    labels = StateLabeling(states + 1)
    return SparseMdp(SparseModelComponents(builder.build(), labels))


def storm_safe(model: object, states: int) -> object:
    """The states from which the least probability of reaching damage is 0. A graph search."""
    everywhere = BitVector(states + 1, True)
    damaged = BitVector(states + 1, [states])
    return perform_prob01_min(model, everywhere, damaged)[0]


def fastest(call: Callable[[], object]) -> tuple[float, object]:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def ours(states: int, arrays: tuple[np.ndarray, ...]) -> TabularBarrier:
    barrier = TabularBarrier(states, ACTIONS)
    barrier.update(*arrays)
    return barrier


def budgets_agree(states: int, rng: np.random.Generator, most: int = 3) -> bool:
    """The minimal budgets against Storm's safe set of the budget-augmented problem."""
    s, a, s_next, damage = arrays = problem("shallow, many lost", states, rng)
    layers = [
        (s + k * states, a, s_next + np.maximum(k - damage, 0) * states, damage & (k == 0))
        for k in range(most + 1)
    ]
    size = states * (most + 1)
    safe = storm_safe(storm_model(size, *map(np.concatenate, zip(*layers, strict=True))), size)
    needed = ours(states, arrays).minimal_budget.min(axis=1)
    return list(safe) == np.flatnonzero(needed <= np.arange(most + 1)[:, None]).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=10**6)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    states, rng, rows = args.states, np.random.default_rng(args.seed), []
    for kind in (
        "shallow, few lost",
        "shallow, many lost",
        "shallow, all lost",
        "chains",
        "chains, shuffled",
    ):
        arrays = problem(kind, states, rng)
        model = storm_model(states, *arrays)
        theirs, expected = fastest(lambda model=model: storm_safe(model, states))
        seconds, safe = fastest(lambda arrays=arrays: ours(states, arrays).safe.any(axis=1))
        tracemalloc.start()
        ours(states, arrays)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        equal = "equal" if np.flatnonzero(safe).tolist() == list(expected) else "DIFFERENT"
        times = f"{seconds:.3f} s", f"{theirs:.3f} s ({theirs / seconds:.1f}×)"
        rows.append([kind, *times, f"{peak / len(arrays[0]):.0f}", equal])
    budgets = "equal" if budgets_agree(states // 10, rng) else "DIFFERENT"
    rows.append(["budgets up to 3, on a tenth of the states", "", "", "", budgets])
    table(["Problem", "`TabularBarrier`", "Storm", "Bytes per transition", "Results"], rows)


if __name__ == "__main__":
    main()
