"""Learning a barrier from a generative model: a simulator that can start at any state."""

from collections.abc import Callable, Iterator

import numpy as np

from crl_shield.barrier.tabular import OneStepBarrier, TabularBarrier
from crl_shield.support.errors import InputError

Model = Callable[[int, int, np.random.Generator], tuple[int | None, bool]]
"""From s, a and a generator to s′ (None if the episode ends) and the damage."""


def learn_from_model(
    barrier: TabularBarrier | OneStepBarrier,
    model: Model,
    samples: int,
    *,
    seed: int | None = None,
    order: str = "rounds",
    budget: int = 0,
    until: Callable[[], bool] | None = None,
) -> int:
    """Sample the pairs that `budget` still allows. Returns how many samples were drawn.

    `order` is `uniform`, as in the papers, or `rounds`: each allowed pair once per round, which
    wastes none. It stops early when no pair is allowed, or when `until()` is true after a sample.
    """
    if order not in ("rounds", "uniform"):
        raise InputError(f"order must be 'rounds' or 'uniform', not {order!r}")
    if budget and not isinstance(barrier, TabularBarrier):
        raise InputError("only a TabularBarrier has budgets")
    rng, safe = np.random.default_rng(seed), barrier.safe

    def allowed(where: tuple[int, int] | slice) -> np.ndarray:
        if budget and isinstance(barrier, TabularBarrier):
            return barrier.minimal_budget[where] <= budget
        return safe[where]

    def draws() -> Iterator[tuple[int, int]]:
        while len(pairs := np.flatnonzero(allowed(slice(None)))):
            chosen = rng.permutation(pairs) if order == "rounds" else rng.choice(pairs, len(pairs))
            for pair in chosen.tolist():
                if allowed(where := divmod(pair, barrier.n_actions)):
                    yield where

    drawn = 0
    for drawn, (s, a) in zip(range(1, samples + 1), draws(), strict=False):  # noqa: B007
        barrier.update(s, a, *model(s, a, rng))
        if until and until():
            break
    return drawn
