"""A normal likelihood in LightGBM, against NGBoost and LightGBMLSS. NGBoost takes minutes."""

import time
from functools import partial
from importlib.util import find_spec

import lightgbm
import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import lossmith as ls
from benchmarks.harness import OURS, Check, Timing, section
from benchmarks.topics.boosting import DIAMONDS

ROWS, ROUNDS, RATE = 20_000, 300, 0.1


def generated():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(2 * ROWS, 8))
    mean = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2
    return X, 1000 * rng.normal(mean, np.exp(X[:, 4] / 2 - np.abs(X[:, 0]) / 4))


def diamonds():
    frame = pd.read_csv(DIAMONDS).sample(2 * ROWS, random_state=0)
    y = frame.pop("price").to_numpy(float)
    return pd.get_dummies(frame).to_numpy(float), y


# Each fits, and gives a function that yields the mean and sd at each round that it may choose.


def ours(X, y, **trees):
    booster = lightgbm.LGBMRegressor(
        n_estimators=ROUNDS, learning_rate=RATE, n_jobs=1, verbose=-1, **trees
    )
    model = ls.BoostedRegressor(booster, "normal_nll").fit(X, y)
    return lambda X: [model.predict(X).T]


def ngboost(X, y):
    from ngboost import NGBRegressor

    model = NGBRegressor(n_estimators=ROUNDS, learning_rate=RATE, verbose=False, random_state=0)
    model.fit(X, y)
    return lambda X: ((each.loc, each.scale) for each in model.staged_pred_dist(X))


def lightgbmlss(X, y):
    """On a standardised target, without which it does not learn."""
    import torch
    from lightgbmlss.distributions.Gaussian import Gaussian
    from lightgbmlss.model import LightGBMLSS

    torch.set_num_threads(1)
    model, centre, unit = LightGBMLSS(Gaussian(response_fn="exp")), y.mean(), y.std()
    params = {"learning_rate": RATE, "num_threads": 1, "verbose": -1, "max_delta_step": 1}
    model.train(params, lightgbm.Dataset(X, (y - centre) / unit), ROUNDS)

    def staged(X):
        z = np.asarray(model.start_values, float)
        for first in range(0, ROUNDS, 5):
            z = z + model.booster.predict(X, first, 5, raw_score=True)
            yield centre + unit * z[:, 0], unit * np.exp(z[:, 1])

    return staged


@section
def boosting_distributions(settings):
    """A normal likelihood on 20,000 rows, in CPU time on one thread. Peers get their best round."""
    fits = {
        OURS: ours,
        "NGBoost": ngboost,
        "lossmith at NGBoost's depth of 3": partial(ours, max_depth=3),
    }
    if find_spec("lightgbmlss"):  # it pins older libraries, so install it with --no-deps
        fits["LightGBMLSS"] = lightgbmlss
    checks = []
    for data in (generated, diamonds) if DIAMONDS.exists() else (generated,):
        X, y = data()
        seconds, losses = {}, {}
        for name, fit in fits.items():
            with threadpool_limits(1):
                fit(X[:200], y[:200])  # which imports and compiles
                start = time.process_time()
                staged = fit(X[:ROWS], y[:ROWS])
                seconds[name] = time.process_time() - start
            losses[name] = min(-stats.norm.logpdf(y[ROWS:], *p).mean() for p in staged(X[ROWS:]))
            if name == OURS:
                low, high = stats.norm.interval(0.9, *staged(X[ROWS:])[0])
                covered = np.mean((low <= y[ROWS:]) & (y[ROWS:] <= high))
        work = data.__name__
        yield Timing(work, seconds, faster={"NGBoost": 20})
        shown = ", ".join(f"{name} {loss:.4f}" for name, loss in losses.items())
        is_no_worse = losses[OURS] <= losses["NGBoost"]
        checks.append(Check(f"{work}: held-out loss", shown, "at most NGBoost's", is_no_worse))
        is_near = 0.87 <= covered <= 0.93
        checks.append(Check(f"{work}: 90% intervals", f"{covered:.3f}", "0.87 to 0.93", is_near))
    yield from checks
