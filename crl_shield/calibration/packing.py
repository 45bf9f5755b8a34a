"""Stops as one vector of floats, for workers and files."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from crl_shield.bases.grid import Span
from crl_shield.shield.stops import Stop


def packed(stops: Sequence[Stop]) -> np.ndarray:
    """Per stop: its span, the number of its readings, and each one's time, pose and velocity."""
    values = [np.empty(0)]
    for span, *readings in stops:
        arcs = span.steering or (math.nan, math.nan)
        values.append(np.append([*span[:7], *arcs, len(readings[0])], np.column_stack(readings)))
    return np.hstack(values)


def unpacked(values: np.ndarray) -> Iterator[Stop]:
    while len(values):
        (*bounds, sliding, u_low, u_high, right, left, count) = values[:10].tolist()
        if count < 1:
            raise ValueError("a stop has no readings")
        arcs, end = () if math.isnan(right) else (right, left), 10 + 7 * int(count)
        readings, values = values[10:end].reshape(int(count), 7), values[end:]
        span = Span._make([*bounds, bool(sliding), u_low, u_high, arcs])
        yield Stop(span, readings[:, 0], readings[:, 1:4].copy(), readings[:, 4:])
