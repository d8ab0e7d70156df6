"""A stocking problem, in which running short costs more than having too much."""

import numpy as np

import lossmith as ls


@ls.objective
def shortage(y, p, *, under=9.0):
    error = y - p
    return np.where(error > 0, under, 1.0) * error**2


def sample(rows, seed):
    """Two features and the demand, whose noise is standard normal."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 2))
    y = 2 * np.sin(X[:, 0]) + X[:, 1] ** 2 + rng.normal(size=rows)
    return X.astype(np.float32), y.astype(np.float32)


def compare(name, forecast):
    """Print the held-out cost of `forecast(objective, X, y, X_new)` when trained on each loss."""
    train, (X_new, y_new) = sample(2000, seed=0), sample(2000, seed=1)
    usual, own = (shortage(y_new, forecast(loss, *train, X_new)) for loss in (ls.mse, shortage))
    print(f"{name:<12}  shortage cost {usual:.2f} with mse, {own:.2f} with shortage")
