"""How rare a failure is, from counting."""

import numpy as np


def upper_bound(failures: int, trials: int, confidence: float = 0.95) -> float:
    """Clopper–Pearson, one-sided: the p at which P(Binomial(trials, p) ≤ failures) = 5%."""
    k = np.arange(failures + 1)
    log_choose = np.append(0, np.cumsum(np.log((trials - k[:-1]) / k[1:])))
    low, high = failures / trials, 1.0
    while high - low > 1e-12:
        p = (low + high) / 2
        tail = np.exp(log_choose + k * np.log(p) + (trials - k) * np.log1p(-p)).sum()
        low, high = (p, high) if tail > 1 - confidence else (low, p)
    return high
