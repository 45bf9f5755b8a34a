"""Backward propagation over observed transitions, compiled.

Transition e belongs to pair `pairs[e]` = s·A + a and has outcome `outcomes[e]` = 2·s′ + damage,
where s′ = S means that the episode ended.
"""

import numpy as np
from numba import njit

LOST = -2
"""In `heads`: the state has no safe action. −1 ends a list."""
INFINITE = np.iinfo(np.int32).max


@njit(cache=True)
def encode(
    s: np.ndarray, a: np.ndarray, s_next: np.ndarray, damage: np.ndarray,
    states: int, actions: int, pairs: np.ndarray, outcomes: np.ndarray,
) -> bool:  # fmt: skip
    """Write the transitions to `pairs` and `outcomes`. False if any value is out of range."""
    valid = True
    for e in range(len(s)):
        valid &= (s[e] >= 0) & (s[e] < states) & (a[e] >= 0) & (a[e] < actions)
        valid &= (s_next[e] >= 0) & (s_next[e] < states) & ((damage[e] == 0) | (damage[e] == 1))
        pairs[e] = np.int64(s[e]) * actions + np.int64(a[e])
        outcomes[e] = 2 * np.int64(s_next[e]) + (damage[e] == 1)
    return valid


@njit(cache=True, error_model="numpy")
def absorb(
    edges: np.ndarray, start: int, end: int, heads: np.ndarray, safe: np.ndarray, left: np.ndarray
) -> None:
    """Take in the transitions start..end of `edges` (pairs, outcomes, links), and all they imply.

    B(s, a) = −∞ once a transition of (s, a) has damage, or leads to a state with no safe action
    `left`. Transitions of safe pairs wait in one linked list per next state, from `heads`. Each is
    visited at most once more, when that state is lost, so all updates together take linear time.
    """
    pairs, outcomes, links = edges[0], edges[1], edges[2]
    actions = np.uint32(len(safe) // (len(left) - 1))  # unsigned: faster to divide and index by
    queue, waiting = np.empty(min(end - start, len(left)), np.int32), 0
    for e in range(np.uint64(start), np.uint64(end)):
        pair, s_next = np.uint32(pairs[e]), np.uint32(outcomes[e] >> 1)
        if not safe[pair]:
            continue
        if not outcomes[e] & 1 and heads[s_next] != LOST:
            links[e], heads[s_next] = heads[s_next], e
            continue
        s = pair // actions
        safe[pair], left[s] = False, left[s] - 1
        if left[s] == 0:
            queue[waiting], waiting, heads[s] = heads[s], waiting + (heads[s] >= 0), LOST
    # Each round takes one step along every open list, so that their cache misses overlap.
    current = np.empty(0, np.uint32)
    while waiting:
        if len(current) < waiting:
            current = np.empty(2 * waiting, np.uint32)
            queue = np.concatenate((queue[:waiting], np.empty(3 * waiting, np.int32)))
        count, waiting = waiting, 0
        for i in range(count):
            edge = np.uint32(queue[i])
            current[i], queue[waiting] = pairs[edge], links[edge]
            waiting += links[edge] >= 0
        for i in range(count):
            pair = current[i]
            s = pair // actions
            lost = safe[pair] & (left[s] == 1)
            safe[pair], left[s] = False, left[s] - safe[pair]
            if lost:
                queue[waiting], waiting, heads[s] = heads[s], waiting + (heads[s] >= 0), LOST


@njit(cache=True)
def minimal_budgets(
    pairs: np.ndarray, outcomes: np.ndarray, states: int, actions: int
) -> np.ndarray:
    """The least fixed point of k(s, a) = max over (s′, d) of [d + min k(s′, ·)], per pair.

    Iterating that would count to S on every cycle with damage. Instead the states are won level by
    level. At level K a pair is open if its damaging transitions all lead to states won before. The
    states won at K are the largest set that open pairs can keep the agent in, or in earlier levels.
    Only states that can reach a newly opened pair are looked at, and what is never won is infinite.
    """
    heads, links = np.full(2 * states + 2, -1, np.int32), np.empty(len(pairs), np.int32)
    locks = np.zeros(states * actions, np.int32)  # damaging transitions to states not yet won
    leaks = np.zeros(states * actions, np.int32)  # harmless ones to states not won, nor candidates
    for e in range(len(pairs)):
        links[e], heads[outcomes[e]] = heads[outcomes[e]], e
        (locks if outcomes[e] & 1 else leaks)[pairs[e]] += outcomes[e] != 2 * states
    level = np.full(states + 1, INFINITE, np.int32)
    level[states] = 0
    inside, ways = np.zeros(states, np.bool_), np.zeros(states, np.int32)
    candidates, lost = np.empty(states + 1, np.int32), np.empty(states, np.int32)
    count = states
    candidates[:count], inside[:] = np.arange(states), True

    def release(e: int, tally: np.ndarray, count: int) -> int:
        """Take the list from `e` off `tally`. States with an open pair join the candidates."""
        while e >= 0:
            s = pairs[e] // actions
            tally[pairs[e]] -= 1
            if locks[pairs[e]] == 0 and level[s] == INFINITE and not inside[s]:
                candidates[count], inside[s], count = s, True, count + 1
            e = links[e]
        return count

    for budget in range(states + 1):
        i = 0
        while i < count:  # add whatever reaches a candidate through open pairs
            count, i = release(heads[2 * candidates[i]], leaks, count), i + 1
        dropped = 0
        for s in candidates[:count]:
            ways[s] = 0
            for pair in range(s * actions, (s + 1) * actions):
                ways[s] += locks[pair] == 0 and leaks[pair] == 0
            if ways[s] == 0:
                lost[dropped], inside[s], dropped = s, False, dropped + 1
        while dropped:  # drop those that cannot stay among the rest
            e, dropped = heads[2 * lost[dropped - 1]], dropped - 1
            while e >= 0:
                pair, s = pairs[e], pairs[e] // actions
                leaks[pair] += 1
                if inside[s] and locks[pair] == 0 and leaks[pair] == 1:
                    ways[s] -= 1
                    if ways[s] == 0:
                        lost[dropped], inside[s], dropped = s, False, dropped + 1
                e = links[e]
        won = candidates[:count][inside[candidates[:count]]]
        level[won], inside[won], count = budget, False, 0
        for s_next in np.append(won, np.int32(states)) if budget == 0 else won:
            count = release(heads[2 * s_next + 1], locks, count)
        if count == 0:
            break
    budgets = np.zeros(states * actions)
    for e in range(len(pairs)):
        after = level[outcomes[e] >> 1]
        needed = np.inf if after == INFINITE else after + (outcomes[e] & 1)
        budgets[pairs[e]] = max(budgets[pairs[e]], needed)
    return budgets
