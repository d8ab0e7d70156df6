"""Boosting on a lossmith objective, against the boosters' own. The default times 1 million rows."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from xgboost import XGBClassifier, XGBRegressor

import lossmith as ls
from benchmarks.harness import OURS, Check, Timing, race, section

DIAMONDS = Path(__file__).parents[3] / "shared" / "data" / "diamonds.csv"
HINGE_ROWS = 50_000  # few rows have any hinge loss, so its mean needs more of them
BUILT_IN, NUMPY = "built-in objective", "NumPy callback"
LIGHTGBM, XGBOOST, CATBOOST = "LightGBM", "XGBoost", "CatBoost"
SETTINGS = {
    LIGHTGBM: {"verbose": -1, "n_jobs": 1},
    XGBOOST: {"n_jobs": 1},
    CATBOOST: {"verbose": 0, "thread_count": 1, "allow_writing_files": False},
}
REGRESSORS = {LIGHTGBM: LGBMRegressor, XGBOOST: XGBRegressor, CATBOOST: CatBoostRegressor}
CLASSIFIERS = {LIGHTGBM: LGBMClassifier, XGBOOST: XGBClassifier, CATBOOST: CatBoostClassifier}
ABSOLUTE = {
    LIGHTGBM: {"objective": "l1"},
    XGBOOST: {"objective": "reg:absoluteerror"},
    CATBOOST: {"loss_function": "MAE"},
}
QUANTILE = {
    LIGHTGBM: {"objective": "quantile", "alpha": 0.9},
    XGBOOST: {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
    CATBOOST: {"loss_function": "Quantile:alpha=0.9"},
}


@ls.objective
def own_abs(y, p):
    return np.abs(y - p)


@ls.objective
def own_square(y, p):
    return (y - p) ** 2


def generated(rows, features=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    y = 3 + X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2 + rng.standard_t(4, rows) / 2
    return X, y / y.std()


def diamonds(rows):
    frame = pd.read_csv(DIAMONDS).sample(rows, random_state=0)
    y = frame.pop("price").to_numpy(float)
    return pd.get_dummies(frame).to_numpy(float), y / y.std()


def booster(kinds, name, rounds, **settings):
    return kinds[name](n_estimators=rounds, learning_rate=0.1, **SETTINGS[name] | settings)


def regression_ratios(name, X, y, scale, rounds=200):
    """Our loss on the second half of the rows ÷ the built-in objective's, for each loss."""
    half, y, delta = len(y) // 2, y * scale, 0.5 * scale
    huber = {  # XGBoost has only the smooth form
        LIGHTGBM: {"objective": "huber", "alpha": delta},
        XGBOOST: {"objective": "reg:pseudohubererror", "huber_slope": delta},
        CATBOOST: {"loss_function": f"Huber:delta={delta}"},
    }
    cases = {
        "mae": (ls.mae, ABSOLUTE),
        "np.abs(y - p)": (own_abs, ABSOLUTE),
        "pinball(alpha=0.9)": (ls.pinball.with_params(alpha=0.9), QUANTILE),
        "huber": (ls.huber.with_params(delta=delta), huber),
    }
    ratios = {}
    for label, (loss, built_in) in cases.items():
        ours = ls.BoostedRegressor(booster(REGRESSORS, name, rounds), loss)
        theirs = booster(REGRESSORS, name, rounds, **built_in[name])
        costs = [
            loss(y[half:], m.fit(X[:half], y[:half]).predict(X[half:])) for m in (ours, theirs)
        ]
        ratios[label] = costs[0] / costs[1]
    return ratios


def hinge_ratio(name, X, y, rounds=200):
    """Only XGBoost has a hinge objective, so all are held against that."""
    half, y = len(y) // 2, (y > np.median(y)).astype(int)
    ours = ls.BoostedClassifier(booster(CLASSIFIERS, name, rounds), "hinge").fit(X[:half], y[:half])
    theirs = booster(CLASSIFIERS, XGBOOST, rounds, objective="binary:hinge").fit(X[:half], y[:half])
    margins = ours.decision_function(X[half:]), theirs.predict(X[half:], output_margin=True)
    return ls.hinge(y[half:], margins[0]) / ls.hinge(y[half:], margins[1])


@section
def boosting_quality(settings):
    """Held-out loss ÷ the built-in objective's: half the rows train, for 200 rounds at rate 0.1."""
    sets = {"generated": generated} | ({"diamonds": diamonds} if DIAMONDS.exists() else {})
    for name in SETTINGS:
        for title, read in sets.items():
            X, y = read(10_000)
            ratios = {"`hinge`": hinge_ratio(name, *read(HINGE_ROWS))}
            for scale in (1, 1e5):
                found = regression_ratios(name, X, y, scale)
                ratios |= {f"`{loss}`, scale {scale:g}": x for loss, x in found.items()}
            for work, x in ratios.items():
                yield Check(f"{name}, {title}, {work}", f"{x:.3f}", "at most 1.05", x <= 1.05)


def unseen(rows, seed):
    """A skewed, positive target, whose noise grows with it. No constant was chosen on this."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 6))
    size = 40 * np.exp(X[:, 0] + (X[:, 1] > 0.3) * X[:, 2] + np.abs(X[:, 3]) / 2)
    return X, size * rng.gamma(12, 1 / 12, rows)


# Nor on these. Each is a function of the miss, p - y, and of y.
UNSEEN_LOSSES = {
    "late deliveries": lambda r, y: np.where(r < 0, np.exp(-r / 39), np.exp(r / 30)) - 1,
    "wall and slope": lambda r, y: np.where(r > 0, np.exp(r / 15) - 1, -r / 15),
    "wall past a dead zone": lambda r, y: np.exp(np.maximum(r - 5, 0) / 10) + np.abs(r) / 20 - 1,
    "relative wall": lambda r, y: np.exp(4 * r / y) - 4 * r / y - 1,
    "square or line": lambda r, y: np.where(r > 0, r**2, -2 * r),
    "lopsided cube": lambda r, y: np.where(r > 0, 20, 1) * np.abs(r) ** 3,
    "lopsided root": lambda r, y: np.where(r > 0, 1, 4) * np.sqrt(1 + np.abs(r)),
    "lopsided Cauchy": lambda r, y: np.where(r > 0, 5, 1) * np.log1p((r / 10) ** 2),
    "soft newsvendor": lambda r, y: np.logaddexp(0, r / 2) - 0.15 * r / 2,
    "tiered penalty": lambda r, y: np.abs(r) + 6 * np.maximum(-r - 10, 0),
}


# For diamonds, in dollars. The slope kept by losses that level off was chosen on two of them.
PRICE_LOSSES = {
    "two walls": lambda r, y: np.exp(r / 900) + np.exp(-r / 2500),
    "cosh": lambda r, y: np.cosh(r / 1500) - 1,
    "fee and wall": lambda r, y: np.abs(r) / 500 + np.expm1(np.maximum(-r, 0) / 1800),
    "fourth power or line": lambda r, y: np.where(r > 0, (r / 500) ** 4, -r / 500),
    "relative square": lambda r, y: (r / y) ** 2,
    "capped overbid": lambda r, y: np.where(r > 0, 3 * np.tanh(r / 400), -r / 800),
    "free band": lambda r, y: np.maximum(np.abs(r) - y / 20, 0),
    "Welsch": lambda r, y: 1 - np.exp(-((r / 700) ** 2)),
    "lopsided power 1.5": lambda r, y: np.where(r > 0, 1, 6) * np.abs(r) ** 1.5,
    "softened penalty": lambda r, y: np.logaddexp(0, (r - 200) / 100) ** 2 + np.abs(r) / 100,
}


# These played no part in that choice. They are for `generated`.
FURTHER_LOSSES = {
    "Geman and McClure": lambda r, y: r**2 / (r**2 + 0.1),
    "capped shortage": lambda r, y: np.where(r < 0, np.minimum(-4 * r, 2), r / 2),
    "lost sale": lambda r, y: np.where(r > 0, 1 - np.exp(-6 * r), -r / 3),
    "lopsided arctangent": lambda r, y: np.where(r > 0, 1, 3) * np.arctan(3 * np.abs(r)),
    "steep and gentle walls": lambda r, y: np.exp(2.5 * r) + np.exp(-r / 2),
    "two walls with a kink": lambda r, y: np.expm1(np.where(r > 0, r / 3, -1.2 * r)),
    "lopsided Huber": lambda r, y: np.where(r > 0, 5, 1) * (np.sqrt(1 + 4 * r**2) - 1),
    "three tiers": lambda r, y: sum(np.maximum(r - x, 0) for x in (0, 0.3, 0.8)) + np.abs(r) / 2,
    "band off centre": lambda r, y: np.maximum(np.abs(r - 0.3) - 0.2, 0),
    "root or square": lambda r, y: np.where(r > 0, np.sqrt(np.abs(r) + 0.04) - 0.2, r**2),
}


@section
def boosting_losses(settings):
    """Loss after training on it ÷ after training on mse: held out, and on the 4,000 rows fitted."""
    cases = [(UNSEEN_LOSSES, unseen(4000, 1), unseen(20_000, 2))]
    X, y = generated(24_000)
    cases.append((FURTHER_LOSSES, (X[:4000], y[:4000]), (X[4000:], y[4000:])))
    if DIAMONDS.exists():
        X, y = diamonds(24_000)
        y = y * 4000
        cases.append((PRICE_LOSSES, (X[:4000], y[:4000]), (X[4000:], y[4000:])))
    for name, (formulas, fitted, held) in product(SETTINGS, cases):
        estimator = booster(REGRESSORS, name, 100, max_depth=4)
        plain = ls.BoostedRegressor(estimator).fit(*fitted)
        for title, formula in formulas.items():
            loss = _of_miss(formula)
            own = ls.BoostedRegressor(estimator, loss).fit(*fitted)
            x = [loss(y, own.predict(X)) / loss(y, plain.predict(X)) for X, y in (held, fitted)]
            yield Check(f"{name}, {title}", f"{x[0]:.3f}, {x[1]:.3f}", "under 1", max(x) < 1)


def _of_miss(formula):
    return ls.objective(lambda y, p: formula(p - y, y), name="unseen")


def numpy_square(y, z):
    return z - y, np.ones_like(z)


def numpy_abs(y, z):
    """The same curvature as lossmith's, written by hand."""
    miss = z - y
    size = np.abs(miss)
    h = 1 / np.maximum(size, 0.35 * np.median(size))
    return 1.25 * np.sign(miss) / h.mean(), h / h.mean()


@section
def boosting_speed(settings):
    """100 rounds of boosting on a loss of one's own, with 20 features."""
    X, y = generated(settings.rows // 10, 20)
    cases = {own_square: (numpy_square, {}), own_abs: (numpy_abs, ABSOLUTE)}
    for name in (LIGHTGBM, XGBOOST):
        make = partial(booster, REGRESSORS, name, 100, n_jobs=None)
        for loss, (by_hand, built_in) in cases.items():
            models = {
                OURS: ls.BoostedRegressor(make(), loss),
                BUILT_IN: make(**built_in.get(name, {})),
                NUMPY: make(objective=by_hand),
            }
            calls = {who: lambda m=m: m.fit(X, y).predict(X[:9]) for who, m in models.items()}
            seconds = race(calls, min(settings.rounds, 5), unlike=calls)
            yield Timing(f"{name}, `{loss}`, {len(y):,} rows", seconds, within={BUILT_IN: 1.15})
