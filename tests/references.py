"""Independent definitions of every metric, in 50-digit arithmetic.

A new metric needs one entry here: in ROW_LOSSES if it is the mean of a row loss, and otherwise
in COSTS. The shared tests then cover it. Nothing here imports lossmith.
"""

import numpy as np
from mpmath import mp, mpf

mp.dps = 50


def xlogy(x, y):
    return x * mp.log(y) if x else mpf(0)


def mean(values, w):
    return mp.fdot(values, w) / mp.fsum(w)


def cross_entropy(p, q, base=None):
    p_sum, q_sum = mp.fsum(p), mp.fsum(q)
    nats = -mp.fsum(xlogy(a / p_sum, b / q_sum) for a, b in zip(p, q, strict=True))
    return nats / mp.log(base) if base else nats


def mse(y, p, w):
    return mean([(a - b) ** 2 for a, b in zip(y, p, strict=True)], w)


def r2(y, p, w):
    if len(set(y)) == 1:
        return mp.nan
    return 1 - mse(y, p, w) / mse(y, [mean(y, w)] * len(y), w)


def adjusted_r2(y, p, w, n_features):
    n, k = len(y), n_features
    return 1 - (1 - r2(y, p, w)) * (n - 1) / (n - k - 1) if n > k + 1 else mp.nan


# One row's loss, from its truth and its prediction.
ROW_LOSSES = {
    "mae": lambda y, p: abs(y - p),
    "mse": lambda y, p: (y - p) ** 2,
    "msle": lambda y, p, offset=1: (mp.log(offset + y) - mp.log(offset + p)) ** 2,
    "hinge": lambda y, p: max(0, 1 - y * p),
    "log_loss": lambda y, p: -xlogy(y, p) - xlogy(1 - y, 1 - p),
    "entropy": lambda p, _, base=None: cross_entropy(p, p, base),
    "cross_entropy": cross_entropy,
    "kl_divergence": lambda p, q, base=None: cross_entropy(p, q, base) - cross_entropy(p, p, base),
}

# The whole data set's value, from the truths, predictions and weights of the rows that count.
COSTS = {
    "rmse": lambda y, p, w: mp.sqrt(mse(y, p, w)),
    "max_error": lambda y, p, w: max(abs(a - b) for a, b in zip(y, p, strict=True)),
    "r2": r2,
    "adjusted_r2": adjusted_r2,
}

# The parameters to test with, where the defaults are not enough. The first set is the usual one.
PARAMETERS = {
    "msle": [{}, {"offset": 0}, {"offset": 2.5}],
    "adjusted_r2": [{"n_features": 1}, {"n_features": 3}],
    "entropy": [{}, {"base": 2}],
    "cross_entropy": [{}, {"base": 2}],
    "kl_divergence": [{}, {"base": 10}],
}


def exact(values):
    """Nested lists of the very numbers that an array holds."""
    return np.frompyfunc(mpf, 1, 1)(np.asarray(values, dtype=float)).tolist()


def row_losses(name, y, p, **params):
    return [ROW_LOSSES[name](a, b, **params) for a, b in zip(exact(y), exact(p), strict=True)]


def value(name, y, p, w=None, **params):
    w = np.ones(len(y)) if w is None else np.asarray(w)
    y, p, w = np.asarray(y)[w > 0], np.asarray(p)[w > 0], exact(w[w > 0])
    if name in ROW_LOSSES:
        return float(mean(row_losses(name, y, p, **params), w))
    return float(COSTS[name](exact(y), exact(p), w, **params))
