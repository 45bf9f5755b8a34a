"""Compiled loops over a sparse model. A matrix is CSR: (row starts, columns, values)."""

import numpy as np
from numba import njit

Matrix = tuple[np.ndarray, np.ndarray, np.ndarray]
_compiled = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@_compiled
def chain(model: Matrix, policy: np.ndarray, gamma: float) -> tuple[Matrix, np.ndarray]:
    """γ P^π without its diagonal, and 1 / (1 − that diagonal)."""
    starts, columns, values = model
    states, actions = policy.shape
    size = 0
    for pair in np.flatnonzero(policy):
        size += starts[pair + 1] - starts[pair]
    first, to, weight = np.zeros(states + 1, np.uint32), np.empty(size, np.uint32), np.empty(size)
    leave, place, at = np.ones(states), np.full(states, -1), 0
    for s in range(states):
        for a in range(actions):
            if policy[s, a]:
                for e in range(starts[s * actions + a], starts[s * actions + a + 1]):
                    t, share = columns[e], gamma * policy[s, a] * values[e]
                    if t == s:
                        leave[s] -= share
                    elif place[t] >= first[s]:
                        weight[place[t]] += share
                    else:
                        to[at], weight[at], place[t] = t, share, at
                        at += 1
        first[s + 1] = at
    return (first, to[:at], weight[:at]), 1 / leave


@_compiled
def transposed(matrix: Matrix) -> Matrix:
    starts, columns, values = matrix
    first = np.zeros(len(starts) + 1, np.uint32)
    for t in columns:
        first[t + 2] += 1
    for t in range(1, len(first)):
        first[t] += first[t - 1]
    to, weight = np.empty_like(columns), np.empty_like(values)
    for s in range(len(starts) - 1):
        for e in range(starts[s], starts[s + 1]):
            at = first[columns[e] + 1]
            to[at], weight[at] = s, values[e]
            first[columns[e] + 1] += 1
    return first[:-1], to, weight


@_compiled
def _swept(matrix: Matrix, gain: np.ndarray, b: np.ndarray, x: np.ndarray) -> np.ndarray:
    """x after a Gauss-Seidel sweep forwards and one backwards."""
    starts, columns, values = matrix
    x, n = x.copy(), len(x)
    for i in range(2 * n):
        s = np.uint32(i if i < n else 2 * n - 1 - i)
        total = b[s]
        for e in range(starts[s], starts[s + np.uint32(1)]):
            total += values[e] * x[columns[e]]
        x[s] = total * gain[s]
    return x


@_compiled
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@_compiled
def solve(
    matrix: Matrix, gain: np.ndarray, b: np.ndarray, x: np.ndarray, tolerance: float
) -> np.ndarray:
    """x = gain ∘ (b + matrix x), from a guess, until a sweep changes x by under `tolerance` of it.

    Sweeps alone settle a route at once, but need 1/(1 − γ) rounds for a chain that mixes. So
    BiCGSTAB accelerates them. It can break down, and then plain sweeps, which contract, go on.
    """
    zero, plain = np.zeros_like(b), 1
    while True:
        for _ in range(plain):
            x = _swept(matrix, gain, b, x)
        r = _swept(matrix, gain, b, x) - x
        before, enough = _dot(r, r), tolerance**2 * _dot(x, x)
        if not before > enough:
            return x + r
        y, shadow, p, rho = x.copy(), r + np.abs(r).mean(), r.copy(), 0.0
        rho = _dot(shadow, r)
        for _ in range(40 + plain):
            v = p - _swept(matrix, gain, zero, p)
            alpha = rho / _dot(shadow, v)
            r -= alpha * v
            y += alpha * p
            if not _dot(r, r) > enough / 4:
                break
            t = r - _swept(matrix, gain, zero, r)
            omega = _dot(t, r) / _dot(t, t)
            y += omega * r
            r -= omega * t
            if not _dot(r, r) > enough / 4:
                break
            last, rho = rho, _dot(shadow, r)
            p = r + rho / last * alpha / omega * (p - omega * v)
        r = _swept(matrix, gain, b, y) - y
        after = _dot(r, r)
        if after <= enough:
            return y + r
        if after < before:
            x = y
        if not after < before / 4:
            plain *= 2


@_compiled
def action_values(model: Matrix, reward: np.ndarray, gamma: float, v: np.ndarray) -> np.ndarray:
    """r + γ P v as (S, A). A forbidden pair has a reward of −∞."""
    starts, columns, values = model
    q = reward.copy().ravel()
    for pair in range(len(q)):
        total = 0.0
        for e in range(starts[pair], starts[pair + 1]):
            total += values[e] * v[columns[e]]
        q[pair] += gamma * total
    return q.reshape(reward.shape)


@_compiled
def improve(
    model: Matrix, reward: np.ndarray, gamma: float, v: np.ndarray, best: np.ndarray, sweeps: int
) -> None:
    """Gauss-Seidel value iteration in both directions by turns, on v and its greedy actions."""
    starts, columns, values = model
    states, actions = reward.shape
    for sweep in range(sweeps):
        for i in range(states):
            s = states - 1 - i if sweep % 2 else i
            top = -np.inf
            for a in range(actions):
                total = 0.0
                for e in range(starts[s * actions + a], starts[s * actions + a + 1]):
                    total += values[e] * v[columns[e]]
                total = reward[s, a] + gamma * total
                if total > top:
                    top, best[s] = total, a
            v[s] = top


@_compiled
def project(points: np.ndarray) -> np.ndarray:
    """Each row's nearest point on the simplex, by Michelot's method. −∞ gets no probability."""
    for row in points:
        row -= row.max()
        level, count = -1.0, 0
        while True:
            total, above = -1.0, 0
            for value in row:
                if value > level:
                    total, above = total + value, above + 1
            if above == count or 0 < count < above:
                break
            level, count = total / above, above
        for a in range(len(row)):
            row[a] = max(row[a] - level, 0.0)
    return points
