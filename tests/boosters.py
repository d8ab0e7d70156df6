"""Small, quiet estimators of the three boosting libraries, and rows to train them on."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import lossmith as ls
from support import SHARED

lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost")
catboost = pytest.importorskip("catboost")

LIGHTGBM, XGBOOST, CATBOOST = "LGBM", "XGB", "CatBoost"
each_booster = pytest.mark.parametrize("name", [LIGHTGBM, XGBOOST, CATBOOST])
_QUIET = {
    LIGHTGBM: (lightgbm, {"verbose": -1, "n_jobs": 1}),
    XGBOOST: (xgboost, {"n_jobs": 1}),
    CATBOOST: (catboost, {"verbose": 0, "thread_count": 1, "allow_writing_files": False}),
}
NEWTON = {
    "leaf_estimation_method": "Newton",
    "leaf_estimation_iterations": 1,
    "leaf_estimation_backtracking": "No",
    "bootstrap_type": "No",
    "random_strength": 0,
}


def _estimator(kind, name, rounds, settings):
    library, quiet = _QUIET[name]
    usual = {"n_estimators": rounds, "learning_rate": 0.1, **quiet}
    return getattr(library, name + kind)(**usual | settings)


def regressor(name, rounds=20, **settings):
    return _estimator("Regressor", name, rounds, settings)


def classifier(name, rounds=20, **settings):
    return _estimator("Classifier", name, rounds, settings)


def for_target(y):
    """The maker of estimators, the wrapper and the name of the method that suit it."""
    if y.dtype.kind == "f":
        return regressor, ls.BoostedRegressor, "predict"
    return classifier, ls.BoostedClassifier, "predict_proba"


def generated(rows, features=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    y = 3 + X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2 + rng.standard_t(4, rows) / 2
    return X, y / y.std()


@cache
def diamond_prices(rows):
    if not (path := SHARED / "data" / "diamonds.csv").exists():
        pytest.skip("the diamonds data is absent")
    frame = pd.read_csv(path).sample(rows, random_state=0)
    y = frame.pop("price").to_numpy(float)
    return pd.get_dummies(frame).to_numpy(float), y


def diamonds(rows):
    X, y = diamond_prices(rows)
    return X, y / y.std()


X, Y = generated(600, 4)
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, len(Y))
ANSWERS = np.where(np.quantile(Y, 0.7) < Y, "yes", "no")
GRADES = np.digitize(Y, np.quantile(Y, [0.2, 0.7]))
